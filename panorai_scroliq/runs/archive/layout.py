"""An archive is a zarr group with a mark, and each run is a store inside it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ...core.errors import StoreError, some
from ...core.record import EvaluationRecord
from ...io.store.folder import METADATA, Folder
from ...io.store.manifest import Store, create_group, parse_group
from ..evaluator import Evaluator
from ..run import Run, as_run, run_class

ARCHIVE_ATTR = "panorai_scroliq_archive"
AMENDMENTS = "_amendments"


def create_archive(folder: Folder) -> None:
    """Write the root of an archive, unless it is there."""
    create_group(folder, {ARCHIVE_ATTR: True})


def is_archive(folder: Folder) -> bool:
    """Tell whether a folder is the root of an archive."""
    content = folder.read(METADATA) or b""
    return ARCHIVE_ATTR.encode() in content and ARCHIVE_ATTR in parse_group(content, folder)


def archive_exists(folder: Folder) -> bool:
    """Tell an archive from a free place, and refuse anything else."""
    return is_archive(folder) or entries_of(folder) is not None


def entries_of(folder: Folder) -> list[str] | None:
    """List an archive's runs, finished or not. A free place is None, and all else is refused."""
    # Listed first: another writer creates the root before its run.
    names = [name for name in folder.names() if not name.startswith(".")]
    if is_archive(folder):
        if METADATA not in names and METADATA not in folder.names():
            raise StoreError(
                f"{folder} is an archive that its server does not list. Copy it to a disk, or "
                "open one run by its name."
            )
        return [name for name in names if name not in (METADATA, AMENDMENTS)]
    if names:
        raise StoreError(
            f"{folder} is no archive: it holds {some(names)}. "
            "Name an archive, or a new or empty folder."
        )
    return None


def is_finished(run: Folder) -> bool:
    """Tell whether a run has its root, which is written last."""
    return run.read(METADATA) is not None


def read_run(
    store: Store,
    among: Collection[Evaluator],
    root: Mapping[str, Any] | None = None,
    *,
    to_compare: bool = False,
) -> Run:
    """Open a finished run lazily, under the name of its folder. ``root`` is as in `Store.attrs`.

    With ``to_compare``, what is compared of samples is read now: dask would take far longer.
    """
    attrs, load = store.attrs(root), []
    evaluator = next((one for one in among if one.name == attrs.get("evaluator")), None)
    if to_compare and evaluator and evaluator.per_sample:
        load = run_class(evaluator).compared(evaluator, evaluator.options_of(attrs))
    run = as_run(store.dataset(attrs, load), among)
    name, record = store.folder.location.rpartition("/")[2], attrs["record"]
    return replace(run, name=name, record=EvaluationRecord.from_json(record))
