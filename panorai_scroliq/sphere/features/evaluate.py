"""The metrics of features, over many samples."""

from functools import partial
from typing import Any, get_args

import xarray as xr

from ...core.errors import InputError, SampleError
from ...core.options import choice, takes
from ...runs.results import OnError, Outcome, ResultSchema
from ..vectors.dataset import (
    Index,
    ItemBlock,
    require_on_both_sides,
    score_blocks,
    score_items,
    vector_side,
)
from .declaration import EVALUATOR, INPUTS, SCALE_METRICS, STATISTICS, VARIABLES, FeatureOptions
from .kernels import FeatureSet, match, valid_features


@takes(FeatureOptions)
def feature_metrics(
    prediction: xr.Dataset | xr.DataArray,
    reference: xr.Dataset | xr.DataArray,
    *,
    on_error: OnError = "raise",
    **chosen: Any,
) -> xr.Dataset:
    """Match each sample's features one to one: the most pairs, then the least total angle.

    Parameters
    ----------
    prediction, reference
        Datasets from `features` or `read_features`. Samples pair by label.
    threshold_deg
        The largest great-circle angle of a pair, from 0 to 180.
    metrics
        The metrics to give, if not all.
    on_error
        With "record", a faulty prediction fails its sample, and the rest are scored.

    Returns
    -------
    xarray.Dataset
        Per sample: ``precision`` = matched / predicted, ``recall`` = matched / reference,
        ``repeatability`` = matched / the smaller count, the median and the largest angle (degrees)
        and scale error (octaves), ``coverage``, ``status`` and the counts. Lazy if an input is.

    Examples
    --------
    >>> truth = ps.features([np.eye(3), np.eye(3)], samples=["hall", "yard"])
    >>> found = ps.features([[[0, 0.001, 1]]], samples=["hall"])
    >>> result = ps.feature_metrics(found, truth, threshold_deg=0.5)
    >>> result.recall.values.round(3).tolist(), result.status.values.tolist()
    ([0.333, 0.0], ['ok', 'missing'])
    """
    options = FeatureOptions.from_dict(chosen)
    choice("on_error", on_error, get_args(OnError))
    predicted = vector_side(INPUTS, prediction, "prediction")
    truth = vector_side(INPUTS, reference, "reference")
    schema = ResultSchema(EVALUATOR, options, EVALUATOR.metrics(options), STATISTICS)
    wanted = any(metric.name in SCALE_METRICS for metric in schema.metrics)
    way_out = "choose metrics that need none, such as precision, recall and repeatability"
    predicted, truth = require_on_both_sides("scale", wanted, predicted, truth, way_out)
    score = partial(score_items, partial(_score_sample, options.threshold_deg, on_error), schema)
    return score_blocks(score, predicted, truth, VARIABLES, schema)


def _score_sample(
    threshold_deg: float, on_error: OnError, block: ItemBlock, index: Index
) -> Outcome:
    reference = _feature_set(block, "reference", index)
    expected = {"reference_count": len(reference)}
    if not block.present[index]:
        return Outcome(expected, "missing")
    try:
        prediction = _feature_set(block, "prediction", index)
    except SampleError as error:
        if on_error == "raise":
            raise
        return Outcome(expected, "failed", str(error))
    try:
        return Outcome(match(prediction, reference, threshold_deg)[0])
    except InputError as error:
        raise InputError(f"In {block.describe('prediction', index)}: {error}") from None


def _feature_set(block: ItemBlock, side: str, index: Index) -> FeatureSet:
    sample, name = block.item(side, index), block.describe(side, index)
    return valid_features(name, sample["bearing"], sample.get("valid"), sample.get("scale"))
