"""What ``score`` prints, with one table for several presets."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from textwrap import wrap
from typing import Any

import xarray as xr

from ...core.canonical import thaw
from ...core.errors import some
from ...core.notices import NOTICES, notices_in
from ...core.protocol import AD_HOC
from ...core.table import Table, cell_text
from ...registry import evaluator_of
from ...runs.job import Scored
from ...runs.protocols.freezing import protocol_of
from ...sphere.ranges.papers.presets import COLUMNS, Paper, paper_of
from ...sphere.ranges.papers.protocols import paper_protocol
from .results import sample_rows, sample_table, summary_rows, summary_table

NAMED_FAULTS = 5
SOLID_ANGLE = "solid angle"
"""The name of the row that no script changed."""
_WHOLE = 1 - 1e-9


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
        NOTICES: notices_in(scored.summary.attrs),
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
    options = _options_on(scored.result, {})
    notes = [*tables[-1].notes, *[f"Options: {options}."] * bool(options)]
    if protocol.protocol_id != AD_HOC:
        name = f"{protocol.protocol_id}, version {protocol.version}"
        notes.append(f"Protocol {name} ({protocol.fingerprint[:10]}).")
    if scored.run and form == "table":
        notes.append(f"Kept as the run {scored.run}.")
    return [*tables[:-1], replace(tables[-1], notes=notes)]


def _options_on(result: xr.Dataset, usual: Mapping[str, Any]) -> str:
    """List the options that are on, since figures under other options do not compare."""
    names = evaluator_of(result).options.offered()
    values = {
        n: result.attrs.get(n) for n in names if n not in ("metrics", "weighting", "lat_bins")
    }
    on = {n: v for n, v in values.items() if v is not None and v is not False and v != []}
    return ", ".join(f"{n}={v}" for n, v in on.items() if v != thaw(usual.get(n)))


def score_tables(scored: Sequence[Scored], form: str, per_sample: bool) -> list[Table]:
    """Return each result's tables, but one summary for several presets."""
    rows: dict[str, Scored] = {}
    for one in scored:
        if (one.yardstick or paper_of(one.result.attrs)) and not one.summary["expected"].dims:
            own = protocol_of(one.result)
            title = SOLID_ANGLE if one.yardstick else own.protocol_id
            rows[f"{title} {own.fingerprint[:10]}" if title in rows else title] = one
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


def script_columns(paper: Paper, summary: xr.Dataset) -> dict[str, Any]:
    """Return a summary's figures under the script's own names."""
    return {own: summary[name].values for name, own in paper.columns.items() if name in summary}


def paper_table(summaries: Mapping[str, xr.Dataset]) -> Table:
    """Return a row for each summary, with the scripts' names for the columns and their cautions."""
    papers = {name: paper_of(summary.attrs) for name, summary in summaries.items()}
    figures = {name: _figures(summary) for name, summary in summaries.items()}
    used = Counter(metric for name, own in figures.items() if papers[name] for metric in own)
    del used["log_coverage"]
    columns = [metric for metric in COLUMNS if metric in used]
    columns += [metric for metric in used if metric not in COLUMNS][: len(COLUMNS) - len(columns)]
    partial = ["coverage"] * any(s["coverage"] < _WHOLE for s in summaries.values())
    counts = ["evaluated"] * any(s["evaluated"] < s["expected"] for s in summaries.values())
    rows = [
        [name, *(figures[name].get(metric, "") for metric in columns)]
        + [summary[c].item() for c in partial + counts]
        for name, summary in summaries.items()
    ]

    first = next(iter(summaries.values()))
    title = f"range of {int(first['expected']):,} samples, as each paper's script scores it"
    notes = [_method(summaries), *_changes(summaries)]
    for name, own in figures.items():
        if others := [f"{m} {cell_text(v)}" for m, v in own.items() if m not in columns]:
            notes.append(f"{name} also has {', '.join(others)}.")
    for heading, text_of in (
        ("Notes:", attrgetter("caution")),
        ("The scripts' names, where they differ:", _names),
    ):
        alike = defaultdict(list)
        for name, paper in papers.items():
            if paper and text_of(paper):
                alike[text_of(paper)].append(name)
        lines = [f"- {', '.join(names)}: {line}" for line, names in alike.items()]
        notes += [heading, *lines] if lines else []
    return Table(["preset", *columns, *partial, *counts], rows, title, notes)


def _figures(summary: xr.Dataset) -> dict[str, float]:
    scored = [name for name in summary.attrs["metrics"] if "better" in summary[name].attrs]
    figures = {name: float(summary[name]) for name in scored if name != "coverage"}
    return {name: v for name, v in figures.items() if name != "log_coverage" or v < _WHOLE}


def _method(summaries: Mapping[str, xr.Dataset]) -> str:
    def having(attr: str, value: str, label: str) -> str:
        names = [name for name, s in summaries.items() if s.attrs[attr] == value]
        names = ["the first row" if name == SOLID_ANGLE else name for name in names]
        return f" {label}: {', '.join(names)}." if names else ""

    return (
        "In metres. Each figure is the mean over the samples, with all pixels weighted alike."
        + having("weighting", "solid_angle", "By solid angle instead")
        + having("how", "pooled", "Pooled instead")
    )


def _changes(summaries: Mapping[str, xr.Dataset]) -> list[str]:
    """Name the options in which rows differ from their scripts, or from the defaults."""
    alike = defaultdict(list)
    for name, summary in summaries.items():
        paper = paper_of(summary.attrs)
        published = paper_protocol(paper.name).parameters if paper else {}
        alike[_options_on(summary, published)].append(name)
    return [
        f"Changed in {'every row' if len(alike) == 1 else ', '.join(names)}: {options}. "
        "The notes are of the scripts as published."
        for options, names in alike.items()
        if options
    ]


def _names(paper: Paper) -> str:
    return ", ".join(f"{metric}={own}" for metric, own in paper.columns.items() if metric != own)
