"""`Scorer`, which scores a training loop's batches as they come."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self, cast, get_args

import numpy as np
import xarray as xr

from ..core.errors import InputError, InputTypeError, some
from ..core.metrics import Averaging, Scalar
from ..core.options import choice, repeated
from ..core.pairing import Pairing, spelled_as
from ..core.protocol import EvaluationProtocol
from ..registry import KNOWN
from ..runs.digests import set_digest, side_digests
from ..runs.evaluator import PINNED
from ..runs.protocols import protocol_attrs
from ..runs.results import Outcome
from ..runs.run import Run, as_run, with_rows
from ..runs.samples import SampleRun
from ..sphere.panoramas.declaration import Panoramas
from .batches import Plan, as_batch, form_of, labelled, sample_names, spot_checks
from .planes import terms_for

_MOST_OUTCOMES, _MOST_PARTS = 1024, 32
"""How many are kept as Python objects, before they are joined into columns."""

Digests = dict[Any, dict[str, str]]
"""The digest of each sample's reference, for each dtype that holds its values."""


class Scorer:
    """Score batches as they come, and give the figures of all of them.

    The figures are those of `summarize`, for all samples at once. It keeps a few numbers for each
    sample, and no pixels. It pickles.

    Parameters
    ----------
    protocol
        An evaluator's name, such as ``"range"``, a protocol or a signature. If that pins its
        samples, batches are parts of the split, and one that never came is missing.
    units, prediction_units, lat_range
        As in `erp`, for bare arrays. The prediction has the reference's units, unless it is in
        ``"relative"`` or ``"disparity"``.
    how
        As in `summarize`.
    **options
        Those of the evaluator's function, such as `range_metrics`. Beside a protocol, only its
        own ``metrics``.

    Examples
    --------
    >>> truth = np.full((2, 1, 4, 8), 2.0)
    >>> scorer = ps.Scorer("range", max_range=10, units="m")
    >>> scorer.update(truth + 0.2, truth, valid=truth > 0, samples=["a", "b"])
    >>> scorer.update(truth + 0.5, truth, valid=truth > 0, samples=["c", "d"])
    >>> round(scorer.compute()["abs_rel"], 9)
    0.175
    >>> scorer.reset()
    """

    def __init__(
        self,
        protocol: EvaluationProtocol | str,
        *,
        units: str | None = None,
        prediction_units: str | None = None,
        lat_range: tuple[float, float] | None = None,
        how: Averaging | None = None,
        **options: Any,
    ) -> None:
        self._terms = terms = terms_for(None, protocol, options)
        if not terms.evaluator.per_sample:
            raise InputError(
                f"The {terms.evaluator.name} evaluator scores a whole fit, and no batches. Score "
                "each checkpoint with ps.evaluate, and draw them with ps.plot.progress."
            )
        if name := terms.options.joined_by:
            raise InputError(
                f"These options score each {name} as a whole, which a batch may not hold. Score "
                f"each {name}, or all, with ps.evaluate, or leave align_by out."
            )
        if terms.hashes:
            raise InputError(
                "The signature pins samples or a reference, which no single batch shows. Pass "
                "ps.EvaluationProtocol.from_signature(signature, samples=..., reference=...)."
            )
        units = units or (terms.pins.reference_grid or {}).get("units")
        band = {} if lat_range is None else {"lat_range": lat_range}
        self._declared = {"units": prediction_units or units, **band}, {"units": units, **band}
        self._how = choice("how", how, get_args(Averaging)) if how else terms.how
        self._split = frozenset(terms.pins.samples or ())
        self._plans: dict[Any, Plan | None] = {}
        self.reset()

    def reset(self) -> None:
        """Forget all samples, as before each epoch."""
        self._parts: list[Run] = []
        self._outcomes: list[Outcome] = []
        self._labels: list[Any] = []
        self._plan: Plan | None = None
        self._digests: Digests = defaultdict(dict)
        self._spots: dict[str, int] = {}
        self._count, self._named = 0, False
        self._reported: Run | None = None
        self._whole: Run | None = None

    def update(
        self,
        prediction: Any,
        reference: Any,
        *,
        samples: Sequence[Any] | None = None,
        valid: Any = None,
        support: Any = None,
        prediction_valid: Any = None,
        confidence: Any = None,
    ) -> None:
        """Score one batch. A faulty prediction, such as a NaN, fails its sample alone.

        Parameters
        ----------
        prediction, reference
            Arrays or tensors on any device: (H, W), (B, H, W) or (B, 1, H, W), or with channels
            first or last. Or labelled datasets, as from `erp` or `poses`.
        samples
            The names of the batch's samples. One that comes twice, from a padded sampler, counts
            once. Without names, samples are numbered.
        valid, support
            The reference's masks, as in `erp`.
        prediction_valid, confidence
            The prediction's.
        """
        inputs = self._terms.evaluator.inputs
        of_prediction = {"valid": prediction_valid, "confidence": confidence}
        if hasattr(reference, "dims") and hasattr(prediction, "dims"):
            if any(one is not None for one in (samples, valid, support, *of_prediction.values())):
                raise InputError("Datasets hold their own labels and masks. Give none beside them.")
            both = inputs.regroup()([prediction, reference], self._terms.options)
            return self._score_datasets(*both)
        if not isinstance(inputs, Panoramas) or hasattr(reference, "dims"):
            raise InputTypeError(
                f"The prediction is a {type(prediction).__name__}, and the reference a "
                f"{type(reference).__name__}. Label both, as for ps.evaluate, or give both "
                "panoramas as arrays."
            )
        predicted = as_batch(inputs, "prediction", prediction, **of_prediction)
        truth = as_batch(inputs, "reference", reference, valid=valid, support=support)
        count, form = len(truth["value"]), form_of(predicted, truth)
        if len(predicted["value"]) != count:
            raise InputError(
                f"The batch has {len(predicted['value'])} predictions and {count} references. "
                "Give one for each, along the first axis."
            )
        labels = self._checked_labels(samples, count)
        spots = {} if samples is None else _agreeing(self._spots, spot_checks(truth, labels))
        plan = self._plans.get(form)
        if plan and not self._terms.pins.reference_digest:
            outcomes = plan.score(predicted, truth, labels)
            if plan is not self._plan or len(self._outcomes) >= _MOST_OUTCOMES:
                self._tabulate()
            self._outcomes += outcomes
            self._labels += labels
            self._plan = plan
        elif count:
            names = range(count) if repeated(labels) else labels
            sides = [
                self._as_pinned(labelled(arrays, names, **declared))
                for arrays, declared in zip((predicted, truth), self._declared, strict=True)
            ]
            self._keep(self._score(*sides), sides[1], labels if samples is not None else None)
            if form not in self._plans:
                self._plans[form] = Plan.of(self._terms.evaluator, self._terms.options, sides)
        self._spots |= spots
        self._count, self._named, self._whole = self._count + count, samples is not None, None
        return None

    def merge(self, other: Self) -> Self:
        """Add the samples of another scorer with the same settings, and return this one."""
        if not isinstance(other, Scorer) or other._settings != self._settings:
            raise InputError(
                "Only scorers of one protocol, or of the same options and units, can be merged. "
                "Make both alike."
            )
        if other._count and other is not self:
            self._require_alike(other._named)
            self._spots |= _agreeing(self._spots, other._spots.items())
            self._tabulate()
            other._tabulate()
            self._parts += other._parts
            _add_digests(self._digests, other._digests)
            self._count, self._named, self._whole = self._count + other._count, other._named, None
        return self

    def compute(self) -> dict[str, float]:
        """Return each metric of all samples so far, as a plain float.

        If a sample failed or is missing, an error without a bound is infinite, so that no monitor
        keeps that checkpoint. Where ``torch.distributed`` is initialised, every rank must call it,
        and gets the figures of all ranks.
        """
        self._whole = run = self._gather()
        self._reported = self._parts[0] if self._parts else None
        scalars = run.evaluator.most_telling_first(run.summary.scalars)
        return {scalar.name: _monitored(run, scalar) for scalar in scalars}

    def result(self) -> xr.Dataset:
        """Return the labelled result, with a row for each sample, as for `Archive.add`.

        It is of all ranks. After `compute`, one rank can ask for it alone.
        """
        return (self._whole or self._gather()).to_dataset().copy(deep=True)

    def __repr__(self) -> str:
        return f"<Scorer of {self._terms.evaluator.name}, {self._count:,} samples so far>"

    def __getstate__(self) -> dict[str, Any]:
        self._tabulate()
        return vars(self) | {"_plans": {}, "_plan": None, "_whole": None}

    @property
    def _settings(self) -> tuple[Any, ...]:
        terms = self._terms
        return terms.evaluator, terms.options.to_dict(), terms.protocol, self._how, self._declared

    def _checked_labels(self, samples: Any, count: int) -> list[Any]:
        """Return a batch's names, or its numbers if it has none."""
        self._require_alike(samples is not None)
        if samples is None:
            return list(range(self._count, self._count + count))
        labels = sample_names(samples, count)
        if self._split and not self._split.issuperset(map(str, labels)):
            labels = spelled_as(labels, self._split)
            if unknown := [label for label in labels if str(label) not in self._split]:
                raise InputError(
                    f"The protocol's split has no sample {some(unknown)}. Name each as it does: "
                    f"{some(sorted(self._split))}."
                )
        return labels

    def _require_alike(self, named: bool) -> None:
        if self._split and not named:
            raise InputError("The protocol pins its samples. Name each batch's, with samples=.")
        if self._count and named != self._named:
            raise InputError("Some samples have names, and some have none. Give samples= always.")

    def _score_datasets(self, prediction: Any, reference: Any) -> None:
        run = self._score(prediction, self._as_pinned(reference))
        named, count = "sample" in run.data.coords, run.data.sizes["sample"]
        labels = self._checked_labels(run.data["sample"].values if named else None, count)
        self._keep(run, reference, labels if named else None)
        self._count, self._named, self._whole = self._count + count, named, None

    def _as_pinned(self, side: Any) -> Any:
        """Mark a reference whose content is pinned, so that it is hashed and not doubted."""
        return side.assign_attrs({PINNED: True}) if self._terms.pins.reference_digest else side

    def _score(self, prediction: Any, reference: Any) -> Run:
        terms = self._terms
        terms.pins.require_reading(reference)
        options = terms.options.keywords()
        result = terms.evaluator.score(prediction, reference, on_error="record", **options)
        run = as_run(result, KNOWN).load()
        run.require_one_model()
        return run.with_data(with_rows(run.data))

    def _keep(self, run: Run, reference: Any, labels: list[Any] | None) -> None:
        """Add a labelled batch, and hash its reference if the protocol pins the content."""
        if self._terms.pins.reference_digest and labels:
            _add_digests(self._digests, self._hash(reference, labels))
        self._tabulate()
        rows = run.data.drop_vars("sample", errors="ignore")
        self._parts.append(run.with_data(rows.assign_coords(sample=labels) if labels else rows))
        if len(self._parts) > _MOST_PARTS:
            self._join()

    def _hash(self, reference: Any, labels: list[Any]) -> Digests:
        """Hash a batch in each dtype that it may have been frozen in. Its pixels will be gone."""
        evaluator, names = self._terms.evaluator, list(map(str, labels))
        found = [side_digests(evaluator, reference, "reference")]
        if others := evaluator.inputs.equivalent_digests:
            found += others()(evaluator.inputs, reference)
        return {one.name: dict(zip(names, np.ravel(one).tolist(), strict=True)) for one in found}

    def _tabulate(self) -> None:
        """Turn the outcomes into a part, with a column for each statistic."""
        if not (self._outcomes and self._plan):
            return
        coords: Any = {"sample": xr.Variable("sample", self._labels)} if self._named else {}
        rows = Pairing({"sample": len(self._outcomes)}, coords, {})
        result = self._plan.schema.from_outcomes(np.array(self._outcomes, object), rows)
        self._parts.append(as_run(result, KNOWN))
        self._outcomes, self._labels = [], []

    def _join(self) -> None:
        self._tabulate()
        if self._reported and self._named:
            for part in self._parts:
                _refuse_new_epoch(self._reported, part)
        self._parts = [SampleRun.join(cast(Any, self._parts), "first")] if self._parts else []

    def _gather(self) -> Run:
        """Join the samples of all ranks, as one run under the protocol."""
        self._join()
        own = [part.data for part in self._parts], dict(self._digests), self._spots
        rows_of_ranks, digests_of_ranks, spots = zip(*_all_ranks(own), strict=True)
        _agreeing({}, (item for of_rank in spots for item in of_rank.items()))
        parts = [as_run(data, KNOWN) for rows in rows_of_ranks for data in rows]
        if not parts:
            raise InputError("The scorer has no sample yet. Call update first.")
        run: Run = SampleRun.join(cast(Any, parts), "first")
        data, terms = run.data, self._terms
        if "sample" not in data.coords:
            data = data.assign_coords(sample=np.arange(data.sizes["sample"]))
        elif len(rows_of_ranks) > 1 or self._split:  # so that no figure depends on who scored what
            data = data.isel(sample=np.argsort(run.labels))
        run = run.with_data(data.assign_attrs(protocol_attrs(terms.protocol or run.protocol)))
        if absent := sorted(self._split.difference(run.labels)):
            run = cast(SampleRun, run).with_missing(absent)
        elif terms.pins.reference_digest:
            digests: Digests = defaultdict(dict)
            for of_rank in digests_of_ranks:
                _add_digests(digests, of_rank)
            run = _with_pinned_digests(run, digests, terms.pins.reference_digest)
        return run.averaged(self._how)


