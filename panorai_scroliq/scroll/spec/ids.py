"""Bringing equal IDs together, among more than fit in memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pyarrow as pa
from dask.delayed import Delayed
from numpy.typing import NDArray

from ...core.jit import kernel
from ...core.table import Columns
from ...engine.blocks import computed, per_block
from .checks import check_unique
from .columns import arrow_text, text_buffers

Hashes = NDArray[np.uint64]
Buckets = list[tuple[int, list[tuple[int, Any]]]]

_BLOCKS_PER_BUCKET = 4
_SUSPECTS_PER_PASS = 1000


@kernel
def _hash_each(offsets: NDArray[np.int64], content: NDArray[np.uint8]) -> Hashes:
    """Hash by FNV-1a, then mix, so that the high bits of similar IDs spread evenly."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in content[offsets[row] : offsets[row + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[row] = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def hash_ids(ids: pa.Array) -> Hashes:
    """Hash each ID to 64 bits that every process agrees on. Different IDs may share them."""
    return _hash_each(*text_buffers(ids))


def split_into_buckets(
    values: NDArray[Any], sorted_hashes: Hashes, buckets: int
) -> list[NDArray[Any]]:
    """Cut values that are in the order of their hashes into one piece per bucket."""
    edges = np.arange(1, buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    return np.split(values, sorted_hashes.searchsorted(edges))


def exchange(pieces: Sequence[Delayed], buckets: int) -> list[Delayed]:
    """Shuffle lists of ``(bucket, piece)`` into ``Buckets``: on disk, or among the workers.

    A bag's shuffle takes whole arrays as its items, and keeps nothing in memory, where that of a
    dataframe would keep 2 GB.
    """
    bag = db.from_delayed(list(pieces))
    grouped = bag.groupby(itemgetter(0), npartitions=buckets, blocksize=buckets)
    return grouped.to_delayed(optimize_graph=False)


def _repeated_hashes(parts: Iterable[Hashes]) -> Hashes:
    hashes = np.concatenate(list(parts))
    hashes.sort()
    return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def _bucket_hashes(buckets: int, box: NDArray[Any], rest: Any) -> list[tuple[int, Hashes]]:
    """Split a block's hashes into buckets.

    ``rest`` is unused. Waiting for it lets dask free each block's result once this has run.
    """
    hashes = np.sort(box[0]["hashes"])
    return list(enumerate(split_into_buckets(hashes, hashes, buckets)))


def _repeated_in_buckets(buckets: Buckets) -> list[Hashes]:
    return [_repeated_hashes(hashes for _, hashes in pieces) for _, pieces in buckets]


def _without_hashes(box: NDArray[Any]) -> dict[str, Any]:
    return {name: value for name, value in box[0].items() if name != "hashes"}


def _ids_with_hashes(hashes: Hashes, block: Columns, index: int) -> list[str]:
    found = block["id"][np.isin(hash_ids(arrow_text(block["id"])), hashes)]
    # Twice is proof enough, and one ID may fill the whole store.
    return [name for name, count in Counter(found.tolist()).items() for _ in range(min(count, 2))]


def finish_unique(results: Any, ids: Any, rows: str) -> list[dict[str, Any]]:
    """Compute the results of all blocks, each with its ``hashes``, and refuse repeated IDs.

    The IDs are read again only if two hashes are equal.
    """
    if isinstance(results, da.Array):
        boxes = results.to_delayed().tolist()
        buckets = -(-len(boxes) // _BLOCKS_PER_BUCKET)
        rests = [dask.delayed(_without_hashes)(box) for box in boxes]
        pieces = list(map(dask.delayed(partial(_bucket_hashes, buckets)), boxes, rests))
        results, twice = dask.compute(
            rests, [dask.delayed(_repeated_in_buckets)(part) for part in exchange(pieces, buckets)]
        )
        suspects = np.concatenate(list(chain.from_iterable(twice)))
    else:
        suspects = _repeated_hashes(result["hashes"] for result in results)
    for start in range(0, len(suspects), _SUSPECTS_PER_PASS):
        find = partial(_ids_with_hashes, suspects[start : start + _SUSPECTS_PER_PASS])
        check_unique(list(chain.from_iterable(computed(per_block(find, {"id": ids})))), rows)
    return list(results)
