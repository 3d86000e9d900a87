"""The samples or targets to look at first."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..evidence.evaluators import evaluator_of
from ..evidence.result_tables import sample_table
from ..io.tables import Table
from ..scroll.blocks import computed, per_block
from ..scroll.checks import Columns
from .runs import sample_figure

_TARGET_COLUMNS = {
    "id": "ID",
    "error_voxels": "residual (voxels)",
    "reference_xyz": "x, y, z (voxels)",
    "mesh": "nearest mesh",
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
}


def worst_tables(run: xr.Dataset, count: int) -> list[Table]:
    """List some of what was not evaluated, with reasons, and the worst of the rest."""
    if evaluator_of(run).dim == "sample":
        run = run.assign_coords(sample=run.get_index("sample"))
        lost: Columns = {"id": run["sample"].values, **_columns(run, "status", "reason")}
        tables = [_not_evaluated(lost, "sample", count), _worst_samples(run, count)]
    else:
        lost = _columns(run, "id", "status", "reason")
        tables = [_not_evaluated(lost, evaluator_of(run).dim, count)]
        tables += [_worst_targets(run, key, count) for key in _RANKINGS if key in run]
    return [table for table in tables if table.rows]


def _columns(run: xr.Dataset, *names: str) -> Columns:
    return {name: run[name].data for name in names if name in run.variables}


def _largest(keys: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Give the rows of the largest keys that are not NaN, the earlier of equal ones first."""
    rows = np.flatnonzero(~np.isnan(keys))
    if len(rows) > count:
        rows = rows[keys[rows] >= np.partition(keys[rows], -count)[-count]]
    return rows[np.argsort(-keys[rows], kind="stable")[:count]]


def _top(key: Any, count: int, block: Columns, index: int = 0) -> Columns:
    rows = _largest(key(block), count)
    return {name: column[rows] for name, column in block.items()}


def _first(columns: Columns, key: Any, count: int) -> Columns:
    """Keep the rows with the largest ``key(block)``, reading block by block."""
    parts = computed(per_block(partial(_top, key, count), columns))
    return _top(key, count, {name: np.concatenate([p[name] for p in parts]) for name in columns})


def _urgency(block: Columns) -> NDArray[Any]:
    return np.select([block["status"] == "failed", block["status"] == "missing"], [1, 0], np.nan)


def _above_zero(name: str, block: Columns) -> NDArray[Any]:
    return np.where(block[name] > 0, block[name], np.nan)


def _not_evaluated(columns: Columns, item: str, count: int) -> Table:
    found = _first(columns, _urgency, count + 1)
    rows = list(zip(*(column.tolist() for column in found.values()), strict=True))
    title = f"Not evaluated{f' (the first {count})' if len(rows) > count else ''}"
    return Table([item if name == "id" else name for name in found], rows[:count], title)


def _worst_samples(run: xr.Dataset, count: int) -> Table:
    figure = sample_figure(run)
    badness = figure.of(run) * (-1 if figure.metric.better == "higher" else 1)
    # A sample that was evaluated with nothing to compare has no value, and is the worst of all.
    badness = np.where(run["status"] == "ok", np.where(np.isnan(badness), np.inf, badness), np.nan)
    if not len(rows := _largest(badness, count)):
        return Table([], [])
    per_class = [name for name, variable in run.data_vars.items() if "label" in variable.dims]
    table = sample_table(run.isel(sample=rows).drop_vars(per_class))
    kept = [i for i, name in enumerate(table.columns) if name != "status"]
    kept.sort(key=lambda i: i > 0 and table.columns[i].split()[0] != figure.name)
    return replace(
        table,
        columns=[table.columns[i] for i in kept],
        rows=[[row[i] for i in kept] for row in table.rows],
        title=f"Worst samples, by {figure.name}",
    )


def _worst_targets(run: xr.Dataset, key: str, count: int) -> Table:
    title, names = _RANKINGS[key]
    found = _first(_columns(run, *names), partial(_above_zero, key), count)
    cells = [[_target_cell(name, value) for value in found[name].tolist()] for name in found]
    at_target = key == "wraps_off" and "target" in run.dims
    notes = ["A pair is listed at its second target."] if at_target else []
    rows = list(zip(*cells, strict=True))
    return Table([_TARGET_COLUMNS[name] for name in found], rows, title, notes)


def _target_cell(name: str, value: Any) -> Any:
    if name == "reference_xyz":
        return ", ".join(f"{coordinate:.1f}" for coordinate in value)
    counts = name.endswith(("_off", "_windings")) and value.is_integer()
    return int(value) if counts else value
