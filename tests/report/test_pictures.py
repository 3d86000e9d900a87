"""The report's pictures show what was scored, and refuse anything else."""

import base64
import io
import re
import shutil
from html import unescape

import numpy as np
import pytest
import xarray as xr
import zarr
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral
from panorai_scroliq.sphere.panoramas.plots.maps import ERRORS, STATES

from .scenes import NAMES, Page

ROOMS = ["attic", "cellar", "hall", "yard"]
TRUTH = np.tile(np.repeat([2.0, 4.0], 8), (4, 8, 1))
INVALID, MISSING = (255 * np.array(to_rgb(STATES[code][0])) for code in (1, 2))


def gallery(path):
    """Each sample's pictures, by the part of the caption before its figures."""
    found = {}
    for label, block in re.findall(
        r"<h4>(.*?)</h4>(.*?)(?=<h[234])", path.read_text("utf-8"), re.S
    ):
        pictures = re.findall(r'src="data:image/png;base64,(.*?)" alt="(.*?)"', block)
        found[unescape(label)] = {
            re.sub(r": (?!error).*", "", unescape(caption)): np.asarray(
                Image.open(io.BytesIO(base64.b64decode(data))), float
            )
            for data, caption in pictures
        }
    return found


def assert_colour(pixels, colormap, share):
    np.testing.assert_allclose(
        pixels, np.broadcast_to(255 * np.array(colormap(share)[:3]), pixels.shape), atol=3
    )


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Millimetres as PNG, and two models that are too far by their own factor in each room."""
    monkeypatch.chdir(tmp_path)
    factors = {"a": [1.1, 1.2, 1.05, 1.01], "b": [1.02, 1.01, 1.03, 1.4]}
    for name in ("truth", *factors):
        (tmp_path / name).mkdir()
    for i, room in enumerate(ROOMS):
        Image.fromarray((1000 * TRUTH[i]).astype(np.uint16)).save(f"truth/{room}.png")
        for model, own in factors.items():
            np.save(f"{model}/{room}.npy", 100 * TRUTH[i] * own[i])
    return (
        "--reference",
        "truth",
        "--reference-encoding",
        "structured3d",
        "--prediction-scale",
        0.01,
    )


@pytest.mark.parametrize("protocol", [(), ("--paper", "unifuse")], ids=["ad hoc", "paper"])
def test_models_share_their_samples_and_their_scales(command, folders, tmp_path, protocol):
    for model in "ab":
        command("score", "range", "--prediction", model, *folders, *protocol, "--archive", "r.zarr")
    ran = command("report", "r.zarr", "--prediction", "b", "a", "--reference", "truth")
    assert ran.code == 0, ran.err
    shown = gallery(tmp_path / "report.html")
    assert list(shown) == ["cellar", "yard", "attic"]
    for room, model, error in [("yard", "b", 0.4), ("cellar", "a", 0.2), ("attic", "a", 0.1)]:
        assert_colour(shown[room][f"{model}: error"], ERRORS, error / 0.4)
        assert_colour(shown[room]["reference"][:, :8], colormaps["magma_r"], 0.0)
        assert_colour(shown[room][model][:, :8], colormaps["magma_r"], error)  # 2 to 4 m
    text = Page((tmp_path / "report.html").read_text("utf-8")).text
    assert text.index("The best is bold") < text.index("Complete") < text.index("Contents")
    assert "b: abs_rel 0.4000, coverage 100.0%" in text


def test_other_inputs_are_refused_and_nothing_is_written(command, folders, tmp_path):
    command("score", "range", "--prediction", "a", *folders, "--archive", "r.zarr")
    np.save(shutil.copytree("a", "edited") + "/cellar.npy", TRUTH[0])
    shutil.copytree("truth", "other")
    Image.fromarray(np.full((8, 16), 9, np.uint16)).save("other/attic.png")
    for prediction, reference, message in [
        ("b", "truth", "no run has 'b'"),
        ("edited", "truth", "The prediction of 'cellar' is not what the run"),
        ("a", "other", "The reference of 'attic' is not what the run"),
        ("a", None, "need --reference"),
        ("absent", "truth", "no run has 'absent'"),
    ]:
        sides = "--prediction", prediction, *["--reference", reference] * bool(reference)
        ran = command("report", "r.zarr", *sides)
        assert ran.code == 2 and message in ran.err and "Traceback" not in ran.err
    assert not (tmp_path / "report.html").exists()


def test_score_writes_the_page_or_refuses_before_it_scores(command, folders, tmp_path):
    (tmp_path / "a/hall.npy").unlink()
    line = "score", "range", "--prediction", "a", *folders, "--report", "page.html"
    assert command(*line, "--paper", "unifuse", "hohonet").code == 1
    text = Page((tmp_path / "page.html").read_text("utf-8")).text
    assert text.count("a: abs_rel 0.2000") == 3 and "Incomplete: 3 of 4" in text
    ran = command(*line, "--archive", "r.zarr")
    assert ran.code == 2 and not ran.out and not (tmp_path / "r.zarr").exists()


def test_a_picture_is_of_the_aligned_ranges_and_marks_what_does_not_count(tmp_path):
    known, seen = np.ones((2, 4, 8, 16), bool)
    known[:, :2], seen[:, -2:] = False, False
    reference = ps.erp(TRUTH, valid=known, samples=NAMES[:4])
    prediction = ps.erp(np.where(seen, 3 * TRUTH, np.nan), valid=seen, samples=NAMES[:4])
    result = ps.range_metrics(prediction, reference, align="median")
    ps.plot.write_report(result, tmp_path / "a.html", inputs=(prediction.chunk(lat=3), reference))
    for label, one in gallery(tmp_path / "a.html").items():
        assert label in NAMES
        np.testing.assert_array_equal(one["prediction"][:-2], one["reference"][:-2])
        assert (one["reference"][:2] == INVALID).all() and (one["prediction"][-2:] == MISSING).all()
        assert_colour(one["reference"][-2:, 8:], colormaps["magma_r"], 1.0)
    for inputs, message in [
        ((prediction.assign(value=prediction.value + 1), reference), "is not what the result"),
        ((prediction.isel(sample=[3]), reference), "has no sample"),
        ((TRUTH, reference), "Give the dataset"),
        (prediction, "as a pair"),
        ({"net": (prediction, reference)}, "net"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            ps.plot.write_report(result, tmp_path / "b.html", inputs=inputs)


def test_classes_images_and_normals_have_their_own_colours(tmp_path):
    labels, wrong = np.tile([0, 0, 7, 9], (2, 1)), np.tile([0, 7, 7, 7], (2, 1))
    colours = np.tile(np.uint8([200, 100, 0]), (2, 4, 1))
    up, dims = np.tile([0.0, 2, 0], (2, 4, 1)), {"dims": ("lat", "lon", "channel")}
    inputs = {
        "class": (ps.erp(wrong), ps.erp(labels)),
        "image": (ps.erp(colours // 2, **dims), ps.erp(colours, **dims)),
        "normal": (ps.erp(up + 0.1, **dims), ps.erp(up, **dims)),
    }
    options = {"class": {"classes": [0, 7], "ignore": 9}, "image": {"data_range": 255}}
    shown = {}
    for kind, sides in inputs.items():
        result = getattr(ps, f"{kind}_metrics")(*sides, **options.get(kind, {}))
        ps.plot.write_report(result, tmp_path / kind, inputs=sides)
        (shown[kind],) = gallery(tmp_path / kind).values()
    truth, predicted, error = (picture[0] for picture in shown["class"].values())
    assert (truth == predicted).all(axis=1).tolist() == [True, False, True, True]
    assert (truth[3] == INVALID).all()
    assert_colour(error[1], ERRORS, 1.0)
    assert_colour(error[2], ERRORS, 0.0)
    np.testing.assert_array_equal(shown["image"]["prediction"], colours // 2)
    np.testing.assert_allclose(shown["normal"]["reference"][0, 0], [127.5, 255, 127.5], atol=0.5)


def test_a_surface_is_cut_where_it_fails(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spiral = Spiral(windings=3, rows=13, columns=40)
    spiral.write_fit(tmp_path / "fit", lambda turns, z: -20.0 * (z == 600) * (turns > 2))
    spiral.write_fit(tmp_path / "other")
    line = "scroll", "check", "--surface", "fit", "--level", 0, "--archive", "r.zarr"
    assert command(*line, "--report", "a.html").code == 1
    assert command("report", "r.zarr", "--surface", "fit", "--out", "b.html").code == 0
    for name in "a.html", "b.html":
        texts = str(Page((tmp_path / name).read_text("utf-8")).pictures)
        assert abs(float(re.search(r"The sheets at z = ([\d.]+)", texts)[1]) - 600) < 50
        assert "The unrolled surface" in texts
    ran = command("report", "r.zarr", "--surface", "other")
    assert ran.code == 2 and "The surface is not what" in ran.err


def test_several_archives_make_one_page(command, folders, tmp_path):
    for model in "ab":
        command(
            "score",
            "range",
            "--prediction",
            model,
            *folders,
            "--archive",
            f"{model}.zarr",
            *("--model", "net", "--run", "net"),
        )
    assert command("report", "a.zarr", "b.zarr", "net").code == 0
    rows = Page((tmp_path / "report.html").read_text("utf-8")).rows
    assert [row[0] for row in rows[2:4]] == ["a: net", "b: net"]


def test_each_path_finds_its_run_though_they_differ_in_one_sample(command, folders, tmp_path):
    np.save(shutil.copytree("a", "twin") + "/yard.npy", 150 * TRUTH[0])
    (tmp_path / shutil.copytree("a", "part") / "yard.npy").unlink()
    reference = ps.read_panoramas("truth", encoding="structured3d")
    protocol = ps.freeze_protocol("range", protocol_id="x")
    for model in "part", "a", "twin":
        result = ps.evaluate(protocol, ps.read_panoramas(model, scale=0.01), reference)
        ps.Archive("r.zarr").add(result, label=model)
    ran = command("report", "r.zarr", "--prediction", "twin", "a", "part", "--reference", "truth")
    assert ran.code == 1, ran.err
    yard = gallery(tmp_path / "report.html")["yard"]
    assert_colour(yard["twin: error"], ERRORS, 1.0)
    assert_colour(yard["a: error"], ERRORS, 0.01 / 0.5)
    assert "part" not in yard


def test_stores_are_read_with_the_flags_that_scored_them(command, folders):
    command("convert", "a", "a.zarr", "--scale", 0.02, "--units", "m")
    command("convert", "truth", "t.zarr", "--encoding", "structured3d")
    sides = "--prediction", "a.zarr", "--reference", "t.zarr"
    command("score", "range", *sides, "--prediction-scale", 0.5, "--archive", "r.zarr")
    assert command("report", "r.zarr", *sides).code == 0


def test_models_along_a_dimension_common_samples_and_other_references(tmp_path):
    reference = ps.erp(TRUTH, samples=ROOMS)
    both = reference.value * xr.DataArray([1.1, 1.3], {"model": ["a", "b"]})
    ps.plot.write_report(
        ps.range_metrics(both, reference), tmp_path / "a", inputs=(both, reference)
    )
    assert_colour(gallery(tmp_path / "a")["attic"]["a: error"], ERRORS, 1 / 3)

    a, b = (both.sel(model=name, drop=True) for name in "ab")
    inputs = {"a": (a, reference), "b": (b[2:], reference.isel(sample=[2, 3]))}
    runs = {name: ps.range_metrics(*sides) for name, sides in inputs.items()}
    ps.plot.write_report(runs, tmp_path / "b", inputs=inputs, common=True)
    assert sorted(gallery(tmp_path / "b")) == ["hall", "yard"]

    inputs["b"] = b, reference.assign(value=2 * reference.value)
    runs["b"] = ps.range_metrics(*inputs["b"])
    with pytest.raises(ps.InputError, match="references of 'a', 'b' differ"):
        ps.plot.write_report(runs, tmp_path / "c", inputs=inputs)


def test_the_error_of_luma_is_shown_where_that_is_scored(tmp_path):
    grey, dims = np.full((2, 4, 3), 128.0), {"dims": ("lat", "lon", "channel")}
    tinted = grey + np.repeat([[[58.7, -29.9, 0], [10, 10, 10]]], 2, axis=1)
    sides = ps.erp(tinted, **dims), ps.erp(grey, **dims)
    result = ps.image_metrics(*sides, data_range=255, luma=True)
    ps.plot.write_report(result, tmp_path / "a", inputs=sides)
    (shown,) = gallery(tmp_path / "a").values()
    assert_colour(shown["prediction: error"][:, :2], ERRORS, 0.0)
    assert_colour(shown["prediction: error"][:, 2:], ERRORS, 1.0)


def test_a_volume_that_changed_is_refused(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.obj").write_text("v 2 2 5\nv 9 2 5\nv 9 9 6\nv 2 9 6\nf 1 2 3 4")
    volume = zarr.create_array("v.zarr", data=np.full((12, 12, 12), 255, "u1"))
    flags = "--level", 0, "--volume", "v.zarr", "--threshold", 9, "--tolerance", 1
    command("scroll", "support", "--surface", "a.obj", *flags, "--archive", "r.zarr")
    line = "report", "r.zarr", "--surface", "a.obj", "--reference", "v.zarr", "--out"
    assert command(*line, "a.html").code == 0
    volume[:, :6] = 0
    assert "volume has changed" in command(*line, "b.html").err


def test_photographs_stand_beside_the_reference(command, folders, tmp_path):
    (tmp_path / "rgb").mkdir()
    for room in "cellar", "hall":
        Image.new("RGB", (32, 16), (len(room), 9, 200)).save(f"rgb/{room}_rgb.png")
    command("score", "range", "--prediction", "a", *folders, "--archive", "r.zarr")
    line = "report", "r.zarr", "--images", "rgb", "--prediction", "a", "--reference", "truth"
    assert "prediction and reference too" in command(*line[:4]).err
    assert "--images-pattern" in command(*line).err
    assert command(*line, "--images-pattern", "(.*)_rgb").code == 0
    shown = gallery(tmp_path / "report.html")
    assert (shown["cellar"]["image"] == (6, 9, 200)).all() and "image" not in shown["attic"]

    sides = ps.erp(TRUTH + 1, samples=ROOMS), ps.erp(TRUTH, samples=ROOMS)
    images = ps.read_panoramas("rgb", kind="image", pattern="(.*)_rgb")
    ps.plot.write_report(ps.range_metrics(*sides), "b.html", inputs=sides, images=images)
    assert (gallery(tmp_path / "b.html")["hall"]["image"] == (4, 9, 200)).all()
