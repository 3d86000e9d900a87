"""Freezing, predicting and scoring, in memory and lazily."""

import hashlib
import json
import math
import pickle
import struct

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.scroll.spec import digest
from panorai_scroliq.scroll.spec.digest import verify

from .held_out import TEXT, freeze, lazy, names, predict, summary_of

TWO = (["a", "b"], [[0, 0, 0], [10, 20, 30]])


@pytest.fixture
def spec():
    return freeze(*TWO, collection=["c", None], order=[0, None], wind_a=[1.5, None])


@pytest.mark.parametrize("dims", [("point", "axis"), ("axis", "point"), ("axis", "target")])
def test_three_labelled_points_are_not_taken_for_their_axes(dims):
    xyz = np.arange(9.0).reshape(3, 3)
    given = xr.DataArray(xyz if dims[0] == "point" else xyz.T, dims=dims)
    np.testing.assert_array_equal(freeze(list("abc"), given).xyz, xyz)


def test_every_target_is_in_the_result_in_the_order_of_the_spec():
    spec = freeze(list("abc"), np.eye(3), collection=list("xxy")).assign_coords(
        band=("target", [1, 2, 3])
    )
    predictions = predict(spec, ["c", "a"], [None, [4, 4, 0]], reasons=["lost", None])
    result = ps.point_residuals(predictions, spec)
    assert result.status.values.tolist() == ["ok", "missing", "failed"]
    assert result.reason.values.tolist() == ["", "", "lost"]
    np.testing.assert_array_equal(result.offset[0], [3, 4, 0])
    np.testing.assert_array_equal(result.error_voxels, [5, np.nan, np.nan])
    np.testing.assert_array_equal(result.reference_xyz, np.eye(3))
    assert result.within_tolerance.values.tolist() == [True, False, False]
    assert (result.collection.values.tolist(), result.band.values.tolist()) == (
        list("xxy"),
        [1, 2, 3],
    )
    assert result.attrs["prediction_sha256"] == predictions.attrs["content_sha256"]
    assert "content_sha256" not in result.attrs
    xr.testing.assert_identical(pickle.loads(pickle.dumps(result)), result)


@pytest.mark.parametrize("scale", [1e-310, 1e-170, 1, 1e4, 1e170])
def test_the_verdict_is_that_of_math_dist(scale, rng):
    directions = rng.normal(size=(2000, 3))
    reference = rng.normal(size=(2000, 3)) * scale
    xyz = reference + directions / np.linalg.norm(directions, axis=1, keepdims=True) * 5 * scale
    spec = freeze(names(2000), reference, tolerance_voxels=5 * scale)
    result = ps.point_residuals(predict(spec, names(2000), xyz), spec)
    distances = np.array(list(map(math.dist, xyz, reference)))
    assert 0 < (distances <= 5 * scale).sum() < 2000
    np.testing.assert_array_equal(result.within_tolerance, distances <= 5 * scale)
    np.testing.assert_allclose(result.error_voxels, distances, rtol=1e-15)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(3, 20, 2), slice(0)])
@pytest.mark.parametrize("lazy_spec", [False, True])
def test_chunking_and_order_change_nothing(rows, lazy_spec, rng):
    ids, reference = names(30), rng.uniform(0, 99, (30, 3))
    xyz = reference + rng.normal(0, 3, (30, 3))
    reasons = np.where(np.arange(30) % 7 == 0, "lost è", "")
    xyz[reasons != ""] = np.nan
    eager = freeze(ids, reference)
    expected = ps.point_residuals(
        predict(eager, ids[rows], xyz[rows], reasons=reasons[rows]), eager
    )
    spec = freeze(lazy(ids, 4), lazy(reference)) if lazy_spec else eager
    predictions = predict(spec, ids[rows], lazy(xyz)[rows], reasons=lazy(reasons, 11)[rows])
    xr.testing.assert_identical(ps.point_residuals(predictions, spec).compute(), expected)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_building_a_result_reads_no_coordinates(order):
    reads = []
    xyz = da.ones((2, 3)).map_blocks(lambda block: reads.append(1) or block, meta=np.empty((0, 0)))
    spec = freeze(TWO[0], xyz)
    predictions = predict(spec, np.array(TWO[0])[order], xyz)
    reads.clear()
    result = ps.point_residuals(predictions, spec)
    assert not reads
    assert result.within_tolerance.values.all()


