"""From tiles of labels to a confusion matrix of areas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.metrics import Sums
from ..tiles import Measure, Part, Sample, Tile, as_mask, both, frozen
from .declaration import EVALUATOR, MAX_CLASSES, ClassOptions
from .kernels import label_pairs

_WAY_OUT = "That label is not declared. Add it to classes or to ignore, or mark it invalid."


class ClassMeasure(Measure[ClassOptions]):
    """Semantic classes."""

    evaluator = EVALUATOR
    holds = "labels"

    def coords(self) -> dict[str, Any]:
        """Label both axes of the confusion matrix."""
        return dict.fromkeys(("label", "predicted_label"), np.array(self.options.classes))

    def plan(self, sample: Sample) -> Any:
        """Count each tile's pairs of labels."""
        return sample.gather(self._sums, self.merge)

    def _sums(self, tile: Tile) -> Part:
        classes, ignore = np.array(self.options.classes), np.array(self.options.ignore or (), int)
        values = [frozen(v, v.dtype.newbyteorder("=")) for v in (tile.prediction, tile.reference)]
        declared = np.union1d(classes, ignore)
        lowest, span = int(classes.min()), int(np.ptp(classes)) + 1
        apart = ignore[(ignore < lowest) | (ignore >= lowest + span)]
        if span <= MAX_CLASSES and len(apart) <= 1:
            ignored = int(apart[0]) if len(apart) else lowest
            slot_labels = np.append(np.arange(lowest, lowest + span), ignored)
        else:  # the labels are too far apart to serve as slots themselves
            values = [frozen(_positions(declared, labels)) for labels in values]
            lowest, span, ignored, slot_labels = 0, len(declared), 0, declared

        scored = np.flatnonzero(~np.isin(classes, ignore))
        slots = np.searchsorted(slot_labels[:span], classes[scored])
        misses = np.flatnonzero(np.isin(slot_labels, ignore))
        unknown = np.setdiff1d(np.arange(span + 2), [*slots, *misses])
        width = tile.reference.shape[1]
        masks = [as_mask(mask, width) for mask in (tile.supported(), tile.prediction_valid)]
        weights, strays = frozen(self.weights(tile.rows)), []

        def sums(rows: slice) -> Sums:
            supported, valid = (mask if len(mask) == 1 else mask[rows] for mask in masks)
            in_band = values[0][rows], values[1][rows], supported, valid, weights[rows]
            areas = label_pairs(*in_band, lowest, span, ignored)
            strays.append(areas[unknown].any() or areas[np.ix_(slots, unknown)].any())
            confusion, unlabelled = np.zeros((len(classes),) * 2), np.zeros(len(classes))
            confusion[np.ix_(scored, scored)] = areas[np.ix_(slots, slots)]
            unlabelled[scored] = areas[np.ix_(slots, misses)].sum(axis=1)
            comparable = areas[slots, :-1].sum()
            return {
                "supported_area": comparable + areas[slots, -1].sum(),
                "comparable_area": comparable,
                "confusion": confusion,
                "unlabelled_area": unlabelled,
            }

        statistics = self.by_band(tile.rows, sums)
        return Part(statistics, self._check(tile, declared, ignore) if any(strays) else "")

    def _check(self, tile: Tile, declared: NDArray[Any], ignore: NDArray[Any]) -> str:
        """Refuse an undeclared label in the reference, and describe one in the prediction."""
        strays = ~np.isin(tile.reference, declared)
        if complaint := tile.complaint("reference", strays, tile.supported(), _WAY_OUT):
            tile.refuse(complaint)
        scored = both(tile.comparable(), ~np.isin(tile.reference, ignore))
        return tile.complaint("prediction", ~np.isin(tile.prediction, declared), scored, _WAY_OUT)


def _positions(declared: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.intp]:
    """Give each label's position among the declared ones, or -1."""
    positions = np.searchsorted(declared, labels).clip(max=len(declared) - 1)
    return np.where(declared[positions] == labels, positions, -1)
