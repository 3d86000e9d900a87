"""The runs of an archive as tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from ...core import findings
from ...core.metrics import COUNTS
from ...core.notices import NOTICES, notices_in
from ...core.table import Table
from ...registry import EVALUATORS
from ...runs.archive.archive import Archive, listings
from ...runs.summaries import findings_in, labelled
from ...sphere.ranges.papers.presets import cautions_of

_METRICS_SHOWN = 5

WITH_VERDICTS = {name for name, evaluator in EVALUATORS.items() if evaluator.verdicts}


def run_tables(
    archive: Archive, runs: pd.DataFrame, by_protocol: bool
) -> tuple[list[dict[str, Any]], list[Table]]:
    """Return `Archive.runs` as rows, and as one whole table or a short one for each protocol."""
    runs = runs.assign(time=[time.isoformat(timespec="seconds") for time in runs["time"]])
    judged = [name for name, kind in runs["evaluator"].items() if kind in WITH_VERDICTS]
    verdicts = pd.DataFrame(
        [{f.name: f.verdict for f in findings_in(labelled(archive.open(name)))} for name in judged],
        judged,
    )
    runs = runs.join(verdicts)
    attrs, rows = listings(archive), runs.reset_index().to_dict("records")
    rows = [row | {NOTICES: notices_in(attrs[row["run"]])} for row in rows]
    if not (by_protocol and rows):
        return rows, [_table(runs, runs.columns)]
    groups = runs.groupby("fingerprint", sort=False)
    return rows, [
        table
        for _, own in groups
        for table in _short(own, archive.record(own.index[0]).protocol.parameters, verdicts)
    ]


def _table(runs: pd.DataFrame, columns: Iterable[str], **text: Any) -> Table:
    rows = runs[list(columns)].reset_index().to_dict("split")
    return Table(rows["columns"], rows["data"], **text)


def _short(
    runs: pd.DataFrame, parameters: Mapping[str, Any], verdicts: pd.DataFrame
) -> Iterator[Table]:
    metrics = runs.select_dtypes(float).dropna(axis="columns", how="all")
    shown = [name for name in metrics if not name.startswith("pooled_") and "[" not in name]
    notes = ["Means over the samples."] if any("pooled_" in name for name in metrics) else []
    if parameters.get("how") == "pooled":
        runs = runs.assign(**{name: runs.get(f"pooled_{name}", runs[name]) for name in shown})
        notes = ["Pooled over the samples."]
    yield _table(
        runs,
        ["time", *COUNTS, *shown[:_METRICS_SHOWN]],
        title="{evaluator}, protocol {protocol_id} ({fingerprint:.10})".format(**runs.iloc[0]),
        notes=notes + cautions_of(parameters),
    )
    if runs.index[0] in verdicts.index:
        own = runs[verdicts.columns].dropna(axis="columns")
        yield _table(own.map(findings.shown), own.columns, title="Verdicts")
