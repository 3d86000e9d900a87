"""The options, statistics and metrics of radial range."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ...core.errors import InputError
from ...core.metrics import (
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
    HIDDEN,
    choice,
    digits,
    integer,
    metric_thresholds,
    number,
    sequence,
    text,
)
from ...runs.evaluator import Evaluator
from .. import ranges
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    FOR_METRICS,
    READING_FIELDS,
    SUPPORTED_AREA,
    PanoramaOptions,
    Panoramas,
)
from .papers.script import Script
from .shape import declaration as shape
from .steps import range_steps

THRESHOLD_DIM = "delta_threshold"
UNSCALED = ("relative", "disparity")
"""The units of a prediction that is a range only after alignment."""
MAX_RANGE_BINS = 100  # each is one more pass over a tile


@dataclass(frozen=True, kw_only=True)
class RangeOptions(PanoramaOptions):
    """Applied in this order: caps, alignment, clipping."""

    always_written = (
        *("min_range", "max_range", "align", "clip", "clip_reference"),
        "delta_thresholds",
    )

    min_range: float | None = None
    """A reference below this is invalid."""
    max_range: float | None = None
    """A reference above this is invalid."""
    align: Literal["median", "scale", "affine", "inverse_affine"] | None = None
    """Fit each prediction to its reference first."""
    align_by: str | None = None
    """Fit once to all samples that share this coordinate, such as scene, or their folder."""
    clip: tuple[float, float] | None = None
    """Clamp the prediction between a low and a high bound."""
    clip_reference: tuple[float, float] | None = None
    """Clamp the reference between a low and a high bound, as some papers do."""
    delta_thresholds: Sequence[float] = ()
    """Further ratios to count, such as 1.05."""
    range_bins: Sequence[float] | None = None
    """Also keep the statistics by the reference's range, in bins with these edges."""
    edge_ratio: float = field(default=1.1, metadata={FOR_METRICS: "edge_"})
    """Two neighbours make an edge where one range is over this many times the other."""
    edge_tolerance_deg: float = field(default=1.0, metadata={FOR_METRICS: "edge_"})
    """Edges match within this angle of great circle."""
    fscore_thresholds: Sequence[float] = field(
        default=(0.05, 0.1), metadata={FOR_METRICS: "fscore"}
    )
    """The distances of metrics such as fscore_0.05. The name fscore stands for all of them."""
    script: Script | None = field(default=None, metadata=HIDDEN)
    """The rules of a paper's script."""

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("align", self.align, (None, "median", "scale", "affine", "inverse_affine"))
        self._check("align_by", text)
        if self.align_by and not self.align:
            raise InputError(
                "align_by (--align-by) says which samples share an alignment, and there is none. "
                "Give align too, as in --align median."
            )
        self._check("min_range", number, 0)
        self._check("max_range", number, self.min_range or 0)
        self._check("clip", _bounds)
        self._check("clip_reference", _bounds)
        if self.align == "inverse_affine" and not self.clip:
            raise InputError(
                "align='inverse_affine' can give an inverse range of 0 or less, which has no "
                "range. Give clip=(low, high) too."
            )
        self._check("range_bins", _range_edges)
        if self.range_bins and self.lat_bins:
            raise InputError("A result keeps one kind of bins. Leave range_bins or lat_bins out.")
        if self.script is not None:
            self._set(script=self._validate_script(self.script))
        given = sequence("delta_thresholds", self.delta_thresholds)
        thresholds = {number("delta_thresholds", t, 1, above=True) for t in given}
        self._set(delta_thresholds=tuple(sorted(thresholds)))
        self._check_shape_options()
        if self.metrics is not None:
            # Add the metrics without which the chosen ones could be misread.
            implied = [metric.name for metric in _metrics_of_options(self)]
            if self.asks_for(LOG_METRICS):
                implied.append("log_coverage")
            self._set(metrics=tuple(dict.fromkeys([*self.metrics, *implied])))

    def _check_shape_options(self) -> None:
        self._check("edge_ratio", number, 1, above=True)
        self._check("edge_tolerance_deg", number, 0, 180)
        self._check("fscore_thresholds", metric_thresholds)
        if self.metrics and "fscore" in self.metrics:
            at, each = (
                self.metrics.index("fscore"),
                [f"fscore_{t:g}" for t in self.fscore_thresholds],
            )
            self._set(metrics=[*self.metrics[:at], *each, *self.metrics[at + 1 :]])
        if self.range_bins and self.shape_statistics:
            raise InputError("Edges, normals and points span bins. Leave them, or range_bins, out.")

    @property
    def shape_statistics(self) -> list[Statistic]:
        """The statistics that the chosen metrics of shape need."""
        if not self.metrics:
            return []
        groups = (
            (shape.EDGE_METRICS, shape.EDGE_STATISTICS),
            (shape.SEAM_METRICS, shape.SEAM_STATISTICS),
            (shape.NORMAL_METRICS, shape.NORMAL_STATISTICS),
            (shape.cloud_metrics(self.fscore_thresholds), shape.CLOUD_STATISTICS),
        )
        return [one for metrics, own in groups if self.asks_for(metrics) for one in own]

    def _validate_script(self, given: Any) -> Script:
        script = given if isinstance(given, Script) else Script.from_dict(given)
        if script.reweighs and self.lat_bins is not None:
            raise InputError(
                f"The script of {script.paper} has means of the whole image, which bands do not "
                "add up to. Leave lat_bins (--by lat_bin) out, or take another preset."
            )
        if self.range_bins and (script.reweighs or script.by_maxima or script.reference_peak):
            raise InputError(
                f"The script of {script.paper} has means or scales of the whole image, which bins "
                "do not add up to. Leave range_bins out, or take another preset."
            )
        own = "inverse_affine" if script.median_after_fit else script.reweighted_steps and "scale"
        if own and self.align != own:
            raise InputError(f"The script of {script.paper} has its own align. Leave it out.")
        if script.median_after_fit and self.align_by:
            raise InputError(f"The script of {script.paper} fits each image. Leave align_by out.")
        if script.by_maxima and (self.align or self.clip or self.clip_reference):
            raise InputError(
                f"The script of {script.paper} rescales both sides itself. Leave align, clip and "
                "clip_reference out."
            )
        return script

    @property
    def joined_by(self) -> str | None:
        """See `Options.joined_by`."""
        return self.align_by

    def computes(self, prefix: str) -> bool:
        """Tell whether such a metric is named, since none of shape is computed unasked."""
        return self.metrics is not None and super().computes(prefix)

    @property
    def needs_latitudes(self) -> bool:
        """Edges, normals and points need them too."""
        return super().needs_latitudes or bool({*self.shape_statistics} - {*shape.SEAM_STATISTICS})

    def asks_for(self, metrics: Sequence[Metric]) -> bool:
        """Return whether any of these optional metrics was chosen."""
        return any(metric.name in (self.metrics or ()) for metric in metrics)

    def unmet_need(self, prediction_units: str | None) -> str:
        """Return why a prediction in these units cannot be scored so, or "" if it can."""
        fitting = ("inverse_affine",) if self.script else ("inverse_affine", "median", "scale")
        if prediction_units == "disparity" and self.align not in fitting:
            return (
                "The prediction is a disparity, known up to a scale and a shift. "
                "Give align='inverse_affine' and clip=(low, high)"
                + ("." if self.script else ", or align='median' if it has no shift.")
            )
        if prediction_units == "relative" and not self.align:
            return "The prediction is relative. Give an alignment, as in align='median'."
        if prediction_units == "relative" and self.script and self.script.floor:
            return f"The script of {self.script.paper} clamps in metres before it aligns."
        return ""

    def outline(self) -> dict[str, str]:
        """See `Options.outline`."""
        low, high = self.min_range or 0, self.max_range
        below = "<" if self.script and self.script.open_caps == "both" else "≤"
        mask = f"r > {low:g}" if high is None else f"{low:g} < r {below} {high:g}"
        band = "" if self.max_abs_lat is None else f", within ±{self.max_abs_lat:.3g}°"
        return {"mask (m)": mask + band, "alignment": self.align or "none"}

    def own_steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        return range_steps(self, unit)

    def limitations(self) -> Iterator[str]:
        """Add what an alignment hides."""
        if self.align_by:
            yield f"Each {self.align_by} was aligned as a whole, so its own scale was not tested."
        elif self.align:
            yield "Each prediction was aligned to its reference, so its own scale was not tested."
        yield from super().limitations()


