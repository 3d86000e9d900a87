"""Signs of holes, units, disparities or depths that were not declared, and how to settle each."""

import math
import re

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Floats, Sums
from ..panoramas.declaration import Declared, Scoring
from ..panoramas.glimpses import Glimpse
from .declaration import UNSCALED, RangeOptions

_SATURATING_SCALE = 1 / 4000
"""Matterport3D's, at which 65535 is a far wall and no hole."""
_USUAL_SCALES = (1, 1 / 100, 1 / 256, 1 / 512, 1 / 1000, _SATURATING_SCALE)
_LARGEST_FLOAT16 = 65504
_OTHER_UNITS = 30
"""No working model is off by such a factor, and centimetres for metres are by more."""
_INVERSE = re.compile(r"disp|inv|^1 ?/|(\^|\*\*)-1$|⁻¹", re.IGNORECASE)
_AS_DISPARITY = (
    "declare units='disparity' (--prediction-units disparity), with align='inverse_affine' and "
    "clip (--align inverse_affine --clip LOW HIGH)"
)
_BOTH_UNITS = "declare the units of both sides: units= (--prediction-units, --reference-units)"
_ALL_REAL = "ps.erp(..., valid=True) or invalid=[] (--reference-invalid none)"
_FORWARD = (
    'The {} is the forward coordinate of its points, as UniK3D\'s "depth" is, and no range: it '
    "follows the cosine of the angle from one direction. Save each point's distance from the "
    'camera, which is its norm, and UniK3D\'s "distance".'
)
_AS_RANGE = "To score it as it is, give ps.erp(..., valid=True) (--prediction-invalid none)."


def refuse_inverse_units(prediction: str | None, reference: str | None) -> None:
    """Refuse units that name an inverse range, and that would be scored as a range."""
    if _INVERSE.search(reference or ""):
        raise InputError(f"The reference is in {reference!r}. Give it as a range, with its units.")
    if prediction != "disparity" and _INVERSE.search(prediction or ""):
        raise InputError(
            f"The prediction is in {prediction!r}, and would be scored as a range. Invert it, or "
            f"{_AS_DISPARITY}."
        )


def doubt(glimpse: Glimpse, sums: Sums, given: Scoring) -> str:
    """Say what is ambiguous about a sample, or return ""."""
    return (
        _doubt_zeros(sums, given.reference)
        or _doubt_peak(glimpse, float(sums["raw_peak"]), given.reference)
        or _doubt_forward(glimpse, given.prediction)
        or _doubt_units(glimpse, given)
        or _doubt_cap(glimpse, given)
    )


def _doubt_zeros(sums: Sums, reference: Declared) -> str:
    if not sums["raw_zeros"]:
        return ""
    holes, has_mask = reference.reading.get("invalid"), reference.reading.get("mask")
    if holes and not (has_mask or reference.is_settled):
        return (
            "The reference holds zeros, which are not among its holes. If they are holes too, give "
            f"invalid={[*holes, 0]} (--reference-invalid {' '.join(map(str, holes))} 0). If they "
            "are ranges, give the holes as a mask instead (--reference-mask)."
        )
    if reference.has_validity:
        return ""
    return (
        "The reference holds zeros, and does not say whether they are holes. If they are, give "
        "ps.erp(..., valid=reference > 0), invalid=[0] (--reference-invalid 0) or its encoding. "
        f"If they are ranges, give {_ALL_REAL}."
    )


def _doubt_peak(glimpse: Glimpse, peak: float, reference: Declared) -> str:
    """Find a largest reference that looks like a marker of holes, such as 65535 or 1e10."""
    invalid, scale = reference.reading.get("invalid"), reference.reading.get("scale") or 1
    all_real = not glimpse.has_holes if invalid is None else not invalid
    if reference.is_settled or (reference.has_validity and all_real):
        return ""
    scales = {*_USUAL_SCALES, scale} - ({_SATURATING_SCALE} if reference.has_validity else set())
    is_marker = any(math.isclose(peak, 65535 * one, rel_tol=3e-7) for one in scales)
    if peak >= (1e6 if reference.units in (None, "m") else 1e9):
        nearest = glimpse.reference.astype(float).min(initial=peak, where=glimpse.reference > 0)
        is_marker = is_marker or peak >= min(1e4 * nearest, 1e10)
    if not (is_marker or (peak == _LARGEST_FLOAT16 and reference.units != "mm")):
        return ""
    stored = repr(peak).removesuffix(".0") if scale == 1 else f"{peak / scale:.12g}"
    listed = [*map(str, invalid or ()), stored]
    return (
        f"The reference holds {stored}, which looks like a marker of holes. If it is, leave it out "
        f"of ps.erp(..., valid=), or give invalid=[{', '.join(listed)}] (--reference-invalid "
        f"{' '.join(listed)}) or its encoding. If it is a range, give {_ALL_REAL}, and leave any "
        "zeros out with min_range (--min-range)."
    )


