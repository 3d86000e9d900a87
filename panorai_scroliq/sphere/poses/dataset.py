"""Labelled poses, and the relative poses of pairs of them."""

import math
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, get_args

import numpy as np
import xarray as xr

from ...core.arrays import AXES
from ...core.errors import InputError, UnmatchedError, some
from ...core.metrics import Indices
from ...core.options import choice, repeated, sequence
from ...core.pairing import DECLARED, declared_coords, natural_key, read_declared, spelled_as
from ...io.ambiguity import refuse_ambiguous
from ..geometry.arrays import real_array, rotation_array
from ..vectors.dataset import vector_dataset, vector_side
from .declaration import CONVENTIONS, INPUTS, VARIABLES, CameraAxes, Convention
from .kernels import FLIP, relative_pose

PAIR_SIGN = " -> "
DECLARE_CONVENTION = (
    "Declare convention='camera_to_world' or 'world_to_camera' where they are read "
    "(--prediction-convention, --reference-convention)."
)
CAMERA_AXES = "camera_axes"
"""The attr of poses whose axes were declared. They then hold OpenCV's."""
ROW_COUNT = "unlabelled_rows"
"""The attr of poses that are labelled by their place in a file: how many that file has."""
REPEATED_TIMES = "repeated_times"
"""The attr that counts the poses that were left out, since an earlier one had their time."""
RECONSTRUCTION = "reconstruction"
"""The coordinate of poses that lie in several world frames."""
ALL, MAX_PAIRS = "all", 500_000


def poses(
    rotation: Any,
    *,
    translation: Any = None,
    valid: Any = None,
    samples: Iterable[Any] | None = None,
    convention: Convention | None = None,
    axes: CameraAxes | None = None,
) -> xr.Dataset:
    """Label poses, for `pose_metrics`.

    Parameters
    ----------
    rotation
        (S, 3, 3) matrices or one (3, 3): NumPy, dask or a scipy ``Rotation``; or a DataArray with
        the dimensions ``row`` and ``column`` and any others.
    translation
        (S, 3) vectors.
    valid
        (S,) booleans: False where there is no pose.
    samples
        The label of each pose.
    convention
        "camera_to_world" if x_world = R x_camera + t, and "world_to_camera" for the inverse. A
        relative pose with x_second = R x_first + t is "world_to_camera".
    axes
        The camera's: "opencv" (y down, z ahead) or "opengl" (y up, z back), which are turned into
        OpenCV's. With "opengl_world" the world has OpenGL's axes too, as in relative poses.

    Returns
    -------
    xarray.Dataset
        ``rotation`` over (sample, row, column), ``valid`` and perhaps ``translation``.

    Examples
    --------
    >>> dict(ps.poses([np.eye(3)], translation=[[0, 0, 1]], samples=["a"]).translation.sizes)
    {'sample': 1, 'axis': 3}
    """
    if isinstance(rotation, xr.DataArray):
        convention = convention or convention_of(rotation.to_dataset(name="rotation"))
        rotation = rotation.drop_vars(f"{DECLARED}convention", errors="ignore")
    else:
        rotation = rotation_array("rotation", rotation)
    if translation is not None and not isinstance(translation, xr.DataArray):
        translation = real_array("translation", translation)
        if translation.shape[-2:] == (3, 1):  # OpenCV's recoverPose gives columns
            translation = translation[..., 0]
    given = {"rotation": rotation, "translation": translation, "valid": valid}
    dataset = vector_dataset(VARIABLES, given, samples)
    dataset = dataset if translation is None else dataset.assign_coords(axis=list(AXES))
    return declare(dataset, convention, axes)


def declare(
    poses: xr.Dataset, convention: Convention | None, axes: CameraAxes | None
) -> xr.Dataset:
    """Give poses what is declared about them, and turn OpenGL's axes into OpenCV's."""
    if choice("axes", axes, (None, *get_args(CameraAxes))) in ("opengl", "opengl_world"):
        poses = _to_opencv(poses, convention or convention_of(poses), axes == "opengl_world")
    attrs = {CAMERA_AXES: "opencv"} if axes else {}
    if choice("convention", convention, (None, *CONVENTIONS)):
        attrs["convention"] = str(convention)
    poses = poses.assign_coords(declared_coords(attrs, "convention"))  # a copy, also of the attrs
    poses.attrs |= attrs
    poses.variables["rotation"].attrs |= attrs
    return poses


