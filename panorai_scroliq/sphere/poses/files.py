"""Files of camera poses."""

import dataclasses
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial.transform import Rotation

from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.notices import keeps_notices
from ...core.options import distinct_names, integer, number
from ...io.paths.files import Location, StorageOptions, filesystem, suffix_of
from ...io.paths.listing import list_files
from ...io.paths.splits import Samples, select_samples, split_entries
from ...io.tables import rows
from ...io.tables.csv import Faults, InputTable
from ...io.tables.rows import LABEL_COLUMNS
from ...runs.results import OnError
from . import text_formats as pose_text
from .dataset import check_pairs, pair_label, poses, relative_poses
from .declaration import REPEATED_TIME, Convention, PoseFormat, PoseReading, QuaternionOrder
from .text_formats import PAIR_COLUMNS
from .times import at_times

QUATERNION = ("qx", "qy", "qz", "qw")
MATRIX_FROM_0, MATRIX_FROM_1 = (
    tuple(f"r{i}{j}" for i in digits for j in digits) for digits in ("012", "123")
)
ROTATIONS = (QUATERNION, MATRIX_FROM_0, MATRIX_FROM_1)
TRANSLATIONS = (("tx", "ty", "tz"), ("x", "y", "z"))
QUATERNION_TOLERANCE = 0.01  # two decimals pass, and four other columns hardly ever do

_FORMAT_OF_SUFFIX: dict[str, Any] = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".tum": "tum"}
_CONVENTION_OF_FORMAT: dict[Any, Any] = dict.fromkeys(("tum", "kitti", "euroc"), "camera_to_world")
_CONVENTION_OF_FORMAT["colmap"] = "world_to_camera"
_TEXT_READERS = {
    "tum": pose_text.tum_columns,
    "colmap": pose_text.colmap_columns,
    "euroc": pose_text.euroc_columns,
    "kitti": pose_text.matrix_columns,
    "matrix": pose_text.matrix_columns,
}
_MATRIX_ARRAYS = ("pose", "poses", "matrix", "matrices", "transform", "transforms", "arr_0")
_POSE_FILE = ".pose.txt"


