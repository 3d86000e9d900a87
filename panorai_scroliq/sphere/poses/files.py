"""Files of camera poses."""

import dataclasses
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import xarray as xr
from scipy.spatial.transform import Rotation

from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.options import distinct_names, integer, number
from ...core.pairing import natural_key
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    exists,
    file_name,
    is_folder,
    join_path,
    noting_source,
    read_text,
    require_size,
    suffix_of,
    zip_as_folder,
)
from ...io.paths.listing import list_files
from ...io.paths.splits import Samples, select_samples, split_entries
from ...io.tables.csv import MAX_CSV_BYTES, parse_columns, top_lines
from ...io.tables.npz import Bundles, NpzTable
from ...io.tables.table import Faults, InputTable
from ...io.tables.text import read_lines
from ...runs.results import OnError
from ..vectors.files import (
    LABEL_COLUMNS,
    label_function,
    picture_label,
    raise_or_keep_faults,
    read_validity,
)
from . import reconstructions, text_formats
from .dataset import (
    RECONSTRUCTION,
    REPEATED_TIMES,
    ROW_COUNT,
    asks_for_all,
    declare,
    named_like,
    pair_label,
    pairs_in_folders,
    poses,
    relative_poses,
    validate_pairs,
    with_sequences,
)
from .declaration import CameraAxes, Convention, PoseFormat, PoseReading, QuaternionOrder
from .text_formats import PAIR_COLUMNS
from .times import at_times, time_of

QUATERNION = ("qx", "qy", "qz", "qw")
MATRIX_FROM_0, MATRIX_FROM_1 = (
    tuple(f"r{i}{j}" for i in digits for j in digits) for digits in ("012", "123")
)
ROTATIONS = (QUATERNION, MATRIX_FROM_0, MATRIX_FROM_1)
TRANSLATIONS = (("tx", "ty", "tz"), ("x", "y", "z"))
QUATERNION_TOLERANCE = 0.01  # two decimals pass, and four other columns hardly ever do

_FORMAT_OF_SUFFIX: dict[str, PoseFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".npz": "npz",
    ".tum": "tum",
}
_CONVENTION_OF_FORMAT: dict[PoseFormat, Convention] = {
    "tum": "camera_to_world",
    "kitti": "camera_to_world",
    "euroc": "camera_to_world",
    "nerfstudio": "camera_to_world",
    "colmap": "world_to_camera",
    "opensfm": "world_to_camera",
}
_IN_PROJECT = (
    "transforms.json",
    "reconstruction.json",
    *(
        f"{folder}/images.{suffix}"
        for folder in ("sparse", "0", "1", "sparse/0", "sparse/1")
        for suffix in ("bin", "txt")
    ),
)
_TEXT_READERS = {
    "tum": text_formats.tum_columns,
    "colmap": text_formats.colmap_columns,
    "euroc": text_formats.euroc_columns,
    "kitti": text_formats.matrix_columns,
    "matrix": text_formats.matrix_columns,
}
_MATRIX_ARRAYS = ("pose", "poses", "matrix", "matrices", "transform", "transforms", "arr_0")
_BUNDLES: Bundles = {
    **dict.fromkeys(("rotation", "rotations", "r"), MATRIX_FROM_0),
    **dict.fromkeys(("translation", "translations", "t"), TRANSLATIONS[0]),
    **dict.fromkeys(_MATRIX_ARRAYS, text_formats.MATRIX_COLUMNS),
}
_POSE_FILE = ".pose.txt"