def test_the_digest_has_its_documented_bytes(spec):
    def sha(content):
        return [hashlib.sha256(content).hexdigest()]

    blocks = {
        "id": sha(struct.pack("<2q", 1, 1) + b"ab"),
        "xyz": sha(struct.pack("<6d", 0, 0, 0, 10, 20, 30)),
        "collection": sha(struct.pack("<2q", 1, 0) + b"c"),
        "order": sha(struct.pack("<2q", 0, -1)),
        "wind_a": sha(struct.pack("<dQ", 1.5, 0x7FF8000000000000)),
    }
    header = {
        "schema_version": 1,
        "volume_root": "scan.zarr",
        "coordinate_system": "base_voxel_xyz",
        "tolerance_voxels": 5.0,
        "fit_ids": ["fit-a", "fit-b"],
    }
    document = {"blocks": blocks, "header": header, "json_sha256": None, "rows": 2}
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    assert [spec.attrs["spec_sha256"]] == [spec.attrs["content_sha256"]] == sha(text.encode())


@pytest.mark.parametrize(
    ("ids", "xyz"),
    [
        (np.array(TWO[0]), np.array(TWO[1], "f4")),
        (np.array(TWO[0], object), np.asfortranarray(np.array(TWO[1], ">f8"))),
        (pd.Index(TWO[0]), pd.DataFrame(TWO[1])),
        (pd.Series(TWO[0], dtype="category"), list(np.array(TWO[1]))),
        (xr.DataArray(TWO[0]), xr.DataArray(TWO[1], dims=("target", "axis")).T),
        (da.from_array(np.array(TWO[0]), 1), da.from_array(np.array(TWO[1]), 1)),
        (TWO[0], da.from_array(np.array([*TWO[1], [-1] * 3]))[da.arange(3) < 2]),
    ],
)
def test_the_form_of_the_arrays_does_not_change_the_digest(ids, xyz):
    assert freeze(ids, xyz).attrs == freeze(*TWO).attrs


def test_the_sign_of_nan_does_not_change_the_digest(spec):
    made = [predict(spec, ["a"], [[x] * 3], reasons=["lost"]) for x in (np.nan, -np.nan)]
    assert made[0].attrs == made[1].attrs


def test_a_spec_does_not_follow_the_arrays_that_it_was_made_of():
    xyz = np.array(TWO[1], float)
    spec = freeze(TWO[0], xyz)
    xyz += 1
    assert spec.xyz.values.tolist() == TWO[1]


EDITS = {
    "trimmed": lambda data: data.isel(target=[0]),
    "reordered": lambda data: data.isel(target=[1, 0]),
    "moved": lambda data: data.assign(xyz=data.xyz + 1e-9),
    "renamed": lambda data: data.assign(id=("target", np.array(["a", "c"], TEXT))),
    "rescanned": lambda data: data.assign_attrs(volume_root="other.zarr"),
    "rebound": lambda data: data.assign_attrs(spec_sha256="ab" * 32),
    "redeclared": lambda data: data.assign_attrs(correspondence="point"),
}
SPEC_EDITS = {
    "loosened": lambda data: data.assign_attrs(tolerance_voxels=6),
    "refitted": lambda data: data.assign_attrs(fit_ids=["fit-a"]),
    "regrouped": lambda data: data.assign_coords(order=data.order + 1),
    "ungrouped": lambda data: data.drop_vars("collection"),
}


@pytest.mark.parametrize("chunk", [False, True])
@pytest.mark.parametrize("edit", EDITS | SPEC_EDITS)
def test_an_edited_spec_is_caught(edit, chunk, spec, tmp_path):
    edited = (EDITS | SPEC_EDITS)[edit](spec.chunk(target=1) if chunk else spec)
    with pytest.raises(ps.InputError, match="content_sha256 of the spec"):
        summary_of(predict(spec, *TWO), edited)
    with pytest.raises(ps.InputError, match="content_sha256 of the spec"):
        ps.write_store(edited, tmp_path / "s.zarr")


@pytest.mark.parametrize("edit", EDITS)
def test_edited_predictions_are_caught(edit, spec):
    edited = EDITS[edit](predict(spec, *TWO).chunk(target=1))
    for use in (verify, lambda predictions: summary_of(predictions, spec)):
        with pytest.raises(ps.InputError, match="content_sha256 of the predictions"):
            use(edited)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("name", ["status", "offset", "error_voxels", "within_tolerance"])
def test_no_score_can_be_had_around_the_digest(name, side, spec):
    inputs = [predict(spec, *TWO), spec]
    inputs[side] = EDITS["moved"](inputs[side].chunk(target=1))
    result = ps.point_residuals(*inputs)
    with pytest.raises(ps.InputError, match="xyz of rows 0 to 1"):
        result[name][0].compute()


