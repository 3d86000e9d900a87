"""The forms in which runs are given, as one mapping of names to results."""

from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from ...core.errors import InputError, some
from ...core.options import repeated, sequence
from ...registry import evaluator_of
from ..summaries import require_whole

Runs = dict[str, xr.Dataset]


_RUN_DIMS = ("run", "model")


def named_runs(runs: Any) -> Runs:
    """Take a mapping of names to results, a list of runs, or a result over ``run`` or ``model``."""
    if isinstance(runs, xr.Dataset):
        pairs = list(_unstacked(runs))
    elif isinstance(runs, Mapping):
        pairs = list(runs.items())
    else:
        pairs = [(_name_of(run), run) for run in sequence("runs", runs)]
    if not pairs:
        raise InputError("There are no runs. Give at least one result.")
    if twice := repeated(str(name) for name, _ in pairs):
        raise InputError(f"Several runs are named {some(twice)}. Give each its own name.")
    return {str(name): _checked_run(str(name), run) for name, run in pairs}


def _unstacked(stack: xr.Dataset) -> Iterator[tuple[Any, xr.Dataset]]:
    evaluator_of(stack)
    dim = next((dim for dim in _RUN_DIMS if dim in stack.dims), None)
    if dim is None:
        raise InputError(
            "This is one result, without a dimension 'model' or 'run'. Give several, as in "
            "{'a': result_a, 'b': result_b}."
        )
    for position, name in enumerate(stack.get_index(dim)):
        yield name, stack.isel({dim: position}, drop=True)


def _name_of(run: Any) -> Any:
    evaluator_of(run)
    labels = [run[dim].item() for dim in _RUN_DIMS if dim in run.coords and not run[dim].ndim]
    if not (names := [*labels, *filter(None, [run.attrs.get("run")])]):
        raise InputError(
            "A result in the list has no name. Give a mapping, as in {'a': result_a, ...}."
        )
    return names[0]


def _checked_run(name: str, run: Any) -> xr.Dataset:
    require_whole(run, f"The run {name!r}" if name else "The result")
    dim, run = evaluator_of(run).rows.dim, evaluator_of(run).rows.expanded(run)
    if run["status"].dims != (dim,) or not run.sizes[dim]:
        raise InputError(
            f"The run {name!r} has the sizes {dict(run['status'].sizes)}, and needs one or more "
            f"along {dim!r} alone. Select along the others."
        )
    return run
