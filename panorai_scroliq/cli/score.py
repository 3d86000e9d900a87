"""The command ``score``, which each evaluator of files has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from ..core.errors import InputError, some
from ..core.table import Table
from ..io.paths.files import display_path, require_new
from ..registry import EVALUATORS
from ..runs.evaluator import SIDES, Evaluator
from .flags import evaluator_command, option_flags, options_of, protocol_terms, source_of
from .shared import (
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

    from ..runs.run import Run
    from ..runs.terms import Terms

DEFAULT_LAT_BINS = 6
_SUFFIX = re.compile(r"(?i)\.([a-z]{2,}\d?|h5)$|^/$")  # and no version, as in net.v1.5
_OUTPUT = Parameter(group="Output")

app = App(
    name="score",
    help="Score predictions against their reference.\n\n"
    "Example: `panorai-scroliq score range --prediction out --reference truth --report page.html`",
)


def _score(
    *,
    evaluator: Evaluator,
    prediction: str,
    reference: str,
    dataset: str | None = None,
    split: str | None = None,
    samples: str | None = None,
    ignore_case: Annotated[bool, Parameter(show_default=False)] = False,
    protocol: Paths = None,
    paper: Names = None,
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
        A file, a folder, a glob or a store, local or a URL.
    reference
        The same for the reference. Each of its samples counts, whether it is predicted or not.
    dataset
        The public dataset that the reference is, as it was downloaded. `datasets` lists them.
    split
        One of its official splits, such as test.
    samples
        A split file, with a label or a path on each line.
    ignore_case
        Pair labels that differ in letter case.
    protocol
        A frozen protocol, in place of the options. Several give several tables.
    paper
        Score as a paper's script does: one or more of the presets that `papers` lists, or all.
        An option beside it changes the script.
    how
        The mean of the samples' metrics, or the metric of all pixels or items pooled. The default
        is what the protocol holds, or else the mean, and pooled for classes.
    by
        Break the summary down by lat_bin, range_bin, or a coordinate such as house.
    per_sample
        List each sample too.
    """
    from ..report.tables.scores import fault_lines
    from ..runs.flow import open_inputs, score_and_keep
    from ..sphere.ranges.papers.protocols import applicable, by_solid_angle

    flags |= {"dataset": dataset, "split": split, "samples": samples, "ignore_case": ignore_case}
    options = option_flags(evaluator).given(flags) if protocol else options_of(evaluator, flags)
    if "lat_bin" in (by or ()) and "lat_bins" in evaluator.options.names() and not protocol:
        options.setdefault("lat_bins", DEFAULT_LAT_BINS)
    all_terms = _terms(evaluator, protocol or (), paper or (), options, how)
    if archiving.run and len(all_terms) > 1:
        raise InputError("--run names one run, and each protocol makes its own. Leave it out.")
    if report is not None:
        require_new(report)
    paths = zip(evaluator.inputs.sides, (prediction, reference), strict=False)
    sources = [source_of(evaluator, side, path, flags) for side, path in paths]

    runs: list[Run] = []
    plain: list[Run] = []  # the row by solid angle, above those of several presets
    inputs: dict[str, list[xr.Dataset]] = {}
    with cluster.running():
        for group, sides in open_inputs(all_terms, sources, samples):
            units, model = (
                sides[0].attrs.get("units"),
                archiving.model or _model_name(prediction, sides[-1]),
            )
            group = applicable(group, units)
            wants_plain = not plain and output.format not in ("json", "csv")
            unkept = by_solid_angle(group, options, units) if wants_plain else []
            destination = archiving.destination(model)
            scored = score_and_keep(group, sides, destination, unkept=unkept, how=how, by=by or ())
            scored = [run if run.record else replace(run, algorithm_id=model) for run in scored]
            runs, plain = runs + scored[: len(group)], plain + scored[len(group) :]
            inputs |= {run.protocol.fingerprint: sides for run in scored}
        asked = [terms.protocol for terms in all_terms]
        runs.sort(key=lambda run: asked.index(run.protocol) if run.protocol in asked else 0)
        _show(runs, plain, by or (), per_sample, output)
    for line in fault_lines(runs):
        tell(line)
    if report is not None:
        named = runs_for_report([*plain, *runs], runs[0].model or "prediction")
        with cluster.running("Reporting"):
            write_page(report, named, {n: inputs[r.protocol.fingerprint] for n, r in named.items()})
    return int(not all(run.passed for run in runs))


