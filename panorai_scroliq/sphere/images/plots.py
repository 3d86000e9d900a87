"""What galleries and reports show of images."""

from functools import partial
from typing import cast

import numpy as np

from ...core.metrics import Scalar
from ...runs.run import Run
from ..panoramas.plots.cells import Painted
from ..panoramas.plots.gallery import Look, PanoramaViews
from ..panoramas.tiles import Tile
from .declaration import ImageOptions


class ImageViews(PanoramaViews):
    """Images in colour if they have three channels or more, and else in grey."""

    def look(self, run: Run, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        options = cast(ImageOptions, run.options)
        note = f"Values from 0 to {options.data_range:g} run from black to white."
        error = "absolute error of luma" if options.luma else "absolute error, mean of the channels"
        return Look(partial(_painted, options.data_range), error, note=note)


def _painted(span: float, strip: Tile) -> Painted:
    predicted, true = sides = strip.prediction, strip.reference
    shown = [0, 1, 2] if len(sides[0]) >= 3 else [0, 0, 0]
    return Painted(strip, np.abs(predicted - true).mean(axis=0), *(v[shown] / span for v in sides))
