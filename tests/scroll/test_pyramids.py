"""A sheet is found where an OME-Zarr pyramid says that it lies, and nowhere else."""

import numpy as np
import pytest
import zarr

import panorai_scroliq as ps
from panorai_scroliq.scroll.checks.volumes import open_volume

from .surface_cases import read

OPTIONS = {"threshold": 128, "tolerance": 1}
CENTRE = np.array([32.0, 48, 64])
"""Where three sheets meet, one across each of z, y and x."""
FINE, HALF, QUARTER = (81, 97, 113), (41, 49, 57), (20, 24, 28)


def steps(scale=None, translation=None):
    given = {"scale": scale, "translation": translation}
    return [
        {"type": kind, kind: list(values) if np.ndim(values) else [values] * 3}
        for kind, values in given.items()
        if values is not None
    ]


def write(path, levels, truth=(1, 0), axes="zyx", unit=None, whole=None, zarr_format=2):
    """Write levels as {path: (shape, stated scale, translation)}. The last holds the sheets."""
    datasets = [
        {"path": name, "coordinateTransformations": steps(*stated)}
        for name, (_, *stated) in levels.items()
    ]
    multiscale = {
        "axes": [{"name": axis} | ({"unit": unit} if unit else {}) for axis in axes],
        "datasets": datasets,
    } | ({"coordinateTransformations": whole} if whole else {})
    attrs = {"multiscales": [multiscale]}
    attrs = {"ome": attrs | {"version": "0.5"}} if zarr_format == 3 else attrs
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=attrs, overwrite=True)
    for name, (shape, *_) in levels.items():
        array = group.create_array(name, shape=shape, chunks=(32,) * len(shape), dtype="u1")
    values = np.zeros(array.shape, "u1")
    for axis, index in zip("zyx", (CENTRE - truth[1]) / truth[0], strict=True):
        np.moveaxis(values, axes.index(axis), 0)[round(index)] = 255
    array[:] = values
    return path


def triangles(folder, shift=0):
    """A triangle on each sheet, clear of the others."""
    corners = np.array([[shift, -16, -16], [shift, -12, -16], [shift, -16, -12]])
    zyx = np.vstack([CENTRE + np.roll(corners, axis, axis=1) for axis in range(3)])
    lines = [f"v {x} {y} {z}" for z, y, x in zyx] + ["f 1 2 3", "f 4 5 6", "f 7 8 9"]
    (path := folder / f"{shift}.obj").write_text("\n".join(lines))
    return read(path)


def two(shape, scale, translation=None, first=1):
    return {"0": (FINE, first), "1": (shape, scale, translation)}


