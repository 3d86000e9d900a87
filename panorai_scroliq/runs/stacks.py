"""Several runs as users give them, and as one dataset along ``run``."""

import json
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.findings import VERDICTS
from ..core.notices import NOTICE, NOTICES
from ..core.options import repeated, sequence
from .compare.matching import require_comparable
from .compare.repeats import differing_tags, tag_text
from .evaluator import Evaluator
from .run import Duplicates, Run, Runs, as_run, with_rows

Results = xr.Dataset | Mapping[str, Any] | Sequence[xr.Dataset]
"""One result, or several in any form that ``compare`` takes."""
RUN_DIMS = ("run", "model")


def named_runs(given: Any, among: Collection[Evaluator], duplicates: Duplicates = "refuse") -> Runs:
    """Take a mapping of names to results, a list of runs, or a result over ``run`` or ``model``."""
    if isinstance(given, xr.Dataset):
        pairs = list(_unstack(as_run(given, among, duplicates)))
    elif isinstance(given, Mapping):
        pairs = [
            p for name, own in given.items() for p in _of_model(str(name), own, among, duplicates)
        ]
    else:
        listed = (as_run(own, among, duplicates) for own in sequence("runs", given))
        pairs = [(_own_name(run), run) for run in listed]
    if not pairs:
        raise InputError("There are no runs. Give at least one result.")
    if twice := repeated(name for name, _ in pairs):
        raise InputError(f"Several runs are named {some(twice)}. Give each its own name.")
    runs = {}
    for name, run in pairs:
        if name != run.name:  # the user's own name comes before what the run says of itself
            run = replace(run, name=name, algorithm_id=None)
        run.require_one_model()
        runs[name] = run.with_data(with_rows(run.data, run.evaluator.item))
    return runs


def _of_model(
    name: str, given: Any, among: Collection[Evaluator], duplicates: Duplicates
) -> list[tuple[str, Run]]:
    """Take a model's result, or a list: of its batches or, if tags or folds differ, of its runs."""
    runs = (
        [as_run(own, among, duplicates) for own in given] if isinstance(given, list | tuple) else []
    )
    if not (tags := differing_tags(runs)) and not any(run.fold for run in runs[1:]):
        return [
            (name, runs[0].join(runs, duplicates) if runs else as_run(given, among, duplicates))
        ]
    parts = ([name, tag_text(run, tags), f"fold {run.fold}" if run.fold else ""] for run in runs)
    names = [" ".join(filter(None, own)) for own in parts]
    return [
        (n, replace(run, name=n, algorithm_id=name)) for n, run in zip(names, runs, strict=True)
    ]


def one_or_more_runs(given: Results, among: Collection[Evaluator]) -> Runs:
    """Take what `named_runs` takes, or one result, or its batches. These may have an empty name."""
    if isinstance(given, list | tuple):
        parts = (getattr(one, part, ()) for one in given for part in ("attrs", "coords"))
        is_one = bool(given) and not any(dim in names for names in parts for dim in RUN_DIMS)
    else:
        is_one = isinstance(given, xr.Dataset | Run) and not set(RUN_DIMS) & {
            *getattr(given, "dims", ())
        }
    if is_one:
        run = as_run(given, among)
        return named_runs({run.name: run}, among)
    return named_runs(given, among)


def _own_name(run: Run) -> str:
    """Return the label that a result was selected by, or else its name in its archive."""
    coords = run.data.coords
    labels = [str(coords[dim].item()) for dim in RUN_DIMS if dim in coords and not coords[dim].ndim]
    if not labels and not run.name:
        raise InputError(
            "A result in the list has no name. Give a mapping, as in {'a': result_a, ...}."
        )
    return labels[0] if labels else run.name


def _unstack(stacked: Run) -> Iterator[tuple[str, Run]]:
    data = stacked.data
    dim = next((dim for dim in RUN_DIMS if dim in data.dims), None)
    if dim is None:
        raise InputError(
            "This is one result, without a dimension 'model' or 'run'. Give several, as in "
            "{'a': result_a, 'b': result_b}."
        )
    for position, name in enumerate(map(str, data.get_index(dim))):
        run = stacked.with_data(data.isel({dim: position}, drop=True))
        if VERDICTS in data.coords:
            run.data.attrs = data.attrs | {VERDICTS: data[VERDICTS].values[position]}
        if "tags" in data.coords and data["tags"].dims == (dim,):
            run.data.attrs = run.data.attrs | {"tags": json.loads(data["tags"].values[position])}
        if "algorithm_id" in data.coords and data["algorithm_id"].dims == (dim,):
            run = replace(
                run, name=name, algorithm_id=data["algorithm_id"].values[position] or None
            )
        yield name, run


def stack(runs: Runs) -> xr.Dataset:
    """Join what comparable runs all hold. Text attrs in which they differ become coordinates."""
    first_name, first = next(iter(runs.items()))
    dim, (rows, _) = first.evaluator.item, require_comparable(runs)
    parts = [run.data for run in runs.values()]
    if rows is not None and all(dim in part.dims for part in parts):  # in the first run's order
        order = np.argsort(rows[first_name])
        labels = {dim: first.data[dim].variable} if dim in first.data.indexes else {}
        parts = [
            run.data.isel({dim: rows[n][order]}).assign_coords(labels) for n, run in runs.items()
        ]
    if any(NOTICE in part for part in parts):  # so that an old run keeps its own beside new ones
        blank = xr.full_like(parts[0]["status"], "", object).drop_attrs().variable
        parts = [part if NOTICE in part else part.assign({NOTICE: blank}) for part in parts]
    common = [name for name in parts[0].variables if all(name in part for part in parts)]
    parts = [
        part.drop_vars(part.variables.keys() - set(common)).reindex(first.data.indexes)
        for part in parts
    ]
    own = [name for name in common if name not in first.of_reference and not _is_equal(name, parts)]
    stacked = xr.concat(
        parts,
        "run",
        data_vars=[name for name in own if name in parts[0].data_vars],
        coords=[name for name in own if name in first.data.coords],
        compat="override",
        join="exact",
        combine_attrs="drop_conflicts",
    )
    stacked.attrs, coords = {}, {"run": list(runs)}
    if any(run.algorithm_id for run in runs.values()):
        coords["algorithm_id"] = [run.algorithm_id or "" for run in runs.values()]
    if any(run.tags != first.tags for run in runs.values()):
        coords["tags"] = [json.dumps(run.tags) for run in runs.values()]
    for key in first.data.attrs:
        values: list[Any] = [part.attrs.get(key) for part in parts]
        if key != "time" and values.count(values[0]) == len(values):
            stacked.attrs[key] = values[0]
        elif key != NOTICES and key not in common and all(isinstance(v, str) for v in values):
            coords[key] = values  # the notices are left out, since each sample keeps its own
    stacked = stacked.assign_coords({key: ("run", values) for key, values in coords.items()})
    return first.stamp(stacked, first.evaluator)


def _is_equal(name: Hashable, runs: Sequence[xr.Dataset]) -> bool:
    first, *others = (run.variables[name] for run in runs)
    return first.chunks is None and all(map(first.equals, others))
