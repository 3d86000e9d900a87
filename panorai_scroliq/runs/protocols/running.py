"""Scoring exactly as a protocol says."""

from collections.abc import Sequence
from typing import Any, get_args

import xarray as xr

from ...core.options import choice
from ...core.protocol import EvaluationProtocol
from ...registry import evaluator_of
from ..finishing import stamped
from ..labels import REFERENCE_READING
from ..results import OnError
from .digests import set_digest, side_digests, with_digests
from .freezing import held_averaging, protocol_of, terms_of


def evaluate(
    protocol: EvaluationProtocol,
    prediction: Any,
    reference: Any = None,
    *,
    on_error: OnError = "raise",
) -> xr.Dataset:
    """Score a prediction exactly as a protocol says.

    It refuses a reference with other labels, other content or another way of reading than the
    protocol pins. Where the content is pinned, the reference is read now to check it.

    Parameters
    ----------
    protocol
        From `freeze_protocol`, or from ``EvaluationProtocol.load``.
    prediction, reference
        What the evaluator's function takes: datasets, or predictions or a surface and their spec.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.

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
    (result,) = evaluate_together([protocol], prediction, reference, on_error)
    if "reference_digest" in result and "reference_digest" in protocol.parameters:
        # The result's own digests stay lazy, so that they are of the bytes that are scored.
        digests: Any = side_digests(evaluator_of(result), reference, "reference")
        require_pinned_content(result, set_digest(digests))
    return result


def evaluate_together(
    protocols: Sequence[EvaluationProtocol],
    prediction: Any,
    reference: Any,
    on_error: OnError,
    *,
    with_inputs: bool = True,
) -> list[xr.Dataset]:
    """Return the results of protocols of one evaluator, which share their inputs' digests.

    Nothing is read, so the caller must `require_pinned_content`. Without ``with_inputs``, there
    are digests only if a protocol pins the content.
    """
    unpacked = [terms_of(protocol) for protocol in protocols]
    choice("on_error", on_error, get_args(OnError))
    evaluator = unpacked[0][0]
    sides, results = evaluator.inputs.given(prediction, reference), []
    # The last side is the one whose every sample counts.
    expected = side_digests(evaluator, sides[-1], evaluator.inputs.sides[-1])
    for _, options, pins in unpacked:
        pins.check_reference(sides[-1], expected)
        results.append(evaluator.score(*sides, on_error=on_error, **options.to_dict()))
    if expected is not None:
        if with_inputs or any(pins.reference_digest for *_, pins in unpacked):
            tolerate = on_error == "record"
            digests: Any = [side_digests(evaluator, prediction, "prediction", tolerate=tolerate)]
            results = [with_digests(r, [*digests, expected][: len(sides)]) for r in results]
        # A prediction's reading belongs to the run, so that models still compare.
        for name, side in ("prediction_reading", prediction), (REFERENCE_READING, reference):
            if "reading" in getattr(side, "attrs", ()):
                results = [result.assign_attrs({name: side.attrs["reading"]}) for result in results]
    for result, protocol in zip(results, protocols, strict=True):
        result.attrs |= held_averaging(evaluator, protocol.parameters.get("how"))
        result.attrs |= {
            "protocol": protocol.to_json(),
            "protocol_fingerprint": protocol.fingerprint,
        }
    return [stamped(result, evaluator, distinct=True) for result in results]


def require_pinned_content(result: xr.Dataset, reference_digest: str | None) -> None:
    """Refuse a result whose reference has other labels or content than its protocol pins."""
    pins = terms_of(protocol_of(result))[2]
    pins.check_labels(result, "result")
    pins.check_digest(reference_digest)