def _all_ranks(own: Any) -> list[Any]:
    """Exchange a value with every rank of a torch program. Without one, torch is not imported."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return [own]
    gathered = [None] * distributed.get_world_size()
    distributed.all_gather_object(gathered, own)
    return gathered


def _monitored(run: Run, scalar: Scalar) -> float:
    """Return a figure, or the worst there is if leaving something out may have improved it."""
    metric, rows = scalar.metric, run.data
    if metric.better and metric.skips_missing:
        unscored = (rows["coverage"] == 0) & (rows.get("supported_area", xr.DataArray(0)) > 0)
        unscored = unscored.all([dim for dim in unscored.dims if dim != "sample"])
        if not (run.summary.complete and run.cover(scalar, [run])[0]) or unscored.any():
            return math.inf if metric.better == "lower" else -math.inf
    return float(scalar.of(run.summary.data))


def _refuse_new_epoch(reported: Run, part: Run) -> None:
    """Refuse samples that were reported and now score otherwise. They would count as padding."""
    rows = reported.data.indexes["sample"].get_indexer(part.data.indexes["sample"])
    again = np.flatnonzero(rows >= 0)
    for name in (metric.name for metric in part.metrics if not metric.of_set):
        both = reported.values(name, rows[again]), part.values(name, again)
        if not np.allclose(*both, rtol=1e-3, equal_nan=True):
            raise InputError(
                f"The samples {some(np.array(part.labels)[again].tolist())} came again after "
                "compute(), with other figures. Call reset() before each epoch."
            )


def _agreeing(known: dict[str, int], spots: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Return spot checks by name. Refuse a name with two references, of which one would be lost."""
    found: dict[str, int] = {}
    for name, spot in spots:
        if spot != found.setdefault(name, known.get(name, spot)):
            raise InputError(
                f"The sample {name!r} repeats with another reference, so it is no padding. Give "
                "each sample its own name, or call reset() before each epoch."
            )
    return found


def _add_digests(digests: Digests, more: Digests) -> None:
    for form, by_label in more.items():
        digests[form].update(by_label)


def _with_pinned_digests(run: Run, found: Digests, pinned: str) -> Run:
    """Add the digests of the reference that is pinned, or refuse the one that came."""
    for by_label in found.values():
        values = np.array([by_label.get(label, "") for label in run.labels], object)
        digests = xr.DataArray(values, {"sample": run.data["sample"].values}, "sample")
        if set_digest(digests) == pinned:
            return run.with_data(run.data.assign(reference_digest=digests.variable))
    raise InputError(
        "The protocol pins the content of its reference, and the batches had other values, masks "
        "or units. Give them exactly as they were frozen. If your loader rounds or resizes them, "
        "freeze with samples= in place of reference=."
    )
