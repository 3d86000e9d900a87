"""What the report and the overview show of a run. An evaluator may name a subclass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.metrics import BIN_DIM
from ..core.table import Columns, Table, percent
from ..engine.blocks import computed, per_block
from ..runs.digests import DIGESTS
from ..runs.run import Run, Runs
from .inputs import WithInputs
from .plots import samples
from .plots.style import Panel, drawing
from .runs import largest, sample_scalar, worst_rows
from .tables.results import completeness, sample_table


class Views:
    """The plots and tables of results that have a row for each sample."""

    unused: tuple[str, ...] = ()
    """Large variables that none of them needs."""
    pictured = False
    """Whether there are `pictures`."""
    needs_reference = True
    """Whether those show the reference too."""
    pictures_heading = "The worst samples"

    def scorecard(self, run: Run) -> Table | None:
        """Return the figures that lead a report, if the evaluator grades a run."""
        return None

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterable[str]:
        """Show what runs of one protocol scored, as HTML, once it is checked."""
        return ()

    def reader(self, run: Run, reference: str | None) -> Callable[[str], WithInputs] | None:
        """Return what opens a path as a run's prediction, if its evaluator's `Source` does not."""
        return None

    def plots(self, runs: Runs) -> Iterator[Panel]:
        """Plot runs of one protocol together."""
        first, height = next(iter(runs.values())), self.height(runs) + 0.6
        caption = "How the samples differ. A mean can hide a few bad ones."
        yield Panel(caption, drawing(samples.sample_values, runs), height)
        if BIN_DIM in first.data.dims and sample_scalar(first).metric.formula:
            caption = "Where on the sphere the error lies. A gap is a band with nothing to compare."
            yield Panel(caption, drawing(samples.latitude_profile, runs, None), height)

    def height(self, runs: Runs) -> float:
        """Return the inches that a plot with a legend of these runs needs."""
        return 4.2 + 0.25 * len(runs)

    def places(self, run: Run) -> Iterable[Panel]:
        """Plot where one run errs."""
        return ()

    def worst(self, run: Run, count: int, by: str | None) -> list[Table]:
        """List the worst of what was evaluated."""
        return [worst_samples(run, count, by)]

    def where_to_look(self, run: Run, count: int, by: str | None = None) -> list[Table]:
        """List some of what was not evaluated, and then the worst of the rest."""
        return [t for t in (not_evaluated(run, count), *self.worst(run, count, by)) if t.rows]

    def doubts(self, run: Run) -> Iterator[str]:
        """Say what in a run's own evidence speaks against taking its figures as they stand."""
        if run.missing_folds:
            yield f"Incomplete: it lacks {run.missing_folds}."
        elif not run.summary.complete:
            yield f"Incomplete: {completeness(run.summary)}"
        elif not run.complete:
            yield f"Incomplete: its coverage is {percent(float(run.summary.data['coverage']))}."
        yield from (f"Notice: {line}" for line in run.summary.notices)

    def limitations(self, run: Run) -> Iterator[str]:
        """Say what a run's figures do not show, under its options."""
        yield from (*run.evaluator.limitations, *run.options.limitations())

    def facts(self, run: Run) -> dict[str, Any]:
        """Return further facts on where a run came from."""
        return {}


def views_of(run: Run) -> Views:
    """Return what makes the plots and tables of a run's evaluator."""
    return run.evaluator.views()() if run.evaluator.views else Views()


def load_for_views(run: Run, *, digests: bool = False) -> Run:
    """Compute what the views read of a run. Digests would read the inputs a second time."""
    unused = [*views_of(run).unused, *(() if digests else DIGESTS)]
    return run.with_data(run.data.drop_vars(unused, errors="ignore")).load()


def present_columns(run: Run, *names: str) -> Columns:
    """Return those of some variables that a run has, as arrays."""
    return {name: run.data[name].data for name in names if name in run.data}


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


def not_evaluated(run: Run, count: int) -> Table:
    """List some of the rows that failed or are missing, with their reasons."""
    columns = {
        run.evaluator.item: run.data[run.label].data,
        **present_columns(run, "status", "reason"),
    }
    found = top_rows(columns, _urgency, count + 1)
    lines = list(zip(*(column.tolist() for column in found.values()), strict=True))
    title = f"Not evaluated{f' (the first {count})' if len(lines) > count else ''}"
    return Table(list(found), lines[:count], title)


def worst_samples(run: Run, count: int, by: str | None) -> Table:
    """List the samples that are worst in a metric, by default the headline."""
    data, scalar = (
        run.data.assign_coords(sample=run.data.get_index("sample")),
        sample_scalar(run, by),
    )
    if not len(rows := worst_rows(run, scalar, count)):
        return Table([], [])
    table = sample_table(run.with_data(data.isel(sample=rows)))
    hidden = {"status", *(one.name for one in run.scalars if one.metric.dims)} - {scalar.name}
    kept = [i for i, name in enumerate(table.columns) if name.split()[0] not in hidden]
    kept.sort(key=lambda i: i > 0 and table.columns[i].split()[0] != scalar.name)
    return replace(
        table,
        signatures={},  # the summary above it has one
        columns=[table.columns[i] for i in kept],
        rows=[[row[i] for i in kept] for row in table.rows],
        title=f"Worst samples, by {scalar.name}",
    )
