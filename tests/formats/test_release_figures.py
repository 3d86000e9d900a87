"""Large inputs have the digests, and range has the figures, that release 0.1.0 gave."""

import dask.array as da
import numpy as np
import pytest

import panorai_scroliq as ps

from . import inputs, release
from .pinned import assert_holds, pinned

DTYPES = pytest.mark.parametrize("dtype", ["f4", "f8"])
# None of these changes a pixel of `tied`, and each may take another path through the code.
BESIDE = pytest.mark.parametrize(
    "beside",
    [
        {},
        {"min_range": 0.25, "max_range": 64},
        {"clip": (0.25, 64)},
        {"clip_reference": (0.25, 64)},
        {"align": "median"},
        {"delta_thresholds": [3]},
        {"metrics": ["coverage", "delta1", "delta2", "delta3", "silog"]},
        {"weighting": "pixel", "resize": "nearest", "resize_reference": (19, 38)},
    ],
    ids=lambda options: "+".join(options) or "alone",
)


@pytest.mark.parametrize("chunks", [None, {"lat": 2, "lon": 1500}], ids=["memory", "chunks"])
def test_digests_of_panoramas_wider_than_a_segment(chunks):
    panoramas = inputs.wide_panoramas()
    digests = release.wide_digests(panoramas.chunk(chunks) if chunks else panoramas)
    assert_holds(digests, pinned("digests")["wide"])


def test_digests_and_control_of_points_longer_than_a_block():
    points = inputs.long_points()
    assert_holds(release.long_digests(*points), pinned("digests")["long"])
    assert_holds(release.control(*points, **release.CONTROLS["seeded"]), pinned("controls")["long"])


def test_digests_of_points_in_chunks_that_split_a_block():
    points = inputs.long_points(lambda column: da.from_array(column, 200_000, name=False))
    assert_holds(release.long_digests(*points), pinned("digests")["long"])


@DTYPES
@pytest.mark.parametrize("case", release.RANGE_CASES)
def test_range_figures(case, dtype):
    expected = dict(pinned("ranges")[case])
    if case == "bilinear from 6 rows, masked":  # rounding in the release's blend broke tied ranks
        del expected["confidence_error_spearman"]
    assert_holds(release.range_figures(case, dtype), expected, 1e-10)


@pytest.mark.parametrize("case", ["plain", "median", "logs, aligned", "lat_bins", "everything"])
def test_range_figures_in_chunks(case):
    figures = release.range_figures(case, "f4", {"lat": 7, "lon": 13})
    assert_holds(figures, pinned("ranges")[case], 1e-10)


def tied(pairs, dtype):
    """Give a sample for each (prediction, reference), in 8 of 38 columns. The rest is 4 and 4.

    Those include the first and the last, so that a vectorised loop and its remainder both see it.
    """
    values = np.full((2, len(pairs), 19, 38), 4, dtype)
    values[..., np.r_[0:35:5, 37]] = np.array(pairs, dtype).T[..., None, None]
    return [ps.erp(side, samples=range(len(pairs)), units="m") for side in values]


def ratios_at_and_under(threshold, dtype):
    """Give four pairs whose ratio is exactly the threshold, and then two just under it."""
    under = np.nextafter(np.array(4 * threshold, dtype), 0, dtype=dtype)
    at = [(4 * threshold, 4), (4, 4 * threshold), (3 * threshold, 3), (7, 7 * threshold)]
    return tied([*at, (under, 4), (4, under)], dtype)


AT_AND_UNDER = pytest.approx([30 / 38] * 4 + [1] * 2)


@DTYPES
@BESIDE
@pytest.mark.parametrize("cap", [{"min_range": 2}, {"max_range": 8}], ids=["min", "max"])
def test_a_reference_at_a_cap_counts(cap, beside, dtype):
    [at] = np.array([*cap.values()], dtype)
    beyond = np.nextafter(at, 0 if "min_range" in cap else np.inf, dtype=dtype)
    result = ps.range_metrics(*tied([(at, at), (beyond, beyond)], dtype), **beside | cap)
    assert result.supported_count.values.tolist() == [19 * 38, 19 * 30]
    assert result.comparable_count.values.tolist() == [19 * 38, 19 * 30]


@DTYPES
@BESIDE
@pytest.mark.parametrize("power", [1, 2, 3])
def test_a_ratio_at_a_power_of_five_quarters_is_outside(power, beside, dtype):
    result = ps.range_metrics(*ratios_at_and_under(1.25**power, dtype), **beside)
    assert result[f"delta{power}"].values == AT_AND_UNDER


@DTYPES
@BESIDE
def test_a_ratio_at_a_further_threshold_is_outside(beside, dtype):
    options = beside | {"delta_thresholds": [1.125]}
    result = ps.range_metrics(*ratios_at_and_under(1.125, dtype), **options)
    assert result["delta_1.125"].values == AT_AND_UNDER


@DTYPES
@pytest.mark.parametrize("power", [1, 2, 3])
def test_one_item_has_the_same_ties(power, dtype):
    ours, theirs = (side.value.values for side in ratios_at_and_under(1.25**power, dtype))
    results = [
        ps.evaluation.evaluate_radial_range(*pair, units="m")
        for pair in zip(ours, theirs, strict=True)
    ]
    assert [getattr(result, f"delta{power}") for result in results] == AT_AND_UNDER
