"""Naming runs, refusing those that cannot be compared, and lining up the samples of the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import thaw
from ...core.errors import InputError, some
from ...core.findings import VERDICTS
from ...core.notices import NOTICE
from ...core.options import repeated, sequence
from ...core.protocol import EvaluationProtocol
from ...core.table import brief
from ...registry import evaluator_of
from ..evaluator import Evaluator
from ..labels import loaded
from ..protocols.freezing import protocol_of
from ..protocols.pins import SPLIT_PINS
from ..summaries import findings_in, labelled, require_whole
from ..summary import Duplicates

Runs = dict[str, xr.Dataset]


_RUN_DIMS = ("run", "model")


def named_runs(runs: Any, duplicates: Duplicates = "refuse") -> Runs:
    """Take a mapping of names to results, a list of runs, or a result over ``run`` or ``model``."""
    if isinstance(runs, xr.Dataset):
        pairs = list(_unstacked(runs))
    elif isinstance(runs, Mapping):
        pairs = list(runs.items())
    else:
        pairs = [(_run_name(run), run) for run in sequence("runs", runs)]
    if not pairs:
        raise InputError("There are no runs. Give at least one result.")
    if twice := repeated(str(name) for name, _ in pairs):
        raise InputError(f"Several runs are named {some(twice)}. Give each its own name.")
    return {str(name): _checked_run(str(name), labelled(run, duplicates)) for name, run in pairs}


def _unstacked(stack: xr.Dataset) -> Iterator[tuple[Any, xr.Dataset]]:
    stack = labelled(stack)
    dim = next((dim for dim in _RUN_DIMS if dim in stack.dims), None)
    if dim is None:
        raise InputError(
            "This is one result, without a dimension 'model' or 'run'. Give several, as in "
            "{'a': result_a, 'b': result_b}."
        )
    for position, name in enumerate(stack.get_index(dim)):
        own = {VERDICTS: stack[VERDICTS].values[position]} if VERDICTS in stack.coords else {}
        yield name, stack.isel({dim: position}, drop=True).assign_attrs(own)


def _run_name(run: Any) -> Any:
    evaluator_of(run)
    labels = [run[dim].item() for dim in _RUN_DIMS if dim in run.coords and not run[dim].ndim]
    if not (names := [*labels, *filter(None, [run.attrs.get("run")])]):
        raise InputError(
            "A result in the list has no name. Give a mapping, as in {'a': result_a, ...}."
        )
    return names[0]


def _checked_run(name: str, run: Any) -> xr.Dataset:
    require_whole(run, f"The run {name!r}" if name else "The result")
    dim, run = evaluator_of(run).rows.dim, evaluator_of(run).rows.expanded(run)
    if run["status"].dims != (dim,) or not run.sizes[dim]:
        raise InputError(
            f"The run {name!r} has the sizes {dict(run['status'].sizes)}, and needs one or more "
            f"along {dim!r} alone. Select along the others."
        )
    return run


SharedRows = dict[str, NDArray[np.intp]]
"""For each run, the positions of the samples that all share, in the order of their labels."""

# A test set that grew has other pins, and so another version or name.
_OF_THE_SPLIT = (*SPLIT_PINS, "protocol_id", "version")
_WAY_OUT = "To compare on what they share, pass common=True (--common)."


class IncomparableError(InputError):
    """Runs differ in their protocol or in their reference."""


@dataclass(frozen=True)
class MatchedRuns:
    """Runs of one protocol, with the same samples of one reference in the same order."""

    evaluator: Evaluator
    protocol: EvaluationProtocol
    runs: Runs
    left_out: int
    """How many samples some run has, and not all share."""
    verdicts: Mapping[str, Mapping[str, str]]
    """Each run's verdict on each piece of evidence, if its evaluator gives any."""

    @property
    def attrs(self) -> Mapping[Any, Any]:
        """The options and units, which all the runs have alike."""
        return next(iter(self.runs.values())).attrs

    @classmethod
    def of(cls, runs: Runs, *, common: bool = False, group: str | None = None) -> "MatchedRuns":
        """Check and order the runs. What is compared is computed, unless it is too large."""
        first = next(iter(runs.values()))
        evaluator = evaluator_of(first)
        _require_one_protocol(runs, common)  # before anything is computed
        verdicts = {
            name: {finding.name: finding.verdict or "" for finding in findings_in(run)}
            for name, run in runs.items()
        }
        runs = _loaded(runs, evaluator, group)
        rows, left_out = require_comparable(runs, common)
        if rows is not None:
            runs = {name: run.isel({evaluator.rows.dim: rows[name]}) for name, run in runs.items()}
        return cls(evaluator, protocol_of(first), runs, left_out, verdicts)


