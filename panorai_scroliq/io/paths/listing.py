"""From a file, a folder or a glob, local or at a URL, to labelled files."""

import os
import posixpath
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from unicodedata import normalize
from urllib.parse import unquote
from zipfile import BadZipFile

from ...core.canonical import no_pointer
from ...core.errors import InputError, SampleError, some
from ...core.options import compile_pattern
from ..ambiguity import refuse_ambiguous
from .files import (
    Location,
    StorageOptions,
    display_path,
    file_name,
    filesystem,
    is_url,
    remote_errors,
    split_url,
    suffix_of,
    zip_as_folder,
)

if TYPE_CHECKING:
    import xarray as xr
    from fsspec import AbstractFileSystem

Details = Mapping[str, Any] | None
"""What a remote listing says of a file. Local files are looked at only once they are wanted."""

PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle")
ARRAY_SUFFIXES = (
    *PICKLE_SUFFIXES,
    *(".npy", ".npz", ".mat", ".h5", ".hdf5", ".safetensors", ".bin", ".raw", ".dat", ".gz"),
)
"""The extensions of files that may hold a sample of any kind."""
_SIDECAR = re.compile(
    r"(?i)((readme|licen[cs]e|note|source|metadata|meta|info|config|arg|param|stat|log|result|"
    r"split|sample|file|list|train|val|test|intrinsic|extrinsic|calibration|calib|camera|pose|"
    r"preview|checkpoint)s?([\W_]|$))+"
)
"""The names of files that say something about the samples beside them."""
IS_PICKLED = (
    "is a PyTorch file or a pickle, which can run code and is never loaded. Save it as npy: "
    "np.save('x.npy', torch.load('x.pt').detach().float().cpu().numpy()), or np.save('x.npy', "
    "pickle.load(file))."
)


@dataclass(frozen=True, slots=True)
class File:
    """One file of a listing. It opens as its ``location``, and prints as its ``path``."""

    location: str
    """Its absolute path, or its URL."""
    path: str
    """Its path below the folder that was given, or its own name if it was given alone."""
    groups: Mapping[str, str]
    """The named groups of the pattern."""
    stamp: str
    """Text that changes when the file does."""
    roll_deg: int = 0
    """How far its panorama is to be rolled to the right."""

    @classmethod
    def at(cls, location: Location) -> Self:
        """Take a file that was given alone, or keep one of a listing."""
        if isinstance(location, cls):
            return location
        return cls(os.fspath(location), file_name(location), {}, "")

    def __fspath__(self) -> str:
        return self.location

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        """Its path below the folder, without the extension."""
        return posixpath.splitext(self.path)[0]

    def read(self, storage_options: StorageOptions = None, limit: int | None = None) -> bytes:
        """Read the file, or its first ``limit`` bytes. An outage is an ``OSError``."""
        if not is_url(self.location):
            with open(self.location, "rb", buffering=-1 if limit else 0) as stream:  # noqa: PTH123
                return no_pointer(stream.read(limit or -1), self.path)
        system, path = filesystem(self.location, storage_options)
        with remote_errors(self.location):
            try:
                return no_pointer(system.cat_file(path, end=limit), self.path)
            except (BadZipFile, zlib.error):
                raise SampleError(f"{self.path} is damaged in its zip. Copy that again.") from None


