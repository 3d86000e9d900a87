"""The frozen statement of how something is evaluated."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from .canonical import FrozenMapping, no_pointer
from .document import INTERFACE, Document, frozen_object
from .errors import InputError, StoreError
from .options import distinct_names, integer, text
from .table import Table, facts_table, notebook_html

AD_HOC = "ad-hoc"
"""The ``protocol_id`` of a result that was scored without a protocol."""

_MAX_VERSION = 2**53  # the largest integer that every JSON reader keeps exactly


@dataclasses.dataclass(frozen=True, eq=False)
class EvaluationProtocol(Document):
    """How something is evaluated. It is frozen all the way down, hashable and picklable.

    ``freeze_protocol`` makes one for an evaluator of this package, with every option checked
    and written out. Built directly, it can describe any evaluator.

    Parameters
    ----------
    protocol_id : str
        Its name.
    version : int
        1 or more.
    evaluator : str
        What measures.
    metric_names : sequence of str
        What a record under it holds. Unique, and not blank.
    parameters : mapping
        Finite JSON, which is copied. NumPy values are converted.
    interface : str
        The format that it was written in.

    Examples
    --------
    >>> protocol = ps.EvaluationProtocol("depth", 1, "my-script", ["mae"], {"cap": 10})
    >>> protocol.save("depth.json")
    >>> ps.EvaluationProtocol.load("depth.json").fingerprint == protocol.fingerprint
    True
    """

    _kind: ClassVar[str] = "protocol"
    _functions: ClassVar[Sequence[Any]] = ()
    """The own metrics that it was frozen with. Its JSON has only their hashes."""
    _units: ClassVar[str | None] = None
    """Those of the result that it was taken from, for its sentence."""

    protocol_id: str
    version: int
    evaluator: str
    metric_names: Sequence[str]
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=FrozenMapping)
    interface: str = INTERFACE

    def __post_init__(self) -> None:
        self._set(
            protocol_id=text("protocol_id", self.protocol_id),
            version=integer("version", self.version, 1, _MAX_VERSION),
            evaluator=text("evaluator", self.evaluator),
            metric_names=distinct_names("metric_names", self.metric_names),
            parameters=frozen_object("parameters", self.parameters),
            interface=text("interface", self.interface),
        )

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of ``to_json()``, in hex."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @property
    def is_named(self) -> bool:
        """Whether it has a name, and does not only spell out the options of a result."""
        return self.protocol_id != AD_HOC

    @property
    def signature(self) -> str:
        """One line with all that differs from the defaults, for `from_signature`.

        Examples
        --------
        >>> ps.freeze_protocol("range", protocol_id="ours", max_range=10, align="median").signature
        'range|max_range:10|align:median'
        >>> ps.paper_protocol("unifuse").signature
        'unifuse'
        """
        from ..api.citing import signature

        return signature(self)

    @classmethod
    def from_signature(
        cls,
        signature: str,
        *,
        samples: Any = None,
        reference: Any = None,
        metrics: Sequence[Any] = (),
    ) -> "EvaluationProtocol":
        """Return the protocol of a signature, which may be pasted from under a table.

        Parameters
        ----------
        signature
            With or without its release. Only a preset's holds the protocol's name.
        samples, reference, metrics
            What its short hashes stand for. They are checked, and pinned. A reference brings its
            samples.

        Examples
        --------
        >>> ps.EvaluationProtocol.from_signature("range|max_range:10").parameters["max_range"]
        10.0
        """
        from ..api.citing import from_signature

        return from_signature(signature, samples, reference, metrics)

    def describe(self) -> str:
        """Say how it scores, in the words of a paper's section on methods.

        Examples
        --------
        >>> print(ps.freeze_protocol("class", protocol_id="ours", classes=13).describe())
        We score the 13 classes from 0 to 12 and weight pixels by solid angle. We report mIoU, ...
        """
        from ..api.citing import sentence

        return sentence(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write indented JSON to a local file that does not exist yet."""
        target = _local(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = target.open("x", encoding="ascii", newline="\n")
        except FileExistsError:
            raise StoreError(
                f"{path} exists, and a protocol is never overwritten. Choose a new name."
            ) from None
        try:
            with file:
                file.write(json.dumps(self.to_dict(), indent=2) + "\n")
        except BaseException:
            target.unlink()
            raise

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a local JSON file."""
        source = _local(path)
        if not source.is_file():
            raise InputError(f"{path} is not a file. Give the path of a saved protocol.")
        cls._check_size(source.stat().st_size, str(path))
        return cls._parse(no_pointer(source.read_bytes(), str(path)), str(path))

    def _repr_html_(self) -> str:
        return notebook_html(protocol_table(self))


def protocol_table(protocol: EvaluationProtocol) -> Table:
    """List the protocol's identity and every parameter."""
    identity = {name: getattr(protocol, name) for name in ("evaluator", "signature", "fingerprint")}
    title = f"Protocol {protocol.protocol_id}, version {protocol.version}"
    title = title if protocol.is_named else "Protocol"
    parameters = dict(sorted({"metrics": protocol.metric_names, **protocol.parameters}.items()))
    unset = [name for name, value in parameters.items() if value is None or value == ()]
    given = {name: value for name, value in parameters.items() if name not in unset}
    notes = [f"Not set: {', '.join(unset)}."] * bool(unset)
    return facts_table(title, identity | given, *notes, protocol.describe())


def _local(path: str | os.PathLike[str]) -> Path:
    if "://" in str(path):
        raise InputError(
            "This is a URL, and a protocol is saved to and loaded from a local file. "
            "For other places, use to_json and from_json."
        )
    return Path(path).expanduser()
