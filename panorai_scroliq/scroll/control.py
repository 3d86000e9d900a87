"""The rate that chance would get."""

import xarray as xr

from ..core.errors import InputError
from ..mesh.surface import Surface
from ..runs.labels import with_portable_attrs
from .declaration import CONTROL_DRAWS, SurfaceOptions
from .displacement import with_point_control
from .residuals import point_residuals
from .surfaces import surface_residuals


def displaced_control(
    prediction: Surface | xr.Dataset,
    spec: xr.Dataset,
    *,
    distance: float | None = None,
    draws: int = CONTROL_DRAWS,
    seed: int = 0,
) -> xr.Dataset:
    """Find the rate within tolerance that is left when the correspondence is disturbed.

    With a surface, each target moves along the normal of its nearest triangle by a uniform offset
    within ``±distance``, and is matched again. With points, each prediction moves by ``distance``
    in a uniform direction. ``control_rate`` is the mean rate of the draws over all frozen targets,
    and ``control_drop = within_tolerance_rate - control_rate``. A drop under about 0.1 means that
    this tolerance cannot tell the fit from chance.

    Parameters
    ----------
    prediction : Surface or xarray.Dataset
        From `read_surface`; or, for point correspondence, from `read_predictions`.
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`.
    distance : float, optional
        In voxels. Four tolerances by default.
    draws : int
        How many displacements are averaged: at most 50.
    seed : int
        With a target's row in the spec, it fixes the target's draws.

    Returns
    -------
    xarray.Dataset
        The three figures, with the residuals and the control's variables per target, as in
        `surface_residuals`. Call ``.compute()`` once, and then read them.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> predictions = ps.make_predictions(
    ...     spec, ["a"], [[3, 4, 0]], checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    ... )
    >>> control = ps.displaced_control(predictions, spec).compute()
    >>> float(control.within_tolerance_rate), float(control.control_rate)
    (0.5, 0.0)
    """
    options = SurfaceOptions(control_distance=distance, control_draws=draws, control_seed=seed)
    chosen = {name: value for name, value in options.to_dict().items() if "control" in name}
    if isinstance(prediction, Surface):
        result = surface_residuals(prediction, spec, **chosen)
    else:
        result = point_residuals(prediction, spec)
        if result.attrs.get("correspondence") == "nearest_surface":
            raise InputError(
                "The spec declares nearest_surface, and moving exported points would pass any "
                "fit. Give the control the surface itself."
            )
        result = with_point_control(result, options).assign_attrs(chosen)
    rate, control = (
        result[name].data.mean() for name in ("within_tolerance", "control_within_tolerance")
    )
    figures = {
        "within_tolerance_rate": rate,
        "control_rate": control,
        "control_drop": rate - control,
    }
    return with_portable_attrs(
        result.assign({name: ((), figure) for name, figure in figures.items()})
    )
