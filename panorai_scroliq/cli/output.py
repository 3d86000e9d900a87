"""What a command prints: tables for people, JSON or CSV for programs."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..core.errors import InputError
from ..core.table import Table, json_ready, printable
from ..report.tables.formats import as_csv, as_latex, as_markdown, print_in_terminal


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
                print_in_terminal(table, gap=number > 0)
        else:
            write = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}[self.format]
            print("\n".join(map(write, tables)), end="")


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the output."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
