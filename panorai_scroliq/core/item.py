"""The frozen result of evaluating one item."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from .canonical import FrozenMapping, thaw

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
        """Give every field as JSON values."""
        return {field.name: thaw(getattr(self, field.name)) for field in dataclasses.fields(self)}
