"""A bundle: copies of all that a fit was scored from, with its run, its report and a manifest."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path, PurePosixPath
from typing import Any, Self

from ...core.errors import InputError, StoreError, some
from ...core.options import sequence
from ...io.paths.files import (
    Location,
    display_path,
    file_name,
    is_url,
    read_bytes,
    read_json,
    split_url,
)
from ...io.store.datasets import write_dataset
from ...mesh.files.finding import find_meshes
from ...mesh.files.fitter import SATISFIED_FILE, read_satisfied_share, satisfied_path
from .anonymous import anonymous
from .fit_inputs import sort_input
from .points import FIBRE_FOLDER
from .specs import SPEC_FILE, read_nearest_surface_spec
from .version_1 import is_json

MANIFEST, RUNS, REPORT, SPEC_STORE = "bundle.json", "runs.zarr", "report.html", "spec.zarr"
UMBILICUS = "umbilicus.json"
FORMAT, VERSION = "panorai_scroliq_bundle", 1
# With a folder of their own, nothing that is looked for beside a mesh lies outside the bundle.
_SOURCE = re.compile(r"(?:fit|inputs|config)(?:-\d+)?/.+")
_README = """\
# A scroll fit, with its evidence

To check it, install panorai-scroliq {release} or later, and run this in this folder:

    panorai-scroliq verify .

That hashes every file, scores the meshes again, and prints the scorecard and the verdicts. It
exits 0 only if every hash and figure holds. It runs nothing from here, and writes nothing.

- spec.json or spec.zarr: the held-out targets
- fit/: the meshes
- inputs/: the points and patches that the fit was given, if named; no tracks or volumes
- config/: the fitter's settings, if the author named them
- runs.zarr, report.html: the run, and a page of it
- bundle.json: the hashes, the figures, the fitter's revision and the checkpoint's hash

It shows that the figures follow from these meshes and targets. A fit that fails its verdicts
verifies too, so read them.

It does not show:

- That the targets were chosen before the fit. Compare the spec's hash with one published earlier.
- That the fitter saw only these inputs, or that this revision, config and checkpoint made the
  meshes. Those are the author's word, as is fitter_satisfied_share.
