"""Runs under several protocols: grouping them, and whether the order of models depends on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import COUNTS
from ...core.options import choice, repeated
from ..citing.signatures import signature_of, signed
from ..evaluator import Evaluator
from ..run import Run, Runs
from .comparison import Comparison, compare_runs, with_long_names
from .matching import IncomparableError, has_own_name, require_comparable
from .parts import parts_of
from .repeats import as_rows, require_pooled, row_names

Groups = dict[str, Runs]
"""Comparable runs, by the title of their group and the name of their model."""
_KEPT = ("value", "place", *COUNTS, "complete", "coverage", "unequal_coverage")


def group_runs(
    runs: Runs, *, common: bool = False, over: Sequence[str] = (), by: str | None = None
) -> Groups:
    """Sort runs into groups of one protocol and one reference, and name each by its model.

    Every command and table takes its names from here.
    """
    groups = comparable_groups(runs, common)
    return as_table(groups, models_of(list(groups.values())), over, by, common)


def comparable_groups(runs: Runs, common: bool = False) -> Groups:
    """Sort runs into groups with a title each, in which they keep their own names."""
    groups: list[Runs] = []
    for name, run in runs.items():
        if group := next((own for own in groups if _belongs(name, run, own, common)), None):
            group[name] = run
        else:
            groups.append({name: run})
    firsts = [
        max(own.values(), key=lambda run: ("title" in run.data.attrs, has_own_name(run)))
        for own in groups
    ]
    mixed = len({first.evaluator.name for first in firsts}) > 1
    titles = [_title(first, mixed) for first in firsts]
    grouped: Groups = {}
    for title, first, own in zip(titles, firsts, groups, strict=True):
        alike = [other for other, its in zip(firsts, titles, strict=True) if its == title]
        title = " ".join([title, *_telling_parts(first, alike)])
        if len({other.how for other in firsts if other.protocol == first.protocol}) > 1:
            title += f", {first.how}"
        if title in grouped:
            title += f" ({len(grouped) + 1})"
        grouped[title] = own
    return grouped


def as_table(
    groups: Groups,
    models: Mapping[str, str],
    over: Sequence[str],
    by: str | None,
    common: bool = False,
) -> Groups:
    """Name the rows of groups, with one for the runs that differ only in the tags ``over``.

    With ``by``, each group is followed by its parts.
    """
    runs = {name: run for own in groups.values() for name, run in own.items()}
    names = row_names(runs, models, over)
    require_pooled(runs, names, over)
    if by is not None:
        groups = {
            title
            if label is None
            else f"{title}, {next(iter(part.values())).data.attrs['part']}": part
            for title, own in groups.items()
            for label, part in parts_of(own, by, common).items()
        }
    return {title: as_rows(own, names, over) for title, own in groups.items()}


def require_rivals(groups: Groups) -> None:
    """Refuse to compare runs that are all repeats of one."""
    rows = {row: run for own in groups.values() for row, run in own.items()}
    if len(rows) == 1 and next(iter(rows.values())).repeats:
        raise InputError(
            f"The runs are all one row, {some(rows)}. Give another model's too, or ask for a table."
        )


def _title(run: Run, with_evaluator: bool) -> str:
    words = [run.dataset_name]
    if with_evaluator if run.dataset_name else not run.protocol.is_named:
        words.append(run.evaluator.name)
    if run.protocol.is_named:
        words.append(run.protocol.protocol_id)
    return " ".join(words).strip()


def _telling_parts(run: Run, alike: Sequence[Run]) -> list[str]:
    """List the parts of a run's signature that not all the runs of its title have."""
    own, *others = (signature_of(r.protocol, r.evaluator).split("|") for r in (run, *alike))
    return [p for p in own if p != run.evaluator.name and not all(p in other for other in others)]


def _belongs(name: str, run: Run, group: Runs, common: bool) -> bool:
    first = max(group, key=lambda own: has_own_name(group[own]))
    try:
        require_comparable({first: group[first], name: run}, common)
    except IncomparableError:
        return False
    return True


def models_of(groups: list[Runs]) -> dict[str, str]:
    """Name each run's model. One that has none is called as the first run with its predictions."""
    models: dict[str, str] = {}
    first_with: dict[str, str] = {}
    for name, run in (item for own in groups for item in own.items()):
        if run.model:
            models[name] = run.model
        elif len(groups) > 1 and (digest := run.digests[0]):
            models[name] = first_with.setdefault(digest, name)
        else:
            models[name] = name
    return models


