"""The presets of papers as protocols, and scoring under several of them."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ....core.errors import InputError, InputWarning
from ....core.options import sequence
from ....core.protocol import EvaluationProtocol
from ....runs.protocols.freezing import freeze_protocol
from ....runs.protocols.pins import PINS
from ..declaration import EVALUATOR
from .presets import COLUMNS, paper_named, paper_of, papers


def paper_protocol(name: str, **changes: Any) -> EvaluationProtocol:
    """Return the protocol that computes what a paper's depth script does, in metres.

    It holds the script's mask, steps, metrics and averaging. ``panorai-scroliq papers`` lists them.

    Parameters
    ----------
    name
        The preset, such as ``"unifuse"``.
    **changes
        Options of `range_metrics`, or ``how``, in place of the script's own. The protocol is then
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
    paper = paper_named(name)
    own = freeze_protocol(EVALUATOR.name, protocol_id=paper.name, **paper.keywords)
    keywords: dict[str, Any] = {"protocol_id": paper.name, **paper.keywords, **changes}
    if "delta_thresholds" in changes:  # the script's own are among its columns
        further = sequence("delta_thresholds", changes["delta_thresholds"])
        keywords["delta_thresholds"] = [*own.parameters["delta_thresholds"], *further]
    protocol = freeze_protocol(EVALUATOR.name, **keywords)
    unpinned = {key: value for key, value in protocol.parameters.items() if key not in PINS}
    if unpinned == dict(own.parameters) or protocol.protocol_id.lower() != paper.name:
        return protocol
    return dataclasses.replace(protocol, protocol_id=f"{paper.name}-changed")


def applicable(
    protocols: Sequence[EvaluationProtocol], prediction_units: str | None
) -> list[EvaluationProtocol]:
    """Leave out the presets whose scripts cannot take such a prediction, unless that is all."""
    unfit = [
        protocol
        for protocol in protocols
        if paper_of(protocol.parameters)
        and EVALUATOR.options_of(protocol.parameters).unmet_need(prediction_units)
    ]
    if unfit:
        names = ", ".join(protocol.protocol_id for protocol in unfit)
        cause = f"The prediction is in the units {prediction_units!r}, which {names} cannot take."
        if len(protocols) < len(papers()):
            raise InputError(f"{cause} With --paper all, the presets that can are scored.")
        warnings.warn(f"{cause} They are left out.", InputWarning, stacklevel=2)
    return [protocol for protocol in protocols if protocol not in unfit]


def by_solid_angle(
    results: Sequence[xr.Dataset], options: Mapping[str, Any], *sides: xr.Dataset
) -> list[xr.Dataset]:
    """Score the presets' usual metrics with no script, unless the prediction's units need one."""
    usual = [metric for metric in COLUMNS if any(metric in result for result in results)]
    options = {"metrics": usual, **options, "weighting": "solid_angle"}
    if EVALUATOR.options_of(options).unmet_need(sides[0].attrs.get("units")):
        return []
    return [EVALUATOR.score(*sides, on_error="record", **options)]
