import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.scroll.files.fit_inputs import FitInputs
from panorai_scroliq.scroll.files.points import copy_without, decode_collections


def document(collections):
    return json.dumps({"vc_pointcollections_json_version": "1", "collections": collections})


def test_collections_sort_as_numbers_and_ids_name_the_file(tmp_path):
    points = {"10": {"p": [1, 2, 3]}, "9": {"p": [4, 5, 6], "wind_a": 2}}
    collections = {
        "11": {"name": "late", "points": {"0": {"p": [7, 8, 9], "wind_a": None}}},
        "2": {"name": "early", "points": points},
        "3": {"name": "empty", "points": {}},
    }
    (tmp_path / "a.json").write_text(document(collections))
    (tmp_path / "b.JSON").write_text(document(collections), encoding="utf-8-sig")
    read = ps.read_points([tmp_path / "a.json", tmp_path / "b.JSON"], level=1)
    assert read.id.values.tolist()[:4] == ["a/2/9", "a/2/10", "a/11/0", "b/2/9"]
    assert read.collection.values.tolist()[:3] == ["a/2", "a/2", "a/11"]
    assert read.collection_name.values.tolist()[:3] == ["early", "early", "late"]
    assert read.order.values.tolist() == [0, 1, 0] * 2
    assert read.xyz.values[0].tolist() == [8, 10, 12]
    np.testing.assert_equal(read.wind_a.values[:3], [2, np.nan, np.nan])


