"""Each kind of scroll evidence as figures, a verdict, and what it does not show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import some
from ..core.table import Table
from .declaration import PAIR_METRICS, SPARSE_PAIRS, SurfaceOptions

if TYPE_CHECKING:
    import xarray as xr

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Finding:
    """One part of the evidence. ``passed`` is None where nothing was judged."""

    name: str
    passed: bool | None
    figures: Mapping[str, Any]
    notes: Sequence[str] = field(default_factory=list)


def findings_table(findings: Sequence[Finding], flat: bool) -> Table:
    """Lay findings out in one table. If ``flat``, as for CSV, each row names its evidence."""
    rows: list[tuple[str, str, Any]] = []
    for finding in findings:
        verdict = (
            {} if finding.passed is None else {"verdict": "pass" if finding.passed else "FAIL"}
        )
        for i, (name, value) in enumerate({**finding.figures, **verdict}.items()):
            shown = "absent" if value is None and not flat else value
            rows.append((finding.name if flat or not i else "", name, shown))
    notes = [note for finding in findings for note in finding.notes]
    return Table(("evidence", "figure", "value"), rows, "", notes)


def _pick(summary: "xr.Dataset", *names: str) -> dict[str, Any]:
    return {name: summary[name].item() for name in names}


def residual_finding(summary: "xr.Dataset") -> Finding:
    """Judge the residuals: every target must be within tolerance."""
    figures = {"tolerance_voxels": summary.attrs["tolerance_voxels"]} | _pick(
        summary,
        *("expected", "failed", "within_tolerance", "within_tolerance_rate"),
        *("predicted_only_median_error_voxels", "predicted_only_max_error_voxels"),
    )
    note = "A residual says nothing about readability, sheet identity or topology."
    return Finding("residuals", figures["within_tolerance"] == figures["expected"], figures, [note])


def control_finding(summary: "xr.Dataset", options: SurfaceOptions, min_drop: float) -> Finding:
    """Judge the drop from the rate to the rate that chance gets."""
    figures = _pick(summary, "within_tolerance_rate", "control_rate", "control_drop")
    passed = figures["control_drop"] >= min_drop - _ROUNDING
    figures |= {
        "min_drop": min_drop,
        "distance_voxels": options.distance_for(summary.attrs["tolerance_voxels"]),
        "draws": options.control_draws,
        "seed": options.control_seed,
    }
    note = "The drop is under --min-drop: this tolerance cannot tell the fit from chance."
    return Finding("control", passed, figures, [] if passed else [note])


def sheets_finding(summary: "xr.Dataset") -> Finding:
    """Judge the sheet pairs: every one must be exact."""
    pairs = summary["exact_pair_rate_samples"].item()
    rates = _pick(summary, *(metric.name for metric in PAIR_METRICS))
    counts = {
        name.removesuffix("_rate").removesuffix("_pair"): round(rate * pairs)
        for name, rate in rates.items()
    }
    figures = {"pairs": pairs, **counts, "exact_pair_rate": rates["exact_pair_rate"]}
    return Finding("sheets", counts["exact"] == pairs, figures, [SPARSE_PAIRS])


def separation_finding(
    distance: "xr.DataArray", ids: "xr.DataArray", min_distance: float
) -> Finding:
    """Judge the distances to the fit's inputs: none may be under the limit."""
    values = distance.values
    near = np.flatnonzero(values < min_distance)
    figures = {
        "targets": len(values),
        "min_distance_voxels": min_distance,
        "too_near": len(near),
        "smallest_separation_voxels": values.min(),
        "median_separation_voxels": np.median(values),
    }
    notes = ["Separation covers the inputs that were named, not the fitter's history."]
    if len(near):
        nearest = near[np.argsort(values[near], kind="stable")[:5]]
        notes.append(f"Nearest to the fit's inputs: {some(ids[nearest].values)}.")
    return Finding("separation", not len(near), figures, notes)
