"""Readings that name further files, such as masks, and what is stored in place of their paths."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, ClassVar

from ...core.errors import InputError
from ...core.options import Reading
from .files import display_path, is_url, split_url

OTHER_FILES = "<files>"
"""What a protocol holds in place of the path of masks, since their content decides."""
BESIDE = ".../"
"""How a stored path begins whose folders are left out. It is looked for beside the samples."""


@dataclass(frozen=True, kw_only=True)
class ReadingWithPaths(Reading):
    """A run keeps enough of each path to find its files again. A protocol keeps none of it."""

    path_fields: ClassVar[tuple[str, ...]] = ()

    @property
    def paths(self) -> dict[str, str]:
        """The fields that name other files, and no key of the samples' own."""
        given = {name: getattr(self, name) for name in self.path_fields}
        return {name: path for name, path in given.items() if path and _is_path(path)}

    def to_dict(self) -> dict[str, Any]:
        """Write the fields with no absolute path and no URL."""
        return super().to_dict() | {
            name: _path_for_storage(path) for name, path in self.paths.items()
        }

    def pinned(self) -> dict[str, Any]:
        """Say that other files are read, and not where they lie."""
        return super().pinned() | dict.fromkeys(self.paths, OTHER_FILES)


def locate(name: str, stored: Any, samples: str) -> Any:
    """Turn what was stored of a path back into one. Any other value of a reading stays as it is."""
    if stored == OTHER_FILES:
        raise InputError(
            f"The protocol reads the reference with {name} files, and holds no path. Give theirs "
            f"(--reference-{name})."
        )
    if (
        isinstance(stored, str)
        and stored.startswith("./")
        and "*" not in stored
        and not os.path.lexists(stored)
    ):
        beside = locate(name, BESIDE + posixpath.basename(stored), samples)  # from another folder
        return beside if os.path.lexists(beside) else stored
    if not (isinstance(stored, str) and stored.startswith(BESIDE)):
        return stored
    path, query, outer = split_url(samples)
    parent = posixpath.dirname(path.rstrip("/"))
    return posixpath.join(parent, stored.removeprefix(BESIDE)) + query + outer


def _is_path(given: str) -> bool:
    """Tell a path from a key, which in HDF5 may hold slashes too."""
    return given.startswith(("/", "~", "./", "../", BESIDE)) or is_url(given) or "*" in given


def as_path(given: str) -> str:
    """Spell a path so that it cannot be taken for a key."""
    return given if _is_path(given) else f"./{given}"


def _path_for_storage(path: str) -> str:
    """Keep a path below the working folder as it was typed, and of any other the last name."""
    parts = PurePosixPath(display_path(path)).parts
    if path.startswith(BESIDE) or not (
        path.startswith(("/", "~")) or is_url(path) or ".." in parts
    ):
        return path if path.startswith(BESIDE) else as_path("/".join(parts))
    globbed = [i for i, part in enumerate(parts) if set(part) & set("*?[")]
    return BESIDE + "/".join(parts[max(globbed[0] - 1, 1) if globbed else -1 :])