def _range_edges(name: str, given: Any) -> tuple[float, ...]:
    """List each bin's lower edge from 0, so that the bins add up to the whole."""
    edges = {number(name, edge, 0) for edge in sequence(name, given) if edge != math.inf}
    integer(f"The number of {name}", len(edges), 1, MAX_RANGE_BINS)
    return tuple(sorted(edges | {0.0}))


def _bounds(name: str, given: Any) -> tuple[float, float]:
    low, high = sequence(name, given, 2)
    low = number(f"The low bound of {name}", low, 0)
    return low, number(f"The high bound of {name}", high, low, above=True)


# In the order in which the kernels write them. An area is in steradians, or in pixels.
CORE_STATISTICS = (
    SUPPORTED_AREA,
    COMPARABLE_AREA,
    Statistic("relative_area", "comparable area with a reference above 0"),
    Statistic("absolute_error", "weighted sum of |p - r|"),
    Statistic("squared_error", "weighted sum of (p - r)²"),
    Statistic("relative_error", "weighted sum of |p - r| / r"),
    Statistic("squared_relative_error", "weighted sum of (p - r)² / r"),
    *(Statistic(f"delta{k}_area", f"area with a ratio under 1.25^{k}") for k in (1, 2, 3)),
)
PIXEL_COUNTS = (
    Statistic("supported_count", "supported pixels", counts=True, of_reference=True),
    Statistic("comparable_count", "comparable pixels", counts=True),
    Statistic("relative_count", "comparable pixels with a reference above 0", counts=True),
)
LOG_STATISTICS = (
    Statistic("log_area", "comparable area where both ranges are above 0"),
    Statistic("log_error", "weighted sum of ln(p / r)"),
    Statistic("absolute_log_error", "weighted sum of |ln(p / r)|"),
    Statistic("squared_log_error", "weighted sum of ln(p / r)²"),
    Statistic(
        "log_error_spread",
        "weighted sum of squared deviations of ln(p / r)",
        centred_on=("log_error", "log_area"),
    ),
)
# The scoring pass finds these in every pixel, before alignment and clipping. Results omit them.
EVIDENCE = (
    Statistic("raw_zeros", "supported pixels whose reference is 0"),
    Statistic("raw_peak", "largest supported reference", merge="max"),
)
_COUNT = "comparable_count"
DELTA_AREA = Statistic("delta_area", "area with a ratio under a threshold", (THRESHOLD_DIM,))