MICRONS = {"unit": "micrometer"}
RESIZED = np.array([1, 97 / 48, 113 / 56])
CASES = {  # the levels, the last one's true scale and origin, the metadata and the options
    "halved": (two(HALF, 2), (2, 0), {}, {}),
    "rounded down": (two((40, 48, 56), 2), (2, 0), {}, {}),
    "y and x alone": (two((81, 49, 57), (1, 2, 2)), ((1, 2, 2), 0), {"zarr_format": 3}, {}),
    "as ome-zarr-py writes": (
        {"s0": (FINE, 1, 0), "s1": ((81, 48, 56), RESIZED, (RESIZED - 1) / 2)},
        (RESIZED, (RESIZED - 1) / 2),
        {"zarr_format": 3},
        {},
    ),
    "a factor of 4": (two(QUARTER, 4), (4, 0), {}, {}),
    "translated": (two(HALF, 2, (8, -6, 20)), (2, (8, -6, 20)), {}, {}),
    "of the multiscale": (two(HALF, 2, 3), (4, 8), {"whole": steps(2, 2)}, {}),
    "starts coarse": ({"0": (QUARTER, 4)}, (4, 0), {}, {"volume_level": 0}),
    "starts at 2": ({"2": (QUARTER, 4)}, (4, 0), {"unit": "pixel"}, {"volume_level": 2}),
    "starts at 2 in microns": ({"2": (QUARTER, 31.64)}, (4, 0), MICRONS, {"volume_level": 2}),
    "stale and reversed": (two((81, 48, 57), (2, 2, 1)), ((1, 2, 2), 0), {}, {}),
    "stale and centred": (two(QUARTER, 2, 0.5), (4, 1.5), {}, {}),
    "all ones": (two((27, 33, 38), 1), (3, 0), {}, {}),
    "no scales": (two(QUARTER, None, first=None), (4, 0), {}, {}),
    "microns": (two(HALF, 15.82, 79.1, first=7.91), (2, 10), MICRONS, {}),
    "whole microns": (two(HALF, 16, first=8), (2, 0), MICRONS, {}),
    "microns without a unit": (two(HALF, 15.82, first=7.91), (2, 0), {}, {}),
    "declared": (two(HALF, 9.6, 19.2, first=4.8), (4, 8), MICRONS, {"volume_scale": 2}),
    "declared by axis": (two(HALF, 2), ((2, 4, 4), 0), {}, {"volume_scale": (1, 2, 2)}),
    "x, z, y": (
        {"0": ((113, 81, 97), 1), "1": ((28, 81, 49), (4, 1, 2), (8, 0, 4))},
        ((1, 2, 4), (0, 4, 8)),
        {"axes": "xzy"},
        {},
    ),
    "t and c": (
        {"0": ((1, 1, *FINE), [1] * 5), "1": ((1, 1, 81, 49, 57), (1, 1, 1, 2, 2))},
        ((1, 2, 2), 0),
        {"axes": "tczyx", "zarr_format": 3},
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.thorough
def test_a_sheet_is_where_the_pyramid_says(tmp_path, case):
    levels, truth, metadata, options = CASES[case]
    path = write(tmp_path / "v.zarr", levels, truth, **metadata)
    options = {"volume_level": 1} | options
    declared = np.full(3, options["volume_scale"]).tolist() if "volume_scale" in options else None
    for source in path, path / list(levels)[-1], zarr.open(path):
        volume = open_volume(source, options["volume_level"], declared)
        np.testing.assert_allclose(volume.scale, np.full(3, truth[0]))
        np.testing.assert_allclose(volume.origin, np.full(3, truth[1]))
    for shift in 0, 8:
        found = ps.volume_support(triangles(tmp_path, shift), path, **OPTIONS, **options).compute()
        assert (found.supported_share, found.coverage) == (shift == 0, 1)


def test_the_tolerance_is_in_base_voxels_along_a_slanted_normal(tmp_path):
    path = write(tmp_path / "v.zarr", two((81, 24, 28), (1, 4, 4)), (4, 0))
    z, y, _ = np.indices((81, 24, 28))
    zarr.open(path / "1")[:] = z + 4 * y  # which is 60 on the triangle, and rises by √2 a voxel
    (tmp_path / "a.obj").write_text("v 9 30 30\nv 20 30 30\nv 9 40 20\nf 1 2 3")
    for threshold, share in (60 + 6 * 2**0.5 - 0.01, 1), (60 + 6 * 2**0.5 + 0.01, 0):
        options = {"threshold": threshold, "tolerance": 6, "volume_level": 1}
        assert ps.volume_support(read(tmp_path / "a.obj"), path, **options).supported_share == share


def test_a_level_that_is_padded_to_whole_chunks_keeps_its_scale(tmp_path):
    path = write(tmp_path / "v.zarr", {"0": ((100,) * 3, 1), "1": ((64,) * 3, 2)}, (2, 0))
    assert open_volume(path, 1).scale == (2, 2, 2)


@pytest.mark.parametrize(
    ("levels", "metadata", "cause"),
    [
        (two((60, 70, 80), 2), {}, "fits neither.*Use level 0"),
        (two(HALF, (2, 2)), {}, "a number for every axis"),
        (two(HALF, 0), {}, "positive scale"),
        (two(HALF, 2), {"whole": [{"type": "affine", "affine": [1, 1, 1]}]}, "affine.*resample"),
        (two(HALF, 2), {"whole": [{"type": "translation", "path": "t"}]}, "a number for every"),
        (two(HALF, 0.002, first=0.001), {"unit": "pixel"}, "--volume-scale"),
        ({"1": ((2, *HALF), [1] * 4)}, {"axes": "czyx"}, "Save one channel"),
        ({"2": (HALF, 4), "3": (HALF, 8)}, {}, "no level 1, only .?2"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, levels, metadata, cause):
    path = write(tmp_path / "v.zarr", levels, (4, 0), **metadata)
    with pytest.raises(ps.InputError, match=cause):
        ps.volume_support(triangles(tmp_path), path, volume_level=1, **OPTIONS)


def test_the_cut_shows_the_sheets_where_they_lie(tmp_path):
    levels, truth, metadata, _ = CASES["x, z, y"]
    path, surface = write(tmp_path / "v.zarr", levels, truth, **metadata), triangles(tmp_path)
    (image,) = ps.plot.cut(surface, 18, volume=path, volume_level=1).images
    (left, right, bottom, top), pixels = image.get_extent(), image.get_array()
    row, column = pixels.min(axis=1).argmax(), pixels.min(axis=0).argmax()
    assert top + (row + 0.5) * (bottom - top) / pixels.shape[0] == CENTRE[1]
    assert left + (column + 0.5) * (right - left) / pixels.shape[1] == CENTRE[2]


def test_runs_compare_only_if_the_volume_lay_in_the_same_place(tmp_path, command):
    triangles(tmp_path)
    flags = ["--surface", tmp_path / "0.obj", "--level", 0, "--volume", tmp_path / "v.zarr"]
    flags += ["--threshold", 128, "--tolerance", 1, "--volume-level", 1, "--volume-scale", 1]
    stated = {"plain": (2, 0, 1), "microns": (15.82, 0, 7.91), "moved": (2, 0.25, 1)}
    for model, scales in stated.items():
        write(tmp_path / "v.zarr", two(HALF, *scales), (2, 0))
        ran = command("scroll", "support", *flags, "--archive", tmp_path / "runs", "--model", model)
        assert ran.code == 0
    assert command("compare", tmp_path / "runs", "plain", "microns").code == 0
    refused = command("compare", tmp_path / "runs", "plain", "moved")
    assert (refused.code, "reference" in refused.err) == (2, True)
