"""Sorting an archive's runs by protocol, and telling which of them are of one model."""

import re

import xarray as xr

from ...core.options import repeated
from ..protocols.digests import input_digests
from ..protocols.freezing import protocol_of
from .matching import IncomparableError, require_comparable
from .runs import Runs


def by_protocol(runs: Runs, *, common: bool = False) -> dict[str, dict[str, str]]:
    """Group comparable runs: each one's name, by the name of its protocol and of its model."""
    groups: list[Runs] = []
    for name, run in runs.items():
        if group := next((own for own in groups if _belongs(name, run, own, common)), None):
            group[name] = run
        else:
            groups.append({name: run})
    protocols = [protocol_of(next(iter(own.values()))) for own in groups]
    alike = repeated(protocol.protocol_id for protocol in protocols)
    models = _models(groups)
    grouped: dict[str, dict[str, str]] = {}
    for protocol, own in zip(protocols, groups, strict=True):
        title = protocol.protocol_id
        title = f"{title} {protocol.fingerprint[:10]}" if title in alike else title
        title = f"{title} ({len(grouped) + 1})" if title in grouped else title
        twice = repeated(models[name] for name in own)
        grouped[title] = {n if models[n] in twice else models[n]: n for n in own}
    return grouped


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
