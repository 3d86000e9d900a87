"""``scroll check`` and ``scroll support``: judging a surface without annotations."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

from ..core.errors import InputError, some
from ..io.paths.files import require_new
from .fit import Meshes, ReviewFolder, show
from .shared import Cluster, Output, ReportPage, tell, write_page


@Parameter(name="*", group="Run")
@dataclass(frozen=True, kw_only=True)
class Run:
    """Under which protocol to judge, and where to keep the run."""

    protocol: str | None = None
    """A frozen protocol, in place of the options."""
    archive: str | None = None
    """Keep the run in this archive, which is made if need be."""
    run: str | None = None
    """The run's name, if not one derived from its inputs."""
    fitter: str | None = None
    """The name of the program that made the surface."""


def check(
    *,
    meshes: Meshes,
    min_gap: float | None = None,
    max_gap: float | None = None,
    voxel_um: float | None = None,
    review: ReviewFolder = None,
    report: ReportPage = None,
    kept: Run = Run(),
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Measure area, crossings, gaps and stretch. Exits 1 if a face crosses or is doubled.

    Example: `panorai-scroliq scroll check --surface fit --level 0 --report fit.html`

    Parameters
    ----------
    min_gap
        A face with another layer nearer than this is doubled, in voxels. Default: 2.
    max_gap
        How far to look for another layer, in voxels. Default: 100.
    voxel_um
        The size of a base-resolution voxel in microns, if the meshes have no stamp.
    """
    from ..scroll.files.review import Review

    options = {"min_gap": min_gap, "max_gap": max_gap, "voxel_um": voxel_um}
    with cluster.running("Checking"):
        return _judge("check", meshes, None, options, review, Review.of_check, report, kept, output)


def support(
    *,
    meshes: Meshes,
    volume: str,
    threshold: float | None = None,
    tolerance: float | None = None,
    volume_level: int | None = None,
    draws: int | None = None,
    seed: int | None = None,
    review: ReviewFolder = None,
    report: ReportPage = None,
    kept: Run = Run(),
    output: Output = Output(),
    cluster: Cluster = Cluster(),
) -> int:
    """Measure how much of a surface lies on a volume's sheets. Exits 1 if chance does as well.

    Example: `panorai-scroliq scroll support --surface fit --level 0 --volume sheets.zarr
    --threshold 128 --tolerance 2`

    Parameters
    ----------
    volume
        A zarr array over z, y and x, or an OME-Zarr pyramid, local or a URL.
    threshold
        A stored value above this marks sheet. Required.
    tolerance
        How far along the normal to look on each side, in base voxels. Required.
    volume_level
        The pyramid's level to read, or the level that the array is of. Default: 0.
    draws
        How many displacements the control averages. Default: 5.
    seed
        Their seed.
    """
    from ..scroll.files.review import Review

    options = {"threshold": threshold, "tolerance": tolerance, "volume_level": volume_level}
    options |= {"control_draws": draws, "control_seed": seed}
    with cluster.running("Sampling"):
        return _judge(
            "support", meshes, volume, options, review, Review.of_support, report, kept, output
        )


def _judge(
    name: str,
    meshes: Meshes,
    volume: str | None,
    flags: dict[str, Any],
    review: str | None,
    review_of: Any,
    report: str | None,
    kept: Run,
    output: Output,
) -> int:
    from .. import Archive, evaluate, freeze_protocol
    from ..core.protocol import AD_HOC
    from ..runs.job import chosen_protocols
    from ..runs.summaries import findings_in, labelled
    from ..scroll.files.review import review_folder

    options = {option: value for option, value in flags.items() if value is not None}
    if kept.protocol and options:
        raise InputError(f"A protocol fixes every option. Leave {some(options)} out.")
    if (kept.run or kept.fitter) and not kept.archive:
        raise InputError("--run and --fitter describe a run in an archive. Give --archive too.")
    if report is not None:
        require_new(report)
    frozen = chosen_protocols(name, [kept.protocol] if kept.protocol else [], (), {}, None)
    protocol = frozen[0] if frozen else freeze_protocol(name, protocol_id=AD_HOC, **options)
    folder, surface = review_folder(review, *meshes.surface), meshes.read()
    result = evaluate(protocol, surface, volume)
    result = labelled(details := (result if folder or report else labelled(result)).compute())
    if kept.archive:
        tell(
            f"Kept as {Archive(kept.archive).add(result, name=kept.run, algorithm_id=kept.fitter)}."
        )
    if folder:
        review_of(details).write(folder, surface)
    code = show(findings_in(result)[0], output)
    if report is not None:
        model = kept.run or kept.fitter or "fit"
        write_page(report, {model: details}, {model: [surface, volume]})
    return code
