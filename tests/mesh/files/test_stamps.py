import json

import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz

from ...scroll.surface_cases import ROOT, errors, flat, read


def stamp(level=2, scan="PHerc1451/2026"):
    return {
        "vc_open_data_source_coordinate_level": level,
        "vc_open_data_source_path": f"volumes/{scan}.zarr",
        "vc_open_data_coordinate_space": f"{scan}@L{level}",
        "vc_open_data_source_original_resolution": 2.4,
    }


def write_marks(path, xyz, **more):
    collections = {str(i): {"points": {"0": {"p": p}}} for i, p in enumerate(xyz)}
    document = {"vc_pointcollections_json_version": "1", "collections": collections}
    path.write_text(json.dumps(document | more))
    return path


def test_a_stamp_gives_the_level_and_may_not_be_contradicted(tmp_path):
    write_tifxyz(tmp_path / "mesh", flat(), **stamp())
    marks = write_marks(tmp_path / "marks.json", [[1, 2, 3]], **stamp())
    assert errors(read(tmp_path / "mesh", None), [440, 440, 212]) == 12
    assert read(tmp_path / "mesh", None).sha256 == read(tmp_path / "mesh", 2).sha256
    assert ps.read_points(marks).xyz.values.tolist() == [[4, 8, 12]]
    for reading in (lambda: read(tmp_path / "mesh", 0), lambda: ps.read_points(marks, level=0)):
        with pytest.raises(ps.InputError, match="stamped with level 2, and level 0 was declared"):
            reading()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({}, "no stamp that gives its pyramid level"),
        (stamp(scan="PHerc0800/2025"), "different scans"),
        (stamp() | {"vc_open_data_coordinate_space": "PHerc1451/2026@L1"}, r"levels \[1, 2\]"),
        (stamp("2"), "must be an integer"),
    ],
)
def test_faulty_stamps_are_refused(tmp_path, other, message):
    write_tifxyz(tmp_path / "a", flat(), **stamp())
    write_tifxyz(tmp_path / "b", flat(70), **other)
    with pytest.raises(ps.ScroliqError, match=message):
        read(tmp_path, None)


def test_the_spec_keeps_its_scan(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_marks(tmp_path / "marks.json", [[220, 220, 100], [0, 0, 0]], **stamp(1))
    write_tifxyz(tmp_path / "same", flat(), **stamp())
    write_tifxyz(tmp_path / "other", flat(), **stamp(scan="PHerc0800/2025"))
    flags = ["--hold-out", "marks/0", "--tolerance", 1, "--out", "split", "--volume-root", ROOT]
    assert command("scroll", "targets", "--inputs", "marks.json", *flags).code == 0
    score = ["scroll", "score", "--spec", "split/spec.json", "--volume-root", ROOT]
    same = command(
        *score, "--surface", "same", "--inputs", "split/fit_inputs", "--json", "--allow", "control"
    )
    assert (same.code, same.json["separation"]["passed"], same.json["run"]["level"]) == (0, True, 2)
    other = command(*score, "--surface", "other")
    assert (other.code, "different scans" in other.err) == (2, True)
