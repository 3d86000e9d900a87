"""The presets against what each real script returned in float64, at its commit, for `pair`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import panorai_scroliq as ps

from .pairs import pair

EXPECTED = json.loads((Path(__file__).parents[2] / "vectors/image_papers.json").read_text())
NAMES = ["odgs", "pansplat", "osrt"]


def erp(values, **how):
    return ps.erp(values, dims=("channel", "lat", "lon"), **how)


def assert_as_script(found, kind, signature):
    expected = EXPECTED[kind][signature]
    assert {name: float(found[name]) for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", EXPECTED)
@pytest.mark.parametrize("signature", EXPECTED["bytes"])
def test_equals_the_script(kind, signature):
    result = ps.evaluate(signature, *map(erp, pair(kind)))
    assert_as_script(ps.summarize(result), kind, signature)
    assert ps.protocol_of(result).signature == signature


@pytest.mark.parametrize("signature", [*NAMES[:2], "osrt|luma:true|crop_border:4"])
def test_equals_it_on_split_chunks(signature):
    p, r = map(erp, pair("overshooting"))
    chunks = {"lat": (3, 66, 3), "lon": 100, "channel": 2}
    assert_as_script(
        ps.evaluate(signature, p.chunk(chunks), r).compute(), "overshooting", signature
    )


@pytest.mark.parametrize("prediction", ["p.png", "p.npy"])
def test_files_need_no_flag(command, tmp_path, prediction):
    p, r = (side.transpose(1, 2, 0) for side in pair("bytes"))
    Image.fromarray(p).save(tmp_path / "p.png")
    Image.fromarray(r).save(tmp_path / "r.png")
    np.save(tmp_path / "p.npy", p / 255)
    files = "--prediction", tmp_path / prediction, "--reference", tmp_path / "r.png"
    runs = command("score", "image", "--paper", "all", *files, "--json").json
    for name, run in zip(NAMES, runs, strict=True):
        assert_as_script(run["summary"], "bytes", name)


def test_each_side_is_brought_to_the_data_range():
    p, r = pair("bytes")
    assert_as_script(ps.evaluate("odgs", erp(p * np.uint16(257)), erp(r)), "bytes", "odgs")
    with pytest.raises(ps.InputError, match="ran from 0 to 255"):
        ps.evaluate("odgs", erp(p * 1.0), erp(r))
    changed = ps.paper_protocol("odgs", data_range=255)
    assert_as_script(ps.evaluate(changed, erp(p * 1.0), erp(r)), "bytes", "odgs")


def test_holes_are_left_out():
    p, r = pair("floats")
    valid = np.ones(p.shape[1:], bool)
    valid[:, 100:] = False
    result = ps.evaluate("osrt", erp(np.where(valid, p, np.nan), valid=valid), erp(r))
    assert float(result.psnr) == pytest.approx(-10 * np.log10(((p - r)[:, valid] ** 2).mean()))
    assert float(result.coverage) == pytest.approx(100 / 144)
    assert 0.7 < result.ssim < 0.9


def test_a_crop_without_a_preset_is_a_mask():
    p, r = pair("floats")
    inner = np.pad(np.ones((66, 138), bool), 3)
    cropped = ps.image_metrics(erp(p), erp(r), data_range=1, crop_border=3)
    masked = ps.image_metrics(erp(p), erp(r, valid=inner), data_range=1)
    assert (cropped.ws_psnr, cropped.ws_ssim) == (masked.ws_psnr, masked.ws_ssim)
    with pytest.raises(ps.InputError, match="leaves nothing"):
        ps.image_metrics(erp(p), erp(r), data_range=1, crop_border=36)


def test_a_preset_of_another_evaluator_is_refused(command):
    ran = command("score", "image", "--paper", "unifuse", "--prediction", "p", "--reference", "r")
    assert (ran.code, "no image preset 'unifuse'" in ran.err) == (2, True)


def test_a_caption_says_which_metrics_are_weighted():
    r = np.random.default_rng(0).integers(0, 255, (3, 16, 32), np.uint8)
    table = ps.table({"net": ps.evaluate("odgs", erp(r // 2), erp(r))})
    assert "weighted by solid angle in the WS- metrics" in table.to_latex()
