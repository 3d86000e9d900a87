"""Edges: ties, resizing, fill values, and options that must never be accepted and ignored."""

from dataclasses import fields
from functools import partial

import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.core.options import OF_VERDICTS


@pytest.mark.parametrize(
    ("stored", "scale", "cap"),
    [
        (np.uint16([3300, 3301]), 0.001, {"max_range": 3.3}),
        (np.uint16([700, 699]), 0.001, {"min_range": 0.7}),
        (np.float32([0.3, 0.3000001]), None, {"max_range": 0.3}),
        (np.float32([0.7, 0.6999999]), None, {"min_range": 0.7}),
    ],
)
def test_a_reference_on_a_cap_is_kept(tmp_path, stored, scale, cap):
    np.save(tmp_path / "a.npy", stored[None])
    for side in (ps.read_panoramas(tmp_path, scale=scale), ps.erp([stored * (scale or 1)])):
        for align in (None, "median"):
            assert ps.range_metrics(side, side, align=align, **cap).supported_count.sum() == 1


def test_every_whole_millimetre_is_on_its_cap():
    for millimetres in range(1, 400, 7):
        side, cap = ps.erp([[millimetres * 0.001, 1]]), millimetres / 1000
        assert ps.range_metrics(side, side, min_range=cap, max_range=cap).supported_count == 1


def test_a_mask_on_its_threshold_is_outside(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([[0.3, 0.31]]))
    assert ps.read_panoramas(tmp_path, kind="region", threshold=0.3).value.values.tolist() == [
        [[0, 1]]
    ]


@pytest.mark.parametrize("shape", [(4, 8), (5, 10), (24, 48)])
def test_a_perfect_model_passes_the_resizing_recipe(rng, shape):
    side = ps.erp(1 + rng.random((16, 32)), valid=rng.random((16, 32)) > 0.2)
    result = ps.range_metrics(side, side, resize_reference=shape, resize="nearest")
    assert (result.abs_rel, result.coverage) == (0, 1)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "uint16", "_FillValue": 0, "add_offset": 0.5, "scale_factor": 0.5},
        {"dtype": "uint16", "_FillValue": 65535},
    ],
)
def test_what_xarray_reads_as_nan_is_no_value(tmp_path, command, encoding, zarr_format):
    depth = xr.Dataset({"value": (("lat", "lon"), [[2.0, np.nan]])})
    depth.to_zarr(
        store := tmp_path / "r",
        encoding={"value": encoding},
        zarr_format=zarr_format,
        consolidated=False,
    )
    np.testing.assert_array_equal(ps.open_store(store).value, depth.value)
    np.save(tmp_path / "p.npy", [[3.0, 9.0]])
    flags = ["score", "range", "--prediction", tmp_path / "p.npy", "--reference", store, "--json"]
    assert "--reference-invalid" in command(*flags).err
    assert command(*flags, "--reference-invalid", "nan").json["summary"]["mae"] == 1


def test_colors_apply_to_grey_files(tmp_path):
    Image.fromarray(np.uint8([[10, 20]])).save(tmp_path / "a.png")
    found = ps.read_panoramas(tmp_path, kind="class", colors={"#0a0a0a": 1, "#141414": 0})
    assert found.value.values.tolist() == [[[1, 0]]]


def test_a_colour_on_black_is_inside_whatever_its_index(tmp_path):
    picture = Image.fromarray(np.uint8([[0, 1]]))
    picture.putpalette([255, 0, 0, 0, 0, 0])
    picture.save(tmp_path / "a.png")
    assert ps.read_panoramas(tmp_path, kind="region").value.values.tolist() == [[[True, False]]]


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "LAB"])
def test_a_tiff_in_another_colour_space_is_not_taken_for_rgb(tmp_path, mode):
    Image.new(mode, (2, 1)).save(tmp_path / "a.tif")
    with pytest.raises(ps.InputError, match="colour space"):
        ps.read_panoramas(tmp_path, kind="image")


def test_a_tiff_that_its_decoder_converts_is_read(tmp_path):
    red = np.broadcast_to(np.uint8([200, 30, 30]), (16, 32, 3))
    tifffile.imwrite(tmp_path / "a.tif", red, compression="jpeg")
    assert np.abs(ps.read_panoramas(tmp_path, kind="image").value - red.astype(int)).max() < 4