def require_comparable(runs: Runs, common: bool = False) -> tuple[SharedRows | None, int]:
    """Refuse runs that differ in protocol or reference. Nothing else decides that.

    Give the rows that they share, or None where those are alike already, and how many samples
    ``common`` leaves out.
    """
    _require_one_protocol(runs, common)
    evaluator = evaluator_of(next(iter(runs.values())))
    if evaluator.inputs.sealed_as and _of_one_seal(runs, evaluator, common):
        return None, 0
    return _shared(runs, evaluator, common)


def _to_agree_in(run: xr.Dataset, common: bool) -> dict[str, Any]:
    """List what two comparable runs agree in. An option that is left out has its default."""
    terms = protocol_of(run).to_dict()
    parameters = terms.pop("parameters")
    options = evaluator_of(run).options
    later = [f for f in fields(options) if f.name not in options.written_names()]
    terms |= {field.name: thaw(field.default) for field in later} | parameters
    terms |= {name: run.attrs.get(name) for name in evaluator_of(run).inputs.shared_attrs}
    return {name: value for name, value in terms.items() if not (common and name in _OF_THE_SPLIT)}


def _require_one_protocol(runs: Runs, common: bool) -> None:
    (first, own), *others = ((name, _to_agree_in(run, common)) for name, run in runs.items())
    for name, other in others:
        differing = [key for key in {**own, **other} if own.get(key) != other.get(key)]
        if "evaluator" in differing:
            differing = ["evaluator"]
        elif "metrics" in differing:  # these follow from it, and it may from another option
            differing = [k for k in differing if k not in ("metric_names", "empty_set_values")]
            if set(differing) - {"metrics", *_OF_THE_SPLIT}:
                differing.remove("metrics")
        if differing:
            causes = "; ".join(
                f"{key} is {brief(own.get(key))} against {brief(other.get(key))}"
                for key in differing
            )
            way_out = "Score both under one protocol, against one reference."
            of_reference = evaluator_of(runs[first]).inputs.shared_attrs
            what = "references" if set(differing) <= set(of_reference) else "protocols"
            raise IncomparableError(
                f"The runs {first!r} and {name!r} have different {what}, and are not comparable: "
                f"{causes}. " + (_WAY_OUT if set(differing) <= set(_OF_THE_SPLIT) else way_out)
            )


def _loaded(runs: Runs, evaluator: Evaluator, group: str | None) -> Runs:
    rows, first = evaluator.rows, next(iter(runs.values()))
    wanted = [metric.variable for metric in evaluator.metrics_of(first.attrs)]
    wanted += [statistic.name for statistic in evaluator.statistics]
    names = dict.fromkeys([*wanted, "status", rows.label, "reference_digest", *rows.frozen, group])
    return {
        key: loaded(run[[n for n in (*names, NOTICE) if n in run]], evaluator)
        for key, run in runs.items()
    }


