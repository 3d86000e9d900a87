"""The plot of a comparison."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...core.options import choice
from ...runs.compare.comparison import Comparison
from ..runs import axis_text
from . import style
from .style import Panel, drawing

_VERDICTS = {"better": (style.BLUE, "D"), "worse": (style.VERMILION, "s")}
_MOST_PANELS = 6


def interval_plot(compared: Comparison, metric: str | None, ax: Axes | None) -> Axes:
    """Plot each run's difference from the baseline in one metric, with its interval."""
    names = [scalar.name for scalar in compared.evaluator.most_telling_first(compared.scalars)]
    metric = choice("metric", names[0] if metric is None else metric, names)
    one, attrs = compared.data.sel(metric=metric), compared.data.attrs

    ax, rows = style.axes(ax, (7, 1.6 + 0.55 * one.sizes["run"])), []
    ax.axvline(0, color=style.GREY, linewidth=1)
    for row, name in enumerate(one["run"].values.tolist()):
        run, verdict = one.isel(run=row), "baseline"
        if name != attrs["baseline"]:
            verdict = compared.verdict(name, metric)
        colour, marker = _VERDICTS.get(verdict, (style.GREY, "o"))
        if name != attrs["baseline"]:
            ax.plot([run["low"], run["high"]], [row, row], "|-", color=colour, linewidth=2)
        ax.plot(run["difference"], row, marker, color=colour)
        flaws = [] if run["covered"] or verdict == "incomplete" else ["incomplete"]
        value = "n/a" if np.isnan(run["paired_value"]) else f"{float(run['paired_value']):.4g}"
        rows.append(f"{style.short(name)}\n{', '.join([value, verdict, *flaws])}")
    style.name_rows(ax, rows)
    ax.margins(x=0.1)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    unit, better, item = one["units"].item(), one["better"].item(), compared.evaluator.item
    axis = axis_text(f"difference in {metric}", unit, better)
    fewest = int(one["paired"])
    more = " or more" if (one["shared"] > fewest).any() else ""
    title = (
        f"{metric} against the baseline\n"
        f"{attrs['confidence'] * 100:g}% interval, on {fewest:,}{more} shared {item}s"
    )
    style.label(ax, title, axis, "")
    return ax


def interval_panels(compared: Comparison) -> Iterator[Panel]:
    """Plot the first few metrics that have a better direction and an interval."""
    varies = (compared.data["high"] > compared.data["low"]).any("run")
    scalars = [s for s in compared.scalars if s.metric.better and varies.sel(metric=s.name)]
    for scalar in compared.evaluator.most_telling_first(scalars)[:_MOST_PANELS]:
        caption, height = (
            f"{scalar.name}: {scalar.metric.definition}.",
            1.3 + 0.5 * len(compared.names),
        )
        yield Panel(caption, drawing(interval_plot, compared, scalar.name), height)
