import numpy as np
import pytest
from numpy.testing import assert_allclose

import panorai_scroliq as ps

from ..vector_cases import angles_between


def test_axes_are_right_up_and_forward():
    assert_allclose(ps.lonlat_to_bearings([90, 0, 0], [0, 90, 0]), np.eye(3), atol=1e-15)


@pytest.mark.parametrize("lat_range", [(90, -90), (30, -10)])
def test_pixel_centres_are_those_of_an_erp_dataset(lat_range):
    grid = ps.erp(np.zeros((5, 12)), lat_range=lat_range)
    lon, lat = ps.pixels_to_lonlat(
        np.arange(12), np.arange(5)[:, None], (5, 12), lat_range=lat_range
    )
    assert_allclose(lon[0], grid.lon)
    assert_allclose(lat[:, 0], grid.lat, atol=1e-13)


def test_columns_across_the_seam_are_near():
    a, b = ps.pixels_to_bearings([638, 2], 159.5, (320, 640))
    assert angles_between(a, b).item() == pytest.approx(2.25)


def test_conversions_invert_each_other(rng):
    column, row = rng.uniform(-0.5, 99.5, 200), rng.uniform(-0.5, 29.5, 200)
    band = {"lat_range": (80, -20)}
    bearings = ps.pixels_to_bearings(column, row, (30, 100), **band)
    for length in (1e-300, 1, 1e300):
        back = ps.bearings_to_pixels(bearings * length, (30, 100), **band)
        assert_allclose(back, (column, row), atol=1e-10)


def test_the_seam_is_the_western_edge():
    assert ps.bearings_to_lonlat([0, 0, -1])[0] == -180
    assert ps.lonlat_to_pixels([180, -180, 540], 0, (2, 4))[0].tolist() == [-0.5] * 3


def test_what_has_no_direction_is_nan():
    assert np.isnan(ps.bearings_to_lonlat([[0, 0, 0], [0, np.nan, 1], [np.inf, 0, 0]])).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ps.lonlat_to_bearings(10, 120), "swapped"),
        (lambda: ps.pixels_to_bearings(10, 900, (512, 1024)), "beyond the pole"),
        (lambda: ps.lonlat_to_bearings([1, 2], [1, 2, 3]), "shapes"),
        (lambda: ps.lonlat_to_bearings(np.inf, 0), "infinite"),
        (lambda: ps.bearings_to_lonlat([[1, 0]]), "last axis"),
    ],
)
def test_bad_coordinates_are_refused(call, message):
    with pytest.raises(ps.InputError, match=message):
        call()
