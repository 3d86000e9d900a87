"""What the report shows of held-out targets and sheet pairs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.options import choice
from ...core.table import Columns, Table
from ...report.plots.samples import share_bars
from ...report.plots.style import Panel, drawing
from ...report.views import Views, present_columns, top_rows
from ...runs.run import Run, Runs
from ..declaration import PAIR_METRICS, POINTS
from ..judging.findings import sheets_finding
from .residuals import residual_cross_section, residual_curve, residuals_along_z

_TARGET_COLUMNS = {
    "id": "ID",
    "error_voxels": "residual (voxels)",
    "reference_xyz": "x, y, z (voxels)",
    "mesh": "nearest mesh",
    "extra_layers": "layers too many",
    "wraps_off": "windings off",
    "reference_windings": "annotated windings",
    "predicted_windings": "fitted windings",
}


_RANKINGS = {
    "error_voxels": ("Largest residuals", ("id", "error_voxels", "reference_xyz", "mesh")),
    "wraps_off": (
        "Sheet pairs that are furthest off",
        ("id", "wraps_off", "reference_windings", "predicted_windings", "reference_xyz"),
    ),
    "extra_layers": ("Pairs with too many layers between", ("id", "extra_layers", "reference_xyz")),
    "doubled": ("Targets on two layers", ("id", "reference_xyz", "mesh")),
}


_FACTS = ("checkpoint_sha256", "checkpoint_kind", "fitter", "inputs_sha256")


class TargetViews(Views):
    """The plots and tables of results that have a row for each target or pair."""

    unused = ("xyz", "offset")

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Plot the residuals and the sheet pairs, where the runs have them."""
        first = next(iter(runs.values())).data
        if "error_voxels" in first:
            caption = "The further the curve lies above its control, the less of it is chance."
            if "control_error_voxels" not in first:
                caption = "A curve that rises sooner is better. Missing targets keep it below 100%."
            yield Panel(caption, drawing(residual_curve, runs), self.height(runs) + 0.3 * len(runs))
        if "pair_exact" in first:
            names = [
                m.variable for m in PAIR_METRICS if all(m.variable in r.data for r in runs.values())
            ]
            shares = [run.data[names].mean().compute() for run in runs.values()]
            rows = {
                name.removeprefix("pair_").replace("_", " "): [float(one[name]) for one in shares]
                for name in names
            }
            draw = drawing(share_bars, runs, rows, "Sheet pairs", "share of all pairs")
            caption = (
                "Whether the fit counts as many windings between two targets as was annotated."
            )
            yield Panel(caption, draw, 2.8 + 0.7 * len(runs))

    def places(self, run: Run) -> Iterator[Panel]:
        """Plot where in the scroll the residuals lie."""
        if "error_voxels" in run.data and "reference_xyz" in run.data:
            along, across = drawing(residuals_along_z, run), drawing(residual_cross_section, run)
            yield Panel("Where along the scroll's axis the fit is off.", along, 5)
            yield Panel("Targets that lie behind one another are averaged.", across, 5)

    def worst(self, run: Run, count: int, by: str | None) -> list[Table]:
        """List the largest residuals, and the pairs that are furthest off."""
        keys = [key for key in _RANKINGS if key in run.data]
        keys = keys if by is None else [choice("worst_by", by, keys)]
        return [_worst_targets(run, key, count) for key in keys]

    def doubts(self, run: Run) -> Iterator[str]:
        """Add what sheet pairs show, where they are the whole run."""
        yield from super().doubts(run)
        if (
            "pair" in run.data.dims
            and "pair_exact" in run.data
            and not (found := sheets_finding(run.data)).passed
        ):
            yield found.reason

    def limitations(self, run: Run) -> Iterator[str]:
        """Add that exported nearest points have no control."""
        yield from super().limitations(run)
        if run.evaluator is POINTS and run.data.attrs.get("correspondence") == "nearest_surface":
            yield (
                "These are nearest points of a surface, without the displaced control, so the rate "
                "may be chance. The command scroll score judges the surface itself."
            )

    def facts(self, run: Run) -> dict[str, Any]:
        """Name the checkpoint, the fitter and its inputs."""
        facts = {name: run.data.attrs.get(name) for name in _FACTS}
        if "separation_voxels" in run.data:
            facts["smallest_separation_voxels"] = (
                f"{float(run.data['separation_voxels'].min()):.4g}"
            )
        return facts


def _above_zero(name: str, block: Columns) -> NDArray[Any]:
    return np.where(block[name] > 0, block[name], np.nan)


def _worst_targets(run: Run, key: str, count: int) -> Table:
    title, names = _RANKINGS[key]
    found = top_rows(present_columns(run, *names, key), partial(_above_zero, key), count)
    found = {name: found[name] for name in names if name in found}
    cells = [[_target_cell(name, value) for value in found[name].tolist()] for name in found]
    at_target = key in ("wraps_off", "extra_layers") and "target" in run.data.dims
    notes = ["A pair is listed at its second target."] if at_target else []
    rows = list(zip(*cells, strict=True))
    return Table([_TARGET_COLUMNS[name] for name in found], rows, title, notes)


def _target_cell(name: str, value: Any) -> Any:
    if name == "reference_xyz":
        return ", ".join(f"{coordinate:.1f}" for coordinate in value)
    counts = name.endswith(("_off", "_windings", "_layers")) and value.is_integer()
    return int(value) if counts else value
