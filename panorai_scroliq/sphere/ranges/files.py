"""What the pixels of a file mean as range."""

from dataclasses import replace
from typing import Self

import numpy as np

from ...core.errors import SampleError
from ...io.pictures.picture import Header, Picture
from ..panoramas.files.meaning import Array, Meaning, one_channel, without_palette
from ..panoramas.files.reading import ENCODINGS, POINTS

_AS_POINTS = (
    "If they are x, y and z in the camera's frame, give encoding='points' (--prediction-encoding "
    "points, or --reference-encoding). "
)


class Range(Meaning):
    """Distances: ``stored * scale`` in float64."""

    layers = ("depth", "distance", "range", "Z")

    @property
    def reads_channels(self) -> bool:
        """Whether the files are point maps."""
        return self.reading.encoding == POINTS

    def are_channels(self, planes: Array) -> bool:
        """Take three planes that are each largely negative for the coordinates of points."""
        is_signed = len(planes) == 3 and bool(((planes < 0).mean((1, 2)) > 0.25).all())
        return is_signed or super().are_channels(planes)

    def with_holes_of(self, header: Header) -> Self:
        """Add MoGe's codes for unknown and infinite, as `extract` decodes them."""
        if not header.log_steps:
            return self
        invalid = [*(self.reading.invalid or ()), np.nan, np.inf]
        return replace(self, reading=replace(self.reading, invalid=invalid))

    def validate_header(self, header: Header) -> Header:
        """Refuse colour pictures, and numbers whose scale is not declared."""
        dtype, encoding = header.dtype, self.reading.encoding
        if header.log_steps:
            if encoding or self.reading.scale not in (None, 1):
                raise SampleError(
                    "has near and far in its text, so it holds MoGe's logarithmic steps, which "
                    "need no scale or encoding. Leave that out. If the steps are even, save it "
                    "without that text."
                )
            return header
        if encoding == POINTS and (header.channels != 3 or dtype.kind != "f"):
            raise SampleError(
                f"has {header.channels} channel(s) of {dtype}, and points are 3 of floats. If it "
                "holds range, leave the encoding out; a glob or a key chooses among several."
            )
        if dtype.itemsize == 1 and header.channels >= 3 and self.reading.scale is None:
            raise SampleError(
                "is an 8-bit colour picture, not range. Use the 16-bit or float file that it "
                "shows; a pattern or a glob leaves out the pictures beside it. If its channels "
                "are equal and hold range, give their scale."
            )
        if dtype.kind != "f" and self.reading.factor is None:
            scaled = [name for name, known in ENCODINGS.items() if known.stored != "float"]
            raise SampleError(
                f"holds integers ({dtype}), whose scale is never guessed. Give an encoding "
                f"({', '.join(scaled)}), or a scale such as 0.001 for millimetres."
            )
        if encoding is not None:
            expected = ENCODINGS[encoding].stored
            # Pillow and NumPy widen 16-bit pictures on the way, so wider integers are fine.
            found = "float" if dtype.kind == "f" else "uint16" if dtype.itemsize > 1 else None
            if found != expected:
                raise SampleError(
                    f"holds {dtype}, but the encoding {encoding} is stored as {expected}. "
                    "Give this side its own scale and invalid values."
                )
        return super().validate_header(header)

    def extract(self, picture: Picture) -> Array:
        """Take the one channel, each point's length, or what each logarithmic step stands for."""
        pixels = without_palette(picture)
        if picture.log_steps:
            ranges = np.r_[np.nan, np.geomspace(*picture.log_steps, 65534), np.inf]
            return ranges[pixels[..., 0]]
        if self.reading.encoding == POINTS:
            return np.sqrt(
                np.einsum("ijk,ijk->ij", pixels, pixels, dtype=float, casting="same_kind")
            )
        hint = _AS_POINTS * (pixels.dtype.kind == "f" and pixels.shape[2] == 3)
        return one_channel(
            Picture(pixels),
            f"{hint}Other files must hold the range alone: leave colour pictures out.",
        )

    @property
    def factor(self) -> float:
        """See `Meaning.factor`."""
        return self.reading.factor or 1

    def validity(self, stored: Array) -> Array:
        """Also mark as invalid what reaches the encoding's upper limit."""
        valid = super().validity(stored)
        if self.reading.encoding and (limit := ENCODINGS[self.reading.encoding].invalid_from):
            valid &= ~(stored >= np.float32(limit))  # NaN is not declared, so it stays an error
        return valid
