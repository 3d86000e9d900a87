"""The tables of a report that say what was measured, on what, and how."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ..core.document import brief
from ..core.record import EvaluationRecord
from ..evidence.protocols import protocol_of
from ..io.tables import Table
from .runs import figures_in

_OF_THE_RUN = (
    *("run", "time", "units", "volume_root", "tolerance_voxels", "correspondence", "max_distance"),
    *("spec_sha256", "prediction_sha256", "checkpoint_sha256", "checkpoint_kind", "fitter"),
    *("min_distance", "inputs_sha256"),
)
_OF_THE_RECORD = (
    *("algorithm_id", "algorithm_config", "artifact_sha256", "split", "input_id", "reference_id"),
    *("package_version", "environment"),
)


def _facts(title: str, facts: Mapping[str, Any], *notes: str) -> Table:
    return Table(["", ""], [[name, brief(value)] for name, value in facts.items()], title, notes)


def protocol_table(run: xr.Dataset) -> Table:
    """List the protocol's identity and every parameter."""
    protocol = protocol_of(run)
    identity = {"evaluator": protocol.evaluator, "fingerprint": protocol.fingerprint}
    title = f"Protocol {protocol.protocol_id}, version {protocol.version}"
    parameters = dict(sorted(protocol.parameters.items()))
    unset = [name for name, value in parameters.items() if value is None or value == ()]
    given = {name: value for name, value in parameters.items() if name not in unset}
    return _facts(title, identity | given, *[f"Not set: {', '.join(unset)}."] * bool(unset))


def definitions_table(run: xr.Dataset) -> Table:
    """Say what each metric is."""
    metrics = {figure.metric.name: figure.metric for figure in figures_in(run)}.values()
    rows = [[m.name, m.definition, m.better or ""] for m in metrics]
    symbols = any("p - r" in m.definition or "p/r" in m.definition for m in metrics)
    notes = ["p is the prediction and r the reference."] if symbols else []
    return Table(["metric", "definition", "better"], rows, "Metrics", notes)


def provenance_table(run: xr.Dataset, record: EvaluationRecord | None) -> Table:
    """List where a run came from, as far as it and its record tell."""
    facts = {name: run.attrs.get(name) for name in _OF_THE_RUN}
    if "separation_voxels" in run:
        facts["smallest_separation_voxels"] = f"{float(run['separation_voxels'].min()):.4g}"
    facts |= {name: getattr(record, name, None) for name in _OF_THE_RECORD}
    return _facts("", {name: value for name, value in facts.items() if value})
