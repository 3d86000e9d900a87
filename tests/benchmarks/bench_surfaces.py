"""The nearest point on a spiral fit, beside libigl."""

import json

import igl
import numpy as np
import tifffile

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz

from .harness import Row, best_times, duration, in_new_process, time_ratio

SMALL = Spiral(windings=60, rows=42, columns=204, height=820)
LARGE = Spiral(windings=150, rows=251, columns=401, height=5000)

SCORE = """
import hashlib, json, time, numpy as np, panorai_scroliq as ps
spec = ps.freeze_spec(
    np.arange({count}).astype(str), np.load({points!r}),
    volume_root="scan", tolerance_voxels=3, fit_ids=["fit"],
)
start = time.perf_counter()
result = ps.surface_residuals(ps.read_surface({paths!r}, volume_root="scan", level=0), spec)
errors = result[{variables!r}].compute().error_voxels.values
print(json.dumps([hashlib.sha256(errors).hexdigest(), errors.max(), time.perf_counter() - start]))
"""


def near(spiral, count):
    rng = np.random.default_rng(0)
    turns, height = (
        rng.uniform(0, spiral.windings - 0.01, count),
        rng.uniform(0, spiral.height, count),
    )
    return spiral.xyz(turns, spiral.bottom + height, rng.normal(0, 2, count))


def merged(folder):
    """The windings side by side are one grid, bridges included."""
    grids = [
        np.stack([tifffile.imread(winding / f"{axis}.tif") for axis in "xyz"], axis=-1)
        for winding in sorted(folder.iterdir())
    ]
    grid = np.hstack(grids).astype(float)
    index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    top_left, top_right = index[:-1, :-1], index[:-1, 1:]
    bottom_left, bottom_right = index[1:, :-1], index[1:, 1:]
    halves = [(bottom_left, top_left, top_right), (bottom_left, top_right, bottom_right)]
    return grid.reshape(-1, 3), np.vstack([np.stack(h, axis=-1).reshape(-1, 3) for h in halves])


def scored(scratch, paths, points, variables=("error_voxels",)):
    np.save(scratch / "points.npy", points)
    process = in_new_process(
        SCORE.format(
            count=len(points),
            points=str(scratch / "points.npy"),
            paths=[str(scratch / path) for path in paths],
            variables=list(variables),
        )
    )
    return process.peak_mb, *json.loads(process.output)


def bench_nearest_surface(scratch):
    SMALL.write_fit(scratch)
    points, (vertices, faces) = near(SMALL, 200_000), merged(scratch)
    assert len(faces) > 1_000_000
    ids = np.arange(len(points)).astype(str)
    spec = ps.freeze_spec(ids, points, volume_root="scan", tolerance_voxels=3, fit_ids=["fit"])

    def ours():
        surface = ps.read_surface(scratch, volume_root="scan", level=0)
        return ps.surface_residuals(surface, spec).error_voxels.values

    def bare():
        return igl.point_mesh_squared_distance(points, vertices, faces)[0]

    np.testing.assert_allclose(ours(), np.sqrt(bare()), rtol=0, atol=1e-9)
    work = "200,000 points near a million triangles: from the files, against libigl from memory"
    yield time_ratio(work, *best_times(ours, bare, repeat=3, warm=False), at_most=1)


def bench_far_patches(scratch):
    SMALL.write_fit(scratch / "fit")
    row, column = np.indices((35, 44))
    patch = np.stack([20 * column, 20 * row, 3 * np.sin(row + column)], axis=-1)
    for number, corner in enumerate(np.random.default_rng(0).uniform(5000, 20_000, (10_000, 3))):
        write_tifxyz(scratch / "patches" / f"p{number}", patch + corner)
    points = near(SMALL, 200_000)
    scored(scratch, ["fit"], points[:10])  # compiling would count towards the smaller peak
    alone, answer, *_ = scored(scratch, ["fit"], points)
    peak, same, _, seconds = scored(scratch, ["fit", "patches"], points)
    assert same == answer
    detail = f"{peak:.0f} MB against {alone:.0f} MB, in {duration(seconds)}"
    work = "The same, with 10,000 small patches far from the points"
    yield Row(work, peak / alone, "x the peak RSS", detail, at_most=1.3)


def bench_large_fit(scratch):
    LARGE.write_fit(scratch / "fit")
    points = near(LARGE, 1_000_000)
    work = "A million points near 150 windings of 30 million triangles"
    for label, control in (
        ("", []),
        (", with the control's five draws", ["control_within_tolerance"]),
    ):
        peak, _, largest, seconds = scored(scratch, ["fit"], points, ["error_voxels", *control])
        assert largest < LARGE.gap
        yield Row(work + label, peak, " MB peak RSS", f"in {duration(seconds)}", at_most=4000)


JUDGE = """
import time, numpy as np, panorai_scroliq as ps
rows = np.arange({count})
spec = ps.freeze_spec(
    rows.astype(str), np.load({points!r}), collection=(rows // 4).astype(str), order=rows % 4,
    wind_a=np.where(rows // 4 % 2, rows % 4, np.nan),
    volume_root="scan", tolerance_voxels=3, fit_ids=["fit"],
)
start = time.perf_counter()
surface = ps.read_surface({fit!r}, volume_root="scan", level=0)
if {whole}:
    verdict = ps.judge_fit(surface, spec, require=["control", "sheets", "layers"])
    assert verdict.passed and verdict.scorecard["sound_area_share"]["value"] == 1
else:
    ps.summarize(ps.surface_residuals(surface, spec, sheets=True))
    ps.summarize(ps.surface_checks(surface))
print(time.perf_counter() - start)
"""


def bench_verdict(scratch):
    LARGE.write_fit(scratch / "fit")
    rng, count = np.random.default_rng(0), 250_000
    steps = np.where(np.arange(count)[:, None] % 2, 1, 0.003) * np.arange(4)
    turns, z = rng.uniform(0, LARGE.windings - 3.1, (count, 1)), rng.uniform(200, 5000, (count, 1))
    points = LARGE.xyz(turns + steps, z, rng.normal(0, 0.3, steps.shape)).reshape(-1, 3)
    np.save(scratch / "points.npy", points)
    given = {
        "count": len(points),
        "points": str(scratch / "points.npy"),
        "fit": str(scratch / "fit"),
    }
    whole, part = (in_new_process(JUDGE.format(whole=one, **given)) for one in (True, False))
    work = "The scorecard of that fit, for a million targets in pairs"
    seconds = float(whole.output), float(part.output)
    yield time_ratio(f"{work}, against residuals, pairs and checks apart", *seconds, at_most=1)
    yield Row(work, whole.peak_mb, " MB peak RSS", f"against {part.peak_mb:.0f} MB", at_most=4000)
