"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers and ``None``, with a title above and notes below."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()

    def numeric_columns(self) -> list[bool]:
        """Tell which columns hold no text, and so are aligned on the right."""
        by_column = ([row[i] for row in self.rows] for i in range(len(self.columns)))
        filled = ([cell for cell in cells if cell != ""] or cells for cells in by_column)
        return [not any(isinstance(cell, str) for cell in cells) for cells in filled]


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
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return None if value != value else value


def as_csv(table: Table) -> str:
    """Write the header and the rows."""
    text = io.StringIO()
    rows = (table.columns, *table.rows)
    csv.writer(text, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    """Write a pipe table."""

    def escape(value: Any) -> str:
        # An underscore inside a word is not markup.
        return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", cell_text(value))

    rule = "|" + "".join("---:|" if right else "---|" for right in table.numeric_columns())
    header, *rows = (f"| {' | '.join(map(escape, row))} |" for row in (table.columns, *table.rows))
    title = [f"**{escape(table.title)}**"] if table.title else []
    return "\n\n".join([*title, "\n".join([header, rule, *rows]), *map(escape, table.notes)]) + "\n"


_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[]*"}  # after a row's \\, these would be read as its argument
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)


def as_latex(table: Table) -> str:
    """Write a ``table`` environment that needs no package, with the notes in its caption."""

    def escape(value: Any) -> str:
        return cell_text(value).translate(_LATEX)

    layout = "".join("r" if right else "l" for right in table.numeric_columns())
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (table.columns, *table.rows))
    caption = escape(" ".join(filter(None, [table.title and f"{table.title}.", *table.notes])))
    lines = [r"\begin{table}", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{layout}}}"]
    lines += [r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
