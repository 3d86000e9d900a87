import contextlib
import json

import fsspec
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from numpy.testing import assert_allclose

import panorai_scroliq as ps

from ...io.mutations import damaged

BEARINGS = [[1, 0, 0], [0, 0.5, 0.75**0.5]]
LONLAT = "lon,lat\n90,0\n0,30\n"
TABLE = "sample,lon,lat,scale,valid\nb.jpg,90,0,2,1\na,0,30,4,1\nb.jpg,0,30,8,1\nc,,,,0\n"


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, dict):
        np.savez(path, **content)
    else:
        path.write_text(content)
    return path


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("hall.csv", LONLAT, {}),
        ("hall.tsv", "Latitude\tLongitude\n0\t-270\n30,0\t0\n", {}),
        ("hall.csv", f"id,x,y,z\n1,1,0,0\n2,0,0.5,{0.75**0.5}\n", {}),
        ("hall.csv", "x,y\n8.5,2.5\n5.5,1.5\n", {"shape": (6, 12)}),
        ("hall.csv", "row,column\n2.5,8.5\n-0.5,5.5\n", {"shape": (3, 12), "lat_range": (30, 0)}),
        ("hall.csv", "x,y,z,lon,lat\n1,1,1,90,0\n1,1,1,0,30\n", {"coordinates": "lonlat"}),
        ("hall.npz", {"bearings": np.asfortranarray(BEARINGS), "descriptors": [None]}, {}),
        ("hall.npz", {"lon": np.array([90, 0], ">i2"), "lat": np.float16([0, 30])}, {}),
        ("hall.npz", {"keypoints": [[8.5, 2.5], [5.5, 1.5]]}, {"shape": (6, 12)}),
    ],
)
def test_every_form_gives_the_same_bearings(tmp_path, name, content, options):
    path = save(tmp_path / name, content)
    found = ps.read_features(path, **options)
    assert_allclose(found.bearing.sel(sample="hall"), BEARINGS, atol=1e-15)
    again = ps.read_features(tmp_path, **json.loads(json.dumps(found.reading)))
    xr.testing.assert_identical(again, found)


def test_one_table_holds_many_samples(tmp_path):
    found = ps.read_features(save(tmp_path / "all.csv", TABLE))
    assert found.sample.values.tolist() == ["b", "a", "c"]
    assert found.valid.sum("feature").values.tolist() == [2, 1, 0]
    assert found.scale.sel(sample="b").values.tolist() == [2, 8]
    assert ps.read_features(tmp_path / "all.csv", samples=["a"]).sizes["feature"] == 1


def test_a_folder_with_a_pattern_a_split_and_empty_samples(tmp_path):
    save(tmp_path / "inn" / "1_kp.csv", LONLAT)
    save(tmp_path / "inn" / "2_kp.csv", "lon,lat\n")
    save(tmp_path / "spa" / "1_kp.npz", {"bearings": []})
    save(tmp_path / "spa" / "2_kp.csv", "not selected, so never read")
    split = save(tmp_path / "split.txt", "spa_1\ninn/1_kp.csv\ninn_2\n")
    found = ps.read_features(tmp_path, pattern=r"(?P<house>\w+)/(\d)_kp", samples=split)
    assert found.house.values.tolist() == ["spa", "inn", "inn"]
    assert found.valid.sum("feature").values.tolist() == [0, 2, 0]


def test_a_url_is_read(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe(f"/{tmp_path.name}/hall.csv", LONLAT.encode())
    found = ps.read_features(f"memory://{tmp_path.name}")
    memory.rm(f"/{tmp_path.name}", recursive=True)
    assert_allclose(found.bearing[0], BEARINGS, atol=1e-15)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n", {}, "Give the panoramas' shape"),
        ("x,y\n900,2\n", {"shape": (1024, 512)}, "line 2 has x 900, y 2, which is outside"),
        ("x,y,z\n1,2,3\n", {"shape": (4, 8)}, "no pixels"),
        ("x,y,z,lon,lat\n1,1,1,0,0\n", {}, "Choose with coordinates"),
        ("lon,lat\n10,120\n", {}, "swapped"),
        ("lon,lat,valid\n1,2,maybe\n", {}, "column valid is 'maybe'"),
        (TABLE, {}, "each file is one sample"),
        (LONLAT, {"lat_range": (10, 0)}, "apply to pixels"),
    ],
)
def test_what_is_ambiguous_or_faulty_is_refused(tmp_path, content, options, message):
    save(tmp_path / "hall.csv", content)
    with pytest.raises(ps.InputError, match=message):
        ps.read_features(tmp_path, **options)


