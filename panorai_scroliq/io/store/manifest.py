"""The format of our stores: a manifest first, then every chunk, and the root's metadata last."""

import hashlib
import json
import math
import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from ...core.arrays import safe_text
from ...core.canonical import freeze, json_sha256, thaw
from ...core.errors import InputError, InputTypeError, StoreError
from ...engine.layers import compute_blocks
from .arrays import TEXT_KINDS, Index, MissingChunkError, StoredArray
from .folder import MANIFEST_GROUP, METADATA, DamageError, Folder

FORMAT = 1
FORMAT_ATTR = "panorai_scroliq_format"
CHECKSUM_ATTR = "panorai_scroliq_sha256"
ARRAYS_ATTR = "panorai_scroliq_arrays_sha256"
OWN_ATTRS = (FORMAT_ATTR, CHECKSUM_ATTR, ARRAYS_ATTR, "coordinates")
LONG_DIMS = {"target", "pair"}
"""Dimensions of which not even the coordinates are loaded at open."""
_FILES_PER_LISTING = 1000

Chunk = tuple[str, Index]


def create_group(folder: Folder, attrs: Mapping[str, Any]) -> bool:
    """Write a group's attrs with our format version and their checksum, unless it exists."""
    attrs = {**attrs, FORMAT_ATTR: FORMAT}
    attrs[CHECKSUM_ATTR] = json_sha256(attrs)
    return folder.create(METADATA, _group_bytes(attrs))


def _group_bytes(attrs: Mapping[str, Any]) -> bytes:
    return json.dumps(
        {"zarr_format": 3, "node_type": "group", "attributes": attrs}, indent=1
    ).encode()


def is_own_group(folder: Folder) -> bool:
    """Tell the root of our store from xarray's copy, which has the same attrs in other bytes."""
    content = folder.read(METADATA) or b""
    return content.startswith(_group_bytes({})[:-3]) and ARRAYS_ATTR.encode() in content


def read_group(folder: Folder) -> dict[str, Any] | None:
    """Validate and return the attrs that `create_group` wrote, or None if there is no group."""
    content = folder.read(METADATA)
    return None if content is None else parse_group(content, folder)


def parse_group(content: bytes, folder: Folder) -> dict[str, Any]:
    """Validate and return the attrs in the metadata of a group."""
    try:
        attrs = {**json.loads(content)["attributes"]}
        whole = attrs.pop(CHECKSUM_ATTR, None) == json_sha256(attrs)
    except (ValueError, TypeError, KeyError, RecursionError):
        attrs, whole = {}, False
    if (version := attrs.pop(FORMAT_ATTR, FORMAT)) != FORMAT:
        raise DamageError(
            f"{folder} has the format version {version!r:.40}, and this release reads version "
            f"{FORMAT}. Install a newer panorai-scroliq."
        )
    if not whole:
        raise _edited_error(folder / METADATA)
    return attrs


def _edited_error(what: object) -> DamageError:
    return DamageError(
        f"{what} was edited or damaged. Restore it from a copy. To change a store, write a new one."
    )


def json_attrs(attrs: Mapping[Any, Any], owner: str) -> dict[str, Any]:
    """Copy attrs as JSON values."""
    return thaw(freeze(attrs, f"{owner}.attrs"))


