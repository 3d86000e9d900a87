"""Scoring as multi-view papers do: all pairs of each sequence, and then the mean of sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.metrics import Bools, Floats
from ..vectors.dataset import vector_side
from .dataset import ALL, PAIR_SIGN, holds_pairs, relative_poses, with_sequences
from .declaration import INPUTS, MEDIAN_STATISTICS, PoseOptions
from .times import at_reference_times

SEQUENCE_VARIABLES = {"sequence_number": ()}


def as_pairs(sides: Sequence[Any], options: PoseOptions) -> Sequence[Any]:
    """Give any prediction, and the reference, all pairs of its frames if the options ask so."""
    if not options.takes_all_pairs:
        return sides
    if holds_pairs(truth := vector_side(INPUTS, sides[-1], "reference")):
        return sides
    pairs = relative_poses(truth, ALL)
    ends = [label.split(PAIR_SIGN) for label in pairs["sample"].values.tolist()]
    found = (vector_side(INPUTS, side, "prediction") for side in sides[:-1])
    found = (at_reference_times(side, truth, options) for side in found)
    found = (side.assign_coords(sample=side["sample"].astype(str)) for side in found)
    return [*(relative_poses(side, ends, missing_ok=True) for side in found), pairs]


def in_whole_sequences(predicted: xr.Dataset, truth: xr.Dataset) -> list[xr.Dataset]:
    """Number the reference's sequences, and let no chunk cut one."""
    truth = with_sequences(truth)
    numbers, _ = pd.factorize(truth["sequence"].values, use_na_sentinel=False)
    sides = predicted, truth.assign(sequence_number=("sample", numbers))
    is_lazy = [any(v.chunks for v in side.variables.values()) for side in sides]
    return [x.chunk(sample=-1) if lazy else x for x, lazy in zip(sides, is_lazy, strict=True)]


class Sequences:
    """The sequence of each pose of a block. Two models share none."""

    def __init__(self, numbers: Any, sample_axis: int) -> None:
        models = numbers.max(sample_axis, keepdims=True)
        models = np.arange(models.size).reshape(models.shape)
        self._of = (models * (numbers.max() + 1) + numbers).ravel()

    def count(self, which: Bools) -> Floats:
        """Return, for each pose, how many of its sequence are among some."""
        return np.bincount(self._of, which)[self._of]

    def add_medians(self, measured: dict[str, Any]) -> None:
        """Give each pose the median errors of its sequence."""
        for median, (total, count) in zip(MEDIAN_STATISTICS, _MEDIANS_OF, strict=True):
            errors = pd.Series(measured[total]).where(measured[count]).groupby(self._of)
            lower = errors.quantile(0.5, interpolation="lower")  # as torch.median
            measured[median.name] = np.where(measured[count], lower[self._of], 0.0)

    def weigh(self, measured: dict[str, Any]) -> dict[str, Any]:
        """Share a weight of 1 among the poses of each sequence."""
        # The last trapezoid of an AUC is each sequence's own, so it must add like the rest.
        largest = pd.DataFrame(measured["below_max_deg"]).groupby(self._of).transform("max")
        compared = measured["compared_count"]
        halves = largest.to_numpy() / 2 * (compared / self.count(compared).clip(1))[:, None]
        measured["below_sum_deg"] = measured["below_sum_deg"] - halves
        measured["below_max_deg"] = np.zeros(halves.shape)
        weights = 1 / self.count(measured["reference_count"]).clip(1)
        return {name: (values.T * weights).T for name, values in measured.items()}


_MEDIANS_OF = (("rotation_sum_deg", "compared_count"), ("direction_sum_deg", "direction_count"))
