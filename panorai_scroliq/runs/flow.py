"""The one way from inputs to finished runs: score lazily, compute once, and perhaps keep.

``score``, ``scroll score``, ``scroll check`` and ``scroll support`` all take it, with or without
an archive and a protocol. ``ps.evaluate`` takes its first step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from ..core.canonical import FrozenMapping, freeze, thaw
from ..core.errors import InputError
from ..core.protocol import EvaluationProtocol
from ..engine.batches import compute_together
from ..io.ambiguity import as_declared
from .archive.writing import Destination, write_runs
from .digests import side_digests, with_digests
from .evaluator import PINNED
from .pins import PINS, OtherContentError, Pins
from .protocols import protocol_attrs
from .results import OnError
from .run import Run, row_labels, run_class
from .sources import Reference, Source, with_spelling
from .summary import require_groups
from .terms import Terms

_READER_SETTINGS = (*PINS, "resize", "resize_reference")
Scorer = Callable[..., xr.Dataset]
"""``function(*sides, on_error=, **options)``, as `Evaluator.score` is."""


def open_inputs(
    all_terms: Sequence[Terms], sources: Sequence[Source], samples: str | None
) -> Iterator[tuple[list[Terms], list[xr.Dataset]]]:
    """Open the sides of a command once for each group of terms that read them alike."""
    groups = defaultdict(list)
    for terms in all_terms:
        settings = (
            terms.protocol.parameters if terms.protocol else freeze(terms.options.to_dict(), "")
        )
        reader_settings = FrozenMapping((name, settings.get(name)) for name in _READER_SETTINGS)
        own = [source.under(terms.options) for source in sources]
        groups[reader_settings, repr(own)].append(terms)
    for (reader_settings, _), group in groups.items():
        own = [source.under(group[0].options) for source in sources]
        with as_declared(own[0].rules == 1):
            sides = _open_sides(own, samples, thaw(reader_settings))
        yield group, sides


def _open_sides(
    sources: Sequence[Source], samples: str | None, settings: Mapping[str, Any]
) -> list[xr.Dataset]:
    """Open the reference as the flags or else the terms say, and then the prediction against it."""
    prediction, source = sources
    samples, reading, split = (
        samples or settings["samples"],
        settings["reference_reading"] or {},
        settings["split"],
    )
    if split and (reading.get("dataset") or source.reading.get("dataset")):
        if source.selection.get("split", split).lower() != split.lower():
            raise InputError(f"The protocol is for the split {split!r}. Leave --split out.")
        source = (
            source if samples else replace(source, selection={**source.selection, "split": split})
        )
    try:
        expected = source.as_reference(samples, reading, prediction)
    except InputError as refusal:
        if not (settings["reference_digest"] and reading.get("pattern")):
            raise
        try:  # pinned content may have been renamed, so that its files need no pattern
            expected = source.as_reference(samples, {**reading, "pattern": None}, prediction)
        except InputError:
            raise refusal from None
    expected = with_spelling(expected, settings["samples"])
    is_subset = bool(samples or source.selection.get("split")) or "errata" in expected.coords
    reference = Reference(source, expected, is_subset, settings)
    return [prediction.as_prediction(reference), expected]


def hash_inputs(terms: Terms, sides: Sequence[Any], on_error: OnError) -> list[xr.DataArray]:
    """Return the lazy digests of each side's samples. Specs and predictions bring their own."""
    evaluator = terms.evaluator
    if not evaluator.per_sample:
        return []
    if relabel := evaluator.inputs.relabel:
        sides = [relabel()(sides[0], sides[1], terms.options), sides[1]]
    (prediction, *others), tolerate = sides, on_error == "record"
    reference = others[0] if others else None
    return [
        side_digests(evaluator, prediction, "prediction", tolerate=tolerate, reference=reference),
        *(side_digests(evaluator, data, "reference") for data in others),
    ]


def score_lazily(
    terms: Terms,
    sides: Sequence[Any],
    digests: Sequence[xr.DataArray],
    on_error: OnError,
    function: Scorer | None = None,
) -> Run:
    """Score under some terms. Lazy inputs are not read, so their content is still unchecked."""
    evaluator, pins = terms.evaluator, terms.pins
    if pins.samples is not None and isinstance(sides[-1], xr.Dataset | xr.DataArray):
        pins.require_labels(row_labels(sides[-1]), "reference")
    pins.require_reading(sides[-1])
    if pins.reference_digest and evaluator.inputs.trial and hasattr(sides[-1], "assign_attrs"):
        sides = [*sides[:-1], sides[-1].assign_attrs({PINNED: True})]
    result = (function or evaluator.score)(*sides, on_error=on_error, **terms.options.keywords())
    run = run_class(evaluator).of(result, evaluator)
    attrs: dict[str, Any] = protocol_attrs(terms.protocol or _ad_hoc_protocol(run, sides[-1]))
    if terms.how:
        attrs["how"] = terms.how
    for side, data in zip(evaluator.inputs.sides, sides, strict=True):
        if "reading" in getattr(data, "attrs", ()):  # so that a report can read the files again
            attrs[f"{side}_reading"] = data.attrs["reading"]
    data = with_digests(run.data, digests) if digests else run.data
    return run.with_data(data.assign_attrs(attrs))


def _ad_hoc_protocol(run: Run, reference: Any) -> EvaluationProtocol:
    """Spell out the options that a run was scored with, and how its reference was read."""
    reading = getattr(reference, "attrs", {}).get("reading")
    pins = Pins.of(run.evaluator, reference_reading=reading)
    return replace(run.protocol, parameters={**run.protocol.parameters, **pins.to_dict()})


def score_and_keep(
    all_terms: Sequence[Terms],
    sides: Sequence[Any],
    destination: Destination | None,
    *,
    unkept: Sequence[Terms] = (),
    how: str | None = None,
    by: Sequence[str] = (),
    function: Scorer | None = None,
) -> list[Run]:
    """Score under several terms from one read of the inputs, and keep the runs in any destination.

    A kept run is returned as the archive holds it, so that what is printed is what is kept. The
    runs of ``unkept`` come last. ``by`` is checked now, so that no breakdown is refused at the end.
    """

    def attempt(digests: Sequence[xr.DataArray]) -> list[Run]:
        runs = [
            score_lazily(t, sides, digests, "record", function).averaged(how) for t in all_terms
        ]
        others = [score_lazily(terms, sides, (), "record", function) for terms in unkept]
        for run in runs:
            if run.evaluator.per_sample:
                require_groups(run.data, by)
        if destination:
            return write_runs(destination, runs, others)
        finished = _compute([*runs, *others])
        for terms, run in zip(all_terms, finished, strict=False):
            terms.pins.require_of(run)
        return finished

    # Hashing takes longer than scoring, so it is left out where nothing would use the digests.
    pinned = [terms.pins for terms in all_terms if terms.pins.reference_digest]
    digests = hash_inputs(all_terms[0], sides, "record") if destination or pinned else []
    try:
        return attempt(digests)
    except OtherContentError as refusal:  # equal content may be pinned under another dtype's digest
        return attempt([*digests[:-1], pinned[0].equivalent_digests(sides[-1], refusal)])


def _compute(runs: Sequence[Run]) -> list[Run]:
    """Compute runs of samples together. Targets may be too many to hold, and stay lazy."""
    if not runs[0].evaluator.per_sample:
        return list(runs)
    if "sample" not in runs[0].data.dims:
        return [run.load() for run in runs]
    computed = compute_together([run.data for run in runs])
    return [run.with_data(data) for run, data in zip(runs, computed, strict=True)]
