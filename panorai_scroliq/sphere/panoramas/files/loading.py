"""Picture files as lazy arrays. Workers read the files themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.task_spec import Task
from numpy.typing import NDArray

from ....core.errors import InputError, SampleError, some
from ....engine.elements import meta
from ....io.paths.files import StorageOptions, is_url, noting_source
from ....io.paths.listing import File
from ....io.pictures import decoding
from ....io.pictures.picture import Header
from ....runs.evaluator import Evaluator
from ..declaration import PALETTE, Panoramas
from .meaning import Meaning

VOTERS = 5
"""How many readable headers decide the grid."""


MAX_PROBED = 20


HEADER_BYTES = 2**16


PIXELS_PER_CHUNK = 2**23
"""A 4096x2048 panorama is one chunk. Larger ones are widened a band of rows at a time."""


def meaning_of(evaluator: Evaluator, declared: Mapping[str, Any]) -> Meaning:
    """Check what is declared, and return what pixels then mean."""
    meaning = cast(Panoramas, evaluator.inputs).meaning()
    return meaning(evaluator.reading(declared).with_dataset_defaults(evaluator.name))


def palettes_of(files: Sequence[File], meaning: Meaning, options: StorageOptions) -> dict[str, str]:
    """List the colours that have one index in a file, with that index, as far as headers tell."""
    step = len(files) // MAX_PROBED + 1 if is_url(files[0].location) else 1
    palettes: dict[bytes, None] = {}
    for number, file in enumerate(files[::step]):
        with suppress(SampleError, FileNotFoundError):  # which are reported when it is scored
            palettes[header_of(file, meaning, options).palette] = None
        if number == VOTERS and not any(palettes):
            break
    entries: dict[str, None] = {}
    for palette in palettes:
        colors = palette.hex(" ", -3).split()
        once = Counter(colors)
        entries |= {f"#{color}={i}": None for i, color in enumerate(colors) if once[color] == 1}
    return {PALETTE: " ".join(islice(entries, 4096))} if entries else {}


def common_header(
    files: Sequence[File],
    meaning: Meaning,
    storage_options: StorageOptions,
    likely_shape: tuple[int, int] | None = None,
) -> Header:
    """Find what most of the first few files have in common, so that no faulty one decides."""
    votes: Counter[Header] = Counter()
    faults = []
    for file in files[:MAX_PROBED]:
        try:
            with blaming(file):
                votes[meaning.validate_header(header_of(file, meaning, storage_options))] += 1
        except SampleError as fault:
            faults.append(fault)
        if votes.total() == VOTERS or max(votes.values(), default=0) > VOTERS // 2:
            break
    if not votes:
        raise faults[0]
    return max(votes, key=lambda one: (votes[one], (one.height, one.width) == likely_shape))


def header_of(file: File, meaning: Meaning, storage_options: StorageOptions) -> Header:
    """Describe a file, from its first bytes if they are enough."""
    content = file.read(storage_options, HEADER_BYTES)
    if len(content) == HEADER_BYTES:
        if not decoding.needs_whole_file(content):
            with suppress(SampleError):  # metadata may put the size further in
                return decoding.describe(content, meaning.reading.key)
        content = file.read(storage_options)
    return decoding.describe(content, meaning.reading.key)


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Put the file's name before a fault's message."""
    with noting_source(file):
        try:
            yield
        except SampleError as fault:
            raise SampleError(f"{file} {fault}") from fault.__cause__


@dataclass(frozen=True)
class Loader:
    """Reads the files of one dataset, which all must have the header ``common``."""

    meaning: Meaning
    common: Header
    storage_options: StorageOptions

    def arrays(self, files: Sequence[File]) -> tuple[da.Array, da.Array | None]:
        """Return the values and, if anything is declared invalid, the validity."""
        reading, common = self.meaning.reading, self.common
        if not self.meaning.rolls and (turned := [f.name for f in files if f.roll_deg]):
            raise InputError(
                f"The list asks for turned copies of {some(turned)}, which have no files, and "
                "vectors would turn too. List the views at 0.0 alone."
            )
        identities = "\n".join(f"{file.location!r} {file.stamp} {file.roll_deg}" for file in files)
        token = tokenize(type(self.meaning).__name__, reading.to_dict(), repr(common), identities)
        # Plain tasks, because dask would fuse a blockwise layer into each band and decode again.
        # The name tells engine.internals that they may raise SampleError.
        name = f"decode-{token}"
        tasks = {(name, i): Task((name, i), self.stored, file) for i, file in enumerate(files)}
        stored = da.Array(tasks, name, ((1,) * len(files),), meta=np.empty(0, object))

        step = max(1, PIXELS_PER_CHUNK // (common.width * common.channels))
        edges = np.append(np.arange(0, common.height, step), common.height)
        heights = tuple(np.diff(edges).tolist())
        bands = da.from_array(np.array([*map(slice, edges, edges[1:])]), 1, name=f"bands-{token}")

        def by_band(label: str, convert: Any, dtype: Any, **axes: int) -> da.Array:
            index = "sy" + "".join(axes)
            return da.blockwise(
                *(_convert_band, index, convert, None, stored, "s", bands, "y"),
                new_axes=axes,
                adjust_chunks={"y": heights},
                name=f"{label}-{token}",
                meta=meta(len(index), dtype),
                align_arrays=False,
            )

        dtype = self.meaning.values(np.empty(0, common.dtype)).dtype
        channels = {"c": common.channels} if self.meaning.has_channels else {}
        value = by_band("value", self.meaning.values, dtype, x=common.width, **channels)
        if not self.meaning.has_holes:
            return value, None
        return value, by_band("valid", self.meaning.validity, bool, x=common.width)

    def stored(self, file: File) -> NDArray[Any]:
        """Read, check and decode one file."""
        content, key = file.read(self.storage_options), self.meaning.reading.key
        with blaming(file), np.errstate(invalid="ignore"):
            self._require_common(decoding.describe(content, key))
            picture = decoding.decode(content, key)
            self._require_common(picture.header)
            stored = self.meaning.extract(picture)
        return (
            np.roll(stored, stored.shape[1] * file.roll_deg // 360, 1) if file.roll_deg else stored
        )

    def _require_common(self, header: Header) -> None:
        own, common = self.meaning.validate_header(header), self.common
        if (own.height, own.width) != (common.height, common.width):
            raise SampleError(
                f"is {own.width}x{own.height}, and the files beside it are "
                f"{common.width}x{common.height}. Save all at one size, or read each size apart. "
                "The command score resizes each prediction, with --resize."
            )
        if own != common:
            raise SampleError(
                f"has {own.channels} channel(s) of {header.dtype}, and the files beside it "
                f"{common.channels} of {common.dtype}. Save all alike."
            )


def _convert_band(convert: Any, stored: NDArray[Any], band: NDArray[Any]) -> NDArray[Any]:
    # What is not finite is for the evaluators to report, with its pixel.
    with np.errstate(invalid="ignore", over="ignore"):
        return convert(stored[band.item()])[None]
