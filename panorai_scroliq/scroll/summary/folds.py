"""A fitter's runs on the folds of one family, joined into one run over all their targets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.canonical import canonical_json, json_sha256
from ...core.errors import InputError, some
from ...core.findings import VERDICTS, Finding
from ...core.options import repeated
from ...engine.blocks import BLOCK
from ...runs.compare.repeats import tag_text
from ...runs.run import Run, Runs, label_in
from ..declaration import EXAMINED_CELLS
from ..judging.findings import judge_evidence
from ..spec.headers import LEAST_RATES

_OF_ONE_FIT = ("fold", "time", "checkpoint_sha256", "inputs_sha256", "fitter", EXAMINED_CELLS)
_IN_EVERY_FOLD = ("separation", "extent")
"""The evidence on a whole fit, which the other folds cannot make up for."""
_WORST_FIRST = ("fail", "undecided", "absent", "pass")


def pool_folds(runs: Runs) -> Runs:
    """Join the runs that differ in their fold alone, and keep all others as they are."""
    members: dict[str, list[Run]] = {}
    on_fold: dict[tuple[str, str], dict[int, Run]] = {}
    for name, run in runs.items():
        if not run.fold:
            members[name] = [run]
            continue
        run = _without_own_terms(run).load()
        members.setdefault(_pool_key(run), []).append(run)
        first = on_fold.setdefault(_family(run), {}).setdefault(run.fold, run)
        if first.digests[1] != run.digests[1]:
            raise InputError(
                f"The runs {first.name!r} and {name!r} are on fold {run.fold} of one family, but "
                "their specs differ: one was edited. Score both on the spec as it was frozen."
            )
    joined = {
        own[0].name: _join(own, on_fold[_family(own[0])]) if own[0].fold else own[0]
        for own in members.values()
    }
    twice = repeated(run.name for run in joined.values())
    named = (replace(run, name=own) if run.name in twice else run for own, run in joined.items())
    return {run.name: run for run in named}


def _family(run: Run) -> tuple[str, str]:
    return run.evaluator.name, run.data.attrs["fold_family"]


def _fitter(run: Run) -> str:
    return run.model or label_in(run.name) or run.name


def _without_own_terms(run: Run) -> Run:
    """Drop what only repeats the fold: a tag of that name, and a protocol that pins its spec."""
    attrs = run.data.attrs | {"tags": {n: v for n, v in run.tags.items() if n != "fold"}}
    if "reference_digest" in run.protocol.parameters:
        del attrs["protocol"], attrs["protocol_fingerprint"]
    return run.with_data(run.data.drop_attrs(deep=False).assign_attrs(attrs))


def _pool_key(run: Run) -> str:
    """Spell out all that the folds of one pooled run have in common."""
    options, is_graded = run.options.to_dict(), "sound_area_share" in run.data
    if is_graded:  # which rates pairs wherever a fold has some
        options |= {"sheets": None, "metrics": None}
    frozen = [run.data.attrs.get(n) for n in (*run.evaluator.inputs.shared_attrs, *LEAST_RATES)]
    protocol = run.protocol.is_named and run.protocol.fingerprint
    return canonical_json(
        [_family(run), _fitter(run), run.tags, options, is_graded, frozen, protocol]
    )


def _join(runs: Sequence[Run], of_anyone: Mapping[int, Run]) -> Run:
    """Pool one fitter's folds. Those that only its rivals have become missing rows."""
    first = max(runs, key=lambda run: len(run.metrics))
    name = f"{_fitter(first)} {tag_text(first, first.tags)}".strip()
    if twice := repeated(run.fold for run in runs):
        raise InputError(
            f"The runs {some(run.name for run in runs if run.fold == twice[0])} are all {name!r} "
            f"on fold {twice[0]}, which would count twice. Withdraw all but one, name the runs to "
            "take, or score each with its own --fitter or --tag."
        )
    folds = {run.fold: run for run in sorted(runs, key=lambda run: run.fold)}
    own = {fold: run.data for fold, run in folds.items()}
    wholes = (m.name for m in first.metrics if m.reduces == ("whole", m.name))
    means = {
        figure: np.mean([float(data[figure]) for data in own.values()])
        for figure in wholes
        if all(figure in data for data in own.values())
    }
    attrs = {key: value for key, value in first.data.attrs.items() if key not in _OF_ONE_FIT}
    attrs["spec_sha256"] = attrs["fold_family"]
    attrs["prediction_sha256"] = json_sha256([run.digests[0] for run in folds.values()])
    pooled = replace(
        first,
        data=_concatenated(own, first).assign(means).assign_attrs(attrs),
        name=name,
        algorithm_id=_fitter(first),
        record=None,
        folds=tuple(folds.values()),
    )
    if pooled.evaluator.verdicts:
        attrs[VERDICTS] = json.dumps({one.name: one.to_dict() for one in _findings(pooled)})
    lacking = {fold: _missing_rows(run) for fold, run in of_anyone.items() if fold not in folds}
    data = _concatenated(own | lacking, first).assign(means) if lacking else pooled.data
    return pooled.with_data(data.assign_attrs(attrs))


