"""Whether the order of models depends on the protocol."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.options import choice, distinct_names, repeated, sequence
from ..core.summary import COUNTS
from .comparable import Lineup, Runs, named_runs
from .protocols import protocol_of
from .standings import chosen_figures, standings, with_long_names


def sensitivity(
    runs: Mapping[str, Any] | Sequence[xr.Dataset],
    *,
    how: Literal["mean", "pooled"] = "mean",
    metrics: Sequence[str] | None = None,
    common: bool = False,
) -> xr.Dataset:
    """Rank the same models under several protocols, and find where their order flips.

    Two models flip in a metric when one is better under one protocol, and the other under
    another. Ties and incomplete runs flip nothing. `compare` tells whether a lead is more than
    noise.

    Parameters
    ----------
    runs
        A mapping of each protocol's name to its runs, in any form that `compare` takes; or a list
        of an archive's runs, in which the ``label`` of a run names its model.
    how, metrics, common
        As in `compare`. By default, the metrics are those that all protocols have.

    Returns
    -------
    xarray.Dataset
        ``value`` and ``place`` over ``protocol``, ``run`` and ``metric``; each run's completeness,
        as in `compare`; ``flipped`` over ``metric``, ``run`` and ``other``; and ``flips``, the
        number of pairs that flip in each metric. A model that lacks a protocol is NaN there.

    Examples
    --------
    One model errs at the pole, and the other, by less, at the equator:

    >>> reference, row = ps.erp(np.ones((8, 16))), np.arange(8)[:, None]
    >>> models = {"polar": reference.value + (row == 0), "level": reference.value + (row == 4) / 2}
    >>> runs = {
    ...     weighting: {
    ...         name: ps.range_metrics(prediction, reference, weighting=weighting)
    ...         for name, prediction in models.items()
    ...     }
    ...     for weighting in ("solid_angle", "pixel")
    ... }
    >>> mae = ps.sensitivity(runs).sel(metric="mae")
    >>> mae.place.values.tolist(), int(mae.flips)
    ([[1.0, 2.0], [2.0, 1.0]], 1)
    """
    choice("how", how, ("mean", "pooled"))
    if isinstance(runs, xr.Dataset):
        raise InputError("This is one result. Give a mapping of each protocol's name to its runs.")
    grouped = runs if isinstance(runs, Mapping) else by_protocol(sequence("runs", runs))
    if len(grouped) < 2:
        raise InputError("There are fewer than two protocols. For one, use ps.compare.")
    protocols = distinct_names("The protocols", map(str, grouped))
    lineups = [Lineup.of(named_runs(own), common=common) for own in grouped.values()]
    if len(evaluators := {lineup.evaluator.name for lineup in lineups}) > 1:
        raise InputError(
            f"The protocols are for different evaluators, {some(sorted(evaluators))}. "
            "Select the runs of one."
        )
    tables = [standings(lineup, chosen_figures(lineup, metrics), how) for lineup in lineups]
    table = _joined(tables).assign_coords(
        protocol=list(protocols),
        fingerprint=("protocol", [lineup.protocol.fingerprint for lineup in lineups]),
    )

    place = table["place"].transpose("protocol", "metric", "run").values
    ahead = (place[..., None] < place[..., None, :]).any(axis=0)
    flipped = ahead & ahead.swapaxes(1, 2)
    variables = {
        "flipped": (("metric", "run", "other"), flipped, "whether each leads under some protocol"),
        "flips": ("metric", flipped.sum(axis=(1, 2)) // 2, "pairs of models whose order flips"),
    }
    table = table.assign(with_long_names(variables)).assign_coords(other=table["run"].values)
    return table.assign_attrs(evaluator=evaluators.pop(), how=how)


def _joined(tables: Sequence[xr.Dataset]) -> xr.Dataset:
    """Stack standings, with every model and the metrics that all have."""
    models = list(dict.fromkeys(name for table in tables for name in table["run"].values.tolist()))
    first = tables[0]
    shared = first["metric"][np.all([first["metric"].isin(t["metric"].values) for t in tables], 0)]
    absent = dict.fromkeys(COUNTS, 0) | {"complete": False, "unequal_coverage": False}
    tables = [t.sel(metric=shared.values).reindex(run=models, fill_value=absent) for t in tables]
    return xr.concat(tables, "protocol", data_vars="all", coords="minimal", compat="override")


def by_protocol(runs: Sequence[xr.Dataset]) -> dict[str, Runs]:
    """Sort runs by the name of their protocol, and then by their model's label."""
    protocols = {p.fingerprint: p for p in map(protocol_of, runs)}
    alike = repeated(protocol.protocol_id for protocol in protocols.values())
    names = {
        fingerprint: p.protocol_id + f" v{p.version} {fingerprint[:8]}" * (p.protocol_id in alike)
        for fingerprint, p in protocols.items()
    }
    grouped: dict[str, Runs] = {name: {} for name in names.values()}
    for run in runs:
        protocol = names[protocol_of(run).fingerprint]
        if not (model := run.attrs.get("label") or run.attrs.get("run")):
            raise InputError(
                "A result in the list has no label. Give a mapping, as in "
                "{'protocol': {'a': result_a, 'b': result_b}, ...}."
            )
        if model in grouped[protocol]:
            raise InputError(
                f"Several runs under the protocol {protocol!r} have the label {model!r}. "
                "Select one run of each model."
            )
        grouped[protocol][model] = run
    return grouped
