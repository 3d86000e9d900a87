"""Sweeps: one task takes many samples from their files or chunks to their results.

Dask spends more time on the tasks of a sample than the kernels do on its pixels. So the tasks that
serve one sample alone are taken out of the graph, and a sweep runs them itself. Sweeps over the
same samples can be joined, and then read each input once.
"""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from threading import Lock
from time import perf_counter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef
from numpy.typing import NDArray

from ..core.errors import SampleError
from ..core.pairing import Pairing
from .buffers import Buffers
from .elements import batched, meta, task_name
from .internals import catch_sample_errors, from_tasks, movable_tasks
from .marks import Mark

_ALL_PYTHON_SECONDS = 4e-4

Key = Any
Blocks = Mapping[str, NDArray[Any]]
"""The arrays of one side of one sample, by name."""


@dataclass(frozen=True)
class Operand:
    """The arrays of one side, as `Pairing.arrange` gives them. A sample must fit in memory."""

    arrays: Mapping[str, Any]
    is_prediction: bool = False
    """Whether its samples are in the prediction's order, and may be missing."""
    may_fail: bool = False
    """Whether a sample that cannot be read is passed on as its ``SampleError``."""


class _Recipe(NamedTuple):
    """How to read one side of one sample."""

    outputs: tuple[Key, ...]
    tasks: tuple[Task, ...]
    """Its own tasks, each after those that it needs."""
    shared: frozenset[Key]
    """What it needs from dask, since other samples need that too."""


@dataclass(frozen=True)
class _Reader:
    """How to read one side of consecutive samples. A missing sample has no recipe."""

    names: tuple[str, ...]
    item_axes: int
    may_fail: bool
    recipes: Sequence[_Recipe | None]
    sources: Sequence[da.Array] = ()
    """The arrays whose graphs hold the shared keys."""
    roots: Sequence[object] = ()
    """The first layers of its arrays, held so that no others get their ``id``."""

    def part(self, start: int, stop: int) -> "_Reader":
        return _Reader(self.names, self.item_axes, self.may_fail, self.recipes[start:stop])

    def read(self, sample: int, known: dict[Key, Any]) -> Blocks | SampleError | None:
        """Run the tasks whose results are not ``known``, and add them there."""
        if (recipe := self.recipes[sample]) is None:
            return None
        try:
            for task in recipe.tasks:
                if task.key not in known:
                    known[task.key] = task(known)
        except SampleError as error:
            if not self.may_fail:
                raise
            return SampleError(str(error))  # without the traceback, which holds the pixels
        blocks = {}
        for name, key in zip(self.names, recipe.outputs, strict=True):
            if isinstance(block := known[key], SampleError):
                return block
            blocks[name] = np.asarray(block)[(0,) * self.item_axes]
        return blocks


@dataclass(frozen=True, eq=False)
class _Job:
    """One block of a sweep's result: a function, and the samples to call it on."""

    function: Callable[..., Any]
    start: int
    labels: Sequence[str]
    readers: Sequence[_Reader]
    shared: frozenset[Key]


def sweep(function: Callable[..., Any], pairing: Pairing, *operands: Operand) -> da.Array:
    """Return a lazy array of ``function(label, *sides)`` for each item of a pairing.

    A side is its `Blocks`, or None for a missing prediction, or the error of one that may fail.
    """
    shape = tuple(pairing.sizes.values())
    readers = [_reader_of(operand, pairing) for operand in operands]
    labels = [pairing.describe(index) for index in np.ndindex(shape)]
    # Longer tasks cost dask less, and more tasks keep more workers busy.
    length = min(2 ** max(math.isqrt(len(labels)).bit_length() - 2, 0), 64)
    needs = [
        _NOTHING.union(*(recipe.shared for recipe in recipes if recipe)) or _NOTHING
        for recipes in zip(*(reader.recipes for reader in readers), strict=True)
    ]
    # A task ends where it would need other shared chunks, since it holds them all at once.
    starts = [i for i in range(len(labels)) if i % length == 0 or needs[i] != needs[i - 1]]
    name, jobs = f"{task_name(function)}-{uuid.uuid4().hex}", {}
    for number, (start, stop) in enumerate(zip(starts, [*starts[1:], len(labels)], strict=True)):
        parts = [reader.part(start, stop) for reader in readers]
        jobs[name, number] = _Job(function, start, labels[start:stop], parts, needs[start])
    sources: Any = [array for reader in readers for array in reader.sources]
    graph = HighLevelGraph.from_collections(name, _Sweeps(jobs, readers), sources)
    chunks = tuple(len(job.labels) for job in jobs.values())
    return batched(da.Array(graph, name, (chunks,), meta=meta(1)), -1).reshape(shape)


_NOTHING: frozenset[Key] = frozenset()
_READERS: "WeakValueDictionary[str, _Reader]" = WeakValueDictionary()
"""The readers of the sweeps that exist, since each protocol would make the same ones again."""


