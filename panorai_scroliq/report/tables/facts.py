"""The tables of a report that say what was measured, on what, and how."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ...core.record import EvaluationRecord
from ...core.table import Table, facts_table
from ...evidence.protocols.freezing import protocol_of
from ...registry import evaluator_of
from ..runs import scalars_in

_OF_THE_RECORD = (
    *("algorithm_id", "algorithm_config", "artifact_sha256", "split", "input_id", "reference_id"),
    *("package_version", "environment"),
)


def protocol_table(run: xr.Dataset) -> Table:
    """List the protocol's identity and every parameter."""
    protocol = protocol_of(run)
    identity = {"evaluator": protocol.evaluator, "fingerprint": protocol.fingerprint}
    title = f"Protocol {protocol.protocol_id}, version {protocol.version}"
    parameters = dict(sorted(protocol.parameters.items()))
    unset = [name for name, value in parameters.items() if value is None or value == ()]
    given = {name: value for name, value in parameters.items() if name not in unset}
    return facts_table(title, identity | given, *[f"Not set: {', '.join(unset)}."] * bool(unset))


def definitions_table(run: xr.Dataset) -> Table:
    """Say what each metric is."""
    metrics = {scalar.metric.name: scalar.metric for scalar in scalars_in(run)}.values()
    rows = [[m.name, m.definition, m.better or ""] for m in metrics]
    symbols = any("p - r" in m.definition or "p/r" in m.definition for m in metrics)
    notes = ["p is the prediction and r the reference."] if symbols else []
    return Table(["metric", "definition", "better"], rows, "Metrics", notes)


def provenance_table(
    run: xr.Dataset, further: Mapping[str, Any], record: EvaluationRecord | None
) -> Table:
    """List where a run came from, as far as it and its record tell."""
    inputs = evaluator_of(run).inputs
    attrs = ("run", "time", *inputs.shared_attrs, *inputs.sealed_as[::-1])
    facts = {**{name: run.attrs.get(name) for name in attrs}, **further}
    facts |= {name: getattr(record, name, None) for name in _OF_THE_RECORD}
    return facts_table("", {name: value for name, value in facts.items() if value})
