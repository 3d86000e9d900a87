"""The arrays of an npz file as named columns. Nothing is ever unpickled."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError, ScroliqError, some
from ...core.metrics import Floats
from ..paths.files import Location, StorageOptions, read_bytes, require_size
from ..paths.listing import File
from ..pictures.formats.npy import read_array
from .table import Faults, InputTable, column_name

MAX_NPZ_BYTES = 2_000_000_000

Bundles = Mapping[str, Sequence[str]]
"""The columns that an array of several numbers per row stands for, by the array's name."""


class NpzTable(InputTable):
    """An npz file that has every column of one of the ``layouts``. Arrays are read on demand."""

    def __init__(
        self,
        location: Location,
        layouts: Sequence[Sequence[str]],
        bundles: Bundles,
        options: StorageOptions,
    ) -> None:
        self.source = File.at(location).path
        self._bundles = bundles
        self._arrays: dict[str, NDArray[Any]] = {}
        self._length: int | None = None
        require_size(location, MAX_NPZ_BYTES, options)
        content = read_bytes(location, options)
        with self._decoding_errors():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        members = self._archive.namelist()
        self.array_names = [column_name(member.removesuffix(".npy")) for member in members]
        self._places = [
            (column, member, position)
            for name, member in zip(self.array_names, members, strict=True)
            for position, column in enumerate(bundles.get(name, [name]))
        ]
        self.names = [column for column, _, _ in self._places]
        if not any(map(self.has_all, layouts)):
            raise InputError(
                f"{self.source} has the arrays {some(self.array_names, 20)}. It needs one of "
                f"{some(bundles, 20)}, or an array for each of the columns {', '.join(layouts[0])}."
            )

    def where(self, row: int, name: str | None = None) -> str:
        """Name a row or a cell for a message."""
        return f"{self.source}, row {row}" + (f", column {name}" if name else "")

    def cells(self, name: str) -> list[str]:
        """Return a column as text."""
        column = self._column(name)
        with self._decoding_errors():
            return [
                (x.decode() if isinstance(x, bytes) else str(x)).strip() for x in column.tolist()
            ]

    def _parse(self, names: Sequence[str]) -> tuple[Floats, Faults]:
        columns = [self._column(name) for name in names]
        for name, column in zip(names, columns, strict=True):
            if column.dtype.kind not in "iuf":
                raise InputError(f"{self.source} has {column.dtype} as {name}. Save numbers.")
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.stack(columns, axis=1, dtype=float)
        return values, {
            row: f"{self.where(row)} has a number that is not finite. Mend or delete the row."
            for row in np.flatnonzero(~np.isfinite(values).all(1)).tolist()
        }

    def _column(self, name: str) -> NDArray[Any]:
        places = [place[1:] for place in self._places if place[0] == name]
        if len(places) != 1:
            raise InputError(
                f"{self.source} has {name} in {len(places)} of its arrays "
                f"({some(self.array_names, 20)}). It needs it in one."
            )
        member, position = places[0]
        if member not in self._arrays:
            self._arrays[member] = self._read_array(member)
        return self._arrays[member][:, position]

    def _read_array(self, member: str) -> NDArray[Any]:
        name = column_name(member.removesuffix(".npy"))
        width = len(self._bundles.get(name, [name]))
        with self._decoding_errors(), self._archive.open(member) as stream:
            array = read_array(stream, MAX_NPZ_BYTES)
        shape = array.shape
        length = shape[0] if shape else 1
        self._length = length if self._length is None else self._length
        if length != self._length or array.size != length * width:
            raise InputError(
                f"{self.source} has the array {name} in the shape {shape}. It needs "
                f"{self._length} rows, as the others have, of {width} value(s)."
            )
        return array.reshape(length, width)

    @contextmanager
    def _decoding_errors(self) -> Iterator[None]:
        """Blame the file for whatever goes wrong: its bytes are in memory, so it is no outage."""
        try:
            yield
        except MemoryError:
            raise
        except ScroliqError as error:
            raise InputError(f"An array of {self.source} {error}") from None
        except Exception as error:
            raise InputError(
                f"{self.source} is no npz file, or is damaged or cut off ({error!s:.200}). "
                "Save it again with numpy.savez."
            ) from error
