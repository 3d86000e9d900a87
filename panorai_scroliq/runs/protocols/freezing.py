"""Freezing a protocol for one of our evaluators, and reading back what it asks for."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, get_args

import xarray as xr

from ...core.canonical import thaw
from ...core.document import INTERFACE
from ...core.errors import InputError, InputTypeError, some
from ...core.metrics import COUNTS, Averaging, Scalar
from ...core.options import Options, choice, text
from ...core.protocol import AD_HOC, EvaluationProtocol
from ...registry import EVALUATORS, evaluator_named, evaluator_of
from ..evaluator import Evaluator
from .pins import PINS, Pins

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
        The averaging, ``"mean"`` or ``"pooled"``, that summaries and comparisons take by default.
    **options
        Those of the evaluator's function, such as `range_metrics`.

    Examples
    --------
    >>> protocol = ps.freeze_protocol("range", protocol_id="indoor", max_range=10)
    >>> protocol.parameters["max_range"], protocol.parameters["weighting"]
    (10.0, 'solid_angle')
    """
    declared = evaluator_named(evaluator)
    unpinned = _frozen(declared, declared.options.from_dict(options), protocol_id, version)
    pins = Pins.checked(declared, split=split, samples=samples, reference_reading=reference_reading)
    if reference is not None:
        pins = pins.bound_to(reference)
    parameters = {**unpinned.parameters, **pins.to_dict(), **held_averaging(declared, how)}
    return dataclasses.replace(unpinned, parameters=parameters)


def held_averaging(evaluator: Evaluator, how: str | None) -> dict[str, str]:
    """Check the averaging of a protocol, and return it as a parameter if there is one."""
    if how is None:
        return {}
    if not evaluator.rows.averaged:
        raise InputError(
            f"how does not apply to the {evaluator.name} evaluator, whose figures are over all "
            f"{evaluator.rows.dim}s. Leave it out."
        )
    return {"how": choice("how", how, get_args(Averaging))}


def _frozen(
    evaluator: Evaluator, options: Options, protocol_id: str, version: int
) -> EvaluationProtocol:
    metrics = evaluator.metrics(options)
    parameters = options.to_dict() | {
        "metrics": [metric.name for metric in metrics],
        _CONVENTIONS: {metric.name: metric.empty for metric in metrics},
    }
    names = _record_names(evaluator.scalars_of(parameters))
    return EvaluationProtocol(protocol_id, version, evaluator.name, names, parameters)


def _record_names(scalars: Sequence[Scalar]) -> list[str]:
    """List what a record holds: the means, the pooled forms, and the counts."""
    pooled = [scalar.pooled_name for scalar in scalars if scalar.pooled_name]
    return [*(scalar.name for scalar in scalars), *pooled, *COUNTS]


def terms_of(protocol: EvaluationProtocol) -> tuple[Evaluator, Options, Pins]:
    """Return what a protocol asks for, and refuse one that this release cannot run exactly."""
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
    predicted = _frozen(evaluator, options, protocol.protocol_id, protocol.version)
    if parameters[_CONVENTIONS] != predicted.parameters[_CONVENTIONS]:
        raise refusal(f"has other {_CONVENTIONS} than {thaw(predicted.parameters[_CONVENTIONS])}")
    if differing := set(protocol.metric_names) ^ set(predicted.metric_names):
        raise refusal(f"and its options disagree on the metric_names {some(sorted(differing))}")
    held_averaging(evaluator, parameters.get("how"))
    pins = Pins.checked(evaluator, **{name: parameters.get(name) for name in PINS})
    return evaluator, options, pins


_parsed = lru_cache(maxsize=4)(EvaluationProtocol.from_json)  # a million labels take seconds


def protocol_of(result: xr.Dataset) -> EvaluationProtocol:
    """Return a result's protocol. One that was scored without gets "ad-hoc", with its options."""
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