def _missing_rows(rival: Run) -> xr.Dataset:
    data = rival.data.reset_coords()
    return data[[name for name in rival.of_reference if name in data]].assign(
        {n: xr.zeros_like(data[n]) for n in ("predicted", "scorable") if n in data}
        | {"status": xr.full_like(data["status"], "missing")}
    )


def _concatenated(parts: Mapping[int, xr.Dataset], first: Run) -> xr.Dataset:
    """Put the folds' rows in order. What one lacks, as a fold without pairs does, is blank."""
    item, numbers = first.evaluator.item, sorted(parts)
    ordered = [parts[fold] for fold in numbers]
    variables: dict[Any, xr.Variable] = {}
    for name, like in {n: v for part in ordered for n, v in part.variables.items()}.items():
        if item in like.dims and name != item:
            own = [part.variables.get(name, _blank(like, part.sizes)) for part in ordered]
            if any(one.chunks for one in own):  # a fold that is too large to load
                own = [one.chunk({item: BLOCK}) for one in own]
            variables[name] = xr.Variable.concat(own, item)
    coords: dict[Any, Any] = {
        "fold": (item, np.repeat(numbers, [part.sizes[item] for part in ordered]))
    }
    coords |= {name: first.data[name].variable for name in first.data.indexes if name != item}
    labels = [name for name in first.data.coords if name in variables]
    return xr.Dataset(variables, coords).set_coords(labels)


def _blank(like: xr.Variable, sizes: Mapping[Any, int]) -> xr.Variable:
    fill = np.array("", like.dtype) if like.dtype.kind in "OTU" else np.array(np.nan)
    shape = [sizes.get(dim, size) for dim, size in like.sizes.items()]
    return xr.Variable(like.dims, np.broadcast_to(fill, shape), like.attrs)


def _findings(pooled: Run) -> list[Finding]:
    """Judge the pooled rows. A verdict on a whole fit is that of the worst fold."""
    of_folds = [(run.fold, finding) for run in pooled.folds for finding in run.findings]
    rows = pooled.data.drop_vars(["separation_voxels", "filled_share"], errors="ignore")
    why_absent = {one.name: one.reason for _, one in of_folds if one.verdict == "absent"}
    found = {one.name: one for one in judge_evidence(pooled.with_data(rows), why_absent)}
    for name in _IN_EVERY_FOLD:
        own = [(fold, one) for fold, one in of_folds if one.name == name]
        fold, worst = min(own, key=lambda pair: _WORST_FIRST.index(str(pair[1].verdict)))
        where = "In every fold" if worst.passed else f"Fold {fold}"
        found[name] = replace(worst, reason=f"{where}: {worst.reason}")
    for name, one in found.items():
        if one.passed and pooled.missing_folds and name != "control":  # which is of the rates shown
            found[name] = replace(
                one, verdict="undecided", reason=f"It lacks {pooled.missing_folds}."
            )
    return list(found.values())
