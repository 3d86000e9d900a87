"""How statistics and metrics are declared.

Statistics add; a metric is a small function of their sums. Results, summaries, protocols, tables,
plots and the reference page all read these declarations.
"""

import re
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Sums = Mapping[str, Any]
"""Statistics by name: NumPy arrays or scalars, with their own axes (``Statistic.dims``) last."""
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Bools = NDArray[np.bool_]


COUNTS = ("expected", "evaluated", "missing", "failed")


Averaging = Literal["mean", "pooled"]

Better = Literal["higher", "lower"] | None
BIN_DIM, RANGE_BIN_DIM = "lat_bin", "range_bin"
BIN_EDGES = {
    BIN_DIM: ("lat_bin_north", "lat_bin_south"),
    RANGE_BIN_DIM: ("range_bin_low", "range_bin_high"),
}
"""The dimensions along which statistics may be kept, with the coordinates of their edges."""


def bins_in(names: Container[Hashable]) -> list[str]:
    """Return the dimension of bins among some names, if there is one. A result has no two."""
    return [dim for dim in BIN_EDGES if dim in names]


@dataclass(frozen=True)
class Statistic:
    """A quantity that is kept per sample, and that merges across chunks and samples."""

    name: str
    definition: str
    dims: tuple[str, ...] = ()
    counts: bool = False
    """Whether it is a whole number."""
    of_reference: bool = False
    """Whether it depends on the reference alone, and so stays for a missing or failed sample."""
    merge: Literal["sum", "max"] = "sum"
    centred_on: tuple[str, str] | None = None
    """For a sum of squared deviations: the statistics (total, weight) that give its mean."""
    derived: Callable[[Sums], Any] | None = None
    """Its value from the other statistics, if no kernel gives it."""


Missed = Callable[[Sums, Sums], Sums]
"""``missed(sums, of_missed)`` returns the pooled statistics that change once the missing and failed
samples count as missed. ``of_missed`` has their references' statistics, and ``samples``."""


@dataclass(frozen=True)
class Share:
    """Two statistics: how much a metric was measured on, and how much there was to measure."""

    part: str
    whole: str | None
    """None where only a rival's ``part`` shows that there was more."""
    slack: float = 0.0
    """The share of the whole set that may be left out without losing its rank."""


@dataclass(frozen=True)
class Metric:
    """A figure that an evaluator reports."""

    name: str
    definition: str
    unit: str
    """Empty for a pure number. ``{units}`` stands for the units of the input."""
    better: Better
    formula: Callable[[Sums], Any] | None = None
    """Its value from statistics. Without one it is measured directly and cannot be pooled."""
    empty: float | None = None
    """Its value when there is nothing to measure. None is undefined."""
    rests_on: str | None = None
    """Without a formula: the statistic that is 0 where it is undefined."""
    dims: tuple[str, ...] = ()
    """An axis of its own, such as the classes, if it has one."""
    labels: Sequence[Hashable] = ()
    """The labels along that axis. Records and comparisons hold a number for each."""
    default: bool = True
    """Whether it is computed when ``metrics`` names none."""
    unasked: bool = False
    """Whether every new result has it, though its protocol does not. A stored run may lack it."""
    superseded_by: str | None = None
    """The metric beside which it is not shown. Protocols and records still hold it."""
    coverage: bool = False
    """Whether it says how much was scored, and not how well."""
    worst: float | None = field(default=None, compare=False)
    """For a score that has a bound: the value at which a missing or failed sample counts."""
    missed: Missed | None = field(default=None, compare=False)
    """How such samples enter its pooled form. Without it, by their share of ``supported_area``."""
    optional: bool = field(default=False, compare=False)
    """Whether inputs may lack what it needs. If all evaluated do, no sample counts at its worst."""
    share: "Share | None" = None
    """What it is measured on, where a prediction can make that less than was asked of it."""
    of_set: bool = False
    """Whether it exists for a set of samples alone: it is in summaries, and always pooled."""
    always_mean: bool = False
    """Whether a set's figure is the mean of its samples' under any averaging."""
    weighted: bool = False
    """Whether its samples' statistics hold their weights, so that its mean is its pooled form."""
    reduces: tuple[Literal["mean", "median", "max", "whole"], str] | None = None
    """For geometry: the reduction and the per-target variable that give it, skipping NaN. A
    ``whole`` variable is one exact number for the whole prediction."""
    needs_control: bool = True
    """Whether it is ranked only once the run's control has passed, if the run has one."""
    is_count: bool = False
    """Whether it is shown without decimals."""
    interval: bool = True
    """Whether a bootstrap is valid for its pooled form. For an extreme, none is."""
    companions: tuple[str, ...] = ()
    """The metrics that it cannot be read without, and that a comparison shows beside it."""
    heading: str = field(default="", compare=False)
    """What papers call it, such as AbsRel or δ₁, if that is not its name in words."""

    @property
    def in_words(self) -> str:
        """What a sentence calls it."""
        return self.heading or re.sub("_deg$|_voxels2?$", "", self.name).replace("_", " ")

    @property
    def blank(self) -> float:
        """Its value for a sample that is missing or failed."""
        return 0.0 if self.coverage else np.nan if self.worst is None else self.worst

    @property
    def skips_missing(self) -> bool:
        """Whether it is of the evaluated samples alone, as an error without a bound must be."""
        return bool(np.isnan(self.blank)) and not (self.of_set or self.reduces)

    @property
    def variable(self) -> str:
        """The variable of a result that holds it, or that it reduces."""
        return self.reduces[1] if self.reduces else self.name

    def unit_in(self, units: str | None) -> str:
        """Return its unit for an input in ``units``. It is empty where those are unknown."""
        return self.unit.format(units=units) if units or "{" not in self.unit else ""


