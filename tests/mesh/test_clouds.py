"""A point cloud on either side, against brute force and closed forms."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import panorai_scroliq as ps
from panorai_scroliq.cli.main import main
from panorai_scroliq.mesh import sample_digests

from ..io.picture_files import put
from .files.test_formats import cloud_ply
from .test_comparing import FACES, SQUARE, figures_of


def test_two_clouds_against_brute_force(rng, tmp_path):
    own, true = rng.normal(size=(300, 6)), rng.normal(size=(400, 6))
    own[:20, 3:] = true[:50, 3:] = 0  # these have no normal
    own[-9:], true[-9:] = own[-10], true[-10]
    seen = rng.random(400) < 0.7
    for name, rows in {"own.ply": own, "true.ply": true}.items():
        (tmp_path / name).write_bytes(cloud_ply(rows))
    np.save(tmp_path / "seen.npy", seen)
    prediction = ps.read_meshes(tmp_path / "own.ply").assign_coords(sample=["true"])
    reference = ps.read_meshes(tmp_path / "true.ply", mask=tmp_path / "seen.npy")
    found = ps.mesh_metrics(prediction, reference, threshold=0.3).compute()
    apart = cdist(own[:, :3], true[:, :3])
    out, back, normals = apart.min(1), apart.min(0)[seen], true[apart.argmin(1), 3:]
    both = own[:, 3:].any(1) & normals.any(1)
    expected = {
        "accuracy_mean": out.mean(),
        "accuracy_median": np.median(out),
        "completeness_mean_distance": back.mean(),
        "completeness_median_distance": np.median(back),
        "precision": np.mean(out <= 0.3),
        "recall": np.mean(back <= 0.3),
        "normal_consistency": abs(
            1 - cdist(own[both, 3:], normals[both], "cosine").diagonal()
        ).mean(),
    }
    assert {name: found[name].item() for name in expected} == pytest.approx(expected, rel=1e-12)


def test_a_cloud_and_a_mesh_either_way(rng):
    points = rng.random((50, 3))
    found, back = figures_of(points, (SQUARE, FACES)), figures_of((SQUARE, FACES), points)
    assert found["accuracy_mean"] == pytest.approx(points[:, 2].mean())
    grid = (np.indices((100, 100, 1)).reshape(3, -1).T + np.array([0.5, 0.5, 0])) / 100
    assert back["accuracy_mean"] == pytest.approx(cdist(grid, points).min(1).mean(), rel=1e-3)
    assert found["chamfer"] == pytest.approx(back["chamfer"])
    assert np.isnan([found["normal_consistency"], back["normal_consistency"]]).all()


def test_stated_normals_meet_those_of_faces_and_enter_the_digest(tmp_path):
    digests = set()
    for normal, cosine in ([0, 3, -4], 0.8), ([0, 0, 0], np.nan):
        (tmp_path / "mesh.ply").write_bytes(cloud_ply(np.c_[SQUARE, [normal] * 4]))
        sides = ps.read_meshes(tmp_path), (SQUARE, FACES)
        for pair in sides, sides[::-1]:
            assert figures_of(*pair)["normal_consistency"] == pytest.approx(cosine, nan_ok=True)
        digests.add(sample_digests(None, sides[0], "reference", False).values.item())
    assert len(digests) == 2


def test_a_missing_sample_pools_alike_whatever_the_area():
    points = SQUARE * 9
    result = ps.mesh_metrics(
        {"a": (points, FACES)},
        {"a": points, "b": (points, None, np.ones(4, bool))},
        threshold=9,
    )
    assert ps.summarize(result, "pooled").precision == pytest.approx(0.5)


def test_other_units_and_what_is_no_cloud():
    with pytest.raises(ps.InputError, match="1000 times the size"):
        figures_of(1000 * SQUARE, (SQUARE, FACES))
    assert figures_of(np.zeros((1, 3)), np.ones((1, 3)))["chamfer"] == pytest.approx(3**0.5)
    for faulty in np.empty((0, 3)), np.ones((4, 2)), SQUARE * np.nan, (SQUARE, []):
        found = ps.mesh_metrics(faulty, SQUARE, threshold=1, on_error="record")
        assert found.status.values.item() == "failed"


def test_a_rival_that_lacks_a_sample_does_not_make_normals_due():
    both = {"a": SQUARE, "b": SQUARE}
    sides = {"whole": both, "part": {"a": SQUARE}}
    runs = {name: ps.mesh_metrics(own, both, threshold=1).compute() for name, own in sides.items()}
    assert ps.compare(runs).covered.sel(run="whole").all()


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_a_missing_sample_scores_0_for_normals_only_where_others_have_some(how):
    reference = dict.fromkeys("ab", (SQUARE, FACES))
    for own, expected in (SQUARE, np.nan), ((SQUARE, FACES), 0.5):
        found = ps.summarize(ps.mesh_metrics({"a": own}, reference, threshold=1), how)
        assert found.normal_consistency.item() == pytest.approx(expected, nan_ok=True)
        assert found.recall.item() == pytest.approx(0.5)


def test_the_command_leaves_normals_undefined_in_an_incomplete_run(tmp_path, capsys):
    put(tmp_path, dict.fromkeys(["own/a.ply", "true/a.ply", "true/b.ply"], cloud_ply(SQUARE)))
    sides = ["--prediction", str(tmp_path / "own"), "--reference", str(tmp_path / "true")]
    assert main(["score", "mesh", *sides, "--threshold", "1"]) == 1
    assert re.search("normal_consistency ↑ +n/a", capsys.readouterr().out)
