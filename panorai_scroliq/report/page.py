"""One self-contained HTML page for a run, or for a comparison of runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from .. import __version__
from ..core.errors import InputError, some
from ..core.findings import verdict_table
from ..core.metrics import Averaging
from ..core.notices import notices_in, warn_of
from ..core.options import text
from ..core.protocol import protocol_table
from ..core.record import EvaluationRecord
from ..core.summary import averaging
from ..core.table import Table, as_html, element, escape, facts_table
from ..evidence.compare.matching import Runs, dataset_of
from ..evidence.compare.protocols import Comparisons, by_protocol
from ..evidence.protocols.freezing import protocol_of
from ..evidence.summaries import findings_in, summary_of
from ..io.paths.files import Location, StorageOptions, require_new, write_new
from ..presets.papers import cautions_of
from ..registry import evaluator_of
from .plots.intervals import interval_panels
from .plots.style import Panel
from .runs import Results, in_memory, runs_of, scalars_in, views_of
from .tables.comparisons import cautions, comparison_tables, sensitivity_table
from .tables.results import summary_table

WORST = 10
MAX_RUNS = 100
# Even if some text slipped through unescaped, a browser would run and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


OF_ALL = (
    "This page shows what was measured. It does not show that the reference was truly held out, "
    "and the names of models and checkpoints are declarations."
)


OF_A_COMPARISON = (
    "An interval covers the choice of test samples alone, not another training run or another kind "
    "of scene. Of many intervals, some exclude zero by chance."
)


def write_report(
    runs: Results,
    path: Location,
    *,
    title: str = "Evaluation report",
    how: Averaging | None = None,
    baseline: str | None = None,
    group: str | None = None,
    common: bool = False,
    worst_by: str | None = None,
    records: Mapping[str, EvaluationRecord] | None = None,
    plots: Mapping[str, Callable[[Axes], Any]] | None = None,
    storage_options: StorageOptions = None,
) -> bool:
    """Write one HTML page that needs no other file, no script and no network.

    Each protocol gets a section with its runs' completeness, figures, plots, worst samples and
    limitations. Runs that share a protocol are compared, as by `compare`.

    Parameters
    ----------
    runs
        A result of any evaluator, a mapping of names to results, or a list of an archive's runs.
    path
        A file or a URL that does not exist yet.
    title
        The page's heading.
    how, baseline, group, common
        As in `compare`.
    worst_by
        The metric that ranks the worst samples of the runs that have it, if not the headline.
    records
        The records of runs, by name, to show which model and which inputs each is of.
    plots
        Further plots for the top of the page: by caption, a function that draws in given axes.
    storage_options
        What fsspec needs for a URL.

    Returns
    -------
    bool
        Whether every run is complete.

    Examples
    --------
    >>> prediction, reference = ps.erp(np.full((4, 8), 1.5)), ps.erp(np.ones((4, 8)), units="m")
    >>> maps = {"Where it errs": lambda ax: ps.plot.error_map(prediction, reference, ax=ax)}
    >>> ps.plot.write_report(ps.range_metrics(prediction, reference), "report.html", plots=maps)
    True
    """
    text("title", title)
    require_new(path, storage_options)
    named = runs_of(runs)
    if len(named) > MAX_RUNS:
        raise InputError(f"A report takes {MAX_RUNS} runs, and these are {len(named)}. Name some.")
    named = {name: in_memory(run, digests=len(named) > 1) for name, run in named.items()}
    grouped = by_protocol(named, common=common)
    compared = any(len(own) > 1 for own in grouped.values())
    if not compared and (baseline is not None or group is not None):
        raise InputError(
            "baseline and group are for a comparison, and no two of these runs share a protocol. "
            "Leave them out, or give more runs."
        )
    found = Comparisons({}, [], [])
    if compared:
        settings: Any = {"baseline": baseline, "common": common, "how": how, "group": group}
        found = Comparisons.of(named, chosen=False, **settings)
    ranked = [n for n, r in named.items() if worst_by in {*r, *(s.name for s in scalars_in(r))}]
    sections = [
        _Section(
            protocol,
            {model: named[name] for model, name in own.items()},
            {model: summary_of(named[name], how) for model, name in own.items()},
            {model: (records or {}).get(name) for model, name in own.items()},
            found.comparisons.get(protocol),
            how,
            worst_by if not ranked or set(ranked) & set(own.values()) else None,
        )
        for protocol, own in grouped.items()
    ]
    further = [Panel(caption, draw, 4.2) for caption, draw in (plots or {}).items()]
    page = "\n".join(_page(title, sections, found, further))
    write_new(path, page.encode(), storage_options)
    alone = (
        one
        for section in sections
        if section.comparison is None
        for one in section.summaries.values()
    )
    warn_of(line for summary in alone for line in notices_in(summary.attrs))
    return all(section.complete for section in sections)


def _page(
    title: str, sections: list["_Section"], found: Comparisons, plots: list[Panel]
) -> Iterator[str]:
    yield '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text()}</style>"
    yield f"{element('title', title)}</head><body>{element('h1', title)}"
    arrows = "↑ means that higher is better, and ↓ that lower is."
    yield _paragraph("note", f"Made by panorai-scroliq {__version__}. {arrows}")
    if len(sections) > 1:
        links = (
            f'<li><a href="#section-{number}">{escape(section.heading)}</a></li>'
            for number, section in enumerate(sections)
        )
        yield f"<ul>{''.join(links)}</ul>"
    yield _grid(plots)
    evaluators = [section.evaluator for section in sections]
    for number, section in enumerate(sections):
        yield f'<h2 id="section-{number}">{escape(section.heading)}</h2>'
        if len(section.runs) == 1 and evaluators.count(section.evaluator) > 1:
            yield _paragraph(
                "caution", "Not compared, since no other run has this protocol and reference."
            )
        yield from section.html()
    if found.sensitivities:
        yield element("h2", "Does the protocol decide the order?")
        yield from (as_html(sensitivity_table(one)) for one in found.sensitivities)
    yield "</body></html>\n"


def _paragraph(kind: str, sentence: str) -> str:
    return f'<p class="{kind}">{escape(sentence)}</p>'


def _grid(plots: Iterable[Panel]) -> str:
    pictures = "".join(plot.html() for plot in plots)
    return f'<div class="plots">{pictures}</div>' if pictures else ""


@dataclass(frozen=True)
class _Section:
    """The runs of one protocol, by the names of their models."""

    protocol: str
    runs: Runs
    summaries: Runs
    records: Mapping[str, EvaluationRecord | None]
    comparison: xr.Dataset | None
    how: Averaging | None
    worst_by: str | None

    @property
    def _first(self) -> xr.Dataset:
        return next(iter(self.runs.values()))

    @property
    def evaluator(self) -> str:
        return self._first.attrs["evaluator"]

    @property
    def heading(self) -> str:
        subject = (
            f"{self.evaluator.capitalize()}, {'on' if dataset_of(self._first) else 'protocol'}"
        )
        subject = f"{subject} {self.protocol}"
        return f"{subject}: {some(self.runs)}" if any(self.runs) else subject

    @property
    def complete(self) -> bool:
        return all(one["evaluated"] == one["expected"] for one in self.summaries.values())

    def html(self) -> Iterator[str]:
        views = views_of(self._first)
        first = summary_table(next(iter(self.summaries.values())))
        if self.complete:
            counts = first.notes[0] if len(self.runs) == 1 else "nothing is missing or failed."
            yield _paragraph("complete", f"Complete: {counts}")
        yield from (_paragraph("caution", line) for line in cautions_of(self._first.attrs))
        for name, run in self.runs.items():
            for doubt in views.doubts(run, self.summaries[name]):
                yield _paragraph("caution", f"{name}. {doubt}" if len(self.runs) > 1 else doubt)
        for name, run in self.runs.items():
            findings = findings_in(run)
            for failed in (finding for finding in findings if finding.passed is False):
                yield _paragraph("caution", f"{name}. " * (len(self.runs) > 1) + failed.reason)
            if findings:
                yield as_html(verdict_table(findings, f"Verdict on {name}" if name else "Verdict"))
        if self.comparison is None:
            yield as_html(replace(first, notes=()))
        else:
            yield from self._compared(self.comparison)
        yield _grid(views.plots(self.runs, averaging(self.how, self._first)))
        for name, run in self.runs.items():
            yield element("h3", f"Where to look in {name}" if name else "Where to look")
            yield _grid(views.places(run))
            yield from map(as_html, views.where_to_look(run, WORST, self.worst_by))
            if (provenance := provenance_table(run, views.facts(run), self.records[name])).rows:
                heading = element("summary", "Where this run came from")
                yield f"<details>{heading}{as_html(provenance)}</details>"
        yield element("h3", "How it was measured")
        yield as_html(definitions_table(self._first))
        yield as_html(protocol_table(protocol_of(self._first)))
        yield element("h3", "Limitations")
        of_intervals = [] if self.comparison is None else [OF_A_COMPARISON]
        sentences = [*views.limitations(self._first), *of_intervals, OF_ALL]
        yield f"<ul>{''.join(element('li', sentence) for sentence in sentences)}</ul>"

    def _compared(self, comparison: xr.Dataset) -> Iterator[str]:
        warnings, said = cautions(comparison), cautions_of(self._first.attrs)  # said at the top
        yield from (_paragraph("caution", line) for line in warnings if line not in said)
        for table in comparison_tables(comparison):
            yield as_html(replace(table, notes=[n for n in table.notes if n not in warnings]))
        yield _grid(interval_panels(comparison))


_OF_THE_RECORD = (
    *("algorithm_id", "algorithm_config", "artifact_sha256", "split", "input_id", "reference_id"),
    *("package_version", "environment"),
)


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
