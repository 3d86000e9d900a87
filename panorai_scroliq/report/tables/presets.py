"""One table for a prediction under several presets."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from operator import attrgetter

from ...core.table import Aside, Heading, Table, cell_text
from ...runs.citing.presets import Preset
from ...runs.citing.signatures import signed
from ...runs.citing.syntax import versioned
from ...runs.run import Summary

SOLID_ANGLE = "solid angle"
"""The name of the row that no script changed."""
_WHOLE = 1 - 1e-9
_MOST_COLUMNS = 9
"""Further figures get a note."""


def paper_table(summaries: Mapping[str, Summary]) -> Table:
    """Return a row for each summary, with the scripts' names for the columns and their cautions."""
    papers = {name: summary.preset for name, summary in summaries.items()}
    figures = {name: _figures(summary) for name, summary in summaries.items()}
    used = Counter(metric for name, own in figures.items() if papers[name] for metric in own)
    del used["log_coverage"]
    usual = next(filter(None, papers.values()))
    columns = [metric for metric in usual.leading if metric in used]
    columns += [metric for metric in used if metric not in columns][: _MOST_COLUMNS - len(columns)]
    lacking = {
        "coverage": any(one.data["coverage"] < _WHOLE for one in summaries.values()),
        "evaluated": not all(one.complete for one in summaries.values()),
    }
    further = [name for name, shown in lacking.items() if shown]
    rows = [
        [name, *(figures[name].get(metric, "") for metric in columns)]
        + [summary.data[c].item() for c in further]
        for name, summary in summaries.items()
    ]

    first = next(iter(summaries.values()))
    subject = f"{first.evaluator.name} of {first.counts['expected']:,} samples"
    title = f"{subject}, as each paper's script scores it"
    signatures = {n: signed(one) for n, one in summaries.items() if signed(one) != versioned(n)}
    notes = [usual.method + _exceptions(summaries)] if usual.method else []
    if len(signatures) < len(summaries):
        notes.append(versioned("A preset's name is its signature") + ".")
    if any(papers[name] for name in signatures):
        notes.append(Aside("The notes are of the scripts as published, without the changes."))
    if lacking["evaluated"]:
        notes.append(
            "Errors are of the evaluated samples. In scores, the others count as the worst."
        )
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
        notes += map(Aside, [heading, *lines]) if lines else []
    typeset = {one.name: one.heading for summary in summaries.values() for one in summary.scalars}
    headings = [Heading.of(metric, typeset[metric]) for metric in columns]
    return Table(["preset", *headings, *further], rows, title, notes, signatures=signatures)


def _figures(summary: Summary) -> dict[str, float]:
    judged = [m.name for m in summary.metrics if m.better and m.name != "coverage"]
    figures = {name: float(summary.data[name]) for name in judged}
    return {name: v for name, v in figures.items() if name != "log_coverage" or v < _WHOLE}


def _exceptions(summaries: Mapping[str, Summary]) -> str:
    def having(attr: str, value: str, label: str) -> str:
        names = [name for name, s in summaries.items() if s.data.attrs.get(attr) == value]
        names = ["the first row" if name == SOLID_ANGLE else name for name in names]
        return f" {label}: {', '.join(names)}." if names else ""

    weighted = having("weighting", "solid_angle", "By solid angle instead")
    return weighted + having("how", "pooled", "Pooled instead")


def _names(paper: Preset) -> str:
    return ", ".join(f"{metric}={own}" for metric, own in paper.columns.items() if metric != own)
