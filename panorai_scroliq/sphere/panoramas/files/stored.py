"""Many panoramas in one array, read with what can be declared about files."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ....core.errors import InputError, SampleError, import_extra, some
from ....core.pairing import DECLARED
from ....io.paths.files import (
    Location,
    StorageOptions,
    describe_error,
    display_path,
    file_size,
    filesystem,
    is_url,
    remote_errors,
    suffix_of,
)
from ....io.paths.listing import list_files
from ....io.paths.splits import Samples, split_entries
from ....io.pictures import decoding
from ....io.pictures.formats import hdf5
from ....io.pictures.picture import MAX_CHANNELS, Header, Picture
from ....io.store.datasets import open_dataset
from ....io.store.folder import is_store
from ....runs.evaluator import Evaluator
from ..dataset import erp
from .loading import HEADER_BYTES, make_meaning, name_in_errors
from .meaning import Array, Meaning

MAX_STACK_BYTES = 8_000_000_000
"""Of an array that is read whole. A local npy file is read sample by sample."""


def open_labelled(
    source: Location, meaning: Meaning, samples: Samples | None, options: StorageOptions
) -> xr.Dataset | None:
    """Open a zarr store, a netCDF file or a stack of panoramas, or give None for anything else."""
    suffix = suffix_of(source)
    if not file_size(source, options):
        return open_dataset(source, options) if is_store(source, options) else None
    if suffix in (".nc", ".nc4"):
        return _netcdf(source, options)
    if suffix not in (".npy", ".npz", *hdf5.SUFFIXES) or meaning.reading.pattern:
        return None
    mapped, reading = suffix == ".npy" and not is_url(source), meaning.reading
    (file,) = list_files(source, [suffix], storage_options=options).values()
    content = file.read(options, HEADER_BYTES if mapped else None)

    def stack(key: str | None) -> Any:
        with name_in_errors(file), decoding.format_of(content) as module:
            shape, dtype = module.shape_of(content, key) if hasattr(module, "array") else ((), None)
            if len(axes := [n for n in shape if n != 1]) < 3 + meaning.has_channels:
                return None
            if not mapped and math.prod(shape) * np.dtype(dtype).itemsize > MAX_STACK_BYTES:
                raise SampleError(f"holds over {MAX_STACK_BYTES:,} bytes. Save it as npy or zarr.")
            array = _Mapped(file.location) if mapped else module.array(content, key)
            chunks = [1 if axis == shape.index(axes[0]) else -1 for axis in range(len(shape))]
            return da.from_array(array, chunks, name=False, meta=np.empty(0, dtype)).squeeze()

    value = stack(reading.key)
    if value is None or not _is_stack(value, samples):
        return None
    planes = {name: stack(name) for name in (reading.mask, reading.confidence) if name}
    if any(plane is None or suffix == ".npy" for plane in planes.values()):
        raise InputError(
            f"{display_path(source)} is a stack. Save it with its mask and confidence as one npz, "
            "and name their keys."
        )
    arrays = {reading.key or "value": value} | planes
    last = value.ndim == 4 and value.shape[3] <= MAX_CHANNELS
    dims = ["lat", "lon", "channel"] if last else ["channel", "lat", "lon"]
    return xr.Dataset(
        {n: (["sample", *(dims if a.ndim == 4 else ["lat", "lon"])], a) for n, a in arrays.items()}
    )


def _is_stack(array: da.Array, samples: Samples | None) -> bool:
    """Tell a few samples from the equal channels of one."""
    if array.ndim > 3 or array.shape[-1] <= MAX_CHANNELS:
        return array.ndim == 4
    if len(array) > MAX_CHANNELS or (
        samples is not None and len(split_entries(samples, None)) == len(array)
    ):
        return True
    first, *others = array[:3].compute()
    return not all(np.array_equal(first, other, equal_nan=True) for other in others)


class _Mapped:
    """An npy file that each task maps for itself."""

    def __init__(self, path: str) -> None:
        self._path, whole = path, np.load(path, mmap_mode="r")
        self.shape, self.dtype, self.ndim = whole.shape, whole.dtype, whole.ndim

    def __getitem__(self, key: Any) -> Array:
        return np.array(np.load(self._path, mmap_mode="r")[key])


def _netcdf(source: Location, options: StorageOptions) -> xr.Dataset:
    system, path = filesystem(source, options)
    with remote_errors(source):
        classic = system.cat_file(path, end=3) == b"CDF"
    if not classic:
        import_extra("h5netcdf", extra="hdf5", purpose=f"Reading {display_path(source)}")
    try:
        opened = system.open(path) if is_url(source) else path
        dataset = xr.open_dataset(opened, engine="scipy" if classic else "h5netcdf")
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{display_path(source)} cannot be read as netCDF ({describe_error(error)}). Copy it "
            "again."
        ) from None
    stacked = {v.dims[0] for v in dataset.data_vars.values() if v.ndim > 2}
    return dataset.chunk(dict.fromkeys(stacked - {"lat", "latitude", "channel"}, 1))


def _with_usual_axes(store: xr.Dataset, key: str) -> xr.Dataset:
    """Take the last two axes for rows and columns, and a third for the samples."""
    store = store.rename({d: d[:3] for d in ("latitude", "longitude") if d in store.dims})
    dims = [dim for dim in store[key].dims if dim != "channel"]
    if not {"lat", "lon"} <= set(dims) and len(dims) in (2, 3):
        store = store.drop_vars(dims[-2:], errors="ignore").rename(
            {dims[-2]: "lat", dims[-1]: "lon"}
        )
    others = [dim for dim in store[key].dims if dim not in ("lat", "lon", "channel")]
    return (
        store.rename({others[0]: "sample"})
        if len(others) == 1 and "sample" not in others
        else store
    )


def read_stored(
    store: xr.Dataset, evaluator: Evaluator, declared: Mapping[str, Any], name: str
) -> xr.Dataset:
    """Return the store with its values scaled, and its invalid values in ``valid``."""
    meaning = make_meaning(evaluator, declared)
    reading = meaning.reading
    beside = ("valid", "support", reading.mask, reading.confidence)
    names = [name for name in store.data_vars if name not in beside]
    if idle := [
        flag for flag in ("pattern", "colors", "dataset") if declared.get(flag) is not None
    ]:
        raise InputError(
            f"{name} is a store, and {some(idle)} applies to files alone. Leave it out."
        )
    key = reading.key or (names[0] if len(names) == 1 else "value")
    if key not in names:
        raise InputError(f"{name} has no variable {key!r}, only {some(names)}. Name one with key.")
    if absent := [plane for plane in beside[2:] if plane and plane not in store]:
        raise InputError(f"{name} has no variable {some(absent)}. Keep a store's planes in it.")
    store = _with_usual_axes(store, str(key))
    stored, pixel = store[key], [["channel"] * ("channel" in store[key].dims)]
    lazily: Any = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}
    try:
        meaning.validate_header(Header(1, 1, 1, stored.dtype))
    except SampleError as fault:
        raise InputError(f"{name} {fault}") from None
    dtype = meaning.values(np.empty(0, stored.dtype)).dtype
    own = pixel if meaning.has_channels else [[]]
    value = xr.apply_ufunc(
        partial(_values, meaning, name, len(own[0])),
        stored,
        input_core_dims=own,
        output_core_dims=own,
        output_dtypes=[dtype],
        **lazily,
    )
    valid = store.get("valid")
    if reading.mask:
        marked = store[reading.mask].fillna(0) != 0
        valid = marked if valid is None else marked & valid
    if meaning.has_holes:
        usable = partial(_validity, meaning, len(pixel[0]))
        known = xr.apply_ufunc(
            usable, stored, input_core_dims=pixel, output_dtypes=[bool], **lazily
        )
        valid = known if valid is None else known & valid
    given = {"lat_range": reading.lat_range} if reading.lat_range else {}
    scaled = reading.factor not in (None, 1)
    units = reading.units or (
        None if scaled else stored.attrs.get("units", store.attrs.get("units"))
    )
    value = value.drop_attrs(deep=False).drop_vars(f"{DECLARED}units", errors="ignore")
    planes = {
        "support": store.get("support"),
        "confidence": store.get(reading.confidence or "confidence"),
    }
    dataset = erp(value, valid=valid, units=units, **planes, **given)  # type: ignore[arg-type]
    return dataset.assign_attrs(reading=reading.to_dict())


def _values(meaning: Meaning, name: str, own_axes: int, block: Array) -> Array:
    picture = Picture(block.reshape(-1, 1, block.shape[-1] if own_axes else 1))
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            return meaning.values(meaning.extract(picture)).reshape(block.shape)
    except SampleError as fault:
        raise InputError(f"{name} {fault}") from None


def _validity(meaning: Meaning, own_axes: int, block: Array) -> Array:
    pixels = block.shape[: block.ndim - own_axes]
    return meaning.validity(block.reshape(-1, 1, *block.shape[len(pixels) :])).reshape(pixels)
