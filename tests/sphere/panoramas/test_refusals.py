"""Ambiguous input is refused until it is declared, and each way out works."""

import json
import re

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.sphere.ranges import doubts

LAT, LON = np.meshgrid(*(np.radians(ps.erp(np.ones((32, 64)))[d]) for d in ("lat", "lon")))
LAT, LON = LAT.T, LON.T
ROOM = 3 + np.cos(2 * LAT) + 0.5 * np.sin(LON)
GUESS = ROOM * (1 + 0.05 * np.cos(5 * LON))
HOLES = (np.abs(LAT - 0.3) < 0.06) & (np.abs(LON) < 0.1)
PHOTO = np.uint8(70 * ROOM - 100)
NOISE = np.random.default_rng(0).random((32, 64, 3))
FORWARD = GUESS * np.cos(LAT) * np.cos(LON)
NORMALS = np.stack([np.cos(LAT) * np.sin(LON), np.sin(LAT), np.cos(LAT) * np.cos(LON)], axis=-1)

MASKED, ALL_REAL = {"valid": ~HOLES}, {"valid": True}
INVERSE, METRES = {"align": "inverse_affine", "clip": (0.1, 10)}, {"units": "m"}
BAND, WHOLE = {"lat_range": (45, -45)}, {"lat_range": (90, -90)}


def with_holes(value):
    return np.where(HOLES, value, ROOM)


def ranges(prediction=GUESS, reference=ROOM, p=(), r=(), function=ps.range_metrics, **options):
    sides = (
        side if isinstance(side, xr.DataArray) and not how else ps.erp(side, **dict(how))
        for side, how in ((prediction, p), (reference, r))
    )
    return function, *sides, options


def paper(name, *sides, **how):
    def function(*given, on_error):
        return ps.evaluate(ps.paper_protocol(name), *given, on_error=on_error)

    return ranges(*sides, function=function, **how)


def image(prediction, reference, data_range, **how):
    return ranges(prediction, reference, function=ps.image_metrics, data_range=data_range, **how)


def normals(prediction, reference=NORMALS, **labels):
    sides = [xr.DataArray(side, dims=("lat", "lon", "channel")) for side in (prediction, reference)]
    return ps.normal_metrics, sides[0].assign_coords(labels), sides[1], {}


def band(**how):
    return ranges(GUESS[8:24], ROOM[8:24], **how)


def bare(lat, lon, how=(), **attrs):
    coords = {"lat": ("lat", lat, attrs), "lon": ("lon", lon, attrs)}
    return ranges(*(xr.DataArray(side, coords) for side in (GUESS, ROOM)), how, how)


