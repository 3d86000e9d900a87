"""Rows of numbers without a header, separated by spaces, tabs, commas or semicolons."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ...core.errors import InputError
from ..paths.files import Location, StorageOptions, display_path, read_text, require_size

MAX_TEXT_BYTES = 2_000_000_000

_NUMBER = re.compile(r"(?i)[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)")


def read_lines(location: Location, options: StorageOptions) -> list[str]:
    """Read a text file's lines, whichever way they end, without the spaces around them."""
    require_size(location, MAX_TEXT_BYTES, options)
    text = read_text(location, options).replace("\r\n", "\n").replace("\r", "\n")
    return [line.strip() for line in text.split("\n")]


def content_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither empty nor comments, each with its number from 1."""
    for number, line in enumerate(lines, 1):
        if not line.startswith("#") and line.strip(",;\t "):
            yield number, line


def are_numbers(cells: Iterable[str]) -> bool:
    """Tell whether every cell looks like a number."""
    return all(map(_NUMBER.fullmatch, cells))


def split_line(line: str) -> list[str]:
    """Return the cells of one line. Commas separate them only where they are no decimal commas."""
    cells = line.split(";") if ";" in line else line.split()
    cells = line.split(",") if len(cells) == 1 or cells[0].endswith(",") else cells
    return [cell.strip() for cell in cells]


def numeric_rows(location: Location, lines: Sequence[str]) -> tuple[list[Sequence[str]], list[int]]:
    """Return the cells of the rows below any title, and the number of each row's line."""
    rows: list[Sequence[str]] = []
    numbers = []
    for number, line in content_lines(lines):
        cells = split_line(line)
        if _NUMBER.fullmatch(cells[0]):
            rows.append(tuple(cells))  # which the garbage collector need not keep visiting
            numbers.append(number)
        elif rows or (len(cells) > 3 and are_numbers(cells[-3:])):  # else it is a title
            raise InputError(
                f"{display_path(location)}, line {number} begins with {cells[0]!r:.40}, which is "
                "no timestamp or number. Mend it, or begin a comment with #."
            )
    return rows, numbers
