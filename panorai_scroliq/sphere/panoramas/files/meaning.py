"""What the pixels of a file stand for. Each evaluator subclasses `Meaning` in its own files.py.

A file is read in three steps. `Meaning.validate_header` runs before anything is decoded.
`Meaning.extract` reduces the decoded picture to its *stored* array, which keeps the file's narrow
dtype. `Meaning.values` and `Meaning.validity` then widen that, a band of rows at a time.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ....core.errors import SampleError, some
from ....io.pictures.picture import Header, Picture
from ..tiles import scaled
from .reading import PanoramaReading

Array = NDArray[Any]


@dataclass(frozen=True)
class Meaning:
    """Turns the pixels of one side's files into values and validity, as its reading declares."""

    reading: PanoramaReading
    has_channels: ClassVar[bool] = False
    """Whether its values keep an axis of channels."""
    reads_palette_indices: ClassVar[bool] = False
    """Whether the values of a palette picture are its indices, and not its colours."""
    split_column: ClassVar[int] = 1
    """Which column names its files, in a split file whose lines are like "rgb.png depth.png"."""
    rolls: ClassVar[bool] = True
    """Whether shifting its columns gives the view of a turned camera. For vectors it does not."""
    layers: ClassVar[tuple[str, ...]] = ()
    """What its layer is called in an EXR file that has several, in the order of preference."""

    @property
    def reads_channels(self) -> bool:
        """Whether one sample is stored with an axis of channels."""
        return self.has_channels

    def are_channels(self, planes: Array) -> bool:
        """Tell whether a few planes of one array are one sample's channels, and not samples."""
        return all(np.array_equal(planes[0], other, equal_nan=True) for other in planes[1:])

    def with_holes_of(self, header: Header) -> Self:
        """Add the invalid values that files with this validated header declare themselves."""
        return self

    def validate_header(self, header: Header) -> Header:
        """Validate a header, and return the shape and the dtype that all files must share."""
        return Header(header.height, header.width, 1, np.dtype("f8"))

    def extract(self, picture: Picture) -> Array:
        """Return a picture's stored numbers, one for each pixel or channel, and validate them."""
        return without_palette(picture)

    def values(self, stored: Array) -> Array:
        """Turn stored numbers into the values that are scored."""
        return scaled(stored, self.reading.factor or 1)

    @property
    def factor(self) -> float | None:
        """What `values` multiplies by, if it does no more, and a kernel can do so as it reads."""
        return None

    @property
    def has_holes(self) -> bool:
        """Whether `validity` can be false anywhere."""
        return bool(self.reading.invalid_values)

    def validity(self, stored: Array) -> Array:
        """Mark the pixels whose stored value was not declared invalid."""
        masks = []
        for value in self.reading.invalid_values:
            differs: Any = _differs(stored, value)
            if differs.ndim == 3:  # black is 0 in every channel, but one NaN spoils a pixel
                differs = differs.any(2) if math.isfinite(value) else differs.all(2)
            masks.append(differs)
        return reduce(np.logical_and, masks) if masks else np.ones(stored.shape[:2], bool)


class BinaryMask(Meaning):
    """A mask that is true where a pixel is not 0, such as a mask of validity."""

    def extract(self, picture: Picture) -> Array:
        """Take the only channel, and validate its values."""
        stored = one_channel(picture, "Save the mask in grey, or read it as classes with colors.")
        if picture.palette is not None:
            stored = _grey_levels(stored, picture.palette)
        if picture.alpha is not None and _varies(picture.alpha) and not _varies(stored):
            raise SampleError("has its mask in the alpha channel. Save that as a grey picture.")
        if stored.dtype != bool:
            valid = self.validity(stored) if self.reading.invalid_values else True
            if stored.dtype.kind == "f" and np.any(np.isnan(stored), where=valid):
                raise SampleError("holds NaN. List it in invalid, or save the mask without.")
            self.require_two_values(stored, valid)
        return stored

    def require_two_values(
        self, stored: Array, valid: Array | bool, way_out: str = "Save it as booleans."
    ) -> None:
        """Refuse a mask whose valid pixels hold more than 0 and one whole number."""
        top = stored.max(initial=0, where=valid)
        if not float(top).is_integer() or np.any((stored != 0) & (stored != top), where=valid):
            raise SampleError(
                f"holds the values {some(np.unique(stored[valid]))}, not just 0 and one whole "
                f"number. {way_out}"
            )

    def values(self, stored: Array) -> Array:
        """Mark the pixels that are not 0."""
        return np.not_equal(stored, 0, order="C")


class NotBlack(BinaryMask):
    """A photograph as a mask, which is false where no camera saw."""

    def extract(self, picture: Picture) -> Array:
        """Mark the pixels that have some colour."""
        return reduce(np.logical_or, np.moveaxis(without_palette(picture), 2, 0))


class Confidence(Meaning):
    """A prediction's confidence: numbers of any type, in one channel."""

    def extract(self, picture: Picture) -> Array:
        """Take the one channel."""
        return one_channel(picture, "Save the confidence alone.")


def one_channel(picture: Picture, way_out: str) -> Array:
    """Return the only channel, or the first of several that are equal."""
    first, *others = np.moveaxis(picture.pixels, 2, 0)
    if not all(np.array_equal(first, other, equal_nan=first.dtype.kind == "f") for other in others):
        raise SampleError(f"has {len(others) + 1} channels that differ. {way_out}")
    return np.ascontiguousarray(first) if others else first


def without_palette(picture: Picture) -> Array:
    """Return a picture's channels, with a palette's colours in place of its indices."""
    return picture.pixels if picture.palette is None else picture.palette[picture.pixels[..., 0]]


def _varies(plane: Array) -> bool:
    return bool(plane.min() != plane.max())


def _grey_levels(indices: Array, palette: Array) -> Array:
    """Read a palette mask by its colours, since a PNG optimiser may reorder the indices."""
    used = np.zeros(256, bool)
    used[indices] = True
    colors = palette[used]
    grey = (colors == colors[:, :1]).all() and len(set(colors[:, 0])) == len(colors)
    if not grey and len(colors) == 2 and colors[0].any() and not colors[1].any():
        return indices != indices.max()  # a colour on black
    return palette[:, 0][indices] if grey else indices


def _differs(stored: Array, value: float) -> Array:
    """Mark where stored numbers are not a declared value, as their own dtype would hold it."""
    if math.isnan(value):
        return stored == stored
    if stored.dtype.kind == "f":
        held = math.isinf(value) or abs(value) <= float(np.finfo(stored.dtype).max)
        return stored != (value if held else np.nan)
    return stored != (int(value) if float(value).is_integer() and abs(value) < 2**63 else value)
