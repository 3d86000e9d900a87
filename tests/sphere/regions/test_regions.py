import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps

from .. import brute_force
from ..brute_force import assert_close


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    height=st.integers(1, 14),
    width=st.sampled_from([1, 2, 7, 63, 64, 65, 128, 150, 200]),
    tolerance=st.sampled_from([0, 1.8, 2.4, 5.625, 15, 30, 45, 90, 180]) | st.floats(0, 180),
    density=st.sampled_from([0.002, 0.01, 0.1]),
    lat_range=st.sampled_from([(90, -90), (90, 60), (7, -5)]),
    cut=st.sampled_from([0, 0, 1, 40]),
    chunks=st.sampled_from([None, None, None, {"lat": 3, "lon": 70}]),
)
def test_boundaries_agree_with_brute_force(
    seed, height, width, tolerance, density, lat_range, cut, chunks
):
    rng = np.random.default_rng(seed)
    p, r = rng.random((2, height, width)) < density
    valid = rng.random(p.shape) < 0.95
    cut = min(cut, width - 1)
    valid[0, -1] = True
    prediction = ps.erp(p, valid=valid, lat_range=lat_range).isel(lon=slice(cut, None))
    reference = ps.erp(r, lat_range=lat_range).isel(lon=slice(cut, None))
    result = ps.region_metrics(
        prediction.chunk(chunks) if chunks else prediction,
        reference,
        boundary_tolerance_deg=tolerance,
    ).compute()
    arrays = (a[:, cut:] for a in (p, r, brute_force.weights(p.shape, lat_range), valid))
    lat, lon = reference.lat.values, reference.lon.values
    assert_close(result, brute_force.region_metrics(*arrays, lat, lon, tolerance, wraps=not cut))


@pytest.mark.parametrize(("tolerance", "matched"), [(2.25, 1), (2.2499, 0.5)])
def test_columns_across_the_seam_are_near(tolerance, matched):
    # The boundaries are columns 637 and 638, and 1 and 2: each is 2.25° from its partner.
    columns = np.arange(640)[None]
    near_seam = (columns > 630) | (columns < 9)
    prediction = ps.erp((columns >= 638) | (columns < 9), valid=near_seam)
    reference = ps.erp((columns >= 2) & (columns < 9))
    result = ps.region_metrics(prediction, reference, boundary_tolerance_deg=tolerance)
    assert_close(result, {"boundary_precision": matched, "boundary_recall": matched})


def test_boundaries_are_not_computed_unless_asked_for(rng):
    prediction, reference = (ps.erp(mask) for mask in rng.random((2, 8, 16)) < 0.5)
    result = ps.region_metrics(prediction.chunk(lat=3), reference, metrics=["iou"]).compute()
    assert not [name for name in result if "boundary" in name]
    assert_close(result, {"iou": ps.region_metrics(prediction, reference).iou, "coverage": 1})


def test_a_mask_must_be_boolean_and_is_never_blended():
    mask = ps.erp(np.ones((2, 4), bool))
    with pytest.raises(TypeError, match="prediction's value has the dtype uint8"):
        ps.region_metrics(mask.astype(np.uint8), mask)
    with pytest.raises(ValueError, match="nearest"):
        ps.region_metrics(mask, mask, resize="bilinear")
