import copy
import dataclasses
import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.core.document import MAX_DOCUMENT_BYTES

PANORAI_RECORD = (Path(__file__).parents[1] / "vectors" / "panorai_record.json").read_text()
PROTOCOL = ps.EvaluationProtocol("depth", 1, "range", ["mae", "rmse"], {"cap": [0, 10.0]})
RECORD = ps.EvaluationRecord(
    PROTOCOL, "room", "rgb", "lidar", "test", "net", {}, "1", "numpy", {"mae": 1.0, "rmse": None}
)


def test_the_fingerprint_is_the_hash_of_six_keys_in_canonical_json():
    text = (
        '{"evaluator":"range","interface":"panorai-scroliq/v1","metric_names":["mae","rmse"],'
        '"parameters":{"cap":[0,10.0]},"protocol_id":"depth","version":1}'
    )
    assert PROTOCOL.to_json() == text
    assert PROTOCOL.to_dict() == json.loads(text)
    assert PROTOCOL.fingerprint == hashlib.sha256(text.encode()).hexdigest()


def test_a_record_of_panorai_is_written_back_byte_for_byte():
    record = ps.EvaluationRecord.from_json(PANORAI_RECORD)
    assert record.to_json() == PANORAI_RECORD
    assert record.interface == "panorai-spherical-evaluation/v1-experimental"


@pytest.mark.parametrize("edit", ['"cap":11', '"cap":10.0'])
def test_a_record_with_an_edited_parameter_is_refused(edit):
    with pytest.raises(ps.InputError, match="edited"):
        ps.EvaluationRecord.from_json(PANORAI_RECORD.replace('"cap":10', edit))


def test_nothing_that_went_in_or_came_out_can_change_a_protocol():
    parameters = {"cap": [0, 10.0]}
    protocol = dataclasses.replace(PROTOCOL, parameters=parameters)
    parameters["cap"].append(1)
    protocol.to_dict()["parameters"]["cap"].append(2)
    with pytest.raises(TypeError):
        protocol.parameters["cap"] = 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        protocol.version = 2
    assert protocol.to_dict() == PROTOCOL.to_dict()


@pytest.mark.parametrize("document", [PROTOCOL, RECORD])
def test_copies_are_equal_and_hash_alike(document):
    copies = [pickle.loads(pickle.dumps(document)), copy.deepcopy(document)]
    copies.append(type(document).from_json(document.to_json()))
    assert {document, *copies} == {document}


def test_protocols_with_different_fingerprints_are_not_equal():
    assert len({dataclasses.replace(PROTOCOL, parameters={"a": v}) for v in (1, 1.0, True)}) == 3


def test_numpy_values_are_converted():
    given = {"cap": [np.int8(0), np.float32(10)]}
    assert dataclasses.replace(PROTOCOL, version=np.int64(1), parameters=given) == PROTOCOL
    assert dataclasses.replace(RECORD, metrics={"mae": np.float32(1), "rmse": None}) == RECORD


def test_the_checksum_is_kept_in_lower_case():
    assert dataclasses.replace(RECORD, artifact_sha256="AB" * 32).artifact_sha256 == "ab" * 32


