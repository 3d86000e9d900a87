"""The options, statistics and metrics of the pose evaluator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Metric, Statistic, Sums, coverage, quotient, ratio
from ...core.options import (
    HIDDEN,
    Choices,
    Reading,
    SampleOptions,
    choice,
    digits,
    flag,
    integer,
    number,
    sequence,
    text,
)
from ...runs.evaluator import Evaluator
from .. import poses
from ..vectors.declaration import Variables, Vectors

Convention = Literal["camera_to_world", "world_to_camera"]
CONVENTIONS = get_args(Convention)
CameraAxes = Literal["opencv", "opengl", "opengl_world"]
MAX_THRESHOLDS = 1000
LEAST_SPAN, RIVAL_LEAD = 0.8, 0.05
"""Few trajectories span all of their reference, so these shares of its time decide a rank."""


VARIABLES: Variables = {
    "rotation": ("row", "column"),
    "translation": ("axis",),
    "valid": (),
    "fault": (),
}

PoseFormat = Literal[
    "tum", "colmap", "csv", "npz", "kitti", "euroc", "matrix", "nerfstudio", "opensfm"
]


QuaternionOrder = Literal["wxyz", "xyzw"]


def check_thresholds(thresholds_deg: Any) -> tuple[float, ...]:
    """Check the thresholds of an AUC."""
    thresholds = tuple(
        number("A threshold in thresholds_deg", threshold, 0, 180, above=True)
        for threshold in sequence("thresholds_deg", thresholds_deg)
    )
    if not 0 < len(set(thresholds)) == len(thresholds) <= MAX_THRESHOLDS:
        raise InputError(
            f"thresholds_deg is {thresholds!r:.80}. Give 1 to {MAX_THRESHOLDS} different angles."
        )
    return thresholds


@dataclass(frozen=True, kw_only=True)
class PoseScript(Choices):
    """One script's own rules, in the order in which they act."""

    always_written = ("paper",)
    _noun = "rule of a script"

    paper: str
    """The name of the preset."""
    all_pairs: bool = False
    """Compare the relative pose of every two frames of a folder."""
    min_baseline: float | None = None
    """Leave out a pose whose reference has no longer a translation than this."""
    histogram: bool = False
    """The AUC is the mean of a cumulative histogram in whole degrees."""
    by_sequence: bool = False
    """Figures are means of the sequences'. One that ``min_baseline`` empties counts as 0."""

    def __post_init__(self) -> None:
        self._check("paper", text)
        self._check("min_baseline", number, 0)
        for name in ("all_pairs", "histogram", "by_sequence"):
            self._check(name, flag)

    def steps(self) -> Iterator[str]:
        """See `Options.steps`."""
        if self.min_baseline is not None:
            yield f"leave out the pairs whose true baseline is {digits(self.min_baseline)} or less"
        if self.histogram:
            yield "take the AUC as the mean of a cumulative histogram in whole degrees"
        if self.by_sequence:
            yield "weigh the pairs so that each figure is the mean of the sequences' figures"


