"""What makes two runs the same run, and what a run may be called."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ... import __version__
from ...core.canonical import json_sha256
from ...core.errors import InputError
from ...core.findings import VERDICTS
from ...core.notices import NOTICE, NOTICES
from ...core.options import text
from ...io.store.arrays import TEXT_KINDS
from ...io.store.folder import METADATA
from ..digests import DIGESTS
from ..run import Run

MAX_NAME_BYTES = 200

Identity = dict[str, str | None]
"""The hashes that a run is known by. Its manifest holds them."""
_PARTS = {
    "protocol": "the protocol",
    "prediction": "the prediction",
    "reference": "the reference",
    "package_version": "the version of panorai-scroliq",
    "result": "the result's labels, tags, variables or attrs, or in what was read",
}
# These follow from the rest, or say what equal content is called and how it was read.
_INCIDENTAL = {NOTICE, NOTICES, VERDICTS, "title", "prediction_reading", "reference_reading"}


def identity_before_reading(run: Run) -> Identity:
    """Hash what is known of a run without reading its inputs."""
    variables = {}
    for name, variable in run.data.variables.items():
        # Digests stand for the figures, whose last digits depend on the chunks.
        by_value = name in (*run.data.coords, *run.identifying) or DIGESTS[0] not in run.data
        if name not in _INCIDENTAL:
            values = _hash_values(variable) if by_value and variable.chunks is None else None
            variables[str(name)] = list(map(str, variable.dims)), variable.shape, values
    incidental = _INCIDENTAL.union(run.incidental)
    attrs = {name: value for name, value in run.data.attrs.items() if name not in incidental}
    return {
        "protocol": run.protocol.fingerprint,
        "package_version": __version__,
        "result": json_sha256([variables, attrs]),
    }


def identity_of_inputs(run: Run) -> Identity:
    """Return the rest of a run's identity. If its digests are lazy, this reads its inputs."""
    prediction, reference = run.digests
    return {"prediction": prediction, "reference": reference}


def _hash_values(variable: xr.Variable) -> str:
    values = variable.values
    if values.dtype.kind in TEXT_KINDS:
        return json_sha256(list(map(str, values.ravel().tolist())))
    return hashlib.sha256(np.ravel(values).view(np.uint8).data).hexdigest()


def describe_difference(identity: Identity, stored: Mapping[str, Any]) -> str:
    """Say in what a stored run differs, as far as an identity is known, or return nothing."""
    differing = [part for part in _PARTS if part in identity and stored.get(part) != identity[part]]
    causes = [part for part in differing if part != "result"] or differing
    return " and ".join(_PARTS[part] for part in causes)


def name_prefix(label: str) -> str:
    """Make a label safe for paths, as the beginning of a default name. It may be empty."""
    label = label[:40]
    words = re.finditer(r"[^\W_][\w.]*", _marks_as_letters(label))
    return "-".join(label[word.start() : word.end()] for word in words)


def _marks_as_letters(name: str) -> str:
    """Let vowel signs and combining accents pass for the letters that they are part of."""
    return "".join("a" if unicodedata.category(c).startswith("M") else c for c in name)


def validate_name(name: Any) -> str:
    """Refuse a name that is not one plain folder on every file system and in a URL."""
    plain = re.fullmatch(
        r"[^\W_][\w .,+=@-]*(?<![. ])", _marks_as_letters(text("A run's name", name))
    )
    if not plain or len(name.encode()) > MAX_NAME_BYTES or name.lower() == METADATA:
        raise InputError(
            f"A run cannot be named {name!r:.80}. Begin with a letter or a digit, go on with those "
            f"or with _ - . , + = @ and spaces, and keep to {MAX_NAME_BYTES} bytes."
        )
    return name