def _terms(
    evaluator: Evaluator,
    protocols: Sequence[str],
    presets: Sequence[str],
    options: Mapping[str, Any],
    how: str | None,
) -> "list[Terms]":
    """Return the terms of ``--paper`` and then of ``--protocol``, or else those of the options."""
    from ..runs.terms import Terms
    from ..sphere.ranges.papers.presets import papers
    from ..sphere.ranges.papers.protocols import paper_protocol

    stored = protocol_terms(evaluator, protocols, options)
    for path, terms in zip(protocols, stored, strict=True):
        if how and terms.how not in (None, how):
            raise InputError(
                f"{display_path(path)} holds the averaging {terms.how!r}. Leave --how out."
            )
    names = [name for word in presets for name in (papers() if word.lower() == "all" else [word])]
    changes = {**options, "how": how} if how else options
    published = dict.fromkeys(paper_protocol(name, **changes) for name in names)
    chosen = [*(Terms.of_protocol(protocol, [evaluator]) for protocol in published), *stored]
    return chosen or [Terms.of_options(evaluator, options)]


def _model_name(path: str, reference: "xr.Dataset") -> str | None:
    """Name a model after its folder or file, and keep the rest of the path out of the record."""
    parts = PurePosixPath(display_path(path).replace("\\", "/")).parts
    names = [_SUFFIX.sub("", part) for part in parts if not set(part) & set("*?[")]
    if "dataset" in reference.coords:  # as in net/3d60
        dataset = str(reference["dataset"].values).split("-")[0]
        names = [name for name in names if name.lower().split("-")[0] != dataset]
    return next((name for name in reversed(names) if name.strip(" .")), None)


def _show(
    runs: "list[Run]", plain: "list[Run]", by: Sequence[str], per_sample: bool, output: Output
) -> None:
    from ..report.tables.results import table_of
    from ..report.tables.scores import score_document, score_rows

    if output.format == "json":
        documents = [score_document(run, by, per_sample) for run in runs]
        output.show([], documents if len(documents) > 1 else documents[0])
    elif output.format == "csv":  # one header, also for protocols with different metrics
        output.show([table_of([row for r in runs for row in score_rows(r, by, per_sample)])], None)
    else:
        output.show(_tables(runs, plain, by, per_sample, output.format == "table"), None)


def _tables(
    runs: "list[Run]", plain: "list[Run]", by: Sequence[str], per_sample: bool, in_terminal: bool
) -> list[Table]:
    """Return each run's tables, but one summary for several presets."""
    from ..report.tables.scores import score_tables
    from ..sphere.ranges.papers.table import SOLID_ANGLE, paper_table

    rows: dict[Run, str] = {}
    for run in (*plain, *(run for run in runs if run.preset)):
        if not run.summary.data["expected"].dims:
            name = run.protocol.protocol_id if run.preset else SOLID_ANGLE
            rows[run] = f"{name} {run.protocol.fingerprint[:10]}" if name in rows.values() else name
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
        lines = (wrap(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes)
        table = replace(table, notes=[line for own in lines for line in own])
    return [*tables, table]


for one in EVALUATORS.values():
    if one.inputs.source and not one.command:
        # A protocol names its split under any evaluator, but only a dataset's selects samples.
        idle = () if "dataset" in one.flags else ("split",)
        app.command(evaluator_command(_score, one, SIDES, *idle), name=one.name)
