"""Taking the paths, the user and the host of an author's machine out of files that are shared."""

import getpass
import json
import platform
import re
from contextlib import suppress
from functools import cache
from typing import Any

from ...core.canonical import parse_json
from ...io.paths.files import suffix_of, without_secrets

_WORD = r"""[^\s"'/\\,;:=|<>()\[\]{}]+"""
_NAME = rf"{_WORD}(?: (?!-){_WORD})*"
_ROOT = rf"(?:file://[\w.-]*/|[\w.-]+@[\w.-]+:/?|(?:~[\w.-]*)?/|[A-Za-z]:[/\\]+|\\\\+{_WORD}\\+)"
# All of an absolute path but its last part. The last part of a home folder is a user.
_FOLDERS = re.compile(
    rf"""(?<![^\s"'=:,;(\[]){_ROOT}"""
    rf"(?:(?:home|Users)[/\\]+{_WORD}[/\\]*(?![^\n\"',;])|(?:{_NAME}[/\\]+)+(?={_WORD}))"
)
_WHO = r"(?:\w+_)?(?:user|user_?name|host|host_?name)"
_SETTING = re.compile(rf"""(?im)^([ \t]*{_WHO}[ \t]*[:=][ \t]*["']?)(?!true|false)[a-z][\w.@-]*""")
_REMARK = re.compile(rb"(?m)^(?:#|mtllib|comment|obj_info).*")
REMOVED = "removed"


@cache
def _own_names() -> re.Pattern[str]:
    names = {platform.node(), platform.node().partition(".")[0]}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    # A shorter name would as often be some other word.
    words = [re.escape(name) for name in sorted(names, reverse=True) if len(name) > 2]
    return re.compile(rf"(?<![\w-])(?:{'|'.join(words) or '(?!)'})(?![\w-]|\s*=|:\s)")


def names_a_machine(text: str) -> bool:
    """Tell whether some text has an absolute path."""
    return bool(_FOLDERS.search(text))


def _of_text(text: str) -> str:
    text = _SETTING.sub(rf"\1{REMOVED}", _FOLDERS.sub("", without_secrets(text)))
    return _own_names().sub(REMOVED, text)


def _of_bytes(content: bytes) -> bytes:
    return _of_text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _of_json(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {_FOLDERS.sub("", name): _of_json(own, name) for name, own in value.items()}
    if isinstance(value, list):
        return [_of_json(own, key) for own in value]
    if not isinstance(value, str) or key.startswith("vc_open_data_"):  # which the spec has too
        return value
    return REMOVED if value and re.fullmatch(_WHO, key.lower()) else _of_text(value)


def anonymous(content: bytes, name: str) -> bytes:
    """Return a file with each absolute path cut to its last part. Most stay as they are."""
    suffix = suffix_of(name)
    if suffix == ".tif":
        return content
    if suffix == ".json":
        document = parse_json(content, name)
        changed = json.dumps(_of_json(document))
        return content if changed == json.dumps(document) else changed.encode()
    if suffix in (".obj", ".ply"):
        head, *rest = content.partition(b"end_header")
        return b"".join([_REMARK.sub(lambda line: _of_bytes(line[0]), head), *rest])
    return _of_bytes(content)
