"""Mesh against mesh: from all over each surface to the exact nearest point of the other."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, get_args

import dask.array as da
import numpy as np
import xarray as xr

from ...core.arrays import on_host
from ...core.canonical import UNREADABLE, header_bytes
from ...core.errors import InputError, InputTypeError, SampleError, some
from ...core.metrics import Bools
from ...core.options import choice, takes, text
from ...core.pairing import as_dataset, over_items, pair
from ...engine.elements import elementwise, elementwise_with
from ...runs.evaluator import Inputs
from ...runs.results import OnError, Outcome, ResultSchema
from ...runs.run import as_result
from ..declaration import EVALUATOR, MeshOptions
from ..measures import faces_in
from ..surface import GridMesh, Mesh, Surface, TriangleMesh, concatenate_meshes, require_voxels
from .distances import Distances, IndexedMesh, index_mesh, measure_distances

OTHER_UNITS = 30
"""Meshes whose sizes differ by this factor are taken to be in different units, unless declared."""


@dataclass(frozen=True)
class Shape:
    """One sample: its meshes as one, with the vertices that were observed."""

    name: str
    mesh: TriangleMesh
    observed: Bools | None = None

    @classmethod
    def of(cls, parts: Sequence[Mesh], name: str, observed: Any = None, scale: float = 1) -> Self:
        """Join meshes. A grid's vertices are numbered row by row, valid or not."""
        parts = [
            GridMesh(m.padding.restore(m.xyz)) if isinstance(m, GridMesh) and any(m.padding) else m
            for m in parts
        ]
        points = [mesh.vertices for mesh in parts]
        fans = [faces_in(m.cut()[0]) if isinstance(m, GridMesh) else m.faces for m in parts]
        (vertices, faces), unfolded = concatenate_meshes(points, fans), None
        own = [mesh.unfolded if isinstance(mesh, TriangleMesh) else None for mesh in parts]
        if any(one is not None for one in own):
            faces_of = [fan if one is None else one for fan, one in zip(fans, own, strict=True)]
            unfolded = concatenate_meshes(points, faces_of)[1]
        clouds = [m for m in parts if isinstance(m, TriangleMesh) and _is_cloud(m)]
        if clouds and len(clouds) < len(parts):
            raise SampleError(
                f"{name} has both faces and a point cloud, such as cameras beside a scan. Keep "
                "one of them in the sample."
            )
        if not len(vertices if clouds else faces):
            raise SampleError(f"{name} has no valid face or point. It may be all masked. Check it.")
        normals = None
        if any(one.normals is not None for one in clouds):
            stated = [0 * one.vertices if one.normals is None else one.normals for one in clouds]
            normals = np.nan_to_num(np.concatenate(stated), posinf=0, neginf=0)
        if observed is not None:
            observed = np.ravel(on_host(observed))
            if observed.dtype != bool or len(observed) != len(vertices):
                raise InputError(
                    f"The mask of {name} is {len(observed):,} of {observed.dtype}. Give a boolean "
                    f"for each of its {len(vertices):,} vertices."
                )
        return cls(name, TriangleMesh(vertices * scale, faces, unfolded, normals=normals), observed)


def _is_cloud(mesh: TriangleMesh) -> bool:
    """Tell points from a grid that is all masked, whose ``unfolded`` says that it is none."""
    return not len(mesh.faces) and mesh.unfolded is None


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


def shape_from_arrays(label: Any, data: Any) -> Shape:
    """Check one sample of what `meshes` takes."""
    name = f"The mesh {label!r}"
    if isinstance(data, Surface):
        return Shape.of([part.load() for part in data.meshes], name)
    data = data if isinstance(data, tuple) else (data, None)
    vertices = np.asarray(on_host(data[0]), np.float64)
    faces = np.asarray(() if data[1] is None else on_host(data[1]))
    if data[1] is not None and not faces.size:
        raise SampleError(f"{name} has no valid face. For a point cloud, give the points alone.")
    faces = faces if faces.size else np.empty((0, 3), int)
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise SampleError(f"{name} has {vertices.shape} and {faces.shape}. Give (n, 3) of each.")
    if ((faces < 0) | (faces >= len(vertices))).any() or not np.isfinite(vertices).all():
        raise SampleError(f"{name} has a vertex that is not finite or not there. Count from 0.")
    require_voxels(vertices, name)
    return Shape.of([TriangleMesh(vertices, faces.astype(np.int64))], name, *data[2:])


def meshes(data: Any, *, units: str | None = None) -> xr.Dataset:
    """Label meshes that are in memory, for `mesh_metrics`.

    Parameters
    ----------
    data
        ``(vertices, faces)``, for a reference perhaps with a mask of observed vertices as a third;
        an (n, 3) array of points, or ``(points, None, mask)``; what `read_surface` returned; or a
        mapping of labels to such.
    units
        Those of the coordinates, such as "m". A surface is in voxels.

    Returns
    -------
    xarray.Dataset
        ``mesh`` over ``sample``.

    Examples
    --------
    >>> ps.meshes({"hall": (np.eye(3), [[0, 1, 2]])}, units="m").sample.values.tolist()
    ['hall']
    """
    return _label_meshes(data, "mesh", None if units is None else text("units", units))


