"""What the readers of poses and of features share: labels, validity and faulty rows."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, SampleError, some
from ...core.options import choice, sequence
from ...runs.results import OnError
from ..paths.files import Location, StorageOptions
from ..paths.splits import Samples, select_samples
from .csv import Faults, InputTable, read_columns
from .npz import Bundles, NpzTable

LABEL_COLUMNS = (
    *("sample", "samples", "name", "names", "image", "image_name", "filename"),
    *("label", "frame", "timestamp"),
)
"""The columns that can name a sample. The first that a file has does."""

_PICTURE = re.compile(r"(?<=.)\.(png|jpe?g|tiff?|exr|webp|bmp)$", re.IGNORECASE)
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def read_table(
    location: Location,
    npz: bool,
    layouts: Sequence[Sequence[str]],
    bundles: Bundles,
    options: StorageOptions,
) -> InputTable:
    """Read a CSV or npz file that has every column of one of the layouts."""
    if not npz:
        return read_columns(location, *layouts, storage_options=options)
    table = NpzTable(location, bundles, options)
    if not any(has_all(table, layout) for layout in layouts):
        raise InputError(
            f"{location} has the arrays {some(table.array_names, 20)}. It needs one of "
            f"{some(bundles, 20)}, or an array for each of the columns {', '.join(layouts[0])}."
        )
    return table


def has_all(table: InputTable, names: Sequence[str]) -> bool:
    """Tell whether a table has all these columns."""
    return all(name in table for name in names)


def picture_label(name: str) -> str:
    """Label an image as `read_panoramas` does: without its extension."""
    return _PICTURE.sub("", name.replace("\\", "/"))


def time_label(timestamp: str) -> str:
    """Spell a time in one way, so that 1.50 pairs with 1.5 and with 1.5e+00."""
    if timestamp.isascii() and timestamp.isdigit():  # nanoseconds are too long for a float
        return timestamp.lstrip("0") or "0"
    try:
        value = float(timestamp.replace(",", "."))
    except ValueError:
        return timestamp
    return str(int(value)) if math.isfinite(value) and value.is_integer() else repr(value)


def labeller(column: str | None) -> Callable[[str], str]:
    """Return the function that turns the cells of a column into labels."""
    return time_label if column == "timestamp" else picture_label


def read_validity(table: InputTable, count: int, faults: Faults) -> NDArray[np.bool_]:
    """Read the column ``valid``, if any, and forget the faults of the rows that it rules out."""
    if "valid" not in table:
        return np.ones(count, bool)
    cells = table.cells("valid")
    flags = [_FLAGS.get(cell.lower().removesuffix(".0")) for cell in cells]
    for row, flag in enumerate(flags):
        if flag is None:
            where = table.where(row, "valid")
            faults.setdefault(row, f"{where} is {cells[row]!r:.40}. Write 1, 0, true or false.")
        elif not flag:
            faults.pop(row, None)
    return np.array([flag is not False for flag in flags], bool)


def selected(
    samples: Samples | None,
    labels: Sequence[str],
    names: Mapping[str, str],
    source: Location,
    missing_ok: bool,
    options: StorageOptions,
) -> Sequence[str]:
    """Return the labels that were asked for. ``names`` has the label of each as it is written."""
    if samples is None:
        return labels
    if not isinstance(samples, str) and not hasattr(samples, "__fspath__"):
        known = {**names, **{label: label for label in labels}}
        samples = [known.get(str(x), x) for x in sequence("samples", samples)]
    return select_samples(
        samples, labels, source, names=names, missing_ok=missing_ok, storage_options=options
    )


def settled(dataset: xr.Dataset, on_error: OnError) -> xr.Dataset:
    """Raise the first ``fault`` of a dataset, or keep them all for the scoring to record."""
    choice("on_error", on_error, get_args(OnError))
    faults = dataset["fault"].values
    faulty = faults != ""
    if not faulty.any():
        return dataset.drop_vars("fault")
    if on_error == "raise":
        raise SampleError(faults[faulty.argmax()])
    return dataset
