"""Mesh against mesh: from each vertex to the exact nearest point of the other surface."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, get_args

import dask.array as da
import numpy as np
import xarray as xr

from ..core.arrays import on_host
from ..core.canonical import UNREADABLE, header_bytes
from ..core.errors import InputError, InputTypeError, SampleError, some
from ..core.metrics import Bools, Floats, Indices
from ..core.options import choice, takes
from ..core.pairing import as_dataset, over_items, pair
from ..engine.elements import elementwise, elementwise_with
from ..runs.evaluator import Inputs
from ..runs.results import OnError, Outcome, ResultSchema
from ..runs.run import as_result
from .boxes import build_tree, morton_codes
from .declaration import EVALUATOR, MeshOptions
from .measures import Vertices, faces_in, weighted_median
from .surface import GridMesh, Mesh, Surface, TriangleMesh, concatenate_meshes, require_voxels
from .triangles import LEAF_TRIANGLES, Leaves, leaf_boxes, locate, nearest_triangles, row_dots


@dataclass(frozen=True)
class Shape:
    """One sample: its meshes as one, with the vertices that were observed."""

    mesh: TriangleMesh
    observed: Bools | None = None

    @classmethod
    def of(cls, meshes: Sequence[Mesh], name: str, observed: Any = None, scale: float = 1) -> Self:
        """Join meshes. A grid's vertices are numbered row by row, valid or not."""
        vertices, faces = concatenate_meshes(
            [mesh.vertices for mesh in meshes],
            [faces_in(m.cut()[0]) if isinstance(m, GridMesh) else m.faces for m in meshes],
        )
        if not len(faces):
            raise SampleError(
                f"{name} has no valid face. It may be a point cloud, or all masked. Give a surface."
            )
        if observed is not None:
            observed = np.ravel(on_host(observed))
            if observed.dtype != bool or len(observed) != len(vertices):
                raise InputError(
                    f"The mask of {name} is {len(observed):,} of {observed.dtype}. Give a boolean "
                    f"for each of its {len(vertices):,} vertices."
                )
        return cls(TriangleMesh(vertices * scale, faces), observed)


def meshes_dataset(
    load: Callable[[Any, Any], Shape], sources: Mapping[Any, Any], units: str | None
) -> xr.Dataset:
    """Label lazy samples. One that cannot be loaded holds its error."""
    boxes = np.empty(len(sources), object)
    for i, item in enumerate(sources.items()):
        boxes[i] = partial(load, *item)
    shapes = elementwise(_load_or_error, da.from_array(boxes, 1, name=False), name="read-mesh")
    attrs = {"units": units} if units else {}
    return xr.Dataset({"mesh": ("sample", shapes)}, {"sample": list(sources)}, attrs)


def _load_or_error(load: Callable[[], Shape]) -> Shape | SampleError:
    try:
        return load()
    except InputError as error:
        return SampleError(str(error))


def _shape_from_arrays(label: Any, data: Any) -> Shape:
    name = f"The mesh {label!r}"
    if isinstance(data, Surface):
        return Shape.of([part.load() for part in data.meshes], name)
    vertices, faces = np.asarray(on_host(data[0]), np.float64), np.asarray(on_host(data[1]))
    faces = faces if faces.size else np.empty((0, 3), int)
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise SampleError(f"{name} has {vertices.shape} and {faces.shape}. Give (n, 3) of each.")
    if ((faces < 0) | (faces >= len(vertices))).any() or not np.isfinite(vertices).all():
        raise SampleError(f"{name} has a vertex that is not finite or not there. Count from 0.")
    require_voxels(vertices, name)
    return Shape.of([TriangleMesh(vertices, faces.astype(np.int64))], name, *data[2:])


def _as_mesh_dataset(data: Any, side: str) -> xr.Dataset:
    if isinstance(data, xr.Dataset | xr.DataArray):
        return as_dataset(data, side, "mesh", "ps.read_meshes")
    samples = data if isinstance(data, Mapping) else {side: data}
    for one in samples.values():
        if not (isinstance(one, Surface) or (isinstance(one, tuple) and len(one) in (2, 3))):
            raise InputTypeError(
                f"The {side} is {one!r:.60}. Give what ps.read_meshes or ps.read_surface returned, "
                "or (vertices, faces)."
            )
    voxels = all(isinstance(one, Surface) for one in samples.values())
    dataset = meshes_dataset(_shape_from_arrays, samples, "voxels" if voxels else None)
    return dataset if samples is data else dataset.assign_coords(sample=["mesh"])


