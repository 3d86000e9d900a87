"""From a result to its record."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

import xarray as xr

from ... import __version__
from ...core.errors import InputError
from ...core.metrics import COUNTS
from ...core.record import EvaluationRecord
from ...core.table import json_ready
from ..evaluator import Evaluator
from ..summaries import Batches, labelled, require_one_model, summary_of
from ..summary import Duplicates
from .digests import input_digests
from .freezing import protocol_of, terms_of

UNDECLARED = "undeclared"
_LIBRARIES = ("numpy", "scipy", "numba", "xarray", "dask", "zarr")


@cache
def environment() -> Mapping[str, str]:
    """Describe the software that measures, and nothing of its user or host."""
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        **{name: metadata.version(name) for name in _LIBRARIES},
    }


def make_record(
    result: Batches,
    *,
    algorithm_id: str | None = None,
    algorithm_config: Mapping[str, Any] | None = None,
    artifact_sha256: str | None = None,
    subject_id: str | None = None,
    input_id: str | None = None,
    reference_id: str | None = None,
    split: str | None = None,
    duplicates: Duplicates = "refuse",
) -> EvaluationRecord:
    """Make the record of a result, with this package's version, backend and environment.

    Its metrics are the means over samples, their pooled forms (``pooled_mae`` and so on), and the
    counts ``expected``, ``evaluated``, ``missing`` and ``failed``. A value that is undefined or
    infinite is None. A name that is neither given nor known is "undeclared".

    Parameters
    ----------
    result
        Of one model, from `evaluate` or from a function such as `range_metrics`, which gets the
        protocol "ad-hoc". A lazy one is computed.
    algorithm_id, algorithm_config
        What made the prediction, and its settings as JSON.
    artifact_sha256
        The checksum of the checkpoint. Scroll predictions bring their own.
    subject_id
        What was evaluated. By default the scan, the one sample, or the number of samples.
    input_id, reference_id
        By default ``sha256:`` and the digest of the prediction, and of the reference.
    split
        By default the protocol's.
    duplicates
        As in `summarize`, for a list of batches.

    Examples
    --------
    >>> result = ps.range_metrics(ps.erp(np.full((4, 8), 3.0)), ps.erp(np.ones((4, 8))))
    >>> record = ps.make_record(result, algorithm_id="net")
    >>> round(record.metrics["rmse"], 9), record.metrics["evaluated"], record.protocol.protocol_id
    (2.0, 1, 'ad-hoc')
    """
    protocol = protocol_of(result := labelled(result, duplicates))
    evaluator, _, pins = terms_of(protocol)
    require_one_model(result)
    # Attrs survive .isel, and a part must not pass for the whole split.
    pins.check_labels(result, "result")
    backend = "dask" if any(v.chunks for v in result.variables.values()) else "numpy"
    result = result if evaluator.rows.out_of_core else result.compute()
    predicted, truth = input_digests(result)
    pins.check_digest(truth)

    scalars = evaluator.scalars_of(protocol.parameters)
    mean = summary_of(result, "mean")
    pooled = summary_of(result, "pooled") if evaluator.rows.averaged else mean
    metrics = {scalar.name: scalar.of(mean) for scalar in scalars}
    metrics |= {scalar.pooled_name: scalar.of(pooled) for scalar in scalars if scalar.pooled_name}
    metrics |= {name: mean[name].values for name in COUNTS}

    declared = result.attrs.get("checkpoint_sha256")
    names = {
        "algorithm_id": (algorithm_id, None),
        "subject_id": (subject_id, _subject(result, evaluator)),
        "input_id": (input_id, predicted and f"sha256:{predicted}"),
        "reference_id": (reference_id, truth and f"sha256:{truth}"),
        "split": (split, pins.split),
    }
    fields: dict[str, Any] = {
        name: (known or UNDECLARED) if given is None else given
        for name, (given, known) in names.items()
    }
    record = EvaluationRecord(
        protocol,
        algorithm_config={} if algorithm_config is None else algorithm_config,
        package_version=__version__,
        backend=backend,
        metrics=json_ready(metrics),
        artifact_sha256=declared if artifact_sha256 is None else artifact_sha256,
        environment=environment(),
        **fields,
    )
    for name, known in (("split", pins.split), ("artifact_sha256", declared)):
        if known not in (None, getattr(record, name)):
            raise InputError(
                f"{name} is {getattr(record, name)!r}, and the result is of {known!r}. "
                "Leave it out."
            )
    return record


def _subject(result: xr.Dataset, evaluator: Evaluator) -> str:
    if evaluator.inputs.subject in result.attrs:
        return result.attrs[evaluator.inputs.subject]
    labels = evaluator.rows.labels(result)
    if len(labels) == 1 and evaluator.rows.label in result.coords and labels[0].strip():
        return labels[0]
    return f"{len(labels)} {evaluator.rows.dim}{'s' * (len(labels) > 1)}"
