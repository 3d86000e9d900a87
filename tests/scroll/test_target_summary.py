import statistics
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.core.metrics import Metric
from panorai_scroliq.scroll.declaration import SHEETS
from panorai_scroliq.scroll.summary import reductions
from panorai_scroliq.scroll.summary.run import TargetRun

from .held_out import freeze, predict

METRICS = [Metric(how, how, "", None, reduces=(how, "value")) for how in ("mean", "median", "max")]
ABSENT = Metric("absent", "of a column that is not there", "", None, reduces=("mean", "other"))
PAIRS = replace(SHEETS, declare=lambda options: [*METRICS, ABSENT])
MEDIAN = "predicted_only_median_error_voxels"

values = st.one_of(st.floats(-1e6, 1e6), st.sampled_from([0.0, 1.0, np.nan]))


@given(
    st.lists(st.tuples(st.integers(0, 3), values), min_size=1, max_size=200),
    st.integers(1, 50),
    st.integers(1, 60),
)
def test_blocks_and_sketches_agree_with_the_standard_library(rows, block, kept):
    by, value = map(np.array, zip(*rows, strict=True))
    columns = {"by": by, "value": value, "status": np.full(len(rows), "ok")}

    def over_blocks(function, names):
        starts = enumerate(range(0, len(rows), block))
        return [function({k: columns[k][s : s + block] for k in names}, i) for i, s in starts]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reductions, "KEPT_VALUES", kept)
        labels, found = reductions.reduce_rows(METRICS, columns, over_blocks)
    assert labels.tolist() == sorted(set(by))
    for i, label in enumerate(labels):
        group = value[(by == label) & ~np.isnan(value)].tolist()
        assert (found["expected"][i], found["median_samples"][i]) == (
            (by == label).sum(),
            len(group),
        )
        group = group or [np.nan]
        np.testing.assert_equal(found["median"][i], statistics.median(group))
        np.testing.assert_equal(found["max"][i], max(group))
        np.testing.assert_allclose(found["mean"][i], statistics.fmean(group), atol=1e-8)


def test_any_evaluator_is_reduced_as_it_declares():
    result = xr.Dataset({"status": ("pair", ["ok", "ok"]), "value": ("pair", [1.7e308, 1.5e308])})
    only_median = TargetRun.of(
        result.assign_attrs(metrics=["median", "absent"]), PAIRS
    ).summary.data
    assert only_median["median"] == 1.6e308
    assert only_median.attrs["metrics"] == ["median"]


@pytest.fixture
def result():
    xyz = [[0, 0, z] for z in (0, 10, 300, 310, 320)]
    spec = freeze(list("abcde"), xyz, collection=list("yyxxx"), wind_a=[1, 1, None, 2, 2])
    found = np.add(xyz[:3], [[1, 0, 0], [9, 0, 0], [2, 0, 0]])
    return ps.point_residuals(predict(spec, list("abc"), found, reasons={"d": "lost"}), spec)


def test_the_figures_are_those_of_the_report(result):
    summary = ps.summarize(result)
    assert {name: summary[name].item() for name in summary if "samples" not in name} == {
        "expected": 5,
        "evaluated": 3,
        "predicted": 3,
        "missing": 1,
        "failed": 1,
        "within_tolerance": 2,
        "within_tolerance_rate": 0.4,
        "coverage": 0.6,
        MEDIAN: 2,
        "predicted_only_max_error_voxels": 9,
    }
    assert summary[MEDIAN].attrs["units"] == "voxels"
    assert summary.attrs["spec_sha256"] == result.attrs["spec_sha256"]


@pytest.mark.parametrize("chunk", [False, True])
def test_groups(result, chunk):
    result = result.chunk(target=2) if chunk else result
    by_name = ps.summarize(result, by="collection")
    assert by_name[MEDIAN].to_series().to_dict() == {"x": 2, "y": 5}
    band = (result.reference_xyz.sel(axis="z") // 256).rename("band")
    rates = ps.summarize(result, by=band).within_tolerance_rate
    assert rates.to_series().to_dict() == {0: 1 / 2, 1: 1 / 3}
    with_nan = ps.summarize(result, by="wind_a")
    np.testing.assert_array_equal(with_nan.wind_a, [1, 2, np.nan])
    np.testing.assert_array_equal(with_nan[MEDIAN], [5, np.nan, 2])
    assert ps.summarize(result, by="predicted").expected.values.tolist() == [2, 3]


def test_stacked_runs_are_summarised_apart(result):
    runs = xr.concat([result, result.assign(error_voxels=result.error_voxels * 2)], "run")
    summary = ps.summarize(runs.assign_coords(run=["one", "two"]), by="collection")
    assert summary[MEDIAN].sel(collection="y").to_series().to_dict() == {"one": 5, "two": 10}


def test_what_cannot_be_summarised(result):
    for changed, by, cause in [
        (result, "band", "no 'band'"),
        (result, "offset", "one label for each"),
        (result, [1, 2, 3, 4, 5], "a name or a DataArray"),
        (result.isel(target=[]), None, "nothing to summarise"),
        (
            result.assign(status=result.status.astype(object).where(result.predicted)),
            None,
            "status",
        ),
    ]:
        with pytest.raises(ps.ScroliqError, match=cause):
            ps.summarize(changed, by=by)
