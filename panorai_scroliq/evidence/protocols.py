"""Freezing a protocol for one of our evaluators, and running exactly that."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, get_args

import xarray as xr

from ..core.canonical import thaw
from ..core.errors import InputError, InputTypeError, some
from ..core.item import INTERFACE
from ..core.metrics import Evaluator
from ..core.options import Options, choice, text
from ..core.outcome import OnError
from ..core.protocol import EvaluationProtocol
from ..core.summary import Averaging
from ..presets.papers import paper_named
from .digests import sample_digests, set_digest, with_digests
from .evaluators import EVALUATORS, evaluator_of, function_of
from .figures import figures_of, record_names
from .pins import PINS, Pins

AD_HOC = "ad-hoc"
"""The ``protocol_id`` of a result that was scored without a protocol."""
_CONVENTIONS = "empty_set_values"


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
        range, region, class, image, feature, pose, points, surface or sheets.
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
        The averaging, ``"mean"`` or ``"pooled"``, that summaries and comparisons take by default.
    **options
        Those of the evaluator's function, such as `range_metrics`.

    Returns
    -------
    EvaluationProtocol

    Examples
    --------
    >>> protocol = ps.freeze_protocol("range", protocol_id="indoor", max_range=10)
    >>> protocol.parameters["max_range"], protocol.parameters["weighting"]
    (10.0, 'solid_angle')
    """
    declared = _evaluator_named(evaluator)
    unpinned = _frozen(declared, declared.options.from_dict(options), protocol_id, version)
    pins = Pins.checked(declared, split=split, samples=samples, reference_reading=reference_reading)
    if reference is not None:
        pins = pins.bound_to(reference)
    parameters = {**unpinned.parameters, **pins.to_dict(), **_averaging(declared, how)}
    return dataclasses.replace(unpinned, parameters=parameters)


def paper_protocol(name: str, **changes: Any) -> EvaluationProtocol:
    """Give the protocol that computes what a paper's depth script does, in metres.

    It holds the script's mask, steps, metrics and averaging. ``panorai-scroliq papers`` lists them.

    Parameters
    ----------
    name
        The preset, such as ``"unifuse"``.
    **changes
        Options of `range_metrics`, or ``how``, in place of the script's own. The protocol is then
        named ``NAME-changed``. The other keywords of `freeze_protocol`, such as ``reference``,
        change no figure and keep the name.

    Returns
    -------
    EvaluationProtocol

    Examples
    --------
    HoHoNet clamps both sides to 10 m:

    >>> protocol = ps.paper_protocol("hohonet")
    >>> result = ps.evaluate(protocol, ps.erp([[9.0, 12.0]]), ps.erp([[10.0, 30.0]]))
    >>> float(ps.summarize(result).mae), ps.paper_protocol("hohonet", max_range=8).protocol_id
    (0.5, 'hohonet-changed')
    """
    paper = paper_named(name)
    own = freeze_protocol("range", protocol_id=paper.name, **paper.keywords)
    keywords: dict[str, Any] = {"protocol_id": paper.name, **paper.keywords, **changes}
    protocol = freeze_protocol("range", **keywords)
    unpinned = {key: value for key, value in protocol.parameters.items() if key not in PINS}
    if "protocol_id" in changes or unpinned == dict(own.parameters):
        return protocol
    return dataclasses.replace(protocol, protocol_id=f"{paper.name}-changed")


def _averaging(evaluator: Evaluator, how: str | None) -> dict[str, str]:
    if how is None:
        return {}
    if evaluator.dim != "sample":
        raise InputError(
            f"how does not apply to the {evaluator.name} evaluator, whose figures are over all "
            f"{evaluator.dim}s. Leave it out."
        )
    return {"how": choice("how", how, get_args(Averaging))}


def _evaluator_named(name: str) -> Evaluator:
    return EVALUATORS[choice("evaluator", text("evaluator", name), list(EVALUATORS))]


def _frozen(
    evaluator: Evaluator, options: Options, protocol_id: str, version: int
) -> EvaluationProtocol:
    metrics = evaluator.metrics(options)
    parameters = options.to_dict() | {
        "metrics": [metric.name for metric in metrics],
        _CONVENTIONS: {metric.name: metric.empty for metric in metrics},
    }
    names = record_names(figures_of(evaluator, options))
    return EvaluationProtocol(protocol_id, version, evaluator.name, names, parameters)


