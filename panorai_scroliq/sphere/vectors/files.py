"""What the readers of features, poses and layouts share: labels, validity and faulty rows."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, cast, get_args

import numpy as np
import xarray as xr

from ...core.errors import SampleError
from ...core.metrics import Bools
from ...core.options import choice
from ...io.paths.splits import Samples
from ...io.tables.table import Faults, InputTable
from ...runs.results import OnError
from ...runs.sources import Reference, Source
from .declaration import Vectors

LABEL_COLUMNS = (
    *("sample", "samples", "name", "names", "image", "image_name", "filename"),
    *("label", "frame", "timestamp"),
)
"""The columns that can name a sample. The first that a file has does."""

_PICTURE = re.compile(r"(?<=.)\.(png|jpe?g|tiff?|exr|webp|bmp)$", re.IGNORECASE)
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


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


def label_function(column: str | None) -> Callable[[str], str]:
    """Return the function that turns the cells of a column into labels."""
    return time_label if column == "timestamp" else picture_label


def read_validity(table: InputTable, count: int, faults: Faults) -> Bools:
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


def raise_or_keep_faults(dataset: xr.Dataset, on_error: OnError) -> xr.Dataset:
    """Raise the first ``fault`` of a dataset, or keep them all for the scoring to record."""
    choice("on_error", on_error, get_args(OnError))
    faults = dataset["fault"].values
    faulty = faults != ""
    if not faulty.any():
        return dataset.drop_vars("fault")
    if on_error == "raise":
        raise SampleError(faults[faulty.argmax()])
    return dataset


class VectorSource(Source):
    """Files for the reader that `Vectors` name."""

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.open_files`."""
        lenient = {} if against is None else {"missing_ok": True, "on_error": "record"}
        read = cast(Vectors, self.evaluator.inputs).reader()
        return read(self.path, samples=samples, **reading, **self.selection, **lenient)
