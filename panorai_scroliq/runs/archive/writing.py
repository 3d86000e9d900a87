"""Writing runs into an archive, or going on with those that were stopped."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ...core.canonical import freeze, json_sha256
from ...core.errors import InputError, StoreError, some
from ...core.notices import notices_attr, warn_of
from ...core.options import text
from ...engine.batches import Batches
from ...io.store.datasets import chunk_lengths
from ...io.store.folder import MANIFEST, MANIFEST_GROUP, DamageError, Folder
from ...io.store.manifest import Store, json_attrs
from ..digests import DIGESTS
from ..protocols import protocol_attrs
from ..records import RECORD_FIELDS, backend_of, record_of
from ..run import Run, Tags, checked_tags
from ..terms import Terms
from .amendments import Amendments, amend
from .checkpoints import Checkpoints, compute_resuming, discard_checkpoints
from .identity import (
    Identity,
    describe_difference,
    identity_before_reading,
    identity_of_inputs,
    name_prefix,
    validate_name,
)
from .layout import archive_exists, create_archive, is_finished, read_run


@dataclass(frozen=True)
class Destination:
    """Where runs are to be kept. It is checked at once, before any input is read."""

    archive: Folder
    name: str | None = None
    label: str | None = None
    """How a default name begins, if not with the ``algorithm_id``."""
    record_fields: Mapping[str, Any] = field(default_factory=dict)
    tags: Tags = field(default_factory=dict)
    title: str | None = None

    def __post_init__(self) -> None:
        if unknown := [name for name in self.record_fields if name not in RECORD_FIELDS]:
            raise InputError(
                f"A record has no field {some(unknown)}. Use {', '.join(RECORD_FIELDS)}."
            )
        freeze(self.record_fields, "The record's fields")
        checked_tags(self.tags)
        if self.name is not None:
            validate_name(self.name)
        for name, value in (
            ("label", self.label),
            ("title", self.title),
            ("algorithm_id", self.record_fields.get("algorithm_id")),
        ):
            if value is not None:
                text(name, value)
        archive_exists(self.archive)

    def prefix(self, run: Run) -> str:
        """Return how a run's default name begins."""
        label = self.label or self.record_fields.get("algorithm_id") or run.algorithm_id or ""
        return name_prefix(label) or run.evaluator.name

    def name_of(self, run: Run, identity: Identity) -> str:
        """Return the name that was given, or else the prefix and a hash of the identity."""
        return self.name or f"{self.prefix(run)}-{json_sha256(identity)[:10]}"


def write_runs(runs: Sequence[tuple[Run, Destination | None]]) -> list[Run]:
    """Compute runs from one read of their inputs, keep them, and return them as they are kept.

    A run that its archive has already is not scored again. One without a destination only shares
    the read.
    """
    writers = {n: _RunWriter(place, run) for n, (run, place) in enumerate(runs) if place}
    to_score = {n: writer.resumable() for n, writer in writers.items() if writer.needs_scoring()}
    to_score |= {n: (Batches(run.data), None) for n, (run, place) in enumerate(runs) if not place}
    computed = dict(zip(to_score, compute_resuming(list(to_score.values())), strict=True))
    try:
        for number, writer in writers.items():
            if number in computed:
                writer.run = writer.run.with_data(computed[number])
            run = writer.run
            Terms.of_protocol(run.protocol, [run.evaluator]).pins.require_of(run)
    except InputError:
        for writer in writers.values():
            discard_checkpoints(writer.destination.archive, writer.checkpoint_name)
        raise
    return [
        writers[n].write() if n in writers else run.with_data(computed[n])
        for n, (run, _) in enumerate(runs)
    ]


