"""Folders of panoramas as lazy ERP datasets."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import xarray as xr

from ...core.errors import InputWarning
from ...core.evaluator import resolve
from ...core.options import choice
from ...registry import EVALUATORS, panorama_kinds
from ...sphere.panoramas.dataset import erp
from ...sphere.panoramas.declaration import Panoramas
from ..paths.files import Location, StorageOptions
from ..paths.listing import list_files
from ..paths.splits import Samples, select_samples
from ..tables.samples import with_groups
from .decoding import SUFFIXES
from .loading import Loader, common_header


def read_panoramas(
    source: Location,
    *,
    kind: str = "range",
    encoding: str | None = None,
    scale: float | None = None,
    invalid: Sequence[float | str] | float | None = None,
    units: str | None = None,
    pattern: str | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    lat_range: tuple[float, float] | None = None,
    threshold: float | None = None,
    colors: Mapping[Any, int] | Sequence[Any] | Location | None = None,
    key: str | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read a file, a folder or a glob of panoramas as a lazy ERP dataset over ``sample``.

    ``value = stored * scale``. Scale and validity are declared, never guessed. Only a few headers
    are read now; a file that is damaged, or differs in size from the others, raises when it is
    computed.

    Parameters
    ----------
    source
        A path or an fsspec URL of PNG, TIFF, JPEG, npy, npz, EXR, PFM or .dpt files. A sample's
        label is its path below the folder, without the extension.
    kind
        ``"range"`` (float64), ``"region"`` (boolean), ``"class"`` (int32) or ``"image"``.
    encoding
        How a dataset stores range: ``"stanford2d3d"``, ``"matterport3d"``, ``"structured3d"`` or
        ``"3d60"``. It gives the scale to metres and the invalid values.
    scale
        The factor from stored numbers to values. Integer range needs this or an encoding.
    invalid
        The stored values that mean "no data", which may be NaN and inf.
    units
        The units after scaling, such as ``"m"``.
    pattern
        A regular expression, searched in each path below the folder. Its groups, joined by "_",
        are the label; named groups also become coordinates. Other files are skipped.
    samples
        The labels to read, or a split file with a label, a path or "rgb depth" on each line.
    missing_ok
        Whether to pass over ``samples`` that have no file, as for predictions.
    lat_range
        The outer edges ``(north, south)`` of a band, in degrees. The default is (90, -90), with
        a warning if the files are not 2:1.
    threshold
        For masks with more than two values: stored values above this are inside.
    colors
        For labels stored as colours: ``{(r, g, b): label}``, a list of colours whose positions
        are the labels, or a JSON file of either. A colour may be written ``"#rrggbb"``.
    key
        The array of an npz file, or the channel of an EXR file, where there are several.
    storage_options
        Passed to fsspec, for a URL.

    Returns
    -------
    xarray.Dataset
        As `erp` makes it, one sample per chunk. The attr ``reading`` holds what was declared:
        ``read_panoramas(other, kind=kind, **reading)`` reads alike.

    Examples
    --------
    >>> np.save("hall_depth.npy", np.array([[1500, 0]], np.uint16))
    >>> depth = ps.read_panoramas(".", encoding="structured3d", pattern="(.*)_depth")
    >>> hall = depth.sel(sample="hall")
    >>> hall.value.values.tolist(), hall.valid.values.tolist(), depth.units
    ([[1.5, 0.0]], [[True, False]], 'm')
    """
    declared: dict[str, Any] = {
        "encoding": encoding,
        "scale": scale,
        "invalid": invalid,
        "units": units,
        "pattern": pattern,
        "lat_range": lat_range,
        "threshold": threshold,
        "colors": colors,
        "key": key,
    }
    return open_panoramas(
        source,
        kind,
        declared,
        samples=samples,
        missing_ok=missing_ok,
        storage_options=storage_options,
    )


def open_panoramas(
    source: Location,
    kind: str,
    declared: Mapping[str, Any],
    *,
    samples: Samples | None = None,
    missing_ok: bool = False,
    likely_shape: tuple[int, int] | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Do what `read_panoramas` does. ``likely_shape`` settles a tie between the files' sizes."""
    evaluator = EVALUATORS[choice("kind", kind, panorama_kinds())]
    reading = evaluator.reading(declared)
    meaning = resolve(cast(Panoramas, evaluator.inputs).meaning)(reading)
    files = list_files(source, SUFFIXES, pattern=reading.pattern, storage_options=storage_options)
    if samples is not None:
        selected = select_samples(
            samples,
            files,
            source,
            names={file.name: label for label, file in files.items()},
            column=meaning.split_column,
            missing_ok=missing_ok,
            storage_options=storage_options,
        )
        files = {label: files[label] for label in selected}
    listed = list(files.values())

    common = common_header(listed, meaning, storage_options, likely_shape)
    if reading.lat_range is None and common.width != 2 * common.height:
        warnings.warn(
            f"{source} is {common.width}x{common.height}, not 2:1, and is read as a whole "
            "sphere. Give lat_range: a band's north and south edges, or else 90 and -90.",
            InputWarning,
            stacklevel=3,
        )
    value, valid = Loader(meaning, common, storage_options).arrays(listed)
    dataset = erp(
        value,
        valid=valid,
        units=reading.units,
        samples=list(files),
        dims=("sample", "lat", "lon", "channel")[: value.ndim],
        lat_range=reading.lat_range or (90, -90),
    )
    return with_groups(dataset, listed).assign_attrs(reading=reading.to_dict())
