"""The commands on stored runs: ``runs``, ``verify``, ``compare``, ``table`` and ``report``."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..core.errors import InputError, StoreError, some
from ..core.notices import NOTICES, warn_of
from ..core.table import Table
from ..io.paths.files import display_path, require_new
from ..io.store.folder import is_store
from .shared import Cluster, Names, Output, Paths, tell, write_page


def runs(
    archive: str,
    /,
    *,
    rename: tuple[str, str] | None = None,
    withdraw: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    restore: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    clean: Annotated[bool, Parameter(show_default=False)] = False,
    output: Output = Output(),
) -> int:
    """List the finished runs of an archive, oldest first. CSV and JSON have every metric.

    Example: `panorai-scroliq runs results.zarr --format csv`

    Parameters
    ----------
    archive
        A folder or a URL.
    rename
        OLD NEW: give a run, a model or a title another name, in every listing and table.
    withdraw
        Take these runs, or those of these models, out of listings and tables. Nothing is deleted.
    restore
        List these withdrawn runs again.
    clean
        First delete the unfinished runs, which then cannot resume. Use it when no writer is at
        work.
    """
    from ..api.archive import Archive, listings, unlisted, unlisted_advice
    from .listing import run_tables

    opened = Archive(archive)
    if sum(map(bool, (rename, withdraw, restore))) > 1:
        raise InputError("Give one of --rename, --withdraw and --restore at a time.")
    if rename:
        tell(f"Renamed {rename[0]!r}. See {some(opened.rename(*rename), 20)}.")
    if withdraw:
        opened.withdraw(*withdraw)
    if restore:
        tell(f"Restored {some(opened.restore(*restore), 20)}.")
    listed, withdrawn = listings(opened), opened.withdrawn()
    if not (listed or is_store(archive)):
        raise StoreError(f"There is no archive at {display_path(archive)}. Check the path.")
    removed = opened.clean() if clean else []
    unfinished = opened.unfinished()
    rows, tables = run_tables(opened, listed, by_protocol=output.format != "csv")
    document = {"runs": rows, "unfinished": unfinished, "removed": removed}
    output.show(tables, document | ({"withdrawn": withdrawn} if withdrawn else {}))
    if withdrawn:
        tell(f"Withdrawn: {some(withdrawn, 20)}. --restore lists a run again.")
    if clean:
        tell(f"Removed {some(removed, 20)}." if removed else "There was no unfinished run.")
    for row in rows:
        warn_of(f"{row['run']}: {line}" for line in row[NOTICES])
    if whole := unlisted(opened) if unfinished else []:
        tell(unlisted_advice(whole))
    if begun := [name for name in unfinished if name not in whole]:
        tell(
            f"Unfinished: {some(begun, 20)}. The command that began a run resumes it, "
            "and --clean removes it."
        )
    return 0


def verify(path: str, /, *, cluster: Cluster = Cluster(), output: Output = Output()) -> int:
    """Read every chunk of an archive, a run or a store. Damage is named, and exits 2.

    A run that has all its chunks and is not listed exits 1. A bundle of a scroll fit is scored
    again, and exits 1 unless every hash and figure holds.

    Example: `panorai-scroliq verify results.zarr`

    Parameters
    ----------
    path
        A folder or a URL. A spec or predictions must also still match their digest.
    """
    from ..api.stored_runs import verify_all
    from ..scroll.files.bundles import is_bundle

    if is_bundle(path):
        return _verify_bundle(path, cluster, output)
    with cluster.running("Verifying"):
        found = verify_all(path)
    states = {display_path(name): state for state, names in found.items() for name in names}
    output.show([Table(["name", "state"], list(states.items()))], found)
    return int(bool(found["unlisted"]))


def _verify_bundle(path: str, cluster: Cluster, output: Output) -> int:
    from ..core.findings import verdict_table
    from ..scroll.judging.bundling import verify_bundle
    from ..scroll.judging.scorecard import scorecard_table
    from ..scroll.judging.verdict import FitVerdict

    with cluster.running("Verifying"):
        changes, run = verify_bundle(path)
        verdict = FitVerdict.of(run, (), ()) if run and not changes else None
        document = {"verified": not changes, "changes": changes}
        if verdict is None or run is None:
            output.show([Table(["name", "state"], list(changes.items()))], document)
            tell(f"NOT VERIFIED: {some(changes)}. Ask for the bundle as its author wrote it.")
            return 1
        tables = [
            scorecard_table(verdict.scorecard),
            verdict_table(verdict, "", verdict.conclusion),
        ]
        document |= {"spec_sha256": run.digests[1], **verdict.to_dict()}
    output.show(tables[: 1 if output.format == "csv" else 2], document)
    tell(f"Verified: every hash and figure holds. The spec's hash is {run.digests[1]}.")
    return 0


Over = Annotated[
    Names,
    Parameter(
        help="Tags, such as seed. A model's runs that differ in those alone are one row: the mean "
        "± the standard deviation."
    ),
]
By = Annotated[
    str | None,
    Parameter(
        help="Also give each part of the test set: by a coordinate of the samples, lat_bin or "
        "range_bin, or a scroll's winding, z or collection."
    ),
]


@Parameter(name="*", group="Comparing")
@dataclass(frozen=True, kw_only=True)
class Comparing:
    """How runs are set against each other."""

    baseline: str | None = None
    """The model or the run that the others are measured from, if not the first."""
    how: Literal["mean", "pooled"] | None = None
    """The mean of the per-sample metrics, or the metric of the pooled statistics. The default
    is each run's own."""
    group: Names = None
    """The coordinate whose groups are resampled whole, or one for each dataset. By default it is
    the house, scene, room or collection that the data names; sample draws singly."""
    common: Annotated[bool, Parameter(show_default=False)] = False
    """Take the samples that the references share, as when a test set grew."""

    @property
    def settings(self) -> dict[str, Any]:
        """All but the averaging, which the runs themselves are given."""
        return {"baseline": self.baseline, "group": self.group or (), "common": self.common}


