"""What each evaluator's figures do not show."""

from collections.abc import Iterator

import xarray as xr

from ..evidence.result_tables import summary_table
from ..scroll.report import FIT_INPUT_CHECK, LIMITATIONS
from .style import percent

OF_ALL = (
    "This page shows what was measured. It does not show that the reference was truly held out, "
    "and the names of models and checkpoints are declarations."
)
OF_A_COMPARISON = (
    "An interval covers the choice of test samples alone, not another training run or another kind "
    "of scene. Of many intervals, some exclude zero by chance."
)
_LEAST_DROP = 0.1
_COMPARABLE = (
    "Figures are of the pixels that both sides mark valid, so read each beside its coverage."
)
_PAIRS = "Sheet pairs are sparse evidence of sheet identity, not proof."
_OF_EVALUATOR = {
    "range": [_COMPARABLE],
    "region": [_COMPARABLE, "Two empty regions count as a perfect overlap."],
    "class": [_COMPARABLE, "A class that occurs on neither side stays out of miou."],
    "image": [_COMPARABLE, "PSNR and SSIM compare pixels, and do not judge how an image looks."],
    "feature": ["Features are matched by position alone, so this says nothing of descriptors."],
    "pose": ["Translations are compared by direction, so this says nothing of their length."],
    "points": [LIMITATIONS, FIT_INPUT_CHECK],
    "surface": [
        LIMITATIONS,
        "Nearly any point is near some winding. Read the rate beside the displaced control's: a "
        f"drop under about {_LEAST_DROP} means that the fit is not told from chance.",
    ],
    "sheets": [_PAIRS],
}


def doubts(run: xr.Dataset, summary: xr.Dataset) -> Iterator[str]:
    """Give what in a run's own evidence speaks against taking its figures as they stand."""
    if summary["evaluated"] < summary["expected"]:
        yield f"Incomplete: {summary_table(summary).notes[0]}"
    if "control_drop" in summary and (drop := float(summary["control_drop"])) < _LEAST_DROP:
        yield f"The control's drop is {drop:.3f}: this tolerance cannot tell the fit from chance."
    if "exact_pair_rate" in summary and (exact := float(summary["exact_pair_rate"])) < 1:
        yield f"Only {percent(exact)} of the sheet pairs are exact, however small the residuals."
    least = run.attrs.get("min_distance", 0)
    if "separation_voxels" in run and (near := int((run["separation_voxels"] < least).sum())):
        yield f"{near:,} target(s) lie nearer than {least:g} voxels to the inputs of the fit."


def limitations(run: xr.Dataset) -> Iterator[str]:
    """Give the sentences that apply to a run, under its options."""
    attrs = run.attrs
    yield from _OF_EVALUATOR.get(attrs["evaluator"], ())
    if attrs["evaluator"] == "points" and attrs.get("correspondence") == "nearest_surface":
        yield (
            "These are nearest points of a surface, without the displaced control, so the rate "
            "may be chance. The command scroll score judges the surface itself."
        )
    if attrs.get("sheets"):
        yield _PAIRS
    if attrs.get("align"):
        yield "Each prediction was aligned to its reference, so its own scale was not tested."
    if attrs.get("weighting") == "pixel":
        yield "Pixel weighting counts the poles for far more than their share of the sphere."
    if attrs.get("max_abs_lat") is not None:
        yield f"Nothing beyond {attrs['max_abs_lat']:g}° of latitude was scored."
    if attrs.get("resize") or attrs.get("resize_reference"):
        yield "Resampling was allowed, and the figures depend on its method and its size."
