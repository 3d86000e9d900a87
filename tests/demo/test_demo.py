import re
import shutil

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.room import CEILING, FLOOR, Rooms


def test_the_demo_shows_both_fields_and_leaves_its_evidence(demo_run):
    folder, printed = demo_run[0] / "panorai-demo", demo_run[1]
    assert re.search(r"abs_rel.*planar, spherical", printed)
    assert re.search(r"boundary_f1.*0\.9", printed)
    assert re.findall(r"verdict +(\w+)", printed) == [
        "FAIL",
        "pass",
        "pass",
        "FAIL",
        "FAIL",
        "absent",
        "pass",
    ]
    assert ps.Archive(folder / "results.zarr").verify() == ["planar", "spherical"]
    assert (folder / "demo.png").read_bytes().startswith(b"\x89PNG")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "spherical: error" in page and "A cut at the height" in page
    assert max(map(len, printed.splitlines())) <= 100
    assert printed.split("# To try next")[1].count("$ panorai-scroliq") == 3


@pytest.mark.thorough
def test_it_can_run_again_and_leaves_the_first_run_alone(demo_run, tmp_path, command):
    first = shutil.copytree(demo_run[0] / "panorai-demo", tmp_path / "a {b}" / "panorai-demo")
    before = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    assert command("demo", "--out", first.parent).code == 0
    assert {path: path.stat().st_mtime_ns for path in first.rglob("*")} == before
    assert (first.parent / "panorai-demo-2" / "report.html").exists()


def test_rays_meet_the_floor_and_the_ceiling_at_their_heights():
    room = Rooms(count=2, height=32).reference()
    height = room["range"].value * np.sin(np.radians(room["range"].lat))
    for label, level in ((FLOOR, -1.5), (CEILING, 1.3)):
        met = height.values[room["class"].value.values == label]
        assert (met.min(), met.max()) == pytest.approx((level, level), abs=2e-3)
