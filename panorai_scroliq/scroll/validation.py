"""Held-out points against their frozen spec, as the version 1 report.

For JSON files, nothing heavier than NumPy is imported.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ..io.paths.files import require_new, write_new
from .declaration import POINTS
from .files.version_1 import encode, hash_of, is_json, read_document
from .spec.headers import PREDICTIONS, SPEC
from .version_1 import full_report, report

Running = Callable[[], AbstractContextManager[None]]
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
