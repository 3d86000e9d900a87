"""Runs under several protocols: sorting them, and whether the order of models depends on them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import COUNTS, Averaging
from ...core.notices import notices_in, warn_of
from ...core.options import choice, distinct_names, repeated
from ...core.protocol import AD_HOC, EvaluationProtocol
from ...sphere.ranges.papers.presets import cautions_of
from ..protocols.digests import input_digests
from ..protocols.freezing import protocol_of
from .comparison import chosen_scalars, compare, ranking, with_long_names
from .matching import (
    IncomparableError,
    MatchedRuns,
    Runs,
    dataset_of,
    group_among,
    named_runs,
    require_comparable,
)

_KEPT = ("value", "place", *COUNTS, "complete", "coverage", "unequal_coverage")


def sensitivity(
    runs: Mapping[str, Any] | Sequence[xr.Dataset],
    *,
    how: Averaging | None = None,
    metrics: Sequence[str] | None = None,
    common: bool = False,
) -> xr.Dataset:
    """Rank the same models under several protocols, and find where their order flips.

    Two models flip in a metric when one is better under one protocol, and the other under
    another. Ties and incomplete runs flip nothing. `compare` tells whether a lead is more than
    noise.

    Parameters
    ----------
    runs
        A mapping of each protocol's name to its runs, in any form that `compare` takes; or a list
        of an archive's runs, where one model's runs have one label, or else equal predictions.
    how, metrics, common
        As in `compare`. By default, the metrics are those that all protocols have.

    Returns
    -------
    xarray.Dataset
        ``value`` and ``place`` over ``protocol``, ``run`` and ``metric``; each run's completeness,
        as in `compare`; ``flipped`` over ``metric``, ``run`` and ``other``; and ``flips``, the
        number of pairs that flip in each metric. A model that lacks a protocol is NaN there.

    Examples
    --------
    One model errs at the pole, and the other, by less, at the equator:

    >>> reference, row = ps.erp(np.ones((8, 16))), np.arange(8)[:, None]
    >>> models = {"polar": reference.value + (row == 0), "level": reference.value + (row == 4) / 2}
    >>> runs = {
    ...     weighting: {
    ...         name: ps.range_metrics(prediction, reference, weighting=weighting)
    ...         for name, prediction in models.items()
    ...     }
    ...     for weighting in ("solid_angle", "pixel")
    ... }
    >>> mae = ps.sensitivity(runs).sel(metric="mae")
    >>> mae.place.values.tolist(), int(mae.flips)
    ([[1.0, 2.0], [2.0, 1.0]], 1)
    """
    if isinstance(runs, xr.Dataset):
        raise InputError("This is one result. Give a mapping of each protocol's name to its runs.")
    grouped: Any = runs
    if not isinstance(runs, Mapping):
        named = named_runs(runs)
        grouped = {
            protocol: {model: named[name] for model, name in own.items()}
            for protocol, own in by_protocol(named, common=common).items()
        }
    if len(grouped) < 2:
        raise InputError("There are fewer than two protocols. For one, use ps.compare.")
    protocols = distinct_names("The protocols", map(str, grouped))
    all_matched = [MatchedRuns.of(named_runs(own), common=common) for own in grouped.values()]
    if len(evaluators := {matched.evaluator.name for matched in all_matched}) > 1:
        raise InputError(
            f"The protocols are for different evaluators, {some(sorted(evaluators))}. "
            "Select the runs of one."
        )
    tables = [ranking(matched, chosen_scalars(matched, metrics), how) for matched in all_matched]
    warn_of(dict.fromkeys(line for table in tables for line in notices_in(table.attrs)))
    return across_protocols(dict(zip(protocols, tables, strict=True)))


def across_protocols(tables: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Find the flips among the rankings, or the comparisons, of one evaluator's protocols."""
    fingerprints = [table.attrs["protocol_fingerprint"] for table in tables.values()]
    table = _stacked_rankings([table[list(_KEPT)] for table in tables.values()])
    table = table.assign_coords(protocol=list(tables), fingerprint=("protocol", fingerprints))
    place = table["place"].transpose("protocol", "metric", "run").values
    lead = place[..., None] - place[..., None, :]
    flipped = (lead < 0).any(axis=0) & (lead > 0).any(axis=0)
    variables = {
        "flipped": (("metric", "run", "other"), flipped, "whether each leads under some protocol"),
        "flips": ("metric", flipped.sum(axis=(1, 2)) // 2, "pairs of models whose order flips"),
    }
    table = table.assign(with_long_names(variables)).assign_coords(other=table["run"].values)
    ways = [one.attrs["how"] for one in tables.values()]
    table.attrs = {"evaluator": table.attrs["evaluator"], "how": ways[0]}
    protocols = [EvaluationProtocol.from_json(one.attrs["protocol"]) for one in tables.values()]
    if cautions := [line for protocol in protocols for line in cautions_of(protocol.parameters)]:
        table.attrs["cautions"] = list(dict.fromkeys(cautions))
    if len(set(ways)) > 1:
        table = table.assign_coords(how=("protocol", ways)).assign_attrs(how="by protocol")
    return table


def _stacked_rankings(tables: Sequence[xr.Dataset]) -> xr.Dataset:
    """Stack rankings, with every model and the metrics that all have."""
    models = list(dict.fromkeys(name for table in tables for name in table["run"].values.tolist()))
    first = tables[0]
    shared = first["metric"][np.all([first["metric"].isin(t["metric"].values) for t in tables], 0)]
    absent = dict.fromkeys(COUNTS, 0) | {"complete": False, "unequal_coverage": False}
    tables = [t.sel(metric=shared.values).reindex(run=models, fill_value=absent) for t in tables]
    return xr.concat(tables, "protocol", data_vars="all", coords="minimal", compat="override")


@dataclass(frozen=True)
class Comparisons:
    """A comparison for each protocol, and a sensitivity for each evaluator that has several."""

    comparisons: dict[str, xr.Dataset]
    sensitivities: list[xr.Dataset]
    alone: list[str]
    """The runs that no other run shares a protocol and a reference with."""

    @classmethod
    def of(
        cls,
        runs: Runs,
        *,
        chosen: bool,
        baseline: str | None = None,
        common: bool = False,
        group: str | None = None,
        **settings: Any,
    ) -> "Comparisons":
        """Compare as `compare` does. Of runs that were ``chosen``, none may be left alone."""
        runs = named_runs(runs)
        if len(runs) < 2:
            raise InputError(f"There is only the run {some(runs)}. Give at least two.")
        grouped = by_protocol(runs, common=common)
        groups = {protocol: own for protocol, own in grouped.items() if len(own) > 1}
        alone = [name for own in grouped.values() if len(own) == 1 for name in own.values()]
        if alone and (chosen or not groups):
            require_comparable({alone[0]: runs[alone[0]]} | runs, common)
        models = {key: m for own in groups.values() for m, run in own.items() for key in (m, run)}
        model = None if baseline is None else models[choice("baseline", baseline, list(models))]

        comparisons = {
            protocol: compare(
                {name: runs[run] for name, run in own.items()},
                baseline=model if model in own else None,
                common=common,
                group=group_among({run: runs[run] for run in own.values()}, group),
                **settings,
            )
            for protocol, own in groups.items()
        }
        by_evaluator: dict[str, dict[str, xr.Dataset]] = {}
        for protocol, comparison in comparisons.items():
            by_evaluator.setdefault(comparison.attrs["evaluator"], {})[protocol] = comparison
        sensitivities = [
            across_protocols(own)
            for own in by_evaluator.values()
            if len(repeated(name for protocol in own for name in groups[protocol])) > 1
        ]
        return cls(comparisons, sensitivities, alone)


def by_protocol(
    runs: Runs, *, common: bool = False, models: Mapping[str, str] | None = None
) -> dict[str, dict[str, str]]:
    """Group comparable runs: each one's name, by the name of its group and of its model."""
    groups: list[Runs] = []
    for name, run in runs.items():
        if group := next((own for own in groups if _belongs(name, run, own, common)), None):
            group[name] = run
        else:
            groups.append({name: run})
    firsts = [next(iter(own.values())) for own in groups]
    mixed = len({first.attrs["evaluator"] for first in firsts}) > 1
    titles = [_title(first, mixed) for first in firsts]
    alike, models = repeated(titles), {**_models(groups), **(models or {})}
    grouped: dict[str, dict[str, str]] = {}
    for title, first, own in zip(titles, firsts, groups, strict=True):
        title = f"{title} {protocol_of(first).fingerprint[:10]}" if title in alike else title
        title = f"{title} ({len(grouped) + 1})" if title in grouped else title
        twice = repeated(models[name] for name in own)
        grouped[title] = {n if models[n] in twice else models[n]: n for n in own}
    return grouped


def _title(run: xr.Dataset, with_evaluator: bool) -> str:
    dataset, protocol = dataset_of(run), protocol_of(run).protocol_id
    dataset += f" {run.attrs['evaluator']}" * bool(dataset and with_evaluator)
    return dataset if dataset and protocol == AD_HOC else f"{dataset} {protocol}".strip()


def _belongs(name: str, run: xr.Dataset, group: Runs, common: bool) -> bool:
    first = next(iter(group))
    try:
        require_comparable({first: group[first], name: run}, common)
    except IncomparableError:
        return False
    return True


def label_of(name: str) -> str | None:
    """Return how a run's default name begins: with its label, or else with its evaluator."""
    found = re.fullmatch(r"(.+)-[0-9a-f]{10}", name)
    return found[1] if found else None


def _models(groups: list[Runs]) -> dict[str, str]:
    """Name each run's model by its label, or else as the first run with equal predictions is."""
    labels = {
        name: label
        for own in groups
        for name, run in own.items()
        if (label := label_of(name)) and label != run.attrs["evaluator"]
    }
    unclear = {x for own in groups for x in repeated(labels[n] for n in own if n in labels)}
    models: dict[str, str] = {}
    first_with: dict[str, str] = {}
    for own in groups:
        for name, run in own.items():
            if name in labels and labels[name] not in unclear:
                models[name] = labels[name]
            elif len(groups) > 1 and (digest := input_digests(run)[0]):
                models[name] = first_with.setdefault(digest, name)
            else:
                models[name] = name
    return models
