"""The commands ``runs`` and ``verify``."""

from typing import Annotated

from cyclopts import Parameter

from ..core.errors import StoreError, some
from ..core.table import Table
from ..io.store.folder import is_store
from .cluster import Cluster
from .output import Output, tell


def runs(
    archive: str,
    /,
    *,
    clean: Annotated[bool, Parameter(show_default=False)] = False,
    output: Output = Output(),
) -> int:
    """List the finished runs of an archive, oldest first. CSV and JSON have every metric.

    Parameters
    ----------
    archive
        A folder or a URL.
    clean
        First delete the unfinished runs, which then cannot resume. Use it when no writer is at
        work.
    """
    from ..evidence.archive.archive import Archive
    from ..report.tables.runs import run_tables

    opened = Archive(archive)
    table = opened.runs()
    if not is_store(archive):
        raise StoreError(f"There is no archive at {archive}. Check the path.")
    removed = opened.clean() if clean else []
    unfinished = opened.unfinished()
    rows, tables = run_tables(opened, table, by_protocol=output.format != "csv")
    output.show(tables, {"runs": rows, "unfinished": unfinished, "removed": removed})
    if clean:
        tell(f"Removed {some(removed, 20)}." if removed else "There was no unfinished run.")
    if unfinished:
        tell(
            f"Unfinished: {some(unfinished, 20)}. The command that began a run resumes it, "
            "and --clean removes it."
        )
    return 0


def verify(path: str, /, *, cluster: Cluster = Cluster(), output: Output = Output()) -> int:
    """Read every chunk of an archive, a run or a store. Damage is named, and exits 2.

    Parameters
    ----------
    path
        A folder or a URL. A spec or predictions must also still match their digest.
    """
    from ..evidence.stored_runs import verify_all

    with cluster.running("Verifying"):
        whole, unfinished = verify_all(path)
    rows = [[name, "whole"] for name in whole] + [[name, "unfinished"] for name in unfinished]
    output.show([Table(["name", "state"], rows)], {"whole": whole, "unfinished": unfinished})
    return 0
