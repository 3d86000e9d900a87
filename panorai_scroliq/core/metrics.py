"""How statistics, metrics and evaluators are declared.

Statistics add; a metric is a small function of their sums. Results, summaries, protocols, tables,
plots and the reference page all read these declarations.
"""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .errors import InputError, some
from .options import Options

Sums = Mapping[str, Any]
"""Statistics by name: NumPy arrays or scalars, with their own axes (``Statistic.dims``) last."""


@dataclass(frozen=True)
class Statistic:
    """A quantity that is kept per sample, and that merges across chunks and samples."""

    name: str
    definition: str
    dims: tuple[str, ...] = ()
    counts: bool = False
    """Whether it is a whole number."""
    of_reference: bool = False
    """Whether it depends on the reference alone, and so stays for a missing or failed sample."""
    merge: Literal["sum", "max"] = "sum"
    centred_on: tuple[str, str] | None = None
    """For a sum of squared deviations: the statistics (total, weight) that give its mean."""


@dataclass(frozen=True)
class Metric:
    """A figure that an evaluator reports."""

    name: str
    definition: str
    unit: str
    """Empty for a pure number. ``{units}`` stands for the units of the input."""
    better: Literal["higher", "lower"] | None
    formula: Callable[[Sums], Any] | None = None
    """Its value from statistics. Without one it is measured directly and cannot be pooled."""
    empty: float | None = None
    """Its value when there is nothing to measure. None is undefined."""
    dims: tuple[str, ...] = ()
    default: bool = True
    """Whether it is computed when ``metrics`` names none."""
    coverage: bool = False
    """Whether a missing or failed sample enters as 0, not as undefined."""
    of_set: bool = False
    """Whether it exists for a set of samples alone: it is in summaries, and always pooled."""
    reduces: tuple[Literal["mean", "median", "max"], str] | None = None
    """For geometry: the reduction and the per-target variable that give it, skipping NaN."""

    def unit_in(self, units: str | None) -> str:
        """Give its unit for an input in ``units``. It is empty where those are unknown."""
        return self.unit.format(units=units) if units or "{" not in self.unit else ""


@dataclass(frozen=True)
class Evaluator:
    """All that the rest of the package needs to know about one kind of evaluation."""

    name: str
    options: type[Options]
    declare: Callable[[Any], Sequence[Metric]]
    """Every metric that can be asked for under the given options."""
    statistics: Sequence[Statistic] = ()
    dim: str = "sample"
    """The dimension that a summary reduces."""

    def metrics(self, options: Options) -> list[Metric]:
        """Select the metrics that the options ask for. Coverage is never left out."""
        declared = {metric.name: metric for metric in self.declare(options)}
        if options.metrics is None:
            return [metric for metric in declared.values() if metric.default]
        if unknown := [name for name in options.metrics if name not in declared]:
            raise InputError(
                f"The {self.name} evaluator has no metric {some(unknown)}. "
                f"Choose from {', '.join(declared)}."
            )
        asked = {*options.metrics, "coverage"}
        return [metric for metric in declared.values() if metric.name in asked]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, as a class is, since formulas may be lambdas."""
        module = sys.modules[self.options.__module__]
        (name,) = (name for name, value in vars(module).items() if value is self)
        return pkgutil.resolve_name, (f"{module.__name__}:{name}",)

    def options_of(self, attrs: Mapping[Any, Any]) -> Any:
        """Rebuild the options from a result's attrs or a protocol's parameters."""
        return self.options.from_dict({k: attrs[k] for k in self.options.names() if k in attrs})


def ratio(numerator: Any, denominator: Any, empty: Any = np.nan) -> Any:
    """Divide, giving ``empty`` where the denominator is 0."""
    if isinstance(denominator, float | int):  # one item: ten times quicker than np.where
        return numerator / denominator if denominator else empty
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator != 0, numerator / denominator, empty)


def coverage(
    definition: str, part: str, whole: str, *, name: str = "coverage", default: bool = True
) -> Metric:
    """Declare the share that one statistic has of another, which is 0 of nothing."""

    def share(sums: Sums) -> Any:
        return ratio(sums[part], sums[whole], 0.0)

    return Metric(name, definition, "", "higher", share, 0.0, default=default, coverage=True)


def pool(statistics: Sequence[Statistic], parts: Sums, axis: int = 0) -> dict[str, Any]:
    """Merge the statistics of parts (rows, chunks, latitude bins or samples) along an axis."""
    pooled = {}
    for statistic in statistics:
        if statistic.name not in parts:
            continue
        values = np.asarray(parts[statistic.name])
        if statistic.centred_on:
            # The difference of plain sums of squares can come out negative.
            total, weight = (np.asarray(parts[name]) for name in statistic.centred_on)
            mean = ratio(total.sum(axis, keepdims=True), weight.sum(axis, keepdims=True), 0.0)
            values = values + weight * (ratio(total, weight, 0.0) - mean) ** 2
        merged = values.max(axis, initial=0) if statistic.merge == "max" else values.sum(axis)
        pooled[statistic.name] = merged
    return pooled
