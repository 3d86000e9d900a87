"""What the pixels of a file mean as range, a region, classes or an image.

A file is reduced once to its *stored* array, which keeps the narrow dtype. Values and validity are
then made from that, a band of rows at a time.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError, some
from ...presets.datasets import dataset_named
from .picture import Header, Picture
from .reading import ENCODINGS, LABEL_LIMIT, VOID, PanoramaReading

Array = NDArray[Any]


@dataclass(frozen=True)
class Meaning:
    """What all kinds share."""

    reading: PanoramaReading
    has_channels: ClassVar[bool] = False
    takes_indices: ClassVar[bool] = False
    """Whether the indices of a palette are its values."""
    split_column: ClassVar[int] = 1
    """This kind's column in a split file of "rgb depth"."""
    rolls: ClassVar[bool] = True
    """Whether rolling its pixels is all that a turn of the camera does."""

    def admit(self, header: Header) -> Header:
        """Refuse a file that cannot hold this kind, or give what all files must have in common."""
        return Header(header.height, header.width, 1, np.dtype("f8"))

    def stored(self, picture: Picture) -> Array:
        """Reduce a picture to one number per pixel (per channel for images), and check them."""
        raise NotImplementedError

    def values(self, stored: Array) -> Array:
        """Turn stored numbers into values."""
        values = stored.astype(np.float64, order="C")
        if self.reading.factor not in (None, 1):
            values *= self.reading.factor
        return values

    @property
    def has_holes(self) -> bool:
        """Whether `validity` can be false anywhere."""
        return bool(self.reading.invalid_values)

    def validity(self, stored: Array) -> Array:
        """Tell which pixels hold no stored value that was declared invalid."""
        valid = np.ones(stored.shape[:2], bool)
        for value in self.reading.invalid_values:
            differs: Any = _differs(stored, value)
            if differs.ndim == 3:  # black is 0 in every channel, but one NaN spoils a pixel
                differs = differs.any(2) if math.isfinite(value) else differs.all(2)
            valid &= differs
        return valid


class Range(Meaning):
    """Distances: ``stored * scale`` in float64."""

    def admit(self, header: Header) -> Header:
        """Refuse colour pictures, and numbers whose scale is not declared."""
        dtype, encoding = header.dtype, self.reading.encoding
        if dtype.itemsize == 1 and header.channels >= 3 and self.reading.scale is None:
            raise SampleError(
                "is an 8-bit colour picture, not range. Use the 16-bit or float file that it "
                "shows; a pattern or a glob leaves out the pictures beside it. If its channels "
                "are equal and hold range, give their scale."
            )
        if dtype.kind != "f" and self.reading.factor is None:
            raise SampleError(
                f"holds integers ({dtype}), whose scale is never guessed. Give an encoding "
                f"({', '.join(ENCODINGS)}), or a scale such as 0.001 for millimetres."
            )
        if encoding is not None:
            expected = ENCODINGS[encoding].stored
            # Pillow and NumPy widen 16-bit pictures on the way, so wider integers are fine.
            found = "float" if dtype.kind == "f" else "uint16" if dtype.itemsize > 1 else None
            if found != expected:
                raise SampleError(
                    f"holds {dtype}, but the encoding {encoding} is stored as {expected}. "
                    "Give this side its own scale and invalid values."
                )
        return super().admit(header)

    def stored(self, picture: Picture) -> Array:
        """Take the one channel."""
        if picture.palette is not None:
            picture = Picture(picture.palette[picture.pixels[..., 0]])
        return _one_channel(picture, "Save the range alone, and leave colour pictures out.")

    def validity(self, stored: Array) -> Array:
        """Add the encoding's upper limit."""
        valid = super().validity(stored)
        if self.reading.encoding and (limit := ENCODINGS[self.reading.encoding].invalid_from):
            valid &= ~(stored >= np.float32(limit))  # NaN is not declared, so it stays an error
        return valid


