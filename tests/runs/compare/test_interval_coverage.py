"""How often the 95% interval covers a known difference. Run with -s to see the rates."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.runs.compare import bootstrap
from panorai_scroliq.runs.compare.repeats import spread_half_widths

from ..scenes import frozen, labels

TRIALS = 2000  # a rate's standard error is then 0.005
SETTINGS = bootstrap.Bootstrap(0.95, 1000, seed=0)


def assert_covers(request, errors, half_widths, least=0.93, most=0.975):
    rate = np.mean(np.abs(errors) <= half_widths)
    print(f"\n{request.node.name}: {rate:.3f}")
    assert least <= rate <= most


def normal(rng, shape):
    return rng.normal(size=shape), np.ones(shape), 0


def growing_with_hardness(rng, shape):
    hardness = rng.lognormal(0, 0.7, shape)
    return hardness * rng.normal(0.2, 0.3, shape), np.ones(shape), 0.2 * np.exp(0.7**2 / 2)


def skewed(rng, shape):
    return rng.exponential(size=shape), np.ones(shape), 1


def hit_or_miss(rng, shape):
    return rng.choice([-1.0, 0, 1], shape, p=[0.05, 0.75, 0.2]), np.ones(shape), 0.15


def unequal_groups(rng, shape):
    sizes = np.ceil(rng.lognormal(2, 1, shape))
    return sizes * rng.normal(size=shape) + np.sqrt(sizes) * rng.normal(size=shape), sizes, 0


@pytest.mark.parametrize(
    ("draw", "units"),
    [
        (normal, 10),
        (normal, 20),
        (normal, 100),
        (growing_with_hardness, 20),
        (skewed, 20),
        (hit_or_miss, 20),
        (unequal_groups, 10),
        (unequal_groups, 30),
    ],
)
def test_means(request, rng, draw, units):
    sums, sizes, truth = draw(rng, (units, TRIALS))
    half_widths = SETTINGS.half_widths(bootstrap.mean_estimator(sums, sizes), sizes)
    assert_covers(request, sums.sum(0) / sizes.sum(0) - truth, half_widths)


@pytest.mark.parametrize(("units", "size"), [(20, 1), (10, 30)])
def test_medians(request, rng, units, size):
    drawn = np.repeat(np.arange(units), size)
    errors, estimators = [], []
    for _ in range(500):
        values = np.exp(0.3 * (rng.normal(size=units)[drawn] + rng.normal(size=len(drawn))))
        errors.append(np.median(values) - 1)
        histogram = bootstrap.median_histogram(values, np.median(values), drawn, units)
        estimators.append(bootstrap.median_estimator(histogram))
    half_widths = bootstrap.Bootstrap(0.95, 250, seed=0).half_widths(
        lambda draws: np.hstack([estimate(draws) for estimate in estimators]),
        np.full((units, len(errors)), size),
        smooth=False,
    )
    assert_covers(request, errors, half_widths, least=0.92)


def test_a_pooled_rmse_of_ten_buildings_from_end_to_end(request, rng):
    """Each model is one trial. Drawing the rooms one by one would be far too sure."""
    trials, building = 100, np.repeat(np.arange(10), 6)
    squares = rng.uniform(2, 4, (trials, 10))[:, building] + rng.uniform(0, 2, (trials, 60))
    errors = xr.DataArray(np.vstack([np.ones(60), np.sqrt(squares)]), dims=("model", "sample"))
    reference = ps.erp(np.ones((60, 1, 2)), samples=labels(60))
    reference = reference.assign_coords(building=("sample", building))
    result = ps.evaluate(frozen("range", metrics=["rmse"]), reference.value + errors, reference)
    grouped, single = (
        ps.compare(result, how="pooled", group=group).sel(metric="rmse").isel(run=slice(1, None))
        for group in (None, "sample")
    )
    assert_covers(request, grouped.difference - 1, grouped.high - grouped.difference, 0.9, 0.995)
    assert ((single.low <= 1) & (single.high >= 1)).mean() < 0.85


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (2, 5), (1, 3)])
@pytest.mark.parametrize("of_samples", [0.3, 10])
@pytest.mark.thorough
def test_seeds(request, rng, seeds, of_samples):
    """Each run has its own offset and its own noise. The first model varies more, unless alone."""
    samples, spreads = 20, (3 if seeds[0] > 1 else 1, 1)
    runs = [
        spread * rng.normal(size=(count, 1, TRIALS))
        + of_samples * rng.normal(size=(samples, TRIALS))
        + 0.3 * of_samples * rng.normal(size=(count, samples, TRIALS))
        for count, spread in zip(seeds, spreads, strict=True)
    ]
    sums, sizes = runs[0].mean(0) - runs[1].mean(0), np.ones((samples, TRIALS))
    std = np.array([pd.DataFrame(own.mean(1)).std() for own in runs])
    squares = (spread_half_widths(std, np.array(seeds), 0.95) ** 2).sum(0)
    squares += SETTINGS.half_widths(bootstrap.mean_estimator(sums, sizes), sizes) ** 2
    assert_covers(request, sums.mean(0), np.sqrt(squares), least=0.94, most=0.999)
