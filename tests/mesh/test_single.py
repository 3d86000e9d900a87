"""The surface functions of `panorai.evaluation`, against what they return at its commit 26f8edf."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.evaluation import (
    aggregate_surface_reconstruction,
    evaluate_surface_reconstruction,
)

THEIRS = [
    [
        *(0.066666605872, 0.024541543135, 0.065463033005, 0.035929769415, 0.58),
        *(0.37804878049, 0.45773930754, 0.32379194183, 63.725149295, 1),
    ],
    [
        *(0.075492887396, 0.032167470172, 0.073058496718, 0.032616476442, 0.44),
        *(0.41818181818, 0.42881355932, 0.54613909493, 51.287478418, 0.67073170732),
    ],
    [
        *(0.081208245037, 0.040683059838, 0.042587287389, 0.034135774205, 0.48),
        *(0.42857142857, 0.45283018868, 0.37129764824, 60.595160569, 0.76829268293),
    ],
]


def terrain(rng, side, **changes):
    """A rough square with normals that point anywhere, and a vertex that no face has."""
    at = np.arange(side**2).reshape(side, side)[:-1, :-1].ravel()[:, None]
    xy = np.indices((side, side)).reshape(2, -1).T / (side - 1)
    vertices = np.r_[np.c_[xy, 0 * xy[:, 0]], [[2, 2, 1]]] + rng.normal(0, 0.04, (side**2 + 1, 3))
    normals = rng.normal([0, 0, 1], 0.7, vertices.shape)
    fields = {
        "vertices_xyz": vertices,
        "faces": np.vstack([at + face for face in ([0, 1, side], [1, side + 1, side])]),
        "normals_xyz": normals / np.linalg.norm(normals, axis=1, keepdims=True),
    }
    return SimpleNamespace(**fields | {"units": "m", "frame": "world"} | changes)


def scene(seed):
    rng = np.random.RandomState(seed)  # whose stream never changes
    return terrain(rng, 7), terrain(rng, 9), rng.rand(82) < (0.7 if seed else 1)


def evaluated(seed):
    *sides, seen = scene(seed)
    seen = seen if seed else None
    return evaluate_surface_reconstruction(*sides, distance_threshold=0.03, reference_observed=seen)


def test_each_scene_and_their_median():
    report = aggregate_surface_reconstruction({str(seed): evaluated(seed) for seed in (2, 0, 1)})
    found = [list(one.metrics.values()) for one in report.per_scene.values()]
    np.testing.assert_allclose(found, THEIRS, rtol=1e-9)
    np.testing.assert_allclose(list(report.aggregate.values()), np.median(THEIRS, 0), rtol=1e-9)
    assert (report.scene_count, report.distance_threshold, report.units) == (3, 0.03, "m")
    first = report.per_scene["0"]
    assert (first.prediction_sample_count, first.reference_sample_count) == (50, 82)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"units": "mm"}, {}, "share units and frame"),
        ({"frame": "camera"}, {}, "share units and frame"),
        ({"faces": np.empty((0, 3), int)}, {}, "no valid face"),
        ({"normals_xyz": np.ones((10, 3))}, {}, "unit vector"),
        ({}, {"distance_threshold": 0}, "distance_threshold"),
        ({}, {"reference_observed": np.ones(10, int)}, "a boolean"),
        ({}, {"reference_observed": np.zeros(10, bool)}, "not all false"),
    ],
)
def test_what_is_refused(rng, changes, options, cause):
    with pytest.raises(ps.InputError, match=cause):
        evaluate_surface_reconstruction(
            terrain(rng, 3, **changes), terrain(rng, 3), **{"distance_threshold": 1} | options
        )


def test_scenes_that_cannot_be_aggregated():
    one = evaluated(0)
    for scenes in {}, {"": one}, {"a": one, "b": replace(one, units="mm")}:
        with pytest.raises(ps.InputError):
            aggregate_surface_reconstruction(scenes)
    with pytest.raises(TypeError, match="results of"):
        aggregate_surface_reconstruction({"a": one.metrics})
    with pytest.raises(TypeError, match="vertices_xyz"):
        evaluate_surface_reconstruction(np.eye(3), np.eye(3), distance_threshold=1)
