"""Overviews, reports, and the plots that serve several evaluators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ..core.errors import InputError
from ..core.metrics import Averaging
from ..core.options import choice, integer, text, words
from ..core.record import EvaluationRecord
from ..core.table import Table, notebook_html
from ..io.paths.files import Location, StorageOptions
from ..registry import EVALUATORS, KNOWN, panorama_kinds
from ..report.page import write_page
from ..report.plots.intervals import interval_plot
from ..report.plots.progress import progress_plot
from ..report.plots.samples import latitude_profile
from ..report.tables.comparisons import comparison_tables, sensitivity_table
from ..report.tables.formats import as_text
from ..report.tables.results import summary_table
from ..report.views import load_for_views, views_of
from ..runs.compare.comparison import Comparison
from ..runs.evaluator import evaluator_of
from ..runs.labels import unstamp
from ..runs.run import Figures, Runs, Summary, averaged
from ..runs.stacks import RUN_DIMS, Results, one_or_more_runs
from .figures import given_runs, tag_names
from .gallery import photographs

MAX_WORST = 1000


@dataclass(frozen=True, repr=False)
class Overview:
    """Tables that show as HTML in a notebook, and as text anywhere else."""

    _tables: Sequence[Table]

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, self._tables))

    def _repr_html_(self) -> str:
        return notebook_html(*self._tables)


def overview(
    result: Results, *, how: Averaging | None = None, worst: int = 5, worst_by: str | None = None
) -> Overview:
    """Show a result's figures, how they were averaged, its completeness and its worst samples.

    Parameters
    ----------
    result
        A result of any evaluator, or a mapping of names to such; or what `summarize`, `compare`
        or `sensitivity` returned. A lazy one is computed.
    how
        For a result: the mean of the per-sample metrics, or the metric of the pooled statistics.
        The default is the run's own, as in `summarize`.
    worst
        How many samples or targets to list.
    worst_by
        The metric that ranks them, such as ``rmse`` or ``iou[3]``, if not the headline.

    Returns
    -------
    object
        It shows as HTML in a notebook, and as text when printed.

    Examples
    --------
    >>> reference = ps.erp(np.ones((2, 4, 8)), samples=["hall", "yard"], units="m")
    >>> prediction = ps.erp(np.full((1, 4, 8), 1.5), samples=["hall"])
    >>> ps.plot.overview(ps.range_metrics(prediction, reference, metrics=["mae"]))
    range: mean over the samples, weighted by solid angle
    metric                        value  samples
    coverage ↑                   0.5000        2
    mae (m) ↓, of the evaluated  0.5000        1
    1 of 2 samples evaluated, 1 missing, 0 failed.
    Signature: range|metrics:mae (panorai-scroliq ...)
    <BLANKLINE>
    Not evaluated
    sample  status   reason
    yard    missing
    <BLANKLINE>
    Worst samples, by mae
    sample  mae (m) ↓  coverage ↑
    hall       0.5000      1.0000
    """
    count = integer("worst", worst, 0, MAX_WORST)
    if isinstance(result, xr.Dataset) and "status" not in result:
        evaluator = evaluator_of(result, KNOWN)
        if _is_comparison(result):
            compared = Comparison.of(_require_dims(result, "run", "metric"), KNOWN)
            first, *differences = comparison_tables(compared)
            return Overview([_with_notices(first, compared), *differences])
        if "flips" in result:
            flips = _require_dims(result, "protocol", "run", "metric")
            return Overview([sensitivity_table(flips, evaluator)])
        if "expected" in result:
            data, options = unstamp(result, evaluator)
            summary = Summary(data, evaluator, options)
            return Overview([_with_notices(summary_table(summary), summary)])
    tables = []
    for name, run in averaged(one_or_more_runs(result, KNOWN), how).items():
        run = load_for_views(run)
        table = _with_notices(summary_table(run.summary), run.summary)
        tables.append(replace(table, title=f"{name}, {table.title}") if name else table)
        tables += views_of(run).where_to_look(run, count, worst_by) if count else []
    return Overview(tables)


def _with_notices(table: Table, figures: Figures) -> Table:
    return replace(table, notes=[*table.notes, *(f"Notice: {line}" for line in figures.notices)])


def _is_comparison(data: object) -> bool:
    return isinstance(data, xr.Dataset) and {"difference", "low", "high"} <= set(data.data_vars)


def _require_dims(data: xr.Dataset, *dims: str) -> xr.Dataset:
    if (by := data.attrs.get("by")) in data.dims:
        raise InputError(f"This is of several parts. Select one, as in .isel({by}=0).")
    if absent := [dim for dim in dims if dim not in data.dims]:
        raise InputError(
            f"This has lost its dimension {absent[0]!r}. "
            f"Select with a list, as in .sel({absent[0]}=[...])."
        )
    return data


def write_report(
    runs: Results,
    path: Location,
    *,
    title: str = "Evaluation report",
    how: Averaging | None = None,
    baseline: str | None = None,
    group: str | None = None,
    over: str | Sequence[str] | None = None,
    common: bool = False,
    worst_by: str | None = None,
    records: Mapping[str, EvaluationRecord] | None = None,
    plots: Mapping[str, Callable[[Axes], Any]] | None = None,
    inputs: Mapping[str, Sequence[Any]] | Sequence[Any] | None = None,
    images: xr.Dataset | xr.DataArray | Location | None = None,
    storage_options: StorageOptions = None,
) -> bool:
    """Write one HTML page that needs no other file, no script and no network.

    It opens with the paper's table and the verdicts. Then each protocol gets a
    section with its runs' figures, pictures, plots, worst samples and limitations. Runs that share
    a protocol are compared, as by `compare`.

    Parameters
    ----------
    runs
        A result of any evaluator, a mapping of names to results, or a list of an archive's runs.
    path
        A file or a URL that does not exist yet.
    title
        The page's heading.
    how, baseline, group, over, common
        As in `compare`.
    worst_by
        The metric that ranks the worst samples of the runs that have it, if not the headline.
    records
        The records of runs, by name, to show which model and which inputs each is of.
    plots
        Further plots for the top of the page: by caption, a function that draws in given axes.
    inputs
        For the pictures of the worst samples, or of a surface: what each run's function was
        given, by the run's name, as in ``{"net": (prediction, reference)}``. One run, or one
        result over ``model``, needs no name. What is shown is checked against the run's digests,
        or else scored again.
    images
        The photographs to show beside those, as in `gallery`.
    storage_options
        What fsspec needs for a URL.

    Returns
    -------
    bool
        Whether every run is complete.

    Examples
    --------
    >>> prediction, reference = ps.erp(np.full((4, 8), 1.5)), ps.erp(np.ones((4, 8)), units="m")
    >>> result = ps.range_metrics(prediction, reference)
    >>> ps.plot.write_report(result, "report.html", inputs=(prediction, reference))
    True
    """
    named = averaged(one_or_more_runs(runs, KNOWN), how)
    named = {name: replace(run, record=(records or {}).get(name)) for name, run in named.items()}
    given = {} if inputs is None else _inputs_by_run(inputs, named)
    return write_page(
        named,
        path,
        given,
        title=title,
        baseline=baseline,
        group=[] if group is None else words([text("group", group)]),
        over=tag_names(over),
        common=common,
        worst_by=worst_by,
        plots=plots,
        images=photographs(images, (sides[-1] for sides in given.values())),
        storage_options=storage_options,
    )


def _inputs_by_run(inputs: Any, runs: Runs) -> dict[str, Sequence[Any]]:
    """Give each run its inputs, which may be named as it or as its model is."""
    if isinstance(inputs, xr.Dataset) or not isinstance(inputs, Mapping):
        inputs = dict.fromkeys(runs, inputs)
    names = {run.model: name for name, run in runs.items() if run.model} | {n: n for n in runs}
    found: dict[str, Sequence[Any]] = {}
    for given, sides in inputs.items():
        name = names[choice("A name in inputs", str(given), list(names))]
        views = views_of(runs[name])
        sides = list(sides) if isinstance(sides, list | tuple) else [sides]
        if not views.pictured:
            raise InputError(
                f"A run of {runs[name].evaluator.name} has no pictures. Leave its inputs out."
            )
        if len(sides) not in ((2,) if views.needs_reference else (1, 2)):
            raise InputError("Give a run's inputs as a pair: (prediction, reference).")
        for dim in set(RUN_DIMS).intersection(getattr(sides[0], "dims", ())):
            models = list(map(str, sides[0].get_index(dim)))
            position = models.index(choice(f"The {dim}", name, models))
            sides[0] = sides[0].isel({dim: position}, drop=True)
        found[name] = sides
    return found


def error_by_latitude(
    results: Results,
    metric: str | None = None,
    *,
    how: Averaging | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric in each band of latitude, with north up, as ``summarize(by="lat_bin")`` has it.

    Parameters
    ----------
    results
        A result of panoramas that was scored with ``lat_bins``, or a mapping of names to such.
    metric
        By default ``abs_rel``, ``iou``, ``miou`` or ``ws_psnr``.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is the run's own, as in `summarize`.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> reference = ps.erp(np.ones((8, 16)), units="m")
    >>> result = ps.range_metrics(ps.erp(np.full((8, 16), 1.5)), reference, lat_bins=4)
    >>> ps.plot.error_by_latitude(result, "mae").get_xlabel()
    'mae (m), lower is better'
    """
    runs = one_or_more_runs(results, [EVALUATORS[kind] for kind in panorama_kinds()])
    return latitude_profile(averaged(runs, how), metric, ax)