@dataclass(frozen=True, kw_only=True)
class PoseOptions(SampleOptions):
    """How poses are compared."""

    always_written = ("translation_sign_invariant", "thresholds_deg", "compare_as")

    translation_sign_invariant: bool = False
    """Count opposite translations as equal, as an essential matrix does."""
    thresholds_deg: Sequence[float] = (5.0, 10.0, 20.0)
    """The angles, in degrees, up to which the AUC is taken."""
    compare_as: Convention | None = None
    """Invert the poses that are stored in the other convention. Otherwise none is inverted."""
    time_tolerance: float | None = None
    """Pair the poses whose times are nearest, within this many seconds."""
    pairs_step: int | None = None
    """With time_tolerance: compare the relative pose of each predicted frame and the Nth next."""
    listed_frames: bool = field(default=False, metadata=HIDDEN)
    """Whether the reference was read at listed frames or pairs, each of which needs a pose."""
    all_pairs: bool = field(default=False, metadata=HIDDEN)
    """Compare the relative pose of every two frames of a folder, as ``--pairs all`` does."""
    script: PoseScript | None = field(default=None, metadata=HIDDEN)
    """The rules of a paper's script."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("translation_sign_invariant", flag)
        self._check("compare_as", choice, CONVENTIONS)
        self._set(thresholds_deg=tuple(sorted(check_thresholds(self.thresholds_deg))))
        self._check("time_tolerance", number, 0)
        self._check("pairs_step", integer, 1)
        self._check("listed_frames", flag)
        self._check("all_pairs", flag)
        if self.script is not None:
            self._follow(self.script)
        if self.takes_all_pairs and self.pairs_step:
            raise InputError("All pairs are asked for. Leave pairs_step out.")
        if (self.script or self.all_pairs) and self.time_tolerance is not None:
            self._set(listed_frames=True)
        if self.pairs_step and not self.by_span:
            raise InputError(
                "pairs_step is an option beside time_tolerance alone. Give it to ps.read_poses."
            )

    def _follow(self, given: Any) -> None:
        script = given if isinstance(given, PoseScript) else PoseScript.from_dict(given)
        if script.histogram and any(threshold % 1 for threshold in self.thresholds_deg):
            raise InputError(f"{script.paper} counts whole degrees. Give such thresholds_deg.")
        if self.metrics:
            areas = (_auc_metric(0, threshold).name for threshold in self.thresholds_deg)
            self._set(metrics=tuple(dict.fromkeys([*self.metrics, *areas])))
        self._set(script=script, all_pairs=self.all_pairs and not script.all_pairs)

    @property
    def takes_all_pairs(self) -> bool:
        """Whether the samples are all pairs of the reference's frames."""
        return self.all_pairs or bool(self.script and self.script.all_pairs)

    @property
    def by_sequence(self) -> bool:
        """Whether sequences weigh alike, and not their poses."""
        return bool(self.script and self.script.by_sequence)

    def outline(self) -> dict[str, str]:
        """See `Options.outline`."""
        return {
            "pairs": "all of a sequence" if self.takes_all_pairs else "as given",
            "AUC": "histogram" if self.script and self.script.histogram else "trapezoids",
        }

    @property
    def by_span(self) -> bool:
        """Whether the prediction has its own frames, and is to span the reference's time."""
        return self.time_tolerance is not None and not self.listed_frames

    def coverage_to_rank(self) -> tuple[float | None, float | None]:
        """See `SampleOptions.coverage_to_rank`."""
        if self.by_span and self.min_coverage is None:
            return LEAST_SPAN, RIVAL_LEAD
        return super().coverage_to_rank()

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        if self.time_tolerance is not None:
            frames = "each listed frame" if self.listed_frames else "each predicted frame"
            yield f"pair {frames} with the nearest in time within {digits(self.time_tolerance)} s"
        if self.pairs_step:
            yield f"take the relative poses of frames {self.pairs_step} apart"
        form = f"as {self.compare_as.replace('_', '-')}" if self.compare_as else "as stored"
        if self.takes_all_pairs:
            yield "take the relative poses of every two frames of a sequence"
        if self.compare_as or not self.takes_all_pairs:
            yield f"take the poses {form}"
        sign = "up to their sign" if self.translation_sign_invariant else "with their sign"
        yield f"compare the directions of translation {sign}"
        yield from self.script.steps() if self.script else ()
        yield from super().steps(unit)


@dataclass(frozen=True, kw_only=True)
class PoseReading(Reading):
    """What is declared about a file of poses."""

    always_written = ("format", "convention", "quaternion_order")

    format: PoseFormat | None = None
    """The file's format, where neither its name nor its header tells."""
    convention: Convention | None = None
    """What the poses of a CSV, npz or matrix file map from and to."""
    quaternion_order: QuaternionOrder | None = None
    """The order of the numbers in an npz array named quaternion."""
    axes: CameraAxes | None = None
    """The camera's axes: OpenCV's, or OpenGL's with y and z negated, perhaps in the world too."""

    def __post_init__(self) -> None:
        choice("format", self.format, (None, *get_args(PoseFormat)))
        choice("convention", self.convention, (None, *CONVENTIONS))
        choice("quaternion_order", self.quaternion_order, (None, *get_args(QuaternionOrder)))
        choice("axes", self.axes, (None, *get_args(CameraAxes)))


ROTATION_STATISTICS = (
    Statistic("reference_count", "valid reference poses", counts=True, of_reference=True),
    Statistic("compared_count", "poses that were compared", counts=True),
    Statistic("rotation_sum_deg", "sum of the rotation errors"),
)
TRANSLATION_STATISTICS = (
    Statistic("direction_count", "translation directions that were compared", counts=True),
    Statistic("direction_sum_deg", "sum of the translation direction errors"),
    Statistic("pose_sum_deg", "sum of the pose errors"),
)
AUC_STATISTICS = (
    Statistic("below_count", "pose errors below the threshold", ("threshold",), counts=True),
    Statistic("below_sum_deg", "sum of the pose errors below the threshold", ("threshold",)),
    Statistic(
        "below_max_deg", "largest pose error below the threshold, or 0", ("threshold",), merge="max"
    ),
)
MEDIAN_STATISTICS = (
    Statistic("rotation_median_deg", "its sequence's median rotation error, times its weight"),
    Statistic("direction_median_deg", "its sequence's median direction error, times its weight"),
)
SPAN_STATISTICS = (
    Statistic("reference_seconds", "time that the reference pose stands for", of_reference=True),
    Statistic("spanned_seconds", "how much of that the prediction spans"),
)


