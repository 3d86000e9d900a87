import copy
import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.cli.validate import main
from panorai_scroliq.core.canonical import json_sha256
from panorai_scroliq.scroll.files import version_1
from panorai_scroliq.scroll.files.specs import read_version_1, write_points

from ..held_out import CASES, case_name, freeze, predict, save, summary_of, unchecked

GOOD = CASES[0]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_vectors_as_datasets(case, tmp_path):
    def score():
        spec = ps.read_spec(save(tmp_path / "s.json", case["spec"]))
        return summary_of(ps.read_predictions(save(tmp_path / "p.json", case["predictions"])), spec)

    if case["exit"] == 2:
        with pytest.raises(ps.InputError):
            score()
        return
    summary, report = score(), case["report"]
    for name in list(report)[3:-1]:
        if name in summary:
            expected = np.nan if report[name] is None else report[name]
            np.testing.assert_allclose(summary[name], expected, rtol=1e-12)
        else:
            assert summary.attrs[name] == report[name]


def test_json_keeps_everything_and_binds_to_its_own_hash(tmp_path):
    frozen = freeze(
        ["è", "b\0"],
        [[0.1, 1e-7, -0.0], [1e22, 2, 3]],
        correspondence="nearest_surface",
        max_distance=np.float32(40),
        collection=["c", None],
        order=[0, None],
        wind_a=[None, -2.5],
    )
    digest = write_points(frozen.chunk(target=1), tmp_path / "s.json", further={"note": "n"})
    document = json.loads((tmp_path / "s.json").read_text("ascii"))
    assert [list(target)[2:] for target in document["targets"]] == [
        ["collection", "order"],
        ["wind_a"],
    ]
    spec = ps.read_spec(tmp_path / "s.json")
    assert spec.attrs["spec_sha256"] == digest == json_sha256(document)
    assert spec.attrs["max_distance"] == 40
    xr.testing.assert_equal(spec, frozen)

    made = predict(spec, ["è"], [[1, 2, 3]], reasons={"b\0": "lost"})
    digest = write_points(made, tmp_path / "p.json", further={"checkpoint_kind": "files"})
    predictions = ps.read_predictions(tmp_path / "p.json")
    xr.testing.assert_equal(predictions, made)
    attrs = ps.point_residuals(predictions, spec).attrs
    assert (attrs["prediction_sha256"], attrs["checkpoint_kind"]) == (digest, "files")


def test_what_is_not_written(tmp_path):
    spec = freeze(["a", "b"], np.zeros((2, 3)))
    with pytest.raises(ps.InputError, match="content_sha256"):
        write_points(spec.isel(target=[0]), tmp_path / "s.json")
    with pytest.raises(ps.InputError, match="'targets' is a field"):
        write_points(spec, tmp_path / "s.json", further={"targets": []})
    assert not list(tmp_path.iterdir())


def test_urls():
    spec = freeze(["a"], [[1, 2, 3]])
    write_points(spec, "memory://test-specs/s.json")
    ps.write_store(spec, "memory://test-specs/s.zarr")
    for name in ("s.json", "s.zarr"):
        xr.testing.assert_equal(ps.read_spec(f"memory://test-specs/{name}").compute(), spec)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_of_plain_xarray_gets_the_digest_of_its_content(zarr_format, tmp_path):
    theirs = unchecked(GOOD["spec"], "targets")
    theirs["id"] = theirs.id.astype(object)
    theirs.to_zarr(tmp_path / "s", zarr_format=zarr_format, consolidated=False)
    assert ps.read_spec(tmp_path / "s").attrs == freeze(theirs.id, theirs.xyz).attrs


