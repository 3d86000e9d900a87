"""What ``runs`` prints: the runs of an archive as tables."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ..api.archive import TAG, Archive, Listings, listing_table, open_run
from ..core import findings
from ..core.metrics import COUNTS
from ..core.notices import NOTICES, notices_in
from ..core.protocol import AD_HOC
from ..core.table import Table
from ..registry import EVALUATORS
from ..runs.citing.signatures import signed

_METRICS_SHOWN = 5
_AVERAGINGS = {"mean": "Means over the samples.", "pooled": "Pooled over the samples."}


def run_tables(
    archive: Archive, listed: Listings, by_protocol: bool
) -> tuple[list[dict[str, Any]], list[Table]]:
    """Return `Archive.runs` as rows, and as one whole table or a short one for each protocol."""
    runs = listing_table(listed)
    runs = runs.assign(time=[time.isoformat(timespec="seconds") for time in runs["time"]])
    judging = [name for name, evaluator in EVALUATORS.items() if evaluator.verdicts]
    judged = list(runs.index[runs["evaluator"].isin(judging)])
    verdicts = pd.DataFrame(
        [{one.name: one.verdict for one in open_run(archive, name).findings} for name in judged],
        judged,
    )
    runs = runs.join(verdicts)
    rows = runs.reset_index().to_dict("records")
    rows = [row | {NOTICES: notices_in(listed[row["run"]])} for row in rows]
    if not (by_protocol and rows):
        return rows, [_table(runs, runs.columns)]
    groups = runs.groupby(["fingerprint", "how"], sort=False)
    return rows, [table for _, own in groups for table in _short_tables(archive, own, verdicts)]


def _table(runs: pd.DataFrame, columns: Iterable[str], **text: Any) -> Table:
    rows = runs[list(columns)].reset_index().to_dict("split")
    return Table(rows["columns"], rows["data"], **text)


def _short_tables(archive: Archive, runs: pd.DataFrame, verdicts: pd.DataFrame) -> Iterator[Table]:
    """List the first few metrics of the runs of one protocol, and any verdicts."""
    first, metrics = runs.iloc[0], runs.select_dtypes(float).dropna(axis="columns", how="all")
    shown = [name for name in metrics if not name.startswith("pooled_") and "[" not in name]
    notes = [_AVERAGINGS[first["how"]]] if any("pooled_" in name for name in metrics) else []
    signatures, named = {}, ", protocol {protocol_id} ({fingerprint:.10})".format(**first)
    if first["evaluator"] in EVALUATORS:
        run = open_run(archive, runs.index[0])
        notes, signatures = notes + run.cautions, {"": signed(run)}
    # Beside verdicts, a count called "failed" would be read as theirs. The coverage says as much.
    judged = runs.index[0] in verdicts.index
    counts = () if judged else COUNTS
    tags = [
        " ".join(f"{name.removeprefix(TAG)}={value}" for name, value in own.dropna().items())
        for _, own in runs.filter(regex=f"^{TAG}").iterrows()
    ]
    runs = runs.assign(model=runs["algorithm_id"], tags=tags, title=runs.get("title", ""))
    about = ["model", *(name for name in ("title", "tags") if runs[name].any()), "time"]
    yield _table(
        runs,
        [*about, *counts, *dict.fromkeys([*shown[:_METRICS_SHOWN], "coverage"])],
        title=first["evaluator"] + named * (first["protocol_id"] != AD_HOC),
        notes=notes,
        signatures=signatures,
    )
    if judged:
        own = runs[verdicts.columns].dropna(axis="columns")
        yield _table(own.map(findings.shown), own.columns, title="Verdicts")
