"""What the report shows of images."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...core.metrics import Scalar
from ...report.gallery import Look, PanoramaViews, Scoring
from ...report.plots.cells import Painted
from ..panoramas.tiles import Tile
from .evaluate import ImageMeasure, image_sides


class ImageViews(PanoramaViews):
    """Images in colour if they have three channels or more, and else in grey."""

    def scoring(self, prediction: Any, reference: Any, options: Any) -> Scoring:
        """See `PanoramaViews.scoring`."""
        predicted, truth = image_sides(prediction, reference, options)
        return ImageMeasure(options, truth.grid), predicted, truth

    def look(self, run: xr.Dataset, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        span = run.attrs["data_range"]
        note = f"Values from 0 to {span:g} run from black to white."
        return Look(partial(_painted, span), "absolute error, mean of the channels", note=note)


def _painted(span: float, strip: Tile) -> Painted:
    predicted, true = strip.prediction.astype(float), strip.reference.astype(float)
    shown = [0, 1, 2] if len(true) >= 3 else [0, 0, 0]
    error = np.abs(predicted - true).mean(axis=0)
    return Painted(strip, error, predicted[shown] / span, true[shown] / span)
