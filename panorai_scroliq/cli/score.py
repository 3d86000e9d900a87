"""The command ``score``, which each evaluator of files has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from ..core.errors import InputError, some
from ..core.table import Table, printable, wrapped
from ..io.paths.files import display_path, require_new
from ..registry import EVALUATORS
from ..runs.citing.presets import preset_named
from ..runs.evaluator import SIDES, Evaluator, Fault
from .flags import evaluator_command, option_flags, options_of, protocol_terms, source_of
from .shared import (
    PATHS,
    ArchiveFlags,
    Cluster,
    Names,
    Output,
    Paths,
    ReportPage,
    runs_for_report,
    tell,
    write_page,
)

if TYPE_CHECKING:
    import xarray as xr

    from ..runs.flow import Entry
    from ..runs.run import Run
    from ..runs.sources import Source
    from ..runs.terms import Terms

DEFAULT_LAT_BINS = 6
_OUTPUT = Parameter(group="Output")

app = App(
    name="score",
    help="Score predictions against their reference.\n\n"
    "Example: `panorai-scroliq score range --prediction out --reference truth --report page.html`",
)


@dataclass
class _Scored:
    """The runs of one model."""

    runs: "list[Run]" = field(default_factory=list)
    plain: "list[Run]" = field(default_factory=list)
    """The row by solid angle, above those of several presets."""
    inputs: "dict[str, Sequence[xr.Dataset]]" = field(default_factory=dict)
    """The sides of each run, by the fingerprint of its protocol."""

    def add(self, entry: "Entry", runs: "Sequence[Run]") -> None:
        self.runs += runs[: len(entry.terms)]
        self.plain += runs[len(entry.terms) :]
        self.inputs |= {run.protocol.fingerprint: entry.sides for run in runs}


def _score(
    *,
    evaluator: Evaluator,
    prediction: Annotated[list[str], PATHS],
    reference: str | None = None,
    dataset: str | None = None,
    split: str | None = None,
    samples: str | None = None,
    ignore_case: Annotated[bool, Parameter(show_default=False)] = False,
    protocol: Paths = None,
    paper: Names = None,
    dry_run: Annotated[bool, Parameter(show_default=False)] = False,
    how: Annotated[Literal["mean", "pooled"] | None, _OUTPUT] = None,
    by: Annotated[Names, _OUTPUT] = None,
    per_sample: Annotated[bool, _OUTPUT, Parameter(show_default=False)] = False,
    output: Output = Output(),
    report: ReportPage = None,
    archiving: ArchiveFlags = ArchiveFlags(),
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Score {subject}.

    Example: `panorai-scroliq score {evaluator} --prediction PATH --reference PATH{example}`

    Parameters
    ----------
    prediction
        A file, a folder, a zip, a glob or a store, local or a URL. Several are several models,
        which share one read of the reference.
    reference
        The same for the reference. Each of its samples counts, whether it is predicted or not.
        Required.
    dataset
        The public dataset that the reference is, as it was downloaded. `datasets` lists them.
    split
        One of its official splits, such as test.
    samples
        A split file, with a label or a path on each line.
    ignore_case
        Pair labels that differ in letter case.
    protocol
        A frozen protocol or a signature, in place of the options. Several give several tables.
    paper
        Score as a paper's script does: one or more of the presets that `papers` lists, or all.
        An option beside it changes the script.
    dry_run
        Only check that the prediction has every sample that --protocol pins, and list all faults.
        No reference is read, and nothing is written.
    how
        The mean of the samples' metrics, or the metric of all pixels or items pooled. The default
        is what the protocol holds, or else the mean, and pooled for classes.
    by
        Break the summary down by lat_bin, range_bin, or a coordinate such as house.
    per_sample
        List each sample too.
    """
    from ..core.pairing import MODEL, naming_model
    from ..report.tables.scores import fault_lines
    from ..runs.flow import Entry, open_inputs, score_and_keep
    from ..runs.models import model_names
    from ..runs.terms import applicable, by_solid_angle

    flags |= {"dataset": dataset, "split": split, "samples": samples, "ignore_case": ignore_case}
    options = option_flags(evaluator).given(flags) if protocol else options_of(evaluator, flags)
    if "lat_bin" in (by or ()) and "lat_bins" in evaluator.options.names() and not protocol:
        options.setdefault("lat_bins", DEFAULT_LAT_BINS)
    all_terms = _terms(evaluator, protocol or (), paper or (), options, how)
    predictions = [source_of(evaluator, "prediction", path, flags) for path in prediction]
    if dry_run:
        with cluster.running("Checking"):
            return _check(all_terms, predictions, output)
    if reference is None:
        raise InputError("There is no --reference. Give the one to score against.")
    if archiving.run and len(all_terms) * len(prediction) > 1:
        raise InputError(
            "--run names one run, and each protocol and prediction makes its own. Leave it out."
        )
    if report is not None:
        require_new(report)
    source = source_of(evaluator, "reference", reference, flags)

    scored: dict[str | None, _Scored] = defaultdict(_Scored)
    with cluster.running():
        for group, pairs in open_inputs(all_terms, predictions, source, samples):
            models, entries = model_names(prediction, archiving.models, pairs[0][-1]), []
            for model, (predicted, truth) in zip(models, pairs, strict=True):
                sides = [predicted.assign_attrs({MODEL: model}) if pairs[1:] else predicted, truth]
                units = predicted.attrs.get("units")
                with naming_model(sides[0]):
                    terms = applicable(group, units)
                wants_plain = not scored[model].plain and output.format not in ("json", "csv")
                unkept = by_solid_angle(terms, options, units) if wants_plain else []
                entries.append(Entry(terms, sides, archiving.destination(model), unkept))
            found = score_and_keep(entries, how=how, by=by or ())
            for model, entry, runs in zip(models, entries, found, strict=True):
                scored[model].add(
                    entry, [r if r.record else replace(r, algorithm_id=model) for r in runs]
                )
        asked = [terms.protocol for terms in all_terms]
        for own in scored.values():
            own.runs.sort(key=lambda run: asked.index(run.protocol) if run.protocol in asked else 0)
        _show(list(scored.values()), by or (), per_sample, output)
    for model, own in scored.items():
        for line in fault_lines(own.runs):
            tell(f"{model}, {line}" if len(scored) > 1 else line)
    if report is not None:
        named, inputs = {}, {}
        for model, own in scored.items():
            for name, run in runs_for_report(
                [*own.plain, *own.runs], model or "prediction"
            ).items():
                named[name], inputs[name] = run, own.inputs[run.protocol.fingerprint]
        with cluster.running("Reporting"):
            write_page(report, named, inputs)
    return int(not all(run.passed for own in scored.values() for run in own.runs))