@pytest.mark.parametrize(
    ("document", "change", "message"),
    [
        (PROTOCOL, {"version": 0}, "version"),
        (PROTOCOL, {"version": True}, "version"),
        (PROTOCOL, {"version": 1.0}, "version"),
        (PROTOCOL, {"protocol_id": " "}, "blank"),
        (PROTOCOL, {"metric_names": "mae"}, "list"),
        (PROTOCOL, {"metric_names": ["a", "a"]}, "repeats"),
        (PROTOCOL, {"metric_names": ["a", ""]}, "blank"),
        (PROTOCOL, {"parameters": {"a": [float("nan")]}}, r"parameters\['a'\]\[0\]"),
        (PROTOCOL, {"parameters": {1: 2}}, "text keys"),
        (PROTOCOL, {"parameters": [1]}, "dict"),
        (RECORD, {"protocol": PROTOCOL.to_dict()}, "EvaluationProtocol"),
        (RECORD, {"metrics": {"mae": 1}}, "rmse"),
        (RECORD, {"metrics": {"mae": 1, "rmse": 1, "iou": 1}}, "iou"),
        (RECORD, {"metrics": {"mae": float("inf"), "rmse": 1}}, "mae"),
        (RECORD, {"metrics": {"mae": True, "rmse": 1}}, "number"),
        (RECORD, {"status": "failed"}, "needs reasons"),
        (RECORD, {"status": "ok"}, "status"),
        (RECORD, {"reasons": ["why"]}, "no reasons"),
        (RECORD, {"status": "abstained", "reasons": "why"}, "list"),
        (RECORD, {"split": ""}, "split"),
        (RECORD, {"artifact_sha256": "ab" * 32 + "\n"}, "64 lowercase hex"),
    ],
)
def test_bad_fields_are_refused_by_name(document, change, message):
    with pytest.raises(ps.ScroliqError, match=message):
        dataclasses.replace(document, **change)


def test_a_saved_protocol_loads_and_is_never_overwritten(tmp_path):
    path = tmp_path / "new" / "depth.json"
    PROTOCOL.save(path)
    with pytest.raises(ps.StoreError, match="never overwritten"):
        dataclasses.replace(PROTOCOL, version=2).save(path)
    assert ps.EvaluationProtocol.load(path) == PROTOCOL


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_protocol_that_windows_saved_again_is_the_same(tmp_path, encoding):
    path = tmp_path / "depth.json"
    path.write_text(json.dumps(PROTOCOL.to_dict(), indent=4), encoding, newline="\r\n")
    assert ps.EvaluationProtocol.load(path) == PROTOCOL


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested"),
        ("{}", "lacks 'protocol_id'"),
        (PANORAI_RECORD, "no field 'algorithm_config'"),
        (PROTOCOL.to_json().replace("10.0", "NaN"), "cap"),
        (PROTOCOL.to_json().replace("10.0", "[" * 100 + "]" * 100), "nested"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(ps.InputError, match=rf"bad\.json.*{message}"):
        ps.EvaluationProtocol.load(tmp_path / "bad.json")


def test_an_absent_or_huge_file_is_refused_unread(tmp_path):
    with pytest.raises(ps.InputError, match="not a file"):
        ps.EvaluationProtocol.load(tmp_path / "huge.json")
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_DOCUMENT_BYTES + 1)
    with pytest.raises(ps.InputError, match="bytes"):
        ps.EvaluationProtocol.load(tmp_path / "huge.json")


def test_text_stays_text_in_html():
    evil = "<script>alert(1)</script>"
    protocol = ps.EvaluationProtocol(evil, 1, evil, [evil], {evil: [evil]})
    record = ps.EvaluationRecord(protocol, *[evil] * 5, {evil: evil}, evil, evil, {evil: 1})
    for page in (protocol._repr_html_(), record._repr_html_()):
        assert "<script" not in page
        assert "&lt;script&gt;" in page


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def loads_or_is_refused(kind, content):
    try:
        loaded = kind.from_json(content)
    except ps.InputError:
        return
    assert kind.from_json(loaded.to_json()) == loaded


@pytest.mark.parametrize("document", [PROTOCOL, RECORD])
@settings(max_examples=150)
@given(data=st.data())
def test_any_value_in_any_field_loads_or_is_refused(document, data):
    fields = document.to_dict()
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON)
    loads_or_is_refused(type(document), json.dumps(fields))


@pytest.mark.parametrize("document", [PROTOCOL, RECORD])
@settings(max_examples=150)
@given(start=st.integers(0, 600), length=st.integers(0, 9), junk=st.binary(max_size=6))
def test_damaged_bytes_load_or_are_refused(document, start, length, junk):
    content = document.to_json().encode()
    start %= len(content)
    loads_or_is_refused(type(document), content[:start] + junk + content[start + length :])
