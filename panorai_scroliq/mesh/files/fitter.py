"""What the spiral fitter keeps beside meshes: ``umbilicus.json`` and ``satisfied_fitted.json``."""

import posixpath
from collections.abc import Sequence

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    exists,
    is_url,
    join_path,
    read_json,
    split_url,
)
from .finding import FIT_FOLDER, MeshFiles

SATISFIED_FILE = "satisfied_fitted.json"


def read_umbilicus(path: Location, storage_options: StorageOptions = None) -> Floats:
    """Return the control points in XYZ, by rising z."""
    document = read_json(path, storage_options)
    try:
        points = np.array([[p[key] for key in "xyz"] for p in document["control_points"]], float)
    except (KeyError, TypeError, ValueError, OverflowError):
        points = np.empty((0, 3))
    if points.ndim != 2 or not len(points) or not np.isfinite(points).all():
        raise InputError(
            f'{display_path(path)} is no umbilicus. It needs "control_points", a list in which '
            'each has the numbers "x", "y" and "z". Name the umbilicus.json of the fitter.'
        )
    points = np.unique(points[:, ::-1], axis=0)[:, ::-1]
    if len(twice := points[1:, 2][np.diff(points[:, 2]) == 0]):
        raise InputError(f"{display_path(path)} has two points at z = {twice[0]:g}. Remove one.")
    return points


def satisfied_path(meshes: Sequence[MeshFiles]) -> str | None:
    """Return where the fitter writes ``satisfied_fitted.json``: beside ``meshes/fitted[_tag]/``."""
    paths = (split_url(mesh.location)[0] for mesh in meshes)
    folders = {
        posixpath.dirname(p.rstrip("/") if is_url(p) else posixpath.normpath(p)) for p in paths
    }
    parent = posixpath.dirname(folder := folders.pop())
    if folders or not FIT_FOLDER.fullmatch(folder) or posixpath.basename(parent) != "meshes":
        return None
    fit = posixpath.dirname(parent) + "".join(split_url(meshes[0].location)[1:])
    return join_path(fit, SATISFIED_FILE)


def read_satisfied_share(meshes: Sequence[MeshFiles]) -> float | None:
    """Return the share of its input points that the fitter calls satisfied, if it says so."""
    path, options = satisfied_path(meshes), meshes[0].storage_options
    if path is None or not exists(path, options):
        return None
    try:
        counts = [
            [c["satisfied_points"], c["total_points"]] for c in read_json(path, options)["pcls"]
        ]
        satisfied, total = np.array([[0, 0], *counts], float).sum(axis=0).tolist()
    except (InputError, KeyError, TypeError, ValueError, OverflowError):
        return None  # it is only quoted, so the meshes are read without it
    return satisfied / total if 0 <= satisfied <= total and 0 < total < np.inf else None
