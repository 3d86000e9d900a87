"""The options, statistics and metrics of image quality."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.metrics import Metric, Share, Statistic, Sums, quotient
from ...core.options import digits, flag, number
from ...runs.evaluator import Evaluator
from .. import images
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    READING_FIELDS,
    SUPPORTED_AREA,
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

    def own_steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        what = "the luma (BT.601)" if self.luma else "all channels"
        yield f"compare {what} with a data range of {digits(self.data_range)}"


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

    ws = "WS-" if options.weighting == "solid_angle" else ""
    return [
        Metric(
            "ws_psnr", "10 log10(data_range² / ws_mse)", "dB", "higher", psnr, heading=f"{ws}PSNR"
        ),
        Metric(
            "ws_ssim",
            "mean SSIM of 11x11 Gaussian windows (σ 1.5)",
            "",
            "higher",
            _ssim,
            worst=-1.0,
            share=Share("window_area", None),
            heading=f"{ws}SSIM",
        ),
        Metric("ws_mse", "mean (p - r)²", "", "lower", _mse, heading=f"{ws}MSE"),
        COVERAGE,
        Metric(
            "ssim",
            _PLAIN,
            "",
            "higher",
            _plain_ssim,
            default=False,
            worst=-1.0,
            share=Share("plain_windows", None),
            heading="SSIM (7×7)",
        ),
    ]


EVALUATOR = Evaluator(
    "image",
    ImageOptions,
    _declare,
    (*ERROR_STATISTICS, *SSIM_STATISTICS, *PLAIN_STATISTICS),
    function=lambda: images.image_metrics,
    subject="images, by PSNR and SSIM",
    example="--data-range 255",
    inputs=Panoramas(
        set_up=lambda: images.set_up,
        meaning=lambda: images.Image,
        doubt=lambda: images.doubt,
        own_dims=("channel",),
        reading_fields=("scale", "units", "dataset", *READING_FIELDS),
    ),
    flags=("dataset",),
    limitations=(
        COMPARABLE_ONLY,
        "PSNR and SSIM compare pixels, and do not judge how an image looks.",
    ),
    views=lambda: images.ImageViews,
)
