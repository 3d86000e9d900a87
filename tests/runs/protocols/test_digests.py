import hashlib
import struct

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.registry import EVALUATORS, KNOWN
from panorai_scroliq.runs.digests import side_digests
from panorai_scroliq.runs.run import as_run
from panorai_scroliq.sphere.panoramas import digests as hashing

from ..scenes import PER_SAMPLE, frozen, lazy, random_side


def input_digests(result):
    return as_run(result, KNOWN).digests


def digests(evaluator, data):
    return side_digests(EVALUATORS[evaluator], data, "reference").values.tolist()


def sha(content):
    return hashlib.sha256(content)


def test_the_bytes_of_a_panorama_and_of_a_set_are_as_documented():
    valid = np.array([[[True, False], [True, True]]])
    panorama = ps.erp(
        [[[1.5, np.nan], [3, 4]]], valid=valid, samples=["a"], units="m", lat_range=(90, -90)
    )
    header = (
        b'{"dtypes":{"value":"float64"},"edges":[90000,-90000,-180000,180000],'
        b'"shape":[2,2,1],"units":"m"}\n'
    )
    rows = b"\x80\xc0" + struct.pack("<2d", 1.5, 0), b"\xc0\xc0" + struct.pack("<2d", 3, 4)
    expected = sha(header + b"".join(sha(row).digest() for row in rows)).hexdigest()
    result = ps.evaluate(frozen("range"), panorama, panorama)
    assert result.reference_digest.item() == result.prediction_digest.item() == expected
    assert input_digests(result)[1] == sha(f'[["a","{expected}"]]'.encode()).hexdigest()


def test_the_bytes_of_a_pose_are_as_documented():
    pose = ps.poses(np.eye(3, dtype=np.float32), translation=[1, 2, 3])
    header = b'{"convention":null,"numbers":["rotation","translation"]}\n'
    numbers = struct.pack("<12d", 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2, 3)
    assert digests("pose", pose) == sha(header + numbers).hexdigest()


@pytest.mark.parametrize("evaluator", PER_SAMPLE)
def test_chunks_dimension_order_and_a_store_change_no_digest(evaluator, tmp_path, no_compute):
    data = random_side(evaluator, 0)
    expected = digests(evaluator, data)
    assert len(set(expected)) == 4
    split = lazy(data, **{dim: 5 if size > 5 else 2 for dim, size in data.sizes.items()})
    with no_compute():
        unread = side_digests(EVALUATORS[evaluator], split.transpose(), "reference")
    ps.write_store(data, tmp_path / "store.zarr")
    assert unread.values.tolist() == expected
    assert digests(evaluator, data.transpose()) == expected
    assert digests(evaluator, ps.open_store(tmp_path / "store.zarr")) == expected
    assert digests(evaluator, data.isel(sample=2)) == expected[2]


def test_rows_longer_than_a_segment_hash_alike_in_any_chunks(rng):
    wide = ps.erp(rng.random((20, 9001), np.float32), valid=rng.random((20, 9001)) < 0.9)
    for chunks in ({"lon": 1000}, {"lon": 5000, "lat": 3}, {"lat": 7}):
        assert digests("range", wide.chunk(chunks)) == digests("range", wide)
    changed = wide.copy(deep=True)
    changed.valid[-1, -1] ^= True
    assert digests("range", changed) != digests("range", wide)


def test_what_cannot_change_a_score_changes_no_digest(rng):
    value, valid = rng.random((4, 8)), rng.random((4, 8)) < 0.5
    panorama = ps.erp(value, valid=valid)
    alike = [
        ps.erp(np.where(valid, value, np.nan), valid=valid),
        ps.erp(value.astype(">f8"), valid=valid),
        panorama.isel(lat=slice(None, None, -1)),
        panorama.assign_coords(lat=panorama.lat.astype(np.float32)),
        panorama.drop_vars("support"),
        panorama.assign(value=panorama.value.chunk(lat=1)),
    ]
    assert {digests("range", one) for one in alike} == {digests("range", panorama)}
    assert digests("range", ps.erp(value).value) == digests("range", ps.erp(value))


def test_values_masks_grid_and_units_each_change_the_digest():
    value, mask = np.zeros((4, 8)), np.arange(32).reshape(4, 8) > 0
    different = [
        ps.erp(value),
        ps.erp(value + ~mask * 1e-300),
        ps.erp(value, valid=mask),
        ps.erp(value, support=mask),
        ps.erp(value, confidence=value),
        ps.erp(value, units="m"),
        ps.erp(value, lat_range=(45, -45)),
        ps.erp(value.T),
    ]
    assert len({digests("range", one) for one in different}) == len(different)


