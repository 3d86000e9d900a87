"""Held-out points against their frozen spec, as the version 1 report.

For JSON files, nothing heavier than NumPy is imported.
"""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import itemgetter
from typing import Any

from ..core.table import Columns
from ..io.paths.files import require_new, write_new
from .declaration import FIT_INPUT_CHECK, LIMITATIONS, POINTS, RESIDUAL_METRICS
from .distance import measure_residuals
from .files.version_1 import encode, hash_of, is_json, read_document
from .spec.checks import align
from .spec.headers import PREDICTIONS, SCHEMA_VERSION, SPEC, Attrs, check_binding, provenance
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


Running = Callable[[], AbstractContextManager[object]]
"""Starts what stores are computed on."""


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """JSON has no cycles, and looking for them takes as long as parsing it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def spec_hash(path: str, running: Running) -> str:
    """Return the hash of any JSON document, or of a stored spec, which is verified."""
    if is_json(path):
        return hash_of(path)
    from .files.specs import read_spec
    from .spec.digest import verify

    with running():
        verify(spec := read_spec(path))
    return str(spec.attrs["spec_sha256"])


def _report_on_datasets(spec: str, predictions: str, store: str | None) -> dict[str, Any]:
    from ..io.store.datasets import write_dataset
    from .files.specs import read_predictions, read_spec
    from .residuals import point_residuals
    from .summary.run import TargetRun

    result = point_residuals(spec=read_spec(spec), predictions=read_predictions(predictions))
    summary = TargetRun.of(result, POINTS).summary.data  # which refuses before any write
    if store:
        write_dataset(result, store)
    return report(result.attrs, summary)


def _verdict(report: dict[str, Any]) -> tuple[bytes, int]:
    return encode(report), int(report["within_tolerance"] < report["expected"])


def validate(spec: str, predictions: str, out: str | None, running: Running) -> tuple[bytes, int]:
    """Return the report and the exit code, and write the report or the residuals to ``out``."""
    if out:
        require_new(out)
    store = out if out and out.rstrip("/\\").lower().endswith(".zarr") else None
    if is_json(spec) and is_json(predictions):
        with _no_garbage_collection():
            sides = read_document(spec, SPEC), read_document(predictions, PREDICTIONS)
            content, code = _verdict(
                full_report(*(x for s in sides for x in (s.header, s.columns)))
            )
        if store:
            _report_on_datasets(spec, predictions, store)
    else:
        with running():
            content, code = _verdict(_report_on_datasets(spec, predictions, store))
    if out and not store:
        write_new(out, content)
    return content, code
