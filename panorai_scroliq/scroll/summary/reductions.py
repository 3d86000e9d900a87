"""The figures of a result with a row for each target, from plain arrays that come block by block.

Medians are exact, by group, of more values than fit in memory. Each block sorts its values and
keeps the two ends of every run of ``stride`` of them. The medians of all lower and of all upper
ends enclose the true one. With a stride of 1 they are equal. If they differ, a second pass clips
the values to them. That moves no median, and leaves so few distinct values that all can be kept.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Metric, ratio
from ...core.table import Columns

GroupCodes = NDArray[np.intp]


class Stretches(NamedTuple):
    """Stretches of sorted values: the group, the least, the greatest and the number of them."""

    group: GroupCodes
    low: NDArray[Any]
    high: NDArray[Any]
    size: GroupCodes


def _sorted(values: NDArray[Any], codes: GroupCodes) -> tuple[NDArray[Any], GroupCodes]:
    if not codes.any():
        return np.sort(values), codes
    order = np.lexsort((values, codes))
    return values[order], codes[order]


def _stretches(values: NDArray[Any], codes: GroupCodes, begins: NDArray[np.bool_]) -> Stretches:
    begins[:1] = True
    begins[1:] |= codes[1:] != codes[:-1]
    starts = np.flatnonzero(begins)
    count = np.diff(starts, append=len(values))
    return Stretches(codes[starts], values[starts], values[starts + count - 1], count)


def sketch(values: NDArray[Any], codes: GroupCodes, stride: int) -> Stretches:
    """Sum up a block's values, none of which is NaN, in runs of at most ``stride``."""
    begins = np.zeros(len(values), bool)
    begins[::stride] = True
    return _stretches(*_sorted(values, codes), begins)