def _coverage(name: str, area: str, default: bool = True) -> Metric:
    definition = f"{area.replace('_', ' ')} / supported area"
    return replace(coverage(definition, area, "supported_area"), name=name, default=default)


def _optional(name: str, definition: str, unit: str, formula: Any = None) -> Metric:
    """Declare an error that is computed on request. Without a formula, the plan computes it."""
    rests_on = None if formula else _COUNT
    return Metric(name, definition, unit, "lower", formula, default=False, rests_on=rests_on)


_FAILS_DELTAS = adds(relative_area="supported_area")


def _delta(k: int) -> Metric:
    share = quotient(f"delta{k}_area", "relative_area")
    return score(
        f"delta{k}",
        f"share with max(p/r, r/p) < {1.25**k}",
        share,
        _FAILS_DELTAS,
        heading=f"δ{'₀₁₂₃'[k]}",
    )


_MAE, _MSE = (quotient(f"{kind}_error", "comparable_area") for kind in ("absolute", "squared"))
_SQ_REL = quotient("squared_relative_error", "relative_area")
CORE_METRICS = headed(
    (
        COVERAGE,
        Metric("mae", "mean |p - r|", "{units}", "lower", _MAE),
        Metric("rmse", "√ mean (p - r)²", "{units}", "lower", lambda s: np.sqrt(_MSE(s))),
        Metric(
            "abs_rel", "mean |p - r| / r", "", "lower", quotient("relative_error", "relative_area")
        ),
        *map(_delta, (1, 2, 3)),
        _coverage("relative_coverage", "relative_area"),
        _optional("sq_rel", "mean (p - r)² / r", "{units}", _SQ_REL),
        _optional("mse", "mean (p - r)²", "{units}²", _MSE),
    ),
    mae="MAE",
    rmse="RMSE",
    abs_rel="AbsRel",
    sq_rel="SqRel",
    mse="MSE",
)


