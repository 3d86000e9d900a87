"""PNG. Every bit depth keeps its numbers, and a palette its indices."""

import io
import struct

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ....core.errors import SampleError
from ..picture import Header, Picture
from . import png16

NAME = "PNG"
SUFFIXES = (".png",)
SIGNATURES = (b"\x89PNG\r\n\x1a\n",)

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 3, _GREY_ALPHA: 1, _RGBA: 3}
_IHDR = struct.Struct(">16xIIBB2x?")


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    width, height, depth, color, _ = _IHDR.unpack_from(content)
    palette = PngImageFile(io.BytesIO(content)).palette if color == _PALETTE else None
    dtype = np.dtype("u2" if depth == 16 else "u1")
    return Header(
        height, width, _CHANNELS[color], dtype, bytes(palette.palette) if palette else b""
    )


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    width, height, depth, color, interlaced = _IHDR.unpack_from(content)
    if content.rfind(b"\0\0\0\0IEND") < 0:
        raise SampleError("is cut off: the end of the PNG is missing. Copy or export it again.")
    if (color, depth, interlaced) == (_GREY, 16, False):
        return Picture(png16.decode(content, height, width)[..., None])
    if color == _PALETTE:  # which libpng would turn into colours
        PngImageFile(io.BytesIO(content)).verify()
        image = PngImageFile(io.BytesIO(content))
        return Picture.indexed(np.asarray(image), image.getpalette())
    pixels = np.atleast_3d(imagecodecs.png_decode(content))
    if depth < 8:  # libpng stretches these to 0..255
        pixels //= 255 // (2**depth - 1)
    if color in (_GREY_ALPHA, _RGBA):
        return Picture(pixels[..., :-1], pixels[..., -1])
    return Picture(pixels[..., : _CHANNELS[color]])  # less the alpha of a transparent colour
