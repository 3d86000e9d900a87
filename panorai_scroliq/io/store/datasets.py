"""Writing a dataset as a zarr store, and opening stores."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress

import xarray as xr

from ...core.attrs import plain_attrs
from ...core.errors import InputError, InputTypeError, StoreError, some
from ...core.labels import SCORED_AS
from ...core.pairing import declaring
from ...engine.blocks import BLOCK
from ...engine.finishing import portable, stamped
from ...registry import EVALUATORS
from ..paths.files import Location, StorageOptions, require_new
from .arrays import await_writes
from .folder import MANIFEST, MANIFEST_GROUP, METADATA, DamageError, Folder, is_store
from .manifest import Store, is_own_group, json_attrs

PIXELS_PER_CHUNK = 2**21
ROWS_PER_CHUNK = BLOCK  # so that targets are hashed and scored as they are read
VALUES_PER_CHUNK = 2**22


def write_store(
    dataset: xr.Dataset, path: Location, *, storage_options: StorageOptions = None
) -> None:
    """Write a dataset to a new zarr 3 store, which plain ``xarray.open_zarr`` reads too.

    Every chunk is written and checksummed, and the store is marked complete last. A lazy dataset
    is computed chunk by chunk. If the write fails, what it wrote is removed.

    Parameters
    ----------
    dataset
        Panoramas, a spec, predictions, a result, or any other Dataset of numbers, times and text
        whose attrs are JSON. A spec or predictions that no longer match their digest are refused.
    path
        A path or an fsspec URL that does not exist yet.
    storage_options
        What fsspec needs for the URL, such as an endpoint.

    Examples
    --------
    >>> ps.write_store(ps.erp(np.full((4, 8), 2.5), units="m"), "room.zarr")
    >>> float(ps.open_store("room.zarr").value.mean())
    2.5
    """
    if not isinstance(dataset, xr.Dataset):
        raise InputTypeError(
            f"write_store takes an xarray Dataset and then a path, not a {type(dataset).__name__}. "
            "Build one with ps.erp, or with .to_dataset(name='value')."
        )
    folder = Folder.at(path, storage_options)
    attrs = json_attrs(plain_attrs(dataset.attrs), "dataset")
    store = Store.plan(dataset, folder, chunk_lengths(dataset))
    if not is_store(path, storage_options):  # which also reports an outage in our words
        require_new(folder.location, storage_options)
        if "content_sha256" in attrs:
            from ...scroll.spec.digest import verify

            verify(dataset)
        if store.claim():
            return _fill(store, dataset, attrs)
    state = "exists" if folder.read(METADATA) or not Store.find(folder) else "is unfinished"
    raise StoreError(
        f"{path} {state}, and nothing is overwritten. Choose a new name, or delete it."
    )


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


def open_store(
    path: Location,
    *,
    names: Mapping[str, str] | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Open a zarr store lazily.

    In a store from ``write_store``, an unfinished write, edited metadata, or a missing or damaged
    chunk is a ``StoreError`` that names it. Other zarr 2 and 3 stores open too, without those
    checks; what xarray reads as NaN is NaN, except a plain 0, False or single byte.

    Parameters
    ----------
    path
        A path or an fsspec URL.
    names
        New names for variables and dimensions, as in ``{"depth": "value", "y": "lat"}``.
    storage_options
        What fsspec needs for the URL, such as an endpoint.

    Examples
    --------
    >>> import xarray as xr
    >>> theirs = xr.Dataset({"depth": (("y", "x"), np.zeros((4, 8)))})
    >>> _ = theirs.to_zarr("theirs.zarr", zarr_format=2)
    >>> ps.open_store("theirs.zarr", names={"depth": "value", "y": "lat", "x": "lon"}).value.dims
    ('lat', 'lon')
    """
    folder = Folder.at(path, storage_options)
    if store := Store.find(folder):
        dataset = store.dataset(store.attrs())
    elif is_own_group(folder):
        raise DamageError(f"{path} has lost its {MANIFEST_GROUP}. Restore it from a copy.")
    elif is_store(path, storage_options):
        from .foreign import open_foreign

        dataset = open_foreign(folder)
    else:
        raise StoreError(
            f"There is no zarr store at {path}. Check the path. To make a store, use "
            "write_store or the command convert."
        )
    dataset = _renamed(dataset, names, path) if names else dataset
    if evaluator := EVALUATORS.get(str(dataset.attrs.get("evaluator"))):
        unstamped = "status" in dataset and SCORED_AS not in dataset.variables
        return stamped(dataset, evaluator) if unstamped else portable(dataset)
    is_input = "lat_north" in dataset.coords or "rotation" in dataset
    return declaring(dataset, "units", "convention") if is_input else dataset


def _renamed(dataset: xr.Dataset, names: Mapping[str, str], path: Location) -> xr.Dataset:
    known = list(dict.fromkeys([*dataset.variables, *dataset.dims]))
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"{path} has no variable or dimension {some(unknown)}, only {some(known, 20)}. "
            "In names, give the store's name first and the new one second."
        )
    try:
        return dataset.rename(names)
    except ValueError as error:
        raise InputError(f"names cannot be applied to {path}: {error}. Change them.") from None