def _log_means(area: str) -> tuple[Metric, ...]:
    squared, absolute = quotient("squared_log_error", area), quotient("absolute_log_error", area)
    ten = math.log(10)
    return (
        _optional("rmse_log", "√ mean ln(p/r)²", "", lambda s: np.sqrt(squared(s))),
        _optional("rmse_log10", "√ mean log10(p/r)²", "", lambda s: np.sqrt(squared(s)) / ten),
        _optional("log10", "mean |log10(p/r)|", "", lambda s: absolute(s) / ten),
    )


def _silog(sums: Sums) -> Any:
    return 100 * np.sqrt(ratio(sums["log_error_spread"], sums["log_area"]))


_SILOG = _optional("silog", "100 × the population deviation of ln(p/r)", "", _silog)
# A few predictions of 0, which have no logarithm, are usual. Many would be a way to leave out.
_LOGGED = Share("log_area", "relative_area", slack=1e-3)
LOG_METRICS = headed(
    (
        *(replace(metric, share=_LOGGED) for metric in (*_log_means("log_area"), _SILOG)),
        _coverage("log_coverage", "log_area", default=False),
    ),
    rmse_log="RMSE (log)",
    rmse_log10="RMSE (log10)",
    log10="log10",
    silog="SILog",
)
CONFIDENCE_METRICS = headed(
    (
        _optional("confidence_error_spearman", "rank correlation of confidence and |p - r|", ""),
        _optional("top_confidence_quartile_mae", "mae of the most confident quarter", "{units}"),
        replace(
            _optional(
                "bottom_confidence_quartile_mae", "mae of the least confident quarter", "{units}"
            ),
            better=None,
        ),
    ),
    confidence_error_spearman="Spearman (confidence, error)",
    top_confidence_quartile_mae="MAE (most confident 25%)",
    bottom_confidence_quartile_mae="MAE (least confident 25%)",
)


DISPARITY_STATISTICS = (
    Statistic("disparity_error", "weighted sum of the disparity's absolute error"),
    Statistic("squared_disparity_error", "weighted sum of its square"),
    Statistic("relative_disparity_error", "weighted sum of it over the true disparity"),
)
_OF_DISPARITY = [quotient(one.name, "comparable_area") for one in DISPARITY_STATISTICS]
DISPARITY_METRICS = headed(
    (
        _optional("disparity_mae", "mae of the disparity", "°", _OF_DISPARITY[0]),
        _optional("disparity_rmse", "rmse of it", "°", lambda s: np.sqrt(_OF_DISPARITY[1](s))),
        _optional("disparity_abs_rel", "abs_rel of it", "", _OF_DISPARITY[2]),
    ),
    disparity_mae="Disparity MAE",
    disparity_rmse="Disparity RMSE",
    disparity_abs_rel="Disparity AbsRel",
)


