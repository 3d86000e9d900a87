"""A run: one result, with all that is known about how it was scored.

Users hold plain Datasets. `as_run` checks and upgrades one where it comes in, and `Run.to_dataset`
stamps it where it goes out. In between, nothing parses attrs again.
"""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, get_args

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.findings import Finding
from ..core.metrics import COUNTS, Averaging, Metric, Scalar, Statistic, scalars_of, worth_showing
from ..core.notices import NOTICE, notices_of
from ..core.options import Options, choice
from ..core.protocol import EvaluationProtocol
from ..core.record import EvaluationRecord
from ..core.table import Aside
from .citing.presets import Preset
from .evaluator import Evaluator, evaluator_of
from .labels import stamp, unstamp
from .protocols import protocol_in

UNDECLARED = "undeclared"
"""What a record holds in place of a name that is neither given nor known."""
Duplicates = Literal["refuse", "first"]
Rows = NDArray[np.intp]
Tags = Mapping[str, int | float | str]


@dataclass(frozen=True, eq=False)
class Figures:
    """A dataset of an evaluator's metrics: a run, its summary, or a comparison of runs."""

    data: xr.Dataset
    """With plain attrs, and every axis as it was scored."""
    evaluator: Evaluator
    options: Options

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that the options ask for, and any of a scorecard."""
        return self.evaluator.figures(self.options)

    @cached_property
    def scalars(self) -> list[Scalar]:
        """Those metrics as single numbers, as far as the data has what they are made from."""
        return worth_showing([s for s in scalars_of(self.metrics) if s.is_in(self.data)])

    @property
    def statistics(self) -> list[Statistic]:
        """The statistics that it may have."""
        return self.evaluator.statistics_under(self.options)

    @property
    def how(self) -> Averaging:
        """The averaging: the one that was chosen or that the protocol holds, or the evaluator's."""
        return self.data.attrs.get("how", self.evaluator.how)

    @property
    def units(self) -> str | None:
        """The units of the reference, if they are known."""
        return self.data.attrs.get("units")

    @property
    def notices(self) -> list[str]:
        """Those that release 0.1.0 stored with it."""
        return notices_of(self.data)

    @property
    def preset(self) -> Preset | None:
        """The published script that the options follow, if any."""
        return self.evaluator.preset(self.options)

    @property
    def cautions(self) -> list[str]:
        """What must stand beside the figures of that script."""
        preset = self.preset
        return [Aside(f"{preset.name}: {preset.caution}")] if preset and preset.caution else []

    def with_data(self, data: xr.Dataset) -> Self:
        """Return the same with some of its data, or with more."""
        return replace(self, data=data)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, since formulas may be lambdas."""
        return {one.name: getattr(self, one.name) for one in fields(self)}


class Summary(Figures):
    """The figures of a whole set, or of each of its groups, with the counts of `COUNTS`."""

    @cached_property
    def scalars(self) -> list[Scalar]:
        """The metrics that it has, as single numbers."""
        return worth_showing([s for s in scalars_of(self.metrics) if s.metric.name in self.data])

    @property
    def complete(self) -> bool:
        """Whether nothing is missing or failed."""
        return np.array_equal(
            self.data.variables["evaluated"].values, self.data.variables["expected"].values
        )

    @property
    def counts(self) -> dict[str, int]:
        """How many rows were expected, evaluated, missing and failed in a set without groups."""
        return {name: int(self.data.variables[name].values) for name in COUNTS}


@dataclass(frozen=True, eq=False)
class Run(Figures, ABC):
    """A result with a row for each sample (`SampleRun`), or for each target of a spec."""

    name: str = ""
    """Its name in an archive, or the one that the user gave it."""
    algorithm_id: str | None = None
    record: EvaluationRecord | None = None
    """Its record, if it comes straight from an archive."""
    repeats: tuple["Run", ...] = ()
    """Further runs of its model, such as other seeds, with which it shares a row of a table."""
    folds: tuple["Run", ...] = ()
    """The runs whose rows it pools, if it was joined from folds."""

    label: ClassVar[str]
    """The variable that names a row."""
    of_reference: ClassVar[tuple[str, ...]]
    """The variables that describe the reference, and so are equal in comparable runs."""
    identifying: ClassVar[tuple[str, ...]] = ()
    """The variables that tell, besides the digests, what was read of the inputs."""
    native: ClassVar[tuple[str, ...]]
    """The variables that it may have, besides those that are `compared`."""
    incidental: ClassVar[tuple[str, ...]] = ()
    """The attrs that may differ between two scorings of the same run."""
    listed: ClassVar[tuple[str, ...]] = ()
    """The variables that a table of rows shows besides the metrics."""
    provenance: ClassVar[tuple[str, ...]] = ()
    """The attrs that say what was scored, for a report."""

    @classmethod
    def of(cls, result: xr.Dataset, evaluator: Evaluator) -> Self:
        """Check a result of this evaluator, and bring it to the form that it was scored in."""
        data, options = unstamp(result, evaluator)
        if "status" not in data:
            raise InputError("The result has no status. Pass it whole, and unsummarised.")
        record = json.loads(data.attrs.pop("record", "{}"))
        model = data.attrs.pop("algorithm_id", record.get("algorithm_id"))
        name = str(data.attrs.pop("run", ""))
        return cls(data, evaluator, options, name, None if model == UNDECLARED else model).restore()

    @classmethod
    def stamp(cls, result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
        """Prepare a dataset for users. It is one of our own making, so no row repeats."""
        return stamp(result, evaluator)

    @classmethod
    def compared(cls, evaluator: Evaluator, options: Options) -> list[str]:
        """List the variables that a comparison reads."""
        metrics = [metric.variable for metric in evaluator.figures(options)]
        statistics = [statistic.name for statistic in evaluator.statistics_under(options)]
        of_inputs = [cls.label, *cls.of_reference, *cls.identifying]
        return [*metrics, *statistics, *of_inputs, "status", NOTICE]

    def to_dataset(self) -> xr.Dataset:
        """Return the result that users get."""
        names = {"run": self.name, "algorithm_id": self.algorithm_id}
        known = {attr: name for attr, name in names.items() if name}
        return self.stamp(self.data.assign_attrs(known), self.evaluator)

    @cached_property
    def protocol(self) -> EvaluationProtocol:
        """The protocol that it was scored under, or else "ad-hoc" with its options."""
        return protocol_in(self.data.attrs, self.evaluator, self.options)

    @property
    def model(self) -> str | None:
        """What every table calls its model: the declared name, or else the label in its own."""
        label = label_in(self.name)
        return self.algorithm_id or (None if label == self.evaluator.name else label)

    @property
    def tags(self) -> Tags:
        """What tells it from other runs of its model, such as a seed or a step."""
        return checked_tags(self.data.attrs.get("tags", {}))

    @property
    def fold(self) -> int:
        """The number of the one fold that it was scored on, or 0."""
        return self.data.attrs.get("fold", 0) if "fold_family" in self.data.attrs else 0

    @property
    def missing_folds(self) -> str:
        """Those that a pooled run lacks, as in ``folds 2, 3 of 5``, or nothing."""
        count = self.data.attrs["folds"] if self.folds else 0
        missing = sorted({*range(1, count + 1)} - {run.fold for run in self.folds})
        numbers = ", ".join(map(str, missing))
        return f"fold{'s' if missing[1:] else ''} {numbers} of {count}" if missing else ""

    @property
    def dataset_name(self) -> str:
        """Its title, or its public dataset and the split if it has all of that. Or nothing."""
        if title := self.data.attrs.get("title"):
            return str(title)
        names = ("dataset", "split") if self._has_whole_split() else ("dataset",)
        named = (self.data[name] for name in names if name in self.data.coords)
        return " ".join(str(name.values) for name in named if not name.ndim)

    def _has_whole_split(self) -> bool:
        if size := "split" in self.data.coords and self.data["split"].attrs.get("samples"):
            return size == len(set(self.labels))
        # A store of 0.1.0 names the split of whatever part it holds. Its runs keep their titles.
        is_public = self.data.attrs.get("reference_reading", {}).get("dataset")
        return not (is_public and self.protocol.parameters.get("rules"))

    @property
    def labels(self) -> list[str]:
        """The rows' labels as text, or their positions if there are none."""
        return row_labels(self.data, self.evaluator.item, self.label)

    @property
    def assigned(self) -> list[str]:
        """The variables that a user has added."""
        own = {*self.compared(self.evaluator, self.options), *self.native}
        return [str(name) for name in self.data.data_vars if name not in own]

    @property
    def is_lazy(self) -> bool:
        """Whether some of it is still to be computed or read."""
        return dask.is_dask_collection(self.data)

    @cached_property
    def findings(self) -> list[Finding]:
        """Its verdicts, if its evaluator gives any."""
        return self.evaluator.verdicts()(self) if self.evaluator.verdicts else []

    @cached_property
    def summary(self) -> Summary:
        """The figures of the whole set, under the run's averaging."""
        return self.summarize()

    @cached_property
    def complete(self) -> bool:
        """Whether it may be ranked. What a run leaves out must never win it a place."""
        return self.summary.complete and not self.missing_folds

    @classmethod
    def cover(cls, scalar: Scalar, rivals: Sequence[Self]) -> list[bool]:
        """Tell, for complete runs, whether a figure is of all that it should be, and may be ranked.

        The ``rivals`` have the same rows in the same order.
        """
        return [True] * len(rivals)

    def averaged(self, how: str | None) -> Self:
        """Return the same run under another averaging, if one is given."""
        if how is None or choice("how", how, get_args(Averaging)) == self.how:
            return self
        return self.with_data(self.data.assign_attrs(how=how))

    def select(self, names: Iterable[str | None]) -> Self:
        """Keep those of some variables that the run has."""
        return self.with_data(self.data[[n for n in dict.fromkeys(names) if n in self.data]])

    def require_one_model(self) -> None:
        """Refuse a result that has lost variables, or that is of several models."""
        subject, item = f"The run {self.name!r}" if self.name else "The result", self.evaluator.item
        needed = [s for s in scalars_of(self.metrics) if s.metric.coverage or not s.metric.reduces]
        if absent := [scalar.name for scalar in needed if not scalar.is_in(self.data)]:
            raise InputError(f"{subject} lacks {some(absent)}. Pass it with all its variables.")
        if further := [dim for dim in self.data["status"].dims if dim != item]:
            raise InputError(
                f"A record or a run is of one model. {subject} has the dimension "
                f"{some(further)}. Select one, as in .isel({further[0]}=0)."
            )
        if self.data.sizes.get(item) == 0:
            raise InputError(f"{subject} has no {item}. Select one or more.")

    @abstractmethod
    def restore(self) -> Self:
        """Add what an earlier release did not store, and undo ``fillna`` and ``where``."""

    @classmethod
    @abstractmethod
    def join(cls, batches: Sequence[Self], duplicates: Duplicates) -> Self:
        """Join the results of a training loop's batches."""

    @classmethod
    def pool_folds(cls, runs: "Runs") -> "Runs":
        """Join each model's runs on the folds of one family, where its reference can have any."""
        return runs

    @abstractmethod
    def summarize(self, by: Any = None) -> Summary:
        """Reduce the rows to the figures of the set, or of each group."""

    @abstractmethod
    def labels_by(self, by: str) -> NDArray[Any]:
        """Return the group that each row has in a summary by a coordinate."""

    @abstractmethod
    def load(self) -> Self:
        """Compute a run that is going to be read several times, if it fits in memory."""

    @property
    @abstractmethod
    def digests(self) -> tuple[str | None, str | None]:
        """The SHA-256 of the whole prediction and of the whole reference, where they are known."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What was evaluated, for its record."""

    @property
    @abstractmethod
    def passed(self) -> bool:
        """Whether a command that scored it exits 0."""

    @classmethod
    @abstractmethod
    def pins_of(cls, evaluator: Evaluator, reference: Any, options: Any) -> dict[str, Any]:
        """Read a reference, and return its ``reference_digest`` and any other pins."""

    def has_rows_of(self, other: Self, common: bool) -> bool:
        """Tell whether another run is known to have the same rows, without loading their labels."""
        return False

    @abstractmethod
    def same_reference(self, rows: Rows, other: Self, other_rows: Rows) -> NDArray[np.bool_]:
        """Tell, for rows that have the same labels, whether their reference has equal content."""

    def values(self, name: str, rows: Rows) -> NDArray[Any]:
        """Return some rows of a variable, along the first axis."""
        return self.data.variables[name].transpose(self.evaluator.item, ...).values[rows]


