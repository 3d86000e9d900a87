"""Opening and verifying what commands are given: an archive, some of its runs, or stores."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import xarray as xr

from ..core.errors import InputError, StoreError, some
from ..core.options import repeated
from ..io.store.datasets import open_store
from ..io.store.folder import Folder, is_store
from ..io.store.manifest import Store
from ..scroll.spec.digest import verify
from .archive.archive import Archive, is_archive, unlisted
from .compare.matching import Runs, named_runs
from .compare.protocols import label_of
from .protocols.records import UNDECLARED


def open_runs(sources: Sequence[str]) -> tuple[Runs, bool]:
    """Open an archive, an archive and names of its runs, or result stores.

    Also tell whether the runs were chosen one by one.
    """
    first, *others = sources
    if is_archive(Folder.at(first)):
        archive = Archive(first)
        finished = archive.runs()["algorithm_id"].to_dict()
        if not (others or finished):
            raise InputError(f"{first} has no finished run. Add some, with score --archive.")
        names = [name for given in others for name in _matching(given, finished)] or list(finished)
        return named_runs([archive.open(name) for name in names]), bool(others)
    if twice := repeated(sources):
        raise InputError(f"{some(twice)} is given twice. Give each result once.")
    stems = [PurePosixPath(source).name.removesuffix(".zarr") for source in sources]
    names = list(sources) if repeated(stems) else stems
    return dict(zip(names, map(_open_result, sources), strict=True)), True


def models_in(source: Archive | str) -> dict[str, str]:
    """Return the model that each run of an archive declares. A store declares none."""
    if isinstance(source, str) and not is_archive(Folder.at(source)):
        return {}
    models = (Archive(source) if isinstance(source, str) else source).runs()["algorithm_id"]
    return models[models != UNDECLARED].to_dict()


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
