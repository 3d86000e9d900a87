import contextlib
import io
import json
import pickle
import warnings

import fsspec
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz
from panorai_scroliq.mesh.files.tifxyz import decode_tifxyz

from ...scroll.surface_cases import errors, flat, read, written

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["z_direction_is_top_to_bottom", "a"]), inner)
    ),
    max_leaves=5,
)


def tiff(array, **options):
    tifffile.imwrite(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def files(grid=None, **options):
    grid = flat() if grid is None else grid
    axes = {f"{a}.tif": tiff(grid[..., i].astype("f4"), **options) for i, a in enumerate("xyz")}
    return {"meta.json": b'{"format": "tifxyz"}', **axes}


def valid(contents, rule="tifxyz"):
    return (~np.isnan(decode_tifxyz(contents, "mesh", rule).xyz[..., 0])).tolist()


def test_bbox_and_scale_are_never_used(tmp_path):
    meta = {"scale": [0.05, 0.05], "bbox": [[50, 900, 900], [50, 920, 920]], "area": np.nan}
    assert errors(written(tmp_path, flat(), **meta), [110, 110, 53]) == 3


def test_a_column_of_minus_one_is_no_surface(tmp_path):
    surface = written(tmp_path, np.concatenate([flat(), np.full((2, 1, 3), -1)], axis=1))
    expected = [3, np.linalg.norm([101, 101, 51])]
    np.testing.assert_allclose(errors(surface, [[110, 110, 53], [-1, -1, -1]]), expected)


def test_a_level_scales_the_coordinates(tmp_path):
    assert errors(written(tmp_path, flat(), level=2), [440, 440, 212]) == 12


def test_one_zero_in_a_fine_mask_leaves_no_quad(tmp_path):
    write_tifxyz(tmp_path, flat())
    mask = np.full((4, 4), 255, np.uint8)
    mask[1, 2] = 0
    tifffile.imwrite(tmp_path / "mask.tif", mask, photometric="minisblack")
    with pytest.raises(ps.InputError, match="no valid quad"):
        read(tmp_path)


def test_a_quad_is_cut_from_bottom_left_to_top_right(tmp_path):
    grid = flat()
    grid[0, 0, 2] = 60  # the other diagonal would lift the centre to 55
    assert errors(written(tmp_path, grid), [110, 110, 50]) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "rowsperstrip": 3},
        {"compression": "zlib", "tile": (16, 16), "predictor": True},
        {"byteorder": ">", "bigtiff": True},
    ],
)
def test_every_layout_gives_one_grid(options):
    grid = flat(5, np.arange(20), np.arange(35))
    assert (decode_tifxyz(files(grid, **options), "mesh", "tifxyz").xyz == grid).all()


def test_the_first_page_and_channel_of_a_mask_count():
    first = np.array([[255, 0], [255, 255]], np.uint8)
    layers = np.stack([first, 0 * first, 0 * first])
    for mask in (
        tiff(layers, photometric="minisblack"),
        tiff(layers, photometric="rgb", planarconfig="separate"),
        tiff(layers.transpose(1, 2, 0), photometric="rgb"),
        tiff(first > 0, photometric="minisblack"),
        tiff(np.kron(first, np.ones((5, 5), np.uint8))),
    ):
        for rule in "tifxyz", "vc3d":
            assert valid(files() | {"mask.tif": mask}, rule) == [[True, False], [True, True]]


def test_the_rules_of_validity():
    grid = np.array([[[-1, -1, -1], [-1, -1, 5], [3, 3, 0], [np.inf, 1, 1], [4, 4, 4]]])
    contents = files(grid) | {"mask.tif": tiff(np.array([[255] * 4 + [128]], np.uint8))}
    assert valid(contents) == [[False, True, False, False, False]]
    assert valid(contents, "spiral") == [[False, True, True, False, True]]
    assert valid(contents, "vc3d") == [[False, True, False, False, False]]


def test_the_rule_decides_which_quads_count(tmp_path):
    grid = flat(xs=(100, 120, 140))
    grid[:, 2, 2] = 0
    write_tifxyz(tmp_path / "edge", grid)
    for rule, triangles in ("spiral", 4), ("tifxyz", 2), ("vc3d", 2):
        assert read(tmp_path, validity=rule).triangles == triangles


