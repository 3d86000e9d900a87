"""Tables of text whose columns are found by name, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.notices import THOUSANDS_POINT, TOTAL_ROW
from ..paths.files import Location, StorageOptions, read_text, require_size

MAX_CSV_BYTES = 500_000_000
MAX_TITLE_LINES = 100
SEPARATORS = ",;\t"

_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*,[\d,.]+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_POINTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|avg|median)\W*", re.IGNORECASE
)

Faults = dict[int, str]
"""A message for each faulty row, by the row's position."""


class InputTable:
    """The named columns of a file, which a subclass gives as ``cells`` or as ``numbers``."""

    source: str
    names: Sequence[str]
    cells: Callable[..., list[str]]
    numbers: Callable[..., Floats]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def where(self, row: int, name: str | None = None) -> str:
        """Name a row or a cell for a message."""
        place = f"line {self.lines[row]}" if hasattr(self, "lines") else f"row {row}"
        return f"{self.source}, {place}" + (f", column {name}" if name else "")

    def labels(self, name: str) -> list[str]:
        """Return a column of names, of which none may be empty."""
        if "" in (cells := self.cells(name)):
            where = self.where(cells.index(""), name)
            raise InputError(f"{where} is empty. Fill it in, or delete the row.")
        return cells


@dataclass(frozen=True)
class CsvTable(InputTable):
    """The rows below a header. Names are in lower case, with ``_`` for spaces and hyphens."""

    source: str
    names: Sequence[str]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    """The line of the file on which each row ends, from 1."""

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, name: str) -> list[str]:
        """Return a column's text, without the spaces around it."""
        if self.names.count(name) != 1:
            count = self.names.count(name)
            raise InputError(f"{self.source} has {count} columns named {name!r}. It needs one.")
        i = self.names.index(name)
        return [row[i].strip() if i < len(row) else "" for row in self.rows]

    def numbers(self, *names: str, faults: Faults | None = None) -> Floats:
        """Return columns of finite numbers, over (row, name).

        The first faulty row raises. With ``faults``, each is noted there instead and holds NaN.
        """
        found = self._overlong_rows()
        values = np.empty((len(self), len(names)))
        for i, (name, cells) in enumerate(self._with_decimal_points(names).items()):
            values[:, i] = _floats(cells)
            for row in np.flatnonzero(~np.isfinite(values[:, i])).tolist():
                cause = f"is {cells[row]!r:.40}, not a finite number" if cells[row] else "is empty"
                found.setdefault(row, f"{self.where(row, name)} {cause}. Mend or delete the row.")
        return settle_faults(values, found, faults)

    def _overlong_rows(self) -> Faults:
        width = len(self.names)
        return {
            i: f"{self.where(i)} has {len(row)} cells for {width} columns. Write numbers with a "
            "decimal point and no thousands separator, and quote text that holds the separator."
            for i, row in enumerate(self.rows)
            if len(row) > width and "".join(row[width:]).strip()
        }

    def _with_decimal_points(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Take commas as decimal marks where they cannot be thousands separators."""
        columns = {name: self.cells(name) for name in names}
        commas = [
            (row, name, cell)
            for name, cells in columns.items()
            if "," in "".join(cells)
            for row, cell in enumerate(cells)
            if len(cell) < 100 and _COMMA_NUMBER.fullmatch(cell)
        ]
        if not commas:
            self._notice_thousands(columns)
            return columns
        points = any("." in "".join(cells) for cells in columns.values())
        if points or all(_THOUSANDS.fullmatch(cell) for _, _, cell in commas):
            row, name, cell = commas[0]
            raise InputError(
                f"{self.where(row, name)} is {cell!r}, where the comma may be a decimal comma or "
                "a thousands separator. Save the file with decimal points and no such separators."
            )
        return {name: [c.replace(",", ".") for c in cells] for name, cells in columns.items()}

    def _notice_thousands(self, columns: Mapping[str, Sequence[str]]) -> None:
        """Give a notice if every point has three digits after it, and larger numbers have none."""
        pointed, whole = [], False
        for name, cells in columns.items():
            for row, cell in enumerate(cells):
                if _POINTED_THOUSANDS.fullmatch(cell):
                    pointed.append((row, name, cell))
                elif "." in cell:
                    return
                else:
                    whole |= len(cell.lstrip("+-")) in (2, 3) and cell[-1].isdigit()
        if pointed and whole:
            row, name, cell = pointed[0]
            THOUSANDS_POINT.give(where=self.where(row, name), cell=cell)


def settle_faults(values: Floats, found: Faults, faults: Faults | None) -> Floats:
    """Raise the first fault that was found, or add them all to ``faults`` and blank their rows."""
    if faults is not None:
        faults.update(found | faults)
        values[list(found)] = np.nan
    elif found:
        raise InputError(found[min(found)])
    return values


def _floats(cells: Sequence[str]) -> Floats:
    """Convert text, giving NaN for what is no number."""
    if "_" not in "".join(cells):  # Python would read 1_0 as 10
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        with suppress(ValueError):
            values[row] = float(cell.replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    return values


def column_name(cell: str) -> str:
    """Spell a heading as columns are looked up."""
    return re.sub(r"[\s-]+", "_", cell.strip().lstrip("#").strip().lower())


def read_columns(
    location: Location, *layouts: Sequence[str], storage_options: StorageOptions = None
) -> CsvTable:
    """Read a CSV file whose header has every name of one of the ``layouts``.

    Cells are separated by commas, semicolons or tabs. Lines above the header, empty rows,
    comments and repeats of the header are skipped.
    """
    require_size(location, MAX_CSV_BYTES, storage_options)
    stream = io.StringIO(read_text(location, storage_options), newline="")
    header_line, separator, header = _find_header(stream, str(location), layouts)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines = [], []
    read_to = header_line
    try:
        for row in reader:
            read_to = header_line + reader.line_num
            if row == header or not "".join(row).strip():
                continue
            if not row[0].startswith("#") or "".join(row[1:]).strip():
                rows.append(tuple(row))  # which the garbage collector need not keep visiting
                lines.append(read_to)
    except csv.Error as error:
        raise InputError(
            f"{location}, line {read_to + 1} is not valid CSV ({error}). Check its quotes."
        ) from None
    names = [column_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    table = CsvTable(str(location), names, rows, lines)
    for name, cell in zip(names, rows[-1] if rows[1:] else (), strict=False):
        if _TOTAL.fullmatch(cell.strip()) and cell not in rows[-2]:
            TOTAL_ROW.give(where=table.where(len(rows) - 1, name), cell=cell.strip())
    return table


def _find_header(
    stream: io.StringIO, source: str, layouts: Sequence[Sequence[str]]
) -> tuple[int, str, list[str]]:
    """Read up to the header, and return its line, its separator and its cells."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for number, line in enumerate(islice(stream, MAX_TITLE_LINES + 1), 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                names = {column_name(cell) for cell in cells}
                if any(names.issuperset(layout) for layout in layouts):
                    return number, separator, cells
                known = max(len(names.intersection(layout)) for layout in layouts)
                if known > nearest[0]:
                    nearest = known, number, cells
    known, number, cells = nearest
    wanted = " or ".join(f"({', '.join(layout)})" for layout in layouts)
    found = f" Line {number} has {some((cell[:40] for cell in cells), 20)}." if known else ""
    raise InputError(
        f"{source} has no header with the columns {wanted}.{found} Name the columns so, "
        "separated by commas, semicolons or tabs."
    )