XYZ = {"channel": list("xyz")}
# Each has what is refused, and then what is scored.
CASES = {
    "holds zeros": [
        ranges(reference=with_holes(0)),
        ranges(reference=with_holes(0), r=MASKED),
        ranges(reference=with_holes(0), r=ALL_REAL),
        ranges(reference=with_holes(0), min_range=0.01),
        paper("hohonet", GUESS, with_holes(0)),
    ],
    "holds 65.535": [
        ranges(reference=with_holes(65.535), r={"valid": LAT > -1}, clip_reference=(0, 10)),
        ranges(reference=with_holes(65.535), r=MASKED),
        ranges(reference=with_holes(65.535), r=ALL_REAL),
        ranges(reference=with_holes(65.535), max_range=10),
        ranges(reference=with_holes(65535 / 4000), r={"valid": LAT > -1}),
    ],
    "holds 10000000000": [
        paper("egformer", GUESS, with_holes(1e10)),
        paper("egformer", GUESS, with_holes(1e10), r=ALL_REAL),
        ranges(GUESS * 1e6, ROOM * 1e6),
    ],
    "1000 times": [
        ranges(GUESS * 1000, r=METRES, clip=(0, 10)),
        ranges(GUESS * 1000, p=METRES, r=METRES),
        ranges(GUESS * 1000, align="median"),
        ranges(np.where(HOLES, 1e9, GUESS)),
    ],
    "0.001 times": [ranges(reference=ROOM * 1000, max_range=10), ranges(0 * ROOM)],
    "0.01 times": [paper("unifuse-median", GUESS / 100), paper("bifuse2-median", GUESS / 100)],
    "as a disparity does": [
        ranges(1 / GUESS, align="affine"),
        ranges(1 / GUESS, p={"units": "disparity"}, **INVERSE),
        ranges(1 / GUESS, p={"units": "relative"}, align="median"),
        ranges(1 / GUESS, p=METRES, r=METRES),
        ranges(NOISE[..., 0]),
    ],
    "falls where": [ranges(reference=9 / ROOM, p=METRES)],
    "'inverse_depth'": [ranges(p={"units": "inverse_depth"}), ranges(p={"units": "km"})],
    "'Disparity'": [ranges(p={"units": "Disparity"}, r=METRES, **INVERSE), ranges(**INVERSE)],
    "reference is in '1/m'": [ranges(r={"units": "1/m"})],
    "prediction is the forward coordinate": [
        paper("unifuse", FORWARD, p=METRES, r=METRES),
        ranges(NOISE[..., 0] - 0.5, p=METRES, r=METRES, align="median"),
        ranges(np.where(FORWARD > 0, GUESS, -1)),
        ranges(p={"valid": FORWARD > 0}),
    ],
    "UniK3D": [
        ranges(FORWARD.clip(0), align="median"),
        ranges(FORWARD.clip(0), p=ALL_REAL | METRES, r=METRES),
    ],
    "beyond the cap of 10": [
        paper("hohonet", 1000 * GUESS, 1000 * ROOM),
        paper("hohonet", 1000 * GUESS, 1000 * ROOM, p=METRES, r=METRES),
        paper("hohonet", 9 * GUESS, 9 * ROOM),
    ],
    "beyond the cap of 8": [ranges(100 * GUESS, 100 * ROOM, max_range=8)],
    "reference is the forward coordinate": [paper("hohonet", GUESS, FORWARD)],
    "no confidence": [
        ranges(metrics=["confidence_error_spearman"]),
        ranges(p={"confidence": ROOM}, metrics=["confidence_error_spearman"]),
    ],
    "edge_ratio": [ranges(edge_ratio=2), ranges(edge_ratio=2, metrics=["edge_f1"])],
    "edge_tolerance_deg": [ranges(edge_tolerance_deg=2, metrics=["seam_error"])],
    "fscore_thresholds": [ranges(fscore_thresholds=[1], metrics=["chamfer"])],
    "boundary_tolerance_deg": [
        ranges(HOLES, HOLES, function=ps.region_metrics, boundary_tolerance_deg=2, metrics=["iou"])
    ],
    "reference's values run from about .* to 0.8": [
        image(PHOTO / 255, PHOTO / 255, 255),
        image(PHOTO / 255, PHOTO / 255, 1),
        image(PHOTO / 255, PHOTO / 255, 255, r={"units": "levels"}),
        image(PHOTO // 200, PHOTO // 200, 255),
    ],
    "to 214, and data_range is 1": [image(PHOTO, PHOTO, 1)],
    "ran from 0 to 1": [
        image(PHOTO / 255, PHOTO, 255),
        image(PHOTO / 255, PHOTO, 255, p={"units": "levels"}),
        *(image(gain * NOISE[..., 0], PHOTO, 255) for gain in (0, 1e-3, 1, 1e4)),
    ],
    "ran from 0 to 65535": [image(PHOTO * np.uint16(257), PHOTO, 255)],
    "ran from -1 to 1": [
        image(PHOTO / 127.5 - 1, PHOTO / 255, 1),
        image(PHOTO / 127.5 - 1, PHOTO / 128 - 1, 2),
        image(2 * NOISE[..., 0] - 1, PHOTO / 255, 1),
        image(PHOTO / 255 - 0.4, PHOTO / 255, 1),
    ],
    "0 to 1, unlike": [image(PHOTO / 255, PHOTO / 127.5 - 1, 2)],
    "from about -0.9": [image(PHOTO / 127.5 - 1, PHOTO / 128 - 1, 1)],
    "far better as x,-z,y": [
        normals(NORMALS[..., [0, 2, 1]] * [1, 1, -1]),
        normals(NORMALS[..., [0, 2, 1]] * [1, 1, -1], **XYZ),
        normals(NOISE - 0.5),
    ],
    "prediction's normals have one sign": [normals((NORMALS + 1) / 2), normals(NOISE, **XYZ)],
    "reference's normals have one sign": [normals(NORMALS, (NORMALS + 1) * 127.5)],
    "64x16, not 2:1": [
        band(),
        band(p=BAND, r=BAND),
        band(r=WHOLE),
        band(weighting="pixel"),
        ranges(GUESS[:, ::2], resize="nearest"),
    ],
    "may be a band": [band(weighting="pixel", metrics=["edge_f1"])],
    "pixel numbers": [
        bare(np.arange(32), np.arange(64)),
        bare(np.arange(32), np.arange(64), units="degrees"),
        bare(np.arange(32), np.arange(64), WHOLE),
    ],
    "radians": [bare(LAT[:, 0], LON[0], METRES), bare(LAT[:, 0], LON[0], WHOLE)],
}


@pytest.mark.parametrize("words", CASES)
def test_ambiguous_input_is_refused_until_it_is_settled(words):
    (function, prediction, reference, options), *settled = CASES[words]
    for side in (prediction, prediction.chunk(lat=17, lon=40)):
        with pytest.raises(ps.InputError, match=words):
            function(side, reference, on_error="record", **options).compute()
    for function, *sides, options in settled:
        result = function(*sides, on_error="raise", **options)
        assert (result.status, result.coverage > 0) == ("ok", True)


@pytest.mark.parametrize("words", ["holds zeros", "1000 times", "64x16, not 2:1", "edge_ratio"])
def test_a_protocol_of_the_first_release_declares_everything(words):
    _, *sides, options = CASES[words][0]
    protocol = ps.freeze_protocol("range", protocol_id="old", rules=1, **options)
    assert "rules" not in protocol.to_json()
    assert ps.evaluate(protocol, *sides).mae > 0


def test_pinned_content_keeps_the_declarations_that_it_was_frozen_with():
    band = with_holes(0)[8:24]
    frozen = ps.erp(band, **ALL_REAL, **WHOLE)
    protocol = ps.freeze_protocol("range", protocol_id="x", reference=frozen)
    assert ps.evaluate(protocol, ps.erp(band + 1), ps.erp(band)).mae == pytest.approx(1)


def test_rows_keep_their_order_when_lat_range_replaces_coordinates():
    upright = ps.erp(with_holes(9))
    for lat, rows in (np.arange(32), upright.value), (LAT[::-1, 0], upright.value[::-1]):
        given = xr.DataArray(rows.values, {"lat": lat}, ("lat", "lon"))
        for value in (given, ps.erp(given).value):
            assert ps.range_metrics(ps.erp(value, **WHOLE), upright).mae == 0


def write(folder, **arrays):
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / name, array)
    return folder


