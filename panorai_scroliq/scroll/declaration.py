"""The evaluators of held-out targets: predicted points, a surface, and its sheet pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .. import scroll
from ..core.arrays import AXES
from ..core.metrics import Better, Metric
from ..core.options import OF_VERDICTS, Options, choice, digits, integer, number
from ..runs.evaluator import Evaluator, Inputs

FIT_INPUT_CHECK = (
    "Only the declared IDs were checked against the targets, not the history of the training."
)


LIMITATIONS = (
    "A residual is a distance to a reference point: it says nothing about readability, sheet "
    "identity or topology, and disjoint IDs do not show that targets lie apart from the fit's "
    "inputs."
)

SPARSE_PAIRS = "Sheet pairs are sparse evidence of sheet identity, not proof."

UNDECIDED_PAIR = "its ends lie on unconnected, unnumbered surfaces, or the fit folds between them"
EVIDENCE = ("residuals", "control", "separation", "sheets", "layers", "windings", "extent")
MIN_DISTANCE = 2.0
"""A target that is nearer than this to the fit's inputs, in voxels, is not held out."""
Z_MARGIN = 20.0
"""The spiral fitter's step, by which its meshes may end short of their range of z."""
MIN_FILLED = 0.5
"""A fit that fills less of the targets' span is no fit of that part of the scroll."""
MIN_DROP = 0.1
"""A fit whose rate exceeds the control's by less is not told from chance."""

CONTROL_TOLERANCES = 4
CONTROL_DRAWS = 5
MAX_DRAWS = 50
MAX_CONTROL_DISTANCE = 1e9


def _rate(
    name: str, variable: str, definition: str, better: Better = "higher", **more: Any
) -> Metric:
    return Metric(name, definition, "", better, reduces=("mean", variable), **more)


def _residual(reduction: Literal["median", "max"], which: str) -> Metric:
    name = f"predicted_only_{reduction}_error_voxels"
    definition = f"{which} residual of the targets that have a prediction"
    return Metric(
        name,
        definition,
        "voxels",
        "lower",
        reduces=(reduction, "error_voxels"),
        heading=f"{which} residual",
    )


def _of_pairs(name: str, variable: str, which: str, better: Better = None, **more: Any) -> Metric:
    return _rate(name, variable, f"pairs {which}, over all pairs", better, **more)


_FROZEN = "over all frozen targets"
RESIDUAL_METRICS = (
    _rate(
        "within_tolerance_rate",
        "within_tolerance",
        f"targets whose residual is at most the tolerance, {_FROZEN}",
        companions=("control_rate", "control_drop"),
    ),
    _residual("median", "median"),
    _residual("max", "largest"),
    _rate("coverage", "predicted", f"targets that have a prediction, {_FROZEN}", coverage=True),
)
_CHANCE = "the rate that chance gets: displaced targets within tolerance, as the mean of the draws"
_DROP = "the rate within tolerance less the control's; near 0, the fit is not told from chance"
CONTROL_METRICS = (
    _rate("control_rate", "control_within_tolerance", _CHANCE, None),
    _rate("control_drop", "within_tolerance_drop", _DROP),
)
_WRONG = "that the fit gets wrong by"
PAIR_METRICS = (
    _of_pairs(
        "exact_pair_rate", "pair_exact", "whose difference in windings the fit reproduces", "higher"
    ),
    # A fit that reaches no pair gets none wrong, so the kinds of failure rank nothing.
    _of_pairs("one_wrap_off_rate", "pair_one_wrap_off", f"{_WRONG} one winding"),
    _of_pairs("several_wraps_off_rate", "pair_several_wraps_off", f"{_WRONG} two windings or more"),
    _of_pairs("unscorable_rate", "pair_unscorable", "with an end beyond the tolerance", "lower"),
    _of_pairs("undecided_rate", "pair_undecided", "that the fit cannot count", default=False),
)
_SCORABLE = _of_pairs(
    "coverage", "scorable", "with both ends within tolerance", "higher", coverage=True
)


def _of_fit(name: str, definition: str, better: Better = None, **more: Any) -> Metric:
    return Metric(
        name, definition, "", better, reduces=("whole", name), needs_control=False, **more
    )


SCORECARD = (
    CONTROL_METRICS[1],
    RESIDUAL_METRICS[0],
    CONTROL_METRICS[0],
    RESIDUAL_METRICS[1],
    _of_pairs(
        "winding_agreement",
        "pair_agrees",
        "whose nearest sheets, at any distance, are the annotated number of windings apart",
        "higher",
        needs_control=False,
        companions=("winding_baseline",),
    ),
    _of_pairs(
        "winding_baseline",
        "pair_baseline",
        "that a plain spiral about the fit's axis, with its mean pitch, would get right",
        needs_control=False,
    ),
    _of_fit(
        "sound_area_share",
        "share of the area that neither crosses nor doubles",
        "higher",
        companions=("excused_area_share",),
    ),
    _of_fit("excused_area_share", "share that is sound only by an overlap mask", heading="excused"),
    _of_fit("area_voxels2", "area of the fit", is_count=True, heading="area (voxels²)"),
    _of_fit("filled_share", "share of the targets' span, in winding, angle and z, with surface"),
    _of_fit("pieces", "connected pieces of the fit", is_count=True),
    _of_fit("examined_share", "share of the area in cells of z and angle that some pair spans"),
    _of_fit(
        "fitter_satisfied_share", "share of its inputs' points that the fitter calls satisfied"
    ),
)
MAX_EXCUSED = 0.05
"""A surface with more of its area excused by overlap masks gets no rank for being sound."""
EXAMINED_CELLS = "examined_cells"
"""The attr that has, as JSON, the fit's area in each cell, and whether a pair spans it."""


