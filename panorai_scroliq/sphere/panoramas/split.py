"""The steps of `tiles.Sample` as a dask graph, for panoramas that are split over chunks."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from ...engine.elements import collect, collect_in_order, elementwise, map_windows
from ...engine.internals import reread
from .tiles import RowWindow, Step, run_step, transform_tile


class SplitSamples:
    """All samples of a dataset, as a dask array of tiles over (..., row, column).

    ``read(after)`` returns the tiles, which are not read before ``after`` has been computed.
    ``heights`` are the numbers of rows of the bands of tiles.
    """

    def __init__(self, read: Callable[[da.Array | None], da.Array], heights: Sequence[int]) -> None:
        self._read, self._heights = read, heights

    @classmethod
    def from_tiles(cls, tiles: da.Array, heights: Sequence[int]) -> "SplitSamples":
        """Read the tiles again for each pass, so that they do not all wait in memory."""
        unread = [tiles]
        return cls(lambda after: unread.pop() if unread else reread(tiles, after), heights)

    def tiles(self) -> da.Array:
        """Return the tiles themselves."""
        return self._read(None)

    def then(self, change: Step, *given: da.Array) -> "SplitSamples":
        """See `tiles.Sample.then`."""

        def read(after: da.Array | None) -> da.Array:
            tiles = self._read(next(iter(given), None) if after is None else after)
            return elementwise(partial(transform_tile, change), tiles, *given, name="change")

        return SplitSamples(read, self._heights)

    def gather(self, each: Step, merge: Step, *given: da.Array) -> da.Array:
        """See `tiles.Sample.gather`."""
        parts = elementwise(partial(run_step, each), self._read(next(iter(given), None)), *given)
        return elementwise(partial(run_step, merge), collect(parts, 2), *given, name="merge")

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


def _in_window(each: Step, tops: Sequence[int], reach: slice, rows: slice, bands: Any) -> Any:
    """Join the rows ``reach`` of the bands that begin at ``tops``, and run a stage on them."""
    cuts = [slice(max(reach.start - top, 0), reach.stop - top) for top in tops]
    planes = tuple(
        np.concatenate([piece[..., cut, :] for piece, cut in zip(pieces, cuts, strict=True)], -2)
        for pieces in zip(*bands, strict=True)
    )
    return each(RowWindow(planes, reach.start, rows))
