"""Published figures, which a paper's table quotes beside those that were measured."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.errors import InputError, some
from ...core.options import repeated
from ...io.paths.files import Location, display_path
from ...io.tables.csv import read_columns
from ...io.tables.table import Faults, TextTable, column_name
from ...runs.compare.standings import Standings

_NO_FIGURE = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "nan")
_MODEL_COLUMNS, _GROUP_COLUMNS = ("model", "method"), ("dataset", "protocol", "group")

Quoted = dict[tuple[str, str, str], float]
"""Published figures, by model, group and metric."""


def read_quoted(source: Location, groups: Mapping[str, Standings], known: set[str]) -> Quoted:
    """Read a row for each model and dataset. Metrics that are ``known`` but not shown are idle."""
    table = read_columns(source, *([name] for name in _MODEL_COLUMNS))
    name = display_path(source)
    models = table.labels(next(column for column in _MODEL_COLUMNS if column in table))
    idle = {*_MODEL_COLUMNS, *_GROUP_COLUMNS, "source", "note", *map(column_name, known)}
    if unknown := [name for name in table.names if name not in idle]:
        raise InputError(
            f"{name} has the column {some(unknown)}, which is no metric of these runs. "
            f"Name it as one of {some(sorted(known), 30)}, or delete it."
        )
    fitting = [t for t, own in groups.items() if any(column_name(m) in table for m in own.metrics)]
    titles = list(_titles(table, fitting or list(groups)))
    if twice := repeated(zip(models, titles, strict=True)):
        raise InputError(f"{name} has {some(twice[0])} twice. Keep one row.")
    shown = {m for own in groups.values() for m in own.metrics if column_name(m) in table}
    if not shown:
        raise InputError(f"{name} has none of the table's metrics. Name its columns as those.")
    quoted: Quoted = {}
    for metric in sorted(shown):
        faults: Faults = {}
        values = table.numbers(column_name(metric), faults=faults)[:, 0]
        cells = table.cells(column_name(metric))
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
