"""Signs that an image has another scale than ``data_range`` says, and how to settle each."""

import numpy as np

from ...core.metrics import Floats, Sums
from ..panoramas.declaration import Declared, Scoring
from ..panoramas.glimpses import Glimpse

_SIGNED = (-1.0, 1.0)
_USUAL_BOUNDS = ((0.0, 1.0), (0.0, 255.0), (0.0, 65535.0), _SIGNED)
_WAY_OUT = (
    "Give both sides one scale (--prediction-scale, --reference-scale; (v + 1) / 2 for values from "
    "-1), and its span as data_range (--data-range). If it is right as it is, declare its units, "
    "as in units='levels' (--{}-units levels)."
)


def doubt(glimpse: Glimpse, _: Sums, given: Scoring) -> str:
    """Say what is ambiguous about a sample, or return ""."""
    span, factor = given.options.data_range, given.options.factor
    prediction = glimpse.prediction * factor(given.prediction)
    reference = glimpse.reference * factor(given.reference)
    if not reference.size:
        return ""
    low, high = float(reference.min()), float(reference.max())
    as_it_is = given.reference.units or given.reference.reading.get("scale") == 1
    if not (as_it_is or given.reference.is_settled) and _misfits(low, high, span, given.reference):
        return (
            f"The reference's values run from about {low:.4g} to {high:.4g}, and data_range is "
            f"{span:g}. {_WAY_OUT.format('reference')}"
        )
    if given.prediction.units or given.prediction.reading.get("scale"):
        return ""
    p, r = (side[:, glimpse.comparable].astype(float) for side in (prediction, reference))
    if bounds := _other_bounds(p, r, span, given.prediction):
        return (
            f"The prediction looks as if it ran {bounds}, unlike its reference, and data_range is "
            f"{span:g}. {_WAY_OUT.format('prediction')}"
        )
    return ""


def _misfits(low: float, high: float, span: float, reference: Declared) -> bool:
    """Tell whether a reference is too wide for its span, or as narrow as a smaller usual one."""
    may_be_dark = span < 100 or (reference.dtype == "uint8" and span <= 256)
    too_narrow = high > 0 and high < span / 170 and not may_be_dark
    return too_narrow or high > 4 * span or (low < -0.4 * span and high - low > 1.25 * span)


def _other_bounds(p: Floats, r: Floats, span: float, prediction: Declared) -> str:
    """Name the usual bounds under which a prediction is its reference's picture, if there are any.

    An untrained model's values may have any size, but no scale makes them that picture.
    """
    error = _rms(p - r) if p.size and np.isfinite(p).all() else 0.0
    if not error or error < _rms(r) / 4:
        return ""
    if np.dtype(prediction.dtype).kind == "u" and p.max() > 4 * span:
        return f"from 0 to {255 if p.max() <= 255 else 65535}"
    contrast, allowed = r.std(), min(error / 1.5, 0.75 * _rms(r))
    allowed_spread = min(0.75 * contrast, (p - r).std()) if contrast else error / 10
    targets = [(0.0, span), *([_SIGNED] if r.min() < 0 else [])]
    for low, high in _USUAL_BOUNDS if contrast else _USUAL_BOUNDS[:-1]:
        for bottom, top in targets:
            rest = (p - low) * ((top - bottom) / (high - low)) + bottom - r
            if _rms(rest) < allowed and rest.std() < allowed_spread:
                return f"from {low:g} to {high:g}"
    return ""


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.vdot(values, values) / values.size))