def _doubt_forward(glimpse: Glimpse, prediction: Declared) -> str:
    """Find a side that is ``range * cos(angle from one level direction)``, in any units."""
    p, r = glimpse.prediction, glimpse.reference
    has_range = glimpse.comparable & (p > 0)
    if np.count_nonzero(has_range) > 0.75 * len(p) and r.min() >= 0:
        return ""
    for heading in (0, 90, 180, 270):
        forward = np.cos(glimpse.lat) * np.cos(glimpse.lon - math.radians(heading))
        ahead, behind = forward > 0.1, forward < -0.1
        if min(ahead.sum(), behind.sum()) < 8:
            continue
        if (r[behind] < 0).all() and (r[ahead] >= 0).all() and np.ptp(r[behind]):
            return _FORWARD.format("reference")
        seen = ahead & has_range & (p < np.inf) & (r > 0)
        all_meant = prediction.has_validity and glimpse.comparable[behind].all()
        if seen.sum() >= 8 and has_range[behind].mean() < 0.05 and not all_meant:
            error = np.log(p[seen], dtype=float) - np.log(r[seen], dtype=float)
            if _spread(error - np.log(forward[seen])) < 0.7 * _spread(error):
                return f"{_FORWARD.format('prediction')} {_AS_RANGE}"
    return ""


def _spread(values: Floats) -> float:
    return float(abs(values - np.median(values)).mean())


def _doubt_units(glimpse: Glimpse, given: Scoring) -> str:
    """Find a side without units that falls where the other rises, or has another scale."""
    units, options = (given.prediction.units, given.reference.units), given.options
    if all(units) or units[0] in UNSCALED:
        return ""
    p, r = _compared(glimpse, options)
    if not len(p):
        return ""
    # References are seldom disparities, so a prediction with units needs stronger evidence.
    if _falls(p, r, -0.9 if units[0] else -0.5):
        return (
            "The prediction falls where its reference rises, as a disparity does. If it is one, "
            f"{_AS_DISPARITY}. If both are ranges, {_BOTH_UNITS}."
        )
    if options.align and not (options.script and options.script.floor):
        return ""
    factor = float(np.partition(p / r, len(p) // 2)[len(p) // 2])
    if factor <= 0 or 1 / _OTHER_UNITS <= factor <= _OTHER_UNITS:
        return ""
    return (
        f"The prediction is about {float(f'{factor:.1g}'):g} times its reference, as if in other "
        "units. If it is, scale one side (--prediction-scale, --reference-scale). If not, "
        f"{_BOTH_UNITS}."
    )


def _doubt_cap(glimpse: Glimpse, given: Scoring) -> str:
    """Find a reference without units that lies far beyond a cap, which would leave nothing."""
    options = given.options
    cap = min(options.max_range or np.inf, (options.clip_reference or (0, np.inf))[1])
    if cap == np.inf or given.reference.units or given.reference.is_settled:
        return ""
    ranges = glimpse.reference[glimpse.reference > 0]
    if not len(ranges) or ranges.min() <= 2 * cap or np.median(ranges) <= 10 * cap:
        return ""
    return (
        f"The whole reference lies beyond the cap of {cap:g}, as if in other units. If it is, "
        f"scale both sides (--prediction-scale, --reference-scale). If not, {_BOTH_UNITS}."
    )


def _compared(glimpse: Glimpse, options: RangeOptions) -> tuple[Floats, Floats]:
    """Return the values within the caps, or all if the caps leave none, as in other units."""
    p, r = glimpse.prediction, glimpse.reference
    kept = glimpse.comparable & np.isfinite(p) & (r > 0)
    if options.min_range or options.max_range:
        capped = kept & (r >= (options.min_range or 0)) & (r <= (options.max_range or np.inf))
        kept = capped if capped.any() else kept
    return p[kept].astype(float), r[kept].astype(float)


def _falls(p: Floats, r: Floats, limit: float) -> bool:
    """Tell whether the rank correlation is below a limit, and by far more than chance."""
    if len(p) * (p @ r) > p.sum() * r.sum():  # which spares a working model the sorting
        return False
    x, y = _centred_ranks(p), _centred_ranks(r)
    return bool(x @ y < min(limit, -5 / math.sqrt(len(p))) * math.sqrt((x @ x) * (y @ y)))


def _centred_ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return ranks - float(len(values))
