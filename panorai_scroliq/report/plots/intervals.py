"""The plot of a comparison."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...core.errors import InputError
from ...core.options import choice
from ...registry import evaluator_of
from ...runs.compare.comparison import verdict_of
from ..runs import axis_name, compared_metrics
from . import style
from .style import Panel, drawing

_VERDICTS = {"better": (style.BLUE, "D"), "worse": (style.VERMILION, "s")}


_MOST_PANELS = 6


def is_comparison(data: object) -> bool:
    """Tell what `compare` returned from anything else."""
    return isinstance(data, xr.Dataset) and {"difference", "low", "high"} <= set(data.data_vars)


def comparison(compared: xr.Dataset, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each run's difference from the baseline in one metric, with its interval.

    An interval that does not cross zero is more than the noise of the test set.

    Parameters
    ----------
    compared
        What `compare` returned.
    metric
        One of its metrics, by default the most usual for its evaluator.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> reference = ps.erp(np.ones((3, 2, 4)), samples=["a", "b", "c"], units="m")
    >>> old = reference.assign(value=reference.value * 2)
    >>> runs = {n: ps.range_metrics(p, reference) for n, p in [("old", old), ("new", reference)]}
    >>> ps.plot.comparison(ps.compare(runs), "mae").get_xlabel()
    'difference in mae (m), lower is better'
    """
    if not is_comparison(compared) or not {"run", "metric"} <= set(compared.dims):
        raise InputError("This is no whole comparison. Give what ps.compare returned.")
    attrs, names = compared.attrs, compared["metric"].values.tolist()
    metric = choice("metric", compared_metrics(compared)[0] if metric is None else metric, names)
    one = compared.sel(metric=metric)

    ax, rows = style.axes(ax, (7, 1.6 + 0.55 * one.sizes["run"])), []
    ax.axvline(0, color=style.GREY, linewidth=1)
    for row, name in enumerate(one["run"].values.tolist()):
        run, verdict = one.isel(run=row), "baseline"
        if name != attrs["baseline"]:
            verdict = verdict_of(compared, name, metric)
        colour, marker = _VERDICTS.get(verdict, (style.GREY, "o"))
        if name != attrs["baseline"]:
            ax.plot([run["low"], run["high"]], [row, row], "|-", color=colour, linewidth=2)
        ax.plot(run["difference"], row, marker, color=colour)
        flaws = [] if run["complete"] else ["incomplete"]
        flaws = flaws or (["less coverage"] if run["unequal_coverage"] else [])
        value = "n/a" if np.isnan(run["paired_value"]) else f"{float(run['paired_value']):.4g}"
        rows.append(f"{style.short(name)}\n{', '.join([value, verdict, *flaws])}")
    style.name_rows(ax, rows)
    ax.margins(x=0.1)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    axis = axis_name(f"difference in {metric}", one["units"].item(), one["better"].item())
    item = evaluator_of(compared).rows.dim
    title = (
        f"{metric} against the baseline\n"
        f"{attrs['confidence'] * 100:g}% interval, on {int(one['paired']):,} shared {item}s"
    )
    style.label(ax, title, axis, "")
    return ax


def interval_panels(compared: xr.Dataset) -> Iterator[Panel]:
    """Plot the first few metrics that have a better direction and an interval."""
    varies = (compared["high"] > compared["low"]).any("run") & (compared["better"] != "")
    for name in compared_metrics(compared.isel(metric=varies.values))[:_MOST_PANELS]:
        caption = f"{name}: {compared['definition'].sel(metric=name).item()}."
        yield Panel(caption, drawing(comparison, compared, name), 1.3 + 0.5 * compared.sizes["run"])