def compare(
    *runs: str,
    comparing: Comparing = Comparing(),
    metrics: Names = None,
    over: Over = None,
    by: By = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    cluster: Cluster = Cluster(),
    output: Output = Output(),
) -> int:
    """Compare runs, with an interval for each difference. Exits 1 if a run is incomplete.

    Runs are compared within each protocol. Where the same models ran under several, a further
    table shows where their order flips.

    Example: `panorai-scroliq compare results.zarr old new --metrics abs_rel delta1`

    Parameters
    ----------
    runs
        Archives, each perhaps followed by the names or models of some runs; or result stores.
    metrics
        The metrics to compare, if not all.
    confidence
        The level of the intervals.
    resamples
        The number of bootstrap resamples.
    seed
        The seed of the resamples.
    """
    from ..api.stored_runs import open_runs
    from ..report.tables import comparisons as views
    from ..runs.compare.bootstrap import Bootstrap
    from ..runs.compare.groups import Comparisons, group_runs, require_rivals
    from ..runs.compare.matching import require_comparable
    from ..runs.run import averaged, pool_folds

    bootstrap, common = Bootstrap(confidence, resamples, seed), comparing.common
    with cluster.running("Comparing"):
        opened = open_runs(runs)
        named = pool_folds(averaged(opened.runs, comparing.how))
        if len(named) < 2:
            raise InputError(f"There is only the run {some(named)}. Give at least two.")
        groups = group_runs(named, common=common, over=over or (), by=by)
        require_rivals(groups)
        singles = (run.name for own in groups.values() if len(own) == 1 for run in own.values())
        alone = list(dict.fromkeys(singles))
        if alone and (
            opened.chosen or max(map(len, groups.values())) == 1
        ):  # which says what differs
            require_comparable({alone[0]: named[alone[0]]} | named, common)
        found = Comparisons.of(groups, **comparing.settings, metrics=metrics, bootstrap=bootstrap)
    comparisons = found.comparisons.values()
    warn_of(line for comparison in comparisons for line in comparison.notices)
    document = {
        "comparisons": [views.comparison_document(one) for one in comparisons],
        "sensitivities": [views.sensitivity_document(one) for one, _ in found.sensitivities],
        "not_compared": alone,
    }
    output.show(views.all_tables(found, flat=output.format == "csv"), document)
    if alone:
        tell(
            "Not compared, since no other run has the same protocol, reference and averaging "
            f"(--how): {some(alone, 20)}."
        )
    return 0 if all(one.data["covered"].all() for one in comparisons) else 1


