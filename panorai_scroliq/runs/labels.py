"""Reading a result by its labels, whatever xarray has done to it since it was scored.

Attrs survive ``concat``, positions do not survive ``sortby``, and ``fillna`` gives a missing sample
a figure. So whatever takes a result passes it through `as_labelled` first.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from ..core.attrs import plain_attrs
from ..core.canonical import json_sha256
from ..core.errors import InputError, some
from ..core.findings import VERDICTS
from ..core.metrics import bins_in, pool
from ..core.notices import NOTICE, NOTICES
from ..core.protocol import AD_HOC
from .evaluator import Evaluator

SCORED_AS = "scored_as"
"""The scalar coordinate that holds a hash of the settings. Unlike attrs, it shows a mixture."""
REFERENCE_READING = "reference_reading"
"""The attr of a run that says how the reference's files were read."""
STATUSES = ("ok", "missing", "failed")
ROWS_IN_MEMORY = 2**21


def settings_hash(evaluator: Evaluator, attrs: Mapping[Any, Any]) -> str:
    """Hash all that the rows of one result have in common."""
    inputs = evaluator.inputs
    names = (
        "evaluator",
        "how",
        "protocol_fingerprint",
        *inputs.shared_attrs,
        *inputs.sealed_as[1:],
    )
    settings = {name: attrs.get(name) for name in (*names, *evaluator.options.names())}
    if f'"protocol_id":"{AD_HOC}"' in attrs.get("protocol", ""):  # as an archive spells it out
        del settings["protocol_fingerprint"]
    return json_sha256({name: v for name, v in settings.items() if v is not None})[:8]


def bookkeeping(evaluator: Evaluator, attrs: Mapping[Any, Any]) -> set[str]:
    """Name the variables and attrs that follow from the rest, and so make no run another one."""
    derived = [name for s in evaluator.statistics if s.derived for name in (s.name, *s.dims)]
    numbers = [f"{dim}_number" for metric in evaluator.metrics_of(attrs) for dim in metric.dims]
    notes = NOTICE, NOTICES, VERDICTS, SCORED_AS, REFERENCE_READING
    return {*notes, *derived, *numbers, *evaluator.rows.later}


def as_labelled(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Return a result or a summary with plain attrs, and with every axis as it was scored."""
    if (details := evaluator.rows.details) in result.dims:
        result = result.drop_dims([details, "axis", "mesh_name"], errors="ignore")
    result = result.copy()
    result.attrs = plain_attrs(result.attrs)
    if SCORED_AS in result.variables:
        _require_one_setting(result, evaluator)
        result = result.drop_vars(SCORED_AS)
    axes = evaluator.axes(evaluator.options_of(result.attrs))
    for dim, declared in axes.items():
        if dim in result.variables or dim in result.dims:
            result = _in_declared_order(result, evaluator, dim, list(declared))
    if "status" not in result:
        return result
    return (evaluator.rows.restore or (lambda: by_status))()(
        with_derived(result, evaluator), evaluator
    )


def loaded(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Compute what `as_labelled` gave, since it is read several times, unless it is too large."""
    rows = evaluator.rows
    if rows.out_of_core:
        return result if result.sizes[rows.dim] > ROWS_IN_MEMORY else result.compute()
    lazy = any(variable.chunks is not None for variable in result.variables.values())
    return (rows.restore or (lambda: by_status))()(result.compute(), evaluator) if lazy else result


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


def _in_declared_order(
    result: xr.Dataset, evaluator: Evaluator, dim: str, declared: list[Any]
) -> xr.Dataset:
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
    for metric in evaluator.metrics_of(result.attrs):
        for name in (metric.name, f"{metric.name}_samples"):
            if dim in metric.dims and name in result and dim not in result[name].dims:
                result[name] = result[name].expand_dims(dim, axis=-1)
    names = {f"{dim}_name": (dim, np.array(shown, object))} if shown != given else {}
    return result.assign_coords({dim: given, **names}).reindex({dim: declared})


def with_derived(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Add the statistics that a result of an earlier release lacks, if it has their sources."""
    lacking = [s for s in evaluator.statistics if s.derived and s.name not in result]
    sources = [s for s in evaluator.statistics if not s.derived]
    if not lacking or any(s.name not in result for s in sources):
        return result
    dims = (*result["status"].dims, *bins_in(result.dims))
    sums = {s.name: result[s.name].transpose(*dims, *s.dims).data for s in sources}
    axes = evaluator.axes(evaluator.options_of(result.attrs))
    variables = {s.name: ((*dims, *s.dims), s.derived(sums)) for s in lacking if s.derived}
    return result.assign(variables).assign_coords(
        {d: list(axes[d]) for s in lacking for d in s.dims}
    )


def require_statuses(status: Any) -> None:
    """Refuse rows that ``where`` or an outer join has blanked."""
    if not set(np.ravel(status).tolist()) <= set(STATUSES):
        raise InputError(
            "Some rows have no status, as after .where or an outer join, and would drop out "
            "unseen. Select with .where(..., drop=True), or score every model against one "
            "reference."
        )


def by_status(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Blank the metrics that were not measured, though ``fillna`` may have given them a value."""
    status = result.variables["status"]
    if status.chunks is not None:
        return result
    require_statuses(status.values)
    bins = bins_in(result.dims)
    statistics = [s for s in evaluator.statistics if s.name in result]
    sums = {s.name: values_over(result, s.name, (*bins, *status.dims, *s.dims)) for s in statistics}
    sums, blanked = pool(statistics, sums) if bins else sums, {}
    for metric in evaluator.metrics_of(result.attrs):
        if metric.name in result:
            dims = (*status.dims, *metric.dims)
            measured = (status.values == "ok")[(..., *[None] * len(metric.dims))]
            with suppress(KeyError):  # a statistic was dropped
                measured = measured & ~np.isnan(metric.formula(sums) if metric.formula else 0)
                measured = measured & (sums[metric.rests_on] > 0 if metric.rests_on else True)
            values = np.where(measured, values_over(result, metric.name, dims), metric.blank)
            blanked[metric.name] = xr.Variable(dims, values, result.variables[metric.name].attrs)
    return result.assign(blanked)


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
