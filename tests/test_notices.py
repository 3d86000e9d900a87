"""Data that contradicts a declaration gives a notice, everywhere alike, until a flag settles it."""

import warnings

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import panorai_scroliq as ps

LAT, LON = np.meshgrid(np.linspace(1, -1, 32), np.linspace(-3, 3, 64), indexing="ij")
ROOM = 3 + np.cos(2 * LAT) + 0.5 * np.sin(LON)
GUESS = ROOM * (1 + 0.05 * np.cos(5 * LON))
HOLES = (np.abs(LAT - 0.3) < 0.04) & (np.abs(LON) < 0.1)
PHOTO = np.uint8(50 * ROOM)


def notices(work):
    with warnings.catch_warnings(record=True, action="always") as caught:
        work()
    assert all(one.category is ps.InputWarning and one.filename == __file__ for one in caught)
    return list(dict.fromkeys(str(one.message) for one in caught))


def with_holes(value):
    return np.where(HOLES, value, ROOM)


def scored(prediction=GUESS, reference=ROOM, p=(), r=(), function=ps.range_metrics, **options):
    return lambda wrap: function(
        wrap(ps.erp(prediction, **dict(p))), ps.erp(reference, **dict(r)), **options
    )


def image(prediction, reference, data_range):
    return scored(prediction, reference, function=ps.image_metrics, data_range=data_range)


def bare(lat, lon, **attrs):
    coords = {"lat": ("lat", lat, attrs), "lon": ("lon", lon, attrs)}
    sides = [xr.DataArray(side, coords) for side in (GUESS, ROOM)]
    return lambda wrap: ps.range_metrics(wrap(sides[0]), sides[1])


