"""The figures of some runs on the samples that they share, and the intervals between them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.metrics import Bools, Floats, Scalar, bins_in, pool
from ...core.table import Columns
from ...engine.blocks import BLOCK, chunked, computed, per_block, total
from ..run import Runs
from ..summary import missed_references, pooled_figure
from . import bootstrap
from .bootstrap import MAX_UNITS, Bootstrap, Estimator
from .matching import MatchedRuns

USUAL_GROUPS = (
    "house",
    "building",
    "scene",
    "sequence",
    "video",
    "room",
    "collection",
    "area",
    "stretch",
)
"""The names by which data says which samples belong together, in the order they are tried."""


@dataclass(frozen=True)
class Paired:
    """One figure, on the samples for which every run has it."""

    values: Floats
    """By run."""
    half_widths: Floats
    """Of the interval of each run's difference from the baseline."""
    samples: int
    units: int


@dataclass(frozen=True)
class _Units:
    """What is drawn: each row, or each group."""

    settings: Bootstrap
    distinct: int
    groups: pd.Index | None

    @property
    def count(self) -> int:
        return min(self.distinct, MAX_UNITS)

    def of(self, block: Columns, index: int) -> NDArray[np.intp]:
        """Return the unit of each row of a block. A row that is in no group stands alone."""
        codes = index * BLOCK + np.arange(len(block["paired"]))
        if self.groups is not None:
            labels = _labels(block)
            codes = np.where(
                labels == "", len(self.groups) + codes, self.groups.get_indexer(labels)
            )
        return self.settings.units(codes, self.distinct)


