"""An archive is a zarr group with a mark, and each run is a store inside it."""

from collections.abc import Collection
from dataclasses import replace

from ...core.errors import StoreError, some
from ...core.record import EvaluationRecord
from ...io.store.folder import METADATA, Folder
from ...io.store.manifest import Store, create_group, read_group
from ..evaluator import Evaluator
from ..run import Run, as_run

ARCHIVE_ATTR = "panorai_scroliq_archive"


def create_archive(folder: Folder) -> None:
    """Write the root of an archive, unless it is there."""
    create_group(folder, {ARCHIVE_ATTR: True})


def is_archive(folder: Folder) -> bool:
    """Tell whether a folder is the root of an archive."""
    marked = ARCHIVE_ATTR.encode() in (folder.read(METADATA) or b"")
    return marked and ARCHIVE_ATTR in (read_group(folder) or {})


def archive_exists(folder: Folder) -> bool:
    """Tell an archive from a free place, and refuse anything else."""
    # Listed first: another writer creates the root before its run.
    others = [name for name in folder.names() if not name.startswith(".")]
    if is_archive(folder):
        return True
    if others:
        raise StoreError(
            f"{folder} is no archive: it holds {some(others)}. "
            "Name an archive, or a new or empty folder."
        )
    return False


def is_finished(run: Folder) -> bool:
    """Tell whether a run has its root, which is written last."""
    return run.read(METADATA) is not None


def read_run(store: Store, among: Collection[Evaluator]) -> Run:
    """Open a finished run lazily, under the name of its folder."""
    attrs = store.attrs()
    run = as_run(store.dataset(attrs), among)
    name, record = store.folder.location.rpartition("/")[2], attrs["record"]
    return replace(run, name=name, record=EvaluationRecord.from_json(record))
