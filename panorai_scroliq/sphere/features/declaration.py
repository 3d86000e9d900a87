"""The options, statistics and metrics of the feature evaluator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Metric, Statistic, Sums, adds, coverage, quotient, ratio, score
from ...core.options import Reading, SampleOptions, choice, compile_pattern, digits, number
from ...runs.evaluator import Evaluator
from .. import features
from ..geometry.grid import Grid
from ..vectors.declaration import Variables, Vectors

SCALE_METRICS = ("median_scale_error_levels", "maximum_scale_error_levels")


VARIABLES: Variables = {
    "bearing": ("feature", "axis"),
    "valid": ("feature",),
    "scale": ("feature",),
    "fault": (),
}

Coordinates = Literal["bearings", "lonlat", "pixels"]
Units = Literal["degrees", "radians", "pixels"]


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(SampleOptions):
    """How features are matched."""

    always_written = ("threshold_deg",)

    threshold_deg: float
    """The largest angle between two matched features, in degrees."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold_deg", number, 0, 180)

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        yield f"match features one to one within {digits(self.threshold_deg)}°"
        yield from super().steps(unit)


@dataclass(frozen=True, kw_only=True)
class FeatureReading(Reading):
    """What is declared about files of features."""

    always_written = ("coordinates", "shape", "lat_range", "pattern")

    coordinates: Coordinates | None = None
    """Which columns give the directions, where a file has several kinds."""
    shape: tuple[int, int] | None = None
    """The height and width of the panoramas, for features that are given as pixels."""
    lat_range: tuple[float, float] | None = None
    """For pixels of a band: its north and south edges in degrees, if not 90 and -90."""
    pattern: str | None = None
    """A regular expression that selects files by their path. Its groups make the label."""
    units: Units | None = None
    """What longitudes and latitudes are in, if not degrees. It also settles doubtful numbers."""

    def __post_init__(self) -> None:
        choice("coordinates", self.coordinates, (None, *get_args(Coordinates)))
        if choice("units", self.units, (None, *get_args(Units))):
            own = "pixels" if self.units == "pixels" else "lonlat"
            if self.coordinates not in (None, own):
                raise InputError(f"{self.coordinates} are not in {self.units}. Leave units out.")
            self._set(coordinates=own)
        if self.pattern is not None:
            compile_pattern(self.pattern)
        if self.shape is not None:
            grid = Grid.band(self.shape, (90, -90) if self.lat_range is None else self.lat_range)
            self._set(shape=grid.shape, lat_range=(grid.north, grid.south))
            self._set(coordinates=self.coordinates or "pixels")
        if (self.coordinates == "pixels") != (self.shape is not None) or (
            self.lat_range is not None and self.shape is None
        ):
            raise InputError(
                "Pixels need the panoramas' shape (H, W), and shape and lat_range apply to pixels "
                "alone. Give the shape, or leave them out."
            )


STATISTICS = (
    Statistic("predicted_count", "valid predicted features", counts=True),
    Statistic("reference_count", "valid reference features", counts=True, of_reference=True),
    Statistic("compared_count", "valid reference features of evaluated samples", counts=True),
    Statistic("matched_count", "matched pairs", counts=True),
    Statistic("scaled_count", "matched pairs that have scales", counts=True),
    Statistic("largest_angle_deg", "largest angle of a matched pair, or 0", merge="max"),
    Statistic("largest_scale_error", "largest scale error of a matched pair, or 0", merge="max"),
)


def _precision(sums: Sums) -> Any:
    # 0/0 is 1 for a detector that found nothing, but not for a set in which none was evaluated.
    evaluated = (sums["compared_count"] > 0) | (sums["reference_count"] == 0)
    return ratio(sums["matched_count"], sums["predicted_count"], np.where(evaluated, 1.0, np.nan))


def _repeatability(sums: Sums) -> Any:
    counts = sums["predicted_count"], sums["reference_count"]
    both_empty = np.maximum(*counts) == 0
    return ratio(sums["matched_count"], np.minimum(*counts), np.where(both_empty, 1.0, 0.0))


def _share(name: str, definition: str, formula: Callable[[Sums], Any]) -> Metric:
    return score(name, definition, formula, adds(predicted_count="reference_count"), empty=1.0)


def _errors(name: str, of: str, unit: str, count: str, largest: str) -> tuple[Metric, Metric]:
    def maximum(sums: Sums) -> Any:
        return np.where(sums[count] > 0, sums[largest], np.nan)

    of += " of the matched pairs"
    return (
        Metric(f"median_{name}", f"median {of}", unit, "lower", rests_on=count),
        Metric(f"maximum_{name}", f"largest {of}", unit, "lower", maximum, interval=False),
    )


_EVALUATED = "share of the reference features that lie in an evaluated sample"
_REPEATED = "matched / the smaller of the two counts, and 0 if just one set is empty"
_LEVELS = "|log2(predicted scale / reference scale)|"
METRICS = (
    coverage(_EVALUATED, "compared_count", "reference_count", 1.0),
    _share("precision", "matched / predicted features", _precision),
    _share(
        "recall", "matched / reference features", quotient("matched_count", "reference_count", 1.0)
    ),
    _share("repeatability", _REPEATED, _repeatability),
    *_errors("angular_error_deg", "angle", "degree", "matched_count", "largest_angle_deg"),
    *_errors("scale_error_levels", _LEVELS, "octave", "scaled_count", "largest_scale_error"),
)


INPUTS = Vectors(
    variables=VARIABLES,
    builder="ps.features",
    reader=lambda: features.read_features,
    reading=FeatureReading,
)
EVALUATOR = Evaluator(
    "feature",
    FeatureOptions,
    lambda _: METRICS,
    STATISTICS,
    function=lambda: features.feature_metrics,
    subject="detected features",
    example="--threshold-deg 0.5",
    inputs=INPUTS,
    headline="repeatability",
    limitations=("Features are matched by position alone, so this says nothing of descriptors.",),
)
