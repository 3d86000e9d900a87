"""Freezing held-out targets, and binding a fitter's points to them."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ...core.canonical import json_sha256
from ...core.errors import InputError, some
from ...core.options import hex_digest, sequence
from ...core.table import Columns
from ...engine.blocks import BLOCK, column_of, is_lazy, per_block
from ...io.paths.files import public_name
from ...mesh.files.stamps import SCAN_KEYS
from .checks import TEXT, folded
from .columns import as_columns, columns_of
from .digest import seal
from .headers import COORDINATE_SYSTEM, PREDICTIONS, SCHEMA_VERSION, SPEC, check_binding


def _copy_arrays(columns: dict[str, Any]) -> dict[str, Any]:
    """Copy what is in memory, so that the caller may go on changing their arrays."""
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in columns.items()}


def _keep_collections_with_targets(absolute: Any, collection: Any) -> list[str] | None:
    if absolute is None or not (names := sequence("absolute_collections", absolute)):
        return None
    if collection is None:
        raise InputError("absolute_collections names collections. Give each target's collection.")
    named, known = set(map(str, names)), set(np.asarray(collection).tolist())
    others = {folded(str(name)) for name in known - named}
    if mistyped := sorted(name for name in named - known if folded(name) in others):
        raise InputError(
            f"absolute_collections has {some(mistyped)}, which differs from a collection only in "
            "case or spaces. Spell it as the targets do, or leave it out."
        )
    return sorted(named & known) or None


def freeze_spec(
    ids: Any,
    xyz: Any,
    *,
    volume_root: str,
    tolerance_voxels: float,
    fit_ids: Any,
    correspondence: str | None = None,
    max_distance: float | None = None,
    collection: Any = None,
    order: Any = None,
    wind_a: Any = None,
    absolute_collections: Any = None,
    stamp: Mapping[str, Any] | None = None,
    min_within_tolerance_rate: float | None = None,
    min_exact_pair_rate: float | None = None,
) -> xr.Dataset:
    """Freeze held-out targets before fitting: check them, and give them a digest.

    Dask arrays are read once, block by block, and stay lazy in the result.

    Parameters
    ----------
    ids : list, NumPy or dask array of text, shape (n,)
        One ID per target. None is blank, repeated or among ``fit_ids``.
    xyz : list, NumPy or dask array, shape (n, 3)
        The reference points, in base-resolution voxels and XYZ order.
    volume_root : str
        The name of the scan. Predictions must spell it exactly alike.
    tolerance_voxels : float
        The largest residual that counts as within tolerance.
    fit_ids : list of str
        The inputs that the fit may use.
    correspondence : {"point", "nearest_surface"}, optional
        How a prediction is found for a target. Without it, the fitter predicts each point.
    max_distance : float, optional
        In voxels. A target that is further from every surface fails.
    collection, order, wind_a : list, NumPy or dask array, shape (n,), optional
        Each target's collection (text), its place there (from 0) and its annotated winding
        number. None, or in an array "", -1 and NaN, mean that a target has none.
    absolute_collections : list of str, optional
        The collections whose ``wind_a`` are the scroll's own winding numbers. `read_points` lists
        them in its attr of this name. Those without a target are left out.
    stamp : dict, optional
        The attrs that `read_points` gave. If VC3D stamped the files with their scan, a surface
        with another scan's stamp is refused.
    min_within_tolerance_rate, min_exact_pair_rate : float, optional
        The least shares of the targets within tolerance, and of the pairs that are exact, with
        which a fit passes. Each is from 0 to 1. Without them, all must be right.

    Returns
    -------
    xarray.Dataset
        ``id`` and ``xyz`` over ``(target, axis)``, with the header in attrs. Commit the attr
        ``spec_sha256`` before fitting. A spec that is changed afterwards is refused.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> dict(spec.sizes), len(spec.attrs["spec_sha256"])
    ({'target': 2, 'axis': 3}, 64)
    """
    header = SPEC.header(
        {
            "schema_version": SCHEMA_VERSION,
            "volume_root": public_name("volume_root", volume_root),
            "coordinate_system": COORDINATE_SYSTEM,
            "tolerance_voxels": tolerance_voxels,
            "fit_ids": fit_ids,
            "correspondence": correspondence,
            "max_distance": max_distance,
            "absolute_collections": _keep_collections_with_targets(
                absolute_collections, collection
            ),
            "min_within_tolerance_rate": min_within_tolerance_rate,
            "min_exact_pair_rate": min_exact_pair_rate,
            **{key: (stamp or {}).get(key) for key in SCAN_KEYS},
        }
    )
    optional = {"collection": collection, "order": order, "wind_a": wind_a}
    given = {"id": ids, "xyz": xyz} | {k: v for k, v in optional.items() if v is not None}
    return seal(_copy_arrays(as_columns(given, SPEC)), header, SPEC)


def as_folds(specs: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Freeze specs again, each with its number and with a hash of them all."""
    family = json_sha256([spec.attrs["spec_sha256"] for spec in specs])
    shared = {"folds": len(specs), "fold_family": family}
    return [
        seal(columns_of(spec, SPEC), spec.attrs | shared | {"fold": fold}, SPEC)
        for fold, spec in enumerate(specs, 1)
    ]


