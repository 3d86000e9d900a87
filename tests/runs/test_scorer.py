import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.api import batches
from panorai_scroliq.api import scorer as module
from tests.cases import CASES, SAMPLES, Scene
from tests.sphere import brute_force

NAMES = list("abcdefg")
RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.integers(512, 6000, (7, 8, 16)) / 512 * (RANDOM.random((7, 8, 16)) > 0.2)).astype(
    "f4"
)
GUESS = (TRUTH * RANDOM.uniform(0.7, 1.4, TRUTH.shape) + 0.1).astype("f4")
REFERENCE = ps.erp(TRUTH.astype(float), valid=TRUTH > 0, samples=NAMES, units="m")


def fed(rows=range(7), protocol="range", guess=GUESS, size=2, named=True, scorer=None, **options):
    if protocol == "range":
        options = {"max_range": 10, "units": "m"} | options
    scorer, rows = scorer or ps.Scorer(protocol, **options), list(rows)
    for batch in (rows[i : i + size] for i in range(0, len(rows), size)):
        names = [NAMES[i] for i in batch] if named else None
        scorer.update(guess[batch, None], TRUTH[batch], valid=TRUTH[batch] > 0, samples=names)
    return scorer


def by_numpy(rows=range(7)):
    weights, each = brute_force.weights((8, 16)), []
    for p, r in zip(GUESS[list(rows)].astype(float), TRUTH[list(rows)].astype(float), strict=True):
        each.append(brute_force.range_metrics(p, r, weights, (r > 0) & (r <= 10), True))
    return {n: np.mean([one[n] for one in each]) for n in ("abs_rel", "rmse", "delta1", "coverage")}


@pytest.mark.parametrize(("size", "named"), [(1, True), (3, False), (7, True)])
def test_batches_give_the_figures_of_plain_numpy_as_floats(size, named, monkeypatch):
    monkeypatch.setattr(batches, "STRIP_PIXELS", 0)  # so that threads share a batch
    scorer = fed(size=size, named=named)
    figures = scorer.compute()
    brute_force.assert_close(figures, by_numpy())
    assert {type(value) for value in figures.values()} == {float}
    assert scorer.result().sample.values.tolist() == (NAMES if named else list(range(7)))


@pytest.mark.parametrize(
    "options",
    [
        {"align": "median", "lat_bins": 2, "how": "pooled"},
        {"resize_reference": (4, 8), "resize": "nearest"},
        {"range_bins": [3], "delta_thresholds": [1.05]},
    ],
)
def test_the_result_is_that_of_the_whole_set(options):
    found = fed(**options).result()
    how = options.get("how")
    options = {name: value for name, value in options.items() if name != "how"}
    guess = ps.erp(GUESS, samples=NAMES, units="m")
    whole = ps.range_metrics(guess, REFERENCE, max_range=10, **options)
    xr.testing.assert_allclose(ps.summarize(found), ps.summarize(whole, how))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["region", "class", "image", "normal", "feature", "pose"])
def test_every_evaluator_takes_datasets_and_panoramas_take_arrays(name, tmp_path):
    scene = Scene(name, tmp_path)
    sides = [scene.data[side].compute() for side in ("good", "reference")]
    expected = scene.summary()[scene.headline].item()
    scorer = ps.Scorer(scene.protocol)
    for i in range(3):
        scorer.update(*(side.isel(sample=[i]) for side in sides))
    assert scorer.compute()[scene.headline] == pytest.approx(expected)
    for axes in (["sample", ..., "lat", "lon"], ["sample", "lat", "lon", ...]) * (
        "lat" in sides[0]
    ):
        scorer = ps.Scorer(name, **CASES[name].options)
        p, r = (side.value.transpose(*axes).values for side in sides)
        scorer.update(p[:1], r[:1], samples=SAMPLES[:1])
        scorer.update(p[1], r[1], samples=SAMPLES[1], valid=np.ones_like(r[1], bool))
        scorer.update(p[2:], r[2:], samples=SAMPLES[2:])
        assert scorer.compute()[scene.headline] == pytest.approx(expected)


