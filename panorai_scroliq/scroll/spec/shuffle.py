"""Predictions of any order and subset, brought into the spec's order by dask's shuffles.

Targets and predictions first meet by the hash of their ID, and are matched. Each pair then goes to
the block of its target.
"""

from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...core.arrays import AXES
from ...core.errors import StoreError
from ...core.table import Columns
from ...engine.blocks import BLOCK, block_rows, block_sizes, chunked, per_block
from ...engine.elements import boxed
from .checks import TEXT, check_matches
from .columns import arrow_text
from .ids import Buckets, exchange, hash_ids, split_into_buckets

_TARGETS = pa.schema({"id": pa.large_string(), "row": pa.int64()})
_FOUND = {**dict.fromkeys(AXES, pa.float64()), "failed": pa.bool_(), "reason": pa.large_string()}
_PREDICTIONS = pa.schema({"id": pa.large_string(), **_FOUND})
_MATCHED = pa.schema({**_FOUND, "row": pa.int64()})


def _bucket_rows(buckets: int, block: Columns, index: int) -> list[tuple[int, pa.Table]]:
    ids = arrow_text(block["id"])
    if "status" in block:
        found = [*block["xyz"].T, block["status"] == "failed", arrow_text(block["reason"])]
        table = pa.table([ids, *found], schema=_PREDICTIONS)
    else:
        table = pa.table([ids, np.arange(len(ids)) + index * BLOCK], schema=_TARGETS)
    hashes = hash_ids(ids)
    order = hashes.argsort()
    return list(enumerate(map(table.take, split_into_buckets(order, hashes[order], buckets))))


def _match_bucket(pieces: list[tuple[int, pa.Table]]) -> pa.Table:
    """Return each target's row number, with its prediction or with nulls."""
    targets, predictions = (
        pa.concat_tables([schema.empty_table(), *(t for _, t in pieces if t.schema == schema)])
        for schema in (_TARGETS, _PREDICTIONS)
    )
    ids = predictions["id"]
    rows = pc.index_in(ids, targets["id"]).fill_null(-1).to_numpy()
    check_matches(rows, lambda prediction: ids[prediction].as_py())
    chosen = np.full(len(targets), -1)
    chosen[rows] = np.arange(len(rows))
    found = predictions.drop_columns("id").take(pa.array(chosen, mask=chosen < 0))
    return found.append_column("row", targets["row"])


def _match_buckets(buckets: Buckets) -> pd.DataFrame:
    table = pa.concat_tables(
        [_MATCHED.empty_table(), *(_match_bucket(pieces) for _, pieces in buckets)]
    )
    kinds = {pa.large_string(): pd.StringDtype("pyarrow"), pa.bool_(): pd.BooleanDtype()}
    return table.to_pandas(types_mapper=kinds.get)


def _frame_to_block(rows: range, frame: pd.DataFrame) -> NDArray[np.object_]:
    size = len(rows)
    if not np.array_equal(frame.index, np.arange(rows.start, rows.stop)):
        # A shuffle on disk that was planned without a Client, and then run on several machines.
        raise StoreError("dask's shuffle lost rows. Start the Client before ps.point_residuals.")
    failed = frame["failed"].to_numpy(bool, na_value=False)
    status, reason = np.full(size, "ok", TEXT), np.zeros(size, TEXT)
    status[frame["failed"].isna().to_numpy()] = "missing"
    status[failed] = "failed"
    reason[failed] = frame["reason"][failed].tolist()
    return boxed({"xyz": frame[list(AXES)].to_numpy(copy=True), "status": status, "reason": reason})


def align_lazily(target_ids: Any, predictions: Columns) -> da.Array:
    """Return, lazily and for each block of targets, its ``xyz``, ``status`` and ``reason``."""
    sizes = block_sizes(len(target_ids))
    buckets = len(sizes)
    pieces = [
        box[0]
        for table in ({"id": target_ids}, predictions)
        for box in per_block(
            partial(_bucket_rows, buckets),
            {name: chunked(column) for name, column in table.items()},
        ).to_delayed()
    ]
    frames = [dask.delayed(_match_buckets)(part) for part in exchange(pieces, buckets)]
    ordered = dd.from_delayed(frames, meta=_match_buckets([])).set_index(
        "row", divisions=[*range(0, sum(sizes), BLOCK), sum(sizes)]
    )
    boxes = (
        dask.delayed(partial(_frame_to_block, block_rows(index, size)))(frame)
        for index, (size, frame) in enumerate(zip(sizes, ordered.to_delayed(), strict=True))
    )
    return da.concatenate([da.from_delayed(box, (1,), object) for box in boxes])