def _reader_of(operand: Operand, pairing: Pairing) -> _Reader:
    axes = len(pairing.dims)
    arrays = {
        name: array.rechunk((1,) * axes + array.shape[axes:])
        if isinstance(array, da.Array)
        else da.from_array(array, (1,) * axes + array.shape[axes:], name=False)
        for name, array in operand.arrays.items()
    }
    own = pairing.positions if operand.is_prediction else {}
    positions = [own.get(dim, np.arange(size)) for dim, size in pairing.sizes.items()]
    # A name is not enough: a persisted array keeps it, and users may give one twice.
    graphs = [array.dask for array in arrays.values()]
    roots = [g.layers[name] for g in graphs for name in g.layers if not g.dependencies[name]]
    names = {name: array.name for name, array in arrays.items()}
    token = tokenize(names, sorted(map(id, roots)), positions, operand.may_fail)
    if (reader := _READERS.get(token)) is None:
        reader = _make_reader(arrays, positions, operand.may_fail)
        reader = _READERS[token] = replace(reader, roots=roots)
    return reader


def _make_reader(
    arrays: Mapping[str, da.Array], positions: Sequence[NDArray[np.intp]], may_fail: bool
) -> _Reader:
    sources = list(arrays.values())
    recipes, shared = _find_recipes(sources, positions)
    if may_fail and any(Mark.FALLIBLE.is_on_layer(name) for name in _layers_of(shared)):
        sources = [catch_sample_errors(array) for array in sources]  # since dask runs those tasks
        recipes, shared = _find_recipes(sources, positions)
    return _Reader(tuple(arrays), len(positions), may_fail, recipes, sources if shared else ())


def _layers_of(keys: Collection[Key]) -> set[str]:
    return {key[0] if isinstance(key, tuple) else str(key) for key in keys}


def _find_recipes(
    arrays: Sequence[da.Array], positions: Sequence[NDArray[np.intp]]
) -> tuple[list[_Recipe | None], set[Key]]:
    """Return each sample's recipe, and all keys that are left to dask."""
    tasks, axes = movable_tasks(arrays), len(positions)
    items = np.stack(np.meshgrid(*positions, indexing="ij"), -1) if axes else np.empty((1, 0), int)
    items = items.reshape(math.prod(map(len, positions)), axes)
    columns = []
    for array in arrays:
        indices = np.zeros((len(items), array.ndim), int)
        indices[:, :axes] = np.minimum(items, np.array(array.shape[:axes]) - 1)  # which broadcasts
        columns.append([(array.name, *index) for index in indices.tolist()])
    present: Any = (items >= 0).all(axis=1).tolist()
    outputs = [
        keys if found else ()
        for found, keys in zip(present, zip(*columns, strict=True), strict=True)
    ]

    owners: dict[Key, int] = {}
    shared: set[Key] = set()
    for sample, keys in enumerate(outputs):
        waiting = list(keys)
        while waiting:
            if (key := waiting.pop()) in shared or owners.get(key) == sample:
                continue
            if key in owners or key not in tasks:
                shared.add(key)  # and so is all that it needs, which the second sample finds too
            owners[key] = sample
            waiting += tasks[key].dependencies if key in tasks else ()
    return [_make_recipe(keys, tasks, shared) if keys else None for keys in outputs], shared


def _make_recipe(outputs: tuple[Key, ...], tasks: Mapping[Key, Task], shared: set[Key]) -> _Recipe:
    own: dict[Key, Task] = {}
    needs, waiting = set(), list(outputs)
    while waiting:
        if (key := waiting[-1]) in shared:
            needs.add(waiting.pop())
        elif first := [k for k in tasks[key].dependencies if k not in own and k not in needs]:
            waiting += first
        else:
            own[waiting.pop()] = tasks[key]
    return _Recipe(outputs, tuple(own.values()), frozenset(needs) or _NOTHING)


def fused(array: da.Array) -> da.Array:
    """Return the same array with one task for all that a block alone needs."""
    name, tasks = f"fused-{uuid.uuid4().hex}", []
    recipes, shared = _find_recipes([array], [np.arange(blocks) for blocks in array.numblocks])
    for index, recipe in zip(np.ndindex(array.numblocks), filter(None, recipes), strict=True):
        needs = list(recipe.shared)
        run = partial(_run_recipe, recipe, needs)
        tasks.append(Task((name, *index), run, *map(TaskRef, needs)))
    return from_tasks(name, tasks, [array] if shared else [], array.chunks, array.dtype)


def _run_recipe(recipe: _Recipe, needs: Sequence[Key], *shared: Any) -> Any:
    known = dict(zip(needs, shared, strict=True))
    for task in recipe.tasks:
        known[task.key] = task(known)
    return known[recipe.outputs[0]]


class _Sweeps(MaterializedLayer):
    """A layer whose blocks are jobs. Those that are wanted of the same samples are one task."""

    def __init__(self, jobs: Mapping[Key, _Job], readers: Sequence[_Reader] = ()) -> None:
        super().__init__(_plan_tasks(jobs))
        self.jobs, self._readers = jobs, readers  # which keeps them for the next sweep

    def cull(self, keys: set[Key], all_hlg_keys: Collection[Key]) -> Any:
        """Leave out the jobs that are not wanted, so that hashing alone scores nothing."""
        tasks = _plan_tasks({key: job for key, job in self.jobs.items() if key in keys})
        return MaterializedLayer(tasks), {key: set(t.dependencies) for key, t in tasks.items()}


