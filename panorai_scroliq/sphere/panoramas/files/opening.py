"""Opening a folder, a stack or a store of panoramas as a lazy dataset, as `erp` makes them.

This finds the files, labels them, and reads their headers. `loading` decodes them when the result
is computed, and the evaluator's `Meaning` says what their pixels stand for.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from ....core.errors import InputError, SampleError, some
from ....core.pairing import spelled_as
from ....io.paths.files import Location, StorageOptions, display_path
from ....io.paths.listing import File, list_files, with_groups
from ....io.paths.readings import as_path
from ....io.paths.splits import Samples, select_files
from ....io.pictures import decoding
from ....io.pictures.decoding import SUFFIXES
from ....io.pictures.picture import Header
from ....runs.evaluator import Evaluator
from ....runs.sources import labelled_stack
from ...datasets.presets import dataset_named
from ...datasets.trees import Tree
from ..dataset import erp
from ..resizing import resample_dataset
from ..tiles import intersect
from .loading import VOTERS, PictureLoader, common_header, make_meaning, read_header, read_palettes
from .meaning import BinaryMask, Confidence, Meaning, NotBlack
from .reading import PanoramaReading
from .stored import open_stacked, read_stored

_PATHS = "paths"
"""The attr that tells `open_panoramas` which planes proved to be other files, and no keys."""


def list_tree(name: str, kind: str, root: Location, options: StorageOptions = None) -> Tree:
    """List a public dataset's pictures of one kind."""
    return Tree.at(dataset_named(name), kind, root, SUFFIXES, options)


@dataclass(frozen=True)
class Selection:
    """Which samples of a source to read. For a prediction, it also describes the reference."""

    samples: Samples | None = None
    split: str | None = None
    missing_ok: bool = False
    """Whether selected samples may be absent, as a prediction's may."""
    ordered: bool = True
    """Whether ``samples`` is in the user's own order, so that it can label a stack."""
    tree: Tree | None = None
    """The reference's public dataset, by which a prediction's file names become labels."""
    shape: tuple[int, int] | None = None
    """The reference's size, which settles a tie between the files' sizes."""
    resize: str | None = None
    """How files of several sizes are brought to that size."""
    storage_options: StorageOptions = None


def open_panoramas(
    source: Location, evaluator: Evaluator, declared: Mapping[str, Any], selection: Selection
) -> xr.Dataset:
    """Open one side. ``declared`` holds the fields of its `PanoramaReading`."""
    meaning, options = make_meaning(evaluator, declared), selection.storage_options
    reading, coords = meaning.reading, dict[str, Any]()
    if reading.dataset:
        tree = list_tree(reading.dataset, evaluator.name, source, options)
        files, coords = tree.select(
            selection.samples, selection.split, selection.missing_ok, reading.rules > 1, options
        )
        dataset = _open_files(files, meaning, replace(selection, tree=tree))
        if tree.kind.void_if_black and reading.rules > 1 and not selection.missing_ok:
            dataset = _void_where_black(dataset, tree, bool(reading.mask), options)
    elif selection.split:
        raise InputError("A split is a rule of a public dataset. Name that too (--dataset).")
    elif (store := open_stacked(source, meaning, selection.samples, options)) is not None:
        stack = read_stored(store, evaluator, declared, display_path(source))
        dataset = labelled_stack(
            stack,
            source,
            selection.samples,
            ordered=selection.ordered,
            missing_ok=selection.missing_ok,
            storage_options=options,
        )
    else:
        dataset = _open_files(_list_samples(source, meaning, selection), meaning, selection)
    # As the user declared it, without the defaults of a named dataset.
    stated = evaluator.reading({**declared, **dataset.attrs.pop(_PATHS, {})}).to_dict()
    return dataset.assign_coords(coords).assign_attrs(reading=stated)


def _void_where_black(
    dataset: xr.Dataset, tree: Tree, has_mask: bool, options: StorageOptions
) -> xr.Dataset:
    """Void the pixels that are black in a public dataset's images. A mask may stand in for them."""
    images: Mapping[str, File] = {}
    with suppress(InputError):
        images = list_tree(tree.dataset.name, "image", tree.root, options).files
    labels = dataset["sample"].values.tolist()
    if lacking := [label for label in labels if label not in images]:
        if has_mask:
            return dataset
        raise InputError(
            f"{tree.dataset.name} is void where its images are black, and "
            f"{display_path(tree.root)} has no image of {some(lacking)}. Name a folder that also "
            f"holds those, as in {tree.dataset.kind('image').example}, or give a mask "
            "(--reference-mask)."
        )
    header = Header(dataset.sizes["lat"], dataset.sizes["lon"], 1, np.dtype("f8"))
    loader = PictureLoader(NotBlack(PanoramaReading()), header, options)
    seen, _ = loader.arrays([images[label] for label in labels])
    return dataset.assign(valid=dataset["valid"].copy(data=dataset["valid"].data & seen))