def _to_opencv(poses: xr.Dataset, convention: str | None, world_too: bool) -> xr.Dataset:
    """Negate y and z of the cameras, and perhaps of the world."""
    both, signs = world_too or holds_pairs(poses), []
    if not (both or convention):
        raise InputError(
            "Poses with OpenGL's axes need a convention, which says where their camera is. "
            + DECLARE_CONVENTION
        )
    if both or convention == "camera_to_world":
        signs.append(("rotation", "column"))
    if both or convention == "world_to_camera":
        signs += [("rotation", "row"), ("translation", "axis")]
    for name, dim in (sign for sign in signs if sign[0] in poses):
        turned = poses.variables[name] * xr.Variable(dim, FLIP)
        poses = poses.assign({name: (turned.dims, turned.data, poses.variables[name].attrs)})
    return poses


def holds_pairs(poses: xr.Dataset) -> bool:
    """Tell whether the labels say that these are relative poses."""
    labels = poses.variables.get("sample")
    return labels is not None and PAIR_SIGN in str(np.ravel(labels.values)[:1].tolist())


def require_equal_rows(prediction: xr.Dataset, reference: xr.Dataset) -> None:
    """Refuse a file without labels that has another number of poses than its reference."""
    rows = _row_count(prediction)
    if rows is None or "sample" not in reference.indexes:
        return
    expected = _row_count(reference) or max(rows, 1 + max(_frame_numbers(reference["sample"])))
    if rows != expected:
        refuse_ambiguous(
            f"The prediction has {rows:,} poses without labels and the reference {expected:,}, so "
            "it is not known which frames they are. Give each lost frame a row of nan, or label "
            "the poses: begin each line with its frame's number from 0 or, in an npz file, save "
            "those numbers as the array 'frame'."
        )


def require_one_world(poses: xr.Dataset, side: str) -> None:
    """Refuse to compare the poses of several reconstructions as they are."""
    if RECONSTRUCTION in poses.coords and (count := len(np.unique(poses[RECONSTRUCTION]))) > 1:
        raise InputError(
            f"The {side} holds {count} reconstructions, each in a world frame of its own. Compare "
            "relative poses (--pairs all, or ps.relative_poses), which exist within each."
        )


def _row_count(poses: xr.Dataset) -> int | None:
    """Return the number of rows in a file without labels, unless the poses were labelled since."""
    rows = poses.attrs.get(ROW_COUNT)
    if rows is None or not len(labels := poses.indexes.get("sample", [])):
        return None
    return int(rows) if holds_pairs(poses) or 0 <= max(_frame_numbers(labels[-1:])) < rows else None


def _frame_numbers(labels: Any) -> list[int]:
    ends = (end for label in np.asarray(labels).tolist() for end in str(label).split(PAIR_SIGN))
    return [int(end) if end.isdecimal() else -1 for end in ends]


def convention_of(dataset: xr.Dataset, side: str = "input") -> Convention | None:
    """Return the convention that poses declare."""
    return choice(
        "convention", read_declared(dataset, "rotation", "convention", side), (None, *CONVENTIONS)
    )


def pair_label(first: Any, second: Any) -> str:
    """Name a pair of samples."""
    return f"{first}{PAIR_SIGN}{second}"


