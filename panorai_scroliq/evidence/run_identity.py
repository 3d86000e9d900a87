"""What makes two runs the same run, and what a run may be called."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr

from .. import __version__
from ..core.canonical import json_sha256
from ..core.errors import InputError
from ..core.options import text
from ..io.store_arrays import TEXT_KINDS
from ..io.store_folder import METADATA
from ..io.store_format import json_attrs
from .digests import DIGESTS, input_digests
from .evaluators import evaluator_of
from .figures import require_one_model
from .protocols import protocol_of

RUN_ATTRS = ("run", "time", "record")
MAX_NAME_BYTES = 200
SAMPLES_PER_GRAPH = 2048

_MEANINGS = {
    "protocol": "the protocol",
    "prediction": "the prediction",
    "reference": "the reference",
    "package_version": "the version of panorai-scroliq",
    "result": "the result's labels, variables or attrs",
}


@dataclass(frozen=True)
class Identified:
    """A result that is ready to be archived, with the hashes that its run is known by."""

    result: xr.Dataset
    identity: dict[str, str | None]

    @classmethod
    def of(cls, result: xr.Dataset) -> Self:
        """Digest the inputs, which reads them once. Nothing is scored if they have digests."""
        evaluator, protocol = evaluator_of(result), protocol_of(result)
        require_one_model(result)
        attrs = {name: value for name, value in result.attrs.items() if name not in RUN_ATTRS}
        attrs |= {"protocol": protocol.to_json(), "protocol_fingerprint": protocol.fingerprint}
        result = result.assign(_digests(result))
        result.attrs = json_attrs(attrs, "result")
        prediction, reference = input_digests(result)
        if prediction is None:  # only its own values can tell it from another
            result = result.compute()
        vouched = prediction is not None and evaluator.dim == "sample"
        variables = {
            str(name): (
                list(map(str, variable.dims)),
                variable.shape,
                _sha256(variable) if name in result.coords or not vouched else None,
            )
            for name, variable in result.variables.items()
        }
        identity = {
            "protocol": protocol.fingerprint,
            "prediction": prediction,
            "reference": reference,
            "package_version": __version__,
            "result": json_sha256([variables, result.attrs]),
        }
        return cls(result, identity)

    def default_name(self, label: str | None) -> str:
        """Join a label, made safe for paths, to a hash of the protocol and the inputs."""
        words = re.findall(r"[^\W_][\w.]*", (label or "")[:40]) or [self.result.attrs["evaluator"]]
        return "-".join([*words, json_sha256(self.identity)[:10]])

    def difference(self, other: dict[str, Any]) -> str | None:
        """Say in what another run's identity differs, if in anything."""
        differing = [key for key in _MEANINGS if other.get(key) != self.identity[key]]
        causes = [key for key in differing if key != "result"] or differing
        return " and ".join(_MEANINGS[key] for key in causes) or None


def samples_at_once(count: int) -> int:
    """Bound a graph, of which dask holds some 15 kB a sample, but let there be few graphs."""
    return max(SAMPLES_PER_GRAPH, count // 32)


def _digests(result: xr.Dataset) -> dict[str, xr.Variable]:
    digests = result[[name for name in DIGESTS if name in result]].reset_coords(drop=True)
    if count := digests.sizes.get("sample"):
        step = samples_at_once(count)
        parts = [_computed(digests.isel(sample=slice(i, i + step))) for i in range(0, count, step)]
        digests = xr.concat(parts, "sample", data_vars="minimal")
    return {str(name): array.variable for name, array in digests.compute().items()}


def _computed(part: xr.Dataset) -> xr.Dataset:
    """Compute a slice from its own tasks. To optimise, dask would build those of every sample."""
    culled = {name: array.data for name, array in part.items()}
    for name, data in culled.items():
        if isinstance(data, da.Array):
            graph = data.dask.cull({(data.name, *index) for index in np.ndindex(data.numblocks)})
            culled[name] = da.Array(graph, data.name, data.chunks, meta=data._meta)
    return part.copy(data=culled).compute(optimize_graph=False)


def _sha256(variable: xr.Variable) -> str | None:
    if variable.chunks is not None:
        return None
    values = variable.values
    if values.dtype.kind in TEXT_KINDS:
        return json_sha256(list(map(str, values.ravel().tolist())))
    return hashlib.sha256(np.ravel(values).view(np.uint8).data).hexdigest()


def checked_name(name: Any) -> str:
    """Refuse a name that is not one plain folder on every file system and in a URL."""
    plain = re.fullmatch(r"[^\W_][\w .,+=@-]*(?<![. ])", text("A run's name", name))
    if not plain or len(name.encode()) > MAX_NAME_BYTES or name.lower() == METADATA:
        raise InputError(
            f"A run cannot be named {name!r:.80}. Begin with a letter or a digit, go on with those "
            f"or with _ - . , + = @ and spaces, and keep to {MAX_NAME_BYTES} bytes."
        )
    return name
