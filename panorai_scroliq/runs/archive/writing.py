"""Writing runs into an archive, or going on with those that were stopped.

A run is known by the digests of its inputs, and those come from the pass that scores them. Until
that ends, each batch is one hidden file beside the runs, which holds its figures with its digests.
"""

import dataclasses
import io
import re
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dask
import numpy as np
import xarray as xr

from ...core.canonical import json_sha256
from ...core.errors import InputError, StoreError, some
from ...core.notices import notices_attr, notices_of
from ...core.record import EvaluationRecord
from ...engine.batches import Batch, Batches, compute_batches
from ...io.store.datasets import chunk_lengths
from ...io.store.folder import MANIFEST, MANIFEST_GROUP, METADATA, DamageError, Folder
from ...io.store.manifest import Store
from ...registry import evaluator_of
from ..finishing import stamped
from ..protocols.digests import DIGESTS
from ..protocols.records import make_record
from ..protocols.running import require_pinned_content
from .identity import RunIdentity, create_archive

_FILE = re.compile(r"\.(?P<run>.+)\.[0-9a-f]{10}-(?P<number>\d+)-[0-9a-f]{16}\.batch")


def checkpoint_files(archive: Folder) -> dict[str, str]:
    """Return each checkpoint of an archive with the name of its run."""
    return {name: found["run"] for name in archive.names() if (found := _FILE.fullmatch(name))}


@dataclass(frozen=True)
class Checkpoints:
    """The files of one run. Workers write them, so this holds no result."""

    archive: Folder
    prefix: str

    @classmethod
    def of(cls, archive: Folder, run: str, identity: object, batches: Batches) -> "Checkpoints":
        """Name them after all that is known of the run before its inputs are read."""
        key = json_sha256([identity, batches.sizes, batches.lazy_names])[:10]
        return cls(archive, f".{run}.{key}-")

    def name(self, number: int, batch: Batch) -> str:
        """Name the file of a batch with these digests."""
        digests = json_sha256([batch[name].tolist() for name in DIGESTS if name in batch])
        return f"{self.prefix}{number}-{digests[:16]}.batch"

    def numbers(self, files: Sequence[str]) -> set[int]:
        """Tell which batches have a file among these, of any inputs."""
        own = (name.removeprefix(self.prefix) for name in files if name.startswith(self.prefix))
        return {int(name.partition("-")[0]) for name in own}

    def save(self, number: int, batch: Batch) -> Batch:
        """Keep a batch, and pass it on."""
        content = io.BytesIO()
        plain = (v.astype(str if v.dtype == object else v.dtype) for v in batch.values())
        np.savez(content, *plain)
        create_archive(self.archive)
        self.archive.create(self.name(number, batch), content.getvalue())
        return batch

    def load(self, number: int, digests: Batch, names: Sequence[str]) -> Batch | None:
        """Read a batch if it is there, whole, and of inputs with these digests."""
        name = self.name(number, digests)
        if (content := self.archive.read(name)) is None:
            return None
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(content)) as arrays:
                return dict(zip(names, arrays.values(), strict=True))
        except (zipfile.BadZipFile, ValueError, EOFError):  # torn by a power cut
            self.archive.remove(name)
            return None


def compute_resuming(
    archive: Folder, runs: Sequence[tuple[Batches, Checkpoints]], beside: Sequence[xr.Dataset]
) -> tuple[list[xr.Dataset], list[xr.Dataset]]:
    """Compute results in one pass, less the batches that are kept and whose inputs are unchanged.

    Those ``beside`` them keep no checkpoints.
    """
    files = list(checkpoint_files(archive))
    digests = compute_batches(
        (batches, batches.lazy([n for n in DIGESTS if n in batches.lazy_names]), own.numbers(files))
        for batches, own in runs
    )
    kept = [
        {n: batch for n, now in found.items() if (batch := own.load(n, now, batches.lazy_names))}
        for (batches, own), found in zip(runs, digests, strict=True)
    ]
    lacking = [
        (batches, batches.lazy(batches.lazy_names, own.save), {*range(len(batches.sizes))} - {*old})
        for (batches, own), old in zip(runs, kept, strict=True)
    ]
    others = [Batches(result) for result in beside]
    scored = compute_batches([*lacking, *(batches.whole() for batches in others)])
    finished = [
        own.joined(old | new) for (own, _), old, new in zip(runs, kept, scored, strict=False)
    ]
    return finished, list(map(Batches.joined, others, scored[len(runs) :]))


