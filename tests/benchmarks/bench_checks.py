"""Surfaces without annotations, and mesh against mesh."""

import json
import shutil
from functools import partial
from unittest import mock

import igl
import igl.copyleft.cgal
import numpy as np
import tifffile
import zarr
from scipy.spatial import cKDTree

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral
from panorai_scroliq.mesh.comparison.evaluate import Shape
from panorai_scroliq.scroll.checks.declaration import CHECK
from panorai_scroliq.scroll.checks.isometry import Flattening

from .harness import Row, best_times, in_new_process, time_ratio

SCAN = {"volume_root": "scan", "level": 0}
COMMAND = "from panorai_scroliq.cli.main import main; assert main({!r}.split()) < 2"


class Wavy(Spiral):
    """Edges of two windings at one height would touch, which CGAL counts as a crossing."""

    def xyz(self, turns, z, outward=0.0):
        return super().xyz(turns, z + 7 * np.sin(20 * turns + z / 300), outward)


def fit(folder, windings, misfit=None, **shape):
    layout = {"rows": 101, "columns": 1000, "core_radius": 1500, "height": 2000, "gap": 20} | shape
    Wavy(windings=windings, **layout).write_fit(folder, misfit)
    return folder


def arrays(folder):
    mesh = Shape.of([part.load() for part in ps.read_surface(folder, **SCAN).meshes], "fit").mesh
    return mesh.vertices, mesh.faces


def bench_crossings(scratch):
    folder = fit(
        scratch / "fit", 5, lambda t, z: 30 * np.sin(9 * t + z / 99) * (abs(t - 2.5) < 0.4)
    )
    (vertices, faces), found = arrays(folder), {}

    def ours():
        found["ours"] = ps.surface_checks(ps.read_surface(folder, **SCAN)).compute()

    def cgal():
        found["cgal"] = igl.copyleft.cgal.remesh_self_intersections(
            vertices, faces, detect_only=True
        )

    ours()
    times = best_times(ours, cgal, repeat=1, warm=False)
    centres = found["ours"].xyz.values[found["ours"].crossing.values]
    theirs = vertices[faces[np.unique(found["cgal"][2])]].mean(axis=1)
    np.testing.assert_allclose(np.sort(centres, axis=0), np.sort(theirs, axis=0))
    work = (
        f"All checks of a million triangles, {len(theirs):,} of which cross, against libigl's CGAL"
    )
    yield time_ratio(work, *times, at_most=1)


def bench_isometry(scratch):
    def unmeasured(name, mesh, triangles, areas, options):
        none = np.zeros(len(triangles), "f4")
        names = "stretch", "distorted", "face_scale", "face_angle_error_deg", "folded"
        names += "texture_row", "texture_column"
        sums = dict.fromkeys([s.name for s in CHECK.statistics], 1.0)
        return dict.fromkeys(names, none) | {"flattening": Flattening(name, sums, none[:1], "")}

    def check(path):
        ps.surface_checks(ps.read_surface(path, **SCAN)).drop_dims("face").compute()

    def without(path):
        stubs = {"measure_flattening": unmeasured, "textured": lambda surface, _: surface.parts}
        with mock.patch.multiple("panorai_scroliq.scroll.checks.faces", **stubs):
            check(path)

    vertices, faces = arrays(fit(scratch / "one", 1))
    with (scratch / "one.obj").open("w") as file:
        np.savetxt(file, vertices, "v %g %g %g")
        np.savetxt(file, np.argwhere(np.ones((101, 1000))) * [20, 9.5], "vt %g %g")
        np.savetxt(file, 1 + faces.repeat(2, axis=1), "f %d/%d %d/%d %d/%d")
    paths = {"a million triangles": fit(scratch / "fit", 5), "an OBJ": scratch / "one.obj"}
    for what, path in paths.items():
        times = best_times(partial(check, path), partial(without, path), repeat=3)
        yield time_ratio(
            f"The checks of {what}, against those without isometry", *times, at_most=1.2
        )


def bench_check_at_scale(scratch):
    lines = [f"scroll check --level 0 --surface {fit(scratch / str(n), n)}" for n in (1, 15, 150)]
    _, small, large = (in_new_process(COMMAND.format(line)) for line in lines)
    work = "scroll check on 30 million triangles"
    yield time_ratio(f"{work}, against 3 million", large.seconds, small.seconds, at_most=15)
    yield Row(work, large.peak_mb, " MB peak RSS", "", at_most=4000)


READ_CHUNKS = """
import numpy as np, zarr
from concurrent.futures import ThreadPoolExecutor
volume, corners = zarr.open_array({volume!r}, mode="r"), np.load({corners!r}).tolist()
def read(corner):
    return volume[tuple(slice(start, start + 128) for start in corner)].shape
with ThreadPoolExecutor(2) as pool:
    list(pool.map(read, corners))
"""