class Region(Meaning):
    """Masks: true where a pixel is not 0, or above the threshold."""

    def stored(self, picture: Picture) -> Array:
        """Take the one channel, which has two values unless there is a threshold."""
        stored = _one_channel(picture, "Save the mask in grey, or read it as classes with colors.")
        if picture.palette is not None:
            stored = _grey_levels(stored, picture.palette)
        if picture.alpha is not None and _varies(picture.alpha) and not _varies(stored):
            raise SampleError("has its mask in the alpha channel. Save that as a grey picture.")
        if stored.dtype == bool:
            return stored
        used = self.validity(stored) if self.reading.invalid_values else True
        if stored.dtype.kind == "f" and np.any(np.isnan(stored), where=used):
            raise SampleError("holds NaN. List it in invalid, or save the mask without.")
        if self.reading.threshold is None:
            top = stored.max(initial=0, where=used)
            if not float(top).is_integer() or np.any((stored != 0) & (stored != top), where=used):
                raise SampleError(
                    f"holds the values {some(np.unique(stored[used]))}, not just 0 and one whole "
                    "number. Give a threshold, or list the values that mean no data in invalid. "
                    "A mask of validity takes neither: save it as booleans."
                )
        return stored

    def values(self, stored: Array) -> Array:
        """Tell inside from outside."""
        threshold = self.reading.threshold
        if threshold is None or stored.dtype == bool:
            return np.not_equal(stored, 0, order="C")
        # As the file would hold it, since a float32 0.3 is not above 0.3.
        held = stored.dtype.type(threshold) if stored.dtype.kind == "f" else np.float64(threshold)
        return np.greater(stored, held, order="C")


class Classes(Meaning):
    """Labels as int32, from numbers, palette indices or colours."""

    takes_indices = True

    def stored(self, picture: Picture) -> Array:
        """Take the labels, which must be whole numbers."""
        stored = self._from_colors(picture) if self.reading.colors else self._numbers(picture)
        if isinstance(table := self.reading.labels, Mapping):
            unknown = ~np.isin(stored, list(map(int, table))) & self.validity(stored)
            if unknown.any():
                raise SampleError(
                    f"holds {some(np.unique(stored[unknown]))}, which labels lacks. Add them, "
                    "with null for void."
                )
        return stored

    @property
    def has_holes(self) -> bool:
        """Add the labels that become void."""
        return super().has_holes or bool(self._void)

    @property
    def _void(self) -> list[int]:
        if isinstance(table := self.reading.labels, Mapping):
            return [int(stored) for stored, label in table.items() if label is None]
        return [0] if table else []

    def validity(self, stored: Array) -> Array:
        """Add the labels that become void."""
        valid = super().validity(stored)
        return valid & ~np.isin(stored, self._void) if self._void else valid

    def _numbers(self, picture: Picture) -> Array:
        dataset = self.reading.dataset
        if starts := dataset and dataset_named(dataset).kind("class").class_starts:
            pixels = (
                picture.pixels
                if picture.palette is None
                else picture.palette[picture.pixels[..., 0]]
            )
            if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
                raise SampleError(f"is no 8-bit RGB picture, as those of {dataset} are.")
            classes = np.array([VOID, *range(len(starts) - 1), VOID], np.uint8)
            return classes[np.searchsorted(starts, _codes(pixels), "right")]
        stored = _one_channel(picture, "Give the label of each colour with colors.")
        if not np.can_cast(stored.dtype, np.int32):
            fits = np.abs(stored, dtype=np.float64) <= LABEL_LIMIT
            if stored.dtype.kind == "f":
                fits &= np.rint(stored) == stored
            if (wrong := ~fits & self.validity(stored)).any():
                raise SampleError(
                    f"holds {some(np.unique(stored[wrong]))}, which are no labels. "
                    "Save whole numbers of up to 32 bits, or list these in invalid."
                )
        return stored

    def values(self, stored: Array) -> Array:
        """Convert the labels to int32."""
        if stored.dtype.kind == "f":  # what is invalid may not fit
            stored = np.where(np.abs(stored, dtype=np.float64) <= LABEL_LIMIT, stored, 0)
        labels, table = stored.astype(np.int32, order="C"), self.reading.labels
        if isinstance(table, Mapping):
            classes = np.array(
                [VOID if label is None else label for label in table.values()], np.int32
            )
            return classes[np.searchsorted(list(map(int, table))[:-1], labels)]
        return np.where((labels == 0) | (labels == VOID), VOID, labels - 1) if table else labels

    def _from_colors(self, picture: Picture) -> Array:
        if picture.pixels.dtype != np.uint8 or picture.pixels.shape[2] == 2:
            raise SampleError(
                "is no 8-bit grey or RGB picture. Save it as one, or leave colors out."
            )
        table = self.reading.colors  # sorted by colour
        known = np.array([int(color[1:], 16) for color in table], np.int32)
        labels = np.array(list(table.values()), np.int32)
        result = np.empty(picture.pixels.shape[:2], np.int32)
        for start in range(0, len(result), 64):  # so that no copy of a 32K picture is made
            rows = picture.pixels[start : start + 64]
            rgb = rows if picture.palette is None else picture.palette[rows[..., 0]]
            rgb = np.broadcast_to(rgb, (*rgb.shape[:2], 3))  # a grey is a colour too
            codes = _codes(rgb)
            places = np.searchsorted(known[:-1], codes)
            if (unknown := known[places] != codes).any():
                found = some(f"#{code:06x}" for code in np.unique(codes[unknown]))
                raise SampleError(
                    f"has the colours {found}, which colors lacks. Add them, or save labels "
                    "without loss or smoothing."
                )
            result[start : start + 64] = labels[places]
        return result


