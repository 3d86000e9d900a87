"""OpenEXR: the only channel, or R, G and B, or the channel that ``key`` names."""

import io
import sys
import threading
from collections.abc import Collection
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


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    file = _open(content, header_only=True)
    header = file.header()
    names = [channel.name for channel in header["channels"]]
    if len(file.parts) > 1 or len(names) > _MAX_CHANNELS_IN_FILE:
        raise SampleError(
            f"has {len(file.parts)} parts and {len(names)} channels, above the limit of one part "
            f"and {_MAX_CHANNELS_IN_FILE} channels. Save the wanted channel alone."
        )
    (left, top), (right, bottom) = np.array(header["dataWindow"]).tolist()
    described = Header(
        bottom - top + 1, right - left + 1, len(_choose_channels(names, key)), np.dtype("f4")
    )
    require_room(content, 2 * described.height * described.width * len(names))  # as halves
    if not np.array_equal(header["dataWindow"], header["displayWindow"]):
        raise SampleError("is cropped: its data and display windows differ. Save the whole frame.")
    return described


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    with _diversion:
        file = _open(content, separate_channels=True)
    if not file.parts:
        raise SampleError(
            "is cut off or damaged: its pixels cannot be read. Copy or export it again."
        )
    channels = file.channels()
    planes = [channels[name].pixels for name in _choose_channels(channels, key)]
    return Picture(
        planes[0][..., None] if len(planes) == 1 else np.moveaxis(np.array(planes), 0, 2)
    )


def _open(content: bytes, **how: bool) -> Any:
    openexr = import_extra("OpenEXR", extra="exr", purpose="Reading EXR files")
    return openexr.File(io.BytesIO(content), **how)


def _choose_channels(names: Collection[str], key: str | None) -> list[str]:
    opaque = sorted(set(names) - {"A"})
    if key is not None and key in names:
        return [key]
    if key is None and opaque == ["B", "G", "R"]:
        return opaque[::-1]
    if key is None and len(opaque) == 1:
        return opaque
    raise SampleError(f"has the channels {some(names)}. Name one of them with key.")
