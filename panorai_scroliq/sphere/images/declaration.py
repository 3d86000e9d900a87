"""The options, statistics and metrics of image quality."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...core.metrics import Metric, Statistic, Sums, quotient
from ...core.notices import Notice
from ...core.options import flag, number
from ...runs.evaluator import SIDES, Evaluator
from .. import images
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    GRID_NOTICES,
    READING_FIELDS,
    SUPPORTED_AREA,
    NoticeContext,
    PanoramaOptions,
    Panoramas,
)


@dataclass(frozen=True, kw_only=True)
class ImageOptions(PanoramaOptions):
    """The scale of the values."""

    always_written = ("data_range",)

    data_range: float
    """The span of possible values: 255 for 8-bit images, 1 for images in [0, 1]."""
    luma: bool = False
    """Compare the Y channel of BT.601, as papers on super-resolution do."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("data_range", number, 0, 1e30, above=True)
        self._check("luma", flag)


# In the order in which the kernels write them. An area is in steradians, or in pixels.
ERROR_STATISTICS = (
    SUPPORTED_AREA,
    COMPARABLE_AREA,
    Statistic("squared_error", "weighted sum of (p - r)², as a mean of the channels"),
)
SSIM_STATISTICS = (
    Statistic("window_area", "area of the centres of wholly comparable windows"),
    Statistic("similarity", "weighted sum of the SSIM map, as a mean of the channels"),
)


PLAIN_STATISTICS = (
    Statistic("plain_windows", "number of wholly comparable 7x7 windows"),
    Statistic("plain_similarity", "sum of their SSIM, as a mean of the channels"),
)
_PLAIN = "unweighted mean SSIM of 7x7 windows, as scikit-image gives it"
_mse, _ssim = quotient("squared_error", "comparable_area"), quotient("similarity", "window_area")
_plain_ssim = quotient("plain_similarity", "plain_windows")


def _declare(options: ImageOptions) -> list[Metric]:
    def psnr(sums: Sums) -> Any:
        with np.errstate(divide="ignore"):
            return 20 * np.log10(options.data_range) - 10 * np.log10(_mse(sums))

    return [
        Metric("ws_psnr", "10 log10(data_range² / ws_mse)", "dB", "higher", psnr),
        Metric(
            "ws_ssim",
            "mean SSIM of 11x11 Gaussian windows (σ 1.5)",
            "",
            "higher",
            _ssim,
            worst=-1.0,
        ),
        Metric("ws_mse", "mean (p - r)²", "", "lower", _mse),
        COVERAGE,
        Metric("ssim", _PLAIN, "", "higher", _plain_ssim, default=False, worst=-1.0),
    ]


EXTREMES = Statistic(
    "extremes", "each side's largest value, and negated least, in some rows", merge="max"
)


def _finds_other_scale(side: int, sums: Sums, given: NoticeContext) -> dict[str, Any] | None:
    """Find a side whose values fill a hundredth of the declared range, or lie far outside it."""
    span, limit = sums["extremes"][side].sum(), given.options.data_range
    is_bytes = (given.prediction, given.reference)[side].dtype == "uint8" and limit <= 255
    may_be_dark = is_bytes or not sums["extremes"][1].any()
    too_narrow = 0 < span < limit / 100 and not may_be_dark
    if not too_narrow and span < 4 * limit:
        return None
    nearest = min((1, 255, 65535), key=lambda usual: abs(np.log(span / usual)))
    return {"side": SIDES[side], "span": nearest, "limit": limit}


def _finds_negatives(sums: Sums, given: NoticeContext) -> dict[str, Any] | None:
    below = sums["extremes"][:, 1] / given.options.data_range
    return {"side": SIDES[below.argmax()]} if below.max() > 0.4 and not below.min() else None


_OTHER_SCALE = (
    "The {side}'s values look as if they ran to {span}, and data_range is {limit:g}.",
    "Give both sides one scale (--prediction-scale, --reference-scale), and that as data_range "
    "(--data-range).",
)
IMAGE_NOTICES = (
    *(Notice(*_OTHER_SCALE, partial(_finds_other_scale, side)) for side in range(2)),
    Notice(
        "Only the {side} has values far below 0, as if it ran from -1.",
        "Give both sides one scale.",
        _finds_negatives,
    ),
    *GRID_NOTICES,
)

EVALUATOR = Evaluator(
    "image",
    ImageOptions,
    _declare,
    (*ERROR_STATISTICS, *SSIM_STATISTICS, *PLAIN_STATISTICS, EXTREMES),
    function=lambda: images.image_metrics,
    subject="images, by PSNR and SSIM",
    example="--data-range 255",
    inputs=Panoramas(
        meaning=lambda: images.Image,
        own_dims=("channel",),
        reading_fields=("scale", "units", "dataset", *READING_FIELDS),
    ),
    flags=("dataset",),
    notices=IMAGE_NOTICES,
    limitations=(
        COMPARABLE_ONLY,
        "PSNR and SSIM compare pixels, and do not judge how an image looks.",
    ),
    views=lambda: images.ImageViews,
)
