"""Files of a room's corners: HorizonNet's text and JSON, which Structured3D shares."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.ambiguity import AmbiguousError
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    noting_source,
    read_json,
    require_size,
    suffix_of,
)
from ...io.paths.listing import ARRAY_SUFFIXES, File, list_files, with_groups
from ...io.paths.splits import Samples, select_files
from ...io.store.folder import is_store
from ...io.tables.table import TextTable
from ...io.tables.text import numeric_rows, read_lines
from ...runs.results import OnError
from ...runs.sources import Reference, Source
from ..datasets.presets import dataset_named
from ..datasets.trees import Tree
from ..vectors.files import raise_or_keep_faults
from .declaration import MAX_CORNERS, LayoutReading

SUFFIXES = (".txt", ".json")
_UNREAD = (".csv", ".tsv", ".xlsx", ".xml", *ARRAY_SUFFIXES)
MAX_BYTES = 1_000_000


def read_layouts(
    source: Location,
    *,
    shape: tuple[int, int] | None = None,
    pattern: str | None = None,
    dataset: str | None = None,
    split: str | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    on_error: OnError = "raise",
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read the corners of rooms, from a file, a folder or a glob with one file for each.

    A text file has ``column row`` on each line: a ceiling corner, then the floor corner below it,
    and so on along the walls. Whole numbers are pixel centres. HorizonNet's JSON has the same as
    ``uv = [column / W, row / H]``, with no half pixel.

    Parameters
    ----------
    source
        A path or an fsspec URL.
    shape
        The panoramas' (H, W), which the files do not store.
    dataset, split
        As in `read_dataset`. The dataset gives the shape.
    pattern, samples, missing_ok, on_error, storage_options
        As in `read_features`.

    Returns
    -------
    xarray.Dataset
        ``lonlat`` in degrees over (sample, corner, height, angle), and each one's ``corners``.

    Examples
    --------
    >>> np.savetxt("box.txt", [[x, y] for x in (128, 384, 640, 896) for y in (180, 350)])
    >>> ps.read_layouts("box.txt", shape=(512, 1024)).corners.values
    array([4])
    """
    reading = LayoutReading(shape=shape, pattern=pattern, dataset=dataset)
    return _read(source, reading, split, samples, missing_ok, on_error, storage_options)


def _read(
    source: Location,
    reading: LayoutReading,
    split: str | None,
    samples: Samples | None,
    missing_ok: bool,
    on_error: OnError,
    options: StorageOptions = None,
    reference_tree: Tree | None = None,
    strict: bool = True,
) -> xr.Dataset:
    shape, coords = reading.shape, dict[str, Any]()
    if reading.dataset:
        tree = _tree(reading.dataset, source, options)
        files, coords = tree.select(samples, split, missing_ok, strict, options)
        shape = shape or tree.kind.reading["shape"]
        if reading.pattern:
            raise InputError(f"The dataset {reading.dataset} fixes the pattern. Leave it out.")
    elif split:
        raise InputError("A split is a rule of a public dataset. Name that too (--dataset).")
    else:
        files = list_files(
            source,
            SUFFIXES,
            pattern=reading.pattern,
            unread=_UNREAD,
            all_count=samples is None and not missing_ok,
            storage_options=options,
        )
        files = reference_tree.relabel(files, source) if reference_tree else files
        files = select_files(samples, files, source, missing_ok=missing_ok, storage_options=options)
    if shape is None:
        raise InputError(
            f"{display_path(source)} does not store its panoramas' size. Give shape (--shape H W, "
            "or beside a protocol --reference-shape H W)."
        )
    rooms, faults = [], np.full(len(files), "", object)
    for i, file in enumerate(files.values()):
        try:
            rooms.append(_read_corners(file, shape, options))
        except AmbiguousError:
            raise
        except InputError as error:
            rooms.append(np.empty((0, 2, 2)))
            faults[i] = str(error)
    counts = np.array(list(map(len, rooms)))
    valid = np.arange(max(counts.max(), 1)) < counts[:, None]
    lonlat = np.full((*valid.shape, 2, 2), np.nan)
    lonlat[valid] = np.concatenate(rooms)
    found = xr.Dataset(
        {
            "lonlat": (("sample", "corner", "height", "angle"), lonlat),
            "valid": (("sample", "corner"), valid),
            "fault": ("sample", faults),
        },
        {"sample": list(files), "corners": ("sample", counts), **coords},
        {"reading": reading.to_dict() | {"shape": list(shape)}},
    )
    with noting_source(source):
        return raise_or_keep_faults(with_groups(found, list(files.values())), on_error)


def _tree(dataset: str, root: Location, options: StorageOptions = None) -> Tree:
    return Tree.at(dataset_named(dataset), "layout", root, SUFFIXES, options)


def _read_corners(file: File, shape: tuple[int, int], options: StorageOptions) -> Floats:
    """Return degrees over (corner, ceiling and floor, longitude and latitude)."""
    require_size(file, MAX_BYTES, options)
    size = np.array(shape[::-1])
    if suffix_of(file) == ".json":
        document = read_json(file, options)
        try:
            pixels = np.array(document["uv"], float).reshape(len(document["uv"]), 2) * size
        except (LookupError, TypeError, ValueError, OverflowError):
            raise InputError(
                f'{file} has no "uv" of pairs, as HorizonNet writes. Save it so.'
            ) from None
    else:
        lines, names = read_lines(file, options), ("column", "row")
        table = TextTable.from_rows(file, names, *numeric_rows(file, lines))
        if any(";" in line for line in lines):
            table = replace(table, separator=";")
        pixels = table.coordinates(*names, largest=size.max())
    if len(pixels) > 2 and np.array_equal(pixels[:2], pixels[-2:]):  # a ring that is closed
        pixels = pixels[:-2]
    if len(pixels) % 2 or not 6 <= len(pixels) <= 2 * MAX_CORNERS:
        raise InputError(
            f"{file} has {len(pixels):,} points. Give a ceiling and a floor corner for each of "
            f"3 to {MAX_CORNERS:,} walls."
        )
    if not np.isfinite(pixels).all():
        raise InputError(f"{file} has a corner that is no finite number. Mend or export it again.")
    if not ((pixels >= -1) & (pixels <= size)).all():
        raise InputError(f"{file} has a corner outside {shape}. Check shape, which is (H, W).")
    if (abs((np.diff(pixels[:, 0])[::2] / size[0] + 0.5) % 1 - 0.5) > 0.02).any():
        raise InputError(f"{file} has a ceiling and a floor corner in other columns. Pair them.")
    return ((pixels + 0.5) / size * [360, -180] + [-180, 90]).reshape(-1, 2, 2)


class LayoutSource(Source):
    """Files of corners. A prediction has its reference's shape and names, unless it has its own."""

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.open_files`."""
        options = self.selection.get("storage_options")
        if against is None:
            own, split = LayoutReading.from_dict(reading), self.selection.get("split")
            return _read(
                self.path, own, split, samples, False, "raise", options, strict=self.rules > 1
            )
        theirs = against.dataset.attrs.get("reading", {})
        own = LayoutReading.from_dict({"shape": theirs.get("shape"), **reading})
        named, root = theirs.get("dataset"), against.source.path
        tree = _tree(named, root, options) if named and not is_store(root, options) else None
        return _read(self.path, own, None, samples, True, "record", options, tree)
