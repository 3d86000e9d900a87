"""JPEG, as stored: an EXIF orientation is not applied."""

import io

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from ....core.errors import SampleError
from ..picture import Header, Picture

NAME = "JPEG"
SUFFIXES = (".jpg", ".jpeg")
SIGNATURES = (b"\xff\xd8\xff",)

_END_OF_IMAGE = b"\xff\xd9"


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    # Unlike Image.open, the class has no limit of its own that would refuse a 32K panorama.
    image = JpegImageFile(io.BytesIO(content))
    if image.mode not in ("L", "RGB"):
        raise SampleError(f"is a {image.mode} JPEG. Save it as RGB or grey.")
    return Header(image.height, image.width, len(image.mode), np.dtype("u1"))


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    stream = io.BytesIO(content)
    image = JpegImageFile(stream)
    # Training code often sets Pillow's LOAD_TRUNCATED_IMAGES, which fills the rest with grey.
    if content.find(_END_OF_IMAGE, stream.tell()) < 0:
        raise SampleError("is cut off: the end of the JPEG is missing. Copy or export it again.")
    return Picture(np.atleast_3d(np.asarray(image)))
