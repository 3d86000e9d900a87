"""The presets of papers as protocols, and scoring under several of them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ....core.errors import InputError, InputWarning
from ....core.options import sequence
from ....core.protocol import EvaluationProtocol
from ....runs.terms import Terms, freeze_preset
from ..declaration import EVALUATOR, RangeOptions
from .presets import COLUMNS, paper_named, papers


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
    if "delta_thresholds" in changes:  # the script's own are among its columns
        further = sequence("delta_thresholds", changes["delta_thresholds"])
        changes["delta_thresholds"] = [*paper.options.get("delta_thresholds", ()), *further]
    return freeze_preset(EVALUATOR, paper, **changes)


def applicable(all_terms: Sequence[Terms], prediction_units: str | None) -> list[Terms]:
    """Under ``--paper all``, leave out the presets whose scripts cannot take such a prediction."""
    unfit = [
        terms
        for terms in all_terms
        if terms.preset and cast(RangeOptions, terms.options).unmet_need(prediction_units)
    ]
    if unfit:
        names = ", ".join(terms.protocol.protocol_id for terms in unfit if terms.protocol)
        cause = f"The prediction is in the units {prediction_units!r}, which {names} cannot take."
        if len(all_terms) < len(papers()):
            raise InputError(f"{cause} With --paper all, the presets that can are scored.")
        warnings.warn(f"{cause} They are left out.", InputWarning, stacklevel=2)
    return [terms for terms in all_terms if terms not in unfit]


def by_solid_angle(
    presets: Sequence[Terms], changes: Mapping[str, Any], prediction_units: str | None
) -> list[Terms]:
    """Return the terms of the row that stands above several presets, unless the units need one."""
    if sum(terms.preset is not None for terms in presets) < 2:
        return []
    usual = [name for name in COLUMNS if any(name in (t.options.metrics or ()) for t in presets)]
    terms = Terms.of_options(EVALUATOR, {"metrics": usual, **changes, "weighting": "solid_angle"})
    return [] if cast(RangeOptions, terms.options).unmet_need(prediction_units) else [terms]
