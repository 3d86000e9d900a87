"""Labelled sets of features."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...core.arrays import AXES
from ...core.errors import InputError
from ...core.options import sequence
from ..geometry.arrays import mask_array, real_array
from ..vectors.dataset import vector_dataset
from .declaration import VARIABLES

MAX_PADDING = 100_000_000


def features(
    bearings: Any, *, valid: Any = None, scales: Any = None, samples: Iterable[Any] | None = None
) -> xr.Dataset:
    """Label the features of one or many samples, for `feature_metrics`.

    Parameters
    ----------
    bearings
        An (N, 3) array for one sample, an (S, N, 3) array, or a list of (N, 3) arrays whose N may
        differ: shorter ones are padded with invalid features. NumPy or dask; or a DataArray with
        the dimensions ``feature`` and ``axis`` and any others.
    valid
        Which features count: booleans, shaped like ``bearings`` without its last axis.
    scales
        Positive sizes, shaped likewise.
    samples
        The label of each sample.

    Returns
    -------
    xarray.Dataset
        ``bearing`` over (sample, feature, axis), ``valid`` and perhaps ``scale``.

    Examples
    --------
    >>> found = ps.features([[[0, 0, 1], [1, 0, 0]], [[0, 1, 0]]], samples=["hall", "yard"])
    >>> found.valid.values
    array([[ True,  True],
           [ True, False]])
    """
    if isinstance(bearings, list | tuple) and not bearings:
        bearings = np.empty((0, 3))
    elif _is_list_of_sets(bearings):
        bearings, valid, scales = _pad_sets(bearings, valid, scales)
    given = {"bearing": bearings, "valid": valid, "scale": scales}
    dataset = vector_dataset(VARIABLES, given, samples).assign_coords(axis=list(AXES))
    # With an index, xarray.concat can pad the features of several models.
    return dataset.assign_coords(feature=dataset.get_index("feature"))


def _is_list_of_sets(bearings: Any) -> bool:
    if not isinstance(bearings, list | tuple):
        return False
    first = real_array("bearings[0]", bearings[0])
    return first.ndim > 1 or first.size == 0


def _pad_sets(bearings: Sequence[Any], valid: Any, scales: Any) -> tuple[Any, Any, Any]:
    """Stack sets of different sizes, padding the shorter ones with invalid features."""
    sets = [real_array(f"bearings[{i}]", one, (None, 3)) for i, one in enumerate(bearings)]
    counts = [len(one) for one in sets]
    width = max(counts)
    if width * len(sets) - sum(counts) > MAX_PADDING:
        raise InputError(
            f"Padding {len(sets):,} samples to the {width:,} features of the largest is past the "
            f"limit of {MAX_PADDING:,} empty places. Score them in batches, and give the list of "
            "results to ps.summarize."
        )

    def convert_each(name: str, convert: Callable[..., Any], values: Any) -> list[Any]:
        listed = enumerate(sequence(name, values, len(sets)))
        return [convert(f"{name}[{i}]", one, (counts[i],)) for i, one in listed]

    def stack(arrays: Sequence[Any], blank: float) -> Any:
        padding = np.full((width, *arrays[0].shape[1:]), blank)
        return np.stack([np.concatenate([one, padding[len(one) :]]) for one in arrays])

    masks = (
        [np.ones(n, bool) for n in counts]
        if valid is None
        else convert_each("valid", mask_array, valid)
    )
    sizes = None if scales is None else stack(convert_each("scales", real_array, scales), np.nan)
    return stack(sets, np.nan), stack(masks, False), sizes
