"""What dask does not publish. If one of these fails, mend `engine/internals.py` alone."""

import re
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.core.errors import SampleError
from panorai_scroliq.engine import internals
from panorai_scroliq.engine.layers import read_each


def test_no_other_module_uses_private_names_of_dask_xarray_or_numba():
    private = re.compile(r"(?<!\.)dask\.(_\w+|layers)|\._meta\b|numba\.cpython|fastpath=")
    files = Path(ps.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == [
        "internals.py"
    ]


def test_graphs_are_built_in_the_engine_alone():
    graph_code = re.compile(r"\bTask\(|task_spec|HighLevelGraph|\bda\.Array\(|\bblockwise\(")
    files = Path(ps.__file__).parent.rglob("*.py")
    assert {f.parent.name for f in files if graph_code.search(f.read_text("utf-8"))} == {"engine"}


def test_blockwise_hands_each_task_its_index_and_its_value():
    chunks = ((1, 1, 1),)
    values = internals.block_values(chunks, {(i,): 10 * i for i in range(3)})
    arguments = (da.zeros(3, chunks=1), "x", internals.block_indices(chunks), "x", values, "x")
    added = da.blockwise(
        lambda z, i, v: z + i[0] + v, "x", *arguments, align_arrays=False, dtype=float
    )
    assert added.compute().tolist() == [0, 11, 22]


def test_a_fault_travels_through_later_operations_as_a_value():
    def decode(i):
        if i:
            raise SampleError("is cut off")
        return np.ones(())

    array = read_each(decode, range(2), (), "test") * 2
    good, bad = (block.compute() for block in internals.catch_sample_errors(array).to_delayed())
    assert (good.tolist(), str(bad)) == ([2], "is cut off")
    with pytest.raises(SampleError):
        array.compute()


def test_a_second_read_has_tasks_of_its_own_and_refuses_a_change():
    reads = []
    steady = da.ones(2, chunks=1).map_blocks(lambda b: reads.append(1) or b, meta=np.empty(0))
    assert (steady + internals.reread(steady)).compute().tolist() == [2, 2]
    assert len(reads) == 4
    changing = da.ones(2, chunks=1).map_blocks(lambda b: b * np.random.default_rng().random())
    with pytest.raises(ps.InputError, match="changed between two passes"):
        internals.reread(changing).compute()
