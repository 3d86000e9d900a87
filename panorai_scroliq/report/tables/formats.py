"""Tables as plain text, for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from typing import Any

from ...core.table import Table, cell_text, csv_cell, printable


def as_text(table: Table) -> str:
    """Write a table in aligned columns."""
    rows = [list(map(cell_text, row)) for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = list(zip(widths, table.numeric_columns(), strict=True))
    lines = [
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(row, layout, strict=True)
        ).rstrip()
        for row in rows
    ]
    return "\n".join(filter(None, [cell_text(table.title), *lines, *map(cell_text, table.notes)]))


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
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, right in zip(table.columns, table.numeric_columns(), strict=True):
        grid.add_column(Text(printable(name)), justify="right" if right else "left")
    for row in table.rows:
        grid.add_row(*(Text(cell_text(cell)) for cell in row))
    # As wide as the table needs: a number that is cut or folded reads as another number.
    console = Console(width=100_000)
    if gap:
        console.print()
    if table.title:
        console.print(Text(printable(table.title), style="bold"))
    console.print(grid)
    for note in table.notes:
        console.print(Text(printable(note), style="dim"))
