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
from ..ambiguity import refuse_ambiguous
from ..paths.files import Location
from ..paths.listing import File

Faults = dict[int, str]
"""A message for each faulty row, by the row's position."""

_DECIMAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TOTAL = r"(?i)((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median)\W*"


class InputTable(ABC):
    """What CSV, npz and the text formats of poses all give."""

    source: str
    """The file's name without its folder, since faults are stored."""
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

    def coordinates(
        self, *names: str, faults: Faults | None = None, largest: float = np.inf
    ) -> Floats:
        """Return `numbers` that place a point on each row, and refuse what a spreadsheet added.

        No coordinate can be above ``largest``, which may tell what a point in one means.
        """
        return self.numbers(*names, faults=faults)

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
    separator: str = " "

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

    def coordinates(
        self, *names: str, faults: Faults | None = None, largest: float = np.inf
    ) -> Floats:
        """See `InputTable.coordinates`."""
        values = self.numbers(*names, faults=faults)
        if self.separator in ";\t":  # where commas part the cells, points are decimal points
            self._refuse_thousands({name: self._column(name) for name in names}, values, largest)
        for name, cells in zip(self.names, self.columns, strict=True):
            ends = (cell.as_py() for cell in (*cells[:1], *cells[-5:]))
            if any(re.fullmatch(_TOTAL, cell) for cell in ends):
                self._refuse_totals(name, cells, names, values)
        return values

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
        for (name, column), values in zip(columns.items(), floats, strict=True):
            for row in np.flatnonzero(~np.isfinite(values)).tolist():
                cell = column[row].as_py()
                cause = f"is {cell!r:.40}, not a finite number" if cell else "is empty"
                # A row of nan may hold the place of a lost frame, and must then stay.
                is_nan = str(cell).lower() == "nan"
                way_out = "Give its number, if it has one" if is_nan else "Mend or delete the row"
                faults.setdefault(row, f"{self.where(row, name)} {cause}. {way_out}.")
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

    def _refuse_thousands(
        self, columns: Mapping[str, pa.Array], values: Floats, largest: float
    ) -> None:
        """Refuse points that all have three digits after them, where smaller numbers have none."""
        firsts = (cells[0].as_py() for cells in columns.values() if len(cells))
        if any("." in cell and cell[-4:-3] != "." for cell in firsts):  # as in most files
            return
        cells, sizes = pa.concat_arrays(columns.values()), abs(values.T.ravel())
        grouped = full_match(cells, r"[-+]?[1-9]\d{0,2}\.\d{3}")
        if (
            0 < grouped.sum() == _count_points(cells)
            and full_match(cells, r"[-+]?\d{2,3}").any()
            and not (sizes >= 1000).any()
            and not (1000 * sizes[grouped] > largest).any()
        ):
            column, row = divmod(first := int(grouped.argmax()), len(self))
            cell = cells[first].as_py()
            refuse_ambiguous(
                f"{self.where(row, list(columns)[column])} is {cell!r}, beside whole numbers, so "
                "its point may part thousands. If it does, save the file without such separators. "
                f"If not, write {cell}0, or part the cells with commas."
            )

    def _refuse_totals(
        self, name: str, labels: pa.Array, columns: Sequence[str], values: Floats
    ) -> None:
        """Refuse a row that is named like a sum or a mean of the others, and that is one."""
        named = full_match(labels, _TOTAL)
        rows, plain = np.flatnonzero(named).tolist(), ~named & np.isfinite(values).all(axis=1)
        for row, before in list(zip(rows, [0, *rows], strict=False))[-5:]:
            written = (self._column(column)[row].as_py() for column in columns)
            step = 10.0 ** -np.array([len("".join(re.findall(r"[.,](\d*)", x))) for x in written])
            for others in values[plain], values[before:row][plain[before:row]], values[:row]:
                if len(others) and _sums_up(values[row], others, step):
                    refuse_ambiguous(
                        f"{self.where(row, name)} is {labels[row].as_py()!r}, and that row holds "
                        "the sum or the average of the others. Delete it or, if it counts like "
                        "them, rename it."
                    )


def _sums_up(row: Floats, others: Floats, step: Floats) -> bool:
    """Tell whether each number is its column's sum, mean or median, rounded to a ``step``."""
    gaps = abs([others.sum(axis=0), others.mean(axis=0), np.median(others, axis=0)] - row)
    slack = np.outer([np.sqrt(len(others)), 0.5, 0.5], step) + 1e-12 * abs(row)
    return bool((gaps <= slack).any(axis=0).all())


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
