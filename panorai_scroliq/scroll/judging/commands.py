"""The work of the scroll commands: splitting a fit's inputs, and exporting or naming a fit."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from ...core.canonical import freeze, parse_json, thaw
from ...core.errors import InputError, some
from ...core.findings import Finding
from ...core.options import number, sequence
from ...io.paths.files import (
    Location,
    as_locations,
    display_path,
    is_url,
    new_file,
    read_text,
    require_new,
    require_size,
    suffix_of,
    without_secrets,
)
from ...mesh.files.tifxyz import Validity
from ...mesh.surface import Surface
from ..declaration import MIN_DISTANCE, Z_MARGIN
from ..files.fit_inputs import REST_FOLDER, FitInputs
from ..files.specs import SPEC_FILE, write_points
from ..spec.freezing import as_folds, freeze_spec, make_predictions
from ..splitting.collections import HoldOut, split_inputs
from ..surfaces import surface_residuals

MAX_CONFIG_BYTES = 1_000_000
FOLD_FOLDER = "fold-{}"


def freeze_split(
    inputs: Sequence[Location],
    choice: HoldOut,
    out: Location,
    *,
    volume_root: str,
    level: int | None,
    validity: Validity,
    keep_tree: bool,
    tolerance: float,
    **terms: float | None,
) -> Finding:
    """Write a spec of the held-out collections, with its ``terms``, and the rest for the fit."""
    number("--tolerance", tolerance, 0, above=True)
    if any(map(is_url, [out, *inputs])):
        raise InputError("`scroll targets` copies the fit's inputs on this machine. Give paths.")
    require_new(folder := Path(out).expanduser())
    given = FitInputs.read(inputs, volume_root, level, validity)
    splits = split_inputs(given, choice)
    specs = [
        freeze_spec(
            split.targets["id"],
            **{name: column for name, column in split.targets.items() if name != "id"},
            volume_root=volume_root,
            tolerance_voxels=tolerance,
            fit_ids=split.fit_ids,
            correspondence="nearest_surface",
            absolute_collections=given.points and given.points.attrs.get("absolute_collections"),
            stamp=given.stamp,
            **terms,
        )
        for split in splits
    ]
    figures: dict[str, Any] = {
        "held_out_collections": sum(len(split.held_out) for split in splits),
        **(
            {"folds": choice.folds} if choice.folds else {"fit_collections": len(splits[0].fit_ids)}
        ),
        "targets": sum(spec.sizes["target"] for spec in specs),
        "dropped_outside_z_range": sum(split.outside_z_range for split in splits),
        "dropped_too_near": sum(split.too_near for split in splits),
    }
    if choice.folds:
        with new_file(folder) as draft:
            for fold, (spec, split) in enumerate(zip(as_folds(specs), splits, strict=True), 1):
                place = draft / FOLD_FOLDER.format(fold)
                sha256, passed_on, left = given.write_split(spec, split.held_out, place, keep_tree)
                figures[f"fold_{fold}_targets"] = spec.sizes["target"]
                figures[f"fold_{fold}_spec_sha256"] = sha256
        figures["fold_family"], folder = spec.attrs["fold_family"], folder / FOLD_FOLDER.format("N")
    else:
        sha256, passed_on, left = given.write_split(specs[0], splits[0].held_out, folder, keep_tree)
        figures["spec_sha256"] = sha256
    unread = {
        "Passed on unread: {}. Check that none holds what is held out.": passed_on,
        "Left behind: {}. With --keep-tree, they are passed on.": left,
    }
    notes = [
        note.format(f"{some(files, 20)} ({len(files):,} in all)")
        for note, files in unread.items()
        if files
    ]
    last = f"Commit the hash of {folder / SPEC_FILE} now, and fit on {folder / REST_FOLDER} alone."
    return Finding("split", None, figures, notes=[*notes, last])


def write_folds(
    inputs: Location | Sequence[Location],
    out: Location,
    folds: int,
    *,
    volume_root: str,
    tolerance_voxels: float,
    level: int | None = None,
    seed: int = 0,
    z_range: tuple[float, float] | None = None,
    z_margin: float = Z_MARGIN,
    min_distance: float = MIN_DISTANCE,
    fit_ids: Sequence[str] = (),
    keep_tree: bool = False,
    validity: Validity = "tifxyz",
    **terms: float | None,
) -> list[Path]:
    r"""Write splits in which each collection is held out once, as ``scroll targets --folds`` does.

    `table` and `compare` pool the runs that one model has on them.

    Parameters
    ----------
    inputs
        The fitter's dataset folder, or point collections, fibres, CSV points and tifxyz patches.
    out
        A new folder. It gets all the folds or, after an error, is not made.
    folds
        How many, from 2 to the number of collections.
    volume_root, tolerance_voxels
        As in `freeze_spec`.
    level, seed, z_range, z_margin, min_distance, fit_ids, keep_tree, validity
        As the command's flags. Lengths are in base voxels.
    **terms
        The ``max_distance`` and the least rates of `freeze_spec`.

    Returns
    -------
    list of pathlib.Path
        The folder of each fold, with ``spec.json`` and ``fit_inputs/``.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("points.csv").write_text("id,x,y,z\na,0,0,9\nb,0,50,9\nc,50,0,9")
    >>> folders = ps.write_folds(
    ...     "points.csv", "folds", 2, volume_root="scan.zarr", tolerance_voxels=2, level=0
    ... )
    >>> [ps.read_spec(folder / "spec.json").sizes["target"] for folder in folders]
    [2, 1]
    """
    choice = HoldOut(
        folds=folds,
        seed=seed,
        z_range=z_range,
        z_margin=z_margin,
        min_distance=min_distance,
        fit_ids=sequence("fit_ids", fit_ids),
    )
    freeze_split(
        as_locations(inputs),
        choice,
        out,
        volume_root=volume_root,
        level=level,
        validity=validity,
        keep_tree=keep_tree,
        tolerance=tolerance_voxels,
        **terms,
    )
    return [Path(out).expanduser() / FOLD_FOLDER.format(n + 1) for n in range(folds)]


def export_predictions(
    surface: Surface,
    frozen: xr.Dataset,
    out: str,
    checkpoint: Path | None,
    used_fit_ids: Sequence[str] | None,
) -> Finding:
    """Write each target's nearest point as version 1 predictions."""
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
    write_points(predictions, out, further={"checkpoint_kind": identity["checkpoint_kind"]})
    failed = int((found["reason"] != "").sum())
    figures = {"predicted": found.sizes["target"] - failed, "failed": failed, **identity}
    note = "Report the rate of these predictions only beside that of `scroll control`."
    return Finding("export", None, figures, notes=[note])


def checkpoint_identity(checkpoint: Path | None, files_sha256: str) -> dict[str, str]:
    """Hash the checkpoint, or let the surface files stand for it, and say which."""
    if checkpoint is None:
        return {"checkpoint_sha256": files_sha256, "checkpoint_kind": "surface_files"}
    with checkpoint.expanduser().open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"checkpoint_sha256": sha256, "checkpoint_kind": "checkpoint_file"}


def read_config(config: str) -> Any:
    """Return a fitter's settings: the values of a ``.json`` file, or the text of any other."""
    require_size(config, MAX_CONFIG_BYTES)
    content, name = without_secrets(read_text(config)), display_path(config)
    if suffix_of(config) != ".json":
        return content
    return thaw(freeze([parse_json(content, name)], name))[0]  # as deep as a record puts it
