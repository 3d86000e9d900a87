"""Mesh against mesh, against closed forms and libigl."""

import igl
import numpy as np
import pytest
import shapely
import trimesh

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz
from panorai_scroliq.mesh.declaration import METRICS
from panorai_scroliq.mesh.files.polygons import decode_obj

from .files.test_ply import ply

SQUARE, FACES = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), [[0, 1, 2], [0, 2, 3]]
LIFTED = SQUARE + np.array([0, 0, 0.3])
DISTANCES = ["accuracy_mean", "accuracy_median", "completeness_mean_distance", "chamfer"]
OF_OLD = {"rules": 1, "area_points": 0}  # what a protocol of 0.1.0 stands for


@pytest.mark.parametrize(("threshold", "fscore"), [(0.5, 1), (0.3, 1), (0.2, 0)])
def test_a_lifted_square(threshold, fscore):
    found = ps.summarize(ps.mesh_metrics((LIFTED, FACES), (SQUARE, FACES), threshold=threshold))
    assert [found[name] for name in DISTANCES] == pytest.approx([0.3] * 4)
    assert (found.fscore, found.normal_consistency) == (fscore, 1)


@pytest.mark.parametrize("weighting", ["area", "vertex"])
def test_vertices_against_libigl(rng, weighting):
    balls = [trimesh.creation.icosphere(n) for n in (2, 3)]
    (v, f), (rv, rf) = (
        (b.vertices + rng.normal(0, 0.02, b.vertices.shape), b.faces) for b in balls
    )
    f, rf = np.array(f), np.vstack([rf, [[0, 0, 1]]])  # one face has no area
    seen = rng.random(len(rv)) < 0.7
    options = {"threshold": 0.02, "weighting": weighting} | (OF_OLD if weighting == "area" else {})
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
    # Out of reach is the other triangle's tip, over 0.4 from the diagonal. The mask drops it.
    assert recalls == pytest.approx([1 - (0.5**0.5 - 0.4) ** 2, 1], rel=1e-3)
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


def figures_of(prediction, reference, threshold=0.05, **options):
    found = ps.mesh_metrics(prediction, reference, threshold=threshold, **options).compute()
    return {metric.name: found[metric.name].item() for metric in METRICS}


def arrays(mesh):
    return np.array(mesh.vertices), np.array(mesh.faces)


