"""The cameras of COLMAP's binary models, and of nerfstudio's and OpenSfM's JSON."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    read_bytes,
    read_json,
    require_size,
)
from ...io.paths.listing import File
from ...io.tables.csv import MAX_CSV_BYTES
from ...io.tables.table import Faults, InputTable
from ...io.tables.text import MAX_TEXT_BYTES
from ..vectors.files import picture_label
from .dataset import RECONSTRUCTION
from .declaration import PoseFormat
from .text_formats import COLMAP_COLUMNS, MATRIX_COLUMNS

_COUNT, _IMAGE = struct.Struct("<Q"), struct.Struct("<4x7d4x")
_POINT_BYTES = 24
_IMAGES_FOLDER = re.compile(r"^(?:(?:.*?/)??images(?:_\d+)?/|(?:\./)+)")


@dataclass(frozen=True)
class _Cameras(InputTable):
    """A row of numbers for each image. The last column is the image's name."""

    source: str
    names: Sequence[str]
    values: Floats
    images: list[str]

    @classmethod
    def of(cls, source: Location, columns: Sequence[str], rows: Any, images: Any) -> "_Cameras":
        values = np.reshape(rows, (-1, len(columns)))
        return cls(File.at(source).path, (*columns, "name"), values, list(images))

    def where(self, row: int, name: str | None = None) -> str:
        return f"{self.source}, image {row + 1} ({self.images[row]!r:.80})"

    def cells(self, name: str) -> list[str]:
        return self.images

    def _parse(self, names: Sequence[str]) -> tuple[Floats, Faults]:
        values = self.values[:, [self.names.index(name) for name in names]]
        return values, {
            row: f"{self.where(row)} has no whole pose of finite numbers. Mend or delete it."
            for row in np.flatnonzero(~np.isfinite(values).all(1)).tolist()
        }


def colmap_cameras(source: Location, options: StorageOptions) -> InputTable:
    """Read ``images.bin``, and step over each image's points."""
    require_size(source, MAX_TEXT_BYTES, options)
    content, rows, names, at = read_bytes(source, options), [], [], _COUNT.size
    with suppress(struct.error, ValueError, OverflowError):
        for _ in range(*_COUNT.unpack_from(content)):
            rows.append(_IMAGE.unpack_from(content, at))
            end = content.index(0, at + _IMAGE.size)
            names.append(content[at + _IMAGE.size : end].decode(errors="replace"))
            at = end + 1 + _COUNT.size + _POINT_BYTES * _COUNT.unpack_from(content, end + 1)[0]
        if at == len(content):
            return _Cameras.of(source, COLMAP_COLUMNS[1:8], rows, names)
    raise InputError(
        f"{display_path(source)} is cut off, or is not the images.bin of a COLMAP model. Name "
        "that file or its folder, or copy it again."
    )


def json_cameras(
    source: Location, declared: PoseFormat | None, options: StorageOptions
) -> tuple[InputTable, PoseFormat]:
    """Read nerfstudio's ``transforms.json`` or exported cameras, or OpenSfM's reconstructions."""
    require_size(source, MAX_CSV_BYTES, options)
    document = read_json(source, options)
    entries = document if isinstance(document, list) else [document]
    if declared != "nerfstudio" and _all_have(entries, "shots", dict):
        return _opensfm(source, entries), "opensfm"
    header = document if isinstance(document, dict) else {"frames": document}
    if declared != "opensfm" and _all_have(header.get("frames"), "file_path", str):
        return _nerfstudio(source, header), "nerfstudio"
    raise InputError(
        f"{display_path(source)} is not {f'in the format {declared}' if declared else 'known'}: "
        "nerfstudio's has 'frames', each with a 'file_path', and OpenSfM's has 'shots'. Name a "
        "transforms.json or a reconstruction.json, or save the poses as CSV or npz."
    )


def image_label(path: str) -> str:
    """Label a ``file_path`` as COLMAP and OpenSfM would: from the folder of images."""
    return _IMAGES_FOLDER.sub("", picture_label(path))


def _all_have(entries: Any, key: str, kind: type) -> bool:
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and isinstance(entry.get(key), kind) for entry in entries
    )


def _numbers(given: Any, *shape: int) -> Floats:
    """Return an array of a shape, which is NaN if anything else was given."""
    with suppress(TypeError, ValueError, OverflowError):
        return np.array(given, float).reshape(shape)
    return np.full(shape, np.nan)


def _matrix(given: Any) -> Floats:
    has_three_rows = isinstance(given, list) and len(given) == 3
    return _numbers([*given, [0, 0, 0, 1]] if has_three_rows else given, 4, 4)


def _nerfstudio(source: Location, header: dict[str, Any]) -> InputTable:
    """Give the cameras in the world that they had before nerfstudio turned and scaled it."""
    applied = _matrix(header.get("applied_transform", np.eye(4)))
    scale = _numbers(header.get("applied_scale", 1))
    if not (np.isfinite(applied).all() and np.linalg.det(applied) > 0 and 0 < scale < np.inf):
        raise InputError(
            f"{display_path(source)} has an applied_transform or an applied_scale that cannot be "
            "undone. Give a rigid 3x4 matrix and a positive number, or delete them."
        )
    frames = header["frames"]
    given = [_matrix(frame.get("transform_matrix", frame.get("transform"))) for frame in frames]
    matrices = np.reshape(given, (-1, 4, 4))
    matrices[:, :3, 3] /= scale
    with np.errstate(all="ignore"):
        matrices = np.linalg.inv(applied) @ matrices
    return _Cameras.of(source, MATRIX_COLUMNS, matrices, (frame["file_path"] for frame in frames))


def _opensfm(source: Location, reconstructions: list[dict[str, Any]]) -> InputTable:
    """Give each shot's own pose, in which that of its rig is already included."""
    rows: dict[str, Any] = {}
    for number, reconstruction in enumerate(reconstructions):
        for name, shot in reconstruction["shots"].items():
            pose = shot if isinstance(shot, dict) else {}
            parts = (_numbers(pose.get(key), 3) for key in ("rotation", "translation"))
            rows.setdefault(name, np.r_[*parts, number])  # the largest reconstruction is first
    values = np.reshape(list(rows.values()), (-1, 7))
    finite, quaternions = np.isfinite(values).all(1), np.full((len(values), 4), np.nan)
    quaternions[finite] = Rotation.from_rotvec(values[finite, :3]).as_quat(scalar_first=True)
    columns = (*COLMAP_COLUMNS[1:8], RECONSTRUCTION)
    return _Cameras.of(source, columns, np.c_[quaternions, values[:, 3:]], rows)
