"""Folders of panoramas as lazy ERP datasets. Workers read the files themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.task_spec import Task
from numpy.typing import NDArray

from ...core.errors import SampleError
from ...core.evaluator import resolve
from ...core.notices import keeps_notices
from ...core.options import choice
from ...engine.elements import meta
from ...registry import EVALUATORS, panorama_kinds
from ...sphere.panoramas.dataset import erp
from ...sphere.panoramas.declaration import NOT_2_TO_1, PALETTE, Panoramas
from ..paths.files import Location, StorageOptions, is_url
from ..paths.listing import File, list_files
from ..paths.splits import Samples, select_samples
from ..tables.rows import with_groups
from . import decoding
from .decoding import SUFFIXES
from .meaning import Meaning
from .picture import Header
from .reading import PanoramaReading

VOTERS = 5
"""How many readable headers decide the grid."""
MAX_PROBED = 20
HEADER_BYTES = 2**16
PIXELS_PER_CHUNK = 2**23
"""A 4096x2048 panorama is one chunk. Larger ones are widened a band of rows at a time."""


def read_panoramas(
    source: Location,
    *,
    kind: str = "range",
    encoding: str | None = None,
    scale: float | None = None,
    invalid: Sequence[float | str] | float | None = None,
    units: str | None = None,
    pattern: str | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    lat_range: tuple[float, float] | None = None,
    threshold: float | None = None,
    colors: Mapping[Any, int] | Sequence[Any] | Location | None = None,
    key: str | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Read a file, a folder or a glob of panoramas as a lazy ERP dataset over ``sample``.

    ``value = stored * scale``. Scale and validity are declared, never guessed. Only a few headers
    are read now; a file that is damaged, or differs in size from the others, raises when it is
    computed.

    Parameters
    ----------
    source
        A path or an fsspec URL of PNG, TIFF, JPEG, npy, npz, EXR, PFM or .dpt files. A sample's
        label is its path below the folder, without the extension.
    kind
        ``"range"`` (float64), ``"region"`` (boolean), ``"class"`` (int32) or ``"image"``.
    encoding
        How a dataset stores range: ``"stanford2d3d"``, ``"matterport3d"``, ``"structured3d"`` or
        ``"3d60"``. It gives the scale to metres and the invalid values.
    scale
        The factor from stored numbers to values. Integer range needs this or an encoding.
    invalid
        The stored values that mean "no data", which may be NaN and inf.
    units
        The units after scaling, such as ``"m"``.
    pattern
        A regular expression, searched in each path below the folder. Its groups, joined by "_",
        are the label; named groups also become coordinates. Other files are skipped.
    samples
        The labels to read, or a split file with a label, a path or "rgb depth" on each line.
    missing_ok
        Whether to pass over ``samples`` that have no file, as for predictions.
    lat_range
        The outer edges ``(north, south)`` of a band, in degrees. The default is (90, -90), with
        a warning if the files are not 2:1.
    threshold
        For masks with more than two values: stored values above this are inside.
    colors
        For labels stored as colours: ``{(r, g, b): label}``, a list of colours whose positions
        are the labels, or a JSON file of either. A colour may be written ``"#rrggbb"``.
    key
        The array of an npz file, or the channel of an EXR file, where there are several.
    storage_options
        Passed to fsspec, for a URL.

    Returns
    -------
    xarray.Dataset
        As `erp` makes it, one sample per chunk. The attr ``reading`` holds what was declared:
        ``read_panoramas(other, kind=kind, **reading)`` reads alike.

    Examples
    --------
    >>> np.save("hall_depth.npy", np.array([[1500, 0]], np.uint16))
    >>> depth = ps.read_panoramas(".", encoding="structured3d", pattern="(.*)_depth")
    >>> hall = depth.sel(sample="hall")
    >>> hall.value.values.tolist(), hall.valid.values.tolist(), depth.units
    ([[1.5, 0.0]], [[True, False]], 'm')
    """
    declared = {name: value for name, value in locals().items() if name in PanoramaReading.names()}
    selection: dict[str, Any] = {"samples": samples, "missing_ok": missing_ok}
    return open_panoramas(source, kind, declared, storage_options=storage_options, **selection)


def meaning_of(kind: str, declared: Mapping[str, Any]) -> Meaning:
    """Check what is declared, and return what pixels then mean."""
    evaluator = EVALUATORS[choice("kind", kind, panorama_kinds())]
    return resolve(cast(Panoramas, evaluator.inputs).meaning)(evaluator.reading(declared))


