"""Files of camera poses."""

import dataclasses
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial.transform import Rotation

from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.notices import keeps_notices
from ...core.results import OnError
from ...io.paths.files import Location, StorageOptions, filesystem
from ...io.paths.splits import Samples, select_samples
from ...io.tables import pose_text, rows
from ...io.tables.csv import Faults, InputTable
from ...io.tables.pose_text import PAIR_COLUMNS
from ...io.tables.rows import LABEL_COLUMNS
from .dataset import check_pairs, pair_label, poses, relative_poses
from .declaration import Convention, PoseFormat, PoseReading, QuaternionOrder

QUATERNION = ("qx", "qy", "qz", "qw")
MATRIX_FROM_0, MATRIX_FROM_1 = (
    tuple(f"r{i}{j}" for i in digits for j in digits) for digits in ("012", "123")
)
ROTATIONS = (QUATERNION, MATRIX_FROM_0, MATRIX_FROM_1)
TRANSLATIONS = (("tx", "ty", "tz"), ("x", "y", "z"))
QUATERNION_TOLERANCE = 0.01  # two decimals pass, and four other columns hardly ever do

_FORMAT_OF_SUFFIX: dict[str, Any] = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".tum": "tum"}
_CONVENTION_OF_FORMAT: dict[Any, Any] = {"tum": "camera_to_world", "colmap": "world_to_camera"}


@keeps_notices
def read_poses(
    source: Location,
    *,
    format: PoseFormat | None = None,
    convention: Convention | None = None,
    quaternion_order: QuaternionOrder | None = None,
    pairs: Location | Iterable[Sequence[str]] | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    on_error: OnError = "raise",
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read the poses of a TUM, COLMAP, CSV or npz file.

    A label is a timestamp in its shortest spelling, or a name without a picture's extension.

    Parameters
    ----------
    source
        A path or an fsspec URL, or the folder of a COLMAP text model. CSV and npz have the columns
        ``sample``; ``qw, qx, qy, qz`` or ``r00`` to ``r22``; and perhaps ``tx, ty, tz`` and
        ``valid``. An npz file may hold whole arrays ``rotation``, ``quaternion``, ``translation``.
    format
        "tum", "colmap", "csv" or "npz", where neither the file's name nor its header tells.
    convention
        "camera_to_world" or "world_to_camera", for CSV and npz. TUM and COLMAP have their own.
    quaternion_order
        "wxyz" or "xyzw", for an npz array ``quaternion``.
    pairs
        Pairs of labels, or a file with one pair on each line: give their `relative_poses`. From a
        file that has the columns ``first`` and ``second``, and so holds pairs, select these.
    samples
        The labels to read, or a split file.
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
    table, reading = _open(source, declared, storage_options)
    label_columns = _label_columns(table)
    label_of = rows.labeller(label_columns[0])
    written, labels = _labels(table, label_columns, label_of)
    dataset = _poses(table, labels, reading.convention)
    names = dict(zip(written, labels, strict=True))
    if pairs is not None:
        if isinstance(pairs, str | os.PathLike):
            pairs = pose_text.read_pairs(pairs, storage_options)
        ends = [(label_of(str(a)), label_of(str(b))) for a, b in check_pairs(pairs)]
        if len(label_columns) == 2:
            wanted = [pair_label(*pair) for pair in ends]
            dataset = dataset.sel(
                sample=select_samples(wanted, labels, source, missing_ok=missing_ok)
            )
        else:
            try:
                dataset = relative_poses(dataset, ends, missing_ok=missing_ok)
            except InputError as error:
                raise InputError(f"In {source}: {error}") from None
            dataset["fault"] = dataset["fault"].where(dataset["valid"], "")
        labels, names = dataset["sample"].values.tolist(), {}
    if samples is not None:
        dataset = dataset.sel(
            sample=rows.selected(samples, labels, names, source, missing_ok, storage_options)
        )
    return rows.settled(dataset, on_error).assign_attrs(reading=reading.to_dict())


def _open(
    source: Location, reading: PoseReading, options: StorageOptions
) -> tuple[InputTable, PoseReading]:
    """Read the table, and fill in what its format settles."""
    system, path = filesystem(source, options)
    if system.isdir(path):
        name = "images.bin" if system.exists(f"{path}/images.bin") else "images.txt"
        name = "images.txt" if system.exists(f"{path}/images.txt") else name
        source = posixpath.join(str(source), name)
    if rows.suffix_of(source) == ".bin":
        raise InputError(
            f"{source} is binary. Export it with: colmap model_converter --output_type TXT"
        )
    kind: Any = reading.format or _FORMAT_OF_SUFFIX.get(rows.suffix_of(source))
    table: InputTable
    if kind in ("csv", "npz"):
        order = [f"q{letter}" for letter in reading.quaternion_order or "xyzw"]
        arrays = {"rotation": MATRIX_FROM_0, "quaternion": order, "translation": TRANSLATIONS[0]}
        bundles = {name + s: columns for name, columns in arrays.items() for s in ("", "s")}
        bundles |= {"r": MATRIX_FROM_0, "t": TRANSLATIONS[0]}
        table = rows.read_table(source, kind == "npz", ROTATIONS, bundles, options)
    else:
        lines = pose_text.read_lines(source, options)
        named = posixpath.basename(str(source)) == "images.txt"
        kind = kind or ("colmap" if named else pose_text.text_format(source, lines))
        table = (pose_text.tum_columns if kind == "tum" else pose_text.colmap_columns)(
            source, lines
        )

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


def _label_columns(table: InputTable) -> Sequence[str]:
    layouts = [*PAIR_COLUMNS, *([name] for name in (*LABEL_COLUMNS, "id", "image_id"))]
    if found := [layout for layout in layouts if rows.has_all(table, layout)]:
        return found[0]
    raise InputError(
        f"{table.source} has no column of labels, only {some(table.names, 20)}. Name one "
        "'sample', or two 'first' and 'second' for the poses of pairs."
    )


def _labels(
    table: InputTable, columns: Sequence[str], label_of: Callable[[str], str]
) -> tuple[list[str], list[str]]:
    """Return each row's name as it is written, and its label."""
    written = table.labels(columns[0])
    labels = [label_of(name) for name in written]
    if len(columns) == 2:
        seconds = map(rows.picture_label, table.labels(columns[1]))
        written = labels = [pair_label(*pair) for pair in zip(labels, seconds, strict=True)]
    if not labels:
        raise InputError(f"{table.source} holds no pose. Check the file.")
    first_rows: dict[str, int] = {}
    for row, label in enumerate(labels):
        if first_rows.setdefault(label, row) != row:
            raise InputError(
                f"{table.where(row)} repeats the label {label!r:.80} of "
                f"{table.where(first_rows[label])}. Give each sample one pose."
            )
    return written, labels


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
    dataset = poses(
        matrices,
        translation=values[:, -3:] if translation else None,
        valid=rows.read_validity(table, len(labels), faults),
        samples=labels,
        convention=convention,
    )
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