def list_files(
    source: Location,
    suffixes: Collection[str],
    *,
    pattern: str | None = None,
    with_extension: bool = False,
    unread: Collection[str] = (),
    all_count: bool = True,
    skip: Collection[str] = (),
    storage_options: StorageOptions = None,
) -> dict[str, File]:
    """Label the files of a source, in the order of their labels. There is at least one.

    A label is the path below the folder without its extension or, with ``pattern``, the groups
    found in that path joined by "_". Hidden files, and those without one of the lower-case
    ``suffixes``, are skipped unless ``source`` names that very file. Those with a suffix in
    ``unread`` may be samples too, so they are refused if ``all_count``, as in a whole reference.
    Local folders named in ``skip`` are not entered. If ``with_extension``, a label is the whole
    path below the folder.
    """
    unread = {*unread} - {*suffixes}
    with remote_errors(source):
        prefix, postfix, found = _find(source, {*suffixes, *unread}, skip, storage_options)
    shown = display_path(source)
    foreign = {path for path in found if posixpath.splitext(path)[1].lower() in unread}
    if list(found) == [file_name(source)]:
        foreign = set()
    if len(found) == len(foreign):
        raise InputError(
            f"{shown} has no file of a known type ({', '.join(sorted(suffixes))}). "
            + (_how_to_convert(foreign) if foreign else "Check the path.")
        )
    files: dict[str, File] = {}
    left_out = {}
    for path, match in _search(sorted(found), pattern, shown).items():
        name, location = posixpath.splitext(path)[0], prefix + path + postfix
        parts = [_accents_as_in(path, part) for part in match.groups() if part] if match else []
        label = path if with_extension else "_".join(parts) or name
        if path in foreign:
            left_out[label] = path
            continue
        if label in files:
            raise InputError(
                f"Two files have the label {label!r}: {files[label]} and {path}, in {shown}. "
                "Choose between them with a glob or a pattern, or add a group to the pattern."
            )
        groups = match.groupdict("") if match else {}
        files[label] = File(location, path, groups, _stamp(location, found[path]))
    if not files:
        raise InputError(
            f"The type of {some(left_out.values())} in {shown} is not read. "
            + _how_to_convert(left_out.values())
        )
    if all_count and left_out:
        refuse_unread(source, left_out, files)
    return dict(sorted(files.items()))


def with_groups(dataset: "xr.Dataset", files: Sequence[File]) -> "xr.Dataset":
    """Add a pattern's named groups as coordinates of ``sample``."""
    names = [name for name in files[0].groups if name != "sample"]
    if taken := [name for name in names if name in dataset.variables or name in dataset.dims]:
        raise InputError(f"The pattern's group {some(taken)} has a reserved name. Rename it.")
    return dataset.assign_coords(
        {name: ("sample", [file.groups[name] for file in files]) for name in names}
    )


def refuse_unread(source: Location, left_out: Mapping[str, str], files: Mapping[str, File]) -> None:
    """Refuse paths, given by label, that are named neither after a sample nor like a README."""
    read = {*files, *(file.name for file in files.values())}
    paths = []
    for label, path in left_out.items():
        name = re.sub(r"(\.[A-Za-z]\w*)+$", "", path)  # as in hall.descriptors.npy
        names = {label, name, posixpath.splitext(path)[0]}
        if read.isdisjoint(names) and not _SIDECAR.fullmatch(posixpath.basename(name)):
            paths.append(path)
    if paths:
        refuse_ambiguous(
            f"{display_path(source)} also holds {some(paths)}, of a type that is not read, which "
            f"would drop out of the samples. {_how_to_convert(paths)} Or choose the samples with "
            "samples (--samples), or with a glob such as "
            f"'**/*{suffix_of(min(files.values(), key=str))}'."
        )


def _accents_as_in(path: str, part: str) -> str:
    """Spell a part of a path as the path does, since digests hold the labels."""
    return part if part in path else normalize("NFD", part)


def _how_to_convert(paths: Collection[str]) -> str:
    pickled = [path for path in paths if path.lower().endswith(PICKLE_SUFFIXES)]
    return f"{min(pickled)} {IS_PICKLED}" if pickled else f"Convert {some(sorted(paths), 3)}."


def _lower_suffix(path: str) -> str:
    stem, suffix = posixpath.splitext(path)
    return normalize("NFC", stem + suffix.lower())


def _search(
    paths: list[str], pattern: str | None, source: str
) -> Mapping[str, re.Match[str] | None]:
    if pattern is None:
        return dict.fromkeys(paths)
    # macOS stores an accent apart from its letter, where neither \w nor a typed letter matches it.
    search = compile_pattern(normalize("NFC", pattern)).search
    composed = {path: normalize("NFC", path) for path in paths}
    # People write both "depth$" and "depth\.png$".
    matches = {path: search(posixpath.splitext(composed[path])[0]) for path in paths}
    if not any(matches.values()):
        matches = {path: search(composed[path]) or search(_lower_suffix(path)) for path in paths}
    if not any(matches.values()):
        raise InputError(
            f"The pattern '{pattern}' matches no file of {source}. It is searched in paths "
            f"such as {some(paths, 3)}."
        )
    return {path: match for path, match in matches.items() if match}


