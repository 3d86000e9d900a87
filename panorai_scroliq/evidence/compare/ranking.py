"""Each run's own figures, how complete it is, and its place among the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.metrics import COUNTS, Scalar, metric_attrs
from ...core.options import distinct_names
from ...core.summary import averaging
from ..summaries import summarize
from .matching import MatchedRuns

ROUNDING = 1e-12
"""Figures that differ by less than this share of their size are equal."""


_COVERAGE_ROUNDING = 1e-9


def chosen_scalars(matched: MatchedRuns, metrics: Sequence[str] | None) -> list[Scalar]:
    """List the figures that every run has, or those of them that are asked for."""
    scalars = [
        scalar
        for scalar in matched.evaluator.scalars_of(matched.attrs)
        if all(scalar.is_in(run) for run in matched.runs.values())
    ]
    if metrics is None:
        return scalars
    asked = list(distinct_names("metrics", metrics))
    known = dict.fromkeys(scalar.metric.name for scalar in scalars)
    if unknown := set(asked) - {*known, *(scalar.name for scalar in scalars)}:
        raise InputError(
            f"The runs have no metric {some(sorted(unknown))}. Choose from {', '.join(known)}."
        )
    asked += [name for f in scalars if f.name in asked for name in f.metric.companions]
    chosen = {f.name: f for name in asked for f in scalars if name in (f.name, f.metric.name)}
    return list(chosen.values())


def gap(own: Any, other: Any) -> NDArray[np.float64]:
    """Subtract figures, giving 0 for those that are equal up to rounding."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isclose(own, other, ROUNDING, 0), 0.0, own - other)


def ranking(matched: MatchedRuns, scalars: Sequence[Scalar], how: Any) -> xr.Dataset:
    """Return each run's summary, over ``run`` and ``metric``."""
    how = averaging(how, next(iter(matched.runs.values())))
    summaries = [summarize(run, how) for run in matched.runs.values()]
    values = np.array([[scalar.of(summary) for scalar in scalars] for summary in summaries], float)
    counts = {name: np.array([int(summary[name]) for summary in summaries]) for name in COUNTS}
    complete = counts["evaluated"] == counts["expected"]

    signs = np.array([{"higher": 1, "lower": -1, None: np.nan}[f.metric.better] for f in scalars])
    merit = np.where(complete[:, None], signs * values, np.nan)
    place = np.where(np.isnan(merit), np.nan, 1 + (gap(merit[None], merit[:, None]) > 0).sum(1))

    dims, units = ("run", "metric"), matched.attrs.get("units")
    variables = {
        "value": (dims, values, "the run's own summary"),
        "place": (dims, place, "rank among the complete runs, from 1"),
        **{name: ("run", counts[name], f"{name} {matched.evaluator.rows.dim}s") for name in COUNTS},
        "complete": ("run", complete, "whether nothing is missing or failed"),
        "coverage": ("run", [float(s["coverage"]) for s in summaries], "share that was scored"),
        "unequal_coverage": ("run", _covers_less(matched), "whether another run scored more"),
    }
    described = [metric_attrs(scalar.metric, units) for scalar in scalars]
    coords: dict[str, Any] = {"run": list(matched.runs), "metric": [f.name for f in scalars]}
    for name, attr in (("definition", "long_name"), ("units", "units"), ("better", "better")):
        coords[name] = ("metric", [own.get(attr, "") for own in described])
    attrs = {
        "evaluator": matched.evaluator.name,
        "protocol": matched.protocol.to_json(),
        "protocol_fingerprint": matched.protocol.fingerprint,
        "weighting": matched.attrs.get("weighting"),
        "how": how,
        "left_out": matched.left_out,
    }
    return xr.Dataset(with_long_names(variables), coords, attrs)


def with_long_names(variables: dict[str, Any]) -> dict[str, xr.Variable]:
    """Make variables of (dims, values, long name)."""
    return {
        name: xr.Variable(dims, values, {"long_name": long_name})
        for name, (dims, values, long_name) in variables.items()
    }


def _covers_less(matched: MatchedRuns) -> NDArray[np.bool_]:
    """Tell which runs scored less of some sample than another run did.

    Sample by sample, because equal means could hide that each run dropped its own hard part.
    """
    metrics = matched.evaluator.metrics_of(matched.attrs)
    runs = matched.runs.values()
    shares = [m.name for m in metrics if m.coverage and not m.reduces]
    less = np.zeros(len(runs), bool)
    for name in ("status", *shares):
        scored = np.stack(
            [run[name].data == "ok" if name == "status" else run[name] for run in runs]
        )
        less |= np.asarray((scored < scored.max(axis=0) - _COVERAGE_ROUNDING).any(axis=1))
    return less
