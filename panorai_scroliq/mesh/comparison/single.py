"""One surface against another at their vertices, as ``panorai.evaluation`` defines it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import on_host
from ...core.canonical import FrozenMapping
from ...core.document import INTERFACE, ItemResult
from ...core.errors import InputError, InputTypeError
from ...core.metrics import ratio
from ...core.options import number
from ..surface import TriangleMesh
from ..triangles import locate, row_dots
from .distances import FaceTree

_FIELDS = ("vertices_xyz", "faces", "normals_xyz", "units", "frame")


@dataclass(frozen=True)
class SurfaceReconstructionEvaluation(ItemResult):
    """What `evaluate_surface_reconstruction` gives."""

    metric_names: ClassVar = (
        *("accuracy_mean", "accuracy_median", "completeness_mean_distance"),
        *("completeness_median_distance", "precision", "recall", "fscore", "normal_consistency"),
        *("median_normal_error_deg", "observed_surface_coverage"),
    )

    accuracy_mean: float
    accuracy_median: float
    completeness_mean_distance: float
    completeness_median_distance: float
    precision: float
    recall: float
    fscore: float
    normal_consistency: float
    median_normal_error_deg: float
    observed_surface_coverage: float
    distance_threshold: float
    prediction_sample_count: int
    reference_sample_count: int
    units: str


@dataclass(frozen=True)
class SurfaceReconstructionEvaluationReport:
    """What `aggregate_surface_reconstruction` gives."""

    per_scene: Mapping[str, SurfaceReconstructionEvaluation]
    aggregate: Mapping[str, float]
    scene_count: int
    distance_threshold: float
    units: str
    aggregation: str = "unweighted-scene-median"
    interface: str = INTERFACE

    def __post_init__(self) -> None:
        scenes = FrozenMapping(self.per_scene)
        if not scenes or not all(scenes) or len(scenes) != self.scene_count:
            raise InputError("per_scene must hold scene_count scenes, each with a name.")
        vars(self).update(per_scene=scenes, aggregate=FrozenMapping(self.aggregate))


def _checked(side: str, given: Any) -> TriangleMesh:
    from .evaluate import shape_from_arrays  # here, since it loads xarray and dask

    if not all(hasattr(given, name) for name in _FIELDS):
        raise InputTypeError(
            f"The {side} is {given!r:.60}. Give an object with {', '.join(_FIELDS)}."
        )
    mesh = shape_from_arrays(side, (given.vertices_xyz, np.asarray(on_host(given.faces)))).mesh
    normals = np.asarray(on_host(given.normals_xyz), np.float64)
    if normals.shape != mesh.vertices.shape or not np.allclose(
        np.linalg.norm(normals, axis=1), 1, atol=1e-5
    ):
        raise InputError(f"The {side}'s normals_xyz must be a unit vector for each vertex.")
    return TriangleMesh(np.ascontiguousarray(mesh.vertices), mesh.faces, normals=normals)


def evaluate_surface_reconstruction(
    prediction: Any,
    reference: Any,
    *,
    distance_threshold: float,
    reference_observed: ArrayLike | None = None,
) -> SurfaceReconstructionEvaluation:
    """Measure from each vertex of two meshes, all alike, to the nearest point of the other.

    ``normal_consistency`` is the mean signed cosine of a predicted vertex's normal and the
    reference's vertex normals, interpolated at that point. The rest is as in `mesh_metrics`.

    Parameters
    ----------
    prediction, reference
        PanorAi's ``SurfaceMesh``, or any object with ``vertices_xyz``, ``faces``, unit
        ``normals_xyz``, and the same ``units`` and ``frame``.
    distance_threshold
        A vertex at or under this distance is matched, in those units.
    reference_observed
        A boolean for each reference vertex. Completeness and recall are of the true ones, and
        ``observed_surface_coverage`` is their share.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> both = dict(faces=[[0, 1, 2]], normals_xyz=np.eye(3), units="m", frame="world")
    >>> mesh = SimpleNamespace(vertices_xyz=np.eye(3), **both)
    >>> evaluate_surface_reconstruction(mesh, mesh, distance_threshold=0.1).fscore
    1.0
    """
    predicted, truth = _checked("prediction", prediction), _checked("reference", reference)
    if (prediction.units, prediction.frame) != (reference.units, reference.frame):
        raise InputError("The prediction and the reference must share units and frame.")
    threshold = number("distance_threshold", distance_threshold, 0, above=True)
    observed = np.ones(len(truth.vertices), bool)
    if reference_observed is not None:
        observed = np.asarray(on_host(reference_observed))
    if observed.dtype != bool or observed.shape != (len(truth.vertices),) or not observed.any():
        raise InputError("reference_observed must be a boolean for each vertex, and not all false.")
    out, corners = FaceTree.of(truth).nearest(predicted.vertices)
    back, _ = FaceTree.of(predicted).nearest(truth.vertices[observed])
    assert predicted.normals is not None and truth.normals is not None
    shares = locate(predicted.vertices, truth.vertices, corners)[1]
    normals = np.einsum("ij,ijk->ik", shares, truth.normals[corners])
    if (lengths := np.linalg.norm(normals, axis=1)).min() <= 1e-15:
        raise InputError("The reference's normals cancel within a face. Turn them to one side.")
    cosines = (row_dots(predicted.normals, normals) / lengths).clip(-1, 1)
    precision, recall = (float(np.mean(one <= threshold)) for one in (out, back))
    return SurfaceReconstructionEvaluation(
        accuracy_mean=float(out.mean()),
        accuracy_median=float(np.median(out)),
        completeness_mean_distance=float(back.mean()),
        completeness_median_distance=float(np.median(back)),
        precision=precision,
        recall=recall,
        fscore=ratio(2 * precision * recall, precision + recall, 0.0),
        normal_consistency=float(cosines.mean()),
        median_normal_error_deg=float(np.median(np.degrees(np.arccos(cosines)))),
        observed_surface_coverage=float(observed.mean()),
        distance_threshold=threshold,
        prediction_sample_count=len(out),
        reference_sample_count=len(back),
        units=prediction.units,
    )


def aggregate_surface_reconstruction(
    per_scene: Mapping[str, SurfaceReconstructionEvaluation],
) -> SurfaceReconstructionEvaluationReport:
    """Take each metric's median over scenes, which count alike whatever their size.

    Parameters
    ----------
    per_scene
        Results of `evaluate_surface_reconstruction` by name, with one threshold and one unit.

    Examples
    --------
    >>> scene = SurfaceReconstructionEvaluation(*[0.5] * 10, 0.1, 3, 3, "m")
    >>> aggregate_surface_reconstruction({"hall": scene}).aggregate["fscore"]
    0.5
    """
    scenes = dict(per_scene)
    if not scenes or not all(isinstance(name, str) and name for name in scenes):
        raise InputError("per_scene must hold at least one scene, and each name must be text.")
    if not all(isinstance(one, SurfaceReconstructionEvaluation) for one in scenes.values()):
        raise InputTypeError("per_scene must hold results of evaluate_surface_reconstruction.")
    first, *others = {(one.distance_threshold, one.units) for one in scenes.values()}
    if others:
        raise InputError("All scenes must have the same distance_threshold and units.")
    medians = {
        name: float(np.median([getattr(one, name) for one in scenes.values()]))
        for name in SurfaceReconstructionEvaluation.metric_names
    }
    ordered = {name: scenes[name] for name in sorted(scenes)}
    return SurfaceReconstructionEvaluationReport(ordered, medians, len(scenes), *first)
