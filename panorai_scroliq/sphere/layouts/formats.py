"""One room's file: HorizonNet's pixels, or the floor plan that DuLa-Net and LGT-Net write."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.ambiguity import AmbiguousError
from ...io.paths.files import StorageOptions, read_json, require_size, suffix_of
from ...io.paths.listing import File
from ...io.tables.table import TextTable
from ...io.tables.text import numeric_rows, read_lines
from .declaration import MAX_CORNERS

MAX_BYTES = 1_000_000
MALFORMED = LookupError, TypeError, ValueError, OverflowError, AttributeError
"""What comes of indexing JSON that has another structure."""


def read_corners(file: File, shape: tuple[int, int] | None, options: StorageOptions) -> Floats:
    """Return degrees over (corner, ceiling and floor, longitude and latitude)."""
    if file.path.endswith("zind_data.json"):
        raise InputError(
            f"{file} is a home of ZInD, with several layouts for each panorama. Name the dataset "
            "(--dataset): zind for those that HorizonNet scores, or zind-lgtnet for LGT-Net's."
        )
    require_size(file, MAX_BYTES, options)
    if suffix_of(file) != ".json":
        size, lines, names = _size(file, shape), read_lines(file, options), ("column", "row")
        table = TextTable.from_rows(file, names, *numeric_rows(file, lines))
        if any(";" in line for line in lines):
            table = replace(table, separator=";")
        return _of_pixels(file, table.coordinates(*names, largest=size.max()), size)
    document = read_json(file, options)
    try:
        if "uv" in document or "layoutPoints" not in document:
            uv = np.array(document["uv"], float).reshape(len(document["uv"]), 2)
        else:
            return _of_layout_points(file, document)
    except InputError:
        raise
    except MALFORMED:
        raise InputError(
            f'{file} has neither "uv" of pairs, as HorizonNet writes, nor "layoutPoints" with '
            '"xyz", "cameraHeight" and "layoutHeight", as LGT-Net does. Save it as one of those.'
        ) from None
    size = _size(file, shape)
    return _of_pixels(file, uv * size, size)


def of_plan(name: object, plan: Floats, camera: float, ceiling: float) -> Floats:
    """Return the degrees of corners to the right and ahead, given two heights above the floor."""
    if not 0 < camera < ceiling < np.inf:
        raise InputError(
            f"{name} has its camera at {camera:g} and its ceiling at {ceiling:g}. Give both "
            "heights from the floor, with the camera below the ceiling."
        )
    lat = np.arctan2([ceiling - camera, -camera], np.hypot(*plan.T)[:, None])
    lon = np.where(np.isfinite(plan).all(axis=1), np.arctan2(*plan.T), np.nan)
    # Rounded, since digests must not depend on the last bit of a machine's arctangent.
    return _ring(name, np.degrees(np.c_[lon.repeat(2), lat.ravel()]).round(6))


def _of_layout_points(file: File, document: Any) -> Floats:
    # Y says nothing: it is 0 in DuLa-Net, and the camera's height in LGT-Net.
    points = [point["xyz"] for point in document["layoutPoints"]["points"]]
    plan = np.array(points, float).reshape(len(points), 3)[:, ::2] * [1, -1]
    if walls := document.get("layoutWalls", {}).get("walls"):
        order = [int(wall["pointsIdx"][0]) for wall in walls]
        if sorted(order) != list(range(len(plan))):
            raise InputError(f"{file} does not start one wall at each point. Mend layoutWalls.")
        plan = plan[order]
    return of_plan(file, plan, float(document["cameraHeight"]), float(document["layoutHeight"]))


def _size(file: File, shape: tuple[int, int] | None) -> Floats:
    if shape is None:
        raise AmbiguousError(
            f"{file} does not store its panorama's size. Give shape (--shape H W, or beside a "
            "protocol --reference-shape H W)."
        )
    return np.array(shape[::-1])


def _of_pixels(file: File, pixels: Floats, size: Floats) -> Floats:
    pixels = _ring(file, pixels)
    if not ((pixels >= -1) & (pixels <= size)).all():
        raise InputError(
            f"{file} has a corner outside ({size[1]}, {size[0]}). Check shape, which is (H, W)."
        )
    if (abs((np.diff(pixels[..., 0]) / size[0] + 0.5) % 1 - 0.5) > 0.02).any():
        raise InputError(f"{file} has a ceiling and a floor corner in other columns. Pair them.")
    return (pixels + 0.5) / size * [360, -180] + [-180, 90]


def _ring(name: object, points: Floats) -> Floats:
    """Pair each ceiling corner with the floor corner that follows it."""
    if len(points) > 2 and np.array_equal(points[:2], points[-2:]):  # a ring that is closed
        points = points[:-2]
    if len(points) % 2 or not 6 <= len(points) <= 2 * MAX_CORNERS:
        raise InputError(
            f"{name} has {len(points):,} points on ceiling and floor. Give one on both for each "
            f"of 3 to {MAX_CORNERS:,} walls."
        )
    if not np.isfinite(points).all():
        raise InputError(f"{name} has a corner that is no finite number. Mend or export it again.")
    return points.reshape(-1, 2, 2)