def test_padding_counts_once_and_another_reference_under_its_name_is_refused():
    scorer = fed([0, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 2])
    brute_force.assert_close(scorer.compute(), by_numpy())
    scorer.reset()
    # Both have all their pixels, so that no statistic tells them apart.
    whole, other = TRUTH[:2] % 5 + 1, ps.Scorer("range", max_range=10, units="m")
    scorer.update(GUESS[0], whole[0], samples="a")
    other.update(GUESS[1], whole[1], samples="a")
    for clash in (
        lambda: scorer.update(GUESS[:2], whole, samples=["b", "b"]),
        lambda: scorer.update(GUESS[1], whole[1], samples="a"),
        lambda: scorer.merge(other),
    ):
        with pytest.raises(ps.InputError, match="repeats with another reference"):
            clash()
    assert scorer.result().sample.values.tolist() == ["a"]


def test_names_are_taken_as_a_loader_gives_them():
    scorer = ps.Scorer("range", units="m")
    for name in (Path("a"), b"a", np.array([b"b"]), "b"):
        scorer.update(GUESS[0], TRUTH[0] + 1, samples=name)
    assert scorer.result().sample.values.tolist() == ["a", "b"]
    with pytest.raises(TypeError, match="one text or number"):
        scorer.update(GUESS[0], TRUTH[0] + 1, samples=[("house", 1)])
    with pytest.raises(ps.InputError, match="how must be"):
        ps.Scorer("range", how="median")
    with pytest.raises(TypeError, match="metrics must be a list"):
        ps.Scorer("unifuse", metrics=ps.pixel_metric("lower")(np.subtract))


def test_a_second_epoch_needs_a_reset():
    scorer = fed()
    first = scorer.compute()
    assert fed([0], scorer=scorer).compute() == first
    with pytest.raises(ps.InputError, match=r"Call reset\(\)"):
        fed(guess=GUESS * 1.1, scorer=scorer).compute()
    scorer.reset()
    assert fed(scorer=scorer).compute() == pytest.approx(first)


@pytest.mark.parametrize(("factor", "valid"), [(np.nan, True), (1, False)])
def test_a_sample_that_fails_or_is_left_out_never_improves_a_figure(factor, valid):
    scorer, sound = fed(range(6)), fed().compute()
    masks = {"valid": TRUTH[6] > 0, "prediction_valid": valid}
    scorer.update(GUESS[6] * factor, TRUTH[6], samples="g", **masks)
    found = scorer.compute()
    assert found["abs_rel"] == found["rmse"] == np.inf
    assert found["delta1"] < sound["delta1"]
    assert found["coverage"] == pytest.approx(6 / 7)


@pytest.mark.parametrize("named", [True, False])
def test_scorers_pickle_and_merge(named):
    first, second = (pickle.loads(pickle.dumps(fed(r, named=named))) for r in ([0, 1, 2], [3, 4]))
    merged = fed([5, 6], named=named, scorer=first.merge(second))
    brute_force.assert_close(merged.compute(), by_numpy())
    brute_force.assert_close(second.compute(), by_numpy([3, 4]))
    with pytest.raises(ps.InputError, match="Make both alike"):
        merged.merge(fed(max_range=5))


@ps.pixel_metric(better="lower")
def too_near(prediction, reference):
    return prediction < 0.9 * reference


def test_an_own_metric_is_scored_pickled_and_missed_as_any_other():
    protocol = ps.freeze_protocol("range", protocol_id="p", samples=NAMES, metrics=[too_near])
    stored = ps.EvaluationProtocol.from_json(protocol.to_json())
    scorer = pickle.loads(pickle.dumps(fed(range(4), stored, metrics=[too_near], units="m")))
    assert scorer.compute()["too_near"] == np.inf
    weights, near = brute_force.weights((8, 16)) * (TRUTH > 0), 0.9 * TRUTH.astype(float) > GUESS
    expected = np.average(near, (1, 2), weights).mean()
    assert fed([4, 5, 6], scorer=scorer).compute()["too_near"] == pytest.approx(expected)
    with pytest.raises(ps.InputError, match="from_signature"):
        ps.Scorer(protocol.signature, metrics=[too_near])


