"""``panorai-scroliq scroll``: from annotations and a fit to held-out evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from ..core.errors import InputError
from ..core.findings import findings_table
from ..core.options import number
from ..core.table import Table
from ..io.paths.files import require_new, write_new
from ..report.tables.formats import as_csv
from ..scroll.declaration import CONTROL_DRAWS, MIN_DISTANCE, MIN_DROP, Rules, SurfaceOptions
from .checks import check, support
from .fit import Fit, MaybeSeveral, ReviewFolder, Several, Validity, show
from .shared import Cluster, Output, ReportPage, tell, write_page

if TYPE_CHECKING:
    import xarray as xr


@Parameter(name="*", group="Displaced control")
@dataclass(frozen=True, kw_only=True)
class Control:
    """How the control is drawn, and what it must show."""

    distance: float | None = None
    """How far to displace, in voxels, if not four tolerances."""
    draws: int = CONTROL_DRAWS
    """How many displacements to average."""
    seed: int = 0
    """The seed of the displacements."""
    min_drop: float = MIN_DROP
    """Exit 1 if the rate exceeds the control's by less than this."""

    def rules(self, min_distance: float = MIN_DISTANCE, require: Sequence[str] = ()) -> Rules:
        """Check the flags."""
        options = SurfaceOptions(
            control_distance=self.distance, control_draws=self.draws, control_seed=self.seed
        )
        return Rules(options, self.min_drop, min_distance, require)


_SEPARATION = Parameter(group="Separation")
_RUN = Parameter(group="Run")


