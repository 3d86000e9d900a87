"""Tables as plain text, for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len

from ...core.table import Table, cell_text, csv_cell, printable


def as_text(table: Table) -> str:
    """Write a table in aligned columns."""
    lines = [cell_text(table.title), *_aligned(table), *map(cell_text, table.notes)]
    return "\n".join(filter(None, lines))


def _aligned(table: Table) -> Iterator[str]:
    """Write the header and the rows. Nothing is cut or folded, which would change a number."""
    rows = [list(map(cell_text, row)) for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    sides = table.numeric_columns()
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [g + c if right else c + g for c, g, right in zip(row, gaps, sides, strict=True)]
        yield "  ".join(cells).rstrip()


def as_csv(table: Table) -> str:
    """Write the header and the rows."""
    text = io.StringIO()
    rows = (table.columns, *table.rows)
    csv.writer(text, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()


def markdown_text(value: Any) -> str:
    """Write a cell so that it is no markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", cell_text(value))


def as_markdown(table: Table) -> str:
    """Write a pipe table."""
    escape = markdown_text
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
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
    }
)


def latex_text(value: Any) -> str:
    """Write a cell so that it is no command."""
    return cell_text(value).translate(_LATEX)


def as_latex(table: Table) -> str:
    """Write a ``table`` environment that needs no package, with the notes in its caption."""
    escape = latex_text
    layout = "".join("r" if right else "l" for right in table.numeric_columns())
    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (table.columns, *table.rows))
    caption = escape(" ".join(filter(None, [table.title and f"{table.title}.", *table.notes])))
    lines = [r"\begin{table}", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{layout}}}"]
    lines += [r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def print_in_terminal(table: Table, gap: bool) -> None:
    """Print a table, after an empty line if there is to be a ``gap``."""
    header, *rows = _aligned(table)
    notes = map(printable, table.notes)
    rule = "─" * max(map(cell_len, [header, *rows]))
    print(
        *[""] * gap, *filter(None, [printable(table.title)]), header, rule, *rows, *notes, sep="\n"
    )
