"""The figures of a whole set, for every evaluator."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from ..core.errors import InputError
from ..core.options import sequence
from ..core.summary import Averaging, averaging, join_batches, summarize_samples
from .evaluators import evaluator_of


def summarize(
    result: xr.Dataset | Iterable[xr.Dataset],
    how: Averaging | None = None,
    by: str | Sequence[str] | xr.DataArray | None = None,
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
        A coordinate of ``sample`` (or of ``target``), or ``"lat_bin"`` for a result that was
        scored with ``lat_bins``. Per-sample results take a list of them too.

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
    if not batches:
        raise InputError("The list of results is empty. Score at least one batch.")
    evaluator, *_ = [evaluator_of(batch) for batch in batches]
    how = averaging(how, batches[0])
    if evaluator.dim != "sample":
        from ..scroll.summary import summarize_targets

        if len(batches) > 1:
            raise InputError("A spec is frozen as a whole. Summarize each result on its own.")
        if not (by is None or isinstance(by, str | xr.DataArray)):
            (by,) = sequence("For targets, by", by, 1)
        return summarize_targets(batches[0], evaluator, by)

    joined = batches[0] if len(batches) == 1 else join_batches(batches, evaluator)
    groups: Any = [] if by is None else [by] if isinstance(by, str) else by
    if isinstance(by, xr.DataArray):
        groups = [by.name or "group"]
        joined = joined.assign_coords({groups[0]: by})
    return summarize_samples(joined, evaluator, how, sequence("by", groups))
