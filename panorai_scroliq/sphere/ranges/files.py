"""What the pixels of a file mean as range."""

import numpy as np

from ...core.errors import SampleError
from ...io.pictures.picture import Header, Picture
from ..panoramas.files.meaning import Array, Meaning, one_channel, without_palette
from ..panoramas.files.reading import ENCODINGS


class Range(Meaning):
    """Distances: ``stored * scale`` in float64."""

    def validate_header(self, header: Header) -> Header:
        """Refuse colour pictures, and numbers whose scale is not declared."""
        dtype, encoding = header.dtype, self.reading.encoding
        if dtype.itemsize == 1 and header.channels >= 3 and self.reading.scale is None:
            raise SampleError(
                "is an 8-bit colour picture, not range. Use the 16-bit or float file that it "
                "shows; a pattern or a glob leaves out the pictures beside it. If its channels "
                "are equal and hold range, give their scale."
            )
        if dtype.kind != "f" and self.reading.factor is None:
            raise SampleError(
                f"holds integers ({dtype}), whose scale is never guessed. Give an encoding "
                f"({', '.join(ENCODINGS)}), or a scale such as 0.001 for millimetres."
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
        """Take the one channel."""
        picture = Picture(without_palette(picture))
        return one_channel(picture, "Save the range alone, and leave colour pictures out.")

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