class PairedResampling:
    """Resamples all runs alike, so that what makes a sample hard for all of them cancels."""

    def __init__(
        self,
        matched: MatchedRuns,
        names: Sequence[str],
        group: str | None,
        settings: Bootstrap,
        intervals: Collection[str] | None = None,
    ) -> None:
        """Take the runs of some names, the first of which is the baseline.

        If ``intervals`` names some figures, the others get none, which saves resampling them. A run
        that is named alone gets the intervals of its own figures. A run with repeats stands for
        the mean of their figures.
        """
        self._intervals = intervals
        self._evaluator, self._settings = matched.first.evaluator, settings
        self._first, self._named = matched.first, matched.among(names)
        self._runs = [run.data for run in self._named.runs.values()]
        paired: Any = np.stack([run.variables["status"].data == "ok" for run in self._runs]).all(
            axis=0
        )
        self._rows = {"paired": paired}
        if group is None:
            self._units = _Units(settings, len(paired), None)
        else:
            self._rows["group"] = _group_column(matched, group)
            groups = _distinct(self._rows["group"])
            alone = len(paired) if groups.isin([""]).any() else 0
            self._units = _Units(settings, len(groups) + alone, groups)

    def of(self, scalars: Sequence[Scalar], how: str) -> list[Paired]:
        """Return each figure's paired values and intervals."""
        kinds: dict[Callable[[list[Scalar]], list[Paired]], list[Scalar]] = {}
        for scalar in scalars:
            metric = scalar.metric
            if metric.reduces:
                kinds_by_reduction = {"mean": self._means, "whole": self._exact}
                kind = kinds_by_reduction.get(metric.reduces[0], self._order_statistics)
            else:
                kind = self._pooled_errors if metric.skips_missing else self._pooled_scores
                is_pooled = metric.of_set or (how == "pooled" and not metric.always_mean)
                kind = kind if is_pooled or metric.weighted else self._means
            kinds.setdefault(kind, []).append(scalar)
        found = {
            scalar.name: replace(paired, values=self._named.merged(paired.values, np.mean))
            for kind, members in kinds.items()
            for scalar, paired in zip(members, kind(members), strict=True)
        }
        return [found[scalar.name] for scalar in scalars]

    def _half_widths(self, estimator: Estimator, sizes: Floats, smooth: bool) -> Floats:
        """Take an estimator over (resample, run, figure), and return a row for each name."""
        names = len(self._named.members)

        def differences(draws: Floats) -> Floats:
            figures = estimator(draws)
            if names < len(self._runs):
                figures = self._named.merged(figures.swapaxes(0, 1), np.mean).swapaxes(0, 1)
            baseline = figures[:, :1] if names > 1 else 0
            return (figures - baseline).reshape(len(draws), -1)

        sizes = np.tile(sizes, names)
        half_widths = self._settings.half_widths(differences, sizes, smooth=smooth)
        return half_widths.reshape(names, -1)

    def _paired(
        self, scalars: list[Scalar], estimator: Callable[[Bools], Estimator], sizes: Floats
    ) -> list[Paired]:
        """Estimate figures. ``estimator(chosen)`` is over (resample, run, chosen figure)."""
        (values,) = estimator(np.ones(len(scalars), bool))(np.ones((1, len(sizes))))
        half_widths = np.full((len(self._named.members), len(scalars)), np.nan)
        wanted = np.array([self._intervals is None or s.name in self._intervals for s in scalars])
        if wanted.any():
            half_widths[:, wanted] = self._half_widths(estimator(wanted), sizes[:, wanted], True)
        columns = zip(values.T, half_widths.T, sizes.T, strict=True)
        return [Paired(v, half, int(n.sum()), int((n > 0).sum())) for v, half, n in columns]

    def _total(self, function: Callable[[Columns, int], Floats], columns: Columns) -> Floats:
        """Add what a function gives for each block of rows, a few blocks at a time."""
        columns = {**self._rows, **columns}
        if len(columns["paired"]) > BLOCK:
            columns = {name: chunked(column) for name, column in columns.items()}
        return total(function, columns)

    def _means(self, scalars: list[Scalar]) -> list[Paired]:
        columns = {
            f"{run} {i}": _column(scalar, result)
            for run, result in enumerate(self._runs)
            for i, scalar in enumerate(scalars)
        }
        totals = self._total(partial(_sums, self._units, list(columns), len(scalars)), columns)
        totals = totals[totals[:, -1].any(axis=1)]

        def estimator(chosen: Bools) -> Estimator:
            sums, sizes = (own.compress(chosen, axis=2) for own in np.split(totals, [-1], axis=1))
            return bootstrap.mean_estimator(sums, sizes)

        return self._paired(scalars, estimator, totals[:, -1])

    def _exact(self, scalars: list[Scalar]) -> list[Paired]:
        """Take figures of whole predictions, which no choice of samples moves."""
        rows = len(self._rows["paired"])
        values = [np.array([scalar.of(run) for run in self._runs], float) for scalar in scalars]
        return [Paired(own, np.zeros(len(self._named.members)), rows, 0) for own in values]

    def _pooled_errors(self, scalars: list[Scalar]) -> list[Paired]:
        return self._pooled(scalars, self._rows["paired"])

    def _pooled_scores(self, scalars: list[Scalar]) -> list[Paired]:
        """Pool every sample, since these count a missing one."""
        return self._pooled(scalars, np.ones_like(self._rows["paired"]))

    def _pooled(self, scalars: list[Scalar], paired: Bools) -> list[Paired]:
        drawn, units = np.unique(self._units.of(self._rows, 0)[paired], return_inverse=True)
        if not len(drawn):
            undefined = np.full(len(self._runs), np.nan)
            return [Paired(undefined, undefined[: len(self._named.members)], 0, 0)] * len(scalars)

        def estimator(chosen: Bools) -> Estimator:
            own = list(compress(scalars, chosen))
            return _side_by_side([self._pooler(run, own, paired, units) for run in self._runs])

        poolable = [scalar.metric.formula is not None for scalar in scalars]
        sizes = np.outer(np.bincount(units), poolable).astype(float)
        found = self._paired(scalars, estimator, sizes)
        for scalar, each in zip(scalars, found, strict=True):
            if not scalar.metric.interval:
                each.half_widths[:] = np.nan
        return found

    def _pooler(
        self, run: xr.Dataset, scalars: list[Scalar], rows: Bools, units: NDArray[np.intp]
    ) -> Estimator:
        statistics = [s for s in self._first.statistics if s.name in run]
        parts = {
            s.name: run.variables[s.name].transpose(self._evaluator.item, ..., *s.dims).values[rows]
            for s in statistics
        }
        if bins_in(run.dims):
            parts = pool(statistics, parts, axis=1)
        count, is_missed = units.max() + 1, run["status"].values[rows] != "ok"
        resample = bootstrap.resampled_pool(statistics, parts, units, count)
        of_missed = {
            name: bootstrap.unit_sums(values, units, count)
            for name, values in missed_references(statistics, parts, is_missed).items()
            if is_missed.any()
        }
        metrics = {f.metric.name: f.metric for f in scalars if f.metric.formula}
        places = [(f.metric.name, ... if f.label is None else f.position(run)) for f in scalars]

        def estimate(draws: Floats) -> Floats:
            sums, undefined = resample(draws), np.full(len(draws), np.nan)
            missed = {name: np.tensordot(draws, own, 1) for name, own in of_missed.items()}
            values = {name: pooled_figure(m, sums, missed) for name, m in metrics.items()}
            return np.stack([values.get(n, undefined)[:, place] for n, place in places], axis=1)

        return estimate

    def _order_statistics(self, scalars: list[Scalar]) -> list[Paired]:
        """Do medians and maxima of geometry, whose exact values come from its summary."""
        found, summaries = [], {}
        for scalar in scalars:
            reduction, name = scalar.metric.reduces or ("", "")
            columns = [run[name].data for run in self._runs]
            kept = self._rows["paired"] & ~np.isnan(np.stack(columns)).any(axis=0)
            columns = [np.where(kept, column, np.nan) for column in columns]
            if name not in summaries:
                paired = (
                    run[["status"]].assign({name: (self._evaluator.item, column)})
                    for run, column in zip(self._runs, columns, strict=True)
                )
                summaries[name] = [self._first.with_data(data).summary.data for data in paired]
            values = np.array([scalar.of(summary) for summary in summaries[name]])
            samples = int(summaries[name][0][f"{scalar.name}_samples"])
            half_widths, units = np.full(len(self._named.members), np.nan), 0
            if reduction == "median" and samples:  # no bootstrap is valid for an extreme
                histograms = self._total(
                    partial(_histograms, self._units, values),
                    {str(run): column for run, column in enumerate(columns)},
                )
                histograms = histograms[:, np.append(histograms[0, :-1].any(axis=1), True)]
                sizes = histograms[0, :-1].sum(axis=1, keepdims=True)
                estimator = _side_by_side(list(map(bootstrap.median_estimator, histograms)))
                half_widths, units = self._half_widths(estimator, sizes, False)[:, 0], len(sizes)
            found.append(Paired(values, half_widths, samples, units))
        return found


