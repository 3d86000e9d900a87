"""The plots of a report, as pictures inside its page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.results import BIN_DIM
from ..evidence.comparable import Runs
from ..evidence.evaluators import evaluator_of
from ..evidence.summaries import summarize
from ..scroll.surface_declaration import PAIR_METRICS
from . import intervals, samples, scrolls, style
from .markup import escape
from .runs import most_telling, sample_figure

_MOST_INTERVALS = 6
_MOST_BARS = 120
# The browser sets the text, so that it can show a name in any script.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "report", "font.size": 11.0}


@dataclass(frozen=True)
class Plot:
    """What draws in one pair of axes, with a caption and a size in inches."""

    caption: str
    draw: Callable[[Axes], Any]
    height: float = 4.4
    width: float = 6.4

    def html(self) -> str:
        """Draw without pyplot, in matplotlib's default style whatever the user's."""
        picture = io.BytesIO()
        with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently")
            figure = Figure((self.width, self.height), layout="constrained")
            self.draw(figure.add_subplot())
            figure.savefig(
                picture, format="svg", dpi=150, bbox_inches="tight", metadata={"Date": None}
            )
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
        caption = escape(self.caption)
        return (
            f'<figure><img src="{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>\n"
        )


def _of(plot: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[[Axes], Any]:
    return lambda ax: plot(*arguments, **options, ax=ax)


def interval_plots(comparison: xr.Dataset) -> Iterator[Plot]:
    """Plot the first few metrics that have a better direction and an interval."""
    varies = (comparison["high"] > comparison["low"]).any("run") & (comparison["better"] != "")
    names = comparison["metric"].values[varies.values].tolist()
    for _ in range(min(len(names), _MOST_INTERVALS)):
        names.remove(name := most_telling(names))
        caption = f"{name}: {comparison['definition'].sel(metric=name).item()}."
        height = 1.3 + 0.5 * comparison.sizes["run"]
        yield Plot(caption, _of(intervals.comparison, comparison, name), height)


def run_plots(runs: Runs, how: Any) -> Iterator[Plot]:
    """Plot runs of one protocol together."""
    first, height = next(iter(runs.values())), 4.2 + 0.25 * len(runs)
    evaluator = evaluator_of(first)
    if evaluator.dim == "sample":
        caption = "How the samples differ. A mean can hide a few bad ones."
        yield Plot(caption, _of(samples.sample_values, runs), height + 0.6)
    if BIN_DIM in first.dims and sample_figure(first).metric.formula:
        caption = "Where on the sphere the error lies. A gap is a band with nothing to compare."
        yield Plot(caption, _of(samples.error_by_latitude, runs, how=how), height + 0.6)
    if "pose_error_deg" in first:
        caption = "A curve that rises sooner is better. The AUC is the area under it."
        yield Plot(caption, _of(samples.pose_recall, runs), height)
    if "iou" in first and 0 < first.sizes.get("label", 0) * len(runs) <= _MOST_BARS:
        ious = {name: summarize(run, how)["iou"].to_series() for name, run in runs.items()}
        rows = {f"class {c}": [iou[c] for iou in ious.values()] for c in first["label"].values}
        draw = partial(_bars, runs, rows, "Each class", "iou, higher is better")
        caption = "A class that occurs on neither side has no IoU."
        yield Plot(caption, draw, 1.8 + (0.1 + 0.15 * len(runs)) * len(rows))
    if "error_voxels" in first:
        caption = "The further the curve lies above its control, the less of it is chance."
        if "control_error_voxels" not in first:
            caption = "A curve that rises sooner is better. Missing targets keep it below 100%."
        yield Plot(caption, _of(scrolls.residual_curve, runs), height + 0.3 * len(runs))
    if "pair_exact" in first:
        yield _sheet_pairs(runs)


def place_plots(run: xr.Dataset) -> Iterator[Plot]:
    """Plot where in the scroll a run's residuals lie."""
    if "error_voxels" in run and "reference_xyz" in run:
        along, across = scrolls.residuals_along_z, scrolls.residual_cross_section
        yield Plot("Where along the scroll's axis the fit is off.", _of(along, run), 5)
        yield Plot("Targets that lie behind one another are averaged.", _of(across, run), 5)


def _sheet_pairs(runs: Runs) -> Plot:
    names = [metric.reduces[1] for metric in PAIR_METRICS if metric.reduces]
    shares = [run[names].mean().compute() for run in runs.values()]
    rows = {
        name.removeprefix("pair_").replace("_", " "): [float(share[name]) for share in shares]
        for name in names
    }
    draw = partial(_bars, runs, rows, "Sheet pairs", "share of all pairs")
    caption = "Whether the fit counts as many windings between two targets as was annotated."
    return Plot(caption, draw, 2.8 + 0.7 * len(runs))


def _bars(runs: Runs, rows: dict[str, list[float]], title: str, axis: str, ax: Axes) -> None:
    """Draw shares from 0 to 1: in each row, a bar for each run."""
    values, thickness, entries = np.array(list(rows.values())), 0.8 / len(runs), []
    for number, (name, look) in enumerate(zip(runs, style.run_styles(), strict=False)):
        positions = np.arange(len(rows)) - 0.4 + (number + 0.5) * thickness
        bars = ax.barh(positions, np.nan_to_num(values[:, number]), thickness, color=look["color"])
        written = ["n/a" if np.isnan(value) else f"{value:.3f}" for value in values[:, number]]
        ax.bar_label(bars, written, padding=3, fontsize="small")
        entries.append((bars[0], style.short(name)))
    ax.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 6))
    style.name_rows(ax, list(rows))
    style.label(ax, title, axis, "")
    style.legend(ax, entries if len(runs) > 1 else [], columns=1)
