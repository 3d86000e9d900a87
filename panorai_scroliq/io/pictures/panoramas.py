"""Folders, stacks and stores of panoramas as lazy ERP datasets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, SampleError, some
from ...core.notices import keeps_notices
from ...core.options import sample_labels
from ...presets.datasets import dataset_named
from ...registry import EVALUATORS
from ...sphere.panoramas.dataset import erp
from ...sphere.panoramas.declaration import NOT_2_TO_1
from ...sphere.panoramas.resizing import resampled
from ...sphere.panoramas.tiles import both
from ..paths.files import Location, StorageOptions
from ..paths.listing import File, list_files
from ..paths.splits import Samples, select_samples, split_entries, without_extension
from ..paths.trees import Tree
from ..tables.rows import with_groups
from . import decoding
from .decoding import SUFFIXES
from .loading import VOTERS, Loader, common_header, header_of, meaning_of, palettes_of
from .meaning import Confidence, Meaning, Region
from .picture import Header
from .reading import PanoramaReading
from .stored import open_labelled, read_stored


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
    mask: Location | None = None,
    confidence: Location | None = None,
    labels: Mapping[int, int | None] | Location | None = None,
    dataset: str | None = None,
    storage_options: StorageOptions = None,
    **of_kind: Any,
) -> xr.Dataset:
    """Read a file, a folder or a glob of panoramas as a lazy ERP dataset over ``sample``.

    ``value = stored * scale``. Scale and validity are declared, never guessed. Only a few headers
    are read now; a file that is damaged, or differs in size from the others, raises when it is
    computed.

    Parameters
    ----------
    source
        A path or an fsspec URL of PNG, TIFF, JPEG, npy, npz, EXR, PFM, .dpt, HDF5, MATLAB,
        WebP or BMP files. A sample's label is its path below the folder, without the extension.
        Or one (N, H, W) array, labelled by ``samples`` or by position; or a zarr or netCDF dataset.
    kind
        ``"range"`` (float64), ``"region"`` (boolean), ``"class"`` (int32), ``"image"`` or
        ``"normal"``.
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
        The array of an npz, HDF5 or MATLAB file, or the channel of an EXR file, if it has several.
    mask, confidence
        Which pixels are valid, and a prediction's confidence: another key of the same files, or
        files that have the same names or labels.
    labels
        For classes: ``"reduce_zero"`` (0 is void, and the rest less 1), or a mapping or JSON file
        from each stored label to its class, or to None for void.
    dataset
        The public dataset whose tree this is, as in `read_dataset`.
    storage_options
        Passed to fsspec, for a URL.
    **of_kind
        What one kind alone declares, such as ``axes="x,-z,y"`` for normals.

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
    declared = {name: value for name, value in locals().items() if name in PanoramaReading.names()}
    selection = Selection(samples, missing_ok=missing_ok, storage_options=storage_options)
    return open_panoramas(source, kind, declared | of_kind, selection)


def tree_at(name: str, kind: str, root: Location, options: StorageOptions = None) -> Tree:
    """List a public dataset's pictures of one kind."""
    return Tree.at(dataset_named(name), kind, root, SUFFIXES, options)


@dataclass(frozen=True)
class Selection:
    """Which samples of a source to read, and what a prediction knows of its reference."""

    samples: Samples | None = None
    split: str | None = None
    missing_ok: bool = False
    ordered: bool = True
    """Whether ``samples`` is in the user's own order, so that it can label a stack."""
    tree: Tree | None = None
    """The reference's, whose samples the files name."""
    shape: tuple[int, int] | None = None
    """The reference's size, which settles a tie between the files' sizes."""
    resize: str | None = None
    """How files of several sizes are brought to that size."""
    storage_options: StorageOptions = None


@keeps_notices
def open_panoramas(
    source: Location, kind: str, declared: Mapping[str, Any], selection: Selection
) -> xr.Dataset:
    """Do what `read_panoramas` does."""
    meaning, options = meaning_of(kind, declared), selection.storage_options
    reading, coords = meaning.reading, {}
    if reading.dataset:
        tree = tree_at(reading.dataset, kind, source, options)
        files = tree.select(selection.samples, selection.split, selection.missing_ok, options)
        dataset = _of_files(tree.coordinates(files), meaning, replace(selection, tree=tree))
        named = {"dataset": reading.dataset, "split": selection.split and selection.split.lower()}
        coords = {} if selection.missing_ok else {k: v for k, v in named.items() if v}
    elif selection.split:
        raise InputError("A split is a rule of a public dataset. Name that too (--dataset).")
    elif (store := open_labelled(source, meaning, selection.samples, options)) is not None:
        dataset = labelled_stack(read_stored(store, kind, declared, str(source)), source, selection)
    else:
        dataset = _of_files(_listed(source, meaning, selection), meaning, selection)
    stated = EVALUATORS[kind].reading(declared).to_dict()
    return dataset.assign_coords(coords).assign_attrs(reading=stated)


