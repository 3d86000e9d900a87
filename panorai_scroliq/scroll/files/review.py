"""A folder for VC3D: where the faults are, and copies of the faulty meshes with their figures."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices
from ...core.table import csv_cell
from ...io.paths.files import is_url, new_file, require_new
from ...mesh.files.stamps import LEVEL_KEY, SPACE_KEY
from ...mesh.files.surfaces import MeshLoader
from ...mesh.surface import Surface
from .points import VERSION_KEY

CLUSTER_VOXELS = 64
MAX_POINTS = 1000
"""For each kind of fault. The CSV file has them all."""
_COLORS = ([1, 0.2, 0.1], [1, 0.7, 0], [0.8, 0.2, 1], [0, 0.7, 1], [0.1, 0.9, 0.4], [1, 1, 1])
Faults = Mapping[str, tuple[Bools, Floats | int]]


@dataclass(frozen=True)
class Review:
    """Faults at the faces, vertices or targets of a result, each with ``xyz`` and its mesh."""

    xyz: Floats
    mesh: Indices
    """Its place among the surface's meshes, or -1."""
    row: Indices
    column: Indices
    faults: Faults
    """For each kind: where it is, and how bad. Of equally bad clusters the larger comes first."""
    channels: Mapping[str, tuple[Floats | Bools, np.ufunc]]
    """For each further image: the values, and which of several at one vertex counts."""

    @classmethod
    def of_check(cls, faces: xr.Dataset) -> "Review":
        """Take the faces of `surface_checks`."""
        gap, crossing = faces["gap_voxels"].values, faces["crossing"].values
        faults: Faults = {
            "crossing": (faces["between_crossing"].values, 1),
            "doubled": (faces["doubled"].values, -gap),
            "self_crossing": (faces["self_crossing"].values, 1),
            "excused": (faces["excused"].values, 1),
        }
        channels = {"gap": (gap, np.fmin), "crossing": (crossing, np.fmax)}
        return cls(*_places(faces), faults, channels)._with_flattening(faces)

    def _with_flattening(self, faces: xr.Dataset) -> "Review":
        """A third of a good wrap is distorted, so only the worst face of each cube is a fault."""
        stretch, folded = faces["stretch"].values, faces["folded"].values
        distortion, rows = abs(stretch - 1), np.flatnonzero(faces["distorted"].values)
        cubes = [self.mesh[rows], *(self.xyz[rows] // CLUSTER_VOXELS).T]
        worst = np.zeros(len(stretch), bool)
        worst[pd.Series(distortion[rows], rows).groupby(cubes, sort=False).idxmax()] = True
        images = {"stretch": stretch, "distortion": distortion, "folded": folded}
        images["angle_error"] = faces["face_angle_error_deg"].values
        faults: Faults = {**self.faults, "folded": (folded, 1), "distorted": (worst, distortion)}
        channels = {name: (values, np.fmax) for name, values in images.items()}
        return replace(self, faults=faults, channels={**self.channels, **channels})

    @classmethod
    def of_support(cls, vertices: xr.Dataset) -> "Review":
        """Take the vertices of `volume_support`."""
        supported, inside = vertices["supported"].values, vertices["inside"].values
        faults = {"unsupported": (~supported & inside, 1), "outside": (~supported & ~inside, 1)}
        return cls(*_places(vertices), faults, {"supported": (supported, np.fmax)})

    @classmethod
    def of_targets(cls, result: xr.Dataset, surface: Surface) -> "Review":
        """Take the targets of `judge_fit`."""
        error = result["error_voxels"].values
        faults = {
            "residuals": (~result["within_tolerance"].values, np.nan_to_num(error, nan=np.inf))
        }
        kinds = {"sheets": "wraps_off", "layers": "extra_layers", "doubled": "doubled"}
        for kind, name in (kinds | {"windings": "winding_offset"}).items():
            if name in result:
                faults[kind] = abs(result[name].values) > 0, abs(result[name].values)
        if "separation_voxels" in result.variables:
            apart = result["separation_voxels"].values
            faults["separation"] = apart < result.attrs["min_distance"], -apart
        mesh = pd.Index(surface.names).get_indexer(result["mesh"].values.astype(object))
        row, column = (np.nan_to_num(result[n].values, nan=-1).round() for n in ("row", "column"))
        place = result["reference_xyz"].values, mesh, row.astype(int), column.astype(int)
        return cls(*place, faults, {"residual": (error, np.fmax)})

    def write(self, folder: Path, surface: Surface) -> None:
        """Write ``faults.json``, ``faults.csv`` and ``meshes/``, in one step."""
        level, names = surface.reading["level"] or 0, np.array([*map(csv_cell, surface.names), ""])
        with new_file(folder) as draft:
            draft.mkdir()
            frames = {kind: self._worst_first(kind) for kind in self.faults}
            collections = _as_point_collections(frames, level)
            stamp = {k: f"{v}@L{level}" if k == SPACE_KEY else v for k, v in surface.stamp.items()}
            document = {VERSION_KEY: "1", **stamp, LEVEL_KEY: level, "collections": collections}
            (draft / "faults.json").write_text(json.dumps(document), "utf-8")
            table = pd.concat(frames, names=["fault"]).reset_index(0)
            for number in set(table["mesh"].unique()) - {-1}:
                self._copy_mesh(surface, number, draft / "meshes")
            table[["x", "y", "z"]] /= 2**level
            table = table.assign(mesh=names[table["mesh"]], badness=abs(table["badness"]))
            table.rename(columns={"badness": "figure"}).to_csv(draft / "faults.csv", index=False)

    def _worst_first(self, kind: str) -> pd.DataFrame:
        where, badness = self.faults[kind]
        columns = {name: getattr(self, name)[where] for name in ("mesh", "row", "column")}
        columns |= dict(zip("xyz", self.xyz[where].T, strict=True))
        frame = pd.DataFrame(columns).assign(badness=np.broadcast_to(badness, len(where))[where])
        return frame.sort_values("badness", ascending=False, kind="stable")

    def _copy_mesh(self, surface: Surface, number: int, folder: Path) -> None:
        loader = surface.meshes[number].load
        if not isinstance(loader, MeshLoader) or not (grid := loader.read()[1]):
            return
        (folder := folder / loader.files.name).mkdir(parents=True)
        for name, content in loader.files.read().items():
            (folder / name).write_bytes(content)
        own, shape = np.flatnonzero(self.mesh == number), grid.xyz.shape[:2]
        at = self.row[own], self.column[own].clip(0, shape[1] - 1)  # a bridge lies beside it
        for name, (values, keep) in self.channels.items():
            keep.at(image := np.full(shape, np.nan, np.float32), at, values[own].astype(np.float32))
            tifffile.imwrite(folder / f"{name}.tif", image)


def _places(details: xr.Dataset) -> tuple[Floats, Indices, Indices, Indices]:
    xyz, mesh, row, column = (details[name].values for name in ("xyz", "mesh", "row", "column"))
    return xyz, mesh, row, column


def _as_point_collections(frames: Mapping[str, pd.DataFrame], level: int) -> dict[str, Any]:
    """Keep the worst place of each cube. VC3D numbers points across all collections."""
    collections: dict[str, Any] = {}
    first = 1
    for (kind, frame), color in zip(frames.items(), _COLORS, strict=False):
        cubes = frame.groupby([frame[axis] // CLUSTER_VOXELS for axis in "xyz"], sort=False)
        worst = frame.assign(count=cubes["x"].transform("size")).loc[cubes.head(1).index]
        worst = worst.sort_values(["badness", "count"], ascending=False)[:MAX_POINTS]
        places = enumerate((worst[["x", "y", "z"]].to_numpy() / 2**level).tolist(), first)
        if points := {str(i): {"p": p, "wind_a": None, "creation_time": i} for i, p in places}:
            about = {"name": kind, "color": color, "metadata": {"winding_is_absolute": False}}
            collections[str(len(collections) + 1)] = about | {"points": points}
            first += len(points)
    return collections


def review_folder(given: str | None, *inputs: str) -> Path | None:
    """Refuse a place that is taken or among the meshes, before any work is spent."""
    if given is None:
        return None
    folder = Path(given).expanduser().resolve()
    if is_url(given) or any(folder.is_relative_to(Path(p).expanduser().resolve()) for p in inputs):
        raise InputError(
            f"--review {given} is a URL or lies among the meshes. Name a folder beside them."
        )
    require_new(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder
