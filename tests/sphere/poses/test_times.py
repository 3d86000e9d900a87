"""Trajectories that are paired by time: their coverage, ranks and protocols."""

import json
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

STEPS = np.arange(201)
TIMES = 1305031102 + STEPS / 100
TURNS = Rotation.from_rotvec(np.outer(STEPS / 90, [0.2, 1, 0.1]))
PLACES = np.c_[np.sin(STEPS / 30), STEPS / 70, np.ones(201)]


def rows(frames, error_deg=0.0, late=0.0):
    off = Rotation.from_euler("z", np.broadcast_to(error_deg, 201)[:, None], degrees=True)
    return np.c_[TIMES + late, PLACES, (TURNS * off).as_quat()][frames]


def trajectory(frames, error_deg=0.0, late=0.0):
    table = rows(frames, error_deg, late)
    turns, labels = Rotation.from_quat(table[:, 4:]), table[:, 0]
    return ps.poses(turns, translation=table[:, 1:4], samples=labels, convention="camera_to_world")


@pytest.fixture
def score(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.savetxt("truth.tum", rows(STEPS), "%.9f")

    def run(name, table, *flags):
        np.savetxt(f"{name}.tum", table, "%.9f")
        sides = "--prediction", f"{name}.tum", "--reference", "truth.tum"
        return command("score", "pose", *sides, "--json", *flags)

    return run


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("frames", "truth", "coverage"),
    [
        (STEPS[::4], STEPS, 1),
        (STEPS[:101:4], STEPS, 0.5),
        (np.r_[0:81:2, 100:201:2], STEPS, 1),  # ten steps are no gap yet
        (np.r_[0:81:2, 102:201:2], STEPS, 0.89),
        (np.r_[0:101], np.r_[0:100, 100:201:5], 0.5),  # of the time, and not of the poses
        (STEPS[::2], np.r_[0:51, 150:201], 1),  # the reference's own gap is due from nobody
        (STEPS[:1], STEPS, 0),
        (STEPS[::40], STEPS, 1),
        (STEPS[::200], STEPS, 0),  # two poses show nothing of the way
    ],
)
def test_coverage_is_a_share_of_the_time(frames, truth, coverage, lazy, no_compute):
    errors = 1 + np.sin(STEPS) ** 2
    sides = trajectory(frames, errors, 0.001), trajectory(truth[::-1])
    with no_compute():
        sides = [side.chunk(sample=30) for side in sides] if lazy else sides
        result = ps.pose_metrics(*sides, time_tolerance=0.002)
    summary = ps.summarize(result)
    assert summary.coverage == pytest.approx(coverage, abs=1e-5)
    assert summary.rotation_error_deg == pytest.approx(errors[np.intersect1d(frames, truth)].mean())
    assert summary.auc_5 == pytest.approx(ps.pose_auc(result, [5]).values[0])


def test_poses_that_fail_are_not_spanned(score):
    table = rows(STEPS[::2])
    table[51:, 1:] = np.nan
    summary = score("nan", table, "--time-tolerance", 0.002).json["summary"]
    assert (summary["coverage"], summary["auc_5"]) == pytest.approx((0.5, 0.5), abs=0.01)


@pytest.mark.parametrize("more", [(), ("--pairs-step", 2)])
def test_models_with_other_frames_are_ranked_by_the_rule(score, command, more):
    models = {
        "half": rows(STEPS[:100:2], 0.1),
        "most": rows(STEPS[:181:2], 0.2),
        "odd": rows(STEPS[1::4], 1, 0.001),
        "even": rows(STEPS[::2], 3),
    }
    for name, table in models.items():
        ran = score(name, table, "--time-tolerance", 0.002, *more, "--archive=runs", "--run", name)
        assert (ran.code, bool(ran.err)) == (name in ("half", "most"),) * 2
    runs = {name: ps.Archive("runs").open(name) for name in models}

    def places(*names):
        compared = ps.compare({name: runs[name] for name in names})
        return compared.place.sel(metric="rotation_error_deg").fillna(0).values.tolist()

    assert places(*models) == [0, 0, 1, 2]
    assert places("half", "most") == [0, 1]
    compared = ps.compare({name: runs[name] for name in ("even", "odd")})
    assert compared.high.sel(run="odd", metric="rotation_error_deg") < 0
    assert compared.attrs["group"] == "stretch"
    table = command("table", "runs", "--format=markdown", "--metrics=rotation_error_deg").out
    assert re.findall(r"\| (\w+) +\| +\*\*", table) == ["odd"]


