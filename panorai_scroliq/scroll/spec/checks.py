"""The refusals of single targets and predictions, on plain arrays.

A JSON file is checked as one block and a store block by block, by these same functions.
``rows`` names the list for a message: "targets" or "predictions".
"""

import sys
import unicodedata
from collections.abc import Callable, Collection, Sequence
from itertools import chain, repeat
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError, InputTypeError, some
from ...core.options import repeated
from ...core.table import Columns

TEXT = np.dtypes.StringDType()
DTYPES: dict[str, Any] = {
    "id": TEXT,
    "xyz": np.dtype(np.float64),
    "status": TEXT,
    "reason": TEXT,
    "collection": TEXT,
    "order": np.dtype(np.int64),
    "wind_a": np.dtype(np.float64),
}
ABSENT: dict[str, Any] = {
    "xyz": (np.nan,) * 3,
    "reason": "",
    "collection": "",
    "order": -1,
    "wind_a": np.nan,
}
"""What stands in a column where a row has no value."""

Names = Sequence[Any] | NDArray[Any]
"""What a message calls each row: its ID or, where that is not at hand, its number."""


def describe(rows: str, name: Any) -> str:
    """Begin a message about one row."""
    return f"In {rows}, " + (f"ID {name!r:.200}" if isinstance(name, str) else f"row {name}")


def refuse_any(faulty: NDArray[np.bool_], rows: str, names: Names, fault: str) -> None:
    """Refuse the first faulty row, if there is one."""
    if faulty.any():
        raise InputError(f"{describe(rows, names[int(faulty.argmax())])} {fault}")


def as_column(field: str, values: Any, rows: str, names: Names) -> NDArray[Any]:
    """Convert a list or an array to the dtype of its field, without guessing at what it means."""
    dtype = DTYPES[field]
    if isinstance(values, np.ndarray):
        if values.dtype == dtype:
            return values
        if values.dtype.kind in {"f": "iuf", "i": "i", "T": ""}[dtype.kind]:
            return values.astype(dtype)
        values = values.tolist()
    if (absent := ABSENT.get(field)) is not None:
        values = [absent if value is None else value for value in values]
    convert, wanted = _CONVERTERS.get(field, (_convert_texts, "Unicode text"))
    if (column := convert(values)) is not None:
        return column
    row = _first_unconvertible(convert, values)
    raise InputTypeError(
        f"{describe(rows, names[row])} has the {field} {values[row]!r:.80}. It must be {wanted}."
    )


def _first_unconvertible(convert: Callable[[Any], Any], values: Sequence[Any]) -> int:
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if convert(values[low:middle]) is None else (middle, high)
    return low


def _convert_if_all(values: Sequence[Any], allowed: type, dtype: Any) -> NDArray[Any] | None:
    if any(kind is bool or not issubclass(kind, allowed) for kind in set(map(type, values))):
        return None
    try:
        return np.array(values, dtype)
    except (OverflowError, UnicodeError):  # a huge integer, or half a surrogate pair
        return None


def _convert_texts(values: Sequence[Any]) -> NDArray[Any] | None:
    return _convert_if_all(values, str, TEXT)


def _convert_points(values: Sequence[Any]) -> NDArray[Any] | None:
    if not set(map(type, values)) <= {list, tuple, np.ndarray}:
        return None
    if not set(map(len, values)) <= {3}:
        return None
    flat = _convert_if_all(list(chain.from_iterable(values)), Real, np.float64)
    return None if flat is None else flat.reshape(-1, 3)


_CONVERTERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "xyz": (_convert_points, "three finite numbers"),
    "order": (lambda values: _convert_if_all(values, Integral, np.int64), "a whole number from 0"),
    "wind_a": (lambda values: _convert_if_all(values, Real, np.float64), "a finite number"),
}


def _is_blank(texts: NDArray[Any]) -> NDArray[np.bool_]:
    blank = (texts == "") | np.strings.isspace(texts)
    blank[blank] = [not text.strip() for text in texts[blank]]  # NumPy overlooks a final NUL
    return blank


