"""The commands ``score`` and ``freeze``, which each evaluator that reads files has."""

from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from ..core.errors import InputError, some
from ..io.paths.files import require_new, write_new
from ..runs.evaluator import SIDES, Evaluator
from .flags import add_commands, option_flags, options_of, reading_of, source_of
from .shared import Cluster, Output, ReportPage, tell, write_page

DEFAULT_LAT_BINS = 6

app = App(
    name="score",
    help="Score predictions against their reference.\n\n"
    "Example: `panorai-scroliq score range --prediction out --reference truth --report page.html`",
)
_OUTPUT, _RUN = Parameter(group="Output"), Parameter(group="Run")


def _score(
    evaluator: Evaluator,
    *,
    prediction: str,
    reference: str,
    dataset: str | None = None,
    split: str | None = None,
    samples: str | None = None,
    pairs: str | None = None,
    pairs_step: int | None = None,
    time_tolerance: float | None = None,
    ignore_case: Annotated[bool, Parameter(show_default=False)] = False,
    protocol: list[str] | None = None,
    paper: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    how: Annotated[Literal["mean", "pooled"] | None, _OUTPUT] = None,
    by: Annotated[list[str] | None, _OUTPUT] = None,
    per_sample: Annotated[bool, _OUTPUT, Parameter(show_default=False)] = False,
    output: Output = Output(),
    report: ReportPage = None,
    archive: Annotated[str | None, _RUN] = None,
    run: Annotated[str | None, _RUN] = None,
    model: Annotated[str | None, _RUN] = None,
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
    pairs
        A file with two labels on each line: compare their relative poses.
    pairs_step
        Or compare the relative pose of each frame and the Nth next.
    time_tolerance
        Pair each frame with the nearest pose within this many seconds.
    ignore_case
        Pair labels that differ in letter case.
    protocol
        A frozen protocol, in place of the options. Repeat it to get several tables.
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
    archive
        Keep the run in this archive, which is made if need be. The same command resumes it.
    run
        The run's name, if not one derived from its inputs.
    model
        The model's name in the run's record, if not the name of the prediction's folder.
    """
    from ..report.tables import scores
    from ..report.tables.results import table_of
    from ..runs.job import Job, chosen_protocols

    flags |= {"dataset": dataset, "split": split, "samples": samples, "ignore_case": ignore_case}
    flags |= {"pairs": pairs, "pairs_step": pairs_step, "time_tolerance": time_tolerance}
    options = option_flags(evaluator).given(flags) if protocol else options_of(evaluator, flags)
    if protocol and options:
        raise InputError(
            f"A protocol fixes every option, so {some(options)} cannot be given beside it. "
            "Leave it out, or freeze another protocol."
        )
    if archive is None and (run or model):
        raise InputError("--run and --model describe a run in an archive. Give --archive too.")
    if "lat_bin" in (by or ()) and "lat_bins" in evaluator.options.names():
        options.setdefault("lat_bins", DEFAULT_LAT_BINS)
    protocols = chosen_protocols(evaluator.name, protocol or (), paper or (), options, how)
    if run and len(protocols) > 1:
        raise InputError("--run names one run, and each protocol makes its own. Leave it out.")

    if report is not None:
        require_new(report)
    sides = zip(evaluator.inputs.sides, (prediction, reference), strict=False)
    sources = [source_of(evaluator, side, path, flags) for side, path in sides]
    job = Job(evaluator, sources, samples, options, how, by or (), archive, run, model)
    with cluster.running():
        scored = job.score(protocols, with_solid_angle=output.format not in ("json", "csv"))
    if output.format == "json":
        documents = [scores.score_document(one, per_sample) for one in scored]
        output.show([], documents if len(documents) > 1 else documents[0])
    elif output.format == "csv":  # one header, also for protocols with different metrics
        output.show(
            [table_of([r for one in scored for r in scores.score_rows(one, per_sample)])], None
        )
    else:
        output.show(scores.score_tables(scored, output.format, per_sample), None)
    asked_for = [one for one in scored if not one.yardstick]
    for line in scores.fault_lines(asked_for):
        tell(line)
    if report is not None:
        # A name that ends as an archive's does is shown as its model.
        name = run or job.model_name(scored[0].sides[-1]) or "prediction"
        ending = "-{:010x}" * (len(scored) > 1 or name != evaluator.name)
        named = {name + ending.format(number): one for number, one in enumerate(scored)}
        with cluster.running("Reporting"):
            results, inputs = (
                {n: getattr(s, part) for n, s in named.items()} for part in ("result", "sides")
            )
            write_page(
                report,
                results,
                inputs,
                how=scored[0].summary.attrs.get("how") if len(scored) == 1 else how,
            )
    return int(not all(one.passed for one in asked_for))


add_commands(app, _score, SIDES)


freeze_app = App(
    name="freeze",
    help="Write a protocol, before any held-out result is opened.\n\n"
    "Example: `panorai-scroliq freeze range --protocol-id ours --out ours.json --max-range 10`",
)


def _freeze(
    evaluator: Evaluator,
    *,
    out: str,
    protocol_id: str,
    version: int = 1,
    split: str | None = None,
    reference: str | None = None,
    dataset: str | None = None,
    samples: str | None = None,
    pairs: str | None = None,
    pairs_step: int | None = None,
    time_tolerance: float | None = None,
    how: Literal["mean", "pooled"] | None = None,
    paper: str | None = None,
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Freeze how to score {subject}.

    Example: `panorai-scroliq freeze {evaluator} --protocol-id ours --out ours.json{example}`

    Parameters
    ----------
    out
        The new JSON file.
    protocol_id
        The protocol's name.
    version
        Its version.
    split
        The name of the split, such as test. With --dataset and no --samples, its official rule.
    reference
        Pin this reference: its labels, and the digest of its content.
    dataset
        The public dataset that the reference is.
    samples
        A split file that selects among the reference's samples.
    pairs
        A file with two labels on each line: the reference is their relative poses.
    pairs_step
        Or the relative pose of each frame and the Nth next.
    time_tolerance
        Take the nearest pose within this many seconds of each frame of --samples.
    how
        The averaging that summaries and comparisons take by default.
    paper
        Start from this preset, which the other options change.
    """
    from ..runs.protocols.freezing import freeze_protocol
    from ..sphere.ranges.papers.protocols import paper_protocol

    require_new(out)
    flags |= {"dataset": dataset, "samples": samples}
    flags |= {"pairs": pairs, "pairs_step": pairs_step, "time_tolerance": time_tolerance}
    reading = reading_of(evaluator, "reference", flags)
    flags["split"] = split if "dataset" in reading and not samples else None
    choices: dict[str, Any] = {"protocol_id": protocol_id, "version": version, "split": split}
    choices |= options_of(evaluator, flags) | {"reference_reading": reading or None}
    choices |= {"how": how} if how else {}
    frozen = partial(paper_protocol, paper) if paper else partial(freeze_protocol, evaluator.name)
    protocol = frozen(**choices)
    if reference is not None:
        with cluster.running("Reading the reference"):
            pinned = source_of(evaluator, "reference", reference, flags)
            protocol = frozen(reference=pinned.as_reference(samples, {}), **choices)
    elif samples or pairs or pairs_step or time_tolerance:
        raise InputError("A split selects among the reference's samples. Give --reference too.")
    write_new(out, protocol.to_json().encode())
    tell(f"Wrote {out}. Commit it, or its fingerprint:")
    print(protocol.fingerprint)
    return 0


add_commands(freeze_app, _freeze, ["reference"], version_flags=[])
