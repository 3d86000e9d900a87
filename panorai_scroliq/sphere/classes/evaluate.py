"""Class metrics of labelled panoramas, from a confusion matrix of areas."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Sums
from ...core.options import takes
from ...runs.results import OnError
from ..panoramas.dataset import PanoramaData
from ..panoramas.declaration import PALETTE
from ..panoramas.measure import Measure
from ..panoramas.scoring import SetUp, score, validate_sides
from ..panoramas.tiles import Sample, StepResult, Tile, as_mask, intersect, read_only
from .declaration import EVALUATOR, MAX_CLASSES, ClassOptions
from .kernels import label_pairs


@takes(ClassOptions)
def class_metrics(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score semantic classes by a confusion matrix of solid angles.

    For each class, ``iou = hits / (reference + predicted - hits)``. ``miou`` is its mean over the
    classes that occur on either side, and ``accuracy`` the share with the right label. All run
    from 0 to 1. Papers report ``summarize(result, how="pooled")``.

    Parameters
    ----------
    prediction, reference
        Datasets with an integer ``value``, or bare integer DataArrays.
    on_error, **options
        ``classes`` is required: the labels, or their number if they run from 0. ``ignore`` is a
        label, or several, that is not scored in the reference and is a miss in the prediction.
        Any other label is an error. See `range_metrics` for the rest.

    Returns
    -------
    xarray.Dataset
        The metrics, with ``iou`` over ``label`` and ``confusion`` (in steradians) over ``label``
        and ``predicted_label``. It is lazy if an input is.

    Examples
    --------
    >>> prediction, reference = ps.erp([[1, 0, 2, 2]]), ps.erp([[1, 1, 2, 2]])
    >>> result = ps.class_metrics(prediction, reference, classes=[1, 2], ignore=0)
    >>> float(result.miou), result.iou.values.tolist()
    (0.75, [0.5, 1.0])
    """
    return score(*set_up(prediction, reference, ClassOptions.from_dict(options)), on_error)


def set_up(prediction: Any, reference: Any, options: ClassOptions) -> SetUp:
    """See `Panoramas.set_up`."""
    predicted, truth = validate_sides(EVALUATOR, prediction, reference, options)
    if options.strict:
        palettes = (side.dataset.attrs.get(PALETTE, "") for side in (truth, predicted))
        _require_one_palette(" ".join(palettes), options)
    return ClassMeasure(options, truth.grid), predicted, truth


def _require_one_palette(entries: str, options: Any) -> None:
    """Refuse a colour that stands for two declared labels, within one side or across both."""
    declared = set(map(str, (*options.classes, *(options.ignore or ()))))
    labels: dict[str, str] = {}
    for color, _, label in (entry.partition("=") for entry in entries.split()):
        if label in declared and labels.setdefault(color, label) != label:
            raise InputError(
                f"The palette files hold the colour {color} at the indices {labels[color]} and "
                f"{label}. If the colours are the classes, give each one's label with colors "
                "(--prediction-colors, --reference-colors). If the indices are, give each one's "
                "class with labels (--prediction-labels, --reference-labels), as in [0, 1, 2]."
            )


_WAY_OUT = "That label is not declared. Add it to classes or to ignore, or mark it invalid."


class ClassMeasure(Measure[ClassOptions]):
    """Semantic classes."""

    evaluator = EVALUATOR

    def plan(self, sample: Sample) -> Any:
        """Count each tile's pairs of labels."""
        return sample.gather(self._sums, self.merge)

    def as_scored(self, tile: Tile, fit: Any = None) -> Tile:
        """Mark the reference's ignored labels invalid, and widen both, so that none wraps."""
        valid = intersect(tile.reference_valid, ~np.isin(tile.reference, self.options.ignore or ()))
        predicted, true = (side.astype(np.int64) for side in (tile.prediction, tile.reference))
        return replace(tile, prediction=predicted, reference=true, reference_valid=valid)

    def _sums(self, tile: Tile) -> StepResult:
        """Count a tile's pairs of labels, and pick the confusion matrix out of the counts.

        The kernel counts pairs of *slots*, which are consecutive numbers: see `label_pairs`.
        """
        classes, ignore = np.array(self.options.classes), np.array(self.options.ignore or (), int)
        values = [
            read_only(v, v.dtype.newbyteorder("=")) for v in (tile.prediction, tile.reference)
        ]
        declared = np.union1d(classes, ignore)
        lowest, span = int(classes.min()), int(np.ptp(classes)) + 1
        outside = ignore[(ignore < lowest) | (ignore >= lowest + span)]
        if span <= MAX_CLASSES and len(outside) <= 1:
            ignored = int(outside[0]) if len(outside) else lowest
            slot_labels = np.append(np.arange(lowest, lowest + span), ignored)
        else:  # the labels are too far apart to serve as slots themselves
            values = [read_only(_positions(declared, labels)) for labels in values]
            lowest, span, ignored, slot_labels = 0, len(declared), 0, declared

        # The slots of the scored classes, of the ignored labels, and of all that is undeclared.
        scored = np.flatnonzero(~np.isin(classes, ignore))
        slots = np.searchsorted(slot_labels[:span], classes[scored])
        misses = np.flatnonzero(np.isin(slot_labels, ignore))
        unknown = np.setdiff1d(np.arange(span + 2), [*slots, *misses])
        width = tile.reference.shape[1]
        masks = [as_mask(mask, width) for mask in (tile.supported(), tile.prediction_valid)]
        weights, undeclared = read_only(self.weights(tile.rows)), []

        def sums(rows: slice) -> Sums:
            supported, valid = (mask if len(mask) == 1 else mask[rows] for mask in masks)
            in_band = values[0][rows], values[1][rows], supported, valid, weights[rows]
            areas = label_pairs(*in_band, lowest, span, ignored)
            undeclared.append(areas[unknown].any() or areas[np.ix_(slots, unknown)].any())
            confusion, unlabelled = np.zeros((len(classes),) * 2), np.zeros(len(classes))
            confusion[np.ix_(scored, scored)] = areas[np.ix_(slots, slots)]
            unlabelled[scored] = areas[np.ix_(slots, misses)].sum(axis=1)
            comparable, by_class = areas[slots, :-1].sum(), np.zeros(len(classes))
            by_class[scored] = areas[slots].sum(axis=1)
            return {
                "supported_area": comparable + areas[slots, -1].sum(),
                "comparable_area": comparable,
                "confusion": confusion,
                "unlabelled_area": unlabelled,
                "class_area": by_class,
            }

        statistics = self.sum_by_band(tile.rows, sums)
        fault = self._find_fault(tile, declared, ignore) if any(undeclared) else ""
        return StepResult(statistics, fault)

    def _find_fault(self, tile: Tile, declared: NDArray[Any], ignore: NDArray[Any]) -> str:
        """Raise for an undeclared label in the reference, and describe one in the prediction."""
        tile.reject_reference(~np.isin(tile.reference, declared), _WAY_OUT)
        scored = intersect(tile.comparable(), ~np.isin(tile.reference, ignore))
        undeclared = ~np.isin(tile.prediction, declared)
        return tile.describe_fault("prediction", undeclared, scored, _WAY_OUT)


def _positions(declared: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.intp]:
    """Return each label's position among the declared ones, or -1."""
    positions = np.searchsorted(declared, labels).clip(max=len(declared) - 1)
    return np.where(declared[positions] == labels, positions, -1)
