"""The only module that uses private API of dask and xarray. tests/engine says when that moves.

`tolerant` lets one unreadable sample fail alone, and `reread` reads an input again so that its
chunks need not wait in memory. Both change a finished graph, because whether a fault is to be
recorded, or a second pass is needed, is known only after users have worked on the lazy array.
"""

import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import reduce
from typing import Any

import dask.array as da
import google_crc32c
import numpy as np
import xarray as xr
from dask._task_spec import convert_legacy_graph
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.layers import ArrayBlockIdDep, ArrayValuesDep
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from ..core.errors import InputError, SampleError

FALLIBLE = "decode-"
"""How the names of the dask layers begin whose tasks may raise ``SampleError``."""


block_values, block_indices = ArrayValuesDep, ArrayBlockIdDep
"""Arguments of ``blockwise`` that hand each task a value, or its index, without a task more."""


def set_attrs(dataset: xr.Dataset, attrs: dict[Any, Any]) -> xr.Dataset:
    """Give a dataset this very mapping, which xarray's own setter would copy into a plain dict."""
    dataset._attrs = attrs
    return dataset


def from_tasks(name: str, tasks: Any, source: Any, chunks: Any, dtype: Any = object) -> da.Array:
    """Make an array of tasks that read from another. Dask fuses no blockwise step into them."""
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, [source])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def tolerant(array: da.Array) -> da.Array:
    """Return the same array, in which a block whose reading raised ``SampleError`` is that error.

    Only a fallible layer and what depends on it are rewritten, under new names. Every other
    error, such as an outage, still raises.
    """
    graph: Any = array.__dask_graph__()
    exposed = {name for name in graph.layers if name.startswith(FALLIBLE)}
    while more := {user for name in exposed for user in graph.dependents[name]} - exposed:
        exposed |= more
    if array.name not in exposed:
        return array

    tasks = {name: dict(graph.layers[name]) for name in exposed}
    keys = {key for layer in tasks.values() for key in layer}
    known = keys | graph.get_all_external_keys()
    layers = {name: layer for name, layer in graph.layers.items() if name not in exposed}
    dependencies = {name: graph.dependencies[name] for name in layers}
    for name in exposed:
        guarded = {}
        for key, task in convert_legacy_graph(tasks[name], known).items():
            needs = tuple(task.dependencies)
            inputs = (TaskRef(_renamed(need) if need in keys else need) for need in needs)
            guarded[_renamed(key)] = Task(_renamed(key), _Guarded(task, needs), *inputs)
        layers[_renamed(name)] = MaterializedLayer(guarded)
        dependencies[_renamed(name)] = {
            _renamed(need) if need in exposed else need for need in graph.dependencies[name]
        }
    rewritten = HighLevelGraph(layers, dependencies)
    return da.Array(rewritten, _renamed(array.name), array.chunks, meta=array._meta)


def _renamed(key: Any) -> Any:
    return (_renamed(key[0]), *key[1:]) if isinstance(key, tuple) else f"tolerant-{key}"


@dataclass(frozen=True)
class _Guarded:
    task: Any
    needs: tuple[Hashable, ...]

    def __call__(self, *inputs: Any) -> Any:
        if faults := [given for given in inputs if isinstance(given, SampleError)]:
            return faults[0]
        try:
            return self.task(dict(zip(self.needs, inputs, strict=True)))
        except SampleError as error:
            return SampleError(str(error))  # without the traceback, which holds the pixels


def reread(array: da.Array, after: da.Array | None = None) -> da.Array:
    """Return the same array from tasks of its own, and refuse a block that has changed meanwhile.

    No block is read before the block of ``after`` that is broadcast to it is done.
    """
    # No blockwise layer, which dask would fuse into the second pass while the blocks wait for it.
    name, ones = f"checksum-{array.name}", tuple((1,) * blocks for blocks in array.numblocks)
    tasks = (
        Task((name, *index), _checksum_block, TaskRef((array.name, *index)))
        for index in np.ndindex(array.numblocks)
    )
    checksums = from_tasks(name, tasks, array, ones, int)
    axes = tuple(range(array.ndim))
    again = _copied(array, uuid.uuid4().hex, after)
    return da.blockwise(
        *(_unchanged, axes, again, axes, checksums, axes),
        align_arrays=False,
        adjust_chunks=dict(enumerate(array.chunks)),
        meta=array._meta,
    )


