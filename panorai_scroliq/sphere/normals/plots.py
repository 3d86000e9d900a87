"""Where predicted normals err."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...core.metrics import Scalar, ratio
from ...core.options import number, takes
from ...report.plots import style
from ...runs.run import Run
from ..panoramas.dataset import PanoramaData
from ..panoramas.plots import maps
from ..panoramas.plots.cells import CELLS, COMPARABLE, Cells, Painted
from ..panoramas.plots.gallery import Look, PanoramaViews, Scoring
from ..panoramas.tiles import Tile
from .declaration import NormalOptions
from .evaluate import NormalMeasure, angles_in, normal_sides


def _painted(strip: Tile) -> Painted:
    sides = strip.prediction.astype(float), strip.reference.astype(float)
    colours = (0.5 + 0.5 * side / np.linalg.norm(side, axis=0) for side in sides)
    return Painted(strip, angles_in(strip), *colours)


class NormalViews(PanoramaViews):
    """Directions as colours."""

    def scoring(self, prediction: Any, reference: Any, options: Any) -> Scoring:
        """See `PanoramaViews.scoring`."""
        predicted, truth = normal_sides(prediction, reference, options)
        return NormalMeasure(options, truth.grid), predicted, truth

    def look(self, run: Run, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        return Look(_painted, "angle (degrees)", note="Red, green and blue are x, y and z.")


@takes(NormalOptions)
def angle_map(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    sample: Any = None,
    projection: maps.Projection = "erp",
    vmax: float = 45,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Map the angle between two panoramas of normals, as `normal_metrics` scores it.

    Parameters
    ----------
    prediction, reference, **options
        What `normal_metrics` takes.
    sample, projection, vmax, ax
        As in `error_map`. ``vmax`` is in degrees.

    Examples
    --------
    >>> up, tilted = (np.tile(v, (4, 8, 1)) for v in ([0.0, 1, 0], [0.0, 9, 3]))
    >>> sides = (ps.erp(v, dims=("lat", "lon", "channel")) for v in (tilted, up))
    >>> round(float(ps.plot.angle_map(*sides).images[0].get_array().max()), 3)
    18.435
    """
    maps.check_projection(projection)
    vmax = number("vmax", vmax, 0, above=True)
    chosen = maps.whole_sphere(NormalOptions.from_dict(options))
    predicted, truth = normal_sides(*maps.one_sample(prediction, reference, sample), chosen)
    measure = Cells(chosen, grid := truth.grid, NormalMeasure(chosen, grid), _painted)
    result = maps.measured_alone(measure, predicted, truth)
    state = maps.main_state(layers := result[CELLS.name].values)
    angles = ratio(layers[-1], layers[COMPARABLE] * (state == COMPARABLE))
    ax = style.axes(ax, maps.MAP_SIZE)
    image = maps.draw(ax, angles, grid, projection, cmap=maps.ERRORS, vmin=0, vmax=vmax)
    maps.draw_codes(ax, state, maps.STATES, grid, projection)
    beside = ax.inset_axes((1.02, 0, 0.025, 1))
    ax.figure.colorbar(image, cax=beside, extend="max", label="angle (degrees)")
    maps.frame(
        ax, grid, projection, maps.map_title(result, maps.metric_text(result, "mean_angle_deg"))
    )
    style.legend(ax, maps.legend_keys(maps.STATES, layers), columns=3)
    return ax