def _stamp(location: str, details: Details) -> str:
    if details is not None:
        return repr(sorted(details.items()))
    try:
        status = Path(location).stat()
    except FileNotFoundError:  # a broken link matters only if it is read
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _find(
    source: Location,
    suffixes: Collection[str],
    skip: Collection[str],
    storage_options: StorageOptions,
) -> tuple[str, str, Mapping[str, Details]]:
    """Return the files by their path below the folder, and what goes before and after that path."""
    from fsspec.utils import glob_translate

    source = zip_as_folder(source, storage_options)
    system, path = filesystem(source, storage_options)
    local = "file" in system.protocol
    _, query, outer = split_url(source)
    query = query if path.endswith(query) else ""  # some file systems take it as options
    folder, glob, details = _existing_part(system, path.removesuffix(query), query, source)
    if details["type"] != "directory":
        folder, name = posixpath.split(folder)
        found: Mapping[str, Details] = {name: None if local else details}
    else:
        depth = None if not glob or "**" in glob else glob.count("/") + 1
        try:
            wanted = re.compile(glob_translate(_lower_suffix(glob) or "**")).match
        except (ValueError, re.error) as error:
            raise InputError(
                f"{display_path(source)} is not a valid glob ({error}). Mend it."
            ) from None
        found = {
            name: details
            for name, details in (
                _walk(Path(folder), depth, skip) if local else _walk_remote(system, folder, depth)
            )
            if posixpath.splitext(name)[1].lower() in suffixes and wanted(_lower_suffix(name))
        }
    prefix = posixpath.join(folder, "")
    if local:
        return prefix, "", found
    return system.unstrip_protocol(prefix), query + outer, found


def _existing_part(
    system: "AbstractFileSystem", path: str, query: str, source: Location
) -> tuple[str, str, Mapping[str, Any]]:
    """Split a path into what exists and a glob, so that a real ``run[1]`` is taken literally."""
    head = path
    while True:
        try:
            with remote_errors(source):
                details = system.info(head + query)
        except (FileNotFoundError, NotADirectoryError):
            if not re.search(r"[*?[]", head):
                unlisted = ", or is a folder that its server does not list" * (
                    "http" in system.protocol
                )
                raise InputError(
                    f"{display_path(source)} does not exist{unlisted}. Check the path."
                ) from None
            head = posixpath.dirname(head)
            continue
        glob = path[len(head) :].lstrip("/")
        if details.get("mimetype") == "text/html":  # a web server's listing
            details = {"type": "directory"}
        if glob and details["type"] != "directory":
            raise InputError(
                f"{display_path(source)} does not exist: {display_path(head)} is a file. "
                "Check the path."
            )
        return head, glob, details


def _walk(
    folder: Path,
    depth: int | None,
    skip: Collection[str],
    below: str = "",
    above: tuple[Path, ...] = (),
) -> Iterator[tuple[str, Details]]:
    """List local files. Unlike fsspec, follow links to folders: datasets are often made of them."""
    real = folder.resolve()
    if real in above or len(above) == depth:
        return
    with os.scandir(folder) as scan:
        entries = [
            entry for entry in scan if not entry.name.startswith(".") and entry.name not in skip
        ]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry.path), depth, skip, f"{below}{entry.name}/", (*above, real))
        else:
            yield below + entry.name, None


def _walk_remote(
    system: "AbstractFileSystem", folder: str, depth: int | None
) -> Iterator[tuple[str, Details]]:
    # Before 2026, fsspec counts depth from a zip file's root. Its listing is at hand anyway.
    depth = None if system.protocol == "zip" else depth
    for path, details in system.find(folder, maxdepth=depth, detail=True).items():
        name = path.removeprefix(folder).lstrip("/")
        if "/." not in f"/{name}":
            yield unquote(name) if "http" in system.protocol else name, details
