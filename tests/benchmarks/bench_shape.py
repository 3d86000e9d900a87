"""Normals, edges and point clouds at 2048x1024, on one thread."""

import os
import sys
from functools import partial
from pathlib import Path

import dask
import numpy as np
from scipy.spatial import cKDTree

import panorai_scroliq as ps

from .harness import best_times, faster

SHAPE = 1024, 2048
WEIGHTS = ps.evaluation.solid_angle_weights(SHAPE)


def timed(ours, theirs, repeat):
    with dask.config.set(num_workers=1):
        found = [ours()]
        times = best_times(ours, lambda: found.append(theirs()), repeat=repeat, warm=False)
    np.testing.assert_allclose(found[0], found[1], rtol=1e-6)
    return times


def range_pair(data):
    """A real pair, at twice its size."""
    folders = (Path(data, "sphere/structured3d", side) for side in ("prediction", "reference"))
    sides = (ps.read_panoramas(folder, encoding="structured3d") for folder in folders)
    return [side.value[0].values.repeat(2, 0).repeat(2, 1) for side in sides]


def bench_predicted_normals(scratch):
    p, r = np.random.default_rng(0).normal(size=(2, *SHAPE, 3)).astype("f4")
    sides = [ps.erp(x, dims=("lat", "lon", "channel")) for x in (p, r)]
    names = [
        "mean_angle_deg",
        "rmse_angle_deg",
        *(f"within_{t}" for t in (5, 7.5, 11.25, 22.5, 30)),
    ]

    def numpy():
        a, b = p.astype(float), r.astype(float)
        angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=2), (a * b).sum(2)))
        parts = angles, angles**2, *(angles < t for t in (5, 7.5, 11.25, 22.5, 30))
        return [np.average(part, weights=WEIGHTS) for part in parts][0]  # noqa: RUF015

    times = timed(lambda: ps.normal_metrics(*sides, metrics=names).mean_angle_deg, numpy, 3)
    yield faster("Predicted normals without the median, against NumPy", *times, at_least=8)


def bench_edges_and_clouds(scratch):
    if not (data := os.environ.get("PANORAI_SCROLIQ_DATA")):
        print("Edges and clouds are left out: set PANORAI_SCROLIQ_DATA.", file=sys.stderr)
        return
    p, r = range_pair(data)
    bearings, known = ps.pixels_to_bearings(*np.indices(SHAPE)[::-1], SHAPE), (p > 0) & (r > 0)

    def ours(name, guess=p):
        sides = ps.erp(guess, valid=known), ps.erp(r, valid=known)
        return ps.range_metrics(*sides, metrics=[name])[name]

    def edges_of(x):
        x, padded = (x := np.where(known, x, np.nan)), np.vstack([x[:1], x, x[-1:]])
        others = padded[:-2], padded[2:], np.roll(x, 1, 1), np.roll(x, -1, 1)
        return np.any([np.maximum(x, n) > 1.1 * np.minimum(x, n) for n in others], axis=0)

    def edges():
        found, limit = [edges_of(p), edges_of(r)], 2 * np.sin(np.radians(0.5))
        near = [
            (cKDTree(bearings[b]).query(bearings[a])[0] <= limit, a)
            for a, b in (found, found[::-1])
        ]
        shares = [np.average(hit, weights=WEIGHTS[own]) if own.any() else 1 for hit, own in near]
        return 2 * np.prod(shares) / sum(shares)

    def clouds(guess=p):
        points = [(x[..., None] * bearings)[known] for x in (guess, r)]
        # On flat walls, cKDTree's defaults are some fifty times slower than this.
        tree = partial(cKDTree, leafsize=64, balanced_tree=False, compact_nodes=False)
        apart = (tree(b).query(a)[0] for a, b in (points, points[::-1]))
        return np.mean([np.average(own, weights=WEIGHTS[known]) for own in apart])

    times = timed(lambda: ours("edge_f1"), edges, 3)
    yield faster("Edges, against NumPy with a KD-tree", *times, at_least=10)
    times = timed(lambda: ours("chamfer"), clouds, 1)
    yield faster("Chamfer distance, against two searches with cKDTree", *times, at_least=3)
    bad = p * np.random.default_rng(0).uniform(0.9, 1.1, SHAPE)
    times = timed(lambda: ours("chamfer", bad), lambda: clouds(bad), 1)
    yield faster("The same for a prediction with 10% of noise", *times, at_least=1)