def group_to_draw(runs: Runs, asked: Sequence[str]) -> str | None:
    """Choose the coordinate whose groups are drawn whole, or None to draw each row.

    Neighbours are not independent. So unless some names are ``asked`` for, it is the first of
    `USUAL_GROUPS` that the runs have and that parts them into two groups or more.
    """
    first = next(iter(runs.values()))
    item, columns = first.evaluator.item, dict[str, xr.Variable]()
    for run in runs.values():
        columns |= {str(n): v for n, v in run.data.variables.items() if v.dims == (item,)}
    if asked:
        name = next((name for name in asked if name in (*columns, item, "sample")), ",".join(asked))
        return None if name in (item, "sample") else name
    names = {name.lower(): name for name in columns}
    joined_by = (first.options.joined_by or "").lower()
    usual = (names[name] for name in (*USUAL_GROUPS, joined_by) if name in names)
    return next((name for name in usual if len(_distinct(columns[name].data)) > 1), None)


def _side_by_side(estimators: Sequence[Estimator]) -> Estimator:
    return lambda draws: np.stack([estimator(draws) for estimator in estimators], axis=1)


def _column(scalar: Scalar, run: xr.Dataset) -> Any:
    if not scalar.is_in(run):
        return np.broadcast_to(np.nan, run["status"].shape)
    return run[scalar.metric.variable].data if scalar.metric.reduces else scalar.of(run)


def _sums(units: _Units, names: Sequence[str], scalars: int, block: Columns, index: int) -> Floats:
    """Return sums over (unit, run, figure), with the counts as one more run."""
    values = np.stack([block[name] for name in names], axis=1, dtype=float)
    values = values.reshape(len(values), -1, scalars)
    kept = ~np.isnan(values).any(axis=1, keepdims=True)  # a missing sample has scores, no errors
    rows = np.concatenate([np.where(kept, values, 0), kept], axis=1)
    return bootstrap.unit_sums(rows, units.of(block, index), units.count)


def _histograms(units: _Units, medians: Floats, block: Columns, index: int) -> Floats:
    kept = ~np.isnan(block["0"])
    drawn = units.of(block, index)[kept]
    return np.stack(
        [
            bootstrap.median_histogram(block[str(run)][kept], median, drawn, units.count)
            for run, median in enumerate(medians)
        ]
    )


def _group_column(matched: MatchedRuns, group: str) -> Any:
    dim = matched.first.evaluator.item
    found = {name: run.data[group] for name, run in matched.runs.items() if group in run.data}
    if not found or any(column.dims != (dim,) for column in found.values()):
        coords = matched.first.data.coords
        known = [name for name, coord in coords.items() if coord.dims == (dim,) and name != dim]
        raise InputError(
            f"The group {group!r} is not a coordinate of {dim}"
            + (f": there is {some(known, 20)}. " if known else ". ")
            + "Name a group in the reference's pattern, or add it with .assign_coords."
        )
    (first, own), *others = found.items()
    for name, other in others:
        if not own.variable.equals(other.variable):
            raise InputError(f"The runs {first!r} and {name!r} differ in {group!r}. Make it agree.")
    return own.data


def _labels(block: Columns) -> NDArray[np.object_]:
    labels = block["group"].astype(object)
    return np.where(pd.isna(labels), "", labels)


def _unique(block: Columns, index: int) -> NDArray[Any]:
    return pd.unique(_labels(block))


def _distinct(column: Any) -> pd.Index:
    labels = pd.unique(np.concatenate(computed(per_block(_unique, {"group": column}))))
    return pd.Index(sorted(labels, key=str), dtype=object)
