"""The rules in which a paper's evaluation script departs from ours. `imitation` follows them."""

from dataclasses import dataclass, fields
from typing import Literal

from ....core.options import Choices, choice, integer, number, sequence, text


@dataclass(frozen=True, kw_only=True)
class Script(Choices):
    """One script's own rules, in the order in which they act. Ranges are in metres."""

    always_written = ("paper",)
    _noun = "rule of a script"

    paper: str
    """The name of the preset."""
    open_caps: Literal["low", "both"] = "low"
    """Which caps leave out a reference that equals them."""
    floor: float | None = None
    """Before the alignment, raise both sides to at least this."""
    far_reference: float | None = None
    """Where the prediction is beyond this, the reference becomes this."""
    reference_peak: float | None = None
    """Rescale the reference so that its largest value is this."""
    midpoint_median: bool = False
    """The median of an even count is the mean of the two middle values."""
    reweighted_steps: int | None = None
    """Fit the scale by so many steps of reweighted least squares, also below the lower cap."""
    median_after_fit: float | None = None
    """After the fit in inverse range, lower the prediction to this, and scale by the medians."""
    ceiling: float | None = None
    """After the alignment, lower the prediction to at most this."""
    prediction_floor: float | None = None
    """After the alignment, raise the prediction to at least this."""
    reference_floor: float | None = None
    """After the alignment, raise the reference to at least this."""
    fill: float | None = None
    """Each pixel outside the mask counts, with this on both sides."""
    by_maxima: bool = False
    """Relative and log errors are of each side over its own maximum, and deltas have no fill."""
    negative: Literal["passes", "left_out"] | None = None
    """What the deltas make of a prediction below 0, which is otherwise a fault."""
    log_floor: float | None = None
    """Logarithms leave out predictions up to this, and the image keeps its full weight."""
    zero_prediction: float | None = None
    """What stands for a prediction of 0, whose logarithm is then finite."""
    root_offset: float | None = None
    """Added to the mean squared error."""
    stereo: tuple[float, ...] | None = None
    """For the errors of disparity: a vertical baseline, and the polar angles in degrees that the
    script gives to the top edge and the bottom edge."""

    def __post_init__(self) -> None:
        text("paper", self.paper)
        choice("open_caps", self.open_caps, ("low", "both"))
        choice("negative", self.negative, (None, "passes", "left_out"))
        self._check("reweighted_steps", integer, 1, 100)
        self._check("stereo", _rig)
        for rule in fields(self):
            if rule.type is bool:
                self._check(rule.name, choice, (False, True))
            elif rule.type == float | None:
                self._check(rule.name, number, 0, above=True)

    @property
    def reweighs(self) -> bool:
        """Whether some mean is over other pixels than the comparable ones."""
        return bool(self.fill or self.log_floor or self.negative == "left_out")


def _rig(name: str, given: object) -> tuple[float, ...]:
    return tuple(number(name, one, 0, 180, above=True) for one in sequence(name, given, 3))
