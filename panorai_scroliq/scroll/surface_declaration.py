"""The options and metrics of a surface against held-out points, and of sheet pairs."""

from dataclasses import dataclass

from ..core.metrics import Evaluator, Metric
from ..core.options import Options, choice, integer, number
from .declaration import RESIDUAL_METRICS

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
        """Give the control's distance under a spec's tolerance."""
        return self.control_distance or CONTROL_TOLERANCES * float(tolerance)


def _declare_surface(options: SurfaceOptions) -> tuple[Metric, ...]:
    rate, *others = RESIDUAL_METRICS
    return (rate, *CONTROL_METRICS, *others, *(PAIR_METRICS if options.sheets else ()))


def _declare_sheets(options: Options) -> tuple[Metric, ...]:
    return (*PAIR_METRICS, _PAIR_COVERAGE)


SURFACE = Evaluator("surface", SurfaceOptions, _declare_surface, dim="target")
SHEETS = Evaluator("sheets", Options, _declare_sheets, dim="pair")
