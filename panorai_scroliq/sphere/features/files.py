"""Files of features: bearings, longitude and latitude, or ERP pixels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import Bools, Floats
from ...io.ambiguity import AmbiguousError, refuse_ambiguous
from ...io.paths.files import (
    Location,
    StorageOptions,
    filesystem,
    noting_source,
    suffix_of,
    zip_as_folder,
)
from ...io.paths.listing import ARRAY_SUFFIXES, File, list_files, with_groups
from ...io.paths.splits import Samples, select_files, select_samples
from ...io.tables.csv import read_columns
from ...io.tables.npz import NpzTable
from ...io.tables.table import Faults, InputTable
from ...runs.results import OnError
from ..geometry.bearings import lonlat_to_bearings, pixels_to_lonlat
from ..geometry.grid import ROUNDING_DEG
from ..vectors.files import LABEL_COLUMNS, label_function, raise_or_keep_faults, read_validity
from .dataset import features
from .declaration import Coordinates, FeatureReading, Units

SUFFIXES = (".csv", ".tsv", ".npz")
_UNREAD = (".txt", ".json", ".xlsx", ".xls", ".parquet", ".key", ".sift", *ARRAY_SUFFIXES)
_UNITS_OF_COLUMN = {"lon_deg": "degrees", "lon_rad": "radians"}
LAYOUTS: Mapping[str, Sequence[Sequence[str]]] = {
    "bearings": [("x", "y", "z")],
    "lonlat": [
        ("lon", "lat"),
        ("longitude", "latitude"),
        ("lon_deg", "lat_deg"),
        ("lon_rad", "lat_rad"),
    ],
    "pixels": [("column", "row"), ("col", "row"), ("u", "v"), ("x", "y")],
}
BUNDLES = {
    **dict.fromkeys(("bearings", "bearing"), ("x", "y", "z")),
    **dict.fromkeys(("pixels", "keypoints"), ("column", "row")),
    "lonlat": ("lon", "lat"),
    "scales": ("scale",),
}


@dataclass(frozen=True)
class _Sample:
    bearings: Floats = field(default_factory=lambda: np.empty((0, 3)))
    valid: Bools = field(default_factory=lambda: np.empty(0, bool))
    scales: Floats | None = None
    fault: str = ""


def read_features(
    source: Location,
    *,
    coordinates: Coordinates | None = None,
    shape: tuple[int, int] | None = None,
    lat_range: tuple[float, float] | None = None,
    pattern: str | None = None,
    units: Units | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    on_error: OnError = "raise",
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read features from one CSV or npz file, or from a folder or glob with one file per sample.

    The columns are ``x, y, z`` (bearings), ``lon, lat`` (degrees) or ``column, row`` (pixels, with
    centres at whole numbers), and perhaps ``scale`` and ``valid``. An npz file may hold whole
    arrays ``bearings``, ``lonlat`` or ``keypoints``. One file holds several samples if it has a
    column ``sample``.

    Parameters
    ----------
    source
        A path or an fsspec URL. A file's label is its path below the folder, without the extension.
    coordinates
        "bearings", "lonlat" or "pixels", where a file has several kinds.
    shape, lat_range
        For pixels: the panoramas' (H, W), and the outer edges (north, south) of a band.
    pattern
        A regular expression, searched in each path below the folder, as in `read_panoramas`.
    units
        "degrees" or "radians" for ``lon, lat``, or "pixels". Without it, a file is refused if all
        its features lie as near the origin as radians, or fractions of the size, would.
    samples
        The labels to read, or a split file.
    missing_ok
        Whether to pass over ``samples`` that are absent, as for predictions.
    on_error
        With "record", a faulty file or row is kept as the ``fault`` of its sample, so that scoring
        fails that sample.
    storage_options
        Passed to fsspec, for a URL.

    Returns
    -------
    xarray.Dataset
        As `features` makes it, in memory. ``read_features(other, **dataset.reading)`` reads alike.

    Examples
    --------
    >>> np.savez("hall.npz", keypoints=[[511.5, 255.5]])
    >>> ps.read_features(".", shape=(512, 1024)).bearing.sel(sample="hall").values
    array([[0., 0., 1.]])
    """
    reading = FeatureReading(
        coordinates=coordinates, shape=shape, lat_range=lat_range, pattern=pattern, units=units
    )
    files = list_files(
        source,
        SUFFIXES,
        pattern=pattern,
        unread=_UNREAD,
        all_count=samples is None and not missing_ok,
        storage_options=storage_options,
    )
    system, path = filesystem(zip_as_folder(source, storage_options), storage_options)
    with noting_source(source):
        if system.isfile(path):
            ((label, file),) = files.items()
            found, names = _read_file(file, label, LABEL_COLUMNS, reading, storage_options)
            labels = select_samples(
                samples,
                found,
                source,
                names=names,
                missing_ok=missing_ok,
                storage_options=storage_options,
            )
            dataset = _dataset({label: found[label] for label in labels})
        else:
            files = select_files(
                samples, files, source, missing_ok=missing_ok, storage_options=storage_options
            )
            dataset = _dataset(_read_folder(files, reading, on_error, storage_options))
            dataset = with_groups(dataset, list(files.values()))
        return raise_or_keep_faults(dataset, on_error).assign_attrs(reading=reading.to_dict())


