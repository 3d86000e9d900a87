"""What the report and the overview show of a run. An evaluator may name a subclass."""

from collections.abc import Iterable, Iterator
from typing import Any

import xarray as xr

from ..core.metrics import BIN_DIM, Averaging
from ..core.table import Table
from ..evidence.compare.runs import Runs
from ..registry import evaluator_of
from .plots import samples
from .plots.panels import Panel, drawing
from .runs import sample_scalar
from .tables.results import summary_table
from .tables.worst import not_evaluated, worst_samples


class Views:
    """The plots and tables of results that have a row for each sample."""

    unused: tuple[str, ...] = ()
    """Large variables that none of them needs."""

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

    def worst(self, run: xr.Dataset, count: int) -> list[Table]:
        """List the worst of what was evaluated."""
        return [worst_samples(run, count)]

    def where_to_look(self, run: xr.Dataset, count: int) -> list[Table]:
        """List some of what was not evaluated, and then the worst of the rest."""
        return [t for t in (not_evaluated(run, count), *self.worst(run, count)) if t.rows]

    def doubts(self, run: xr.Dataset, summary: xr.Dataset) -> Iterator[str]:
        """Say what in a run's own evidence speaks against taking its figures as they stand."""
        if summary["evaluated"] < summary["expected"]:
            yield f"Incomplete: {summary_table(summary).notes[0]}"

    def limitations(self, run: xr.Dataset) -> Iterator[str]:
        """Say what a run's figures do not show, under its options."""
        evaluator = evaluator_of(run)
        yield from (*evaluator.limitations, *evaluator.options_of(run.attrs).limitations())

    def facts(self, run: xr.Dataset) -> dict[str, Any]:
        """Return further facts on where a run came from."""
        return {}
