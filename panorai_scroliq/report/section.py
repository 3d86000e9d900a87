"""What a report says of the runs of one protocol."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr

from ..core.errors import some
from ..core.findings import verdict_table
from ..core.metrics import Averaging
from ..core.protocol import protocol_table
from ..core.record import EvaluationRecord
from ..core.table import Table, as_html, element, facts_table
from ..registry import evaluator_of
from ..runs.compare.matching import Runs, dataset_of
from ..runs.protocols.freezing import protocol_of
from ..runs.summaries import findings_in
from ..runs.summary import averaging
from ..sphere.ranges.papers.presets import cautions_of
from .inputs import WithInputs
from .plots.intervals import interval_panels
from .plots.style import grid_html
from .runs import scalars_in, views_of
from .tables.comparisons import cautions, comparison_tables
from .tables.results import summary_table

WORST = 10
Part = tuple[str, str]
"""A heading, and its HTML."""
OF_ALL = (
    "This page shows what was measured. It does not show that the reference was truly held out, "
    "and the names of models and checkpoints are declarations."
)
_NO_PICTURES = (
    "A run keeps no pixels or meshes. For pictures, make the report with its inputs: --report when "
    "scoring, or report with --prediction and --reference."
)
OF_A_COMPARISON = (
    "An interval covers the choice of test samples alone, not another training run or another kind "
    "of scene. Of many intervals, some exclude zero by chance."
)


@dataclass(frozen=True)
class Section:
    """The runs of one protocol, by the names of their models."""

    protocol: str
    runs: Runs
    summaries: Runs
    records: Mapping[str, EvaluationRecord | None]
    shown: Mapping[str, WithInputs]
    comparison: xr.Dataset | None
    how: Averaging | None
    worst_by: str | None

    @property
    def _first(self) -> xr.Dataset:
        return next(iter(self.runs.values()))

    @property
    def evaluator(self) -> str:
        """Its name."""
        return self._first.attrs["evaluator"]

    @property
    def subject(self) -> str:
        """The evaluator and the protocol."""
        linking = "on" if dataset_of(self._first) else "protocol"
        return f"{self.evaluator.capitalize()}, {linking} {self.protocol}"

    @property
    def heading(self) -> str:
        """The subject and the models."""
        return f"{self.subject}: {some(self.runs)}" if any(self.runs) else self.subject

    @property
    def complete(self) -> bool:
        """Whether nothing is missing or failed."""
        return all(one["evaluated"] == one["expected"] for one in self.summaries.values())

    def notices(self) -> Iterator[tuple[str, str]]:
        """Say what a reader must know before the figures, each with its class of style."""
        if self.complete:
            yield "complete", "Complete: everything in the reference was evaluated."
        yield from (("caution", line) for line in cautions_of(self._first.attrs))
        for name, run in self.runs.items():
            failed = ", ".join(one.name for one in findings_in(run) if one.passed is False)
            doubts = views_of(run).doubts(run, self.summaries[name])
            for doubt in (*doubts, *[f"FAILED: {failed}."] * bool(failed)):
                yield "caution", f"{name}. " * (len(self.runs) > 1) + doubt

    def verdicts(self) -> Iterator[str]:
        """List each run's verdicts, if its evaluator gives any."""
        for name, run in self.runs.items():
            if findings := findings_in(run):
                yield as_html(verdict_table(findings, f"Verdict on {name}" if name else "Verdict"))

    def parts(self, among: Sequence["Section"]) -> Iterator[Part]:
        """Write the section itself."""
        views = views_of(self._first)
        yield "Figures", "".join(self._figures(among))
        if self.shown:
            unseen = [name for name in self.runs if name not in self.shown]
            note = element("p", f"The inputs of {some(unseen, 20)} were not given.", "note")
            pictures = "".join(views.pictures(self.shown, self.worst_by))
            empty = element("p", "No sample was evaluated.", "note")
            yield views.pictures_heading, note * bool(unseen) + (pictures or empty)
        elif views.pictured:
            yield "", element("p", _NO_PICTURES, "note")
        of_intervals = [] if self.comparison is None else interval_panels(self.comparison)
        if plots := grid_html(
            [*of_intervals, *views.plots(self.runs, averaging(self.how, self._first))]
        ):
            yield "Plots", plots
        for name, run in self.runs.items():
            found = [
                grid_html(views.places(run)),
                *map(as_html, views.where_to_look(run, WORST, self.worst_by)),
            ]
            if (provenance := provenance_table(run, views.facts(run), self.records[name])).rows:
                heading = element("summary", "Where this run came from")
                found.append(f"<details>{heading}{as_html(provenance)}</details>")
            yield f"Where to look in {name}" if name else "Where to look", "".join(found)
        method = definitions_table(self._first), protocol_table(protocol_of(self._first))
        yield "How it was measured", "".join(map(as_html, method))
        compared = [OF_A_COMPARISON] * (self.comparison is not None)
        sentences = [*views.limitations(self._first), *compared, OF_ALL]
        yield "Limitations", f"<ul>{''.join(element('li', line) for line in sentences)}</ul>"

    def _figures(self, among: Sequence["Section"]) -> Iterator[str]:
        if self.comparison is None:
            if sum(section.evaluator == self.evaluator for section in among) > 1:
                alone = "Not compared, since no other run has this protocol and reference."
                yield element("p", alone, "caution")
            table = summary_table(next(iter(self.summaries.values())))
            yield as_html(replace(table, notes=table.notes[:1]))
            return
        warnings, said = cautions(self.comparison), cautions_of(self._first.attrs)  # at the top
        yield from (element("p", line, "caution") for line in warnings if line not in said)
        for table in comparison_tables(self.comparison):
            yield as_html(replace(table, notes=[n for n in table.notes if n not in warnings]))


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
