"""Maps of one panorama's regions and boundaries."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import maximum_filter

from ...core.metrics import Scalar, Statistic, Sums
from ...core.options import takes
from ...core.protocol import EvaluationProtocol
from ...report.plots import style
from ...runs.run import Run
from ..geometry.boundaries import boundary, unpack
from ..geometry.grid import Grid
from ..panoramas.dataset import PanoramaData
from ..panoramas.plots import cells, maps
from ..panoramas.plots.cells import CELLS, COMPARABLE, CellSums, Painted
from ..panoramas.plots.gallery import Look, PanoramaViews
from ..panoramas.plots.maps import STATES, Keys, Projection
from ..panoramas.tiles import STRIP_PIXELS, RowWindow, Sample, Tile
from .declaration import EVALUATOR, RegionOptions
from .measure import RegionMeasure

BOUNDARIES = Statistic("boundaries", "weight of each side's boundary", ("side", *CELLS.dims[1:]))


BOTH, PREDICTION_ONLY, REFERENCE_ONLY = range(4, 7)


class RegionCells(RegionMeasure):
    """Each cell's weight by state, in each region, and on each boundary."""

    def statistics(self) -> Sequence[Statistic]:
        """Add the cells."""
        return (*super().statistics(), CELLS, BOUNDARIES)

    def coords(self) -> dict[str, Any]:
        """Number the cells."""
        return cells.cell_coords(self.grid, REFERENCE_ONLY + 1) | {
            "side": ["prediction", "reference"]
        }

    def plan(self, sample: Sample) -> Any:
        """Score the sample, keeping its boundaries, and then read it again for the areas."""
        return sample.gather(self._cells, cells.with_cells, super().plan(sample))

    def _cells(self, tile: Tile, scored: Sums) -> CellSums:
        return cells.joined_cells(map(self._of_strip, tile.strips()))

    def _of_strip(self, strip: Tile) -> CellSums:
        states = cells.pixel_states(strip)
        of_prediction, of_reference = (
            states[COMPARABLE] & side for side in (strip.prediction, strip.reference)
        )
        layers = [
            *states,
            of_prediction & of_reference,
            of_prediction & ~of_reference,
            of_reference & ~of_prediction,
        ]
        return cells.cell_sums(self, strip.top, strip.left, layers)

    def _sums(self, window: RowWindow) -> Sums:
        _, comparable, *regions = window.planes[:4]
        width, step = self.grid.width, STRIP_PIXELS // self.grid.width + 1
        edges = [boundary(region, comparable, width, self.grid.wraps) for region in regions]
        patches = []
        for top in range(window.rows.start, window.rows.stop, step):
            rows = slice(top - window.top, min(top + step, window.rows.stop) - window.top)
            patches.append(
                cells.cell_sums(self, top, 0, [unpack(side[rows], width) for side in edges])
            )
        sums = RegionMeasure(self.options, self.grid)._sums(window)
        return {**sums, BOUNDARIES.name: cells.joined_cells(patches)}

    def merge(self, parts: list[Sums], *_: Any) -> Sums:
        """Add up the statistics of windows, and join their boundaries."""
        name = BOUNDARIES.name
        sums = super().merge([{k: v for k, v in part.items() if k != name} for part in parts])
        return {**sums, name: cells.joined_cells(part[name] for part in parts)[2]}


_NEITHER = {COMPARABLE: ("#ffffff", "in neither")}


_AREA_KEYS: Keys = {
    BOTH: ("#f0dc6e", "in both"),
    PREDICTION_ONLY: (style.VERMILION, "only predicted"),
    REFERENCE_ONLY: (style.BLACK, "only in the reference"),
}


_BOUNDARY_KEYS: Keys = {
    BOTH: ("#e6c229", "both boundaries"),
    PREDICTION_ONLY: (style.VERMILION, "predicted boundary"),
    REFERENCE_ONLY: (style.BLACK, "reference boundary"),
}


_CELLS_PER_LINE = 400


