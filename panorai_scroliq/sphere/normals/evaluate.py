"""The angle between predicted and reference normals, and the normals of a range map."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices, Sums
from ...core.options import takes
from ...runs.results import OnError
from ..geometry.grid import TIE_DEG, Grid
from ..geometry.normals import angles_between, normals_of_rows
from ..panoramas.dataset import PanoramaData, erp, refuse_grid
from ..panoramas.declaration import Panoramas
from ..panoramas.measure import Measure
from ..panoramas.quantiles import SLACK, first_reaching, merge_equal_values
from ..panoramas.scoring import SetUp, score, validate_sides
from ..panoramas.sides import Side
from ..panoramas.tiles import Sample, StepResult, Tile, as_floats, read_only
from .declaration import EVALUATOR, MEDIAN, SUMS, WITHIN, NormalOptions
from .kernels import angle_sums, channels_first

_BINS_PER_OCTAVE, _LEAST, _OCTAVES = 2**9, 2.0**-32, 40
_NO_DIRECTION = (
    "A normal needs a direction, and encoded black or mid-grey has none. Mark such pixels invalid, "
    "with ps.erp(..., valid=), or list their stored value, such as 0, 128 or nan, in --{}-invalid."
)


@takes(NormalOptions)
def normal_metrics(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score normals by the angle ``atan2(|p × r|, p · r)``, weighted by solid angle.

    The metrics are those of Fouhey et al. (2013), in degrees: the mean, the RMSE, the lower median,
    and the shares under ``angle_thresholds``. Papers' scripts count every pixel alike, which gives
    the poles far more than their share: ``weighting="pixel"`` does that.

    Parameters
    ----------
    prediction, reference
        Datasets with three channels, which need not have the length 1. A prediction of the
        length 0 is off by 180°. Channels that are labelled x, y and z declare their axes.
    on_error, **options
        As in `range_metrics`.

    Returns
    -------
    xarray.Dataset
        As `range_metrics` gives it.

    Examples
    --------
    >>> up, tilted = (np.tile(v, (4, 8, 1)) for v in ([0.0, 1, 0], [0.0, 9, 3]))
    >>> sides = (ps.erp(v, dims=("lat", "lon", "channel")) for v in (tilted, up))
    >>> round(float(ps.normal_metrics(*sides).mean_angle_deg), 3)
    18.435
    """
    return score(*set_up(prediction, reference, NormalOptions.from_dict(options)), on_error)


def set_up(prediction: Any, reference: Any, options: NormalOptions) -> SetUp:
    """See `Panoramas.set_up`."""
    predicted, truth = normal_sides(prediction, reference, options)
    return NormalMeasure(options, truth.grid), predicted, truth


def normal_sides(prediction: Any, reference: Any, options: NormalOptions) -> tuple[Side, Side]:
    """Validate both inputs, and put channels that are labelled x, y and z in that order."""
    predicted, truth = validate_sides(
        EVALUATOR, _sort_channels(prediction), _sort_channels(reference), options
    )
    for name, side in ("prediction", predicted), ("reference", truth):
        if (count := side.dataset.sizes.get("channel", 1)) != 3:
            raise InputError(
                f"The {name} has {count} channel(s). Give three, or use ps.normals_from_range."
            )
        if side.dataset["value"].dtype.kind == "u":
            raise InputError(
                f"The {name} holds {side.declared.dtype}, which has no negative component. Decode "
                "it, as v / 127.5 - 1 does, or read it with an encoding."
            )
    return predicted, truth


def _sort_channels(data: Any) -> Any:
    labels = [str(label).lower() for label in getattr(data, "indexes", {}).get("channel", ())]
    return data.isel(channel=np.argsort(labels)) if sorted(labels) == list("xyz") else data


class NormalMeasure(Measure[NormalOptions]):
    """Normals. The median takes a second pass, over the angles in the histogram's middle bin."""

    evaluator = EVALUATOR

    def plan(self, sample: Sample) -> Any:
        """Sum the angles, and then find their median if that is wanted."""
        sums = sample.gather(self._sums, self._merge_and_find_bin)
        return (
            sample.gather(self._angles_in_bin, self._add_median, sums)
            if self._with_median
            else sums
        )

    @property
    def _with_median(self) -> bool:
        return MEDIAN.name in (self.options.metrics or [MEDIAN.name])

    def _sums(self, tile: Tile) -> StepResult:
        """Return a tile's statistics, and the weighted histogram of its angles."""
        limits = np.array(self.options.angle_thresholds) - TIE_DEG
        lines, histogram, suspect = [], np.zeros(_BINS_PER_OCTAVE * _OCTAVES), False
        for strip in tile.strips():
            supported, comparable = map(read_only, strip.masks())
            angles = angles_in(strip, self.options.strict)
            lines.append(angle_sums(angles, supported, comparable, limits))
            suspect = suspect or bool((np.isnan(angles) & supported).any())
            if self._with_median and not np.isnan(lines[-1][2]).any():
                weights = self._weights_of(strip, comparable)
                histogram += np.bincount(_bins(angles[comparable]), weights, len(histogram))
        sums, within = np.split(np.hstack(lines), [len(SUMS)])
        per_row = self.weighted(tile.rows, SUMS, sums)
        per_row[WITHIN.name] = (within * self.weights(tile.rows)).T
        fault = _find_fault(tile, self.options.strict) if suspect else ""
        return StepResult((self.total(tile.rows, per_row), histogram), fault)

    def _weights_of(self, strip: Tile, mask: Bools) -> Floats:
        """Return the weight of each pixel that a mask selects."""
        return np.repeat(self.weights(strip.rows), mask.sum(axis=1))

    def _merge_and_find_bin(self, tiles: list[tuple[Sums, Floats]]) -> Sums:
        """Add up the tiles, and note the median's bin and the weight to reach within it."""
        sums, histograms = zip(*tiles, strict=True)
        histogram = np.sum(histograms, axis=0)
        goal = (0.5 - SLACK) * histogram.sum()
        middle = first_reaching(histogram, goal) if self._with_median else 0
        return {**self.merge(list(sums)), "middle": (middle, goal - histogram[:middle].sum())}

    def _angles_in_bin(self, tile: Tile, sums: Sums) -> list[tuple[Floats, Floats]]:
        """Return the angles in the median's bin with their weights, for each strip that has any."""
        found = []
        for strip in tile.strips():
            angles = angles_in(strip, self.options.strict)
            inside = strip.masks()[1] & (_bins(angles) == sums["middle"][0])
            if inside.any():
                found.append(merge_equal_values(angles[inside], self._weights_of(strip, inside)))
        return found

    def _add_median(self, parts: list[Any], sums: Sums) -> Sums:
        if not (found := [pair for part in parts for pair in part]):
            return sums
        values, weights = merge_equal_values(*map(np.concatenate, zip(*found, strict=True)))
        return {**sums, MEDIAN.name: values[first_reaching(weights, sums["middle"][1])]}


