"""Computing runs of samples so that a job that is killed can go on where it stopped.

A run is known by the digests of its inputs, and those come from the pass that scores them. Until
that ends, each batch is one hidden file beside the runs, which holds its figures with its digests.
"""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ...core.canonical import json_sha256
from ...engine.batches import Batch, Batches, compute_batches
from ...io.store.folder import Folder
from ..digests import DIGESTS
from .layout import create_archive

_FILE = re.compile(r"\.(?P<run>.+)\.[0-9a-f]{10}-(?P<number>\d+)-[0-9a-f]{16}\.batch")


def checkpoint_files(archive: Folder) -> dict[str, str]:
    """Return each checkpoint of an archive with the name of its run."""
    return {name: found["run"] for name in archive.names() if (found := _FILE.fullmatch(name))}


def discard_checkpoints(archive: Folder, *runs: str) -> None:
    """Remove the checkpoints of runs, with any of inputs that have changed since."""
    for checkpoint, run in checkpoint_files(archive).items():
        if run in runs:
            archive.remove(checkpoint)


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

    def load_unchanged(self, batches: Batches) -> dict[int, Batch]:
        """Hash the inputs of the batches that were saved, and load those that are unchanged."""
        saved = self.numbers(list(checkpoint_files(self.archive)))
        digests = batches.lazy([name for name in DIGESTS if name in batches.lazy_names])
        (current,) = compute_batches([(batches, digests, saved)])
        loaded = {n: self.load(n, found, batches.lazy_names) for n, found in current.items()}
        return {number: batch for number, batch in loaded.items() if batch}


def compute_resuming(results: Sequence[tuple[Batches, Checkpoints | None]]) -> list[xr.Dataset]:
    """Compute results in one pass. Each saves its batches, and skips those it saved, if it can."""
    loaded, requests = [], []
    for batches, checkpoints in results:
        loaded.append(checkpoints.load_unchanged(batches) if checkpoints else {})
        array = batches.lazy(batches.lazy_names, checkpoints.save if checkpoints else None)
        requests.append((batches, array, set(range(len(batches.sizes))) - set(loaded[-1])))
    computed = compute_batches(requests)
    return [
        batches.joined(old | new)
        for (batches, _), old, new in zip(results, loaded, computed, strict=True)
    ]
