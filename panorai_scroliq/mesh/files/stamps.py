"""VC3D's stamp: the scan and level that it notes in ``meta.json`` and in point collections.

Specs hold a stamp too, and are validated without the heavy libraries, so this module imports none.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.errors import InputError
from ...core.options import integer, number, text

Stamp = Mapping[str, Any]

SOURCE_KEY = "vc_open_data_source_path"
SPACE_KEY = "vc_open_data_coordinate_space"
SCAN_KEYS = (SOURCE_KEY, SPACE_KEY)
"""The keys that name the scan."""
LEVEL_KEY = "vc_open_data_source_coordinate_level"
VOXEL_UM = "vc_open_data_source_original_resolution"
"""The key that has the size of a base-resolution voxel, in microns."""
MAX_LEVEL = 10


def read_stamp(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the stamp of a JSON object, which may be empty.

    A suffix such as ``@L2`` is cut from the scan's name, since all levels show the same scan.
    """
    given = {key: value for key, value in document.items() if value not in (None, "")}
    stamp: dict[str, Any] = {
        key: re.sub(r"@L\d+$", "", text(f"{name}: {key}", given[key])).rstrip("/")
        for key in SCAN_KEYS
        if key in given
    }
    levels = {int(level) for level in re.findall(r"@L(\d{1,2})$", given.get(SPACE_KEY, ""))}
    if LEVEL_KEY in given:
        levels.add(integer(f"{name}: {LEVEL_KEY}", given[LEVEL_KEY]))
    if len(levels) > 1:
        raise InputError(f"{name} is stamped with the levels {sorted(levels)}. Mend its stamp.")
    if levels:
        stamp[LEVEL_KEY] = integer(f"{name}: {LEVEL_KEY}", levels.pop(), 0, MAX_LEVEL)
    if given.get(VOXEL_UM):
        stamp[VOXEL_UM] = number(f"{name}: {VOXEL_UM}", given[VOXEL_UM], 0)
    return stamp


def level_of(stamp: Stamp, declared: int | None, name: str) -> int:
    """Return the pyramid level of a file's coordinates: the stamped one, or the declared one."""
    level = stamp.get(LEVEL_KEY, declared)
    if level is None:
        raise InputError(
            f"{name} has no stamp that gives its pyramid level. Give the level (--level, or "
            "--inputs-level for a fit's inputs, or level= in Python), where 0 is base resolution."
        )
    if declared not in (None, level):
        raise InputError(
            f"{name} is stamped with level {level}, and level {declared} was declared. Leave the "
            "level out, or mend the stamp."
        )
    return level


def require_one_scan(stamps: Mapping[str, Stamp]) -> None:
    """Refuse inputs, given by name, that VC3D stamped with different scans."""
    for key in SCAN_KEYS:
        scans = {stamp[key]: name for name, stamp in stamps.items() if key in stamp}
        if len(scans) > 1:
            found = " and ".join(f"{scan!r} for {name}" for scan, name in scans.items())
            raise InputError(
                f"The stamps name different scans: {key} is {found}. Use files of one scan."
            )


def common_stamp(stamps: Iterable[tuple[str, Stamp]]) -> dict[str, Any]:
    """Merge the stamps of named files without their levels, and refuse those of different scans."""
    merged: dict[str, Any] = {}
    first_stamped = ""
    for name, stamp in stamps:
        require_one_scan({first_stamped: merged, name: stamp})
        if not first_stamped and stamp.keys() & SCAN_KEYS:
            first_stamped = name
        merged = {key: value for key, value in stamp.items() if key != LEVEL_KEY} | merged
    return merged
