"""Scoring whole samples of bearings or poses, block by block."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.evaluator import SIDES
from ...core.metrics import Sums
from ...core.pairing import pair
from ...core.results import Layout
from ...engine.mapping import map_blocks
from .declaration import Variables


@dataclass(frozen=True)
class ItemBlock:
    """Paired items as NumPy arrays, all over the same leading axes."""

    prediction: Mapping[str, NDArray[Any]]
    reference: Mapping[str, NDArray[Any]]
    present: NDArray[np.bool_]
    labels: Mapping[Hashable, NDArray[Any]]

    def describe(self, side: str, index: Sequence[Any]) -> str:
        """Name one item for a message, as in ``the prediction (sample 'a')``."""
        along = zip(self.labels.items(), index, strict=True)
        where = ", ".join(f"{dim} {str(labels[i])!r}" for (dim, labels), i in along)
        return f"the {side} ({where})" if where else f"the {side}"


def score_blocks(
    score: Callable[[ItemBlock], Sums],
    prediction: xr.Dataset,
    reference: xr.Dataset,
    variables: Variables,
    layout: Layout,
) -> xr.Dataset:
    """Pair two checked datasets, and label the columns that ``score`` gives for each block."""
    pairing = pair(prediction, reference, {dim for core in variables.values() for dim in core})
    leading = tuple(f"item {i}" for i in range(len(pairing.dims)))
    arrays: dict[Any, Any] = {"present": (pairing.present(), leading)}
    for (dim, size), index in zip(pairing.sizes.items(), leading, strict=True):
        labels = pairing.coords[dim].values if dim in pairing.coords else np.arange(size)
        arrays["labels", dim] = labels, (index,)
    for side, dataset in zip(SIDES, (prediction, reference), strict=True):
        for name in map(str, dataset.data_vars):
            data = pairing.arrange(dataset[name].variable, *variables[name])
            own = tuple(f"{side} {dim}" for dim in variables[name])
            arrays[side, name] = (
                data if side == "reference" else pairing.reorder(data),
                leading + own,
            )
    run, name = partial(_score_block, score), layout.evaluator.name
    return layout.dataset(map_blocks(run, arrays, leading, concatenate=True, token=name), pairing)


def _score_block(score: Callable[[ItemBlock], Sums], blocks: dict[Any, Any]) -> Sums:
    present = np.asarray(blocks.pop("present"))
    parts: dict[str, Any] = {name: {} for name in (*SIDES, "labels")}
    for (part, name), block in blocks.items():
        array, shape = np.asarray(block), present.shape + np.shape(block)[present.ndim :]
        fits = part == "labels" or array.shape == shape
        parts[part][name] = array if fits else np.broadcast_to(array, shape)
    return score(ItemBlock(present=present, **parts))


def drop_unless_shared(
    name: str, wanted: bool, prediction: xr.Dataset, reference: xr.Dataset, way_out: str
) -> tuple[xr.Dataset, xr.Dataset]:
    """Require an optional variable on both sides or on neither, if it is wanted at all."""
    if not wanted:
        prediction, reference = (
            x.drop_vars(name, errors="ignore") for x in (prediction, reference)
        )
    if (name in prediction) != (name in reference):
        raise InputError(
            f"Only the {'prediction' if name in prediction else 'reference'} has a {name}. "
            f"Give it for both or for neither, or {way_out}."
        )
    return prediction, reference
