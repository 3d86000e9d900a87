"""The recall curve of poses."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ...core.options import number
from ...report.plots import style
from ...report.plots.samples import cumulative
from ...report.plots.style import Panel, drawing
from ...report.runs import require_variables
from ...report.views import Views
from ...runs.run import Runs
from ...runs.stacks import Results, one_or_more_runs
from .declaration import EVALUATOR
from .evaluate import pose_auc


def pose_recall(results: Results, *, max_deg: float | None = None, ax: Axes | None = None) -> Axes:
    """Plot the share of all poses whose error is at most each angle: the curve under `pose_auc`.

    A missing or failed pose stays in the count, and keeps the curve below 100%.

    Parameters
    ----------
    results
        A result of `pose_metrics`, or a mapping of names to such.
    max_deg
        Where the plot ends, in degrees. By default at the result's largest threshold.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> reference = ps.poses([np.eye(3)] * 2, samples=["a", "b"])
    >>> result = ps.pose_metrics(reference.sel(sample=["a"]), reference)
    >>> float(ps.plot.pose_recall(result).lines[0].get_ydata()[-1])
    0.5
    """
    runs = {name: run.data for name, run in one_or_more_runs(results, [EVALUATOR]).items()}
    if max_deg is None:
        max_deg = max(max(run.attrs["thresholds_deg"]) for run in runs.values())
    end = number("max_deg", max_deg, 0, 180, above=True)
    for name, run in runs.items():
        require_variables(run, "pose_error_deg", "reference_count")
        runs[name] = run[["pose_error_deg", "reference_count"]].compute()

    ax, entries = style.axes(ax, legend_rows=len(runs)), []
    for (name, run), look in zip(runs.items(), style.run_styles(), strict=False):
        errors = run["pose_error_deg"].values[run["reference_count"].values > 0]
        angles, shares = cumulative(errors[errors < end], len(errors))
        shares = np.r_[0, shares]
        (line,) = ax.plot(np.r_[0, angles, end], np.r_[shares, shares[-1]], linewidth=2, **look)
        notes = [f"AUC to {end:g}° is {pose_auc(run, [end]).item():.3f}"]
        if lost := np.isnan(errors).sum():
            notes.append(f"{lost:,} of {len(errors):,} poses are missing or failed")
        entries.append((line, ": ".join(filter(None, [style.short(name), "; ".join(notes)]))))
    ax.set(xlim=(0, end), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax, "Pose recall", "pose error (°)", "share of all poses within that error")
    style.legend(ax, entries, columns=1)
    return ax


class PoseViews(Views):
    """What the report shows of poses."""

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Add the recall curve."""
        yield from super().plots(runs)
        if "pose_error_deg" in next(iter(runs.values())).data:
            caption = "A curve that rises sooner is better. The AUC is the area under it."
            yield Panel(caption, drawing(pose_recall, runs), self.height(runs))
