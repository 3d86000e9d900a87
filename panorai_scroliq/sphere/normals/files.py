"""What the pixels of a file mean as normals. Commands import this, so it stays light."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from ...core.errors import InputError, SampleError
from ...core.options import text
from ...io.pictures.picture import Header
from ..panoramas.files.meaning import Array, Meaning
from ..panoramas.files.reading import Encoding, PanoramaReading


@dataclass(frozen=True, kw_only=True)
class NormalReading(PanoramaReading):
    """What is declared about files of normals."""

    encodings: ClassVar = {
        "rgb": Encoding("uint8", 1 / 127.5, None),
        "rgb16": Encoding("uint16", 1 / 32767.5, None),
        "rgb01": Encoding("float", 2, None),
        "stanford2d3d": Encoding("uint8", 1 / 127.5, 128),
        "structured3d": Encoding("uint8", 1 / 128, None),
    }
    encoded_units: ClassVar = None

    encoding: str | None = None
    """How colours hold -1 to 1: rgb (v / 127.5 - 1), rgb16, rgb01, stanford2d3d or structured3d."""
    axes: str | None = None
    """Which stored channel (x, y, z) each of right, up and ahead is, as in x,-z,y."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("axes", _axes)

    @property
    def invalid_values(self) -> tuple[float, ...]:
        """Add Structured3D's void, which is mid-grey however that was rounded."""
        greys = (127, 128) if self.encoding == "structured3d" and self.rules > 1 else ()
        return (*super().invalid_values, *greys)


def _axes(name: str, given: Any) -> str:
    words = re.split(r"[\s,;]+", text(name, given).strip().lower().replace("+", ""))
    if sorted(word.removeprefix("-") for word in words) != list("xyz"):
        raise InputError(f"axes is {given!r:.40}. Name x, y and z once each, as in 'x,-z,y'.")
    return ",".join(words)


class Normals(Meaning):
    """Vectors of any length, in float64."""

    has_channels = True
    rolls = False
    layers = ("normal", "normals", "N", "XYZ", "RGB")

    def validate_header(self, header: Header) -> Header:
        """Refuse numbers whose encoding is not declared, or is another."""
        encoding = self.reading.encoding
        found = "float" if header.dtype.kind == "f" else header.dtype.name
        if found != (self.reading.encodings[encoding].stored if encoding else "float"):
            raise SampleError(
                f"holds {found}, and its encoding is {encoding or 'never guessed'}. Integers need "
                f"one that fits ({', '.join(self.reading.encodings)}), and floats none or rgb01."
            )
        return Header(header.height, header.width, header.channels, np.dtype("f8"))

    def values(self, stored: Array) -> Array:
        """Decode the numbers, and put the axes in our order."""
        values, axes = super().values(stored), cast(NormalReading, self.reading).axes
        if self.reading.encoding:
            values -= 1
            if values.size:  # a rounded zero and black are voids, and not directions
                values[(abs(values) < 0.005).all(axis=-1) | (values == -1).all(axis=-1)] = 0
        if not (axes and values.size):
            return values
        if values.shape[-1] != 3:
            raise SampleError("has not the three channels that axes needs. Leave that out.")
        words = axes.split(",")
        signs = [-1 if word.startswith("-") else 1 for word in words]
        return values[..., ["xyz".index(word[-1]) for word in words]] * signs
