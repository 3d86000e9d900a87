"""Reading an input again, so that its chunks need not wait in memory for a second use."""

from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph


def reread(array: da.Array, tag: str) -> da.Array:
    """Give the same array, sharing no task with any other that has another tag.

    Dask's own ``clone`` leaves the tasks of slices and rechunks pointing at the old keys.
    """

    def renamed(key: Any) -> Any:
        return (renamed(key[0]), *key[1:]) if isinstance(key, tuple) else f"{key}-{tag}"

    tasks = {
        renamed(key): task.substitute({k: renamed(k) for k in task.dependencies}, key=renamed(key))
        for key, task in convert_legacy_graph(dict(array.__dask_graph__())).items()
    }
    return da.Array(tasks, renamed(array.name), array.chunks, meta=array._meta)
