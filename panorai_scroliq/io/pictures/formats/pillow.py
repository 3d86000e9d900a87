"""WebP and BMP, through Pillow."""

import io

import numpy as np
from PIL import Image

from ....core.errors import SampleError
from ..picture import Header, Picture

NAME = "WebP or BMP"
SUFFIXES = (".webp", ".bmp")
SIGNATURES = (b"RIFF", b"BM")


def _open(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=["WEBP", "BMP"])
    if getattr(image, "n_frames", 1) > 1:
        raise SampleError("is an animation. Save one panorama per file.")
    return image


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    image = _open(content)
    palette = bytes(image.getpalette() or ()) if image.mode == "P" else b""
    return Header(
        image.height, image.width, 1 if image.mode in "1L" else 3, np.dtype("u1"), palette
    )


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    if content.startswith(b"BM") and int.from_bytes(content[2:6], "little") > len(content):
        raise SampleError("is cut off. Copy or export it again.")
    pixels = np.asarray(image := _open(content)).astype(np.uint8, copy=False)
    if image.mode == "P":
        return Picture.indexed(pixels, image.getpalette())
    colours = np.atleast_3d(pixels)
    return Picture(colours[..., :3], colours[..., 3] if image.mode == "RGBA" else None)
