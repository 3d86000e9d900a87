"""What the report and the overview show of a run. An evaluator may name a subclass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.metrics import BIN_DIM, Averaging
from ..core.notices import notices_in
from ..core.table import Columns, Table
from ..engine.blocks import computed, per_block
from ..registry import evaluator_of
from ..runs.compare.matching import Runs
from .inputs import WithInputs
from .plots import samples
from .plots.style import Panel, drawing
from .reopening import Reader, Wanted, sample_reader
from .runs import largest, sample_scalar, scalars_in, worst_rows
from .tables.results import sample_table, summary_table


class Views:
    """The plots and tables of results that have a row for each sample."""

    unused: tuple[str, ...] = ()
    """Large variables that none of them needs."""
    pictured = False
    """Whether there are `pictures`."""
    alone = False
    """Whether those can do without the reference."""
    pictures_heading = "The worst samples"

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterable[str]:
        """Show what runs of one protocol scored, as HTML, once it is checked."""
        return ()

    def reader(self, wanted: Wanted, reference: str | None) -> Reader:
        """Return what opens a path as a run's prediction, for its pictures."""
        return sample_reader(wanted, reference)

    def plots(self, runs: Runs, how: Averaging) -> Iterator[Panel]:
        """Plot runs of one protocol together."""
        first, height = next(iter(runs.values())), self.height(runs) + 0.6
        caption = "How the samples differ. A mean can hide a few bad ones."
        yield Panel(caption, drawing(samples.sample_values, runs), height)
        if BIN_DIM in first.dims and sample_scalar(first).metric.formula:
            caption = "Where on the sphere the error lies. A gap is a band with nothing to compare."
            yield Panel(caption, drawing(samples.error_by_latitude, runs, how=how), height)

    def height(self, runs: Runs) -> float:
        """Return the inches that a plot with a legend of these runs needs."""
        return 4.2 + 0.25 * len(runs)

    def places(self, run: xr.Dataset) -> Iterable[Panel]:
        """Plot where one run errs."""
        return ()

    def worst(self, run: xr.Dataset, count: int, by: str | None) -> list[Table]:
        """List the worst of what was evaluated."""
        return [worst_samples(run, count, by)]

    def where_to_look(self, run: xr.Dataset, count: int, by: str | None = None) -> list[Table]:
        """List some of what was not evaluated, and then the worst of the rest."""
        return [t for t in (not_evaluated(run, count), *self.worst(run, count, by)) if t.rows]

    def doubts(self, run: xr.Dataset, summary: xr.Dataset) -> Iterator[str]:
        """Say what in a run's own evidence speaks against taking its figures as they stand."""
        if summary["evaluated"] < summary["expected"]:
            yield f"Incomplete: {summary_table(summary).notes[0]}"
        yield from (f"Notice: {line}" for line in notices_in(summary.attrs))

    def limitations(self, run: xr.Dataset) -> Iterator[str]:
        """Say what a run's figures do not show, under its options."""
        evaluator = evaluator_of(run)
        yield from (*evaluator.limitations, *evaluator.options_of(run.attrs).limitations())

    def facts(self, run: xr.Dataset) -> dict[str, Any]:
        """Return further facts on where a run came from."""
        return {}


def present_columns(run: xr.Dataset, *names: str) -> Columns:
    """Return those of some variables that a run has, as arrays."""
    return {name: run[name].data for name in names if name in run.variables}


def _top(
    key: Callable[[Columns], NDArray[Any]], count: int, block: Columns, index: int = 0
) -> Columns:
    rows = largest(key(block), count)
    return {name: column[rows] for name, column in block.items()}


def top_rows(columns: Columns, key: Callable[[Columns], NDArray[Any]], count: int) -> Columns:
    """Keep the rows with the largest ``key(block)``, reading block by block."""
    parts = computed(per_block(partial(_top, key, count), columns))
    return _top(key, count, {name: np.concatenate([p[name] for p in parts]) for name in columns})


def _urgency(block: Columns) -> NDArray[Any]:
    return np.select([block["status"] == "failed", block["status"] == "missing"], [1, 0], np.nan)


def not_evaluated(run: xr.Dataset, count: int) -> Table:
    """List some of the rows that failed or are missing, with their reasons."""
    rows = evaluator_of(run).rows
    columns = {rows.dim: run[rows.label].data, **present_columns(run, "status", "reason")}
    found = top_rows(columns, _urgency, count + 1)
    lines = list(zip(*(column.tolist() for column in found.values()), strict=True))
    title = f"Not evaluated{f' (the first {count})' if len(lines) > count else ''}"
    return Table(list(found), lines[:count], title)


def worst_samples(run: xr.Dataset, count: int, by: str | None) -> Table:
    """List the samples that are worst in a metric, by default the headline."""
    run, scalar = run.assign_coords(sample=run.get_index("sample")), sample_scalar(run, by)
    if not len(rows := worst_rows(run, scalar, count)):
        return Table([], [])
    table = sample_table(run.isel(sample=rows))
    hidden = {"status", *(one.name for one in scalars_in(run) if one.metric.dims)} - {scalar.name}
    kept = [i for i, name in enumerate(table.columns) if name.split()[0] not in hidden]
    kept.sort(key=lambda i: i > 0 and table.columns[i].split()[0] != scalar.name)
    return replace(
        table,
        columns=[table.columns[i] for i in kept],
        rows=[[row[i] for i in kept] for row in table.rows],
        title=f"Worst samples, by {scalar.name}",
    )
