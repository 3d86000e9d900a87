"""The preset of PanoVGGT, against what its script returns at 556bb7d for these cameras."""

import json

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

COLUMNS = [f"auc_{threshold}" for threshold in (30, 15, 5, 3)] + [
    f"{kind}{name}_error_deg"
    for name in ("rotation", "translation_direction")
    for kind in ("", "median_")
]
SCRIPT = {
    0.03: [
        0.59944444,
        0.44888889,
        0.14111111,
        0.02222222,
        2.3444009,
        2.3341362,
        4.4089478,
        3.3056436,
    ],
    0.08: [0.37277778, 0.15592593, 0, 0, 6.2509281, 6.2239283, 11.0071661, 8.6535496],
}
AUC_30 = {"hall": 0.79037037, "yard": 0.77777778, "loft": 0.82962963, "still": 0}
PROTOCOL = ps.paper_protocol("panovggt-pose")
SIZES = {"hall": 10, "yard": 3, "loft": 5, "still": 3}


def cameras(noise):
    """Return the truth for no noise. Two cameras of the loft, and all of one sequence, coincide."""
    rng, count = np.random.default_rng(7), sum(SIZES.values())
    turns, places = Rotation.from_rotvec(rng.normal(size=(count, 3))), rng.normal(size=(count, 3))
    places[14], places[-3:] = places[13] + 0.004, places[-1] + rng.normal(size=(3, 3)) / 1000
    turns = Rotation.from_rotvec(noise * rng.normal(size=(count, 3))) * turns
    places += 3 * noise * rng.normal(size=(count, 3))
    places[10:13] *= -1 if noise else 1  # the yard's directions are opposite
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = turns.as_matrix(), -turns.apply(places)
    labels = [f"{name}/{i + 2}" for name, size in SIZES.items() for i in range(size)]
    return labels, matrices


def poses(noise):
    labels, matrices = cameras(noise)
    rotation, translation = matrices[:, :3, :3], matrices[:, :3, 3]
    return ps.poses(rotation, translation=translation, samples=labels, convention="world_to_camera")


def figures(summary):
    return np.array([summary[name] for name in COLUMNS], float)


@pytest.fixture(scope="module")
def results():
    return {noise: ps.evaluate(PROTOCOL, poses(noise), poses(0)) for noise in SCRIPT}


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_summaries_equal_the_script(results, how):
    for noise, result in results.items():
        summary = ps.summarize(result, how=how)
        assert_allclose(figures(summary), SCRIPT[noise], atol=1e-6)
        assert summary.coverage == pytest.approx(1)
    areas = ps.summarize(results[0.03], by="sequence").auc_30
    assert areas.to_series().to_dict() == pytest.approx(AUC_30, abs=1e-6)


def test_a_comparison_draws_whole_sequences(results):
    compared = ps.compare({"a": results[0.03], "b": results[0.08]}).sel(metric=COLUMNS)
    for name in ("value", "paired_value"):
        assert_allclose(compared[name], list(SCRIPT.values()), atol=1e-6)
    assert (compared.group, compared.drawn.values.tolist()) == ("sequence", [4] * 8)


def test_lazy_models_share_no_sequence():
    models = xr.concat([poses(noise) for noise in SCRIPT], "model").assign_coords(model=["a", "b"])
    result = ps.evaluate(PROTOCOL, models.chunk(sample=4), poses(0).chunk(sample=7))
    assert_allclose(figures(ps.summarize(result)).T, list(SCRIPT.values()), atol=1e-6)


def test_a_scorer_takes_a_sequence_at_a_time():
    scorer = ps.Scorer(ps.paper_protocol("panovggt-pose", reference=poses(0)))
    for rows in np.split(np.arange(21), [10, 13, 18]):
        scorer.update(poses(0.03).isel(sample=rows), poses(0).isel(sample=rows))
    assert_allclose(figures(ps.summarize(scorer.result())), SCRIPT[0.03], atol=1e-6)


def test_sequences_can_keep_their_trapezoids():
    sides = [ps.relative_poses(poses(noise), "all") for noise in (0.03, 0)]
    result = ps.pose_metrics(*sides, script={"paper": "own", "by_sequence": True})
    each = ps.summarize(ps.pose_metrics(*sides), by="sequence")
    assert ps.summarize(result).auc_10 == pytest.approx(float(each.auc_10.mean()))


def test_the_pairs_of_a_lost_frame_are_misses():
    summary = ps.summarize(ps.evaluate(PROTOCOL, poses(0).drop_sel(sample="yard/3"), poses(0)))
    assert (summary.missing, summary.auc_5) == (2, pytest.approx((1 + 1 / 3 + 1 + 0) / 4))


@pytest.mark.parametrize("frozen", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_the_command(tmp_path, monkeypatch, command, frozen):
    monkeypatch.chdir(tmp_path)
    for folder, noise in ("truth", 0), ("model", 0.03):
        for label, matrix in zip(*cameras(noise), strict=True):
            (tmp_path / folder / label).parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(f"{folder}/{label}.pose.txt", np.linalg.inv(matrix))
    terms = "--reference", "truth", "--paper", "panovggt"
    if frozen:
        command("freeze", "pose", *terms, "--protocol-id", "p", "--out", "p.json")
        terms = "--reference", "truth", "--protocol", "p.json", "--archive", "runs.zarr"
    found = command("score", "pose", "--prediction", "model", *terms, "--format", "json")
    assert_allclose(figures(json.loads(found.out)["summary"]), SCRIPT[0.03], atol=1e-6)
