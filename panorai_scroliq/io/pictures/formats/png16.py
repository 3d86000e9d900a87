"""The fast way through a 16-bit grey PNG, in which most datasets keep range.

Decoding is nearly all the time that scoring a folder takes, and libpng spends it in zlib and in
filters that it has tuned for other pixel sizes.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ....core.errors import SampleError
from ....core.jit import kernel
from ....engine.buffers import empty

_CHUNK_HEAD = struct.Struct(">I4s")
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_MAX_INFLATION = 1032  # of deflate


def decode(content: bytes, height: int, width: int) -> NDArray[np.uint16]:
    """Read the pixels of a file that is not interlaced."""
    packed, size = _image_data(content), height * (1 + 2 * width)
    fault = SampleError(
        f"does not hold the {width}x{height} pixels that it claims. Export it again."
    )
    if size > _MAX_INFLATION * len(packed):
        raise fault
    rows = empty((height, 1 + 2 * width), np.uint8)
    if len(imagecodecs.deflate_decode(packed, out=rows.reshape(-1).data)) != size:
        raise fault
    if rows[:, 0].max() > _PAETH:
        raise SampleError("has a row with an unknown PNG filter. Export it again.")
    pixels = empty((height, width), np.uint16)
    _unfilter(rows, pixels)
    return pixels


def _image_data(content: bytes) -> bytes:
    """Join the IDAT chunks, and verify the checksum of every chunk that bears on the pixels."""
    view: Any = memoryview(content)
    parts: list[memoryview] = []
    start = 8
    while True:
        length, name = _CHUNK_HEAD.unpack_from(content, start)
        end = start + _CHUNK_HEAD.size + length
        if name == b"IEND":
            return b"".join(parts)
        if name in (b"IHDR", b"IDAT"):
            if imagecodecs.deflate_crc32(view[start + 4 : end]) != int.from_bytes(view[end:][:4]):
                raise SampleError("is damaged: a PNG checksum is wrong. Copy or export it again.")
            if name == b"IDAT":
                parts.append(view[start + _CHUNK_HEAD.size : end])
        start = end + 4


@kernel
def _paeth(left: np.int64, up: np.int64, corner: np.int64) -> Any:
    """Pick the neighbour nearest to ``left + up - corner``, in a form without branches."""
    low, high = min(left, up), max(left, up)
    pivot = 3 * corner - up - left
    return high if pivot <= low else (low if high <= pivot else corner)


@kernel
def _unfilter(rows: NDArray[np.uint8], pixels: NDArray[np.uint16]) -> None:
    """Undo each row's filter. It acts on the high and the low bytes apart."""
    above = np.zeros(pixels.shape[1], np.uint16)
    for y in range(len(rows)):
        method, row, out = rows[y, 0], rows[y, 1:], pixels[y]
        high = low = corner_high = corner_low = np.int64(0)
        if method == _UP:  # the two quick filters, which loops of their own make quicker still
            for x in range(len(out)):
                out[x] = (above[x] >> 8) + row[2 * x] << 8 | (above[x] + row[2 * x + 1]) & 255
        elif method == _SUB:
            for x in range(len(out)):
                high, low = high + row[2 * x], low + row[2 * x + 1]
                out[x] = high << 8 | low & 255
        else:
            for x in range(len(out)):
                up_high, up_low = np.int64(above[x]) >> 8, np.int64(above[x]) & 255
                if method == _NONE:
                    high = low = np.int64(0)
                elif method == _AVERAGE:
                    high, low = (high + up_high) >> 1, (low + up_low) >> 1
                else:
                    high, low = _paeth(high, up_high, corner_high), _paeth(low, up_low, corner_low)
                high, low = (high + row[2 * x]) & 255, (low + row[2 * x + 1]) & 255
                corner_high, corner_low = up_high, up_low
                out[x] = high << 8 | low
        above = out
