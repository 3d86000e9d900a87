"""The table of a paper, from runs to LaTeX, Markdown, CSV and pandas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from ...core.errors import InputError
from ...core.options import integer
from ...core.table import (
    Aside,
    Heading,
    Ranked,
    Table,
    as_html,
    notebook_html,
    once_if_alike,
    wrapped,
)
from ...io.paths.files import Location
from ...runs.citing.signatures import signed
from ...runs.compare.groups import Groups
from ...runs.compare.standings import Cell, Standings, best_first, standings
from .comparisons import FEW_UNITS, cautions, headings_of, shortfalls, small_parts_note, spread_note
from .formats import as_csv, as_latex, as_markdown, as_text
from .quoted import Quoted, read_quoted
from .results import method

_QUOTED = " (quoted)"
_CLOSE, _INCOMPLETE = "†", "‡"


@dataclass(frozen=True, repr=False)
class PaperTable:
    """What ``ps.table`` returns. It shows as HTML in a notebook, and as text when printed."""

    _groups: Mapping[str, Standings]
    _quoted: Quoted = field(default_factory=dict)
    _decimals: int = 4
    _order: Sequence[str] = ()
    """The models, if they are sorted."""

    @classmethod
    def of(
        cls,
        groups: Groups,
        metrics: Sequence[str] | None,
        drawn_by: Sequence[str],
        decimals: int,
        quoted: Location | None,
        sort: str | None = None,
    ) -> Self:
        """Rank the runs of each group, and read any published figures."""
        integer("decimals", decimals, 0, 12)
        found = standings(groups, metrics, drawn_by, decimals, sort=sort)
        if not found:
            raise InputError("The runs have no metric that ranks them. Name some, with metrics.")
        firsts = [next(iter(own.values())) for own in groups.values()]
        known = {metric.name for run in firsts for metric in run.evaluator.declare(run.options)}
        known |= {metric.name for run in firsts for metric in run.evaluator.scorecard}
        known |= {name for own in found.values() for name in own.metrics}
        order = () if sort is None else best_first(found.values(), sort)
        return cls(found, read_quoted(quoted, found, known) if quoted else {}, decimals, order)

    @property
    def _is_breakdown(self) -> bool:
        return any("by" in own.ranked.data.attrs for own in self._groups.values())

    @property
    def _columns(self) -> list[tuple[str, str]]:
        return [(title, metric) for title, own in self._groups.items() for metric in own.metrics]

    def _rows(self) -> dict[str, list[Cell | None]]:
        quoted = {
            model + _QUOTED: [
                Cell(self._quoted[key]) if (key := (model, *column)) in self._quoted else None
                for column in self._columns
            ]
            for model in dict.fromkeys(model for model, _, _ in self._quoted)
        }
        models = dict.fromkeys(model for own in self._groups.values() for model, _ in own.cells)
        return quoted | {
            model: [self._groups[title].cells.get((model, name)) for title, name in self._columns]
            for model in self._order or models
        }

    def _written(self, cell: Cell | None, column: tuple[str, str]) -> Ranked:
        if cell is None:
            return Ranked("-")
        decimals = (
            0 if column[1] in self._groups[column[0]].ranked.whole_numbers else self._decimals
        )
        figure = "n/a" if cell.value != cell.value else f"{cell.value:z.{decimals}f}"
        spread = cell.half_width if cell.std is None else cell.std
        figure += "" if spread is None else f" ± {spread:.{decimals}f}"
        marks = (_CLOSE if cell.close else "") + ("" if cell.complete else _INCOMPLETE)
        return Ranked(figure, cell.rank, marks)

    def _table(self, *, flat: bool = False) -> Table:
        """Lay it out with a title over each group or, if ``flat``, before each heading."""
        rows = [
            [model, *map(self._written, cells, self._columns)]
            for model, cells in self._rows().items()
        ]
        headings = [
            text.under(title) if flat else text
            for title, own in self._groups.items()
            for text in headings_of(own.ranked)
        ]
        spans = [("", 1), *((title, len(own.metrics)) for title, own in self._groups.items())]
        notes, signatures = list(self._notes()), once_if_alike(self._signatures)
        columns = [Heading.of("model", "Model"), *headings]
        return Table(columns, rows, "", notes, () if flat else spans, signatures)

    @property
    def _signatures(self) -> dict[str, str]:
        return {title: signed(own.ranked) for title, own in self._groups.items()}

    def _notes(self, legend: str = "The best is bold, and the second underlined.") -> Iterator[str]:
        cells = [cell for own in self._groups.values() for cell in own.cells.values()]
        methods = {
            title: method(own.ranked.evaluator, own.ranked.data, own.ranked.preset, sentence=True)
            for title, own in self._groups.items()
        }
        alike = len(set(methods.values())) == 1
        yield from {*methods.values()} if alike else (f"{t}: {m}" for t, m in methods.items())
        if any(cell.rank for cell in cells):
            yield legend
        if note := spread_note(own.ranked for own in self._groups.values()):
            yield note
        if any(cell.half_width for cell in cells):
            where = "In the other columns, " if note else ""
            yield f"{where}± is half the width of a 95% bootstrap interval."
        if any(cell.close for cell in cells):
            units = dict.fromkeys(own.drawn_by for own in self._groups.values() if own.drawn_by)
            drawn = f", drawing each {' or '.join(units)} whole" if units else ""
            yield f"{_CLOSE} A 95% paired bootstrap interval cannot tell it from the best{drawn}."
        of_the_whole: set[str] = set()  # which its parts do not repeat
        small_parts = []
        for title, own in self._groups.items():
            ranked, lacks = own.ranked.data, shortfalls(own.ranked)
            if "part" in ranked.attrs:
                lacks = {name: lack for name, lack in lacks.items() if name not in of_the_whole}
            else:
                of_the_whole = set(lacks)
            for name, lack in lacks.items():
                yield f"{_INCOMPLETE} Incomplete, and not ranked: {name} on {title}, {lack}."
            whole = own.ranked.with_data(ranked.isel(run=ranked["covered"].all("metric").values))
            yield from (
                type(line)(f"{title}: {line.removeprefix(f'{title}: ')}")
                for line in cautions(whole)
                if "part" not in ranked.attrs
            )
            if own.drawn is None or own.drawn >= FEW_UNITS:
                continue
            if "part" in ranked.attrs:
                small_parts.append(title)
            else:
                so = "the intervals are unreliable" if own.drawn > 1 else "there is no interval"
                yield Aside(f"{title}: only {own.drawn} to draw from, so {so}.")
        if small_parts:
            yield small_parts_note(small_parts)
        if self._quoted:
            yield "Quoted figures were not measured here, and are not ranked."

    def to_latex(self) -> str:
        """Write a ``table`` environment for the package booktabs, with the notes as its caption."""
        return as_latex(self._table(), len({model for model, _, _ in self._quoted}))

    def to_markdown(self) -> str:
        """Write a pipe table, and the notes below it."""
        title, *others = self._groups
        return as_markdown(replace(self._table(flat=bool(others)), title="" if others else title))

    def _digits(self) -> dict[tuple[str, str], list[Any]]:
        """Return each column's figures, and beside them what stands after their ±."""
        columns, rows = {}, self._rows().values()
        for (title, metric), *cells in zip(self._columns, *rows, strict=True):
            pooled = "over" in self._groups[title].ranked.data.attrs
            further = ["std", "repeats"] if pooled else ["half_width"] if self._is_breakdown else []
            for part in ("value", *further):
                name = metric if part == "value" else f"{metric} {part}"
                columns[title, name] = [cell and getattr(cell, part) for cell in cells]
        return columns

    def to_dataframe(self) -> pd.DataFrame:
        """Return every digit, by model and (group, metric). ``attrs`` has notes and signatures."""
        columns = self._digits()
        frame = pd.DataFrame(columns, pd.Index(list(self._rows()), name="model"), dtype=float)
        frame.columns.names = ["group", "metric"]
        frame.attrs = {"notes": list(self._notes()), "signatures": self._signatures}
        return frame

    def to_csv(self) -> str:
        """Write every digit. Last come the groups where a model is incomplete, and signatures."""
        lines, columns, signatures = [], self._digits(), once_if_alike(self._signatures)
        for (model, cells), *digits in zip(self._rows().items(), *columns.values(), strict=True):
            placed = zip(self._columns, cells, strict=True)
            short = dict.fromkeys(title for (title, _), one in placed if one and not one.complete)
            lines.append([model, *digits, "; ".join(short), *signatures.values()])
        names = [f"{title}: {metric}" for title, metric in columns]
        signing = [f"{title}: signature".removeprefix(": ") for title in signatures]
        return as_csv(Table(["model", *names, "incomplete", *signing], lines))

    def to_dict(self) -> dict[str, Any]:
        """Return each cell with its marks, and the notes."""
        cells = [
            {"model": model, "group": title, "metric": metric, **vars(cell)}
            for model, own in self._rows().items()
            for (title, metric), cell in zip(self._columns, own, strict=True)
            if cell
        ]
        return {"cells": cells, "notes": list(self._notes()), "signatures": self._signatures}

    def __repr__(self) -> str:
        notes = list(self._notes("(1) marks the best, and (2) the second."))
        has_scorecards = all(own.ranked.evaluator.scorecard for own in self._groups.values())
        if not (has_scorecards or self._is_breakdown):
            return as_text(replace(self._table(flat=True), notes=notes))
        # These have more figures than fits, so they lie on their side.
        (title, *others), lines = self._groups, wrapped(notes)
        table = self._table(flat=bool(others))
        return as_text(
            replace(table.on_its_side("figure"), title="" if others else title, notes=lines)
        )

    def _repr_html_(self) -> str:
        return notebook_html(self._table())


def html_table(groups: Groups, drawn_by: Sequence[str], common: bool) -> str:
    """Write the table of one evaluator's runs for a report, if a metric ranks them."""
    found = standings(groups, None, drawn_by, common=common)
    if not found:
        return ""
    table, title = (
        PaperTable(found)._table(),
        next(iter(found.values())).ranked.evaluator.name,
    )
    if next(iter(found.values())).ranked.evaluator.scorecard:  # more figures than fits
        if sum(map(len, groups.values())) == 1:
            return ""  # its own scorecard says more
        table = PaperTable(found)._table(flat=len(found) > 1).on_its_side("figure")
    return as_html(replace(table, title=title.capitalize(), notes=[" ".join(table.notes)]))
