"""The figure that stands for a run in a plot, its worst rows, and what a plot may refuse."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.metrics import Scalar
from ..core.options import choice
from ..runs.evaluator import Evaluator
from ..runs.run import Figures, Run
from ..runs.stacks import Results, one_or_more_runs


def one_run(result: Results, among: Collection[Evaluator]) -> Run:
    """Take a result for a plot that has room for one."""
    runs = one_or_more_runs(result, among)
    if len(runs) > 1:
        raise InputError(f"This plot shows one run, and was given {some(runs)}. Select one.")
    return next(iter(runs.values()))


def require_alike(runs: Mapping[str, Figures], *attrs: str) -> None:
    """Refuse to draw runs on one scale that would not mean the same for all."""
    for attr in attrs:
        if len(found := dict.fromkeys(run.data.attrs.get(attr) for run in runs.values())) > 1:
            raise InputError(f"The runs differ in {attr}: {some(found)}. Plot each on its own.")


def require_variables(result: xr.Dataset, *names: str) -> None:
    """Refuse a result from which something was dropped or never asked for."""
    if absent := [name for name in names if name not in result.variables]:
        raise InputError(f"The result has no {some(absent)}. Score with it, and keep it.")


def sample_scalar(run: Run, name: Any = None) -> Scalar:
    """Find a figure that each sample has, by default the most telling."""
    scalars = {scalar.name: scalar for scalar in run.scalars if not scalar.metric.of_set}
    if not scalars:
        raise InputError("The result has none of its metrics. Keep at least coverage.")
    if name is not None:
        return scalars[choice("metric", name, list(scalars))]
    judged = [scalar for scalar in scalars.values() if scalar.metric.better]
    return run.evaluator.most_telling_first(judged or scalars.values())[0]


def largest(keys: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return the rows of the largest keys that are not NaN, the earlier of equal ones first."""
    rows = np.flatnonzero(~np.isnan(keys))
    if len(rows) > count:
        rows = rows[keys[rows] >= np.partition(keys[rows], -count)[-count]]
    return rows[np.argsort(-keys[rows], kind="stable")[:count]]


def worst_rows(run: Run, scalar: Scalar, count: int) -> NDArray[np.intp]:
    """Return the evaluated samples that are worst in a figure."""
    badness = scalar.of(run.data) * (-1 if scalar.metric.better == "higher" else 1)
    # A sample that was evaluated with nothing to compare has no value, and is the worst of all.
    # One that lacks a class is not.
    badness = np.where(np.isnan(badness) & (scalar.label is None), np.inf, badness)
    return largest(np.where(run.data["status"] == "ok", badness, np.nan), count)


def axis_text(name: str, unit: str, better: str | None) -> str:
    """Name a figure on an axis, with its unit and the way in which it is better."""
    return name + (f" ({unit})" if unit else "") + (f", {better} is better" if better else "")


def axis_name(scalar: Scalar, units: str | None) -> str:
    """Name a run's figure on an axis."""
    return axis_text(scalar.name, scalar.metric.unit_in(units), scalar.metric.better)
