"""``scroll targets`` and ``scroll export``: the commands that write a spec and predictions."""

from pathlib import Path

from ...io.paths.files import require_new
from ..shared import Cluster, Output
from .flags import MIN_DISTANCE, Fit, MaybeSeveral, Several, Validity, show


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
    from ...evidence.fits import freeze_split
    from ...scroll.splitting.collections import HoldOut

    choice = HoldOut(
        names=hold_out or (), share=share, seed=seed, z_range=z_range, min_distance=min_distance
    )
    finding = freeze_split(
        inputs,
        choice,
        out,
        volume_root=volume_root,
        level=level,
        validity=validity,
        tolerance=tolerance,
        max_distance=max_distance,
    )
    return show([finding], output)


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
    from ...evidence.fits import export_predictions
    from ...io.scroll.specs import read_nearest_surface_spec

    require_new(out)
    with cluster.running("Matching"):
        frozen = read_nearest_surface_spec(spec)
        finding = export_predictions(fit.read(), frozen, out, checkpoint, used_fit_ids)
    return show([finding], output) or int(finding.figures["failed"] > 0)