def read_poses(
    source: Location,
    *,
    format: PoseFormat | None = None,
    convention: Convention | None = None,
    quaternion_order: QuaternionOrder | None = None,
    axes: CameraAxes | None = None,
    pairs: Location | Iterable[Sequence[str]] | None = None,
    pairs_step: int | None = None,
    samples: Samples | None = None,
    time_tolerance: float | None = None,
    missing_ok: bool = False,
    on_error: OnError = "raise",
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read poses: COLMAP, nerfstudio, OpenSfM, TUM, EuRoC, KITTI, CSV, npz or 4x4 matrices.

    A label is a timestamp in its shortest spelling, a name without a picture's extension or, for
    matrices that have neither, their position from 0.

    Parameters
    ----------
    source
        A path or an fsspec URL, or a folder: a model or a project, or files ``*.pose.txt``. CSV and
        npz have the columns ``sample``; ``qw, qx, qy, qz`` or ``r00`` to ``r22``; and perhaps
        ``tx, ty, tz`` and ``valid``. An npz file may hold whole arrays ``rotation``,
        ``quaternion`` and ``translation``, or ``poses`` of the shape (N, 4, 4).
    format
        "tum", "euroc", "kitti", "colmap", "nerfstudio", "opensfm", "matrix", "csv" or "npz",
        where the file does not tell.
    convention
        "camera_to_world" or "world_to_camera", for CSV, npz and matrices. The rest have their own.
    quaternion_order
        "wxyz" or "xyzw", for an npz array ``quaternion``.
    axes
        "opencv", "opengl" or "opengl_world", as in `poses`.
    pairs
        Pairs of labels, or a file with one pair on each line: give their `relative_poses`. From a
        file that has the columns ``first`` and ``second``, and so holds pairs, select these. "all"
        pairs every two poses of a folder, or every two of ``samples`` in their order.
    pairs_step
        Or pair each pose, or each of ``samples``, with the Nth next.
    samples
        The labels to read, or a split file.
    time_tolerance
        Give each time in ``samples`` or ``pairs`` the nearest pose within this many seconds.
    missing_ok
        Whether to allow ``samples`` and ``pairs`` that the file lacks, as for predictions.
    on_error
        With "record", a faulty row is kept with its ``fault``, so that scoring fails that sample.
    storage_options
        Passed to fsspec, for a URL.

    Returns
    -------
    xarray.Dataset
        As `poses` makes it. ``read_poses(other, **dataset.reading)`` reads alike.

    Examples
    --------
    >>> np.savetxt("run.tum", [[0.5, 1, 2, 3, 0, 0, 0, 1]])
    >>> run = ps.read_poses("run.tum")
    >>> run.convention, run.translation.sel(sample="0.5").values
    ('camera_to_world', array([1., 2., 3.]))
    """
    declared = PoseReading(
        format=format, convention=convention, quaternion_order=quaternion_order, axes=axes
    )
    if pairs is not None and pairs_step is not None:
        raise InputError("pairs and pairs_step each choose the pairs. Give one of them.")
    timed, shown = time_tolerance is not None, display_path(source)
    with noting_source(source):
        table, reading = _read_table(source, declared, storage_options)
        label_columns = _label_columns(table)
        label_of = time_of if timed else label_function(next(iter(label_columns), None))
        if reading.format == "nerfstudio" and not timed:
            label_of = reconstructions.image_label
        written, labels = _labels(table, label_columns, label_of)
        dataset = declare(_poses_of(table, labels), reading.convention, reading.axes)
        if reading.format == "opensfm" and (parts := table.numbers(RECONSTRUCTION)).any():
            dataset.coords[RECONSTRUCTION] = "sample", parts[:, 0].astype(int)
        dataset.attrs |= {} if label_columns else {ROW_COUNT: len(labels)}
        dataset = _drop_repeated_times(dataset, table, label_columns)
    names, holds_pairs = dict(zip(written, labels, strict=True)), len(label_columns) == 2
    if is_all := asks_for_all(pairs):
        pairs = None
    elif isinstance(pairs, str | os.PathLike):
        pairs = text_formats.read_pairs(pairs, storage_options)
    if pairs is not None:
        pairs = [(label_of(str(a)), label_of(str(b))) for a, b in validate_pairs(pairs)]
    if missing_ok and (pairs or isinstance(samples, list | tuple)):
        dataset = named_like(dataset, [pair_label(*pair) for pair in pairs or ()] or samples)
    if timed and not (is_all and samples is None):
        if pairs is not None:
            frames = list(dict.fromkeys(end for pair in pairs for end in pair))
        elif samples is not None:
            entries = split_entries(samples, storage_options)
            samples = frames = [time_of(cells[0]) for cells in entries]
            distinct_names("The list of frames", frames)
        else:
            raise InputError("time_tolerance needs the times to look for. Give samples or pairs.")
        tolerance = number("time_tolerance", time_tolerance, 0)
        dataset, names = at_times(dataset, frames, tolerance, shown, missing_ok), {}

    def select(dataset: xr.Dataset) -> list[str]:
        own = dataset["sample"].values.tolist()
        return select_samples(
            samples,
            own,
            source,
            names=names,
            missing_ok=missing_ok,
            storage_options=storage_options,
        )

    if pairs_step is not None or (is_all and not holds_pairs):
        order = select(dataset)
        is_ordered = reading.format in ("csv", "npz") and label_columns != ["timestamp"]
        if samples is None and (is_all or not is_ordered):
            order.sort(key=natural_key)
        step = None if is_all else integer("pairs_step", pairs_step, 1)
        pairs, samples = pairs_in_folders(order, step), None
        if holds_pairs or not pairs:
            raise InputError(f"{shown} has no frames {pairs_step} apart. Lower or drop pairs_step.")
    if pairs is not None:
        dataset, names = _select_pairs(dataset, pairs, holds_pairs, shown, missing_ok), {}
    if samples is not None:
        dataset = dataset.sel(sample=select(dataset))
    dataset = with_sequences(dataset) if is_all else dataset
    with noting_source(source):
        return raise_or_keep_faults(dataset, on_error).assign_attrs(reading=reading.to_dict())


def _select_pairs(
    dataset: xr.Dataset,
    pairs: Iterable[Sequence[str]],
    holds_pairs: bool,
    source: str,
    missing_ok: bool,
) -> xr.Dataset:
    """Select the pairs of a file of relative poses, or compute them from absolute ones."""
    if holds_pairs:
        wanted, labels = [pair_label(*pair) for pair in pairs], dataset["sample"].values.tolist()
        return dataset.sel(sample=select_samples(wanted, labels, source, missing_ok=missing_ok))
    try:
        dataset = relative_poses(dataset, pairs, missing_ok=missing_ok)
    except InputError as error:
        raise type(error)(f"In {source}: {error}") from None
    return dataset.assign(fault=dataset["fault"].where(dataset["valid"], ""))


def _read_table(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseReading]:
    """Read a file or a folder as a table, and complete the reading from its format."""
    source = zip_as_folder(source, options)
    models = (join_path(source, name) for name in ("images.txt", "images.bin"))
    model: Location | None = next((path for path in models if exists(path, options)), None)
    if model is None and (is_folder(source, options) or file_name(source).endswith(_POSE_FILE)):
        model = None if reading.format == "matrix" else _in_project(source, options)
        if model is None:
            return _read_matrix_files(source, reading, options)
    table, kind = _read_file(model or source, reading, options)
    arrays = table.array_names if isinstance(table, NpzTable) else []
    needs_order = "quaternion" in arrays or "quaternions" in arrays
    if needs_order and not reading.quaternion_order:
        raise InputError(
            f"{table.source} does not say where w is in its quaternions, and that is never "
            "guessed. Give quaternion_order='wxyz' or 'xyzw'."
        )
    if reading.quaternion_order and not needs_order:
        raise InputError(
            f"{table.source} has no array 'quaternion' for quaternion_order. Leave that out."
        )
    convention = reading.convention or _CONVENTION_OF_FORMAT.get(kind)
    axes = reading.axes or ("opengl" if kind == "nerfstudio" else None)
    return table, dataclasses.replace(reading, format=kind, convention=convention, axes=axes)


def _in_project(folder: Location, options: StorageOptions) -> Location | None:
    """Find the one file of poses that a tool keeps in its project's folder."""
    found = [name for name in _IN_PROJECT if exists(join_path(folder, name), options)]
    with suppress(InputError):  # which says that there is no such file
        if found and list_files(
            join_path(folder, f"*{_POSE_FILE}"), (".txt",), storage_options=options
        ):
            return None
    if len({posixpath.splitext(name)[0] for name in found}) > 1:
        raise InputError(
            f"{display_path(folder)} holds several reconstructions: {some(found)}. Name one."
        )
    return join_path(folder, found[-1]) if found else None


def _read_file(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseFormat]:
    """Return one file's table, and its format."""
    suffix = suffix_of(source)
    kind = reading.format or _FORMAT_OF_SUFFIX.get(suffix)
    if suffix == ".bin":
        return reconstructions.colmap_cameras(source, options), "colmap"
    if kind in ("nerfstudio", "opensfm") or (suffix == ".json" and not kind):
        return reconstructions.json_cameras(source, kind, options)
    if kind == "npz" or (kind == "matrix" and suffix == ".npz"):
        quaternion = [f"q{letter}" for letter in reading.quaternion_order or "xyzw"]
        bundles = {**_BUNDLES, "quaternion": quaternion, "quaternions": quaternion}
        return NpzTable(source, ROTATIONS, bundles, options), "npz"
    if kind == "csv":
        require_size(source, MAX_CSV_BYTES, options)
        text = read_text(source, options)
        if reading.format or not text_formats.is_euroc([line[0] for line in top_lines(text)]):
            return parse_columns(text, source, ROTATIONS), "csv"
        kind = "euroc"
    lines = read_lines(source, options)
    kind = kind or text_formats.detect_format(source, lines)
    return _TEXT_READERS[kind](source, lines), kind


def _read_matrix_files(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseReading]:
    """Read a matrix from each file. 7-Scenes and those that copy it map camera to world."""
    suffixes = (".txt",) if reading.format == "matrix" else (".txt", ".json", ".bin")
    files = list_files(source, suffixes, with_extension=True, storage_options=options)
    files = {name[:-4]: f for name, f in files.items() if name.lower().endswith(".txt")}
    named = {
        label.removesuffix(".pose"): f for label, f in files.items() if label.endswith(".pose")
    }
    if reading.format not in (None, "matrix") or not (named or reading.format):
        raise InputError(
            f"{display_path(source)} holds no model of COLMAP, nerfstudio or OpenSfM under its "
            "usual name. Name a file or, if each text file holds one 4x4 matrix, give "
            f"format='matrix'. That is assumed for *{_POSE_FILE}."
        )
    convention = reading.convention or ("camera_to_world" if named else None)
    table = text_formats.matrix_files(source, named or files, options)
    return table, dataclasses.replace(reading, format="matrix", convention=convention)


def _label_columns(table: InputTable) -> Sequence[str]:
    layouts = [*PAIR_COLUMNS, *([name] for name in (*LABEL_COLUMNS, "id", "image_id"))]
    if found := [layout for layout in layouts if table.has_all(layout)]:
        return found[0]
    if tuple(table.names[:12]) == text_formats.MATRIX_COLUMNS[:12]:
        return ()
    raise InputError(
        f"{table.source} has no column of labels, only {some(table.names, 20)}. Name one "
        "'sample', or two 'first' and 'second' for the poses of pairs."
    )


def _labels(
    table: InputTable, columns: Sequence[str], label_of: Callable[[str], str]
) -> tuple[list[str], list[str]]:
    """Return each row's name as it is written, and its label."""
    written = table.labels(columns[0]) if columns else list(map(str, range(len(table.cells("tx")))))
    labels = [label_of(name) for name in written]
    if len(columns) == 2:
        seconds = map(picture_label, table.labels(columns[1]))
        written = labels = [pair_label(*pair) for pair in zip(labels, seconds, strict=True)]
    if not labels:
        raise InputError(f"{table.source} holds no pose. Check the file.")
    return written, labels


def _drop_repeated_times(
    dataset: xr.Dataset, table: InputTable, columns: Sequence[str]
) -> xr.Dataset:
    """Keep the first pose of a time that repeats, as in TUM's files. Refuse any other repeat."""
    labels = dataset.indexes["sample"]
    if labels.is_unique:
        return dataset
    again = labels.duplicated()
    row = int(again.argmax())
    if list(columns) != ["timestamp"]:
        raise InputError(
            f"{table.where(row)} repeats the label {labels[row]!r:.80} of "
            f"{table.where((labels == labels[row]).argmax())}. Give each sample one pose."
        )
    return dataset.isel(sample=~again).assign_attrs({REPEATED_TIMES: int(again.sum())})


def _poses_of(table: InputTable, labels: Sequence[str]) -> xr.Dataset:
    rotation = next(layout for layout in ROTATIONS if table.has_all(layout))
    # One column of three is an oversight, which asking for all three reports.
    translation = next((x for x in TRANSLATIONS if any(name in table for name in x)), ())
    faults: Faults = {}
    values = table.coordinates(*rotation, *translation, faults=faults)
    if rotation == QUATERNION:
        matrices = _quaternions_to_matrices(table, values[:, :4], faults)
    else:
        matrices = values[:, :9].reshape(-1, 3, 3)
    if table.has_all(text_formats.LAST_ROW):
        last = table.numbers(*text_formats.LAST_ROW, faults=faults)
        for row in np.flatnonzero((abs(last - [0, 0, 0, 1]) > 1e-3).any(axis=1)).tolist():
            cause = "has a last row other than 0 0 0 1. Transpose the matrix."
            faults.setdefault(row, f"{table.where(row)} {cause}")
    dataset = poses(
        matrices,
        translation=values[:, -3:] if translation else None,
        valid=read_validity(table, len(labels), faults),
    ).assign_coords(sample=np.array(labels))
    noted = np.full(len(labels), "", object)
    noted[list(faults)] = list(faults.values())
    return dataset.assign(fault=xr.Variable("sample", noted))


def _quaternions_to_matrices(table: InputTable, xyzw: Floats, faults: Faults) -> Floats:
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(xyzw, axis=1)
    unit = np.abs(lengths - 1) <= QUATERNION_TOLERANCE
    for row in np.flatnonzero(~unit).tolist():
        faults.setdefault(
            row,
            f"{table.where(row)} has a quaternion of length {lengths[row]:.4g}, not 1. "
            "Check the order of the columns, or normalise it.",
        )
    matrices = np.full((len(xyzw), 3, 3), np.nan)
    matrices[unit] = Rotation.from_quat(xyzw[unit]).as_matrix()
    return matrices
