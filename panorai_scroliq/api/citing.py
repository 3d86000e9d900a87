"""The signature and the sentence of a protocol, which need the list of evaluators."""

from copy import copy
from typing import Any, cast

import xarray as xr

from ..core.errors import InputError, ScroliqError
from ..core.protocol import EvaluationProtocol
from ..registry import KNOWN
from ..runs.citing.sentences import describe, describe_foreign
from ..runs.citing.signatures import signature_of, stated_protocol
from ..runs.evaluator import evaluator_of
from ..runs.labels import unstamp
from ..runs.protocols import parse_protocol
from ..runs.run import Figures
from ..runs.terms import Terms


def protocol_of(result: xr.Dataset) -> EvaluationProtocol:
    """Return how a result was scored, with or without a protocol. Nothing is computed.

    Parameters
    ----------
    result
        Of any evaluator. It may also be a run of an archive, a summary or a comparison, whose
        averaging the protocol then holds.

    Examples
    --------
    >>> result = ps.range_metrics(ps.erp([[2.0, 3.0]]), ps.erp([[1.0, 3.0]]), max_range=10)
    >>> ps.protocol_of(result).signature
    'range|max_range:10'
    >>> ps.protocol_of(ps.summarize(result, how="pooled")).signature
    'range|max_range:10|how:pooled'
    """
    evaluator = evaluator_of(result, KNOWN)
    if "metric" in result.dims and "protocol" in result.attrs:  # a comparison
        parameters = parse_protocol(result.attrs["protocol"]).parameters
        data, options = result, evaluator.options_of(parameters)
    elif "protocol" in result.dims:
        raise InputError("These figures are of several protocols. Pass one of their runs.")
    else:
        data, options = unstamp(result, evaluator)
    figures = Figures(data, evaluator, options)
    protocol = copy(stated_protocol(figures))  # runs in other units may share the cached one
    protocol._set(_units=figures.units)
    return protocol


def signature(protocol: EvaluationProtocol) -> str:
    """Do what ``EvaluationProtocol.signature`` documents."""
    terms = _own_terms(protocol)
    return signature_of(protocol, terms.evaluator if terms else None)


def sentence(protocol: EvaluationProtocol) -> str:
    """Do what ``EvaluationProtocol.describe`` documents."""
    terms = _own_terms(protocol)
    return describe(terms) if terms else describe_foreign(protocol)


def from_signature(text: str, samples: Any, reference: Any, metrics: Any) -> EvaluationProtocol:
    """Do what ``EvaluationProtocol.from_signature`` documents."""
    terms = Terms.of_signature(text, KNOWN, metrics).checked(reference, samples)
    return cast(EvaluationProtocol, terms.protocol)


def _own_terms(protocol: EvaluationProtocol) -> Terms | None:
    try:
        return Terms.of_protocol(protocol, KNOWN)
    except ScroliqError:  # it is another program's, or a later release's
        return None
