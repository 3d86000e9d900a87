"""Predictions of any order and subset, brought into the spec's order by dask's shuffle.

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
from numpy.typing import NDArray

from ..core.errors import StoreError
from .blocks import BLOCK, block_rows, block_sizes, boxed, chunked, per_block
from .checks import TEXT, Columns, match, place
from .columns import AXES
from .ids import hash_ids

_NO_ROW = -1
_MISSING, _OK, _FAILED = range(3)


def _text(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, pa.large_string())


def _frame(block: Columns, index: int) -> pd.DataFrame:
    """Tabulate a block of targets, which have a row number, or of predictions, which have none."""
    size, ids = len(block["id"]), _text(block["id"])
    if "status" in block:
        row, xyz, reason = np.full(size, _NO_ROW), block["xyz"], block["reason"]
        status = np.where(block["status"] == "ok", _OK, _FAILED)
    else:
        row, xyz = np.arange(size) + index * BLOCK, np.full((size, 3), np.nan)
        status, reason = np.full(size, _MISSING), np.zeros(size, TEXT)
    return pd.DataFrame(
        {
            "hash": hash_ids(ids),
            "id": pd.arrays.ArrowStringArray(ids),
            "row": row,
            "status": status.astype(np.int8),
            "reason": pd.arrays.ArrowStringArray(_text(reason)),
            **dict(zip(AXES, xyz.T, strict=True)),
        }
    )


def _matched(frame: pd.DataFrame) -> pd.DataFrame:
    """Give one row per target: its prediction under its row number, or itself."""
    rows = frame["row"].to_numpy()
    targets, predictions = np.flatnonzero(rows != _NO_ROW), np.flatnonzero(rows == _NO_ROW)
    ids = frame["id"].to_numpy(object)
    chosen = targets.copy()
    chosen[match(ids[targets].tolist(), ids[predictions].tolist())] = predictions
    return frame.drop(columns=["hash", "id"]).take(chosen).assign(row=rows[targets])


def _block(rows: range, frame: pd.DataFrame) -> NDArray[np.object_]:
    if len(frame) != len(rows):
        # A shuffle on disk that was planned without a Client, and then run on several machines.
        raise StoreError("dask's shuffle lost rows. Start the Client before ps.point_residuals.")
    frame = frame[frame["status"] != _MISSING]
    failed = frame["status"].to_numpy() == _FAILED
    found = {"xyz": frame[list(AXES)].to_numpy(), "status": "ok", "reason": ""}
    positions = frame.index.to_numpy() - rows.start
    block = place(found, positions, len(rows))
    block["status"][positions[failed]] = "failed"
    block["reason"][positions[failed]] = frame["reason"][failed].tolist()
    return boxed(block)


def shuffled(target_ids: Any, predictions: Columns) -> da.Array:
    """Give, lazily and for each block of targets, its ``xyz``, ``status`` and ``reason``."""
    tables = ({"id": target_ids}, predictions)
    frames = [
        box[0]
        for table in tables
        for box in per_block(_frame, {k: chunked(v) for k, v in table.items()}).to_delayed()
    ]
    meta = _frame({"id": np.zeros(0, TEXT)}, 0)
    sizes = block_sizes(len(target_ids))
    ordered = (
        dd.from_delayed(frames, meta=meta, verify_meta=False)
        .shuffle("hash", ignore_index=True, npartitions=len(sizes))
        .map_partitions(_matched, meta=_matched(meta))
        .set_index("row", divisions=[*range(0, sum(sizes), BLOCK), sum(sizes)])
    )
    boxes = (
        dask.delayed(partial(_block, block_rows(index, size)))(frame)
        for index, (size, frame) in enumerate(zip(sizes, ordered.to_delayed(), strict=True))
    )
    return da.concatenate([da.from_delayed(box, (1,), object) for box in boxes])
