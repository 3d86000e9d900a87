"""Opening many panoramas that are kept in one array: a zarr store, a netCDF file or a stack."""

import math
import operator
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ....core.canonical import no_pointer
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
from ..dataset import NOT_GIVEN, doubt_of_grid, erp, with_doubt
from ..declaration import PALETTE
from ..sides import has_validity
from .loading import HEADER_BYTES, make_meaning, name_in_errors
from .meaning import Array, Meaning
from .reading import PanoramaReading

MAX_STACK_BYTES = 8_000_000_000
"""The limit for a stack that must be read whole. A local npy file is read sample by sample."""
_NETCDF = ".nc", ".nc4"
_LAZILY: dict[str, Any] = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}


def open_stacked(
    source: Location, meaning: Meaning, samples: Samples | None, options: StorageOptions
) -> xr.Dataset | None:
    """Open a store, a netCDF file or a stack as it is stored. Return None for anything else."""
    suffix = suffix_of(source)
    # By its size alone, a server's page for a folder would pass for a file.
    if suffix not in (*decoding.SUFFIXES, *_NETCDF) or not file_size(source, options):
        return open_dataset(source, options) if is_store(source, options) else None
    if suffix in _NETCDF:
        return _open_netcdf(source, options)
    if suffix not in (".npy", ".npz", *hdf5.SUFFIXES) or meaning.reading.pattern:
        return None
    mapped, reading = suffix == ".npy" and not is_url(source), meaning.reading
    (file,) = list_files(source, [suffix], storage_options=options).values()
    content = file.read(options, HEADER_BYTES if mapped else None)

    def stack(key: str | None) -> da.Array | None:
        """Open the array under a key with a chunk for each sample, if it has enough axes."""
        with name_in_errors(file), decoding.format_of(content) as module:
            shape, dtype = module.shape_of(content, key) if hasattr(module, "array") else ((), None)
            axes = [n for n in shape if n != 1]
            if len(axes) < (4 if meaning.reads_channels else 3):
                return None
            if not mapped and math.prod(shape) * np.dtype(dtype).itemsize > MAX_STACK_BYTES:
                raise SampleError(f"holds over {MAX_STACK_BYTES:,} bytes. Save it as npy or zarr.")
            array = _MappedFile(file.location) if mapped else module.array(content, key)
            chunks = [1 if axis == shape.index(axes[0]) else -1 for axis in range(len(shape))]
            return da.from_array(array, chunks, name=False, meta=np.empty(0, dtype)).squeeze()

    value = stack(reading.key)
    if value is None or not _is_stack(value, meaning, samples):
        return None
    arrays = {reading.key or "value": value}
    for key in filter(None, (reading.mask, reading.confidence)):
        plane = stack(key)
        if plane is None or suffix == ".npy":
            raise InputError(
                f"{display_path(source)} is a stack. Save it with its mask and confidence as one "
                "npz, and name their keys."
            )
        arrays[key] = plane
    channels_last = value.ndim == 4 and value.shape[3] <= MAX_CHANNELS
    dims = ["lat", "lon", "channel"] if channels_last else ["channel", "lat", "lon"]
    return xr.Dataset(
        {n: (["sample", *(dims if a.ndim == 4 else ["lat", "lon"])], a) for n, a in arrays.items()}
    )


def _is_stack(array: da.Array, meaning: Meaning, samples: Samples | None) -> bool:
    """Return whether an array holds several samples, and not the channels of one."""
    if array.ndim > 3 or array.shape[-1] <= MAX_CHANNELS:
        return array.ndim == 4
    if len(array) > MAX_CHANNELS:
        return True
    if samples is not None and len(split_entries(samples, None)) == len(array):
        return True
    return not meaning.are_channels(array[:3].compute())


class _MappedFile:
    """An npy file that each task maps into memory for itself."""

    def __init__(self, path: str) -> None:
        self._path, whole = path, np.load(path, mmap_mode="r")
        self.shape, self.dtype, self.ndim = whole.shape, whole.dtype, whole.ndim

    def __getitem__(self, key: Any) -> Array:
        return np.array(np.load(self._path, mmap_mode="r")[key])


def _open_netcdf(source: Location, options: StorageOptions) -> xr.Dataset:
    system, path = filesystem(source, options)
    with remote_errors(source):
        classic = no_pointer(system.cat_file(path, end=64), display_path(source))[:3] == b"CDF"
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