@takes(RegionOptions)
def region_map(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    sample: Any = None,
    protocol: EvaluationProtocol | str | None = None,
    projection: Projection = "erp",
    bare: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Lay a predicted region over its reference, as `region_metrics` scores them.

    The picture has at most 1024 x 512 cells, each in the colour of the largest part of it.

    Parameters
    ----------
    prediction, reference, **options
        What `region_metrics` takes.
    sample, protocol, projection, bare, ax
        As in `error_map`.

    Examples
    --------
    >>> west = np.tile(np.arange(8) < 4, (4, 1))
    >>> ps.plot.region_map(ps.erp(np.roll(west, 1, axis=1)), ps.erp(west)).get_title("left")
    'iou 0.6, coverage 100.0%'
    """
    result, grid = _regions(prediction, reference, sample, protocol, options)
    layers = result[CELLS.name].values
    state, areas = maps.main_state(layers), layers[BOTH:]
    part = COMPARABLE + np.argmax([layers[COMPARABLE] - areas.sum(0), *areas], axis=0)

    canvas, codes = (
        maps.Canvas.of(ax, grid, projection, bare),
        np.where(state == COMPARABLE, part, state),
    )
    canvas.draw_codes(codes, {**STATES, **_NEITHER, **_AREA_KEYS})
    keys = _in_two_rows(maps.legend_keys(_AREA_KEYS, layers), maps.legend_keys(STATES, layers))
    return canvas.finish(result, maps.metric_text(result, "iou"), keys)


@takes(RegionOptions)
def boundary_map(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    sample: Any = None,
    protocol: EvaluationProtocol | str | None = None,
    projection: Projection = "erp",
    bare: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Lay the boundary of a predicted region over its reference's, as `region_metrics` finds them.

    Any boundary pixel colours its cell, and lines are thickened, so that none vanishes.

    Parameters
    ----------
    prediction, reference, **options
        What `region_metrics` takes.
    sample, protocol, projection, bare, ax
        As in `error_map`.

    Examples
    --------
    >>> west = ps.erp(np.tile(np.arange(8) < 4, (4, 1)))
    >>> ps.plot.boundary_map(west, west).get_title("left")
    'boundary_f1 1 within 1°, coverage 100.0%'
    """
    result, grid = _regions(prediction, reference, sample, protocol, options)
    layers, edges = result[CELLS.name].values, result[BOUNDARIES.name].values > 0
    thickness = edges.shape[-1] // _CELLS_PER_LINE + 1
    of_prediction, of_reference = maximum_filter(edges, thickness, axes=(1, 2))
    codes = np.select(
        [of_prediction & of_reference, of_prediction, of_reference],
        list(_BOUNDARY_KEYS),
        maps.main_state(layers),
    )

    canvas = maps.Canvas.of(ax, grid, projection, bare)
    canvas.draw_codes(codes, {**STATES, **_NEITHER, **_BOUNDARY_KEYS})
    figure = f"{maps.metric_text(result, 'boundary_f1')} within {result.boundary_tolerance_deg:g}°"
    keys = _in_two_rows(maps.legend_keys(_BOUNDARY_KEYS), maps.legend_keys(STATES, layers))
    return canvas.finish(result, figure, keys)


def _regions(
    prediction: Any, reference: Any, sample: Any, protocol: Any, options: Mapping[str, Any]
) -> tuple[xr.Dataset, Grid]:
    sides = maps.one_sample(prediction, reference, sample)
    measure, predicted, truth = maps.set_up_map(EVALUATOR, sides, protocol, options)
    return maps.measured_alone(
        RegionCells(measure.options, truth.grid), predicted, truth
    ), truth.grid


def _in_two_rows(upper: list[style.Entry], lower: list[style.Entry]) -> list[style.Entry]:
    return [entry for column in zip(upper, lower, strict=True) for entry in column]


class RegionViews(PanoramaViews):
    """Regions in black on white."""

    def look(self, run: Run, scalar: Scalar) -> Look:
        """See `PanoramaViews.look`."""
        return Look(_painted, "share that differs", most=1, keys={"#000000": "region"})


def _painted(strip: Tile) -> Painted:
    colours = (np.stack([~side] * 3) for side in (strip.prediction, strip.reference))
    return Painted(strip, strip.prediction != strip.reference, *colours)