def write_runs(
    archive: Folder,
    results: Sequence[xr.Dataset],
    name: str | None,
    label: str | None,
    fields: Mapping[str, Any],
    beside: Sequence[xr.Dataset] = (),
) -> tuple[list[str], list[xr.Dataset]]:
    """Store results from one read of their inputs, and return the runs' names.

    Results ``beside`` them share that read, and are given back computed.
    """
    runs = [RunIdentity.of(result) for result in results]
    stored = [_stored_already(archive, run, name, label) for run in runs]
    run_names, resumable = [name or run.default_name(label) for run in runs], {}
    for i, run in enumerate(runs):
        if not stored[i] and _has_lazy_batches(run.result):
            batches = Batches(run.result)
            resumable[i] = batches, Checkpoints.of(archive, run_names[i], run.identity, batches)
    computed, others = compute_resuming(archive, list(resumable.values()), beside)
    finished, names = dict(zip(resumable, computed, strict=True)), []
    for i, (result, run) in enumerate(zip(results, runs, strict=True)):
        whole = finished.get(i, run.result)
        if DIGESTS[0] in whole and not stored[i]:
            whole = whole.compute()  # in one graph with the digests
        run = stored[i] or run.with_inputs(whole)
        names.append(name or run.default_name(label))
        try:
            require_pinned_content(run.result, run.identity["reference"])
        except InputError:
            _discard(archive, *run_names)
            raise
        create_archive(archive)
        backend = "dask" if dask.is_dask_collection(result) else "numpy"
        _write_run(archive / names[-1], run, backend, fields)
        _discard(archive, run_names[i])
    return names, others


def _has_lazy_batches(result: xr.Dataset) -> bool:
    return DIGESTS[0] in result and "sample" in result.dims and bool(result["status"].chunks)


def _discard(archive: Folder, *runs: str) -> None:
    """Remove the checkpoints of runs, with any of inputs that have changed since."""
    for checkpoint, run in checkpoint_files(archive).items():
        if run in runs:
            archive.remove(checkpoint)


def _stored_already(
    archive: Folder, run: RunIdentity, name: str | None, label: str | None
) -> RunIdentity | None:
    """Identify a run that is finished, and refuse a name that another has, without scoring.

    The inputs are read for this only if a finished run may be the same one.
    """
    if name is not None:
        taken = (archive / name).read(MANIFEST) or {*(archive / name).names()} - {MANIFEST_GROUP}
        if not (taken and _has_lazy_batches(run.result)):
            return None
        run = run.with_inputs()
        _store_of(archive / name, run)
    else:
        prefix = run.default_name(label).rpartition("-")[0]
        rivals = [other for other in archive.names() if other.rpartition("-")[0] == prefix]
        if not any(_begins_alike(archive / other, run) for other in rivals):
            return None
        run = run.with_inputs()
    return run if (archive / (name or run.default_name(label))).read(METADATA) else None


def _begins_alike(folder: Folder, run: RunIdentity) -> bool:
    """Tell whether a finished run differs in nothing that the first sample's digests show."""
    if not (_has_lazy_batches(run.result) and folder.read(METADATA)):
        return False
    try:
        store = Store.find(folder)
        if store is None or run.difference(store.manifest.get("run", {})):
            return False
        stored = store.arrays[DIGESTS[0]].read((0,))[0]
    except DamageError:  # it matters only if it is this very run
        return False
    return bool(stored == run.result[DIGESTS[0]][0].values)


def _write_run(folder: Folder, run: RunIdentity, backend: str, fields: Mapping[str, Any]) -> None:
    """Write what the run still lacks, and list it.

    Chunks appear whole and are never replaced, so several writers of one run do no harm.
    """
    occupied = set(folder.names()) - {MANIFEST_GROUP}
    store = Store.plan(run.result, folder, _chunks_as_computed(run.result), run=run.identity)
    if not (new := not occupied and store.claim()):
        store = _store_of(folder, run)
    if folder.read(METADATA) is None:
        store.write(run.result, store.chunks() if new else store.discard_damage())
        # From what was stored, so that nothing is scored twice.
        stored = store.dataset(run.result.attrs)
        record = make_record(stamped(stored, evaluator_of(stored)), **fields)
        store.require_chunks()
        listing = {
            "run": folder.location.rpartition("/")[2],
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "record": dataclasses.replace(record, backend=backend).to_json(),
        }
        if store.finish(run.result.attrs | listing | notices_attr(notices_of(stored))):
            return
    _require_fields(folder, EvaluationRecord.from_json(store.attrs()["record"]), fields)


def _store_of(folder: Folder, run: RunIdentity) -> Store:
    """Open a place that is taken, which it must be by the same run."""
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
    return store


def _chunks_as_computed(result: xr.Dataset) -> dict[Hashable, int]:
    """Store a result in the chunks that it is computed in, so that each is kept once it is done."""
    lengths = chunk_lengths(result)
    return lengths | {
        dim: min(max(sizes), lengths[dim]) for dim, sizes in result["status"].chunksizes.items()
    }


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
