"""The table of a paper, from runs to LaTeX, Markdown, CSV and pandas."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import pandas as pd

from ...core.errors import InputError
from ...core.metrics import Averaging
from ...core.options import integer
from ...core.protocol import EvaluationProtocol
from ...core.table import Marked, Table, as_html, notebook_html
from ...core.table import escape as html_text
from ...io.paths.files import Location
from ...registry import evaluator_of
from ...runs.archive.archive import Archive
from ...runs.compare.matching import Runs, named_runs
from ...runs.compare.protocols import by_protocol
from ...runs.compare.standings import Cell, Quoted, Standings, read_quoted, standings
from ...runs.stored_runs import models_in, open_runs
from .comparisons import FEW_UNITS, cautions, headings_of
from .formats import as_csv, as_text, latex_text, markdown_text
from .results import method

_QUOTED = " (quoted)"
_CLOSE, _INCOMPLETE = "†", "‡"


@dataclass(frozen=True, repr=False)
class PaperTable:
    """What `table` returns. It shows as HTML in a notebook, and as text when printed."""

    _groups: Mapping[str, Standings]
    _drawn_by: str | None
    _quoted: Quoted = field(default_factory=dict)
    _decimals: int = 4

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
            for model in models
        }

    def _lines(self, escape: Callable[[str], str], best: str, second: str) -> list[list[str]]:
        """Write each row, with a format for each of the first two ranks."""

        def written(cell: Cell | None) -> str:
            if cell is None:
                return "-"
            figure = "n/a" if cell.value != cell.value else f"{cell.value:z.{self._decimals}f}"
            marks = _CLOSE * cell.close + _INCOMPLETE * (not cell.complete)
            return {1: best, 2: second}.get(cell.rank or 0, "%s") % figure + escape(marks)

        return [[escape(model), *map(written, cells)] for model, cells in self._rows().items()]

    def _headings(self) -> list[str]:
        return [text for own in self._groups.values() for text in _headings(own)]

    def _flat_headings(self) -> list[str]:
        titled = zip(self._columns, self._headings(), strict=True)
        return ["model", *(f"{title}: {text}" for (title, _), text in titled)]

    def _notes(self, legend: str = "The best is bold, and the second underlined.") -> Iterator[str]:
        cells = [cell for own in self._groups.values() for cell in own.cells.values()]
        methods = {t: method(own.ranked, sentence=True) for t, own in self._groups.items()}
        alike = len(set(methods.values())) == 1
        yield from {*methods.values()} if alike else (f"{t}: {m}" for t, m in methods.items())
        if any(cell.rank for cell in cells):
            yield legend
        if any(cell.close for cell in cells):
            drawn = f", drawing each {self._drawn_by} whole" if self._drawn_by else ""
            yield f"{_CLOSE} A 95% paired bootstrap interval cannot tell it from the best{drawn}."
        for title, own in self._groups.items():
            ranked = own.ranked
            for name in ranked["run"].values[~ranked["complete"].values]:
                done, due = (int(ranked[n].sel(run=name)) for n in ("evaluated", "expected"))
                run = f"{name} on {title}, {done:,} of {due:,}"
                yield f"{_INCOMPLETE} Incomplete, and not ranked: {run}."
            whole = ranked.isel(run=ranked["complete"].values)
            yield from (f"{title}: {line}" for line in cautions(whole))
            if own.drawn is not None and own.drawn < FEW_UNITS:
                rough = "an interval is rough" if own.drawn > 1 else "there is no interval"
                yield f"{title}: with {own.drawn} to draw from, {rough}."
        if self._quoted:
            yield "Quoted figures were not measured here, and are not ranked."

    def to_latex(self) -> str:
        """Write a ``table`` environment for the package booktabs, with the notes as its caption."""
        widths = [len(own.metrics) for own in self._groups.values()]
        spans = list(zip(self._groups, widths, accumulate(widths, initial=2), strict=False))
        titles = (rf"\multicolumn{{{n}}}{{c}}{{{latex_text(title)}}}" for title, n, _ in spans)
        rules = " ".join(rf"\cmidrule(lr){{{first}-{first + n - 1}}}" for _, n, first in spans)
        headings = ["Model", *map(latex_text, self._headings())]
        body = self._lines(latex_text, r"\textbf{%s}", r"\underline{%s}")
        top, names, *rows = (" & ".join(row) + r" \\" for row in (["", *titles], headings, *body))
        if quoted := len({model for model, _, _ in self._quoted}):
            rows.insert(quoted, r"\midrule")
        caption = latex_text(" ".join(self._notes()))
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * sum(widths)}}}", r"\toprule", top, rules, names]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"

    def to_markdown(self) -> str:
        """Write a pipe table, and the notes below it."""
        headings = list(map(markdown_text, self._flat_headings()))
        rule = ["---", *["---:"] * len(self._columns)]
        rows = headings, rule, *self._lines(markdown_text, "**%s**", "<u>%s</u>")
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([grid, *map(markdown_text, self._notes())]) + "\n"

    def to_dataframe(self) -> pd.DataFrame:
        """Return every digit, by model and (group, metric). ``attrs["notes"]`` has the notes."""
        rows = self._rows()
        frame = pd.DataFrame(
            [[cell and cell.value for cell in cells] for cells in rows.values()],
            pd.Index(list(rows), name="model"),
            pd.MultiIndex.from_tuples(self._columns, names=["group", "metric"]),
            dtype=float,
        )
        frame.attrs["notes"] = list(self._notes())
        return frame

    def to_csv(self) -> str:
        """Write every digit. A last column names the groups in which a model is incomplete."""
        lines = []
        for model, cells in self._rows().items():
            placed = zip(self._columns, cells, strict=True)
            short = dict.fromkeys(title for (title, _), one in placed if one and not one.complete)
            lines.append([model, *(cell and cell.value for cell in cells), "; ".join(short)])
        names = [f"{title}: {metric}" for title, metric in self._columns]
        return as_csv(Table(["model", *names, "incomplete"], lines))

    def to_dict(self) -> dict[str, Any]:
        """Return each cell with its marks, and the notes."""
        cells = [
            {"model": model, "group": title, "metric": metric, **vars(cell)}
            for model, own in self._rows().items()
            for (title, metric), cell in zip(self._columns, own, strict=True)
            if cell
        ]
        return {"cells": cells, "notes": list(self._notes())}

    def _plain(self) -> Table:
        notes = list(self._notes("(1) marks the best, and (2) the second."))
        return Table(self._flat_headings(), self._lines(str, "%s (1)", "%s (2)"), notes=notes)

    def __repr__(self) -> str:
        return as_text(self._plain())

    def _marked(self) -> Table:
        """Lay the table out for HTML."""
        lines = self._lines(html_text, "<b>%s</b>", "<u>%s</u>")
        rows = [
            [model, *map(Marked, line[1:])] for model, line in zip(self._rows(), lines, strict=True)
        ]
        spans = [("", 1), *((title, len(own.metrics)) for title, own in self._groups.items())]
        return Table(["model", *self._headings()], rows, "", list(self._notes()), spans)

    def _repr_html_(self) -> str:
        return notebook_html(self._marked())


def _headings(own: Standings) -> list[str]:
    protocol = EvaluationProtocol.from_json(own.ranked.attrs["protocol"])
    return headings_of(own.ranked, protocol.parameters)


def table(
    runs: Any,
    *,
    metrics: Sequence[str] | None = None,
    decimals: int = 4,
    quoted: Location | None = None,
    how: Averaging | None = None,
    group: str | None = None,
) -> PaperTable:
    """Lay out a paper's table: a row for each model, and columns for each dataset or protocol.

    The best figure is bold and the second underlined. † marks one whose difference from the best
    has a 95% paired interval that holds 0, as in `compare`. An incomplete run gets ‡ and no rank.

    Parameters
    ----------
    runs
        An `Archive` or its path, whose runs group themselves and are named by ``algorithm_id``;
        what `compare` takes; or a mapping of each group's title to such runs.
    metrics
        The columns, in this order and in their own units. By default, all that are judged.
    decimals
        How many are shown. Ranks use every digit.
    quoted
        A CSV file of published figures: the columns ``model``, ``dataset`` if there are several
        groups, and any metrics. They are marked, and not ranked.
    how
        The averaging, if not the protocol's, or else the mean, and pooled for classes.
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
    | model | rooms: mae (m) ↓ |
    | --- | ---: |
    | a | <u>2.00</u> |
    | b | **1.00** |
    <BLANKLINE>
    Means over the samples, weighted by solid angle.
    <BLANKLINE>
    The best is bold, and the second underlined.
    <BLANKLINE>
    """
    integer("decimals", decimals, 0, 12)
    groups = _grouped(runs)
    found = standings(groups, metrics, how, group=group)
    if not found:
        raise InputError("The runs have no metric that ranks them. Name some, with metrics.")
    firsts = [next(iter(own.values())) for own in groups.values()]
    known = {
        m.name for r in firsts for m in evaluator_of(r).declare(evaluator_of(r).options_of(r.attrs))
    }
    known |= {name for own in found.values() for name in own.metrics}
    return PaperTable(found, group, read_quoted(quoted, found, known) if quoted else {}, decimals)


def html_table(
    groups: Mapping[str, Runs], how: Averaging | None, group: str | None, common: bool
) -> str:
    """Write the table of runs that are grouped already, if a metric ranks them."""
    found = standings(groups, None, how, group, common)
    if not found:
        return ""
    table, title = PaperTable(found, group)._marked(), next(iter(found.values())).ranked.evaluator
    return as_html(replace(table, title=title.capitalize(), notes=[" ".join(table.notes)]))


def _grouped(runs: Any) -> dict[str, Runs]:
    models: Mapping[str, str] = {}
    if isinstance(runs, Archive):
        records = {name: runs.record(name) for name in runs.runs().index}
        models, runs = models_in(records), [runs.open(name) for name in records]
    elif isinstance(runs, str | os.PathLike) or _are_paths(runs):
        sources = list(map(str, runs if _are_paths(runs) else [runs]))
        opened = open_runs(sources)
        runs, models = opened.runs, models_in(opened.records)
    elif type(runs) is dict and runs and all(type(own) is dict for own in runs.values()):
        return {str(title): named_runs(own) for title, own in runs.items()}
    named = named_runs(runs)
    return {
        title: {model: named[name] for model, name in own.items()}
        for title, own in by_protocol(named, models=models).items()
    }


def _are_paths(runs: Any) -> bool:
    return isinstance(runs, list | tuple) and bool(runs) and isinstance(runs[0], str | os.PathLike)
