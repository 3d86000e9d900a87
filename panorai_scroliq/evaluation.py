"""One item in, one frozen result out, with the names and arguments of ``panorai.evaluation``."""

from .core.protocol import EvaluationProtocol
from .core.record import EvaluationRecord
from .mesh.comparison.single import (
    SurfaceReconstructionEvaluation,
    SurfaceReconstructionEvaluationReport,
    aggregate_surface_reconstruction,
    evaluate_surface_reconstruction,
)
from .sphere.features.single import FeatureEvaluation, evaluate_features
from .sphere.geometry.grid import solid_angle_weights
from .sphere.poses.single import PoseEvaluation, evaluate_pose
from .sphere.ranges.single import DepthEvaluation, evaluate_radial_range
from .sphere.regions.single import BinaryRegionEvaluation, evaluate_binary_regions

__all__ = [
    "BinaryRegionEvaluation",
    "DepthEvaluation",
    "EvaluationProtocol",
    "EvaluationRecord",
    "FeatureEvaluation",
    "PoseEvaluation",
    "SurfaceReconstructionEvaluation",
    "SurfaceReconstructionEvaluationReport",
    "aggregate_surface_reconstruction",
    "evaluate_binary_regions",
    "evaluate_features",
    "evaluate_pose",
    "evaluate_radial_range",
    "evaluate_surface_reconstruction",
    "solid_angle_weights",
]
