"""What a spec and its predictions declare besides their rows, and how the two are bound."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...core.errors import InputError, some
from ...core.options import choice, distinct_names, hex_digest, integer, number, text
from ...mesh.files.stamps import SCAN_KEYS

SCHEMA_VERSION = 1
COORDINATE_SYSTEM = "base_voxel_xyz"
CORRESPONDENCES = ("point", "nearest_surface")
LEAST_RATES = ("min_within_tolerance_rate", "min_exact_pair_rate")
FOLD = ("fold", "folds", "fold_family")
"""A spec's number from 1, how many there are, and the hash that they share."""

Attrs = Mapping[Any, Any]


def _text(name: str, value: Any) -> str:
    if re.search("[\ud800-\udfff]", checked := text(name, value)):
        raise InputError(f"{name} is not Unicode text: {value!r:.80}. Mend its escapes.")
    return checked


def _version(name: str, value: Any) -> int:
    return choice(name, integer(name, value), (SCHEMA_VERSION,))


def _one_of(*allowed: str) -> Callable[[str, Any], str]:
    return lambda name, value: choice(name, text(name, value), allowed)


def _length(name: str, value: Any) -> float:
    checked = number(name, value, 0, above=True)
    return value if type(value) is int else checked  # a report repeats 5 as 5, not as 5.0


def _ids(name: str, values: Any) -> list[str]:
    ids = distinct_names(name, values)
    _text(name, " ".join(ids))
    return sorted(ids) if isinstance(values, set | frozenset) else list(ids)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "schema_version": _version,
    "volume_root": _text,
    "coordinate_system": _one_of(COORDINATE_SYSTEM),
    "tolerance_voxels": _length,
    "fit_ids": _ids,
    "correspondence": _one_of(*CORRESPONDENCES),
    "max_distance": _length,
    "absolute_collections": _ids,
    **dict.fromkeys(LEAST_RATES, lambda name, value: number(name, value, 0, 1)),
    **dict.fromkeys(SCAN_KEYS, _text),
    **dict.fromkeys(FOLD[:2], lambda name, value: integer(name, value, 1)),
    "fold_family": hex_digest,
    "spec_sha256": hex_digest,
    "checkpoint_sha256": hex_digest,
    "checkpoint_kind": _text,
    "used_fit_ids": _ids,
}


@dataclass(frozen=True)
class Schema:
    """The fields of a spec, or of predictions."""

    name: str
    rows: str
    """The key of its list in JSON."""
    identity: str
    """The name of its own hash."""
    builder: str
    fields: tuple[str, ...]
    optional_fields: tuple[str, ...]
    columns: tuple[str, ...]
    optional_columns: tuple[str, ...] = ()

    def header(self, given: Attrs) -> dict[str, Any]:
        """Check a JSON document's or a dataset's header, and leave out all other keys."""
        if absent := [name for name in self.fields if name not in given]:
            other = PREDICTIONS if self == SPEC else SPEC
            swapped = all(name in given for name in other.fields)
            raise InputError(
                f"There is no {some(absent)} in the {self.name}. "
                + ("Are the spec and the predictions swapped?" if swapped else "Add it.")
            )
        optional = [name for name in self.optional_fields if given.get(name) is not None]
        if "fold_family" not in optional:  # another writer's "fold" is one of its further keys
            optional = [name for name in optional if name not in FOLD]
        header = {name: _CHECKS[name](name, given[name]) for name in (*self.fields, *optional)}
        if "fold_family" in header and not 0 < header.get("fold", 0) <= header.get("folds", 0):
            raise InputError("A spec with a fold_family needs folds, and a fold from 1 to that.")
        return header

    def check_size(self, size: int) -> None:
        """Refuse a spec without targets. Predictions may be empty."""
        if self == SPEC and not size:
            raise InputError("The spec has no targets. Hold out at least one.")


_SHARED = ("schema_version", "volume_root", "coordinate_system")
SPEC = Schema(
    name="spec",
    rows="targets",
    identity="spec_sha256",
    builder="ps.freeze_spec",
    fields=(*_SHARED, "tolerance_voxels", "fit_ids"),
    optional_fields=(
        *("correspondence", "max_distance", "absolute_collections"),
        *LEAST_RATES,
        *SCAN_KEYS,
        *FOLD,
    ),
    columns=("id", "xyz"),
    optional_columns=("collection", "order", "wind_a"),
)
PREDICTIONS = Schema(
    name="predictions",
    rows="predictions",
    identity="prediction_sha256",
    builder="ps.make_predictions",
    fields=(*_SHARED, "spec_sha256", "checkpoint_sha256", "used_fit_ids"),
    optional_fields=("correspondence", "checkpoint_kind"),
    columns=("id", "status", "xyz", "reason"),
)


def schema_of(attrs: Attrs) -> Schema:
    """Tell predictions from a spec."""
    return PREDICTIONS if "used_fit_ids" in attrs else SPEC


def check_binding(predictions: Attrs, spec: Attrs) -> None:
    """Refuse predictions that were not made for this spec. Each header has been checked."""
    if predictions["volume_root"] != spec["volume_root"]:
        raise InputError(
            f"The volume_root of the predictions is {predictions['volume_root']!r}, and that of "
            f"the spec {spec['volume_root']!r}. They must be spelled exactly alike."
        )
    if predictions["spec_sha256"] != spec["spec_sha256"]:
        raise InputError(
            f"The spec_sha256 of the predictions is {predictions['spec_sha256']}, and this spec's "
            f"is {spec['spec_sha256']}. The spec has changed, or is another. Use the frozen one."
        )
    frozen = spec.get("correspondence", "point")
    if predictions.get("correspondence", frozen) != frozen:
        raise InputError(
            f"The correspondence of the predictions is {predictions['correspondence']!r}, and "
            f"that of the spec {frozen!r}. Predict in the way that the spec declares."
        )
    # No target is declared for fitting, so this also refuses every target that was used.
    if undeclared := set(predictions["used_fit_ids"]).difference(spec["fit_ids"]):
        raise InputError(
            f"used_fit_ids has {some(sorted(undeclared))}, which the spec's fit_ids do not "
            "declare. Fit on declared inputs alone, and never on a target."
        )


def provenance(spec: Attrs, predictions: Attrs) -> dict[str, Any]:
    """Pick what a result repeats of its inputs."""
    kept = ("volume_root", "coordinate_system", "spec_sha256", "tolerance_voxels")
    of_predictions = ("prediction_sha256", "checkpoint_sha256", "checkpoint_kind")
    return {name: spec[name] for name in (*kept, *SPEC.optional_fields) if name in spec} | {
        name: predictions[name] for name in of_predictions if name in predictions
    }
