"""Writing one run of an archive, or going on with one that was stopped."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import xarray as xr

from ..core.errors import StoreError, some
from ..core.record import EvaluationRecord
from ..io.store_folder import MANIFEST_GROUP, METADATA, Folder
from ..io.store_format import Chunk, Store
from ..io.stores import chunk_lengths
from .records import make_record
from .run_identity import Identified, samples_at_once


def write_run(folder: Folder, run: Identified, backend: str, fields: Mapping[str, Any]) -> None:
    """Compute what the run still lacks, and list it.

    Chunks appear whole and are never replaced, so several writers of one run do no harm.
    """
    store, new = _claimed(folder, run)
    if folder.read(METADATA) is None:
        for chunks in _by_graph(store, store.chunks() if new else store.discard_damage()):
            store.write(run.result, chunks)
        # From what was stored, so that nothing is scored twice.
        record = make_record(store.dataset(run.result.attrs), **fields)
        store.require_chunks()
        listing = {
            "run": folder.location.rpartition("/")[2],
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "record": dataclasses.replace(record, backend=backend).to_json(),
        }
        if store.finish(run.result.attrs | listing):
            return
    _require_fields(folder, EvaluationRecord.from_json(store.attrs()["record"]), fields)


def _claimed(folder: Folder, run: Identified) -> tuple[Store, bool]:
    """Take the run's place, or find it taken by the same run. Also tell whether it is new."""
    occupied = set(folder.names()) - {MANIFEST_GROUP}
    planned = Store.plan(run.result, folder, _batches(run.result), run=run.identity)
    if not occupied and planned.claim():
        return planned, True
    store = Store.find(folder)
    if store is None or "run" not in store.manifest:
        raise StoreError(f"{folder} exists and is no run. Choose another name.")
    if difference := run.difference(store.manifest["run"]):
        if folder.read(METADATA) is not None:
            raise StoreError(
                f"The run {folder} exists, and nothing is overwritten. This one differs in "
                f"{difference}. Choose another name."
            )
        raise StoreError(
            f"The unfinished run {folder} cannot be resumed: {difference} changed since it began. "
            "Restore that, choose another name, or remove unfinished runs (runs --clean)."
        )
    return store, False


def _batches(result: xr.Dataset) -> dict[Hashable, int]:
    """Store a result in the chunks that it is computed in, so that each is kept once it is done."""
    lengths = chunk_lengths(result)
    return lengths | {
        dim: min(max(sizes), lengths[dim]) for dim, sizes in result["status"].chunksizes.items()
    }


def _by_graph(store: Store, chunks: list[Chunk]) -> Iterable[list[Chunk]]:
    """Group chunks by runs of samples. Targets stay in one graph, as they may share a shuffle."""
    arrays, groups = store.arrays, defaultdict(list)
    for name, index in chunks:
        array, number = arrays[name], 0
        if "sample" in array.dims:
            axis = array.dims.index("sample")
            number = array.region(index)[axis].start // samples_at_once(array.shape[axis])
        groups[number].append((name, index))
    return groups.values()


def _require_fields(folder: Folder, record: EvaluationRecord, fields: Mapping[str, Any]) -> None:
    if differing := [
        name
        for name, value in fields.items()
        if value is not None and dataclasses.replace(record, **{name: value}) != record
    ]:
        raise StoreError(
            f"The run {folder} exists with another {some(differing)}, and nothing is overwritten. "
            "Choose another name."
        )
