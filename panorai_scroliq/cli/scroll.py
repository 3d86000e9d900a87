"""``panorai-scroliq scroll``: from annotations and a fit to held-out evidence."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from ..core.errors import InputError
from ..core.table import Table
from ..io.paths.files import require_new, write_new
from ..report.tables.formats import as_csv
from ..scroll.declaration import MIN_DISTANCE, SURFACE, Z_MARGIN, SurfaceOptions
from . import judge
from .fit import Allow, FitFlags, Validity, show
from .flags import option_flags, with_flags
from .shared import PATHS, Cluster, Output, Paths

if TYPE_CHECKING:
    import xarray as xr


# These are users' own names, which may hold commas and spaces.
Labels = Annotated[list[str] | None, Parameter(consume_multiple=True)]
_CONTROL = option_flags(SURFACE, without=("metrics", "sheets", "min_distance"))


def separation(
    *,
    spec: str,
    inputs: Annotated[list[str], PATHS],
    level: int | None = None,
    min_distance: float = MIN_DISTANCE,
    validity: Validity = "tifxyz",
    allow: Allow = None,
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
        What the fit was given: point collections, fibres, CSV points, meshes, or their folders.
    level
        The pyramid level of the inputs' coordinates, if they have no stamp. 0 is base voxels.
    min_distance
        Exit 1 if a target is nearer than this, in voxels.
    out
        A new CSV file for the distance of each target.
    """
    from ..scroll.files.fit_inputs import FitInputs
    from ..scroll.files.specs import read_spec
    from ..scroll.judging.findings import separation_finding
    from ..scroll.judging.verdict import with_separation

    options = SurfaceOptions(min_distance=min_distance)
    if out is not None:
        require_new(out)
    with cluster.running("Measuring"):
        targets = read_spec(spec)
        given = FitInputs.read(inputs, targets.attrs["volume_root"], level, validity)
        names = given.named_like(targets.attrs["fit_ids"])
        found = with_separation(targets[["id"]], targets, given.both, names).compute()
        _write_rows(found, ("id", "separation_voxels"), out)
        finding = separation_finding(found, options)
    return show(finding, output, allow)


def control(
    *,
    spec: str,
    surface: Paths = None,
    volume_root: str | None = None,
    level: int | None = None,
    validity: Validity = "tifxyz",
    predictions: str | None = None,
    allow: Allow = None,
    output: Output = Output(),
    cluster: Cluster = Cluster(),
    **flags: Any,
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
    from ..scroll.control import displaced_control
    from ..scroll.files.specs import read_predictions, read_spec
    from ..scroll.judging.findings import control_finding

    options, fit = SurfaceOptions(**_CONTROL.given(flags)), None
    if surface and volume_root is not None:
        fit = FitFlags(surface=surface, volume_root=volume_root, level=level, validity=validity)
    if (surface and predictions) or not (fit or predictions):
        raise InputError("Give either --predictions, or --surface with --volume-root.")
    with cluster.running():
        targets = read_spec(spec)
        result = displaced_control(
            fit.read() if fit else read_predictions(str(predictions)),
            targets,
            distance=options.control_distance,
            draws=options.control_draws,
            seed=options.control_seed,
        )
        finding = control_finding(result, options)
    return show(finding, output, allow)


def sheets(
    *,
    spec: str,
    fit: FitFlags,
    allow: Allow = None,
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

    from ..scroll.files.specs import read_spec
    from ..scroll.judging.findings import sheets_finding
    from ..scroll.sheets import sheet_pairs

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
    return show(finding, output, allow)


def _write_rows(dataset: "xr.Dataset", columns: tuple[str, ...], out: str | None) -> None:
    if out is not None:
        rows = list(zip(*(dataset[name].values.tolist() for name in columns), strict=True))
        write_new(out, as_csv(Table(columns, rows)).encode())


def targets(
    *,
    inputs: Annotated[list[str], PATHS],
    volume_root: str,
    level: int | None = None,
    tolerance: float,
    out: str,
    hold_out: Labels = None,
    share: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    z_range: tuple[float, float] | None = None,
    z_margin: float = Z_MARGIN,
    min_distance: float = MIN_DISTANCE,
    max_distance: float | None = None,
    min_within_tolerance_rate: float | None = None,
    min_exact_pair_rate: float | None = None,
    fit_id: Labels = None,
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
        The fitter's dataset folder, or point collections, fibres, CSV points and tifxyz patches.
    volume_root
        The name of the scan.
    level
        The pyramid level of the inputs' coordinates, if they have no stamp. 0 is base voxels.
    tolerance
        The largest residual that counts, in voxels. Keep it well under half the winding gap.
    out
        A new folder for spec.json, and for fit_inputs/ with all that is not held out.
    hold_out
        The collections, patches or fibres to hold out, by name or as file/collection.
    share
        Or the share to hold out of the collections and patches that reach into the range of z.
    folds
        Or write this many splits, as fold-1/ and so on, in which each of those is held out once.
    seed
        The seed of that draw.
    z_range
        The fit's range: from the first z up to, but not at, the second, in base voxels.
    z_margin
        Keep the targets this far from both ends of that range: one step of the fit's grid.
    min_distance
        Drop the targets that are nearer than this to what is left for the fit, in voxels.
    max_distance
        Fail the targets that are further than this from the fit, in voxels.
    min_within_tolerance_rate
        The least share of the targets within tolerance that passes, if not all of them.
    min_exact_pair_rate
        The least share of exact sheet pairs that passes, if not all of them.
    fit_id
        Names for inputs of the fit that are no annotations, such as tracks.
    keep_tree
        Give fit_inputs/ the inputs' own tree with every other file in it.
    """
    from ..scroll.judging.commands import freeze_split
    from ..scroll.splitting.collections import HoldOut

    choice = HoldOut(
        names=hold_out or (),
        share=share,
        folds=folds,
        seed=seed,
        z_range=z_range,
        z_margin=z_margin,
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
        min_within_tolerance_rate=min_within_tolerance_rate,
        min_exact_pair_rate=min_exact_pair_rate,
    )
    return show(finding, output)


def export(
    *,
    spec: str,
    fit: FitFlags,
    out: str,
    checkpoint: Path | None = None,
    used_fit_ids: Labels = None,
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
_COMMANDS: dict[str, Callable[..., int]] = {
    "targets": targets,
    "score": judge.score,
    "bundle": judge.bundle,
    "separation": separation,
    "control": with_flags(control, _CONTROL),
    "sheets": sheets,
    "export": export,
    "check": judge.check,
    "support": judge.support,
}
for position, (name, command) in enumerate(_COMMANDS.items()):
    app.command(command, name=name, sort_key=position)
