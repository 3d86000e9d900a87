"""How files of poses and of features are read. Commands import this, so it stays light."""

import dataclasses
from typing import Any, Literal, get_args

from ..core.errors import InputError
from ..core.options import Choices, choice
from ..sphere.grid import Grid
from ..sphere.poses.declaration import Convention
from .listing import compile_pattern

PoseFormat = Literal["tum", "colmap", "csv", "npz"]
QuaternionOrder = Literal["wxyz", "xyzw"]
Coordinates = Literal["bearings", "lonlat", "pixels"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Declared(Choices):
    _noun = "way of reading"

    def _choose(self, **literals: Any) -> None:
        for name, literal in literals.items():
            choice(name, getattr(self, name), (None, *get_args(literal)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PoseReading(_Declared):
    """What is declared about a file of poses."""

    always_written = ("format", "convention", "quaternion_order")

    format: PoseFormat | None = None
    """The file's format, where neither its name nor its header tells."""
    convention: Convention | None = None
    """What the poses of a CSV or npz file map from and to."""
    quaternion_order: QuaternionOrder | None = None
    """The order of the numbers in an npz array named quaternion."""

    def __post_init__(self) -> None:
        self._choose(format=PoseFormat, convention=Convention, quaternion_order=QuaternionOrder)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureReading(_Declared):
    """What is declared about files of features."""

    always_written = ("coordinates", "shape", "lat_range", "pattern")

    coordinates: Coordinates | None = None
    """Which columns give the directions, where a file has several kinds."""
    shape: tuple[int, int] | None = None
    """The height and width of the panoramas, for features that are given as pixels."""
    lat_range: tuple[float, float] | None = None
    """For pixels of a band: its north and south edges in degrees, if not 90 and -90."""
    pattern: str | None = None
    """A regular expression that selects files by their path. Its groups make the label."""

    def __post_init__(self) -> None:
        self._choose(coordinates=Coordinates)
        if self.pattern is not None:
            compile_pattern(self.pattern)
        if self.shape is not None:
            grid = Grid.band(self.shape, (90, -90) if self.lat_range is None else self.lat_range)
            self._set(shape=grid.shape, lat_range=(grid.north, grid.south))
            self._set(coordinates=self.coordinates or "pixels")
        if (self.coordinates == "pixels") != (self.shape is not None) or (
            self.lat_range is not None and self.shape is None
        ):
            raise InputError(
                "Pixels need the panoramas' shape (H, W), and shape and lat_range apply to pixels "
                "alone. Give the shape, or leave them out."
            )


VECTOR_READINGS: dict[str, type[Choices]] = {"feature": FeatureReading, "pose": PoseReading}
