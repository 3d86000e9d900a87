"""Metrics as single named numbers, which is how records and comparisons hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.metrics import Evaluator, Metric
from ..core.options import Options
from ..core.summary import COUNTS
from .evaluators import evaluator_of


@dataclass(frozen=True)
class Figure:
    """A metric, or its value for one class, as in ``iou[3]``."""

    metric: Metric
    label: Any = None

    @property
    def name(self) -> str:
        """What a record or a comparison calls it."""
        return self.metric.name if self.label is None else f"{self.metric.name}[{self.label}]"

    @property
    def pooled_name(self) -> str | None:
        """What a record calls its pooled form, if that differs from the mean."""
        return f"pooled_{self.name}" if self.metric.formula and not self.metric.of_set else None

    def is_in(self, result: xr.Dataset) -> bool:
        """Tell whether a result has what it is made from."""
        metric = self.metric
        return metric.of_set or (metric.reduces[1] if metric.reduces else metric.name) in result

    def of(self, data: xr.Dataset) -> Any:
        """Take its values out of a result or a summary. What was not measured is NaN."""
        if self.metric.name not in data:
            return np.nan
        values = data[self.metric.name].values
        return values if self.label is None else values[..., self.position(data)]

    def position(self, data: xr.Dataset) -> int:
        """Find its class along ``label``."""
        labels = data.get_index("label") if "label" in data.dims else ()
        if self.label not in labels:
            raise InputError(
                f"The result has no label {self.label}, which its classes declare. "
                "Pass it with its labels as they were scored."
            )
        return labels.get_loc(self.label)  # type: ignore[union-attr]


def figures_of(evaluator: Evaluator, options: Options) -> list[Figure]:
    """List the figures that the options ask for."""
    classes: Sequence[int] = getattr(options, "classes", ())
    return [
        Figure(metric, label)
        for metric in evaluator.metrics(options)
        for label in (classes if metric.dims else [None])
    ]


def require_whole(result: xr.Dataset, name: str) -> None:
    """Refuse a summary, or a result whose variables were dropped: both keep a result's attrs."""
    evaluator = evaluator_of(result)
    if not isinstance(result, xr.Dataset) or "status" not in result:
        raise InputError(f"{name} has no status. Pass the whole result, unsummarised.")
    figures = figures_of(evaluator, evaluator.options_of(result.attrs))
    needed = [f for f in figures if f.metric.coverage or not f.metric.reduces]
    if absent := [figure.name for figure in needed if not figure.is_in(result)]:
        raise InputError(f"{name} lacks {some(absent)}. Pass it with all its variables.")


def require_one_model(result: xr.Dataset) -> None:
    """Refuse what cannot be one record or one run."""
    require_whole(result, "The result")
    if further := [dim for dim in result["status"].dims if dim != evaluator_of(result).dim]:
        raise InputError(
            f"A record or a run is of one model, and this result has the dimension "
            f"{some(further)}. Select one, as in .isel({further[0]}=0)."
        )


def record_names(figures: Sequence[Figure]) -> list[str]:
    """List what a record holds: the means, the pooled forms, and the counts."""
    pooled = [figure.pooled_name for figure in figures if figure.pooled_name]
    return [*(figure.name for figure in figures), *pooled, *COUNTS]
