"""What `ps.read_panoramas` makes of pixels, and how lazily."""

import json
import pickle
import subprocess
import sys

import dask
import numpy as np
import pytest
from distributed import Client
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.core.errors import SampleError
from panorai_scroliq.io.paths.listing import File
from panorai_scroliq.sphere.panoramas.files import loading
from panorai_scroliq.sphere.panoramas.files import opening as panoramas
from panorai_scroliq.sphere.panoramas.files.opening import open_panoramas
from panorai_scroliq.sphere.panoramas.files.reading import PanoramaReading
from panorai_scroliq.sphere.ranges.declaration import EVALUATOR as RANGE

from ...io.picture_files import exr, npy, pillow, png, put, tiff

ONES = np.ones((4, 8), np.float32)
MASK = np.arange(32).reshape(4, 8) % 3 == 0
BYTES = MASK.astype(np.uint8)
LABELS = np.arange(32, dtype=np.uint8).reshape(4, 8) % 3
COLORS = np.array([[128, 64, 128], [0, 0, 0], [250, 170, 30]], np.uint8)


def read(folder, content, **options):
    put(folder, {"a.png": content})
    return ps.read_panoramas(folder / "a.png", **options).isel(sample=0).compute()


def row(folder, numbers, dtype, **options):
    found = read(folder, np.array([numbers], dtype), lat_range=(90, -90), **options)
    return found.value.values[0].tolist(), found.valid.values[0].tolist()


@pytest.fixture
def reads(monkeypatch):
    """The limit of each read of a file: None for a whole one."""
    limits, original = [], File.read

    def counted(file, storage_options=None, limit=None):
        limits.append(limit)
        return original(file, storage_options, limit)

    monkeypatch.setattr(File, "read", counted)
    return limits


@pytest.mark.parametrize(
    ("encoding", "metre", "valid"),
    [
        ("stanford2d3d", 512, [True, True, False]),
        ("matterport3d", 4000, [True, False, True]),
        ("Structured3D", 1000, [True, False, True]),
    ],
)
def test_integer_encodings(tmp_path, encoding, metre, valid):
    values, found = row(tmp_path, [metre, 0, 65535], "u2", encoding=encoding)
    assert values == pytest.approx([1, 0, 65535 / metre], rel=1e-15)
    assert found == valid


def test_3d60_and_further_invalid_values(tmp_path):
    numbers = [2.5, 0, 999999, 1e6, 1e10, np.inf, np.nan]
    values, valid = row(tmp_path, numbers, "f4", encoding="3d60")
    assert (values[0], valid) == (2.5, [True, False, True, False, False, False, True])
    assert not row(tmp_path, numbers, "f4", encoding="3d60", invalid=np.nan)[1][-1]


@pytest.mark.parametrize(
    ("numbers", "dtype", "invalid", "valid"),
    [
        ([0, 1], "f4", None, [True, True]),
        ([0.1, 0.2], "f4", [0.1], [False, True]),
        ([np.nan, np.inf, -np.inf, 1], "f2", ["nan", np.inf], [False, False, True, True]),
        ([np.inf, 65504], "f2", [1e10], [True, True]),
        ([65535, 0], "u2", [-1, 0.5, np.nan, np.inf, 1e300], [True, True]),
        ([-1, 2], "i2", np.array([-1]), [False, True]),
    ],
)
def test_invalid_lists_stored_values(tmp_path, numbers, dtype, invalid, valid):
    assert row(tmp_path, numbers, dtype, invalid=invalid, scale=2)[1] == valid


def test_float32_files_do_not_round_their_neighbours(tmp_path):
    files = {f"{i}.npy": ONES for i in range(6)} | {"z.npy": np.full((4, 8), 0.1)}
    assert ps.read_panoramas(put(tmp_path, files)).value.values[-1, 0, 0].item() == 0.1


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ONES.astype("u2"), {}, "stanford2d3d, matterport3d, structured3d"),
        (ONES, {"encoding": "structured3d"}, "holds float32, but the encoding"),
        (BYTES, {"encoding": "structured3d"}, "holds uint8, but the encoding"),
        (ONES.astype("u2"), {"encoding": "3d60"}, "stored as float"),
        (ONES, {"encoding": "nyu"}, "encoding must be one of"),
        (ONES, {"encoding": "3d60", "scale": 2}, "fixes the scale"),
        (ONES, {"encoding": "3d60", "units": "mm"}, "gives metres"),
        (ONES, {"scale": 0}, "scale must be"),
        (ONES, {"invalid": ["none"]}, "must be a number"),
        (ONES, {"threshold": 1}, "does not apply to range"),
        (ONES, {"kind": "depth"}, "kind must be one of"),
        (ONES, {"lat_range": (-30, 30)}, "north edge first"),
        (ONES, {"pattern": "*.png"}, "not a regular expression"),
        (ONES, {"pattern": "(?P<lat>a)"}, "reserved name"),
        (ONES, {"kind": "class", "colors": [(1, 2, 3), "#010203"]}, "two labels"),
        (ONES, {"kind": "class", "colors": {"red": 1}}, "no colour"),
    ],
)
def test_wrong_declarations_are_refused_at_once(tmp_path, no_compute, content, options, message):
    with no_compute(), pytest.raises(ps.ScroliqError, match=message):
        ps.read_panoramas(put(tmp_path, {"a.npy": content}), **options)


