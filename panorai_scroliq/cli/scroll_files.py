"""``scroll targets`` and ``scroll export``: the commands that write a spec and predictions."""

import hashlib
from pathlib import Path

from ..core.errors import InputError
from ..core.options import number
from ..io.files import is_url, require_new
from .output import Output
from .running import Engine
from .scroll_findings import Finding, show
from .scroll_flags import (
    MIN_DISTANCE,
    Fit,
    MaybeSeveral,
    Several,
    Validity,
    read_nearest_surface_spec,
)


def targets(
    *,
    inputs: Several,
    volume_root: str,
    level: int,
    tolerance: float,
    out: str,
    hold_out: MaybeSeveral = None,
    share: float | None = None,
    seed: int = 0,
    z_range: tuple[float, float] | None = None,
    min_distance: float = MIN_DISTANCE,
    max_distance: float | None = None,
    validity: Validity = "tifxyz",
    output: Output = Output(),
) -> int:
    """Hold out whole collections before fitting, and freeze them as a spec.

    Parameters
    ----------
    inputs
        VC3D point collections, CSV points, tifxyz patches, or folders of them.
    volume_root
        The name of the scan.
    level
        The pyramid level of the inputs' coordinates; 0 is base resolution.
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
    """
    from .. import freeze_spec
    from ..io.fit_inputs import REST_FOLDER, SPEC_FILE, FitInputs
    from ..scroll.targets import HoldOut, split_inputs

    choice = HoldOut(
        names=hold_out or (), share=share, seed=seed, z_range=z_range, min_distance=min_distance
    )
    number("--tolerance", tolerance, 0, above=True)
    if any(map(is_url, [out, *inputs])):
        raise InputError("`scroll targets` copies the fit's inputs on this machine. Give paths.")
    require_new(folder := Path(out).expanduser())
    given = FitInputs.read(inputs, volume_root, level, validity)
    split = split_inputs(given.points, given.patches, choice)
    columns = dict(split.targets)
    spec = freeze_spec(
        columns.pop("id"),
        **columns,
        volume_root=volume_root,
        tolerance_voxels=tolerance,
        fit_ids=split.fit_ids,
        correspondence="nearest_surface",
        max_distance=max_distance,
    )
    figures = {
        "held_out_collections": len(split.held_out),
        "fit_collections": len(split.fit_ids),
        "targets": spec.sizes["target"],
        "dropped_outside_z_range": split.outside_z_range,
        "dropped_too_near": split.too_near,
        "spec_sha256": given.write_split(spec, split.held_out, folder),
    }
    note = f"Commit the hash of {folder / SPEC_FILE} now, and fit on {folder / REST_FOLDER} alone."
    return show([Finding("split", None, figures, [note])], output)


def export(
    *,
    spec: str,
    fit: Fit,
    out: str,
    checkpoint: Path | None = None,
    used_fit_ids: MaybeSeveral = None,
    output: Output = Output(),
    engine: Engine = Engine(),
) -> int:
    """Write each target's nearest point on a fit as version 1 predictions.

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
    from .. import make_predictions, surface_residuals
    from ..io.specs import write_predictions

    require_new(out)
    with engine.running("Matching"):
        frozen = read_nearest_surface_spec(spec)
        surface = fit.read()
        found = surface_residuals(surface, frozen)[["id", "xyz", "reason"]].compute()
        identity = checkpoint_identity(checkpoint, surface.reading["files_sha256"])
        predictions = make_predictions(
            frozen,
            found["id"],
            found["xyz"],
            reasons=found["reason"],
            checkpoint_sha256=identity["checkpoint_sha256"],
            used_fit_ids=used_fit_ids or frozen.attrs["fit_ids"],
        )
        write_predictions(
            predictions, out, further={"checkpoint_kind": identity["checkpoint_kind"]}
        )
    failed = int((found["reason"] != "").sum())
    figures = {"predicted": found.sizes["target"] - failed, "failed": failed, **identity}
    note = "Report the rate of these predictions only beside that of `scroll control`."
    return show([Finding("export", None, figures, [note])], output) or int(failed > 0)


def checkpoint_identity(checkpoint: Path | None, files_sha256: str) -> dict[str, str]:
    """Hash the checkpoint, or let the surface files stand for it, and say which."""
    if checkpoint is None:
        return {"checkpoint_sha256": files_sha256, "checkpoint_kind": "surface_files"}
    with checkpoint.expanduser().open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"checkpoint_sha256": sha256, "checkpoint_kind": "checkpoint_file"}
