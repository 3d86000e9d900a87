"""OpenEXR: the only layer, or the layer or channel that is asked for."""

import io
import math
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

import numpy as np

from ....core.errors import SampleError, import_extra, some
from ..picture import Header, Picture, require_room

NAME = "EXR"
SUFFIXES = (".exr",)
SIGNATURES = (b"v/1\x01",)

_MAX_CHANNELS_IN_FILE = 64  # all of them are decoded, wanted or not


class _Diversion:
    """Sends standard output to standard error while any thread decodes.

    OpenEXR prints its complaints on standard output, where programs expect our JSON.
    """

    def __init__(self) -> None:
        self._lock, self._threads, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._threads += 1
            if self._threads == 1:
                self._undo.enter_context(redirect_stdout(sys.stderr))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads -= 1
            if self._threads == 0:
                self._undo.close()


_diversion = _Diversion()


def describe(content: bytes, key: str | None, usual: Sequence[str] = ()) -> Header:
    """Read the header."""
    parts = _open(content, header_only=True).parts
    found = [
        (_full_name(channel.name, part, parts), part.header)
        for part in parts
        for channel in part.header["channels"]
    ]
    headers = dict(found)
    if len(found) > min(len(headers), _MAX_CHANNELS_IN_FILE):
        raise SampleError(
            f"has {len(found)} channels with {len(headers)} names, and the limit is "
            f"{_MAX_CHANNELS_IN_FILE}, each with its own name. Save the wanted layer alone."
        )
    names = _choose_channels(headers, key, usual)
    header = headers[names[0]]
    described = Header(*_size(header), len(names), np.dtype("f4"))
    require_room(content, 2 * sum(math.prod(_size(own)) for own in headers.values()))  # as halves
    if not np.array_equal(header["dataWindow"], header["displayWindow"]):
        raise SampleError("is cropped: its data and display windows differ. Save the whole frame.")
    return described


def decode(content: bytes, key: str | None, usual: Sequence[str] = ()) -> Picture:
    """Read the pixels."""
    with _diversion:
        parts = _open(content, separate_channels=True).parts
    # OpenEXR drops the parts that it cannot read.
    if len(parts) < len(_open(content, header_only=True).parts):
        raise SampleError(
            "is cut off or damaged: its pixels cannot be read. Copy or export it again."
        )
    channels = {_full_name(n, part, parts): c for part in parts for n, c in part.channels.items()}
    planes = [channels[name].pixels for name in _choose_channels(channels, key, usual)]
    return Picture(
        planes[0][..., None] if len(planes) == 1 else np.moveaxis(np.array(planes), 0, 2)
    )


def _open(content: bytes, **how: bool) -> Any:
    openexr = import_extra("OpenEXR", extra="exr", purpose="Reading EXR files")
    return openexr.File(io.BytesIO(content), **how)


def _size(header: Any) -> tuple[int, int]:
    (left, top), (right, bottom) = np.array(header["dataWindow"]).tolist()
    return bottom - top + 1, right - left + 1


def _full_name(channel: str, part: Any, parts: Sequence[Any]) -> str:
    return channel if "." in channel or len(parts) == 1 else f"{part.name()}.{channel}"


def _layers(names: Collection[str]) -> dict[str, list[str]]:
    """Group channels into colours, vectors and single planes, without alpha."""
    by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        prefix, _, last = name.rpartition(".")
        if last not in ("A", "a"):
            by_prefix[prefix][last] = name
    layers = {}
    for prefix, own in by_prefix.items():
        triples = [triple for triple in ("RGB", "XYZ", "rgb", "xyz") if own.keys() >= {*triple}]
        groups = {triple: [own.pop(last) for last in triple] for triple in triples}
        groups |= {last: [name] for last, name in own.items()}
        for last, group in groups.items():
            layers[prefix if prefix and len(groups) == 1 else f"{prefix}.{last}".lstrip(".")] = (
                group
            )
    return layers


def _choose_channels(names: Collection[str], key: str | None, usual: Sequence[str]) -> list[str]:
    """Return the channel or the layer ``key``, the only layer, or the first usual one."""
    if key is not None and key in names:
        return [key]
    layers = _layers(names)
    if key in layers or (key is None and len(layers) == 1):
        return layers[key or next(iter(layers))]
    for wanted in usual if key is None else [key]:
        # Blender puts the view layer's name first. A bare Z elsewhere is part of a vector.
        pattern = (r"(.*\.)?" if len(wanted) > 1 else "") + re.escape(wanted)
        found = [name for name in layers if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(found) == 1:
            return layers[found[0]]
        if found:
            break
    lacks = "" if key is None else f", and not just one {key!r}"
    raise SampleError(f"has the layers {some(layers or names, 12)}{lacks}. Name one with key.")
