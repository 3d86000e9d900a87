"""The command ``score``: its flags, for each evaluator."""

from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from ..core.errors import InputError, some
from ..evidence.evaluators import EVALUATORS
from .flags import command_for, option_flags, reading_flags
from .output import Output
from .running import Engine

SCORED = ("range", "region", "class", "image", "feature", "pose", "points")
DEFAULT_LAT_BINS = 6

app = App(name="score", help="Score predictions against their reference.")
_OUTPUT, _RUN = Parameter(group="Output"), Parameter(group="Run")


def not_for(evaluator: str) -> list[str]:
    """List the flags of ``score`` and ``freeze`` that an evaluator has no use for."""
    idle = ["pairs"] * (evaluator != "pose") + ["paper"] * (evaluator != "range")
    return idle + ["samples", "how"] * (evaluator == "points")


def _score(
    evaluator: str,
    *,
    prediction: str,
    reference: str,
    samples: str | None = None,
    pairs: str | None = None,
    protocol: list[str] | None = None,
    paper: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    how: Annotated[Literal["mean", "pooled"] | None, _OUTPUT] = None,
    by: Annotated[list[str] | None, _OUTPUT] = None,
    per_sample: Annotated[bool, _OUTPUT, Parameter(show_default=False)] = False,
    output: Output = Output(),
    archive: Annotated[str | None, _RUN] = None,
    run: Annotated[str | None, _RUN] = None,
    model: Annotated[str | None, _RUN] = None,
    engine: Engine = Engine(),
    **flags: Any,
) -> int:
    """Score {evaluator} predictions.

    Parameters
    ----------
    prediction
        A file, a folder, a glob or a store, local or a URL.
    reference
        The same for the reference. Each of its samples counts, whether it is predicted or not.
    samples
        A split file, with a label or a path on each line.
    pairs
        A file with two labels on each line: compare their relative poses.
    protocol
        A frozen protocol, in place of the options. Repeat it to get several tables.
    paper
        Score as a paper's script does: one or more of the presets that `papers` lists, or all.
        An option beside it changes the script.
    how
        The mean of the samples' metrics, or the metric of all pixels or items pooled. The default
        is what the protocol holds, or else the mean, and pooled for classes.
    by
        Break the summary down by lat_bin, or by a coordinate such as a pattern's named group.
    per_sample
        List each sample too.
    archive
        Keep the run in this archive, which is made if need be. The same command resumes it.
    run
        The run's name, if not one derived from its inputs.
    model
        The model's name in the run's record, if not the name of the prediction's folder.
    """
    from .inputs import Source
    from .scoring import Job, chosen_protocols, show

    options = option_flags(evaluator).given(flags)
    if protocol and options:
        raise InputError(
            f"A protocol fixes every option, so {some(options)} cannot be given beside it. "
            "Leave it out, or freeze another protocol."
        )
    if archive is None and (run or model):
        raise InputError("--run and --model describe a run in an archive. Give --archive too.")
    if "lat_bin" in (by or ()) and "lat_bins" in EVALUATORS[evaluator].options.names():
        options.setdefault("lat_bins", DEFAULT_LAT_BINS)
    protocols = chosen_protocols(evaluator, protocol or (), paper or (), options, how)
    if run and len(protocols) > 1:
        raise InputError("--run names one run, and each protocol makes its own. Leave it out.")

    ours, theirs = (
        Source(evaluator, path, reading_flags(evaluator, side).given(flags), pairs)
        for side, path in (("prediction", prediction), ("reference", reference))
    )
    job = Job(ours, theirs, samples, options, how, by or (), archive, run, model)
    with engine.running():
        scored = job.score(protocols, with_solid_angle=output.format not in ("json", "csv"))
    return show(scored, output, per_sample)


for _name in SCORED:
    _groups = [reading_flags(_name, side) for side in ("prediction", "reference")]
    app.command(
        command_for(_score, _name, option_flags(_name), *_groups, without=not_for(_name)),
        name=_name,
    )