class _RunWriter:
    """Takes one run from its lazy form to its place in the archive."""

    def __init__(self, destination: Destination, run: Run) -> None:
        run.require_one_model()
        attrs = {
            name: value for name, value in run.data.attrs.items() if name not in ("time", "tags")
        }
        if tags := checked_tags({**run.tags, **destination.tags}):
            attrs["tags"] = tags
        attrs |= {"title": destination.title} if destination.title else {}
        data = run.data.copy()
        data.attrs = json_attrs(attrs | protocol_attrs(run.protocol), "result")
        self.destination, self.backend, self.run = destination, backend_of(run), run.with_data(data)
        self.in_batches = DIGESTS[0] in data and bool(data["status"].chunksizes.get("sample"))
        if run.evaluator.per_sample and not self.in_batches:
            self.run = self.run.load()  # there is nothing to resume, and its values may identify it
        self.identity = identity_before_reading(self.run)
        self.amendments = Amendments.of(destination.archive)
        self.checkpoint_name = destination.name_of(self.run, self.identity)
        """What its checkpoints are named after, since its own name may need the inputs' hashes."""

    def needs_scoring(self) -> bool:
        """Tell whether batches are to be computed, and refuse a name that another run has.

        The inputs are hashed for this only if a run in the archive may be the same one.
        """
        if not self.in_batches:
            return False
        if not self._may_be_stored():
            return True
        identity = self.identity | identity_of_inputs(self.run)
        folder = self._folder(identity)
        if self.destination.name:
            _open_same_run(folder, identity)
        return not is_finished(folder)

    def _folder(self, identity: Identity) -> Folder:
        name = self.destination.name_of(self.run, identity)
        return self.destination.archive / self.amendments.folder(name)

    def _may_be_stored(self) -> bool:
        archive, prefix = self.destination.archive, self.destination.prefix(self.run)
        if self.destination.name:
            folder = self._folder(self.identity)
            return bool(folder.read(MANIFEST) or set(folder.names()) - {MANIFEST_GROUP})
        rivals = (name for name in archive.names() if name.rpartition("-")[0] == prefix)
        return any(self._has_first_sample_of(archive / name) for name in rivals)

    def _has_first_sample_of(self, folder: Folder) -> bool:
        """Rule most runs out by one sample, which spares hashing all the inputs."""
        try:
            store = Store.find(folder) if is_finished(folder) else None
            if store is None or describe_difference(self.identity, store.manifest.get("run", {})):
                return False
            stored = store.arrays[DIGESTS[0]].read((0,))[0]
        except DamageError:  # it matters only if it is this very run
            return False
        return bool(stored == self.run.data[DIGESTS[0]][0].values)

    def resumable(self) -> tuple[Batches, Checkpoints | None]:
        """Return the run's batches, and where they are saved as they are done."""
        batches, archive = Batches(self.run.data), self.destination.archive
        # A batch's own digests do not tell whether the rest of its scenes have changed.
        inputs = identity_of_inputs(self.run) if self.run.options.joined_by else {}
        identity = self.identity | inputs
        return batches, Checkpoints.of(archive, self.checkpoint_name, identity, batches)

    def write(self) -> Run:
        """Write what the run still lacks, list it, and return it as it is kept.

        Chunks appear whole and are never replaced, so several writers of one run do no harm.
        """
        archive, identity = self.destination.archive, self.identity | identity_of_inputs(self.run)
        folder = self._folder(identity)
        create_archive(archive)
        store = Store.plan(self.run.data, folder, self._chunks(), run=identity)
        is_new = not set(folder.names()) - {MANIFEST_GROUP} and store.claim()
        if not is_new:
            store = _open_same_run(folder, identity)
        kept = None
        if not is_finished(folder):
            store.write(self.run.data, store.chunks() if is_new else store.discard_damage())
            kept = self._finish(store)
        kept = kept or self._read_existing(store)
        discard_checkpoints(archive, self.checkpoint_name)
        return kept

    def _chunks(self) -> dict[Hashable, int]:
        """Store a run in the chunks that it is computed in, so that each is kept when done."""
        lengths, computed = chunk_lengths(self.run.data), self.run.data["status"].chunksizes
        return lengths | {dim: min(max(sizes), lengths[dim]) for dim, sizes in computed.items()}

    def _finish(self, store: Store) -> Run | None:
        """Make the record from what was stored, and write the root, unless another writer has."""
        stored = self._read_back(self.run.with_data(store.dataset(self.run.data.attrs)))
        record = record_of(stored, self.backend, self.destination.record_fields)
        if stored.is_lazy:
            store.require_chunks()
        name = store.folder.location.rpartition("/")[2]
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        attrs = stored.data.attrs | notices_attr(stored.notices) | {"time": time}
        if not store.finish(attrs | {"run": name, "record": record.to_json()}):
            return None
        model = self.destination.record_fields.get("algorithm_id") or stored.algorithm_id
        data = stored.data.assign_attrs(attrs)
        return replace(stored, data=data, name=name, algorithm_id=model, record=record)

    def _read_existing(self, store: Store) -> Run:
        kept = read_run(store, [self.run.evaluator])
        record: Any = kept.record
        declared = {k: v for k, v in self.destination.record_fields.items() if v is not None}
        amended = self.amendments.attrs(kept.name)
        declared = {k: v for k, v in declared.items() if amended.get(k) != v}
        if differing := [k for k, v in declared.items() if replace(record, **{k: v}) != record]:
            raise StoreError(
                f"The run {store.folder} exists with another {some(differing)}, and nothing is "
                "overwritten. Choose another name."
            )
        title = self.run.data.attrs.get("title")
        if title and title != amended.get("title", kept.data.attrs.get("title")):
            amend(self.destination.archive, lambda _: {kept.name: {"title": title}})
        kept = Amendments.of(self.destination.archive).applied(kept)
        if amended.get("withdrawn"):
            warn_of(
                [f"The run {kept.name!r} is withdrawn. To list it, restore it (runs --restore)."]
            )
        names: Any = {"name": kept.name, "algorithm_id": kept.algorithm_id, "record": record}
        return self._read_back(replace(self.run, data=kept.data, **names))

    @staticmethod
    def _read_back(stored: Run) -> Run:
        """Read stored samples now, which checks every chunk. Targets may be too many to hold."""
        return stored.load() if stored.evaluator.per_sample else stored


def _open_same_run(folder: Folder, identity: Identity) -> Store:
    """Open a place that is taken, which it must be by the same run."""
    store = Store.find(folder)
    if store is None or "run" not in store.manifest:
        raise StoreError(f"{folder} exists and is no run. Choose another name.")
    if changed := describe_difference(identity, store.manifest["run"]):
        if is_finished(folder):
            raise StoreError(
                f"The run {folder} exists, and nothing is overwritten. This one differs in "
                f"{changed}. Choose another name: a run keeps its first, even if it is withdrawn."
            )
        raise StoreError(
            f"The unfinished run {folder} cannot be resumed: {changed} changed since it began. "
            "Restore that, choose another name, or remove unfinished runs (runs --clean)."
        )
    return store