def progress(
    runs: Any,
    tag: str = "step",
    metric: str | None = None,
    *,
    over: str | Sequence[str] | None = "seed",
    how: Averaging | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric over a tag, such as the step: a line for each model, with its seeds as a band.

    The band is the mean ± the standard deviation. A point is hollow if a table would not rank it,
    or a seed is absent. A run without the tag is a level line, and a fit's control is dotted.

    Parameters
    ----------
    runs
        An `Archive` or its path, a list of its runs, or a mapping of models to lists of results
        with ``attrs["tags"]``.
    tag
        The tag along the horizontal axis.
    metric
        By default the headline, or a scroll fit's rate within the tolerance.
    over
        The tags that the band is over. Runs that differ in any other get a line each.
    how
        The averaging, if not the runs' own, as in `summarize`.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> truth = ps.erp(np.ones((2, 4)), units="m")
    >>> steps = [
    ...     ps.range_metrics(truth.value + 1 / step, truth).assign_attrs(tags={"step": step})
    ...     for step in (1, 2, 4)
    ... ]
    >>> ps.plot.progress({"net": steps}, "step", "mae").lines[0].get_ydata().tolist()
    [1.0, 0.5, 0.25]
    """
    return progress_plot(given_runs(runs, how), text("tag", tag), metric, tag_names(over), ax)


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
    if not _is_comparison(compared) or not {"run", "metric"} <= set(compared.dims):
        raise InputError("This is no whole comparison. Give what ps.compare returned.")
    return interval_plot(Comparison.of(_require_dims(compared), KNOWN), metric, ax)