@pytest.mark.parametrize("chunk", [False, True])
@pytest.mark.parametrize(
    ("targets", "predicted", "cause"),
    [
        ({"ids": ["a", "a"]}, {"ids": ["a", "a"]}, "In targets, the id 'a' is repeated"),
        ({"ids": ["a", "fit-b"]}, {}, "'fit-b' is among the fit_ids"),
        ({"xyz": [[0, 0, 0], None]}, {}, "In targets, ID 'b' has no xyz"),
        ({}, {"ids": ["b", "b"]}, "In predictions, the id 'b' is repeated"),
        ({}, {"xyz": [[0, 0, 0], None]}, "In predictions, ID 'b' has no xyz"),
        ({}, {"reasons": ["", "lost"]}, "ID 'b' failed, yet has an xyz"),
    ],
)
def test_a_right_digest_excuses_no_check(targets, predicted, cause, chunk, monkeypatch):
    arrays = {"ids": TWO[0], "xyz": TWO[1]}
    with monkeypatch.context() as careless_writer:
        for check in ("check_unique", "check_held_out", "check_xyz"):
            careless_writer.setattr(digest, check, lambda *arguments: None)
        spec = freeze(**arrays | targets)
        inputs = predict(spec, **arrays | predicted), spec
    with pytest.raises(ps.InputError, match=cause):
        summary_of(*(data.chunk(target=1) if chunk else data for data in inputs))


def test_a_spec_without_its_digest_cannot_keep_its_name(spec):
    trimmed = spec.isel(target=[0]).copy()
    del trimmed.attrs["content_sha256"]
    with pytest.raises(ps.InputError, match="spec has changed"):
        ps.point_residuals(predict(spec, ["a"], [[0, 0, 0]]), trimmed)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ids": [], "xyz": []}, "no targets"),
        ({"ids": "ab"}, "must be a list or an array"),
        ({"ids": np.arange(2)}, "row 0 has the id 0"),
        ({"ids": da.arange(2)}, "row 0 has the id 0"),
        ({"ids": np.array([b"a", b"b"])}, "has the id b'a'"),
        ({"ids": pd.Series(["a", None])}, "row 1 has the id None"),
        ({"ids": ["a", "\ud800"]}, "Unicode"),
        ({"ids": ["a", "\u2003\n"]}, "row 1 has a blank id"),
        ({"ids": ["a", "fit-b"]}, "'fit-b' is among the fit_ids"),
        ({"xyz": np.zeros((3, 2))}, r"shape \(3, 2\)"),
        ({"xyz": np.ones((2, 3), bool)}, "three finite numbers"),
        ({"xyz": np.ones((2, 3), complex)}, "three finite numbers"),
        ({"xyz": [[0, 0, 0], [1, 2, 10**400]]}, "ID 'b' has the xyz"),
        ({"xyz": [[0, 0, 0], [1, 2, np.inf]]}, "ID 'b' has no xyz"),
        ({"xyz": np.ma.masked_equal(TWO[1], 20)}, "ID 'b' has the xyz .10, None"),
        ({"fit_ids": "fit-a"}, "fit_ids must be a list"),
        ({"tolerance_voxels": np.nan}, "tolerance_voxels"),
        ({"max_distance": 0}, "max_distance"),
        ({"correspondence": "nearest"}, "correspondence"),
        ({"collection": ["c"]}, "one row per ID"),
        ({"order": [0, 1.5]}, "ID 'b' has the order 1.5"),
        ({"order": [0, -2]}, "negative order"),
        ({"wind_a": [0, np.inf]}, "infinite wind_a"),
    ],
)
def test_what_cannot_be_frozen(changes, cause):
    with pytest.raises(ps.ScroliqError, match=cause):
        freeze(**{"ids": TWO[0], "xyz": TWO[1]} | changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"xyz": [[0, 0, 0], [np.nan] * 3]}, "ID 'b' has no xyz .* failure with a reason"),
        ({"reasons": {"b": "lost"}}, "ID 'b' failed, yet has an xyz"),
        ({"xyz": [[0, 0, 0], None], "reasons": ["", " "]}, "ID 'b' failed without a reason"),
        ({"xyz": da.zeros((2, 3)), "reasons": {}}, "as an array"),
        ({"used_fit_ids": ["a"]}, "used_fit_ids has 'a'"),
        ({"ids": ["a", "a"]}, "'a' is repeated"),
    ],
)
def test_what_cannot_be_predicted(changes, cause, spec):
    with pytest.raises(ps.InputError, match=cause):
        predict(spec, **{"ids": TWO[0], "xyz": TWO[1]} | changes)


def test_what_cannot_be_scored(spec):
    predictions = predict(spec, *TWO)
    for arguments, cause in [
        ((spec, predictions), "swapped"),
        ((predictions, "spec.json"), "ps.read_spec"),
        ((predictions.drop_vars("reason"), spec), "no 'reason'"),
        ((predictions, spec.isel(axis=[2, 1, 0])), "axis"),
        ((predictions, spec.isel(target=0)), "id is over"),
    ]:
        with pytest.raises(ps.ScroliqError, match=cause):
            ps.point_residuals(*arguments)
    with pytest.raises(ps.InputError, match="no metric 'mae'"):
        ps.point_residuals(predictions, spec, metrics=["mae"])
