import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.engine import blocks
from panorai_scroliq.registry import KNOWN
from panorai_scroliq.report.views import views_of
from panorai_scroliq.runs.run import as_run

from .scenes import NAMES, Page, points, ranges


def shown(*arguments, **options):
    return Page(ps.plot.overview(*arguments, **options)._repr_html_())


def test_it_has_the_method_the_counts_the_faults_and_the_worst():
    result = ranges([1, 3, np.nan, 2, 0.5, 0], NAMES, present=5)
    page = shown(result, how="pooled", worst=3)
    assert "pooled over the samples, weighted by solid angle" in page.text
    assert "4 of 6 samples evaluated, 1 missing, 1 failed." in page.text
    assert ["coverage ↑", "0.6667", "6"] in page.rows
    named = [row[:2] for row in page.rows if row[0] in NAMES]
    lost = [[NAMES[2], "failed"], [NAMES[5], "missing"]]
    assert named == [*lost, [NAMES[1], "3.0000"], [NAMES[3], "2.0000"], [NAMES[0], "1.0000"]]
    assert "script" not in page.tags
    assert all(name in repr(ps.plot.overview(result)) for name in NAMES)


def test_the_worst_is_the_lowest_where_higher_is_better():
    reference = ps.erp(np.zeros((3, 12, 24)), samples=["same", "far", "near"])
    prediction = reference.assign(value=reference.value + np.reshape([0, 9, 1], (3, 1, 1)))
    rows = shown(ps.image_metrics(prediction, reference, data_range=255)).rows
    assert [row[0] for row in rows[-3:]] == ["far", "near", "same"]


def test_the_worst_targets_are_found_across_blocks(rng, monkeypatch):
    errors = rng.permutation(200) / 8
    errors[[3, 150]] = np.nan
    result = points(np.zeros((200, 3)), errors).chunk(target=64)
    monkeypatch.setattr(blocks, "BLOCK", 30)
    run = as_run(result, KNOWN)
    lost, largest = views_of(run).where_to_look(run, 4)
    assert [row[0] for row in lost.rows] == ["t3", "t150"]
    assert [row[0] for row in largest.rows] == [f"t{i}" for i in np.argsort(-errors)[:4]]


def test_comparisons_summaries_and_models():
    runs = {"$x_1$": ranges([1, 2], ["a", "b"]), "<b>": ranges([2, 3], ["a", "b"])}
    compared = ps.compare(runs)
    assert ["mae (m) ↓", "1.5000", "2.5000", "$x_1$, <b>"] in shown(compared).rows
    assert "No order flips." in shown(ps.sensitivity({"p": runs, "q": runs})).text
    assert ["mae (m) ↓", "2.5000", "2"] in shown(ps.summarize(runs["<b>"])).rows
    models = xr.concat(runs.values(), "model").assign_coords(model=list(runs))
    assert "<b>, range: mean" in shown(models).text
    with pytest.raises(ps.InputError, match="Select with a list"):
        ps.plot.overview(compared.sel(metric="mae"))
    with pytest.raises(ps.InputError, match="not a result"):
        ps.plot.overview(xr.Dataset())
