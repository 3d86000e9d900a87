"""Volumes that are damaged, or only begun, get an error and no verdict."""

import json
import shutil

import numpy as np
import pytest
import zarr

import panorai_scroliq as ps

from .surface_cases import read

OPTIONS = {"threshold": 100, "tolerance": 1}


@pytest.fixture(params=[2, 3])
def pyramid(request, tmp_path):
    """Levels 0 and 1 with a sheet at z = 4, and beside them a surface on it."""
    (tmp_path / "flat.obj").write_text("v 1 1 4\nv 8 1 4\nv 1 8 4\nf 1 2 3")
    levels = {"multiscales": [{"datasets": [{"path": "0"}, {"path": "1"}]}]}
    group = zarr.create_group(tmp_path / "v.zarr", zarr_format=request.param, attributes=levels)
    for level in 0, 1:
        array = group.create_array(
            str(level), shape=(40 >> level,) * 3, chunks=(10,) * 3, dtype="u1"
        )
        array[4 >> level] = 255
    return tmp_path / "v.zarr"


def metadata(level):
    return level / ("zarr.json" if (level / "zarr.json").exists() else ".zarray")


def edit(level, **changes):
    stored = json.loads(metadata(level).read_text())
    if "chunk_grid" in stored and "chunks" in changes:
        stored["chunk_grid"]["configuration"]["chunk_shape"] = changes.pop("chunks")
    metadata(level).write_text(json.dumps(stored | changes))


def without_chunks(level):
    stored, file = metadata(level).read_text(), metadata(level)
    shutil.rmtree(level)
    level.mkdir()
    file.write_text(stored)


def above_the_group(level):
    file = level.parent / ("zarr.json" if metadata(level).name == "zarr.json" else ".zattrs")
    file.write_text(file.read_text().replace('"0"', '"../x"'))


FAULTS = {
    "cut": (lambda level: metadata(level).write_text('{"shape": [4'), "cannot be opened"),
    "no object": (lambda level: metadata(level).write_text("[]"), "cannot be opened|no level"),
    "above": (above_the_group, "cannot be opened"),
    "huge": (lambda level: edit(level, shape=[10**18] * 3), "no scan has"),
    "long": (lambda level: edit(level, shape=[10**18, 40, 40]), "no scan has"),
    "chunks of 0": (lambda level: edit(level, chunks=[0, 0, 0]), "no scan has|cannot be opened"),
    "huge chunks": (lambda level: edit(level, chunks=[2**32] * 3), "over 1 GB"),
    "no chunk": (without_chunks, "no chunk"),
    "filled": (lambda level: (without_chunks(level), edit(level, fill_value=255)), "no chunk"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_volume_gets_no_verdict(pyramid, command, fault):
    damage, cause = FAULTS[fault]
    damage(pyramid / "0")
    surface = pyramid.parent / "flat.obj"
    for volume in [pyramid] if fault == "above" else [pyramid, pyramid / "0"]:
        with pytest.raises(ps.ScroliqError, match=rf"v\.zarr.*({cause})"):
            ps.volume_support(read(surface), volume, **OPTIONS).compute()
    flags = ["--level", "0", "--threshold", "100", "--tolerance", "1"]
    ran = command("scroll", "support", "--surface", surface, "--volume", pyramid, *flags)
    assert (ran.code, ran.out, "v.zarr" in ran.err) == (2, "", True)


def test_only_the_level_that_is_scored_needs_chunks(pyramid):
    surface = read(pyramid.parent / "flat.obj")
    how = {"protocol_id": "p", "reference": str(pyramid), "volume_level": 1, **OPTIONS}
    without_chunks(pyramid / "0")
    protocol = ps.freeze_protocol("support", **how)
    assert ps.evaluate(protocol, surface, str(pyramid)).supported_share == 1
    without_chunks(pyramid / "1")
    with pytest.raises(ps.StoreError, match="no chunk"):
        ps.freeze_protocol("support", **how)


@pytest.mark.parametrize("shards", [None, (20, 20, 20)])
def test_a_surface_in_an_empty_part_of_a_volume_is_scored(pyramid, shards):
    surface = read(pyramid.parent / "flat.obj")
    volume = zarr.create_array({}, shape=(40,) * 3, chunks=(10,) * 3, shards=shards, dtype="u1")
    with pytest.raises(ps.StoreError, match="no chunk"):
        ps.volume_support(surface, volume, **OPTIONS).compute()
    volume[39, 39, 39] = 1
    for values in volume, np.zeros((40,) * 3):
        assert ps.volume_support(surface, values, **OPTIONS).supported_share == 0
