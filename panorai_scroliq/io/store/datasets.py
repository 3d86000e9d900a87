"""Writing a dataset as a zarr store, and opening stores."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress

import xarray as xr

from ...core.attrs import plain_attrs
from ...core.errors import StoreError
from ...engine.blocks import BLOCK
from ..paths.files import Location, StorageOptions, display_path, require_new
from .arrays import await_writes
from .folder import MANIFEST, MANIFEST_GROUP, METADATA, DamageError, Folder, is_store
from .manifest import Store, is_own_group, json_attrs

PIXELS_PER_CHUNK = 2**21
ROWS_PER_CHUNK = BLOCK  # so that targets are hashed and scored as they are read
VALUES_PER_CHUNK = 2**22


def write_dataset(
    dataset: xr.Dataset, path: Location, storage_options: StorageOptions = None
) -> None:
    """Write a dataset to a new store. If that fails, what was written is removed."""
    folder = Folder.at(path, storage_options)
    attrs = json_attrs(plain_attrs(dataset.attrs), "dataset")
    store = Store.plan(dataset, folder, chunk_lengths(dataset))
    require_no_store(path, storage_options)
    if not store.claim():
        raise StoreError(f"{folder} exists: another writer came first. Choose a new name.")
    _fill(store, dataset, attrs)


def require_no_store(path: Location, storage_options: StorageOptions = None) -> None:
    """Refuse a place that is taken, and say so if a killed writer may have left it."""
    folder = Folder.at(path, storage_options)
    # Reading comes first, since it reports an outage in our words.
    if folder.read(METADATA) is None and (store := Store.find(folder)):
        raise store.unfinished_error()
    require_new(folder.location, storage_options)


def _fill(store: Store, dataset: xr.Dataset, attrs: Mapping[str, object]) -> None:
    try:
        store.write(dataset, store.chunks())
        store.finish(attrs)
    except BaseException:
        with suppress(StoreError):  # the first error says more
            store.folder.remove(MANIFEST)  # from here on, no further chunk is begun
            await_writes(store.manifest["id"])
            store.folder.remove()
        raise


def chunk_lengths(dataset: xr.Dataset) -> dict[Hashable, int]:
    """Choose the chunk length along each dimension that is split."""
    sizes = dataset.sizes
    if "lat" in sizes and "lon" in sizes:
        bands = max(1, math.ceil(sizes["lat"] * sizes["lon"] / PIXELS_PER_CHUNK))
        lengths = {dim: 1 for dim in sizes if dim not in ("lon", "channel")}
        return lengths | {"lat": math.ceil(sizes["lat"] / bands)}
    lengths = {}
    for variable in dataset.variables.values():
        room = VALUES_PER_CHUNK
        for dim in reversed(variable.dims):
            fitting = min(ROWS_PER_CHUNK, 1 << max(room, 1).bit_length() - 1)
            lengths[dim] = min(fitting, lengths.get(dim, fitting))
            room //= max(1, min(sizes[dim], lengths[dim]))
    return lengths


def open_dataset(path: Location, storage_options: StorageOptions = None) -> xr.Dataset:
    """Open a store of ours, or another program's, lazily."""
    folder = Folder.at(path, storage_options)
    if store := Store.find(folder):
        return store.dataset(store.attrs())
    if is_own_group(folder):
        raise DamageError(
            f"{display_path(path)} has lost its {MANIFEST_GROUP}. Restore it from a copy."
        )
    if not is_store(path, storage_options):
        raise StoreError(
            f"There is no zarr store at {display_path(path)}. Check the path. To make a store, use "
            "write_store or the command convert."
        )
    from .foreign import open_foreign  # zarr is slow to import, and our own stores need none

    return open_foreign(folder)