def test_it_holds_no_pixels_and_joins_what_it_keeps(monkeypatch):
    monkeypatch.setattr(module, "_MOST_OUTCOMES", 2)
    monkeypatch.setattr(module, "_MOST_PARTS", 1)
    brute_force.assert_close(fed(size=1).compute(), by_numpy())
    sizes = []
    for height in (8, 256):
        scorer, truth = ps.Scorer("range", units="m"), np.ones((4, height, 2 * height))
        scorer.update(truth, truth)
        scorer.update(truth, truth)
        sizes.append(len(pickle.dumps(scorer)))
    assert sizes[1] < sizes[0] + 100


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_samples_that_never_came_are_missing(how, tmp_path):
    protocol = ps.freeze_protocol("range", protocol_id="p", samples=NAMES, max_range=10, how=how)
    part, whole = fed(range(4), protocol, units="m"), fed(range(7), protocol, units="m")
    assert part.result().status.values.tolist() == ["ok"] * 4 + ["missing"] * 3
    assert part.compute()["coverage"] == pytest.approx(4 / 7, rel=1e-3)
    assert part.compute()["abs_rel"] == np.inf
    archive = ps.Archive(tmp_path / "runs")
    scorers = {"part": part, "whole": whole}
    runs = {name: archive.open(archive.add(one.result())) for name, one in scorers.items()}
    assert "part" in str(ps.table(runs))
    with pytest.raises(ps.InputError, match="no sample 'z'"):
        part.update(GUESS[0], TRUTH[0], samples=["z"])
    with pytest.raises(ps.InputError, match="samples="):
        part.update(GUESS[0], TRUTH[0])


def test_pinned_content_is_recognised_in_a_loaders_floats(tmp_path):
    protocol = ps.freeze_protocol("range", protocol_id="p", reference=REFERENCE, max_range=10)
    scorer = fed([6, 5, 4], protocol).merge(fed(range(4), protocol))
    brute_force.assert_close(scorer.compute(), by_numpy())
    whole = ps.evaluate(protocol, ps.erp(GUESS, samples=NAMES), REFERENCE)
    archive = ps.Archive(tmp_path / "runs")
    kept = archive.open(archive.add(scorer.result(), label="loop"))
    assert "loop" in str(ps.table({"loop": kept, "whole": whole}))
    other = fed(range(6), protocol)
    with pytest.raises(ps.InputError, match="every sample of the split"):
        archive.add(other.result())
    other.update(GUESS[6], TRUTH[6] * 2, valid=TRUTH[6] > 0, samples="g")
    with pytest.raises(ps.InputError, match="samples= in place of reference="):
        other.compute()


def test_batches_that_each_met_the_whole_reference_are_not_missing():
    guess = ps.erp(GUESS, samples=NAMES, units="m")
    parts = [
        ps.range_metrics(guess.isel(sample=rows), REFERENCE, max_range=10)
        for rows in (slice(4), slice(4, 7))
    ]
    brute_force.assert_close(ps.summarize(parts, duplicates="first"), by_numpy())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"prediction": np.ones((2, 5, 8, 16))}, "take the argmax"),
        ({"prediction": GUESS[:3]}, "3 predictions and 2 references"),
        ({"prediction": GUESS[:2, :4]}, "Nothing is resampled"),
        ({"valid": np.ones((3, 8, 16), bool)}, r"valid has the shape \(3, 8, 16\)"),
        ({"valid": np.ones((2, 8, 16))}, "must be boolean"),
        ({"valid": None}, "holds zeros"),
        ({"samples": ["x"]}, "samples"),
        ({"samples": None}, "Some samples have names"),
        ({"reference": np.full((2, 8, 16), np.nan, "f4")}, "In sample 'x': The reference is nan"),
    ],
)
def test_a_refused_batch_changes_nothing(given, message):
    scorer = fed()
    usual = {"prediction": GUESS[:2], "reference": TRUTH[:2], "valid": TRUTH[:2] > 0}
    with pytest.raises(ps.ScroliqError, match=message):
        scorer.update(**usual | {"samples": ["x", "y"]} | given)
    brute_force.assert_close(scorer.compute(), by_numpy())


def test_nothing_to_score_is_refused():
    with pytest.raises(ps.InputError, match="no sample yet"):
        ps.Scorer("range").compute()
    with pytest.raises(ps.InputError, match="whole fit"):
        ps.Scorer("surface")


@pytest.mark.parametrize("shares", [([0, 2, 4, 6], [1, 3, 5, 0]), (range(7), [])])
def test_every_rank_gets_the_figures_of_one_process(shares, monkeypatch):
    barrier, sent = threading.Barrier(2, timeout=60), {}

    def all_gather_object(gathered, own):
        sent[threading.get_ident()] = pickle.dumps(own)
        barrier.wait()
        gathered[:] = map(pickle.loads, sent.values())

    scorers, alone = [fed(rows) for rows in shares], fed().compute()
    distributed = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        get_world_size=lambda: 2,
        all_gather_object=all_gather_object,
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", distributed)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ps.Scorer.compute, scorers)) == [alone, alone]
    assert scorers[0].result().sample.values.tolist() == NAMES  # with no rank to wait for
