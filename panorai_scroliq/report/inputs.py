"""What a run scored, for its pictures, and the check that it is still the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.table import cell_text, percent
from ..runs.compare.matching import require_comparable
from ..runs.digests import DIGESTS, side_digests
from ..runs.evaluator import SIDES
from ..runs.run import Run, row_labels, with_rows
from .runs import sample_scalar, worst_rows

PICTURED = 3
"""How many samples of each protocol a report shows."""


@dataclass(frozen=True)
class WithInputs:
    """A run, and what its evaluator's function was given."""

    run: Run
    sides: Sequence[Any]
    images: Any = None
    """The photographs of some samples, which were not scored."""

    @property
    def subject(self) -> str:
        """What an error calls the run."""
        return f"the run {self.run.name!r}" if self.run.name else "the result"

    def row(self, label: str) -> xr.Dataset:
        """Return a sample's part of the result."""
        return select(self.run.data, [label], self.subject)

    def status(self, label: str) -> str:
        """Say how a sample fared."""
        return self.row(label)["status"].item()

    def caption(self, model: str, label: str, by: str | None) -> str:
        """Name the model, with a sample's figure and coverage, or else with why it has none."""
        row, scalar = self.row(label), sample_scalar(self.run, by)
        if (status := self.status(label)) == "ok":
            figure = f"{scalar.name} {cell_text(scalar.of(row)[0])}"
            said = f"{figure}, coverage {percent(row['coverage'].item())}"
        else:
            said = ". ".join(filter(None, [status, *row["reason"].values]))
        return f"{model or 'prediction'}: {said}"

    def of(self, labels: Sequence[str]) -> list[Any]:
        """Select samples on each side."""
        named = zip(self.sides, SIDES, strict=False)
        return [select(data, labels, f"The {side} of {self.subject}") for data, side in named]

    def require_scored(self, labels: Sequence[str]) -> None:
        """Refuse other content than was scored: by its digests, or else by scoring it again."""
        if not labels:
            return
        run = self.run.with_data(select(self.run.data, labels, self.subject))
        if DIGESTS[0] not in run.data:
            own = {metric.name for metric in run.options.added()[0]}  # whose code is not at hand
            built_in = [metric.name for metric in run.metrics if metric.name not in own]
            options = run.options.keywords() | ({"metrics": built_in} if own else {})
            sides = self.sides if run.options.joined_by else self.of(labels)
            again = run.evaluator.score(*sides, on_error="record", **options)
            again = select(again, labels, f"The reference of {self.subject}")
            self._require("prediction or reference", labels, same_figures(run, again.compute()))
            return
        for side in reversed(SIDES):
            scored = run.data[f"{side}_digest"].values
            self._require(side, labels, self.digests(side, labels) == scored)

    def digests(self, side: str, labels: Sequence[str]) -> Any:
        """Hash some samples of one side."""
        data = select(self.sides[SIDES.index(side)], labels, f"The {side} of {self.subject}")
        return np.ravel(side_digests(self.run.evaluator, data, side, tolerate=side == "prediction"))

    def _require(self, side: str, labels: Sequence[str], same: Any) -> None:
        if not same.all():
            raise InputError(
                f"The {side} of {some(np.array(labels)[~same].tolist())} is not what "
                f"{self.subject} scored. Give the inputs as they were then, or score them again."
            )


def same_figures(run: Run, again: xr.Dataset) -> Any:
    """Tell for each sample whether scoring it again gave the run's figures."""
    scalars = [one for one in run.scalars if not one.metric.of_set and one.is_in(again)]
    return np.all(
        [np.isclose(np.ravel(s.of(again)), s.of(run.data), equal_nan=True) for s in scalars], 0
    )


def select(data: Any, labels: Sequence[str], name: str) -> Any:
    """Select samples by their labels as text."""
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise InputError(f"{name} is {data!r:.60}. Give the dataset that was scored.")
    rows = {label: row for row, label in enumerate(row_labels(data))}
    if absent := [label for label in labels if label not in rows]:
        raise InputError(f"{name} has no sample {some(absent)}. It has {some(rows)}.")
    return with_rows(data).isel(sample=[rows[label] for label in labels])


def checked_worst(shown: Mapping[str, WithInputs], by: str | None) -> list[str]:
    """Take the models' worst samples by turns, and check that the inputs still hold them."""
    runs = {model: one.run for model, one in shown.items()}
    shared, _ = require_comparable(runs, common=True)
    rankings = []
    for model, run in runs.items():
        if shared is not None:
            run = run.with_data(run.data.isel(sample=np.sort(shared[model])))
        labels = run.labels
        rankings.append([labels[row] for row in worst_rows(run, sample_scalar(run, by), PICTURED)])
    by_turns = (label for label in chain(*zip_longest(*rankings)) if label is not None)
    labels = list(dict.fromkeys(by_turns))[:PICTURED]
    for one in shown.values():
        one.require_scored([label for label in labels if one.status(label) == "ok"])
    if labels and len(runs) > 1 and not all(DIGESTS[0] in run.data for run in runs.values()):
        found = {tuple(one.digests("reference", labels)) for one in shown.values()}
        if len(found) > 1:
            raise InputError(f"The references of {some(runs)} differ. Report each on its own.")
    return labels
