"""Layout metrics of labelled rooms."""

from functools import partial
from typing import Any, get_args

import xarray as xr

from ...core.errors import SampleError
from ...core.options import choice, takes
from ...runs.results import OnError, Outcome, ResultSchema
from ..vectors.dataset import Index, ItemBlock, score_blocks, score_items, vector_side
from .declaration import EVALUATOR, INPUTS, RANGE_STATISTICS, STATISTICS, VARIABLES, LayoutOptions
from .room import Room, compare


@takes(LayoutOptions)
def layout_metrics(
    prediction: xr.Dataset, reference: xr.Dataset, *, on_error: OnError = "raise", **options: Any
) -> xr.Dataset:
    """Score room layouts by their floors, volumes, corners and walls.

    ``iou_2d`` and ``iou_3d`` are those of HorizonNet's ``eval_general.py``: a floor corner lies at
    the distance ``1 / tan(-lat)``, and a room is a prism of its corners' mean height. Unlike that
    script's, ``corner_error_deg`` and ``corner_f1`` are by great circle, so they cross the seam,
    and ``pixel_error`` is a share of the sphere.

    Parameters
    ----------
    prediction, reference
        From `read_layouts`.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        ``threshold_deg`` (3.5) for ``corner_f1``, and ``weighting`` and ``shape`` for
        ``pixel_error``. ``metrics`` may name that script's ``rmse`` and ``delta1``.

    Returns
    -------
    xarray.Dataset
        As `range_metrics` gives it. ``summarize(by="corner_group")`` gives that script's groups.

    Examples
    --------
    >>> np.savetxt("box.txt", [[x, y] for x in (128, 384, 640, 896) for y in (180, 350)])
    >>> box = ps.read_layouts("box.txt", shape=(512, 1024))
    >>> ps.layout_metrics(box, box).iou_3d.values.round(9)
    array([1.])
    """
    chosen = LayoutOptions.from_dict(options)
    choice("on_error", on_error, get_args(OnError))
    statistics = STATISTICS + (RANGE_STATISTICS if chosen.with_ranges else ())
    schema = ResultSchema(EVALUATOR, chosen, EVALUATOR.metrics(chosen), statistics)
    predicted = vector_side(INPUTS, prediction, "prediction")
    predicted = predicted.drop_vars(["corners", "corner_group"], errors="ignore")
    truth = vector_side(INPUTS, reference, "reference")
    score = partial(score_items, partial(_score_sample, chosen, on_error), schema)
    return score_blocks(score, predicted, truth, VARIABLES, schema)


def _score_sample(
    options: LayoutOptions, on_error: OnError, block: ItemBlock, index: Index
) -> Outcome:
    def room(side: str) -> Room:
        sample = block.item(side, index)
        return Room.of(sample["lonlat"][sample.get("valid", ...)], block.describe(side, index))

    reference = room("reference")
    expected = {"reference_count": 2 * len(reference.plan)}
    if not block.present[index]:
        return Outcome(expected, "missing")
    try:
        return Outcome(expected | compare(room("prediction"), reference, options))
    except SampleError as error:
        if on_error == "raise":
            raise
        return Outcome(expected, "failed", str(error))
