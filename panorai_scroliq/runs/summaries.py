"""The figures of a whole set, and the checks that a result is whole."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.findings import Finding
from ..core.metrics import Averaging
from ..core.notices import notices_in, warn_of
from ..core.options import sequence
from ..registry import evaluator_of
from .finishing import portable
from .labels import as_labelled, scored_labels
from .summary import Duplicates, averaging, one_set, summarize_samples

Batches = xr.Dataset | Sequence[xr.Dataset]
"""A result, or the results of a training loop's batches."""


def summarize(
    result: xr.Dataset | Iterable[xr.Dataset],
    how: Averaging | None = None,
    by: str | Sequence[str] | xr.DataArray | None = None,
    *,
    duplicates: Duplicates = "refuse",
) -> xr.Dataset:
    """Compute the figures of a whole set, with its completeness.

    A missing or failed sample enters coverage as 0, with its reference area. Other means skip
    what is undefined. Scroll results give the figures of their report, with an exact median.

    Parameters
    ----------
    result
        A result, or a list of results such as a training loop's batches. A lazy one is computed.
    how
        ``"mean"`` is the mean of the per-sample metrics. ``"pooled"`` is the metric of the
        summed statistics, and NaN for a metric that has none, such as a median. The default is
        what the protocol holds, and else the mean.
    by
        A coordinate of ``sample`` (or of ``target``), or ``"lat_bin"`` or ``"range_bin"`` for a
        result that was scored with those bins. Per-sample results take a list of them too.
    duplicates
        With ``"first"``, a sample that repeats counts once, as a padded distributed sampler needs.

    Returns
    -------
    xarray.Dataset
        Each metric, in its own unit; the counts ``expected``, ``evaluated``, ``missing`` and
        ``failed``; and ``<metric>_samples``, the number of samples that a figure rests on.

    Examples
    --------
    >>> valid = np.array([[[True, False, False]], [[True, True, True]]])
    >>> reference = ps.erp(np.ones((2, 1, 3)), valid=valid, samples=["a", "b"])
    >>> prediction = ps.erp([[[2, 2, 2]], [[1, 1, 1]]], samples=["a", "b"])
    >>> result = ps.range_metrics(prediction, reference)
    >>> [float(ps.summarize(result, how).mae) for how in ("mean", "pooled")]
    [0.5, 0.25]
    """
    batches = [result] if isinstance(result, xr.Dataset) else sequence("result", result)
    summary = summary_of(labelled(batches, duplicates), how, by)
    warn_of(notices_in(summary.attrs))
    for dim in {dim for m in evaluator_of(summary).metrics_of(summary.attrs) for dim in m.dims}:
        if dim in summary.dims and dim in batches[0].coords:  # as the user selected and named them
            given = batches[0][dim]
            summary = summary.sel({dim: scored_labels(batches[0], dim)}).assign_coords(
                {dim: np.ravel(given), f"{dim}_number": (dim, scored_labels(batches[0], dim))}
            )
            summary = summary.drop_vars(f"{dim}_name", errors="ignore")
            summary = summary if given.ndim else summary.isel({dim: 0})
    return portable(summary)


def summary_of(result: xr.Dataset, how: str | None = None, by: Any = None) -> xr.Dataset:
    """Do what `summarize` does, in silence, and with every axis as it was scored."""
    evaluator = evaluator_of(result := labelled(result))
    return (evaluator.rows.summarize or (lambda: summarize_samples))()(
        [result], evaluator, averaging(how, result), by
    )


def labelled(result: Batches, duplicates: Duplicates = "refuse") -> xr.Dataset:
    """Take a result, a list of batches or a summary from a user: see `as_labelled`."""
    batches: list[Any] = list(result) if isinstance(result, list | tuple) else [result]
    if not batches:
        raise InputError("The list of results is empty. Score at least one batch.")
    evaluators = [evaluator_of(batch) for batch in batches]
    if not all(isinstance(batch, xr.Dataset) for batch in batches):
        raise InputError("This is one variable of a result. Pass the whole Dataset.")
    return one_set(list(map(as_labelled, batches, evaluators)), evaluators[0], duplicates)


def require_whole(result: xr.Dataset, name: str) -> None:
    """Refuse a summary, or a result whose variables were dropped: both keep a result's attrs."""
    evaluator = evaluator_of(result)
    if not isinstance(result, xr.Dataset) or "status" not in result:
        raise InputError(f"{name} has no status. Pass the whole result, unsummarised.")
    scalars = evaluator.scalars_of(result.attrs)
    needed = [f for f in scalars if f.metric.coverage or not f.metric.reduces]
    if absent := [scalar.name for scalar in needed if not scalar.is_in(result)]:
        raise InputError(f"{name} lacks {some(absent)}. Pass it with all its variables.")


def require_one_model(result: xr.Dataset) -> None:
    """Refuse what cannot be one record or one run."""
    require_whole(result, "The result")
    if further := [dim for dim in result["status"].dims if dim != evaluator_of(result).rows.dim]:
        raise InputError(
            f"A record or a run is of one model, and this result has the dimension "
            f"{some(further)}. Select one, as in .isel({further[0]}=0)."
        )


def findings_in(run: xr.Dataset) -> list[Finding]:
    """Return a run's verdicts, if its evaluator gives any."""
    verdicts = evaluator_of(run).verdicts
    return verdicts()(run) if verdicts else []
