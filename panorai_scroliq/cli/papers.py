"""The command ``papers``."""

from typing import Any

from ..core.table import Table
from ..presets.papers import Paper, paper_named
from ..presets.papers import papers as presets
from .shared import Output


def papers(name: str | None = None, /, *, output: Output = Output()) -> int:
    """List the papers' depth scripts that score range --paper takes, or show one's steps.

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
        Table(["step", "on the prediction p and the reference r, in metres"], steps, paper.name),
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
