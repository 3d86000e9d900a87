"""Opening and verifying what commands are given: archives, some of their runs, or stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import xarray as xr

from ..api.stores import open_store
from ..core.errors import InputError, StoreError, some
from ..core.options import repeated
from ..core.record import EvaluationRecord
from ..io.store.folder import Folder, is_store
from ..io.store.manifest import Store
from ..scroll.spec.digest import verify
from .archive.archive import Archive, is_archive, unlisted
from .compare.matching import Runs, named_runs
from .compare.protocols import label_of
from .protocols.records import UNDECLARED


@dataclass(frozen=True)
class Opened:
    """Runs by name."""

    runs: Runs
    records: Mapping[str, EvaluationRecord]
    """Of those that are archived."""
    chosen: bool
    """Whether they were named one by one."""


def open_runs(sources: Sequence[str]) -> Opened:
    """Open archives, each perhaps followed by names of its runs, or else result stores."""
    if is_archive(Folder.at(sources[0])):
        return _archived(sources)
    if twice := repeated(sources):
        raise InputError(f"{some(twice)} is given twice. Give each result once.")
    stems = [PurePosixPath(source).name.removesuffix(".zarr") for source in sources]
    names = list(sources) if repeated(stems) else stems
    return Opened(dict(zip(names, map(_open_result, sources), strict=True)), {}, True)


def _archived(sources: Sequence[str]) -> Opened:
    named: dict[str, list[str]] = {}
    finished: dict[str, dict[str, str]] = {}
    path = ""
    for given in sources:
        known = path and _matching(given, finished[path])[0] in finished[path]
        if known or not is_archive(Folder.at(given)):
            named[path] += _matching(given, finished[path])
        else:
            named.setdefault(path := given, [])
            finished[path] = Archive(path).runs()["algorithm_id"].to_dict()
    if empty := [path for path in named if not (named[path] or finished[path])]:
        raise InputError(f"{empty[0]} has no finished run. Add some, with score --archive.")
    found = [(path, name) for path in named for name in named[path] or finished[path]]
    if twice := repeated(found):
        raise InputError(f"The run {twice[0][1]!r} is given twice. Name each once.")
    alike = repeated(name for _, name in found)
    places = {f"{path}: " * (name in alike) + name: (Archive(path), name) for path, name in found}
    runs = named_runs({key: archive.open(name) for key, (archive, name) in places.items()})
    records = {key: archive.record(name) for key, (archive, name) in places.items()}
    return Opened(runs, records, any(named.values()))


def models_in(records: Mapping[str, EvaluationRecord]) -> dict[str, str]:
    """Return the model of each run that declares one."""
    return {
        name: one.algorithm_id for name, one in records.items() if one.algorithm_id != UNDECLARED
    }


def _matching(given: str, algorithms: Mapping[str, str]) -> list[str]:
    """Take a run's name, or a label or a model, which stands for every run that has it."""
    labelled = [name for name, model in algorithms.items() if given in (label_of(name), model)]
    return [given] if given in algorithms or not labelled else labelled


def _open_result(source: str) -> xr.Dataset:
    if not is_store(source) or "evaluator" not in (result := open_store(source)).attrs:
        raise InputError(
            f"{source} is no stored result. Give an archive, perhaps followed by names of its "
            "runs, or several result stores."
        )
    return result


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
            f"{path} has no manifest: it is damaged, or another program wrote it and it has no "
            "checksums to verify. The command convert copies such a store to one that has."
        )
    if store is None:
        raise StoreError(f"There is no archive or store at {path}. Check the path.")
    store.verify()
    if "content_sha256" in (attrs := store.attrs()):
        verify(store.dataset(attrs))
