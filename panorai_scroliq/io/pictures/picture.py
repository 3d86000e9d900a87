"""The header and the pixels that every format gives, and the limits on their size.

A format module has ``NAME``, ``SUFFIXES``, ``SIGNATURES``, ``describe(content, key) -> Header`` and
``decode(content, key) -> Picture``. The caller puts the file's name before its errors. One that
holds arrays of any shape also has ``shape_of`` and ``array``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError, some

MAX_SIDE = 2**16
MAX_PIXELS = 2**30
MAX_CHANNELS = 4
_MAX_COMPRESSION = 2**16  # twice what zstd reaches on a constant
_HARMLESS_BYTES = 2**28


@dataclass(frozen=True)
class Header:
    """What a file claims to hold. Nothing is decoded before this has been checked."""

    height: int
    width: int
    channels: int
    """Without alpha, and 3 for a palette."""
    dtype: np.dtype[Any]
    palette: bytes = field(default=b"", compare=False, repr=False)
    """The red, green and blue of each index, if the pixels are indices."""
    log_steps: tuple[float, float] | None = field(default=None, compare=False, repr=False)
    """What 1 and 65534 stand for, if the pixels are MoGe's logarithmic steps."""

    def __post_init__(self) -> None:
        size = f"{self.width}x{self.height}"
        if min(self.height, self.width, self.channels) < 1:
            raise SampleError(f"claims the size {size}, which holds nothing. Export it again.")
        if max(self.height, self.width) > MAX_SIDE or self.height * self.width > MAX_PIXELS:
            raise SampleError(
                f"claims the size {size}, above the limit of {MAX_SIDE:,} a side and "
                f"{MAX_PIXELS:,} pixels. If the header is right, use ps.erp on a chunked array."
            )
        if self.channels > MAX_CHANNELS:
            raise SampleError(
                f"has {self.channels} channels, above the limit of {MAX_CHANNELS}. "
                "Save one panorama per file, with labels in place of scores per class."
            )
        if self.dtype.kind not in "biuf":
            raise SampleError(f"holds {self.dtype}, not real numbers. Save a numeric array.")

    @classmethod
    def of_array(
        cls, shape: tuple[int, ...], dtype: np.dtype[Any], *, has_alpha: bool = False
    ) -> "Header":
        """Describe an array as ``Picture.of`` would arrange it."""
        kept, channels_first = _three_axes(shape)
        height, width, channels = (*kept[1:], kept[0]) if channels_first else kept
        return cls(height, width, channels - (has_alpha or channels == 4), dtype.newbyteorder("="))


@dataclass(frozen=True)
class Picture:
    """The pixels of a file as they are stored, over (row, column, channel)."""

    pixels: NDArray[Any]
    alpha: NDArray[Any] | None = None
    palette: NDArray[np.uint8] | None = None
    """256 colours, if the pixels are indices."""
    log_steps: tuple[float, float] | None = None
    """See `Header.log_steps`."""

    @classmethod
    def of(cls, array: NDArray[Any], *, has_alpha: bool = False) -> "Picture":
        """Arrange a decoded array. A fourth channel is always alpha."""
        kept, channels_first = _three_axes(array.shape)
        pixels = array.astype(array.dtype.newbyteorder("="), copy=False).reshape(kept)
        if channels_first:
            pixels = np.moveaxis(pixels, 0, -1)
        if has_alpha or pixels.shape[2] == 4:
            return cls(pixels[..., :-1], pixels[..., -1])
        return cls(pixels)

    @classmethod
    def indexed(cls, indices: NDArray[Any], colors: Any) -> "Picture":
        """Keep the indices of a palette picture beside its colours."""
        given = np.reshape(colors, (-1, 3))[:256]
        palette = np.zeros((256, 3), np.uint8)
        palette[: len(given)] = given
        return cls(indices[..., None], palette=palette)

    @property
    def header(self) -> Header:
        """The header that describes these pixels."""
        height, width, channels = self.pixels.shape
        channels = channels if self.palette is None else 3
        return Header(height, width, channels, self.pixels.dtype, log_steps=self.log_steps)


def _three_axes(shape: tuple[int, ...]) -> tuple[tuple[int, ...], bool]:
    """Return a shape as three axes, and tell whether the channels come first."""
    kept = shape
    while len(kept) > 2 and 1 in (kept[0], kept[-1]):
        kept = kept[:-1] if kept[-1] == 1 else kept[1:]
    if len(kept) == 2:
        return (*kept, 1), False
    if len(kept) != 3:
        raise SampleError(
            f"holds an array of shape {shape}, not (rows, columns) with perhaps an axis of "
            "channels. Save one panorama per file."
        )
    return kept, kept[2] > MAX_CHANNELS and kept[0] < kept[2]


def raw_pixels(content: bytes, start: int, count: int, dtype: Any) -> NDArray[Any]:
    """View the uncompressed numbers that follow a header, which must fill the file."""
    needed, found = count * np.dtype(dtype).itemsize, len(content) - start
    if found != needed:
        fault = "is cut off" if found < needed else "is too long"
        raise SampleError(
            f"{fault}: its header needs {needed:,} bytes of numbers and it has {found:,}. "
            "Copy or export it again."
        )
    return np.frombuffer(content, dtype, count, start)


def require_room(content: bytes, claimed_bytes: int) -> None:
    """Refuse a header that claims far more than its file can hold, before memory is taken."""
    if claimed_bytes > max(_HARMLESS_BYTES, _MAX_COMPRESSION * len(content)):
        raise SampleError(
            f"is cut off or damaged: it claims {claimed_bytes:,} bytes of numbers, and is "
            f"{len(content):,} bytes long. Copy or export it again."
        )


def nonempty(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Refuse the shape of an array that has no numbers, however many samples it names."""
    if min(shape, default=1) < 1:
        raise SampleError(f"claims the shape {shape}, which holds nothing. Export it again.")
    return shape


def choose_array(shapes: Mapping[str, Sequence[int] | None], key: str | None) -> str:
    """Return the name of a file's array: ``key``, or else the only one that may be a picture."""
    if not shapes:
        raise SampleError("holds no array. Export it again.")
    pictures = [
        name for name, shape in shapes.items() if shape is None or sum(n > 1 for n in shape) > 1
    ]
    if key is None and len(names := pictures or list(shapes)) == 1:
        return names[0]
    if key is None or key not in shapes:
        lacks = "" if key is None else f", and no {key!r}"
        raise SampleError(f"has the arrays {some(shapes)}{lacks}. Name one with key.")
    return key
