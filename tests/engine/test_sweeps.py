"""Sweeps give what plain NumPy gives, on any graph, and read each block once."""

import pickle
import weakref
from collections import Counter
from contextlib import nullcontext

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.engine import sweeps
from panorai_scroliq.engine.batches import compute_together
from panorai_scroliq.engine.buffers import Buffers, empty

COUNT = 70
LABELS = [f"s{i:02}" for i in range(COUNT)]
TRUTH = np.random.default_rng(0).uniform(1, 5, (COUNT, 4, 8))
GUESS = TRUTH * np.random.default_rng(1).uniform(0.7, 1.4, TRUTH.shape)


def labelled(values, labels=LABELS):
    return ps.erp(values, samples=labels, units="m")


def lazy(values, length=1):
    return da.from_array(values, (length, -1, -1), name=False)


def mae(prediction, reference):
    return ps.range_metrics(prediction, reference, weighting="pixel").mae


@pytest.mark.parametrize("length", [1, 3, COUNT])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x / x.mean() * 3,
        lambda x: x.cumsum(0) / 9,
        lambda x: (x + np.roll(x, 1, 0)) / 2,
        lambda x: x[::-1],
        lambda x: x[np.arange(COUNT) // 2],
        lambda x: np.concatenate([x[30:], x[:30]]) + GUESS[0],
    ],
    ids=["plain", "mean", "cumsum", "neighbours", "reversed", "repeated", "joined"],
)
def test_any_graph_gives_the_figures_of_numpy(change, length):
    found = mae(labelled(change(lazy(GUESS, length))), labelled(lazy(TRUTH)))
    np.testing.assert_allclose(found, abs(change(GUESS) - TRUTH).mean((1, 2)), rtol=1e-12)


def counted(values, reads, name):
    def read(block, block_id=None):
        reads[name, block_id[0]] += 1
        return block

    blocks = lazy(values)
    return blocks.map_blocks(read, meta=np.empty((0, 0, 0)), name=f"read-{blocks.name}")


def test_models_protocols_and_digests_read_each_sample_once_in_few_tasks():
    reads, kept = Counter(), np.random.default_rng(2).permutation(COUNT)[:50]
    reference = labelled(counted(TRUTH, reads, "truth"))
    whole = labelled(counted(GUESS, reads, "whole"))
    shuffled = labelled(counted(GUESS[kept], reads, "part"), [LABELS[i] for i in kept])
    protocols = [ps.freeze_protocol("range", protocol_id="p", align=a) for a in (None, "median")]
    results = [ps.evaluate(p, model, reference) for p in protocols for model in (whole, shuffled)]
    found = compute_together(results)
    assert (len(reads), set(reads.values())) == (2 * COUNT + 50, {1})

    for one, result in zip(found, results, strict=True):
        reads.clear()
        xr.testing.assert_identical(one, result.compute())
        assert set(reads.values()) == {1}
    eager = ps.evaluate(protocols[1], shuffled.compute(), reference.compute())
    xr.testing.assert_identical(found[3], eager)

    tasks = []
    with dask.callbacks.Callback(pretask=lambda key, *_: tasks.append(key)):
        mae(whole, reference).compute(scheduler="sync")
    assert len(tasks) < COUNT


def test_what_all_samples_need_is_computed_once():
    calls = []
    offset = da.from_delayed(dask.delayed(lambda: calls.append(1) or GUESS[0])(), (4, 8), float)
    mae(labelled(lazy(GUESS) + offset), labelled(TRUTH)).compute()
    assert calls == [1]


def test_a_prediction_may_be_scaled_by_a_lazy_result():
    prediction, reference = labelled(lazy(GUESS)), labelled(lazy(TRUTH))
    scale = ps.range_metrics(prediction, reference, align="scale").align_scale
    scaled = prediction.assign(value=(prediction.value * scale.mean()).assign_attrs(units="m"))
    protocol = ps.freeze_protocol("range", protocol_id="p", weighting="pixel")
    (found,) = compute_together([ps.evaluate(protocol, scaled, reference)])
    expected = abs(GUESS * float(scale.mean()) - TRUTH).mean((1, 2))
    np.testing.assert_allclose(found.mae, expected, rtol=1e-12)


def test_a_cluster_takes_persisted_and_annotated_input(cluster):
    with Client(cluster):
        with dask.annotate(retries=1):
            prediction = labelled(lazy(GUESS) * 1.5)
        result = mae(prediction, labelled(lazy(TRUTH).persist() * 1.5))
        assert any(layer.annotations for layer in result.data.dask.layers.values())
        np.testing.assert_allclose(result, 1.5 * abs(GUESS - TRUTH).mean((1, 2)), rtol=1e-12)


