"""The options, statistics and metrics of one mesh against another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .. import mesh
from ..core.metrics import Metric, Statistic, Sums, adds, coverage, headed, quotient, ratio, score
from ..core.options import HIDDEN, SampleOptions, choice, digits, flag, integer, number, text
from ..io.paths.readings import ReadingWithPaths
from ..runs.evaluator import Evaluator, Inputs


@dataclass(frozen=True, kw_only=True)
class MeshOptions(SampleOptions):
    """What counts as near, and what the means are taken over."""

    always_written = ("threshold", "weighting")

    threshold: float
    """A point at or under this distance is matched, in the units of the meshes."""
    weighting: Literal["area", "vertex"] = "area"
    """Take the means over the area, or over the vertices, all alike."""
    area_points: int = field(default=100_000, metadata=HIDDEN | {"before": 0})
    """About how many points sample an area. With 0 the vertices do, as in 0.1.0, where each had a
    third of its triangles' area."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold", number, 0)
        choice("weighting", self.weighting, ("area", "vertex"))
        self._check("area_points", integer, 0, 10**7)
        if self.weighting == "vertex":
            self._set(area_points=0)

    def limitations(self) -> list[str]:
        """Say what the vertices do not show."""
        at_vertices = (
            "Distances are taken at the vertices, so a large triangle is judged by its corners."
        )
        return [] if self.area_points else [at_vertices]

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        points = f"about {self.area_points:,} points of each mesh"
        weights = (
            "by area, or all points of a cloud equally" if self.weighting == "area" else "equally"
        )
        yield f"measure distances at {points if self.area_points else 'the vertices'}"
        yield f"weight them {weights}"
        yield f"match points within {digits(self.threshold)}{unit}"
        yield from super().steps(unit)


@dataclass(frozen=True, kw_only=True)
class MeshReading(ReadingWithPaths):
    """What is declared about mesh files."""

    always_written = ("units", "scale", "whole", "mask")
    path_fields = ("mask",)

    units: str | None = None
    """The units of the coordinates after scaling, such as m."""
    scale: float | None = None
    """Multiply the coordinates by this."""
    whole: bool | None = None
    """Take a folder as one sample, and not each of its entries."""
    mask: str | None = None
    """The reference's observed vertices: a boolean npy file, or a folder of them by label."""

    def __post_init__(self) -> None:
        self._check("units", text)
        self._check("scale", number, 0, 1e12, above=True)
        self._check("whole", flag)
        self._check("mask", text)


STATISTICS = (
    Statistic("reference_weight", "weight of the observed reference", of_reference=True),
    Statistic("compared_weight", "the same, where there is a prediction"),
    Statistic("completeness_sum", "weighted sum of its distances"),
    Statistic("recalled_weight", "its weight within the threshold"),
    Statistic("predicted_weight", "weight of the prediction"),
    Statistic("accuracy_sum", "weighted sum of its distances"),
    Statistic("precise_weight", "its weight within the threshold"),
    Statistic("normal_weight", "its weight where both sides have a normal"),
    Statistic("normal_sum", "weighted sum of the absolute cosines"),
)
_accuracy = quotient("accuracy_sum", "predicted_weight")
_completeness = quotient("completeness_sum", "compared_weight")
_precision = quotient("precise_weight", "predicted_weight")
_recall = quotient("recalled_weight", "reference_weight")


def _fscore(sums: Sums) -> Any:
    return ratio(2 * _precision(sums) * _recall(sums), _precision(sums) + _recall(sums), 0.0)


def _missed_normals(sums: Sums, missed: Sums) -> Sums:
    own = sums["normal_weight"]
    return {"normal_weight": own + (own > 0) * missed["reference_weight"]}


def _distance(name: str, definition: str, formula: Any = None) -> Metric:
    rests_on = None if formula else "compared_weight"
    return Metric(name, definition, "{units}", "lower", formula, rests_on=rests_on)


_OUT, _BACK = (
    "distance from the prediction to the reference",
    "distance from the reference to the prediction",
)
_MISSED = adds(predicted_weight="reference_weight")
METRICS = headed(
    (
        _distance("accuracy_mean", f"mean {_OUT}", _accuracy),
        _distance("accuracy_median", f"median {_OUT}"),
        _distance("completeness_mean_distance", f"mean {_BACK}", _completeness),
        _distance("completeness_median_distance", f"median {_BACK}"),
        _distance(
            "chamfer", "mean of the two means", lambda s: (_accuracy(s) + _completeness(s)) / 2
        ),
        score("precision", "share of the prediction within the threshold", _precision, _MISSED),
        score("recall", "share of the reference within the threshold", _recall, _MISSED),
        score("fscore", "harmonic mean of precision and recall", _fscore, _MISSED),
        score(
            "normal_consistency",
            "mean |cosine| of the prediction's normal and the nearest reference face's",
            quotient("normal_sum", "normal_weight"),
            _missed_normals,
            optional=True,
        ),
        coverage(
            "share of the reference that has a prediction", "compared_weight", "reference_weight"
        ),
    ),
    accuracy_mean="mean accuracy",
    accuracy_median="median accuracy",
    completeness_mean_distance="mean completeness",
    completeness_median_distance="median completeness",
    chamfer="Chamfer distance",
    fscore="F-score",
)
EVALUATOR = Evaluator(
    "mesh",
    MeshOptions,
    lambda _: METRICS,
    STATISTICS,
    function=lambda: mesh.mesh_metrics,
    subject="meshes or point clouds against references",
    example="--threshold 0.05",
    inputs=Inputs(
        source=lambda: mesh.MeshSource,
        reading=MeshReading,
        digests=lambda: mesh.sample_digests,
    ),
    headline="chamfer",
    limitations=("The meshes are compared where they lie, and are not aligned.",),
)
