"""The commands ``runs`` and ``verify``."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ..core.errors import StoreError, some
from ..io.store_folder import Folder, is_store
from ..io.tables import Table
from .output import Output, tell
from .running import Engine

if TYPE_CHECKING:
    import pandas as pd

_METRICS_SHOWN = 5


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
    from ..evidence.archive import Archive

    opened = Archive(archive)
    table = opened.runs()
    if not is_store(archive):
        raise StoreError(f"There is no archive at {archive}. Check the path.")
    removed = opened.clean() if clean else []
    unfinished = opened.unfinished()
    table = table.assign(time=[time.isoformat(timespec="seconds") for time in table["time"]])
    rows = table.reset_index().to_dict("records")
    if output.format == "csv" or not rows:
        tables = [_table(rows, ["run", *table.columns])]
    else:
        tables = [
            _of_protocol(alike, opened.record(alike.index[0]).protocol.parameters)
            for _, alike in table.groupby("fingerprint", sort=False)
        ]
    output.show(tables, {"runs": rows, "unfinished": unfinished, "removed": removed})
    if clean:
        tell(f"Removed {some(removed, 20)}." if removed else "There was no unfinished run.")
    if unfinished:
        tell(
            f"Unfinished: {some(unfinished, 20)}. The command that began a run resumes it, "
            "and --clean removes it."
        )
    return 0


def _table(rows: Sequence[Any], columns: Sequence[str], **text: Any) -> Table:
    return Table(columns, [[row[column] for column in columns] for row in rows], **text)


def _of_protocol(alike: "pd.DataFrame", parameters: Mapping[str, Any]) -> Table:
    from ..core.summary import COUNTS
    from ..presets.papers import cautions_of

    metrics = alike.select_dtypes(float).dropna(axis="columns", how="all")
    shown = [name for name in metrics if not name.startswith("pooled_") and "[" not in name]
    notes = ["Means over the samples."] if any("pooled_" in name for name in metrics) else []
    if parameters.get("how") == "pooled":
        alike = alike.assign(**{name: alike.get(f"pooled_{name}", alike[name]) for name in shown})
        notes = ["Pooled over the samples."]
    return _table(
        alike.reset_index().to_dict("records"),
        ["run", "time", *COUNTS, *shown[:_METRICS_SHOWN]],
        title="{evaluator}, protocol {protocol_id} ({fingerprint:.10})".format(**alike.iloc[0]),
        notes=notes + cautions_of(parameters),
    )


def verify(path: str, /, *, engine: Engine = Engine(), output: Output = Output()) -> int:
    """Read every chunk of an archive, a run or a store. Damage is named, and exits 2.

    Parameters
    ----------
    path
        A folder or a URL. A spec or predictions must also still match their digest.
    """
    from ..evidence.archive import Archive, is_archive

    with engine.running("Verifying"):
        if is_archive(Folder.at(path)):
            whole, unfinished = Archive(path).verify(), Archive(path).unfinished()
        else:
            _verify_store(path)
            whole, unfinished = [path], []
    rows = [[name, "whole"] for name in whole] + [[name, "unfinished"] for name in unfinished]
    output.show([Table(["name", "state"], rows)], {"whole": whole, "unfinished": unfinished})
    return 0


def _verify_store(path: str) -> None:
    from ..io.store_format import Store
    from ..scroll import digest

    store = Store.find(Folder.at(path))
    if store is None and is_store(path):
        raise StoreError(
            f"{path} has no manifest: it is damaged, or another program wrote it and it has no "
            "checksums to verify. The command convert copies such a store to one that has."
        )
    if store is None:
        raise StoreError(f"There is no archive or store at {path}. Check the path.")
    store.verify()
    if "content_sha256" in (attrs := store.attrs()):
        digest.verify(store.dataset(attrs))
