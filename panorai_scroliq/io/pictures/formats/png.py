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
    colors = bytes(palette.palette) if palette else b""
    steps = _log_steps(content) if (color, depth) == (_GREY, 16) else None
    return Header(height, width, _CHANNELS[color], dtype, colors, steps)


def _log_steps(content: bytes) -> tuple[float, float] | None:
    """Read ``near`` and ``far`` from the text, as MoGe writes them, and apply its ``unit``."""
    if b"Xtnear\0" not in content[: content.find(b"IDAT")]:
        return None
    text = PngImageFile(io.BytesIO(content)).info
    if "far" not in text:
        return None
    near, far = (float(text[end]) * float(text.get("unit", 1)) for end in ("near", "far"))
    if not 0 < near < far < np.inf:
        raise SampleError(
            f"has near={near:g} and far={far:g} in its text, which bound no logarithmic steps. "
            "Export it again, or without that text."
        )
    return near, far


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    width, height, depth, color, interlaced = _IHDR.unpack_from(content)
    if content.rfind(b"\0\0\0\0IEND") < 0:
        raise SampleError("is cut off: the end of the PNG is missing. Copy or export it again.")
    if (color, depth) == (_GREY, 16):
        grey = (
            imagecodecs.png_decode(content) if interlaced else png16.decode(content, height, width)
        )
        return Picture(np.atleast_3d(grey)[..., :1], log_steps=_log_steps(content))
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