class Image(Meaning):
    """Grey or colour channels. Integers stay as they are unless there is a scale."""

    has_channels = True
    split_column = 0

    def admit(self, header: Header) -> Header:
        """Keep the channels and the bit depth alike too, or one data range would not fit all."""
        return replace(header, dtype=np.dtype("f8")) if header.dtype.kind == "f" else header

    def stored(self, picture: Picture) -> Array:
        """Take the channels, without alpha."""
        pixels = picture.pixels
        return pixels if picture.palette is None else picture.palette[pixels[..., 0]]

    def values(self, stored: Array) -> Array:
        """Scale the channels."""
        if stored.dtype.kind in "iu" and self.reading.scale is None:
            return stored.copy()
        return super().values(stored)


class Confidence(Meaning):
    """Numbers of any type, in one channel."""

    def stored(self, picture: Picture) -> Array:
        """Take the one channel."""
        return _one_channel(picture, "Save the confidence alone.")


def _codes(rgb: Array) -> Array:
    return (rgb[..., 0].astype(np.int32) << 8 | rgb[..., 1]) << 8 | rgb[..., 2]


def _one_channel(picture: Picture, way_out: str) -> Array:
    first, *others = np.moveaxis(picture.pixels, 2, 0)
    if not all(np.array_equal(first, other, equal_nan=first.dtype.kind == "f") for other in others):
        raise SampleError(f"has {len(others) + 1} channels that differ. {way_out}")
    return np.ascontiguousarray(first) if others else first


def _varies(plane: Array) -> bool:
    return bool(plane.min() != plane.max())


def _grey_levels(indices: Array, palette: Array) -> Array:
    """Prefer black and white to their indices, which a PNG optimiser puts in any order."""
    used = np.zeros(256, bool)
    used[indices] = True
    colors = palette[used]
    grey = (colors == colors[:, :1]).all() and len(set(colors[:, 0])) == len(colors)
    if not grey and len(colors) == 2 and colors[0].any() and not colors[1].any():
        return indices != indices.max()  # a colour on black
    return palette[:, 0][indices] if grey else indices


def _differs(stored: Array, value: float) -> Array:
    """Compare with a declared value as the file's own dtype would hold it."""
    if math.isnan(value):
        return stored == stored
    if stored.dtype.kind == "f":
        held = math.isinf(value) or abs(value) <= float(np.finfo(stored.dtype).max)
        return stored != (value if held else np.nan)
    return stored != (int(value) if float(value).is_integer() and abs(value) < 2**63 else value)
