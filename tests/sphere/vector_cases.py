"""The feature and pose cases of the shared vectors."""

import json
from pathlib import Path

import numpy as np
import pytest

VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "sphere.json").read_text())


def cases_of(function):
    cases = [case for case in VECTORS["cases"] if case["function"] == function.__name__]
    assert cases
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def check_case(function, case):
    if "error" in case:
        with pytest.raises({"ValueError": ValueError, "TypeError": TypeError}[case["error"]]):
            function(**case["arguments"])
        return
    found = function(**case["arguments"]).to_dict()
    for name, expected in case["expect"].items():
        if expected is None or isinstance(expected, list):
            assert found[name] == expected, name
        else:
            tolerance = case.get("abs_tol", 1e-10)
            assert found[name] == pytest.approx(expected, rel=1e-9, abs=tolerance), name


def angles_between(a, b):
    """All pairs, by Kahan's formula, which the package does not use."""
    a, b = (np.reshape(x, (-1, 3)).astype(float) for x in (a, b))
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    apart, together = (np.linalg.norm(a[:, None] + sign * b, axis=-1) for sign in (-1, 1))
    return np.degrees(2 * np.arctan2(apart, together))
