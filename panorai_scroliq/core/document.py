"""The base classes of protocols and records, and of the results of the one-item functions."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

from .canonical import Frozen, FrozenMapping, canonical_json, freeze, parse_json, thaw
from .errors import InputError, InputTypeError, ScroliqError, some

MAX_DOCUMENT_BYTES = 256 * 2**20


@dataclasses.dataclass(frozen=True, eq=False)
class Document(Frozen):
    """A frozen dataclass, compared by its canonical JSON, in which 1 is not 1.0 or true."""

    _kind: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of every field, as JSON values."""
        return {field.name: thaw(getattr(self, field.name)) for field in dataclasses.fields(self)}

    @cached_property
    def _json(self) -> str:
        return canonical_json(self.to_dict())

    def to_json(self) -> str:
        """Write canonical JSON: sorted keys, no spaces and ASCII escapes."""
        return self._json

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Check and take what ``to_dict`` gave."""
        fields = dataclasses.fields(cls)
        if not isinstance(document, Mapping):
            raise InputTypeError(f"A {cls._kind} is a JSON object, not {document!r:.80}.")
        names = [field.name for field in fields]
        if unknown := [key for key in document if key not in names]:
            raise InputError(
                f"A {cls._kind} has no field {some(unknown)}. Its fields are {', '.join(names)}."
            )
        required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
        if absent := [name for name in required if name not in document]:
            raise InputError(f"The {cls._kind} lacks {some(absent)}. Add it.")
        return cls(**document)

    @classmethod
    def from_json(cls, content: str | bytes) -> Self:
        """Check and take what ``to_json`` gave, in any layout."""
        return cls._parse(content, f"The {cls._kind}")

    @classmethod
    def _parse(cls, content: str | bytes, source: str) -> Self:
        if not isinstance(content, str | bytes):
            raise InputTypeError(f"{source} must be JSON text, not {content!r:.80}.")
        cls._check_size(len(content), source)
        document = parse_json(content, source)
        try:
            return cls.from_dict(document)
        except ScroliqError as error:
            raise InputError(f"{source} cannot be used. {error}") from None

    @classmethod
    def _check_size(cls, size: int, source: str) -> None:
        if size > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{source} has {size:,} bytes, and a {cls._kind} may have "
                f"{MAX_DOCUMENT_BYTES:,}. Check that it is the right file."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)


def frozen_object(name: str, value: Any) -> FrozenMapping:
    """Validate a mapping of finite JSON, and return an immutable copy."""
    if not isinstance(value, Mapping):
        raise InputTypeError(f"{name} must be a dict, not {value!r:.80}.")
    return freeze(value, name)


INTERFACE = "panorai-scroliq/v1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ItemResult:
    """What the results of the one-item functions share. An undefined metric is ``None``."""

    metric_names: ClassVar[tuple[str, ...]] = ()

    interface: str = INTERFACE

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Take the fields out of a mapping, as Python values, with ``None`` for NaN."""
        fields: dict[str, Any] = {}
        for name in cls.__dataclass_fields__.keys() & values.keys():
            value = values[name]
            if hasattr(value, "item"):
                value = value.item()
            fields[name] = None if isinstance(value, float) and math.isnan(value) else value
        return cls(**fields)

    @property
    def metrics(self) -> Mapping[str, float | None]:
        """The metrics by name, read-only."""
        return FrozenMapping((name, getattr(self, name)) for name in self.metric_names)

    def to_dict(self) -> dict[str, Any]:
        """Return every field as JSON values."""
        return {field.name: thaw(getattr(self, field.name)) for field in dataclasses.fields(self)}
