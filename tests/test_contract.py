"""What every registered evaluator owes its users. A new one needs a case in `cases.py`."""

import pickle
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.registry import EVALUATORS, KNOWN
from panorai_scroliq.report.views import views_of
from panorai_scroliq.runs.run import as_run


def test_the_declaration_is_whole(scene):
    evaluator = scene.evaluator
    metrics = evaluator.declare(evaluator.options_of(scene.protocol.parameters))
    names = [item.name for item in (*metrics, *evaluator.statistics)]
    assert len(set(names)) == len(names)
    assert "coverage" in names
    assert evaluator.headline in (None, *names)
    assert all(bool(metric.dims) == bool(metric.labels) for metric in metrics)
    assert evaluator.limitations
    assert pickle.loads(pickle.dumps(evaluator)) is evaluator


def test_an_assigned_variable_gets_its_mean_or_is_refused(scene):
    result = scene.result(change=xr.Dataset.compute).compute()
    assert as_run(result, KNOWN).assigned == []
    counted = result.status.copy(data=np.arange(result.status.size).reshape(result.status.shape))
    assert ps.summarize(result.assign(mine=counted)).mine == counted.mean()
    unfit = [{"mine": result.status}, {"failed": counted}]
    unfit += [{"mine": result[name]} for name in ("face_area", "vertex_area") if name in result]
    for variables in unfit:
        with pytest.raises(ps.InputError, match="cannot be summarised"):
            ps.summarize(result.assign(variables))


@pytest.mark.thorough
def test_numpy_dask_and_a_worker_agree(scene, cluster):
    def in_chunks(data):
        return data.chunk({dim: max(n // 2, 1) for dim, n in data.sizes.items()})

    def summary():
        return ps.summarize(scene.result(change=in_chunks))

    assert scene.summary().evaluated == scene.summary().expected
    xr.testing.assert_allclose(summary(), scene.summary(), rtol=1e-10)
    with Client(cluster):
        xr.testing.assert_allclose(summary(), scene.summary(), rtol=1e-10)


@pytest.mark.thorough
def test_runs_are_archived_compared_and_reported(scene, tmp_path, command):
    archive = ps.Archive(tmp_path / "runs.zarr")
    for model in ("good", "worse"):
        archive.add(scene.result(model), name=model)
        xr.testing.assert_allclose(ps.summarize(archive.open(model)), scene.summary(model))
        assert set(archive.record(model).metrics) == set(scene.protocol.metric_names)
    assert archive.verify() == ["good", "worse"]
    assert archive.record("good").input_id != archive.record("worse").input_id
    assert archive.record("good").reference_id == archive.record("worse").reference_id

    compared = ps.compare(archive.stack()).sel(metric=scene.headline)
    assert compared.value.values == pytest.approx(
        [float(scene.summary(m)[scene.headline]) for m in ("good", "worse")]
    )
    assert (compared.value[0] > compared.value[1]) == (compared.better == "higher")

    views, inputs = views_of(as_run(archive.open("good"), KNOWN)), []
    if views.pictured:
        inputs = ["--prediction", scene.paths["worse"], scene.paths["good"]]
        inputs += ["--reference", scene.paths["reference"]] * (
            "reference_digest" in archive.open("good")
        )
    ran = command("report", tmp_path / "runs.zarr", "--out", tmp_path / "page.html", *inputs)
    assert ran.code in (0, 1), ran.err
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("<h4>" in page) == views.pictured and "Not drawn" not in page
    assert "<figure>" in page
    assert scene.headline in page
    assert scene.evaluator.limitations[0][:30] in page


def test_shared_code_names_no_evaluator():
    """Names such as "range" in a comparison or as a key belong in the evaluator's own folder."""
    names = "|".join(EVALUATORS)
    branch = re.compile(rf'(evaluator|\.name|\.dim)("\])? (==|!=|in) \(?"({names}|sample|target)"')
    root = Path(ps.__file__).parent
    shared = [
        f
        for p in ("core", "engine", "io", "runs", "api", "report", "cli")
        for f in (root / p).rglob("*.py")
    ]
    assert [(f.name, m[0]) for f in shared if (m := branch.search(f.read_text("utf-8")))] == []


@pytest.mark.parametrize("scene", ["points", "surface"], indirect=True)
def test_inputs_and_results_can_be_copied_and_selected(scene):
    """NumPy's own strings crashed on the one, and were garbled by the other, before 2.3.2."""
    for data in (*scene.data.values(), scene.result("good")):
        if isinstance(data, xr.Dataset) and "target" in data.dims:
            picked = data.compute().copy(deep=True).isel(target=np.uint8([1, 0]))
            assert picked.id.values.tolist() == data.id.values.tolist()[1::-1]


def test_declarations_and_the_one_item_functions_load_nothing_heavy():
    code = "import sys, panorai_scroliq.registry, panorai_scroliq.evaluation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "panorai_scroliq.sphere.ranges.declaration" in loaded
    assert not {"xarray", "dask", "pandas", "fsspec", "zarr", "matplotlib"} & set(loaded)


def test_no_folder_has_over_16_modules():
    folders = Counter(file.parent for file in Path(ps.__file__).parent.rglob("*.py"))
    assert max(folders.values()) <= 16, folders.most_common(1)