def _rename_axes(store: xr.Dataset, key: str) -> xr.Dataset:
    """Take the last two axes for rows and columns, and a third for the samples."""
    store = store.rename({d: d[:3] for d in ("latitude", "longitude") if d in store.dims})
    last = store[key].dims[3:]
    if store[key].shape[3:] == (3,) and "channel" not in store.dims and last != ("lon",):
        store = store.rename({last[0]: "channel"})
    dims = [dim for dim in store[key].dims if dim != "channel"]
    if not {"lat", "lon"} <= set(dims) and len(dims) in (2, 3):
        store = store.drop_vars(dims[-2:], errors="ignore").rename(
            {dims[-2]: "lat", dims[-1]: "lon"}
        )
    others = [dim for dim in store[key].dims if dim not in ("lat", "lon", "channel")]
    if len(others) == 1 and others != ["sample"]:
        store = store.rename({others[0]: "sample"})
    return store


def read_stored(
    store: xr.Dataset, evaluator: Evaluator, declared: Mapping[str, Any], name: str
) -> xr.Dataset:
    """Apply a reading to a store, as `Meaning` does to files, and label it with `erp`."""
    meaning = make_meaning(evaluator, declared)
    reading = meaning.reading
    if of_files := [x for x in ("pattern", "colors", "dataset") if declared.get(x) is not None]:
        raise InputError(
            f"{name} is a store, and {some(of_files)} applies to files alone. Leave it out."
        )
    key = _find_value(store, reading, name)
    store = _rename_axes(store, key)
    if "lat_north" in store.variables:
        store = with_doubt(store, doubt_of_grid(store))
    stored = store[key]
    channel = ["channel"] if "channel" in stored.dims else []
    try:
        channels = min(stored.sizes["channel"], MAX_CHANNELS) if channel else 1
        meaning.validate_header(Header(1, 1, channels, stored.dtype))
    except SampleError as fault:
        raise InputError(f"{name} {fault}") from None
    kept = channel if meaning.has_channels else []
    value = xr.apply_ufunc(
        partial(_values, meaning, name, len(channel)),
        stored,
        input_core_dims=[channel],
        output_core_dims=[kept],
        output_dtypes=[meaning.values(np.empty(0, stored.dtype)).dtype],
        **_LAZILY,
    )
    masks = [store["valid"]] if "valid" in store.variables else []
    if reading.mask:
        masks.insert(0, store[reading.mask].fillna(0) != 0)
    if meaning.has_holes:
        validity = partial(_validity, meaning, len(channel))
        options = {"input_core_dims": [channel], "output_dtypes": [bool], **_LAZILY}
        masks.insert(0, xr.apply_ufunc(validity, stored, **options))
    valid = reduce(operator.and_, masks) if masks else None
    given = {"lat_range": reading.lat_range} if reading.lat_range else {}
    scaled = reading.factor not in (None, 1)
    stored_units = None if scaled else stored.attrs.get("units", store.attrs.get("units"))
    units = reading.units or stored_units
    value = value.drop_attrs(deep=False).drop_vars(f"{DECLARED}units", errors="ignore")
    planes = {
        "support": store.get("support"),
        "confidence": store.get(reading.confidence or "confidence"),
    }
    dataset = erp(value, valid=valid, units=units, **planes, **given)  # type: ignore[arg-type]
    # What the store declared, or left undeclared, stays so unless the reading speaks of it.
    if has_validity(store) or reading.mask or reading.invalid is not None:
        dataset["valid"].attrs.pop(NOT_GIVEN, None)
    elif "valid" in store.variables:
        dataset["valid"].attrs.update(store["valid"].attrs)
    palette = (
        {PALETTE: store.attrs[PALETTE]} if PALETTE in store.attrs and not reading.labels else {}
    )
    return dataset.assign_attrs(palette, reading=reading.to_dict())


def _find_value(store: xr.Dataset, reading: PanoramaReading, name: str) -> str:
    """Return the name of the variable to score, and check that the declared planes exist."""
    planes = [plane for plane in (reading.mask, reading.confidence) if plane]
    names = [key for key in store.data_vars if key not in ("valid", "support", *planes)]
    key = reading.key or (names[0] if len(names) == 1 else "value")
    if key not in names:
        raise InputError(f"{name} has no variable {key!r}, only {some(names)}. Name one with key.")
    if absent := [plane for plane in planes if plane not in store]:
        raise InputError(f"{name} has no variable {some(absent)}. Keep a store's planes in it.")
    return str(key)


def _values(meaning: Meaning, name: str, channel_axes: int, block: Array) -> Array:
    """Run `Meaning.extract` and `Meaning.values` on a block, as a picture of one column."""
    picture = Picture(block.reshape(-1, 1, block.shape[-1] if channel_axes else 1))
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            values = meaning.values(meaning.extract(picture))
        return values.reshape(block.shape[: block.ndim - (channel_axes > meaning.has_channels)])
    except SampleError as fault:
        raise InputError(f"{name} {fault}") from None


def _validity(meaning: Meaning, channel_axes: int, block: Array) -> Array:
    pixels = block.shape[: block.ndim - channel_axes]
    return meaning.validity(block.reshape(-1, 1, *block.shape[len(pixels) :])).reshape(pixels)
