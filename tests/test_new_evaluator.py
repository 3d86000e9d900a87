"""A new evaluator needs no edit but its registration."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.core.metrics import Metric, Statistic, coverage, ratio
from panorai_scroliq.registry import EVALUATORS
from panorai_scroliq.runs.evaluator import Evaluator
from panorai_scroliq.sphere.panoramas.declaration import PanoramaOptions, Panoramas
from panorai_scroliq.sphere.panoramas.measure import Measure
from panorai_scroliq.sphere.panoramas.scoring import score_with
from panorai_scroliq.sphere.ranges.files import Range

COMMANDS = """
import sys
from panorai_scroliq.cli.main import main
sys.exit(max(main(line.split()) for line in sys.argv[1:]))
"""


def test_the_manuals_example_works_from_the_command_line_to_the_report(tmp_path):
    page = (Path(__file__).parents[1] / "docs/contributing.md").read_text("utf-8")
    package = tmp_path / "panorai_scroliq"
    shutil.copytree(Path(ps.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?"))
    (package / "sphere/bias.py").write_text(
        re.search(r"```python\n(.*?)```", page, re.S)[1], "utf-8"
    )
    registry = package / "registry.py"
    listed = registry.read_text().replace("for one in (", "for one in (BIAS,")
    registry.write_text(f"from .sphere.bias import EVALUATOR as BIAS\n{listed}")
    for name, value in {"truth": 2, "long": 2.5, "short": 1.9}.items():
        (tmp_path / name).mkdir()
        for sample in "abc":
            np.save(tmp_path / name / sample, np.full((4, 8), float(value)))
    score = "score bias --reference truth --archive runs.zarr --protocol p.json --prediction"
    lines = [
        "freeze bias --protocol-id example --reference truth --lat-bins 2 --out p.json",
        *(f"{score} {model} --run {model}" for model in ("long", "short")),
        "report runs.zarr",
        "compare runs.zarr --json",
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, *lines],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout[done.stdout.index("{") :])["comparisons"][0]["rows"]
    assert [row["value"] for row in rows if row["metric"] == "bias"] == pytest.approx([0.5, -0.1])
    assert "Errors of opposite signs cancel." in (tmp_path / "report.html").read_text("utf-8")


# One that has no reference, a metric with an axis of its own, and a further plane.
LEVELS = (1, 2)
STATISTICS = (
    Statistic("area", "all", of_reference=True),
    Statistic("valid_area", "valid"),
    Statistic("area_below", "valid, with a sigma under each level", ("level",)),
)
METRICS = (
    Metric(
        "sure",
        "share",
        "",
        "higher",
        lambda s: ratio(s["area_below"], s["valid_area"][..., None]),
        dims=("level",),
        labels=LEVELS,
    ),
    coverage("valid share", "valid_area", "area"),
)


def sureness(prediction, *, on_error="raise", **options):
    everywhere = xr.ones_like(prediction.value)
    return score_with(Sureness, prediction, everywhere, on_error, options)


SURENESS = Evaluator(
    "sureness",
    PanoramaOptions,
    lambda _: METRICS,
    STATISTICS,
    function=lambda: sureness,
    inputs=Panoramas(meaning=lambda: Range, sides=("prediction",), planes=("sigma",)),
)


class Sureness(Measure):
    evaluator = SURENESS

    def coords(self):
        return {"level": list(LEVELS)}

    def further_planes(self):
        return ("sigma",)

    def plan(self, sample):
        return sample.gather(self.of_tile, self.merge)

    def of_tile(self, tile):
        weights, (everywhere, valid) = self.weights(tile.rows), tile.masks()
        below = [weights @ (valid & (tile.further["sigma"] < x)).sum(1) for x in LEVELS]
        areas = weights @ everywhere.sum(1), weights @ valid.sum(1), np.array(below)
        return dict(zip((s.name for s in STATISTICS), areas, strict=True))


def test_there_is_room_for_no_reference_an_axis_and_a_further_plane(monkeypatch, tmp_path):
    monkeypatch.setitem(EVALUATORS, "sureness", SURENESS)
    protocol, archive = (
        ps.freeze_protocol("sureness", protocol_id="own"),
        ps.Archive(tmp_path / "runs"),
    )
    ranges = ps.erp(np.ones((3, 4, 8)), samples=list("abc")).chunk(lat=2)
    for name, sigma in {"sure": 0.5, "unsure": 1.5}.items():
        archive.add(ps.evaluate(protocol, ranges.assign(sigma=ranges.value * sigma)), name=name)
    sure, unsure = map(archive.record, ("sure", "unsure"))
    assert [unsure.metrics[f"sure[{level}]"] for level in LEVELS] == [0, 1]
    assert sure.input_id != unsure.input_id
    difference = ps.compare(archive.stack()).difference.sel(run="unsure")
    assert difference.sel(metric=["sure[1]", "sure[2]"]).values.tolist() == [-1, 0]
    assert ps.plot.write_report(archive.stack(), tmp_path / "page.html")
    with pytest.raises(ps.InputError, match="takes no reference"):
        ps.evaluate(protocol, ranges, ranges)
