"""The scorecard: how good a fit is, each figure beside what a fit that saw nothing would get."""

import math
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from ...core.metrics import Scalar
from ...core.table import Ranked, Table, cell_text, json_ready
from ...mesh.surface import Surface
from ...report.tables.results import heading
from ...runs.compare.comparison import own_half_widths
from ...runs.run import Run
from ..checks.faces import soundness
from ..counts import PIECES_AT_TARGETS, nearest_sheets_apart
from ..declaration import EXAMINED_CELLS, SCORECARD
from ..pairs import Pairs
from .extent import Cylindrical, cast_rays, examined_cells, filled_share, spiral_agreement

_BY_CHANCE = {"within_tolerance_rate": "control_rate", "winding_agreement": "winding_baseline"}
_MEDIAN = "predicted_only_median_error_voxels"
_OF_PAIRS = {
    "pair_agrees": "1 where the sheets nearest to the pair's ends are as far apart as annotated",
    "pair_baseline": "how often a plain spiral about the fit's axis gets the pair right",
}


def with_scorecard(result: xr.Dataset, surface: Surface, pairs: Pairs | None) -> xr.Dataset:
    """Add the scorecard's variables to computed residuals. Without ``pairs``, only the areas."""
    figures: dict[str, Any] = {
        "fitter_satisfied_share": surface.reading.get("fitter_satisfied_share")
    }
    if pairs is None:
        areas = soundness(surface).compute()
    else:
        targets = Cylindrical.of(surface.axis, result["reference_xyz"].values)
        areas, layers, apart = dask.compute(
            soundness(surface),
            cast_rays(surface, targets),
            nearest_sheets_apart(surface, result, pairs),
        )
        if _is_one_patch(result, pairs, surface):
            figures["filled_share"] = float(result["within_tolerance"].mean())
        else:
            xyz = result["xyz"].fillna(result["reference_xyz"]).values
            nearest = Cylindrical.of(surface.axis, xyz)
            figures["filled_share"] = filled_share(layers, targets, nearest.radius, result, pairs)
        figures["examined_share"], cells = examined_cells(layers, targets, pairs)
        result = result.drop_vars(PIECES_AT_TARGETS).assign_attrs({EXAMINED_CELLS: cells})
        columns = {"pair_agrees": abs(apart - pairs.reference) < 0.5}
        if surface.axis.is_known and (pitch := layers.pitch()) > 0:
            columns["pair_baseline"] = spiral_agreement(targets, pairs, pitch)
        for name, column in columns.items() if len(pairs.second) else ():
            values = np.where(np.isnan(pairs.reference), np.nan, column)
            result[name] = ("target", values, {"long_name": _OF_PAIRS[name]})
    figures["area_voxels2"] = areas["area"]
    figures["sound_area_share"] = areas["sound_area"] / areas["area"] if areas["area"] else 0.0
    if areas["excused_area"]:
        figures["excused_area_share"] = areas["excused_area"] / areas["area"]
    return result.assign(
        {
            metric.name: ((), float(figures[metric.name]), {"long_name": metric.definition})
            for metric in SCORECARD
            if figures.get(metric.name) is not None
        }
    )


def _is_one_patch(result: xr.Dataset, pairs: Pairs, surface: Surface) -> bool:
    """Tell whether the targets are one piece of one sheet, which spans no more than itself."""
    names = pd.unique(result["collection"].values) if "collection" in result.coords else [""]
    on_one_sheet = len(names) == 1 and not (abs(pairs.reference) > 0.5).any()
    return on_one_sheet and (bool(names[0]) or len(surface.meshes) == 1)


def scorecard(run: Run) -> dict[str, dict[str, float | None]]:
    """Return each figure's ``value``, its interval's ``low`` and ``high``, and ``chance``."""
    run = run.load()
    summary, by_name = run.summary.data, {scalar.name: scalar for scalar in run.scalars}
    names = [m.name for m in SCORECARD if m.name in by_name and m.name not in _BY_CHANCE.values()]
    group = "collection" if "collection" in run.data.coords else None
    half_widths = own_half_widths(run, [by_name[name] for name in names], group)
    chance = {name: summary[other].item() for name, other in _BY_CHANCE.items() if other in summary}
    chance["control_drop"] = 0.0
    if "control_error_voxels" in run.data:
        moved = run.select(["status"]).data.assign(error_voxels=run.data["control_error_voxels"])
        chance[_MEDIAN] = run.with_data(moved).summary.data.get(_MEDIAN, np.array(np.nan)).item()
    lines = {}
    for name, half in zip(names, half_widths, strict=True):
        value = summary[name].item()
        least, most = -1.0 if name == "control_drop" else 0.0, math.inf if name == _MEDIAN else 1.0
        low, high = np.clip([value - half, value + half], least, most)
        value = round(value) if by_name[name].metric.is_count else value
        lines[name] = {"value": value, "low": low, "high": high, "chance": chance.get(name)}
    return json_ready(lines)


def scorecard_table(lines: dict[str, dict[str, float | None]]) -> Table:
    """Lay out what `scorecard` gave."""
    metrics, rows = {metric.name: metric for metric in SCORECARD}, []
    for name, line in lines.items():
        ends = " to ".join(cell_text(line[end]) for end in ("low", "high"))
        interval = "" if line["low"] is None else Ranked(ends)
        chance = "" if line["chance"] is None else line["chance"]
        metric = metrics[name]
        title = heading(name, Scalar(metric).heading, metric.unit, metric.better)
        rows.append([title, line["value"], interval, chance])
    notes = ["Intervals draw whole collections. Chance is the control's, or a plain spiral's."]
    if "examined_share" in lines:
        share = f"{100 * (lines['examined_share']['value'] or 0):.0f}%"
        notes.append(
            f"Held-out pairs examine {share} of the fit. A slip elsewhere would go unseen."
        )
    return Table(["figure", "value", "95% interval", "by chance"], rows, "Scorecard", notes)


def rates_by(run: Run, by: str) -> list[dict[str, Any]]:
    """Return a row for each winding, band of z or other group, with its rate beside its control."""
    if by == "collection" and by not in run.data.coords:
        return []
    summary = run.summarize(by).data
    names = ("within_tolerance_rate", "control_rate", "control_drop", "winding_agreement")
    columns = {by: summary[by], "targets": summary["expected"]}
    columns |= {name: summary[name].round(12) + 0.0 for name in names if name in summary}
    rows = [
        dict(zip(columns, row, strict=True))
        for row in zip(*(json_ready(column.values) for column in columns.values()), strict=True)
    ]
    if by == "winding":
        rows = [row | {by: "unnumbered" if row[by] is None else int(row[by])} for row in rows]
    return rows
