"""The results that plots and reports are given, and the figure that stands for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ..core.errors import InputError, some
from ..core.options import choice
from ..evidence.comparable import Runs, named_runs
from ..evidence.digests import DIGESTS
from ..evidence.evaluators import evaluator_of
from ..evidence.figures import Figure, figures_of

Results = xr.Dataset | Mapping[str, xr.Dataset] | Sequence[xr.Dataset]
"""One result, or several in any form that ``compare`` takes."""

_MOST_TELLING = ("abs_rel", "repeatability", "pose_error_deg")
_ROWS_IN_MEMORY = 2**21


def runs_of(results: Results, *evaluators: str) -> Runs:
    """Name one result or several. One alone that has no name gets an empty one."""
    if isinstance(results, xr.Dataset) and not {"run", "model"} & set(results.dims):
        results = {results.attrs.get("run", ""): results}
    runs = named_runs(results)
    for run in runs.values():
        if evaluators and run.attrs["evaluator"] not in evaluators:
            raise InputError(
                f"This is a result of the {run.attrs['evaluator']} evaluator. "
                f"Give this plot one of {some(evaluators, 9)}."
            )
    return runs


def one_run(result: xr.Dataset, *evaluators: str) -> xr.Dataset:
    """Check a result for a plot that has room for one."""
    runs = runs_of(result, *evaluators)
    if len(runs) > 1:
        raise InputError(f"This plot shows one run, and was given {some(runs)}. Select one.")
    return next(iter(runs.values()))


def require_alike(runs: Runs, *attrs: str) -> None:
    """Refuse to draw runs on one scale that would not mean the same for all."""
    for attr in attrs:
        if len(found := dict.fromkeys(run.attrs.get(attr) for run in runs.values())) > 1:
            raise InputError(f"The runs differ in {attr}: {some(found)}. Plot each on its own.")


def require_variables(result: xr.Dataset, *names: str) -> None:
    """Refuse a result from which something was dropped or never asked for."""
    if absent := [name for name in names if name not in result.variables]:
        raise InputError(f"The result has no {some(absent)}. Score with it, and keep it.")


def loaded(run: xr.Dataset, *, digests: bool = False) -> xr.Dataset:
    """Compute a run that is read several times, unless it is too large to hold."""
    run = run.drop_vars(["xyz", "offset", *(() if digests else DIGESTS)], errors="ignore")
    dim = evaluator_of(run).dim
    return run.compute() if dim == "sample" or run.sizes[dim] <= _ROWS_IN_MEMORY else run


def figures_in(run: xr.Dataset) -> list[Figure]:
    """List the figures that a run has."""
    evaluator = evaluator_of(run)
    return [f for f in figures_of(evaluator, evaluator.options_of(run.attrs)) if f.is_in(run)]


def most_telling(names: Sequence[str]) -> str:
    """Choose, of some figures' names, the one to show when none is asked for."""
    return min(names, key=lambda name: (name not in _MOST_TELLING, name.endswith("coverage")))


def sample_figure(run: xr.Dataset, name: Any = None) -> Figure:
    """Find a figure that each sample has, by default the most telling."""
    figures = {f.name: f for f in figures_in(run) if not f.metric.of_set}
    if not figures:
        raise InputError("The result has none of its metrics. Keep at least coverage.")
    if name is None:
        name = most_telling([key for key, f in figures.items() if f.metric.better] or [*figures])
    return figures[choice("metric", name, list(figures))]


def axis_name(name: str, unit: str, better: str | None) -> str:
    """Name a figure on an axis."""
    return name + (f" ({unit})" if unit else "") + (f", {better} is better" if better else "")


def figure_axis(figure: Figure, run: xr.Dataset) -> str:
    """Name a run's figure on an axis."""
    metric = figure.metric
    return axis_name(figure.name, metric.unit_in(run.attrs.get("units")), metric.better)
