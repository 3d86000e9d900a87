"""Sintel's .dpt: a tag, the width and the height, then float32 rows, all little-endian."""

import struct

import numpy as np

from ..picture import Header, Picture, raw_pixels

NAME = ".dpt"
SUFFIXES = (".dpt",)
SIGNATURES = (struct.pack("<f", 202021.25),)

_HEADER = struct.Struct("<4xii")


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    width, height = _HEADER.unpack_from(content)
    return Header(height, width, 1, np.dtype("f4"))


def decode(content: bytes, key: str | None) -> Picture:
    """View the pixels, without a copy."""
    width, height = _HEADER.unpack_from(content)
    flat = raw_pixels(content, _HEADER.size, height * width, "<f4")
    return Picture(flat.reshape(height, width, 1))
