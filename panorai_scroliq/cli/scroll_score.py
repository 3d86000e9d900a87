"""``scroll score``: all the evidence on a fit, as one run."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ..core.canonical import canonical_json, freeze, parse_json, thaw
from ..core.errors import InputError
from ..core.options import number
from ..io.files import read_text
from .output import Output
from .running import Engine
from .scroll_files import checkpoint_identity
from .scroll_findings import (
    Finding,
    control_finding,
    residual_finding,
    separation_finding,
    sheets_finding,
    show,
)
from .scroll_flags import MIN_DISTANCE, Control, Fit, MaybeSeveral, read_nearest_surface_spec

if TYPE_CHECKING:
    import xarray as xr

MAX_CONFIG_BYTES = 1_000_000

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
    archive: Annotated[str | None, _RUN] = None,
    run: Annotated[str | None, _RUN] = None,
    fitter: Annotated[str | None, _RUN] = None,
    revision: Annotated[str | None, _RUN] = None,
    config: Annotated[str | None, _RUN] = None,
    checkpoint: Annotated[Path | None, _RUN] = None,
    output: Output = Output(),
    engine: Engine = Engine(),
) -> int:
    """Judge a fit by its residuals, the displaced control, separation and sheet pairs.

    Evidence that cannot be had, such as sheet pairs of meshes without winding numbers, is shown
    as absent. Exit 1 if any of the rest fails.

    Parameters
    ----------
    spec
        The frozen targets, which declare nearest_surface.
    inputs
        What the fit was given: point collections, CSV points, meshes, or folders of them.
    inputs_level
        The pyramid level of the inputs' coordinates; 0 is base resolution.
    min_distance
        Exit 1 if a target is nearer than this to the inputs, in voxels.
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
    from .. import Archive, separation, summarize, surface_residuals
    from ..io.fit_inputs import FitInputs
    from ..scroll.pairs import NoPairsError

    options = control.options().to_dict()
    del options["sheets"]
    number("--min-distance", min_distance, 0)
    if bool(inputs) != (inputs_level is not None):
        raise InputError("--inputs and --inputs-level go together. Give both, or neither.")
    if run is not None and archive is None:
        raise InputError("--run names a run in an archive. Give --archive too.")
    declared = {"revision": revision, "config": _settings(config), "level": fit.level}
    no_pairs = ""
    with engine.running():
        frozen, surface = read_nearest_surface_spec(spec), fit.read()
        try:
            result = surface_residuals(surface, frozen, sheets=True, **options)
        except NoPairsError as error:
            result, no_pairs = surface_residuals(surface, frozen, **options), str(error)
        identity = checkpoint_identity(checkpoint, surface.reading["files_sha256"])
        result.attrs |= identity | {"fitter": canonical_json({"name": fitter, **declared})}
        if inputs and inputs_level is not None:
            given = FitInputs.read(inputs, fit.volume_root, inputs_level, fit.validity)
            result.coords["separation_voxels"] = separation(given.both, frozen)
            result.attrs |= {"min_distance": min_distance, "inputs_sha256": given.sha256}
        if archive is None:
            result = result.drop_vars(["reference_xyz", "xyz", "offset"]).persist()
        else:
            runs = Archive(archive)
            run = runs.add(result, name=run, algorithm_id=fitter, algorithm_config=declared)
            result = runs.open(run)
        summary = summarize(result)
        findings = [
            residual_finding(summary),
            control_finding(summary, control),
            _separation(result, min_distance),
            _absent("sheets", no_pairs) if no_pairs else sheets_finding(summary),
        ]
    about = {"name": run, "fitter": fitter, **declared, "config": config, **identity}
    about["spec_sha256"] = result.attrs["spec_sha256"]
    notes = [] if archive else ["Nothing was kept. Give --archive to keep the run."]
    return show([*findings, Finding("run", None, about, notes)], output)


def _settings(config: str | None) -> Any:
    """Give a file of settings as JSON values or, if it is anything else, as its text."""
    from ..io.csv_columns import require_size

    if config is None:
        return None
    require_size(config, MAX_CONFIG_BYTES)
    text = read_text(config)
    with suppress(InputError):
        return thaw(freeze([parse_json(text, config)], config))[0]  # as deep as the record puts it
    return text


def _absent(name: str, why: str) -> Finding:
    return Finding(name, None, {"verdict": None}, [why])


def _separation(result: "xr.Dataset", min_distance: float) -> Finding:
    """Judge the separation and, if it fails, give the figures of the targets that do lie apart."""
    from .. import summarize

    if "separation_voxels" not in result.coords:
        return _absent("separation", "Separation needs the fit's inputs. Give --inputs.")
    distance = result["separation_voxels"]
    finding = separation_finding(distance, result["id"], min_distance)
    if finding.passed or finding.figures["too_near"] == finding.figures["targets"]:
        return finding
    apart = summarize(result, by=(distance >= min_distance).rename("apart")).sel(apart=True)
    names = ("within_tolerance_rate", "control_rate", "predicted_only_median_error_voxels")
    figures = {**finding.figures, **{f"apart_{name}": apart[name].item() for name in names}}
    return Finding(finding.name, False, figures, finding.notes)
