"""What the models of a command are called."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import xarray as xr

from ..core.errors import InputError, some
from ..core.options import repeated
from ..io.paths.files import display_path

_SUFFIX = re.compile(r"(?i)\.([a-z]{2,}\d?|h5)$|^/$")  # and no version, as in net.v1.5


def model_names(
    paths: Sequence[str], given: Sequence[str] | None, reference: xr.Dataset
) -> list[str | None]:
    """Name each prediction as given, or after its path, whose rest stays out of the record."""
    if given and len(given) != len(paths):
        raise InputError(
            f"--model has {some(given)}, and --prediction {len(paths)} path(s). Give one name for "
            "each, in quotes if it has a space."
        )
    parts = [_parts(path, reference) for path in paths]
    names = given or _differing([list(map(_stem, own)) for own in parts])
    if not given and repeated(names):  # such as epoch.best and epoch.last
        names = _differing(parts)
    if len(names) > 1 and (repeated(names) or not all(names)):
        raise InputError(
            f"The predictions {some(map(display_path, paths))} would be called {some(names)}. Give "
            "each path once, and its own name (--model)."
        )
    return [name or None for name in names]


def _parts(path: str, reference: xr.Dataset) -> list[str]:
    """Return the parts of a path that may name a model."""
    parts = PurePosixPath(display_path(path).replace("\\", "/")).parts
    names = [part for part in parts if not set(part) & set("*?[")]
    if "dataset" in reference.coords:  # as in net/3d60
        dataset = str(reference["dataset"].values).split("-")[0]
        names = [name for name in names if _stem(name).lower().split("-")[0] != dataset]
    return [name for name in names if _stem(name).strip(" .")]


def _stem(part: str) -> str:
    return _SUFFIX.sub("", part)


def _differing(paths: Sequence[Sequence[str]]) -> list[str]:
    """Join the parts in which paths of one tree differ. Of any others, take their shortest ends."""
    if len({len(parts) for parts in paths}) == 1:
        differing = [column for column in zip(*paths, strict=True) if len(set(column)) > 1]
        if 0 < len(differing) <= 2 or 0 < len(differing) < len(paths[0]):
            return ["/".join(parts) for parts in zip(*differing, strict=True)]
    for count in range(1, max(map(len, paths), default=0) + 1):
        if not repeated(names := ["/".join(parts[-count:]) for parts in paths]):
            return names
    return ["/".join(parts[-1:]) for parts in paths]