def test_every_form_of_a_mask(tmp_path):
    white = BYTES * 255
    files = {
        "bool.npy": MASK,
        "float.npy": MASK.astype("f4"),
        "one.png": pillow(BYTES),
        "white.png": pillow(white),
        "bit.png": pillow(MASK),
        "bits.tif": pillow(MASK, "TIFF"),
        "tifffile.tif": tiff(MASK),
        "rgb.png": pillow(np.dstack([white] * 3)),
        "rgba.png": pillow(np.dstack([white] * 3 + [white | 255])),
        "grey_alpha.png": pillow(np.dstack([white, white | 255])),
        "grey_alpha_too.tif": pillow(np.dstack([white, white | 255]), "TIFF"),
        "red.png": pillow(BYTES, palette=[[0, 0, 0], [128, 0, 0]]),
        "white_first.png": pillow(1 - BYTES, palette=[[255] * 3, [0] * 3]),
    }
    masks = ps.read_panoramas(put(tmp_path, files), kind="region").value.values
    assert masks.dtype == bool
    np.testing.assert_array_equal(masks, [MASK] * len(files))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pillow(BYTES * 255, "JPEG"), "Give a threshold"),
        (BYTES + 1, "Give a threshold"),
        (ONES * 0.3, "Give a threshold"),
        (np.where(MASK, 1, -1), "Give a threshold"),
        (np.where(MASK, np.nan, 0), "holds NaN"),
        (pillow(COLORS[BYTES]), "channels that differ"),
        (pillow(np.dstack([BYTES * 0] * 3 + [BYTES * 255])), "alpha channel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_mask_is_refused(tmp_path, content, cause):
    with pytest.raises(SampleError, match=cause):
        read(tmp_path, content, kind="region")


def test_threshold_and_void_in_masks(tmp_path):
    for content in (pillow(BYTES * 255, "JPEG"), np.where(MASK, 128, 127), MASK):
        found = read(tmp_path, content, kind="region", threshold=127)
        np.testing.assert_array_equal(found.value, MASK)
    values, valid = row(tmp_path, [0, 1, 255], "u1", kind="region", invalid=[255])
    assert (values[:2], valid) == ([False, True], [True, True, False])


def test_every_form_of_labels(tmp_path):
    two_bits = np.packbits(np.unpackbits(LABELS[..., None], axis=2)[..., 6:].reshape(4, -1), 1)
    files = {
        "grey.png": pillow(LABELS),
        "wide.png": pillow(LABELS.astype("u2")),
        "two_bits.png": png(8, 4, np.pad(two_bits, [(0, 0), (1, 0)]).tobytes(), depth=2),
        "palette.png": pillow(LABELS, palette=COLORS, transparency=1),
        "palette_too.tif": pillow(LABELS, "TIFF", palette=COLORS),
        "equal.png": pillow(np.dstack([LABELS] * 3)),
        "long.npy": LABELS.astype("i8"),
        "float.npy": LABELS.astype("f2"),
    }
    labels = ps.read_panoramas(put(tmp_path, files), kind="class").value.values
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels, [LABELS] * len(files))


def test_ignore_labels_stay_and_others_are_refused(tmp_path):
    assert row(tmp_path, [-1, 255], "i8", kind="class") == ([-1, 255], [True, True])
    assert row(tmp_path, [np.nan, 3], "f4", kind="class", invalid="nan") == ([0, 3], [False, True])
    for wrong, dtype in [(0.5, "f4"), (np.nan, "f8"), (2**32 + 1, "i8")]:
        with pytest.raises(SampleError, match="no labels"):
            row(tmp_path, [wrong, 1], dtype, kind="class")