def test_a_cluster_may_shuffle_the_input_between_its_workers(cluster):
    with Client(cluster) as client:
        shuffled = da.from_array(GUESS, (-1, 1, -1)).rechunk((1, -1, -1), method="p2p")
        found = client.compute(mae(labelled(shuffled), labelled(TRUTH)).data).result(60)
    np.testing.assert_allclose(found, abs(GUESS - TRUTH).mean((1, 2)), rtol=1e-12)


def test_arrays_of_one_name_keep_their_own_values():
    arrays = [da.from_array(values, (1, -1, -1), name="guess") for values in (TRUTH, GUESS)]
    perfect, other = [mae(labelled(array), labelled(TRUTH)) for array in arrays]
    assert not perfect.any()
    np.testing.assert_allclose(other, abs(GUESS - TRUTH).mean((1, 2)), rtol=1e-12)


def test_a_persisted_input_is_not_read_again():
    reads = Counter()
    prediction, reference = labelled(counted(GUESS, reads, "guess")), labelled(TRUTH)
    results = [mae(one, reference) for one in (prediction, prediction.persist())]
    results[1].compute()
    assert reads.total() == COUNT


def test_a_missing_sample_does_not_make_slow_reads_wait_for_each_other(monkeypatch):
    reads, turns, turn = Counter(), [], sweeps._Threads.turn
    monkeypatch.setattr(sweeps, "perf_counter", reads.total)  # so that a read takes a second
    monkeypatch.setattr(sweeps._Threads, "turn", lambda own: turns.append(turn(own)) or turns[-1])
    prediction = labelled(counted(GUESS[::2], reads, "guess"), LABELS[::2])
    mae(prediction, labelled(TRUTH)).compute(scheduler="sync")
    assert set(map(type, turns)) == {nullcontext}


@pytest.fixture
def folders(tmp_path):
    """Files of each type that a kernel takes as it is, or widened, and one that is cut off."""
    rng, dtypes = np.random.default_rng(3), ["u2", "f4", "f8", "f2", "i4", "u2"]
    for side in "pr":
        (tmp_path / side).mkdir()
    for i, dtype in enumerate(dtypes):
        truth = rng.integers(0, 40, (8, 16)) * 250  # with holes, and ratios of exactly 1.25
        Image.fromarray(truth.astype("u2")).save(tmp_path / f"r/{i}.png")
        np.save(
            tmp_path / f"p/{i}.npy", (truth + rng.integers(0, 3, truth.shape) * 250).astype(dtype)
        )
    (tmp_path / "p/5.npy").write_bytes((tmp_path / "p/5.npy").read_bytes()[:-9])
    prediction = ps.read_panoramas(tmp_path / "p", scale=0.001, units="m")
    return prediction, ps.read_panoramas(tmp_path / "r", encoding="structured3d")


@pytest.mark.parametrize("paper", [None, "pano3d", "omnifusion", "unifuse-median", "slicenet"])
def test_stored_numbers_give_the_figures_and_digests_of_their_widened_copies(folders, paper):
    protocol = ps.paper_protocol(paper) if paper else ps.freeze_protocol("range", protocol_id="p")
    result = ps.evaluate(protocol, *folders, on_error="record")
    found = pickle.loads(pickle.dumps(result)).compute()
    assert found.status.values.tolist() == ["ok"] * 5 + ["failed"]
    widened = ps.evaluate(protocol, *(side.isel(sample=slice(5)).compute() for side in folders))
    xr.testing.assert_allclose(found.isel(sample=slice(5)), widened, rtol=1e-12, atol=1e-15)


def test_a_faulty_file_fails_the_samples_that_need_it_and_no_others(folders):
    prediction, reference = folders
    twice = prediction.isel(sample=[0, 1, 2, 5, 4, 5]).assign_coords(sample=reference.sample)
    found = ps.range_metrics(twice, reference, on_error="record").status.values
    assert np.flatnonzero(found == "failed").tolist() == [3, 5]


def test_memory_is_used_again_only_when_no_view_is_left_and_ends_with_its_buffers():
    def address(array):
        return array.__array_interface__["data"][0]

    buffers = Buffers()
    with buffers.in_use():
        view = empty((256, 256))[:1]
        first, second = address(view), empty((256, 256))
        assert address(second) != first
        del view
        again = empty((256, 512), np.float32)
        assert address(again) == first
    memory = weakref.ref(again.base.base.obj)
    del again, second
    assert memory() is not None
    del buffers
    assert memory() is None


def test_a_little_memory_is_kept_between_calls():
    small = weakref.ref(empty((512, 1024)).base.base.obj)
    assert empty((512, 1024)).base.base.obj is small()
    assert empty((4096, 1024)).flags.owndata
    held = [empty((n, 1024)) for n in range(100, 120)]
    del held
    assert small() is None