def _status_from_reasons(block: Columns, index: int) -> Columns:
    status = np.full(len(block["reason"]), "ok", TEXT)
    status[block["reason"] != ""] = "failed"
    return {"status": status}


def _with_reasons_by_id(columns: Columns, reasons: Mapping[str, str]) -> dict[str, Any]:
    if is_lazy(columns):
        raise InputError("With dask arrays, give reasons as an array with one row per ID.")
    ids = columns["id"].tolist()
    listed = set(ids)
    further = [name for name in reasons if name not in listed]
    ids += further
    xyz = np.vstack([columns["xyz"], np.full((len(further), 3), np.nan)])
    return {"id": ids, "xyz": xyz, "reason": [reasons.get(name) for name in ids]}


def make_predictions(
    spec: xr.Dataset,
    ids: Any,
    xyz: Any,
    *,
    checkpoint_sha256: str,
    used_fit_ids: Any,
    reasons: Any = None,
) -> xr.Dataset:
    """Check a fitter's points, bind them to a spec, and give them a digest.

    Dask arrays are read once, block by block, and stay lazy in the result.

    Parameters
    ----------
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`.
    ids : list, NumPy or dask array of text, shape (n,)
        Any of the spec's IDs, in any order. All of them in the spec's order are quickest to score.
    xyz : list, NumPy or dask array, shape (n, 3)
        The predicted points, in base-resolution voxels and XYZ order. NaN where one failed.
    checkpoint_sha256 : str
        The hash of what made them: 64 lowercase hex digits.
    used_fit_ids : list of str
        Those of the spec's ``fit_ids`` that the fit used.
    reasons : list, NumPy or dask array of text, shape (n,), or dict, optional
        Why each prediction failed, with "" or None where it did not. A dict gives reasons by ID,
        and its IDs need not be among ``ids``.

    Returns
    -------
    xarray.Dataset
        ``id``, ``status``, ``xyz`` and ``reason`` over ``target``, with the header in attrs.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> predictions = ps.make_predictions(
    ...     spec, ["a"], [[3, 4, 0]], reasons={"b": "off the mesh"},
    ...     checkpoint_sha256="0f" * 32, used_fit_ids=["p"],
    ... )
    >>> predictions.status.values.tolist()
    ['ok', 'failed']
    """
    columns_of(spec, SPEC)
    frozen = SPEC.header(spec.attrs)
    frozen["spec_sha256"] = hex_digest("The spec's spec_sha256", spec.attrs.get("spec_sha256"))
    own_fields = {"checkpoint_sha256": checkpoint_sha256, "used_fit_ids": used_fit_ids}
    header = PREDICTIONS.header(frozen | own_fields)
    check_binding(header, frozen)

    columns = as_columns({"id": ids, "xyz": xyz}, PREDICTIONS)
    size = len(columns["id"])
    if isinstance(reasons, Mapping):
        columns = _with_reasons_by_id(columns, reasons)
    elif reasons is not None:
        columns["reason"] = reasons
    elif is_lazy(columns):
        columns["reason"] = da.zeros(size, chunks=BLOCK, dtype=TEXT)
    else:
        columns["reason"] = np.zeros(size, TEXT)
    columns = _copy_arrays(as_columns(columns, PREDICTIONS))
    reason = columns["reason"]
    columns["status"] = column_of(
        per_block(_status_from_reasons, {"reason": reason}), "status", reason
    )
    return seal(columns, header, PREDICTIONS)