def table(
    *runs: str,
    metrics: Names = None,
    over: Over = None,
    by: By = None,
    sort: str | None = None,
    decimals: int = 4,
    quoted: str | None = None,
    how: Literal["mean", "pooled"] | None = None,
    group: Names = None,
    cluster: Cluster = Cluster(),
    output: Output = Output(),
) -> int:
    """Write a paper's table: models by rows, datasets by columns. Exits 1 if a run is incomplete.

    Example: `panorai-scroliq table results.zarr --metrics abs_rel delta1 --format latex`

    Parameters
    ----------
    runs
        Archives, each perhaps followed by the names or models of some runs; or result stores.
    metrics
        The columns, in their order.
    sort
        The metric that orders the rows: the best first, and the unranked last.
    decimals
        How many to show.
    quoted
        A CSV file of published figures, with the columns model, dataset and any metrics.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics.
    group
        The coordinate whose groups are resampled whole, as in compare.
    """
    from ..api.stored_runs import open_runs
    from ..report.tables.paper import PaperTable
    from ..runs.compare.groups import group_runs
    from ..runs.run import averaged, pool_folds

    with cluster.running("Comparing"):
        named = pool_folds(averaged(open_runs(runs).runs, how))
        groups = group_runs(named, over=over or (), by=by)
        found = PaperTable.of(groups, metrics, group or (), decimals, quoted, sort)
    document = found.to_dict()
    if output.format == "json":
        output.show([], document)
    else:
        writers = {"latex": found.to_latex, "markdown": found.to_markdown, "csv": found.to_csv}
        print(writers.get(output.format, lambda: f"{found}\n")(), end="")
    return int(not all(cell["complete"] for cell in document["cells"]))


_PICTURES = Parameter(group="Pictures")


def report(
    *runs: str,
    out: str = "report.html",
    title: str = "Evaluation report",
    over: Over = None,
    worst_by: str | None = None,
    prediction: Annotated[Paths, _PICTURES, Parameter(alias="--surface")] = None,
    reference: Annotated[Paths, _PICTURES] = None,
    images: Annotated[str | None, _PICTURES] = None,
    images_pattern: Annotated[str | None, _PICTURES] = None,
    ignore_case: Annotated[bool, Parameter(group="Pictures", show_default=False)] = False,
    comparing: Comparing = Comparing(),
    cluster: Cluster = Cluster(),
) -> int:
    """Write one self-contained HTML page of runs. Exits 1 if a run is incomplete.

    It has the paper's table, verdicts, comparisons, plots and worst samples. With the
    inputs, it shows the worst panoramas, and a scroll's surface.

    Example: `panorai-scroliq report results.zarr --prediction old new --reference truth`

    Parameters
    ----------
    runs
        Archives, each perhaps followed by the names or models of some runs; or result stores.
    out
        The page to write. It must not exist yet.
    title
        The page's heading.
    worst_by
        The metric that ranks the worst samples, if not the headline.
    prediction
        The predictions or the fits that were scored, in any order. Digests tell whose each is.
    reference
        Their references. Both sides are read as the runs read them.
    images
        The photographs: a folder, a store, or the tree of the reference's public dataset.
    images_pattern
        A regular expression whose groups label them, such as '(.*)_rgb'.
    ignore_case
        Pair labels that differ in letter case.
    """
    from ..api.gallery import photographs
    from ..api.stored_runs import open_runs
    from ..report.reopening import find_inputs
    from ..runs.run import averaged

    require_new(out)
    with cluster.running("Reporting"):
        named = averaged(open_runs(runs).runs, comparing.how)
        inputs = find_inputs(named, prediction or (), reference or (), ignore_case)
        shown = photographs(images, (sides[-1] for sides in inputs.values()), images_pattern)
        about = {"title": title, "worst_by": worst_by, "over": over or (), "images": shown}
        return int(not write_page(out, named, inputs, **about, **comparing.settings))
