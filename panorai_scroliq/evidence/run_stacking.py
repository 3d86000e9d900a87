"""Comparable runs as one dataset along ``run``."""

from collections.abc import Hashable, Mapping, Sequence

import xarray as xr

from ..core.errors import InputError
from ..scroll.headers import SPEC
from .digests import input_digests
from .protocols import protocol_of

_OF_THE_REFERENCE = ("id", "reference_xyz", "reference_digest", *SPEC.optional_columns)


def stack(runs: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join what all the runs hold. Text attrs in which they differ become coordinates."""
    first = next(iter(runs.values()))
    _require_comparable(runs)
    common = [name for name in first.variables if all(name in run for run in runs.values())]
    ordered = [
        run.drop_vars(run.variables.keys() - set(common)).reindex(first.indexes)
        for run in runs.values()
    ]
    own = [name for name in common if not _is_shared(name, ordered)]
    stacked = xr.concat(
        ordered,
        "run",
        data_vars=[name for name in own if name in first.data_vars],
        coords=[name for name in own if name in first.coords],
        compat="override",
        join="exact",
        combine_attrs="drop_conflicts",
    )
    attrs = {key: [run.attrs.get(key) for run in ordered] for key in first.attrs}
    same = {key for key, values in attrs.items() if values.count(values[0]) == len(values)}
    same -= {"run", "time"}
    stacked.attrs = {key: value for key, value in first.attrs.items() if key in same}
    return stacked.assign_coords(
        {
            key: ("run", values)
            for key, values in attrs.items()
            if key not in same and key not in common and all(isinstance(v, str) for v in values)
        }
    )


def _is_shared(name: Hashable, runs: Sequence[xr.Dataset]) -> bool:
    first, *others = (run.variables[name] for run in runs)
    return name in _OF_THE_REFERENCE or (first.chunks is None and all(map(first.equals, others)))


def _require_comparable(runs: Mapping[str, xr.Dataset]) -> None:
    traits = {
        name: {
            "protocols": protocol_of(run).fingerprint,
            "samples": (dict(run["status"].sizes), set(run.indexes.get("sample", ()))),
            "references": input_digests(run)[1],
            "units": run.attrs.get("units"),
        }
        for name, run in runs.items()
    }
    first, *others = traits
    for other in others:
        for trait, value in traits[first].items():
            if traits[other][trait] != value:
                raise InputError(
                    f"The runs {first!r} and {other!r} have different {trait}, so their figures "
                    "do not compare. Stack runs of one protocol and one reference."
                )
