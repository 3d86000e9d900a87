"""From the statistics of each sample to the labelled result of an evaluator."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Literal

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.metrics import Metric, Statistic, Sums, bins_in, metric_attrs, pool
from ..core.options import Options
from ..core.pairing import Pairing
from ..engine.elements import batched
from .evaluator import Evaluator
from .labels import SCORED_AS, settings_hash

OnError = Literal["raise", "record"]


@dataclass(frozen=True)
class Outcome:
    """The statistics of one sample, with the metrics that are measured directly."""

    values: Sums
    status: Literal["ok", "missing", "failed"] = "ok"
    reason: str = ""


STATUS_DTYPE = np.dtype("U7")


@dataclass(frozen=True)
class ResultSchema:
    """The variables of one result, and how they are filled."""

    evaluator: Evaluator
    options: Options
    metrics: Sequence[Metric]
    statistics: Sequence[Statistic]
    coords: Mapping[str, Any] = field(default_factory=dict)
    """Labels of the dimensions that metrics and statistics add, ``lat_bin`` among them."""
    units: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Keep metrics by name, so that a lazy result can be pickled."""
        return vars(self) | {"metrics": [metric.name for metric in self.metrics]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        declared = state["evaluator"].declared(state["options"])
        vars(self).update(state, metrics=[declared[name] for name in state["metrics"]])

    @property
    def _per_sample(self) -> list[Metric]:
        return [metric for metric in self.metrics if not metric.of_set]

    @property
    def _bins(self) -> tuple[str, ...]:
        return tuple(bins_in(self.coords))

    def _shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in dims)

    def _variables(self) -> dict[str, tuple[tuple[str, ...], Any, dict[str, Any]]]:
        """Return each variable's own dimensions, dtype and attrs."""
        variables: dict[str, tuple[tuple[str, ...], Any, dict[str, Any]]] = {
            metric.name: (metric.dims, np.float64, metric_attrs(metric, self.units))
            for metric in self._per_sample
        }
        variables["status"] = ((), STATUS_DTYPE, {"long_name": "ok, missing or failed"})
        variables["reason"] = ((), object, {"long_name": "why a sample failed"})
        for statistic in self.statistics:
            dtype = np.int64 if statistic.counts else np.float64
            attrs = {"long_name": statistic.definition}
            variables[statistic.name] = (self._bins + statistic.dims, dtype, attrs)
        return variables

    def complete(self, measured: Sums, status: NDArray[Any], reason: NDArray[Any]) -> Sums:
        """Add the metrics to a block of statistics, and blank what was not evaluated.

        ``measured`` also holds the metrics that have no formula.
        """
        ok = status == "ok"

        def where_ok(values: Any, otherwise: Any) -> Any:
            return np.where(ok[(...,) + (None,) * (np.ndim(values) - ok.ndim)], values, otherwise)

        columns = {
            s.name: measured[s.name] if s.of_reference else where_ok(measured[s.name], 0)
            for s in self.statistics
            if not s.derived
        }
        columns |= {s.name: s.derived(columns) for s in self.statistics if s.derived}
        sums = pool(self.statistics, columns, ok.ndim) if self._bins else dict(columns)
        for metric in self._per_sample:
            values = metric.formula(sums) if metric.formula else measured[metric.name]
            columns[metric.name] = where_ok(values, metric.blank)
        return columns | {"status": status, "reason": reason}

    def tabulate(self, outcomes: NDArray[Any]) -> Sums:
        """Complete a block of ``Outcome`` objects. What an outcome leaves out is 0 or NaN."""
        variables = self._variables()
        blanks = {s.name: 0.0 for s in self.statistics}
        blanks |= {m.name: np.nan for m in self._per_sample if not m.formula}
        measured = {}
        for name, blank in blanks.items():
            dims, dtype, _ = variables[name]
            measured[name] = np.full(outcomes.shape + self._shape(dims), blank).astype(dtype)
        status = np.empty(outcomes.shape, STATUS_DTYPE)
        reason = np.empty(outcomes.shape, object)
        outcome: Outcome
        for index, outcome in np.ndenumerate(outcomes):
            status[index], reason[index] = outcome.status, outcome.reason
            for name in measured.keys() & outcome.values.keys():
                measured[name][index] = outcome.values[name]
        return self.complete(measured, status, reason)

    def from_outcomes(self, outcomes: Any, pairing: Pairing) -> xr.Dataset:
        """Label a NumPy or dask array of ``Outcome`` objects."""
        if not isinstance(outcomes, da.Array):
            return self.dataset(self.tabulate(outcomes), pairing)
        outcomes = batched(outcomes, -1)
        meta = np.empty((0,) * outcomes.ndim, object)
        return self.dataset(
            outcomes.map_blocks(self.tabulate, name=f"tabulate-{uuid.uuid4().hex}", meta=meta),
            pairing,
        )

    def dataset(self, columns: Any, pairing: Pairing) -> xr.Dataset:
        """Label what ``complete`` gave, or a dask array with one such mapping per block."""
        variables: dict[str, Any] = {}
        for name, (dims, dtype, attrs) in self._variables().items():
            if isinstance(columns, da.Array):
                ndim = columns.ndim + len(dims)
                data = columns.map_blocks(
                    partial(_take_column, name),
                    name=f"{name}-{columns.name}",
                    new_axis=list(range(columns.ndim, ndim)),
                    chunks=columns.chunks + tuple((n,) for n in self._shape(dims)),
                    meta=np.empty((0,) * ndim, dtype),
                )
            else:
                data = np.asarray(columns[name], dtype)
            variables[name] = pairing.dims + dims, data, attrs
            if dtype is object and isinstance(data, np.ndarray):
                variables[name] = text = _blank_text(pairing.dims, data.shape).copy()
                text.values[...], text.attrs = data, attrs
        if taken := pairing.coords.keys() & (variables.keys() | self.coords.keys()):
            raise InputError(
                f"The coordinate {some(taken)} has a name that the result needs. "
                "Rename it, or the pattern's group that made it."
            )
        attrs = {"evaluator": self.evaluator.name, **self.options.to_dict()}
        asked = self.options.metrics or ()
        attrs["metrics"] = [m.name for m in self.metrics if not m.unasked or m.name in asked]
        if self.units:
            attrs["units"] = self.units
        settings = {SCORED_AS: ((), settings_hash(self.evaluator, attrs))}
        return xr.Dataset(variables, {**pairing.coords, **self.coords, **settings}, attrs)


def _take_column(name: str, columns: Sums) -> Any:
    return columns[name]


@lru_cache(maxsize=2)
def _blank_text(dims: tuple[Any, ...], shape: tuple[int, ...]) -> xr.Variable:
    """Return a variable to copy. xarray has pandas inspect every new one of objects, slowly."""
    return xr.Variable(dims, np.full(shape, "", object))
