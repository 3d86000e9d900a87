import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import panorai_scroliq as ps

from .. import brute_force
from ..brute_force import assert_close, sphere

RGB = ("lat", "lon", "channel")


@pytest.fixture
def pictures(rng):
    reference = rng.integers(20, 230, (24, 30, 3))
    return (reference + rng.integers(-20, 20, reference.shape)).astype("u1"), reference.astype("u1")


@pytest.mark.parametrize("chunks", [None, {"lat": 2, "lon": 11, "channel": 1}], ids=str)
def test_agrees_with_brute_force_under_a_mask(pictures, chunks):
    p, r = pictures
    valid = np.ones((24, 30), bool)
    valid[3, 1] = valid[20, 14] = False
    prediction = sphere(np.where(valid[..., None], p, np.nan), valid=valid, dims=RGB)
    prediction = prediction.chunk(chunks) if chunks else prediction
    result = ps.image_metrics(prediction, sphere(r, dims=RGB), data_range=255).compute()
    w = brute_force.weights(valid.shape)
    expected = {
        "ws_mse": brute_force.mean(((p - r * 1.0) ** 2).mean(-1)[valid], w[valid]),
        "ws_ssim": brute_force.ssim(p, r, w, valid, 255),
        "coverage": w[valid].sum() / w.sum(),
    }
    assert_close(result, expected)


def test_agrees_with_scikit_image_where_longitude_does_not_wrap(pictures):
    prediction, reference = (sphere(a, dims=RGB).isel(lon=slice(1, None)) for a in pictures)
    result = ps.image_metrics(prediction, reference, data_range=255, weighting="pixel")
    p, r = (picture[:, 1:] for picture in pictures)
    ssim = structural_similarity(
        p, r, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert_close(result, {"ws_ssim": ssim, "ws_psnr": peak_signal_noise_ratio(r, p)})


@pytest.mark.parametrize("order", [RGB, ("channel", "lon", "lat"), ("lon", "channel", "lat")])
def test_top_row_off_by_ten_in_any_dimension_order(order):
    reference = sphere(np.zeros((4, 8, 3)), dims=RGB)
    prediction = (reference.value + 10 * (reference.lat > 45)).transpose(*order)
    result = ps.image_metrics(prediction, reference, data_range=255)
    assert result.ws_psnr == pytest.approx(36.474, abs=1e-3)
    assert np.isnan(result.ws_ssim)  # no window fits in four rows


def test_identical_images(pictures):
    image = sphere(pictures[0][:, :4, 0])
    assert_close(ps.image_metrics(image, image, data_range=255), {"ws_psnr": np.inf, "ws_ssim": 1})


def test_channels_pair_by_label_and_must_match(pictures):
    image = sphere(pictures[0], dims=RGB).assign_coords(channel=list("rgb"))
    assert ps.image_metrics(image.sel(channel=list("bgr")), image, data_range=255).ws_mse == 0
    with pytest.raises(ValueError, match="channels"):
        ps.image_metrics(image.isel(channel=0, drop=True), image, data_range=255)


def test_a_valid_nan_is_an_error(pictures):
    spoiled = pictures[0].astype(float)
    spoiled[2, 3, 1] = np.nan
    with pytest.raises(ValueError, match="prediction is nan at row 2, column 3"):
        ps.image_metrics(sphere(spoiled, dims=RGB), sphere(pictures[1], dims=RGB), data_range=255)