def _check(all_terms: "Sequence[Terms]", predictions: "Sequence[Source]", output: Output) -> int:
    """Print the faults that a dry run finds, and return the exit code that scoring would have."""
    terms, *others = all_terms
    pins, find = terms.pins, terms.evaluator.inputs.dry_run
    if others or not (find and pins.samples):
        raise InputError(
            "--dry-run needs one --protocol that pins its samples: the file that freeze "
            "--reference writes. A signature does not list them."
        )
    labels, columns = list(pins.samples), ["prediction", *Fault._fields]
    found = {display_path(one.path): find()(terms, one, labels) for one in predictions}
    rows = [[path, *fault] for path, faults in found.items() for fault in faults]
    if output.format == "table":
        for path, status, sample, reason in rows:
            print(printable(f"{path}, {status}: {f'{sample}. ' if sample else ''}{reason}".strip()))
    else:
        output.show([Table(columns, rows)], [dict(zip(columns, row, strict=True)) for row in rows])
    for path, faults in found.items():
        tell(f"{path}: {len(faults):,} fault(s). The protocol pins {len(labels):,} samples.")
    unknown = "" if pins.reference_grid else "The protocol holds no size, so that is unchecked. "
    tell(f"{unknown}A constant stood in for the reference, so wrong units or axes may pass.")
    return max((2 if status == "refused" else 1 for _, status, *_ in rows), default=0)