@pytest.mark.parametrize(
    ("reference", "words", "way_out"),
    [
        (with_holes(0), "zeros", ["invalid", 0]),
        (with_holes(0), "zeros", ["invalid", "none"]),
        (with_holes(1e10), "invalid 10000000000)", ["invalid", 10000000000]),
        (ROOM[8:24], "not 2:1", ["lat-range", 90, -90]),
    ],
)
def test_a_declaration_survives_stores_and_protocols(tmp_path, command, reference, words, way_out):
    truth = write(tmp_path / "r", a=ROOM[: len(reference)], b=reference)
    guess = write(tmp_path / "p", a=GUESS[: len(reference)])  # the missing sample counts too
    plain, declared, runs = (tmp_path / name for name in ("plain", "declared", "runs"))
    flag = [f"--reference-{way_out[0]}", *way_out[1:]]
    assert command("convert", truth, plain).code == 0
    assert command("convert", truth, declared, f"--{way_out[0]}", *way_out[1:]).code == 0
    score = ["score", "range", "--prediction", guess, "--json", "--reference"]
    figures = command(*score, truth, *flag).json["summary"]
    assert command(*score, declared, "--reference-units", "m").json["summary"] == figures
    assert words in command(*score, plain, "--reference-units", "m", "--archive", runs).err
    assert not runs.exists() or not list(ps.Archive(runs))
    for source in (truth, plain):
        freeze = ["freeze", "range", "--protocol-id", "x", "--reference", source, "--out"]
        out = source.with_suffix(".json")
        assert (words in command(*freeze, out).err, out.exists()) == (True, False)
        assert command(*freeze, out, *flag).code == 0
        assert command(*score, source, "--protocol", out).json["summary"] == figures
    for source, refused in (plain, True), (declared, False):
        one = ps.open_store(source).sel(sample=["b"]).isel(lon=slice(20, 50))
        if refused:
            with pytest.raises(ps.InputError, match=re.escape(words)):
                ps.freeze_protocol("range", protocol_id="x", reference=one)
        else:
            assert ps.range_metrics(one, one).coverage == 1


