"""Letting one unreadable sample fail alone.

A lazy reader raises when its task runs, and dask then abandons the whole graph. Here the error
becomes a value that flows to whoever reads the sample.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef

from .errors import SampleError

FALLIBLE = "decode-"
"""How the names of the dask layers begin whose tasks may raise ``SampleError``."""


def tolerant(array: da.Array) -> da.Array:
    """Give the same array, in which a block whose reading raised ``SampleError`` is that error.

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
