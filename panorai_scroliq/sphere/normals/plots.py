"""Where predicted normals err."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...core.metrics import Scalar
from ...core.options import takes
from ...core.protocol import EvaluationProtocol
from ...runs.run import Run
from ..panoramas.dataset import PanoramaData
from ..panoramas.plots import maps
from ..panoramas.plots.cells import CELLS, Cells, Painted
from ..panoramas.plots.gallery import Look, PanoramaViews
from ..panoramas.tiles import Tile
from .declaration import EVALUATOR, NormalOptions
from .evaluate import angles_in


def _painted(strip: Tile) -> Painted:
    sides = strip.prediction, strip.reference
    colours = (0.5 + 0.5 * side / np.linalg.norm(side, axis=0) for side in sides)
    return Painted(strip, angles_in(strip), *colours)


class NormalViews(PanoramaViews):
    """Directions as colours."""

    def look(self, run: Run, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        return Look(_painted, "angle (degrees)", note="Red, green and blue are x, y and z.")


@takes(NormalOptions)
def angle_map(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    sample: Any = None,
    protocol: EvaluationProtocol | str | None = None,
    projection: maps.Projection = "erp",
    vmax: float = 45,
    bare: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Map the angle between two panoramas of normals, as `normal_metrics` scores it.

    Parameters
    ----------
    prediction, reference, **options
        What `normal_metrics` takes.
    sample, protocol, projection, vmax, bare, ax
        As in `error_map`. ``vmax`` is in degrees.

    Examples
    --------
    >>> up, tilted = (np.tile(v, (4, 8, 1)) for v in ([0.0, 1, 0], [0.0, 9, 3]))
    >>> sides = (ps.erp(v, dims=("lat", "lon", "channel")) for v in (tilted, up))
    >>> round(float(ps.plot.angle_map(*sides).images[0].get_array().max()), 3)
    18.435
    """
    sides = maps.one_sample(prediction, reference, sample)
    measure, predicted, truth = maps.set_up_map(EVALUATOR, sides, protocol, options)
    cells = Cells(measure.options, truth.grid, measure, _painted)
    layers = (result := maps.measured_alone(cells, predicted, truth))[CELLS.name].values
    canvas = maps.Canvas.of(ax, truth.grid, projection, bare)
    canvas.draw_errors(layers, "angle (degrees)", vmax)
    figure = maps.metric_text(result, "mean_angle_deg")
    return canvas.finish(result, figure, maps.legend_keys(maps.STATES, layers))