def test_colour_tables(tmp_path):
    table = tmp_path / "colors.json"
    table.write_text('{"#804080": 0, "0, 0, 0": 1, "(250,170,30)": 2}', "utf-8-sig")
    shuffled = pillow(2 - LABELS, palette=COLORS[::-1])
    for colors in (COLORS, {tuple(color): i for i, color in enumerate(COLORS)}, table):
        for content in (pillow(COLORS[LABELS]), shuffled):
            found = read(tmp_path, content, kind="class", colors=colors)
            np.testing.assert_array_equal(found.value, LABELS)
    for colors, message in [(None, "with colors"), (COLORS[:2], "#faaa1e")]:
        with pytest.raises(SampleError, match=message):
            read(tmp_path, pillow(COLORS[LABELS]), kind="class", colors=colors)


def test_every_form_of_an_image(tmp_path):
    rgb = COLORS[LABELS]
    files = {
        "rgb.png": pillow(rgb),
        "rgba.png": pillow(np.dstack([rgb, LABELS])),
        "palette.png": pillow(LABELS, palette=COLORS),
        "palette_too.tif": pillow(LABELS, "TIFF", palette=COLORS),
        "torch.npy": rgb.transpose(2, 0, 1)[None],
    }
    images = ps.read_panoramas(put(tmp_path, files), kind="image", invalid=[0])
    assert images.value.dims == ("sample", "lat", "lon", "channel")
    assert images.value.dtype == images.value.values.dtype == np.uint8
    np.testing.assert_array_equal(images.value, [rgb] * 5)
    np.testing.assert_array_equal(images.valid, [LABELS != 1] * 5)

    red, green, blue = rgb.transpose(2, 0, 1).astype("f4", order="C")
    found = read(tmp_path, exr(R=red, G=green, B=blue), kind="image", scale=0.5)
    np.testing.assert_array_equal(found.value, rgb / 2)


def test_images_must_share_their_bit_depth(tmp_path):
    put(tmp_path, {"a.png": pillow(LABELS), "b.png": pillow(LABELS.astype("u2"))})
    with pytest.raises(SampleError, match=r"b\.png has 1 channel\(s\) of uint16"):
        ps.read_panoramas(tmp_path, kind="image", scale=1 / 255).compute()


def test_bands(tmp_path):
    put(tmp_path, {"a.npy": ONES[:2]})
    assert ps.read_panoramas(tmp_path, lat_range=(40, -20)).lat.values.tolist() == [25, -5]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("range", {"encoding": "3d60", "invalid": [np.inf, np.nan, 2], "lat_range": [10, 0]}),
        ("region", {"threshold": np.float32(0.5), "pattern": "(a)"}),
        ("class", {"colors": COLORS}),
    ],
)
def test_the_reading_attr_is_json_that_reads_alike(tmp_path, kind, options):
    first = ps.read_panoramas(put(tmp_path, {"a.npy": LABELS * ONES}), kind=kind, **options)
    frozen = json.loads(json.dumps(first.reading, allow_nan=False))
    assert first.identical(ps.read_panoramas(tmp_path, kind=kind, **frozen))
    assert PanoramaReading.from_dict(frozen).to_dict() == frozen
    with pytest.raises(ps.InputError, match="Unknown"):
        PanoramaReading.from_dict({"gamma": 2})


def test_reading_is_light():
    code = "import sys, panorai_scroliq.sphere.panoramas.files.reading; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xarray", "dask", "numba", "fsspec"} & set(loaded)


@pytest.mark.parametrize(
    "first", [ONES[:, :4], b"junk", ONES.astype("u2")], ids=["size", "junk", "int"]
)
def test_one_faulty_file_does_not_decide_the_grid(tmp_path, first):
    dataset = ps.read_panoramas(put(tmp_path, {"a.npy": first, "b.npy": ONES, "c.npy": ONES}))
    np.testing.assert_array_equal(dataset.value[1:], [ONES, ONES])
    with pytest.raises(SampleError, match=r"a\.npy"):
        dataset.compute()


def test_the_likely_shape_settles_a_tie(tmp_path):
    put(tmp_path, {"a.npy": ONES[:2, :4], "b.npy": ONES})
    dataset = open_panoramas(tmp_path, RANGE, {}, panoramas.Selection(shape=(4, 8)))
    assert dataset.value.shape == (2, 4, 8)


