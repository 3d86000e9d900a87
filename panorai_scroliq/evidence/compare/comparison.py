"""Whether one run is really better than another."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from ...core.metrics import Averaging
from ...core.options import choice, integer, number, text
from ...core.summary import averaging
from .bootstrap import Bootstrap
from .matching import MatchedRuns
from .ranking import chosen_scalars, gap, ranking, with_long_names
from .resampling import PairedResampling
from .runs import named_runs

MAX_RESAMPLES = 20_000


def compare(
    runs: Mapping[str, xr.Dataset] | Sequence[xr.Dataset] | xr.Dataset,
    *,
    baseline: str | None = None,
    how: Averaging | None = None,
    group: str | None = None,
    metrics: Sequence[str] | None = None,
    common: bool = False,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> xr.Dataset:
    """Compare runs of one protocol and one reference, with an interval for each difference.

    A difference is ``run - baseline`` on the samples that all runs evaluated, since dropping hard
    samples improves a mean. Its interval is a seeded, paired, symmetric bootstrap-t interval,
    kept between once and twice the width of Student's. It reports; it does not promote.

    Parameters
    ----------
    runs
        A mapping of names to results, a list of an archive's runs, or one result with a dimension
        ``model`` or ``run``. Runs that differ in protocol or reference are refused.
    baseline
        The run that the others are measured from, if not the first.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is what the protocol holds, and else the mean.
    group
        A coordinate such as a building or a collection, whose groups are drawn whole. Neighbours
        are not independent, and drawing them one by one gives too narrow an interval.
    metrics
        The metrics to compare, if not all. A class's is named like ``iou[3]``.
    common
        Whether to take the samples that the references share, as when a test set grew.
    confidence, resamples, seed
        The interval's level, the number of resamples, and their seed.

    Returns
    -------
    xarray.Dataset
        Over ``run`` and ``metric``, in the metric's unit: ``value``, the run's own summary;
        ``paired_value``, on the ``paired`` samples; its ``difference``, between ``low`` and
        ``high``; and ``place``, the rank by ``value``, which is NaN for an incomplete run.
        Over ``run``: ``expected``, ``evaluated``, ``missing``, ``failed``, ``complete``,
        ``coverage``, and ``unequal_coverage``, which is true if another run scored more of some
        sample. Over ``metric``: ``paired``, ``drawn`` (the samples, groups or bundles that are
        resampled), and the coordinates ``definition``, ``units`` and ``better``.

    Examples
    --------
    >>> rooms = ["attic", "cellar", "hall", "yard"]
    >>> def scored(errors):
    ...     prediction = ps.erp(np.reshape(errors, (4, 1, 1)) + np.ones((4, 2, 4)), samples=rooms)
    ...     return ps.range_metrics(prediction, ps.erp(np.ones((4, 2, 4)), samples=rooms))
    >>> runs = {"old": scored([1, 5, 2, 9]), "new": scored([0.4, 4.5, 1.6, 8.5])}
    >>> mae = ps.compare(runs).sel(run="new", metric="mae")
    >>> round(float(mae.difference), 9), bool(mae.high < 0), int(mae.place)
    (-0.5, True, 1)
    """
    settings = Bootstrap(
        number("confidence", confidence, 0.5, 0.999),
        integer("resamples", resamples, 100, MAX_RESAMPLES),
        integer("seed", seed, 0, 2**32 - 1),
    )
    group = None if group is None else text("group", group)
    named = named_runs(runs)
    names = list(named)
    baseline = choice("baseline", names[0] if baseline is None else str(baseline), names)
    matched = MatchedRuns.of(named, common=choice("common", common, (False, True)), group=group)
    how = averaging(how, named[baseline])
    scalars = chosen_scalars(matched, metrics)
    paired = PairedResampling(matched, baseline, group, settings).of(scalars, how)

    values = np.stack([scalar.values for scalar in paired], axis=1)
    difference = gap(values, values[names.index(baseline)])
    half_width = np.stack([scalar.half_widths for scalar in paired], axis=1)
    dims, item = ("run", "metric"), matched.evaluator.rows.dim
    variables = {
        "paired_value": (dims, values, f"the figure on the {item}s that all runs evaluated"),
        "difference": (dims, difference, "paired_value less the baseline's"),
        "low": (dims, difference - half_width, "low end of the difference's interval"),
        "high": (dims, difference + half_width, "high end of the difference's interval"),
        "paired": ("metric", [f.samples for f in paired], f"{item}s behind the difference"),
        "drawn": ("metric", [f.units for f in paired], "independent units behind the interval"),
    }
    attrs = {"baseline": baseline, "group": group, **vars(settings)}
    return ranking(matched, scalars, how).assign(with_long_names(variables)).assign_attrs(attrs)


def verdict_of(low: float, high: float, better: str) -> str:
    """Say what the interval of a difference shows."""
    if np.isnan(low):
        return "no interval"
    if low == high == 0:
        return "equal"
    if low <= 0 <= high:
        return "unclear"
    direction = "higher" if low > 0 else "lower"
    return direction if not better else "better" if direction == better else "worse"
