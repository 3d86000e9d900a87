"""The evaluators of held-out targets: predicted points, a surface, and its sheet pairs."""

from dataclasses import dataclass, replace

from ..core.evaluator import Evaluator, Inputs, Rows
from ..core.metrics import Metric
from ..core.options import Options, choice, integer, number
from .spec.headers import SPEC

FIT_INPUT_CHECK = (
    "Only the declared IDs were checked against the targets, not the history of the training."
)


LIMITATIONS = (
    "A residual is a distance to a reference point: it says nothing about readability, sheet "
    "identity or topology, and disjoint IDs do not show that targets lie apart from the fit's "
    "inputs."
)

SPARSE_PAIRS = "Sheet pairs are sparse evidence of sheet identity, not proof."
MIN_DROP = 0.1
"""A fit whose rate exceeds the control's by less is not told from chance."""

RESIDUAL_METRICS = (
    Metric(
        "within_tolerance_rate",
        "targets whose residual is at most the tolerance, over all frozen targets",
        "",
        "higher",
        reduces=("mean", "within_tolerance"),
        companions=("control_rate", "control_drop"),
    ),
    Metric(
        "predicted_only_median_error_voxels",
        "median residual of the targets that have a prediction",
        "voxels",
        "lower",
        reduces=("median", "error_voxels"),
    ),
    Metric(
        "predicted_only_max_error_voxels",
        "largest residual of the targets that have a prediction",
        "voxels",
        "lower",
        reduces=("max", "error_voxels"),
    ),
    Metric(
        "coverage",
        "targets that have a prediction, over all frozen targets",
        "",
        "higher",
        coverage=True,
        reduces=("mean", "predicted"),
    ),
)


CONTROL_TOLERANCES = 4
CONTROL_DRAWS = 5
MAX_DRAWS = 50
MAX_CONTROL_DISTANCE = 1e9

CONTROL_METRICS = (
    Metric(
        "control_rate",
        "the rate that chance gets: displaced targets within tolerance, as the mean of the draws",
        "",
        None,
        reduces=("mean", "control_within_tolerance"),
    ),
    Metric(
        "control_drop",
        "the rate within tolerance less the control's; near 0, the fit is not told from chance",
        "",
        "higher",
        reduces=("mean", "within_tolerance_drop"),
    ),
)

PAIR_METRICS = (
    Metric(
        "exact_pair_rate",
        "pairs whose difference in windings the fit reproduces, over all pairs",
        "",
        "higher",
        reduces=("mean", "pair_exact"),
    ),
    Metric(
        "one_wrap_off_rate",
        "pairs that the fit gets wrong by one winding, over all pairs",
        "",
        "lower",
        reduces=("mean", "pair_one_wrap_off"),
    ),
    Metric(
        "several_wraps_off_rate",
        "pairs that the fit gets wrong by two windings or more, over all pairs",
        "",
        "lower",
        reduces=("mean", "pair_several_wraps_off"),
    ),
    Metric(
        "unscorable_rate",
        "pairs with an end beyond the tolerance, over all pairs",
        "",
        "lower",
        reduces=("mean", "pair_unscorable"),
    ),
)

_PAIR_COVERAGE = Metric(
    "coverage",
    "pairs with both ends within tolerance, over all pairs",
    "",
    "higher",
    coverage=True,
    reduces=("mean", "scorable"),
)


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
    """Whether to judge the sheet pairs too."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.control_distance is not None:
            distance = number(
                "The control's distance", self.control_distance, 0, MAX_CONTROL_DISTANCE, above=True
            )
            self._set(control_distance=distance)
        self._set(
            control_draws=integer("The control's draws", self.control_draws, 1, MAX_DRAWS),
            control_seed=integer("The control's seed", self.control_seed, 0, 2**53),
            sheets=choice("sheets", self.sheets, (False, True)),
        )
        if self.metrics is not None and "within_tolerance_rate" in self.metrics:
            # A nearest-surface rate is never shown without its control.
            names = [*self.metrics, *(metric.name for metric in CONTROL_METRICS)]
            self._set(metrics=tuple(dict.fromkeys(names)))

    def distance_for(self, tolerance: float) -> float:
        """Return the control's distance under a spec's tolerance."""
        return self.control_distance or CONTROL_TOLERANCES * float(tolerance)

    def limitations(self) -> list[str]:
        """Say what sheet pairs do not show."""
        return [SPARSE_PAIRS] * self.sheets


def _declare_surface(options: SurfaceOptions) -> tuple[Metric, ...]:
    rate, *others = RESIDUAL_METRICS
    return (rate, *CONTROL_METRICS, *others, *(PAIR_METRICS if options.sheets else ()))


_SPEC = Inputs(
    seal="scroll.spec.digest:spec_sha256",
    sealed_as=("prediction_sha256", "spec_sha256"),
    subject="volume_root",
    shared_attrs=("units", "volume_root", "tolerance_voxels", "correspondence", "max_distance"),
)
_TARGETS = Rows(
    dim="target",
    label="id",
    summarize="scroll.summary.dataset:summarize_whole",
    averaged=False,
    out_of_core=True,
    passing="within_tolerance",
    listed=("error_voxels", "within_tolerance"),
    frozen=("reference_xyz", "reference_windings"),
    of_reference=("id", "reference_xyz", *SPEC.optional_columns),
)
_VIEWS = "scroll.plots.views:TargetViews"

POINTS = Evaluator(
    "points",
    Options,  # the tolerance is no option: it is frozen with the spec
    lambda _: RESIDUAL_METRICS,
    function="scroll.residuals:point_residuals",
    inputs=replace(_SPEC, source="io.sources:PointsSource"),
    rows=_TARGETS,
    limitations=(LIMITATIONS, FIT_INPUT_CHECK),
    views=_VIEWS,
)
SURFACE = Evaluator(
    "surface",
    SurfaceOptions,
    _declare_surface,
    function="scroll.surfaces:surface_residuals",
    inputs=_SPEC,
    rows=_TARGETS,
    limitations=(
        LIMITATIONS,
        "Nearly any point is near some winding. Read the rate beside the displaced control's: a "
        f"drop under about {MIN_DROP} means that the fit is not told from chance.",
    ),
    views=_VIEWS,
)
SHEETS = Evaluator(
    "sheets",
    Options,
    lambda _: (*PAIR_METRICS, _PAIR_COVERAGE),
    function="scroll.sheets:sheet_pairs",
    inputs=_SPEC,
    rows=replace(_TARGETS, dim="pair"),
    limitations=(SPARSE_PAIRS,),
    views=_VIEWS,
)
