"""Each kind of scroll evidence as figures, a verdict, and what it does not show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.errors import some
from ..io.tables import Table
from ..scroll.surface_declaration import PAIR_METRICS
from .output import Output
from .scroll_flags import Control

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


def show(findings: Sequence[Finding], output: Output, title: str = "") -> int:
    """Print findings as one table, so that CSV has one header, and give the exit code."""
    rows: list[tuple[str, str, Any]] = []
    for finding in findings:
        verdict = (
            {} if finding.passed is None else {"verdict": "pass" if finding.passed else "FAIL"}
        )
        for i, (name, value) in enumerate({**finding.figures, **verdict}.items()):
            if output.format == "csv":
                rows.append((finding.name, name, value))
            else:
                rows.append(("" if i else finding.name, name, "absent" if value is None else value))
    notes = [note for finding in findings for note in finding.notes]
    document = {f.name: {**f.figures, "passed": f.passed, "notes": f.notes} for f in findings}
    output.show([Table(("evidence", "figure", "value"), rows, title, notes)], document)
    return int(any(finding.passed is False for finding in findings))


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


def control_finding(summary: "xr.Dataset", control: Control) -> Finding:
    """Judge the drop from the rate to the rate that chance gets."""
    figures = _pick(summary, "within_tolerance_rate", "control_rate", "control_drop")
    passed = figures["control_drop"] >= control.min_drop - _ROUNDING
    figures |= {
        "min_drop": control.min_drop,
        "distance_voxels": control.options().distance_for(summary.attrs["tolerance_voxels"]),
        "draws": control.draws,
        "seed": control.seed,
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
    note = "Sheet pairs are sparse evidence of sheet identity, not proof."
    return Finding("sheets", counts["exact"] == pairs, figures, [note])


def separation_finding(
    distance: "xr.DataArray", ids: "xr.DataArray", min_distance: float
) -> Finding:
    """Judge the distances to the fit's inputs: none may be under the limit."""
    import numpy as np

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
