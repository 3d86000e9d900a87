"""The attrs of results, in a form that netCDF can hold: it has no None, booleans or objects."""

import json
from collections.abc import Mapping
from typing import Any

from .canonical import canonical_json, parse_json, thaw

JSON_ATTRS = "json_attrs"


class PortableAttrs(dict[Any, Any]):
    """Text and numbers as they are, and the rest as JSON in one attr, which a lookup sees into."""

    @classmethod
    def of(cls, attrs: Mapping[Any, Any]) -> "PortableAttrs":
        """Pack what only JSON can hold."""
        attrs = plain_attrs(attrs)
        packed = {name: thaw(value) for name, value in attrs.items() if _needs_json(value)}
        kept = {name: value for name, value in attrs.items() if name not in packed}
        return cls(kept | {JSON_ATTRS: canonical_json(packed)})

    def _packed(self) -> dict[str, Any]:
        return json.loads(super().get(JSON_ATTRS, "{}"))

    def __missing__(self, name: Any) -> Any:
        return self._packed()[name]

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or name in self._packed()

    def get(self, name: Any, default: Any = None) -> Any:
        """Return an attr, packed or not."""
        return self[name] if name in self else default  # noqa: SIM401


def _needs_json(value: Any) -> bool:
    if isinstance(value, list | tuple):  # a list of one number would come back as that number
        return len(value) < 2 or any(type(item) not in (int, float) for item in value)
    too_wide = type(value) is int and abs(value) >= 2**31
    return value is None or too_wide or isinstance(value, bool | Mapping)


def plain_attrs(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return every attr as a Python value, also after a round trip through netCDF."""
    plain = {name: v.tolist() if hasattr(v, "tolist") else v for name, v in attrs.items()}
    return parse_json(plain.pop(JSON_ATTRS, "{}"), f"The attr {JSON_ATTRS}") | plain