def auc(sums: Sums, threshold: float, position: int) -> Any:
    """Return the area under the recall curve, by trapezoids, as a share of the threshold.

    With k of n errors e below t, the trapezoids add up to (k t - sum(e) + max(e) / 2) / n.
    """
    count, total, largest = (sums[s.name][..., position] for s in AUC_STATISTICS)
    return ratio(count * threshold - total + largest / 2, sums["reference_count"] * threshold)


def _auc_metric(position: int, threshold: float) -> Metric:
    degrees = np.format_float_positional(threshold, trim="-")
    definition = f"area under the recall curve of the pose error up to {degrees}°, from 0 to 1"
    area = partial(auc, threshold=threshold, position=position)
    return Metric(
        f"auc_{degrees}", definition, "", "higher", area, of_set=True, heading=f"AUC@{degrees}°"
    )


def _mean_angle(name: str, definition: str, total: str, count: str = "compared_count") -> Metric:
    return Metric(f"{name}_error_deg", definition, "degree", "lower", quotient(total, count))


_COMPARED = "share of the valid reference poses that were compared"
_LARGER = "the larger of the rotation error and the translation direction error"
METRICS = (
    coverage(_COMPARED, "compared_count", "reference_count"),
    _mean_angle("rotation", "geodesic angle between the two rotations", "rotation_sum_deg"),
    _mean_angle(
        "translation_direction",
        "angle between the two translations",
        "direction_sum_deg",
        "direction_count",
    ),
    _mean_angle("pose", _LARGER, "pose_sum_deg"),
)


def _span(sums: Sums) -> Any:
    compared = 1.0 * (sums["compared_count"] > 0)  # a pose on its own stands for no time
    return ratio(sums["spanned_seconds"], sums["reference_seconds"], compared)


_SPANNED = "share of the reference's time that the prediction spans, less its gaps"
SPAN = replace(coverage(_SPANNED, "spanned_seconds", "reference_seconds"), formula=_span)


def _median(mean: Metric, total: Statistic, count: str) -> Metric:
    return replace(
        mean,
        name=f"median_{mean.name}",
        definition=f"a sequence's median {mean.definition}",
        formula=quotient(total.name, count),
    )


def _declare(options: PoseOptions) -> list[Metric]:
    metrics: Sequence[Metric] = [SPAN, *METRICS[1:]] if options.by_span else METRICS
    if options.script:
        medians = map(
            _median, METRICS[1:3], MEDIAN_STATISTICS, ("compared_count", "direction_count")
        )
        metrics = [replace(metric, weighted=True) for metric in (*metrics, *medians)]
    return [*metrics, *(_auc_metric(*item) for item in enumerate(options.thresholds_deg))]


@dataclass(frozen=True, kw_only=True)
class PoseSelection(Choices):
    """Which frames or pairs of frames count."""

    pairs: str | None = None
    """A file with two labels on each line, or all for every two poses of a folder: compare their
    relative poses."""
    pairs_step: int | None = None
    """Or compare the relative pose of each frame and the Nth next."""
    time_tolerance: float | None = None
    """Pair the poses whose times are nearest, within this many seconds."""


def _options_of_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a protocol holds of the flags that select. It pins other pairs by their names."""
    held = {"all_pairs": True} if str(flags.get("pairs")).lower() == "all" else {}
    if (tolerance := flags.get("time_tolerance")) is None:
        return held
    if flags.get("samples") or flags.get("pairs"):
        return {**held, "time_tolerance": tolerance, "listed_frames": True}
    return {"time_tolerance": tolerance, "pairs_step": flags.get("pairs_step")}


INPUTS = Vectors(
    source=lambda: poses.PoseSource,
    variables=VARIABLES,
    builder="ps.poses",
    reader=lambda: poses.read_poses,
    reading=PoseReading,
    convention=lambda: poses.convention_of,
    selection=PoseSelection,
    selection_options=_options_of_flags,
    relabel=lambda: poses.at_reference_times,
    regroup=lambda: poses.as_pairs,
    sample_per_file=False,
)
EVALUATOR = Evaluator(
    "pose",
    PoseOptions,
    _declare,
    ROTATION_STATISTICS
    + TRANSLATION_STATISTICS
    + AUC_STATISTICS
    + SPAN_STATISTICS
    + MEDIAN_STATISTICS,
    function=lambda: poses.pose_metrics,
    subject="camera poses",
    example="--thresholds-deg 5 10 20",
    inputs=INPUTS,
    headline="pose_error_deg",
    papers=__package__,
    axes=lambda options: {"threshold": options.thresholds_deg},
    tallies={
        "prediction_repeated_times": "Predicted poses that repeat a time, and are left out",
        "reference_repeated_times": "Reference poses that repeat a time, and are left out",
        "paired_by_time": "Comparisons at the paired times, which stand for the samples",
    },
    limitations=("Translations are compared by direction, so this says nothing of their length.",),
    views=lambda: poses.PoseViews,
)
