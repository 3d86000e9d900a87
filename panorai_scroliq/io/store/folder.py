"""The files of a store, on a disk or behind a URL. It loads neither xarray nor dask."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from ...core.canonical import no_pointer
from ...core.errors import InputError, ScroliqError, StoreError
from ..paths.files import (
    Location,
    StorageOptions,
    describe_error,
    display_path,
    file_size,
    filesystem,
    is_url,
    join_path,
    split_url,
    write_new,
    zip_as_folder,
)

METADATA = "zarr.json"
MANIFEST_GROUP = "_manifest"
MANIFEST = f"{MANIFEST_GROUP}/{METADATA}"

_Result = TypeVar("_Result")


class DamageError(StoreError):
    """The storage answers, and what it holds cannot be used."""


@dataclass(frozen=True)
class Folder:
    """A place that holds files by key. An absent file is None; an outage is a StoreError."""

    location: str
    storage_options: StorageOptions = field(default=None, repr=False)
    root: str = field(default="", repr=False, compare=False)
    """The store that this folder lies in, unless it is the store itself."""

    @classmethod
    def at(cls, path: Location, storage_options: StorageOptions = None) -> Self:
        """Name a place so that a worker with another working folder finds it too."""
        if not isinstance(path, str | os.PathLike) or path == "":
            raise InputError(
                f"The place of a store is a path or a URL, not {path!r:.80}. Give one."
            )
        location = str(zip_as_folder(str(path).removeprefix("file://"), storage_options))
        if is_url(location):
            return cls(location.rstrip("/"), storage_options and dict(storage_options))
        return cls(Path(location).expanduser().absolute().as_posix())

    def __str__(self) -> str:
        return display_path(self.location) if is_url(self.location) else self.location

    def __truediv__(self, name: str) -> Self:
        return replace(
            self, location=join_path(self.location, name), root=self.root or self.location
        )

    @property
    def absent(self) -> tuple[type[Exception], ...]:
        """The errors that say that there is no such file."""
        errors = FileNotFoundError, NotADirectoryError, IsADirectoryError
        # Before 2026, fsspec raises KeyError for a zip file's member.
        return (*errors, KeyError) if self.location.startswith("zip://") else errors

    @property
    def _is_s3(self) -> bool:
        return self.location.startswith("s3://")

    def _filesystem(self, key: str = "") -> tuple[Any, str]:
        # s3fs would first ask for each file's size, to read a large one in parts. Ours are small.
        options = {"max_concurrency": 1} if self._is_s3 else {}
        location = join_path(self.location, key) if key else self.location
        return filesystem(location, {**options, **(self.storage_options or {})})

    @contextmanager
    def _store_errors(self, action: str, key: str = "") -> Iterator[None]:
        try:
            yield
        except ScroliqError:
            raise
        except Exception as error:  # each fsspec backend has errors of its own
            raise StoreError(
                f"{self / key if key else self} could not be {action}: "
                f"{describe_error(error)}. Check the storage, then try again."
            ) from None

    def read(self, key: str, start: int | None = None, end: int | None = None) -> bytes | None:
        """Read a file or, behind a URL, a range of it."""
        with self._store_errors("read", key), suppress(*self.absent):
            if not is_url(self.location):
                with open(f"{self.location}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
                    return no_pointer(file.readall(), f"{self}/{key}")
            system, path = self._filesystem(key)
            try:
                return no_pointer(system.cat_file(path, start=start, end=end), f"{self}/{key}")
            except PermissionError:
                if not self._refuses_absent_files():
                    raise
        return None

    def _refuses_absent_files(self) -> bool:
        """Tell whether a refusal means absence here, as in a bucket that may not be listed.

        No store has all of these files. So one must be served right now, and none be called absent.
        """
        store, served = replace(self, location=self.root or self.location), False
        for key in METADATA, ".zgroup", ".zarray":
            system, path = store._filesystem(key)
            try:
                with suppress(PermissionError):
                    served |= bool(system.cat_file(path))
            except FileNotFoundError:
                return False
        return served

    def map(self, read: Callable[[Any], _Result], items: Iterable[Any]) -> list[_Result]:
        """Read something for each item. Behind a URL, one request does not wait for another."""
        if not is_url(self.location):
            return list(map(read, items))
        with ThreadPoolExecutor(16) as threads:
            return list(threads.map(read, items))

    def read_all(self, keys: Sequence[str]) -> list[bytes | None]:
        """Read small files."""
        return self.map(self.read, keys)

    def etags(self) -> dict[str, str]:
        """List the ETag of every file, if this is S3. It is often the MD5 of the content."""
        if not self._is_s3:
            return {}
        with self._store_errors("listed"), suppress(PermissionError):  # it may still allow reading
            system, path = self._filesystem()
            found = system.find(path, detail=True).items()
            return {key[len(path) + 1 :]: own.get("ETag", "").strip('"') for key, own in found}
        return {}

    def create(self, key: str, content: bytes) -> bool:
        """Write a file whole or not at all. Return False, and leave it, if it exists."""
        with self._store_errors("written", key):
            try:
                write_new(join_path(self.location, key), content, self.storage_options)
            except StoreError:
                return False
        return True

    def names(self) -> list[str]:
        """List what lies directly in the folder."""
        with self._store_errors("listed"), suppress(FileNotFoundError, NotADirectoryError):
            system, path = self._filesystem()
            inside = {entry.rstrip("/") for entry in system.ls(path, detail=False)} - {path}
            return sorted(entry.rpartition("/")[2] for entry in inside)
        return []

    def remove(self, key: str = "") -> None:
        """Delete a file, or a folder with all that it holds."""
        with self._store_errors("removed", key), suppress(FileNotFoundError):
            system, path = self._filesystem()
            path = f"{path}/{key}".rstrip("/")
            if is_url(self.location):  # one by one, since rm takes "[" and "*" for a pattern
                for file in system.find(path):
                    system.rm_file(file)
            else:
                system.rm(path, recursive=True)


def is_store(path: Location, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL is a zarr store: ours, finished or not, or another program's."""
    keys = [METADATA, MANIFEST, ".zgroup", ".zarray"]
    folder = Folder.at(path, storage_options)
    try:
        return any(file is not None for file in folder.read_all(keys))
    except StoreError:
        # A URL that is signed for one file refuses all that would lie below it.
        if split_url(folder.location)[1] and file_size(folder.location, storage_options):
            return False
        raise
