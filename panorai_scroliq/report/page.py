"""One self-contained HTML page for a run, or for a comparison of runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any, TypeGuard

import xarray as xr
from matplotlib.axes import Axes

from .. import __version__
from ..core.errors import InputError
from ..core.metrics import Averaging
from ..core.notices import notices_in, warn_of
from ..core.options import choice, text
from ..core.record import EvaluationRecord
from ..core.table import as_html, element, escape
from ..io.paths.files import Location, StorageOptions, require_new, write_new
from ..runs.compare.matching import Runs
from ..runs.compare.protocols import Comparisons, by_protocol, label_of
from ..runs.summaries import summary_of
from .inputs import WithInputs
from .plots.style import Panel, grid_html
from .runs import Results, in_memory, runs_of, scalars_in, views_of
from .section import Part, Section
from .tables.comparisons import sensitivity_table
from .tables.paper import html_table

MAX_RUNS = 100
# Even if some text slipped through unescaped, a browser would run and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    runs: Results,
    path: Location,
    *,
    title: str = "Evaluation report",
    how: Averaging | None = None,
    baseline: str | None = None,
    group: str | None = None,
    common: bool = False,
    worst_by: str | None = None,
    records: Mapping[str, EvaluationRecord] | None = None,
    plots: Mapping[str, Callable[[Axes], Any]] | None = None,
    inputs: Mapping[str, Sequence[Any]] | Sequence[Any] | None = None,
    storage_options: StorageOptions = None,
) -> bool:
    """Write one HTML page that needs no other file, no script and no network.

    It opens with the paper's table, the notices and the verdicts. Then each protocol gets a
    section with its runs' figures, pictures, plots, worst samples and limitations. Runs that share
    a protocol are compared, as by `compare`.

    Parameters
    ----------
    runs
        A result of any evaluator, a mapping of names to results, or a list of an archive's runs.
    path
        A file or a URL that does not exist yet.
    title
        The page's heading.
    how, baseline, group, common
        As in `compare`.
    worst_by
        The metric that ranks the worst samples of the runs that have it, if not the headline.
    records
        The records of runs, by name, to show which model and which inputs each is of.
    plots
        Further plots for the top of the page: by caption, a function that draws in given axes.
    inputs
        For the pictures of the worst samples, or of a surface: what each run's function was
        given, by the run's name, as in ``{"net": (prediction, reference)}``. One run, or one
        result over ``model``, needs no name. What is shown is checked against the run's digests,
        or else scored again.
    storage_options
        What fsspec needs for a URL.

    Returns
    -------
    bool
        Whether every run is complete.

    Examples
    --------
    >>> prediction, reference = ps.erp(np.full((4, 8), 1.5)), ps.erp(np.ones((4, 8)), units="m")
    >>> result = ps.range_metrics(prediction, reference)
    >>> ps.plot.write_report(result, "report.html", inputs=(prediction, reference))
    True
    """
    text("title", title)
    require_new(path, storage_options)
    named = runs_of(runs)
    if len(named) > MAX_RUNS:
        raise InputError(f"A report takes {MAX_RUNS} runs, and these are {len(named)}. Name some.")
    named = {
        name: in_memory(run, digests=len(named) > 1 or bool(inputs)) for name, run in named.items()
    }
    given = runs if _is_named(runs) else dict.fromkeys(named, runs if len(named) == 1 else None)
    shown = {
        n: WithInputs(n, named[n], own, given.get(n)) for n, own in _by_run(inputs, named).items()
    }
    grouped = by_protocol(named, common=common)
    compared = any(len(own) > 1 for own in grouped.values())
    if not compared and (baseline is not None or group is not None):
        raise InputError(
            "baseline and group are for a comparison, and no two of these runs share a protocol. "
            "Leave them out, or give more runs."
        )
    found = Comparisons({}, [], [])
    if compared:
        settings: Any = {"baseline": baseline, "common": common, "how": how, "group": group}
        found = Comparisons.of(named, chosen=False, **settings)
    ranked = [n for n, r in named.items() if worst_by in {*r, *(s.name for s in scalars_in(r))}]
    sections = [
        Section(
            protocol,
            {model: named[name] for model, name in own.items()},
            {model: summary_of(named[name], how) for model, name in own.items()},
            {model: (records or {}).get(name) for model, name in own.items()},
            {model: shown[name] for model, name in own.items() if name in shown},
            found.comparisons.get(protocol),
            how,
            worst_by if not ranked or set(ranked) & set(own.values()) else None,
        )
        for protocol, own in grouped.items()
    ]
    further = [Panel(caption, draw, 4.2) for caption, draw in (plots or {}).items()]
    tables = (
        html_table(
            {s.protocol: s.runs for s in sections if s.evaluator == kind}, how, group, common
        )
        for kind in dict.fromkeys(section.evaluator for section in sections)
    )
    page = "\n".join(_page(title, tables, sections, found, further))
    write_new(path, page.encode(), storage_options)
    alone = (
        one
        for section in sections
        if section.comparison is None
        for one in section.summaries.values()
    )
    warn_of(line for summary in alone for line in notices_in(summary.attrs))
    return all(section.complete for section in sections)


def _is_named(given: Any) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(given, Mapping) and not isinstance(given, xr.Dataset)


def _by_run(inputs: Any, runs: Runs) -> Mapping[str, Sequence[Any]]:
    """Give each run its inputs, which may be named as it or as its model is."""
    if inputs is None:
        return {}
    names = {label_of(name) or name: name for name in runs} | {name: name for name in runs}
    found = {}
    for given, sides in (inputs if _is_named(inputs) else dict.fromkeys(runs, inputs)).items():
        run = runs[name := names[choice("A name in inputs", str(given), list(names))]]
        views, sides = views_of(run), list(sides) if isinstance(sides, list | tuple) else [sides]
        if not views.pictured:
            raise InputError(
                f"A run of {run.attrs['evaluator']} has no pictures. Leave its inputs out."
            )
        if not 2 - views.alone <= len(sides) <= 2:
            raise InputError("Give a run's inputs as a pair: (prediction, reference).")
        for dim in {"model", "run"}.intersection(getattr(sides[0], "dims", ())):
            models = list(map(str, sides[0].get_index(dim)))
            sides[0] = sides[0].isel(
                {dim: models.index(choice(f"The {dim}", name, models))}, drop=True
            )
        found[name] = sides
    return found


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
    yield from _notices(sections)
    for section in sections:
        yield from section.verdicts()
    chapters = [(section.heading, list(section.parts(sections))) for section in sections]
    if orders := "".join(as_html(sensitivity_table(one)) for one in found.sensitivities):
        chapters.append(("Does the protocol decide the order?", [("", orders)]))
    yield _contents(chapters)
    yield grid_html(plots)
    for number, (heading, parts) in enumerate(chapters):
        yield f'<h2 id="section-{number}">{escape(heading)}</h2>'
        for place, (name, body) in enumerate(parts):
            yield f'<h3 id="section-{number}-{place}">{escape(name)}</h3>' * bool(name) + body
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


def _contents(chapters: list[tuple[str, list[Part]]]) -> str:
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
