"""What several scroll commands share: their flags, and how they print findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from ...core.options import number
from ...scroll.declaration import CONTROL_DRAWS, MIN_DROP, SurfaceOptions
from ...scroll.findings import Finding, findings_table
from ..shared import Output

if TYPE_CHECKING:
    from ...mesh.surface import Surface

MIN_DISTANCE = 2.0

Several = Annotated[list[str], Parameter(consume_multiple=True)]
MaybeSeveral = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Validity = Annotated[
    Literal["tifxyz", "vc3d"],
    Parameter(
        help="Which vertices of a mesh are invalid. tifxyz: all three are -1, or the mask is 0. "
        "vc3d: z is at most 0, or the mask is under 255."
    ),
]


@Parameter(name="*", group="Fit")
@dataclass(frozen=True, kw_only=True)
class Fit:
    """A fitter's meshes."""

    surface: Several
    """A spiral fit's folder, tifxyz folders, OBJ files, or folders of them."""
    volume_root: str
    """The scan that the meshes lie in, spelled as in the spec."""
    level: int
    """The pyramid level of the meshes' coordinates; 0 is base resolution."""
    validity: Validity = "tifxyz"

    def read(self) -> "Surface":
        """Read the meshes."""
        from ...io.meshes.surfaces import read_surface

        return read_surface(
            self.surface, volume_root=self.volume_root, level=self.level, validity=self.validity
        )


@Parameter(name="*", group="Displaced control")
@dataclass(frozen=True, kw_only=True)
class Control:
    """How the control is drawn, and what it must show."""

    distance: float | None = None
    """How far to displace, in voxels, if not four tolerances."""
    draws: int = CONTROL_DRAWS
    """How many displacements to average."""
    seed: int = 0
    """The seed of the displacements."""
    min_drop: float = MIN_DROP
    """Exit 1 if the rate exceeds the control's by less than this."""

    def options(self) -> SurfaceOptions:
        """Check the flags."""
        number("--min-drop", self.min_drop, 0, 1)
        return SurfaceOptions(
            control_distance=self.distance, control_draws=self.draws, control_seed=self.seed
        )


def show(findings: Sequence[Finding], output: Output) -> int:
    """Print findings, and return the exit code."""
    document = {f.name: {**f.figures, "passed": f.passed, "notes": f.notes} for f in findings}
    output.show([findings_table(findings, flat=output.format == "csv")], document)
    return int(any(finding.passed is False for finding in findings))
