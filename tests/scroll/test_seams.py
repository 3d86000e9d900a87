"""Where meshes meet: the pieces of a surface, and ends that overlap."""

import numpy as np
import pytest

from panorai_scroliq.mesh.places import probe

from .cases import Spiral
from .gauntlet import write_tifxyz
from .surface_cases import flat, read


def pieces(surface):
    return probe(surface, np.zeros((1, 3)), np.zeros(1, int), 1).compute().pieces


@pytest.mark.parametrize(("case", "expected"), [("exact", 1), ("swapped", 5)])
def test_pieces_are_counted_across_seams_where_no_point_reaches(tmp_path, case, expected):
    Spiral().write(tmp_path, case)
    assert pieces(read(tmp_path)) == expected
    folded = flat(50, [0, 10, 20, 10, 0], [0, 10, 20])[..., [0, 2, 1]] + 5
    write_tifxyz(tmp_path / "folded", folded)
    assert pieces(read(tmp_path)) == expected + 1
