"""Tables as plain text, for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from rich.cells import cell_len

from ...core.table import Aside, Heading, Ranked, Table, cell_text, csv_cell, printable


def as_text(table: Table) -> str:
    """Write a table in aligned columns."""
    lines = [cell_text(table.title), *_aligned(table), *map(cell_text, table.footer())]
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


def _typeset(value: Any) -> str:
    return cell_text(value.typeset if isinstance(value, Heading) else value)


def markdown_text(value: Any) -> str:
    """Write a cell so that it is no markup. An underscore inside a word is none."""
    if isinstance(value, Ranked):
        return value.written(markdown_text, "**%s**", "<u>%s</u>")
    return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _typeset(value))


def as_markdown(table: Table) -> str:
    """Write a pipe table."""
    escape = markdown_text
    rule = f"| {' | '.join('---:' if right else '---' for right in table.numeric_columns())} |"
    header, *rows = (f"| {' | '.join(map(escape, row))} |" for row in (table.columns, *table.rows))
    title = [f"**{escape(table.title)}**"] if table.title else []
    signatures = (f"{escape(label)} `{own}`" for label, own in table.signature_lines())
    body = "\n".join([header, rule, *rows])
    return "\n\n".join([*title, body, *map(escape, table.notes), *signatures]) + "\n"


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
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "δ": r"$\delta$",
        "°": r"$^\circ$",
        "²": "$^2$",
        "×": r"$\times$",
    }
    | {digit: f"$_{k}$" for k, digit in enumerate("₀₁₂₃")}
)
# A typewriter font has these as they are, so that a signature can be copied from the PDF.
_LATEX_SIGNATURE = str.maketrans(
    {"_": r"\string_", "%": r"\%", "#": r"\#"} | {c: rf"{c}\allowbreak " for c in "|,"}
)


def latex_text(value: Any) -> str:
    """Write a cell so that it is no command."""
    if isinstance(value, Ranked):
        return value.written(latex_text, r"\textbf{%s}", r"\underline{%s}")
    return _typeset(value).translate(_LATEX).replace("delta$$_", "delta_")


def as_latex(table: Table, rule_before: int = 0) -> str:
    """Write a ``table`` environment with the notes in its caption, and perhaps a rule before a row.

    It needs no package, unless it has titles over groups of columns: those take booktabs.
    """
    layout = "".join("r" if right else "l" for right in table.numeric_columns())
    header, *rows = (
        " & ".join(map(latex_text, row)) + r" \\" for row in (table.columns, *table.rows)
    )
    kept = [note for note in table.notes if not isinstance(note, Aside)]
    caption = latex_text(" ".join([f"{_typeset(table.title)}."] * bool(table.title) + kept))
    comments = [f"% {cell_text(note)}" for note in table.notes if isinstance(note, Aside)]
    signatures = (
        rf"\par\smallskip{{\scriptsize {latex_text(label)} "
        rf"\texttt{{{own.translate(_LATEX_SIGNATURE)}}}\par}}"
        for label, own in table.signature_lines()
    )
    top = middle = bottom = r"\hline"
    if table.spans:
        top, middle, bottom = (
            "\n".join([r"\toprule", *_latex_spans(table)]),
            r"\midrule",
            r"\bottomrule",
        )
    if rule_before:
        rows.insert(rule_before, middle)
    lines = [r"\begin{table}", *comments, r"\centering", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{{layout}}}", top, header, middle, *rows, bottom]
    return "\n".join([*lines, r"\end{tabular}", *signatures, r"\end{table}", ""])


def _latex_spans(table: Table) -> tuple[str, str]:
    """Write the row of titles over the groups of columns, and the rules under them."""
    ends = accumulate(width for _, width in table.spans)
    spans = [(text, width, end) for (text, width), end in zip(table.spans, ends, strict=True)]
    titles = (text and rf"\multicolumn{{{n}}}{{c}}{{{latex_text(text)}}}" for text, n, _ in spans)
    rules = (rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for text, n, end in spans if text)
    return " & ".join(titles) + r" \\", " ".join(rules)


def for_terminal(table: Table) -> str:
    """Write a table in aligned columns, with a rule under its header."""
    header, *rows = _aligned(table)
    rule = "─" * max(map(cell_len, [header, *rows]))
    title = [printable(table.title)] if table.title else []
    return "\n".join([*title, header, rule, *rows, *map(printable, table.footer()), ""])
