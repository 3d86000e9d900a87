"""Runs that have a row for each target or pair of a frozen spec. They may not fit in memory."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Self

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, InputTypeError, some
from ...core.metrics import Metric, Scalar, metric_attrs
from ...core.table import Columns
from ...engine.blocks import BLOCK, computed, per_block
from ...engine.marks import Mark
from ...runs.compare.matching import USE_COMMON, IncomparableError
from ...runs.evaluator import Evaluator
from ...runs.results import STATUS_DTYPE
from ...runs.run import Duplicates, Rows, Run, Runs, Summary
from ...runs.summary import is_figure
from ..declaration import MAX_EXCUSED, PAIR_METRICS
from ..spec.checks import check_unique
from ..spec.columns import arrow_text
from ..spec.digest import verify_lazily
from ..spec.headers import SPEC
from .folds import pool_folds
from .reductions import BY, reduce_rows

ROWS_IN_MEMORY = 2**21
_PERSISTED_ROWS = 2**25
_COUNTS = {
    "expected": "frozen {}s",
    "evaluated": "{}s that were measured",
    "missing": "{}s without a prediction",
    "failed": "{}s that failed",
}
_FROZEN = ("reference_xyz", "reference_windings")
_OUTCOMES = [metric.variable for metric in PAIR_METRICS]


class TargetRun(Run):
    """Its metrics are rates over all that was frozen, and order statistics of the residuals."""

    label = "id"
    of_reference = ("id", *_FROZEN, *SPEC.optional_columns)
    native = (
        *("reason", "xyz", "offset", "error_voxels", "predicted", "within_tolerance"),
        *("mesh", "row", "column", "winding", "beyond_edge", "pieces", "pieces_at_targets"),
        *("control_error_voxels", "control_within_tolerance", "within_tolerance_drop"),
        *("within_tolerance_rate", "control_rate", "control_drop", "pair_agrees", "pair_baseline"),
        *("first_id", "second_id", "scorable", "outcome", "predicted_windings", "wraps_off"),
        *("extra_layers", "layers_undecided", "doubled", "overlapping"),
        *("absolute_winding", "winding_offset", *_OUTCOMES),
    )
    listed = ("error_voxels", "within_tolerance")
    provenance = ("spec_sha256", "prediction_sha256")

    @classmethod
    def stamp(cls, result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
        """Also give text the types that xarray can blank and fill, and vouch for the IDs."""
        changed = {
            name: variable.astype(STATUS_DTYPE if name == "status" else object)
            for name, variable in result.variables.items()
            if variable.dtype.kind == "T"
        }
        ids: Any = changed.get("id", result.variables.get("id"))
        if ids is not None and ids.chunks:
            changed["id"] = ids.copy(data=Mark.DISTINCT.add_to(ids.data))
        return super().stamp(result.assign(changed), evaluator)

    def restore(self) -> Self:
        """See `Run.restore`."""
        data, restored = self.data, {}
        for name in data.data_vars.keys() & {"predicted", "within_tolerance", "scorable"}:
            if data[name].dtype != bool:
                restored[name] = data[name] == 1
        if "error_voxels" in data:
            predicted = restored.get("predicted", data.get("predicted", data["status"] == "ok"))
            restored["error_voxels"] = data["error_voxels"].where(predicted)
        if "pair_undecided" not in data and all(name in data for name in _OUTCOMES[:-1]):
            # A pair that has none of the other outcomes is undecided.
            restored["pair_undecided"] = 1 - data[_OUTCOMES[:-1]].to_dataarray().sum(
                "variable", skipna=False
            )
        elif all(name in data for name in _OUTCOMES):
            paired = sum(data[name] for name in _OUTCOMES) == 1
            restored |= {name: data[name].where(paired) for name in _OUTCOMES}
        return self.with_data(data.assign(restored))

    @classmethod
    def join(cls, batches: Sequence[Self], duplicates: Duplicates) -> Self:
        """Refuse several, since a spec is frozen as a whole."""
        if len(batches) > 1:
            raise InputError("Results on a spec are no batches. Give one, of the whole spec.")
        return batches[0]

    @classmethod
    def cover(cls, scalar: Scalar, rivals: Sequence[Self]) -> list[bool]:
        """Give no rank for being sound to a fit of which overlap masks excuse much."""
        return [
            scalar.name != "sound_area_share"
            or all(
                fit.data.get("excused_area_share", 0) <= MAX_EXCUSED for fit in run.folds or [run]
            )
            for run in rivals
        ]

    @classmethod
    def pool_folds(cls, runs: Runs) -> Runs:
        """See `Run.pool_folds`."""
        return pool_folds(runs)

    def summarize(self, by: Any = None) -> Summary:
        """Reduce the rows out of core, and with exact medians.

        ``by`` is the name of a coordinate or variable, or a DataArray, with one label per row. It
        becomes the summary's dimension, sorted, with any NaN last. ``"winding"`` gives whole
        windings, and ``"z"`` about ten bands, each by its lower edge. The summary also counts each
        boolean variable that a metric averages, such as ``within_tolerance``.
        """
        item = self.evaluator.item
        by = by[0] if isinstance(by, list | tuple) and len(by) == 1 else by
        if not self.data["status"].sizes.get(item):
            raise InputError(
                f"The result has no status along {item!r}, so there is nothing to "
                "summarise. Keep that variable, and at least one row."
            )
        groups = None if by is None else _group_labels(self.data, by, item)
        return Summary(self._reduce(self.data, groups), self.evaluator, self.options)

    def _reduce(self, data: xr.Dataset, by: xr.DataArray | None) -> xr.Dataset:
        item = self.evaluator.item
        if further := [dim for dim in data["status"].dims if dim != item]:
            dim = further[0]  # such as the runs of an archive
            each = [self._reduce(data.isel({dim: i}), by) for i in range(data.sizes[dim])]
            labels = {name: c.variable for name, c in data.coords.items() if c.dims == (dim,)}
            return xr.concat(each, dim, data_vars="all", join="exact").assign_coords(labels)

        columns = {
            str(name): variable.data
            for name, variable in data.variables.items()
            if variable.dims == (item,) and name != BY
        }
        if by is not None:
            columns[BY] = by.data if by.chunks else np.asarray(by.data)
        taken = {metric.name for metric in self.metrics} | {None if by is None else by.name}
        assigned = [
            Metric(name, name, "", None, reduces=("mean", name))
            for name in self.assigned
            if name in columns and name not in taken and is_figure(data[name])
        ]
        medians = {m.variable for m in self.metrics if m.reduces and m.reduces[0] == "median"}
        groups, found = reduce_rows([*self.metrics, *assigned], columns, _Passes(columns, medians))
        for metric in self.metrics if by is None else ():
            if metric.reduces == ("whole", metric.name) and metric.name in data:
                found[metric.name] = np.atleast_1d(data[metric.name].values)
                found[f"{metric.name}_samples"] = np.ones(1, np.int64)
        if "id" in columns and self.record is None:  # an archive checked its runs as it kept them
            _require_distinct(columns["id"])
        attrs = {name: {"long_name": text.format(item)} for name, text in _COUNTS.items()}
        attrs |= {metric.name: metric_attrs(metric, None) for metric in self.metrics}
        dims: tuple[Hashable, ...] = ()
        if by is not None:
            dims = ("group" if by.name is None or by.name in found else by.name,)
        variables = {
            name: xr.Variable(dims, values if dims else values[0], attrs.get(name))
            for name, values in found.items()
        }
        asked = self.evaluator.metrics(self.options)
        header = data.attrs | {"metrics": [m.name for m in asked if m.name in found]}
        return xr.Dataset(variables, dict.fromkeys(dims, groups), header)

    def labels_by(self, by: str) -> NDArray[Any]:
        """See `Run.labels_by`."""
        labels = _group_labels(self.data, by, self.evaluator.item).values
        return labels.astype(object) if labels.dtype.kind == "T" else labels

    def load(self) -> Self:
        """See `Run.load`."""
        fits = self.data.sizes[self.evaluator.item] <= ROWS_IN_MEMORY
        return self.with_data(self.data.compute()) if fits else self

    @property
    def digests(self) -> tuple[str | None, str | None]:
        """The hashes that the predictions and the spec brought with them."""
        return self.data.attrs.get("prediction_sha256"), self.data.attrs.get("spec_sha256")

    @property
    def subject(self) -> str:
        """The scan."""
        return self.data.attrs["volume_root"]

    @property
    def passed(self) -> bool:
        """Whether every target is within tolerance."""
        summary = self.summary.data
        return bool(
            (summary.get("within_tolerance", summary["evaluated"]) == summary["expected"]).all()
        )

    @classmethod
    def pins_of(cls, evaluator: Evaluator, reference: Any, options: Any) -> dict[str, Any]:
        """Verify the spec, and pin its hash."""
        return {"reference_digest": verify_lazily(reference).attrs["spec_sha256"]}

    def has_rows_of(self, other: Run, common: bool) -> bool:
        """Tell, out of core, whether both are on one spec and in one order."""
        if self.digests[1] != other.digests[1] and not common:
            raise IncomparableError(
                f"The runs {other.name!r} and {self.name!r} have different references: "
                f"spec_sha256 is {other.digests[1]} against {self.digests[1]}. {USE_COMMON}"
            )
        if self.digests[1] != other.digests[1] or self is other:
            return self is other
        ours, theirs = self.data["id"].data, other.data["id"].data
        return ours.shape == theirs.shape and bool((ours == theirs).all())

    def same_reference(self, rows: Rows, other: Self, other_rows: Rows) -> NDArray[np.bool_]:
        """Compare the frozen coordinates and windings exactly."""
        same = np.ones(len(rows), bool)
        for name in (name for name in _FROZEN if name in self.data and name in other.data):
            both = self.values(name, rows), other.values(name, other_rows)
            equal = np.isclose(*both, rtol=0, atol=0, equal_nan=True)
            same &= equal.all(axis=tuple(range(1, equal.ndim)))
        return same


class _Passes:
    """Runs the passes of a summary. The first keeps what a second needs, if that is small."""

    def __init__(self, columns: Columns, read_twice: Collection[str]) -> None:
        self._columns = dict(columns)
        small = len(columns["status"]) <= _PERSISTED_ROWS
        self._keep = [name for name in read_twice if small and name in columns]

    def __call__(
        self, function: Callable[[Columns, int], Any], names: Collection[str]
    ) -> list[Any]:
        results = per_block(function, {name: self._columns[name] for name in names})
        if self._keep:  # or a shuffle, or a search of surfaces, would run again
            results, *kept = dask.persist(results, *(self._columns[name] for name in self._keep))
            self._columns.update(zip(self._keep, kept, strict=True))
            self._keep = []
        return computed(results)


def _group_labels(result: xr.Dataset, by: Any, dim: str) -> xr.DataArray:
    """Find what gives each row its group."""
    if isinstance(by, str) and by == "winding" and by in result:
        return np.floor(result[by])  # type: ignore[return-value]
    if isinstance(by, str) and by == "z" and by not in result and "reference_xyz" in result:
        return _bands(result["reference_xyz"].isel(axis=2, drop=True)).rename(by)
    if isinstance(by, str):
        if by not in result.variables:
            names = [name for name, found in result.variables.items() if found.dims == (dim,)]
            raise InputError(
                f"The result has no {by!r} to summarise by, only {some(names, 20)}. "
                "Add it with .assign_coords."
            )
        by = result[by]
    if not isinstance(by, xr.DataArray):
        raise InputTypeError(f"by must be a name or a DataArray over {dim!r}, not {by!r:.80}.")
    if by.sizes != {dim: result.sizes[dim]}:
        raise InputError(
            f"by has the sizes {dict(by.sizes)}. Give one label for each of the "
            f"{result.sizes[dim]} rows along {dim!r}."
        )
    return by


def _bands(z: xr.DataArray) -> xr.DataArray:
    """Label heights by the lower edges of at most a dozen bands of a round width."""
    least = max(float(z.max() - z.min()) / 11, 1)
    width = min(
        w for w in np.array([1, 2, 5, 10]) * 10 ** math.floor(math.log10(least)) if w >= least
    )
    return (z // width * width).astype(np.int64)


def _require_distinct(ids: Any) -> None:
    """Refuse a result that was joined to itself, or to another on the same targets."""
    if Mark.DISTINCT.is_on(ids):
        return
    if len(ids) <= BLOCK:
        check_unique(np.asarray(ids).tolist(), "the result")
    else:
        from ..spec.ids import finish_unique, hash_ids

        hashes = per_block(
            lambda rows, _: {"hashes": hash_ids(arrow_text(rows["id"]))}, {"id": ids}
        )
        finish_unique(hashes, ids, "the result")