- Who made the bundle. Hashes are no signature.
- That the report is true beyond its scorecard, verdicts and first figures.
- That any text is readable.
"""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What ``bundle.json`` holds. Its paths lie below the bundle."""

    release: str
    fitter: str | None
    revision: str | None
    checkpoint_sha256: str | None
    config: str | None
    surface: Sequence[str]
    inputs: Sequence[str]
    reading: Mapping[str, Any]
    """The flags that the meshes and the inputs are read with."""
    figures: Mapping[str, Any]
    files: Mapping[str, str | None]

    def write(self, folder: Path) -> None:
        """Write the README, and then the manifest with the hash of every other file."""
        (folder / "README.md").write_bytes(_README.format(release=self.release).encode())
        document = {FORMAT: VERSION, **asdict(self), "files": dict(hash_files(folder))}
        (folder / MANIFEST).write_bytes(json.dumps(document, indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a stranger's manifest, and refuse a path that does not lead to a listed file."""
        if (path := folder / MANIFEST).is_symlink() or not path.is_file():
            raise StoreError(f"{path} is missing, or is no plain file. Copy the bundle again.")
        document = read_json(path)
        version = document.pop(FORMAT, None) if isinstance(document, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise StoreError(f"{path} has the format version {version}. Upgrade panorai-scroliq.")

        def refusal(cause: str) -> StoreError:
            return StoreError(f"{path} {cause}. Ask its author for the bundle as it was written.")

        if version != VERSION:
            raise refusal(f'does not say "{FORMAT}": {VERSION}')
        if odd := document.keys() ^ {one.name for one in fields(cls)}:
            raise refusal(f"lacks or adds {some(sorted(odd))}")
        if odd := {k for k in ("reading", "figures", "files") if not isinstance(document[k], dict)}:
            raise refusal(f"has no object as {some(sorted(odd))}")
        manifest = cls(**document)
        inside = {str(at) for f in map(PurePosixPath, manifest.files) for at in (f, *f.parents)}
        config = [] if manifest.config is None else [manifest.config]
        for key in "surface", "inputs":
            for source in (*sequence(f"{path}: {key}", document[key]), *config):
                if not (isinstance(source, str) and _SOURCE.fullmatch(source) and source in inside):
                    raise refusal(f"names {source!r:.200}, which is not among the bundle's files")
        return manifest


def is_bundle(path: str) -> bool:
    """Tell a bundle, even one that has lost its manifest, from an archive or a store."""
    folder = Path(path).expanduser()
    has = [os.path.lexists(folder / name) for name in (MANIFEST, RUNS, "fit")]
    return not is_url(path) and (has[0] or all(has[1:]))


def hash_files(folder: Path, below: str = "") -> Iterator[tuple[str, str | None]]:
    """Yield each file's place and hash. A link or a device is not opened, and has None."""
    for entry in sorted(folder.iterdir()):
        place = below + entry.name
        if entry.is_symlink() or not (entry.is_dir() or entry.is_file()):
            yield place, None
        elif entry.is_dir():
            yield from hash_files(entry, f"{place}/")
        elif place != MANIFEST:
            with entry.open("rb") as stream:
                yield place, hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass
class Copies:
    """Copies what is read of each source into a new bundle. Each method returns the places."""

    folder: Path
    origins: dict[str, str] = field(default_factory=dict)
    """The source of each place."""
    changed: set[str] = field(default_factory=set)
    """The files that named the author's machine."""
    _parents: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)

    def spec(self, source: str) -> str:
        """Copy a spec unchanged, since its hash was published."""
        spec = read_nearest_surface_spec(source)
        if is_json(source):
            (self.folder / (place := SPEC_FILE)).write_bytes(read_bytes(source))
        else:
            write_dataset(spec, self.folder / (place := SPEC_STORE))
        self.origins[place] = source
        return place

    def file(self, source: Location, place: str | PurePosixPath) -> str:
        """Copy one file."""
        content = read_bytes(source)
        shared = anonymous(content, display_path(source))
        if shared != content:
            self.changed.add(str(place))
        (self.folder / place).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / place).write_bytes(shared)
        self.origins[str(place)] = str(source)
        return str(place)

    def surface(self, sources: Sequence[str]) -> list[str]:
        """Copy a fit's meshes, and what the fitter says of them."""
        meshes, _ = find_meshes(sources)
        quoted = None if read_satisfied_share(meshes) is None else satisfied_path(meshes)
        places = []
        for source in sources:
            found = find_meshes([source])[0]
            files = {f.location: f.path for mesh in found for f in mesh.files.values()}
            depth = 3 if meshes[0].single else 4  # meshes/fitted/wNNN/x.tif
            place, last = self._source("fit", source, files, depth if quoted else 1)
            places.append(place)
        if quoted:
            self.file(quoted, last.parents[depth - 1] / SATISFIED_FILE)
        return places

    def inputs(self, sources: Sequence[str]) -> list[str]:
        """Copy the points and the meshes that a fit was given."""
        places = []
        for source in sources:
            points, folders = sort_input(source)
            meshes = find_meshes(folders, as_inputs=True)[0]
            files = {str(file): file_name(file) for file in points}
            files |= {f.location: f.path for mesh in meshes for f in mesh.files.values()}
            if (folder := Path(source).expanduser()).is_dir():
                files = {file: os.path.relpath(file, folder) for file in files}
            is_fibre = points == [source] and Path(source).parent.name == FIBRE_FOLDER
            places.append(self._source("inputs", source, files, 1 + is_fibre)[0])
        return places

    def _source(
        self, kind: str, source: str, files: Mapping[str, str], least: int
    ) -> tuple[str, PurePosixPath]:
        """Copy files, given with their paths below a source. Return its place, and the last's.

        Names say which winding a mesh is, and neighbours in a folder are joined. So the source
        keeps its name, each file at ``least`` some parts of its path, and each parent a folder.
        """
        if not files:
            raise InputError(f"{display_path(source)} has no mesh that counts. Leave it out.")
        parents = self._parents.setdefault(kind, [])
        for file, below in files.items():
            path = split_url(file)[0]
            if is_url(file):  # whose host is no name for a folder
                parts = ("files", *PurePosixPath(re.sub(r"^(zip://|\w+://[^/]*/)", "", path)).parts)
            else:
                parts = Path(os.path.abspath(Path(path).expanduser())).parts  # noqa: PTH100
            is_alone = len(files) == 1 and below == file_name(source)
            depth = 0 if is_alone else len(Path(below).parts)
            kept = min(max(depth + 1, least), len(parts) - (not is_url(file)))
            if parts[:-kept] not in parents:
                parents.append(parts[:-kept])
            number = parents.index(parts[:-kept]) + 1
            place = PurePosixPath(f"{kind}-{number}".removesuffix("-1"), *parts[-kept:])
            self.file(file, place)
        self.origins[root := str([place, *place.parents][depth])] = source
        return root, place