@pytest.mark.parametrize("count", [3, 50])
def test_radians_are_refused_until_declared(tmp_path, rng, command, count):
    lonlat = rng.uniform(-1.5, 1.5, (count, 2))
    for side, values in ("p", lonlat), ("r", np.degrees(lonlat)):
        (tmp_path / side).mkdir()
        save(tmp_path / side / "hall.npz", {"lonlat": np.degrees(lonlat)})
        save(tmp_path / side / "yard.npz", {"lonlat": values})
    with pytest.raises(ps.InputError, match=r"yard\.npz .* radians"):
        ps.read_features(tmp_path / "p", on_error="record")
    flags = ["score", "feature", "--threshold-deg", 0.001, "--json"]
    flags += ["--prediction", tmp_path / "p/yard.npz", "--reference", tmp_path / "r/yard.npz"]
    assert "--prediction-units" in command(*flags).err
    for units, recall in ("radians", 1), ("degrees", 0):
        assert command(*flags, "--prediction-units", units).json["summary"]["recall"] == recall
    save(tmp_path / "named.npz", {"lon_rad": lonlat[:, 0], "lat_rad": lonlat[:, 1]})
    found = ps.read_features(tmp_path / "named.npz").bearing[0]
    np.testing.assert_allclose(found, ps.lonlat_to_bearings(*np.degrees(lonlat).T))


def test_fractions_of_the_size_are_refused_until_declared(tmp_path, rng):
    save(tmp_path / "hall.npz", {"keypoints": rng.uniform(0, 1, (9, 2))})
    with pytest.raises(ps.InputError, match="fractions"):
        ps.read_features(tmp_path, shape=(4, 8))
    assert ps.read_features(tmp_path, shape=(4, 8), units="pixels").valid.sum() == 9


def test_a_faulty_file_can_fail_its_sample_alone(tmp_path):
    scaled = "lon,lat,scale\n90,0,1\n"
    for name in "abcde":
        save(tmp_path / "reference" / f"{name}.csv", scaled)
    files = {"a.csv": scaled, "b.npz": "PK", "c.csv": scaled + "1,?,1\n", "d.csv": LONLAT}
    for name, content in files.items():
        save(tmp_path / "prediction" / name, content)
    with pytest.raises(ps.InputError, match=r"b\.npz"):
        ps.read_features(tmp_path / "prediction")
    prediction = ps.read_features(tmp_path / "prediction", on_error="record")
    reference = ps.read_features(tmp_path / "reference")
    result = ps.feature_metrics(prediction, reference, threshold_deg=1, on_error="record")
    assert result.status.values.tolist() == ["ok", "failed", "failed", "failed", "missing"]
    for reason, cause in zip(
        result.reason.values[1:4], ["b.npz", "line 3", "no scales"], strict=True
    ):
        assert cause in reason


def test_a_folder_of_which_nothing_can_be_read_is_refused(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.csv", "x,y\n1,2\n")
    with pytest.raises(ps.InputError, match="shape"):
        ps.read_features(tmp_path, on_error="record")


@settings(max_examples=150)
@given(damaged(TABLE.encode()))
def test_a_damaged_file_gives_features_or_our_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged_features.csv"
    path.write_bytes(content)
    with contextlib.suppress(ps.InputError):
        found = ps.read_features(path)
        assert np.isfinite(found.bearing.values[found.valid.values]).all()


def test_one_name_in_several_spellings_is_one_sample(tmp_path):
    rows = "sample,lon,lat\ncaf\u00e9,0,0\ncafe\u0301,1,0\ncaf\u00e9\0,2,0\n"
    (tmp_path / "all.csv").write_text(rows, "utf-8")
    found = ps.read_features(tmp_path / "all.csv")
    assert (found.sample.values.tolist(), found.sizes["feature"]) == (["caf\u00e9"], 3)
