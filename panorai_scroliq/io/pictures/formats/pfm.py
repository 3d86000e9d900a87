"""Portable float map: a text header, then float32 rows from the bottom up."""

import re

import numpy as np

from ....core.errors import SampleError
from ..picture import Header, Picture, raw_pixels

NAME = "PFM"
SUFFIXES = (".pfm",)
SIGNATURES = (b"Pf", b"PF")

# The header ends with its line, since the first pixel may begin with a byte that is white space.
_HEADER = re.compile(
    rb"P([fF])\s+(?:#[^\n]*\n\s*)*(\d{1,20})\s+(\d{1,20})\s+"
    rb"(-?)\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)(?:[ \t]*\r?\n|\s)"
)
_MAX_HEADER = 1024


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    return _parse(content)[0]


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels. Of the header's scale only the sign counts: it gives the byte order."""
    header, start, stored = _parse(content)
    shape = header.height, header.width, header.channels
    pixels = raw_pixels(content, start, int(np.prod(shape)), stored).reshape(shape)
    return Picture(pixels[::-1].astype(header.dtype, copy=False))


def _parse(content: bytes) -> tuple[Header, int, str]:
    found = _HEADER.match(content, 0, _MAX_HEADER)
    if not found or float(found[5]) == 0:
        raise SampleError(
            "has no PFM header (Pf, width, height and a scale other than 0). Export it again."
        )
    header = Header(int(found[3]), int(found[2]), 1 if found[1] == b"f" else 3, np.dtype("f4"))
    return header, found.end(), "<f4" if found[4] else ">f4"
