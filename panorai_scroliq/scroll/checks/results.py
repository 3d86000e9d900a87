"""The result of a whole surface: its figures, its faces or vertices, and its verdict."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import getitem
from typing import Any, ClassVar, Self, cast

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from ...core.arrays import AXES
from ...core.errors import InputError, InputTypeError, some
from ...core.findings import Finding, verdict_on
from ...core.metrics import Metric, Scalar, Sums
from ...core.options import Options
from ...core.pairing import Pairing
from ...core.table import Table
from ...mesh.surface import HOW_READ, GridMesh, Mesh, Surface
from ...runs.evaluator import Evaluator, Inputs
from ...runs.results import Outcome, ResultSchema
from ...runs.run import Rows, Run, as_result
from ...runs.samples import SampleRun
from ..declaration import MAX_EXCUSED, MIN_DROP
from .declaration import CHECK, CROSSINGS, ISOMETRY_METRICS, SUPPORT, CheckOptions, interval_of

Details = Mapping[str, tuple[str, str]]
"""The dtype and the meaning of each variable of the faces or vertices."""
PLACES: Details = {
    "xyz": ("f8", "position, in base voxels"),
    "mesh": ("i4", "the mesh's place in mesh_name"),
    "row": ("i4", "row in the mesh's grid, or -1 if it has none"),
    "column": ("i4", "column in the mesh's grid, or -1"),
}
OF_FACES = {
    "face_area": ("f8", "area, in square voxels"),
    "crossing": ("?", "whether it passes through another face"),
    **{kind: ("?", f"whether it passes through {what}") for kind, what in CROSSINGS.items()},
    "excused": ("?", "whether only an overlap mask keeps it from crossing or being doubled"),
    "gap_voxels": ("f8", "distance along the normal to another layer, or NaN beyond max_gap"),
    "doubled": ("?", "whether that is under min_gap"),
    "stretch": ("f4", "of its two singular values, from flat to 3D, the one further from 1"),
    "distorted": ("?", "whether that is known, and over 5% from 1"),
    "face_scale": ("f4", "the root of their product"),
    "face_angle_error_deg": ("f4", "how far the flat sheet's axes are from a right angle on it"),
    "folded": ("?", "whether its normal is over 90° from that of a face beside it"),
    "texture_row": ("i4", "for an OBJ, its cell along v, in a grid as fine as its faces, or -1"),
    "texture_column": ("i4", "the same along u"),
    **PLACES,
}
OF_VERTICES = {
    "vertex_area": ("f8", "a third of the area of its triangles, in square voxels"),
    "inside": ("?", "whether it lies inside the volume"),
    "supported": ("?", "whether a sample within the tolerance is above the threshold"),
    "control": ("f8", "the share of its displaced copies that are supported"),
    **PLACES,
}

CHUNKS_READ = "volume_chunks"
"""The variable that holds, as JSON, the checksum of each chunk that was read of a volume."""
PLACEMENT = "placement"
"""Its key for where the voxels lie, unless they are 2 ** level wide and start at 0."""
ADDRESS = "volume_address_sha256"
BY_MESH = "isometry_by_mesh"
"""The variable that holds, as JSON, the flattening of each mesh."""
MAX_MISSED = 0.1
_OF_DETAILS = {"face", "vertex", "axis", "mesh_name"}


@dataclass(frozen=True, eq=False)
class SurfaceRun(SampleRun):
    """A whole surface as one sample."""

    details: xr.Dataset | None = None
    """Its faces or vertices, which only plots and reviews read. No archive keeps them."""

    identifying, incidental = (CHUNKS_READ,), (ADDRESS,)
    native: ClassVar[Any] = (*SampleRun.native, BY_MESH)

    @cached_property
    def metrics(self) -> list[Metric]:
        """Leave out those that came after a stored run."""
        figures = self.evaluator.figures(self.options)
        return [metric for metric in figures if not metric.unasked or metric.name in self.data]

    @classmethod
    def of(cls, result: xr.Dataset, evaluator: Evaluator) -> Self:
        """Set the details apart."""
        if not isinstance(result, xr.Dataset) or _OF_DETAILS.isdisjoint(result.dims):
            return super().of(result, evaluator)
        run = super().of(result.drop_dims(_OF_DETAILS, errors="ignore"), evaluator)
        others = [n for n, v in result.variables.items() if _OF_DETAILS.isdisjoint(v.dims)]
        return replace(run, details=result.drop_vars(others))

    def to_dataset(self) -> xr.Dataset:
        """Put the details back."""
        data = self.data if self.details is None else self.data.merge(self.details)
        return SampleRun.to_dataset(self.with_data(data))

    @property
    def assigned(self) -> list[str]:
        """Also name those that a user has added to the details."""
        details = map(str, self.details or ())
        known = {*OF_FACES, *OF_VERTICES, *(f"mesh_{metric.name}" for metric in ISOMETRY_METRICS)}
        return super().assigned + [name for name in details if name not in known]

    @classmethod
    def cover(cls, scalar: Scalar, rivals: Sequence[Self]) -> list[bool]:
        """Also give no rank to a surface of which overlap masks excuse much."""
        excused = (run.data.get("excused_area", 0) / run.data.get("area", 1) for run in rivals)
        both = zip(super().cover(scalar, rivals), excused, strict=True)
        return [covers and not np.any(share > MAX_EXCUSED) for covers, share in both]

    def same_reference(self, rows: Rows, other: Self, other_rows: Rows) -> NDArray[np.bool_]:
        """Also require a volume in the same place, and the same chunks where both read."""
        same = super().same_reference(rows, other, other_rows)
        for old, new in (self, other), (other, self):  # a run of 0.1.0 knows only the address
            if CHUNKS_READ not in old.data and "reference_digest" in old.data:
                same |= new.data.attrs.get(ADDRESS) in old.data["reference_digest"].values
        both = self._chunks_read(rows), other._chunks_read(other_rows)
        for row, (ours, theirs) in enumerate(zip(*both, strict=True)):
            shared = ours.keys() & theirs.keys() | {PLACEMENT}
            same[row] &= all(ours.get(key) == theirs.get(key) for key in shared)
        return same

    def _chunks_read(self, rows: Rows) -> list[dict[str, Any]]:
        if CHUNKS_READ not in self.data:
            return [{}] * len(rows)
        return list(map(json.loads, self.values(CHUNKS_READ, rows)))


def checked_surface(surface: Any) -> Surface:
    """Refuse anything but a surface."""
    if not isinstance(surface, Surface):
        raise InputTypeError(f"The surface is {surface!r:.80}. Read it with ps.read_surface.")
    return surface


def surface_digest(
    inputs: Inputs, surface: Any, side: str, tolerate: bool, _: Any = None
) -> xr.DataArray:
    """Return the SHA-256 of a surface."""
    return xr.DataArray(np.array(checked_surface(surface).sha256, object))


def in_grid(mesh: Mesh, number: int, vertices: Any) -> dict[str, Any]:
    """Return the mesh, the row and the column of some vertices."""
    row = column = np.full(len(vertices), -1)
    if isinstance(mesh, GridMesh):
        row, column = np.divmod(vertices, mesh.xyz.shape[1])
        row, column = row + mesh.padding.top, column + mesh.padding.left
    return {"mesh": np.full(len(row), number), "row": row, "column": column}


def surface_result(
    evaluator: Evaluator,
    options: Options,
    surface: Surface,
    figures: Delayed,
    blocks: Sequence[tuple[int, Delayed]],
    details: Details,
    **further: xr.Variable,
) -> xr.Dataset:
    """Label lazy figures, and blocks of the faces' or vertices' details with their lengths."""
    layout = ResultSchema(evaluator, options, evaluator.figures(options), evaluator.statistics)
    outcome = da.from_delayed(dask.delayed(_outcome)(figures), (), meta=np.empty((), object))
    result, variables = layout.from_outcomes(outcome, Pairing({}, {}, {})), {}
    for name, (dtype, long_name) in details.items():
        own = (3,) if name == "xyz" else ()
        parts = [
            da.from_delayed(dask.delayed(getitem)(block, name), (length, *own), dtype)
            for length, block in blocks
        ]
        dims = ("face" if evaluator is CHECK else "vertex", "axis")[: 1 + len(own)]
        variables[name] = xr.Variable(dims, da.concatenate(parts), {"long_name": long_name})
    coords = {"axis": list(AXES), "mesh_name": surface.names}
    result.attrs |= {"prediction_sha256": surface.sha256, "volume_root": surface.volume_root}
    for name in HOW_READ:
        if surface.reading.get(name) is not None:
            result.attrs[f"surface_{name}"] = surface.reading[name]
    return as_result(result.assign(variables | further).assign_coords(coords), evaluator)


def _outcome(figures: Sums) -> Any:
    if not figures["area"]:
        raise InputError("No face of the surface has an area. Check how it was exported.")
    return np.array(Outcome(figures), object)


def _figures(run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metrics of the one surface, and the statistics that decide its verdict."""
    names = [one.name for one in run.scalars], [s.name for s in run.evaluator.statistics]
    found = run.select([*names[0], *names[1]]).data.compute()
    # A stored run lacks those that came after it.
    metrics, sums = ({name: found[name].item() for name in own if name in found} for own in names)
    counts = {m.name: round(metrics[m.name]) for m in run.metrics if m.is_count}
    return metrics | counts, sums


