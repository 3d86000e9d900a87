"""What the report shows of classes."""

from collections.abc import Iterator

from ...core.metrics import Averaging
from ...evidence.compare.matching import Runs
from ...evidence.summaries import summary_of
from ...report.plots.samples import share_bars
from ...report.plots.style import Panel, drawing, short
from ...report.views import Views

_MOST_BARS = 120


class ClassViews(Views):
    """The plots of samples, and each class's IoU."""

    def plots(self, runs: Runs, how: Averaging) -> Iterator[Panel]:
        """Add a bar for each class and run, where there is room."""
        yield from super().plots(runs, how)
        first = next(iter(runs.values()))
        if "iou" in first and 0 < first.sizes.get("label", 0) * len(runs) <= _MOST_BARS:
            ious = [summary_of(run, how)["iou"].to_series() for run in runs.values()]
            names = first.coords.get("label_name", first["label"]).to_series().dropna()
            rows = {f"class {short(name)}": [iou[c] for iou in ious] for c, name in names.items()}
            draw = drawing(share_bars, runs, rows, "Each class", "iou, higher is better")
            caption = "A class that occurs on neither side has no IoU."
            yield Panel(caption, draw, 1.8 + (0.1 + 0.15 * len(runs)) * len(rows))
