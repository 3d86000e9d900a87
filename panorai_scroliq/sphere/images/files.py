"""What the pixels of a file mean as an image."""

from dataclasses import replace

import numpy as np

from ...engine.buffers import copied
from ...io.pictures.picture import Header
from ..panoramas.files.meaning import Array, Meaning


class Image(Meaning):
    """Grey or colour channels. Integers stay as they are unless there is a scale."""

    has_channels = True
    layers = ("RGB", "combined", "image", "rgba", "color", "Y")
    split_column = 0

    def validate_header(self, header: Header) -> Header:
        """Require integer files to share their bit depth too, or no one data range would fit."""
        return replace(header, dtype=np.dtype("f8")) if header.dtype.kind == "f" else header

    def values(self, stored: Array) -> Array:
        """Apply any scale. Integers without one stay integers."""
        if stored.dtype.kind in "iu" and self.reading.scale is None:
            return copied(stored, stored.dtype)
        return super().values(stored)
