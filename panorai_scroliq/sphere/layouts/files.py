"""Folders and datasets of layouts, read into labelled corners."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.ambiguity import AmbiguousError
from ...io.paths.files import Location, StorageOptions, noting_source
from ...io.paths.listing import ARRAY_SUFFIXES, File, list_files, with_groups
from ...io.paths.splits import Samples, select_files
from ...io.store.folder import is_store
from ...runs.results import OnError
from ...runs.sources import Reference, Source
from ..datasets.presets import dataset_named
from ..datasets.trees import Tree
from ..vectors.files import raise_or_keep_faults
from .declaration import LayoutReading
from .formats import read_corners
from .zind import read_homes

SUFFIXES = (".txt", ".json")
_UNREAD = (".csv", ".tsv", ".xlsx", ".xml", *ARRAY_SUFFIXES)
_ENDING = re.compile("_(pred|res|label)$")
"""What LGT-Net, DuLa-Net and MatterportLayout add to a panorama's name."""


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
    ``uv = [column / W, row / H]``, with no half pixel. JSON with ``layoutPoints``, from LGT-Net,
    DuLa-Net or MatterportLayout, has lengths: X is right and -Z ahead.

    Parameters
    ----------
    source
        A path or an fsspec URL.
    shape
        The panoramas' (H, W), which files of pixels or ``uv`` need and do not store.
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
    relabel: Callable[[dict[str, File]], dict[str, File]] = dict,
    strict: bool = True,
) -> xr.Dataset:
    shape, coords, known = reading.shape, dict[str, Any](), dict[str, Floats]()
    if reading.dataset:
        public = dataset_named(reading.dataset)
        if public.kind("layout").geometry:
            tree, known = read_homes(public, source, split, options)
        else:
            tree = Tree.at(public, "layout", source, SUFFIXES, options)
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
        for name in [name for name in files if name.endswith("_pred")]:
            files.pop(name.removesuffix("pred") + "vp", None)  # LGT-Net's vanishing points
        files = select_files(
            samples, relabel(files), source, missing_ok=missing_ok, storage_options=options
        )
    rooms, faults = [], np.full(len(files), "", object)
    for i, (label, file) in enumerate(files.items()):
        try:
            rooms.append(known[label] if known else read_corners(file, shape, options))
        except AmbiguousError:
            raise
        except InputError as error:
            rooms.append(np.empty((0, 2, 2)))
            faults[i] = str(error)
    counts = np.array(list(map(len, rooms)))
    valid = np.arange(max(counts.max(), 1)) < counts[:, None]
    lonlat = np.full((*valid.shape, 2, 2), np.nan)
    lonlat[valid] = np.concatenate(rooms)
    groups = ["odd" if n % 2 else "10+" if n >= 10 else str(n) for n in counts]
    coords |= {"corners": ("sample", counts), "corner_group": ("sample", groups)}
    found = xr.Dataset(
        {
            "lonlat": (("sample", "corner", "height", "angle"), lonlat),
            "valid": (("sample", "corner"), valid),
            "fault": ("sample", faults),
        },
        {"sample": list(files), **coords},
        {"reading": reading.to_dict() | {"shape": shape and list(shape)}},
    )
    with noting_source(source):
        return raise_or_keep_faults(with_groups(found, list(files.values())), on_error)


def _without_endings(labels: list[str], files: dict[str, File]) -> dict[str, File]:
    """Label ``hall_pred`` as the reference's ``hall`` or ``hall_label``, unless that is unclear."""
    free = set(labels) - set(files)
    stems = {_ENDING.sub("", label): label for label in free}
    found = {stems.get(_ENDING.sub("", n), n): files[n] for n in files.keys() - labels}
    found |= {name: files[name] for name in files.keys() & labels}
    return (
        dict(sorted(found.items()))
        if (len(found), len(stems)) == (len(files), len(free))
        else files
    )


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
        relabel = partial(_without_endings, against.labels)
        if named and not is_store(root, options):
            public = dataset_named(named)
            if public.kind("layout").geometry:  # a model may have run on what the filters drop
                tree, samples = Tree.of_labels(public, "layout", against.labels), against.labels
            else:
                tree = Tree.at(public, "layout", root, SUFFIXES, options)
            relabel = partial(tree.relabel, source=self.path)
        return _read(self.path, own, None, samples, True, "record", options, relabel)
