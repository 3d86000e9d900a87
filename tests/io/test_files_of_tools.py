"""Point maps, MoGe's PNG, Blender's EXR, splits as JSON, and the recipe for cube faces."""

import json
import re
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import xarray as xr
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import panorai_scroliq as ps

from .picture_files import exr, npy, npz, put, written

POINTS = np.random.default_rng(0).normal(size=(8, 16, 3)).astype("f4")
LENGTHS = np.linalg.norm(POINTS.astype(float), axis=-1)
DEPTH = LENGTHS.astype("f4")
COLORS = abs(POINTS[::-1])


def planes(prefix, letters, array):
    return {prefix + letter: array[..., i].copy() for i, letter in enumerate(letters)}


def read(folder, name, content, **reading):
    (folder / name).write_bytes(content)
    return ps.read_panoramas(folder / name, **reading).compute()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("moge.exr", exr(**planes("", "BGR", POINTS))),
        ("xyz.exr", exr(**planes("", "XYZ", POINTS))),
        ("last.npy", npy(POINTS)),
        ("unik3d.npy", npy(np.moveaxis(POINTS, 2, 0)[None])),
        ("sequence.npz", npz(local_points=np.stack([POINTS] * 2))),
        ("batch.npy", npy(np.moveaxis(np.stack([POINTS] * 2), 3, 1))),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_range_of_a_point_is_its_length(tmp_path, name, content):
    found = read(tmp_path, name, content, encoding="points", scale=2, units="relative")
    assert found.value.dims == ("sample", "lat", "lon")
    np.testing.assert_allclose(found.value[-1], 2 * LENGTHS, rtol=1e-14)
    with pytest.raises(ps.InputError, match="--prediction-encoding points"):
        ps.read_panoramas(tmp_path / name).compute()


def test_points_in_a_store_have_holes(tmp_path):
    points = np.stack([POINTS, np.full_like(POINTS, np.inf)])
    stored = xr.Dataset({"points": (("frame", "y", "x", "xyz"), points)})
    stored.to_zarr(tmp_path / "p.zarr", zarr_format=2)
    found = ps.read_panoramas(tmp_path / "p.zarr", encoding="points", invalid=[np.inf])
    np.testing.assert_allclose(found.value[0], LENGTHS, rtol=1e-14)
    assert found.valid.mean(["lat", "lon"]).values.tolist() == [1, 0]


def test_a_range_is_no_point_map(tmp_path):
    with pytest.raises(ps.InputError, match=r"a\.npy has 1 channel.*leave the encoding out"):
        read(tmp_path, "a.npy", npy(DEPTH), encoding="points")


def moge(codes, **text):
    info = PngInfo()
    for name, value in text.items():
        info.add_text(name, str(value))
    picture = Image.fromarray(np.tile(np.array(codes, "u2"), (2, 1)))
    return written(lambda file: picture.save(file, "PNG", pnginfo=info))


def test_logarithmic_steps_need_no_flag(tmp_path):
    files = {"a.png": moge([0, 1, 65534, 65535], near=0.5, far=8)}
    put(tmp_path, files | {"b.png": moge([1, 20000, 65534, 0], near=100, far=900, unit=0.01)})
    found = ps.read_panoramas(tmp_path).isel(lat=0)
    expected = [[np.nan, 0.5, 8, np.inf], [1, 9 ** (19999 / 65533), 9, np.nan]]
    np.testing.assert_allclose(found.value, expected, rtol=1e-14)
    assert (found.valid == np.isfinite(expected)).all()


@pytest.mark.parametrize("reading", [{"scale": 0.001}, {"encoding": "structured3d"}])
def test_logarithmic_steps_are_never_scaled(tmp_path, reading):
    put(tmp_path, {f"{name}.png": moge([1, 2, 3, 4]) for name in "abcd"})
    put(tmp_path, {"e.png": moge([1, 2, 3, 4], near=1, far=2)})
    with pytest.raises(ps.InputError, match=r"e\.png has near and far.*Leave that out"):
        ps.read_panoramas(tmp_path, **reading).compute()


@pytest.mark.parametrize("near", [0, 9, "nan", "close"])
def test_steps_need_bounds(tmp_path, near):
    with pytest.raises(ps.InputError, match=r"a\.png .*(no logarithmic steps|damaged)"):
        read(tmp_path, "a.png", moge([1, 2, 3, 4], near=near, far=2))


PASSES = {
    "Combined": planes("ViewLayer.Combined.", "RGB", COLORS) | {"ViewLayer.Combined.A": DEPTH},
    "Depth": {"ViewLayer.Depth.Z": DEPTH},
    "Mist": {"ViewLayer.Mist.Z": DEPTH / 2},
    "Normal": planes("ViewLayer.Normal.", "XYZ", POINTS),
}
ONE_PART = exr(**{name: plane for own in PASSES.values() for name, plane in own.items()})
PARTS = written(OpenEXR.File([OpenEXR.Part({}, dict(x), name) for name, x in PASSES.items()]).write)