def _plan_tasks(jobs: Mapping[Key, _Job]) -> dict[Key, Task]:
    # One job may have several keys, as the digests of a reference have in each run.
    by_samples: dict[Any, dict[_Job, list[Key]]] = defaultdict(dict)
    for key, job in jobs.items():
        by_samples[job.start, len(job.labels)].setdefault(job, []).append(key)
    name, threads, tasks = f"sweep-{uuid.uuid4().hex}", _Threads(), {}
    for number, together in enumerate(by_samples.values()):
        shared = list(_NOTHING.union(*(job.shared for job in together)))
        run = _Run(list(together), shared, threads)
        tasks[name, number] = Task((name, number), run, *map(TaskRef, shared))
        for place, keys in enumerate(together.values()):
            tasks |= {key: Task(key, getitem, TaskRef((name, number)), place) for key in keys}
    return tasks


class _Threads:
    """What the threads of one computation share. A worker gets its own with each task."""

    def __init__(self) -> None:
        self.buffers, self._turn = Buffers(), Lock()
        self.quickest = math.inf
        """The least time that a job has taken for a sample that is not missing, in seconds."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Threads, ()

    def turn(self) -> AbstractContextManager[Any]:
        """Let one thread work at a time, if samples are so quick that all their time is Python's.

        Threads would hand the GIL back and forth, which takes as long again.
        """
        return self._turn if self.quickest < _ALL_PYTHON_SECONDS else nullcontext()


@dataclass(frozen=True)
class _Run:
    """Runs jobs over the same samples, a sample at a time."""

    jobs: Sequence[_Job]
    shared: Sequence[Key]
    threads: _Threads

    def __call__(self, *shared: Any) -> list[NDArray[np.object_]]:
        results = [np.empty(len(job.labels), object) for job in self.jobs]
        with self.threads.turn(), self.threads.buffers.in_use():
            for sample in range(len(results[0])):
                start, known = perf_counter(), dict(zip(self.shared, shared, strict=True))
                for job, result, spent in zip(self.jobs, results, self._spent(sample), strict=True):
                    sides = (reader.read(sample, known) for reader in job.readers)
                    result[sample] = job.function(job.labels[sample], *sides)
                    for key in spent:
                        known.pop(key, None)
                if all(reader.recipes[sample] for job in self.jobs for reader in job.readers):
                    each = (perf_counter() - start) / len(self.jobs)
                    self.threads.quickest = min(self.threads.quickest, each)
        return results

    def _spent(self, sample: int) -> list[list[Key]]:
        """List, for each job, the keys that no later job needs."""
        last: dict[Key, int] = {}
        for number, job in enumerate(self.jobs):
            for reader in job.readers:
                if recipe := reader.recipes[sample]:
                    last |= {task.key: number for task in recipe.tasks}
        spent: list[list[Key]] = [[] for _ in self.jobs]
        for key, number in last.items():
            spent[number].append(key)
        return spent


def join_sweeps(graph: HighLevelGraph) -> HighLevelGraph:
    """Return a graph of the same keys, in which all sweeps read each sample together."""
    sweeps = {name: layer for name, layer in graph.layers.items() if isinstance(layer, _Sweeps)}
    for name in _upstream(graph, sweeps):  # such as a fit, by which a user scaled a prediction
        sweeps.pop(name, None)
    if len(sweeps) < 2:
        return graph
    joined, jobs = f"sweeps-{uuid.uuid4().hex}", dict[Key, _Job]()
    layers, needs = dict(graph.layers), {**graph.dependencies, joined: set()}
    for name, layer in sweeps.items():
        moved = {key: (joined, *key) for key in layer.jobs}
        jobs |= {moved[key]: job for key, job in layer.jobs.items()}
        layers[name] = MaterializedLayer({key: Alias(key, new) for key, new in moved.items()})
        needs[joined], needs[name] = needs[joined] | needs[name], {joined}
    return HighLevelGraph({**layers, joined: _Sweeps(jobs)}, needs)


def _upstream(graph: HighLevelGraph, names: Collection[str]) -> set[str]:
    """Return the layers that some layers need."""
    found: set[str] = set()
    while names := {need for name in names for need in graph.dependencies[name]} - found:
        found |= names
    return found


def with_joined_sweeps(result: xr.Dataset) -> xr.Dataset:
    """Return the same result, whose variables come from one read if computed together."""
    graph: Any = result.__dask_graph__()
    if graph is None or (joined := join_sweeps(graph)) is graph:
        return result
    result = result.copy()
    for variable in result.variables.values():
        if variable.chunks is not None:
            name, like = variable.data.name, meta(variable.ndim, variable.dtype)
            variable.data = da.Array(joined.cull_layers([name]), name, variable.chunks, meta=like)
    return result
