"""The one-item functions for range and regions."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from panorai_scroliq import evaluation

CASES = [
    case
    for case in json.loads((Path(__file__).parents[2] / "vectors/sphere.json").read_text())["cases"]
    if case["function"] not in ("evaluate_features", "evaluate_pose")
]


def as_argument(value):
    array = np.array(value)
    return value if not array.ndim else array.astype(float) if array.dtype == object else array


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_vector(case):
    function = getattr(evaluation, case["function"])
    arguments = {name: as_argument(value) for name, value in case["arguments"].items()}
    if "error" in case:
        with pytest.raises({"ValueError": ValueError, "TypeError": TypeError}[case["error"]]):
            function(**arguments)
        return
    result = function(**arguments).to_dict()
    for name, value in case["expect"].items():
        if isinstance(value, float):
            value = pytest.approx(value, rel=1e-9, abs=case.get("abs_tol", 1e-10))
        assert result[name] == value, name


def test_a_result_is_frozen_json_and_picklable():
    prediction = np.full((2, 4), 2.0)
    result = evaluation.evaluate_radial_range(prediction, np.ones((2, 4)), units="m")
    assert prediction.flags.writeable
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(json.dumps(result.to_dict()))["comparable_count"] == 8
    assert len(result.metrics) == 11
    with pytest.raises(TypeError):
        result.metrics["mae"] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.mae = 0


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", ">f4", ">f8", "g"])
def test_any_real_dtype_and_memory_order_gives_one_score(dtype, rng):
    prediction, reference = rng.integers(0, 9, (2, 6, 12))
    expected = evaluation.evaluate_radial_range(prediction * 1.0, reference * 1.0, units="m")
    converted = np.asfortranarray(prediction.astype(dtype)), reference.astype(dtype)
    found = evaluation.evaluate_radial_range(*converted, units="m")
    assert (found.rmse, found.delta1) == pytest.approx((expected.rmse, expected.delta1), rel=1e-12)


@pytest.mark.parametrize(
    ("prediction", "error", "words"),
    [
        ([[1, 2], [3]], ValueError, "rectangular"),
        ([1, 2], ValueError, "H x W"),
        ([["a", "b"]], TypeError, "dtype"),
        (np.ma.masked_equal([[0, 1]], 0), ValueError, "masked array"),
        ([[1, -2]], ValueError, "prediction is -2 at row 0, column 1.*prediction_validity"),
    ],
)
def test_bad_input_is_named(prediction, error, words):
    with pytest.raises(error, match=words):
        evaluation.evaluate_radial_range(prediction, [[1, 1]], units="m")
