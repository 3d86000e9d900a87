"""Reading an input again, so that its chunks need not wait in memory for a second use."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef


def reread(array: da.Array, tag: str, after: da.Array | None = None) -> da.Array:
    """Give the same array, sharing no task with any other that has another tag.

    No block is read before the block of ``after`` that is broadcast to it is done. Dask's own
    ``clone`` and ``bind`` leave the tasks of slices and rechunks pointing at the old keys.
    """
    graph = dict(array.__dask_graph__())
    tasks = convert_legacy_graph(graph)  # less what is persisted on a cluster, which stays shared
    gates = {} if after is None else _gates(array, tasks, after)

    def renamed(key: Any) -> Any:
        return (renamed(key[0]), *key[1:]) if isinstance(key, tuple) else f"{key}-{tag}"

    copied = {key: graph[key] for key in graph.keys() - tasks.keys()}
    for key, task in tasks.items():
        inputs = {need: renamed(need) for need in task.dependencies if need in tasks}
        task = task.substitute(inputs, key=renamed(key))
        copied[task.key] = Task(task.key, first, task, gates[key]) if key in gates else task
    name = renamed(array.name)
    awaited: list[Any] = [] if after is None else [after]
    layers = HighLevelGraph.from_collections(name, copied, awaited)
    return da.Array(layers, name, array.chunks, meta=array._meta)


def first(value: Any, _: Any) -> Any:
    """Give a value that had to wait for, or take the shape of, another."""
    return value


def _gates(array: da.Array, tasks: Mapping[Any, Any], after: da.Array) -> dict[Any, TaskRef]:
    """Give each task that needs no other the block that it is to wait for."""
    gates, seen = {}, set()
    for index in np.ndindex(array.numblocks):
        gate = (after.name, *(i % n for i, n in zip(index, after.numblocks, strict=True)))
        waiting: list[Any] = [(array.name, *index)]
        while waiting:
            if (key := waiting.pop()) in tasks and key not in seen:
                seen.add(key)
                waiting += tasks[key].dependencies
                if not tasks[key].dependencies:
                    gates[key] = TaskRef(gate)
    return gates
