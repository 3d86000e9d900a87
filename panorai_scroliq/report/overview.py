"""A result at a glance, in a notebook or at the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import xarray as xr

from ..core.errors import InputError
from ..core.metrics import Averaging
from ..core.notices import notices_in
from ..core.options import integer
from ..core.table import Table, notebook_html
from ..runs.summaries import labelled, summary_of
from .plots.intervals import is_comparison
from .runs import Results, in_memory, runs_of, views_of
from .tables.comparisons import comparison_tables, sensitivity_table
from .tables.formats import as_text
from .tables.results import summary_table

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
        The default is what its protocol holds, and else the mean.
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
    metric       value  samples
    coverage ↑  0.5000        2
    mae (m) ↓   0.5000        1
    1 of 2 samples evaluated, 1 missing, 0 failed.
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
        if is_comparison(result):
            first, *differences = comparison_tables(_whole(result, "run", "metric"))
            return Overview([_with_notices(first, result), *differences])
        if "flips" in result:
            return Overview([sensitivity_table(_whole(result, "protocol", "run", "metric"))])
        if "expected" in result:
            return Overview([_with_notices(summary_table(labelled(result)), result)])
    tables = []
    for name, run in runs_of(result).items():
        run = in_memory(run)
        summary = _with_notices(summary_table(figures := summary_of(run, how)), figures)
        tables.append(replace(summary, title=f"{name}, {summary.title}") if name else summary)
        tables += views_of(run).where_to_look(run, count, worst_by) if count else []
    return Overview(tables)


def _with_notices(table: Table, data: xr.Dataset) -> Table:
    return replace(table, notes=[*table.notes, *(f"Notice: {x}" for x in notices_in(data.attrs))])


def _whole(data: xr.Dataset, *dims: str) -> xr.Dataset:
    if absent := [dim for dim in dims if dim not in data.dims]:
        raise InputError(
            f"This has lost its dimension {absent[0]!r}. "
            f"Select with a list, as in .sel({absent[0]}=[...])."
        )
    return data
