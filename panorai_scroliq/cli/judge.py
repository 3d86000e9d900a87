"""``scroll score``, ``scroll check`` and ``scroll support``, which make runs of a fit."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from cyclopts import Parameter

from ..core.canonical import canonical_json
from ..core.errors import InputError, some
from ..core.findings import Finding, findings_table
from ..core.options import choice
from ..io.paths.files import file_name, require_new, require_size, write_new
from ..runs.evaluator import Evaluator
from ..scroll.checks.declaration import CHECK, SUPPORT
from ..scroll.declaration import SURFACE, SurfaceOptions
from .fit import Allow, FitFlags, MeshFlags, ReviewFolder, show
from .flags import option_flags, protocol_terms, with_flags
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

    from ..runs.terms import Terms

_SEPARATION, _RUN = Parameter(group="Separation"), Parameter(group="Run")
ProtocolFile = Annotated[
    str | None,
    Parameter(group="Options", help="A frozen protocol or a signature, in place of the options."),
]


def _prepare(
    evaluator: Evaluator, protocol: str | None, flags: Mapping[str, Any], report: str | None
) -> "Terms":
    """Check the options or the protocol, and the report's name, before anything is read."""
    from ..runs.terms import Terms

    if report is not None:
        require_new(report)
    options = option_flags(evaluator).given(flags)
    stored = protocol_terms(evaluator, [protocol] if protocol else [], options)
    return stored[0] if stored else Terms.of_options(evaluator, options)


