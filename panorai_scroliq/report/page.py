"""One self-contained HTML page for a run, or for a comparison of runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

from matplotlib.axes import Axes

from .. import __version__
from ..core.errors import InputError, some
from ..core.notices import warn_of
from ..core.options import text
from ..core.table import as_html, element, escape
from ..io.paths.files import Location, StorageOptions, require_new, write_new
from ..runs.compare.groups import Comparisons, group_runs
from ..runs.run import Runs, pool_folds, row_labels
from ..runs.sources import with_spelling
from .inputs import WithInputs
from .plots.style import Panel, grid_html
from .section import Passage, Section, by_fold
from .tables.comparisons import sensitivity_table
from .tables.paper import html_table
from .views import load_for_views, views_of

MAX_RUNS = 100
# Even if some text slipped through unescaped, a browser would run and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_page(
    runs: Runs,
    path: Location,
    inputs: Mapping[str, Sequence[Any]],
    *,
    title: str = "Evaluation report",
    baseline: str | None = None,
    group: Sequence[str] = (),
    over: Sequence[str] = (),
    common: bool = False,
    worst_by: str | None = None,
    plots: Mapping[str, Callable[[Axes], Any]] | None = None,
    images: Any = None,
    storage_options: StorageOptions = None,
) -> bool:
    """Write the page that ``ps.plot.write_report`` documents, and tell whether all is complete."""
    text("title", title)
    require_new(path, storage_options)
    if len(runs) > MAX_RUNS:
        raise InputError(f"A report takes {MAX_RUNS} runs, and these are {len(runs)}. Name some.")
    if images is not None:
        labels = [
            label
            for name in inputs
            if runs[name].evaluator.per_sample
            for label in runs[name].labels
        ]
        if not labels:
            raise InputError(
                "Images show beside a run's inputs. Give its prediction and reference too."
            )
        if set(labels).isdisjoint(own := row_labels(images := with_spelling(images, labels))):
            raise InputError(
                f"The images are of {some(own)}, and the runs of {some(labels)}. Label them alike, "
                "with a pattern (--images-pattern) such as '(.*)_rgb'."
            )
    digests = len(runs) > 1 or bool(inputs)
    runs = {name: load_for_views(run, digests=digests) for name, run in runs.items()}
    runs = pool_folds(runs) if len(runs) > 1 else runs  # the page of one fit is about its fold
    groups = group_runs(runs, common=common)
    if (baseline is not None or group) and all(len(own) == 1 for own in groups.values()):
        raise InputError(
            "baseline and group are for a comparison, and no two of these runs share a protocol. "
            "Leave them out, or give more runs."
        )
    rows = group_runs(runs, common=common, over=over) if over else groups
    rivals = {protocol: own if len(own) > 1 else groups[protocol] for protocol, own in rows.items()}
    found = Comparisons.of(rivals, baseline=baseline, group=group, common=common)
    # A group that lacks the metric goes by its headline. If all lack it, each refuses it.
    having = [
        name
        for name, run in runs.items()
        if worst_by in {*run.data, *(s.name for s in run.scalars)}
    ]
    sections = [
        Section(
            protocol,
            own,
            {
                name: WithInputs(run, inputs[run.name], images)
                for name, run in by_fold(own).items()
                if run.name in inputs and views_of(run).pictured
            },
            found.comparisons.get(protocol),
            worst_by if not having or any(run.name in having for run in own.values()) else None,
        )
        for protocol, own in groups.items()
    ]
    tables = (
        html_table(
            {s.protocol: rows[s.protocol] for s in sections if s.evaluator == name}, group, common
        )
        for name in dict.fromkeys(section.evaluator for section in sections)
    )
    further = [Panel(caption, draw, 4.2) for caption, draw in (plots or {}).items()]
    page = "\n".join(_page(title, tables, sections, found, further))
    write_new(path, page.encode(), storage_options)
    warn_of(line for one in found.comparisons.values() for line in one.notices)
    warn_of(line for run in found.alone.values() for line in run.summary.notices)
    return all(section.complete for section in sections)


def _page(
    title: str,
    tables: Iterable[str],
    sections: list[Section],
    found: Comparisons,
    plots: list[Panel],
) -> Iterator[str]:
    yield '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text()}</style>"
    yield f"{element('title', title)}</head><body>{element('h1', title)}"
    arrows = "↑ means that higher is better, and ↓ that lower is."
    yield element("p", f"Made by panorai-scroliq {__version__}. {arrows}", "note")
    yield from tables
    for section in sections:
        yield from section.scorecards()
    yield from _notices(sections)
    for section in sections:
        yield from section.verdicts()
    chapters = [(section.heading, list(section.passages(sections))) for section in sections]
    if orders := "".join(as_html(sensitivity_table(*one)) for one in found.sensitivities):
        chapters.append(("Does the protocol decide the order?", [("", orders)]))
    yield _contents(chapters)
    yield grid_html(plots)
    for number, (heading, parts) in enumerate(chapters):
        yield f'<h2 id="section-{number}">{escape(heading)}</h2>'
        for place, (name, body) in enumerate(parts):
            yield f'<h3 id="section-{number}-{place}">{escape(name)}</h3>{body}' if name else body
    yield "</body></html>\n"


def _notices(sections: list[Section]) -> Iterator[str]:
    """Say each thing once, and of which protocols unless it is of all."""
    said: dict[tuple[str, str], list[str]] = {}
    for section in sections:
        for line in dict.fromkeys(section.notices()):
            said.setdefault(line, []).append(section.subject)
    for (kind, sentence), subjects in said.items():
        of = "" if len(subjects) == len(sections) else f"{'; '.join(subjects)}. "
        yield element("p", of + sentence, kind)


def _contents(chapters: list[tuple[str, list[Passage]]]) -> str:
    lines = []
    for number, (heading, parts) in enumerate(chapters):
        links = (
            f'<a href="#section-{number}-{place}">{escape(name)}</a>'
            for place, (name, _) in enumerate(parts)
            if name
        )
        own = f'<a href="#section-{number}">{element("b", heading)}</a>'
        lines.append(f"<li>{own}<br>{' · '.join(links)}</li>")
    return f'<nav><p class="title"><b>Contents</b></p><ol>{"".join(lines)}</ol></nav>'
