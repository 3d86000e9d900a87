"""What the report shows of a surface: a cut through it, and its sheets unrolled."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.metrics import Floats
from ...core.table import Table, element
from ...mesh.files.surfaces import reopen_surface
from ...mesh.surface import Surface
from ...report.inputs import WithInputs, same_figures
from ...report.plots.style import BLUE, Panel, drawing
from ...report.views import Views
from ...runs.digests import side_digests
from ...runs.run import Run, Runs
from ..checks.declaration import CheckOptions
from ..checks.faces import surface_checks
from ..checks.results import SurfaceRun, checked_surface, mesh_tables
from ..checks.volumes import address_digest
from ..declaration import EXAMINED_CELLS
from ..judging.scorecard import scorecard, scorecard_table
from .cuts import Sheets, cut
from .marks import BEYOND, UNDECIDED, fault_words, faults_in, kinds_of
from .rates import examined, rate_by
from .unrolling import MOST_WITH_ROWS, unrolled, unrolled_height
from .views import TargetViews

_MOST_TARGETS = 10**6
_DEPTH = 10
_SHEETS_CLOSE_UP = 30
_MOST_PLACES = 5000


class _Pictures(Views):
    """The pictures of whatever scored a surface."""

    pictured, needs_reference = True, False
    pictures_heading = "The surface"

    def reader(self, run: Run, reference: str | None) -> Callable[[str], WithInputs]:
        """Read meshes as the run did, and take the reference if that is a volume."""
        attrs, volume = run.data.attrs, [reference] if "reference_digest" in run.data else []

        def read(path: str) -> WithInputs:
            found = WithInputs(run, [reopen_surface(path, attrs), *volume])
            _require_scored(found)
            return found

        return read

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterator[str]:
        """See `Views.pictures`."""
        for model, one in shown.items():
            _require_scored(one)
            if len(shown) > 1:
                yield element("h4", model)
            for panel in self.panels(one):
                try:
                    kind = "surface wide" if panel.width > 8 else "surface"
                    yield f'<div class="{kind}">{panel.html()}</div>'
                except InputError as error:  # meshes without a grid, or without a height
                    yield element("p", f"Not drawn: {str(error).partition('. ')[0]}.", "note")

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Plot one run's surface."""
        raise NotImplementedError


class FitViews(_Pictures, TargetViews):
    """Held-out targets on the fit."""

    def scorecard(self, run: Run) -> Table:
        """Give each figure beside its interval and chance."""
        return scorecard_table(scorecard(run))

    def places(self, run: Run) -> Iterator[Panel]:
        """Plot where the fit is told from chance and what was examined, before the residuals."""
        data = run.data
        if {"control_within_tolerance", "reference_xyz", "winding"} <= {*data}:
            caption = (
                "The fit is told from chance where a dot stands well above its bar. Over each band "
                "is its number of targets."
            )
            for by in ("winding", "z") if data["winding"].notnull().any() else ("z",):
                yield Panel(caption, drawing(rate_by, run, by))
        if EXAMINED_CELLS in data.attrs:
            caption = "Where no held-out pair spans a cell, all its windings could slip unseen."
            yield Panel(caption, drawing(examined, run), 5)
        yield from super().places(run)

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Mark the targets, with the fit's own faults."""
        step = one.run.data.sizes["target"] // _MOST_TARGETS + 1
        targets = one.run.data.isel(target=slice(None, None, step)).compute()
        thinned = f" One target in {step:,} is marked." if step > 1 else ""
        surface = one.sides[0]
        faces = surface_checks(surface, max_gap=CheckOptions.min_gap).compute()  # no gap is shown
        caption = f"Where the fit crosses or doubles itself, and how its targets fared.{thinned}"
        yield from _faults_unrolled(caption, faces, targets)
        kinds, xyz = kinds_of(targets), targets["reference_xyz"].values
        off = np.nan_to_num(targets.get("wraps_off", 0)).clip(0, 10).astype(int)
        places = {
            "windings are miscounted": xyz.repeat(off, axis=0),
            **_faulty_places(faces),
            "targets are beyond the tolerance": xyz[kinds[BEYOND]],
            "pairs are undecided": xyz[kinds[UNDECIDED]],
            "targets lie": xyz,
        }
        yield from _cuts(surface, places, targets=targets, checks=faces)


class WholeSurfaceViews(_Pictures):
    """A surface that is judged without targets, and so is one sample."""

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Leave out how the samples differ."""
        return iter(())

    def worst(self, run: Run, count: int, by: str | None) -> list[Table]:
        """List the meshes, in place of the one sample."""
        return mesh_tables(run, count)

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Measure the faces or the vertices again, unless the result still has them."""
        evaluator, found = one.run.evaluator, cast(SurfaceRun, one.run).details
        if found is None:
            sides, options = one.sides[: len(evaluator.inputs.sides)], one.run.options.keywords()
            found = evaluator.score(*sides, on_error="raise", **options).compute()
            if not same_figures(one.run, found).all():  # a large volume is not hashed whole
                raise InputError(
                    f"The volume has changed since {one.subject} read it. Score again."
                )
        if "crossing" in (found := found.compute()):
            yield from _faults_unrolled("Where the surface crosses or doubles itself.", found)
            draw, meshes = drawing(unrolled, found, "gap_voxels"), found.sizes["mesh_name"]
            yield Panel("The gap to the next layer.", draw, unrolled_height(meshes), 11)
            caption = "Where lengths are over 5% from the flat sheet's. Paler means fewer faces."
            yield Panel(
                caption, drawing(unrolled, found, "flattening"), unrolled_height(meshes), 11
            )
        else:
            yield from _faults_unrolled("Where the volume does not support the surface.", found)
        places = _faulty_places(found) | {"of the surface lies": found["xyz"].values}
        yield from _cuts(one.sides[0], places, checks=found)


