"""Runs that have a row for each sample. They always fit in memory."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.metrics import Floats, Scalar, bins_in, pool, ratio
from ..core.options import SampleOptions
from ..engine.batches import compute_together
from .digests import DIGESTS, set_digest, side_digests
from .evaluator import Evaluator
from .labels import add_derived_statistics, values_over
from .run import Duplicates, Rows, Run, Summary, row_labels, with_rows
from .summary import require_groups, summarize_samples

STATUSES = ("ok", "missing", "failed")
_AREA_ROUNDING = 1e-12
"""Less than the share of the sphere that one pixel at the pole of a 16K panorama has."""
_CHUNK_ROUNDING = 1e-9
"""Sums over one reference differ by less than this share, whatever its chunks."""


class SampleRun(Run):
    """Each sample has its metrics, and the statistics from which they are pooled."""

    label = "sample"
    of_reference = ("reference_digest",)
    native = (*DIGESTS, "reason")

    def restore(self) -> Self:
        """See `Run.restore`."""
        run = self.with_data(add_derived_statistics(self.data, self.evaluator))
        is_lazy = self.data.variables["status"].chunks is not None  # which is () for one sample
        return run if is_lazy else run._blank_unmeasured()

    def _blank_unmeasured(self) -> Self:
        """Blank the metrics that were not measured, though ``fillna`` may have given them one."""
        data, status = self.data, self.data.variables["status"]
        if not set(np.ravel(status.values).tolist()) <= set(STATUSES):
            raise InputError(
                "Some rows have no status, as after .where or an outer join, and would drop out "
                "unseen. Select with .where(..., drop=True), or score every model against one "
                "reference."
            )
        bins = bins_in(data.dims)
        statistics = [s for s in self.statistics if s.name in data]
        sums = {
            s.name: values_over(data, s.name, (*bins, *status.dims, *s.dims)) for s in statistics
        }
        sums, blanked = pool(statistics, sums) if bins else sums, {}
        for metric in (metric for metric in self.metrics if metric.name in data):
            dims = (*status.dims, *metric.dims)
            measured = evaluated = (status.values == "ok")[(..., *[None] * len(metric.dims))]
            with suppress(KeyError):  # a statistic was dropped
                if metric.formula:
                    measured = measured & ~np.isnan(metric.formula(sums))
                if metric.rests_on:
                    measured = measured & (sums[metric.rests_on] > 0)
            undefined = np.where(evaluated & (not metric.coverage), np.nan, metric.blank)
            given = data.variables[metric.name]
            values = np.where(measured, values_over(data, metric.name, dims), undefined)
            if metric.optional and evaluated.any() and np.isnan(values[evaluated]).all():
                values[...] = np.nan
            as_given = given.dims == dims and given.dtype == values.dtype and given.chunks is None
            if not (as_given and np.array_equal(given.values, values, equal_nan=True)):
                blanked[metric.name] = xr.Variable(dims, values, given.attrs)
        return self.with_data(data.assign(blanked)) if blanked else self

    @classmethod
    def join(cls, batches: Sequence[Self], duplicates: Duplicates) -> Self:
        """Join batches, and perhaps keep only the first of a sample that repeats."""
        run = batches[0]
        if len(batches) > 1:
            run = run.with_data(_concatenate(batches))
        return run._without_padding() if duplicates == "first" else run

    def _without_padding(self) -> Self:
        labels = self.data.indexes.get("sample")
        if labels is None or labels.is_unique:
            return self
        run = self.load()
        # A batch that was scored against the whole reference lacks the samples of the others.
        absent = (run.data["status"] == "missing").transpose("sample", ...).values
        order = np.argsort(absent.reshape(len(labels), -1).all(axis=1), kind="stable")
        firsts = ~labels[order].duplicated()[np.argsort(order)]
        originals = np.flatnonzero(firsts)[labels[firsts].get_indexer(labels)]
        same = run._same_reference_statistics(np.arange(len(labels)), run, originals)
        if not same.all():
            raise InputError(
                f"The sample {labels[same.argmin()]!r} repeats with another reference, "
                "so it is no padding. Give each sample its own label."
            )
        return run.with_data(run.data.isel(sample=firsts))

    def with_missing(self, labels: Sequence[str]) -> Self:
        """Add samples of which nothing was seen. Each weighs what the others do on average."""
        data = self.data.drop_vars([n for n, c in self.data.coords.items() if "sample" in c.dims])
        rows = data.isel(sample=[0] * len(labels)).copy(deep=True)
        rows["status"].values[:], rows["reason"].values[:] = "missing", ""
        for statistic in (s for s in self.statistics if s.name in data):
            usual = data[statistic.name].values.mean(axis=0)
            rows[statistic.name].values[:] = usual if statistic.of_reference else 0
        joined = xr.concat([data, rows], "sample", data_vars="minimal")
        return self.with_data(joined.assign_coords(sample=[*self.labels, *labels])).restore()

    def summarize(self, by: Any = None) -> Summary:
        """See `Run.summarize`."""
        return Summary(summarize_samples(self, by), self.evaluator, self.options)

    def labels_by(self, by: str) -> NDArray[Any]:
        """See `Run.labels_by`."""
        require_groups(self.data, [by])
        return self.data[by].values

    def load(self) -> Self:
        """See `Run.load`."""
        return self.with_data(self.data.compute())._blank_unmeasured() if self.is_lazy else self

    @cached_property
    def digests(self) -> tuple[str | None, str | None]:
        """See `Run.digests`. If they are lazy, this reads the inputs, and scores nothing."""
        found = self.select(DIGESTS).data
        if found and self.is_lazy:
            (found,) = compute_together([with_rows(found)])
        prediction, reference = (set_digest(found[n]) if n in found else None for n in DIGESTS)
        return prediction, reference

    @property
    def subject(self) -> str:
        """The one sample, or the number of them."""
        labels = self.labels
        if len(labels) > 1:
            return f"{len(labels)} samples"
        return labels[0] if "sample" in self.data.coords and labels[0].strip() else "1 sample"

    @property
    def passed(self) -> bool:
        """Whether no sample is missing or failed."""
        return self.summary.complete

    @cached_property
    def complete(self) -> bool:
        """Whether it left out nothing that the reference supports, or as little as is admitted."""
        if not isinstance(self.options, SampleOptions):
            return self.summary.complete
        least, _ = self.options.coverage_to_rank()
        if least is not None:
            return bool(self.summary.data["coverage"] >= least - _AREA_ROUNDING)
        share = next(metric.share for metric in self.metrics if metric.name == "coverage")
        if share is None or share.part not in self.data or share.whole not in self.data:
            return self.summary.complete
        part, whole = self.data.variables[share.part], self.data.variables[share.whole]
        left_out = part < whole * (1 - _AREA_ROUNDING)
        return self.summary.complete and not left_out.values.any()

    @classmethod
    def cover(cls, scalar: Scalar, rivals: Sequence[Self]) -> list[bool]:
        """See `Run.cover`."""
        metric, share = scalar.metric, scalar.metric.share
        covered, slack = np.ones(len(rivals)), 0.0
        if metric.coverage:
            return [True] * len(rivals)

        def totals(name: str) -> Floats:
            own = (run.data.variables.get(name) for run in rivals)
            return np.array(
                [np.nan if one is None else np.nansum(one.values) for one in own], float
            )

        def stacked(name: str) -> NDArray[Any]:
            return np.stack([run.data.variables[name].values for run in rivals])

        if share and any(share.part in run.data for run in rivals):
            parts = totals(share.part)
            wholes = totals(share.whole) if share.whole else np.nanmax(parts)
            covered, slack = np.nan_to_num(ratio(parts, wholes, 1.0), nan=1.0), share.slack
        is_mean = rivals[0].how == "mean" or metric.always_mean
        if is_mean and not (metric.of_set or metric.dims) and metric.better and not slack:
            # A sample whose figure is undefined drops out of the mean, as a missing one would.
            defined, ok = ~np.isnan(stacked(metric.name)), stacked("status") == "ok"
            asked = (defined & ok).any(axis=0) & ok
            covered = np.minimum(covered, ratio((defined & asked).sum(1), asked.sum(1), 1.0))
        return [
            bool(own >= 1 - slack - _AREA_ROUNDING) or run._admits(own)
            for run, own in zip(rivals, np.broadcast_to(covered, len(rivals)), strict=True)
        ]

    def _admits(self, share: float) -> bool:
        """Tell whether a share of what was scored still reaches the protocol's least coverage."""
        least = self.options.min_coverage if isinstance(self.options, SampleOptions) else None
        return least is not None and bool(share * float(self.summary.data["coverage"]) >= least)

    @classmethod
    def pins_of(cls, evaluator: Evaluator, reference: Any, options: Any) -> dict[str, Any]:
        """See `Run.pins_of`."""
        digests, pins = side_digests(evaluator, reference, "reference"), {}
        if evaluator.inputs.trial and options.strict:
            tried = evaluator.inputs.trial()(evaluator, reference, options)
            both = [with_rows(digests.to_dataset(name="digest")), with_rows(tried)]
            digests, pins = compute_together(both)[0]["digest"], tried.attrs
        return pins | {"samples": row_labels(digests), "reference_digest": set_digest(digests)}

    def same_reference(self, rows: Rows, other: Self, other_rows: Rows) -> Any:
        """Compare digests or, without those, what the runs have measured of their references."""
        name = "reference_digest"
        if name in self.data and name in other.data:
            return np.equal(self.values(name, rows), other.values(name, other_rows))
        same = self._same_reference_statistics(rows, other, other_rows)
        if "samples" in self.protocol.parameters:  # see `with_missing`
            same |= self.values("status", rows) == "missing"
            same |= other.values("status", other_rows) == "missing"
        return same

    def _same_reference_statistics(self, rows: Rows, other: Run, other_rows: Rows) -> Any:
        same = np.ones(len(rows), bool)
        for name in (s.name for s in self.evaluator.statistics if s.of_reference):
            if name in self.data and name in other.data:
                both = self.values(name, rows), other.values(name, other_rows)
                close = np.isclose(*both, rtol=_CHUNK_ROUNDING, atol=0, equal_nan=True)
                same &= close.all(axis=tuple(range(1, close.ndim)))
        return same


def _concatenate(batches: Sequence[Run]) -> xr.Dataset:
    settings = ["evaluator", "units", "how", *batches[0].options.names()]
    first = batches[0].data.attrs
    for batch in batches:
        if differ := [name for name in settings if batch.data.attrs.get(name) != first.get(name)]:
            raise InputError(
                f"The results differ in {some(differ)}, so they are not one set. "
                "Score every batch with the same options."
            )
    parts = [with_rows(batch.data) for batch in batches]
    try:
        return xr.concat(
            parts, "sample", data_vars="all", coords="different", compat="equals", join="exact"
        )
    except ValueError as error:
        raise InputError(f"The results do not fit together: {error}. Label them alike.") from None
