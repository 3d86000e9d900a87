"""The planes of panoramas as they are scored."""

from typing import Any

import xarray as xr

from ..core.pairing import as_dataset
from ..core.protocol import EvaluationProtocol
from ..registry import EVALUATORS, KNOWN, evaluator_named, panorama_evaluator
from ..runs.results import OnError
from ..runs.terms import Terms
from ..sphere.panoramas.dataset import PanoramaData
from ..sphere.panoramas.planes import frozen_terms, scored_planes, set_up, settled


def as_scored(
    prediction: PanoramaData,
    reference: PanoramaData,
    protocol: EvaluationProtocol | str | None = None,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Return the planes that are compared: after resizing, caps, alignment and clipping.

    Parameters
    ----------
    prediction, reference
        What the evaluator's function takes. Any part of a protocol's samples will do.
    protocol
        A protocol, or an evaluator's name. Without one, masks are regions, ``classes`` means
        classes, ``data_range`` or bytes images, other channels normals, and the rest is range.
    on_error, **options
        As in `range_metrics`. A protocol fixes the options.

    Returns
    -------
    xarray.Dataset
        ``prediction`` and ``reference`` (float64, labels or masks, with any ``channel`` last), and
        the mask ``comparable``, outside which they may hold anything. The coordinates ``weight``
        and ``supported`` are each row's weight of a pixel, and where the reference counts. Nothing
        is comparable in a missing or failed sample. It is lazy if an input is. Where a paper's
        script fills and counts what it masks, so do the planes.

    Examples
    --------
    >>> prediction, reference = ps.erp([[1.0, 9.0]]), ps.erp([[2.0, 20.0]])
    >>> planes = ps.as_scored(prediction, reference, max_range=10, align="median")
    >>> planes.prediction.values.tolist(), planes.comparable.values.tolist()
    ([[2.0, 18.0]], [[True, False]])
    """
    terms = terms_for(reference, protocol, options)
    evaluator, reference = panorama_evaluator(terms.evaluator.name), settled(terms, reference)
    return scored_planes(*set_up(evaluator, prediction, reference, terms.options), on_error)


def terms_for(reference: Any, protocol: Any, options: dict[str, Any]) -> Terms:
    """Return a protocol's terms, or those of some options for what a reference holds."""
    if protocol is None:
        value = as_dataset(reference, "reference", "value", "ps.erp")["value"]
        has_channels = "channel" in value.dims
        signs = {
            "class": "classes" in options,
            "image": "data_range" in options or (has_channels and value.dtype.kind == "u"),
            "region": value.dtype == bool,
            "normal": has_channels,
        }
        protocol = next((name for name, holds in signs.items() if holds), "range")
    if isinstance(protocol, str) and protocol in EVALUATORS:
        return Terms.of_options(evaluator_named(protocol), options)
    return frozen_terms(protocol, options, KNOWN)
