"""Runs of one model that differ in their tags: a row for each, or one row over their seeds."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.options import repeated
from ..run import Run, Runs


def differing_tags(runs: Iterable[Run]) -> list[str]:
    """List the tags that not all runs have alike."""
    tags = [run.tags for run in runs]
    names = sorted({name for own in tags for name in own})
    return [name for name in names if len({own.get(name) for own in tags}) > 1]


def tag_text(run: Run, names: Iterable[str]) -> str:
    """Write those of some tags that a run has, as in ``seed=1 step=20``."""
    return " ".join(f"{name}={run.tags[name]}" for name in names if name in run.tags)


def require_tags(runs: Runs, names: Iterable[str]) -> None:
    """Refuse a tag that no run has."""
    known = sorted({name for run in runs.values() for name in run.tags})
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"No run has the tag {some(unknown)}. "
            + (f"Choose from {some(known, 20)}, or give" if known else "Give")
            + f" it to the runs, with --tag {unknown[0]}=1 or "
            f".assign_attrs(tags={{{unknown[0]!r}: 1}})."
        )


def require_pooled(runs: Runs, names: Mapping[str, str], over: Sequence[str]) -> None:
    """Refuse to pool over tags that the runs lack, or whose values are all of other models."""
    require_tags(runs, over)
    tagged = {name: run for name, run in runs.items() if run.tags.keys() & over}
    if {*differing_tags(tagged.values())} & {*over} and not repeated(map(names.get, tagged)):
        raise InputError(
            f"No two runs differ in {' and '.join(over)} alone: they are "
            f"{some(map(names.get, tagged))}. Give the runs of one model one --model "
            "(algorithm_id), and name with --over every tag in which they differ."
        )


def row_names(
    runs: Runs, models: Mapping[str, str], over: Collection[str], idle: Collection[str] = ()
) -> dict[str, str]:
    """Name each run by its model, and by the tags that tell it from that model's other runs.

    The tags ``over`` are named only where a run lacks them, and the ``idle`` ones never.
    """
    of_model = defaultdict(list)
    for name, run in runs.items():
        of_model[models[name]].append(run)
    differing = {model: differing_tags(own) for model, own in of_model.items()}
    names = {}
    for name, run in runs.items():
        tags = [tag for tag in differing[models[name]] if tag not in idle]
        lacking = [f"(no {tag})" for tag in tags if tag in over and tag not in run.tags]
        kept = tag_text(run, (tag for tag in tags if tag not in over))
        names[name] = " ".join(filter(None, [models[name], kept, *lacking]))
    return names


def as_rows(runs: Runs, names: Mapping[str, str], over: Sequence[str]) -> Runs:
    """Give comparable runs their rows. Those of one name that have a tag of ``over`` share one.

    Any others that would have the same name keep their own.
    """
    members = defaultdict(list)
    for name, run in runs.items():
        members[names[name], "" if run.tags.keys() & over else name].append(name)
    shown = [row for row, _ in members]
    while twice := repeated(shown):  # a run's own name may be another's model
        renamed = zip(members.values(), shown, strict=True)
        shown = [own[0] if was in twice else was for own, was in renamed]
    rows = {}
    for row, own in zip(shown, members.values(), strict=True):
        values = [tuple(map(runs[name].tags.get, over)) for name in own]
        if again := repeated(values):
            alike = [name for name, value in zip(own, values, strict=True) if value == again[0]]
            raise InputError(
                f"The runs {some(alike)} are all {row!r} with {tag_text(runs[alike[0]], over)}, "
                "which would count twice. Withdraw all but one, or name the runs to take."
            )
        first, *others = (runs[name] for name in own)
        rows[row] = replace(first, repeats=tuple(others)) if others else first
    return rows


def spread_half_widths(std: Floats, counts: Floats, confidence: float) -> Floats:
    """Return Student's half-width for each mean of ``counts`` runs, over (row, figure).

    A single run may be a lucky one, so it is taken to vary as the row that is least certain.
    Half-widths that are added in squares keep their confidence whatever the variances
    (Banerjee's interval). Welch's does not, with two or three runs.
    """
    several = counts[:, None] > 1
    of_one_run = special.stdtrit(counts[:, None] - 1, (1 + confidence) / 2) * std
    widest = np.fmax.reduce(np.where(several, of_one_run, 0))
    return np.where(several, of_one_run, widest) / np.sqrt(counts[:, None])