def labelled_stack(stack: xr.Dataset, source: Location, selection: Selection) -> xr.Dataset:
    """Label the samples of one array, and select among them."""
    stack, samples = (
        stack if "sample" in stack.dims else stack.expand_dims("sample"),
        selection.samples,
    )
    labels = [str(label) for label in stack["sample"].values]
    if samples is not None and "sample" not in stack.indexes:
        entries = split_entries(samples, selection.storage_options)
        given = [without_extension(cells[-1]) for cells in entries]
        if len(given) == len(labels) and selection.ordered:
            return stack.assign_coords(sample=sample_labels(given))
        if not set(given) <= set(labels):  # which would be positions
            raise InputError(
                f"{source} holds {len(labels):,} samples without labels, and {len(given):,} are "
                "asked for. List them all, in the array's order, as samples (--samples)."
            )
    stack = stack.assign_coords(sample=labels)
    if samples is None:
        return stack
    how: Any = {"missing_ok": selection.missing_ok, "storage_options": selection.storage_options}
    return stack.sel(sample=select_samples(samples, labels, source, **how))


def _listed(source: Location, meaning: Meaning, selection: Selection) -> dict[str, File]:
    samples, options = selection.samples, selection.storage_options
    files = list_files(
        source,
        SUFFIXES,
        pattern=meaning.reading.pattern,
        unread=decoding.OTHER_SUFFIXES if samples is None or selection.tree else (),
        storage_options=options,
    )
    if selection.tree:
        files = selection.tree.relabelled(files, source)
    if samples is None:
        return files
    selected = select_samples(
        samples,
        files,
        source,
        names={file.name: label for label, file in files.items()},
        column=meaning.split_column,
        missing_ok=selection.missing_ok,
        storage_options=options,
    )
    return {label: files[label] for label in selected}


def _of_files(files: Mapping[str, File], meaning: Meaning, selection: Selection) -> xr.Dataset:
    """Read files of one size. With ``resize``, bring each of several sizes to the reference's."""
    sizes: dict[Any, dict[str, File]] = defaultdict(dict)
    unreadable = {}
    for label, file in files.items() if selection.resize else ():
        try:
            header = meaning.admit(header_of(file, meaning, selection.storage_options))
            sizes[header.height, header.width][label] = file
        except SampleError:  # which is reported when it is scored
            unreadable[label] = file
    if len(sizes) < 2 or not (selection.resize and selection.shape):
        return _of_one_size(files, meaning, selection)
    next(iter(sizes.values())).update(unreadable)
    parts = [
        resampled(_of_one_size(own, meaning, selection), selection.resize, selection.shape)
        for own in sizes.values()
    ]
    return xr.concat(parts, "sample").sel(sample=list(files))


def _of_one_size(files: Mapping[str, File], meaning: Meaning, selection: Selection) -> xr.Dataset:
    listed, reading, options = list(files.values()), meaning.reading, selection.storage_options
    common = common_header(listed, meaning, options, selection.shape)
    if reading.lat_range is None and common.width != 2 * common.height:
        NOT_2_TO_1.give(name="Each file", width=common.width, height=common.height)
    value, valid = Loader(meaning, common, options).arrays(listed)
    planes = {}
    for name, kind in ("mask", Region), ("confidence", Confidence):
        if given := getattr(reading, name):
            key, own = _plane_files(name, given, files, reading.pattern, selection)
            header = Header(common.height, common.width, 1, np.dtype("f8"))
            planes[name] = Loader(kind(PanoramaReading(key=key)), header, options).arrays(own)[0]
    dataset = erp(
        value,
        valid=both(valid, planes.get("mask")),  # type: ignore[arg-type]
        confidence=planes.get("confidence"),
        units=reading.units,
        samples=list(files),
        dims=("sample", "lat", "lon", "channel")[: value.ndim],
        lat_range=reading.lat_range or (90, -90),
    )
    if meaning.takes_indices and not (reading.colors or reading.labels):
        dataset.attrs |= palettes_of(listed, meaning, options)
    return with_groups(dataset, listed)


def _plane_files(
    name: str, given: str, files: Mapping[str, File], pattern: str | None, selection: Selection
) -> tuple[str | None, list[File]]:
    """Find each sample's mask or confidence: under a key of its own file, or in another."""
    options = selection.storage_options
    for file in islice(files.values(), VOTERS):
        with suppress(SampleError):
            header_of(file, Confidence(PanoramaReading(key=given)), options)
            return given, list(files.values())
    try:
        others = list_files(given, SUFFIXES, storage_options=options)
    except InputError as error:
        raise InputError(
            f"The {name} {given!r} is no key of the files. As a path: {error}"
        ) from None
    others |= selection.tree.relabelled(others, given) if selection.tree else {}
    if pattern:
        with suppress(InputError):
            others |= list_files(given, SUFFIXES, pattern=pattern, storage_options=options)
    alone = next(iter(others.values())) if len(files) == len(others) == 1 else None
    found = {label: others.get(label) or others.get(f.name) or alone for label, f in files.items()}
    if lacking := [label for label, file in found.items() if file is None]:
        raise InputError(
            f"{given} has no {name} for {some(lacking)}, only {some(others)}. Give each file the "
            "name or the label of its sample."
        )
    return None, [
        replace(own, roll_deg=files[label].roll_deg) for label, own in found.items() if own
    ]
