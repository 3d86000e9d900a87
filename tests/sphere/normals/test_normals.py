"""Predicted normals, against plain NumPy."""

import numpy as np
import pytest
from PIL import Image

import panorai_scroliq as ps

DIMS = "lat", "lon", "channel"


@pytest.mark.parametrize("noise", [[1e-7, 0.2, 9], [1e-6], [0, 1e-13]])
@pytest.mark.parametrize("chunks", [{}, {"lat": 7, "lon": 30}])
def test_against_numpy(rng, chunks, noise):
    r, valid = rng.normal(size=(32, 64, 3)), rng.random((32, 64)) > 0.2
    p = r + rng.normal(size=r.shape) * rng.choice(noise, (32, 64, 1))
    p[~valid] = np.nan
    sides = ps.erp(p, valid=valid, dims=DIMS), ps.erp(r, dims=DIMS)
    found = ps.normal_metrics(*(side.chunk(chunks) for side in sides), lat_bins=2).compute()
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(p, r), axis=2), (p * r).sum(2)))[valid]
    weights = ps.evaluation.solid_angle_weights((32, 64))[valid]
    means = [np.average(x, weights=weights) for x in (angles, angles**2, angles < 7.5)]
    median = float(np.quantile(angles, 0.5, weights=weights, method="inverted_cdf"))
    names = "mean_angle_deg", "rmse_angle_deg", "within_7.5", "median_angle_deg"
    expected = [means[0], means[1] ** 0.5, means[2], median]
    assert [found[name].item() for name in names] == pytest.approx(expected, rel=1e-12, abs=1e-13)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_vector_that_is_not_finite_is_a_fault(bad):
    ones = np.ones((2, 4, 3))
    sound, faulty = (
        ps.erp(ones, dims=DIMS),
        ps.erp(np.where(np.eye(2, 4)[..., None], bad, ones), dims=DIMS),
    )
    assert ps.normal_metrics(faulty, sound, on_error="record").status == "failed"
    with pytest.raises(ps.InputError, match="reference"):
        ps.normal_metrics(sound, faulty, on_error="record")


def test_a_prediction_of_no_length_has_the_worst_angle():
    up, half = (ps.erp([[[0.0, 1, 0], [0, y, 0]]], dims=DIMS) for y in (1, 0))
    result = ps.normal_metrics(half, up)
    assert [result[n].item() for n in ("mean_angle_deg", "within_30", "coverage")] == [90, 0.5, 1]
    for prediction in (up, half):
        with pytest.raises(ps.InputError, match=r"reference is 0\.0.*needs a direction"):
            ps.normal_metrics(prediction, half)


def test_the_refusal_names_the_axes_that_fit(command, tmp_path, rng):
    room = tmp_path / "scene_03250/2D_rendering/1/panorama/full"
    room.mkdir(parents=True)
    Image.fromarray(stored := rng.integers(0, 256, (16, 32, 3), "u1")).save(room / "normal.png")
    (tmp_path / "out").mkdir()
    np.save(tmp_path / "out" / "scene_03250_1.npy", stored / 128 - 1)
    flags = ["score", "normal", "--prediction", tmp_path / "out", "--reference", room]
    assert "never guessed" in command(*flags).err
    assert "far better as -z,y,x" in command(*flags, "--dataset", "structured3d").err
    ran = command(*flags, "--dataset", "structured3d", "--prediction-axes=-z,y,x", "--json")
    assert ran.json["summary"]["mean_angle_deg"] == pytest.approx(0, abs=1e-9)


def test_axes_of_files_and_stores_are_named_as_they_are_stored(command, tmp_path, rng):
    stored = rng.integers(1, 120, (16, 32, 3), "u1") * rng.choice([1, -1], (16, 32, 3)) + 128
    for name, pixels in ("r", stored), ("p", stored[..., [1, 2, 0]]):
        Image.fromarray(pixels.astype("u1")).save(tmp_path / f"{name}.png")
        paths = tmp_path / f"{name}.png", tmp_path / f"{name}.zarr"
        assert command("convert", *paths, "--kind", "normal", "--encoding", "rgb").code == 0
    flags = ["score", "normal", "--prediction", paths[1], "--reference", tmp_path / "r.zarr"]
    assert "far better as z,x,y" in command(*flags).err
    found = command(*flags, "--prediction-axes=z,x,y", "--json").json
    assert found["summary"]["mean_angle_deg"] == pytest.approx(0, abs=1e-9)


def test_colours_that_are_not_decoded(command, tmp_path, rng):
    r = rng.normal(size=(16, 32, 3))
    r /= np.linalg.norm(r, axis=2, keepdims=True)
    np.save(tmp_path / "r.npy", r)
    np.save(tmp_path / "p.npy", (r + 1) / 2)
    flags = ["score", "normal", "--reference", tmp_path / "r.npy", "--json", "--prediction"]
    assert "prediction's normals have one sign" in command(*flags, tmp_path / "p.npy").err
    assert "one sign" in command(*flags, tmp_path / "p.npy", "--prediction-axes=x,-z,y").err
    found = command(*flags, tmp_path / "p.npy", "--prediction-encoding", "rgb01").json
    assert found["summary"]["mean_angle_deg"] < 1e-9
    colours = np.rint(127.5 * (r + 1)).astype("u1")
    with pytest.raises(ps.InputError, match="holds uint8"):
        ps.normal_metrics(ps.erp(colours, dims=DIMS), ps.erp(r, dims=DIMS))
    for void in (0, 127, 128):
        colours[:8] = void
        Image.fromarray(colours).save(tmp_path / "p.png")
        own = [*flags, tmp_path / "p.png", "--prediction-encoding", "rgb"]
        assert command(*own).json["summary"]["mean_angle_deg"] == pytest.approx(90, abs=0.5)
        summary = command(*own, "--prediction-invalid", void).json["summary"]
        assert (summary["mean_angle_deg"] < 0.5, summary["coverage"]) == (True, pytest.approx(0.5))