def check_findings(run: Run) -> list[Finding]:
    """Judge a surface's own checks: no face may cross or be doubled."""
    (figures, sums), faults, notes = _figures(run), [], []
    if sums["crossing_count"]:
        own, others = sums.get("self_crossing_count"), sums.get("between_crossing_count")
        apart = "" if own is None else f": {own:,} within one mesh, and {others:,} between meshes"
        faults.append(f"{sums['crossing_count']:,} face(s) pass through another{apart}.")
    if sums["doubled_area"]:
        faults.append(f"{100 * sums['doubled_area'] / sums['area']:.3g}% of the area is doubled.")
    if sums.get("between_crossing_count"):
        notes.append(
            "Intended overlap is not among those: neither masked faces, nor ends that were joined "
            "as one sheet. --review lists each by mesh, row and column."
        )
    if excused := sums.get("excused_area", 0) / sums["area"]:
        figures["excused_area_share"] = excused
        notes.append(
            f"Overlap masks excuse {100 * excused:.3g}% of the area, which counts as sound."
        )
    least = cast(CheckOptions, run.options).min_isometric
    if least and (share := sums["isometric_area"] / sums["area"]) < least - 1e-12:
        faults.append(f"{100 * share:.4g}% of the area is isometric, under {100 * least:g}%.")
    verdict, reason = verdict_on(" ".join(faults), "", "No face crosses or is doubled.")
    return [
        Finding(
            "check", verdict, figures, reason, [*notes, *_not_measured(run), *CHECK.limitations]
        )
    ]


