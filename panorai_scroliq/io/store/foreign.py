"""Zarr 2 and 3 stores that other programs wrote."""

import asyncio
import warnings
from contextlib import suppress
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore

from ...core.canonical import no_pointer
from ...core.errors import StoreError, some
from ..paths.files import describe_error, filesystem, is_url
from .folder import METADATA, Folder
from .manifest import OWN_ATTRS


class _Checkout(LocalStore):
    """A local store, in which Git LFS may have left pointers in place of chunks."""

    async def get(self, key: str, *arguments: Any, **keywords: Any) -> Any:
        content = await super().get(key, *arguments, **keywords)
        if content is not None:
            no_pointer(content[:64].to_bytes(), key)
        return content


class _Remote(FsspecStore):
    """A store that is read through `Folder`, which tells an outage from an absent chunk."""

    def __init__(self, folder: Folder) -> None:
        system, path = filesystem(folder.location, folder.storage_options)
        super().__init__(
            AsyncFileSystemWrapper(system, asynchronous=True), True, path, folder.absent
        )
        self.folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if "::" in self.folder.location:  # a zip file, which is opened once and not for each chunk
            return await super().get(key, prototype, byte_range)
        start, end = getattr(byte_range, "start", None), getattr(byte_range, "end", None)
        start = -byte_range.suffix if isinstance(byte_range, SuffixByteRequest) else start
        content = await asyncio.to_thread(self.folder.read, key, start, end)
        if content is None:
            return None
        return prototype.buffer.from_bytes(content[getattr(byte_range, "offset", 0) :])

    async def exists(self, key: str) -> bool:
        return await self.get(key, default_buffer_prototype(), RangeByteRequest(0, 1)) is not None


def zarr_store(folder: Folder) -> LocalStore | FsspecStore:
    """Return a folder as a read-only store of the zarr library."""
    if not is_url(folder.location):  # as text, a name with "::" would be taken for a URL
        return _Checkout(folder.location, read_only=True)
    return _Remote(folder)


def _lists(folder: Folder) -> bool:
    """Tell whether a store's arrays can be listed. Plain HTTP and some buckets list nothing."""
    if folder.location.startswith(("http://", "https://")):
        with suppress(StoreError):  # for a folder, a server has any error or a page of its own
            inside = (folder / name for name in folder.names())
            return any(one.read(METADATA) or one.read(".zarray") for one in inside)
        return False
    system, path = filesystem(folder.location, folder.storage_options)
    with suppress(PermissionError, FileNotFoundError):
        return bool(system.ls(path, detail=False))
    return False


def open_foreign(folder: Folder) -> xr.Dataset:
    """Open a zarr group lazily, in its own chunks."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Object at .* is not recognized")  # a .DS_Store
            stored = xr.open_zarr(
                zarr_store(folder),
                consolidated=not _lists(folder),  # it goes stale, and then hides arrays
                chunks=None,
                decode_cf=False,
            )
        for variable in stored.variables.values():
            _drop_harmless_fill(variable)
        dataset = xr.decode_cf(stored, decode_timedelta=False)
    except Exception as error:  # zarr and xarray raise many kinds for metadata that they reject
        raise StoreError(
            f"{folder} cannot be opened as a dataset ({type(error).__name__}: "
            f"{describe_error(error)}). It must be a zarr group whose arrays name their "
            "dimensions, as xarray's to_zarr writes it, with consolidated metadata if its server "
            "lists nothing."
        ) from error
    if not dataset.variables:
        inside = [name for name in folder.names() if name != METADATA and name[0] != "."]
        raise StoreError(
            f"{folder} holds no arrays. If it is an archive, or another group of groups, "
            f"add the name of one to the path: {some(inside) or 'it has none yet'}."
        )
    lazy = {
        name: (
            variable.dims,
            _LazyVariable(variable, f"{name!r} of {folder}").lazy(),
            variable.attrs,
        )
        for name, variable in dataset.data_vars.variables.items()
    }
    attrs = {name: value for name, value in dataset.attrs.items() if name not in OWN_ATTRS}
    return xr.Dataset(lazy, dataset.coords, attrs).drop_encoding()


class _LazyVariable:
    """Wraps a stored variable for dask, so that an error in reading it names the array."""

    def __init__(self, variable: xr.Variable, name: str) -> None:
        self._variable, self._name = variable, name
        self.shape, self.dtype, self.ndim = variable.shape, variable.dtype, variable.ndim

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._variable[key].values
        except MemoryError:
            raise
        except Exception as error:  # each codec and each backend has errors of its own
            raise StoreError(
                f"The array {self._name} could not be read ({describe_error(error)}). Check the "
                "storage, or restore the store from a copy."
            ) from error

    def lazy(self) -> da.Array:
        own = self._variable.encoding.get("preferred_chunks", {})
        chunks = tuple(own.get(dim, -1) for dim in self._variable.dims)
        return da.from_array(self, chunks, name=False, meta=np.empty((0,) * self.ndim, self.dtype))


def _drop_harmless_fill(variable: xr.Variable) -> None:
    """Keep a fill of 0 from turning zeros into NaN: zarr 2 gives every array that one unasked.

    Otherwise what xarray reads as NaN is no value, except in single bytes: labels and colours.
    """
    packed = {"scale_factor", "add_offset"} & variable.attrs.keys()
    for name in variable.attrs.keys() & {"_FillValue", "missing_value"}:
        is_wide = variable.dtype.kind in "fiu" and variable.dtype.itemsize > 1
        if not (packed or (is_wide and np.all(variable.attrs[name]))):
            del variable.attrs[name]
