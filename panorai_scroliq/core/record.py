"""The frozen statement of what was measured."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from .canonical import FrozenMapping
from .document import INTERFACE, Document, frozen_object
from .errors import InputError, InputTypeError, some
from .options import choice, hex_digest, number, sequence, text
from .protocol import EvaluationProtocol
from .table import facts_table, notebook_html

_STATUSES = ("evaluated", "abstained", "failed")
_NAMES = (
    *("subject_id", "input_id", "reference_id", "split", "algorithm_id"),
    *("package_version", "backend", "geometry_contract", "interface"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class EvaluationRecord(Document):
    """What was measured under a protocol. It is frozen all the way down, hashable and picklable.

    ``make_record`` makes one from a result. A record does not show that a split was truly held
    out, and the identity of a checkpoint is a declaration.

    Parameters
    ----------
    protocol : EvaluationProtocol
    subject_id, input_id, reference_id, split : str
        What was evaluated, from which input, against which reference, and on which split.
    algorithm_id : str
        What made the prediction.
    algorithm_config : mapping
        Its settings, as finite JSON.
    package_version, backend : str
        What measured.
    metrics : mapping
        Exactly the protocol's metrics, each finite or None.
    status : {"evaluated", "abstained", "failed"}
        An incomplete set is evaluated, with its counts among the metrics.
    reasons : sequence of str
        Why it abstained or failed. An evaluated record has none.
    artifact_sha256 : str, optional
        The checksum of a checkpoint or another artifact: 64 hex digits.
    geometry_contract, interface : str
        The conventions and the format that it was written in.
    environment : mapping
        Finite JSON.

    Examples
    --------
    >>> protocol = ps.EvaluationProtocol("depth", 1, "my-script", ["mae"])
    >>> record = ps.EvaluationRecord(
    ...     protocol, "room", "rgb", "lidar", "test", "net", {}, "1.0", "numpy", {"mae": 0.25}
    ... )
    >>> ps.EvaluationRecord.from_json(record.to_json()) == record
    True
    """

    _kind: ClassVar[str] = "record"

    protocol: EvaluationProtocol
    subject_id: str
    input_id: str
    reference_id: str
    split: str
    algorithm_id: str
    algorithm_config: Mapping[str, Any]
    package_version: str
    backend: str
    metrics: Mapping[str, float | None]
    status: str = "evaluated"
    reasons: Sequence[str] = ()
    artifact_sha256: str | None = None
    geometry_contract: str = "geometry-v1"
    environment: Mapping[str, Any] = dataclasses.field(default_factory=FrozenMapping)
    interface: str = INTERFACE

    def __post_init__(self) -> None:
        if not isinstance(self.protocol, EvaluationProtocol):
            raise InputTypeError(
                f"protocol must be an EvaluationProtocol, not {self.protocol!r:.80}."
            )
        self._set(
            **{name: text(name, getattr(self, name)) for name in _NAMES},
            algorithm_config=frozen_object("algorithm_config", self.algorithm_config),
            environment=frozen_object("environment", self.environment),
            metrics=_metrics(self.metrics, self.protocol),
            status=choice("status", text("status", self.status), _STATUSES),
            reasons=tuple(text("A reason", item) for item in sequence("reasons", self.reasons)),
        )
        if self.artifact_sha256 is not None:
            checksum = text("artifact_sha256", self.artifact_sha256).lower()
            self._set(artifact_sha256=hex_digest("artifact_sha256", checksum))
        if self.status == "evaluated" and self.reasons:
            raise InputError("An evaluated record has no reasons. Drop them or change the status.")
        if self.status != "evaluated" and not self.reasons:
            raise InputError(f"A record with the status {self.status!r} needs reasons. Give one.")

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of every field as JSON values, and ``protocol_fingerprint``."""
        return super().to_dict() | {
            "protocol": self.protocol.to_dict(),
            "protocol_fingerprint": self.protocol.fingerprint,
        }

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Check and take what ``to_dict`` gave. The protocol must match its fingerprint."""
        if not isinstance(document, Mapping):
            raise InputTypeError(f"A record is a JSON object, not {document!r:.80}.")
        if absent := [key for key in ("protocol", "protocol_fingerprint") if key not in document]:
            raise InputError(f"The record lacks {some(absent)}. Write it with to_json.")
        fields = dict(document, protocol=EvaluationProtocol.from_dict(document["protocol"]))
        stated, actual = fields.pop("protocol_fingerprint"), fields["protocol"].fingerprint
        if stated != actual:
            raise InputError(
                f"The record states the protocol fingerprint {stated!r:.80}, but its protocol has "
                f"{actual!r}: one of them was edited. Restore the original record."
            )
        return super().from_dict(fields)

    def _repr_html_(self) -> str:
        named = f"{self.protocol.protocol_id}, version {self.protocol.version}"
        about = {
            "status": "; ".join((self.status, *self.reasons)),
            **({"protocol": named} if self.protocol.is_named else {}),
            "signature": self.protocol.signature,
            "fingerprint": self.protocol.fingerprint,
            "input": self.input_id,
            "reference": self.reference_id,
            "split": self.split,
        }
        return notebook_html(
            facts_table(f"Record of {self.algorithm_id} on {self.subject_id}", about),
            facts_table("Metrics", self.metrics),
            facts_table("Configuration", self.algorithm_config),
        )


def _metrics(given: Any, protocol: EvaluationProtocol) -> FrozenMapping:
    metrics = frozen_object("metrics", given)
    if differing := sorted(metrics.keys() ^ set(protocol.metric_names)):
        raise InputError(
            f"metrics must have exactly the protocol's names, and differs in {some(differing)}. "
            "Give None for a metric that is undefined."
        )
    for name, value in metrics.items():
        if value is not None:
            number(f"metrics[{name!r}]", value)
    return FrozenMapping((name, metrics[name]) for name in protocol.metric_names)
