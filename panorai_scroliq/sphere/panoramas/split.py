"""The steps of `tiles.Sample` as a dask graph, for panoramas that are split over chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from ...engine.elements import (
    collect,
    collect_in_order,
    elementwise,
    elementwise_with,
    map_windows,
    reduce_groups,
)
from ...engine.internals import reread
from .tiles import RowWindow, Step, StepResult, run_step, transform_tile


@dataclass(frozen=True)
class SplitSamples:
    """All samples of a dataset, as a dask array of tiles over (..., row, column).

    ``_read(after)`` returns the tiles, which are not read before ``after`` has been computed.
    ``_heights`` are the numbers of rows of the bands of tiles, and ``_scenes`` numbers each
    sample's scene, if it has one.
    """

    _read: Callable[[da.Array | None], da.Array]
    _heights: Sequence[int]
    _scenes: Any

    @classmethod
    def from_tiles(
        cls, tiles: da.Array, heights: Sequence[int], scenes: Any = None
    ) -> "SplitSamples":
        """Read the tiles again for each pass, so that they do not all wait in memory."""
        unread = [tiles]
        return cls(lambda after: unread.pop() if unread else reread(tiles, after), heights, scenes)

    def tiles(self) -> da.Array:
        """Return the tiles themselves."""
        return self._read(None)

    def then(self, change: Step, *given: da.Array) -> "SplitSamples":
        """See `tiles.Sample.then`."""

        def read(after: da.Array | None) -> da.Array:
            tiles = self._read(next(iter(given), None) if after is None else after)
            return elementwise(partial(transform_tile, change), tiles, *given, name="change")

        return replace(self, _read=read)

    def gather(self, each: Step, merge: Step, *given: da.Array) -> da.Array:
        """See `tiles.Sample.gather`."""
        parts = elementwise(partial(run_step, each), self._read(next(iter(given), None)), *given)
        return elementwise(partial(run_step, merge), collect(parts, 2), *given, name="merge")

    def gather_scenes(self, each: Step, pool: Step, merge: Step, *given: da.Array) -> da.Array:
        """Do as `gather`, with the tiles of all samples in a sample's scene that have no fault.

        ``pool`` makes one part of any number, so that ``merge`` gets just one.
        """
        parts = elementwise(partial(run_step, each), self._read(next(iter(given), None)), *given)
        scenes = self._scenes[..., None, None]
        numbers = np.arange(scenes.size).reshape(scenes.shape)
        own = elementwise_with(partial(_pool_tiles, pool), [collect(parts, 2)], numbers)
        pooled = reduce_groups(partial(_pool_samples, pool), own, scenes)
        return elementwise_with(partial(_merge_scene, merge), [pooled, *given], numbers)

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> da.Array:
        """See `tiles.Sample.windows`."""
        prepared = elementwise(partial(run_step, prepare), self._read(None), name="prepare")
        bands = elementwise(partial(run_step, join), collect(prepared, 1), name="join")
        tops = [0, *accumulate(self._heights)]
        for each, halo in stages:
            steps: list[Any] = []
            for top, bottom in pairwise(tops):
                reach = slice(max(top - halo, 0), min(bottom + halo, tops[-1]))
                north, south = np.searchsorted(tops, [reach.start, reach.stop - 1], "right") - 1
                step = partial(_in_window, each, tops[north : south + 1], reach, slice(top, bottom))
                steps.append((partial(run_step, step), range(north, south + 1)))
            bands = map_windows(bands, steps)
        return self.combine(merge, collect_in_order(bands))

    def combine(self, merge: Step, *given: da.Array) -> da.Array:
        """See `tiles.Sample.combine`."""
        return elementwise(partial(run_step, merge), *given, name="merge")


_Pooled = tuple[Any, dict[int, str]]
"""The part of some samples, and the faults of those that were left out, by their numbers."""


def _pool_tiles(pool: Step, tiles: list[StepResult], number: int) -> _Pooled:
    fault = next((tile.fault for tile in tiles if tile.fault), "")
    return (pool([]), {number: fault}) if fault else (pool([tile.value for tile in tiles]), {})


def _pool_samples(pool: Step, samples: list[_Pooled]) -> _Pooled:
    parts, faults = zip(*samples, strict=True)
    return pool(parts), {number: fault for own in faults for number, fault in own.items()}


def _merge_scene(merge: Step, scene: _Pooled, *rest: Any) -> StepResult:
    (part, faults), (*given, number) = scene, rest
    return run_step(merge, [StepResult(part, faults.get(number, ""))], *given)


def _in_window(each: Step, tops: Sequence[int], reach: slice, rows: slice, bands: Any) -> Any:
    """Join the rows ``reach`` of the bands that begin at ``tops``, and run a stage on them."""
    cuts = [slice(max(reach.start - top, 0), reach.stop - top) for top in tops]
    planes = tuple(
        np.concatenate([piece[..., cut, :] for piece, cut in zip(pieces, cuts, strict=True)], -2)
        for pieces in zip(*bands, strict=True)
    )
    return each(RowWindow(planes, reach.start, rows))