def named_like(poses: xr.Dataset, wanted: Any) -> xr.Dataset:
    """Add or drop a folder that only one side puts before all its names, such as ``train/``."""
    own = poses.indexes.get("sample", ())
    if not (len(own) and len(wanted)) or "/" not in f"{own[0]}{wanted[0]}" or own[0] in wanted:
        return poses
    ends = [[str(label).split(PAIR_SIGN) for label in side] for side in (own, wanted)]
    ours, theirs = ({end for label in side for end in label} for side in ends)
    starts = (os.path.commonprefix([*side]) for side in (ours, theirs))  # noqa: RUF071
    old, new = (start[: start.rfind("/") + 1] for start in starts)
    is_nested = f"/{old}".endswith(f"/{new}") or f"/{new}".endswith(f"/{old}")
    renamed = {end: new + end.removeprefix(old) for end in ours}
    if ours & theirs or not is_nested or theirs.isdisjoint(renamed.values()):
        return poses
    return poses.assign_coords(sample=[PAIR_SIGN.join(renamed[x] for x in one) for one in ends[0]])


def pairs_in_folders(
    frames: Iterable[Any], step: int | None = None, sequences: Mapping[Any, Any] | None = None
) -> list[tuple[Any, Any]]:
    """Pair each frame with the Nth next of its folder, which is a sequence, or with all later."""
    folders = defaultdict(list)
    for frame in frames:
        folders[sequences[frame] if sequences else posixpath.dirname(str(frame))].append(frame)
    if step:
        return [pair for own in folders.values() for pair in zip(own, own[step:], strict=False)]
    count = sum(math.comb(len(own), 2) for own in folders.values())
    if not count:
        raise InputError(
            "No two poses share a folder. List the pairs, or label them 'scene/frame'."
        )
    if count > MAX_PAIRS:
        raise InputError(
            f"All pairs of these poses are {count:,}, and the limit is {MAX_PAIRS:,}, as of 1,000 "
            "frames in one folder. Choose fewer frames (--samples), or pair by --pairs-step."
        )
    return [pair for own in folders.values() for pair in combinations(own, 2)]


def with_sequences(poses: xr.Dataset) -> xr.Dataset:
    """Give each pose or pair the coordinate ``sequence``: its folder, unless it has one."""
    if "sequence" in poses.coords:
        return poses
    firsts = (str(label).partition(PAIR_SIGN)[0] for label in poses["sample"].values.tolist())
    return poses.assign_coords(sequence=("sample", [x.rpartition("/")[0] or "." for x in firsts]))


def validate_pairs(pairs: Any) -> list[tuple[Any, ...]]:
    """Return pairs of labels as a list. Each joins two different samples, and comes once."""
    listed = [sequence("A pair in pairs", pair, 2) for pair in sequence("pairs", pairs)]
    if not listed:
        raise InputError("pairs is empty. Give at least one pair of labels.")
    if twice := repeated(pair_label(*pair) for pair in listed):
        raise InputError(f"pairs repeats {some(twice)}. Give each pair once.")
    if alone := [first for first, second in listed if first == second]:
        raise InputError(f"pairs joins {some(alone)} with itself. Give two different samples.")
    return listed


def relative_poses(
    poses: xr.Dataset, pairs: Iterable[Sequence[Any]], *, missing_ok: bool = False
) -> xr.Dataset:
    """Return the pose of each pair's second camera from its first: x_second = R x_first + t.

    These do not depend on the world's frame, so two reconstructions compare without alignment.

    Parameters
    ----------
    poses
        A dataset from `poses` or `read_poses` that declares its convention.
    pairs
        The (first, second) labels of each pair. The pair's own label is "first -> second". Or
        "all", for every two labels of a folder, or of a coordinate ``sequence``, in the order of
        their names and numbers.
    missing_ok
        Whether a pair with a label that ``poses`` lacks is invalid, and no error. Use it for a
        prediction, in which that pair is then missing.

    Returns
    -------
    xarray.Dataset
        Poses that are "world_to_camera", with each pair's first camera as the world.

    Examples
    --------
    >>> places = [[0, 0, 0], [2, 0, 0]]
    >>> path = ps.poses(
    ...     [np.eye(3)] * 2, translation=places, samples=["a", "b"], convention="camera_to_world"
    ... )
    >>> ps.relative_poses(path, [("a", "b")]).translation.sel(sample="a -> b").values
    array([-2.,  0.,  0.])
    """
    poses = vector_side(INPUTS, poses, "input")
    if is_all := asks_for_all(pairs) and "sample" in poses.dims:
        sequences = with_sequences(poses)["sequence"].broadcast_like(poses["sample"]).to_series()
        pairs = pairs_in_folders(
            sorted(sequences.index, key=natural_key), None, dict(sequences.items())
        )
    listed = validate_pairs(pairs)
    positions = _pair_positions(poses, listed, missing_ok)
    relative = relative_at(poses, positions, [pair_label(*pair) for pair in listed])
    if is_all:
        relative.coords["sequence"] = "sample", sequences.to_numpy()[positions[:, 0]]
    return relative


