"""Refusing runs that cannot be compared, and lining up the rows of those that can."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.canonical import thaw
from ...core.errors import InputError, some
from ...core.pairing import spelled_as
from ...core.table import brief
from ..pins import SPLIT_PINS
from ..run import Rows, Run, Runs, with_rows

SharedRows = dict[str, Rows]
"""For each run, the positions of the rows that all share, in the order of their labels."""

_OF_THE_NAME = ("protocol_id", "version")
# A test set that grew has other pins, and so another version or name.
_OF_THE_SPLIT = (*SPLIT_PINS, *_OF_THE_NAME)
USE_COMMON = "To compare on what they share, pass common=True (--common)."


class IncomparableError(InputError):
    """Runs differ in their protocol or in their reference."""


@dataclass(frozen=True)
class MatchedRuns:
    """Runs of one protocol, with the same rows of one reference in the same order."""

    runs: Runs
    left_out: int
    """How many rows some run has, and not all share."""
    verdicts: dict[str, dict[str, str]]
    """Each run's verdict on each piece of evidence, if its evaluator gives any."""
    members: dict[str, list[str]]
    """The names that were given, each with those of its run and of that run's repeats."""

    @cached_property
    def first(self) -> Run:
        """A run that stands for what all have in common: the first with the most figures."""
        return max(self.runs.values(), key=lambda run: len(run.metrics))

    @classmethod
    def of(cls, runs: Runs, *, common: bool = False, group: str | None = None) -> Self:
        """Check and order the runs. What is compared is computed, unless it is too large."""
        each = {
            name: {f"{name} ({one.name})": one for one in (run, *run.repeats)}
            if run.repeats
            else {name: run}
            for name, run in runs.items()
        }
        runs = {name: run for own in each.values() for name, run in own.items()}
        _require_same_terms(runs, common)  # before anything is computed
        verdicts: dict[str, dict[str, str]] = {
            name: {finding.name: finding.verdict or "" for finding in run.findings}
            for name, run in runs.items()
        }
        runs = {
            name: run.select([*run.compared(run.evaluator, run.options), group]).load()
            for name, run in runs.items()
        }
        rows, left_out = require_comparable(runs, common)
        if rows is not None:
            runs = {name: _take(run, rows[name]) for name, run in runs.items()}
        return cls(runs, left_out, verdicts, {name: list(own) for name, own in each.items()})

    def among(self, names: Collection[str]) -> Self:
        """Keep some of the runs, with the rows that they have."""
        members = {name: self.members[name] for name in names}
        runs = {name: self.runs[name] for own in members.values() for name in own}
        verdicts = {name: self.verdicts[name] for name in runs}
        return replace(self, runs=runs, verdicts=verdicts, members=members)

    def merged(self, values: Any, reduce: Callable[..., Any]) -> NDArray[Any]:
        """Reduce what each run has, along the first axis, to one for each name."""
        ends = np.cumsum([len(own) for own in self.members.values()])
        with np.errstate(invalid="ignore"):
            return np.array([reduce(own, axis=0) for own in np.split(np.array(values), ends[:-1])])


def _take(run: Run, rows: Rows) -> Run:
    item = run.evaluator.item
    in_order = np.array_equal(rows, np.arange(run.data.sizes[item]))
    return run if in_order else run.with_data(run.data.isel({item: rows}))


def require_comparable(runs: Runs, common: bool = False) -> tuple[SharedRows | None, int]:
    """Refuse runs that differ in protocol or reference. Nothing else decides that.

    Return the rows that they share, or None where those are alike already, and how many rows
    ``common`` leaves out.
    """
    _require_same_terms(runs, common)
    _require_same_scenes(runs)
    first = next(iter(runs.values()))
    if all(run.has_rows_of(first, common) for run in runs.values()):
        return None, 0
    runs = {
        name: run.with_data(with_rows(run.data, run.evaluator.item)) for name, run in runs.items()
    }
    return _shared_rows(runs, common)


def _require_same_scenes(runs: Runs) -> None:
    """Refuse runs that scored other samples together."""
    name = next(iter(runs.values())).options.joined_by
    scenes = [
        run.data[name].to_series().rename(str)
        for run in runs.values()
        if name in run.data.coords and run.data[name].dims == ("sample",)
    ]
    if len(scenes) > 1 and all(own.index.is_unique for own in scenes):
        pairs = pd.concat(scenes, axis=1, join="inner", ignore_index=True)
        if pairs.ne(pairs[0], axis=0).any(axis=None):
            raise IncomparableError(
                f"The runs {some(runs)} have different references: their samples differ in {name}. "
                "Score them against one reference."
            )


