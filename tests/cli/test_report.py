"""Reports, from the command and from Python."""

import matplotlib
import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral

from ..report.scenes import NAMES, Page, points, poses, ranges


def read(path):
    """Parse a page, which must neither run nor fetch anything."""
    page = Page(path.read_text(encoding="utf-8"))
    assert not page.tags & {"script", "link", "iframe", "object", "embed", "form"}
    for name, value in page.attributes:
        assert not name.startswith("on")
        assert name not in ("src", "href") or value.startswith(("data:image/", "#"))
    assert "Limitations" in page.text
    return page


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "results.zarr"
    runs, metrics = ps.Archive(path), {"metrics": ["abs_rel"]}
    runs.add(ranges([1, 2, 3, 4, 5, 6], NAMES, **metrics), name="old", algorithm_id="<i>net</i>")
    runs.add(ranges([0.5, 1.4, 2.5, 3.6, 4.5, 5.5], NAMES, **metrics), name="new")
    runs.add(ranges([1, np.nan, 3, 4, 5, 6], NAMES, present=5, **metrics), name="part")
    return path


def test_one_run_with_awkward_names(command, archive, tmp_path):
    ran = command("report", archive, "old", "--out", tmp_path / "a.html", "--title", NAMES[0])
    assert ran.code == 0, ran.err
    page = read(tmp_path / "a.html")
    assert "Complete" in page.text and "6 of 6 samples evaluated" in page.text
    assert ["abs_rel ↓", "3.5000", "6"] in page.rows
    assert ["algorithm_id", "<i>net</i>"] in page.rows
    assert ["fingerprint", ps.Archive(archive).record("old").protocol.fingerprint] in page.rows
    assert [row[0] for row in page.rows if row[0] in NAMES] == NAMES[::-1]
    assert [text for text in page.pictures[0] if text in NAMES] == NAMES[::-1]


def test_a_comparison_says_what_is_incomplete(command, archive, tmp_path):
    ran = command("report", archive, "--out", tmp_path / "a.html", "--baseline", "new")
    assert ran.code == 1 and "incomplete" in ran.err
    page = read(tmp_path / "a.html")
    assert "part. Incomplete: 4 of 6 samples evaluated, 1 missing, 1 failed." in page.text
    (row,) = (row for row in page.rows if row[:2] == ["<i>net</i>", "abs_rel ↓, of the evaluated"])
    assert (row[2], row[-1]) == ("0.5000", "worse")
    assert any(row[:2] == ["=1+1", "failed"] and "is nan" in row[2] for row in page.rows)
    assert any("abs_rel against the baseline" in texts for texts in page.pictures)


def test_refusals_write_nothing(command, archive, tmp_path):
    (taken := tmp_path / "taken.html").write_text("mine")
    out = ("--out", tmp_path / "a.html")
    for arguments, message in [
        ((archive, "--out", taken), "nothing is overwritten"),
        (out, "There are no runs"),
        ((tmp_path / "absent", *out), "no stored result"),
        ((archive, "newer", *out), "no run 'newer'"),
        ((archive, "--baseline", "best", *out), "best"),
        ((archive, "old", "--group", "building", *out), "for a comparison"),
    ]:
        ran = command("report", *arguments)
        assert ran.code == 2 and message in ran.err and "Traceback" not in ran.err
    assert list(tmp_path.iterdir()) == [taken] and taken.read_text() == "mine"


def test_every_evaluator_has_a_section(tmp_path, rng):
    spiral = Spiral(windings=3, rows=4, columns=40)
    spiral.write_fit(tmp_path / "fit")
    surface = ps.read_surface(tmp_path / "fit", volume_root="scan", level=0)
    xyz = spiral.xyz(np.array([0.9, 1.1, 2.1]), 300)
    spec = ps.freeze_spec(
        NAMES[:3], xyz, collection=["c"] * 3, volume_root="scan", tolerance_voxels=9, fit_ids=["p"]
    )
    labels, bearings = ps.erp(rng.integers(0, 3, (12, 24))), ps.features(np.eye(3))
    mask = labels.assign(value=labels.value > 0)
    near = ps.surface_residuals(surface, spec, control_distance=1, sheets=True)
    runs = {
        "range": ranges(rng.random(30), [f"室{i}" for i in range(30)], lat_bins=2),
        "region": ps.region_metrics(mask, mask),
        "class": ps.class_metrics(labels, labels, classes=4),
        "image": ps.image_metrics(labels, labels, data_range=2),
        "feature": ps.feature_metrics(bearings, bearings, threshold_deg=1),
        "pose": poses([1, 3], 3),
        "points": points(xyz, [1, 5, np.nan], ids=NAMES[3:]),
        "surface": near.assign_coords(separation_voxels=("target", [1, 3, 9])),
        "sheets": ps.sheet_pairs(surface, spec),
    }
    runs["surface"].attrs["min_distance"] = 2
    with matplotlib.rc_context({"text.usetex": True}):  # a user's style does not reach the page
        assert not ps.plot.write_report(runs, tmp_path / "a.html")
    page = read(tmp_path / "a.html")
    for name in runs:
        assert f"Signature: {name}" in page.text
    assert "ad-hoc" not in page.text
    assert "drop is 0.000: this tolerance cannot tell the fit from chance." in page.text
    assert "Only 50.0% of the sheet pairs are exact" in page.text
    assert "1 target(s) lie nearer than 2 voxels" in page.text
    assert ["_a", "5.0000"] in [row[:2] for row in page.rows]
    titles = {"Pose recall", "Sheet pairs", "Each class", "Targets within each distance"}
    assert titles <= {text for texts in page.pictures for text in texts}


def test_runs_of_other_protocols_are_not_compared_and_a_page_is_reproducible(tmp_path):
    runs = {"a": ranges([1], ["室"]), "b": ranges([1], ["室"], max_range=5)}
    for name in ("1.html", "2.html"):
        assert ps.plot.write_report(runs, tmp_path / name)
    page = read(tmp_path / "1.html")
    assert page.text.count("Not compared") == 2 and "室" in page.pictures[0]
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()