def _metrics_of_options(options: RangeOptions) -> list[Metric]:
    """Declare the metrics that exist only under an option."""

    def share(position: int) -> Callable[[Sums], Any]:
        return lambda sums: ratio(sums["delta_area"][..., position], sums["relative_area"])

    metrics = [
        score(
            f"delta_{t}",
            f"share with max(p/r, r/p) < {t}",
            share(position),
            _FAILS_DELTAS,
            heading=f"δ < {digits(t)}",
        )
        for position, t in enumerate(options.delta_thresholds)
    ]
    if options.align and not (options.script and options.script.median_after_fit):
        unit = "1/{units}" if options.align == "inverse_affine" else "{units}"
        metrics.append(
            Metric("align_scale", "the factor that alignment fitted", "", None, rests_on=_COUNT)
        )
        metrics.append(
            Metric("align_shift", "the offset that alignment fitted", unit, None, rests_on=_COUNT)
        )
    return metrics


def _declare(options: RangeOptions) -> list[Metric]:
    metrics = [*CORE_METRICS, *LOG_METRICS, *CONFIDENCE_METRICS, *_metrics_of_options(options)]
    metrics += [*shape.EDGE_METRICS, *shape.SEAM_METRICS, *shape.NORMAL_METRICS]
    metrics += shape.cloud_metrics(options.fscore_thresholds)
    metrics += DISPARITY_METRICS if options.script and options.script.stereo else ()
    return [_adapt_to_script(m, options.script) for m in metrics] if options.script else metrics


def _adapt_to_script(metric: Metric, script: Script) -> Metric:
    """Return a metric with the unit and the formula that it has under a script."""
    if script.reference_peak or (script.by_maxima and metric.name == "sq_rel"):
        metric = replace(metric, unit="")
    if script.negative and metric.name.startswith("delta"):  # which passes or skips what has no log
        return replace(metric, share=_LOGGED)
    at_full_weight = _log_means("relative_area") if script.log_floor else ()
    formulas = {other.name: other.formula for other in at_full_weight}
    return replace(metric, formula=formulas.get(metric.name, metric.formula))


def _axes(options: RangeOptions) -> dict[str, Sequence[float]]:
    axes = {THRESHOLD_DIM: options.delta_thresholds} if options.delta_thresholds else {}
    with_clouds = shape.CLOUD_STATISTICS[0] in options.shape_statistics
    return axes | ({shape.FSCORE_DIM: options.fscore_thresholds} if with_clouds else {})


def _within_caps(options: RangeOptions) -> float:
    """Return 3, which in metres is within a small factor of most scenes, if the caps allow it."""
    low = options.min_range or 0
    high = options.max_range or low + 6
    return 3.0 if low < 3 < high else (low + high) / 2


EVALUATOR = Evaluator(
    "range",
    RangeOptions,
    _declare,
    (
        *CORE_STATISTICS,
        *PIXEL_COUNTS,
        *LOG_STATISTICS,
        DELTA_AREA,
        *EVIDENCE,
        *shape.STATISTICS,
        *DISPARITY_STATISTICS,
    ),
    function=lambda: ranges.range_metrics,
    subject="radial range, with its edges, normals and points",
    example="--reference-encoding structured3d --max-range 10",
    inputs=Panoramas(
        set_up=lambda: ranges.set_up,
        meaning=lambda: ranges.Range,
        doubt=lambda: ranges.doubt,
        ordinary=_within_caps,
        reading_fields=("encoding", "scale", "units", "confidence", "dataset", *READING_FIELDS),
    ),
    headline="abs_rel",
    flags=("dataset",),
    axes=_axes,
    papers=f"{__package__}.papers",
    limitations=(COMPARABLE_ONLY,),
    views=lambda: ranges.RangeViews,
)
