import errno
import json
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier, Event

import dask
import dask.array
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from zarr.buffer import cpu

import panorai_scroliq as ps
from panorai_scroliq.core.arrays import safe_text
from panorai_scroliq.io.store import datasets
from panorai_scroliq.io.store.arrays import StoredArray
from panorai_scroliq.io.store.folder import Folder, is_store

TEXT = ["", " a ", "ü\n日本", "=1+1", "nul\0inside", "0", "nan"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(datasets, "ROWS_PER_CHUNK", 4)
    monkeypatch.setattr(datasets, "PIXELS_PER_CHUNK", 16)


def assorted():
    variables = {
        "xyz": (("target", "axis"), np.arange(21.0).reshape(7, 3), {"units": "voxel"}),
        "special": ("target", [np.nan, np.inf, -np.inf, -0.0, 0.0, 5e-324, 1.0]),
        "id": ("target", np.array(TEXT, "T")),
        "reason": ("target", np.array(TEXT, object)),
        "status": ("target", np.array(["ok"] * 6 + ["missing"])),
        "all_false": ("target", np.zeros(7, bool)),
        "large": ("target", np.full(7, 2**64 - 1, np.uint64)),
        "scalar": ((), 2.5),
        "nothing": ("none", np.zeros(0)),
    }
    coords = {
        "axis": ["x", "y", "z"],
        "collection": ("target", np.array(TEXT, "T")),
        "when": ("axis", pd.date_range("2020-01-01", periods=3, unit="ns")),
        "model": "net",
    }
    attrs = {"none": None, "list": [1, 2.0, "é"], "dict": {"a": {"b": []}}, "yes": True}
    return xr.Dataset(variables, coords, attrs)


@pytest.mark.parametrize("dtype", ["?", "u1", "<i8", "<f2", "<c8", "<M8[ns]", "<m8[2s]", "T"])
@pytest.mark.parametrize("shape", [[], [3, 2]])
def test_zarr_takes_an_arrays_metadata_as_it_is(dtype, shape):
    dims = ["x", "é"][: len(shape)]
    array = StoredArray(None, "", "a", dims, shape, shape, dtype, {"units": "°"}, False)
    opened = zarr.open_array({"zarr.json": cpu.Buffer.from_bytes(array.metadata())})
    assert (opened.dtype, list(opened.shape)) == (np.dtype(dtype), shape)
    assert (opened.metadata.dimension_names or (), dict(opened.attrs)) == (tuple(dims), array.attrs)


@pytest.fixture
def store(tmp_path):
    ps.write_store(assorted(), tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


@pytest.mark.parametrize("chunks", [None, 3, -1])
def test_everything_comes_back_as_it_was(tmp_path, chunks):
    dataset = assorted()
    ps.write_store(dataset if chunks is None else dataset.chunk(target=chunks), tmp_path / "a")
    back = ps.open_store(tmp_path / "a").compute()
    xr.testing.assert_identical(back, dataset)
    assert list(back.dtypes.items()) == [(n, safe_text(v).dtype) for n, v in dataset.items()]
    assert np.signbit(back.special[3])


def test_plain_xarray_reads_it(store):
    xr.testing.assert_equal(xr.open_zarr(store, consolidated=False).compute(), assorted())


def test_opening_reads_nothing_along_the_targets(store, no_compute):
    for name in ("id", "xyz", "collection"):
        shutil.rmtree(store / name / "c")
    with no_compute():
        assert ps.open_store(store).id.dtype == safe_text(np.empty(0, "T")).dtype


def test_byte_order_and_memory_order_do_not_matter(tmp_path, rng):
    values = np.asfortranarray(rng.random((3, 4)).astype(">f4"))
    ps.write_store(xr.Dataset({"v": (("a", "b"), values)}), tmp_path / "a")
    np.testing.assert_array_equal(ps.open_store(tmp_path / "a").v, values)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a" / "v")[:], values)


def test_large_panoramas_are_cut_into_full_width_bands(tmp_path, rng):
    dataset = xr.Dataset({"value": (("sample", "lat", "lon"), rng.random((2, 5, 8)))})
    ps.write_store(dataset.chunk(lon=3), tmp_path / "a")
    back = ps.open_store(tmp_path / "a")
    assert back.value.chunks == ((1, 1), (2, 2, 1), (8,))
    xr.testing.assert_identical(back, dataset)


def test_inherited_encoding_does_not_repack_values(tmp_path):
    dataset = xr.Dataset({"v": ("x", [0.0, 0.123456])})
    dataset.v.encoding = {"dtype": "int16", "scale_factor": 0.1, "_FillValue": 0}
    ps.write_store(dataset, tmp_path / "a")
    assert ps.open_store(tmp_path / "a").v.values.tolist() == [0.0, 0.123456]


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    path.write_bytes(content)


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(4)),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "flipped": lambda path: flip(path, 170),
    "replaced": lambda path: shutil.copy(path.parents[2] / "scalar" / "c", path),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("key", ["special/c/1", "all_false/c/0", "id/c/1"])
def test_a_damaged_chunk_is_an_error_that_names_it(store, key, damage):
    DAMAGE[damage](store / key)
    with pytest.raises(ps.StoreError, match=f"{key} of .*a.zarr"):
        ps.open_store(store).compute()


def test_no_flipped_bit_in_any_file_changes_the_data_unseen(store, rng):
    files = sorted(path for path in store.rglob("*") if path.is_file())
    caught = 0
    for path in files * 2:
        whole = path.read_bytes()
        flip(path, int(rng.integers(8 * len(whole))))
        try:
            back = ps.open_store(store).compute(scheduler="synchronous")
        except ps.StoreError:
            caught += 1
        else:  # a flip that leaves the meaning of the JSON as it was
            xr.testing.assert_identical(back, assorted())
        path.write_bytes(whole)
    assert caught >= 2 * len(files) - 4


def test_any_metadata_gives_a_dataset_or_our_error(store):
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
    keys = st.sampled_from(["attributes", "arrays", "panorai_scroliq_sha256", "node_type"])
    documents = st.recursive(leaves, lambda s: st.lists(s) | st.dictionaries(keys, s), max_leaves=6)
    contents = st.binary() | documents.map(lambda d: json.dumps(d).encode()) | st.just(b"[" * 10**5)

    @given(st.sampled_from(["", "_manifest", "xyz"]), contents)
    def check(folder, content):
        path = store / folder / "zarr.json"
        whole = path.read_bytes()
        path.write_bytes(content)
        try:
            with pytest.raises(ps.StoreError):
                ps.open_store(store)
        finally:
            path.write_bytes(whole)

    check()


def test_a_missing_array_is_named(store):
    shutil.rmtree(store / "all_false")
    with pytest.raises(ps.StoreError, match=r"'all_false' of .* is missing"):
        ps.open_store(store)


def test_an_unfinished_store_is_refused(store):
    (store / "zarr.json").unlink()
    assert is_store(store)
    with pytest.raises(ps.StoreError, match="unfinished"):
        ps.open_store(store)
    with pytest.raises(ps.StoreError, match="unfinished"):
        ps.write_store(assorted(), store)


def test_edited_attrs_and_a_newer_format_are_refused(store):
    attrs = zarr.open_group(store).attrs
    attrs["yes"] = False
    with pytest.raises(ps.StoreError, match="edited"):
        ps.open_store(store)
    attrs["panorai_scroliq_format"] = 2
    with pytest.raises(ps.StoreError, match=r"version 2.*newer"):
        ps.open_store(store)


def test_nothing_is_overwritten(store, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    for taken in (store, tmp_path / "notes", tmp_path / "notes" / "mine.txt"):
        with pytest.raises(ps.StoreError, match="exists"):
            ps.write_store(xr.Dataset({"v": 1}), taken)
    assert (tmp_path / "notes" / "mine.txt").read_text() == "mine"
    xr.testing.assert_identical(ps.open_store(store), assorted())


def test_of_several_writers_to_one_place_one_wins_whole(tmp_path):
    def write(value):
        try:
            ps.write_store(xr.Dataset({"v": ("x", np.full(40, value))}), tmp_path / "a")
        except ps.StoreError:
            return []
        return [value]

    with ThreadPoolExecutor(4) as threads:
        (winner,) = [value for won in threads.map(write, range(4)) for value in won]
    assert (ps.open_store(tmp_path / "a").v == winner).all()


def test_a_failed_write_leaves_nothing_though_a_task_outlives_it(tmp_path):
    both_began, failed = Barrier(2), Event()

    def fail_or_linger(block):
        both_began.wait(30)
        if block[0] == 0:
            raise ps.InputError("a bad block")
        failed.wait(30)
        return block

    values = da.arange(8, chunks=4).map_blocks(fail_or_linger, meta=np.zeros(0, int))
    with ThreadPoolExecutor(2) as threads, dask.config.set(scheduler="threads", pool=threads):
        with pytest.raises(ps.InputError, match="a bad block"):
            ps.write_store(xr.Dataset({"v": ("x", values)}), tmp_path / "a")
        assert not (tmp_path / "a").exists()
        failed.set()
    assert not (tmp_path / "a").exists()


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    write, room = Path.write_bytes, iter(range(5))

    def until_full(path, content):
        if next(room, None) is None:
            write(path, content[:3])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(ps.StoreError, match="No space left"):
        ps.write_store(assorted(), tmp_path / "a")
    assert not list(tmp_path.iterdir())


def misdeclared(values, dtype):
    return xr.Dataset({"v": ("x", da.from_delayed(dask.delayed(np.array)(values), (2,), dtype))})


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (xr.DataArray([1]), "Dataset"),
        (xr.Dataset({"../up": 1}), "cannot be named"),
        (xr.Dataset({"zarr.json": 1}), "cannot be named"),
        (xr.Dataset({"v": ("x", np.array([{}, "a"]))}), "not Unicode text"),
        (xr.Dataset({"v": ("x", np.array([0, "a"], object))}), "not Unicode text"),
        (xr.Dataset({"v": ("x", np.array([None, "a"]))}), "not Unicode text"),
        (xr.Dataset({"v": ("x", np.array(["\ud800"]))}), "not Unicode text"),
        (xr.Dataset({"v": ("x", [b"a"])}), "cannot hold"),
        (misdeclared([0.5, 1.5], int), "declares int64"),
        (misdeclared(["a", "long"], "U2"), "declares <U2"),
        (misdeclared([1], int), r"declares int64 of shape \(2,\)"),
        (xr.Dataset(attrs={"a": {1}}), "not JSON"),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, dataset, message):
    with pytest.raises(ps.ScroliqError, match=message):
        ps.write_store(dataset, tmp_path / "a")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a [1]*.zarr", "a::b", "ü #?%20"])
def test_odd_paths_are_only_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    ps.write_store(assorted(), name)
    xr.testing.assert_identical(ps.open_store(f"file://{tmp_path / name}/"), assorted())
    assorted()[["xyz"]].reset_coords(drop=True).drop_vars("axis").to_zarr(
        zarr.storage.LocalStore(f"{name}2"), consolidated=False
    )
    assert ps.open_store(f"{name}2").xyz.sum() == 210


def test_workers_see_damage_and_never_an_earlier_store(store, cluster):
    with Client(cluster):
        earlier = ps.open_store(store).xyz.persist()
        assert earlier.sum().compute() == 210
        shutil.rmtree(store)
        ps.write_store(assorted().assign(xyz=earlier * 2), store)
        assert ps.open_store(store).xyz.sum().compute() == 420
        flip(store / "xyz/c/1/0", 200)
        with pytest.raises(ps.StoreError, match="xyz/c/1/0"):
            ps.open_store(store).xyz.sum().compute()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_foreign_fill_values_leave_zero_and_false(tmp_path, zarr_format):
    group = zarr.open_group(tmp_path / "f", mode="w", zarr_format=zarr_format)
    arrays = {
        "depth": (np.array([[0.0, 1.5], [0.0, 0.0]]), 0.0),
        "mask": (np.array([[False, True], [False, False]]), False),
        "label": (np.array([[0, 255], [0, 0]], np.uint8), 255),
    }
    dims = {"dimension_names": ["y", "x"]}
    if zarr_format == 2:
        dims = {"attributes": {"_ARRAY_DIMENSIONS": ["y", "x"]}}
    for name, (values, fill) in arrays.items():
        group.create_array(name, data=values, chunks=(1, 2), fill_value=fill, **dims)
    (tmp_path / "f" / ".DS_Store").touch()
    back = ps.open_store(tmp_path / "f", names={"depth": "value", "y": "lat", "x": "lon"})
    assert back.value.chunksizes == {"lat": (1, 1), "lon": (2,)}
    for name, theirs in {"value": "depth", "mask": "mask", "label": "label"}.items():
        np.testing.assert_array_equal(back[name].values, arrays[theirs][0], strict=True)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_foreign_packed_values_are_unpacked(tmp_path, zarr_format):
    dataset = xr.Dataset({"v": ("x", [0.0, 1.5, np.nan])})
    packing = {"v": {"dtype": "uint16", "scale_factor": 0.5, "_FillValue": 65535}}
    dataset.to_zarr(tmp_path / "f", zarr_format=zarr_format, encoding=packing, consolidated=False)
    xr.testing.assert_identical(ps.open_store(tmp_path / "f"), dataset)


def test_a_foreign_chunk_that_cannot_be_decoded_is_our_error(tmp_path):
    dataset = assorted()[["special", "id", "scalar"]].reset_coords(drop=True)
    dataset.to_zarr(tmp_path / "f", consolidated=False)
    sent = pickle.loads(pickle.dumps(ps.open_store(tmp_path / "f")))
    xr.testing.assert_identical(sent.compute(), dataset)
    DAMAGE["truncated"](tmp_path / "f/special/c/0")
    with pytest.raises(ps.StoreError, match=r"'special' of .* could not be read"):
        sent.compute()


def test_a_part_saved_with_plain_xarray_opens_as_foreign(store, tmp_path):
    part = xr.open_zarr(store, consolidated=False)[["xyz"]].isel(target=[0, 1]).drop_encoding()
    part.drop_vars(list(part.coords)).to_zarr(tmp_path / "part", consolidated=False)
    back = ps.open_store(tmp_path / "part")
    assert back.xyz.sum() == 15
    assert back.attrs == assorted().attrs


def test_what_is_no_dataset_is_explained(store, tmp_path):
    assert not is_store(tmp_path)
    assert not is_store(store / "zarr.json")
    with pytest.raises(ps.StoreError, match="no zarr store"):
        ps.open_store(tmp_path / "absent")
    with pytest.raises(ps.StoreError, match="zarr group"):
        ps.open_store(store / "xyz")
    with pytest.raises(ps.InputError, match=r"'value', only 'xyz'"):
        ps.open_store(store, names={"value": "xyz"})
    with pytest.raises(ps.InputError, match="conflicts"):
        ps.open_store(store, names={"id": "xyz"})


def test_a_chunk_that_is_under_way_when_a_write_fails_is_removed_too(tmp_path, monkeypatch):
    begun, written, create = threading.Event(), threading.Event(), Folder.create

    def slowly(folder, key, content):
        if key != "v/c/0":
            return create(folder, key, content)
        begun.set()
        time.sleep(0.3)
        create(folder, key, content)
        return written.set()

    def fail(block):
        begun.wait(10)
        raise ConnectionError

    monkeypatch.setattr(Folder, "create", slowly)
    good = dask.array.ones(2)
    dataset = xr.Dataset({"v": ("x", good), "w": ("x", good.map_blocks(fail, meta=good._meta))})
    with dask.config.set(num_workers=2), pytest.raises(ConnectionError):
        ps.write_store(dataset, tmp_path / "a")
    assert written.wait(10)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("inside", ["", "rooms.zarr"])
@pytest.mark.parametrize(
    "write", [ps.write_store, partial(xr.Dataset.to_zarr, zarr_format=2)], ids=["ours", "other"]
)
def test_a_zipped_store_is_read(tmp_path, inside, write):
    rooms = xr.Dataset({"value": (("lat", "lon"), np.arange(32.0).reshape(4, 8))})
    write(rooms, tmp_path / "all" / inside)
    zipped = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")
    xr.testing.assert_identical(ps.open_store(f"zip://{inside}::{zipped}").compute(), rooms)


def test_verify_and_convert_give_the_same_way_out_after_a_kill(tmp_path, command):
    np.save(source := tmp_path / "a.npy", np.ones((2, 4)))
    command("convert", source, store := tmp_path / "a.zarr")
    (store / "zarr.json").unlink()
    for refused in command("verify", store), command("convert", source, store):
        assert refused.code == 2
        assert "unfinished" in refused.err
        assert "delete it and write it again" in refused.err
    shutil.rmtree(store)
    assert command("convert", source, store).code == command("verify", store).code == 0
