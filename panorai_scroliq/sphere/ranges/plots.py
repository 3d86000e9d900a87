"""Where a range errs, and whether its confidence tells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Scalar, Statistic, Sums
from ...core.options import choice, takes
from ...core.protocol import EvaluationProtocol
from ...core.table import percent
from ...report.inputs import select
from ...report.plots import style
from ...runs.run import Run, row_labels
from ..panoramas.dataset import PanoramaData
from ..panoramas.plots import maps
from ..panoramas.plots.cells import CELLS, Beside, Cells, Painted
from ..panoramas.plots.gallery import Look, PanoramaViews
from ..panoramas.plots.maps import STATES, Projection
from ..panoramas.scenes import whole_scenes
from ..panoramas.scoring import measure_samples
from ..panoramas.tiles import Sample, StepResult, Tile, intersect
from .confidence import confidence_fault, pixel_table
from .declaration import EVALUATOR, RangeOptions

Groups = NDArray[np.float64]
"""Three lines over groups of pixels: mean confidence, weight, and weighted sum of errors."""

_GROUPS = Statistic("groups", "pixels of like confidence", ("line", "group"))
_KEPT, _SHOWN = 512, 20
_RELATIVE = "relative error, |p − r| / r"


def _painted(relative: bool, strip: Tile) -> Painted:
    error = np.abs(strip.prediction - strip.reference)
    if relative:
        error /= strip.reference
        strip = replace(
            strip, reference_valid=intersect(strip.reference_valid, strip.reference > 0)
        )
    return Painted(strip, error, strip.prediction[None], strip.reference[None])


class RangeViews(PanoramaViews):
    """Ranges as they were compared: after any resizing, caps, alignment and clipping."""

    def look(self, run: Run, scalar: Scalar) -> Look:
        """Show the absolute error where the samples are ranked by a length, else the relative."""
        unit = f" ({run.units})" if run.units else ""
        relative = "{units}" not in scalar.metric.unit
        error = _RELATIVE if relative else f"absolute error{unit}"
        return Look(partial(_painted, relative), error, values=f"range{unit}")


@takes(RangeOptions)
def error_map(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    sample: Any = None,
    protocol: EvaluationProtocol | str | None = None,
    relative: bool = False,
    projection: Projection = "erp",
    vmax: float | None = None,
    bare: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Map the range error of one panorama, as `range_metrics` scores it.

    The picture has at most 1024 x 512 cells. Each shows the weighted mean error of its comparable
    pixels, unless more of it is unsupported, or has an invalid reference or a missing prediction.
    The legend gives each of those as a share of all pixels, weighted as in scoring.

    Parameters
    ----------
    prediction, reference
        What `range_metrics` takes.
    sample
        The label of the sample to show, if there are several.
    protocol
        A protocol of range or its signature, in place of the options.
    relative
        Show ``|p - r| / r``, whose mean is ``abs_rel``, and not ``|p - r|``, whose mean is ``mae``.
    projection
        ``"erp"`` is the panorama as it is stored. ``"equal_area"`` (Mollweide) gives each pixel
        its true share of the sphere.
    vmax
        The error that gets the darkest colour. By default 1% of the area lies above it.
    bare
        Draw the pixels alone, with no title, axes, scale or legend. They fill a new figure.
    ax
        The axes to draw in, if not those of a new figure.
    **options
        Those of `range_metrics`. A reference outside the caps shows as invalid, and the error is
        that of the aligned and clipped prediction.

    Examples
    --------
    >>> reference = ps.erp(np.ones((4, 8)), units="m")
    >>> ax = ps.plot.error_map(ps.erp(np.full((4, 8), 3.0)), reference, clip=(0, 1.5))
    >>> ax.get_title("left")
    'mae 0.5 m, coverage 100.0%'
    """
    sides, relative = (
        maps.one_sample(prediction, reference, sample),
        choice("relative", relative, (False, True)),
    )
    measure, predicted, truth = maps.set_up_map(EVALUATOR, sides, protocol, options)
    if (scene := measure.options.align_by) and sample is not None:
        labels = row_labels(truth.dataset)
        whole = whole_scenes(prediction, reference, scene, labels)
        fits = measure_samples(*maps.set_up_map(EVALUATOR, whole, protocol, options), "record")
        if (row := select(fits, labels, "The reference"))["status"].size == 1:
            measure = measure.as_in(row.compute())
    cells = Cells(measure.options, truth.grid, measure, partial(_painted, relative))
    layers = (result := maps.measured_alone(cells, predicted, truth))[CELLS.name].values
    unit = "" if relative or not truth.units else style.short(truth.units)
    name = _RELATIVE if relative else "absolute error" + (f" ({unit})" if unit else "")
    figures = [f"{maps.metric_text(result, 'abs_rel' if relative else 'mae')} {unit}".strip()]
    figures += [f"after {measure.options.align} alignment"] if measure.options.align else []
    canvas = maps.Canvas.of(ax, truth.grid, projection, bare)
    canvas.draw_errors(layers, name, vmax)
    return canvas.finish(result, " ".join(figures), maps.legend_keys(STATES, layers))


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


