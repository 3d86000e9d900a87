"""The plot of a metric over a tag, such as the step of a training."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ...core.errors import InputError
from ...core.metrics import Scalar
from ...core.options import choice
from ...runs.compare.comparison import chosen_scalars, rank
from ...runs.compare.groups import comparable_groups, models_of
from ...runs.compare.matching import MatchedRuns
from ...runs.compare.repeats import as_rows, require_tags, row_names
from ...runs.compare.standings import leading
from ...runs.run import Run, Runs
from ..runs import axis_name, require_alike
from . import style


def progress_plot(
    runs: Runs, tag: str, metric: str | None, over: Sequence[str], ax: Axes | None
) -> Axes:
    """Plot a line for each model, with the deviation over some tags as a band, and any control."""
    require_tags(runs, [tag])
    require_alike(runs, "evaluator", "units")
    if len({isinstance(run.tags[tag], str) for run in runs.values() if tag in run.tags}) > 1:
        raise InputError(
            f"The tag {tag!r} is a number in some runs and text in others. Take either."
        )
    scalar, chance = _scalars(next(iter(runs.values())), metric)
    lines = _lines(runs, tag, [name for name in over if name != tag], [scalar, *chance])

    ax, entries = style.axes(ax, legend_rows=(len(lines) + 4) // 2), list[style.Entry]()
    for (name, points), look in zip(lines.items(), style.run_styles(), strict=False):
        x, mean, std, colour = points.index, points["value"], points["std"], look["color"]
        if x.isna().all():  # a baseline, which was not trained here
            line = ax.axhline(mean.iloc[0], **look)
            if std.iloc[0] > 0:
                ax.axhspan(*(mean - std), *(mean + std), color=colour, alpha=0.15, linewidth=0)
            name += "" if points["whole"].all() else ", not ranked"
        else:
            (line,) = ax.plot(x, mean, **look)
            ax.fill_between(x, mean - std, mean + std, color=colour, alpha=0.15, linewidth=1)
            faces = [colour if whole else "white" for whole in points["whole"]]
            ax.scatter(x, mean, 22, faces, edgecolors=colour, zorder=3)
            if chance:
                ax.plot(x, points["chance"], ".:", color=colour, linewidth=1.2)
        entries.append((line, style.short(name)))
    every, grey = pd.concat(lines.values()), dict[str, Any](color=style.GREY)
    if every["std"].notna().any():
        entries.append((Patch(alpha=0.25, **grey), f"± standard deviation over {', '.join(over)}"))
    if chance:
        entries.append((Line2D([], [], ls=":", marker=".", **grey), f"by chance: {chance[0].name}"))
    if not every["whole"].all():
        hollow = Line2D([], [], ls="", marker="o", mfc="white", **grey)
        entries.append((hollow, "not ranked, or fewer runs"))
    if all(isinstance(run.tags.get(tag, 0), int) for run in runs.values()):
        ax.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    style.literal(*ax.get_xticklabels())
    style.label(
        ax, f"{scalar.name} over {tag}", tag, axis_name(scalar, next(iter(runs.values())).units)
    )
    style.legend(ax, entries)
    return ax


def _scalars(run: Run, metric: str | None) -> tuple[Scalar, list[Scalar]]:
    """Find the figure, and what chance gets of it: a companion that is neither good nor bad."""
    scalars = {scalar.name: scalar for scalar in run.evaluator.most_telling_first(run.scalars)}
    metric = leading(list(scalars.values())).name if metric is None else metric
    scalar = scalars[choice("metric", metric, list(scalars))]
    companions = (scalars[name] for name in scalar.metric.companions if name in scalars)
    return scalar, [one for one in companions if not one.metric.better][:1]


def _lines(
    runs: Runs, tag: str, over: Sequence[str], scalars: Sequence[Scalar]
) -> dict[str, pd.DataFrame]:
    """Return each line's points by the tag's value, which is None for runs without it."""
    groups = comparable_groups(runs)
    models = models_of(list(groups.values()))
    # A tag that follows from this one, as the epoch does from the step, parts no lines.
    tags = pd.DataFrame({name: dict(run.tags) for name, run in runs.items()}).T
    at_a_point = tags.groupby([pd.Series(models), tag]).nunique().max()
    names = row_names(runs, models, [tag, *over], at_a_point.index[at_a_point < 2])
    points: dict[str, dict[Any, dict[str, Any]]] = defaultdict(dict)
    for title, own in groups.items():
        for value in dict.fromkeys(run.tags.get(tag) for run in own.values()):
            there = {name: run for name, run in own.items() if run.tags.get(tag) == value}
            for row, run in as_rows(there, names, [tag, *over]).items():
                line = f"{row}, {title}" if len(groups) > 1 else row
                points[line][value] = _point(run, scalars)
    lines = {
        name: pd.DataFrame.from_dict(own, "index").sort_index() for name, own in points.items()
    }
    return {
        name: own.assign(whole=own["whole"] & (own["repeats"] == own["repeats"].max()))
        for name, own in lines.items()
    }


def _point(run: Run, scalars: Sequence[Scalar]) -> dict[str, Any]:
    matched = MatchedRuns.of({run.name: run})
    if scalars[0].name not in (scalar.name for scalar in chosen_scalars(matched, None)):
        raise InputError(f"The run {run.name!r} lacks {scalars[0].name}. Leave it out.")
    figures = rank(matched, scalars).data.isel(run=0)
    return {
        "value": figures["value"].values[0],
        "chance": figures["value"].values[-1],
        "std": figures["std"].values[0] if run.repeats else np.nan,
        "whole": figures["place" if scalars[0].metric.better else "covered"].values[0] == 1,
        "repeats": 1 + len(run.repeats),
    }