@dataclass(frozen=True)
class Store:
    """A store as its manifest describes it."""

    folder: Folder
    manifest: dict[str, Any]

    @classmethod
    def plan(
        cls, dataset: xr.Dataset, folder: Folder, chunks: Mapping[Hashable, int], **notes: Any
    ) -> Self:
        """Make the manifest of a dataset. ``chunks`` has the length along each split dimension."""
        arrays = {}
        for name, variable in dataset.variables.items():
            _check_name(name)
            # A label for each of a million samples need not have a file for each.
            whole = name in dataset.coords and not set(variable.dims) & LONG_DIMS
            split = {} if whole and variable.chunks is None else chunks
            arrays[name] = {
                "dims": [str(dim) for dim in variable.dims],
                "shape": list(variable.shape),
                "chunks": [max(1, min(split.get(d, n), n)) for d, n in variable.sizes.items()],
                "dtype": _dtype_name(name, variable),
                "attrs": json_attrs(variable.attrs, str(name)),
                "coordinate": name in dataset.coords,
            }
        return cls(folder, {"id": uuid.uuid4().hex, "arrays": arrays, **notes})

    @classmethod
    def find(cls, folder: Folder) -> Self | None:
        """Read the manifest of a store of ours, finished or not."""
        manifest = read_group(folder / MANIFEST_GROUP)
        return None if manifest is None else cls(folder, manifest)

    @cached_property
    def arrays(self) -> dict[str, StoredArray]:
        """The variables by name."""
        for name in self.manifest["arrays"]:  # or a stranger's store could lead out of its folder
            _check_name(name)
        return {
            name: StoredArray(self.folder, self.manifest["id"], name, **entry)
            for name, entry in self.manifest["arrays"].items()
        }

    def claim(self) -> bool:
        """Write the manifest, and return False if another writer was first."""
        return create_group(self.folder / MANIFEST_GROUP, self.manifest)

    def chunks(self) -> list[Chunk]:
        """List every chunk."""
        return [(name, index) for name, array in self.arrays.items() for index in array.indices()]

    def faults(self) -> dict[Chunk, DamageError]:
        """Read every chunk, and say what is wrong with those that are missing or damaged."""
        checks = {n: a.check_lazily() for n, a in self.arrays.items() if math.prod(a.shape)}
        return {
            (name, index): fault
            for name, faults in dask.compute(checks)[0].items()
            for index, fault in np.ndenumerate(faults)
            if fault
        }

    def require_chunks(self) -> None:
        """Refuse a store in which a chunk is missing or damaged."""
        if faults := list(self.faults().values()):
            more = f" Further chunks at fault: {len(faults) - 1:,}." if faults[1:] else ""
            raise DamageError(f"{faults[0]}{more}")

    def discard_damage(self) -> list[Chunk]:
        """Delete the damaged chunks, and list all the chunks that the store then lacks."""
        faults, arrays = self.faults(), self.arrays
        for (name, index), fault in faults.items():
            if not isinstance(fault, MissingChunkError):  # another writer may have added it since
                self.folder.remove(arrays[name].key(index))
        return list(faults)

    def write(self, dataset: xr.Dataset, chunks: list[Chunk]) -> None:
        """Compute and write some chunks, in one graph, so that variables share their work."""
        arrays, lazy = self.arrays, defaultdict(list)
        for name, index in chunks:
            array, variable = arrays[name], dataset.variables[name]
            if variable.chunks is None:
                array.write(variable[array.region(index)].values, index)
            else:
                lazy[name].append(index)
        if lazy:
            compute_blocks([(arrays[n].write_lazily(dataset[n].data), lazy[n]) for n in lazy])

    def finish(self, attrs: Mapping[str, Any]) -> bool:
        """Mark the store complete, unless another writer has."""
        for name, array in self.arrays.items():
            self.folder.create(f"{name}/{METADATA}", array.metadata())
        attrs = {name: value for name, value in attrs.items() if name not in OWN_ATTRS}
        coordinates = [n for n, a in self.arrays.items() if a.coordinate and a.dims != [n]]
        attrs |= {"coordinates": " ".join(coordinates)} if coordinates else {}
        return create_group(self.folder, attrs | {ARRAYS_ATTR: self._arrays_sha256()})

    def _arrays_sha256(self) -> str:
        """Hash the manifest and the arrays' metadata, which zarr's checksums do not cover."""
        digests = []
        for name, content in zip(self.arrays, self._array_metadata(), strict=True):
            if content is None:
                raise DamageError(
                    f"The array {name!r} of {self.folder} is missing. "
                    "Restore it from a copy, or write the store again under a new name."
                )
            digests.append(hashlib.sha256(content).hexdigest())
        return json_sha256([self.manifest, digests])

    def _array_metadata(self) -> list[bytes | None]:
        """Read the arrays' metadata. On S3, one listing can show that it is what we would write."""
        files = 2 + sum(1 + math.prod(array.grid) for array in self.arrays.values())
        etags = self.folder.etags() if files <= _FILES_PER_LISTING else {}

        def read(array: StoredArray) -> bytes | None:
            if (key := f"{array.name}/{METADATA}") in etags:
                expected = array.metadata()
                if etags[key] == hashlib.md5(expected, usedforsecurity=False).hexdigest():
                    return expected
            return self.folder.read(key)

        return self.folder.map(read, self.arrays.values())

    def attrs(self, root: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Check all metadata of the finished store, and return its attrs.

        ``root`` is what `read_group` returned for it, if that was read already.
        """
        attrs = root or read_group(self.folder)
        if attrs is None:
            raise self.unfinished_error()
        if attrs.get(ARRAYS_ATTR) != self._arrays_sha256():
            raise _edited_error(f"The {METADATA} of an array of {self.folder}")
        return {name: value for name, value in attrs.items() if name not in OWN_ATTRS}

    def unfinished_error(self) -> StoreError:
        """Say what to do about a store whose root is not written."""
        is_run = "run" in self.manifest
        way_out = "score it again, which resumes it" if is_run else "delete it and write it again"
        return StoreError(
            f"{self.folder} is unfinished: its writer was stopped, or is still at work. "
            f"Wait for it, or else {way_out}."
        )

    def verify(self) -> None:
        """Check the metadata and every chunk."""
        self.attrs()
        self.require_chunks()

    def dataset(self, attrs: Mapping[str, Any], load: Collection[str] = ()) -> xr.Dataset:
        """Return the store as a lazy Dataset. The short coordinates and ``load`` are read now."""
        now = [
            name
            for name, array in self.arrays.items()
            if name in load
            or (array.coordinate and (array.dims == [name] or not set(array.dims) & LONG_DIMS))
        ]
        arrays = (self.arrays[name] for name in now)
        loaded = dict(zip(now, self.folder.map(StoredArray.load, arrays), strict=True))
        variables: dict[str, Any] = {}
        coords: dict[str, Any] = {}
        for name, array in self.arrays.items():
            data = safe_text(loaded[name] if name in loaded else array.read_lazily())
            (coords if array.coordinate else variables)[name] = array.dims, data, array.attrs
        return xr.Dataset(variables, coords, attrs)


def _check_name(name: Hashable) -> None:
    reserved = (METADATA, MANIFEST_GROUP)
    if not isinstance(name, str) or name in reserved or re.search(r"^(\.|__|$)|[/\\\0]", name):
        raise InputError(f"A variable of a store cannot be named {name!r}. Rename it.")


def _dtype_name(name: Hashable, variable: xr.Variable) -> str:
    dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else variable.values.dtype
    if dtype.kind == "T":
        return "T"
    if dtype.kind not in "biufcMm" + TEXT_KINDS or dtype.char in "gG":
        raise InputTypeError(
            f"The variable {name!r} has the dtype {dtype}, which a store cannot hold. "
            "Convert it to numbers or text, or drop it."
        )
    return dtype.newbyteorder("<").str
