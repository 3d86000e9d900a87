"""The figures of a set, and of several runs side by side."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.metrics import COUNTS, Averaging
from ..core.notices import warn_of
from ..core.options import choice, distinct_names, sequence, text, words
from ..io.paths.files import Location
from ..registry import KNOWN
from ..report.tables.paper import PaperTable
from ..runs.compare.bootstrap import Bootstrap
from ..runs.compare.comparison import chosen_scalars, compare_runs, rank
from ..runs.compare.groups import across_protocols, as_table, group_runs, require_rivals
from ..runs.compare.matching import MatchedRuns
from ..runs.compare.parts import parts_of, stack_parts
from ..runs.compare.repeats import as_rows, require_pooled, row_names
from ..runs.labels import scored_labels, with_portable_attrs
from ..runs.run import Duplicates, Runs, as_run, averaged, pool_folds
from ..runs.stacks import named_runs
from .archive import Archive, listings, open_to_compare
from .stored_runs import open_runs


def summarize(
    result: xr.Dataset | Iterable[xr.Dataset],
    how: Averaging | None = None,
    by: str | Sequence[str] | xr.DataArray | None = None,
    *,
    duplicates: Duplicates = "refuse",
) -> xr.Dataset:
    """Compute the figures of a whole set, with its completeness.

    A missing or failed sample counts at the worst value of every score that has one, such as a
    delta or an IoU, and of coverage. Pooled, its whole reference counts as missed. An error
    without a bound is of the evaluated samples. Scroll results give the figures of their report,
    with an exact median. A variable that you assign gets its mean, without NaN.

    Parameters
    ----------
    result
        A result, or a list of results such as a training loop's batches. A lazy one is computed.
    how
        ``"mean"`` is the mean of the per-sample metrics. ``"pooled"`` is the metric of the
        summed statistics, and NaN for a metric that has none, such as a median. The default is
        what the protocol holds, or else the mean, and pooled for classes.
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
    batches: Any = [result] if isinstance(result, xr.Dataset) else sequence("result", result)
    run = as_run(batches, KNOWN, duplicates)
    summary = run.averaged(how).summarize(by)
    taken = {*COUNTS, *(metric.name for metric in run.metrics)}
    if left := [n for n in run.assigned if n not in summary.data.variables or n in taken]:
        raise InputError(
            f"The variable {some(left)} cannot be summarised, which takes a number for each "
            f"{run.evaluator.item} under a free name. Make it a label, with "
            f".set_coords({left[0]!r}), or drop it."
        )
    warn_of(summary.notices)
    figures = summary.data
    for dim in {dim for metric in summary.metrics for dim in metric.dims}:
        if dim in figures.dims and dim in batches[0].coords:
            figures = _with_own_labels(figures, batches[0], dim)
    return with_portable_attrs(figures)


def _with_own_labels(summary: xr.Dataset, result: xr.Dataset, dim: str) -> xr.Dataset:
    """Select and name the classes or thresholds of a summary as the user did in the result."""
    given, scored = result[dim], scored_labels(result, dim)
    summary = summary.sel({dim: scored}).drop_vars(f"{dim}_name", errors="ignore")
    summary = summary.assign_coords({dim: np.ravel(given), f"{dim}_number": (dim, scored)})
    return summary if given.ndim else summary.isel({dim: 0})