def _terms(run: Run, common: bool) -> dict[str, Any]:
    """List what comparable runs agree in. An option that a protocol leaves out has its default."""
    terms = run.protocol.to_dict()
    parameters = terms.pop("parameters")
    parameters.pop("reference_reading", None)  # the reference's content decides, not its files
    terms |= thaw(run.options.implied_values()) | parameters
    for option in fields(run.options):
        if "may_differ" in option.metadata:
            del terms[option.name]
    terms |= {name: run.data.attrs.get(name) for name in run.evaluator.inputs.shared_attrs}
    terms["how"] = run.how
    return {name: value for name, value in terms.items() if not (common and name in _OF_THE_SPLIT)}


def has_own_name(run: Run) -> bool:
    """Tell whether a user named a run's protocol. One from a signature has at most a preset's."""
    name = run.protocol.protocol_id.removesuffix("-changed")
    return run.protocol.is_named and not (run.preset and name == run.preset.name)


def _require_same_terms(runs: Runs, common: bool) -> None:
    """Set each run against one that is named, if any is. A run without a name agrees with any."""
    terms = {name: _terms(run, common) for name, run in runs.items()}
    first = max(runs, key=lambda name: has_own_name(runs[name]))
    own = terms.pop(first)
    for name, other in terms.items():
        differing = [key for key in {**own, **other} if own.get(key) != other.get(key)]
        if not has_own_name(runs[name]):
            differing = [key for key in differing if key not in _OF_THE_NAME]
        if "evaluator" in differing:
            differing = ["evaluator"]
        elif "metrics" in differing:  # these follow from it, and it may from another option
            differing = [k for k in differing if k not in ("metric_names", "empty_set_values")]
            if set(differing) - {"metrics", *_OF_THE_SPLIT}:
                differing.remove("metrics")
        if not differing:
            continue
        causes = (f"{k} is {brief(own.get(k))} against {brief(other.get(k))}" for k in differing)
        way_out = "Score both under one protocol, against one reference."
        if set(differing) <= set(_OF_THE_SPLIT):
            way_out = USE_COMMON
        elif differing == ["how"]:
            way_out = "Choose one averaging for both, with how (--how)."
        of_reference = set(differing) <= set(runs[first].evaluator.inputs.shared_attrs)
        raise IncomparableError(
            f"The runs {first!r} and {name!r} have different "
            f"{'references' if of_reference else 'protocols'}, and are not comparable: "
            f"{'; '.join(causes)}. {way_out}"
        )


def _shared_rows(runs: Runs, common: bool) -> tuple[SharedRows, int]:
    """Find the rows that have one label and one reference in all runs."""
    first = next(iter(runs))
    spellings = runs[first].labels
    labels = {
        name: pd.Index(spelled_as(run.labels, spellings), object) for name, run in runs.items()
    }
    item, shared, every = runs[first].evaluator.item, labels[first], labels[first]
    for name, own in labels.items():
        if not own.is_unique:
            raise InputError(
                f"The run {name!r} repeats the {item} {some(own[own.duplicated()].unique())}, "
                "which would count twice. Keep each once."
            )
        if own.equals(labels[first]):
            continue
        if not common and len(odd := own.symmetric_difference(labels[first])):
            way_out = USE_COMMON if own.isin(labels[first]).any() else "They share none."
            raise IncomparableError(
                f"The runs {first!r} and {name!r} have different references: only one has the "
                f"{item} {some(odd)} ({len(odd):,} in all). {way_out}"
            )
        shared, every = shared.intersection(own), every.union(own)
    shared = shared.sort_values()
    rows = {name: own.get_indexer(shared) for name, own in labels.items()}

    same = np.ones(len(shared), bool)
    known = next((name for name, run in runs.items() if "reference_digest" in run.data), first)
    for name in (name for name in runs if name != known):
        same &= runs[known].same_reference(rows[known], runs[name], rows[name])
        if not common and not same.all():
            raise IncomparableError(
                f"The runs {known!r} and {name!r} have different references: the content of the "
                f"{item} {some(shared[~same])} differs ({(~same).sum():,} in all). "
                + (USE_COMMON if same.any() else "They share none.")
            )
    if not same.any():
        raise IncomparableError(
            f"The references of the runs {some(runs)} share no {item} with the same label and "
            "content. Score them against one reference."
        )
    return {name: own[same] for name, own in rows.items()}, len(every) - int(same.sum())
