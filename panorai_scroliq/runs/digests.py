"""Digests of what was scored: one for each sample, and one for each side of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.canonical import json_sha256
from ..core.pairing import pair
from ..engine.sweeps import with_joined_sweeps
from .evaluator import Evaluator
from .run import with_rows

DIGESTS = ("prediction_digest", "reference_digest")


def side_digests(
    evaluator: Evaluator, data: Any, side: str, *, tolerate: bool = False, reference: Any = None
) -> xr.DataArray:
    """Return the SHA-256 of each sample, lazily if the input is lazy.

    With ``tolerate``, a sample whose reading raises ``SampleError`` is "unreadable".
    """
    assert evaluator.inputs.digests, "a spec has no samples to hash"
    return evaluator.inputs.digests()(evaluator.inputs, data, side, tolerate, reference)


def with_digests(result: xr.Dataset, digests: Sequence[xr.DataArray]) -> xr.Dataset:
    """Add the digests of the prediction and of any reference, in the result's order."""
    pairing = pair(digests[0].to_dataset(name="digest"), digests[-1].to_dataset(name="digest"), ())
    predicted = pairing.reorder(pairing.arrange(digests[0].variable))
    if not (present := pairing.present()).all():
        predicted = np.where(present, predicted, "")
    variables = xr.Variable(pairing.dims, predicted), *(side.variable for side in digests[1:])
    status = result["status"]
    for name, variable in zip(DIGESTS, variables, strict=False):
        variable = variable.transpose(*status.dims, missing_dims="ignore")
        if status.chunks and variable.chunks:
            variable = variable.chunk({dim: status.chunksizes[dim] for dim in variable.dims})
        variable.attrs = {"long_name": f"SHA-256 of the {name.removesuffix('_digest')}'s content"}
        result = result.assign({name: variable})
    return with_joined_sweeps(result)  # so that they are of the very bytes that gave the figures


def set_digest(digests: xr.DataArray) -> str:
    """Hash the digests of samples with their labels, whatever their order."""
    digests = with_rows(digests)
    dims = sorted(digests.dims, key=str)
    texts = (np.array(list(map(str, digests.get_index(dim).tolist())), object) for dim in dims)
    labels = np.meshgrid(*texts, indexing="ij")
    columns = (column.ravel().tolist() for column in (*labels, digests.transpose(*dims).values))
    return json_sha256(sorted(zip(*columns, strict=True)))
