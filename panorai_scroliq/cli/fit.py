"""The flags and the output that the scroll commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from ..core.findings import Finding, findings_table
from ..core.table import Table
from .shared import PATHS, Names, Output, tell

if TYPE_CHECKING:
    from ..mesh.surface import Surface

Allow = Annotated[Names, Parameter(help="Exit 0 although this evidence, or all, is undecided.")]
ReviewFolder = Annotated[
    str | None, Parameter(help="A new folder for VC3D, with the faults and the faulty meshes.")
]
Validity = Annotated[
    Literal["tifxyz", "vc3d", "spiral"],
    Parameter(
        help="Which vertices of a mesh are invalid. tifxyz: z is at most 0, or the mask is under "
        "255. vc3d: the same, and a mask that does not fit is skipped. "
        "spiral: all three are -1, or the mask is 0."
    ),
]


@Parameter(name="*", group="Fit")
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    """A fitter's meshes."""

    surface: Annotated[list[str], PATHS]
    """A spiral fit's folder, tifxyz folders, OBJ or PLY files, or folders of them."""
    volume_root: str
    """The scan that the meshes lie in, spelled as in the spec."""
    level: int | None = None
    """The pyramid level of the meshes' coordinates, if they have no stamp. 0 is base voxels."""
    validity: Validity = "tifxyz"
    umbilicus: str | None = None
    """The fitter's umbilicus.json, which states the scroll's centre line. Else it is estimated."""
    axis: Literal["x", "y", "z"] | None = None
    """The direction of the scroll's axis. Else it is estimated from the whole fit."""
    shared_windings: bool = False
    """Take the values of winding.tif as the scroll's own numbers, and not as each mesh's count."""

    def read(self) -> "Surface":
        """Read the meshes."""
        from ..mesh.files.surfaces import read_surface

        return read_surface(
            self.surface,
            volume_root=self.volume_root,
            level=self.level,
            validity=self.validity,
            umbilicus=self.umbilicus,
            axis=self.axis,
            shared_windings=self.shared_windings,
        )


@Parameter(name="*", group="Fit")
@dataclass(frozen=True, kw_only=True)
class MeshFlags(FitFlags):
    """Meshes that are judged without a spec, and so need name no scan."""

    volume_root: str = "undeclared"
    """The scan that the meshes lie in."""


def show(
    finding: Finding,
    output: Output,
    allow: Sequence[str] | None = None,
    signature: str = "",
    before: Sequence[Table] = (),
    **more: Any,
) -> int:
    """Print one finding with the signature of its run, if any, and return the exit code.

    The tables ``before`` it are left out of CSV, and JSON has ``more`` in their place.
    """
    from ..scroll.judging.verdict import named_evidence

    allowed = named_evidence("--allow", allow or ())
    table = findings_table([finding], flat=output.format == "csv")
    document: dict[str, Any] = {finding.name: finding.to_dict(), **more}
    if signature:
        table, document["signature"] = replace(table, signatures={"": signature}), signature
    output.show([table] if output.format == "csv" else [*before, table], document)
    if not_shown := finding.verdict == "undecided" and finding.name not in allowed:
        tell(f"NOT SHOWN: {finding.name}. To accept that, give --allow {finding.name}.")
    return int(finding.passed is False or not_shown)
