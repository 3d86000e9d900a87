"""What ``score`` prints."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import wrap
from typing import Any

import xarray as xr

from ...core.errors import some
from ...core.table import Table
from ...evidence.job import Scored
from ...evidence.protocols.freezing import AD_HOC, protocol_of
from ...presets.papers import paper_of
from ...registry import evaluator_of
from .papers import SOLID_ANGLE, paper_table, script_columns
from .results import sample_rows, sample_table, summary_rows, summary_table

NAMED_FAULTS = 5


def score_document(scored: Scored, per_sample: bool) -> dict[str, Any]:
    """Return it all as JSON. Targets may be millions, and are listed only when asked for."""
    protocol, rows = protocol_of(scored.result), summary_rows(scored.summary)
    document = {
        "evaluator": protocol.evaluator,
        "protocol": protocol.to_dict(),
        "protocol_fingerprint": protocol.fingerprint,
        "run": scored.run,
        "units": scored.result.attrs.get("units"),
        "summary": rows if scored.summary["expected"].dims else rows[0],
    }
    if paper := paper_of(protocol.parameters):
        columns = script_columns(paper, scored.summary)
        document["paper"] = {"name": paper.name, "columns": columns, "notes": paper.notes}
    if scored.breakdown is not None:
        document["breakdown"] = summary_rows(scored.breakdown)
    if per_sample or not evaluator_of(scored.result).rows.out_of_core:
        document["samples"] = sample_rows(scored.result)
    return document


def score_rows(scored: Scored, per_sample: bool) -> list[dict[str, Any]]:
    """Return the finest rows that were asked for: samples, groups or the summary."""
    summary = scored.summary if scored.breakdown is None else scored.breakdown
    name = protocol_of(scored.result).protocol_id
    named = {} if name == AD_HOC else {"protocol": name}
    rows = sample_rows(scored.result) if per_sample else summary_rows(summary)
    noted = {"note": paper.caution} if (paper := paper_of(scored.result.attrs)) else {}
    return [named | row | noted for row in rows]


def _own_tables(scored: Scored, form: str, per_sample: bool) -> list[Table]:
    """Return the tables, the summary last."""
    summaries = [s for s in (scored.breakdown, scored.summary) if s is not None]
    protocol = protocol_of(scored.result)
    tables = [sample_table(scored.result)] if per_sample else []
    tables += [summary_table(summary, wide=form != "table") for summary in summaries]
    notes = [*tables[-1].notes, *_changed_options(scored.result)]
    if protocol.protocol_id != AD_HOC:
        name = f"{protocol.protocol_id}, version {protocol.version}"
        notes.append(f"Protocol {name} ({protocol.fingerprint[:10]}).")
    if scored.run and form == "table":
        notes.append(f"Kept as the run {scored.run}.")
    return [*tables[:-1], replace(tables[-1], notes=notes)]


def _changed_options(result: xr.Dataset) -> list[str]:
    """Say which options are on, since figures under other options do not compare."""
    names = evaluator_of(result).options.offered()
    values = {
        n: result.attrs.get(n) for n in names if n not in ("metrics", "weighting", "lat_bins")
    }
    on = [f"{n}={v}" for n, v in values.items() if v is not None and v is not False and v != []]
    return [f"Options: {', '.join(on)}."] if on else []


def score_tables(scored: Sequence[Scored], form: str, per_sample: bool) -> list[Table]:
    """Return each result's tables, but one summary for several presets."""
    rows = {
        SOLID_ANGLE if one.yardstick else protocol_of(one.result).protocol_id: one
        for one in scored
        if (one.yardstick or paper_of(one.result.attrs)) and not one.summary["expected"].dims
    }
    if len(rows) < 2:
        return [table for one in scored for table in _own_tables(one, form, per_sample)]
    tables, names = [], {id(one): name for name, one in rows.items()}
    for one in scored:
        if name := names.get(id(one)):
            finer = _own_tables(one, form, per_sample)[:-1]
            tables += [replace(table, title=f"{name}, {table.title}") for table in finer]
        else:
            tables += _own_tables(one, form, per_sample)
    table = paper_table({name: one.summary for name, one in rows.items()})
    if form == "table":
        kept = [one.run for one in rows.values() if one.run]
        notes = [*table.notes, *[f"Kept as {len(kept)} runs: {some(kept, 2)}."] * bool(kept)]
        lines = (wrap(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes)
        table = replace(table, notes=[line for own in lines for line in own])
    return [*tables, table]


def fault_lines(scored: Sequence[Scored]) -> list[str]:
    """Name the first samples that are missing or failed."""
    results = [one.result for one in scored if not one.passed]
    listable = (result for result in results if not evaluator_of(result).rows.out_of_core)
    rows = (row for result in listable for row in sample_rows(result) if row["status"] != "ok")
    lines = [*dict.fromkeys(f"{r['status']}: {r['sample']}. {r['reason']}".strip() for r in rows)]
    if (more := len(lines) - NAMED_FAULTS) > 0:
        lines[NAMED_FAULTS:] = [f"... and {more:,} more. --per-sample lists them all."]
    return lines
