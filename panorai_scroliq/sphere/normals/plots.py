"""Where predicted normals err."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...core.metrics import Statistic, Sums, ratio
from ...core.options import number, takes
from ...report.plots import cells, maps, style
from ...report.plots.cells import CELLS, COMPARABLE, CellSums
from ..panoramas.dataset import PanoramaData
from ..panoramas.tiles import Sample, Tile
from .declaration import NormalOptions
from .evaluate import NormalMeasure, angles_in, normal_sides


class AngleCells(NormalMeasure):
    """Each cell's weight by state, and its weighted sum of angles."""

    def statistics(self) -> Sequence[Statistic]:
        """Add the cells."""
        return (*super().statistics(), CELLS)

    def coords(self) -> dict[str, Any]:
        """Number the cells."""
        return super().coords() | cells.cell_coords(self.grid, COMPARABLE + 2)

    def plan(self, sample: Sample) -> Any:
        """Score the sample, and then read it again for its cells."""
        return sample.gather(self._of_tile, cells.with_cells, super().plan(sample))

    def _of_tile(self, tile: Tile, scored: Sums) -> CellSums:
        return cells.joined_cells(map(self._of_strip, tile.strips()))

    def _of_strip(self, strip: Tile) -> CellSums:
        states = cells.pixel_states(strip)
        angles = angles_in(strip)
        layers = [*states, np.where(states[COMPARABLE], angles, 0)]
        return cells.cell_sums(self, strip.top, strip.left, layers)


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
    result = maps.measured_alone(AngleCells(chosen, grid := truth.grid), predicted, truth)
    state = maps.main_state(layers := result[CELLS.name].values)
    angles = ratio(layers[-1], layers[COMPARABLE] * (state == COMPARABLE))
    ax = style.axes(ax, maps.MAP_SIZE)
    image = maps.draw(ax, angles, grid, projection, cmap="YlOrBr", vmin=0, vmax=vmax)
    maps.draw_codes(ax, state, maps.STATES, grid, projection)
    beside = ax.inset_axes((1.02, 0, 0.025, 1))
    ax.figure.colorbar(image, cax=beside, extend="max", label="angle (degrees)")
    maps.frame(
        ax, grid, projection, maps.map_title(result, maps.metric_text(result, "mean_angle_deg"))
    )
    style.legend(ax, maps.legend_keys(maps.STATES, layers), columns=3)
    return ax