def _label_meshes(data: Any, side: str, units: str | None = None) -> xr.Dataset:
    samples = data if isinstance(data, Mapping) else {side: data}
    for one in samples.values():
        is_points = len(getattr(one, "shape", ())) == 2
        is_mesh = isinstance(one, tuple) and len(one) in (2, 3)
        if not (is_points or is_mesh or isinstance(one, Surface)):
            raise InputTypeError(
                f"The {side} is {one!r:.60}. Give what ps.read_meshes or ps.read_surface returned, "
                "(vertices, faces), or an (n, 3) array of points."
            )
    voxels = all(isinstance(one, Surface) for one in samples.values())
    dataset = meshes_dataset(shape_from_arrays, samples, units or ("voxels" if voxels else None))
    return dataset if samples is data else dataset.assign_coords(sample=["mesh"])


def _as_mesh_dataset(data: Any, side: str) -> xr.Dataset:
    if isinstance(data, xr.Dataset | xr.DataArray):
        return as_dataset(data, side, "mesh", "ps.read_meshes")
    return _label_meshes(data, side)


@takes(MeshOptions)
def mesh_metrics(
    prediction: Any, reference: Any, *, on_error: OnError = "raise", **options: Any
) -> xr.Dataset:
    """Score meshes by the distance from each surface to the nearest point of the other.

    ``accuracy_*`` runs from the prediction, and ``completeness_*`` from the observed part of the
    reference. ``chamfer`` is the mean of the two means, in the meshes' units. ``precision`` and
    ``recall`` are each side's share at or under ``threshold``, and ``fscore = 2 P R / (P + R)``.

    Parameters
    ----------
    prediction, reference
        From `read_meshes` or `meshes`, or what `meshes` takes. Unless both have units or a scale,
        one that is 30 times the other's size is refused.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        ``threshold`` is required. Means are over the area, however it is cut into triangles or,
        with ``weighting="vertex"``, over the vertices. The points of a cloud count alike.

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
    predicted, truth = (elementwise(partial(_index, chosen), a) for a in arrays)
    present = pairing.present()
    undeclared = [
        name
        for name, side in zip(("prediction", "reference"), sides, strict=True)
        if chosen.strict and not side.attrs.get("units") and not _is_scaled(side)
    ]
    searches = [
        elementwise_with(partial(_search, chosen, undeclared, back), [predicted, truth], present)
        for back in (False, True)
    ]
    outcomes = elementwise_with(
        partial(_score_sample, on_error), [predicted, truth, *searches], present
    )
    layout = ResultSchema(
        EVALUATOR, chosen, EVALUATOR.metrics(chosen), EVALUATOR.statistics, {}, units
    )
    return as_result(layout.from_outcomes(outcomes, pairing), EVALUATOR)


def _is_scaled(side: xr.Dataset) -> bool:
    return bool(side.attrs.get("reading", {}).get("scale"))


def _index(options: MeshOptions, shape: Shape | SampleError) -> IndexedMesh | SampleError:
    if not isinstance(shape, Shape):
        return shape
    indexed = index_mesh(shape.name, shape.mesh, shape.observed, options)
    return indexed or SampleError(
        f"{shape.name} has no valid face with an area, or none was observed. Check it."
    )


def _search(
    options: MeshOptions,
    undeclared: Sequence[str],
    back: bool,
    predicted: object,
    truth: object,
    present: bool,
) -> Distances | None:
    if not (present and isinstance(predicted, IndexedMesh) and isinstance(truth, IndexedMesh)):
        return None
    if undeclared:
        _require_like_size(predicted, truth, undeclared)
    ends = (truth, predicted) if back else (predicted, truth)
    return measure_distances(*ends, options, with_normals=not back)


def _require_like_size(
    predicted: IndexedMesh, truth: IndexedMesh, undeclared: Sequence[str]
) -> None:
    """Refuse other units, which scale both the size and the coordinates.

    A small patch of a large surface differs in size alone, and a stray face in its coordinates.
    """
    if predicted.area and truth.area:
        size = (predicted.area / truth.area) ** 0.5
    elif predicted.span and truth.span:
        size = predicted.span / truth.span
    else:  # a single point
        return
    factors = size, predicted.reach / truth.reach
    if min(factors) >= OTHER_UNITS or max(factors) <= 1 / OTHER_UNITS:
        flags = " and ".join(f"--{side}-units" for side in undeclared)
        raise InputError(
            f"{predicted.name} is {factors[0]:.4g} times the size of its reference, and no units "
            f"are declared for the {' or the '.join(undeclared)}. If they differ, as mm and m do, "
            "scale one side, as with read_meshes(scale=0.001) (--prediction-scale 0.001). If not, "
            f"declare them, with units= of read_meshes or of ps.meshes ({flags})."
        )


def _score_sample(
    on_error: OnError, predicted: Any, truth: Any, out: Any, back: Any, present: bool
) -> Outcome:
    if not isinstance(truth, IndexedMesh):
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
    if type(predicted.tree) is not type(truth.tree):  # counts and areas would not pool
        out = out.weighing(back.weight)
    sums |= {"predicted_weight": out.weight, "compared_weight": back.weight}
    sums |= {"accuracy_sum": out.total, "completeness_sum": back.total}
    sums |= {"precise_weight": out.near_weight, "recalled_weight": back.near_weight}
    sums |= {"accuracy_median": out.median, "completeness_median_distance": back.median}
    return Outcome(sums | {"normal_weight": out.normal_weight, "normal_sum": out.cosines})


def sample_digests(
    inputs: Inputs, data: Any, side: str, tolerate: bool, _: Any = None
) -> xr.DataArray:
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
    numbers = [np.nan_to_num(mesh.vertices).astype("<f8"), mesh.faces.astype("<i8")]
    numbers += [] if mesh.normals is None else [mesh.normals.astype("<f8")]
    return hashlib.sha256(header + b"".join(n.tobytes() for n in numbers) + observed).hexdigest()
