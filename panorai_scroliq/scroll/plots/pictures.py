"""What the report shows of a surface: a cut through it, and its sheets unrolled."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Floats
from ...core.table import Table, element
from ...mesh.files.surfaces import read_surface
from ...mesh.surface import Surface
from ...report.inputs import WithInputs, same_figures
from ...report.plots.style import Panel, drawing
from ...report.views import Views
from ...runs.digests import side_digests
from ...runs.run import Run, Runs
from ..checks.faces import surface_checks
from ..checks.results import SurfaceRun, checked_surface
from ..checks.volumes import address_digest
from .surfaces import cut, targets_off, unrolled
from .views import TargetViews

_MOST_TARGETS = 10**6
_DEPTH = 10


class _Pictures(Views):
    """The pictures of whatever scored a surface."""

    pictured, needs_reference = True, False
    pictures_heading = "The surface"

    def reader(self, run: Run, reference: str | None) -> Callable[[str], WithInputs]:
        """Read meshes as the run did, and take the reference if that is a volume."""
        attrs, volume = run.data.attrs, [reference] if "reference_digest" in run.data else []
        reading: Any = {key: attrs.get(f"surface_{key}") for key in ("level", "validity")}
        reading = {key: value for key, value in reading.items() if value is not None}

        def read(path: str) -> WithInputs:
            scan = attrs.get("volume_root", "undeclared")
            found = WithInputs(run, [read_surface(path, volume_root=scan, **reading), *volume])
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

    def panels(self, one: WithInputs) -> Iterator[Panel]:
        """Mark the targets, with the fit's own faults."""
        step = one.run.data.sizes["target"] // _MOST_TARGETS + 1
        targets = one.run.data.isel(target=slice(None, None, step)).compute()
        thinned = f" One target in {step:,} is marked." if step > 1 else ""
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

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Leave out how the samples differ."""
        return iter(())

    def worst(self, run: Run, count: int, by: str | None) -> list[Table]:
        """Leave out the list of the one sample."""
        return []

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
    known: Any = run.data.attrs.get("prediction_sha256") or run.data.get("prediction_digest")
    if checked_surface(surface).sha256 not in np.ravel(known):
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