def _read_folder(
    files: Mapping[str, File], reading: FeatureReading, on_error: OnError, options: StorageOptions
) -> dict[str, _Sample]:
    found = {}
    unreadable = []
    for label, file in files.items():
        try:
            inside, _ = _read_file(file, label, ["sample"], reading, options)
            if len(inside) > 1:
                raise InputError(
                    f"{file} holds the samples {some(inside)}. In a folder each file is "
                    "one sample: split it, or name that file alone."
                )
            (found[label],) = inside.values()
        except AmbiguousError:
            raise
        except InputError as error:
            unreadable.append(error)
            # If no file can be read, the fault lies in what was declared.
            if on_error != "record" or len(unreadable) == len(files):
                raise unreadable[0] from None
            found[label] = _Sample(fault=str(error))
    return found


def _read_file(
    file: File,
    label: str,
    label_columns: Sequence[str],
    reading: FeatureReading,
    options: StorageOptions,
) -> tuple[dict[str, _Sample], dict[str, str]]:
    """Return a file's samples by label, and the label of each name as it is written."""
    kinds = [reading.coordinates] if reading.coordinates else list(LAYOUTS)
    layouts = [layout for kind in kinds for layout in LAYOUTS[kind]]
    table: InputTable
    if suffix_of(file) == ".npz":
        table = NpzTable(file, layouts, BUNDLES, options)
    else:
        table = read_columns(file, *layouts, storage_options=options)
    faults: Faults = {}
    bearings, scales = _read_bearings(table, kinds, reading, faults)
    valid = read_validity(table, len(bearings), faults)

    members: dict[str, Any] = {label: np.arange(len(bearings))}
    names: dict[str, str] = {}
    column = next((name for name in label_columns if name in table), None)
    if column and len(bearings):
        written, members = table.labels(column), defaultdict(list)
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(written):  # an accent may be composed in two ways
            own_label = label_function(column)(name)
            names[name] = spellings.setdefault(normalize("NFC", own_label), own_label)
        for row, name in enumerate(written):
            members[names[name]].append(row)
    faulty = np.zeros(len(bearings), bool)
    faulty[list(faults)] = True
    found = {}
    for name, own in members.items():
        own = np.asarray(own)
        fault = faults[own[faulty[own].argmax()]] if faulty[own].any() else ""
        found[name] = _Sample(
            bearings[own], valid[own], None if scales is None else scales[own], fault
        )
    return found, names