MASKED, ALL_REAL = {"valid": ~HOLES}, {"valid": np.ones(ROOM.shape, bool)}
INVERSE, METRES = {"align": "inverse_affine", "clip": (0.1, 10)}, {"units": "m"}
BAND = {"lat_range": (45, -45)}
CASES = {
    "holds zeros": (scored(reference=with_holes(0)), scored(reference=with_holes(0), r=MASKED)),
    "which count as valid": (
        scored(reference=with_holes(0), clip_reference=(0.001, 10)),
        scored(reference=with_holes(0), r=ALL_REAL),
    ),
    "value 65535": (
        scored(reference=with_holes(65.535)),
        scored(reference=with_holes(65.535), r=MASKED),
    ),
    "value 1e+10": (
        scored(reference=with_holes(1e10), r={"valid": LAT > -0.9}),
        scored(reference=with_holes(1e10), r=ALL_REAL | METRES, p=METRES),
    ),
    "1000 times": (scored(GUESS * 1000, r=METRES), scored(GUESS * 1000, p=METRES, r=METRES)),
    "0.01 times": (scored(reference=ROOM * 100), scored(reference=ROOM * 100, align="median")),
    "as a disparity": (
        scored(1 / GUESS, align="affine"),
        scored(1 / GUESS, p={"units": "disparity"}, **INVERSE),
    ),
    "falls where": (scored(1 / GUESS, align="median"), scored(align="median")),
    "'inverse_depth'": (scored(p={"units": "inverse_depth"}), scored(p={"units": "km"})),
    "'Disparity'": (scored(p={"units": "Disparity"}, **INVERSE), scored(**INVERSE)),
    "ran to 1,": (image(PHOTO / 255, PHOTO / 250, 255), image(PHOTO / 255, PHOTO / 250, 1)),
    "prediction's values": (image(PHOTO / 255, PHOTO, 255), image(PHOTO // 200, PHOTO, 255)),
    "ran to 65535": (image(PHOTO * np.uint16(257), PHOTO, 255), image(PHOTO, PHOTO, 255)),
    "from -1": (image(ROOM - 3.5, PHOTO / 255, 1), image(ROOM - 3.5, GUESS - 3.5, 2)),
    "not 2:1": (scored(GUESS[8:24], ROOM[8:24]), scored(GUESS[8:24], ROOM[8:24], BAND, BAND)),
    "whole sphere": (
        scored(GUESS[8:24], ROOM[8:24], BAND | {"lat_range": (90, -90)}),
        scored(GUESS[8:24], ROOM[8:24], *[{"lat_range": (90, -90)}] * 2),
    ),
    "pixel numbers": (
        bare(np.arange(32), np.arange(64)),
        bare(np.arange(32), np.arange(64), units="degrees"),
    ),
    "radians": (bare(LAT[:, 0], LON[0]), bare(LAT[:, 0] * 80, LON[0] * 50)),
    "no confidence": (
        scored(metrics=["confidence_error_spearman"]),
        scored(p={"confidence": ROOM}, metrics=["confidence_error_spearman"]),
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_a_notice_is_given_until_it_is_settled(words):
    doubtful, settled = CASES[words]
    at_once = notices(lambda: doubtful(lambda side: side))
    assert any(words in notice for notice in at_once)
    with warnings.catch_warnings(action="ignore"):
        lazy = doubtful(lambda side: side.chunk(lat=7, lon=40))
    assert notices(lambda: ps.summarize(lazy)) == at_once
    assert notices(lambda: ps.summarize(settled(lambda side: side))) == []


def test_one_item_stays_silent():
    assert ps.evaluation.evaluate_radial_range(GUESS[1:], with_holes(0)[1:], units="m").mae > 0


def write(folder, **arrays):
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / name, array)
    return folder


def test_commands_the_archive_and_the_report_show_the_same(tmp_path, command):
    reference = write(
        tmp_path / "r", a=np.uint16(1000 * with_holes(65.535)), b=np.uint16(1000 * ROOM)
    )
    archive, page = tmp_path / "runs", tmp_path / "page.html"
    flags = ["score", "range", "--reference", reference, "--reference-scale", 0.001, "--json"]
    for model, guess in {"one": GUESS, "two": ROOM}.items():
        flags_of_run = [*flags, "--prediction", write(tmp_path / model, a=guess, b=guess)]
        ran = command(*flags_of_run, "--archive", archive, "--run", model)
    (notice,) = ran.json["notices"]
    assert "--reference-invalid 65535" in notice
    assert (ran.code, ran.err) == (0, f"warning: {notice}\n")
    assert [sample["notice"] for sample in ran.json["samples"]] == [notice, ""]
    assert notices(lambda: ps.summarize(ps.Archive(archive).open("two"))) == [notice]
    for line in (["runs", archive], ["compare", archive], ["report", archive, "--out", page]):
        assert f"two: {notice}" in command(*line).err
    assert command("runs", archive, "--json").json["runs"][0]["notices"] == [notice]
    assert page.read_text("utf-8").count(notice) == 2
    assert notice in repr(ps.plot.overview(ps.Archive(archive).open("two")))
    as_real = command(*flags_of_run, "--reference-invalid", "none")
    assert (as_real.err, as_real.json["summary"]) == ("", ran.json["summary"])
    assert command(*flags_of_run, "--reference-invalid", 65535).err == ""


def palette_file(path, order):
    colors, labels = (
        np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200]]),
        np.uint8(ROOM).clip(2, 4) - 2,
    )
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[labels])
    picture.putpalette(colors[order].ravel().tolist())
    path.parent.mkdir(exist_ok=True)
    picture.save(path)
    return colors


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palettes_in_another_order(tmp_path, suffix):
    for number in range(9):
        colors = palette_file(tmp_path / "r" / f"{number}.{suffix}", [0, 1, 2])
        palette_file(tmp_path / "p" / f"{number}.{suffix}", [1, 2, 0] if number == 8 else [0, 1, 2])

    def miou(**reading):
        sides = (ps.read_panoramas(tmp_path / side, kind="class", **reading) for side in "pr")
        return ps.summarize(ps.class_metrics(*sides, classes=3)).miou

    assert "Palette files" in notices(miou)[0]
    assert miou(colors=colors) == 1


def test_clean_real_data_gives_none(real_data, command):
    folder = real_data / "sphere"
    flags = [
        "--reference",
        folder / "structured3d/reference",
        "--reference-encoding",
        "structured3d",
    ]
    flags += ["--prediction", folder / "structured3d/prediction", "--prediction-scale", 0.001]
    flags += [f"--{side}-pattern=(\\d+)" for side in ("prediction", "reference")]
    for options in ([], ["--align", "affine"], ["--paper", "all"]):
        assert command("score", "range", *flags, *options).err == ""
    for kind, file, options in [
        ("image", "matterport/matterport3d_rgb.png", ["--data-range", 255]),
        ("image", "hohonet/pano_asmasuxybohhcj.png", ["--data-range", 255]),
        ("range", "matterport/matterport3d_depth.exr", ["--reference-encoding", "3d60"]),
    ]:
        ran = command(
            "score", kind, "--prediction", folder / file, "--reference", folder / file, *options
        )
        assert (ran.code, ran.err) == (0, "")