def test_min_coverage_admits_a_part():
    runs = {
        name: ps.pose_metrics(
            trajectory(frames, error), trajectory(STEPS), time_tolerance=0, min_coverage=0.4
        )
        for name, frames, error in [("half", STEPS[:100], 1), ("all", STEPS, 2)]
    }
    assert ps.compare(runs).place.sel(metric="rotation_error_deg").values.tolist() == [1, 2]


def test_pairs_are_of_the_predicted_frames():
    frames, errors = STEPS[::5], np.sin(STEPS)
    pairs = list(zip(TIMES[frames], TIMES[frames][3:], strict=False))
    sides = trajectory(frames, errors), trajectory(STEPS)
    plain = ps.summarize(ps.pose_metrics(*(ps.relative_poses(side, pairs) for side in sides)))
    timed = ps.summarize(ps.pose_metrics(*sides, time_tolerance=0.001, pairs_step=3))
    assert timed.pose_error_deg == pytest.approx(plain.pose_error_deg.item())
    assert (timed.coverage, timed.paired_by_time) == (1, len(pairs))


@pytest.mark.parametrize("pinned", [(), ("--reference", "truth.tum")])
def test_a_protocol_pins_the_tolerance(score, command, pinned):
    freeze = "freeze", "pose", "--protocol-id", "ours", *pinned
    assert command(*freeze, "--out", "timed.json", "--time-tolerance", 0.002).code == 0
    table = rows(STEPS[:101:4], 2, 0.001)
    ran = score("model", table, "--protocol", "timed.json", "--report", "page.html")
    assert ran.json["summary"]["coverage"] == pytest.approx(0.5)
    sides = map(ps.read_poses, ("model.tum", "truth.tum"))
    result = ps.evaluate(ps.EvaluationProtocol.load("timed.json"), *sides)
    assert ps.summarize(result).coverage == pytest.approx(0.5)
    command(*freeze, "--out", "exact.json")
    for protocol in "timed.json", "exact.json":
        refused = score("model", table, "--protocol", protocol, "--time-tolerance", 0.004)
        assert "Leave --time-tolerance out" in refused.err


@pytest.mark.parametrize("more", [(), ("--pairs-step", 1)])
def test_listed_frames_are_each_due_under_a_protocol_too(score, command, more):
    np.savetxt("frames.txt", TIMES[:200:10] + 0.001, "%.4f")
    flags = "--samples", "frames.txt", "--time-tolerance", 0.002, *more
    command(
        *["freeze", "pose", "--protocol-id", "a", "--out", "a.json", "--reference", "truth.tum"],
        *flags,
    )
    table = rows(np.delete(STEPS[::10], 5))
    for given in flags, ("--protocol", "a.json"):
        assert score("model", table, *given).json["summary"]["missing"] == (2 if more else 1)


def test_a_protocol_of_the_first_release_takes_the_predicted_frames(score, tmp_path):
    protocol = ps.freeze_protocol("pose", protocol_id="old").to_dict()
    del protocol["parameters"]["rules"]
    (tmp_path / "old.json").write_text(json.dumps(protocol))
    ran = score("model", rows(STEPS[:20:4]), "--protocol", "old.json", "--time-tolerance", 0.002)
    assert (ran.json["summary"]["expected"], ran.json["summary"]["coverage"]) == (5, 1)


def test_stores_pair_by_time(score, command):
    ps.write_store(trajectory(STEPS[:101:4], 2, 0.001), "p.zarr")
    ps.write_store(trajectory(STEPS), "r.zarr")
    flags = "score pose --prediction p.zarr --reference r.zarr --time-tolerance 0.002 --json"
    assert command(*flags.split()).json["summary"]["coverage"] == pytest.approx(0.5)


def test_a_repeated_time_keeps_its_first_pose_and_is_counted(score, command):
    ran = score("twice", np.r_[rows(STEPS), rows(STEPS[:2], 90)])
    assert (ran.err, ran.json["prediction_repeated_times"]) == ("", 2)
    assert ran.json["summary"]["rotation_error_deg"] == 0
    shown = command(*["score", "pose", "--prediction", "twice.tum", "--reference", "truth.tum"]).out
    assert "repeat a time, and are left out: 2." in shown


def test_a_trajectory_is_drawn_by_stretches_without_a_tolerance_too(score, command):
    for name, error in ("a", 1 + STEPS / 100), ("b", 3 - STEPS / 100):
        score(name, rows(STEPS, error), "--archive", "runs.zarr", "--model", name)
    (compared,) = command("compare", "runs.zarr", "--json").json["comparisons"]
    assert (compared["group"], compared["rows"][0]["drawn"]) == ("stretch", 20)