def meshes_of(run: Run) -> dict[str, dict[str, Any]]:
    """Return the flattening of each mesh, if the run has it."""
    text = run.data[BY_MESH].values.item() if BY_MESH in run.data else None
    return json.loads(text) if isinstance(text, str) and text else {}


def _not_measured(run: Run) -> list[str]:
    names = defaultdict(list)
    for name, row in meshes_of(run).items():
        names[row["not_measured"]].append(name)
    return [f"No isometry for {some(own, 3)}: {why}." for why, own in names.items() if why]


def mesh_tables(run: Run, count: int) -> list[Table]:
    """List the least isometric meshes, if there are several, and some have a flattening."""
    meshes, names = meshes_of(run), [metric.name for metric in ISOMETRY_METRICS]
    rows: list[list[Any]] = [[mesh, *(row[name] for name in names)] for mesh, row in meshes.items()]
    if len(rows) < 2 or all(row[-1] is None for row in rows):
        return []
    rows.sort(key=lambda row: (row[1] is None, row[1] or 0, -(row[3] or 0)))
    more = [f"`scroll check --json` lists all {len(rows):,} meshes."] * (len(rows) > count)
    return [Table(["mesh", *names], rows[:count], "Flattening, the worst mesh first", more)]


def support_findings(run: Run) -> list[Finding]:
    """Judge the support: it must exceed what chance gets, and no sheets may be left out."""
    figures, sums = _figures(run)
    drop = (sums["supported_area"] - sums["control_area"]) / sums["area"]
    failed = f"The share less the control's is {drop:.3f}: the volume does not tell it from chance."
    passed = f"The share exceeds the control's by at least {MIN_DROP:g}."
    missed = undecided = ""
    notes = list(SUPPORT.limitations)
    if "explained_share" in figures:
        said = (
            "It explains {explained_share:.0%} of the sheet between its layers (by chance "
            "{explained_control:.0%}), and {missed_share:.0%} lies in sheets that it does not touch"
        ).format(**figures)
        low, high = interval_of("missed_sheet", sums)
        if np.isnan(low):
            notes.insert(
                0, "Its layers enclose next to no sheet, so missed sheets were not judged."
            )
        elif low > MAX_MISSED:
            missed = f"The surface leaves out sheets, or strays from them. {said}."
        elif high > MAX_MISSED:
            undecided = f"{said}, which may be over {MAX_MISSED:.0%}. Raise --explained-samples."
        else:
            notes.insert(0, f"{said}. Nothing beyond its outer layers and edges was examined.")
    failed = f"{failed} {missed}".strip() if drop < MIN_DROP else missed
    verdict, reason = verdict_on(failed, undecided, passed)
    return [Finding("support", verdict, figures, reason, notes)]