def test_the_padding_of_features_changes_no_digest(rng):
    few, many = rng.normal(size=(2, 3)), rng.normal(size=(9, 3))
    padded = digests("feature", ps.features([few, many, np.empty((0, 3))]))
    assert padded == [digests("feature", ps.features(one)) for one in (few, many, np.empty((0, 3)))]


@pytest.mark.parametrize("evaluator", ["range", "pose"])
@pytest.mark.parametrize("chunked", [False, True])
def test_digests_follow_the_labels_and_a_missing_one_is_empty(evaluator, chunked):
    prediction, reference = random_side(evaluator, 1), random_side(evaluator, 0)
    own = digests(evaluator, prediction)
    given = prediction.isel(sample=[3, 0, 1])
    result = ps.evaluate(frozen(evaluator), given.chunk(sample=1) if chunked else given, reference)
    assert result.prediction_digest.values.tolist() == [own[0], own[1], "", own[3]]
    shuffled = ps.evaluate(frozen(evaluator), given, reference.isel(sample=[2, 1, 3, 0]))
    assert input_digests(shuffled) == input_digests(result)


def test_each_model_of_a_stack_has_its_own_digests():
    models = [random_side("range", seed) for seed in (1, 2)]
    stack = xr.concat(models, "model").assign_coords(model=["a", "b"])
    result = ps.evaluate(frozen("range"), stack.chunk(model=1), random_side("range", 0))
    assert result.prediction_digest.values.tolist() == [digests("range", m) for m in models]


@pytest.fixture
def folders(tmp_path, rng):
    for side in ("prediction", "reference"):
        (tmp_path / side).mkdir()
        for name in "abc":
            np.save(tmp_path / side / name, rng.integers(0, 9, (4, 8), np.uint16))
    return lambda side: ps.read_panoramas(tmp_path / side, encoding="structured3d")


@pytest.mark.parametrize("chunks", [{}, {"lon": 3, "lat": 2}])
def test_an_unreadable_prediction_fails_alone(folders, tmp_path, chunks):
    damaged = tmp_path / "prediction" / "b.npy"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    sides = folders("prediction").chunk(chunks), folders("reference")
    result = ps.evaluate(frozen("range"), *sides, on_error="record").compute()
    assert result.status.values.tolist() == ["ok", "failed", "ok"]
    assert [len(digest) for digest in result.prediction_digest.values[::2]] == [64, 64]
    assert result.prediction_digest.values[1] == "unreadable"
    with pytest.raises(ps.InputError, match=r"b\.npy"):
        input_digests(ps.evaluate(frozen("range"), *reversed(sides), on_error="record"))


def test_a_converted_store_passes_for_its_files(folders, tmp_path, command):
    protocol = frozen("range", reference=folders("reference"))
    store = tmp_path / "reference.zarr"
    assert command("convert", tmp_path / "reference", store, "--encoding", "structured3d").code == 0
    results = [
        ps.evaluate(protocol, folders("prediction"), reference)
        for reference in (folders("reference"), ps.open_store(store))
    ]
    assert input_digests(results[0]) == input_digests(results[1])


def test_tiles_do_not_pile_up_while_scores_and_digests_are_computed(monkeypatch):
    monkeypatch.setattr(hashing, "SEGMENT", 16)
    tiles = ps.erp(da.random.default_rng(0).random((64, 128), chunks=8))
    held = []

    def count(key, value, graph, state, worker):
        held.append(sum(getattr(v, "shape", ()) == (8, 8) for v in state["cache"].values()))

    with Callback(posttask=count):
        ps.evaluate(frozen("range"), tiles, tiles).compute(scheduler="sync")
    assert max(held) < 16


def test_worker_processes_give_the_same_digests(folders, cluster):
    result = ps.evaluate(
        frozen("range"), folders("prediction"), folders("reference").chunk(lon=3), on_error="record"
    )
    with Client(cluster):
        remote = input_digests(result)
    assert remote == input_digests(result)


def test_digests_do_not_score_and_share_one_read_with_the_scores():
    reads = []

    def read(block):
        reads.append(1)
        return block

    def side(value):
        blocks = da.full((3, 4, 8), value, chunks=(1, 4, 8))
        return ps.erp(blocks.map_blocks(read, meta=blocks._meta), samples=list("abc"))

    ps.make_record(ps.evaluate(frozen("range"), side(2.0), side(1.0)))
    assert len(reads) == 6
    unscorable = ps.evaluate(frozen("range"), side(np.nan), side(1.0))
    assert [len(digest) for digest in input_digests(unscorable)] == [64, 64]
    with pytest.raises(ps.InputError, match="prediction is nan"):
        unscorable.compute()
