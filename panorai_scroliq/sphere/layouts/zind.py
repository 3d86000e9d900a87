"""ZInD's homes, each one file with the layouts of all its panoramas."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    exists,
    read_json,
    require_size,
)
from ..datasets.presets import PublicDataset
from ..datasets.trees import Tree
from .declaration import CAMERA_HEIGHT_M
from .formats import MALFORMED, of_plan
from .room import floor_of

MAX_BYTES = 100_000_000
SIMPLICITY = "room_shape_simplicity_labels.json"


def read_homes(
    dataset: PublicDataset, root: Location, split: str | None, options: StorageOptions
) -> tuple[Tree, dict[str, Floats]]:
    """Return a split's panoramas as a tree, and the corners of those that pass the filters."""
    homes = Tree.at(replace(dataset, label="{home}"), "layout", root, [".json"], options)
    geometry, files, corners = homes.kind.geometry, {}, {}
    simple = _simple(root, options) if geometry == "layout_raw" else None
    for home, file in homes.select(None, split, False, False, options)[0].items():
        require_size(file, MAX_BYTES, options)
        document = read_json(file, options)
        try:
            for view, key, pano in _panoramas(document):
                label = f"{home}_{view}"
                files[label] = replace(file, groups={"home": home, "view": view, "pano": key})
                if geometry not in pano:
                    continue
                plan = np.array(pano[geometry]["vertices"], float) * [-1, 1]  # its X is left
                camera = pano["camera_height"]
                if simple is None:
                    kept = pano["is_primary"] and pano["is_inside"] and pano.get("is_ceiling_flat")
                else:
                    kept = (home, key) in simple and _holds_camera(plan / camera)
                if kept:
                    lonlat = of_plan(f"{file} ({view})", plan, camera, pano["ceiling_height"])
                    if shapely.Polygon(floor_of(lonlat)).is_valid:
                        corners[label] = lonlat
        except InputError:
            raise
        except MALFORMED as error:
            raise InputError(
                f"{file} is not as ZInD writes it ({error!r}). Copy it again."
            ) from None
    tree = Tree(dataset, homes.kind, root, dict(sorted(files.items())), files.keys() - corners)
    return tree, corners


def _panoramas(document: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield each panorama with the name of its image, and its key."""
    for floor, rooms in document["merger"].items():
        for parts in rooms.values():
            for part, panoramas in parts.items():
                for key, panorama in panoramas.items():
                    yield f"{floor}_{part}_{key}", key, panorama


def _simple(root: Location, options: StorageOptions) -> set[tuple[str, str]]:
    """Return the home and the key of each panorama whose room is labelled as simple."""
    path = re.sub("/*(?=::|$)", f"/{SIMPLICITY}", str(root), count=1)
    if not exists(path, options):
        raise InputError(
            f"{display_path(root)} has no {SIMPLICITY}, by which LGT-Net chooses. Name the folder "
            "of the homes, and copy that file there from ZInD's repository."
        )
    require_size(path, MAX_BYTES, options)
    if not isinstance(labels := read_json(path, options), dict):
        raise InputError(f"{display_path(path)} is not as ZInD writes it. Copy it again.")
    names = (name.split("_") for name, simple in labels.items() if simple)
    return {(words[0], "_".join(words[-2:])) for words in names}


def _holds_camera(plan: Floats) -> bool:
    floor = shapely.Polygon(plan * CAMERA_HEIGHT_M)
    return bool(floor.buffer(-0.01).contains(shapely.Point(0, 0)))