def bench_support(scratch):
    folder = fit(scratch / "fit", 10, height=10_000, rows=251, columns=250)
    path, rng = scratch / "volume", np.random.default_rng(0)
    volume = zarr.create_array(path, shape=(20_000, 8000, 8000), chunks=(128,) * 3, dtype="u1")
    corners = np.unique(arrays(folder)[0][:, ::-1] // 128, axis=0).astype(int) * 128
    sheets = np.arange(128)[:, None] % 20 < 3
    volume[:128, :128, :128] = sheets * rng.integers(200, 216, (128,) * 3, "u1")
    for z, y, x in corners // 128:
        (path / f"c/{z}/{y}").mkdir(parents=True, exist_ok=True)
        (path / f"c/{z}/{y}/{x}").hardlink_to(path / "c/0/0/0")
    np.save(scratch / "corners.npy", corners)
    line = (
        f"scroll support --surface {folder} --level 0 --volume {path} --threshold 128 --tolerance 2"
    )
    in_new_process(COMMAND.format(line.replace(str(folder), str(fit(scratch / "one", 1, rows=3)))))
    ours = in_new_process(COMMAND.format(line))
    only = in_new_process(
        READ_CHUNKS.format(volume=str(path), corners=str(scratch / "corners.npy"))
    )
    work = (
        f"Support and explained_share of 630,000 vertices, against reading {len(corners):,} chunks"
    )
    yield time_ratio(work, ours.seconds, only.seconds, at_most=2)
    yield Row("scroll support", ours.peak_mb, " MB peak RSS", "", at_most=2000)


READ_GRIDS = """
import hashlib, io, pathlib, tifffile
for folder in pathlib.Path({!r}).iterdir():
    files = [path.read_bytes() for path in folder.glob("*.tif")]
    planes = [(hashlib.sha256(one), tifffile.imread(io.BytesIO(one))) for one in files]
    del files, planes
"""
TIMED = "import time; start = time.process_time()\n{}\nprint(time.process_time() - start)"


def bench_padding(scratch):
    spiral = Wavy(windings=2, rows=400, columns=500, core_radius=300, height=2000, gap=20)
    spiral.write_fit(cropped := scratch / "cropped")
    for path in shutil.copytree(cropped, padded := scratch / "padded").glob("*/?.tif"):
        plane = np.pad(tifffile.imread(path), [(900, 1000), (1100, 1300)], constant_values=-1)
        tifffile.imwrite(path, plane, compression="zlib")
    points = Wavy(windings=6, core_radius=300, height=2000, gap=20).collections()
    (scratch / "points.json").write_text(json.dumps(points))
    split = f"--inputs {scratch}/points.json --out {scratch}/split --share 0.5 --tolerance 2"
    in_new_process(COMMAND.format(f"scroll targets {split} --volume-root scan --level 0"))
    volume = zarr.create_array(scratch / "v", shape=(9000,) * 3, chunks=(64,) * 3, dtype="u1")
    volume[0, 0, 0] = 255
    reads = [in_new_process(TIMED.format(READ_GRIDS.format(str(f)))) for f in (padded, cropped)]
    for verb, flags in {
        "check": "",
        "support": f"--volume {scratch}/v --threshold 128 --tolerance 2",
        "score": f"--spec {scratch}/split/spec.json --volume-root scan",
    }.items():
        lines = (f"scroll {verb} --level 0 {flags} --surface {f}" for f in (padded, cropped))
        # The second run of each is timed, in CPU seconds and without the imports.
        ours, base = (in_new_process(f"{c}\n{TIMED.format(c)}") for c in map(COMMAND.format, lines))
        seconds = [float(one.output.split()[-1]) for one in (ours, base, *reads)]
        work = f"scroll {verb} of grids that are 97% padding, less reading them, against cropped"
        yield time_ratio(work, seconds[0] - seconds[2], seconds[1] - seconds[3], at_most=1.5)
        peak = (ours.peak_mb - reads[0].peak_mb + reads[1].peak_mb) / base.peak_mb
        yield Row(work, peak, "x the memory", "", at_most=1.5)


def bench_mesh_against_mesh(scratch):
    folders = fit(scratch / "a", 5), fit(scratch / "b", 5, lambda t, z: 3 * np.sin(40 * t + z / 70))
    a, b = map(arrays, folders)

    def ours():
        sides = (
            ps.read_meshes(folder, whole=True).assign_coords(sample=["a"]) for folder in folders
        )
        return ps.mesh_metrics(*sides, threshold=2, weighting="vertex").compute()

    def libigl():
        return [
            igl.point_mesh_squared_distance(one[0], *other)[0] for one, other in ((a, b), (b, a))
        ]

    np.testing.assert_allclose(ours().chamfer, np.sqrt(libigl()).mean())
    times = best_times(ours, libigl, repeat=2, warm=False)
    yield time_ratio("Meshes of a million triangles from files, against libigl", *times, at_most=1)


def bench_cloud_against_cloud(scratch):
    """Two noisy scans of the walls of a room."""
    rng = np.random.default_rng(0)
    rays = rng.normal(size=(2, 1_000_000, 3))
    a, b = rays / abs(rays).max(2, keepdims=True) * [4, 3, 1.5] + rng.normal(0, 0.01, rays.shape)

    def ours():
        return ps.mesh_metrics(a, b, threshold=0.02).compute().chamfer.item()

    def scipy():
        pairs = (a, b), (b, a)
        return np.mean([cKDTree(other).query(one, workers=2)[0] for one, other in pairs])

    np.testing.assert_allclose(ours(), scipy())
    times = best_times(ours, scipy, repeat=2, warm=False)
    yield time_ratio("A million points against a million, against cKDTree", *times, at_most=1)
