"""Models by rows and datasets by groups of columns: the figures of a paper's table, with ranks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, some
from ...core.options import distinct_names, repeated
from ...io.paths.files import Location
from ...io.tables.csv import read_columns
from ...io.tables.table import Faults, TextTable, column_name
from .comparison import chosen_scalars, compare, ranking, verdict_of
from .matching import MatchedRuns, Runs, group_among

_MODEL_COLUMNS, _GROUP_COLUMNS = ("model", "method"), ("dataset", "protocol", "group")
_UNTOLD = ("unclear", "equal", "may be chance", "better")
_NO_FIGURE = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "nan")


@dataclass(frozen=True)
class Cell:
    """One model's figure."""

    value: float
    rank: int | None = None
    """1 for the best figure and 2 for the next, among at least two runs."""
    close: bool = False
    """Whether the paired interval cannot tell it from the best."""
    complete: bool = True


@dataclass(frozen=True)
class Standings:
    """The runs of one protocol and one reference."""

    ranked: xr.Dataset
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)
    """By model and metric."""
    drawn: int | None = None
    """The fewest independent units behind an interval."""

    @property
    def metrics(self) -> list[str]:
        """The names of its columns."""
        return self.ranked["metric"].values.tolist()


def standings(
    groups: Mapping[str, Runs],
    metrics: Sequence[str] | None,
    how: Any,
    group: str | None,
    common: bool = False,
) -> dict[str, Standings]:
    """Rank the runs of each group in those of the metrics that it has."""
    asked, found = metrics and distinct_names("metrics", metrics), {}
    known: dict[str, None] = {}
    for title, runs in groups.items():
        matched = MatchedRuns.of(runs, common=common)
        scalars = chosen_scalars(matched, None)
        known |= dict.fromkeys(own := [n for one in scalars for n in (one.metric.name, one.name)])
        if asked:
            scalars = (
                chosen_scalars(matched, own) if (own := [n for n in asked if n in own]) else []
            )
        else:
            scalars = [one for one in scalars if one.metric.better and one.label is None]
            scalars.sort(key=lambda s: (s.name != matched.evaluator.headline, s.metric.coverage))
        if not scalars:
            continue
        own_how = how or matched.attrs.get("how", matched.evaluator.how)  # as score shows it
        ranked = ranking(matched, scalars, own_how)
        # Unless it is asked for, a coverage that is whole for all takes no column.
        idle = (abs(ranked["value"] - 1) < 1e-9).all("run") & [s.metric.coverage for s in scalars]
        ranked = ranked if asked or idle.all() else ranked.isel(metric=~idle.values)
        found[title] = _with_intervals(
            ranked, runs, how=own_how, group=group_among(runs, group), common=common
        )
    if unknown := [name for name in asked or () if name not in known]:
        raise InputError(f"No run has the metric {some(unknown)}. Choose from {some(known, 30)}.")
    return found


def _with_intervals(ranked: xr.Dataset, runs: Runs, **settings: Any) -> Standings:
    # Only among complete runs, since a run that lacks samples would take them from every pair.
    whole = {name: runs[name] for name in runs if ranked["complete"].sel(run=name)}
    against: dict[str, xr.Dataset] = {}
    cells, metrics = {}, ranked["metric"].values.tolist()
    for metric in metrics:
        one = ranked.sel(metric=metric)
        places = one["place"].to_series().rank(method="dense").dropna()
        best = str(places.idxmin()) if len(places) > 1 else None
        if best is not None and best not in against:
            against[best] = compare(whole, baseline=best, metrics=metrics, **settings)
        for name, value in zip(runs, one["value"].values.tolist(), strict=True):
            rank = int(places[name]) if name in places and len(runs) > 1 else None
            behind = best is not None and (rank or 0) > 1
            close = behind and verdict_of(against[str(best)], name, metric) in _UNTOLD
            cells[name, metric] = Cell(value, rank, close, name in whole)
    drawn = min((int(one["drawn"].max()) for one in against.values()), default=None)
    return Standings(ranked, cells, drawn)


Quoted = dict[tuple[str, str, str], float]
"""Published figures, by model, group and metric."""


def read_quoted(source: Location, groups: Mapping[str, Standings], known: set[str]) -> Quoted:
    """Read a row for each model and dataset. Metrics that are ``known`` but not shown are idle."""
    table = read_columns(source, *([name] for name in _MODEL_COLUMNS))
    models = table.labels(next(name for name in _MODEL_COLUMNS if name in table))
    idle = {*_MODEL_COLUMNS, *_GROUP_COLUMNS, "source", "note", *map(column_name, known)}
    if unknown := [name for name in table.names if name not in idle]:
        raise InputError(
            f"{source} has the column {some(unknown)}, which is no metric of these runs. "
            f"Name it as one of {some(sorted(known), 30)}, or delete it."
        )
    fitting = [t for t, own in groups.items() if any(column_name(m) in table for m in own.metrics)]
    titles = list(_titles(table, fitting or list(groups)))
    if twice := repeated(zip(models, titles, strict=True)):
        raise InputError(f"{source} has {some(twice[0])} twice. Keep one row.")
    shown = {m for own in groups.values() for m in own.metrics if column_name(m) in table}
    if not shown:
        raise InputError(f"{source} has none of the table's metrics. Name its columns as those.")
    quoted: Quoted = {}
    for metric in sorted(shown):
        faults: Faults = {}
        values = table.numbers(name := column_name(metric), faults=faults)[:, 0]
        cells = table.cells(name)
        if wrong := [row for row in faults if cells[row].lower() not in _NO_FIGURE]:
            raise InputError(faults[min(wrong)])
        for row in np.flatnonzero(~np.isnan(values)):
            quoted[models[row], titles[row], metric] = float(values[row])
    return dict(sorted(quoted.items(), key=lambda item: models.index(item[0][0])))


def _titles(table: TextTable, titles: Sequence[str]) -> Iterator[str]:
    """Find each row's group, by its whole title or by some of its words."""
    columns = [table.cells(name) for name in _GROUP_COLUMNS if name in table]
    for row in range(len(table)):
        given = " ".join(cells[row] for cells in columns).strip().casefold()
        words = {title: set(re.split(r"\s+", title.casefold())) for title in titles}
        found = [title for title in titles if title.casefold() == given]
        found = found or [title for title in titles if words[title].issuperset(given.split())]
        if len(found) != 1:
            raise InputError(
                f"{table.where(row)} does not name one group of columns. In a column 'dataset', "
                f"give one of {some(titles, 20)}."
            )
        yield found[0]
