"""Sorting an archive's runs by protocol, and telling which of them are of one model."""

import re

from ..core.canonical import json_sha256
from ..core.options import repeated
from .comparable import Runs, terms_of
from .digests import input_digests
from .protocols import protocol_of


def by_protocol(runs: Runs, *, common: bool = False) -> dict[str, dict[str, str]]:
    """Give the name of each run, by the name of its protocol and then of its model."""
    groups: dict[str, Runs] = {}
    for name, run in runs.items():
        groups.setdefault(json_sha256(terms_of(run, common)), {})[name] = run
    ids = {key: protocol_of(next(iter(own.values()))).protocol_id for key, own in groups.items()}
    alike = repeated(ids.values())
    models = _models(list(groups.values()))
    grouped: dict[str, dict[str, str]] = {}
    for key, own in groups.items():
        fingerprint = protocol_of(next(iter(own.values()))).fingerprint
        title = f"{ids[key]} {fingerprint[:10]}" if ids[key] in alike else ids[key]
        title = f"{title} ({len(grouped) + 1})" if title in grouped else title
        twice = repeated(models[name] for name in own)
        grouped[title] = {n if models[n] in twice else models[n]: n for n in own}
    return grouped


def label_of(name: str) -> str | None:
    """Give how a run's default name begins: with its label, or else with its evaluator."""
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
