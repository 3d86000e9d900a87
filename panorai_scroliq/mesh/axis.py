"""The scroll's axis: one direction, one centre line and one sense of winding for a whole fit."""

from dataclasses import dataclass, field

import numpy as np

from ..core.metrics import Floats


def frame_about(direction: Floats) -> Floats:
    """Return the rows east, north and ``direction``, a right-handed frame. For z it is x, y, z."""
    east = np.eye(3)[(np.abs(direction).argmax() + 1) % 3]
    east = east - direction * (east @ direction)
    east /= np.linalg.norm(east)
    return np.array([east, np.cross(direction, east), direction])


@dataclass(frozen=True, eq=False)
class ScrollAxis:
    """The line about which a fit is wound. It may bend with the height."""

    frame: Floats = field(default_factory=lambda: np.eye(3))
    """Unit rows: where ``turns`` is 0, a quarter turn anticlockwise from there, and `direction`."""
    line: Floats = field(default_factory=lambda: np.zeros((1, 3)))
    """Points of the centre line in that frame, by rising height. Beyond them it runs straight."""
    sense: int = 0
    """1 if the windings' positions grow anticlockwise about `direction`, as from x to y about z,
    -1 if clockwise, and 0 if that is not known."""
    is_known: bool = False
    """If not, the line only lies beside the surface, so that ``turns`` runs along the surface and
    the radius across it."""

    @property
    def direction(self) -> Floats:
        """The unit vector along which the height is measured."""
        return self.frame[2]

    def centre(self, height: Floats) -> Floats:
        """Return the points of the centre line at some heights, in XYZ."""
        return np.stack([*self._centre_in_frame(height), height], axis=-1) @ self.frame

    def cylindrical(self, xyz: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the radius, the turns and the height of points over (..., 3).

        The turns are in [0, 1). They grow as the windings' positions do, or else anticlockwise.
        """
        east, north, height = (np.einsum("...i,i->...", xyz, row) for row in self.frame)
        centre = self._centre_in_frame(height)
        east, north = east - centre[0], north - centre[1]
        turns = (self.sense or 1) * np.arctan2(north, east) / (2 * np.pi)
        return np.hypot(east, north), turns % 1 % 1, height  # -1e-20 % 1 is 1

    def _centre_in_frame(self, height: Floats) -> list[Floats]:
        return [np.interp(height, self.line[:, 2], self.line[:, i]) for i in (0, 1)]
