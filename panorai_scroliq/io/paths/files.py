"""Paths and URLs: naming them, reading a whole file, and writing one that appears in one step.

A message names a location with `display_path`. Text that is stored or shared, such as
the reason why a sample failed, names it with `file_name`, or by a listing's `File`.
"""

import errno
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from ...core.canonical import no_pointer, parse_json
from ...core.errors import InputError, ScroliqError, StoreError, import_extra
from ...core.options import sequence, text

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


Location = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")
# Outside HTTP, a question mark may belong to a glob.
_QUERY = re.compile(r"https?://[^?]*(\?.*)|[^?]*(\?[\w.-]+=.*)", re.IGNORECASE | re.DOTALL)


def is_url(location: Location) -> bool:
    """Tell an fsspec URL from a local path."""
    return "://" in os.fspath(location)


def split_url(location: Location) -> tuple[str, str, str]:
    """Return the path, any ``?query`` and any ``::outer`` link, as in ``zip://depth::set.zip``."""
    if not is_url(location):
        return os.fspath(location), "", ""
    inner, link, outer = os.fspath(location).partition("::")
    match = _QUERY.match(inner)
    query = (match[1] or match[2]) if match else ""
    return inner.removesuffix(query), query, link + outer


def join_path(folder: Location, name: str) -> str:
    """Return the location of a file in a folder."""
    path, query, outer = split_url(folder)
    return posixpath.join(path, name) + query + outer


def display_path(location: Location) -> str:
    """Name a location for a message: as it was given, without a user, a password or a query."""
    path, _, outer = split_url(str(location))
    return _CREDENTIALS.sub("", path) + (outer and f"::{display_path(outer[2:])}")


def file_name(location: Location) -> str:
    """Return the last part of a location, which holds no secret and no folder of this machine."""
    path, _, outer = split_url(display_path(location))
    name = os.path.basename(path.rpartition("://")[2].rstrip("/"))  # noqa: PTH119
    return name or (outer and file_name(outer[2:]))


def suffix_of(location: Location) -> str:
    """Return a file's extension in lower case."""
    return posixpath.splitext(file_name(location))[1].lower()


def describe_error(error: Exception) -> str:
    """Quote the error of another library, which may repeat the URL that it was given."""
    return without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def without_secrets(words: str) -> str:
    """Take the user, the password and the query out of every URL in some text."""
    return re.sub(r"\w+://[^\s\"'\\]+", lambda url: display_path(url[0]), words)


@contextmanager
def noting_source(source: Location) -> Iterator[None]:
    """Add the whole location to an error as a note, which is shown and never stored."""
    try:
        yield
    except InputError as error:
        if display_path(os.fspath(source)) not in str(error):
            error.add_note(f"It was read from {display_path(os.fspath(source))}.")
        raise


def as_locations(given: Location | Iterable[Location]) -> Sequence[Location]:
    """Take one path, or several."""
    locations = (given,) if isinstance(given, str | os.PathLike) else sequence("path", given)
    if not locations:
        raise InputError("No path was given. Name a file or a folder.")
    return locations


@contextmanager
def remote_errors(location: Location) -> Iterator[None]:
    """Raise a URL's every failure as an ``OSError`` whose text holds no password or query."""
    try:
        yield
    except (ScroliqError, MemoryError, IsADirectoryError):
        raise
    except Exception as error:  # botocore and aiohttp have errors of their own
        if not is_url(location):
            raise
        name = display_path(os.fspath(location))
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name) from None
        cause = describe_error(error).removeprefix(f"{name} cannot be reached: ")
        raise OSError(f"{name} cannot be reached: {cause}") from None


def filesystem(
    location: Location, storage_options: StorageOptions = None
) -> tuple["AbstractFileSystem", str]:
    """Return the file system of a path or URL, and the path within it."""
    import fsspec

    if not is_url(location):  # so that "::" in a local name is no chain of file systems
        return fsspec.filesystem("file"), Path(location).expanduser().absolute().as_posix()
    if os.fspath(location).startswith("s3://"):
        import_extra("s3fs", extra="s3", purpose=f"Opening {display_path(location)}")
    # A cached listing would hide what other writers have added.
    options = {"use_listings_cache": False, **(storage_options or {})}
    with remote_errors(location):
        inner, _, outer = split_url(location)
        if inner.startswith("zip://") and outer:
            return _zip_system(outer[2:], storage_options), inner.removeprefix("zip://").strip("/")
        try:
            return _url_system(os.fspath(location), options)
        except (ValueError, ImportError) as error:
            raise InputError(
                f"{display_path(location)} cannot be opened: {describe_error(error)}. "
                "Check the URL."
            ) from None


def _url_system(url: str, options: Mapping[str, Any]) -> tuple["AbstractFileSystem", str]:
    import fsspec

    if url.startswith("s3://"):
        from .s3 import s3_filesystem

        return (system := s3_filesystem(options)), system._strip_protocol(url)
    if url.startswith(("http://", "https://")):
        from .http import RetryingHTTP

        return RetryingHTTP(**options), url
    return fsspec.url_to_fs(url, **options)


def _zip_system(zipped: str, storage_options: StorageOptions) -> "AbstractFileSystem":
    import fsspec

    if not is_url(zipped):
        status = Path(zipped).expanduser().stat()
        return _open_zip(zipped, (status.st_ino, status.st_size, status.st_mtime_ns, os.getpid()))
    options = storage_options or {}  # which fsspec lets a chain name by protocol
    system, path = filesystem(zipped, options.get(zipped.partition("://")[0], options))
    return fsspec.filesystem("zip", fo=system.open(path))


