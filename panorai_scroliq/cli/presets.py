"""The commands that list presets: ``papers`` and ``datasets``."""

import dataclasses
from typing import Any

from ..core.table import Table
from ..registry import KNOWN
from ..runs.citing.presets import Preset, presets_named
from ..sphere.datasets.presets import dataset_named
from ..sphere.datasets.presets import datasets as public_datasets
from .shared import Output


def papers(name: str | None = None, /, *, output: Output = Output()) -> int:
    """List the papers' scripts that score --paper takes, or show one's steps.

    Example: `panorai-scroliq papers unifuse`

    Parameters
    ----------
    name
        A preset, for its steps, source and notes.
    """
    if name is None:
        groups = [list(one.presets().values()) for one in KNOWN if one.papers]
        output.show([*map(_list, groups)], [_document(one) for own in groups for one in own])
        return 0
    found, tables = presets_named(name, KNOWN), []
    for paper in found:
        notes = [*paper.notes, f"Source: {paper.source}"]
        tables += [
            Table(["step", "what is done"], list(enumerate(paper.steps(), 1)), paper.name),
            Table(["metric", "the script's name"], list(paper.columns.items()), notes=notes),
        ]
    output.show(tables, [*map(_document, found)] if found[1:] else _document(found[0]))
    return 0


def _list(presets: list[Preset]) -> Table:
    rows = [
        {"preset": p.name, **p.checked_options().outline(), "averaging": p.how} for p in presets
    ]
    title = f"score {presets[0].evaluator.name}"
    return Table(list(rows[0]), [list(row.values()) for row in rows], title)


def _document(paper: Preset) -> dict[str, Any]:
    return {
        "name": paper.name,
        "evaluator": paper.evaluator.name,
        "steps": list(paper.steps()),
        "columns": {own: metric for metric, own in paper.columns.items()},
        "source": {"repo": paper.repository, "commit": paper.commit, "file": paper.file},
        "notes": paper.notes,
    }


def datasets(name: str | None = None, /, *, output: Output = Output()) -> int:
    """List the public datasets that score --dataset takes, or show one's files.

    Example: `panorai-scroliq datasets matterport3d`

    Parameters
    ----------
    name
        A dataset, for the paths that are expected, its source and notes.
    """
    listed = list(public_datasets().values()) if name is None else [dataset_named(name)]
    rows = [[one.name, *map(", ".join, (one.kinds, one.splits, one.groups))] for one in listed]
    tables = [Table(["dataset", "kinds", "splits", "grouped by"], rows)]
    for one in listed if name else ():
        paths = [[kind, own.example] for kind, own in one.kinds.items()]
        tables.append(Table(["kind", "path"], paths, notes=[one.note, f"Source: {one.source}"]))
    documents = [dataclasses.asdict(one) for one in listed]
    output.show(tables, documents[0] if name else documents)
    return 0