def ratio(numerator: Any, denominator: Any, empty: Any = np.nan) -> Any:
    """Divide, giving ``empty`` where the denominator is 0."""
    if isinstance(denominator, float | int):  # one item: ten times quicker than np.where
        return numerator / denominator if denominator else empty
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator != 0, numerator / denominator, empty)


def quotient(part: str, whole: str, empty: float = np.nan) -> Callable[[Sums], Any]:
    """Return the formula of a metric that is one statistic over another."""
    return lambda sums: ratio(sums[part], sums[whole], empty)


def headed(metrics: Iterable[Metric], **headings: str) -> tuple[Metric, ...]:
    """Give some metrics, by their names, the headings that papers use."""
    return tuple(replace(m, heading=headings.get(m.name, m.heading)) for m in metrics)


def coverage(definition: str, part: str, whole: str, empty: float = 0.0) -> Metric:
    """Declare the share that was scored, which is ``empty`` of nothing."""
    formula, share = quotient(part, whole, empty), Share(part, whole)
    return Metric("coverage", definition, "", "higher", formula, empty, coverage=True, share=share)


def score(
    name: str, definition: str, formula: Callable[[Sums], Any], missed: Missed | None, **more: Any
) -> Metric:
    """Declare a score from 0 to 1, at which a missing or failed sample gets 0."""
    return Metric(name, definition, "", "higher", formula, worst=0.0, missed=missed, **more)


def adds(**targets: str) -> Missed:
    """Return a `Missed` that adds to each named statistic one of the missed references'."""
    return lambda sums, missed: {name: sums[name] + missed[of] for name, of in targets.items()}


def pool(statistics: Sequence[Statistic], parts: Sums, axis: int = 0) -> dict[str, Any]:
    """Merge the statistics of parts (rows, chunks, latitude bins or samples) along an axis."""
    pooled = {}
    for statistic in statistics:
        if statistic.name not in parts:
            continue
        values = np.asarray(parts[statistic.name])
        if statistic.centred_on:
            # The difference of plain sums of squares can come out negative.
            total, weight = (np.asarray(parts[name]) for name in statistic.centred_on)
            mean = ratio(total.sum(axis, keepdims=True), weight.sum(axis, keepdims=True), 0.0)
            values = values + weight * (ratio(total, weight, 0.0) - mean) ** 2
        merged = values.max(axis, initial=0) if statistic.merge == "max" else values.sum(axis)
        pooled[statistic.name] = merged
    return pooled


def metric_attrs(metric: Metric, units: str | None) -> dict[str, Any]:
    """Describe a metric in CF attrs."""
    attrs = {
        "long_name": metric.definition,
        "units": metric.unit_in(units),
        "better": metric.better,
    }
    return {name: value for name, value in attrs.items() if value}


@dataclass(frozen=True)
class Scalar:
    """A metric as one number: itself, or its value at one label of its axis, as in ``iou[3]``."""

    metric: Metric
    label: Hashable = None

    @property
    def name(self) -> str:
        """What a record or a comparison calls it."""
        return self.metric.name if self.label is None else f"{self.metric.name}[{self.label}]"

    @property
    def heading(self) -> str:
        """What a paper's table calls it."""
        text = self.metric.in_words
        if not self.metric.heading or re.match("[a-z]+ ", text):  # words, unlike mIoU
            text = text[0].upper() + text[1:]
        return text if self.label is None else f"{text} {self.label}"

    @property
    def pooled_name(self) -> str | None:
        """What a record calls its pooled form, if that differs from the mean."""
        return f"pooled_{self.name}" if self.metric.formula and not self.metric.of_set else None

    def is_in(self, result: "xr.Dataset") -> bool:
        """Tell whether a result has what it is made from."""
        return self.metric.of_set or self.metric.variable in result

    def of(self, data: "xr.Dataset") -> Any:
        """Take its values out of a result or a summary. What was not measured is NaN."""
        if self.metric.name not in data:
            return np.nan
        values = data.variables[self.metric.name].values
        return values if self.label is None else values[..., self.position(data)]

    def position(self, data: "xr.Dataset") -> int:
        """Find its label along the metric's axis."""
        (dim,) = self.metric.dims
        labels = data.get_index(dim).tolist() if dim in data.dims else []
        if self.label not in labels:
            raise InputError(
                f"The result has no {dim} {self.label}, which its options declare. "
                "Pass it with its labels as they were scored."
            )
        return labels.index(self.label)


def worth_showing(scalars: Sequence[Scalar]) -> list[Scalar]:
    """Leave out the figures that another of them supersedes."""
    names = {scalar.metric.name for scalar in scalars}
    return [scalar for scalar in scalars if scalar.metric.superseded_by not in names]


def scalars_of(metrics: Sequence[Metric]) -> list[Scalar]:
    """List metrics as single numbers."""
    return [Scalar(m, label) for m in metrics for label in (m.labels if m.dims else [None])]
