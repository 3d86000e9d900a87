"""Reading an input again, so that its chunks need not wait in memory for a second use."""

from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph


def reread(array: da.Array, tag: str) -> da.Array:
    """Give the same array, sharing no task with any other that has another tag.

    Dask's own ``clone`` leaves the tasks of slices and rechunks pointing at the old keys.
    """
    graph = dict(array.__dask_graph__())
    tasks = convert_legacy_graph(graph)  # less what is persisted on a cluster, which stays shared

    def renamed(key: Any) -> Any:
        return (renamed(key[0]), *key[1:]) if isinstance(key, tuple) else f"{key}-{tag}"

    copied = {key: graph[key] for key in graph.keys() - tasks.keys()}
    for key, task in tasks.items():
        inputs = {need: renamed(need) for need in task.dependencies if need in tasks}
        copied[renamed(key)] = task.substitute(inputs, key=renamed(key))
    return da.Array(copied, renamed(array.name), array.chunks, meta=array._meta)
