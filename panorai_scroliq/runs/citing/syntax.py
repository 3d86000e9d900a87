"""How a signature is spelled: a head, and then ``|name:value`` for each part."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args, get_origin
from urllib.parse import quote, unquote

from ... import __version__
from ...core.canonical import json_sha256
from ...core.errors import InputError

HASH_DIGITS = 8
_WORDS = {"none": None, "true": True, "false": False}
_MARKUP = re.compile(r"\\(?:string|allowbreak|texttt|par)|[\\{}`\s]")
# A title may hold colons and bars, so the words before a signature end where its head follows.
_LEAD_IN = r"[^|]*?signature.*?:\s+(?=[^\s|]*\s*(?:\||\(panorai|$))"
_FRAME = re.compile(rf"(?:{_LEAD_IN})?(.*?)(?:\(panorai-\s*scroliq\s[^|]*)?", re.I | re.S)


def versioned(signature: str) -> str:
    """Add the release, which fixes the defaults that a signature leaves out."""
    return f"{signature} (panorai-scroliq {__version__})"


def samples_hash(labels: Collection[str]) -> str:
    """Write the number of some samples, and the short hash of their labels."""
    return f"{len(labels)}@{short_hash(sorted(labels))}"


def short_hash(document: Any) -> str:
    """Write the first digits of the SHA-256 of some JSON."""
    return json_sha256(document)[:HASH_DIGITS]


def joined(head: str, parts: Mapping[str, Any]) -> str:
    """Write a signature."""
    return "|".join([spelled(head), *(f"{name}:{spelled(v)}" for name, v in parts.items())])


def spelled(value: Any) -> str:
    """Write a JSON value with every digit, and text so that it holds no separator or markup."""
    if isinstance(value, str):
        return re.sub(r"~|\.$", lambda c: f"%{ord(c[0]):X}", quote(value, safe="@#()<>*+?/"))
    if isinstance(value, Mapping):
        return ",".join(f"{spelled(key)}={spelled(item)}" for key, item in value.items())
    if isinstance(value, Sequence):
        return ",".join(map(spelled, value)) or "none"
    return str(value).lower().removesuffix(".0")


def parted(pasted: str) -> tuple[str, list[str]]:
    """Return the head and the parts, also of a line from under a table in any format."""
    found: Any = _FRAME.fullmatch(pasted)
    head, *parts = _MARKUP.sub("", found[1]).strip("\"'.").split("|")
    return unquote(head).lower(), [part for part in parts if part]


def value_of(text: str, annotation: Any, default: Any = None) -> Any:
    """Read the value of a field. Its own check follows."""
    kinds = annotation, *get_args(annotation)
    if not text:
        raise InputError("It has no value. Write it as name:value.")
    if "=" in text:
        pairs = (item.partition("=") for item in text.split(","))
        return {unquote(key): _scalar(item) for key, _, item in pairs}
    lists = [kind for kind in kinds if get_origin(kind) in (Sequence, tuple)]
    if text == "none" and (default is not None or str not in kinds):
        return [] if lists and default is not None else None
    if lists and not (int in kinds and text.isdecimal()):  # which may be a count
        read = unquote if str in get_args(lists[0]) else _scalar
        return [read(item) for item in text.split(",") if item]
    return unquote(text) if str in kinds else _scalar(text)


def _scalar(text: str) -> Any:
    if re.fullmatch(r"-?[0-9]{1,30}", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return _WORDS.get(text.lower(), unquote(text))
