"""Opening and verifying what commands are given: archives, some of their runs, or stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ..core.errors import InputError, StoreError, some
from ..core.options import repeated
from ..io.paths.files import display_path
from ..io.store.datasets import open_dataset
from ..io.store.folder import Folder, is_store
from ..io.store.manifest import Store
from ..registry import KNOWN
from ..runs.archive.layout import is_archive
from ..runs.run import Run, Runs, as_run
from ..runs.stacks import named_runs
from ..scroll.spec.digest import verify
from .archive import Archive, Listings, listings, open_to_compare, runs_named, unlisted


@dataclass(frozen=True)
class StoredRuns:
    """The runs that a command was given."""

    runs: Runs
    chosen: bool
    """Whether they were named one by one, and not as whole archives."""


def open_runs(sources: Sequence[str]) -> StoredRuns:
    """Open archives, each perhaps followed by names of its runs, or else result stores."""
    if not sources:
        raise InputError("There are no runs. Give an archive or result stores, before any flag.")
    if is_archive(Folder.at(sources[0])):
        return _open_archives(sources)
    runs = [replace(_open_result(path), name=name) for path, name in _short_names(sources).items()]
    return StoredRuns(named_runs({run.name: run for run in runs}, KNOWN), True)


def _open_archives(sources: Sequence[str]) -> StoredRuns:
    chosen: dict[str, list[str]] = {}
    listed: dict[str, Listings] = {}
    path = ""
    for given in sources:
        named = runs_named(given, listed[path]) if path else []
        if named or (path and not is_archive(Folder.at(given))):
            chosen[path] += named or [given]  # which the archive refuses, with the names it has
        else:
            path = given
            chosen.setdefault(path, [])
            listed[path] = listings(Archive(path))
    if empty := [path for path in chosen if not (chosen[path] or listed[path])]:
        raise InputError(
            f"{display_path(empty[0])} has no finished run that is not withdrawn. Add some, with "
            "score --archive."
        )
    places = [(path, name) for path in chosen for name in chosen[path] or listed[path]]
    if twice := repeated(places):
        raise InputError(f"The run {twice[0][1]!r} is given twice. Name each once.")
    in_several, runs = repeated(name for _, name in places), {}
    for path, name in places:
        shown = f"{_short_names(list(chosen))[path]}: {name}" if name in in_several else name
        runs[shown] = replace(open_to_compare(Archive(path), name, listed[path]), name=shown)
    return StoredRuns(named_runs(runs, KNOWN), any(chosen.values()))


def _short_names(paths: Sequence[str]) -> dict[str, str]:
    """Name each path by as few of its last parts as tell it from the others."""
    parts = [PurePosixPath(display_path(path).removesuffix(".zarr")).parts for path in paths]
    for count in range(1, max(map(len, parts)) + 1):
        if not repeated(names := ["/".join(own[-count:]).lstrip("/") for own in parts]):
            return dict(zip(paths, names, strict=True))
    raise InputError(f"{some(repeated(names))} is given twice. Give each once.")


def _open_result(source: str) -> Run:
    if not is_store(source) or "evaluator" not in (result := open_dataset(source)).attrs:
        raise InputError(
            f"{display_path(source)} is no stored result. Give an archive, perhaps followed by "
            "names of its runs, or several result stores."
        )
    return as_run(result, KNOWN)


def verify_all(path: str) -> dict[str, list[str]]:
    """Read every chunk of an archive, a run or a store, and name what is in each state."""
    if not is_archive(Folder.at(path)):
        _verify_store(path)
        return {"whole": [path], "unfinished": [], "unlisted": []}
    archive = Archive(path)
    return {
        "whole": archive.verify(),
        "unfinished": archive.unfinished(),
        "unlisted": unlisted(archive),
    }


def _verify_store(path: str) -> None:
    store = Store.find(Folder.at(path))
    if store is None and is_store(path):
        raise StoreError(
            f"{display_path(path)} has no manifest: it is damaged, or another program wrote it and "
            "it has no checksums to verify. The command convert copies such a store to one that "
            "has."
        )
    if store is None:
        raise StoreError(f"There is no archive or store at {display_path(path)}. Check the path.")
    store.verify()
    if "content_sha256" in (attrs := store.attrs()):
        verify(store.dataset(attrs))
