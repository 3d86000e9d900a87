"""Canonical JSON and its hash.

Only the standard library writes it: faster encoders spell floats and non-ASCII text differently.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from .errors import InputError, InputTypeError

MAX_NESTING = 64
UNREADABLE = "unreadable"
"""What stands for the digest of a sample that could not be read."""


def canonical_json(document: Any) -> str:
    """Write JSON with sorted keys, no spaces, ASCII escapes and no NaN."""
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def json_sha256(document: Any) -> str:
    """Hash the canonical JSON of a document."""
    return hashlib.sha256(canonical_json(document).encode()).hexdigest()


def header_bytes(header: Mapping[str, Any]) -> bytes:
    """Return the bytes with which the input of every sample's hash begins."""
    return canonical_json(header).encode() + b"\n"


class FrozenMapping(Mapping[str, Any]):
    """A read-only mapping that, unlike ``MappingProxyType``, can be hashed and pickled."""

    __slots__ = ("_items",)

    def __init__(self, items: Any = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def freeze(value: Any, name: str, depth: int = 0) -> Any:
    """Copy finite JSON into immutable containers, converting NumPy values."""
    if depth > MAX_NESTING:
        raise InputError(f"{name} is nested more than {MAX_NESTING} deep. Flatten it.")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{name} is {value}, which JSON cannot hold. Use a number or None.")
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return tuple(freeze(item, f"{name}[{i}]", depth + 1) for i, item in enumerate(value))
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return FrozenMapping(
            (str(key), freeze(item, f"{name}[{key!r}]", depth + 1)) for key, item in value.items()
        )
    raise InputTypeError(
        f"{name} is not JSON: {value!r:.80}. Use numbers, text, lists and dicts with text keys."
    )


def thaw(value: Any) -> Any:
    """Copy frozen JSON back into plain lists and dicts."""
    if isinstance(value, Mapping):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [thaw(item) for item in value]
    return value


def no_pointer(content: bytes, name: str) -> bytes:
    """Return the bytes of a file, and refuse the pointer that Git LFS leaves in its place."""
    if content.startswith(b"version https://git-lfs.github.com/spec/"):
        raise InputError(
            f"{name} is a Git LFS pointer, and not the file that it stands for. Fetch that with "
            "`git lfs pull` in its repository, or download the file itself."
        )
    return content


def parse_json(content: str | bytes, name: str) -> Any:
    """Parse a JSON document, naming it in any error."""
    try:
        return json.loads(content)
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to be read. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Mend or export it again.") from None


class Frozen:
    """The base of frozen dataclasses that normalise their fields in ``__post_init__``."""

    def _set(self, **normalised: Any) -> None:
        vars(self).update(normalised)
