"""Results as users hold them, and what xarray may have done to them since they were scored.

Attrs survive ``concat`` whether or not they are still true, and positions do not survive
``sortby``. So a result leaves with coordinates that repeat what matters (`stamp`), and one that
comes back is checked against them and put in order again (`unstamp`).
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from ..core.attrs import PortableAttrs, plain_attrs
from ..core.canonical import json_sha256
from ..core.errors import InputError, some
from ..core.metrics import Metric, bins_in
from ..core.options import Options
from ..core.protocol import AD_HOC
from ..engine.internals import set_attrs
from .evaluator import Evaluator

SCORED_AS = "scored_as"
"""The scalar coordinate that holds a hash of the settings. Unlike attrs, it shows a mixture."""


def settings_hash(evaluator: Evaluator, attrs: Mapping[Any, Any]) -> str:
    """Hash all that the rows of one result have in common. Stored results hold this hash."""
    names = ["evaluator", "how", "spec_sha256", *evaluator.inputs.shared_attrs]
    if f'"protocol_id":"{AD_HOC}"' not in attrs.get("protocol", ""):
        names.append("protocol_fingerprint")  # an ad-hoc one only repeats the options
    names += [one.name for one in fields(evaluator.options) if "changes_no_row" not in one.metadata]
    settings = {name: attrs.get(name) for name in names}
    return json_sha256({name: v for name, v in settings.items() if v is not None})[:8]


def stamp(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Add the coordinates that `unstamp` checks. It may change the dataset that it is given."""
    attrs, coords = plain_attrs(result.attrs), {}
    settings, stamped = settings_hash(evaluator, attrs), result.variables.get(SCORED_AS)
    if stamped is None or stamped.values.tolist() != settings:
        coords[SCORED_AS] = xr.Variable((), settings)
    # Users may rename the classes, so each keeps its number beside its label.
    unnumbered = {d for d in result.xindexes if d != evaluator.item and f"{d}_number" not in result}
    if unnumbered:
        metrics = evaluator.metrics(evaluator.options_of(attrs))
        for dim in unnumbered.intersection(dim for metric in metrics for dim in metric.dims):
            coords[f"{dim}_number"] = xr.Variable(dim, result[dim].values)
    result = add_derived_statistics(result, evaluator)
    if coords:  # each of xarray's assignments takes as long as scoring a small panorama
        result = result.assign_coords(coords)
    return set_attrs(result, PortableAttrs.of(attrs))


def with_portable_attrs(dataset: xr.Dataset) -> xr.Dataset:
    """Return a dataset whose attrs ``to_netcdf`` can write."""
    return set_attrs(dataset.copy(), PortableAttrs.of(dataset.attrs))


def unstamp(result: xr.Dataset, evaluator: Evaluator) -> tuple[xr.Dataset, Options]:
    """Return a result or a summary with plain attrs and every axis as scored, and its options."""
    if not isinstance(result, xr.Dataset):
        raise InputError("This is one variable of a result. Pass the whole Dataset.")
    result = result.copy()
    result.attrs = plain_attrs(result.attrs)
    if SCORED_AS in result.variables:
        _require_one_setting(result, evaluator)
    options = evaluator.options_of(result.attrs)
    axes = evaluator.axes(options)
    for dim, declared in axes.items():
        if dim in result.variables or dim in result.dims:
            result = _restore_axis(result, evaluator, evaluator.metrics(options), dim, [*declared])
    stamps = [SCORED_AS, *(f"{dim}_number" for dim in axes)]
    return result.drop_vars(stamps, errors="ignore"), options


def _require_one_setting(result: xr.Dataset, evaluator: Evaluator) -> None:
    found = np.ravel(result.variables[SCORED_AS].values).tolist()
    if {one for one in found if isinstance(one, str)} - {settings_hash(evaluator, result.attrs)}:
        raise InputError(
            "The result joins rows of different protocols, options or units, or has the attrs of "
            "another: xarray keeps those of the first alone. Score all alike, or keep them apart "
            f"and give them to ps.sensitivity. If you edited its attrs, drop {SCORED_AS!r}."
        )


def scored_labels(result: xr.Dataset, dim: str) -> list[Any]:
    """Return the labels along an axis as they were scored, though users may have named them."""
    return np.ravel(result[f"{dim}_number" if f"{dim}_number" in result.coords else dim]).tolist()


def _restore_axis(
    result: xr.Dataset, evaluator: Evaluator, metrics: list[Metric], dim: str, declared: list[Any]
) -> xr.Dataset:
    """Undo a renaming, sorting or selection along an axis. Users' names go to ``DIM_name``."""
    given, shown = scored_labels(result, dim), np.ravel(result[dim]).tolist()
    if given == shown == declared and dim in result.dims:
        return result
    if len(set(given)) < len(given) or not set(given) <= set(declared):
        raise InputError(
            f"The result has the {dim} {some(given)}, and was scored with {some(declared)}. "
            "Keep those labels, each once."
        )
    if len(given) < len(declared) or dim not in result.dims:  # a sum over part of an axis is wrong
        sums = [statistic.name for statistic in evaluator.statistics if dim in statistic.dims]
        result = result.drop_vars(sums, errors="ignore")
    result = result.drop_vars([dim, f"{dim}_number"], errors="ignore")
    for metric in metrics:
        for name in (metric.name, f"{metric.name}_samples"):
            if dim in metric.dims and name in result and dim not in result[name].dims:
                result[name] = result[name].expand_dims(dim, axis=-1)
    names = {f"{dim}_name": (dim, np.array(shown, object))} if shown != given else {}
    return result.assign_coords({dim: given, **names}).reindex({dim: declared})


def add_derived_statistics(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Add the statistics that follow from the others, where a result lacks them."""
    lacking = [s for s in evaluator.statistics if s.derived and s.name not in result]
    sources = [s for s in evaluator.statistics if not (s.derived or s.of_reference)]
    if not lacking or any(s.name not in result for s in sources):
        return result
    dims = (*result["status"].dims, *bins_in(result.dims))
    sums = {s.name: result[s.name].transpose(*dims, *s.dims).data for s in sources}
    axes = evaluator.axes(evaluator.options_of(result.attrs))
    variables = {s.name: ((*dims, *s.dims), s.derived(sums)) for s in lacking if s.derived}
    return result.assign(variables).assign_coords(
        {d: list(axes[d]) for s in lacking for d in s.dims}
    )


def values_over(result: xr.Dataset, name: str, dims: Sequence[Hashable]) -> Any:
    """Return a variable's values over exactly these dimensions, some of which it may lack."""
    variable = result.variables[name]
    if variable.dims == tuple(dims):
        return variable.values
    if further := [dim for dim in variable.dims if dim not in dims]:
        raise InputError(
            f"The result's {name} has gained the dimension {some(further)}. Select one."
        )
    return variable.set_dims({dim: result.sizes[dim] for dim in dims}).values