def _terms(
    evaluator: Evaluator,
    protocols: Sequence[str],
    presets: Sequence[str],
    options: Mapping[str, Any],
    how: str | None,
) -> "list[Terms]":
    """Return the terms of ``--paper`` and then of ``--protocol``, or else those of the options."""
    from ..runs.terms import Terms, freeze_preset

    stored = protocol_terms(evaluator, protocols, options)
    for path, terms in zip(protocols, stored, strict=True):
        if how and terms.how not in (None, how):
            raise InputError(
                f"{display_path(path)} holds the averaging {terms.how!r}. Leave --how out."
            )
    every = [name for name, preset in evaluator.presets().items() if preset.in_all]
    names = [name for word in presets for name in (every if word.lower() == "all" else [word])]
    changes = {**options, "how": how} if how else options
    published = dict.fromkeys(
        freeze_preset(preset_named(name, [evaluator]), **changes) for name in names
    )
    chosen = [*(Terms.of_protocol(protocol, [evaluator]) for protocol in published), *stored]
    return chosen or [Terms.of_options(evaluator, options)]


def _show(models: Sequence[_Scored], by: Sequence[str], per_sample: bool, output: Output) -> None:
    from ..report.tables.results import table_of
    from ..report.tables.scores import models_table, score_document, score_rows, score_tables

    runs, in_terminal = [run for own in models for run in own.runs], output.format == "table"
    if output.format == "json":
        documents = [score_document(run, by, per_sample) for run in runs]
        output.show([], documents if len(documents) > 1 else documents[0])
    elif output.format == "csv":  # one header, also for protocols with different metrics
        named = [({"model": run.model} if models[1:] else {}, run) for run in runs]
        rows = [name | row for name, run in named for row in score_rows(run, by, per_sample)]
        output.show([table_of(rows)], None)
    elif len(models) == 1:
        output.show(_tables(models[0], by, per_sample, in_terminal), None)
    elif len(runs) == len(models):  # under one protocol, the summaries are the rows of one table
        details = (_titled(r, score_tables(r, by, per_sample, in_terminal)[:-1]) for r in runs)
        output.show([*chain(*details), models_table(runs, in_terminal)], None)
    else:
        each = (_titled(own.runs[0], _tables(own, by, per_sample, in_terminal)) for own in models)
        output.show([*chain(*each)], None)


def _titled(run: "Run", tables: Sequence[Table]) -> list[Table]:
    return [replace(table, title=f"{run.model}, {table.title}") for table in tables]


def _tables(model: _Scored, by: Sequence[str], per_sample: bool, in_terminal: bool) -> list[Table]:
    """Return each run's tables, but one summary for several presets."""
    from ..report.tables.presets import SOLID_ANGLE, paper_table
    from ..report.tables.scores import score_tables

    runs, plain, rows = model.runs, model.plain, dict["Run", str]()
    for run in (*plain, *(run for run in runs if run.preset)):
        if not run.summary.data["expected"].dims:
            name = run.protocol.protocol_id if run.preset else SOLID_ANGLE
            rows[run] = f"{name} ({len(rows) + 1})" if name in rows.values() else name
    rows, tables = rows if len(rows) > 1 else {}, []
    for run in (*plain, *runs):
        own = score_tables(run, by, per_sample, in_terminal)
        tables += (
            [replace(t, title=f"{rows[run]}, {t.title}") for t in own[:-1]] if run in rows else own
        )
    if not rows:
        return tables
    table = paper_table({name: run.summary for run, name in rows.items()})
    if in_terminal:
        kept = [run.name for run in rows if run.record]
        notes = (
            [*table.notes, f"Kept as {len(kept)} runs: {some(kept, 2)}."] if kept else table.notes
        )
        table = replace(table, notes=wrapped(notes))
    return [*tables, table]


for one in EVALUATORS.values():
    if one.inputs.source and not one.command:
        # A protocol names its split under any evaluator, but only a dataset's selects samples.
        idle: tuple[str, ...] = () if "dataset" in one.flags else ("split",)
        idle += () if one.inputs.dry_run else ("dry_run",)
        app.command(evaluator_command(_score, one, SIDES, *idle), name=one.name)