def score(
    *,
    spec: str,
    fit: Fit,
    inputs: Annotated[MaybeSeveral, _SEPARATION] = None,
    inputs_level: Annotated[int | None, _SEPARATION] = None,
    min_distance: Annotated[float, _SEPARATION] = MIN_DISTANCE,
    control: Control = Control(),
    require: MaybeSeveral = None,
    review: ReviewFolder = None,
    report: ReportPage = None,
    archive: Annotated[str | None, _RUN] = None,
    run: Annotated[str | None, _RUN] = None,
    fitter: Annotated[str | None, _RUN] = None,
    revision: Annotated[str | None, _RUN] = None,
    config: Annotated[str | None, _RUN] = None,
    checkpoint: Annotated[Path | None, _RUN] = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Judge a fit: residuals, control, separation, sheets, layers and windings.

    Each is pass, fail, undecided or absent. Only a fail exits 1.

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
    min_distance
        Exit 1 if a target is nearer than this to the inputs, in voxels.
    require
        Exit 1 too if this evidence is undecided or absent: some of those six names, or all.
    archive
        Keep the run in this archive, which is made if need be. The same command resumes it.
    run
        The run's name, if not one derived from its inputs.
    fitter
        The name of the program that made the fit.
    revision
        Its revision, such as a commit.
    config
        The text file of its settings, which the run keeps.
    checkpoint
        Its checkpoint file, to hash. Without it, the surface files are hashed.
    """
    from ..scroll.files.fit_inputs import FitInputs
    from ..scroll.files.review import Review, review_folder
    from ..scroll.files.specs import read_nearest_surface_spec
    from ..scroll.judging.commands import FitRun, score_fit

    folder = review_folder(review, *fit.surface)
    if report is not None:
        require_new(report)
    rules = control.rules(min_distance, require or ())
    if inputs_level is not None and not inputs:
        raise InputError("--inputs-level is the level of --inputs. Give them, or leave it out.")
    about = FitRun(archive, run, fitter, revision, config, checkpoint)
    with cluster.running():
        frozen, surface = read_nearest_surface_spec(spec), fit.read()
        given = (
            FitInputs.read(inputs, fit.volume_root, inputs_level, fit.validity) if inputs else None
        )
        verdict, kept = score_fit(surface, frozen, given, rules, about)
        if folder:
            Review.of_targets(verdict.result, surface).write(folder, surface)
    table = findings_table([*verdict, kept], output.format == "csv", [verdict.conclusion])
    output.show([table], verdict.to_dict() | {kept.name: kept.to_dict()})
    if output.format == "csv":
        tell(verdict.conclusion)
    if report is not None:
        with cluster.running("Reporting"):
            name = run or fitter or "fit"
            write_page(report, {name: verdict.result}, {name: [surface]})
    return int(not verdict.passed)


def separation(
    *,
    spec: str,
    inputs: Several,
    level: int | None = None,
    min_distance: float = MIN_DISTANCE,
    validity: Validity = "tifxyz",
    out: str | None = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Measure each target's exact distance to the nearest input of the fit.

    Example: `panorai-scroliq scroll separation --spec split/spec.json --inputs split/fit_inputs
    --level 0`

    Parameters
    ----------
    spec
        The frozen targets, as JSON or a store.
    inputs
        What the fit was given: point collections, CSV points, meshes, or folders of them.
    level
        The pyramid level of the inputs' coordinates, if they have no stamp. 0 is base voxels.
    min_distance
        Exit 1 if a target is nearer than this, in voxels.
    out
        A new CSV file for the distance of each target.
    """
    from .. import read_spec
    from ..scroll.files.fit_inputs import FitInputs
    from ..scroll.judging.findings import separation_finding
    from ..scroll.judging.verdict import with_separation

    number("--min-distance", min_distance, 0)
    if out is not None:
        require_new(out)
    with cluster.running("Measuring"):
        targets = read_spec(spec)
        given = FitInputs.read(inputs, targets.attrs["volume_root"], level, validity)
        found = with_separation(
            targets[["id"]],
            targets,
            given.both,
            given.named_like(targets.attrs["fit_ids"]),
            min_distance,
        )
        _write_rows(found := found.compute(), ("id", "separation_voxels"), out)
        finding = separation_finding(found)
    return show(finding, output)


def control(
    *,
    spec: str,
    surface: MaybeSeveral = None,
    volume_root: str | None = None,
    level: int | None = None,
    validity: Validity = "tifxyz",
    predictions: str | None = None,
    displaced: Control = Control(),
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Compare the rate within tolerance with the rate that chance would get.

    Example: `panorai-scroliq scroll control --spec split/spec.json --surface fit --volume-root
    scan.zarr --level 0`

    Parameters
    ----------
    spec
        The frozen targets, as JSON or a store.
    surface
        A fit's meshes. Each target moves along their normal, and is matched again.
    volume_root
        The scan that the meshes lie in, spelled as in the spec.
    level
        The pyramid level of the meshes' coordinates, if they have no stamp. 0 is base voxels.
    predictions
        Predicted points, in place of meshes. Each moves in a random direction.
    """
    from .. import displaced_control, read_predictions, read_spec
    from ..scroll.judging.findings import control_finding

    rules, fit = displaced.rules(), None
    if surface and volume_root is not None:
        fit = Fit(surface=surface, volume_root=volume_root, level=level, validity=validity)
    if (surface and predictions) or not (fit or predictions):
        raise InputError("Give either --predictions, or --surface with --volume-root.")
    with cluster.running():
        targets = read_spec(spec)
        result = displaced_control(
            fit.read() if fit else read_predictions(str(predictions)),
            targets,
            distance=displaced.distance,
            draws=displaced.draws,
            seed=displaced.seed,
        )
        finding = control_finding(result.assign_attrs(rules.attrs))
    return show(finding, output)


def sheets(
    *,
    spec: str,
    fit: Fit,
    out: str | None = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Check that consecutive targets of a collection lie the annotated number of windings apart.

    Example: `panorai-scroliq scroll sheets --spec split/spec.json --surface fit --volume-root
    scan.zarr --level 0 --out pairs.csv`

    Parameters
    ----------
    spec
        The frozen targets, with their collections.
    out
        A new CSV file for the outcome of each pair.
    """
    import pandas as pd

    from .. import read_spec, sheet_pairs
    from ..scroll.judging.findings import sheets_finding

    if out is not None:
        require_new(out)
    with cluster.running():
        targets = read_spec(spec)
        result = sheet_pairs(fit.read(), targets).compute()
        finding = sheets_finding(result)
    columns = ("first_id", "second_id", "outcome", "reference_windings", "predicted_windings")
    if out is not None:  # the place of each pair's second point
        xyz = targets["xyz"].values[
            pd.Index(targets["id"].values, object).get_indexer(
                result["second_id"].values.astype(object)
            )
        ]
        ends = {axis: ("pair", column) for axis, column in zip("xyz", xyz.T, strict=True)}
        _write_rows(result.assign(ends), (*columns, *ends), out)
    return show(finding, output)


def _write_rows(dataset: "xr.Dataset", columns: tuple[str, ...], out: str | None) -> None:
    if out is not None:
        rows = list(zip(*(dataset[name].values.tolist() for name in columns), strict=True))
        write_new(out, as_csv(Table(columns, rows)).encode())


def targets(
    *,
    inputs: Several,
    volume_root: str,
    level: int | None = None,
    tolerance: float,
    out: str,
    hold_out: MaybeSeveral = None,
    share: float | None = None,
    seed: int = 0,
    z_range: tuple[float, float] | None = None,
    min_distance: float = MIN_DISTANCE,
    max_distance: float | None = None,
    fit_id: MaybeSeveral = None,
    keep_tree: Annotated[bool, Parameter(show_default=False)] = False,
    validity: Validity = "tifxyz",
    output: Output = Output(),
) -> int:
    """Hold out whole collections before fitting, and freeze them as a spec.

    Example: `panorai-scroliq scroll targets --inputs points.json --volume-root scan.zarr --level 0
    --tolerance 2 --share 0.3 --out split`

    Parameters
    ----------
    inputs
        VC3D point collections, CSV points, tifxyz patches, or folders of them.
    volume_root
        The name of the scan.
    level
        The pyramid level of the inputs' coordinates, if they have no stamp. 0 is base voxels.
    tolerance
        The largest residual that counts, in voxels. Keep it well under half the winding gap.
    out
        A new folder for spec.json, and for fit_inputs/ with all that is not held out.
    hold_out
        The collections or patches to hold out, by name or as file/collection.
    share
        Or the share of them to hold out, drawn among those that reach into the range of z.
    seed
        The seed of that draw.
    z_range
        Keep the targets from the first z up to, but not at, the second, in base voxels.
    min_distance
        Drop the targets that are nearer than this to what is left for the fit, in voxels.
    max_distance
        Fail the targets that are further than this from the fit, in voxels.
    fit_id
        Names for inputs of the fit that are no annotations, such as tracks.
    keep_tree
        Give fit_inputs/ the inputs' own tree with every other file, so that the fitter runs on it.
    """
    from ..scroll.judging.commands import freeze_split
    from ..scroll.splitting.collections import HoldOut

    choice = HoldOut(
        names=hold_out or (),
        share=share,
        seed=seed,
        z_range=z_range,
        min_distance=min_distance,
        fit_ids=fit_id or (),
    )
    finding = freeze_split(
        inputs,
        choice,
        out,
        volume_root=volume_root,
        level=level,
        validity=validity,
        keep_tree=keep_tree,
        tolerance=tolerance,
        max_distance=max_distance,
    )
    return show(finding, output)


def export(
    *,
    spec: str,
    fit: Fit,
    out: str,
    checkpoint: Path | None = None,
    used_fit_ids: MaybeSeveral = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Write each target's nearest point on a fit as version 1 predictions.

    Example: `panorai-scroliq scroll export --spec split/spec.json --surface fit --volume-root
    scan.zarr --level 0 --out nearest.json`

    Parameters
    ----------
    spec
        The frozen targets, which declare nearest_surface.
    out
        A new JSON file.
    checkpoint
        The fitter's checkpoint file, to hash. Without it, the surface files are hashed.
    used_fit_ids
        The inputs that the fit used, if not all of the spec's fit_ids.
    """
    from ..scroll.files.specs import read_nearest_surface_spec
    from ..scroll.judging.commands import export_predictions

    require_new(out)
    with cluster.running("Matching"):
        frozen = read_nearest_surface_spec(spec)
        finding = export_predictions(fit.read(), frozen, out, checkpoint, used_fit_ids)
    return show(finding, output) or int(finding.figures["failed"] > 0)


app = App(
    name="scroll",
    help="Judge a scroll fit, on held-out points or without any.\n\n"
    "Example: `panorai-scroliq scroll check --surface fit --level 0`",
)
for position, command in enumerate(
    [targets, score, separation, control, sheets, export, check, support]
):
    app.command(command, sort_key=position)  # type: ignore[call-overload]