def gridded(sides, height=lambda x, y: 0 * x):
    """The square from -1 to 1, in 2 * sides ** 2 triangles."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, sides + 1)] * 2)
    first = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1, 1)
    faces = first + np.array([[0, 1, sides + 2], [0, sides + 2, sides + 1]])
    return np.dstack([x, y, height(x, y)]).reshape(-1, 3), faces.reshape(-1, 3)


def test_a_wall_is_recalled_by_its_area_and_not_by_its_corners():
    outer, inner = 4 * SQUARE, 3.6 * SQUARE + [0.2, 0.2, 0]
    sides = [(i, (i + 1) % 4) for i in range(4)]
    rim = (
        np.vstack([outer, inner]),
        [f for i, j in sides for f in ([i, j, j + 4], [i, j + 4, i + 4])],
    )
    found = figures_of(rim, (outer, FACES))
    assert found["recall"] == pytest.approx(1 - (3.5 / 4) ** 2, rel=2e-3)
    assert found["completeness_mean_distance"] == pytest.approx(3.6**3 / 6 / 16, rel=2e-3)
    assert (found["precision"], found["accuracy_mean"]) == (1, 0)
    assert figures_of(rim, (outer, FACES), weighting="vertex")["recall"] == 1


def test_a_flat_square_under_a_roof():
    roof = gridded(2, lambda x, y: 1 - abs(x))  # at 45°, so the distance is the height over √2
    for sides in 1, 40:
        found = figures_of(gridded(sides), roof, 0.1)
        expected = [0.5 / 2**0.5, 0.5 / 2**0.5, 0.1 * 2**0.5, 0.5, 0.1, 0.5**0.5]
        names = ["accuracy_mean", "accuracy_median", "precision", "completeness_mean_distance"]
        names += ["recall", "normal_consistency"]
        assert [found[name] for name in names] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("turn", [0, 45, 31])
def test_a_box_against_itself(turn):
    box = trimesh.creation.box([1, 2, 3])
    box = arrays(box.apply_transform(trimesh.transformations.euler_matrix(np.radians(turn), 0, 0)))
    found = figures_of(box, box, threshold=0)
    assert (found["chamfer"], found["fscore"]) == (0, 1)
    assert found["normal_consistency"] == pytest.approx(1, abs=1e-12)


def noisy_balls(rng):
    balls = [trimesh.creation.icosphere(n) for n in (1, 2)]
    for ball in balls:
        ball.vertices = ball.vertices * [1, 2, 3] + rng.normal(0, 0.05, ball.vertices.shape)
    return balls


@pytest.mark.parametrize("boxes", [False, True])
def test_no_figure_depends_on_the_triangles_or_their_order(rng, boxes):
    pair = [trimesh.creation.box(s) for s in ([1.06, 1.2, 1.3], [1, 1, 1])]
    pair = pair if boxes else noisy_balls(rng)
    others = []
    for mesh in pair:
        vertices, faces = arrays(mesh.subdivide())
        vertices, faces = trimesh.remesh.subdivide(vertices, faces, np.arange(0, len(faces), 3))
        others.append((vertices, rng.permuted(rng.permutation(faces), axis=1)))
    assert figures_of(*others) == pytest.approx(figures_of(*map(arrays, pair)), rel=1e-6)


def test_area_means_against_random_points_and_libigl(rng):
    pair, expected = noisy_balls(rng), []
    for start, end in pair, pair[::-1]:
        points = trimesh.sample.sample_surface(start, 100_000, seed=1)[0]
        distances = igl.point_mesh_squared_distance(np.array(points), *arrays(end))[0] ** 0.5
        expected += [distances.mean(), np.median(distances), np.mean(distances <= 0.1)]
    found = figures_of(*map(arrays, pair), 0.1)
    names = ["accuracy_mean", "accuracy_median", "precision"]
    names += ["completeness_mean_distance", "completeness_median_distance", "recall"]
    assert [found[name] for name in names] == pytest.approx(expected, rel=0.015)


def test_a_sliver_is_sampled_and_a_line_fails_its_sample():
    assert figures_of((LIFTED * [1, 1e-6, 1], FACES), (SQUARE, FACES))["accuracy_mean"] == (
        pytest.approx(0.3)
    )
    line = np.outer([0.1, 0.4, 0.7], [1, 2, 3]), [[0, 1, 2]]  # with an area of rounding errors
    found = ps.mesh_metrics(line, (SQUARE, FACES), threshold=1, on_error="record").compute()
    assert (found.status.item(), found.fscore.item()) == ("failed", 0)


def test_runs_at_the_vertices_of_old_are_not_compared_with_means_over_the_area():
    sides = {"a": (LIFTED, FACES)}, {"a": (SQUARE, FACES)}
    for weighting in "vertex", "area":
        new = ps.mesh_metrics(*sides, threshold=1, weighting=weighting).compute()
        old = ps.mesh_metrics(*sides, threshold=1, weighting=weighting, **OF_OLD).compute()
        if weighting == "vertex":
            assert not ps.compare({"old": old, "new": new}).difference.any()
    with pytest.raises(ps.InputError, match="not comparable: area_points is 0 against"):
        ps.compare({"old": old, "new": new})


@pytest.mark.parametrize("factor", [1000, 39.37, 0.01])
def test_other_units_are_refused_until_they_are_declared(factor):
    sides = (factor * LIFTED, FACES), (LIFTED, FACES)
    with pytest.raises(ps.InputError, match=f"{factor} times.*the prediction or the reference"):
        figures_of(*sides, on_error="record")
    with pytest.raises(ps.InputError, match="declared for the reference"):
        figures_of(ps.meshes(sides[0], units="m"), sides[1])
    declared = figures_of(*(ps.meshes(side, units="m") for side in sides))
    assert declared["fscore"] == figures_of(*sides, **OF_OLD)["fscore"] == 0


def test_a_small_patch_and_a_stray_face_are_no_other_units():
    wall = 100 * SQUARE, FACES
    assert figures_of((SQUARE + np.array([50, 50, 0]), FACES), wall)["precision"] == 1
    stray = np.vstack([wall[0], SQUARE + 1e5]), [*FACES, [4, 5, 6]]
    assert figures_of(stray, wall)["recall"] == 1


def test_each_way_out_of_undeclared_units(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, vertices in {"mm.ply": 1000 * LIFTED, "m.ply": SQUARE}.items():
        trimesh.Trimesh(vertices, FACES).export(name)
    line = "score mesh --prediction mm.ply --reference m.ply --threshold 0.5 --json"
    refused = command(*line.split())
    assert refused.code == 2
    assert "--prediction-units and --reference-units" in refused.err
    for flags, fscore in {
        "--prediction-scale 0.001": 1,
        "--prediction-units m --reference-units m": 0,
    }.items():
        assert command(*line.split(), *flags.split()).json["summary"]["fscore"] == fscore


def test_meshes_of_other_types_do_not_drop_out_of_a_reference(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tifxyz(tmp_path / "r" / "grid", SQUARE[[[0, 1], [3, 2]]] + 5)
    (tmp_path / "p").mkdir()
    for name in "p/a.ply", "p/a.stl", "r/a.ply", "r/a.glb", "r/grid/export.stl":
        trimesh.Trimesh(SQUARE, FACES).export(name)
    line = ["score", "mesh", "--prediction", "p", "--threshold", 1, "--json", "--reference"]
    assert command(*line, "r").json["summary"]["expected"] == 2  # copies are no samples

    for name in "b.fbx", "b.json", "c.LAS", "d.ply.gz":
        (tmp_path / "r" / name).write_text("{}")
    refused = command(*line, "r")
    assert (refused.code, "'b.fbx', 'c.LAS', 'd.ply.gz', of a type" in refused.err) == (2, True)
    (tmp_path / "split.txt").write_text("a\n")
    for way_out in ["r/**/*.ply"], ["r", "--samples", "split.txt"]:
        assert command(*line, *way_out).json["summary"]["expected"] == 1
    assert ps.read_meshes("r", samples=["a"]).sizes["sample"] == 1

    (tmp_path / "r" / "e").mkdir()
    for name in "floor.ply", "walls.fbx":
        (tmp_path / "r" / "e" / name).touch()
    with pytest.raises(ps.InputError, match=r"holds 'e/walls\.fbx', of a type"):
        ps.read_meshes("r", samples=["e"])


def obj(vertices, polygon):
    lines = [f"v {x} {y} {z}" for x, y, z in vertices]
    return "\n".join([*lines, "f " + " ".join(str(i + 1) for i in polygon)]).encode()


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_an_l_shaped_floor_has_its_own_area(tmp_path, suffix):
    corners = [[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]]
    content = obj(corners, range(6)) if suffix == "obj" else ply([range(6)], vertices=corners)
    (tmp_path / f"mesh.{suffix}").write_bytes(content)
    sides = (2 * SQUARE, FACES), ps.read_meshes(tmp_path)
    assert figures_of(*sides, 0)["precision"] == pytest.approx(3 / 4, rel=1e-3)
    assert figures_of(*sides, 0, **OF_OLD)["precision"] == pytest.approx(2 / 3)


def test_concave_polygons_are_cut_within_their_outline(rng):
    comb = [[0, 0], [5, 0], *([x + d, 3 - 2 * (x % 2)] for x in range(4, -1, -1) for d in (1, 0))]
    keyhole = [[0, 0], [3, 0], [3, 3], [0, 3], [0, 0], [1, 1], [1, 2], [2, 2], [2, 1], [1, 1]]
    stars = [
        rng.uniform(0.2, 2, (n, 1)) * [[np.cos(t), np.sin(t)] for t in np.arange(n) * 2 * np.pi / n]
        for n in range(4, 30)
    ]
    for outline in map(np.array, [comb, keyhole, *stars]):
        for first in range(min(len(outline), 12)):
            vertices = outline @ np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
            mesh = decode_obj(obj(vertices, np.roll(range(len(outline)), first)), "mesh")
            area = trimesh.triangles.area(
                vertices[mesh.faces if mesh.unfolded is None else mesh.unfolded]
            ).sum()
            assert area == pytest.approx(shapely.Polygon(outline).area)
    crossed = decode_obj(obj(rng.normal(size=(40, 3)), range(40)), "mesh")
    assert set(crossed.unfolded.ravel()) == set(range(40))