def check_labels(columns: Columns, rows: str, first_row: int = 0) -> None:
    """Check all that can be told of single rows without their coordinates."""
    ids = columns["id"]
    numbers = range(first_row, sys.maxsize)
    refuse_any(_is_blank(ids), rows, numbers, "has a blank id. Give it one.")
    if "status" in columns:
        failed = columns["status"] == "failed"
        if (other := ~failed & (columns["status"] != "ok")).any():
            status = columns["status"][other.argmax()]
            advice = 'Use "ok" or "failed", or leave the target out.'
            refuse_any(other, rows, ids, f"has the status {status!r:.80}. {advice}")
        failed[failed] = _is_blank(columns["reason"][failed])
        refuse_any(failed, rows, ids, "failed without a reason. Say why.")
    if "order" in columns:
        refuse_any(columns["order"] < -1, rows, ids, "has a negative order. Count from 0.")
    if "wind_a" in columns:
        refuse_any(np.isinf(columns["wind_a"]), rows, ids, "has an infinite wind_a. Leave it out.")


def check_xyz(columns: Columns, rows: str, names: Names) -> None:
    """Check that a failure has no coordinates, and that every other row has three finite ones."""
    xyz = columns["xyz"]
    finite = np.isfinite(xyz)
    faulty = ~(finite[:, 0] & finite[:, 1] & finite[:, 2])
    advice = "Mend it."
    if "status" in columns:
        failed = columns["status"] == "failed"
        faulty &= ~failed
        failed[failed] = ~np.isnan(xyz[failed]).all(axis=1)
        refuse_any(failed, rows, names, "failed, yet has an xyz. Use null, or NaN in an array.")
        advice = "Mend it, or make it a failure with a reason."
    refuse_any(faulty, rows, names, f"has no xyz of three finite numbers. {advice}")


def check_unique(ids: list[str], rows: str) -> None:
    """Refuse repeated IDs."""
    if len(set(ids)) < len(ids):
        raise InputError(f"In {rows}, the id {some(repeated(ids))} is repeated. Give each once.")


def check_held_out(ids: Collection[str], fit_ids: Collection[str]) -> None:
    """Refuse targets that the fit may have seen."""
    if leaked := set(fit_ids).intersection(ids):
        raise InputError(
            f"The target {some(sorted(leaked))} is among the fit_ids, so it is not held out. "
            "Keep targets out of the fit."
        )


def check_rows(columns: Columns, rows: str, fit_ids: Collection[str] = ()) -> None:
    """Run every check on columns that are in memory whole."""
    check_labels(columns, rows)
    check_xyz(columns, rows, columns["id"])
    ids = columns["id"].tolist()
    check_unique(ids, rows)
    if fit_ids:
        check_held_out(ids, fit_ids)


def check_matches(rows: NDArray[np.integer], name_of: Callable[[int], str]) -> None:
    """Refuse a prediction whose target's row is -1, and two that share a row."""
    if len(unknown := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{describe('predictions', name_of(int(unknown[0])))} is not a target of the spec. "
            "IDs are exact text: case and spaces count."
        )
    sharing = np.flatnonzero(np.bincount(rows)[rows] > 1).tolist()
    check_unique([name_of(prediction) for prediction in sharing], "predictions")


def all_missing(size: int) -> dict[str, NDArray[Any]]:
    """Return the ``xyz``, ``status`` and ``reason`` of targets that have no prediction."""
    return {
        "xyz": np.full((size, 3), np.nan),
        "status": np.full(size, "missing", TEXT),
        "reason": np.zeros(size, TEXT),
    }


def align(target_ids: NDArray[Any], predictions: Columns) -> dict[str, NDArray[Any]]:
    """Return ``xyz``, ``status`` and ``reason`` in the order of the targets."""
    targets, ids = target_ids.tolist(), predictions["id"].tolist()
    if targets == ids:
        return {field: predictions[field] for field in all_missing(0)}
    row_of = dict(zip(targets, range(len(targets)), strict=True))
    rows = np.fromiter(map(row_of.get, ids, repeat(-1)), np.intp, len(ids))
    check_matches(rows, ids.__getitem__)
    aligned = all_missing(len(targets))
    for field, column in aligned.items():
        column[rows] = predictions[field]
    return aligned


def folded(name: str) -> str:
    """Return what is left of a name without its case, its spaces and the form of its accents."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