def compare(
    runs: Mapping[str, Any] | Sequence[xr.Dataset] | xr.Dataset,
    *,
    baseline: str | None = None,
    how: Averaging | None = None,
    group: str | None = None,
    metrics: Sequence[str] | None = None,
    over: str | Sequence[str] | None = None,
    by: str | None = None,
    common: bool = False,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    duplicates: Duplicates = "refuse",
) -> xr.Dataset:
    """Compare runs of one protocol and one reference, with an interval for each difference.

    A difference is ``run - baseline`` on the samples for which both have the figure, since dropping
    hard samples improves a mean. Its interval is a seeded, paired, symmetric bootstrap-t interval,
    kept between once and twice the width of Student's. It does not choose a winner for you.

    Parameters
    ----------
    runs
        A mapping of names to results, a list of an archive's runs, or one result with a dimension
        ``model`` or ``run``. Runs that differ in protocol or reference are refused. A model's
        runs on the folds of `write_folds` are pooled, and may be given as a list under its name.
    baseline
        The run or the model that the others are measured from, if not the first.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is the runs' own, as in `summarize`.
    group
        The coordinate whose groups are drawn whole, since neighbours are not independent. By
        default it is the first of ``house``, ``building``, ``scene``, ``sequence``, ``video``,
        ``room``, ``collection``, ``area`` and ``stretch`` that parts the samples. ``"sample"``
        draws singly.
    metrics
        The metrics to compare, if not all. A class's is named like ``iou[3]``.
    over
        As in `table`. It adds ``std`` and the number of ``repeats``, and widens the intervals.
    by
        As in `table`. The result gains that dimension, and holds only the parts.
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
        ``paired_value``, on the ``shared`` samples; its ``difference``, between ``low`` and
        ``high``; and ``place``, the rank by ``value``, which is NaN for a scroll fit whose control
        failed, and unless ``covered`` says that the run left out nothing of the metric. Such a
        fit's verdicts are variables over ``run``.
        Over ``run``: ``expected``, ``evaluated``, ``missing``, ``failed``, ``complete``,
        ``coverage``, and ``unequal_coverage``, which is true if another run scored more of some
        sample. Over ``metric``: the fewest samples (``paired``) and the fewest resampled groups
        (``drawn``) behind a difference, and the coordinates ``definition``, ``units`` and
        ``better``.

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
    compare_these = partial(
        compare_runs,
        bootstrap=Bootstrap(confidence, resamples, seed),
        group=[] if group is None else [text("group", group)],
        common=choice("common", common, (False, True)),
        baseline=baseline,
        metrics=metrics,
    )
    named, tags = _to_compare(runs, how, duplicates), tag_names(over)
    names = {name: name for name in named}
    if tags:
        names = row_names(named, {name: run.model or name for name, run in named.items()}, tags)
        require_pooled(named, names, tags)
        require_rivals({"": as_rows(named, names, tags)})
    if by is None:
        compared = compare_these(as_rows(named, names, tags))
        warn_of(compared.notices)
        return compared.data
    _, *parts = parts_of(named, text("by", by), common).items()
    found = {label: compare_these(as_rows(own, names, tags)).data for label, own in parts}
    return stack_parts(found, next(iter(named.values())), by)


def tag_names(over: str | Sequence[str] | None) -> Sequence[str]:
    """Take the name of a tag, several, or none."""
    return distinct_names("over", words([over]) if isinstance(over, str) else over) if over else ()


def sensitivity(
    runs: Mapping[str, Any] | Sequence[xr.Dataset],
    *,
    how: Averaging | None = None,
    metrics: Sequence[str] | None = None,
    common: bool = False,
) -> xr.Dataset:
    """Rank the same models under several protocols, and find where their order flips.

    Two models flip in a metric when one is better under one protocol, and the other under
    another. Ties and incomplete runs flip nothing. `compare` tells whether a lead is more than
    noise.

    Parameters
    ----------
    runs
        A mapping of each protocol's name to its runs, in any form that `compare` takes; or a list
        of an archive's runs, where one model's runs have one name, or else equal predictions.
    how, metrics, common
        As in `compare`. By default, the metrics are those that all protocols have.

    Returns
    -------
    xarray.Dataset
        ``value`` and ``place`` over ``protocol``, ``run`` and ``metric``; each run's completeness,
        as in `compare`; ``flipped`` over ``metric``, ``run`` and ``other``; and ``flips``, the
        number of pairs that flip in each metric. A model that lacks a protocol is NaN there.

    Examples
    --------
    One model errs at the pole, and the other, by less, at the equator:

    >>> reference, row = ps.erp(np.ones((8, 16))), np.arange(8)[:, None]
    >>> models = {"polar": reference.value + (row == 0), "level": reference.value + (row == 4) / 2}
    >>> runs = {
    ...     weighting: {
    ...         name: ps.range_metrics(prediction, reference, weighting=weighting)
    ...         for name, prediction in models.items()
    ...     }
    ...     for weighting in ("solid_angle", "pixel")
    ... }
    >>> mae = ps.sensitivity(runs).sel(metric="mae")
    >>> mae.place.values.tolist(), int(mae.flips)
    ([[1.0, 2.0], [2.0, 1.0]], 1)
    """
    if isinstance(runs, xr.Dataset):
        raise InputError("This is one result. Give a mapping of each protocol's name to its runs.")
    if isinstance(runs, Mapping):
        titles = distinct_names("The protocols", map(str, runs)) if runs else ()
        groups = [_to_compare(own, how) for own in runs.values()]
    else:
        grouped = group_runs(_to_compare(runs, how), common=common)
        titles, groups = tuple(grouped), list(grouped.values())
    if len(groups) < 2:
        raise InputError("There are fewer than two protocols. For one, use ps.compare.")
    all_matched = (MatchedRuns.of(own, common=common) for own in groups)
    rankings = [rank(matched, chosen_scalars(matched, metrics)) for matched in all_matched]
    warn_of(dict.fromkeys(line for ranking in rankings for line in ranking.notices))
    return across_protocols(dict(zip(titles, rankings, strict=True)))


def table(
    runs: Any,
    *,
    metrics: Sequence[str] | None = None,
    over: str | Sequence[str] | None = None,
    by: str | None = None,
    sort: str | None = None,
    decimals: int = 4,
    quoted: Location | None = None,
    how: Averaging | None = None,
    group: str | None = None,
) -> PaperTable:
    """Lay out a paper's table: a row for each model, and columns for each dataset or protocol.

    The best figure is bold and the second underlined. † marks one whose difference from the best
    has a 95% paired interval that holds 0, as in `compare`. A run that leaves out any of the
    reference gets ‡ and no rank, unless its protocol's ``min_coverage`` admits it.

    Parameters
    ----------
    runs
        An `Archive` or its path, whose runs group themselves and are named by ``algorithm_id``;
        what `compare` takes; or a mapping of each group's title to such runs.
    metrics
        The columns, in this order and in their own units. By default, all that are judged.
    over
        A tag, such as ``"seed"``, or several. A model's runs that differ in those alone are one
        row: the mean ± the standard deviation. † then takes in both the runs and the samples.
    by
        A coordinate, as in `summarize`. Each part of the test set gets columns of its own, with
        intervals, and by default only of the headline.
    sort
        The metric that orders the rows: the best first, and the unranked last.
    decimals
        How many are shown. Figures that print alike share their rank.
    quoted
        A CSV file of published figures: the columns ``model``, ``dataset`` if there are several
        groups, and any metrics. They are marked, and not ranked.
    how
        The averaging, if not the runs' own, as in `summarize`.
    group
        As in `compare`. For several datasets, name each one's, as in ``"house,area"``.

    Returns
    -------
    object
        With ``to_latex``, ``to_markdown``, ``to_csv``, ``to_dataframe`` and ``to_dict``.

    Examples
    --------
    >>> truth = ps.erp(np.ones((12, 2, 4)), samples=range(12), units="m")
    >>> runs = {name: ps.range_metrics(truth.value * k, truth) for name, k in [("a", 3), ("b", 2)]}
    >>> print(ps.table({"rooms": runs}, metrics=["mae"], decimals=2).to_markdown())
    **rooms**
    <BLANKLINE>
    | Model | MAE (m) ↓ |
    | --- | ---: |
    | a | <u>2.00</u> |
    | b | **1.00** |
    <BLANKLINE>
    Means over the samples, weighted by solid angle.
    <BLANKLINE>
    The best is bold, and the second underlined.
    <BLANKLINE>
    Signature: `range (panorai-scroliq ...)`
    <BLANKLINE>
    """
    drawn_by = [] if group is None else words([text("group", group)])
    tags, by = tag_names(over), None if by is None else text("by", by)
    if type(runs) is dict and runs and all(type(own) is dict for own in runs.values()):
        groups = {str(title): _to_compare(own, how) for title, own in runs.items()}
        named = (item for own in groups.values() for item in own.items())
        models = {name: (run.model if run.tags else None) or name for name, run in named}
        groups = as_table(groups, models, tags, by)
    else:
        groups = group_runs(given_runs(runs, how), over=tags, by=by)
    return PaperTable.of(groups, metrics, drawn_by, decimals, quoted, sort)


def given_runs(runs: Any, how: Averaging | None) -> Runs:
    """Take an archive, the paths of archives or of stores, or what `compare` takes."""
    if isinstance(runs, Archive):
        listed = listings(runs)
        runs = [open_to_compare(runs, name, listed) for name in listed]
    elif isinstance(runs, str | os.PathLike):
        runs = open_runs([str(runs)]).runs
    elif isinstance(runs, list | tuple) and runs and isinstance(runs[0], str | os.PathLike):
        runs = open_runs(list(map(str, runs))).runs
    return _to_compare(runs, how)


def _to_compare(runs: Any, how: Averaging | None, duplicates: Duplicates = "refuse") -> Runs:
    return pool_folds(averaged(named_runs(runs, KNOWN, duplicates), how))