def _faults_unrolled(
    caption: str, found: xr.Dataset, targets: xr.Dataset | None = None
) -> Iterator[Panel]:
    """Show in which meshes the faults lie and, where that hides it, at which rows."""
    meshes, caption = found.sizes["mesh_name"], f"{caption} A paler colour means less of a fault."
    yield Panel(caption, drawing(unrolled, found, targets=targets), unrolled_height(meshes), 11)
    if meshes > MOST_WITH_ROWS and (found["row"] >= 0).any():
        draw = drawing(unrolled, found, targets=targets, overlaid=True)
        yield Panel("The same by rows, which in a spiral fit run along z.", draw, 5, 11)


def _faulty_places(found: xr.Dataset) -> dict[str, Floats]:
    """Return where each fault is, the gravest first."""
    items, xyz = "faces" if "face" in found.dims else "vertices", found["xyz"].values
    return {
        f"{items} are {fault_words(name)}": xyz[own]
        for name, own in reversed(faults_in(found).items())
    }


def _cuts(surface: Surface, places: Mapping[str, Floats], **marked: Any) -> Iterator[Panel]:
    """Cut where the first kind of place that there is lies densest, and go close if need be."""
    where, xyz = next((words, own) for words, own in places.items() if len(own))
    xyz = xyz[:: len(xyz) // _MOST_PLACES + 1]
    xyz = _densest(xyz, xyz[:, 2:], _DEPTH)[1]
    z = _height_of_a_sheet(surface, np.sort(xyz[:, 2])[len(xyz) // 2])
    sheets = Sheets.at(surface, z)
    size = sheets.box[1] - sheets.box[0]
    spacing = size.prod() / max(np.linalg.norm(np.diff(sheets.lines, axis=1), axis=2).sum(), 1)
    width, caption = _SHEETS_CLOSE_UP * spacing / 2, f"A cut at the height where most {where}."
    whole = drawing(cut, surface, z, depth=_DEPTH, **marked)
    if 3 * width > size.max():
        yield Panel(caption, whole, 7.5, 8)
        return
    middle = _densest(xyz, xyz[:, :2], width / 3)[0][:2]

    def framed(ax: Axes) -> None:
        whole(ax)
        look: Any = {"fill": False, "color": BLUE, "linewidth": 2, "zorder": 5}
        ax.add_patch(Rectangle(middle - width / 2, width, width, **look))

    yield Panel(f"{caption} The frame is the next picture.", framed, 10, 11)
    close = drawing(cut, surface, z, around=tuple(middle), width=width, depth=_DEPTH, **marked)
    yield Panel(f"Close up, where most {where}.", close, 7.5, 8)


def _densest(xyz: Floats, keys: Floats, reach: float) -> tuple[Floats, Floats]:
    """Return the place that has the most others within reach, and all of those."""
    tree = KDTree(keys)
    best = tree.query_ball_point(keys, reach, np.inf, return_length=True).argmax()
    return xyz[best], xyz[tree.query_ball_point(keys[best], reach, np.inf)]


def _height_of_a_sheet(surface: Surface, z: float) -> float:
    """Return the nearest height that a sheet passes, clear of its rim."""
    tiles = np.vstack([part.outline.tiles for part in surface.parts])
    margin = (tiles[:, 5] - tiles[:, 2]) / 100
    inside = np.clip(round(z, 1), tiles[:, 2] + margin, tiles[:, 5] - margin)
    return float(inside[abs(inside - z).argmin()])


def _require_scored(one: WithInputs) -> None:
    run, (surface, *volume) = one.run, one.sides
    known: Any = run.data.attrs.get("prediction_sha256") or run.data.get("prediction_digest")
    # Earlier releases bridged some fits otherwise, which the digest holds too.
    reading, keys = (
        checked_surface(surface).reading,
        ("files_sha256", "level", "validity", "strict"),
    )
    same_files = all(run.data.attrs.get(f"surface_{key}") == reading.get(key) for key in keys)
    if surface.sha256 not in np.ravel(known) and not same_files:
        raise InputError(
            f"The surface is not what {one.subject} scored, or was read another way. Give its "
            "meshes as they were then, or score them again."
        )
    if "reference_digest" in run.data:
        digests = [side_digests(run.evaluator, v, "reference") for v in volume if v is not None]
        digests += [digest for v in volume for digest in address_digest(run.evaluator.inputs, v)]
        if not any(digest.item() in run.data["reference_digest"].values for digest in digests):
            raise InputError(
                f"The volume has changed since {one.subject} read it, or is another. Give it as it "
                "was (--reference), or score again."
            )
