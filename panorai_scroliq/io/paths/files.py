"""Paths and URLs: reading a whole file, and writing one that appears whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.canonical import parse_json
from ...core.errors import InputError, StoreError, import_extra
from ...core.options import sequence

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None


def as_locations(given: Location | Iterable[Location]) -> Sequence[Location]:
    """Take one path, or several."""
    locations = (given,) if isinstance(given, str | os.PathLike) else sequence("path", given)
    if not locations:
        raise InputError("No path was given. Name a file or a folder.")
    return locations


def is_url(location: Location) -> bool:
    """Tell an fsspec URL from a local path."""
    return "://" in str(location)


def filesystem(
    location: Location, storage_options: StorageOptions = None
) -> tuple["AbstractFileSystem", str]:
    """Return the file system of a path or URL, and the path within it."""
    import fsspec

    if not is_url(location):  # so that "::" in a local name is no chain of file systems
        return fsspec.filesystem("file"), Path(location).expanduser().absolute().as_posix()
    if str(location).startswith("s3://"):
        import_extra("s3fs", extra="s3", purpose=f"Opening {location}")
    # A cached listing would hide what other writers have added.
    options = {"use_listings_cache": False, **(storage_options or {})}
    try:
        return fsspec.url_to_fs(str(location), **options)
    except (ValueError, ImportError) as error:
        raise InputError(f"{location} cannot be opened: {error}. Check the URL.") from error


def file_size(location: Location, storage_options: StorageOptions = None) -> int:
    """Return the bytes of a file, or 0 if there is none."""
    if not is_url(location):  # without fsspec, which is slow to import
        return local.stat().st_size if (local := Path(location).expanduser()).is_file() else 0
    system, path = filesystem(location, storage_options)
    return system.size(path) if system.isfile(path) else 0


def require_size(location: Location, limit: int, storage_options: StorageOptions = None) -> None:
    """Refuse a file that is too large to be parsed in memory."""
    if (size := file_size(location, storage_options)) > limit:
        raise InputError(
            f"{location} has {size / 1e6:,.0f} MB, and the limit for such a file is "
            f"{limit / 1e6:,.0f} MB. Split it, or load it as arrays in Python."
        )


def read_bytes(location: Location, storage_options: StorageOptions = None) -> bytes:
    """Read a whole file."""
    try:
        if not is_url(location):
            return Path(location).expanduser().read_bytes()
        system, path = filesystem(location, storage_options)
        return system.cat_file(path)
    except FileNotFoundError:
        raise InputError(f"{location} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{location} is a folder. Name a file.") from None


def read_text(location: Location, storage_options: StorageOptions = None) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        return read_bytes(location, storage_options).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{location} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None


def read_json(location: Location, storage_options: StorageOptions = None) -> Any:
    """Read a JSON file."""
    return parse_json(read_bytes(location, storage_options), str(location))


def _taken(location: Location) -> StoreError:
    return StoreError(f"{location} exists, and nothing is overwritten. Choose a new name.")


def require_new(location: Location, storage_options: StorageOptions = None) -> None:
    """Refuse a place that is taken, before work is spent on what goes there."""
    if is_url(location):
        system, path = filesystem(location, storage_options)
        if system.exists(path):
            raise _taken(location)
    elif os.path.lexists(Path(location).expanduser()):
        raise _taken(location)


@contextmanager
def new_file(location: Location) -> Iterator[Path]:
    """Yield a draft to write, which then takes a new local name in one step."""
    target = Path(location).expanduser()
    require_new(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        try:
            target.hardlink_to(draft)  # unlike a rename, this fails if another writer came first
        except FileExistsError:
            raise _taken(location) from None
        except OSError:  # FAT and some network drives have no links
            require_new(target)
            draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)


def write_new(location: Location, content: bytes, storage_options: StorageOptions = None) -> None:
    """Write a file that must not exist yet."""
    if is_url(location) and not str(location).startswith("file://"):
        system, path = filesystem(location, storage_options)
        try:
            system.pipe_file(path, content, mode="create")
        except FileExistsError:
            raise _taken(location) from None
        except Exception:  # s3fs does not know every store's answer to a lost race
            require_new(location, storage_options)
            raise
    else:
        with new_file(str(location).removeprefix("file://")) as draft:
            draft.write_bytes(content)