# A value for each option and reading flag that must do something to the files of `cases.py`.
VALUES = {
    "weighting": "pixel",
    "max_abs_lat": 40,
    "lat_bins": 3,
    "resize_reference": (8, 16),
    "min_range": 3.3,
    "max_range": 3.6,
    "align": "median",
    "align_by": "folder",
    "clip": (3.2, 3.7),
    "clip_reference": (3.2, 3.7),
    "delta_thresholds": [1.02],
    "range_bins": [3.4],
    "luma": True,
    "crop_border": 1,
    "edge_ratio": 1.2,
    "edge_tolerance_deg": 20,
    "fscore_thresholds": [0.2],
    "angle_thresholds": [9],
    "axes": "y,x,z",
    "min_gap": 20,
    "max_gap": 5,
    "voxel_um": 8,
    "tolerance": 9,
    "volume_level": 1,
    "volume_scale": [2, 2, 2],
    "whole": True,
    "mask": "valid",
    "confidence": "sure",
    "labels": "reduce_zero",
    "dataset": "structured3d",
    "metrics": ["coverage"],
    "boundary_tolerance_deg": 30,
    "classes": 4,
    "ignore": 1,
    "data_range": 300,
    "threshold_deg": 9,
    "translation_sign_invariant": True,
    "thresholds_deg": [60],
    "compare_as": "camera_to_world",
    "control_distance": 30,
    "control_draws": 2,
    "control_seed": 5,
    "explained_samples": 999,
    "texture_size": (60, 40),
    "sheets": True,
    "encoding": "structured3d",
    "scale": 1.5,
    "invalid": [1],
    "units": "km",
    "pattern": "(.)ll",
    "lat_range": (45, -45),
    "threshold": 1,
    "colors": {"#000000": 2, "#010101": 1, "#020202": 0},
    "key": "depth",
    "coordinates": "lonlat",
    "shape": (16, 32),
    "format": "csv",
    "convention": "world_to_camera",
    "quaternion_order": "wxyz",
    "time_tolerance": 0.5,
    "pairs_step": 1,
}


def changes_or_refuses(work, **changes):
    def numbers(data):
        data = data.compute()
        return [
            {n: v.values.tolist() for n, v in data.variables.items() if n != "scored_as"},
            data.attrs.get("units"),
        ]

    try:
        changed = work(**changes)
        changed = (
            changed
            if "status" not in changed
            else ps.summarize(
                changed, by=[name[:-1] for name in changes if name.endswith("_bins")] or None
            )
        )
        plain = work() if "expected" not in changed else ps.summarize(work())
        return repr(numbers(changed)) != repr(numbers(plain))
    except ps.InputError:
        return True


@pytest.mark.thorough
def test_every_option_changes_something_or_is_refused(scene):
    evaluator, sides = scene.evaluator, [scene.data["worse"], scene.reference]
    if "translation" in getattr(sides[0], "data_vars", ()):
        sides[0] = sides[0].assign(translation=-sides[0].translation)

    def score(**changes):
        return evaluator.score(
            *sides[: len(evaluator.inputs.sides)], on_error="raise", **scene.case.options | changes
        )

    # Those that decide only a verdict or a rank have tests of their own.
    of_verdicts = [
        f.name for f in fields(evaluator.options) if f.metadata.items() >= OF_VERDICTS.items()
    ]
    for name in set(evaluator.options.offered()).difference(of_verdicts):
        if name == "resize":  # which decides whether another size is scored at all
            with pytest.raises(ps.InputError, match="Nothing is resampled unasked"):
                score(resize_reference=(8, 16))
            assert score(resize_reference=(8, 16), resize="nearest").coverage.all()
        elif name.startswith(("edge", "fscore")):
            shaped = partial(score, metrics=["edge_f1", "fscore"])
            assert changes_or_refuses(shaped, **{name: VALUES[name]}), name
        else:
            assert changes_or_refuses(score, **{name: VALUES[name]}), name


def test_every_reading_flag_changes_something_or_is_refused(scene, tmp_path):
    evaluator, path = scene.evaluator, scene.paths["reference"]
    if not evaluator.inputs.source or not evaluator.inputs.reading.names():
        return
    paths, values = [path], VALUES
    if path.is_dir() and "mesh" not in scene.data["reference"]:
        ps.write_store(scene.data["reference"], tmp_path / "store")
        paths.append(tmp_path / "store")
    if "value" in scene.data["reference"]:
        values = VALUES | {"invalid": [scene.data["reference"].value.values.flat[0].item() * 1.0]}
        values["invalid"] = [1] if evaluator.name == "region" else values["invalid"]

    for path in paths:
        for name in evaluator.inputs.reading.offered():

            def read(path=path, **reading):
                source = evaluator.inputs.source()(evaluator, str(path), reading, {})
                return source.as_reference(None, {})

            if name != "invalid" or evaluator.name not in ("image", "normal"):  # no pixel is grey
                assert changes_or_refuses(read, **{name: values[name]}), (path, name)