@takes(MeshOptions)
def mesh_metrics(
    prediction: Any, reference: Any, *, on_error: OnError = "raise", **options: Any
) -> xr.Dataset:
    """Score meshes by the distance from each vertex to the nearest point of the other surface.

    ``accuracy_*`` runs from the prediction, and ``completeness_*`` from the observed vertices of
    the reference. ``chamfer`` is the mean of the two means, in the meshes' units. ``precision`` and
    ``recall`` are each side's share at or under ``threshold``, and ``fscore = 2 P R / (P + R)``.

    Parameters
    ----------
    prediction, reference
        From `read_meshes` or `read_surface`; or ``(vertices, faces)``, for a reference perhaps
        with a mask of observed vertices as a third; or a mapping of labels to such.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        ``threshold`` is required. A vertex weighs a third of its triangles' area or, with
        ``weighting="vertex"``, as much as any other.

    Returns
    -------
    xarray.Dataset
        The metrics over ``sample``, lazy, as `range_metrics` gives them.

    Examples
    --------
    >>> square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    >>> faces = [[0, 1, 2], [0, 2, 3]]
    >>> result = ps.mesh_metrics((square + [0, 0, 0.3], faces), (square, faces), threshold=0.5)
    >>> result.chamfer.values.round(9), result.fscore.values
    (array([0.3]), array([1.]))
    """
    chosen = MeshOptions.from_dict(options)
    choice("on_error", on_error, get_args(OnError))
    sides = _as_mesh_dataset(prediction, "prediction"), _as_mesh_dataset(reference, "reference")
    own, units = (side.attrs.get("units") for side in sides)
    if own and units and own != units:
        raise InputError(
            f"The prediction is in {own!r} and the reference in {units!r}. Nothing is converted "
            "unasked: scale one of them (--prediction-scale), and declare the same units."
        )
    pairing = pair(*sides, ())
    if all("scan" in side.coords for side in sides):
        scans = xr.align(*(side["scan"] for side in sides))
        both_stamped = (scans[0] != "") & (scans[1] != "")
        if (other := both_stamped & (scans[0] != scans[1])).any():
            raise InputError(
                f"The prediction is stamped with the scan {some(scans[0].values[other])}, and the "
                f"reference with {some(scans[1].values[other])}. Give meshes of one scan."
            )
    arrays = [pairing.arrange(side["mesh"].variable) for side in sides]
    arrays = [da.from_array(a, 1, name=False) if isinstance(a, np.ndarray) else a for a in arrays]
    arrays[0] = pairing.reorder(arrays[0])
    # A task for each side and each direction, so that even one sample keeps two cores busy.
    predicted, truth = (elementwise(partial(_index_mesh, chosen.weighting), a) for a in arrays)
    present = pairing.present()
    searches = [
        elementwise_with(partial(_measure_distances, chosen.threshold), ends, present)
        for ends in ((predicted, truth), (truth, predicted))
    ]
    outcomes = elementwise_with(
        partial(_score_sample, on_error), [predicted, truth, *searches], present
    )
    layout = ResultSchema(
        EVALUATOR, chosen, EVALUATOR.metrics(chosen), EVALUATOR.statistics, {}, units
    )
    return as_result(layout.from_outcomes(outcomes, pairing), EVALUATOR)


@dataclass(frozen=True)
class _IndexedMesh:
    """A shape's vertices in the order of a space-filling curve, and the tree of its faces."""

    points: Floats
    normals: Floats
    weights: Floats
    tree: tuple[Floats, Leaves, Floats, Indices]
    masked: bool