@keeps_notices
def open_panoramas(
    source: Location,
    kind: str,
    declared: Mapping[str, Any],
    *,
    samples: Samples | None = None,
    missing_ok: bool = False,
    likely_shape: tuple[int, int] | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Do what `read_panoramas` does. ``likely_shape`` settles a tie between the files' sizes."""
    meaning = meaning_of(kind, declared)
    reading = meaning.reading
    files = list_files(
        source,
        SUFFIXES,
        pattern=reading.pattern,
        unread=decoding.OTHER_SUFFIXES if samples is None else (),
        storage_options=storage_options,
    )
    if samples is not None:
        selected = select_samples(
            samples,
            files,
            source,
            names={file.name: label for label, file in files.items()},
            column=meaning.split_column,
            missing_ok=missing_ok,
            storage_options=storage_options,
        )
        files = {label: files[label] for label in selected}
    listed = list(files.values())

    common = common_header(listed, meaning, storage_options, likely_shape)
    if reading.lat_range is None and common.width != 2 * common.height:
        NOT_2_TO_1.give(name="Each file", width=common.width, height=common.height)
    value, valid = Loader(meaning, common, storage_options).arrays(listed)
    dataset = erp(
        value,
        valid=valid,
        units=reading.units,
        samples=list(files),
        dims=("sample", "lat", "lon", "channel")[: value.ndim],
        lat_range=reading.lat_range or (90, -90),
    )
    if meaning.takes_indices and not reading.colors:
        dataset.attrs |= _palettes(listed, meaning, storage_options)
    return with_groups(dataset, listed).assign_attrs(reading=reading.to_dict())


def _palettes(files: Sequence[File], meaning: Meaning, options: StorageOptions) -> dict[str, str]:
    """List the colours that have one index in a file, with that index, as far as headers tell."""
    step = len(files) // MAX_PROBED + 1 if is_url(files[0].location) else 1
    palettes: dict[bytes, None] = {}
    for number, file in enumerate(files[::step]):
        with suppress(SampleError, FileNotFoundError):  # which are reported when it is scored
            palettes[_header_of(file, meaning, options).palette] = None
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
            with _blaming(file):
                votes[meaning.admit(_header_of(file, meaning, storage_options))] += 1
        except SampleError as fault:
            faults.append(fault)
        if votes.total() == VOTERS or max(votes.values(), default=0) > VOTERS // 2:
            break
    if not votes:
        raise faults[0]
    return max(votes, key=lambda one: (votes[one], (one.height, one.width) == likely_shape))


def _header_of(file: File, meaning: Meaning, storage_options: StorageOptions) -> Header:
    content = file.read(storage_options, HEADER_BYTES)
    if len(content) == HEADER_BYTES:
        if not decoding.needs_whole_file(content):
            with suppress(SampleError):  # metadata may put the size further in
                return decoding.describe(content, meaning.reading.key)
        content = file.read(storage_options)
    return decoding.describe(content, meaning.reading.key)


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    try:
        yield
    except SampleError as fault:
        raise SampleError(f"{file.location} {fault}") from fault.__cause__


@dataclass(frozen=True)
class Loader:
    """Reads the files of one dataset, which all must have the header ``common``."""

    meaning: Meaning
    common: Header
    storage_options: StorageOptions

    def arrays(self, files: Sequence[File]) -> tuple[da.Array, da.Array | None]:
        """Return the values and, if anything is declared invalid, the validity."""
        reading, common = self.meaning.reading, self.common
        identities = "\n".join(f"{file.location!r} {file.stamp}" for file in files)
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
        if not reading.invalid_values:
            return value, None
        return value, by_band("valid", self.meaning.validity, bool, x=common.width)

    def stored(self, file: File) -> NDArray[Any]:
        """Read, check and decode one file."""
        content, key = file.read(self.storage_options), self.meaning.reading.key
        with _blaming(file), np.errstate(invalid="ignore"):
            self._require_common(decoding.describe(content, key))
            picture = decoding.decode(content, key)
            self._require_common(picture.header)
            return self.meaning.stored(picture)

    def _require_common(self, header: Header) -> None:
        own, common = self.meaning.admit(header), self.common
        if (own.height, own.width) != (common.height, common.width):
            raise SampleError(
                f"is {own.width}x{own.height}, and the files beside it are "
                f"{common.width}x{common.height}. Save all at one size, or read each size apart."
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