@lru_cache(maxsize=16)
def _open_zip(path: str, stamp: object) -> "AbstractFileSystem":
    """Open a zip once until it changes. fsspec would read its whole directory for each file."""
    import fsspec

    try:
        system = fsspec.filesystem("zip", fo=os.fspath(Path(path).expanduser()))
    except BadZipFile:
        raise InputError(f"{file_name(path)} is no whole zip file. Copy it again.") from None
    if not (members := system.zip.infolist()):
        raise InputError(f"{file_name(path)} is an empty zip file. Pack it again.")
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{file_name(path)} is encrypted. Unpack it with its password.")
    return system


def zip_as_folder(location: Location, storage_options: StorageOptions = None) -> Location:
    """Return the URL of what a zip holds, as it would be unpacked. Any other location is kept."""
    if (
        suffix_of(location) != ".zip"
        or "::" in os.fspath(location)
        or not file_size(location, storage_options)
    ):
        return location
    outer = location if is_url(location) else Path(location).expanduser().absolute()
    system, _ = filesystem(f"zip://::{outer}", storage_options)
    folder = file_name(location)[: -len(".zip")]  # which compressing a folder puts around it
    top = {name for name in system.ls("", detail=False) if not name.startswith((".", "__MACOSX"))}
    return f"zip://{folder if top == {folder} else ''}::{outer}"


def is_folder(location: Location, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL is a folder."""
    if not is_url(location):
        return Path(location).expanduser().is_dir()
    system, path = filesystem(location, storage_options)
    with remote_errors(location):
        return system.isdir(path)


def exists(location: Location, storage_options: StorageOptions = None) -> bool:
    """Tell whether anything has this path or URL, even a broken link."""
    if not is_url(location):
        return os.path.lexists(Path(location).expanduser())
    system, path = filesystem(location, storage_options)
    with remote_errors(location):
        return system.exists(path)


def file_size(location: Location, storage_options: StorageOptions = None) -> int:
    """Return the bytes of a file, or 0 if there is none."""
    if not is_url(location):  # without fsspec, which is slow to import
        local = Path(location).expanduser()
        return local.stat().st_size if local.is_file() else 0
    system, path = filesystem(location, storage_options)
    with remote_errors(location):
        return (system.size(path) or 0) if system.isfile(path) else 0


def require_size(location: Location, limit: int, storage_options: StorageOptions = None) -> None:
    """Refuse a file that is too large to be parsed in memory."""
    if (size := file_size(location, storage_options)) > limit:
        raise InputError(
            f"{display_path(location)} has {size / 1e6:,.0f} MB, and the limit for such a file is "
            f"{limit / 1e6:,.0f} MB. Split it, or load it as arrays in Python."
        )


def read_bytes(location: Location, storage_options: StorageOptions = None) -> bytes:
    """Read a whole file."""
    try:
        if not is_url(location):
            return no_pointer(Path(location).expanduser().read_bytes(), display_path(location))
        system, path = filesystem(location, storage_options)
        with remote_errors(location):
            return no_pointer(system.cat_file(path), display_path(location))
    except FileNotFoundError:
        raise InputError(f"{display_path(location)} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{display_path(location)} is a folder. Name a file.") from None


def read_text(location: Location, storage_options: StorageOptions = None) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        return read_bytes(location, storage_options).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{display_path(location)} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None


def read_json(location: Location, storage_options: StorageOptions = None) -> Any:
    """Read a JSON file."""
    return parse_json(read_bytes(location, storage_options), display_path(location))


def _exists_error(location: Location) -> StoreError:
    return StoreError(
        f"{display_path(location)} exists, and nothing is overwritten. Choose a new name."
    )


def require_new(location: Location, storage_options: StorageOptions = None) -> None:
    """Refuse a place that is taken, before work is spent on what goes there."""
    if exists(location, storage_options):
        raise _exists_error(location)


@contextmanager
def new_file(location: Location) -> Iterator[Path]:
    """Yield the path of a draft, a file or a folder, which takes a new local name in one step."""
    target = Path(location).expanduser()
    require_new(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        try:
            target.hardlink_to(draft)  # unlike a rename, this fails if another writer came first
        except FileExistsError:
            raise _exists_error(location) from None
        except OSError:  # folders cannot be linked, nor files on FAT and some network drives
            require_new(target)
            draft.rename(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def write_new(location: Location, content: bytes, storage_options: StorageOptions = None) -> None:
    """Write a file that must not exist yet."""
    if not is_url(location) or str(location).startswith("file://"):
        with new_file(str(location).removeprefix("file://")) as draft:
            draft.write_bytes(content)
        return
    system, path = filesystem(location, storage_options)
    with remote_errors(location):
        try:
            system.pipe_file(path, content, mode="create")
        except Exception as error:  # s3fs does not know every store's answer to a lost race
            if not (isinstance(error, FileExistsError) or exists(location, storage_options)):
                raise
            # A client repeats a request whose answer was lost, and then finds its own file.
            if system.cat_file(path) != content:
                raise _exists_error(location) from None


def public_name(name: str, given: Any) -> str:
    """Check a name that is stored as it is spelled, and so may hold no secret."""
    if display_path(text(name, given)) != given:
        raise InputError(
            f"{name} holds a user, a password or a query, which every result would keep. "
            f"Give it as {display_path(given)!r}."
        )
    return given
