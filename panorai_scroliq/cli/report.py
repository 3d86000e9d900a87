"""The command ``report``."""

from typing import Annotated, Literal

from cyclopts import Parameter

from ..core.errors import InputError
from ..io.paths.files import require_new
from .cluster import Cluster
from .output import tell


def report(
    *runs: str,
    out: str = "report.html",
    title: str = "Evaluation report",
    baseline: str | None = None,
    how: Literal["mean", "pooled"] | None = None,
    group: str | None = None,
    common: Annotated[bool, Parameter(show_default=False)] = False,
    cluster: Cluster = Cluster(),
) -> int:
    """Write one self-contained HTML page of runs. Exits 1 if a run is incomplete.

    It has the protocol, completeness, figures, plots, worst samples and limitations. Runs that
    share a protocol are compared.

    Parameters
    ----------
    runs
        An archive, perhaps followed by the names or labels of some of its runs; or result stores.
    out
        The page to write. It must not exist yet.
    title
        The page's heading.
    baseline
        The run that the others are measured from, if not the first.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is what each protocol holds, and else the mean.
    group
        A coordinate, such as a building or a collection, whose groups are resampled whole.
    common
        Take the samples that the references share, as when a test set grew.
    """
    from ..evidence.archive.archive import Archive, is_archive
    from ..evidence.stored_runs import open_runs
    from ..io.store.folder import Folder
    from ..report.page import write_report

    if not runs:
        raise InputError("There is nothing to report on. Give an archive, or result stores.")
    require_new(out)
    with cluster.running("Reporting"):
        opened, _ = open_runs(runs)
        archived = opened if is_archive(Folder.at(runs[0])) else ()
        complete = write_report(
            opened,
            out,
            title=title,
            how=how,
            baseline=baseline,
            group=group,
            common=common,
            records={name: Archive(runs[0]).record(name) for name in archived},
        )
    tell(f"Wrote {out}." + ("" if complete else " Some runs are incomplete, and it says which."))
    return 0 if complete else 1