def unpack(protocol: EvaluationProtocol) -> tuple[Evaluator, Options, Pins]:
    """Give what a protocol asks for, and refuse one that this release cannot run exactly."""
    if not isinstance(protocol, EvaluationProtocol):
        raise InputTypeError(
            f"The protocol is a {type(protocol).__name__}. Make one with ps.freeze_protocol, or "
            "read a file with ps.EvaluationProtocol.load."
        )

    def refusal(cause: str) -> InputError:
        return InputError(
            f"The protocol {protocol.protocol_id!r} {cause}. Run it with the release that froze "
            "it, or freeze a new one."
        )

    if protocol.interface != INTERFACE:
        raise refusal(f"is written for {protocol.interface!r}, and this is {INTERFACE!r}")
    if protocol.evaluator not in EVALUATORS:
        raise refusal(f"is for {protocol.evaluator!r}, which is none of {', '.join(EVALUATORS)}")
    evaluator, parameters = EVALUATORS[protocol.evaluator], protocol.parameters
    required = [*evaluator.options.written_names(), _CONVENTIONS]
    known = (*evaluator.options.names(), _CONVENTIONS, "how", *PINS)
    if unknown := [name for name in parameters if name not in known]:
        raise refusal(f"has the unknown option {some(unknown)}")
    if absent := [name for name in required if name not in parameters]:
        raise refusal(f"does not state {some(absent)}")
    options = evaluator.options_of(parameters)
    ours = _frozen(evaluator, options, protocol.protocol_id, protocol.version)
    if parameters[_CONVENTIONS] != ours.parameters[_CONVENTIONS]:
        raise refusal(f"has other {_CONVENTIONS} than {thaw(ours.parameters[_CONVENTIONS])}")
    if differing := set(protocol.metric_names) ^ set(ours.metric_names):
        raise refusal(f"and its options disagree on the metric_names {some(sorted(differing))}")
    _averaging(evaluator, parameters.get("how"))
    pins = Pins.checked(evaluator, **{name: parameters.get(name) for name in PINS})
    return evaluator, options, pins


def evaluate(
    protocol: EvaluationProtocol, prediction: Any, reference: Any, *, on_error: OnError = "raise"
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
        ``reference_digest``: the SHA-256 of each sample's content. The attr
        ``prediction_reading`` says how a prediction's files were read.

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
        digests = sample_digests(protocol.evaluator, reference, "reference")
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
    """Give the results of protocols of one evaluator, which share their inputs' digests.

    Nothing is read, so the caller must `require_pinned_content`. Without ``with_inputs``, there
    are digests only if a protocol pins the content.
    """
    unpacked = [unpack(protocol) for protocol in protocols]
    choice("on_error", on_error, get_args(OnError))
    evaluator = unpacked[0][0]
    score, results = function_of(evaluator.name), []
    if evaluator.dim != "sample":
        for _, options, pins in unpacked:
            pins.check_spec(reference)
            results.append(score(prediction, reference, **options.to_dict()))
    else:
        theirs = sample_digests(evaluator.name, reference, "reference")
        for _, options, pins in unpacked:
            pins.check_reference(reference, theirs)
            results.append(score(prediction, reference, on_error=on_error, **options.to_dict()))
        if with_inputs or any(pins.reference_digest for *_, pins in unpacked):
            tolerate = on_error == "record"
            ours = sample_digests(evaluator.name, prediction, "prediction", tolerate=tolerate)
            results = [with_digests(result, ours, theirs) for result in results]
        if "reading" in prediction.attrs:  # it belongs to the run, so that models still compare
            reading = prediction.attrs["reading"]
            results = [result.assign_attrs(prediction_reading=reading) for result in results]
    return [
        result.assign_attrs(
            _averaging(evaluator, protocol.parameters.get("how")),
            protocol=protocol.to_json(),
            protocol_fingerprint=protocol.fingerprint,
        )
        for protocol, result in zip(protocols, results, strict=True)
    ]


def require_pinned_content(result: xr.Dataset, reference_digest: str | None) -> None:
    """Refuse a result whose reference has other labels or content than its protocol pins."""
    pins = unpack(protocol_of(result))[2]
    pins.check_labels(result, "result")
    pins.check_digest(reference_digest)


_parsed = lru_cache(maxsize=4)(EvaluationProtocol.from_json)  # a million labels take seconds


def protocol_of(result: xr.Dataset) -> EvaluationProtocol:
    """Give a result's protocol. One that was scored without gets "ad-hoc", with its options."""
    evaluator = evaluator_of(result)
    if "protocol" not in result.attrs:
        return _frozen(evaluator, evaluator.options_of(result.attrs), AD_HOC, 1)
    protocol = _parsed(text("The result's protocol", result.attrs["protocol"]))
    if protocol.fingerprint != result.attrs.get("protocol_fingerprint"):
        raise InputError(
            "The result's protocol does not have its protocol_fingerprint: one of the two attrs "
            "was edited. Evaluate again."
        )
    return protocol
