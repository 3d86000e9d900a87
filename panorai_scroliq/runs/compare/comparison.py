"""Each run's figures and place, and whether one run is really better than another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.metrics import COUNTS, Averaging, Scalar, metric_attrs
from ...core.notices import notices_attr, notices_in, warn_of
from ...core.options import choice, distinct_names, integer, number, text
from ..summaries import Batches, summary_of
from ..summary import Duplicates, averaging
from .bootstrap import Bootstrap
from .matching import MatchedRuns, dataset_of, named_runs
from .resampling import PairedResampling

MAX_RESAMPLES = 20_000


def compare(
    runs: Mapping[str, Batches] | Sequence[xr.Dataset] | xr.Dataset,
    *,
    baseline: str | None = None,
    how: Averaging | None = None,
    group: str | None = None,
    metrics: Sequence[str] | None = None,
    common: bool = False,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    duplicates: Duplicates = "refuse",
) -> xr.Dataset:
    """Compare runs of one protocol and one reference, with an interval for each difference.

    A difference is ``run - baseline`` on the samples that all runs evaluated, since dropping hard
    samples improves a mean. Its interval is a seeded, paired, symmetric bootstrap-t interval,
    kept between once and twice the width of Student's. It does not choose a winner for you.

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
    duplicates
        As in `summarize`, for runs that are lists of batches.

    Returns
    -------
    xarray.Dataset
        Over ``run`` and ``metric``, in the metric's unit: ``value``, the run's own summary;
        ``paired_value``, on the ``paired`` samples; its ``difference``, between ``low`` and
        ``high``; and ``place``, the rank by ``value``, which is NaN for an incomplete run and for
        a scroll fit whose control failed. Such a fit's verdicts are variables over ``run``.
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
    named = named_runs(runs, duplicates)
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
    ranked = ranking(matched, scalars, how)
    warn_of(notices_in(ranked.attrs))
    return ranked.assign(with_long_names(variables)).assign_attrs(attrs)


def verdict_of(comparison: xr.Dataset, run: str, metric: str) -> str:
    """Say what the interval of a run's difference from the baseline shows."""
    one = comparison.sel(run=run, metric=metric)
    low, high, better = (one[name].item() for name in ("low", "high", "better"))
    if np.isnan(low):
        return "no interval"
    if low == high == 0:
        return "equal"
    if low <= 0 <= high:
        return "unclear"
    direction = "higher" if low > 0 else "lower"
    if not better:
        return direction
    leader = run if direction == better else comparison.attrs["baseline"]
    if "control" in comparison and comparison["control"].sel(run=leader) != "pass":
        return "may be chance"
    return "better" if leader == run else "worse"


ROUNDING = 1e-12
"""Figures that differ by less than this share of their size are equal."""


_COVERAGE_ROUNDING = 1e-9


def chosen_scalars(matched: MatchedRuns, metrics: Sequence[str] | None) -> list[Scalar]:
    """List the figures that every run has, or those of them that are asked for."""
    scalars = [
        scalar
        for scalar in matched.evaluator.scalars_of(matched.attrs)
        if all(scalar.is_in(run) for run in matched.runs.values())
    ]
    if metrics is None:
        return scalars
    asked = list(distinct_names("metrics", metrics))
    known = dict.fromkeys(scalar.metric.name for scalar in scalars)
    if unknown := set(asked) - {*known, *(scalar.name for scalar in scalars)}:
        raise InputError(
            f"The runs have no metric {some(sorted(unknown))}. Choose from {', '.join(known)}."
        )
    asked += [name for f in scalars if f.name in asked for name in f.metric.companions]
    chosen = {f.name: f for name in asked for f in scalars if name in (f.name, f.metric.name)}
    return list(chosen.values())


def gap(own: Any, other: Any) -> NDArray[np.float64]:
    """Subtract figures, giving 0 for those that are equal up to rounding."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isclose(own, other, ROUNDING, 0), 0.0, own - other)


def ranking(matched: MatchedRuns, scalars: Sequence[Scalar], how: Any) -> xr.Dataset:
    """Return each run's summary, over ``run`` and ``metric``."""
    how = averaging(how, next(iter(matched.runs.values())))
    summaries = [summary_of(run, how) for run in matched.runs.values()]
    values = np.array([[scalar.of(summary) for scalar in scalars] for summary in summaries], float)
    counts = {name: np.array([int(summary[name]) for summary in summaries]) for name in COUNTS}
    complete = counts["evaluated"] == counts["expected"]

    signs = np.array([{"higher": 1, "lower": -1, None: np.nan}[f.metric.better] for f in scalars])
    verdicts = list(matched.verdicts.values())
    ranked = complete & [own.get("control") != "fail" for own in verdicts]
    merit = np.where(ranked[:, None], signs * values, np.nan)
    place = np.where(np.isnan(merit), np.nan, 1 + (gap(merit[None], merit[:, None]) > 0).sum(1))

    dims, units = ("run", "metric"), matched.attrs.get("units")
    variables = {
        "value": (dims, values, "the run's own summary"),
        "place": (dims, place, "rank among the complete runs, from 1"),
        **{name: ("run", counts[name], f"{name} {matched.evaluator.rows.dim}s") for name in COUNTS},
        "complete": ("run", complete, "whether nothing is missing or failed"),
        "coverage": ("run", [float(s["coverage"]) for s in summaries], "share that was scored"),
        "unequal_coverage": ("run", _covers_less(matched), "whether another run scored more"),
        **{n: ("run", [own[n] for own in verdicts], f"verdict on the {n}") for n in verdicts[0]},
    }
    described = [metric_attrs(scalar.metric, units) for scalar in scalars]
    coords: dict[str, Any] = {"run": list(matched.runs), "metric": [f.name for f in scalars]}
    for name, attr in (("definition", "long_name"), ("units", "units"), ("better", "better")):
        coords[name] = ("metric", [own.get(attr, "") for own in described])
    attrs = {
        "evaluator": matched.evaluator.name,
        "protocol": matched.protocol.to_json(),
        "protocol_fingerprint": matched.protocol.fingerprint,
        "weighting": matched.attrs.get("weighting"),
        "how": how,
        "left_out": matched.left_out,
        **({"dataset": named} if (named := dataset_of(next(iter(matched.runs.values())))) else {}),
        **({"evidence": list(verdicts[0])} if verdicts[0] else {}),
        **notices_attr(
            f"{name}: {line}"
            for name, summary in zip(matched.runs, summaries, strict=True)
            for line in notices_in(summary.attrs)
        ),
    }
    return xr.Dataset(with_long_names(variables), coords, attrs)


def with_long_names(variables: dict[str, Any]) -> dict[str, xr.Variable]:
    """Make variables of (dims, values, long name)."""
    return {
        name: xr.Variable(dims, values, {"long_name": long_name})
        for name, (dims, values, long_name) in variables.items()
    }


def _covers_less(matched: MatchedRuns) -> NDArray[np.bool_]:
    """Tell which runs scored less of some sample than another run did.

    Sample by sample, because equal means could hide that each run dropped its own hard part.
    """
    metrics = matched.evaluator.metrics_of(matched.attrs)
    runs = matched.runs.values()
    shares = [m.name for m in metrics if m.coverage and not m.reduces]
    less = np.zeros(len(runs), bool)
    for name in ("status", *shares):
        scored = np.stack(
            [run[name].data == "ok" if name == "status" else run[name] for run in runs]
        )
        less |= np.asarray((scored < scored.max(axis=0) - _COVERAGE_ROUNDING).any(axis=1))
    return less
