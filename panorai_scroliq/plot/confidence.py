"""Whether a model's confidence tells where it errs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.metrics import Statistic, Sums
from ..core.options import takes
from ..sphere.engine import score
from ..sphere.ranges.declaration import RangeOptions
from ..sphere.ranges.labelled import range_measure, range_sides
from ..sphere.ranges.measure import confidence_columns, confidence_fault
from ..sphere.tiles import Part, Tile
from . import style
from .cells import BesideRange
from .panoramas import Panoramas, whole_sphere

Groups = NDArray[np.float64]
"""Three lines over groups of pixels: mean confidence, weight, and weighted sum of errors."""

_GROUPS = Statistic("groups", "pixels of like confidence", ("line", "group"))
_KEPT, _SHOWN = 512, 20


def _regrouped(groups: Groups, count: int) -> Groups:
    """Merge into at most ``count`` groups of about equal weight, keeping ties together."""
    confidence, weight, error = groups.take(np.argsort(groups[0]), axis=1)
    if not len(weight):
        return groups
    goals = weight.sum() * np.arange(count) / count
    cuts = confidence.take(np.searchsorted(weight.cumsum() - weight / 2, goals), mode="clip")
    # A cut inside a run of equal confidences moves to its start. A run that was cut twice is a
    # group of its own, so it is cut at its end too.
    ends = np.searchsorted(confidence, cuts[1:][cuts[1:] == cuts[:-1]], "right")
    starts = np.union1d(np.searchsorted(confidence, cuts), ends[ends < len(weight)])
    # Measured from each group's first, so that a confidence that is alone keeps its last bit.
    first = confidence[starts]
    above = weight * (confidence - np.repeat(first, np.diff(starts, append=len(weight))))
    above, weight, error = (np.add.reduceat(line, starts) for line in (above, weight, error))
    return np.array([first + above / weight, weight, error])


@dataclass(frozen=True)
class _ConfidenceGroups(BesideRange):
    """Unlike the ranks of `range_metrics`, these groups never need a whole sample at once."""

    def statistics(self) -> Sequence[Statistic]:
        return (*self.scoring.statistics(), _GROUPS)

    def coords(self) -> dict[str, Any]:
        return self.scoring.coords() | {"line": np.arange(3), "group": np.arange(_KEPT)}

    def of_tile(self, prepared: Tile, scored: Sums) -> Groups | Part:
        if prepared.confidence is None:  # a missing sample
            return np.empty((3, 0))
        if fault := confidence_fault(prepared):
            return Part(np.empty((3, 0)), fault)
        with np.errstate(all="ignore"):  # bad values were reported by the pass that scored them
            return _regrouped(np.hstack([*map(self._of_strip, prepared.strips())]), _KEPT)

    def _of_strip(self, strip: Tile) -> Groups:
        confidence, error, weight = confidence_columns(strip, self.weights(strip.rows))
        return _regrouped(np.array([confidence, weight, weight * error]), _KEPT)

    def of_sample(self, tiles: list[Groups], scored: Sums) -> Sums:
        groups = _regrouped(np.hstack(tiles), _KEPT)
        return {**scored, _GROUPS.name: np.pad(groups, [(0, 0), (0, _KEPT - groups.shape[1])])}


@takes(RangeOptions)
def error_by_confidence(
    prediction: Panoramas, reference: Panoramas, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the mean range error against the prediction's confidence, over all given samples.

    The comparable pixels are sorted by confidence into 20 groups of about equal weight, and each
    group is a point. If the confidence is of use, the error falls from left to right.

    Parameters
    ----------
    prediction, reference, **options
        What `range_metrics` takes. The prediction needs a ``confidence``.
    ax
        The axes to draw in, if not those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> prediction = ps.erp([[4.0, 1.5]], confidence=[[0.2, 0.9]])
    >>> ax = ps.plot.error_by_confidence(prediction, ps.erp([[1.0, 1.0]]))
    >>> ax.lines[0].get_xydata().round(9).tolist()
    [[0.2, 3.0], [0.9, 0.5]]
    """
    chosen = whole_sphere(RangeOptions.from_dict(options))
    ours, theirs = range_sides(prediction, reference, chosen)
    if "confidence" not in ours.dataset:
        raise InputError("The prediction has no confidence. Give it, as ps.erp(..., confidence=).")
    own = ours.dataset.sizes.keys() - theirs.dataset.dims
    if models := [dim for dim in own if ours.dataset.sizes[dim] > 1]:
        raise InputError(f"The prediction has several along {models[0]!r}. Select one.")
    measure = _ConfidenceGroups(chosen, theirs.grid, range_measure(chosen, ours, theirs))
    result = score(measure, ours, theirs, "raise", with_confidence=True)
    result = result[[_GROUPS.name, "supported_area"]].compute()
    groups = result[_GROUPS.name].transpose("line", ...).values.reshape(3, -1)
    if not groups[1].any():
        raise InputError("No pixel is comparable, so there is nothing to plot. Check the masks.")
    confidence, weight, error = _regrouped(groups[:, groups[1] > 0], _SHOWN)

    ax, mean = style.axes(ax), error.sum() / weight.sum()
    unit = style.short(theirs.units) if theirs.units else ""
    (line,) = ax.plot(confidence, error / weight, "o-", color=style.BLUE)
    level = ax.axhline(mean, color=style.GREY, linestyle="--")
    ax.set_ylim(bottom=0)
    coverage = style.percent(weight.sum() / result["supported_area"].sum().item())
    y_name = "mean absolute error" + (f" ({unit})" if unit else "")
    style.label(ax, f"Error against confidence, coverage {coverage}", "confidence", y_name)
    entries = [(line, "a group of pixels of like confidence"), (level, f"all: {mean:.4g} {unit}")]
    style.legend(ax, entries)
    return ax
