"""From a run to its record."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

from .. import __version__
from ..core.errors import InputError
from ..core.metrics import scalars_of
from ..core.record import EvaluationRecord
from ..core.table import json_ready
from .run import UNDECLARED, Run
from .terms import Terms

_NAMES = ("algorithm_id", "subject_id", "input_id", "reference_id", "split")
RECORD_FIELDS = ("algorithm_config", "artifact_sha256", *_NAMES)
"""What users may declare in a record."""
_LIBRARIES = ("numpy", "scipy", "numba", "xarray", "dask", "zarr")


@cache
def environment() -> Mapping[str, str]:
    """Describe the software that measures, and nothing of its user or host."""
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        **{name: metadata.version(name) for name in _LIBRARIES},
    }


def backend_of(run: Run) -> str:
    """Name what computes a run that has not been computed yet."""
    return "dask" if run.is_lazy else "numpy"


def record_of(run: Run, backend: str, declared: Mapping[str, Any]) -> EvaluationRecord:
    """Make a run's record, with what the user declared of `RECORD_FIELDS`."""
    pins = Terms.of_protocol(run.protocol, [run.evaluator]).pins
    pins.require_of(run)
    prediction, reference = run.digests
    checkpoint = run.data.attrs.get("checkpoint_sha256")
    fields: dict[str, Any] = {
        "algorithm_id": run.algorithm_id or UNDECLARED,
        "algorithm_config": {},
        "artifact_sha256": checkpoint,
        "subject_id": run.subject,
        "input_id": f"sha256:{prediction}" if prediction else UNDECLARED,
        "reference_id": f"sha256:{reference}" if reference else UNDECLARED,
        "split": pins.split or UNDECLARED,
    }
    fields |= {name: value for name, value in declared.items() if value is not None}
    record = EvaluationRecord(
        run.protocol,
        package_version=__version__,
        backend=backend,
        metrics=_figures(run),
        environment=environment(),
        **fields,
    )
    for name, known in (("split", pins.split), ("artifact_sha256", checkpoint)):
        if known not in (None, getattr(record, name)):
            raise InputError(
                f"{name} is {getattr(record, name)!r}, and the result is of {known!r}. "
                "Leave it out."
            )
    return record


def _figures(run: Run) -> dict[str, Any]:
    """Return the run's own figures, their pooled forms, and the counts."""
    scalars = scalars_of(run.evaluator.metrics(run.options))
    figures = {scalar.name: scalar.of(run.summary.data) for scalar in scalars}
    if poolable := [scalar for scalar in scalars if scalar.pooled_name]:
        pooled = run.averaged("pooled").summary.data
        figures |= {str(scalar.pooled_name): scalar.of(pooled) for scalar in poolable}
    return json_ready(figures | run.summary.counts)
