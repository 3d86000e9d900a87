"""What VC3D notes of the scan, in a mesh's ``meta.json`` and in a file of point collections."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.errors import InputError
from ...core.options import integer, number, text
from ...scroll.spec.headers import SCAN_KEYS, require_one_scan
from ..surface import MAX_LEVEL, VOXEL_UM

LEVEL_KEY = "vc_open_data_source_coordinate_level"
_SPACE = SCAN_KEYS[1]


def read_stamp(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the stamp of a JSON object, which may be empty. The level is no part of the scan."""
    given = {key: value for key, value in document.items() if value not in (None, "")}
    stamp = {key: text(f"{name}: {key}", given[key]) for key in SCAN_KEYS if key in given}
    stamp = {key: re.sub(r"@L\d+$", "", value).rstrip("/") for key, value in stamp.items()}
    levels = {int(level) for level in re.findall(r"@L(\d{1,2})$", given.get(_SPACE, ""))}
    levels |= {integer(f"{name}: {LEVEL_KEY}", given[LEVEL_KEY])} if LEVEL_KEY in given else set()
    if len(levels) > 1:
        raise InputError(f"{name} is stamped with the levels {sorted(levels)}. Mend its stamp.")
    numbers: dict[str, Any] = {}
    if levels:
        numbers[LEVEL_KEY] = integer(f"{name}: {LEVEL_KEY}", levels.pop(), 0, MAX_LEVEL)
    if given.get(VOXEL_UM):
        numbers[VOXEL_UM] = number(f"{name}: {VOXEL_UM}", given[VOXEL_UM], 0)
    return stamp | numbers


def level_of(
    stamp: Mapping[str, Any], declared: int | None, name: str, otherwise: int | None = None
) -> int:
    """Return the pyramid level of a file's coordinates."""
    level = stamp.get(LEVEL_KEY, otherwise if declared is None else declared)
    if level is None:
        raise InputError(
            f"{name} has no stamp that gives its pyramid level. Give the level (--level, or "
            "--inputs-level for a fit's inputs), where 0 is base resolution."
        )
    if declared not in (None, level):
        raise InputError(
            f"{name} is stamped with level {level}, and level {declared} was declared. Leave the "
            "level out, or mend the stamp."
        )
    return level


def common_stamp(stamps: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """Merge the stamps of named files, and refuse those of different scans."""
    merged: dict[str, Any] = {}
    first = ""
    for name, stamp in stamps:
        require_one_scan({first: merged, name: stamp})
        first = first or (name if stamp.keys() & SCAN_KEYS else "")
        merged = {key: value for key, value in stamp.items() if key != LEVEL_KEY} | merged
    return merged