def angles_in(tile: Tile, scores_zeros: bool = True) -> Floats:
    """Return each pixel's angle in degrees, or NaN where a vector has no direction.

    With ``scores_zeros``, a finite prediction without one has the worst angle, so that it never
    pays.
    """
    angles = angles_between(_planar(tile.prediction), _planar(tile.reference))
    if not (scores_zeros and np.isnan(angles.max())):
        return angles
    if (undefined := np.isnan(angles) & tile.masks()[1]).any():
        p, r = tile.prediction[:, undefined], tile.reference[:, undefined]
        angles[undefined] = np.where(np.isfinite(p).all(0) & ~_directionless(r)[0], 180, np.nan)
    return angles


def _planar(vectors: Any) -> Any:
    """Return vectors as three contiguous planes, for the kernels."""
    if vectors.strides[0] >= vectors.strides[2]:
        return as_floats(vectors)
    # NumPy takes as long to transpose as the angles take.
    return read_only(channels_first(as_floats(np.moveaxis(vectors, 0, -1))))


def _bins(angles: Floats) -> Indices:
    """Bin by the leading bits, so that no bin holds most angles even where all are tiny."""
    bits = (angles + _LEAST).view(np.int64) - np.float64(_LEAST).view(np.int64)
    return bits // (2**52 // _BINS_PER_OCTAVE)


def _directionless(vectors: NDArray[Any]) -> Bools:
    largest = abs(vectors).max(axis=0, keepdims=True).astype(float)
    return ~((largest > 1e-70) & (largest < 1e70))


def _find_fault(tile: Tile, scores_zeros: bool) -> str:
    """Raise for a reference vector without a direction, and describe a faulty prediction."""
    tile.reject_reference(_directionless(tile.reference), _NO_DIRECTION.format("reference"))
    bad = ~np.isfinite(tile.prediction) if scores_zeros else _directionless(tile.prediction)
    way_out = _NO_DIRECTION.format("prediction")
    return tile.describe_fault("prediction", bad, tile.comparable(), way_out)


def normals_from_range(dataset: PanoramaData) -> xr.Dataset:
    """Return the normals of a range map, which face the camera.

    With the points ``P = range * bearing``, a normal is the unit cross product of ``P[east] -
    P[west]`` and ``P[south] - P[north]``. A pixel has one where it and those four neighbours are
    valid, so never in the first or last row. Longitude wraps.

    Parameters
    ----------
    dataset
        Radial range, in any units. A lazy one stays lazy.

    Returns
    -------
    xarray.Dataset
        With the channels x (right), y (up) and z (ahead), for `normal_metrics`.

    Examples
    --------
    >>> normals = ps.normals_from_range(ps.erp(np.full((5, 9), 2.0), lat_range=(50, -50)))
    >>> normals.value.sel(lat=0, lon=0, method="nearest").values.round(9) + 0
    array([ 0.,  0., -1.])
    """
    side = Side.from_input(
        dataset, "range", replace(cast(Panoramas, EVALUATOR.inputs), own_dims=())
    )
    if side.units == "disparity":
        raise InputError("This is a disparity. Give its inverse, which is a range.")
    refuse_grid(side.declared.doubtful_grid, "reference", side.grid)
    given = side.dataset
    ranges = (
        given["value"].astype(float).where(given.get("valid", True) & given.get("support", True))
    )
    ranges = ranges.chunk(lon=-1) if ranges.chunks else ranges
    found = xr.apply_ufunc(
        partial(_normals, side.grid),
        *(ranges.shift(lat=shift) for shift in (1, 0, -1)),
        xr.DataArray(side.grid.lat(), dims="lat"),
        input_core_dims=[["lon"]] * 3 + [[]],
        output_core_dims=[["lon", "channel"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"channel": 3}},
        keep_attrs=False,
    )
    found = found.assign_coords(channel=list("xyz")).drop_vars("declared_units", errors="ignore")
    return erp(found, valid=(abs(found) > 0).any("channel"), support=given.get("support"))


def _normals(grid: Grid, above: Floats, here: Floats, below: Floats, lat: Floats) -> Floats:
    rows = [np.array(plane, order="C").reshape(-1, grid.width) for plane in (above, here, below)]
    lat = np.broadcast_to(lat, here.shape[:-1]).flatten()
    found = normals_of_rows(grid, rows[0], rows[1], rows[2], lat)
    return np.moveaxis(found.reshape(3, *here.shape), 0, -1)