def asks_for_all(pairs: Any) -> bool:
    """Tell the word "all" from a list of pairs, and from a path."""
    return isinstance(pairs, str) and pairs.lower() == ALL


def relative_at(poses: xr.Dataset, positions: Indices, labels: Any) -> xr.Dataset:
    """Return the relative poses of pairs of positions, among which -1 is a pose that is absent."""
    if (convention := convention_of(poses)) is None:
        raise InputError(
            "The poses have no declared convention, and relative poses depend on it. "
            + DECLARE_CONVENTION
        )
    count = poses.sizes["sample"]
    given = {"valid": xr.Variable((), True), "translation": xr.Variable("axis", np.zeros(3))}
    given |= {str(name): array.variable for name, array in poses.data_vars.items()}
    first, second = (
        {
            name: variable.set_dims({"sample": count, **variable.sizes}).isel(sample=end)
            for name, variable in given.items()
        }
        for end in np.maximum(positions, 0).T
    )
    cores = [VARIABLES["rotation"], VARIABLES["translation"]]
    rotation, translation = xr.apply_ufunc(
        relative_pose,
        *(end[name] for end in (first, second) for name in ("rotation", "translation")),
        kwargs={"to_world": convention == "camera_to_world"},
        input_core_dims=cores * 2,
        output_core_dims=cores,
        dask="parallelized",
        output_dtypes=[float, float],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )
    valid = first["valid"] & second["valid"] & xr.Variable("sample", (positions >= 0).all(1))
    if RECONSTRUCTION in poses.coords:
        ends = (
            poses.variables[RECONSTRUCTION].isel(sample=i, missing_dims="ignore")
            for i in positions.T
        )
        valid = valid & (next(ends) == next(ends))
    variables = {"rotation": rotation, "valid": valid}
    if "translation" in poses:
        variables["translation"] = translation
    if "fault" in poses:
        variables["fault"] = first["fault"].where(first["fault"] != "", second["fault"])
    coords = {name: x.variable for name, x in poses.coords.items() if "sample" not in x.dims}
    coords["sample"] = xr.Variable("sample", labels)
    rotation.attrs = poses["rotation"].attrs | {"convention": "world_to_camera"}
    coords[f"{DECLARED}convention"] = xr.Variable((), "world_to_camera")
    attrs = {name: x for name, x in poses.attrs.items() if name != ROW_COUNT or _row_count(poses)}
    return xr.Dataset(variables, coords, attrs | rotation.attrs)


def _pair_positions(poses: xr.Dataset, pairs: Sequence[Sequence[Any]], missing_ok: bool) -> Indices:
    """Return where each pair's two poses lie, or -1."""
    labels = poses.get_index("sample") if "sample" in poses.dims else None
    if labels is None or not labels.is_unique:
        raise InputError("The poses need a dimension 'sample' of different labels. Label them.")
    ends = [label for pair in pairs for label in pair]
    positions = labels.get_indexer(ends)
    if (positions < 0).any():
        positions = labels.get_indexer(spelled_as(ends, labels))
    if (positions < 0).all() or not (missing_ok or (positions >= 0).all()):
        absent = dict.fromkeys(ends[i] for i in np.flatnonzero(positions < 0))
        raise UnmatchedError(
            f"The pairs name {len(absent)} sample(s) without a pose: {some(absent)}. The poses "
            f"are of {some(labels)}. Make the labels agree or, for a prediction that lacks a few, "
            "pass missing_ok=True."
        )
    return positions.reshape(-1, 2)
