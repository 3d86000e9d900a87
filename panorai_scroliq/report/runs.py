"""The results that plots and reports are given, and the figure that stands for each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.metrics import Scalar
from ..core.options import choice
from ..core.protocol import EvaluationProtocol
from ..registry import evaluator_of
from ..runs.compare.matching import Runs, named_runs
from ..runs.evaluator import Evaluator
from ..runs.labels import loaded
from ..runs.protocols.digests import DIGESTS
from ..runs.summaries import labelled

if TYPE_CHECKING:
    from .views import Views

Results = xr.Dataset | Mapping[str, xr.Dataset] | Sequence[xr.Dataset]
"""One result, or several in any form that ``compare`` takes."""


def runs_of(results: Results, *evaluators: str) -> Runs:
    """Name one result or several. One alone that has no name gets an empty one."""
    if isinstance(results, xr.Dataset) and not {"run", "model"} & set(results.dims):
        results = {results.attrs.get("run", ""): results}
    elif isinstance(results, list | tuple) and results and not any(map(_has_name, results)):
        results = {"": labelled(results)}  # a training loop's batches
    runs = named_runs(results)
    for run in runs.values():
        if evaluators and run.attrs["evaluator"] not in evaluators:
            raise InputError(
                f"This is a result of the {run.attrs['evaluator']} evaluator. "
                f"Give this plot one of {some(evaluators, 9)}."
            )
    return runs


def _has_name(result: Any) -> bool:
    return any(
        k in getattr(result, part, ()) for k in ("run", "model") for part in ("attrs", "coords")
    )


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


def in_memory(run: xr.Dataset, *, digests: bool = False) -> xr.Dataset:
    """Compute a run that is read several times, unless it is too large to hold."""
    idle = [*views_of(run).unused, *(() if digests else DIGESTS)]
    return loaded(run.drop_vars(idle, errors="ignore"), evaluator_of(run))


def views_of(run: xr.Dataset) -> "Views":
    """Return what makes the plots and tables of a run's evaluator."""
    from .views import Views

    views = evaluator_of(run).views
    return views()() if views else Views()


def scalars_in(run: xr.Dataset) -> list[Scalar]:
    """List the figures that a run has."""
    return [scalar for scalar in evaluator_of(run).scalars_of(run.attrs) if scalar.is_in(run)]


def most_telling_first(evaluator: Evaluator, scalars: Iterable[Scalar]) -> list[str]:
    """Name figures in the order to be shown: the headline first, and coverage last."""
    ranked = sorted(scalars, key=lambda one: (one.name != evaluator.headline, one.metric.coverage))
    return [scalar.name for scalar in ranked]


def compared_metrics(comparison: xr.Dataset) -> list[str]:
    """Name the metrics of a comparison, the most telling first."""
    evaluator, names = evaluator_of(comparison), comparison["metric"].values.tolist()
    parameters = EvaluationProtocol.from_json(comparison.attrs["protocol"]).parameters
    declared = {scalar.name: scalar for scalar in evaluator.scalars_of(parameters)}
    return most_telling_first(evaluator, map(declared.__getitem__, names))


def sample_scalar(run: xr.Dataset, name: Any = None) -> Scalar:
    """Find a figure that each sample has, by default the most telling."""
    scalars = {f.name: f for f in scalars_in(run) if not f.metric.of_set}
    if not scalars:
        raise InputError("The result has none of its metrics. Keep at least coverage.")
    if name is None:
        judged = [scalar for scalar in scalars.values() if scalar.metric.better]
        name = most_telling_first(evaluator_of(run), judged or scalars.values())[0]
    return scalars[choice("metric", name, list(scalars))]


def largest(keys: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return the rows of the largest keys that are not NaN, the earlier of equal ones first."""
    rows = np.flatnonzero(~np.isnan(keys))
    if len(rows) > count:
        rows = rows[keys[rows] >= np.partition(keys[rows], -count)[-count]]
    return rows[np.argsort(-keys[rows], kind="stable")[:count]]


def worst_rows(run: xr.Dataset, scalar: Scalar, count: int) -> NDArray[np.intp]:
    """Return the evaluated samples that are worst in a figure."""
    badness = scalar.of(run) * (-1 if scalar.metric.better == "higher" else 1)
    # A sample that was evaluated with nothing to compare has no value, and is the worst of all.
    # One that lacks a class is not.
    badness = np.where(np.isnan(badness) & (scalar.label is None), np.inf, badness)
    return largest(np.where(run["status"] == "ok", badness, np.nan), count)


def axis_name(name: str, unit: str, better: str | None) -> str:
    """Name a figure on an axis."""
    return name + (f" ({unit})" if unit else "") + (f", {better} is better" if better else "")


def scalar_axis(scalar: Scalar, run: xr.Dataset) -> str:
    """Name a run's figure on an axis."""
    metric = scalar.metric
    return axis_name(scalar.name, metric.unit_in(run.attrs.get("units")), metric.better)
