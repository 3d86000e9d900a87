"""Writing and opening stores, with what results, specs and inputs each need there."""

from collections.abc import Mapping

import xarray as xr

from ..core.errors import InputError, InputTypeError, some
from ..core.pairing import with_declared_coords
from ..io.paths.files import Location, StorageOptions, display_path
from ..io.store.datasets import open_dataset, write_dataset
from ..registry import EVALUATORS
from ..runs.labels import SCORED_AS, stamp, with_portable_attrs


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
    if "content_sha256" in dataset.attrs:
        from ..scroll.spec.digest import verify

        verify(dataset)
    write_dataset(dataset, path, storage_options)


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
    dataset = open_dataset(path, storage_options)
    dataset = _renamed(dataset, names, path) if names else dataset
    if evaluator := EVALUATORS.get(str(dataset.attrs.get("evaluator"))):
        unstamped = "status" in dataset and SCORED_AS not in dataset.variables
        return stamp(dataset, evaluator) if unstamped else with_portable_attrs(dataset)
    is_input = "lat_north" in dataset.coords or "rotation" in dataset
    return with_declared_coords(dataset, "units", "convention") if is_input else dataset


def _renamed(dataset: xr.Dataset, names: Mapping[str, str], path: Location) -> xr.Dataset:
    known = list(dict.fromkeys([*dataset.variables, *dataset.dims]))
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"{display_path(path)} has no variable or dimension {some(unknown)}, only "
            f"{some(known, 20)}. In names, give the store's name first and the new one second."
        )
    try:
        return dataset.rename(names)
    except ValueError as error:
        raise InputError(
            f"names cannot be applied to {display_path(path)}: {error}. Change them."
        ) from None