_OWN_RULE = OF_VERDICTS | {"may_differ": True}


@dataclass(frozen=True, kw_only=True)
class SurfaceOptions(Options):
    """The options of ``surface_residuals``. The tolerance is frozen with the spec."""

    always_written = ("control_distance", "control_draws", "control_seed", "sheets")

    control_distance: float | None = None
    """How far the control moves a target at most, in voxels, if not four tolerances."""
    control_draws: int = CONTROL_DRAWS
    """How many displacements the control averages."""
    control_seed: int = 0
    """The seed of the control's displacements."""
    sheets: bool = False
    """Whether the rates of the sheet pairs are among the metrics."""
    min_drop: float = field(default=MIN_DROP, metadata=_OWN_RULE)
    """The control fails if the rate exceeds the control's by less than this."""
    min_distance: float = field(default=MIN_DISTANCE, metadata=_OWN_RULE)
    """The separation fails if a target is nearer than this to the inputs, in voxels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("control_distance", number, 0, MAX_CONTROL_DISTANCE, above=True)
        self._check("control_draws", integer, 1, MAX_DRAWS)
        self._check("control_seed", integer, 0, 2**53)
        self._check("sheets", choice, (False, True))
        self._check("min_drop", number, 0, 1)
        self._check("min_distance", number, 0)
        if self.metrics is not None and "within_tolerance_rate" in self.metrics:
            # A nearest-surface rate is never shown without its control.
            names = [*self.metrics, *(metric.name for metric in CONTROL_METRICS)]
            self._set(metrics=tuple(dict.fromkeys(names)))

    def distance_for(self, tolerance: float) -> float:
        """Return the control's distance under a spec's tolerance."""
        return self.control_distance or CONTROL_TOLERANCES * float(tolerance)

    def limitations(self) -> list[str]:
        """Say what sheet pairs do not show."""
        return [SPARSE_PAIRS] if self.sheets else []

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        yield "measure each held-out target's distance to the nearest surface"
        reach = self.control_distance and f"{digits(self.control_distance)} voxels"
        yield (
            f"estimate chance from {self.control_draws} random displacements of up to "
            f"{reach or f'{CONTROL_TOLERANCES} tolerances'} (seed {self.control_seed})"
        )
        yield f"require a rate at least {digits(self.min_drop)} above chance"
        yield f"require targets at least {digits(self.min_distance)} voxels from the fit's inputs"
        if self.sheets:
            yield "count the windings between annotated pairs"


def _declare_surface(options: SurfaceOptions) -> tuple[Metric, ...]:
    rate, *others = RESIDUAL_METRICS
    return (rate, *CONTROL_METRICS, *others, *(PAIR_METRICS if options.sheets else ()))


def _axes(_: Options) -> dict[str, Sequence[str]]:
    return {"axis": AXES}


LAYER_VARIABLES = ("extra_layers", "layers_undecided", "doubled", "overlapping")
UNNAMED, LACKING = "unnamed_fit_ids", "lacking_fit_ids"
"""The attrs that count and name the spec's ``fit_ids`` that were not among the fit's inputs."""

_SPEC = Inputs(
    source=lambda: scroll.SpecSource,
    shared_attrs=("units", "volume_root", "tolerance_voxels", "correspondence", "max_distance"),
)

POINTS = Evaluator(
    "points",
    Options,  # the tolerance is no option: it is frozen with the spec
    lambda _: RESIDUAL_METRICS,
    function=lambda: scroll.point_residuals,
    subject="predicted points against a frozen spec",
    inputs=_SPEC,
    item="target",
    run=lambda: scroll.TargetRun,
    limitations=(LIMITATIONS, FIT_INPUT_CHECK),
    axes=_axes,
    views=lambda: scroll.TargetViews,
)
SURFACE = Evaluator(
    "surface",
    SurfaceOptions,
    _declare_surface,
    function=lambda: scroll.surface_residuals,
    command="scroll score",
    subject="a scroll fit on held-out targets",
    example="--reference split/spec.json",
    inputs=_SPEC,
    item="target",
    run=lambda: scroll.TargetRun,
    limitations=(
        LIMITATIONS,
        "Nearly any point is near some winding. Read the rate beside the displaced control's: a "
        f"drop under about {MIN_DROP} means that the fit is not told from chance.",
    ),
    scorecard=SCORECARD,
    verdicts=lambda: scroll.verdicts_of,
    axes=_axes,
    views=lambda: scroll.FitViews,
)
SHEETS = Evaluator(
    "sheets",
    Options,
    lambda _: (*PAIR_METRICS, _SCORABLE),
    function=lambda: scroll.sheet_pairs,
    inputs=replace(_SPEC, source=None),
    item="pair",
    run=lambda: scroll.TargetRun,
    limitations=(SPARSE_PAIRS,),
    axes=_axes,
    views=lambda: scroll.TargetViews,
)
