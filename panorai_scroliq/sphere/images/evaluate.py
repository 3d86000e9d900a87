"""Image metrics of labelled panoramas."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...core.errors import InputError
from ...core.options import takes
from ...runs.results import OnError
from ..panoramas.dataset import PanoramaData
from ..panoramas.scoring import SetUp, require_same_units, score, validate_sides
from ..panoramas.sides import Side
from .declaration import (
    EVALUATOR,
    ImageOptions,
)
from .imitation import ScriptMeasure
from .measure import ImageMeasure


@takes(ImageOptions)
def image_metrics(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score image quality, weighting each pixel by its solid angle.

    ``ws_psnr = 10 log10(data_range² / ws_mse)`` in dB, infinite for identical images. ``ws_ssim``
    is the weighted mean of the SSIM map (11x11 Gaussian windows, σ 1.5, K 0.01 and 0.03) over the
    windows that are wholly comparable and inside the rows. Longitude wraps. Both average the
    channels.

    Parameters
    ----------
    prediction, reference
        Datasets or bare DataArrays, with or without a ``channel`` dimension.
    on_error, **options
        ``data_range`` is required: the span of possible values, such as 255. With ``luma``,
        RGB is compared in BT.601's Y. ``crop_border`` leaves out so many pixels at each edge. The
        metric ``ssim`` is scikit-image's, on request. See `range_metrics` for the rest.

    Returns
    -------
    xarray.Dataset
        As `range_metrics` gives it.

    Examples
    --------
    >>> reference = np.zeros((4, 8))
    >>> prediction = reference + 10 * (np.arange(4) == 0)[:, None]
    >>> result = ps.image_metrics(ps.erp(prediction), ps.erp(reference), data_range=255)
    >>> round(float(result.ws_psnr), 3)
    36.474
    """
    return score(*set_up(prediction, reference, ImageOptions.from_dict(options)), on_error)


def set_up(prediction: Any, reference: Any, options: ImageOptions) -> SetUp:
    """See `Panoramas.set_up`."""
    predicted, truth = image_sides(prediction, reference, options)
    if 2 * options.crop_border >= min(truth.grid.shape):
        raise InputError(f"crop_border leaves nothing of {truth.grid}. Give a smaller one.")
    if not options.script:
        return ImageMeasure(options, truth.grid), predicted, truth
    factors = options.factor(predicted.declared), options.factor(truth.declared)
    return ScriptMeasure(options, truth.grid, factors), predicted, truth


def image_sides(prediction: Any, reference: Any, options: ImageOptions) -> tuple[Side, Side]:
    """Validate both inputs, and put their channels in one order."""
    predicted, truth = validate_sides(EVALUATOR, prediction, reference, options)
    require_same_units(predicted, truth)
    truth = _as_rgb(truth) if options.luma else truth
    return _match_channels(predicted, truth), truth


def _as_rgb(side: Side) -> Side:
    """Order channels that are labelled as red, green and blue. Others are taken to be so."""
    if (count := side.dataset.sizes.get("channel", 1)) not in (1, 3):
        raise InputError(f"luma needs red, green and blue, not {count} channels. Select those.")
    letters = [str(label)[:1].lower() for label in side.dataset.indexes.get("channel", ())]
    if set(letters) != set("rgb"):
        return side
    return replace(side, dataset=side.dataset.isel(channel=[letters.index(c) for c in "rgb"]))


def _match_channels(prediction: Side, reference: Side) -> Side:
    """Put the prediction's channels in the reference's order, where both label them."""
    datasets = (prediction.dataset, reference.dataset)
    labelled = all("channel" in dataset.indexes for dataset in datasets)
    predicted, truth = (
        d.channel.values.tolist() if labelled else list(range(d.sizes.get("channel", 1)))
        for d in datasets
    )
    if predicted == truth:
        return prediction
    if len(predicted) != len(truth) or not len(predicted) == len(set(predicted) & set(truth)):
        raise InputError(
            f"The prediction has the channels {predicted} and the reference {truth}. "
            "Give both the same, with .sel(channel=...) or .isel(channel=...)."
        )
    return replace(prediction, dataset=prediction.dataset.sel(channel=truth))