def test_csv_columns_are_found_by_name(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_text("Marks\n\nZ;Y;X;ID;Wind A;Collection\r\n3;2;1,5;007;;c\r\n6;5;4;b;1;c\r\n")
    read = ps.read_points(path, level=0)
    assert read.xyz.values.tolist() == [[1.5, 2, 3], [4, 5, 6]]
    assert read.id.values.tolist() == ["007", "b"]
    assert read.collection.values.tolist() == ["marks/c"] * 2
    np.testing.assert_equal(read.wind_a.values, [np.nan, 1])


def test_the_rest_of_a_csv_keeps_its_own_form(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_bytes(b'Title\r\nid;x;y;z;note\r\na;1;2;3;"two\r\nlines"\r\nb;4,5;5;6;\r\n')
    assert copy_without(path, {"a"}) == b"Title\r\nid;x;y;z;note\r\nb;4,5;5;6;\r\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "{}", "does not say"),
        ("a.json", document({}), "no point"),
        ("a.json", document([]), 'no object "collections"'),
        ("a.json", document({"0": {}}), 'collection 0 has no object "points"'),
        ("a.json", document({"x": {}}), "whole number"),
        ("a.json", document({"0": {"points": {"1": {"p": [1, 2]}}}}), "point 1 has"),
        ("a.json", document({"0": {"points": {"1": {"p": [1, 2, True]}}}}), "must be a number"),
        ("a.json", document({"0": {"points": {"1": {"p": [1, 2, np.nan]}}}}), "finite"),
        ("a.json", document({"0": {"points": {"1": {"p": [1, 2, 3], "wind_a": "1"}}}}), "wind_a"),
        ("a.json", document({"0": {"name": "\ud800", "points": {"1": {"p": [1] * 3}}}}), "Unicode"),
        ("a.csv", "id,x,y,z\na,1,2,3\na,4,5,6", "'a' repeats"),
        ("a.csv", "id,x,y,z\na,1,2,1e300", "no voxel"),
        ("a.csv", "id,x,y,z,wind_a\na,1,2,3,one", "line 2, column wind_a"),
        ("a.ply", "ply", "no file of points"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ps.ScroliqError, match=message):
        ps.read_points(tmp_path / name, level=0)


ATOMS = (
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=2)
)
KEYS = st.sampled_from(["0", "1", "-3", "01", "x", "9" * 5000])
POINT = st.fixed_dictionaries(
    {},
    optional={
        "p": st.lists(st.integers() | ATOMS, min_size=2, max_size=3) | ATOMS,
        "wind_a": ATOMS,
    },
)
COLLECTION = st.fixed_dictionaries(
    {}, optional={"name": ATOMS, "points": st.dictionaries(KEYS, POINT | ATOMS, max_size=2) | ATOMS}
)


@settings(max_examples=200)
@given(st.dictionaries(KEYS, COLLECTION | ATOMS, max_size=2) | ATOMS)
def test_any_collections_give_finite_points_or_our_error(collections):
    with contextlib.suppress(ps.ScroliqError):
        points = list(decode_collections(json.loads(document(collections)), "a.json", "a"))
        assert np.isfinite([point.xyz for point in points]).all()
        assert len({point.id for point in points}) == len(points)


def test_points_without_a_stamp_need_a_level(tmp_path):
    (tmp_path / "marks.csv").write_text("id,x,y,z\na,1,2,3\n")
    with pytest.raises(ps.InputError, match=r"marks\.csv has no stamp.*level="):
        ps.read_points(tmp_path / "marks.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_folder_gives_its_collections_in_any_encoding_of_json(tmp_path, encoding):
    text = document({"0": {"points": {"1": {"p": [1, 2, 3]}}}})
    (tmp_path / "marks.json").write_text(text, encoding)
    (tmp_path / "notes.json").write_bytes(b"no JSON \xe9")
    assert FitInputs.read([tmp_path], "scan", 0, "tifxyz").points.id.values == ["marks/0/1"]
    (tmp_path / "marks.json").write_text(text[:-1], encoding)
    with pytest.raises(ps.InputError, match=r"marks\.json is not valid JSON"):
        FitInputs.read([tmp_path], "scan", 0, "tifxyz")


def test_a_table_in_a_folder_is_never_passed_over_for_its_encoding(tmp_path):
    (tmp_path / "marks.csv").write_text("id,x,y,z\na,1,2,3\n", "utf-16")
    with pytest.raises(ps.InputError, match=r"marks\.csv is not UTF-8"):
        FitInputs.read([tmp_path], "scan", 0, "tifxyz")


@pytest.mark.parametrize(
    ("stem", "absolute"),
    [
        ("abs_winding", "012"),
        ("relative_windings", ""),
        ("same_windings", ""),
        ("drawn_control_points", ""),
        ("patch-overlap-pcls", ""),
        ("marks", "0"),
    ],
)
def test_the_fitters_file_names_overrule_the_absolute_flag(tmp_path, stem, absolute):
    flags = [{"metadata": {"winding_is_absolute": flag}} for flag in (True, False)]
    points = {"points": {"0": {"p": [1, 2, 3], "wind_a": 4}}}
    path = tmp_path / f"{stem}.json"
    path.write_text(document({str(n): points | flag for n, flag in enumerate([*flags, {}])}))
    found = ps.read_points(path, level=0).attrs.get("absolute_collections", [])
    assert found == [f"{stem}/{n}" for n in absolute]


def test_a_fibre_is_at_four_times_the_coordinates_of_the_collections(tmp_path):
    fibre = {"type": "vc3d_fiber", "control_points": [[4, 8, 12]], "line_points": [[0, 0, 0]]}
    (path := tmp_path / "f.json").write_text(json.dumps(fibre))
    assert ps.read_points(path, level=0).xyz.values.tolist() == [[1, 2, 3]]
    marks = json.loads(document({"0": {"points": {"0": {"p": [1, 2, 3]}}}}))
    marks["vc_open_data_source_coordinate_level"] = 1
    (tmp_path / "marks.json").write_text(json.dumps(marks))
    points = FitInputs.read([tmp_path], "scan", None, "tifxyz").points
    assert points.id.values.tolist() == ["fibers/f/0", "marks/0/0"]
    assert points.xyz.values.tolist() == [[2, 4, 6]] * 2
    for damaged in json.dumps(fibre)[:-1], json.dumps(fibre | {"control_points": [[1, 2]]}):
        path.write_text(damaged)
        with pytest.raises(ps.InputError, match=r"f\.json"):
            FitInputs.read([tmp_path], "scan", 0, "tifxyz")
