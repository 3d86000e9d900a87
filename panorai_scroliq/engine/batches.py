"""Computing lazy per-sample results together, in graphs of a bounded size.

Work that the results share is done once, so several protocols and the digests share one read.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.blockwise import optimize_blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from numpy.typing import NDArray

from .elements import boxed, map_blocks
from .sweeps import join_sweeps

SAMPLES_PER_GRAPH = 2048

Batch = Mapping[str, NDArray[Any]]
"""The values of some variables for consecutive samples, which are their first axis."""


@dataclass(frozen=True)
class Batches:
    """A lazy result over ``sample``, split into batches of consecutive samples."""

    result: xr.Dataset

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of samples in each batch."""
        first = self.result["status" if "status" in self.result else next(iter(self.result))]
        return first.chunksizes.get("sample", (self.result.sizes["sample"],))

    @property
    def lazy_names(self) -> list[str]:
        """The names of the lazy variables over ``sample``, which are those that a batch holds."""
        variables = self.result.variables.items()
        return [str(name) for name, v in variables if v.chunks and "sample" in v.dims]

    def lazy(
        self, names: Sequence[str], finish: Callable[[int, Batch], Any] | None = None
    ) -> da.Array:
        """Return a dask array whose elements are the batches, or ``finish(number, batch)``."""
        arrays: dict[Any, Any] = {None: (da.arange(len(self.sizes), chunks=1), ("sample",))}
        for name in names:
            variable = self.result.variables[name].transpose("sample", ...)
            variable = variable.chunk(dict.fromkeys(variable.dims, -1) | {"sample": self.sizes})
            arrays[name] = variable.data, variable.dims
        layout = {"concatenate": True, "align_arrays": False, "name": f"batch-{uuid.uuid4().hex}"}
        return map_blocks(partial(_make_batch, finish), arrays, ("sample",), **layout)

    def whole(self) -> "Request":
        """Return the request to `compute_batches` for every batch."""
        return self, self.lazy(self.lazy_names), range(len(self.sizes))

    def joined(self, batches: Mapping[int, Batch]) -> xr.Dataset:
        """Return the computed result, from all its batches by number."""
        result = self.result.copy()
        for name in batches[0]:
            variable = result.variables[name]
            values = np.concatenate([batches[number][name] for number in sorted(batches)])
            values = values.astype(object) if variable.dtype == object else values
            variable.data = np.moveaxis(values, 0, variable.dims.index("sample"))
        return result.compute()


Request = tuple[Batches, da.Array, Collection[int]]
"""A result, the array that `Batches.lazy` returned, and the numbers of the batches to compute."""


def _make_batch(finish: Callable[[int, Batch], Any] | None, blocks: dict[Any, Any]) -> NDArray[Any]:
    number = blocks.pop(None).item()
    batch = {name: np.asarray(block) for name, block in blocks.items()}
    return boxed(finish(number, batch) if finish else batch)


def compute_batches(requests: Iterable[Request]) -> list[dict[int, Any]]:
    """Compute batches, with those of the same samples in one graph, and return them by number."""
    requests = list(requests)
    by_graph = defaultdict(list)
    # Dask takes a graph in any order. The first batch goes ahead, so that a refusal comes at once.
    # A few batches are soon done in any order, and one read serves only batches of one size.
    is_long = all(len(batches.sizes) > 3 for batches, _, _ in requests)
    goes_ahead = is_long and len({batches.sizes[0] for batches, _, _ in requests}) == 1
    for batches, array, numbers in requests:
        starts = [0, *accumulate(batches.sizes)]
        # A graph takes memory for each sample, yet each further graph takes time.
        step = max(SAMPLES_PER_GRAPH // len(requests), starts[-1] // 32, 1)
        for number in numbers:
            place = -1 if goes_ahead and number == 0 else starts[number] // step
            by_graph[place].append((array.name, number))
    found: dict[Any, Any] = {}
    if by_graph:
        graph = join_sweeps(HighLevelGraph.merge(*(array.dask for _, array, _ in requests)))
        graph = optimize_blockwise(graph, [(array.name, 0) for _, array, _ in requests])
        for _, keys in sorted(by_graph.items()):
            found |= zip(keys, _compute_keys(graph, keys), strict=True)
    return [{n: found[array.name, n] for n in numbers} for _, array, numbers in requests]


def _compute_keys(graph: HighLevelGraph, keys: list[Any]) -> NDArray[Any]:
    """Compute some keys. The optimiser of dask is off, because it would build every task."""
    name = f"batches-{uuid.uuid4().hex}"
    culled = graph.cull(set(keys))
    last: Any = {(name, 0): Task((name, 0), np.concatenate, List(*map(TaskRef, keys)))}
    needs = {layer for layer in culled.layers if not culled.dependents[layer]}
    whole = HighLevelGraph({**culled.layers, name: last}, {**culled.dependencies, name: needs})
    array = da.Array(whole, name, ((len(keys),),), meta=np.empty(0, object))
    return array.compute(optimize_graph=False)


def compute_together(results: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Compute results over ``sample`` from one read of what they share."""
    cut = [Batches(result) for result in results]
    return list(map(Batches.joined, cut, compute_batches(batches.whole() for batches in cut)))
