"""The residuals of held-out points, as a labelled result."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from ..core.arrays import AXES
from ..core.options import Options
from ..core.table import Columns
from ..engine.blocks import chunked, column_of, is_lazy, per_block
from ..runs.evaluator import Evaluator
from ..runs.run import as_result
from .declaration import POINTS
from .distance import measure_residuals
from .spec.checks import align, all_missing
from .spec.columns import DIMS, ids_for_messages, row_names
from .spec.digest import VerifiedPoints, verify_lazily
from .spec.headers import PREDICTIONS, SPEC, Attrs, check_binding, provenance

_VARIABLES = {
    "id": ("ID of the target", ""),
    "status": ("ok, missing or failed", ""),
    "reason": ("why a prediction failed", ""),
    "reference_xyz": ("position of the target", "voxels"),
    "xyz": ("predicted position", "voxels"),
    "offset": ("predicted minus reference position", "voxels"),
    "error_voxels": ("residual", "voxels"),
    "predicted": ("whether the target has a prediction", ""),
    "within_tolerance": ("whether the residual is at most the tolerance", ""),
}


def _measure_block(tolerance: float, block: Columns, index: int) -> Columns:
    status, xyz = block["status"], block["xyz"]
    if not (ok := status == "ok").all():
        xyz = np.where(ok[:, None], xyz, np.nan)
    measured = measure_residuals(block["reference_xyz"], xyz, tolerance, row_names(block, index))
    return {**measured, "xyz": xyz, "status": status}


def residual_result(
    spec: xr.Dataset,
    targets: VerifiedPoints,
    found: Columns,
    evaluator: Evaluator,
    options: Options,
    attrs: Attrs,
) -> xr.Dataset:
    """Return the result for the ``xyz``, ``status`` and ``reason`` of points in the spec's order.

    ``xyz`` counts only where ``status`` is "ok". ``attrs`` has ``prediction_sha256`` and perhaps
    ``checkpoint_sha256`` and ``checkpoint_kind``.
    """
    names = [metric.name for metric in evaluator.metrics(options)]
    xyz, status, reason = (found[name] for name in ("xyz", "status", "reason"))
    ids, reference = targets.columns["id"], targets.columns["xyz"]
    given = {"reference_xyz": reference, "xyz": xyz, "status": status}
    blocks = per_block(
        partial(_measure_block, targets.attrs["tolerance_voxels"]),
        given | ids_for_messages(targets.columns),
    )
    columns = {
        "id": ids,
        "status": column_of(blocks, "status", status),
        "reason": reason,
        "reference_xyz": reference,
        "xyz": column_of(blocks, "xyz", reference),
        "offset": column_of(blocks, "offset", reference),
        "error_voxels": column_of(blocks, "error_voxels", ids, np.float64),
        "predicted": column_of(blocks, "predicted", ids, bool),
        "within_tolerance": column_of(blocks, "within_tolerance", ids, bool),
    }
    lazy = is_lazy(columns)
    variables = {
        name: xr.Variable(
            DIMS[: columns[name].ndim],
            chunked(columns[name]) if lazy else columns[name],
            {"long_name": long_name} | ({"units": units} if units else {}),
        )
        for name, (long_name, units) in _VARIABLES.items()
    }
    coords = {
        name: variable.copy(data=targets.columns[str(name)])
        if name in targets.columns
        else variable
        for name, variable in spec.variables.items()
        if name in SPEC.optional_columns or (name in spec.coords and name not in variables)
    }
    header = {"evaluator": evaluator.name, **options.to_dict(), "metrics": names}
    header |= provenance(targets.attrs, attrs)
    return xr.Dataset(variables, coords | {"axis": list(AXES)}, header)


def _in_spec_order(points: VerifiedPoints, targets: VerifiedPoints) -> Columns:
    if points.id_sha256 == targets.id_sha256:
        return points.columns
    ids = targets.columns["id"]
    if not is_lazy(points.columns, targets.columns):
        return align(ids, points.columns)
    if not len(points.columns["id"]):
        blocks = per_block(lambda block, _: all_missing(len(block["id"])), {"id": ids})
    else:
        from .spec.shuffle import align_lazily

        blocks = align_lazily(ids, points.columns)
    like = {"xyz": targets.columns["xyz"], "status": ids, "reason": ids}
    return {name: column_of(blocks, name, column) for name, column in like.items()}


def point_residuals(
    predictions: xr.Dataset, spec: xr.Dataset, *, metrics: Sequence[str] | None = None
) -> xr.Dataset:
    """Measure how far each held-out target lies from its prediction.

    The residual is ``|xyz - reference_xyz|``, in base-resolution voxels. A target is within
    tolerance when that is at most the spec's ``tolerance_voxels``, as ``math.dist`` computes it.
    Every frozen target is in the result: one without a prediction is missing.

    The call reads and checks the IDs and the other labels. Lazy coordinates are read, checked and
    scored block by block when the result is computed.

    Parameters
    ----------
    predictions : xarray.Dataset
        From `make_predictions` or `read_predictions`: any subset of the targets, in any order.
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`.
    metrics : list of str, optional
        What `summarize` reports, if not every metric.

    Returns
    -------
    xarray.Dataset
        In the spec's order: ``id``, ``status`` (ok, missing or failed), ``reason``,
        ``reference_xyz``, ``xyz``, ``offset``, ``error_voxels`` (NaN unless ok), ``predicted`` and
        ``within_tolerance``, with the spec's coordinates.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> predictions = ps.make_predictions(
    ...     spec, ["a"], [[3, 4, 0]], checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    ... )
    >>> result = ps.point_residuals(predictions, spec)
    >>> result.error_voxels.values.tolist(), result.status.values.tolist()
    ([5.0, nan], ['ok', 'missing'])
    """
    options = Options(metrics=metrics)
    POINTS.metrics(options)  # a misspelt name is refused before anything is read
    targets = verify_lazily(spec, SPEC)
    points = verify_lazily(predictions, PREDICTIONS, unique=False)  # matching finds the repeats
    check_binding(points.attrs, targets.attrs)
    found = _in_spec_order(points, targets)
    return as_result(residual_result(spec, targets, found, POINTS, options, points.attrs), POINTS)
