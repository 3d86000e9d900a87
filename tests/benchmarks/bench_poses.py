"""A million poses against scipy's Rotation."""

import numpy as np
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

from .harness import best_times, faster

COUNT = 1_000_000


def bench_million(scratch):
    rng = np.random.default_rng(0)
    a, b = (Rotation.random(COUNT, rng=rng).as_matrix() for _ in range(2))
    s, t = rng.normal(size=(2, COUNT, 3))

    def with_scipy():
        return np.degrees((Rotation.from_matrix(a).inv() * Rotation.from_matrix(b)).magnitude())

    def rotations():
        return ps.pose_metrics(ps.poses(a), ps.poses(b), metrics=["rotation_error_deg"])

    def everything():
        return ps.pose_metrics(ps.poses(a, translation=s), ps.poses(b, translation=t))

    expected = with_scipy()
    for function in (rotations, everything):
        np.testing.assert_allclose(function().rotation_error_deg, expected, atol=1e-10)
    scipy, alone, full = best_times(with_scipy, rotations, everything, repeat=3, warm=False)
    yield faster("1,000,000 rotations, against scipy's Rotation", alone, scipy, at_least=1)
    yield faster("The same with directions and AUC statistics besides", full, scipy, at_least=1)
