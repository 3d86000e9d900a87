"""What the report shows of images."""

from functools import partial
from typing import Any, cast

import numpy as np

from ...core.metrics import Scalar
from ...runs.run import Run
from ..panoramas.plots.cells import Painted
from ..panoramas.plots.gallery import Look, PanoramaViews, Scoring
from ..panoramas.tiles import Tile, as_floats
from .declaration import ImageOptions
from .evaluate import ImageMeasure, image_sides
from .kernels import luma


class ImageViews(PanoramaViews):
    """Images in colour if they have three channels or more, and else in grey."""

    def scoring(self, prediction: Any, reference: Any, options: Any) -> Scoring:
        """See `PanoramaViews.scoring`."""
        predicted, truth = image_sides(prediction, reference, options)
        return ImageMeasure(options, truth.grid), predicted, truth

    def look(self, run: Run, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        options = cast(ImageOptions, run.options)
        note = f"Values from 0 to {options.data_range:g} run from black to white."
        error = "absolute error of luma" if options.luma else "absolute error, mean of the channels"
        return Look(partial(_painted, options), error, note=note)


def _painted(options: ImageOptions, strip: Tile) -> Painted:
    span, sides = options.data_range, [as_floats(v) for v in (strip.prediction, strip.reference)]
    predicted, true = (luma(side, span) if options.luma else side.astype(float) for side in sides)
    shown = [0, 1, 2] if len(sides[0]) >= 3 else [0, 0, 0]
    return Painted(strip, np.abs(predicted - true).mean(axis=0), *(v[shown] / span for v in sides))
