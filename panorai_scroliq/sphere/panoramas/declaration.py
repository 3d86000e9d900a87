"""What the declarations of all evaluators of panoramas share: options, inputs and limitations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from ...core.errors import InputError, some
from ...core.metrics import Metric, Statistic, Sums, coverage
from ...core.options import (
    HIDDEN,
    SampleOptions,
    choice,
    digits,
    grid_shape,
    integer,
    listed,
    number,
    sequence,
)
from ...runs.evaluator import Digests, EquivalentDigests, Inputs, Lazy, Trial
from .. import panoramas
from .files.reading import PanoramaReading
from .own.metric import OwnMetric

if TYPE_CHECKING:
    from ...runs.sources import Source
    from .files.meaning import Meaning
    from .glimpses import Glimpse
    from .scoring import SetUp

MAX_LAT_BINS = 16384
MAX_SIDE = 2**17

SUPPORTED_AREA = Statistic(
    "supported_area", "area with support and a valid reference", of_reference=True
)
COMPARABLE_AREA = Statistic("comparable_area", "supported area with a valid prediction")
COVERAGE = coverage("comparable area / supported area", "comparable_area", "supported_area")
COMPARABLE_ONLY = (
    "Figures are of the pixels that both sides mark valid, so read each beside its coverage."
)
WEIGHTINGS = {"solid_angle": "weight pixels by solid angle", "pixel": "weight all pixels equally"}
PALETTE = "palette"
"""The attr that lists the colour of each index of palette files, as in ``#804080=0``."""
STAND_IN = "stand_in"
"""The attr of the constant reference of a dry run: whether it is "typical" or "arbitrary"."""

READING_FIELDS = ("invalid", "pattern", "lat_range", "key", "mask")
"""The fields of `PanoramaReading` that apply to every evaluator."""
FOR_METRICS = "for_metrics"
"""The metadata of an option that bears on some metrics alone: how their names begin."""


@dataclass(frozen=True)
class Declared:
    """What was declared about one side's values, by its attrs or by how its files were read."""

    units: str | None = None
    dtype: str = "float64"
    has_validity: bool = True
    """Whether anything was said about which pixels are valid."""
    is_settled: bool = False
    """Whether an encoding, a public dataset or a protocol's digest says what its numbers are."""
    has_axes: bool = False
    """Whether anything was said about which channel is x, y and z."""
    doubtful_grid: str | None = None
    """Why its latitudes are only assumed, if they are: a key of `dataset.GRID_DOUBTS`."""
    reading: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """All that was declared about its files."""


@dataclass(frozen=True)
class Scoring:
    """What is known of a scoring before any pixel is read."""

    options: Any
    prediction: Declared
    reference: Declared


Doubt = Callable[["Glimpse", Sums, Scoring], str]
"""Says what a sample leaves ambiguous and how to declare it, or returns ""."""


@dataclass(frozen=True, kw_only=True)
class Panoramas(Inputs):
    """The inputs of an evaluator of panoramas: datasets from `erp`, or picture files."""

    meaning: Lazy["type[Meaning]"]
    """What turns a file's pixels into values."""
    set_up: "Lazy[Callable[[Any, Any, Any], SetUp]] | None" = None
    """``set_up(prediction, reference, options)`` checks both, and returns the measure with them."""
    holds: Literal["numbers", "labels", "mask"] = "numbers"
    own_dims: tuple[str, ...] = ()
    """The axes that one sample's value has before its rows and columns, such as ``channel``."""
    planes: tuple[str, ...] = ("confidence",)
    """Further variables of numbers by pixel, which enter the digest where a side has them."""
    doubt: Lazy[Doubt] | None = None
    """What looks at each sample, and refuses the run where its values are ambiguous."""
    ordinary: Callable[[Any], float] = field(default=lambda _: 1)
    """A value of the reference that is scored under the given options."""
    trial: Lazy[Trial] | None = lambda: panoramas.try_reference
    dry_run: Lazy[Any] | None = lambda: panoramas.dry_run
    source: Lazy["type[Source]"] | None = lambda: panoramas.PanoramaSource
    reading: type[PanoramaReading] = PanoramaReading
    digests: Lazy[Digests] | None = lambda: panoramas.sample_digests
    equivalent_digests: Lazy[EquivalentDigests] | None = lambda: panoramas.digests_in_other_dtypes