def _renamed(old: str, new: str, tile: Tile) -> Tile:
    return replace(tile, further={new if k == old else k: v for k, v in tile.further.items()})


@dataclass(frozen=True)
class _ConfidenceGroups(Beside):
    """Unlike the ranks of `range_metrics`, these groups never need a whole sample at once."""

    def statistics(self) -> Sequence[Statistic]:
        return (*self.scoring.statistics(), _GROUPS)

    def coords(self) -> dict[str, Any]:
        return self.scoring.coords() | {"line": np.arange(3), "group": np.arange(_KEPT)}

    def further_planes(self) -> Sequence[str]:
        return ("confidence",)

    def plan(self, sample: Sample) -> Any:
        # Under its own name, the scoring would rank all of it.
        return super().plan(sample.then(partial(_renamed, "confidence", "unranked")))

    def of_tile(self, prepared: Tile, scored: Sums) -> Groups | StepResult:
        if "unranked" not in prepared.further:  # a missing sample
            return np.empty((3, 0))
        prepared = _renamed("unranked", "confidence", prepared)
        if fault := confidence_fault(prepared):
            return StepResult(np.empty((3, 0)), fault)
        with np.errstate(all="ignore"):  # bad values were reported by the pass that scored them
            return _regrouped(np.hstack([*map(self._of_strip, prepared.strips())]), _KEPT)

    def _of_strip(self, strip: Tile) -> Groups:
        confidence, error, weight, _ = pixel_table(strip, self.weights(strip.rows)).T
        return _regrouped(np.array([confidence, weight, weight * error]), _KEPT)

    def of_sample(self, tiles: list[Groups], scored: Sums) -> Sums:
        groups = _regrouped(np.hstack(tiles), _KEPT)
        return {**scored, _GROUPS.name: np.pad(groups, [(0, 0), (0, _KEPT - groups.shape[1])])}


@takes(RangeOptions)
def error_by_confidence(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    protocol: EvaluationProtocol | str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the mean range error against the prediction's confidence, over all given samples.

    The comparable pixels are sorted by confidence into 20 groups of about equal weight, and each
    group is a point. If the confidence is of use, the error falls from left to right.

    Parameters
    ----------
    prediction, reference, **options
        What `range_metrics` takes. The prediction needs a ``confidence``.
    protocol, ax
        As in `error_map`.

    Examples
    --------
    >>> prediction = ps.erp([[4.0, 1.5]], confidence=[[0.2, 0.9]])
    >>> ax = ps.plot.error_by_confidence(prediction, ps.erp([[1.0, 1.0]]))
    >>> ax.lines[0].get_xydata().round(9).tolist()
    [[0.2, 3.0], [0.9, 0.5]]
    """
    scoring, predicted, truth = maps.set_up_map(
        EVALUATOR, (prediction, reference), protocol, options
    )
    if "confidence" not in predicted.dataset:
        raise InputError("The prediction has no confidence. Give it, as ps.erp(..., confidence=).")
    own = predicted.dataset.sizes.keys() - truth.dataset.dims
    if models := [dim for dim in own if predicted.dataset.sizes[dim] > 1]:
        raise InputError(f"The prediction has several along {models[0]!r}. Select one.")
    measure = _ConfidenceGroups(scoring.options, truth.grid, scoring)
    result = measure_samples(measure, predicted, truth, "raise")
    result = result[[_GROUPS.name, "supported_area"]].compute()
    groups = result[_GROUPS.name].transpose("line", ...).values.reshape(3, -1)
    if not groups[1].any():
        raise InputError("No pixel is comparable, so there is nothing to plot. Check the masks.")
    confidence, weight, error = _regrouped(groups[:, groups[1] > 0], _SHOWN)

    ax, mean = style.axes(ax), error.sum() / weight.sum()
    unit = style.short(truth.units) if truth.units else ""
    (line,) = ax.plot(confidence, error / weight, "o-", color=style.BLUE)
    level = ax.axhline(mean, color=style.GREY, linestyle="--")
    ax.set_ylim(bottom=0)
    coverage = percent(weight.sum() / result["supported_area"].sum().item())
    y_name = "mean absolute error" + (f" ({unit})" if unit else "")
    style.label(ax, f"Error against confidence, coverage {coverage}", "confidence", y_name)
    entries = [(line, "a group of pixels of like confidence"), (level, f"all: {mean:.4g} {unit}")]
    style.legend(ax, entries)
    return ax
