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
from numpy.typing import NDArray

from ....core.errors import InputError, SampleError, some
from ....engine.layers import map_bands, read_each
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


def make_meaning(evaluator: Evaluator, declared: Mapping[str, Any]) -> Meaning:
    """Validate the options for reading, and return the `Meaning` that they give to pixels."""
    meaning = cast(Panoramas, evaluator.inputs).meaning()
    return meaning(evaluator.reading(declared).with_dataset_defaults(evaluator.name))


def read_palettes(
    files: Sequence[File], meaning: Meaning, options: StorageOptions
) -> dict[str, str]:
    """Return an attr that lists each colour of the files' palettes with its index."""
    step = len(files) // MAX_PROBED + 1 if is_url(files[0].location) else 1
    palettes: dict[bytes, None] = {}
    for number, file in enumerate(files[::step]):
        with suppress(SampleError, FileNotFoundError):  # which are reported when it is scored
            palettes[read_header(file, meaning, options).palette] = None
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
    """Return the header that most of the first few files have, so no faulty file decides."""
    votes: Counter[Header] = Counter()
    faults = []
    for file in files[:MAX_PROBED]:
        try:
            with name_in_errors(file):
                votes[meaning.validate_header(read_header(file, meaning, storage_options))] += 1
        except SampleError as fault:
            faults.append(fault)
        if votes.total() == VOTERS or max(votes.values(), default=0) > VOTERS // 2:
            break
    if not votes:
        raise faults[0]
    return max(votes, key=lambda one: (votes[one], (one.height, one.width) == likely_shape))


def read_header(file: File, meaning: Meaning, storage_options: StorageOptions) -> Header:
    """Read the header of a file, from its first bytes if they are enough."""
    content, key = file.read(storage_options, HEADER_BYTES), meaning.reading.key
    if len(content) == HEADER_BYTES:
        if not decoding.needs_whole_file(content):
            with suppress(SampleError):  # metadata may put the size further in
                return decoding.describe(content, key, meaning.layers)
        content = file.read(storage_options)
    return decoding.describe(content, key, meaning.layers)


@contextmanager
def name_in_errors(file: File) -> Iterator[None]:
    """Put the file's name before a fault's message."""
    with noting_source(file):
        try:
            yield
        except SampleError as fault:
            raise SampleError(f"{file} {fault}") from fault.__cause__


@dataclass(frozen=True)
class PictureLoader:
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
        token = tokenize(
            type(self.meaning).__name__, reading.to_dict(), reading.rules, repr(common), identities
        )
        pictures = read_each(self._decode, files, (common.height, common.width), token)
        step = max(1, PIXELS_PER_CHUNK // (common.width * common.channels))
        plane = da.core.normalize_chunks((step, -1), (common.height, common.width))
        chunks = (*plane, (common.channels,)) if self.meaning.has_channels else plane
        dtype = self.meaning.values(np.empty(0, common.dtype)).dtype
        value = map_bands(
            self.meaning.values, pictures, chunks, dtype, "value", self.meaning.factor
        )
        if not self.meaning.has_holes:
            return value, None
        return value, map_bands(self.meaning.validity, pictures, plane, bool, "valid")

    def _decode(self, file: File) -> NDArray[Any]:
        """Read, check and decode one file."""
        content, key = file.read(self.storage_options), self.meaning.reading.key
        with name_in_errors(file), np.errstate(invalid="ignore"):
            self._validate_header(decoding.describe(content, key, self.meaning.layers))
            picture = decoding.decode(content, key, self.meaning.layers)
            self._validate_header(picture.header)
            stored = self.meaning.extract(picture)
        return (
            np.roll(stored, stored.shape[1] * file.roll_deg // 360, 1) if file.roll_deg else stored
        )

    def _validate_header(self, header: Header) -> None:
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
