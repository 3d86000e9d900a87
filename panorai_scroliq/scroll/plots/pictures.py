"""What the report shows of a surface: a cut through it, and its sheets unrolled."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Averaging, Floats
from ...core.table import Table, element
from ...mesh.files.surfaces import read_surface
from ...mesh.surface import Surface
from ...registry import evaluator_of
from ...report.inputs import WithInputs, same_figures
from ...report.plots.style import Panel, drawing
from ...report.reopening import Reader, Wanted
from ...report.views import Views
from ...runs.compare.matching import Runs
from ...runs.protocols.digests import side_digests
from ..checks.faces import surface_checks
from ..checks.results import checked_surface
from .surfaces import cut, targets_off, unrolled
from .views import TargetViews

_MOST_TARGETS = 10**6
_DEPTH = 10


class _Pictures(Views):
    """The pictures of whatever scored a surface."""

    pictured = alone = True
    pictures_heading = "The surface"

    def reader(self, wanted: Wanted, reference: str | None) -> Reader:
        """Read meshes as the run did, and take the reference if that is a volume."""
        name, run = wanted.name, wanted.run
        reading: Any = {key: run.attrs.get(f"surface_{key}") for key in ("level", "validity")}
        reading = {key: value for key, value in reading.items() if value is not None}

        def read(path: str) -> WithInputs:
            surface = read_surface(
                path, volume_root=run.attrs.get("volume_root", "undeclared"), **reading
            )
            found = WithInputs(name, run, [surface, *[reference] * ("reference_digest" in run)])
            _require_scored(found)
            return found

        return read

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterator[str]:
        """See `Views.pictures`."""
        for model, one in shown.items():
            _require_scored(one)
            yield element("h4", model) * (len(shown) > 1)
            for panel in self.panels(one):
                try:
                    yield f'<div class="surface{" wide" * (panel.width > 8)}">{panel.html()}</div>'
                except InputError as error:  # meshes without a grid, or without a height
                    yield element("p", f"Not drawn: {str(error).partition('. ')[0]}.", "note")

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Plot one run's surface."""
        raise NotImplementedError


class FitViews(_Pictures, TargetViews):
    """Held-out targets on the fit."""

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Mark the targets, with the fit's own faults."""
        step = one.run.sizes["target"] // _MOST_TARGETS + 1
        targets = one.run.isel(target=slice(None, None, step)).compute()
        thinned = f" One target in {step:,} is marked." * (step > 1)
        kinds = {
            "are a winding off": np.asarray(targets.get("wraps_off", 0)) > 0,
            "are off": targets_off(targets),
            "lie": np.ones(targets.sizes["target"], bool),
        }
        where = next(words for words, chosen in kinds.items() if chosen.any())
        heights = targets["reference_xyz"].values[kinds[where], 2]
        faces = surface_checks(surface := one.sides[0]).compute()
        yield _cut(surface, heights, f"targets {where}", thinned, targets, faces)
        draw = drawing(unrolled, faces, targets=targets)
        yield Panel(
            f"The gap to the next layer, and where the targets lie.{thinned}", draw, 4.6, 11
        )


class WholeSurfaceViews(_Pictures):
    """A surface that is judged without targets, and so is one sample."""

    def plots(self, runs: Runs, how: Averaging) -> Iterator[Panel]:
        """Leave out how the samples differ."""
        return iter(())

    def worst(self, run: xr.Dataset, count: int, by: str | None) -> list[Table]:
        """Leave out the list of the one sample."""
        return []

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Measure the faces or the vertices again, unless the result still has them."""
        evaluator, found = evaluator_of(one.run), one.given
        if evaluator.rows.details not in getattr(found, "dims", ()):
            options = evaluator.options_of(one.run.attrs).to_dict()
            found = evaluator.score(
                *one.sides[: len(evaluator.inputs.sides)], on_error="raise", **options
            ).compute()
            if not same_figures(one.run, found).all():  # a volume is known by its address alone
                raise InputError(
                    f"The volume has changed since {one.subject} read it. Score again."
                )
        heights = (found := found.compute())["xyz"].values[:, 2]
        if of_faces := "crossing" in found:
            bad, where = (found["crossing"] | found["doubled"]).values, "faces cross or are doubled"
        else:
            bad, where = ~found["supported"].values, "vertices lack support"
        heights, where = (heights[bad], where) if bad.any() else (heights, "of the surface lies")
        yield _cut(one.sides[0], heights, where, "", None, found)
        caption = "The gap to the next layer." if of_faces else "The share that is supported."
        yield Panel(caption, drawing(unrolled, found), 4, 11)


def _cut(surface: Surface, heights: Floats, where: str, note: str, *marked: Any) -> Panel:
    """Cut where some heights lie densest."""
    heights = np.sort(heights)
    near = np.searchsorted(heights, heights + 2 * _DEPTH, "right") - np.arange(len(heights))
    first = int(near.argmax())
    middle = (heights[first] + heights[first + near[first] - 1]) / 2
    tiles = np.vstack([part.outline.tiles for part in surface.parts])
    # The nearest height that a sheet passes, clear of its rim.
    margin = (tiles[:, 5] - tiles[:, 2]) / 100
    inside = np.clip(round(middle), tiles[:, 2] + margin, tiles[:, 5] - margin)
    z = float(inside[abs(inside - middle).argmin()])
    draw = drawing(cut, surface, z, targets=marked[0], checks=marked[1], depth=_DEPTH)
    return Panel(f"A cut at the height where most {where}.{note}", draw, 6.6)


def _require_scored(one: WithInputs) -> None:
    run, (surface, *volume) = one.run, one.sides
    known: Any = run.attrs.get("prediction_sha256") or run.get("prediction_digest")
    if checked_surface(surface).sha256 not in np.ravel(known):
        raise InputError(
            f"The surface is not what {one.subject} scored, or was read another way. Give its "
            "meshes as they were then, or score them again."
        )
    if "reference_digest" in run:
        found: Any = side_digests(evaluator_of(run), next(iter(volume), None), "reference")
        if found.item() not in run["reference_digest"].values:
            raise InputError(
                f"Give the volume at the address that {one.subject} read (--reference)."
            )