def _score(
    *,
    spec: str,
    fit: FitFlags,
    protocol: ProtocolFile = None,
    inputs: Annotated[Paths, _SEPARATION] = None,
    inputs_level: Annotated[int | None, _SEPARATION] = None,
    require: Names = None,
    allow: Allow = None,
    by: Annotated[Names, Parameter(group="Output")] = None,
    review: ReviewFolder = None,
    report: ReportPage = None,
    archiving: ArchiveFlags = ArchiveFlags(),
    also: Sequence[ArchiveFlags],
    revision: Annotated[str | None, _RUN] = None,
    config: Annotated[str | None, _RUN] = None,
    checkpoint: Annotated[Path | None, _RUN] = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Grade a fit, and judge its residuals, control, separation, sheets, layers, windings, extent.

    Each is pass, fail, undecided or absent. A fail exits 1, and so does what is undecided.

    Example: `panorai-scroliq scroll score --spec split/spec.json --surface fit --volume-root
    scan.zarr --level 0 --report fit.html`

    Parameters
    ----------
    spec
        The frozen targets, which declare nearest_surface.
    inputs
        What the fit was given: point collections, CSV points, meshes, or folders of them.
    inputs_level
        The pyramid level of the inputs' coordinates, if they have no stamp. 0 is base voxels.
    require
        Exit 1 too if this evidence is absent: some of those seven names, or all.
    by
        Give the rate beside its control for each winding, band of z, mesh or collection.
    revision
        The fitter's revision, such as a commit.
    config
        The file of its settings, which the run keeps: as values if it is .json, and else as text.
    checkpoint
        Its checkpoint file, to hash. Without it, the surface files are hashed.
    """
    from ..report.tables.results import table_of
    from ..runs.citing.signatures import signed
    from ..runs.flow import Entry, score_and_keep
    from ..scroll.files.fit_inputs import FitInputs
    from ..scroll.files.review import Review, review_folder
    from ..scroll.files.specs import read_nearest_surface_spec
    from ..scroll.judging.commands import checkpoint_identity, read_config
    from ..scroll.judging.scorecard import rates_by, scorecard_table
    from ..scroll.judging.verdict import FitVerdict, gather_evidence, named_evidence

    folder, terms = review_folder(review, *fit.surface), _prepare(SURFACE, protocol, flags, report)
    rules = named_evidence("require", require or ()), named_evidence("allow", allow or ())
    places = [
        choice("--by", name.lower(), ("winding", "z", "mesh", "collection")) for name in by or ()
    ]
    settings = read_config(config) if config else None
    if inputs_level is not None and not inputs:
        raise InputError("--inputs-level is the level of --inputs. Give them, or leave it out.")
    with cluster.running("Reading the meshes") as stage:
        targets, surface = read_nearest_surface_spec(spec), fit.read()
        stage("Scoring")
        terms = terms.checked(targets)
        terms.pins.require_digest(targets.attrs["spec_sha256"])
        declared = {"revision": revision, "config": settings, "level": surface.reading["level"]}
        destinations = [one.destination(algorithm_config=declared) for one in (*also, archiving)]
        identity = checkpoint_identity(checkpoint, surface.reading["files_sha256"])
        given: Sequence[Any] = ()
        if inputs:
            found = FitInputs.read(inputs, fit.volume_root, inputs_level, fit.validity)
            given = found.both, found.named_like(targets.attrs["fit_ids"])

        is_frozen = bool(terms.protocol and terms.protocol.is_named)

        @cache
        def judge() -> "xr.Dataset":
            options = cast(SurfaceOptions, terms.options)
            result = gather_evidence(
                surface, targets, options, *given, rate_any_pairs=not is_frozen
            )
            fitter = canonical_json({"name": archiving.model, **declared})
            return result.assign_attrs(identity, fitter=fitter)

        for destination in destinations:
            entry = Entry([terms], [surface, targets], destination)
            [[run]] = score_and_keep([entry], function=lambda *_, **__: judge())
        verdict = FitVerdict.of(run, *rules)
        document, breakdowns = verdict.to_dict(), {name: rates_by(run, name) for name in places}
        if folder:
            Review.of_targets(verdict.result, surface).write(folder, surface)

    about = {"name": run.name or None, "fitter": archiving.model, **declared, **identity}
    about |= {"config": config and file_name(config), "spec_sha256": run.digests[1]}
    about |= {"signature": signed(run)} if output.format in ("json", "csv") else {}
    notes = [] if run.record else ["Nothing was kept. Give --archive to keep the run."]
    kept = Finding("run", None, about, notes=notes)
    document |= {kept.name: kept.to_dict(), **{f"by_{n}": rows for n, rows in breakdowns.items()}}
    if output.format == "csv":  # one header
        lines = {
            name if key == "value" else f"{name}_{key}": value
            for name, line in verdict.scorecard.items()
            for key, value in line.items()
            if value is not None
        }
        rows = [
            Finding(f"{name} {row[name]}", None, {k: v for k, v in row.items() if k != name})
            for name, own in breakdowns.items()
            for row in own
        ]
        findings = [Finding("scorecard", None, lines), *rows, *verdict, kept]
        output.show([findings_table(findings, flat=True)], None)
        tell(verdict.conclusion)
    else:
        tables = [table_of(rows, f"By {name}") for name, rows in breakdowns.items()]
        evidence = findings_table([*verdict, kept], False, [verdict.conclusion])
        card = replace(scorecard_table(verdict.scorecard), signatures={"": signed(run)})
        output.show([card, *tables, evidence], document)
    if report is not None:
        named = runs_for_report([run], archiving.model or "fit")
        with cluster.running("Reporting"):
            write_page(report, named, dict.fromkeys(named, (surface,)))
    return int(not verdict.passed)


def _bundle(
    *,
    out: Annotated[str, Parameter(help="A new folder for the bundle.")],
    spec: str,
    fit: FitFlags,
    inputs: Paths = None,
    config: str | None = None,
    report: str | None = None,
    archiving: ArchiveFlags = ArchiveFlags(),
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Score a fit, and gather what a stranger needs to check it with verify.

    It exits 0 once the bundle is written, whatever the verdicts, unless --require is given.

    Example: `panorai-scroliq scroll bundle --spec split/spec.json --surface fit --volume-root
    scan.zarr --level 0 --inputs split/fit_inputs --inputs-level 0 --out bundle`
    """
    from ..report.page import write_page as write_quietly
    from ..scroll.files.anonymous import names_a_machine
    from ..scroll.files.bundles import REPORT, RUNS, UMBILICUS
    from ..scroll.judging.bundling import bundled_surface, kept_run, manifest_of, new_bundle
    from ..scroll.judging.commands import MAX_CONFIG_BYTES

    for other in filter(None, (report, archiving.archive, flags.get("review"))):
        if Path(other).expanduser().resolve().is_relative_to(Path(out).expanduser().resolve()):
            raise InputError(f"{other} lies in the bundle, which takes nothing else. Move it out.")
    if report is not None:
        require_new(report)
    with new_bundle(out) as copies:
        folder, spec = copies.folder, copies.spec(spec)
        surface, inputs = copies.surface(fit.surface), copies.inputs(inputs or ())
        if config:
            require_size(config, MAX_CONFIG_BYTES)
            config = copies.file(config, f"config/{file_name(config)}")
        umbilicus = fit.umbilicus and str(folder / copies.file(fit.umbilicus, UMBILICUS))
        code = _score(  # the copies, so that the run is of just what the bundle holds
            spec=str(folder / spec),
            fit=replace(fit, surface=[str(folder / at) for at in surface], umbilicus=umbilicus),
            inputs=[str(folder / place) for place in inputs],
            config=config and str(folder / config),
            archiving=replace(archiving, archive=str(folder / RUNS)),
            also=[archiving] if archiving.archive else [],
            cluster=cluster,
            **flags,
        )
        with cluster.running("Reporting"):
            reading = {name: value for name, value in vars(fit).items() if name != "surface"}
            reading |= {"umbilicus": bool(umbilicus), "inputs_level": flags.get("inputs_level")}
            run = kept_run(folder).load()
            manifest = manifest_of(
                run, config=config or None, surface=surface, inputs=inputs, reading=reading
            )
            named = runs_for_report([run], archiving.model or "fit")
            sides = dict.fromkeys(named, (bundled_surface(folder, manifest),))
            write_quietly(named, folder / REPORT, sides)
            manifest.write(folder)
            if report is not None:
                write_new(report, (folder / REPORT).read_bytes())
    if copies.changed:
        tell(f"Took this machine's paths and names out of {some(sorted(copies.changed))}.")
    if names_a_machine(fit.volume_root):
        tell(f"warning: The spec is frozen, so the bundle names {fit.volume_root}, as it does.")
    tell(f"Wrote {out}. Anyone can check it with: panorai-scroliq verify {out}")
    return code if flags.get("require") else 0


def _judge_alone(
    *,
    evaluator: Evaluator,
    meshes: MeshFlags,
    volume: Annotated[
        str, Parameter(help="A zarr array over z, y and x, or an OME-Zarr pyramid, local or a URL.")
    ],
    protocol: ProtocolFile = None,
    review: ReviewFolder = None,
    report: ReportPage = None,
    archiving: ArchiveFlags = ArchiveFlags(),
    output: Output = Output(),
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Judge a surface without annotations: by itself, or against a volume."""
    from ..report.tables.scores import kept_note
    from ..runs.citing.signatures import signed
    from ..runs.flow import Entry, score_and_keep
    from ..scroll.checks.results import SurfaceRun, mesh_tables, meshes_of
    from ..scroll.files.review import Review, review_folder

    def with_details(*sides: Any, **options: Any) -> "xr.Dataset":
        return evaluator.score(*sides, **options).compute()  # in one pass with the figures

    folder, terms = (
        review_folder(review, *meshes.surface),
        _prepare(evaluator, protocol, flags, report),
    )
    destination, function = archiving.destination(), with_details if folder or report else None
    with cluster.running("Reading the meshes") as stage:
        sides = evaluator.inputs.arguments(meshes.read(), volume)
        stage("Checking")
        [[run]] = score_and_keep([Entry([terms], sides, destination)], function=function)
        if run.record:
            tell(kept_note(run))
        if folder:
            review_of = Review.of_check if evaluator is CHECK else Review.of_support
            review_of(cast(SurfaceRun, run).to_dataset()).write(folder, sides[0])
    each: dict[str, Any] = {"meshes": meshes_of(run)} if evaluator is CHECK else {}
    code = show(run.findings[0], output, None, signed(run), mesh_tables(run, 10), **each)
    if report is not None:
        named = runs_for_report([run], archiving.model or "fit")
        with cluster.running("Reporting"):
            write_page(report, named, dict.fromkeys(named, sides))
    return code


score = with_flags(_score, option_flags(SURFACE, without=("metrics", "sheets")), also=())
bundle = with_flags(_bundle)
_OUT = inspect.signature(_bundle).parameters["out"]
bundle.__signature__ = inspect.Signature([_OUT, *inspect.signature(score).parameters.values()])  # type: ignore[attr-defined]
bundle.__annotations__ = {"out": _OUT.annotation, **score.__annotations__}
bundle.__doc__ = "\n    Parameters".join(
    [_bundle.__doc__ or "", (_score.__doc__ or "").rpartition("Parameters")[2]]
)
check = with_flags(
    _judge_alone, option_flags(CHECK, without=["metrics"]), evaluator=CHECK, volume=None
)
check.__doc__ = """
Measure area, crossings, gaps and flattening. Exits 1 if a face crosses or is doubled.

Example: `panorai-scroliq scroll check --surface fit --level 0 --report fit.html`
"""
support = with_flags(_judge_alone, option_flags(SUPPORT, without=["metrics"]), evaluator=SUPPORT)
support.__doc__ = """
Measure a surface against a volume's sheets. Exits 1 if it misses some, or chance does as well.

Example: `panorai-scroliq scroll support --surface fit --level 0 --volume sheets.zarr
--threshold 128 --tolerance 2`
"""