@dataclass(frozen=True, kw_only=True)
class PanoramaOptions(SampleOptions):
    """How pixels are weighted, which rows count, and what may be resampled."""

    always_written: ClassVar[tuple[str, ...]] = (
        *("weighting", "max_abs_lat", "lat_bins"),
        *("resize", "resize_reference"),
    )

    weighting: Literal["solid_angle", "pixel"] = "solid_angle"
    """Weigh pixels by their area on the sphere, or all alike, as most papers do."""
    max_abs_lat: float | None = None
    """Score only the rows whose centre is within this many degrees of the equator."""
    lat_bins: int | Sequence[float] | None = None
    """Also keep the statistics by latitude: a number of equal bands, or their edges in degrees."""
    resize: Literal["nearest", "bilinear"] | None = None
    """Bring a prediction of another size to the reference's grid."""
    resize_reference: tuple[int, int] | None = None
    """Bring the reference to this height and width first, as OpenCV's nearest does."""

    own_metrics: Sequence[OwnMetric] = field(default=(), metadata=HIDDEN)
    """Those of ``metrics`` that are functions. The JSON has each one's `stored` under its name."""

    def __post_init__(self) -> None:
        self._take_own_metrics()
        super().__post_init__()
        choice("weighting", self.weighting, ("solid_angle", "pixel"))
        choice("resize", self.resize, (None, "nearest", "bilinear"))
        self._check("max_abs_lat", number, 0, 90)
        self._check("lat_bins", _band_edges)
        self._check("resize_reference", grid_shape, 1, MAX_SIDE)

    def _take_own_metrics(self) -> None:
        """Leave only names in ``metrics``, and keep just the own metrics that it names."""
        own: Any = self.own_metrics
        if isinstance(own, Mapping):
            own = [OwnMetric.from_stored(*item) for item in own.items()]
        if not all(isinstance(one, OwnMetric) for one in sequence("own_metrics", own)):
            raise InputError("own_metrics is damaged. Give functions in metrics.")
        given = () if self.metrics is None else sequence("metrics", self.metrics)
        names = [one.name if isinstance(one, OwnMetric) else one for one in given]
        kept = {one.name: one.hashed() for one in (*own, *given) if isinstance(one, OwnMetric)}
        self._set(
            metrics=None if self.metrics is None else names,
            own_metrics=tuple(kept[name] for name in sorted(kept) if name in names),
        )

    def added(self) -> tuple[list[Metric], list[Statistic]]:
        """See `Options.added`."""
        statistics = [one.statistic for one in self.own_metrics if one.kind == "pixel"]
        return [one.metric for one in self.own_metrics], statistics

    def with_functions(self, metrics: Any) -> Self:
        """See `Options.with_functions`."""
        given = [one.hashed() for one in metrics if isinstance(one, OwnMetric)]
        super().with_functions([one.name if isinstance(one, OwnMetric) else one for one in metrics])
        if edited := [one.name for one in given if one not in self.own_metrics]:
            raise InputError(
                f"The metric {some(edited)} is not the one that the protocol froze: its source, or "
                "a value or a helper that it reads, has changed. Undo that, or freeze another."
            )
        return replace(self, own_metrics=(*self.own_metrics, *given)) if given else self

    def to_dict(self) -> dict[str, Any]:
        """Write own metrics without their code."""
        own = {one.name: one.stored() for one in self.own_metrics}
        return super().to_dict() | ({"own_metrics": own} if own else {})

    def keywords(self) -> dict[str, Any]:
        """Pass own metrics on with their code."""
        return super().keywords() | ({"own_metrics": self.own_metrics} if self.own_metrics else {})

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Self:
        """Also refuse an option that bears on none of the metrics."""
        options = super().from_dict(given)
        for option in fields(cls):
            prefix, name = option.metadata.get(FOR_METRICS, ""), option.name
            is_set = prefix and options.strict and getattr(options, name) != option.default
            if is_set and not options.computes(prefix):
                raise InputError(
                    f"{name} (--{name.replace('_', '-')}) has no effect without a metric "
                    f"{prefix}*. Add one to metrics (--metrics), or leave it out."
                )
        return options

    def computes(self, prefix: str) -> bool:
        """Tell whether a metric whose name begins so is named, or none is named."""
        return self.metrics is None or any(name.startswith(prefix) for name in self.metrics)

    @property
    def needs_latitudes(self) -> bool:
        """Whether any figure depends on where on the sphere a row lies."""
        by_row = self.max_abs_lat is not None or self.lat_bins is not None
        return self.weighting != "pixel" or by_row

    def steps(self, unit: str) -> Iterator[str]:
        """Put resampling and rows before an evaluator's own steps, and the weights after."""
        if size := self.resize_reference:
            yield f"resize the reference to {size[1]} × {size[0]} pixels by nearest neighbour"
        if self.resize:
            method = "nearest neighbour" if self.resize == "nearest" else "bilinear interpolation"
            yield f"resize each prediction to its reference by {method}"
        if self.max_abs_lat is not None:
            yield f"keep the rows within {digits(self.max_abs_lat)}° of the equator"
        yield from self.own_steps(unit)
        yield WEIGHTINGS[self.weighting]
        if isinstance(self.lat_bins, tuple):
            edges = listed(f"{digits(edge)}°" for edge in self.lat_bins[1:-1] or self.lat_bins)
            yield f"break the figures down by latitude at {edges}"
        yield from super().steps(unit)

    def own_steps(self, unit: str) -> Iterator[str]:
        """Say what the evaluator's own options do."""
        yield from ()

    def limitations(self) -> Iterator[str]:
        """Say what the weighting, the rows and the resampling hide."""
        if self.weighting == "pixel":
            yield "Pixel weighting counts the poles for far more than their share of the sphere."
        if self.max_abs_lat is not None:
            yield f"Nothing beyond {self.max_abs_lat:g}° of latitude was scored."
        if self.resize or self.resize_reference:
            yield "Resampling was allowed, and the figures depend on its method and its size."


@dataclass(frozen=True, kw_only=True)
class LabelOptions(PanoramaOptions):
    """The options for masks and labels, which can be resized but not blended."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resize == "bilinear":
            raise InputError("Masks and labels cannot be blended. Use resize='nearest'.")


def _band_edges(name: str, bins: Any) -> tuple[float, ...]:
    """Return the edges of latitude bands from pole to pole, so that the bands cover all rows."""
    if isinstance(bins, Integral):
        count = integer(name, bins, 1, MAX_LAT_BINS)
        return tuple(90 - 180 * band / count for band in range(count + 1))
    edges = {number(name, edge, -90, 90) for edge in sequence(name, bins)}
    integer(f"The number of {name}", len(edges), 1, MAX_LAT_BINS + 1)
    return tuple(sorted(edges | {90.0, -90.0}, reverse=True))
