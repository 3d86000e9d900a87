"""The named columns of a file, as text or as numbers, with errors that name the line and cell."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices
from ...core.notices import THOUSANDS_POINT
from ..paths.files import Location
from ..paths.listing import File

Faults = dict[int, str]
"""A message for each faulty row, by the row's position."""

_DECIMAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class InputTable(ABC):
    """What CSV, npz and the text formats of poses all give."""

    source: str
    """The file's name without its folder, since faults and notices are stored."""
    names: Sequence[str]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def has_all(self, names: Sequence[str]) -> bool:
        """Tell whether the table has every one of these columns."""
        return all(name in self for name in names)

    @abstractmethod
    def where(self, row: int, name: str | None = None) -> str:
        """Name a row or a cell for a message."""

    @abstractmethod
    def cells(self, name: str) -> list[str]:
        """Return a column's text, without the spaces around it."""

    @abstractmethod
    def _parse(self, names: Sequence[str]) -> tuple[Floats, Faults]:
        """Return columns as numbers, and a fault for each row that does not hold finite ones."""

    def numbers(self, *names: str, faults: Faults | None = None) -> Floats:
        """Return columns of finite numbers, over (row, name).

        The first faulty row raises. With ``faults``, each is noted there instead and holds NaN.
        """
        values, found = self._parse(names)
        if faults is not None:
            faults.update(found | faults)
            values[list(found)] = np.nan
        elif found:
            raise InputError(found[min(found)])
        return values

    def labels(self, name: str) -> list[str]:
        """Return a column of names, of which none may be empty."""
        cells = self.cells(name)
        if "\0" in "".join(cells):  # padding, which NumPy's strings would drop only later
            cells = [cell.rstrip("\0") for cell in cells]
        if "" in cells:
            where = self.where(cells.index(""), name)
            raise InputError(f"{where} is empty. Fill it in, or delete the row.")
        return cells


@dataclass(frozen=True)
class TextTable(InputTable):
    """Columns of text. Names are in lower case, with ``_`` for spaces and hyphens."""

    source: str
    names: Sequence[str]
    columns: Sequence[pa.Array]
    lines: Indices
    """The first and the last line of each row in the file, from 1. A quoted cell may span lines."""
    widths: Indices
    """How many cells each row has. Empty ones beyond the last column do not count."""

    @classmethod
    def from_rows(
        cls,
        location: Location,
        names: Sequence[str],
        rows: Sequence[Sequence[str]],
        lines: Sequence[int],
    ) -> Self:
        """Arrange rows of cells as columns. The cells that a short row lacks are empty."""
        count = len(names)
        fitted = [row if len(row) == count else [*row, *[""] * count][:count] for row in rows]
        cells = pa.array(fitted, pa.list_(pa.string(), count)).values
        columns = [cells.take(np.arange(i, len(cells), count)) for i in range(count)]
        widths = np.array([len(row) if any(row[count:]) else count for row in rows])
        return cls(File.at(location).path, names, columns, np.transpose([lines, lines]), widths)

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, name: str | None = None) -> str:
        """Name a line or a cell for a message."""
        return f"{self.source}, line {self.lines[row, 1]}" + (f", column {name}" if name else "")

    def cells(self, name: str) -> list[str]:
        """Return a column's text, without the spaces around it."""
        return self._column(name).to_numpy(zero_copy_only=False).tolist()

    def _column(self, name: str) -> pa.Array:
        if (count := self.names.count(name)) != 1:
            raise InputError(f"{self.source} has {count} columns named {name!r}. It needs one.")
        return self.columns[self.names.index(name)]

    def _parse(self, names: Sequence[str]) -> tuple[Floats, Faults]:
        faults = {
            row: f"{self.where(row)} has {self.widths[row]} cells for {len(self.names)} columns. "
            "Write numbers with a decimal point and no thousands separator, and quote text that "
            "holds the separator."
            for row in np.flatnonzero(self.widths > len(self.names)).tolist()
        }
        columns = {name: self._column(name) for name in names}
        try:
            floats = [column.cast(pa.float64()).to_numpy() for column in columns.values()]
        except pa.ArrowInvalid:
            mark = "," if self._has_decimal_commas(columns) else "."
            floats = [_floats_or_nan(column, mark) for column in columns.values()]
        self._notice_thousands(columns)
        for (name, column), values in zip(columns.items(), floats, strict=True):
            for row in np.flatnonzero(~np.isfinite(values)).tolist():
                cell = column[row].as_py()
                cause = f"is {cell!r:.40}, not a finite number" if cell else "is empty"
                faults.setdefault(row, f"{self.where(row, name)} {cause}. Mend or delete the row.")
        return np.stack(floats, axis=1), faults

    def _has_decimal_commas(self, columns: Mapping[str, pa.Array]) -> bool:
        """Tell whether numbers have commas. Refuse those that could separate thousands."""
        cells = pa.concat_arrays(columns.values())
        with_comma = full_match(cells, r"[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?")
        if not with_comma.any():
            return False
        like_thousands = full_match(cells.filter(with_comma), r"[-+]?[1-9]\d{0,2}(,\d{3})+")
        if _count_points(cells) or like_thousands.all():
            column, row = divmod(first := int(with_comma.argmax()), len(self))
            raise InputError(
                f"{self.where(row, list(columns)[column])} is {cells[first].as_py()!r:.40}, where "
                "the comma may be a decimal comma or a thousands separator. Save the file with "
                "decimal points and no such separators."
            )
        return True

    def _notice_thousands(self, columns: Mapping[str, pa.Array]) -> None:
        """Give a notice if every point has three digits after it, and larger numbers have none."""
        firsts = (cells[0].as_py() for cells in columns.values() if len(cells))
        if any("." in cell and cell[-4:-3] != "." for cell in firsts):  # as in most files
            return
        suspects = []
        for name, cells in columns.items():
            like_thousands = full_match(cells, r"[-+]?[1-9]\d{0,2}\.\d{3}")
            if _count_points(cells) > like_thousands.sum():
                return
            suspects += [(int(row), name) for row in np.flatnonzero(like_thousands)[:1]]
        if suspects and any(full_match(c, r"[-+]?\d{2,3}").any() for c in columns.values()):
            row, name = suspects[0]
            THOUSANDS_POINT.give(where=self.where(row, name), cell=columns[name][row].as_py())


def full_match(texts: pa.Array, pattern: str) -> Bools:
    """Tell which texts match a regular expression from their start to their end."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _count_points(cells: pa.Array) -> int:
    return pc.match_substring(cells, ".").true_count


def _floats_or_nan(cells: pa.Array, decimal_mark: str) -> Floats:
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    cells = pc.replace_substring(cells, decimal_mark, ".")
    return pc.if_else(full_match(cells, _DECIMAL), cells, "nan").cast(pa.float64()).to_numpy()


def column_name(cell: str) -> str:
    """Spell a heading as columns are looked up."""
    return re.sub(r"[\s-]+", "_", cell.strip().lstrip("#").strip().lower())
