"""Labelling panoramas, and reading their grids."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps

from .. import brute_force
from ..brute_force import assert_close


@pytest.fixture
def sides(rng):
    return [ps.erp(values, units="m") for values in rng.uniform(1, 3, (2, 14, 28))]


def test_weights_are_exact_for_the_sphere_bands_and_slices(sides):
    expected = brute_force.weights((14, 28))
    np.testing.assert_allclose(ps.evaluation.solid_angle_weights((14, 28)), expected)
    for rows in (slice(None), slice(3, 4), slice(9, 2, -1)):
        np.testing.assert_allclose(ps.solid_angle(sides[0].isel(lat=rows)), expected[rows, 0])
    band = ps.erp(np.ones((5, 9)), lat_range=(30, 0))
    assert ps.solid_angle(band).sum() * 9 == pytest.approx(np.pi)


def test_a_plain_batch_is_labelled_as_one_with_coordinates_is(rng):
    values = rng.uniform(1, 3, (2, 4, 8))
    cells = {"sample": ["b", "a"], "lat": [67.5, 22.5, -22.5, -67.5]}
    named = xr.DataArray(values, cells, ("sample", "lat", "lon"))
    plain = ps.erp(values[:, None], samples=["b", "a"], units="m")
    xr.testing.assert_identical(plain, ps.erp(named, units="m"))
    assert plain.value.sel(sample="a", lat=22.5, lon=-157.5) == values[1, 1, 0]
    plain.lat.attrs.clear()  # which no later dataset may feel
    assert ps.erp(values[0]).lat.attrs["units"] == "degrees_north"


def test_a_slice_scores_like_a_mask(sides):
    window = {"lat": slice(2, 3), "lon": slice(5, 11)}
    support = xr.zeros_like(sides[1].valid)
    support[window] = True
    expected = ps.range_metrics(sides[0], sides[1].assign(support=support))
    xr.testing.assert_allclose(ps.range_metrics(*(s.isel(window) for s in sides)), expected)


@pytest.mark.parametrize(
    "restate",
    [
        lambda d: d.assign_coords({name: c.astype("f4") for name, c in d.coords.items() if c.ndim}),
        lambda d: d.isel(lat=slice(None, None, -1)),
        lambda d: d.isel(lon=slice(None, None, -1)).transpose("lon", "lat"),
        lambda d: d.value,
        lambda d: ps.erp(d.value[::-1].reset_coords(drop=True).rename(lat="latitude")),
        lambda d: d.reset_coords(drop=True).assign_coords(lat=d.lat.values.astype("f4")),
        lambda d: xr.DataArray(d.value.values, dims=("lat", "lon")),
        lambda d: ps.erp(d.value.isel(lat=slice(None, None, -1))),
    ],
)
def test_the_same_grid_in_another_form_gives_the_same_score(sides, restate):
    expected = {"mae": ps.range_metrics(*sides).mae, "supported_area": 4 * np.pi}
    assert_close(ps.range_metrics(restate(sides[0]), sides[1]), expected)
    assert_close(ps.range_metrics(sides[0], restate(sides[1])), expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.isel(lat=slice(None, None, 2)), "strided"),
        (lambda d: d.isel(lon=[0, 1, 3]), "uneven"),
        (lambda d: d.isel(lat=3), "slice"),
        (lambda d: d.roll(lon=3, roll_coords=True), "uneven"),
        (lambda d: d.isel(lat=[3]).reset_coords(drop=True).drop_attrs(), "no cell bounds"),
        (lambda d: d.chunk().isel(lon=slice(None, None, 3)), "strided"),
        (
            lambda d: d.reset_coords(drop=True).assign_coords(lat=np.linspace(90, -90, 14)),
            "centres",
        ),
        (lambda d: d.assign_coords(lat=d.lat.assign_attrs(units="radians")), "not degrees"),
        (lambda d: d.assign_coords(mae=1), "name that the result needs"),
        (lambda d: d.rename(value="depth"), "no variable 'value'"),
    ],
)
def test_a_grid_without_true_areas_is_refused(sides, change, words):
    with pytest.raises(ps.InputError, match=words):
        ps.range_metrics(*map(change, sides))


def test_another_grid_is_refused(sides):
    with pytest.raises(ps.InputError, match="lat_range"):
        ps.range_metrics(ps.erp(np.ones((14, 28)), lat_range=(60, -60)), sides[1], resize="nearest")
    with pytest.raises(ps.InputError, match=r"14x7 pixels.*28x14 pixels.*resize"):
        ps.range_metrics(ps.erp(np.ones((7, 14))), sides[1])


def test_labels_that_an_array_has_are_never_swapped():
    batch = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"])
    xr.testing.assert_identical(ps.erp(batch.value.values, samples=batch.sample), batch)
    with pytest.raises(ps.InputError, match="'b', 'a', and samples is 'a', 'b'"):
        ps.erp(batch.value[::-1], samples=["a", "b"])
    assert ps.range_metrics(batch.isel(sample=[0]), batch.isel(sample=0)).sample == "a"


def test_a_training_batch_stays_lazy(no_compute):
    batch = da.ones((3, 1, 4, 8), chunks=(1, 1, 4, 8))
    with no_compute():
        dataset = ps.erp(batch, valid=batch > 0, support=np.ones((4, 8), bool), samples=range(3))
    assert {v.dims for v in dataset.values()} == {("sample", "lat", "lon")}
    assert dataset.lat.units == "degrees_north"


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, ValueError, "samples="),
        ({"samples": ["a"]}, ValueError, "1 labels"),
        ({"samples": ["a", "a"]}, ValueError, "repeats 'a'"),
        ({"samples": "ab"}, TypeError, "list"),
        ({"samples": [0, 1], "valid": np.ones(8, bool)}, ValueError, "valid has the shape"),
        ({"samples": [0, 1], "valid": np.ones((4, 8))}, TypeError, "boolean"),
        ({"samples": [0, 1], "lat_range": (-10, 10)}, ValueError, "north edge first"),
        ({"dims": ("sample", "y", "x")}, ValueError, "'lat' and 'lon'"),
    ],
)
def test_erp_refuses_what_it_cannot_label(arguments, error, words):
    with pytest.raises(error, match=words):
        ps.erp(np.ones((2, 4, 8)), **arguments)
