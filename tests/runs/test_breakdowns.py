"""Bins of range, groups, batches and tensors: what a training loop and a paper's appendix need."""

import numpy as np
import pytest
import xarray as xr
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import panorai_scroliq as ps


@pytest.mark.parametrize("chunks", [None, {"lat": 3}])
def test_bins_of_range_follow_one_alignment(rng, chunks):
    truth = rng.integers(1, 9, (3, 8, 16)).astype(float)
    guess = truth * rng.uniform(2, 3, truth.shape)
    sides = [ps.erp(x, samples=list("abc")) for x in (guess, truth)]
    sides = [side.chunk(chunks) for side in sides] if chunks else sides
    options = {"align": "scale", "weighting": "pixel", "max_range": 7}
    result = ps.range_metrics(*sides, range_bins=[2, 5, 20], **options)
    error = abs(guess * result.align_scale.values[:, None, None] - truth)
    found = ps.summarize(result, "pooled", by="range_bin")
    bins = [(truth >= low) & (truth < high) for low, high in [(0, 2), (2, 5), (5, 8)]]
    np.testing.assert_allclose(found.mae, [*(error[own].mean() for own in bins), np.nan])
    assert found.range_bin_high.values.tolist() == [2, 5, 20, np.inf]
    plain = ps.range_metrics(*sides, **options)
    for how in "mean", "pooled":
        xr.testing.assert_allclose(
            *(ps.summarize(r, how).drop_vars("scored_as", errors="ignore") for r in (result, plain))
        )


