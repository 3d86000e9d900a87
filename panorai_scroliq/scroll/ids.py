"""Repeated IDs among more than fit in memory."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.jit import kernel
from .blocks import computed, per_block
from .checks import Columns, check_unique

Hashes = NDArray[np.uint64]

_BLOCKS_PER_BUCKET = 16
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
    """Give each ID 64 bits that every process agrees on. Different IDs may share them."""
    _, offsets, content = ids.buffers()
    return _hash_each(
        np.frombuffer(offsets, np.int64, len(ids) + 1), np.frombuffer(content, np.uint8)
    )


def _twice(parts: Iterable[Hashes]) -> Hashes:
    hashes = np.concatenate(list(parts))
    hashes.sort()
    return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def _split(buckets: int, box: NDArray[Any]) -> list[tuple[int, Hashes]]:
    hashes = np.sort(box[0]["hashes"])
    edges = np.arange(1, buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    return list(enumerate(np.split(hashes, np.searchsorted(hashes, edges))))


def _twice_in_bucket(bucket: tuple[int, list[tuple[int, Hashes]]]) -> Hashes:
    return _twice(hashes for _, hashes in bucket[1])


def _without_hashes(box: NDArray[Any]) -> dict[str, Any]:
    return {name: value for name, value in box[0].items() if name != "hashes"}


def _suspects(hashes: Hashes, block: Columns, index: int) -> list[str]:
    found = block["id"][np.isin(hash_ids(pa.array(block["id"], pa.large_string())), hashes)]
    # Twice is proof enough, and one ID may fill the whole store.
    return [name for name, count in Counter(found.tolist()).items() for _ in range(min(count, 2))]


def finish_unique(results: Any, ids: Any, rows: str) -> list[dict[str, Any]]:
    """Compute the results of all blocks, each with its ``hashes``, and refuse repeated IDs.

    The hashes meet through dask's shuffle, on disk or on the workers. IDs are read again only if
    two hashes are equal.
    """
    if isinstance(results, da.Array):
        boxes = results.to_delayed().tolist()
        buckets = -(-len(boxes) // _BLOCKS_PER_BUCKET)
        pieces = db.from_delayed([dask.delayed(_split)(buckets, box) for box in boxes])
        shared = pieces.groupby(itemgetter(0), npartitions=buckets).map(_twice_in_bucket)
        results, twice = dask.compute(
            [dask.delayed(_without_hashes)(box) for box in boxes],
            shared.map_partitions(list).to_delayed(optimize_graph=False),
            optimize_graph=False,  # fusing would read each block once for either result
        )
        suspects = np.concatenate(list(chain.from_iterable(twice)))
    else:
        suspects = _twice(result["hashes"] for result in results)
    for start in range(0, len(suspects), _SUSPECTS_PER_PASS):
        find = partial(_suspects, suspects[start : start + _SUSPECTS_PER_PASS])
        check_unique(list(chain.from_iterable(computed(per_block(find, {"id": ids})))), rows)
    return list(results)
