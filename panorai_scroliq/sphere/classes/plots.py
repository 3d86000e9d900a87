"""What galleries and reports show of classes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from ...core.metrics import Scalar
from ...report.plots.samples import share_bars
from ...report.plots.style import Panel, drawing, short
from ...runs.run import Run, Runs
from ..panoramas.plots.cells import Painted
from ..panoramas.plots.gallery import Look, PanoramaViews
from ..panoramas.tiles import Tile

_MOST_BARS = 120
# Without its greys and its blues, which stand for pixels that do not count.
_COLOURS = np.array(colormaps["tab20"](np.r_[18, 2:14:2, 16, 3:14:2, 17, 19]))[:, :3]


class ClassViews(PanoramaViews):
    """The plots of samples, and each class's IoU."""

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Add a bar for each class and run, where there is room."""
        yield from super().plots(runs)
        first = next(iter(runs.values())).data
        if "iou" in first and 0 < first.sizes.get("label", 0) * len(runs) <= _MOST_BARS:
            ious = [run.summary.data["iou"].to_series() for run in runs.values()]
            names = first.coords.get("label_name", first["label"]).to_series().dropna()
            rows = {f"class {short(name)}": [iou[c] for iou in ious] for c, name in names.items()}
            draw = drawing(share_bars, runs, rows, "Each class", "iou, higher is better")
            caption = "A class that occurs on neither side has no IoU."
            yield Panel(caption, draw, 1.8 + (0.1 + 0.15 * len(runs)) * len(rows))

    def look(self, run: Run, scalar: Scalar) -> Look:
        """Give each class a colour, and name them if none repeats."""
        options: Any = run.options
        classes = np.setdiff1d(options.classes, list(options.ignore or ()))
        paint, error = partial(_painted, classes), "share with another label"
        if len(classes) > len(_COLOURS):
            return Look(paint, error, most=1, note=f"Colours repeat after {len(_COLOURS)} classes.")
        names = run.data.coords.get("label_name", run.data["label"]).sel(label=classes).values
        keys = {to_hex(own): f"class {short(n)}" for own, n in zip(_COLOURS, names, strict=False)}
        return Look(paint, error, most=1, keys=keys)


def _painted(classes: NDArray[Any], strip: Tile) -> Painted:
    def colours(labels: NDArray[Any]) -> NDArray[Any]:  # an ignored label is black
        return _COLOURS.T[:, np.searchsorted(classes, labels) % len(_COLOURS)] * np.isin(
            labels, classes
        )

    wrong, sides = strip.prediction != strip.reference, (strip.prediction, strip.reference)
    return Painted(strip, wrong, *map(colours, sides))
