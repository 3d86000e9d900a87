"""Image metrics of labelled panoramas."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...core.errors import InputError
from ...core.options import takes
from ...core.outcome import OnError
from ..engine import checked_sides, require_same_units, score
from ..sides import Side
from .declaration import ImageOptions
from .measure import ImageMeasure


@takes(ImageOptions)
def image_metrics(
    prediction: xr.Dataset | xr.DataArray,
    reference: xr.Dataset | xr.DataArray,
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
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        ``data_range`` is required: the span of possible values, such as 255. See `range_metrics`
        for the options of all panoramas.

    Returns
    -------
    xarray.Dataset
        The metrics, their statistics, ``status`` and ``reason``, over ``sample`` and any other
        dimension. It is lazy if an input is.

    Examples
    --------
    >>> reference = np.zeros((4, 8))
    >>> prediction = reference + 10 * (np.arange(4) == 0)[:, None]
    >>> result = ps.image_metrics(ps.erp(prediction), ps.erp(reference), data_range=255)
    >>> round(float(result.ws_psnr), 3)
    36.474
    """
    chosen = ImageOptions.from_dict(options)
    ours, theirs = checked_sides(ImageMeasure, prediction, reference, chosen)
    require_same_units(ours, theirs)
    return score(ImageMeasure(chosen, theirs.grid), _same_channels(ours, theirs), theirs, on_error)


def _same_channels(prediction: Side, reference: Side) -> Side:
    """Put the prediction's channels in the reference's order, where both label them."""
    datasets = (prediction.dataset, reference.dataset)
    labelled = all("channel" in dataset.indexes for dataset in datasets)
    ours, theirs = (
        d.channel.values.tolist() if labelled else list(range(d.sizes.get("channel", 1)))
        for d in datasets
    )
    if ours == theirs:
        return prediction
    if len(ours) != len(theirs) or not len(ours) == len(set(ours) & set(theirs)):
        raise InputError(
            f"The prediction has the channels {ours} and the reference {theirs}. "
            "Give both the same, with .sel(channel=...) or .isel(channel=...)."
        )
    return replace(prediction, dataset=prediction.dataset.sel(channel=theirs))
