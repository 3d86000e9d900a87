"""Each run's own figures, how complete it is, and its place among the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.options import distinct_names
from ..core.results import metric_attrs
from ..core.summary import COUNTS, averaging
from ..scroll.surface_declaration import CONTROL_METRICS
from .comparable import Lineup
from .figures import Figure, figures_of
from .summaries import summarize

ROUNDING = 1e-12
"""Figures that differ by less than this share of their size are equal."""
_COVERAGE_ROUNDING = 1e-9


def chosen_figures(lineup: Lineup, metrics: Sequence[str] | None) -> list[Figure]:
    """List the figures that every run has, or those of them that are asked for."""
    figures = [
        figure
        for figure in figures_of(lineup.evaluator, lineup.evaluator.options_of(lineup.attrs))
        if all(figure.is_in(run) for run in lineup.runs.values())
    ]
    if metrics is None:
        return figures
    asked = list(distinct_names("metrics", metrics))
    known = dict.fromkeys(figure.metric.name for figure in figures)
    if unknown := set(asked) - {*known, *(figure.name for figure in figures)}:
        raise InputError(
            f"The runs have no metric {some(sorted(unknown))}. Choose from {', '.join(known)}."
        )
    if "within_tolerance_rate" in asked:  # a nearest-surface rate never goes without its control
        asked += [metric.name for metric in CONTROL_METRICS]
    chosen = {f.name: f for name in asked for f in figures if name in (f.name, f.metric.name)}
    return list(chosen.values())


def gap(ours: Any, theirs: Any) -> NDArray[np.float64]:
    """Subtract figures, giving 0 for those that are equal up to rounding."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isclose(ours, theirs, ROUNDING, 0), 0.0, ours - theirs)


def standings(lineup: Lineup, figures: Sequence[Figure], how: Any) -> xr.Dataset:
    """Give each run's summary, over ``run`` and ``metric``."""
    how = averaging(how, next(iter(lineup.runs.values())))
    summaries = [summarize(run, how) for run in lineup.runs.values()]
    values = np.array([[figure.of(summary) for figure in figures] for summary in summaries], float)
    counts = {name: np.array([int(summary[name]) for summary in summaries]) for name in COUNTS}
    complete = counts["evaluated"] == counts["expected"]

    signs = np.array([{"higher": 1, "lower": -1, None: np.nan}[f.metric.better] for f in figures])
    merit = np.where(complete[:, None], signs * values, np.nan)
    place = np.where(np.isnan(merit), np.nan, 1 + (gap(merit[None], merit[:, None]) > 0).sum(1))

    dims, units = ("run", "metric"), lineup.attrs.get("units")
    variables = {
        "value": (dims, values, "the run's own summary"),
        "place": (dims, place, "rank among the complete runs, from 1"),
        **{name: ("run", counts[name], f"{name} {lineup.evaluator.dim}s") for name in COUNTS},
        "complete": ("run", complete, "whether nothing is missing or failed"),
        "coverage": ("run", [float(s["coverage"]) for s in summaries], "share that was scored"),
        "unequal_coverage": ("run", _covers_less(lineup), "whether another run scored more"),
    }
    described = [metric_attrs(figure.metric, units) for figure in figures]
    coords: dict[str, Any] = {"run": list(lineup.runs), "metric": [f.name for f in figures]}
    for name, attr in (("definition", "long_name"), ("units", "units"), ("better", "better")):
        coords[name] = ("metric", [own.get(attr, "") for own in described])
    attrs = {
        "evaluator": lineup.evaluator.name,
        "protocol": lineup.protocol.to_json(),
        "protocol_fingerprint": lineup.protocol.fingerprint,
        "weighting": lineup.attrs.get("weighting"),
        "how": how,
        "left_out": lineup.left_out,
    }
    return xr.Dataset(with_long_names(variables), coords, attrs)


def with_long_names(variables: dict[str, Any]) -> dict[str, xr.Variable]:
    """Make variables of (dims, values, long name)."""
    return {
        name: xr.Variable(dims, values, {"long_name": long_name})
        for name, (dims, values, long_name) in variables.items()
    }


def _covers_less(lineup: Lineup) -> NDArray[np.bool_]:
    """Tell which runs scored less of some sample than another run did.

    Sample by sample, because equal means could hide that each run dropped its own hard part.
    """
    metrics = lineup.evaluator.metrics(lineup.evaluator.options_of(lineup.attrs))
    runs = lineup.runs.values()
    shares = [m.name for m in metrics if m.coverage and not m.reduces]
    less = np.zeros(len(runs), bool)
    for name in ("status", *shares):
        scored = np.stack(
            [run[name].data == "ok" if name == "status" else run[name] for run in runs]
        )
        less |= np.asarray((scored < scored.max(axis=0) - _COVERAGE_ROUNDING).any(axis=1))
    return less
