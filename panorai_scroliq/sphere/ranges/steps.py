"""What the options of range and the rules of a script do, in words and in order."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...core.options import digits
from .papers.script import Script

if TYPE_CHECKING:
    from .declaration import RangeOptions

_FITS = {
    "scale": "scale each prediction to its reference by least squares",
    "affine": "fit a scale and a shift of each prediction by least squares",
    "inverse_affine": "fit a scale and a shift of the inverse prediction by least squares",
}
_NEGATIVE = {
    "passes": "let negative predictions pass every δ",
    "left_out": "leave predictions of 0 or less out of δ and the log errors",
}


def range_steps(options: "RangeOptions", unit: str) -> Iterator[str]:
    """See `Options.steps`."""
    script = options.script or Script(paper="none")
    rescaled = "" if script.reference_peak else unit

    low, high = options.min_range or (0 if options.script else None), options.max_range
    above, below = "above" if options.script else "at least", "at most"
    below = "below" if script.open_caps == "both" else below
    caps = [f"{w} {digits(cap)}" for w, cap in ((above, low), (below, high)) if cap is not None]
    if caps:
        yield f"keep the pixels whose reference is {' and '.join(caps)}{unit}"
    if script.floor:
        yield f"raise both sides to at least {digits(script.floor)}{unit}"
    if far := script.far_reference:
        yield f"set the reference to {digits(far)}{unit} where the prediction exceeds that"
    if script.reference_peak:
        yield f"rescale each reference to a maximum of {digits(script.reference_peak)}"
    if script.reweighted_steps:
        yield (
            f"scale each prediction by {script.reweighted_steps} reweighted steps towards the "
            "least absolute error, also over the references below the lower cap"
        )
    elif options.align in _FITS:
        yield _FITS[options.align]
    if script.median_after_fit:
        yield f"invert the fit to at most {digits(script.median_after_fit)}{unit} (0 if it is ≤ 0)"
    if script.median_after_fit or options.align == "median":
        medians = "medians" if script.midpoint_median else "lower medians"
        yield f"scale each prediction by the ratio of the {medians}"
    if options.align_by:
        yield f"use one such fit for all samples of each {options.align_by}"
    if script.ceiling:
        yield f"lower the prediction to at most {digits(script.ceiling)}{rescaled}"
    if script.prediction_floor:
        yield f"raise the prediction to at least {digits(script.prediction_floor)}{rescaled}"
    if script.reference_floor:
        yield f"raise the reference to at least {digits(script.reference_floor)}{rescaled}"
    for side, bounds in ("prediction", options.clip), ("reference", options.clip_reference):
        if bounds:
            yield f"clamp the {side} to [{digits(bounds, ', ')}]{rescaled}"
    yield from _counting(script, rescaled)
    if script.stereo:
        baseline, top, bottom = map(digits, script.stereo)
        yield (
            f"derive disparities for a baseline of {baseline}{unit}, with polar angles from "
            f"{top}° at the top to {bottom}°"
        )
    if options.computes("edge_"):
        yield f"find edges where neighbours differ by a factor over {digits(options.edge_ratio)}"
        yield f"match them within {digits(options.edge_tolerance_deg)}°"
    if edges := options.range_bins:
        yield f"break the figures down by range at {digits(edges[1:] or edges)}{unit}"


def _counting(script: Script, unit: str) -> Iterator[str]:
    """Say how a script's means depart from the plain ones."""
    if script.fill:
        where = " in all but δ" if script.by_maxima else ""
        yield f"count every other pixel as {digits(script.fill)}{unit} on both sides{where}"
    if script.by_maxima:
        yield "divide each side by its maximum for the relative and log errors"
    if script.negative:
        yield _NEGATIVE[script.negative]
    if script.log_floor:
        yield f"leave predictions up to {digits(script.log_floor)} out of the log errors"
    if script.zero_prediction:
        yield f"replace a prediction of 0 by {digits(script.zero_prediction)}"
    if script.root_offset:
        yield f"add {digits(script.root_offset)} to the mean squared error"
