"""Tables and their cells, in which users' text stays text. `report.tables` has more formats."""

import html
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import wrap
from typing import Any, Self

from .canonical import thaw

_MAX_SHOWN_CHARACTERS = 300
_LONG_HEADING = 16
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Columns = Mapping[str, Any]
"""Arrays of one length by name, in NumPy or dask."""


@dataclass(frozen=True)
class Ranked:
    """A cell that holds a finished figure, which each format sets off by its rank."""

    figure: str
    rank: int | None = None
    marks: str = ""

    def written(self, escape: Callable[[str], str], best: str, second: str) -> str:
        """Write it, with a format for each of the first two ranks."""
        return {1: best, 2: second}.get(self.rank or 0, "%s") % escape(self.figure) + escape(
            self.marks
        )

    def __str__(self) -> str:
        return self.written(str, "%s (1)", "%s (2)")


class Heading(str):
    """A figure's name as users type it, and as LaTeX and Markdown ``typeset`` it."""

    typeset: str

    @classmethod
    def of(cls, plain: str, typeset: str) -> Self:
        """Make one of its two forms."""
        heading = cls(plain)
        heading.typeset = typeset
        return heading

    def under(self, title: str) -> Self:
        """Put the title of its group before it."""
        return self.of(f"{title}: {self}", f"{title}: {self.typeset}")


class Aside(str):
    """A note for the author and not for a paper's readers. In LaTeX it is a comment."""


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers and ``None``, with a title above and notes below."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    spans: Sequence[tuple[str, int]] = ()
    """For HTML and LaTeX: the titles above groups of columns, with their widths."""
    signatures: Mapping[str, str] = field(default_factory=dict)
    """How the figures were scored, by the title of each group, or under "" for all."""

    def signature_lines(self) -> list[tuple[str, str]]:
        """Return what stands last under the table: a label and a signature for each way."""
        lines = self.signatures.items()
        return [(f"Signature of {title}:" if title else "Signature:", own) for title, own in lines]

    def footer(self) -> list[str]:
        """Return the notes and the signatures as lines of text."""
        return [*self.notes, *map(" ".join, self.signature_lines())]

    def on_its_side(self, corner: str) -> "Table":
        """Swap the rows and the columns. ``corner`` heads the former columns."""
        (_, *columns), *rows = zip(self.columns, *self.rows, strict=True)
        return Table([corner, *columns], rows, self.title, self.notes, (), self.signatures)

    def numeric_columns(self) -> list[bool]:
        """Tell which columns hold no text, and so are aligned on the right."""
        by_column = ([row[i] for row in self.rows] for i in range(len(self.columns)))
        filled = ([cell for cell in cells if cell != ""] or cells for cells in by_column)
        return [not any(isinstance(cell, str) for cell in cells) for cells in filled]


def once_if_alike(signatures: Mapping[str, str]) -> Mapping[str, str]:
    """Take the signatures of all of a table's groups, and keep each once."""
    titles = {own: [t for t in signatures if signatures[t] == own] for own in signatures.values()}
    return {", ".join(of) if len(titles) > 1 else "": own for own, of in titles.items()}


def wrapped(notes: Iterable[str]) -> list[str]:
    """Break notes into the lines of a terminal."""
    lines = (wrap(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes)
    return [line for own in lines for line in own]


def json_ready(value: Any) -> Any:
    """Convert NumPy values at any depth, with ``None`` for what is not finite."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def printable(text: str) -> str:
    """Spell out control characters, which could move a terminal's cursor or break a row."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cell_text(value: Any) -> str:
    """Write a cell for people: four decimals or four digits, and "n/a" where it is undefined."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or value != value:
        return "n/a"
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e7 else f"{value:.3e}"
    return printable(str(value))


def csv_cell(value: Any) -> Any:
    """Prepare a cell for CSV: every digit, empty if undefined, and never a spreadsheet formula."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str):
        return None if value != value else value
    # A carriage return would begin a new row, and an escape would reach the terminal.
    text = _CONTROL.sub(lambda control: printable(control[0]), value)
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] == "\t" else text
    )


def escape(value: object) -> str:
    """Write a value as HTML text."""
    if isinstance(value, Ranked):
        return value.written(html.escape, "<b>%s</b>", "<u>%s</u>")
    return html.escape(cell_text(value))


def element(tag: str, value: object, kind: str = "") -> str:
    """Put a value in an element, which may have a class."""
    opening = f'{tag} class="{kind}"' if kind else tag
    return f"<{opening}>{escape(value)}</{tag}>"


def as_html(table: Table) -> str:
    """Write a table that needs no style sheet, and scrolls sideways if it is too wide."""
    sides = ["right" if right else "left" for right in table.numeric_columns()]

    def text(tag: str, cell: object) -> str:  # a long name in the header breaks between its words
        long = tag == "th" and len(str(cell)) > _LONG_HEADING
        return escape(cell).replace("_", "_<wbr>") if long else escape(cell)

    def row(tag: str, cells: Iterable[object]) -> str:
        written = (
            f'<{tag} class="{side}" style="text-align:{side}">{text(tag, cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    title = f'<p class="title">{element("b", table.title)}</p>' if table.title else ""
    spans = "".join(
        f'<th colspan="{width}" style="text-align:left">{escape(text)}</th>'
        for text, width in table.spans
    )
    head = f"<thead>{spans and f'<tr>{spans}</tr>'}{row('th', table.columns)}</thead>"
    head = head if any(table.columns) else ""
    body = "\n".join(row("td", cells) for cells in table.rows)
    notes = "".join(element("p", note, "note") for note in table.footer())
    return (
        f'{title}<div style="overflow-x:auto"><table style="margin-left:0;table-layout:auto">'
        f"{head}<tbody>{body}</tbody></table></div>{notes}\n"
    )


def brief(value: Any) -> str:
    """Show a JSON value in a line: text as it is, and a long list cut short."""
    shown = value if isinstance(value, str) else repr(thaw(value))
    if len(shown) <= _MAX_SHOWN_CHARACTERS:
        return shown
    count = f" ({len(value):,} items)" if isinstance(value, list | tuple) else ""
    return f"{shown[:_MAX_SHOWN_CHARACTERS]}…{count}"


def facts_table(title: str, facts: Mapping[str, Any], *notes: str) -> Table:
    """Lay out named values, one to a row."""
    return Table(["", ""], [[name, brief(value)] for name, value in facts.items()], title, notes)


def notebook_html(*tables: Table) -> str:
    """Write the tables that are not empty, so that Jupyter typesets no text between dollars."""
    written = "".join(as_html(table) for table in tables if table.rows or any(table.columns))
    return f'<div class="tex2jax_ignore mathjax_ignore">{written}</div>'


def percent(share: float) -> str:
    """Write a share, never rounding it to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 - 1e-12 else f"{share:.1%}"
