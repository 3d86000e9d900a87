"""The options, statistics and metrics of room layouts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...core.metrics import (
    Better,
    Metric,
    Share,
    Statistic,
    Sums,
    adds,
    coverage,
    headed,
    quotient,
    ratio,
    score,
)
from ...core.options import (
    Reading,
    SampleOptions,
    choice,
    compile_pattern,
    digits,
    grid_shape,
    number,
    text,
)
from ...runs.evaluator import Evaluator
from .. import layouts
from ..panoramas.declaration import WEIGHTINGS
from ..vectors.declaration import Variables, Vectors

VARIABLES: Variables = {"lonlat": ("corner", "height", "angle"), "valid": ("corner",), "fault": ()}
MAX_CORNERS = 1024
MAX_SIDE = 2**14
CAMERA_HEIGHT_M = 1.6


@dataclass(frozen=True, kw_only=True)
class LayoutOptions(SampleOptions):
    """How corners are matched, and on which pixels the walls are compared."""

    always_written = ("shape", "threshold_deg", "weighting")

    shape: tuple[int, int] = (512, 1024)
    """The height and width on which layouts are drawn. The files' too, if not known."""
    threshold_deg: float = 3.5
    """Corners match within this angle. It is ten pixels of 1024, at the equator."""
    weighting: Literal["solid_angle", "pixel"] = "solid_angle"
    """For pixel_error, weigh pixels by their area on the sphere, or all alike as papers do."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("shape", grid_shape, 2, MAX_SIDE)
        self._check("threshold_deg", number, 0, 180)
        choice("weighting", self.weighting, ("solid_angle", "pixel"))

    @property
    def with_ranges(self) -> bool:
        """Whether a metric is asked for that needs each room's range."""
        return not {"rmse", "delta1"}.isdisjoint(self.metrics or ())

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        yield f"match corners within {digits(self.threshold_deg)}°"
        yield f"draw the layouts on {self.shape[1]} × {self.shape[0]} pixels"
        yield WEIGHTINGS[self.weighting]
        if self.with_ranges:
            yield f"for RMSE and δ₁, count pixels alike, from {CAMERA_HEIGHT_M} m above the floor"
        yield from super().steps(unit)


@dataclass(frozen=True, kw_only=True)
class LayoutReading(Reading):
    """What is declared about files of corners."""

    always_written = ("shape", "pattern", "dataset")

    shape: tuple[int, int] | None = None
    """The height and width of the panoramas, for files that hold pixels."""
    pattern: str | None = None
    """A regular expression that selects files by their path. Its groups make the label."""
    dataset: str | None = None
    """The public dataset whose tree the files have."""

    def __post_init__(self) -> None:
        self._check("shape", grid_shape, 2, MAX_SIDE)
        self._check("pattern", lambda _, given: compile_pattern(given).pattern)
        self._check("dataset", lambda name, given: text(name, given).lower())


STATISTICS = (
    Statistic(
        "reference_count", "reference corners, of ceiling and floor", counts=True, of_reference=True
    ),
    Statistic("compared_count", "the same, where there is a prediction", counts=True),
    Statistic("predicted_count", "predicted corners", counts=True),
    Statistic("matched_count", "corners that match one to one", counts=True),
    Statistic("paired_count", "corners of rooms with equal counts", counts=True),
    Statistic("paired_sum_deg", "sum of their angles under the best cyclic pairing"),
    Statistic("room_count", "rooms that were compared", counts=True),
    Statistic("iou_2d_sum", "sum of their 2D IoU"),
    Statistic("iou_3d_sum", "sum of their 3D IoU"),
    Statistic("pixel_error_sum", "sum of their pixel errors"),
)
RANGE_STATISTICS = (
    Statistic("rmse_sum", "sum of their ranges' RMSE"),
    Statistic("delta1_sum", "sum of their ranges' δ₁"),
)


def _f1(sums: Sums) -> Any:
    return ratio(2 * sums["matched_count"], sums["predicted_count"] + sums["reference_count"])


def _of_rooms(name: str, definition: str, better: Better, worst: float) -> Metric:
    """Declare a mean over the rooms, in which one that is missing or failed has the worst value."""
    total = f"{name}_sum"

    def missed(sums: Sums, lost: Sums) -> Sums:
        rooms = lost["samples"]
        return {total: sums[total] + worst * rooms, "room_count": sums["room_count"] + rooms}

    mean = quotient(total, "room_count")
    return Metric(name, definition, "", better, mean, worst=worst, missed=missed)


METRICS = headed(
    (
        _of_rooms(
            "iou_2d", "intersection / union of the floors, for cameras at one height", "higher", 0.0
        ),
        _of_rooms("iou_3d", "the same for prisms of each room's mean height", "higher", 0.0),
        Metric(
            "corner_error_deg",
            "mean great circle under the best cyclic pairing, for equal counts",
            "degree",
            "lower",
            quotient("paired_sum_deg", "paired_count"),
            share=Share("paired_count", "compared_count"),
        ),
        score("corner_f1", "2 matched / (predicted + reference corners)", _f1, adds()),
        _of_rooms("pixel_error", "share that differs in ceiling, wall or floor", "lower", 1.0),
        Metric(
            "rmse",
            f"√ mean (p - r)² of the empty rooms' ranges, by pixel, from {CAMERA_HEIGHT_M} m high",
            "m",
            "lower",
            quotient("rmse_sum", "room_count"),
            default=False,
        ),
        replace(
            _of_rooms("delta1", "share of those pixels with max(p/r, r/p) < 1.25", "higher", 0.0),
            default=False,
        ),
        coverage(
            "share of the reference corners in an evaluated room",
            "compared_count",
            "reference_count",
        ),
    ),
    iou_2d="2D IoU",
    iou_3d="3D IoU",
    corner_f1="corner F1",
    rmse="RMSE",
    delta1="δ₁",
)
INPUTS = Vectors(
    variables=VARIABLES,
    builder="ps.read_layouts",
    reader=lambda: layouts.read_layouts,
    reading=LayoutReading,
    source=lambda: layouts.LayoutSource,
)
EVALUATOR = Evaluator(
    "layout",
    LayoutOptions,
    lambda _: METRICS,
    STATISTICS + RANGE_STATISTICS,
    function=lambda: layouts.layout_metrics,
    subject="room layouts",
    example="--shape 512 1024",
    inputs=INPUTS,
    headline="iou_3d",
    flags=("dataset",),
    limitations=(
        "Both cameras are taken to stand at one height, so the room's scale is not tested.",
    ),
    views=lambda: layouts.LayoutViews,
)
