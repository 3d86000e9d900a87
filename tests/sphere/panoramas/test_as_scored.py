"""Plain NumPy on the planes of `as_scored` gives the figures of the result."""

import dask
import numpy as np
import pytest

import panorai_scroliq as ps

LAYOUTS = [None, {"sample": 2}, {"sample": 1, "lat": 5, "lon": 9}]


def sides(make, chunks=None, **how):
    """Return three references, and predictions of two of them in another order."""
    rng = np.random.default_rng(0)
    found = [
        ps.erp(
            make(rng, (len(n), 8, 16)), valid=rng.random((len(n), 8, 16)) > 0.2, samples=n, **how
        )
        for n in (["c", "a"], ["a", "b", "c"])
    ]
    return [side.chunk(chunks) if chunks else side for side in found]


def ranges(rng, shape):
    return rng.uniform(0.5, 12, shape).astype("f4")


def colours(rng, shape):
    return rng.integers(0, 256, (*shape, 3), "u1")


def mean(planes, formula):
    planes = planes.compute()
    weights = planes.comparable.values * planes.weight.values[:, None]
    with np.errstate(all="ignore"):
        values = np.where(weights, formula(planes.prediction.values, planes.reference.values), 0)
        return (values * weights).sum((1, 2)) / weights.sum((1, 2))


CHANNELS = {"dims": ("sample", "lat", "lon", "channel")}
CASES = {
    "range": (
        ranges,
        {},
        {"max_range": 10, "align": "median", "clip": (1, 9), "max_abs_lat": 60},
        "abs_rel",
        lambda p, r: abs(p - r) / r,
    ),
    "image": (
        colours,
        CHANNELS,
        {"data_range": 255, "luma": True},
        "ws_mse",
        lambda p, r: ((p - r) ** 2).mean(-1),
    ),
    "class": (
        lambda rng, shape: rng.integers(0, 4, shape, "u1"),
        {},
        {"classes": 3, "ignore": 3},
        "accuracy",
        np.equal,
    ),
    "normal": (
        lambda rng, shape: rng.normal(size=(*shape, 3)),
        CHANNELS,
        {},
        "mean_angle_deg",
        lambda p, r: np.degrees(
            np.arctan2(np.linalg.norm(np.cross(p, r), axis=-1), (p * r).sum(-1))
        ),
    ),
}


@pytest.mark.parametrize("chunks", LAYOUTS[::2])
@pytest.mark.parametrize("kind", CASES)
def test_planes_give_the_figures(kind, chunks):
    make, how, options, metric, formula = CASES[kind]
    both = sides(make, chunks, **how)
    planes = ps.as_scored(*both, **options)
    assert dask.is_dask_collection(planes) == bool(chunks)
    result = getattr(ps, f"{kind}_metrics")(*sides(make, **how), **options)
    expected = result[metric].where(result.status == "ok")
    np.testing.assert_allclose(mean(planes, formula), expected, rtol=1e-6)


def test_regions():
    both = sides(lambda rng, shape: rng.random(shape) > 0.5, LAYOUTS[1])
    planes, result = ps.as_scored(*both).compute(), ps.region_metrics(*both).compute()
    iou = mean(planes, np.logical_and) / mean(planes, np.logical_or)
    np.testing.assert_allclose(iou[::2], result.iou[::2])


def test_coverage():
    both = sides(ranges)
    planes, result = ps.as_scored(*both, max_range=9), ps.range_metrics(*both, max_range=9)
    areas = [
        (planes[mask] * planes.weight).sum(["lat", "lon"]) for mask in ("comparable", "supported")
    ]
    np.testing.assert_allclose(areas[0] / areas[1], result.coverage)


@pytest.mark.parametrize("paper", ["unifuse", "hohonet", "panoformer"])
def test_under_a_paper(paper):
    both, protocol = sides(ranges), ps.paper_protocol(paper, metrics=["mae"])
    found = mean(ps.as_scored(*both, protocol), lambda p, r: abs(p - r))
    np.testing.assert_allclose(found, ps.evaluate(protocol, *both).mae)


def test_a_faulty_prediction_raises_or_is_blank():
    prediction, reference = ps.erp([[np.nan, 1.0]]), ps.erp([[1.0, 1.0]])
    with pytest.raises(ps.InputError, match="row 0, column 0"):
        ps.as_scored(prediction, reference)
    assert not ps.as_scored(prediction, reference, on_error="record").comparable.any()
