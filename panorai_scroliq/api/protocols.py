"""Freezing a protocol, scoring under it, and making the record of a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import xarray as xr

from ..core.metrics import Averaging
from ..core.options import choice
from ..core.protocol import EvaluationProtocol
from ..core.record import EvaluationRecord
from ..registry import KNOWN, evaluator_named
from ..runs.citing.presets import preset_named
from ..runs.digests import set_digest
from ..runs.flow import hash_inputs, score_lazily
from ..runs.pins import OtherContentError
from ..runs.records import RECORD_FIELDS, backend_of, record_of
from ..runs.results import OnError
from ..runs.run import Duplicates, as_run, row_labels
from ..runs.sources import with_spelling
from ..runs.terms import Terms, freeze, freeze_preset


def freeze_protocol(
    evaluator: str,
    *,
    protocol_id: str,
    version: int = 1,
    split: str | None = None,
    samples: Iterable[Any] | None = None,
    reference: xr.Dataset | xr.DataArray | None = None,
    reference_reading: Mapping[str, Any] | None = None,
    how: Averaging | None = None,
    **options: Any,
) -> EvaluationProtocol:
    """Check an evaluator's options, and freeze them before any held-out result is opened.

    Every default and each metric's value on an empty set are written out, so that a later
    release cannot change what the fingerprint means.

    Parameters
    ----------
    evaluator
        Its name, such as range, class, pose or surface.
    protocol_id, version
        The protocol's name, and its version from 1.
    split
        The name of the split, such as ``"test"``.
    samples
        The labels that the reference must have, in any order.
    reference
        The reference or the spec. It is read now, and pins its labels, the digest of its content,
        and how its files were read.
    reference_reading
        How the reference's files must be read, as keywords of its reader, such as
        ``{"encoding": "stanford2d3d"}``.
    how
        The averaging, ``"mean"`` or ``"pooled"``, that its runs have, if not the evaluator's.
    **options
        Those of the evaluator's function, such as `range_metrics`.

    Examples
    --------
    >>> protocol = ps.freeze_protocol("range", protocol_id="indoor", max_range=10)
    >>> protocol.parameters["max_range"], protocol.parameters["weighting"]
    (10.0, 'solid_angle')
    """
    return freeze(
        evaluator_named(evaluator),
        protocol_id=protocol_id,
        version=version,
        split=split,
        samples=samples,
        reference=reference,
        reference_reading=reference_reading,
        how=how,
        **options,
    )


def paper_protocol(name: str, **changes: Any) -> EvaluationProtocol:
    """Return the protocol that computes what a paper's script does. Ranges are in metres.

    It holds the script's mask, steps, metrics and averaging. ``panorai-scroliq papers`` lists them.

    Parameters
    ----------
    name
        The preset, such as ``"unifuse"``. A paper with scripts for several evaluators has a
        name for each, such as ``"panovggt-pose"``.
    **changes
        Options of its evaluator, or ``how``, in place of the script's own. The protocol is then
        named ``NAME-changed``. The other keywords of `freeze_protocol`, such as ``reference``,
        change no figure and keep the name.

    Examples
    --------
    HoHoNet clamps both sides to 10 m:

    >>> protocol = ps.paper_protocol("hohonet")
    >>> result = ps.evaluate(protocol, ps.erp([[9.0, 12.0]]), ps.erp([[10.0, 30.0]]))
    >>> float(ps.summarize(result).mae), ps.paper_protocol("hohonet", max_range=8).protocol_id
    (0.5, 'hohonet-changed')
    """
    return freeze_preset(preset_named(name, KNOWN), **changes)


def evaluate(
    protocol: EvaluationProtocol | str,
    prediction: Any,
    reference: Any = None,
    *,
    on_error: OnError = "raise",
    metrics: Sequence[Any] = (),
) -> xr.Dataset:
    """Score a prediction exactly as a protocol says.

    It refuses a reference with other labels or other content than the protocol pins, and reads it
    now to check that. Where no content is pinned, it refuses another way of reading.

    Parameters
    ----------
    protocol
        From `freeze_protocol` or ``EvaluationProtocol.load``, or a signature.
    prediction, reference
        What the evaluator's function takes: datasets, or predictions or a surface and their spec.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    metrics
        The own metrics of a protocol that was read from a file, which keeps only their hashes.

    Returns
    -------
    xarray.Dataset
        The evaluator's result, lazy if an input is, with the attrs ``protocol`` (its JSON) and
        ``protocol_fingerprint``. Per-sample results also have ``prediction_digest`` and
        ``reference_digest``: the SHA-256 of each sample's content. The attrs
        ``prediction_reading`` and ``reference_reading`` say how their files were read.

    Examples
    --------
    >>> reference = ps.erp(np.ones((2, 4, 8)), samples=["a", "b"], units="m")
    >>> protocol = ps.freeze_protocol("range", protocol_id="indoor", reference=reference)
    >>> result = ps.evaluate(protocol, ps.erp(np.full((1, 4, 8), 3.0), samples=["a"]), reference)
    >>> result.rmse.values.round(9).tolist(), result.status.values.tolist()
    ([2.0, nan], ['ok', 'missing'])
    """
    terms = Terms.of_protocol(protocol, KNOWN, reference, metrics)
    choice("on_error", on_error, get_args(OnError))
    reference = with_spelling(reference, terms.pins.samples)
    sides = terms.evaluator.inputs.arguments(prediction, reference)
    sides = terms.evaluator.inputs.regroup()(sides, terms.options)
    digests = hash_inputs(terms, sides, on_error)
    if digests and terms.pins.reference_digest:
        terms.pins.require_labels(row_labels(digests[-1]), "reference")
        try:  # the result's own digests stay lazy, so that they are of the bytes that are scored
            terms.pins.require_digest(set_digest(digests[-1]))
        except OtherContentError as refusal:
            digests[-1] = terms.pins.equivalent_digests(reference, refusal)
    run = score_lazily(terms, sides, digests, on_error)
    if not digests:
        terms.pins.require_of(run)
    return run.to_dataset()


def make_record(
    result: xr.Dataset | Sequence[xr.Dataset],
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

    Its metrics are those that `summarize` gives, their pooled forms (``pooled_mae`` and so on), and
    the counts ``expected``, ``evaluated``, ``missing`` and ``failed``. A value that is undefined or
    infinite is None. A name that is neither given nor known is "undeclared".

    Parameters
    ----------
    result
        Of one model, from `evaluate` or from a function such as `range_metrics`.
        A lazy one is computed.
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
    >>> round(record.metrics["rmse"], 9), record.metrics["evaluated"], record.protocol.signature
    (2.0, 1, 'range')
    """
    declared = {name: value for name, value in locals().items() if name in RECORD_FIELDS}
    run = as_run(result, KNOWN, duplicates)
    run.require_one_model()
    return record_of(run.load() if run.evaluator.per_sample else run, backend_of(run), declared)
