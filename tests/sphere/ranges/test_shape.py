"""Edges, the seam, normals and point clouds of range, against plain brute force."""

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

import panorai_scroliq as ps

LOCAL = ["edge_precision", "edge_recall", "edge_f1", "seam_error", "normal_error_deg"]
CLOUDS = ["accuracy_distance", "completeness_distance", "chamfer", "fscore_0.3"]
OPTIONS = {"edge_tolerance_deg": 6, "edge_ratio": 1.3, "fscore_thresholds": [0.3], "max_range": 4.9}
SHAPE = 19, 38
BEARINGS = ps.pixels_to_bearings(*np.indices(SHAPE)[::-1], SHAPE)
WEIGHTS = ps.evaluation.solid_angle_weights(SHAPE)


def neighbours(plane):
    padded = np.pad(plane, [(1, 1)] + [(0, 0)] * (plane.ndim - 1), constant_values=np.nan)
    return padded[:-2], padded[2:], np.roll(plane, 1, axis=1), np.roll(plane, -1, axis=1)


def normals(ranges):
    north, south, west, east = neighbours(ranges[..., None] * BEARINGS)
    found = np.cross(east - west, south - north) * (ranges * 0 + 1)[..., None]
    return -found / (np.linalg.norm(found, axis=2) * np.sign((found * BEARINGS).sum(2)))[..., None]


def mean(values, where):
    return np.average(values, weights=WEIGHTS[where])


def brute_force(p, r):
    edges = [
        np.any([np.maximum(x, n) > 1.3 * np.minimum(x, n) for n in neighbours(x)], 0)
        for x in (p, r)
    ]
    near = BEARINGS[edges[0]] @ BEARINGS[edges[1]].T >= np.cos(np.radians(6))
    precision, recall = mean(near.any(1), edges[0]), mean(near.any(0), edges[1])
    seam = abs(p[:, 0] - p[:, -1] - r[:, 0] + r[:, -1])
    angles = np.degrees(np.arccos((normals(p) * normals(r)).sum(2)))
    known = [~np.isnan(x) for x in (p, r, angles, seam)]
    apart = cdist(*((x[..., None] * BEARINGS)[own] for x, own in zip((p, r), known, strict=False)))
    ways = [(apart.min(1), known[0]), (apart.min(0), known[1])]
    means, shares = [mean(*way) for way in ways], [mean(d <= 0.3, own) for d, own in ways]
    return [
        *(precision, recall, 2 / (1 / precision + 1 / recall)),
        np.average(seam[known[3]], weights=WEIGHTS[known[3], 0]),
        mean(angles[known[2]], known[2]),
        *(*means, np.mean(means), 2 / (1 / shares[0] + 1 / shares[1])),
    ]


@pytest.fixture
def sides(rng):
    truth = rng.uniform(3, 3.3, SHAPE) + 1.7 * (rng.random(SHAPE) < 0.1)
    guess = 2 * (rng.uniform(3, 3.5, SHAPE) + 1.7 * (rng.random(SHAPE) < 0.1))
    return [ps.erp(x, valid=rng.random(SHAPE) > 0.05) for x in (guess, truth)]


@pytest.mark.parametrize("names", [LOCAL, LOCAL + CLOUDS], ids=["in bands", "whole"])
@pytest.mark.parametrize("chunks", [None, {"lat": 4, "lon": 20}])
def test_against_brute_force(sides, names, chunks):
    given = [side.chunk(chunks) for side in sides] if chunks else sides
    options = {k: v for k, v in OPTIONS.items() if "fscore" not in k or "fscore_0.3" in names}
    found = ps.range_metrics(*given, metrics=names, align="scale", lat_bins=3, **options).compute()
    p, r = (side.value.where(side.valid).values for side in sides)
    r[r > 4.9] = np.nan
    expected = brute_force(p * found.align_scale.item() + 0 * r, r)
    for figures in found, ps.summarize(found, "pooled"):
        assert [figures[name].item() for name in names] == pytest.approx(expected[: len(names)])


def test_a_roll_changes_only_the_seam(sides):
    rolled = [side.roll(lon=7) for side in sides]
    first, second = (
        ps.range_metrics(*s, metrics=LOCAL + CLOUDS, **OPTIONS) for s in (sides, rolled)
    )
    assert [name for name in LOCAL + CLOUDS if not np.isclose(first[name], second[name])] == [
        "seam_error"
    ]


def test_normals_from_range(sides):
    found = ps.normals_from_range(sides[0].chunk(lat=5, lon=9))
    expected = normals(sides[0].value.where(sides[0].valid).values)
    np.testing.assert_allclose(found.value.transpose("lat", "lon", "channel"), expected, atol=1e-12)
    ball = ps.normals_from_range(ps.erp(np.full(SHAPE, 2.0)))
    np.testing.assert_allclose(ball.value.transpose("lat", ...)[1:-1], -BEARINGS[1:-1], atol=1e-12)
    whole = [side.assign(valid=xr.ones_like(side.valid)) for side in sides]
    angle = ps.normal_metrics(*map(ps.normals_from_range, whole)).mean_angle_deg
    assert angle == pytest.approx(ps.range_metrics(*whole, metrics=LOCAL).normal_error_deg.item())


def test_a_band_has_no_seam_and_a_huge_cloud_is_refused(sides):
    part = [side.isel(lon=slice(9)) for side in sides]
    assert ps.range_metrics(*part, metrics=["seam_error"]).seam_error.isnull()
    huge = ps.erp(np.broadcast_to(1.0, (8192, 16384)))
    with pytest.raises(ps.InputError, match="held whole"):
        ps.range_metrics(huge, huge, metrics=["fscore"])


def test_one_command_gives_the_row_of_a_real_pair(command, real_data):
    folder, names = (
        real_data / "sphere" / "structured3d",
        ["abs_rel", "delta1", "edge_f1", "normal_error_deg", "chamfer"],
    )
    flags = [
        f"--{side}{flag}"
        for side in ("prediction", "reference")
        for flag in (f"={folder / side}", "-encoding=structured3d", r"-pattern=(\d+)")
    ]
    summary = command("score", "range", *flags, "--metrics", *names, "--json").json["summary"]
    assert summary["edge_f1"] == 0  # the stand-in model has the bare walls, with no furniture
    assert all(0 < summary[n] < (90 if "deg" in n else 1) for n in names if n != "edge_f1")


def test_a_prediction_gains_nothing_by_zeros_or_by_being_invalid(sides):
    guess, truth = (ps.erp(side.value) for side in sides)
    zeros = ps.range_metrics(guess.value * 0, truth, metrics=["normal_error_deg"])
    assert zeros.normal_error_deg == pytest.approx(90)
    assert not ps.normals_from_range(guess.value * 0).valid.any()
    nothing = ps.erp(guess.value, valid=np.zeros(SHAPE, bool))
    assert ps.range_metrics(nothing, truth, metrics=["edge_f1"]).edge_f1 == 0
