"""The figures of several presets in one table."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import xarray as xr

from ...core.table import Table, cell_text
from ...presets.papers import COLUMNS, Paper, paper_of

SOLID_ANGLE = "solid angle"
"""The name of the row that no script changed."""
_WHOLE = 1 - 1e-9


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
    notes = [_method(summaries)]
    for name, own in figures.items():
        if others := [f"{m} {cell_text(v)}" for m, v in own.items() if m not in columns]:
            notes.append(f"{name} also has {', '.join(others)}.")
    for heading, text_of in (
        ("Notes:", _caution),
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


def _caution(paper: Paper) -> str:
    return paper.caution


def _names(paper: Paper) -> str:
    return ", ".join(f"{metric}={own}" for metric, own in paper.columns.items() if metric != own)