def test_a_further_key_named_reason_is_no_failure(tmp_path):
    document = copy.deepcopy(GOOD["predictions"])
    document["predictions"][0]["reason"] = {"any": "thing"}
    assert ps.read_predictions(save(tmp_path / "p.json", document)).reason.values.tolist() == [
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "must be a JSON object"),
        (json.dumps(GOOD["spec"] | {"note": float("nan")}), "NaN"),
        (json.dumps(GOOD["spec"]).replace("10.5", "1e999"), "ID 't10' has no xyz"),
        (json.dumps(GOOD["spec"] | {"targets": [[0, 0, 0]]}), "row 0 must be an object"),
        (json.dumps(GOOD["spec"]).replace("scan", r"\udc00"), "volume_root is not Unicode"),
    ],
    ids=range(7),
)
def test_a_faulty_file_is_named_with_its_cause(content, cause, tmp_path):
    (tmp_path / "s.json").write_text(content)
    with pytest.raises(ps.InputError, match=rf"s\.json.*{cause}"):
        ps.read_spec(tmp_path / "s.json")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "s.json").open("wb") as sparse:
        sparse.truncate(version_1.MAX_JSON_BYTES + 1)
    with pytest.raises(ps.InputError, match="over the limit"):
        ps.read_spec(tmp_path / "s.json")


def places(document):
    keys = document if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


words = st.sampled_from(["ok", "failed", "t2", "fit-a", "", "\0", "\ud800", 10**400, 1.7e308])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("id"), inner),
    max_leaves=4,
)


@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_fuzzed_documents_get_one_verdict_on_both_paths(tmp_path, capsys, data):
    spec, predictions = copy.deepcopy((CASES[6]["spec"], CASES[6]["predictions"]))
    spec |= {"correspondence": "point", "max_distance": 9}
    spec["targets"][0] |= {"collection": "c", "order": 0, "wind_a": 1}
    holder, key = data.draw(st.sampled_from([*places(spec), *places(predictions)]))
    if data.draw(st.booleans()):
        holder[key] = data.draw(anything)
    else:
        del holder[key]
    files = save(tmp_path / "s.json", spec), tmp_path / "p.json"
    if main(["--spec", str(files[0]), "--print-spec-hash"]) == 0 and key != "spec_sha256":
        predictions["spec_sha256"] = capsys.readouterr().out.strip()
    save(files[1], predictions)
    capsys.readouterr()

    code = main(["--spec", str(files[0]), "--predictions", str(files[1])])
    out, err = capsys.readouterr()
    assert "unexpected" not in err
    try:
        summary = summary_of(ps.read_predictions(files[1]), ps.read_spec(files[0]))
    except ps.InputError:
        assert (code, out) == (2, "")
    else:
        assert json.loads(out)["within_tolerance"] == summary.within_tolerance


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 230), st.integers(0, 4), st.binary(max_size=4))
def test_fuzzed_bytes_give_a_spec_or_our_error(tmp_path, start, length, inserted):
    content = json.dumps(GOOD["spec"]).encode()
    content = content[:start] + inserted + content[start + length :]
    (tmp_path / "s.json").write_bytes(content)
    try:
        spec = ps.read_spec(tmp_path / "s.json")
    except ps.InputError as error:
        assert "s.json" in str(error)
    else:
        assert spec.attrs["spec_sha256"] == json_sha256(json.loads(content))


def test_a_json_file_is_read_as_what_it_holds(tmp_path):
    spec = ps.freeze_spec(["a"], [[1, 2, 3]], volume_root="s", tolerance_voxels=1, fit_ids=["p"])
    predictions = ps.make_predictions(
        spec, ["a"], [[1, 2, 4]], checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    )
    for name, dataset, reader in ("a", spec, ps.read_spec), ("b", predictions, ps.read_predictions):
        write_points(dataset, tmp_path / name)
        assert read_version_1(tmp_path / name).identical(reader(tmp_path / name))
    (tmp_path / "c").write_text('{"predictions": []}')
    with pytest.raises(ps.InputError, match=r"There is no .* in the predictions"):
        read_version_1(tmp_path / "c")