@keeps_notices
def read_poses(
    source: Location,
    *,
    format: PoseFormat | None = None,
    convention: Convention | None = None,
    quaternion_order: QuaternionOrder | None = None,
    pairs: Location | Iterable[Sequence[str]] | None = None,
    pairs_step: int | None = None,
    samples: Samples | None = None,
    time_tolerance: float | None = None,
    missing_ok: bool = False,
    on_error: OnError = "raise",
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read the poses of a TUM, EuRoC, KITTI, COLMAP, CSV or npz file, or 4x4 matrices.

    A label is a timestamp in its shortest spelling, a name without a picture's extension or, for
    matrices that have neither, their position from 0.

    Parameters
    ----------
    source
        A path or an fsspec URL, or a folder: a COLMAP text model, or files ``*.pose.txt``. CSV and
        npz have the columns ``sample``; ``qw, qx, qy, qz`` or ``r00`` to ``r22``; and perhaps
        ``tx, ty, tz`` and ``valid``. An npz file may hold whole arrays ``rotation``,
        ``quaternion`` and ``translation``, or ``poses`` of the shape (N, 4, 4).
    format
        "tum", "euroc", "kitti", "colmap", "matrix", "csv" or "npz", where the file does not tell.
    convention
        "camera_to_world" or "world_to_camera", for CSV, npz and matrices. The rest have their own.
    quaternion_order
        "wxyz" or "xyzw", for an npz array ``quaternion``.
    pairs
        Pairs of labels, or a file with one pair on each line: give their `relative_poses`. From a
        file that has the columns ``first`` and ``second``, and so holds pairs, select these.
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
    declared = PoseReading(format=format, convention=convention, quaternion_order=quaternion_order)
    if pairs is not None and pairs_step is not None:
        raise InputError("pairs and pairs_step each choose the pairs. Give one of them.")
    table, reading = _open(source, declared, storage_options)
    label_columns = _label_columns(table)
    timed = time_tolerance is not None
    label_of = _time_of if timed else rows.labeller(next(iter(label_columns), None))
    written, labels = _labels(table, label_columns, label_of)
    dataset = _each_once(_poses(table, labels, reading.convention), table, label_columns)
    names = dict(zip(written, labels, strict=True))
    if isinstance(pairs, str | os.PathLike):
        pairs = pose_text.read_pairs(pairs, storage_options)
    if pairs is not None:
        pairs = [(label_of(str(a)), label_of(str(b))) for a, b in check_pairs(pairs)]
    if timed:
        if pairs is not None:
            frames = list(dict.fromkeys(end for pair in pairs for end in pair))
        elif samples is not None:
            entries = split_entries(samples, storage_options)
            samples = frames = [_time_of(cells[0]) for cells in entries]
            distinct_names("The list of frames", frames)
        else:
            raise InputError("time_tolerance needs the times to look for. Give samples or pairs.")
        tolerance = number("time_tolerance", time_tolerance, 0)
        dataset, names = at_times(dataset, frames, tolerance, str(source), missing_ok), {}

    def listed(dataset: xr.Dataset, names: Mapping[str, str]) -> Sequence[str]:
        own = dataset["sample"].values.tolist()
        return rows.selected(samples, own, names, source, missing_ok, storage_options)

    if pairs_step is not None:
        order = listed(dataset, names)
        if samples is None and (reading.format == "matrix" or label_columns == ["timestamp"]):
            order = sorted(order, key=in_sequence)
        pairs, samples = _steps_apart(order, integer("pairs_step", pairs_step, 1)), None
        if len(label_columns) == 2 or not pairs:
            raise InputError(
                f"{source} has no frames {pairs_step} apart. Lower or drop pairs_step."
            )
    if pairs is not None:
        dataset, names = _paired(dataset, pairs, len(label_columns) == 2, source, missing_ok), {}
    if samples is not None:
        dataset = dataset.sel(sample=listed(dataset, names))
    return rows.settled(dataset, on_error).assign_attrs(reading=reading.to_dict())


def in_sequence(label: str) -> list[Any]:
    """Sort times, and names with numbers, by their value."""
    parts = re.split(r"(\d+(?:\.\d+)?)", label)
    return [Decimal(part) if i % 2 else part for i, part in enumerate(parts)]


def _steps_apart(frames: Sequence[str], step: int) -> list[tuple[str, str]]:
    """Pair frames within each folder, since two sequences do not follow each other."""
    folders = defaultdict(list)
    for frame in frames:
        folders[posixpath.dirname(frame)].append(frame)
    return [pair for own in folders.values() for pair in zip(own, own[step:], strict=False)]


def _time_of(entry: str) -> str:
    """Take the time of a list's line, which may go on as in TUM's ``rgb.txt``, or be a file's."""
    return rows.time_label(posixpath.basename(rows.picture_label(entry.partition(" ")[0])))


def _paired(
    dataset: xr.Dataset, pairs: Any, holds_pairs: bool, source: Location, missing_ok: bool
) -> xr.Dataset:
    if holds_pairs:
        wanted, labels = [pair_label(*pair) for pair in pairs], dataset["sample"].values.tolist()
        return dataset.sel(sample=select_samples(wanted, labels, source, missing_ok=missing_ok))
    try:
        dataset = relative_poses(dataset, pairs, missing_ok=missing_ok)
    except InputError as error:
        raise InputError(f"In {source}: {error}") from None
    return dataset.assign(fault=dataset["fault"].where(dataset["valid"], ""))


def _open(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseReading]:
    """Read the table, and fill in what its format settles."""
    system, path = filesystem(source, options)
    models = [name for name in ("images.txt", "images.bin") if system.exists(f"{path}/{name}")]
    if models:
        source = posixpath.join(str(source), models[0])
    elif system.isdir(path) or str(source).endswith(_POSE_FILE):
        return _open_files(source, reading, options)
    if suffix_of(source) == ".bin":
        raise InputError(
            f"{source} is binary. Export it with: colmap model_converter --output_type TXT"
        )
    kind: Any = reading.format or _FORMAT_OF_SUFFIX.get(suffix_of(source))
    if kind == "matrix" and suffix_of(source) == ".npz":
        kind = "npz"
    elif kind == "csv" and not reading.format:
        with system.open(path) as file:
            kind = "euroc" if pose_text.is_euroc([file.read(999).decode("latin-1")]) else kind
    table: InputTable
    if kind in ("csv", "npz"):
        order = [f"q{letter}" for letter in reading.quaternion_order or "xyzw"]
        arrays = {"rotation": MATRIX_FROM_0, "quaternion": order, "translation": TRANSLATIONS[0]}
        bundles = {name + s: columns for name, columns in arrays.items() for s in ("", "s")}
        bundles |= {"r": MATRIX_FROM_0, "t": TRANSLATIONS[0]}
        bundles |= dict.fromkeys(_MATRIX_ARRAYS, pose_text.MATRIX_COLUMNS)
        table = rows.read_table(source, kind == "npz", ROTATIONS, bundles, options)
    else:
        lines = pose_text.read_lines(source, options)
        named = posixpath.basename(str(source)) == "images.txt"
        kind = kind or ("colmap" if named else pose_text.text_format(source, lines))
        table = _TEXT_READERS[kind](source, lines)
    unordered = {"quaternion", "quaternions"} & {*getattr(table, "array_names", ())}
    if bool(unordered) != bool(reading.quaternion_order):
        raise InputError(
            f"{source} does not say where w is in its quaternions, and that is never guessed. "
            "Give quaternion_order='wxyz' or 'xyzw'."
            if unordered
            else f"{source} has no array 'quaternion' for quaternion_order. Leave that out."
        )
    convention = _CONVENTION_OF_FORMAT.get(kind, reading.convention)
    if reading.convention not in (None, convention):
        raise InputError(
            f"{source} is in the format {kind}, whose poses are {convention}. Leave convention "
            "out; to invert poses, score them with compare_as."
        )
    return table, dataclasses.replace(reading, format=kind, convention=convention)


def _open_files(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseReading]:
    """Read a matrix from each file. 7-Scenes and those that copy it map camera to world."""
    files = list_files(source, (".txt",), storage_options=options)
    named = {
        label.removesuffix(".pose"): f for label, f in files.items() if label.endswith(".pose")
    }
    if reading.format not in (None, "matrix") or not (named or reading.format):
        raise InputError(
            f"{source} has no images.txt of COLMAP. Name a file or, if each text file holds one "
            f"4x4 matrix, give format='matrix'. That is assumed for *{_POSE_FILE}."
        )
    convention = reading.convention or ("camera_to_world" if named else None)
    table = pose_text.matrix_files(source, named or files, options)
    return table, dataclasses.replace(reading, format="matrix", convention=convention)


def _label_columns(table: InputTable) -> Sequence[str]:
    layouts = [*PAIR_COLUMNS, *([name] for name in (*LABEL_COLUMNS, "id", "image_id"))]
    if found := [layout for layout in layouts if rows.has_all(table, layout)]:
        return found[0]
    if tuple(table.names[:12]) == pose_text.MATRIX_COLUMNS[:12]:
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
        seconds = map(rows.picture_label, table.labels(columns[1]))
        written = labels = [pair_label(*pair) for pair in zip(labels, seconds, strict=True)]
    if not labels:
        raise InputError(f"{table.source} holds no pose. Check the file.")
    return written, labels


def _each_once(dataset: xr.Dataset, table: InputTable, columns: Sequence[str]) -> xr.Dataset:
    """Refuse a label that repeats. A time may, as in TUM's own files."""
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
    REPEATED_TIME.give(where=table.where(row), time=labels[row], count=again.sum())
    return dataset.isel(sample=~again)


def _poses(table: InputTable, labels: Sequence[str], convention: Convention | None) -> xr.Dataset:
    rotation = next(layout for layout in ROTATIONS if rows.has_all(table, layout))
    # One column of three is an oversight, which asking for all three reports.
    translation = next((x for x in TRANSLATIONS if any(name in table for name in x)), ())
    faults: Faults = {}
    values = table.numbers(*rotation, *translation, faults=faults)
    if rotation == QUATERNION:
        matrices = _matrices(table, values[:, :4], faults)
    else:
        matrices = values[:, :9].reshape(-1, 3, 3)
    if rows.has_all(table, pose_text.LAST_ROW):
        last = table.numbers(*pose_text.LAST_ROW, faults=faults)
        for row in np.flatnonzero((abs(last - [0, 0, 0, 1]) > 1e-3).any(axis=1)).tolist():
            cause = "has a last row other than 0 0 0 1. Transpose the matrix."
            faults.setdefault(row, f"{table.where(row)} {cause}")
    dataset = poses(
        matrices,
        translation=values[:, -3:] if translation else None,
        valid=rows.read_validity(table, len(labels), faults),
        convention=convention,
    ).assign_coords(sample=np.array(labels))
    noted = np.full(len(labels), "", object)
    noted[list(faults)] = list(faults.values())
    return dataset.assign(fault=xr.Variable("sample", noted))


def _matrices(table: InputTable, xyzw: Floats, faults: Faults) -> Floats:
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
