"""What a report says of the runs of one protocol."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import some
from ..core.findings import verdict_table
from ..core.protocol import protocol_table
from ..core.table import Table, as_html, element, facts_table
from ..runs.citing.signatures import stated_protocol
from ..runs.compare.comparison import Comparison
from ..runs.run import Run, Runs
from .inputs import WithInputs
from .plots.intervals import interval_panels
from .plots.style import grid_html
from .tables.comparisons import cautions, comparison_tables
from .tables.results import summary_table
from .views import views_of

WORST = 10
Passage = tuple[str, str]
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
    shown: Mapping[str, WithInputs]
    comparison: Comparison | None
    worst_by: str | None

    @property
    def _first(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def evaluator(self) -> str:
        """Its name."""
        return self._first.evaluator.name

    @property
    def subject(self) -> str:
        """The evaluator and the protocol."""
        if self.protocol.split()[0] == self.evaluator:  # neither has a name
            return self.protocol[0].upper() + self.protocol[1:]
        linking = "on" if self._first.dataset_name else "protocol"
        return f"{self.evaluator.capitalize()}, {linking} {self.protocol}"

    @property
    def heading(self) -> str:
        """The subject and the models."""
        return f"{self.subject}: {some(self.runs)}" if any(self.runs) else self.subject

    @property
    def complete(self) -> bool:
        """Whether no run left out more than its protocol admits."""
        if self.comparison is not None:
            return bool(self.comparison.data["complete"].all())
        return self._first.complete

    def notices(self) -> Iterator[tuple[str, str]]:
        """Say what a reader must know before the figures, each with its class of style."""
        if self.complete and not self._first.evaluator.scorecard:  # where it would read as a pass
            admitted = any(run.summary.data["coverage"] < 1 - 1e-9 for run in self.runs.values())
            how_much = "as much as the protocol asks" if admitted else "everything in the reference"
            yield "complete", f"Complete: {how_much} was evaluated."
        yield from (("caution", line) for line in self._first.cautions)
        for name, run in self.runs.items():
            doubts = list(views_of(run).doubts(run))
            if failed := [one.name for one in run.findings if one.passed is False]:
                doubts.append(f"FAILED: {', '.join(failed)}.")
            if undecided := [one.name for one in run.findings if one.verdict == "undecided"]:
                doubts.append(f"NOT SHOWN: {', '.join(undecided)}.")
            for doubt in doubts:
                yield "caution", f"{name}. {doubt}" if len(self.runs) > 1 else doubt

    def scorecards(self) -> Iterator[str]:
        """Give each run's scorecard, if its evaluator grades it."""
        for name, run in self.runs.items():
            if card := views_of(run).scorecard(run):
                yield as_html(replace(card, title=f"{card.title} of {name}") if name else card)

    def verdicts(self) -> Iterator[str]:
        """List each run's verdicts, if its evaluator gives any."""
        for name, run in self.runs.items():
            if findings := run.findings:
                yield as_html(verdict_table(findings, f"Verdict on {name}" if name else "Verdict"))

    def passages(self, among: Sequence["Section"]) -> Iterator[Passage]:
        """Write the section itself."""
        views = views_of(self._first)
        yield "Figures", "".join(self._figures(among))
        if self.shown:
            unseen = [name for name in by_fold(self.runs) if name not in self.shown]
            lacking = f"The inputs of {some(unseen, 20)} were not given."
            note = element("p", lacking, "note") if unseen else ""
            pictures = "".join(views.pictures(self.shown, self.worst_by))
            empty = element("p", "No sample was evaluated.", "note")
            yield views.pictures_heading, note + (pictures or empty)
        elif views.pictured:
            yield "", element("p", _NO_PICTURES, "note")
        of_intervals = [] if self.comparison is None else interval_panels(self.comparison)
        if plots := grid_html([*of_intervals, *views.plots(self.runs)]):
            yield "Plots", plots
        for name, run in self.runs.items():
            found = [
                grid_html(views.places(run)),
                *map(as_html, views.where_to_look(run, WORST, self.worst_by)),
            ]
            for one in run.folds or [run]:
                if (provenance := provenance_table(one, views.facts(one))).rows:
                    what = f"fold {one.fold}" if run.folds else "this run"
                    heading = element("summary", f"Where {what} came from")
                    found.append(f"<details>{heading}{as_html(provenance)}</details>")
            yield f"Where to look in {name}" if name else "Where to look", "".join(found)
        method = definitions_table(self._first), protocol_table(stated_protocol(self._first))
        yield "How it was measured", "".join(map(as_html, method))
        compared = [] if self.comparison is None else [OF_A_COMPARISON]
        if self.comparison is not None and "over" in self.comparison.data.attrs:
            compared = [
                OF_A_COMPARISON.replace("alone, not another training run or", "and runs, not")
            ]
        sentences = [*views.limitations(self._first), *compared, OF_ALL]
        yield "Limitations", f"<ul>{''.join(element('li', line) for line in sentences)}</ul>"

    def _figures(self, among: Sequence["Section"]) -> Iterator[str]:
        if self.comparison is None:
            if sum(section.evaluator == self.evaluator for section in among) > 1:
                alone = "Not compared, since no other run has this protocol and reference."
                yield element("p", alone, "caution")
            table = summary_table(self._first.summary)
            if card := views_of(self._first).scorecard(self._first):  # which stands at the top
                rest = [row for row in table.rows if row[0] not in {line[0] for line in card.rows}]
                table = replace(table, rows=rest, title="Beside the scorecard", notes=[])
            yield as_html(replace(table, notes=table.notes[:1]))
            return
        warnings, said = cautions(self.comparison), self._first.cautions  # at the top
        yield from (element("p", line, "caution") for line in warnings if line not in said)
        for table in comparison_tables(self.comparison):
            yield as_html(replace(table, notes=[n for n in table.notes if n not in warnings]))


def by_fold(runs: Runs) -> Runs:
    """Take pooled runs apart again, since each fold has its own fit."""
    return {
        f"{name}, fold {one.fold}" if run.folds else name: one
        for name, run in runs.items()
        for one in run.folds or [run]
    }


_OF_THE_RECORD = (
    *("algorithm_id", "algorithm_config", "artifact_sha256", "split", "input_id", "reference_id"),
    *("package_version", "environment"),
)


def definitions_table(run: Run) -> Table:
    """Say what each metric is."""
    metrics = {scalar.metric.name: scalar.metric for scalar in run.scalars}.values()
    rows = [[m.name, m.definition, m.better or ""] for m in metrics]
    symbols = any("p - r" in m.definition or "p/r" in m.definition for m in metrics)
    notes = ["p is the prediction and r the reference."] if symbols else []
    return Table(["metric", "definition", "better"], rows, "Metrics", notes)


def provenance_table(run: Run, further: Mapping[str, Any]) -> Table:
    """List where a run came from, as far as it and its record tell."""
    attrs = ("time", *run.evaluator.inputs.shared_attrs, *run.provenance)
    facts = {"run": run.name if "time" in run.data.attrs else None}
    facts |= {**{name: run.data.attrs.get(name) for name in attrs}, **further}
    facts |= {name: getattr(run.record, name, None) for name in _OF_THE_RECORD}
    return facts_table("", {name: value for name, value in facts.items() if value})
