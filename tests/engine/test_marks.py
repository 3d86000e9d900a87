import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from panorai_scroliq.engine.marks import Mark


@pytest.mark.parametrize("mark", [Mark.ALL_TRUE, Mark.DISTINCT])
def test_a_mark_survives_xarray_and_pickling_and_changes_no_value(mark):
    marked = mark.add_to(da.arange(5, chunks=2))
    carried = pickle.loads(pickle.dumps(xr.Dataset({"a": ("x", marked)}).copy())).a.data
    assert [one for one in Mark if one.is_on(carried)] == [mark]
    assert carried.compute().tolist() == [0, 1, 2, 3, 4]


def test_an_operation_drops_a_mark():
    marked = Mark.DISTINCT.add_to(da.arange(5, chunks=2))
    for changed in marked[[0, 0]], marked * 0, da.concatenate([marked, marked]), np.asarray(marked):
        assert not Mark.DISTINCT.is_on(changed)
