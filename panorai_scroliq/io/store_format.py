"""The format of our stores: a manifest first, then every chunk, and the root's metadata last."""

import hashlib
import json
import math
import re
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

from ..core.canonical import freeze, json_sha256, thaw
from ..core.errors import InputError, InputTypeError, StoreError
from .store_arrays import TEXT_KINDS, Index, StoredArray
from .store_folder import MANIFEST, METADATA, Folder

FORMAT = 1
FORMAT_ATTR = "panorai_scroliq_format"
CHECKSUM_ATTR = "panorai_scroliq_sha256"
OWN_ATTRS = (FORMAT_ATTR, CHECKSUM_ATTR, "coordinates")
LONG_DIMS = ("target", "pair")
"""Dimensions of which not even the coordinates are loaded at open."""

Chunk = tuple[str, Index]


def group_metadata(attrs: Mapping[str, Any]) -> bytes:
    """Write the ``zarr.json`` of a group."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attrs}
    return json.dumps(group, indent=1).encode()


def group_attrs(content: bytes, name: object) -> dict[str, Any]:
    """Read the attrs out of a ``zarr.json``, refusing a format that is newer than ours."""
    try:
        attrs = {**json.loads(content).get("attributes", {})}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise StoreError(f"{name} is damaged: it is no zarr metadata. Restore it.") from None
    if attrs.get(FORMAT_ATTR, FORMAT) != FORMAT:
        raise StoreError(
            f"{name} has the format version {attrs[FORMAT_ATTR]!r:.40}, and this release reads "
            f"version {FORMAT}. Install a newer panorai-scroliq."
        )
    return attrs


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
        """Lay a dataset out, with the given chunk length along each dimension that is split."""
        arrays = {}
        for name, variable in dataset.variables.items():
            _check_name(name)
            # A label for each of a million samples need not have a file for each.
            whole = name in dataset.coords and not set(variable.dims) & set(LONG_DIMS)
            split = {} if whole and variable.chunks is None else chunks
            arrays[name] = {
                "dims": [str(dim) for dim in variable.dims],
                "shape": list(variable.shape),
                "chunks": [max(1, min(split.get(d, n), n)) for d, n in variable.sizes.items()],
                "dtype": _dtype_name(name, variable),
                "attrs": json_attrs(variable.attrs, str(name)),
                "coordinate": name in dataset.coords,
            }
        return cls(folder, {FORMAT_ATTR: FORMAT, "id": uuid.uuid4().hex, "arrays": arrays, **notes})

    @classmethod
    def find(cls, folder: Folder) -> Self | None:
        """Read the manifest of a store of ours, finished or not."""
        content = folder.read(MANIFEST)
        if content is None:
            return None
        manifest = group_attrs(content, folder / MANIFEST)
        if manifest.pop(CHECKSUM_ATTR, None) != _sha256(manifest):
            raise StoreError(f"{folder / MANIFEST} was edited or damaged. Restore it.")
        return cls(folder, manifest)

    @property
    def arrays(self) -> dict[str, StoredArray]:
        """The variables by name."""
        return {
            name: StoredArray(self.folder, self.manifest["id"], name, **entry)
            for name, entry in self.manifest["arrays"].items()
        }

    def claim(self) -> bool:
        """Take the place, unless another writer has."""
        sealed = self.manifest | {CHECKSUM_ATTR: _sha256(self.manifest)}
        return self.folder.create(MANIFEST, group_metadata(sealed))

    def chunks(self) -> list[Chunk]:
        """List every chunk."""
        return [(name, index) for name, array in self.arrays.items() for index in array.indices()]

    def faults(self) -> dict[Chunk, str]:
        """Read every chunk, and say what is wrong with those that are missing or damaged."""
        checks = {n: a.checking() for n, a in self.arrays.items() if math.prod(a.shape)}
        return {
            (name, index): fault
            for name, faults in dask.compute(checks)[0].items()
            for index, fault in np.ndenumerate(faults)
            if fault
        }

    def write(self, dataset: xr.Dataset, chunks: list[Chunk]) -> None:
        """Compute and write some chunks, in one graph, so that variables share their work."""
        arrays, keys = self.arrays, []
        tasks: dict[str, Any] = {}
        for name, index in chunks:
            array, variable = arrays[name], dataset.variables[name]
            if variable.chunks is None:
                array.write(variable[array.region(index)].values, index)
                continue
            if name not in tasks:
                tasks[name] = array.writing(variable.data)
            keys.append((tasks[name].name, *index))
        if keys:
            last = f"write-store-{uuid.uuid4().hex}"
            layer: Any = {(last,): (len, keys)}
            graph = HighLevelGraph.from_collections(last, layer, list(tasks.values()))
            da.Array(graph, last, (), dtype=int).compute()

    def finish(self, attrs: Mapping[str, Any]) -> bool:
        """Mark the store complete, unless another writer has."""
        for name, array in self.arrays.items():
            self.folder.create(f"{name}/{METADATA}", array.metadata())
        attrs = {name: value for name, value in attrs.items() if name not in OWN_ATTRS}
        coordinates = [n for n, a in self.arrays.items() if a.coordinate and a.dims != [n]]
        attrs |= {"coordinates": " ".join(coordinates)} if coordinates else {}
        attrs[FORMAT_ATTR] = FORMAT
        attrs[CHECKSUM_ATTR] = self._seal(attrs)
        return self.folder.create(METADATA, group_metadata(attrs))

    def _seal(self, attrs: Mapping[str, Any]) -> str:
        """Hash all the metadata, which zarr's own checksums do not cover."""
        names = list(self.manifest["arrays"])
        files = self.folder.read_all([f"{name}/{METADATA}" for name in names])
        digests = []
        for name, content in zip(names, files, strict=True):
            if content is None:
                raise StoreError(
                    f"The array {name!r} of {self.folder} is missing. "
                    "Restore it from a copy, or write the store again."
                )
            digests.append(hashlib.sha256(content).hexdigest())
        return _sha256([attrs, self.manifest, digests])

    def attrs(self) -> dict[str, Any]:
        """Read the attrs of the finished store, and check all its metadata."""
        content = self.folder.read(METADATA)
        if content is None:
            raise StoreError(
                f"{self.folder} is unfinished: its writer was stopped, or is still at work. "
                "Wait for it, or write it again."
            )
        attrs = group_attrs(content, self.folder / METADATA)
        if attrs.pop(CHECKSUM_ATTR, None) != self._seal(attrs):
            raise StoreError(
                f"The metadata (a {METADATA}) of {self.folder} was edited or damaged. Restore it "
                "from a copy. To change a store, write a new one with write_store."
            )
        return {name: value for name, value in attrs.items() if name not in OWN_ATTRS}

    def dataset(self, attrs: Mapping[str, Any]) -> xr.Dataset:
        """Label the arrays, reading nothing but the short coordinates."""
        variables: dict[str, Any] = {}
        coords: dict[str, Any] = {}
        for name, array in self.arrays.items():
            short = array.dims == [name] or not set(array.dims) & set(LONG_DIMS)
            data = array.load() if array.coordinate and short else array.lazy()
            (coords if array.coordinate else variables)[name] = (array.dims, data, array.attrs)
        return xr.Dataset(variables, coords, attrs)


def _sha256(document: Any) -> str:
    try:
        return json_sha256(document)
    except (ValueError, RecursionError):  # nothing that we write: it then matches no checksum
        return ""


def _check_name(name: Hashable) -> None:
    reserved = (METADATA, MANIFEST.partition("/")[0])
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