def test_bins_of_range_from_the_command_to_the_report(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, row in {"r": [1.0, 4], "a": [2.0, 4], "b": [1.0, 7]}.items():
        np.save(name, [row])
    for name in "ab":
        flags = f"--prediction {name}.npy --reference r.npy --range-bins 2 --archive runs"
        ran = command("score", "range", *flags.split(), "--by", "range_bin")
    assert [line.split()[:5] for line in ran.out.splitlines() if " to " in line] == [
        ["0", "to", "2", "1.0000", "0.0000"],
        ["2", "to", "inf", "1.0000", "3.0000"],
    ]
    assert [command(name, "runs").code for name in ("compare", "report", "table")] == [0, 0, 0]


def test_a_disparity_is_inverted_and_infinity_is_clamped():
    truth = ps.erp([[1.0, 2, 4, 8]], lat_range=(10, -10))
    disparity = truth.assign(value=(3 / truth.value).where(truth.value < 8, 0))
    disparity = ps.erp(disparity.value, units="disparity")
    assert ps.range_metrics(disparity, truth, align="median", clip=(0, 10)).mae == pytest.approx(
        0.5
    )
    far = truth.assign(value=truth.value.where(truth.value < 8, np.inf))
    assert ps.range_metrics(far, truth, clip=(0, 10)).mae == pytest.approx(0.5)
    for options in {}, {"clip": (0, 10), "align": "scale"}:
        assert ps.range_metrics(far, truth, on_error="record", **options).status == "failed"


@pytest.mark.parametrize("chunks", [{}, {"lat": 5, "lon": 16}])
def test_luma_and_plain_ssim_are_scikit_images(rng, chunks):
    truth = rng.integers(0, 240, (16, 32, 3)).astype("u1")
    guess = truth + rng.integers(0, 15, truth.shape).astype("u1")

    def scored(image, **options):
        sides = [ps.erp(x, dims=("lat", "lon", "channel")).chunk(chunks) for x in (image, truth)]
        return ps.image_metrics(*sides, data_range=255, metrics=["ssim", "ws_psnr"], **options)

    expected = structural_similarity(guess, truth, data_range=255, channel_axis=-1)
    assert float(scored(guess).ssim) == pytest.approx(expected, rel=1e-9)
    found, ys = (
        scored(guess, luma=True, weighting="pixel"),
        [rgb2ycbcr(x)[..., 0] for x in (guess, truth)],
    )
    assert float(found.ws_psnr) == pytest.approx(peak_signal_noise_ratio(*ys, data_range=255))
    assert float(found.ssim) == pytest.approx(structural_similarity(*ys, data_range=255))
    assert round(float(scored(truth + np.uint8([10, 0, 0]), luma=True).ws_psnr), 2) == 39.94


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_groups_are_summaries_of_their_samples(rng, how):
    labels = rng.integers(0, 3, (2, 30, 2, 4))
    groups = {name: ("sample", rng.choice(list("qwerty"), 30)) for name in ("house", "floor")}
    guess, truth = (ps.erp(x, samples=range(30)) for x in labels)
    result = ps.class_metrics(guess.isel(sample=slice(27)), truth.assign_coords(groups), classes=3)
    found = ps.summarize(result, how, by=["house", "floor"])
    assert (found.expected.sum(), found.expected.min()) == (30, 0)
    for (house, floor), own in result.groupby(["house", "floor"]):
        one, expected = found.sel(house=house, floor=floor), ps.summarize(own, how)
        for name in expected.data_vars:
            np.testing.assert_allclose(one[name], expected[name])


def batch(names, truth=2.0, error=1):
    guess = np.reshape([truth + error * "abcd".index(name) for name in names], (-1, 1, 1))
    sides = guess + np.zeros((2, 4)), np.full((len(names), 2, 4), truth)
    return ps.range_metrics(*(ps.erp(side, samples=list(names)) for side in sides))


def test_batches_go_wherever_a_result_does(tmp_path):
    batches, archive = [batch("ab"), batch("cd")], ps.Archive(tmp_path / "runs")
    assert ps.make_record(batches).metrics["mae"] == pytest.approx(1.5)
    assert archive.record(archive.add(batches)).metrics["evaluated"] == 4
    compared = ps.compare({"old": batches, "new": batch("abcd", error=2)})
    assert compared.difference.sel(run="new", metric="mae") == pytest.approx(1.5)
    assert "4 of 4 samples" in repr(ps.plot.overview(batches))
    assert ps.plot.write_report(batches, tmp_path / "report.html")
    poses = [ps.poses([np.eye(3)], translation=[[1, 0, 0]], samples=[name]) for name in "ab"]
    assert (ps.pose_auc([ps.pose_metrics(one, one) for one in poses]) == 1).all()


def test_a_padded_sampler_counts_each_sample_once(tmp_path):
    padded = [batch("ac"), batch("ba")]
    with pytest.raises(ps.InputError, match="duplicates='first'"):
        ps.summarize(padded)
    assert ps.summarize(padded, duplicates="first").mae == pytest.approx(1)
    archive = ps.Archive(tmp_path)
    assert archive.record(archive.add(padded, duplicates="first")).metrics["expected"] == 3
    other = batch("a").assign(supported_count=batch("a").supported_count - 1)
    with pytest.raises(ps.InputError, match="no padding"):
        ps.summarize([*padded, other], duplicates="first")


def test_the_worst_samples_by_any_metric():
    truth = ps.erp(np.reshape([1.0, 10], (2, 1, 1)) + np.zeros((2, 4)), samples=["near", "far"])
    result = ps.range_metrics(truth.value + xr.DataArray([1, 2], dims="sample"), truth)
    for by, worst in (None, "near"), ("rmse", "far"):
        assert (
            repr(ps.plot.overview(result, worst=1, worst_by=by)).splitlines()[-1].startswith(worst)
        )


class Tensor:
    """As strict as torch is: no gradient, no other device and no bfloat16 may reach NumPy."""

    def __init__(self, values, left=("grad", "cuda", "bfloat16")):
        self.values, self.left, self.device = np.asarray(values), set(left), "cuda"
        self.shape, self.ndim = self.values.shape, self.values.ndim
        self.dtype = "torch.bfloat16" if "bfloat16" in self.left else "torch.other"

    def detach(self):
        return Tensor(self.values, self.left - {"grad"})

    def cpu(self):
        return Tensor(self.values, self.left - {"cuda"})

    def float(self):
        return Tensor(self.values, self.left - {"bfloat16"})

    def numpy(self, *_, **__):
        if self.left:
            raise TypeError(self.left)
        return self.values

    __array__ = numpy


def test_tensors_are_taken_as_they_come():
    depth, names = np.ones((2, 1, 2, 4)), Tensor([3, 7], ["cuda"])
    truth = ps.erp(Tensor(depth), valid=Tensor(depth > 0, ["cuda"]), samples=names)
    result = ps.range_metrics(ps.erp([Tensor(3 * one) for one in depth], samples=[3, 7]), truth)
    assert result.mae.values.tolist() == pytest.approx([2, 2])
    poses = ps.poses(Tensor([np.eye(3)]), translation=Tensor([[1.0, 0, 0]]))
    assert ps.pose_metrics(poses, poses).pose_error_deg == 0
    assert (
        ps.evaluation.evaluate_radial_range(
            Tensor(depth[0, 0] * 2), Tensor(depth[0, 0]), units="m"
        ).mae
        == 1
    )


def test_a_sample_without_a_range_does_not_lower_its_coverage():
    rooms = ps.erp(np.reshape([1.0, 9], (2, 1, 1)) + np.zeros((2, 4)), samples=["small", "large"])
    summary = ps.summarize(ps.range_metrics(rooms, rooms, range_bins=[5]), by="range_bin")
    assert summary.coverage.values.tolist() == [1, 1]
