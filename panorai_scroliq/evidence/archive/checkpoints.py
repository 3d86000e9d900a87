"""The batches of a run that is under way, kept so that it can resume.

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
from ..protocols.digests import DIGESTS
from .identity import create_archive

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
        np.savez(content, *plain, allow_pickle=False)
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
) -> tuple[list[tuple[xr.Dataset, list[str]]], list[xr.Dataset]]:
    """Compute results in one pass, less the batches that are kept and whose inputs are unchanged.

    Each comes with the names of its checkpoints. Those ``beside`` them keep none.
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
    finished = []
    for (batches, own), old, new in zip(runs, kept, scored, strict=False):
        names = [own.name(number, batch) for number, batch in (old | new).items()]
        finished.append((batches.joined(old | new), names))
    return finished, list(map(Batches.joined, others, scored[len(runs) :]))
