"""The steps of a plan as a dask graph, for panoramas that are split over chunks."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from ...engine.elements import collect, collect_in_order, elementwise, sliding
from ...engine.internals import reread
from .tiles import RowWindow, Step, take_step, transform_tile


class SplitSamples:
    """Samples whose panoramas are split over chunks. It has the steps of `tiles.Sample`."""

    def __init__(self, read: Callable[[da.Array | None], da.Array], heights: Sequence[int]) -> None:
        self._read, self._heights = read, heights

    @classmethod
    def of(cls, tiles: da.Array, heights: Sequence[int]) -> "SplitSamples":
        """Take tiles that are read anew for each pass, or all would wait in memory for the next."""
        unread = [tiles]
        return cls(lambda after: unread.pop() if unread else reread(tiles, after), heights)

    def then(self, change: Step, *given: da.Array) -> "SplitSamples":
        """See `tiles.Sample.then`."""

        def read(after: da.Array | None) -> da.Array:
            tiles = self._read(next(iter(given), None) if after is None else after)
            return elementwise(partial(transform_tile, change), tiles, *given, name="change")

        return SplitSamples(read, self._heights)

    def gather(self, each: Step, merge: Step, *given: da.Array) -> da.Array:
        """See `tiles.Sample.gather`."""
        parts = elementwise(partial(take_step, each), self._read(next(iter(given), None)), *given)
        return elementwise(partial(take_step, merge), collect(parts, 2), *given, name="merge")

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> da.Array:
        """See `tiles.Sample.windows`."""
        prepared = elementwise(partial(take_step, prepare), self._read(None), name="prepare")
        bands = elementwise(partial(take_step, join), collect(prepared, 1), name="join")
        tops = [0, *accumulate(self._heights)]
        for each, halo in stages:
            steps: list[Any] = []
            for top, bottom in pairwise(tops):
                reach = slice(max(top - halo, 0), min(bottom + halo, tops[-1]))
                north, south = np.searchsorted(tops, [reach.start, reach.stop - 1], "right") - 1
                step = partial(_in_window, each, tops[north : south + 1], reach, slice(top, bottom))
                steps.append((partial(take_step, step), range(north, south + 1)))
            bands = sliding(bands, steps)
        return self.combine(merge, collect_in_order(bands))

    def combine(self, merge: Step, *given: da.Array) -> da.Array:
        """See `tiles.Sample.combine`."""
        return elementwise(partial(take_step, merge), *given, name="merge")


def _in_window(each: Step, tops: Sequence[int], reach: slice, rows: slice, bands: Any) -> Any:
    cuts = [slice(max(reach.start - top, 0), reach.stop - top) for top in tops]
    planes = tuple(
        np.concatenate([piece[..., cut, :] for piece, cut in zip(pieces, cuts, strict=True)], -2)
        for pieces in zip(*bands, strict=True)
    )
    return each(RowWindow(planes, reach.start, rows))
