"""What a command prints: tables for people, JSON or CSV for programs."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..core.errors import InputError
from ..io.tables import Table, as_csv, as_latex, as_markdown, cell_text, json_ready, printable


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    """The form of a command's output. Take it as ``output: Output = Output()``."""

    format: Literal["table", "json", "csv", "markdown", "latex"] = "table"
    """The form of the output."""
    json: Annotated[bool, Parameter(show_default=False)] = False
    """Short for --format json."""

    def __post_init__(self) -> None:
        if self.json:
            if self.format not in ("table", "json"):
                raise InputError(f"--json contradicts --format {self.format}. Give one of them.")
            object.__setattr__(self, "format", "json")

    def show(self, tables: Sequence[Table], document: Any) -> None:
        """Print the tables, or the document if JSON was asked for."""
        if self.format == "json":
            print(json.dumps(json_ready(document), indent=2))
        elif self.format == "table":
            for number, table in enumerate(tables):
                _print_in_terminal(table, gap=number > 0)
        else:
            write = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}[self.format]
            print("\n".join(map(write, tables)), end="")


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the output."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def _print_in_terminal(table: Table, gap: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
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