def test_a_marker_beside_declared_holes(tmp_path, command):
    stored = np.uint16(1000 * np.where(LAT > 1, 0, with_holes(65.535)))
    flags = ["score", "range", "--reference", write(tmp_path / "r", a=stored), "--json"]
    flags += ["--prediction", write(tmp_path / "p", a=ROOM), "--reference-scale", 0.001]
    assert "--reference-invalid 0.0 65535)" in command(*flags, "--reference-invalid", 0).err
    assert command(*flags, "--reference-invalid", 0, 65535).json["summary"]["mae"] < 0.001
    as_real = command(*flags, "--reference-invalid", "none", "--min-range", 0.001)
    assert as_real.json["summary"]["mae"] > 0.1


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palettes_in_another_order(tmp_path, command, suffix):
    colors, labels = 200 * np.eye(3, dtype=int), np.uint8(ROOM).clip(2, 4) - 2
    for side in "pr":
        (tmp_path / side).mkdir()
        for number in range(9):
            order = [1, 2, 0] if (side, number) == ("p", 8) else [0, 1, 2]
            picture = Image.fromarray(np.argsort(order).astype(np.uint8)[labels])
            picture.putpalette(colors[order].ravel().tolist())
            picture.save(tmp_path / side / f"{number}.{suffix}")
    flags = ["score", "class", "--classes", 3, "--json"]
    flags += ["--prediction", tmp_path / "p", "--reference", tmp_path / "r"]
    assert "palette files" in command(*flags).err
    for name, table, accuracy in ("colors", colors.tolist(), 1), ("labels", [0, 1, 2], 8 / 9):
        (file := tmp_path / f"{name}.json").write_text(json.dumps(table))
        ran = command(*flags, f"--prediction-{name}", file, f"--reference-{name}", file)
        assert ran.json["summary"]["accuracy"] == pytest.approx(accuracy)


def test_real_data_is_refused_nowhere(real_data, command):
    folder = real_data / "sphere"
    flags = ["--reference", folder / "structured3d/reference"]
    flags += ["--prediction", folder / "structured3d/prediction", "--prediction-scale", 0.001]
    flags += ["--reference-encoding", "structured3d"]
    flags += [f"--{side}-pattern=(\\d+)" for side in ("prediction", "reference")]
    for options in ([], ["--align", "affine"], ["--paper", "all"]):
        assert command("score", "range", *flags, *options).err == ""
    for kind, file, options in [
        ("image", "matterport/matterport3d_rgb.png", ["--data-range", 255]),
        ("image", "hohonet/pano_asmasuxybohhcj.png", ["--data-range", 255]),
        ("range", "matterport/matterport3d_depth.exr", ["--reference-encoding", "3d60"]),
    ]:
        sides = ["--prediction", folder / file, "--reference", folder / file]
        ran = command("score", kind, *sides, *options)
        assert (ran.code, ran.err) == (0, "")


def test_zeros_beside_other_declared_holes(tmp_path, command):
    truth = write(tmp_path / "r", a=np.where(LAT > 1, np.nan, with_holes(0)))
    flags = ["score", "range", "--prediction", write(tmp_path / "p", a=ROOM), "--json"]
    flags += ["--reference", truth]
    assert "--reference-invalid nan 0)" in command(*flags, "--reference-invalid", "nan").err
    assert command(*flags, "--reference-invalid", "nan", 0).json["summary"]["mae"] == 0
    mask = write(tmp_path / "m", a=np.broadcast_to(LAT <= 1, ROOM.shape))
    assert command(*flags, "--reference-mask", mask).json["summary"]["mae"] > 0


def test_a_command_refuses_before_it_reads_the_later_samples(tmp_path, command, monkeypatch):
    ones = dict.fromkeys((f"{i:03}" for i in range(200)), np.ones((2, 4)))
    sides = write(tmp_path / "p", **ones), write(tmp_path / "r", **ones | {"000": np.eye(2, 4)})
    seen, doubt = [], doubts._doubt_zeros
    monkeypatch.setattr(doubts, "_doubt_zeros", lambda *given: seen.append(1) or doubt(*given))
    assert (
        "'000'" in command("score", "range", "--prediction", sides[0], "--reference", sides[1]).err
    )
    assert 0 < len(seen) <= 64