def test_a_file_that_vanishes_is_an_outage(tmp_path):
    dataset = ps.read_panoramas(put(tmp_path, {"a.npy": ONES}))
    (tmp_path / "a.npy").unlink()
    with pytest.raises(OSError, match=r"a\.npy") as caught:
        dataset.compute()
    assert not isinstance(caught.value, SampleError)


def test_many_files_cost_three_headers_and_a_small_graph(tmp_path, reads, no_compute):
    put(tmp_path, dict.fromkeys((f"{i}.npy" for i in range(500)), npy(ONES)))
    with no_compute():
        dataset = ps.read_panoramas(tmp_path, invalid=[0])
    assert reads == [loading.HEADER_BYTES] * 3
    assert dataset.value.data.chunksize == (1, 4, 8)
    assert len(pickle.dumps(dataset)) < 500 * (300 + len(str(tmp_path)))
    dataset.isel(sample=[7, 400]).compute()
    assert reads.count(None) == 2


@pytest.mark.parametrize("pixels_per_chunk", [24, 2**23])
def test_each_file_is_decoded_once(tmp_path, monkeypatch, reads, pixels_per_chunk):
    monkeypatch.setattr(loading, "PIXELS_PER_CHUNK", pixels_per_chunk)
    put(tmp_path, {"a.png": pillow(LABELS), "b.png": pillow(LABELS + 1)})
    dataset = ps.read_panoramas(tmp_path, scale=0.5, invalid=[1])
    assert dataset.chunks["lat"] == ((3, 1) if pixels_per_chunk == 24 else (4,))
    expected = np.where([LABELS != 1, LABELS != 0], [LABELS / 2, LABELS / 2 + 0.5], np.nan)
    np.testing.assert_array_equal(dataset.value.where(dataset.valid), expected)
    assert reads.count(None) == 2
    assert dask.compute(dataset.value.data.sum()) == (LABELS.sum() + 16,)
    assert reads.count(None) == 4


def test_names_follow_the_files_and_the_reading(tmp_path):
    def name(**options):
        return ps.read_panoramas(tmp_path, **options).value.data.name

    put(tmp_path, {"a.npy": ONES})
    before = name()
    assert before == name() != name(scale=2)
    put(tmp_path, {"draft": ONES * 2}).joinpath("draft").replace(tmp_path / "a.npy")
    assert name() != before


def test_worker_processes_read_the_files(tmp_path, cluster, reads):
    put(tmp_path, {"a.png": pillow(LABELS.astype("u2")), "b.png": pillow(LABELS)})
    with Client(cluster):
        dataset = ps.read_panoramas(tmp_path, scale=2, invalid=[0]).compute()
    assert None not in reads
    np.testing.assert_array_equal(dataset.value, [LABELS * 2] * 2)
    np.testing.assert_array_equal(dataset.valid, [LABELS != 0] * 2)


def test_every_real_png_agrees_with_pillow(real_data):
    paths = sorted((real_data / "sphere").rglob("*.png"))
    assert len(paths) == 12
    for path in paths:
        stored = np.asarray(Image.open(path))
        if path.parent.name == "masks":
            options, expected = {"kind": "region"}, np.atleast_3d(stored)[..., 0] == 255
        elif stored.ndim == 3:
            options, expected = {"kind": "image"}, stored
        else:
            options, expected = {"encoding": "structured3d"}, stored * 0.001
        np.testing.assert_array_equal(ps.read_panoramas(path, **options).value[0], expected)


def test_the_real_exr_has_one_invalid_pixel(real_data):
    depth = ps.read_panoramas(real_data / "sphere/matterport/*.exr", encoding="3d60").compute()
    assert depth.value.values[~depth.valid.values].tolist() == [1e10]
    assert 0.1 < depth.value.where(depth.valid).min() < depth.value.where(depth.valid).max() < 30


def test_a_mask_of_validity_with_many_values_is_offered_no_threshold(tmp_path):
    for folder, plane in {"ranges": np.ones((2, 4)), "masks": np.arange(8).reshape(2, 4)}.items():
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", plane)
    with pytest.raises(SampleError, match=r"one whole number\. Save it as booleans\."):
        ps.read_panoramas(tmp_path / "ranges", mask=tmp_path / "masks").compute()
    np.save(tmp_path / "masks/a.npy", np.arange(8).reshape(2, 4) > 2)
    assert (
        ps.read_panoramas(tmp_path / "ranges", mask=tmp_path / "masks").valid.sum().compute() == 5
    )