def clipped(
    values: NDArray[Any], codes: GroupCodes, low: NDArray[Any], high: NDArray[Any]
) -> Stretches:
    """Clip a block's values to the bounds of their groups, and count each distinct one."""
    values, codes = _sorted(np.clip(values, low[codes], high[codes]), codes)
    begins = np.zeros(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return _stretches(values, codes, begins)


def middles(parts: Sequence[Stretches], groups: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return lower and upper bounds on the two middle values of each group, each as (2, groups)."""
    runs = Stretches(*map(np.concatenate, zip(*parts, strict=True)))
    sizes = np.bincount(runs.group, runs.size, groups).astype(np.int64)
    filled = sizes > 0
    ranks = (np.cumsum(sizes) - sizes + np.stack([(sizes - 1) // 2, sizes // 2]))[:, filled]

    def select(values: NDArray[Any]) -> NDArray[Any]:
        order = np.argsort(values) if groups == 1 else np.lexsort((values, runs.group))
        found = np.full((2, groups), np.nan)
        found[:, filled] = values[order[np.cumsum(runs.size[order]).searchsorted(ranks, "right")]]
        return found

    low = select(runs.low)
    return low, low if np.array_equal(runs.low, runs.high) else select(runs.high)


def halfway(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Average the two middle values, even where their sum overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = first + second
        return np.where(np.isinf(total), first / 2 + second / 2, total / 2)


BY = "by"
"""The column of group labels, if there is one."""
KEPT_VALUES = 2**20
"""Up to this many values, a median takes one pass. Beyond, it keeps this many and takes two."""

_COUNTS = {"evaluated": "ok", "missing": "missing", "failed": "failed"}

OverBlocks = Callable[[Callable[[Columns, int], Any], Collection[str]], Sequence[Any]]
"""Gives ``function(block, index)`` for every block of the named columns."""


@dataclass(frozen=True)
class _BlockSums:
    """What one block adds to each of its groups."""

    labels: NDArray[Any]
    sums: dict[tuple[str, str], NDArray[Any]]
    maxima: dict[str, NDArray[Any]]
    sketches: dict[str, Stretches]


def _grouped(labels: NDArray[Any], sort: bool = False) -> tuple[GroupCodes, NDArray[Any]]:
    """Number the distinct labels. NaN is a label too, so that no target drops out."""
    import pandas as pd  # the report on JSON files has no groups, and must start quickly

    if labels.dtype.kind in "TU":
        labels = labels.astype(object)
    return pd.factorize(labels, sort=sort, use_na_sentinel=False)


def _groups(block: Columns) -> tuple[GroupCodes, NDArray[Any]]:
    if BY in block:
        return _grouped(block[BY])
    return np.zeros(len(next(iter(block.values()))), np.intp), np.zeros(1, int)


def _present(values: NDArray[Any], codes: GroupCodes) -> tuple[NDArray[Any], GroupCodes]:
    values = np.asarray(values, np.float64)
    absent = np.isnan(values)
    return (values[~absent], codes[~absent]) if absent.any() else (values, codes)


def _total(codes: GroupCodes, groups: int, weights: NDArray[Any] | None = None) -> NDArray[Any]:
    if groups == 1:  # several times quicker
        return np.array([len(codes) if weights is None else weights.sum()])
    return np.bincount(codes, weights, groups)


def _first_pass(
    reductions: Collection[tuple[str, str]], stride: int, block: Columns, index: int
) -> _BlockSums:
    codes, labels = _groups(block)
    groups = len(labels)
    part = _BlockSums(labels, {("count", "expected"): _total(codes, groups)}, {}, {})
    for name, status in _COUNTS.items():
        part.sums["count", name] = _total(codes, groups, block["status"] == status)
    for reduction, column in reductions:
        values, of_values = _present(block[column], codes)
        part.sums["samples", column] = _total(of_values, groups)
        if reduction == "mean":
            part.sums["sum", column] = _total(of_values, groups, values)
        elif reduction == "max":
            part.maxima[column] = np.full(groups, -np.inf)
            np.maximum.at(part.maxima[column], of_values, values)
        else:
            part.sketches[column] = sketch(values, of_values, stride)
    return part


def _second_pass(
    column: str, bounds: NDArray[Any], places: Sequence[GroupCodes], block: Columns, index: int
) -> Stretches:
    codes, _ = _groups(block)
    return clipped(*_present(block[column], places[index][codes]), *bounds)


def reduce_rows(
    metrics: Sequence[Metric], columns: Columns, over_blocks: OverBlocks | None = None
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """Return the sorted group labels, and each figure by group.

    The figures are the counts of rows by status, each metric that has its column, the number of
    values behind it, and the number of true values of a boolean column that is averaged.
    """
    run = over_blocks or (lambda function, names: [function({k: columns[k] for k in names}, 0)])
    reduces = {m.name: m.reduces for m in metrics if m.reduces and m.reduces[1] in columns}
    by = [BY] if BY in columns else []
    stride = -(-len(columns["status"]) // KEPT_VALUES)
    needed = dict.fromkeys(["status", *by, *(column for _, column in reduces.values())])
    parts: Sequence[_BlockSums] = run(partial(_first_pass, set(reduces.values()), stride), needed)

    labels = np.concatenate([part.labels for part in parts])
    codes, labels = _grouped(labels, sort=True) if by else (labels, labels[:1])
    places = np.split(codes, np.cumsum([len(part.labels) for part in parts[:-1]], dtype=int))
    sums = {
        key: np.bincount(codes, np.concatenate([part.sums[key] for part in parts]))
        for key in parts[0].sums
    }

    def greatest(column: str) -> NDArray[Any]:
        found = np.full(len(labels), -np.inf)
        np.maximum.at(found, codes, np.concatenate([part.maxima[column] for part in parts]))
        return found

    def median(column: str) -> NDArray[Any]:
        runs = [part.sketches[column] for part in parts]
        runs = [r._replace(group=place[r.group]) for r, place in zip(runs, places, strict=True)]
        low, high = middles(runs, len(labels))
        if not np.array_equal(low, high, equal_nan=True):
            again = partial(_second_pass, column, np.stack([low[0], high[1]]), places)
            low, _ = middles(run(again, [column, *by]), len(labels))
        return halfway(*low)

    def mean(column: str) -> NDArray[Any]:
        return ratio(sums["sum", column], sums["samples", column])

    found = {name: sums["count", name].astype(np.int64) for name in ("expected", *_COUNTS)}
    if np.any(sum(found[name] for name in _COUNTS) != found["expected"]):
        raise InputError(
            "The result has a status other than ok, missing and failed. To summarise a part of "
            "it, select rows with .isel or give by=; .where blanks them."
        )
    for metric in (metric for metric in metrics if metric.name in reduces):
        reduction, column = reduces[metric.name]
        values = {"mean": mean, "max": greatest, "median": median}[reduction](column)
        samples = sums["samples", column].astype(np.int64)
        if reduction == "mean" and columns[column].dtype == bool:
            found.setdefault(column, sums["sum", column].astype(np.int64))
        empty = np.nan if metric.empty is None else metric.empty
        found[metric.name] = np.where(samples > 0, values, empty)
        found[f"{metric.name}_samples"] = samples
    return labels, found
