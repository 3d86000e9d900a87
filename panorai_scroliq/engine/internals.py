"""The only module that uses private API of dask and xarray. tests/engine fails if that API moves.

`catch_sample_errors` lets one unreadable sample fail alone, and `reread` reads an input again so
that its chunks need not wait in memory. Both rewrite a finished graph, because we learn only when
it is scored whether errors are to be recorded, or a second pass is needed.
"""

import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial, reduce
from typing import Any

import dask.array as da
import google_crc32c
import numpy as np
import xarray as xr
from dask._task_spec import convert_legacy_graph
from dask.blockwise import optimize_blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArrayBlockIdDep, ArrayValuesDep
from dask.task_spec import Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from ..core.errors import InputError, SampleError
from .marks import Mark

Chunks = tuple[tuple[int, ...], ...]

block_values, block_indices = ArrayValuesDep, ArrayBlockIdDep
"""Arguments of ``blockwise`` that hand each task a value, or its index, without a task more."""


def set_attrs(dataset: xr.Dataset, attrs: dict[Any, Any]) -> xr.Dataset:
    """Give a dataset this very mapping, which xarray's own setter would copy into a plain dict."""
    dataset._attrs = attrs
    return dataset


def from_tasks(
    name: str,
    tasks: Iterable[Task],
    sources: Sequence[Any],
    chunks: Chunks,
    dtype: DTypeLike = object,
) -> da.Array:
    """Make an array from tasks that read ``sources``. Dask fuses no blockwise step into them."""
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def movable_tasks(arrays: Sequence[da.Array]) -> dict[Any, Any]:
    """Return the tasks of some arrays that can run anywhere.

    Left out are results on a cluster, its own layers, whose tasks talk to the scheduler, and layers
    with annotations, which may ask for a GPU.
    """
    graph = HighLevelGraph.merge(*(array.dask for array in arrays))
    graph = optimize_blockwise(graph, [(array.name, 0) for array in arrays])
    tasks: dict[Any, Any] = {}
    for layer in graph.layers.values():
        if not (layer.annotations or type(layer).__module__.startswith("distributed.")):
            tasks.update(layer)
    return convert_legacy_graph(tasks, graph.get_all_external_keys())


def catch_sample_errors(array: da.Array) -> da.Array:
    """Return the same array, in which a block whose reading raised ``SampleError`` is that error.

    Only the fallible layers and what depends on them are rewritten, under new names. Every other
    error, such as an outage, still raises.
    """
    graph: Any = array.__dask_graph__()
    exposed = {name for name in graph.layers if Mark.FALLIBLE.is_on_layer(name)}
    while more := {user for name in exposed for user in graph.dependents[name]} - exposed:
        exposed |= more
    if array.name not in exposed:
        return array

    rename = partial(_rename, "guarded-{}")
    tasks = {name: dict(graph.layers[name]) for name in exposed}
    keys = {key for layer in tasks.values() for key in layer}
    known = keys | graph.get_all_external_keys()
    layers = {name: layer for name, layer in graph.layers.items() if name not in exposed}
    dependencies = {name: graph.dependencies[name] for name in layers}
    for name in exposed:
        guarded = layers[rename(name)] = {}
        for key, task in convert_legacy_graph(tasks[name], known).items():
            needs = tuple(task.dependencies)
            inputs = (TaskRef(rename(need) if need in keys else need) for need in needs)
            guarded[rename(key)] = Task(rename(key), partial(_run_guarded, task, needs), *inputs)
        dependencies[rename(name)] = {
            rename(need) if need in exposed else need for need in graph.dependencies[name]
        }
    rewritten = HighLevelGraph(layers, dependencies)
    return da.Array(rewritten, rename(array.name), array.chunks, meta=array._meta)


def _rename(pattern: str, key: Any) -> Any:
    """Put the name of a layer, or that in a task's key, into a pattern."""
    return (_rename(pattern, key[0]), *key[1:]) if isinstance(key, tuple) else pattern.format(key)


def _run_guarded(task: Task, needs: Sequence[Hashable], *inputs: object) -> object:
    """Run a task, but return the ``SampleError`` that it raises or that is among its inputs."""
    if errors := [given for given in inputs if isinstance(given, SampleError)]:
        return errors[0]
    try:
        return task(dict(zip(needs, inputs, strict=True)))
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
    checksums = from_tasks(name, tasks, [array], ones, int)
    axes = tuple(range(array.ndim))
    again = _copy_graph(array, after)
    return da.blockwise(
        *(_require_unchanged, axes, again, axes, checksums, axes),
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


def _require_unchanged(block: Any, checksum: NDArray[Any]) -> Any:
    if _checksum(block) != checksum.item():
        raise InputError(
            "An input changed between two passes over one large panorama, so no figure would be "
            "of either version. Wait until nothing writes to it, and score it again."
        )
    return block


def _copy_graph(array: da.Array, after: da.Array | None) -> da.Array:
    """Copy every task under a new key. Dask's own ``clone`` misses slices and rechunks."""
    graph: Any = array.__dask_graph__()
    tasks = convert_legacy_graph(dict(graph))  # without what is persisted on a cluster
    tag = uuid.uuid4().hex
    queue, rename = f"turn-{tag}", partial(_rename, "{}-" + tag)
    gates, turns = ({}, {}) if after is None else _queue_blocks(array, tasks, after, queue)

    def copy(key: Any) -> Any:
        inputs = {need: rename(need) for need in tasks[key].dependencies if need in tasks}
        task = tasks[key].substitute(inputs, key=rename(key))
        return Task(task.key, _wait_for, task, gates[key]) if key in gates else task

    awaited: Any = HighLevelGraph({}, {}) if after is None else after.__dask_graph__()
    layers, needs = dict(awaited.layers), dict(awaited.dependencies)
    if after is not None:
        layers[queue], needs[queue] = turns, {after.name}
    for name, layer in graph.layers.items():  # one by one, so that each keeps its mark
        copied = {rename(key): copy(key) for key in layer if key in tasks}
        layers[rename(name)] = copied | {key: layer[key] for key in layer if key not in tasks}
        needs[rename(name)] = set(map(rename, graph.dependencies[name]))
        if not gates.keys().isdisjoint(layer):
            needs[rename(name)].add(queue)
    copies = HighLevelGraph(layers, needs)
    return da.Array(copies, rename(array.name), array.chunks, meta=array._meta)


def _wait_for(value: Any, awaited: Any) -> Any:
    """Return a value. Its task cannot start before ``awaited`` is computed."""
    return value


def _queue_blocks(
    array: da.Array, tasks: Mapping[Any, Any], after: da.Array, queue: str
) -> tuple[dict[Any, TaskRef], dict[Any, Task]]:
    """Return the turn that each task without dependencies waits for, and the tasks of the turns.

    Each block has a turn, and the turns follow ``after`` one by one. If all started at once, blocks
    would be read in any order, and each would wait in memory for its neighbours.
    """
    gates, turns, seen, last = {}, {}, set(), dict[Any, Any]()
    for index in np.ndindex(array.numblocks):
        awaited = (after.name, *(i % n for i, n in zip(index, after.numblocks, strict=True)))
        turn = (queue, *index)
        turns[turn] = Task(turn, _wait_for, None, TaskRef(last.get(awaited, awaited)))
        last[awaited] = turn
        waiting: list[Any] = [(array.name, *index)]
        while waiting:
            if (key := waiting.pop()) in tasks and key not in seen:
                seen.add(key)
                waiting += tasks[key].dependencies
                if not tasks[key].dependencies:
                    gates[key] = TaskRef(turn)
    return gates, turns
