"""What ``score`` prints of a run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...core.notices import NOTICES
from ...core.table import Aside, Table, once_if_alike
from ...runs.citing.signatures import signed
from ...runs.run import Run
from .results import Row, sample_rows, sample_table, summary_rows, summary_table, table_of

NAMED_FAULTS = 5


def score_document(run: Run, by: Sequence[str], per_sample: bool) -> dict[str, Any]:
    """Return it all as JSON. Targets may be millions, and are listed only when asked for."""
    summary, rows = run.summary.data, summary_rows(run.summary)
    document: dict[str, Any] = {
        "evaluator": run.evaluator.name,
        "protocol": run.protocol.to_dict(),
        "protocol_fingerprint": run.protocol.fingerprint,
        "signature": signed(run),
        "run": run.name if run.record else None,
        "model": run.model,
        "units": run.units,
        "summary": rows if summary["expected"].dims else rows[0],
        NOTICES: run.summary.notices,
    }
    if errata := _errata(run):
        document["errata"] = errata
    document |= {n: run.data.attrs[n] for n in run.evaluator.tallies if n in run.data.attrs}
    if paper := run.preset:
        columns = {own: summary[n].values for n, own in paper.columns.items() if n in summary}
        document["paper"] = {"name": paper.name, "columns": columns, "notes": paper.notes}
    if by:
        document["breakdown"] = summary_rows(run.summarize(by))
    if per_sample or run.evaluator.per_sample:
        document["samples"] = sample_rows(run)
    return document


def score_rows(run: Run, by: Sequence[str], per_sample: bool) -> list[Row]:
    """Return the finest rows that were asked for: samples, groups or the summary."""
    named = {"protocol": run.protocol.protocol_id} if run.protocol.is_named else {}
    rows = (
        sample_rows(run) if per_sample else summary_rows(run.summarize(by) if by else run.summary)
    )
    noted = {"note": run.preset.caution} if run.preset else {}
    noted["signature"] = signed(run)
    return [named | row | noted for row in rows]


def score_tables(run: Run, by: Sequence[str], per_sample: bool, in_terminal: bool) -> list[Table]:
    """Return the samples and the breakdown, if they were asked for, and the summary last."""
    tables = [sample_table(run)] if per_sample else []
    if by:
        tables.append(summary_table(run.summarize(by)))
    summary = summary_table(run.summary, wide=not in_terminal)
    notes = [*summary.notes, *_method_notes(run)]
    if run.record and in_terminal:
        notes.append(kept_note(run))
    return [*tables, replace(summary, notes=notes)]


def models_table(runs: Sequence[Run], in_terminal: bool) -> Table:
    """Return the summaries of several models under one protocol, with a row for each."""
    lacks_samples = not all(run.summary.complete for run in runs)
    tables = [summary_table(run.summary, wide=True, lacks_samples=lacks_samples) for run in runs]
    rows, models_by_note = [], defaultdict(list)
    for run, table in zip(runs, tables, strict=True):
        rows += [
            {"model": run.model, **dict(zip(table.columns, row, strict=True))} for row in table.rows
        ]
        for note in (*table.notes, *_method_notes(run)):
            models_by_note[note].append(str(run.model))
    notes = [
        note if len(models) == len(runs) else type(note)(f"{', '.join(models)}: {note}")
        for note, models in models_by_note.items()
    ]
    notes += [kept_note(run) for run in runs if run.record and in_terminal]
    signatures = once_if_alike({str(run.model): signed(run) for run in runs})
    table = replace(table_of(rows, tables[0].title, notes), signatures=signatures)
    return table.on_its_side("metric") if in_terminal and len(rows) < len(table.columns) else table


def _method_notes(run: Run) -> list[str]:
    notes, protocol = [], run.protocol
    if errata := _errata(run):
        notes.append(f"{errata:,} more sample(s) are among the dataset's errata, and left out.")
    counted = ((text, run.data.attrs.get(name)) for name, text in run.evaluator.tallies.items())
    notes += [f"{text}: {count:,}." for text, count in counted if count]
    if protocol.is_named:
        name = f"{protocol.protocol_id}, version {protocol.version}"
        notes.append(Aside(f"Protocol {name} ({protocol.fingerprint[:10]})."))
    return notes


def _errata(run: Run) -> int:
    return int(run.data["errata"].max()) if "errata" in run.data.coords else 0


def kept_note(run: Run) -> str:
    """Say under which names a run was kept."""
    model = f", of the model {run.model}" if run.model not in (None, run.name) else ""
    return f"Kept as the run {run.name}{model}."


def fault_lines(runs: Sequence[Run]) -> list[str]:
    """Name the first samples that are missing or failed."""
    listable = (run for run in runs if run.evaluator.per_sample and not run.passed)
    rows = (row for run in listable for row in sample_rows(run) if row["status"] != "ok")
    lines = [*dict.fromkeys(f"{r['status']}: {r['sample']}. {r['reason']}".strip() for r in rows)]
    if (more := len(lines) - NAMED_FAULTS) > 0:
        lines[NAMED_FAULTS:] = [f"... and {more:,} more. --per-sample lists them all."]
    return lines