def _choose_columns(table: InputTable, kinds: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Choose the columns that give the directions."""
    found = {
        kind: layouts[0]
        for kind in kinds
        if (layouts := [layout for layout in LAYOUTS[kind] if table.has_all(layout)])
    }
    if found.get("pixels") == ("x", "y") and "z" in table:
        del found["pixels"]
    if len(found) != 1:
        both = " and ".join(", ".join(layout) for layout in found.values())
        raise InputError(
            f"{table.source} has the columns {both}. Choose with coordinates, from {list(found)}."
            if found
            else f"{table.source} has the bearings x, y, z and no pixels. Leave shape out."
        )
    return found.popitem()


def _read_bearings(
    table: InputTable, kinds: Sequence[str], reading: FeatureReading, faults: Faults
) -> tuple[Floats, Floats | None]:
    """Return each row's bearing, and its scale if the table has scales."""
    kind, names = _choose_columns(table, kinds)
    largest = {"lonlat": 360, "pixels": max(reading.shape or [np.inf])}.get(kind, np.inf)
    columns = [*names, "scale"] if "scale" in table else names
    values = table.coordinates(*columns, faults=faults, largest=largest)
    scales = values[:, -1] if "scale" in table else None
    if kind == "bearings":
        return values[:, :3], scales
    lon, lat = values[:, 0], values[:, 1]
    units = reading.units or _UNITS_OF_COLUMN.get(names[0])
    if kind == "lonlat":
        if units == "radians":
            lon, lat = np.degrees(lon), np.degrees(lat)
        elif not units and _all_within(table, values[:, :2], (2 * np.pi, np.pi)):
            refuse_ambiguous(
                f"All the features of {table.source} lie within a few degrees of the centre, as "
                "radians would. Declare units='radians' or 'degrees' (--prediction-units, "
                "--reference-units)."
            )
        outside = (np.abs(lon) > 360) | (np.abs(lat) > 90 + ROUNDING_DEG)
        place, way_out = (
            "the sphere",
            f"Give {units or 'degrees'}, and check that the two are not swapped",
        )
    elif reading.shape is None or reading.lat_range is None:
        raise InputError(
            f"{table.source} has the pixels {', '.join(names)}. Give the panoramas' shape (H, W)."
        )
    else:
        height, width = reading.shape
        if not units and _all_within(table, values[:, :2], (1, 1)):
            refuse_ambiguous(
                f"All the features of {table.source} lie within a pixel of the corner, as "
                "fractions of the size would. Save them as pixels or, if they are, declare "
                "units='pixels' (--prediction-units, --reference-units)."
            )
        outside = (lon < -1) | (lon > width) | (lat < -0.5) | (lat > height - 0.5)
        place = f"a panorama {width} wide and {height} high"
        way_out = "Check shape, which is (H, W)"
        x, y = (np.where(outside, np.nan, pixel) for pixel in (lon, lat))
        lon, lat = pixels_to_lonlat(x, y, reading.shape, lat_range=reading.lat_range)
    for row in np.flatnonzero(outside).tolist():
        cells = ", ".join(f"{name} {x:g}" for name, x in zip(names, values[row], strict=False))
        faults[row] = f"{table.where(row)} has {cells}, which is outside {place}. {way_out}."
    return lonlat_to_bearings(lon, np.where(outside, np.nan, lat)), scales


def _all_within(table: InputTable, places: Floats, bounds: tuple[float, float]) -> bool:
    """Tell whether more features lie near the origin than chance or a typed example puts there."""
    if (abs(places[:1]) > bounds).any() and "valid" not in table:  # as in most files
        return False
    places = places[read_validity(table, len(places), {}) & np.isfinite(places).all(axis=1)]
    measured = (abs(places - places.round(2)) > 1e-6).any(axis=1).sum()
    return bool((abs(places) <= bounds).all() and (len(places) >= 20 or measured >= 3))


def _dataset(found: Mapping[str, _Sample]) -> xr.Dataset:
    faults = [sample.fault for sample in found.values()]
    scales = None
    if scaled := [label for label, sample in found.items() if sample.scales is not None]:
        scales = []
        for i, (label, sample) in enumerate(found.items()):
            scales.append(np.ones(len(sample.valid)) if sample.scales is None else sample.scales)
            if sample.scales is None and sample.valid.any():
                faults[i] = faults[i] or (
                    f"The sample {label!r} has no scales, and {scaled[0]!r} has. "
                    "Give them in every file or in none."
                )
    dataset = features(
        [sample.bearings for sample in found.values()],
        valid=[sample.valid for sample in found.values()],
        scales=scales,
        samples=list(found),
    )
    return dataset.assign(fault=xr.Variable("sample", np.array(faults, object)))