def _of_one_seal(runs: Runs, evaluator: Evaluator, common: bool) -> bool:
    """Tell, out of core, whether runs on a sealed reference have the same rows already."""
    (first, own), *others = runs.items()
    attr, label = evaluator.inputs.sealed_as[-1], evaluator.rows.label
    for name, other in others:
        seals = own.attrs.get(attr), other.attrs.get(attr)
        if seals[0] != seals[1] and not common:
            raise IncomparableError(
                f"The runs {first!r} and {name!r} have different references: {attr} is "
                f"{seals[0]} against {seals[1]}. {_WAY_OUT}"
            )
        ids = own[label].data, other[label].data
        if seals[0] != seals[1] or ids[0].shape != ids[1].shape or (ids[0] != ids[1]).any():
            return False
    return True


def _shared(runs: Runs, evaluator: Evaluator, common: bool) -> tuple[SharedRows, int]:
    """Find the samples that have one label and one reference in all runs."""
    dim = evaluator.rows.dim
    runs = {name: evaluator.rows.expanded(run) for name, run in runs.items()}
    labels = {name: pd.Index(evaluator.rows.labels(run)) for name, run in runs.items()}
    first = next(iter(runs))
    shared = every = labels[first]
    for name, own in labels.items():
        if not own.is_unique:
            raise InputError(
                f"The run {name!r} repeats the {dim} {some(own[own.duplicated()].unique())}, "
                "which would count twice. Keep each once."
            )
        way_out = _WAY_OUT if own.isin(labels[first]).any() else "They share none."
        if not common and len(odd := own.symmetric_difference(labels[first])):
            raise IncomparableError(
                f"The runs {first!r} and {name!r} have different references: only one has the "
                f"{dim} {some(odd)} ({len(odd):,} in all). {way_out}"
            )
        shared, every = shared.intersection(own), every.union(own)
    shared = shared.sort_values()
    rows = {name: own.get_indexer(shared) for name, own in labels.items()}

    same = np.ones(len(shared), bool)
    known = next((name for name, run in runs.items() if "reference_digest" in run), first)
    for name, run in runs.items():
        same &= _same_reference(runs[known], rows[known], run, rows[name], evaluator)
        if not common and not same.all():
            raise IncomparableError(
                f"The runs {known!r} and {name!r} have different references: the content of the "
                f"{dim} {some(shared[~same])} differs ({(~same).sum():,} in all). "
                + (_WAY_OUT if same.any() else "They share none.")
            )
    if not same.any():
        raise IncomparableError(
            f"The references of the runs {some(runs)} share no {dim} with the same label and "
            "content. Score them against one reference."
        )
    return {name: own[same] for name, own in rows.items()}, len(every) - int(same.sum())


def _same_reference(
    one: xr.Dataset, its_rows: Any, other: xr.Dataset, other_rows: Any, evaluator: Evaluator
) -> NDArray[np.bool_]:
    """Compare references by their digests or, without those, by what the runs keep of them."""

    def columns(name: str) -> Iterator[NDArray[Any]]:
        for run, rows in ((one, its_rows), (other, other_rows)):
            yield run[name].transpose(evaluator.rows.dim, ...).values[rows]

    same = np.ones(len(its_rows), bool)
    if one is other:
        return same
    if "reference_digest" in one and "reference_digest" in other:
        return np.equal(*columns("reference_digest"))
    frozen = evaluator.rows.frozen
    for name in (*frozen, *(s.name for s in evaluator.statistics if s.of_reference)):
        if name in one and name in other:
            # Sums differ in their last digits with the chunks. Frozen coordinates never do.
            close = np.isclose(*columns(name), 0 if name in frozen else 1e-9, 0, True)  # type: ignore[call-overload]
            same &= close.all(axis=tuple(range(1, close.ndim)))
    return same


def dataset_of(run: xr.Dataset) -> str:
    """Name the public dataset and the split that a run is of, if it is of one."""
    named = (run.coords[name] for name in ("dataset", "split") if name in run.coords)
    return " ".join(str(name.values) for name in named if not name.ndim)


def group_among(runs: Runs, group: str | None) -> str | None:
    """Take the first of names such as ``house,area`` that is a coordinate of these runs."""
    known = next(iter(runs.values())).variables
    return next((name for name in (group or "").split(",") if name in known), group)