@pytest.mark.parametrize("content", [ONE_PART, PARTS], ids=["Blender 4", "Blender 5"])
def test_each_kind_finds_its_layer(tmp_path, content):
    for reading, expected in [
        ({}, DEPTH),
        ({"kind": "image"}, COLORS),
        ({"kind": "normal"}, POINTS),
        ({"key": "mist"}, DEPTH / 2),
        ({"key": "ViewLayer.Normal", "kind": "image"}, POINTS),
        ({"key": "ViewLayer.Normal.Y"}, POINTS[..., 1]),
    ]:
        assert np.array_equal(read(tmp_path, "a.exr", content, **reading).value[0], expected)
    with pytest.raises(ps.InputError, match=r"has the layers .*ViewLayer\.Mist.*'Fog'"):
        read(tmp_path, "a.exr", content, key="Fog")
    with pytest.raises(ps.InputError, match=r"a\.exr is .*cut"):
        read(tmp_path, "a.exr", content[:-50], kind="normal")


def test_colours_and_depth_share_a_file(tmp_path):
    content = exr(**planes("", "RGB", COLORS), A=DEPTH * 0, Z=DEPTH)
    assert np.array_equal(read(tmp_path, "a.exr", content).value[0], DEPTH)
    assert np.array_equal(read(tmp_path, "a.exr", content, kind="image").value[0], COLORS)


def test_two_view_layers_need_a_key(tmp_path):
    content = exr(**{"Room.Depth.Z": DEPTH, "Props.Depth.Z": DEPTH * 2})
    with pytest.raises(ps.InputError, match=r"Props\.Depth.*Room\.Depth.*key"):
        read(tmp_path, "a.exr", content)
    assert np.array_equal(read(tmp_path, "a.exr", content, key="Room.Depth").value[0], DEPTH)


def select(folder, name, text):
    put(folder, {f"in/{label}.npy": npy(DEPTH) for label in ("h_a", "h_b", "h_c")})
    (folder / name).write_text(text)
    return ps.read_panoramas(folder / "in", samples=folder / name)["sample"].values.tolist()


@pytest.mark.parametrize(
    "entry",
    [
        '"h_?"',
        '["rgb/?.jpg", "depth/h_?.png"]',
        '{"viewpoint_id": "?", "scan_id": "h", "split": "test"}',
        '{"scene": "h", "panorama": {"img": "?.jpg", "depth": "x/h_?.png"}}',
    ],
)
def test_a_split_may_be_json(tmp_path, entry):
    text = f"[{entry.replace('?', 'c')}, {entry.replace('?', 'a')}]"
    assert select(tmp_path, "s.JSON", text) == ["h_c", "h_a"]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"train": ["h_a"], "test": ["h_b"]}, "has the keys 'train', 'test'"),
        ([], "no list of samples"),
        (["h_a", {"pose": [1]}], "Entry 2 .* names no sample"),
        (["h_a", "h_a"], "Entries 1 and 2"),
        ([{"scan_id": "h", "viewpoint_id": x} for x in "az"], "lacks 1 of the 2 .*h/z"),
    ],
)
def test_a_faulty_json_split_is_refused(tmp_path, listed, message):
    with pytest.raises(ps.InputError, match=message):
        select(tmp_path, "s.json", json.dumps(listed))


@pytest.mark.parametrize(
    "text",
    [
        "sep=,\nh_c\nh_a",
        "sep=|\nrgb|depth\nc.jpg|h_c.png\na.jpg|h_a.png",
        "Test split of 01/02/2026\n\nname\nh_c\nh_a",
        "sep=;\nTest split;\nrgb;depth\nc.jpg;h_c.png\na.jpg;h_a.png",
    ],
)
def test_a_split_may_come_from_a_spreadsheet(tmp_path, text):
    assert select(tmp_path, "s.csv", text) == ["h_c", "h_a"]


def test_the_recipe_for_cube_faces_gives_a_rooms_range():
    page = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
    exec(re.search(r"From cube faces.*?```python\n(.*?)```", page, re.DOTALL)[1], recipe := {})

    def cast(right, up, ahead):
        """How many times a ray fits into a box around the camera."""
        rays = np.stack(np.broadcast_arrays(right, up, ahead), -1)
        return (np.where(rays > 0, [3, 1.2, 2.5], [-2, -1.5, -4]) / rays).min(-1)

    across = np.linspace(-1, 1, 257)[1::2]
    u, v = np.meshgrid(across, -across)
    faces = {"front": cast(u, v, 1), "right": cast(1, v, -u), "back": cast(-u, v, -1)}
    faces |= {"left": cast(-1, v, u), "up": cast(u, 1, -v), "down": cast(u, -1, v)}
    grid = ps.erp(np.ones((64, 128)))
    lon, lat = np.radians(np.meshgrid(grid.lon, grid.lat))
    truth = cast(np.cos(lat) * np.sin(lon), np.sin(lat), np.cos(lat) * np.cos(lon))
    error = abs(recipe["cube_to_range"](faces, 64) / truth - 1)
    assert np.quantile(error, 0.95) < 1e-12  # all but the edges of the room and of the faces
    assert error.max() < 0.01
    holed = recipe["cube_to_range"](faces | {"up": 0 * u}, 64)
    assert np.isnan(holed[:16]).all()
    assert np.isfinite(holed[20:]).all()