def _checksum(value: Any, so_far: int = 0) -> int:
    """Return the CRC32C of an array, or of those in the fields of the objects that it holds."""
    if is_dataclass(value):
        return reduce(lambda crc, field: _checksum(field, crc), vars(value).values(), so_far)
    if not isinstance(value, np.ndarray):
        return so_far
    if value.dtype == object:
        return reduce(lambda crc, item: _checksum(item, crc), value.flat, so_far)
    return google_crc32c.extend(so_far, np.ravel(value).view(np.uint8))


def _checksum_block(block: Any) -> NDArray[Any]:
    return np.full((1,) * np.ndim(block), _checksum(block))


def _unchanged(block: Any, checksum: NDArray[Any]) -> Any:
    if _checksum(block) != checksum.item():
        raise InputError(
            "An input changed between two passes over one large panorama, so no figure would be "
            "of either version. Wait until nothing writes to it, and score it again."
        )
    return block


def _copied(array: da.Array, tag: str, after: da.Array | None) -> da.Array:
    """Rename every task. Dask's own ``clone`` leaves slices and rechunks at the old keys."""
    graph: Any = array.__dask_graph__()
    tasks = convert_legacy_graph(dict(graph))  # less what is persisted on a cluster
    queue = f"turn-{tag}"
    gates, turns = ({}, {}) if after is None else _gates(array, tasks, after, queue)

    def renamed(key: Any) -> Any:
        return (renamed(key[0]), *key[1:]) if isinstance(key, tuple) else f"{key}-{tag}"

    def copy(key: Any) -> Any:
        inputs = {need: renamed(need) for need in tasks[key].dependencies if need in tasks}
        task = tasks[key].substitute(inputs, key=renamed(key))
        return Task(task.key, _after, task, gates[key]) if key in gates else task

    awaited: Any = HighLevelGraph({}, {}) if after is None else after.__dask_graph__()
    layers, needs = dict(awaited.layers), dict(awaited.dependencies)
    if after is not None:
        layers[queue], needs[queue] = turns, {after.name}
    for name, layer in graph.layers.items():  # apart, since a layer's name says if it may fail
        copied = {renamed(key): copy(key) for key in layer if key in tasks}
        layers[renamed(name)] = copied | {key: layer[key] for key in layer if key not in tasks}
        needs[renamed(name)] = set(map(renamed, graph.dependencies[name]))
        if not gates.keys().isdisjoint(layer):
            needs[renamed(name)].add(queue)
    copies = HighLevelGraph(layers, needs)
    return da.Array(copies, renamed(array.name), array.chunks, meta=array._meta)


def _after(value: Any, awaited: Any) -> Any:
    """Return a value. Its task cannot start before ``awaited`` is computed."""
    return value


def _gates(
    array: da.Array, tasks: Mapping[Any, Any], after: da.Array, queue: str
) -> tuple[dict[Any, TaskRef], dict[Any, Task]]:
    """Map each task without dependencies to its block's turn, and return the turns too.

    They follow ``after`` one by one. Let go at once, blocks would be read in any order, and each
    would wait in memory for its neighbours.
    """
    gates, turns, seen, last = {}, {}, set(), dict[Any, Any]()
    for index in np.ndindex(array.numblocks):
        awaited = (after.name, *(i % n for i, n in zip(index, after.numblocks, strict=True)))
        turn = (queue, *index)
        turns[turn] = Task(turn, _after, None, TaskRef(last.get(awaited, awaited)))
        last[awaited] = turn
        waiting: list[Any] = [(array.name, *index)]
        while waiting:
            if (key := waiting.pop()) in tasks and key not in seen:
                seen.add(key)
                waiting += tasks[key].dependencies
                if not tasks[key].dependencies:
                    gates[key] = TaskRef(turn)
    return gates, turns
