"""Readings that name further files, such as masks, and what is stored in place of their paths."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path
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
        return super().to_dict() | {name: _shareable(path) for name, path in self.paths.items()}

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
    if not (isinstance(stored, str) and stored.startswith(BESIDE)):
        return stored
    path, query, outer = split_url(samples)
    parent = posixpath.dirname(path.rstrip("/"))
    return posixpath.join(parent, stored.removeprefix(BESIDE)) + query + outer


def _is_path(given: str) -> bool:
    """Tell a path from a key, which in HDF5 may hold slashes too."""
    looks_so = given.startswith(("/", "~", "./", BESIDE)) or is_url(given) or "*" in given
    return looks_so or os.path.lexists(given)


def _shareable(path: str) -> str:
    """Spell a path from the working folder or, if it lies elsewhere, by its last name alone."""
    if path.startswith(BESIDE):
        return path
    whole = Path(os.path.abspath(Path(display_path(path)).expanduser()))  # noqa: PTH100
    if not is_url(path) and whole.is_relative_to(Path.cwd()):
        return f"./{whole.relative_to(Path.cwd()).as_posix()}"
    globbed = [i for i, part in enumerate(whole.parts) if set(part) & set("*?[")]
    return BESIDE + "/".join(whole.parts[max(globbed[0] - 1, 1) if globbed else -1 :])
