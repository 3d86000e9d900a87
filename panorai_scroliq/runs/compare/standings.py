"""Models by rows and datasets by groups of columns: the figures of a paper's table, with ranks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.errors import InputError, some
from ...core.metrics import Scalar
from ...core.options import distinct_names
from ..run import Runs
from .comparison import Comparison, chosen_scalars, rank, with_differences, with_own_intervals
from .groups import Groups
from .matching import MatchedRuns
from .resampling import group_to_draw

_NOT_SHOWN_WORSE = ("unclear", "equal", "may be chance", "better")


@dataclass(frozen=True)
class Cell:
    """One model's figure."""

    value: float
    rank: int | None = None
    """1 for the best figure and 2 for the next, among at least two runs."""
    close: bool = False
    """Whether the paired interval cannot tell it from the best."""
    complete: bool = True
    half_width: float | None = None
    """Of its own 95% interval, in a scorecard or a breakdown."""
    std: float | None = None
    """The standard deviation of the runs that it is the mean of."""
    repeats: int = 1
    """The number of those runs."""


@dataclass(frozen=True)
class Standings:
    """The runs of one protocol and one reference."""

    ranked: Comparison
    cells: dict[tuple[str, str], Cell]
    """By model and metric."""
    drawn: int | None
    """The fewest independent units behind an interval."""
    drawn_by: str | None
    """The coordinate whose groups those units are."""

    @property
    def metrics(self) -> list[str]:
        """The names of its columns."""
        return [scalar.name for scalar in self.ranked.scalars]


def standings(
    groups: Groups,
    metrics: Sequence[str] | None,
    group: Sequence[str],
    decimals: int = 4,
    common: bool = False,
    sort: str | None = None,
) -> dict[str, Standings]:
    """Rank the runs of each group in those of the metrics that it has, and in that of ``sort``."""
    asked, found = distinct_names("metrics", metrics) if metrics else (), {}
    known: list[str] = []
    for title, runs in groups.items():
        matched = MatchedRuns.of(runs, common=common)
        names = [n for one in chosen_scalars(matched, None) for n in (one.metric.name, one.name)]
        known += names
        if not asked:
            scalars = _usual_columns(matched)
        elif own := [name for name in asked if name in names]:
            scalars = chosen_scalars(matched, [*own, *_short_coverage(matched, own)])
        else:
            scalars = []
        if sort in names and sort not in (scalar.name for scalar in scalars):
            scalars += chosen_scalars(matched, [str(sort)])[:1]
        if scalars:
            ranked = with_own_intervals(rank(matched, scalars), runs, group)
            against = _against_best(ranked, matched, runs, group, common)
            found[title] = _mark(ranked, against, decimals)
    if unknown := [name for name in (*asked, sort) if name is not None and name not in known]:
        choices = some(dict.fromkeys(known), 30)
        raise InputError(f"No run has the metric {some(unknown)}. Choose from {choices}.")
    return found


def best_first(groups: Iterable[Standings], metric: str) -> list[str]:
    """Order the models by their places in the first group, then the next. The unranked are last."""
    ranked = [own.ranked for own in groups]
    judged = dict.fromkeys(s.name for one in ranked for s in one.scalars if s.metric.better)
    if metric not in judged:
        raise InputError(f"{metric!r} ranks nothing. Sort by one of {some(judged, 30)}.")
    places = pd.concat([one.data["place"].to_pandas() for one in ranked], axis=1, sort=False)
    keys = places[[metric]].to_numpy().T[::-1]
    return places.index[np.lexsort(keys)].tolist()


def _is_short(matched: MatchedRuns, coverage: str) -> bool:
    """Tell whether some run's coverage is not whole."""
    runs = matched.runs.values()
    if coverage == "coverage" and not all(run.complete for run in runs):
        return True
    return any(abs(run.summary.data.variables[coverage].values - 1) >= 1e-9 for run in runs)


def _short_coverage(matched: MatchedRuns, asked: Sequence[str]) -> list[str]:
    """Return the column that stands beside any others as soon as a run leaves something out."""
    return ["coverage"] if "coverage" not in asked and _is_short(matched, "coverage") else []


def leading(scalars: Sequence[Scalar]) -> Scalar:
    """Choose the one figure to show: the first that has a control beside it, or that is judged."""
    return min(scalars, key=lambda one: (not one.metric.companions, not one.metric.better))


def _usual_columns(matched: MatchedRuns) -> list[Scalar]:
    """List the judged figures, the headline first. A coverage that is whole for all is left out."""
    scorecard, scalars = matched.first.evaluator.scorecard, chosen_scalars(matched, None)
    judged = [s for s in scalars if (s.metric.better or s.metric in scorecard) and s.label is None]
    telling = [s for s in judged if not s.metric.coverage or _is_short(matched, s.name)]
    usual = matched.first.evaluator.most_telling_first(telling or judged)
    if "by" in matched.first.data.attrs and usual:  # which has these columns for every part
        name = leading(usual).name
        return chosen_scalars(matched, [name, *_short_coverage(matched, [name])])
    return usual


def _against_best(
    ranked: Comparison, matched: MatchedRuns, runs: Runs, group: Sequence[str], common: bool
) -> dict[str, Comparison]:
    """For each metric that ranks several runs, compare the complete ones with its best."""
    places = ranked.data["place"].to_pandas()
    best = {metric: own.idxmin() for metric, own in places.items() if own.count() > 1}
    if not best:
        return {}
    runs = {name: run for name, run in runs.items() if ranked.item("complete", run=name)}
    drawn = group_to_draw(runs, group)
    if matched.left_out or (
        drawn and any(drawn not in run.data for run in matched.among(runs).runs.values())
    ):
        matched = MatchedRuns.of(runs, common=common, group=drawn)
    matched = matched.among(runs)
    ranked = rank(matched, chosen_scalars(matched, list(places.columns)))
    against: dict[str, Comparison] = {}
    for baseline in dict.fromkeys(best.values()):
        led = [metric for metric in best if best[metric] == baseline]
        against |= dict.fromkeys(
            led, with_differences(ranked, matched, baseline, drawn, intervals=led)
        )
    return against


def _mark(ranked: Comparison, against: dict[str, Comparison], decimals: int) -> Standings:
    """Give each figure its rank, and tell whether an interval can tell it from the best."""
    cells, names = {}, ranked.names
    for metric in (scalar.name for scalar in ranked.scalars):
        column = ranked.data.sel(metric=metric)
        values, places = column["value"].to_series(), column["place"].to_series().dropna()
        printed = values[places.index].map(f"{{:z.{decimals}f}}".format)
        places = places.groupby(printed).transform("min").rank(method="dense")  # alike in print
        for name, covered in zip(names, column["covered"].values.tolist(), strict=True):
            place, close = int(places[name]) if name in places and len(names) > 1 else None, False
            if metric in against and place is not None and place > 1:
                close = against[metric].verdict(name, metric) in _NOT_SHOWN_WORSE
            further = (n for n in ("half_width", "std", "repeats") if n in column)
            known = {n: ranked.item(n, run=name, metric=metric) for n in further}
            known = {
                n: value for n, value in known.items() if value > 0 or (n, value) == ("std", 0)
            }
            cells[name, metric] = Cell(float(values[name]), place, close, covered, **known)
    units = (int(one.data["drawn"].max()) for one in against.values())
    drawn = min(filter(None, units), default=None)  # a figure of a whole fit draws nothing
    drawn_by = next((one.data.attrs["group"] for one in against.values()), None)
    return Standings(ranked, cells, drawn, drawn_by)
