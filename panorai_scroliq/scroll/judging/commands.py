"""The work of the scroll commands: splitting a fit's inputs, and exporting or naming a fit."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from ...core.canonical import freeze, parse_json, thaw
from ...core.errors import InputError, some
from ...core.findings import Finding
from ...core.options import number
from ...io.paths.files import (
    display_path,
    is_url,
    read_text,
    require_new,
    require_size,
    suffix_of,
    without_secrets,
)
from ...mesh.files.tifxyz import Validity
from ...mesh.surface import Surface
from ..files.fit_inputs import REST_FOLDER, SPEC_FILE, FitInputs
from ..files.specs import write_points
from ..spec.freezing import freeze_spec, make_predictions
from ..splitting.collections import HoldOut, split_inputs
from ..surfaces import surface_residuals

MAX_CONFIG_BYTES = 1_000_000


def freeze_split(
    inputs: Sequence[str],
    choice: HoldOut,
    out: str,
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
    split = split_inputs(given, choice)
    columns = dict(split.targets)
    spec = freeze_spec(
        columns.pop("id"),
        **columns,
        volume_root=volume_root,
        tolerance_voxels=tolerance,
        fit_ids=split.fit_ids,
        correspondence="nearest_surface",
        absolute_collections=given.points and given.points.attrs.get("absolute_collections"),
        stamp=given.stamp,
        **terms,
    )
    sha256, passed_on, left = given.write_split(spec, split.held_out, folder, keep_tree)
    figures = {
        "held_out_collections": len(split.held_out),
        "fit_collections": len(split.fit_ids),
        "targets": spec.sizes["target"],
        "dropped_outside_z_range": split.outside_z_range,
        "dropped_too_near": split.too_near,
        "spec_sha256": sha256,
    }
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
