"""Mesh against mesh, against closed forms and libigl."""

import igl
import numpy as np
import pytest
import trimesh

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz

SQUARE, FACES = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), [[0, 1, 2], [0, 2, 3]]
LIFTED = SQUARE + np.array([0, 0, 0.3])
DISTANCES = ["accuracy_mean", "accuracy_median", "completeness_mean_distance", "chamfer"]


@pytest.mark.parametrize(("threshold", "fscore"), [(0.5, 1), (0.3, 1), (0.2, 0)])
def test_a_lifted_square(threshold, fscore):
    found = ps.summarize(ps.mesh_metrics((LIFTED, FACES), (SQUARE, FACES), threshold=threshold))
    assert [found[name] for name in DISTANCES] == pytest.approx([0.3] * 4)
    assert (found.fscore, found.normal_consistency) == (fscore, 1)


@pytest.mark.parametrize("weighting", ["area", "vertex"])
def test_against_libigl(rng, weighting):
    balls = [trimesh.creation.icosphere(n) for n in (2, 3)]
    (v, f), (rv, rf) = (
        (b.vertices + rng.normal(0, 0.02, b.vertices.shape), b.faces) for b in balls
    )
    f, rf = np.array(f), np.vstack([rf, [[0, 0, 1]]])  # one face has no area
    seen = rng.random(len(rv)) < 0.7
    options = {"threshold": 0.02, "weighting": weighting}
    found = ps.mesh_metrics((np.vstack([v, [9, 9, 9]]), f), (rv, rf, seen), **options).compute()

    def figures(points, faces, kept, *other):
        distances = (
            igl.point_mesh_squared_distance(np.array(points), *map(np.array, other))[0][kept] ** 0.5
        )
        areas = np.bincount(faces.ravel(), trimesh.triangles.area(points[faces]).repeat(3))[kept]
        weights = areas if weighting == "area" else None
        median = np.quantile(distances, 0.5, weights=areas, method="inverted_cdf")
        means = (np.average(x, weights=weights) for x in (distances, distances <= 0.02))
        return *means, float(median) if weighting == "area" else np.median(distances)

    names = ["accuracy_mean", "precision", "accuracy_median"]
    names += ["completeness_mean_distance", "recall", "completeness_median_distance"]
    expected = [*figures(v, f, ..., rv, rf), *figures(rv, rf, seen, v, f)]
    assert [found[name].item() for name in names] == pytest.approx(expected)


def test_a_tilt_is_the_cosine_of_the_normals():
    tilted = SQUARE + np.outer(SQUARE[:, 0], [0, 0, 1])
    found = ps.mesh_metrics((tilted, [[0, 1, 2], [3, 2, 0]]), (SQUARE, FACES), threshold=1)
    assert float(found.normal_consistency[0]) == pytest.approx(0.5**0.5)


def test_folders_units_masks_and_faults(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {f"r/{name}.obj": (SQUARE, FACES) for name in "abc"}
    files |= {f"p/a/{i}.ply": (1000 * LIFTED, [face]) for i, face in enumerate(FACES)}
    for name, mesh in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.Trimesh(*mesh, process=False).export(name)
    (tmp_path / "p" / "b.obj").write_text("v 0 0 0\n")
    line = "score mesh --prediction p --reference r --threshold 0.5 --reference-units m --json"
    assert "Nothing is converted" in command(*line.split(), "--prediction-units", "mm").err
    ran = command(*line.split(), "--prediction-scale", 0.001, "--how", "pooled")
    assert [row["status"] for row in ran.json["samples"]] == ["ok", "failed", "missing"]
    assert "face" in ran.json["samples"][1]["reason"]
    summary = ran.json["summary"]
    assert [ran.code, summary["chamfer"], summary["recall"]] == pytest.approx([1, 0.3, 1 / 3])

    np.save("seen.npy", [True, True, True, False])
    line = "score mesh --prediction p/a/0.ply --prediction-scale 0.001 --threshold 0.5 --json"
    recalls = [
        command(*line.split(), "--reference", "r/a.obj", *mask).json["summary"]["recall"]
        for mask in ([], ["--reference-mask", "seen.npy"])
    ]
    assert recalls == pytest.approx([5 / 6, 1])
    whole = line.replace("p/a/0.ply", "p/a --prediction-whole").split()
    assert command(*whole, "--reference", "r/c.obj").json["summary"]["recall"] == 1


def test_a_stamp_gives_the_units_and_the_scan(tmp_path):
    for name in "ab":
        stamp = {"vc_open_data_coordinate_space": f"{name}/1@L0"}
        write_tifxyz(tmp_path / name / "w", SQUARE[[[0, 1], [3, 2]]] + 5, **stamp)
    a, b = (ps.read_meshes(tmp_path / name) for name in "ab")
    assert a.units == "voxels"
    with pytest.raises(ps.InputError, match="one scan"):
        ps.mesh_metrics(a, b, threshold=1)