def _list_samples(source: Location, meaning: Meaning, selection: Selection) -> dict[str, File]:
    """List the files of a folder or a glob by label, and keep the selected samples."""
    samples, options = selection.samples, selection.storage_options
    files = list_files(
        source,
        SUFFIXES,
        pattern=meaning.reading.pattern,
        unread=decoding.OTHER_SUFFIXES,
        all_count=samples is None and not selection.missing_ok,
        storage_options=options,
    )
    if selection.tree:
        files = selection.tree.relabel(files, source)
    return select_files(
        samples,
        files,
        source,
        column=meaning.split_column,
        missing_ok=selection.missing_ok,
        storage_options=options,
    )


def _open_files(files: Mapping[str, File], meaning: Meaning, selection: Selection) -> xr.Dataset:
    """Open labelled files. With ``resize``, files of several sizes get the reference's size."""
    if not (selection.resize and selection.shape):
        return _open_one_size(files, meaning, selection)
    by_size: dict[tuple[int, int], dict[str, File]] = defaultdict(dict)
    unreadable = {}
    for label, file in files.items():
        try:
            header = meaning.validate_header(read_header(file, meaning, selection.storage_options))
            by_size[header.height, header.width][label] = file
        except SampleError:  # which is reported when it is scored
            unreadable[label] = file
    if len(by_size) < 2:
        return _open_one_size(files, meaning, selection)
    next(iter(by_size.values())).update(unreadable)
    datasets = [
        resample_dataset(
            _open_one_size(group, meaning, selection), selection.resize, selection.shape
        )
        for group in by_size.values()
    ]
    return xr.concat(datasets, "sample").sel(sample=list(files))


def _open_one_size(files: Mapping[str, File], meaning: Meaning, selection: Selection) -> xr.Dataset:
    """Open files that must all have one size, with any masks and confidences beside them."""
    listed, reading, options = list(files.values()), meaning.reading, selection.storage_options
    common = common_header(listed, meaning, options, selection.shape)
    value, valid = PictureLoader(meaning.with_holes_of(common), common, options).arrays(listed)
    planes = {}
    paths: dict[str, str] = {}
    for name, kind in ("mask", BinaryMask), ("confidence", Confidence):
        if given := getattr(reading, name):
            key, own = _find_plane_files(name, given, files, reading.pattern, selection)
            paths |= {} if key else {name: as_path(given)}
            header = Header(common.height, common.width, 1, np.dtype("f8"))
            planes[name] = PictureLoader(kind(PanoramaReading(key=key)), header, options).arrays(
                own
            )[0]
    valid = intersect(valid, planes.get("mask"))  # type: ignore[arg-type, assignment]
    # A public dataset's panoramas are whole spheres, whatever their size.
    band: Any = reading.lat_range or (reading.dataset and (90, -90))
    dataset = erp(
        value,
        valid=True if valid is None and reading.invalid is not None else valid,
        confidence=planes.get("confidence"),
        units=reading.units,
        samples=list(files),
        dims=("sample", "lat", "lon", "channel")[: value.ndim],
        **({"lat_range": band} if band else {}),
    )
    if meaning.reads_palette_indices and not (reading.colors or reading.labels):
        dataset.attrs |= read_palettes(listed, meaning, options)
    dataset.attrs[_PATHS] = paths
    return with_groups(dataset, listed)


def _find_plane_files(
    name: str, given: str, files: Mapping[str, File], pattern: str | None, selection: Selection
) -> tuple[str | None, list[File]]:
    """Find each sample's mask or confidence, and return its key and its files.

    ``given`` is a key of the samples' own files or, if they have none such, the path of others.
    """
    options = selection.storage_options
    for file in islice(files.values(), VOTERS):
        with suppress(SampleError):
            read_header(file, Confidence(PanoramaReading(key=given)), options)
            return given, list(files.values())
    try:
        others = list_files(given, SUFFIXES, storage_options=options)
    except InputError as error:
        raise InputError(
            f"The {name} {display_path(given)!r} is no key of the files. As a path: {error}"
        ) from None
    if selection.tree:
        others |= selection.tree.relabel(others, given)
    if pattern:
        with suppress(InputError):
            others |= list_files(given, SUFFIXES, pattern=pattern, storage_options=options)
    # A single mask belongs to a single sample, whatever the two files are called.
    alone = next(iter(others.values())) if len(files) == len(others) == 1 else None
    others = dict(zip(spelled_as(others, files), others.values(), strict=True))
    found = {label: others.get(label) or others.get(f.name) or alone for label, f in files.items()}
    if lacking := [label for label, file in found.items() if file is None]:
        raise InputError(
            f"{display_path(given)} has no {name} for {some(lacking)}, only {some(others)}. Give "
            "each file the name or the label of its sample."
        )
    return None, [
        replace(own, roll_deg=files[label].roll_deg) for label, own in found.items() if own
    ]
