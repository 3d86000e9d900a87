"""What the pixels of a file mean as an image."""

from dataclasses import replace

import numpy as np

from ...io.pictures.picture import Header, Picture
from ..panoramas.files.meaning import Array, Meaning


class Image(Meaning):
    """Grey or colour channels. Integers stay as they are unless there is a scale."""

    has_channels = True
    split_column = 0

    def validate_header(self, header: Header) -> Header:
        """Keep the channels and the bit depth alike too, or one data range would not fit all."""
        return replace(header, dtype=np.dtype("f8")) if header.dtype.kind == "f" else header

    def extract(self, picture: Picture) -> Array:
        """Take the channels, without alpha."""
        pixels = picture.pixels
        return pixels if picture.palette is None else picture.palette[pixels[..., 0]]

    def values(self, stored: Array) -> Array:
        """Scale the channels."""
        if stored.dtype.kind in "iu" and self.reading.scale is None:
            return stored.copy()
        return super().values(stored)
