"""The notices of range: signs of holes, units or disparities that were not declared."""

import math
import re
from typing import Any

from ...core.metrics import Statistic, Sums
from ...core.notices import Notice
from ..panoramas.declaration import GRID_NOTICES, NoticeContext

# The scoring pass sums these from the values before alignment and clipping. Results omit them.
EVIDENCE = (
    Statistic("raw_zeros", "supported pixels whose reference is 0"),
    Statistic("raw_peak", "largest supported reference", merge="max"),
    Statistic("any_invalid", "whether some of the reference is marked invalid", merge="max"),
    Statistic("raw_moments", "count, and sums of p, r, p², r² and pr, over some rows"),
)
_USUAL_SCALES = (1, 1 / 256, 1 / 512, 1 / 1000, 1 / 4000)
_OTHER_UNITS = 30
"""No working model is off by such a factor, and centimetres for metres are by more."""
_INVERSE = re.compile(r"disp|inv|^1 ?/", re.IGNORECASE)
Evidence = dict[str, Any] | None


def _finds_zeros(sums: Sums, given: NoticeContext) -> Evidence:
    return {} if sums["raw_zeros"] and not given.reference.has_validity else None


def _finds_hole_value(sums: Sums, given: NoticeContext) -> Evidence:
    """Find a largest reference that looks like a marker of holes, such as 65535 or 1e10."""
    peak, reference = float(sums["raw_peak"]), given.reference
    if reference.encoding or (reference.has_validity and not sums["any_invalid"]):
        return None
    scales = [reference.scale] if reference.scale else _USUAL_SCALES
    if any(math.isclose(peak, 65535 * scale, rel_tol=1e-7) for scale in scales):
        return {"stored": 65535}
    huge = peak >= (1e6 if reference.units in (None, "m") else 1e9)
    unmatched = peak > 1e3 * math.sqrt(sums["raw_moments"][3] / max(sums["raw_moments"][0], 1))
    return {"stored": f"{peak / (reference.scale or 1):.9g}"} if huge and unmatched else None


def _finds_other_units(sums: Sums, given: NoticeContext) -> Evidence:
    sides, (_, predicted, true, *_) = (given.prediction, given.reference), sums["raw_moments"]
    if given.options.align or all(side.units and not side.converted for side in sides):
        return None
    if not (predicted > 0 and true > 0) or _finds_hole_value(sums, given):
        return None
    power = math.log10(predicted / true)
    return {"factor": 10.0 ** round(power)} if abs(power) > math.log10(_OTHER_UNITS) else None


def _finds_inverse(sums: Sums, given: NoticeContext) -> Evidence:
    """Find a prediction whose correlation with the reference is below -0.5."""
    count, p, r, pp, rr, pr = map(float, sums["raw_moments"])
    too_few = count < 1024 and not sums.get("align_scale", 0) < 0
    spreads = count * pp - p * p, count * rr - r * r
    varies = spreads[0] > 1e-9 * p * p and spreads[1] > 1e-9 * r * r
    if given.prediction.units == "disparity" or too_few or not varies:
        return None
    return {} if count * pr - p * r < -0.5 * math.sqrt(spreads[0] * spreads[1]) else None


def _finds_misspelt_disparity(sums: Sums, given: NoticeContext) -> Evidence:
    units = given.prediction.units or ""
    return {"units": units} if units != "disparity" and _INVERSE.search(units) else None


_IF_REAL = "If they are real, give a mask that is true everywhere (--reference-invalid none)."
_AS_DISPARITY = (
    "Declare units='disparity' (--prediction-units disparity), with align='inverse_affine'."
)
NO_CONFIDENCE = Notice(
    "A metric of confidence is asked for, and the prediction has no confidence.",
    "Give it, with ps.erp(..., confidence=), or leave the metric out.",
)
RANGE_NOTICES = (
    Notice(
        "The reference holds zeros, which count as valid since no validity is declared.",
        f"If they are holes, give valid= (--reference-invalid 0) or the encoding. {_IF_REAL}",
        _finds_zeros,
    ),
    Notice(
        "The reference holds the stored value {stored}, which counts as a range.",
        f"If that marks holes, give valid= (--reference-invalid {{stored}}) or the encoding. "
        f"{_IF_REAL}",
        _finds_hole_value,
    ),
    Notice(
        "The prediction is about {factor:g} times its reference, as if in other units.",
        "Scale it (--prediction-scale), or declare the units of both (--prediction-units, "
        "--reference-units).",
        _finds_other_units,
    ),
    Notice(
        "The prediction falls where its reference rises, as a disparity does.",
        _AS_DISPARITY,
        _finds_inverse,
    ),
    Notice(
        "The prediction's units are {units!r}, and it is scored as a range.",
        _AS_DISPARITY,
        _finds_misspelt_disparity,
    ),
    NO_CONFIDENCE,
    *GRID_NOTICES,
)
