"""Runs cut into parts that are compared on their own: groups of samples, or bins of each sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.canonical import canonical_json
from ...core.errors import InputError
from ...core.findings import VERDICTS
from ...core.metrics import BIN_DIM, BIN_EDGES, RANGE_BIN_DIM
from ...core.pairing import number_groups
from ...core.table import json_ready
from ..run import Run, Runs
from ..summary import require_groups
from .matching import require_comparable

MAX_PARTS = 200


def parts_of(runs: Runs, by: str, common: bool = False) -> dict[Any, Runs]:
    """Cut comparable runs by a coordinate. Return the whole, under None, and each label's part.

    All get the attr ``by``, and a part gets ``part``, which is its label in words. What a run
    leaves out of one part costs it its rank in all.
    """
    runs = {name: run.load() for name, run in runs.items()}
    runs = {
        name: run.with_data(run.data.assign_attrs(by=by, complete_in_all=run.complete))
        for name, run in runs.items()
    }
    return {None: runs} | (_bins(runs, by) if by in BIN_EDGES else _groups(runs, by, common))


def stack_parts(compared: Mapping[Any, xr.Dataset], run: Run, by: str) -> xr.Dataset:
    """Join the comparisons of the parts along ``by``, with the edges of bins as a run has them."""
    parts = [one.assign(drawn_by=one.attrs["group"] or "") for one in compared.values()]
    if by in {*parts[0].variables, *parts[0].dims}:
        raise InputError(f"The coordinate {by!r} has a name that a comparison needs. Rename it.")
    stacked = xr.concat(parts, pd.Index(list(compared), name=by), data_vars="all", join="exact")
    stacked.attrs = {name: value for name, value in stacked.attrs.items() if name != "part"}
    edges = {
        name: run.data[name].sel({by: list(compared)}).variable for name in BIN_EDGES.get(by, ())
    }
    return stacked.assign_coords(edges)


def _groups(runs: Runs, by: str, common: bool) -> dict[Any, Runs]:
    """Cut all runs as one is labelled, since a label such as a winding may be each fit's own."""
    leader = max(runs, key=lambda name: (by in runs[name].data, not runs[name].missing_folds))
    codes, labels = number_groups(runs[leader].labels_by(by))
    if len(labels) > MAX_PARTS:
        raise InputError(
            f"{by} has {len(labels):,} values, and a breakdown takes {MAX_PARTS}. "
            "Choose a coordinate with fewer."
        )
    shared, _ = require_comparable(runs, common)
    rows = shared or dict.fromkeys(runs, np.arange(len(codes)))
    bare = {name: _without_the_whole(run) for name, run in runs.items()}
    codes, item, parts = codes[rows[leader]], runs[leader].evaluator.item, {}
    for code in np.unique(codes):
        label = labels[code]
        words = f"{by} {label:.10g}" if isinstance(label, float) else f"{by} {label}"
        about = {"part": f"no {by}" if pd.isna(label) else words}
        parts[label] = {
            name: run.with_data(
                bare[name].isel({item: rows[name][codes == code]}).assign_attrs(about)
            )
            for name, run in runs.items()
        }
    return parts


def _without_the_whole(run: Run) -> xr.Dataset:
    """Drop the figures that only a whole prediction has, and keep the verdicts on it."""
    whole = [m.name for m in run.metrics if m.reduces == ("whole", m.name)]
    data = run.data.drop_vars(whole, errors="ignore")
    verdicts = json_ready({finding.name: finding.to_dict() for finding in run.findings})
    return data.assign_attrs({VERDICTS: canonical_json(verdicts)}) if verdicts else data


def _bins(runs: Runs, by: str) -> dict[Any, Runs]:
    """Leave out a bin in which the reference has nothing."""
    first = next(iter(runs.values())).data
    require_groups(first, [by])
    filled = first["supported_area"].sum("sample") > 0
    return {
        label: {name: _in_bin(run, by, label) for name, run in runs.items()}
        for label in first[by].values[filled.values].tolist()
    }


def _in_bin(run: Run, by: str, label: int) -> Run:
    """Give each sample its metrics within one bin, as a summary by bins has them."""
    data = run.data.sel({by: label})
    words = " to ".join(f"{data[e].item():g}{'°' if by == BIN_DIM else ''}" for e in BIN_EDGES[by])
    data.attrs = {n: v for n, v in data.attrs.items() if n != f"{by}s"} | {"part": f"{by} {words}"}
    statistics = (s for s in run.statistics if s.name in data)
    sums = {s.name: data[s.name].transpose("sample", *s.dims).values for s in statistics}
    for metric in (metric for metric in run.metrics if not metric.of_set):
        values = np.full(data[metric.name].transpose("sample", ...).shape, np.nan)
        if metric.formula:
            values[:] = metric.formula(sums)
            values[data["status"].values != "ok"] = metric.blank
        if by == RANGE_BIN_DIM:  # a small room has nothing far away to cover
            values[sums["supported_area"] == 0] = np.nan
        data[metric.name] = ("sample", *metric.dims), values
    return run.with_data(data.drop_vars([by, *BIN_EDGES[by]]))
