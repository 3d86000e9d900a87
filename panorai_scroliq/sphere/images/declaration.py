"""The options, statistics and metrics of image quality."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Metric, Share, Statistic, Sums, quotient
from ...core.options import HIDDEN, Choices, choice, digits, flag, integer, number, text
from ...runs.evaluator import Evaluator
from .. import images
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    READING_FIELDS,
    SUPPORTED_AREA,
    Declared,
    PanoramaOptions,
    Panoramas,
)


@dataclass(frozen=True, kw_only=True)
class Script(Choices):
    """The rules of a paper's script. No window of its SSIM wraps around the seam."""

    always_written = ("paper",)
    _noun = "rule of a script"

    paper: str
    """The name of the preset."""
    clamp: Literal["all", "psnr"] | None = None
    """For which metrics both sides are clamped to the data range."""
    by_channel: bool = False
    """Each PSNR is the mean of the channels' values in dB."""
    zero_padding: bool = False
    """Each pixel has a window, which is 0 beyond the edges."""
    sample_variance: bool = False
    """A window's variances are multiplied by 121 / 120."""
    window_sum: float = 1.0
    """The sum of a window that was rounded to float32, which moves SSIM's fifth decimal."""
    stretched_weights: bool = False
    """The rows that a crop and the windows leave are weighted as if they were a whole sphere."""

    def __post_init__(self) -> None:
        text("paper", self.paper)
        choice("clamp", self.clamp, (None, "all", "psnr"))
        self._check("window_sum", number, 0.5, 2)
        for rule in ("by_channel", "zero_padding", "sample_variance", "stretched_weights"):
            self._check(rule, flag)

    def steps(self) -> Iterator[str]:
        """See `Options.steps`."""
        if self.by_channel:
            yield "average each PSNR over the channels in dB"
        edges = "padded with zeros" if self.zero_padding else "inside the image"
        variances = " with sample variances" * self.sample_variance
        rounded = " float32" * (self.window_sum != 1)
        yield f"take SSIM in 11 × 11{rounded} Gaussian windows {edges}{variances}"
        if self.stretched_weights:
            yield "take the rows of each map for a whole sphere"
        yield "leave all but the WS- metrics unweighted"


@dataclass(frozen=True, kw_only=True)
class ImageOptions(PanoramaOptions):
    """The scale of the values."""

    always_written = ("data_range",)

    data_range: float
    """The span of possible values: 255 for 8-bit images, 1 for images in [0, 1]."""
    luma: bool = False
    """Compare the Y channel of BT.601, as papers on super-resolution do."""
    crop_border: int = 0
    """Leave out this many pixels at each edge, as some of them do."""
    script: Script | None = field(default=None, metadata=HIDDEN)
    """The rules of a paper's script."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("data_range", number, 0, 1e30, above=True)
        self._check("luma", flag)
        self._check("crop_border", integer, 0)
        if self.script is not None and not isinstance(self.script, Script):
            self._set(script=Script.from_dict(self.script))
        if self.script and self.lat_bins is not None:
            raise InputError(
                f"The script of {self.script.paper} has means of the whole image. Leave lat_bins "
                "(--by lat_bin) or the preset out."
            )

    def factor(self, side: Declared) -> float:
        """Return what a side is multiplied by: scripts take 8 and 16 bits at their full range."""
        peak = {"uint8": 255, "uint16": 65535}.get(side.dtype)
        return self.data_range / peak if self.script and peak else 1.0

    def own_steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        if self.crop_border:
            yield f"leave out a border of {self.crop_border} pixels"
        if self.script:
            yield "scale 8-bit and 16-bit images to the data range"
            if clamp := self.script.clamp:
                yield f"clamp both sides to it{' for PSNR alone' * (clamp == 'psnr')}"
        what = "the luma (BT.601)" if self.luma else "all channels"
        yield f"compare {what} with a data range of {digits(self.data_range)}"
        yield from self.script.steps() if self.script else ()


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
    Statistic("plain_windows", "number of wholly comparable windows of ssim"),
    Statistic("plain_similarity", "sum of their SSIM, as a mean of the channels"),
)
SCRIPT_STATISTICS = (
    *ERROR_STATISTICS,
    *SSIM_STATISTICS,
    *PLAIN_STATISTICS,
    Statistic("plain_squared_error", "a script's unweighted mean (p - r)², times comparable_area"),
)
_PLAIN = "unweighted mean SSIM of 7x7 windows, as scikit-image gives it"
_mse, _ssim = quotient("squared_error", "comparable_area"), quotient("similarity", "window_area")
_plain_ssim = quotient("plain_similarity", "plain_windows")


def _declare(options: ImageOptions) -> list[Metric]:
    def psnr(sums: Sums, mse: Any = _mse) -> Any:
        with np.errstate(divide="ignore"):
            return 20 * np.log10(options.data_range) - 10 * np.log10(mse(sums))

    ws = "WS-" if options.weighting == "solid_angle" else ""
    *usual, ssim = [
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
    if not options.script:
        return [*usual, ssim]
    plain = partial(psnr, mse=quotient("plain_squared_error", "comparable_area"))
    return [
        Metric("psnr", "the script's unweighted PSNR", "dB", "higher", plain, heading="PSNR"),
        replace(ssim, definition="the script's unweighted SSIM", heading="SSIM", default=True),
        *usual,
    ]


EVALUATOR = Evaluator(
    "image",
    ImageOptions,
    _declare,
    SCRIPT_STATISTICS,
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
    papers=__package__,
    limitations=(
        COMPARABLE_ONLY,
        "PSNR and SSIM compare pixels, and do not judge how an image looks.",
    ),
    views=lambda: images.ImageViews,
)
