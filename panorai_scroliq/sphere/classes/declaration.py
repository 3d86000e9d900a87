"""The options, statistics and metrics of semantic classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ...core.errors import InputError, some
from ...core.metrics import Share, Statistic, Sums, adds, ratio, score
from ...core.options import digits, integer, repeated, sequence
from ...runs.evaluator import Evaluator
from .. import classes
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    READING_FIELDS,
    LabelOptions,
    Panoramas,
)

MAX_CLASSES = 1024


@dataclass(frozen=True, kw_only=True)
class ClassOptions(LabelOptions):
    """Which labels exist."""

    always_written = ("classes", "ignore")

    classes: int | Sequence[int]
    """The labels, or their number if they run from 0."""
    ignore: int | Sequence[int] | None = None
    """Labels that are not scored in the reference, and are a miss in the prediction."""

    def __post_init__(self) -> None:
        super().__post_init__()
        classes: Any = self.classes
        if isinstance(classes, Integral):
            classes = range(integer("classes", classes, 1, MAX_CLASSES))
        labels = _labels("classes", classes)
        integer("The number of classes", len(labels), 1, MAX_CLASSES)
        ignore: Any = [self.ignore] if isinstance(self.ignore, Integral) else self.ignore
        ignored = () if ignore is None else _labels("ignore", ignore)
        self._set(classes=labels, ignore=tuple(sorted(ignored)) or None)

    def own_steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        labels: Any = self.classes
        if len(labels) > 2 and labels == tuple(range(labels[0], labels[-1] + 1)):
            yield f"score the {len(labels)} classes from {labels[0]} to {labels[-1]}"
        else:
            yield f"score the class{'es' * (len(labels) > 1)} {digits(labels)}"
        if self.ignore:
            yield f"ignore reference pixels labelled {digits(self.ignore, ' or ')}"


def _labels(name: str, values: Any) -> tuple[int, ...]:
    labels = tuple(integer(name, label, -(2**31), 2**31 - 1) for label in sequence(name, values))
    if twice := repeated(labels):
        raise InputError(f"{name} repeats {some(twice)}. Give each label once.")
    return labels


def _hit_area(sums: Sums) -> Any:
    return np.diagonal(sums["confusion"], axis1=-2, axis2=-1)


def _true_area(sums: Sums) -> Any:
    return sums["confusion"].sum(-1) + sums["unlabelled_area"]


def _predicted_area(sums: Sums) -> Any:
    return sums["confusion"].sum(-2)


# These have an axis of their own, so that selecting or sorting along `label` leaves miou whole.
_by_class = partial(Statistic, dims=("scored_label",))

STATISTICS = (
    Statistic("supported_area", "area with support and a scored reference", of_reference=True),
    COMPARABLE_AREA,
    Statistic("confusion", "area by reference and predicted label", ("label", "predicted_label")),
    Statistic("unlabelled_area", "area that was predicted as an ignored label", ("label",)),
    _by_class("class_area", "area of a class in the whole reference", of_reference=True),
    _by_class("hit_area", "area of a class on both sides", derived=_hit_area),
    _by_class("true_area", "area of a class in the reference", derived=_true_area),
    _by_class("predicted_area", "area of a class in the prediction", derived=_predicted_area),
)


def _iou(sums: Sums) -> Any:
    return ratio(sums["hit_area"], sums["true_area"] + sums["predicted_area"] - sums["hit_area"])


def _mean_iou(sums: Sums) -> Any:
    iou = _iou(sums)
    return ratio(np.nansum(iou, -1), np.isfinite(iou).sum(-1))


def _mean_accuracy(sums: Sums) -> Any:
    recall = ratio(sums["hit_area"], sums["true_area"])
    return ratio(np.nansum(recall, -1), np.isfinite(recall).sum(-1))


def _accuracy(sums: Sums) -> Any:
    return ratio(sums["hit_area"].sum(-1), sums["true_area"].sum(-1))


_MISSED = adds(true_area="class_area")
_LABELLED = Share("predicted_area", "true_area")
"""An ignored label is nobody's false positive, so an IoU gains by it as it would by a mask."""
METRICS = (
    score(
        "miou",
        "mean IoU of the classes that occur on either side",
        _mean_iou,
        _MISSED,
        share=_LABELLED,
        heading="mIoU",
    ),
    score("accuracy", "share with the right label", _accuracy, _MISSED, heading="pixel accuracy"),
    COVERAGE,
    score(
        "mean_accuracy",
        "mean share with the right label, of the classes in the reference",
        _mean_accuracy,
        _MISSED,
        default=False,
        heading="mAcc",
    ),
)

_IOU = score(
    "iou",
    "intersection / union of one class",
    _iou,
    _MISSED,
    dims=("label",),
    share=_LABELLED,
    heading="IoU",
)

EVALUATOR = Evaluator(
    "class",
    ClassOptions,
    lambda options: (*METRICS, replace(_IOU, labels=options.classes)),
    STATISTICS,
    function=lambda: classes.class_metrics,
    subject="semantic classes",
    example="--classes 13 --ignore 255",
    inputs=Panoramas(
        set_up=lambda: classes.set_up,
        meaning=lambda: classes.Classes,
        holds="labels",
        ordinary=lambda options: min({*options.classes} - {*(options.ignore or ())}, default=0),
        reading_fields=("colors", "labels", "dataset", *READING_FIELDS),
    ),
    how="pooled",
    flags=("dataset",),
    axes=lambda options: dict.fromkeys(
        ("label", "predicted_label", "scored_label"), options.classes
    ),
    limitations=(COMPARABLE_ONLY, "A class that occurs on neither side stays out of miou."),
    views=lambda: classes.ClassViews,
)
