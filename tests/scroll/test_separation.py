import numpy as np
import pytest
from scipy.spatial.distance import cdist

import panorai_scroliq as ps

from .surface_cases import flat, spec_of, written


@pytest.mark.parametrize("count", [1, 9, 3000])
def test_points_agree_with_brute_force(rng, count):
    inputs, xyz = rng.integers(0, 50, (count, 3)), rng.uniform(-20, 70, (400, 3))
    found = ps.separation(inputs, spec_of(xyz))
    np.testing.assert_allclose(found, cdist(xyz, inputs).min(axis=1), rtol=0, atol=1e-12)


def test_points_and_surfaces_together_and_a_summary_by_the_distance(tmp_path):
    patch, spec = written(tmp_path, flat()), spec_of([[110, 110, 51], [110, 110, 54], [0, 3, 4]])
    distance = ps.separation([patch, [[0, 0, 0]]], spec)
    assert distance.values.tolist() == [1, 4, 5]
    result = ps.surface_residuals(patch, spec).assign_coords(apart=distance >= 2)
    assert ps.summarize(result, by="apart").within_tolerance_rate.values.tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "inputs", [[], np.empty((0, 3)), [[1, 2]], [[1, 2, np.nan]], "a.json", None]
)
def test_what_is_no_input_is_refused(inputs):
    with pytest.raises(ps.ScroliqError, match=r"(?i)fit input"):
        ps.separation(inputs, spec_of([1, 2, 3]))


def test_a_surface_of_another_scan_is_refused(tmp_path):
    with pytest.raises(ps.InputError, match="volume_root"):
        ps.separation(written(tmp_path, flat()), spec_of([1, 2, 3], volume_root="other"))
