"""What makes two runs the same run, and what a run may be called."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from ... import __version__
from ...core.canonical import json_sha256
from ...core.errors import InputError
from ...core.options import text
from ...engine.batches import compute_together
from ...io.store.arrays import TEXT_KINDS
from ...io.store.folder import METADATA, Folder
from ...io.store.manifest import create_group, json_attrs
from ...registry import evaluator_of
from ..labels import bookkeeping
from ..protocols.digests import DIGESTS, input_digests
from ..protocols.freezing import protocol_of
from ..summaries import labelled, require_one_model

ARCHIVE_ATTR = "panorai_scroliq_archive"
RUN_ATTRS = ("run", "time", "record")
MAX_NAME_BYTES = 200

_MEANINGS = {
    "protocol": "the protocol",
    "prediction": "the prediction",
    "reference": "the reference",
    "package_version": "the version of panorai-scroliq",
    "result": "the result's labels, variables or attrs",
}


@dataclass(frozen=True)
class RunIdentity:
    """A result that is ready to be archived, with the hashes that its run is known by."""

    result: xr.Dataset
    identity: dict[str, str | None]

    @classmethod
    def of(cls, result: xr.Dataset) -> Self:
        """Take all that can be known without reading the inputs of a result that has digests."""
        protocol = protocol_of(result := labelled(result))
        require_one_model(result)
        attrs = {name: value for name, value in result.attrs.items() if name not in RUN_ATTRS}
        attrs |= {"protocol": protocol.to_json(), "protocol_fingerprint": protocol.fingerprint}
        result = result.copy()
        result.attrs = json_attrs(attrs, "result")
        vouched = DIGESTS[0] in result
        if not vouched and input_digests(result)[0] is None:
            result = result.compute()  # only its own values can tell it from another
        derived = bookkeeping(evaluator_of(result), result.attrs)
        variables = {
            str(name): (
                list(map(str, variable.dims)),
                variable.shape,
                _variable_sha256(variable) if name in result.coords or not vouched else None,
            )
            for name, variable in result.variables.items()
            if name not in derived
        }
        declared = {name: value for name, value in result.attrs.items() if name not in derived}
        identity: dict[str, str | None] = {
            "protocol": protocol.fingerprint,
            "package_version": __version__,
            "result": json_sha256([variables, declared]),
        }
        return cls(result, identity)

    def with_inputs(self, result: xr.Dataset | None = None) -> Self:
        """Add the digests of the inputs: those of its computed result, or else from a read."""
        if result is None and "sample" in self.result.dims and DIGESTS[0] in self.result:
            digests = self.result[[name for name in DIGESTS if name in self.result]]
            (found,) = compute_together([digests])
        else:
            found = self.result if result is None else result
        inputs = dict(zip(("prediction", "reference"), input_digests(found), strict=True))
        return replace(
            self, result=self.result if result is None else result, identity=self.identity | inputs
        )

    def default_name(self, label: str | None) -> str:
        """Join a label, made safe for paths, to a hash of the protocol and the inputs."""
        label = (label or "")[:40]
        words = [
            label[slice(*word.span())] for word in re.finditer(r"[^\W_][\w.]*", _spelled(label))
        ]
        return "-".join(
            [*(words or [self.result.attrs["evaluator"]]), json_sha256(self.identity)[:10]]
        )

    def difference(self, other: dict[str, Any]) -> str | None:
        """Say in what another run's identity differs, of what is known of this one."""
        differing = [
            key for key in _MEANINGS if other.get(key) != self.identity.get(key, other.get(key))
        ]
        causes = [key for key in differing if key != "result"] or differing
        return " and ".join(_MEANINGS[key] for key in causes) or None


def create_archive(folder: Folder) -> None:
    """Write the root of an archive, unless it is there."""
    create_group(folder, {ARCHIVE_ATTR: True})


def _variable_sha256(variable: xr.Variable) -> str | None:
    if variable.chunks is not None:
        return None
    values = variable.values
    if values.dtype.kind in TEXT_KINDS:
        return json_sha256(list(map(str, values.ravel().tolist())))
    return hashlib.sha256(np.ravel(values).view(np.uint8).data).hexdigest()


def _spelled(name: str) -> str:
    """Let vowel signs and combining accents pass for the letters that they are part of."""
    return "".join("a" if unicodedata.category(c).startswith("M") else c for c in name)


def checked_name(name: Any) -> str:
    """Refuse a name that is not one plain folder on every file system and in a URL."""
    plain = re.fullmatch(r"[^\W_][\w .,+=@-]*(?<![. ])", _spelled(text("A run's name", name)))
    if not plain or len(name.encode()) > MAX_NAME_BYTES or name.lower() == METADATA:
        raise InputError(
            f"A run cannot be named {name!r:.80}. Begin with a letter or a digit, go on with those "
            f"or with _ - . , + = @ and spaces, and keep to {MAX_NAME_BYTES} bytes."
        )
    return name