def _index_mesh(weighting: str, shape: Shape | SampleError) -> _IndexedMesh | SampleError:
    if not isinstance(shape, Shape):
        return shape
    # One face to a leaf: neighbours along a space-filling curve may lie on several windings.
    leaves, vertices = np.full((len(shape.mesh.faces), 2, 3), -1, np.int32), shape.mesh.vertices
    leaves[:, 0] = shape.mesh.faces
    own = Vertices.of(shape.mesh, leaves)
    order = np.argsort(morton_codes(own.xyz))
    order = order if shape.observed is None else order[shape.observed[own.numbers[order]]]
    if not own.areas[order].any():
        return SampleError(
            "The mesh has no valid face with an area, or none was observed. Check it."
        )
    weights = own.areas[order] if weighting == "area" else np.ones(len(order))
    tree = vertices, leaves, *build_tree(leaf_boxes(vertices, leaves))
    return _IndexedMesh(
        own.xyz[order], own.normals[order], weights, tree, shape.observed is not None
    )


class _Distances(NamedTuple):
    """Weighted figures of the distances from one mesh's vertices to the other mesh."""

    weight: float
    total: float
    near_weight: float
    median: float
    normal_weight: float
    cosines: float


def _measure_distances(
    threshold: float, start: object, end: object, present: bool
) -> _Distances | None:
    if not (present and isinstance(start, _IndexedMesh) and isinstance(end, _IndexedMesh)):
        return None
    squared, found = nearest_triangles(start.points, np.full(len(start.points), np.inf), *end.tree)
    corners, weights = end.tree[1][np.divmod(found, LEAF_TRIANGLES)], start.weights
    normals, distances = locate(start.points, end.tree[0], corners)[2], np.sqrt(squared)
    cosines = abs(row_dots(start.normals, normals))
    known = ~np.isnan(cosines) & start.normals.any(axis=1)
    return _Distances(
        weight=weights.sum(),
        total=float(weights @ distances),
        near_weight=weights[distances <= threshold * (1 + 1e-12)].sum(),
        median=weighted_median([(distances, weights)]),
        normal_weight=weights[known].sum(),
        cosines=float(weights[known] @ cosines[known]),
    )


def _score_sample(
    on_error: OnError, predicted: Any, truth: Any, out: Any, back: Any, present: bool
) -> Outcome:
    if not isinstance(truth, _IndexedMesh):
        raise SampleError(f"In the reference: {truth}")
    sums = {"reference_weight": truth.weights.sum()}
    if not present:
        return Outcome(sums, "missing")
    if out is None and on_error == "raise":
        raise SampleError(f"In the prediction: {predicted}")
    if out is None:
        return Outcome(sums, "failed", str(predicted))
    if predicted.masked:
        raise InputError("A mask narrows the reference alone. Give the prediction none.")
    sums |= {"predicted_weight": out.weight, "compared_weight": back.weight}
    sums |= {"accuracy_sum": out.total, "completeness_sum": back.total}
    sums |= {"precise_weight": out.near_weight, "recalled_weight": back.near_weight}
    sums |= {"accuracy_median": out.median, "completeness_median_distance": back.median}
    return Outcome(sums | {"normal_weight": out.normal_weight, "normal_sum": out.cosines})


def sample_digests(inputs: Inputs, data: Any, side: str, tolerate: bool) -> xr.DataArray:
    """Return the SHA-256 of each sample. Its bytes, in docs/byte-formats.md, never change."""
    dataset = _as_mesh_dataset(data, side)
    shapes, hashed = dataset["mesh"], partial(_hash_sample, dataset.attrs.get("units"), tolerate)
    digests = elementwise(hashed, shapes.chunk().data, name="hash")
    return over_items(digests if shapes.chunks else digests.compute(), shapes.dims, dataset)


def _hash_sample(units: str | None, tolerate: bool, shape: Shape | SampleError) -> str:
    if not isinstance(shape, Shape):
        if tolerate:
            return UNREADABLE
        raise shape
    mesh, observed = shape.mesh, b"" if shape.observed is None else shape.observed.tobytes()
    header = header_bytes(
        {"units": units, "vertices": len(mesh.vertices), "faces": len(mesh.faces)}
    )
    numbers = np.nan_to_num(mesh.vertices).astype("<f8"), mesh.faces.astype("<i8")
    return hashlib.sha256(header + b"".join(n.tobytes() for n in numbers) + observed).hexdigest()
