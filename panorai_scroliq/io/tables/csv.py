"""Tables of text whose columns are found by name, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError, some
from ...core.metrics import Bools, Floats
from ...core.notices import THOUSANDS_POINT, TOTAL_ROW
from ..paths.files import Location, StorageOptions, read_text, require_size

MAX_CSV_BYTES = 500_000_000
MAX_TITLE_LINES = 100
SEPARATORS = ",;\t"

_TOP = re.compile(rf"(?:[^\r\n]*(?:\r\n?|\n)?){{{MAX_TITLE_LINES + 1}}}")
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*,[\d,.]+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_ROWS = pa.large_list(pa.large_string())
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
    rows: pa.LargeListArray
    lines: Sequence[int]
    """The line of the file on which each row ends, from 1."""

    @classmethod
    def of(
        cls, source: Location, names: Sequence[str], rows: Sequence[Any], lines: Sequence[int]
    ) -> Self:
        """Take rows of cells."""
        return cls(str(source), names, pa.array(rows, _ROWS), lines)

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, name: str) -> list[str]:
        """Return a column's text, without the spaces around it."""
        return self._column(name).to_numpy(zero_copy_only=False).tolist()

    def _column(self, name: str) -> pa.Array:
        if self.names.count(name) != 1:
            count = self.names.count(name)
            raise InputError(f"{self.source} has {count} columns named {name!r}. It needs one.")
        starts = self.rows.offsets.to_numpy()
        places = starts[:-1] + self.names.index(name)
        cells = self.rows.values.take(pa.array(places, mask=places >= starts[1:]))
        return pc.utf8_trim_whitespace(cells.fill_null(""))

    def numbers(self, *names: str, faults: Faults | None = None) -> Floats:
        """Return columns of finite numbers, over (row, name).

        The first faulty row raises. With ``faults``, each is noted there instead and holds NaN.
        """
        found, columns = self._overlong_rows(), {name: self._column(name) for name in names}
        try:
            floats = [column.cast(pa.float64()).to_numpy() for column in columns.values()]
            self._notice_thousands(columns)
        except pa.ArrowInvalid:
            floats = list(map(_floats, self._with_decimal_points(columns)))
        for (name, column), values in zip(columns.items(), floats, strict=True):
            for row in np.flatnonzero(~np.isfinite(values)).tolist():
                cell = column[row].as_py()
                cause = f"is {cell!r:.40}, not a finite number" if cell else "is empty"
                found.setdefault(row, f"{self.where(row, name)} {cause}. Mend or delete the row.")
        return settle_faults(np.stack(floats, axis=1), found, faults)

    def _overlong_rows(self) -> Faults:
        width = len(self.names)
        longer = np.flatnonzero(np.diff(self.rows.offsets) > width)
        return {
            i: f"{self.where(i)} has {len(row)} cells for {width} columns. Write numbers with a "
            "decimal point and no thousands separator, and quote text that holds the separator."
            for i, row in zip(longer.tolist(), self.rows.take(longer).to_pylist(), strict=True)
            if "".join(row[width:]).strip()
        }

    def _with_decimal_points(self, given: Mapping[str, pa.Array]) -> list[list[str]]:
        """Take commas as decimal marks where they cannot be thousands separators."""
        columns = {name: column.to_pylist() for name, column in given.items()}
        commas = [
            (row, name, cell)
            for name, cells in columns.items()
            if "," in "".join(cells)
            for row, cell in enumerate(cells)
            if len(cell) < 100 and _COMMA_NUMBER.fullmatch(cell)
        ]
        if not commas:
            self._notice_thousands(given)
            return list(columns.values())
        points = any("." in "".join(cells) for cells in columns.values())
        if points or all(_THOUSANDS.fullmatch(cell) for _, _, cell in commas):
            row, name, cell = commas[0]
            raise InputError(
                f"{self.where(row, name)} is {cell!r}, where the comma may be a decimal comma or "
                "a thousands separator. Save the file with decimal points and no such separators."
            )
        return [[cell.replace(",", ".") for cell in cells] for cells in columns.values()]

    def _notice_thousands(self, columns: Mapping[str, pa.Array]) -> None:
        """Give a notice if every point has three digits after it, and larger numbers have none."""
        pointed = []
        for name, cells in columns.items():
            like_thousands = _matching(cells, r"[-+]?[1-9]\d{0,2}\.\d{3}")
            if pc.sum(pc.match_substring(cells, "."), min_count=0).as_py() > like_thousands.sum():
                return
            pointed += [(int(row), name) for row in np.flatnonzero(like_thousands)[:1]]
        if pointed and any(_matching(c, r"[-+]?\d{2,3}").any() for c in columns.values()):
            row, name = pointed[0]
            THOUSANDS_POINT.give(where=self.where(row, name), cell=columns[name][row].as_py())


def _matching(texts: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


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
    text = read_text(location, storage_options)
    top = cast(re.Match[str], _TOP.match(text))[0]
    stream = io.StringIO(top, newline="")
    header_line, separator, header = _find_header(stream, str(location), layouts)
    body = text[stream.tell() :]
    rows, lines = (_quoted if '"' in body else _plain)(body, separator, header_line, location)
    # Few rows begin with the header's first cell, a comment sign or nothing.
    starts = rows.offsets.to_numpy()[:-1]
    firsts = pc.utf8_trim_whitespace(rows.values.take(starts))
    odd = pc.or_(pc.is_in(firsts, pa.array(["", header[0].strip()])), pc.starts_with(firsts, "#"))
    doubtful, kept = np.flatnonzero(odd), np.ones(len(rows), bool)
    kept[doubtful] = [_has_content(row, header) for row in rows.take(doubtful).to_pylist()]
    count = int(kept.sum())
    rows = rows[:count] if kept[:count].all() else rows.filter(kept)
    names = [column_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    table = CsvTable(str(location), names, rows, np.asarray(lines)[kept].tolist())
    before, last = rows[-2:].to_pylist() if count > 1 else ([], [])
    for name, cell in zip(names, last, strict=False):
        if _TOTAL.fullmatch(cell.strip()) and cell not in before:
            TOTAL_ROW.give(where=table.where(count - 1, name), cell=cell.strip())
    return table


def _plain(body: str, separator: str, above: int, location: Location) -> tuple[Any, Any]:
    """Split text without quotes, and return its rows with their lines."""
    body = body.replace("\r\n", "\n").replace("\r", "\n") if "\r" in body else body
    lines = pc.split_pattern(pa.array([body], pa.large_string()), "\n").values
    return pc.split_pattern(lines, separator).cast(_ROWS), above + 1 + np.arange(len(lines))


def _quoted(body: str, separator: str, above: int, location: Location) -> tuple[Any, Any]:
    """Do the same where cells may be quoted, and span lines."""
    stream = io.StringIO(body, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines = [], [above]
    try:
        for row in reader:
            rows.append(tuple(row) or ("",))  # which the garbage collector need not keep visiting
            lines.append(above + reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{location}, line {lines[-1] + 1} is not valid CSV ({error}). Check its quotes."
        ) from None
    return pa.array(rows, _ROWS), lines[1:]


def _has_content(row: Sequence[str], header: Sequence[str]) -> bool:
    first, *others = cells = [cell.strip() for cell in row]
    if cells == [cell.strip() for cell in header]:
        return False
    return any(others) or bool(first and not first.startswith("#"))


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
