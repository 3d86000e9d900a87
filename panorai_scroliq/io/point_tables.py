"""Points in CSV: the columns id, x, y and z, and perhaps collection and wind_a."""

import io
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import count

import numpy as np

from ..core.errors import InputError
from .csv_columns import Columns, Faults, read_columns
from .files import Location, StorageOptions, read_text
from .point_collections import Point

LAYOUT = ("id", "x", "y", "z")


def read_point_table(source: Location, stem: str, options: StorageOptions) -> Iterator[Point]:
    """Give the points. The rows of a collection are in its order."""
    columns = read_columns(source, LAYOUT, storage_options=options)
    orders: dict[str, Iterator[int]] = defaultdict(count)
    for point_id, xyz, name, wind_a in zip(
        columns.labels("id"),
        columns.numbers("x", "y", "z").tolist(),
        _collections(columns),
        _windings(columns),
        strict=True,
    ):
        order = next(orders[name]) if name else 0
        yield Point(point_id, xyz, name and f"{stem}/{name}", name, order, wind_a)


def without_rows(source: Location, stem: str, drop: Container[str]) -> bytes:
    """Write a file again, less the lines of some ``file/collection`` or of some lone points."""
    columns = read_columns(source, LAYOUT)
    lines = list(io.StringIO(read_text(source), newline=""))
    for row, (point_id, name) in enumerate(
        zip(columns.labels("id"), _collections(columns), strict=True)
    ):
        if (f"{stem}/{name}" if name else point_id) in drop:
            spanned = len(list(io.StringIO(",".join(columns.rows[row]) + ",", newline="")))
            lines[columns.lines[row] - spanned : columns.lines[row]] = [""] * spanned
    return "".join(lines).encode()


def _collections(columns: Columns) -> list[str]:
    return columns.labels("collection") if "collection" in columns else [""] * len(columns)


def _windings(columns: Columns) -> list[float]:
    if "wind_a" not in columns:
        return [np.nan] * len(columns)
    faults: Faults = {}
    values, cells = columns.numbers("wind_a", faults=faults), columns.cells("wind_a")
    if wrong := [row for row in faults if cells[row].lower() not in ("", "nan", "null")]:
        raise InputError(faults[min(wrong)])
    return values[:, 0].tolist()
