"""The commands that list presets: ``papers`` and ``datasets``."""

import dataclasses
from typing import Any

from ..core.table import Table
from ..sphere.datasets.presets import dataset_named
from ..sphere.datasets.presets import datasets as public_datasets
from ..sphere.ranges.papers.presets import Paper, paper_named
from ..sphere.ranges.papers.presets import papers as presets
from .shared import Output


def papers(name: str | None = None, /, *, output: Output = Output()) -> int:
    """List the papers' depth scripts that score range --paper takes, or show one's steps.

    Example: `panorai-scroliq papers unifuse`

    Parameters
    ----------
    name
        A preset, for its steps, source and notes.
    """
    if name is None:
        rows = [
            [p.name, p.mask, p.options.get("align", "none"), p.options["how"]]
            for p in presets().values()
        ]
        table = Table(["preset", "mask (m)", "alignment", "averaging"], rows)
        output.show([table], [_document(paper) for paper in presets().values()])
        return 0
    paper = paper_named(name)
    steps = list(enumerate(paper.steps(), 1))
    notes = [*paper.notes, f"Source: {paper.source}"]
    tables = [
        Table(["step", "what is done"], steps, paper.name),
        Table(["metric", "the script's name"], list(paper.columns.items()), notes=notes),
    ]
    output.show(tables, _document(paper))
    return 0


def _document(paper: Paper) -> dict[str, Any]:
    return {
        "name": paper.name,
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