@dataclass(frozen=True)
class Comparisons:
    """A comparison for each group of several runs, and a sensitivity where models recur."""

    comparisons: dict[str, Comparison]
    sensitivities: list[tuple[xr.Dataset, Evaluator]]
    alone: Runs
    """The runs that no other run shares a protocol and a reference with, by their own names."""

    @classmethod
    def of(
        cls,
        groups: Groups,
        *,
        baseline: str | None = None,
        group: Sequence[str] = (),
        **settings: Any,
    ) -> Self:
        """Compare the runs of each group. The baseline is the name of a model or of a run."""
        alone = {run.name: run for own in groups.values() if len(own) == 1 for run in own.values()}
        groups = {title: own for title, own in groups.items() if len(own) > 1}
        if baseline is not None and groups:
            shown = [item for own in groups.values() for item in own.items()]
            models = {one.name: row for row, run in shown for one in (run, *run.repeats)}
            models |= {row: row for row, _ in shown}
            baseline = models[choice("baseline", baseline, list(models))]
        comparisons = {
            title: compare_runs(
                own,
                baseline=baseline if baseline in own else None,
                group=group,
                **settings,
            )
            for title, own in groups.items()
        }
        by_evaluator: dict[str, dict[str, Comparison]] = {}
        for title, comparison in comparisons.items():
            if "part" not in comparison.data.attrs:
                by_evaluator.setdefault(comparison.evaluator.name, {})[title] = comparison
        sensitivities = [
            (across_protocols(own), next(iter(own.values())).evaluator)
            for own in by_evaluator.values()
            if len(repeated(name for one in own.values() for name in one.names)) > 1
        ]
        return cls(comparisons, sensitivities, alone)


def across_protocols(rankings: Mapping[str, Comparison]) -> xr.Dataset:
    """Find the pairs of models whose order flips among the protocols of one evaluator."""
    if len(evaluators := {one.evaluator.name for one in rankings.values()}) > 1:
        raise InputError(
            f"The protocols are for different evaluators, {some(sorted(evaluators))}. "
            "Select the runs of one."
        )
    fingerprints = [one.protocol.fingerprint for one in rankings.values()]
    table = _stack_rankings([one.data[list(_KEPT)] for one in rankings.values()])
    table = table.assign_coords(protocol=list(rankings), fingerprint=("protocol", fingerprints))
    headings = {one.name: one.heading for own in rankings.values() for one in own.scalars}
    table = table.assign_coords(
        signature=("protocol", list(map(signed, rankings.values()))),
        heading=("metric", [headings[name] for name in table["metric"].values.tolist()]),
    )
    place = table["place"].transpose("protocol", "metric", "run").values
    lead = place[..., None] - place[..., None, :]
    flipped = (lead < 0).any(axis=0) & (lead > 0).any(axis=0)
    variables = {
        "flipped": (("metric", "run", "other"), flipped, "whether each leads under some protocol"),
        "flips": ("metric", flipped.sum(axis=(1, 2)) // 2, "pairs of models whose order flips"),
    }
    table = table.assign(with_long_names(variables)).assign_coords(other=table["run"].values)
    ways = [one.how for one in rankings.values()]
    table.attrs = {"evaluator": table.attrs["evaluator"], "how": ways[0]}
    if cautions := [line for one in rankings.values() for line in one.cautions]:
        table.attrs["cautions"] = list(dict.fromkeys(cautions))
    if len(set(ways)) > 1:
        table = table.assign_coords(how=("protocol", ways)).assign_attrs(how="by protocol")
    return table


def _stack_rankings(tables: Sequence[xr.Dataset]) -> xr.Dataset:
    """Stack rankings, with every model and the metrics that all have."""
    models = list(dict.fromkeys(name for table in tables for name in table["run"].values.tolist()))
    first = tables[0]
    shared = first["metric"][np.all([first["metric"].isin(t["metric"].values) for t in tables], 0)]
    absent = dict.fromkeys(COUNTS, 0) | {"complete": False, "unequal_coverage": False}
    tables = [t.sel(metric=shared.values).reindex(run=models, fill_value=absent) for t in tables]
    return xr.concat(tables, "protocol", data_vars="all", coords="minimal", compat="override")
