"""Tables as HTML and as plain text. Every piece of text passes through `escape`."""

import html
from collections.abc import Iterable

from ..io.tables import Table, cell_text


def escape(value: object) -> str:
    """Write a value as HTML text."""
    return html.escape(cell_text(value))


def element(tag: str, value: object) -> str:
    """Put a value in an element."""
    return f"<{tag}>{escape(value)}</{tag}>"


def bullets(sentences: Iterable[str]) -> str:
    """Write a list."""
    return f"<ul>{''.join(element('li', sentence) for sentence in sentences)}</ul>"


def table_html(table: Table) -> str:
    """Write a table that needs no style sheet, and scrolls sideways if it is too wide."""
    sides = ["right" if right else "left" for right in table.numeric_columns()]

    def row(tag: str, cells: Iterable[object]) -> str:
        written = (
            f'<{tag} class="{side}" style="text-align:{side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    title = f'<p class="title">{element("b", table.title)}</p>' if table.title else ""
    head = f"<thead>{row('th', table.columns)}</thead>" if any(table.columns) else ""
    body = "\n".join(row("td", cells) for cells in table.rows)
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in table.notes)
    return (
        f'{title}<div style="overflow-x:auto"><table style="margin-left:0;table-layout:auto">'
        f"{head}<tbody>{body}</tbody></table></div>{notes}\n"
    )


def table_text(table: Table) -> str:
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