Runs = dict[str, Run]
"""Runs by the names that are shown for them."""


def averaged(runs: Runs, how: str | None) -> Runs:
    """Put runs under another averaging, if one is given."""
    return {name: run.averaged(how) for name, run in runs.items()}


def pool_folds(runs: Runs) -> Runs:
    """Make one run of each model's folds. Their references differ, so this precedes grouping."""
    on_fold = next((run for run in runs.values() if run.fold), None)
    return on_fold.pool_folds(runs) if on_fold else runs


def checked_tags(given: Any) -> Tags:
    """Return tags as plain values, in the order of their names."""
    if not isinstance(given, Mapping):
        raise InputError(f"tags must be a dict, such as {{'seed': 1}}, not {given!r:.80}.")
    tags = {name: v.tolist() if hasattr(v, "tolist") else v for name, v in given.items()}
    for name, value in tags.items():
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        is_text = isinstance(value, str) and value.strip()
        if not (
            isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name) and (is_number or is_text)
        ):
            raise InputError(
                f"{name!r:.40}={value!r:.40} is no tag. Name it with one word, and give it a "
                "finite number or text, as in seed=1."
            )
    return dict(sorted(tags.items()))


def label_in(name: str) -> str | None:
    """Return how a run's default name begins: with its label, or else with its evaluator."""
    found = re.fullmatch(r"(.+)-[0-9a-f]{10}", name)
    return found[1] if found else None


