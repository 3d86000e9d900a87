"""The version 1 report on held-out points, from plain arrays."""

import math
from operator import itemgetter
from typing import Any

from ..core.table import Columns
from .declaration import FIT_INPUT_CHECK, LIMITATIONS, RESIDUAL_METRICS
from .distance import measure_residuals
from .spec.checks import align
from .spec.headers import SCHEMA_VERSION, Attrs, check_binding, provenance
from .summary.reductions import reduce_rows

TOOL = "scroliq-geometry-validate"
_DECLARED = (
    *("volume_root", "coordinate_system", "spec_sha256", "prediction_sha256"),
    *("checkpoint_sha256", "tolerance_voxels", "correspondence"),
)
_FIGURES = (
    *("expected", "predicted", "missing", "failed", "within_tolerance", "within_tolerance_rate"),
    *("predicted_only_median_error_voxels", "predicted_only_max_error_voxels"),
)


def report(attrs: Attrs, summary: Any) -> dict[str, Any]:
    """Return the report without its targets, from a result's attrs and its figures by name."""
    found = {name: summary[name].item() for name in _FIGURES}
    return {
        "schema_version": SCHEMA_VERSION,
        "tool": TOOL,
        "status": "measured" if found["predicted"] == found["expected"] else "incomplete",
        **{name: attrs[name] for name in _DECLARED if name in attrs},
        **{name: None if math.isnan(value) else value for name, value in found.items()},
        "fit_input_check": FIT_INPUT_CHECK,
        "limitations": LIMITATIONS,
    }


def _list_targets(result: Columns) -> list[dict[str, Any]]:
    fields = ("id", "reference_xyz", "status", "xyz", "reason", "within_tolerance", "error_voxels")
    entries = []
    for name, reference, status, xyz, reason, within, error in zip(
        *(result[field].tolist() for field in fields), strict=True
    ):
        entry = {"id": name, "reference_xyz": reference, "status": status}
        if status == "ok":
            entry["xyz"] = xyz
        elif status == "failed":
            entry["reason"] = reason
        entry["within_tolerance"] = within
        if status == "ok":
            entry["error_voxels"] = error
        entries.append(entry)
    return sorted(entries, key=itemgetter("id"))


def full_report(
    spec: Attrs, targets: Columns, predictions: Attrs, points: Columns
) -> dict[str, Any]:
    """Score checked columns that are in memory, and report on every target."""
    check_binding(predictions, spec)
    ids, reference = targets["id"], targets["xyz"]
    result = {"id": ids, "reference_xyz": reference, **align(ids, points)}
    result |= measure_residuals(reference, result["xyz"], spec["tolerance_voxels"], ids)
    _, summary = reduce_rows(RESIDUAL_METRICS, result)
    return report(provenance(spec, predictions), summary) | {"targets": _list_targets(result)}
