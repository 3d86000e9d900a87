"""The protocol that spells out an evaluator's options, and reading such a protocol back."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..core.errors import InputError
from ..core.metrics import COUNTS, scalars_of
from ..core.options import Options, text
from ..core.protocol import AD_HOC, EvaluationProtocol
from .evaluator import Evaluator

EMPTY_VALUES = "empty_set_values"
"""The parameter that holds each metric's value when there is nothing to measure."""

parse_protocol = lru_cache(maxsize=4)(EvaluationProtocol.from_json)  # a million labels take seconds


def protocol_for(
    evaluator: Evaluator, options: Options, protocol_id: str = AD_HOC, version: int = 1
) -> EvaluationProtocol:
    """Write out every option and metric, so that no later release can change what they mean."""
    metrics = evaluator.metrics(options)
    parameters = options.to_dict() | {
        "metrics": [metric.name for metric in metrics],
        EMPTY_VALUES: {metric.name: metric.empty for metric in metrics},
    }
    scalars = scalars_of(metrics)
    pooled = [scalar.pooled_name for scalar in scalars if scalar.pooled_name]
    in_record = [*(scalar.name for scalar in scalars), *pooled, *COUNTS]
    return EvaluationProtocol(protocol_id, version, evaluator.name, in_record, parameters)


def protocol_attrs(protocol: EvaluationProtocol) -> dict[str, str]:
    """Return the attrs in which a result or a comparison holds its protocol."""
    return {"protocol": protocol.to_json(), "protocol_fingerprint": protocol.fingerprint}


def protocol_in(
    attrs: Mapping[Any, Any], evaluator: Evaluator, options: Options
) -> EvaluationProtocol:
    """Return the protocol that a result holds, or else "ad-hoc" with its options."""
    if "protocol" not in attrs:
        return protocol_for(evaluator, options)
    protocol = parse_protocol(text("The result's protocol", attrs["protocol"]))
    if protocol.fingerprint != attrs.get("protocol_fingerprint"):
        raise InputError(
            "The result's protocol does not have its protocol_fingerprint: one of the two attrs "
            "was edited. Evaluate again."
        )
    return protocol