def run_class(evaluator: Evaluator) -> type[Run]:
    """Return the class of an evaluator's runs."""
    from .samples import SampleRun  # which imports this module

    return evaluator.run() if evaluator.run else SampleRun


def as_run(given: Any, among: Collection[Evaluator], duplicates: Duplicates = "refuse") -> Run:
    """Take a user's result, or the list of a training loop's results, as one run."""
    if isinstance(given, Run):
        return given
    choice("duplicates", duplicates, get_args(Duplicates))
    batches = []
    for result in given if isinstance(given, list | tuple) else [given]:
        evaluator = evaluator_of(result, among)
        batches.append(run_class(evaluator).of(result, evaluator))
    if not batches:
        raise InputError("The list of results is empty. Score at least one batch.")
    return batches[0].join(batches, duplicates)


def as_result(scored: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Return what an evaluator's function gives users."""
    return run_class(evaluator).stamp(scored, evaluator)


def with_rows(data: Any, dim: str = "sample") -> Any:
    """Add the dimension of the rows to a dataset or an array that is a single row."""
    return data if dim in data.dims else data.expand_dims(dim)


def row_labels(data: Any, dim: str = "sample", label: str = "sample") -> list[str]:
    """List the labels of the rows as text, or their positions if there are none."""
    data = with_rows(data, dim)
    return list(map(str, (data.get_index(dim) if label == dim else data[label].values).tolist()))