def test_only_a_surface_that_the_rule_changes_has_another_hash(tmp_path):
    def hashes():
        return [read(tmp_path, validity=rule).sha256 for rule in ("tifxyz", "spiral")]

    write_tifxyz(tmp_path, grid := flat(xs=(100, 120, 140)))
    assert len(set(hashes())) == 1
    grid[0, 2] = 0
    write_tifxyz(tmp_path, grid)
    assert len(set(hashes())) == 2


def test_vc3d_skips_a_mask_that_does_not_fit(tmp_path):
    write_tifxyz(tmp_path, flat())
    tifffile.imwrite(tmp_path / "mask.tif", np.zeros((5, 2), np.uint8))
    assert read(tmp_path, validity="vc3d").triangles == 2


def _claiming_a_huge_size():
    stream = io.BytesIO(files()["x.tif"])
    with tifffile.TiffFile(stream) as opened:
        for tag in "ImageWidth", "ImageLength":
            opened.pages.first.tags[tag].overwrite(1_000_000)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mask.tif", tiff(np.ones((5, 2), np.uint8)), "no whole multiple"),
        ("mask.tif", tiff(np.ones((1, 1), np.uint8)), "no whole multiple"),
        ("y.tif", tiff(np.ones((2, 5), "f4")), "different sizes"),
        ("y.tif", tiff(np.ones((2, 2, 3), np.uint8), photometric="rgb"), "3 channels"),
        ("z.tif", files()["z.tif"][:-4], "z.tif.*data is missing"),
        ("x.tif", _claiming_a_huge_size(), "x.tif.*limit"),
        ("x.tif", b"not a picture", "x.tif cannot be read"),
        ("meta.json", b'{"format": "obj"}', "does not say"),
        ("meta.json", b"[" * 100_000, "nested too deeply"),
        ("meta.json", None, "has no meta.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_folder_is_refused(name, content, message):
    contents = {k: v for k, v in (files() | {name: content}).items() if v}
    with pytest.raises(ps.InputError, match=message):
        decode_tifxyz(contents, "mesh", "tifxyz")


@pytest.mark.parametrize(
    "wrong",
    [{"level": -1}, {"level": 1.0}, {"level": None}, {"volume_root": " "}, {"validity": "x"}],
)
def test_faulty_declarations_are_refused(tmp_path, wrong):
    write_tifxyz(tmp_path, flat())
    with pytest.raises(ps.ScroliqError, match=next(iter(wrong))):
        ps.read_surface(tmp_path, **{"volume_root": "scan", "level": 0} | wrong)


def test_a_mesh_that_changes_after_reading_is_refused(tmp_path):
    surface = pickle.loads(pickle.dumps(written(tmp_path, flat())))
    assert errors(surface, [110, 110, 53]) == 3
    changed = written(tmp_path, flat(z=51))
    assert changed.sha256 != surface.sha256
    with pytest.raises(ps.InputError, match="has changed"):
        errors(surface, [110, 110, 53])


def test_a_url_reads_like_a_folder(tmp_path):
    local = written(tmp_path / "patch", flat())
    memory = fsspec.filesystem("memory")
    memory.put(str(tmp_path / "patch"), "/tifxyz-test/patch", recursive=True)
    remote = read("memory://tifxyz-test")
    assert (remote.names, remote.sha256) == (["patch"], local.sha256)
    assert errors(remote, [110, 110, 53]) == 3
    memory.rm("/tifxyz-test", recursive=True)


@given(
    st.fixed_dictionaries(
        {}, optional={"format": st.just("tifxyz") | JSON, "grid_orientation": JSON}
    )
    | JSON
)
def test_any_metadata_gives_the_grid_or_our_error(meta):
    with contextlib.suppress(ps.InputError):
        grid = decode_tifxyz(files() | {"meta.json": json.dumps(meta).encode()}, "mesh", "tifxyz")
        assert (grid.xyz == flat()).all()


@settings(max_examples=200)
@given(
    st.sampled_from(["x.tif", "mask.tif"]),
    st.dictionaries(st.integers(0, 250), st.integers(0, 255), max_size=3),
)
def test_a_damaged_tiff_gives_a_grid_or_our_error(name, damage):
    content = bytearray(files()["x.tif"])
    for position, value in damage.items():
        content[position] = value
    with contextlib.suppress(ps.InputError), warnings.catch_warnings(action="ignore"):
        assert decode_tifxyz(files() | {name: bytes(content)}, "mesh", "tifxyz").xyz.shape == (
            2,
            2,
            3,
        )
