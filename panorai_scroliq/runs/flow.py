"""The one way from inputs to finished runs: score lazily, compute once, and perhaps keep.

``score``, ``scroll score``, ``scroll check`` and ``scroll support`` all take it, with or without
an archive and a protocol. ``ps.evaluate`` takes its first step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import xarray as xr

from ..core.canonical import FrozenMapping, freeze, thaw
from ..core.errors import InputError
from ..core.pairing import naming_model
from ..core.protocol import EvaluationProtocol
from ..engine.batches import compute_together
from ..io.ambiguity import as_declared
from ..io.paths.files import noting_source
from .archive.writing import Destination, write_runs
from .digests import side_digests, with_digests
from .evaluator import PINNED, Evaluator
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


@dataclass(frozen=True)
class Entry:
    """One model's sides, the terms to score them under, and any place to keep the runs."""

    terms: Sequence[Terms]
    sides: Sequence[Any]
    destination: Destination | None = None
    unkept: Sequence[Terms] = ()
    """Further terms, whose runs are only shown."""


def open_inputs(
    all_terms: Sequence[Terms], predictions: Sequence[Source], source: Source, samples: str | None
) -> Iterator[tuple[list[Terms], list[list[xr.Dataset]]]]:
    """Open each prediction and the reference, once for each group of terms that read them alike."""
    groups = defaultdict(list)
    for terms in all_terms:
        settings = (
            terms.protocol.parameters if terms.protocol else freeze(terms.options.to_dict(), "")
        )
        reader_settings = FrozenMapping((name, settings.get(name)) for name in _READER_SETTINGS)
        own = [side.under(terms.options) for side in (source, *predictions)]
        groups[reader_settings, repr(own)].append((terms, own))
    for (reader_settings, _), group in groups.items():
        (truth, *models), reference, pairs = group[0][1], None, []
        with as_declared(truth.rules == 1):
            for model in models:
                # Only under the terms of 0.1.0 can a reference's samples depend on the prediction.
                if reference is None or truth.rules == 1:
                    reference = _open_reference(truth, model, samples, thaw(reader_settings))
                with noting_source(model.path) if len(models) > 1 else nullcontext():
                    pairs.append([model.as_prediction(reference), reference.dataset])
        yield [terms.checked(pairs[0][-1]) for terms, _ in group], pairs


def _open_reference(
    source: Source, prediction: Source, samples: str | None, settings: Mapping[str, Any]
) -> Reference:
    """Open the reference as the flags say, or else as the terms do."""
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
    return Reference(source, expected, is_subset, settings)


def hash_inputs(terms: Terms, sides: Sequence[Any], on_error: OnError) -> list[xr.DataArray]:
    """Return the lazy digests of each side's samples. Specs and predictions bring their own."""
    if not terms.evaluator.per_sample:
        return []
    references = (side_digests(terms.evaluator, data, "reference") for data in sides[1:])
    return [_hash_prediction(terms, sides, on_error), *references]


def _hash_prediction(terms: Terms, sides: Sequence[Any], on_error: OnError) -> xr.DataArray:
    evaluator, (prediction, reference, *_) = terms.evaluator, (*sides, None)
    if relabel := evaluator.inputs.relabel:
        prediction = relabel()(prediction, reference, terms.options)
    tolerate = on_error == "record"
    return side_digests(evaluator, prediction, "prediction", tolerate=tolerate, reference=reference)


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
    protocol = terms.protocol or run.protocol
    attrs: dict[str, Any] = protocol_attrs(_with_reading(protocol, evaluator, sides[-1]))
    if terms.how:
        attrs["how"] = terms.how
    for side, data in zip(evaluator.inputs.sides, sides, strict=True):
        if "reading" in getattr(data, "attrs", ()):  # so that a report can read the files again
            attrs[f"{side}_reading"] = data.attrs["reading"]
    data = with_digests(run.data, digests) if digests else run.data
    return run.with_data(data.assign_attrs(attrs))


def _with_reading(
    protocol: EvaluationProtocol, evaluator: Evaluator, reference: Any
) -> EvaluationProtocol:
    """Add how the reference was read to a protocol that only spells out a run's options."""
    if protocol.is_named:
        return protocol
    reading = getattr(reference, "attrs", {}).get("reading")
    pins = Pins.of(evaluator, reference_reading=reading)
    return replace(protocol, parameters={**pins.to_dict(), **protocol.parameters})


def score_and_keep(
    entries: Sequence[Entry],
    *,
    how: str | None = None,
    by: Sequence[str] = (),
    function: Scorer | None = None,
) -> list[list[Run]]:
    """Score all entries from one read of the inputs, and return the runs of each.

    A kept run is returned as the archive holds it, so that what is printed is what is kept. An
    entry's ``unkept`` come last. ``by`` is checked now, so that no breakdown is refused at the end.
    """

    def attempt(all_digests: Sequence[Sequence[xr.DataArray]]) -> list[list[Run]]:
        runs: list[tuple[Run, Destination | None]] = []
        for entry, digests in zip(entries, all_digests, strict=True):
            score = partial(score_lazily, sides=entry.sides, on_error="record", function=function)
            with naming_model(entry.sides[0]):
                runs += [
                    (score(terms, digests=digests).averaged(how), entry.destination)
                    for terms in entry.terms
                ]
                runs += [(score(terms, digests=()), None) for terms in entry.unkept]
        for run, _ in runs:
            if run.evaluator.per_sample:
                require_groups(run.data, by)
        finished = iter(write_runs(runs) if keeps else _compute([run for run, _ in runs]))
        by_entry = [[next(finished) for _ in (*entry.terms, *entry.unkept)] for entry in entries]
        if not keeps:  # an archive checks the pins before it writes
            for entry, own in zip(entries, by_entry, strict=True):
                for terms, run in zip(entry.terms, own, strict=False):
                    terms.pins.require_of(run)
        return by_entry

    entries = [replace(e, terms=[t.checked(e.sides[-1]) for t in e.terms]) for e in entries]
    # Hashing takes longer than scoring, so it is left out where nothing would use the digests.
    keeps = any(entry.destination for entry in entries)
    pinned = [t.pins for entry in entries for t in entry.terms if t.pins.reference_digest]
    digests = _hash_entries(entries) if keeps or pinned else [[] for _ in entries]
    try:
        return attempt(digests)
    except OtherContentError as refusal:  # equal content may be pinned under another dtype's digest
        equivalent = pinned[0].equivalent_digests(entries[0].sides[-1], refusal)
        return attempt([[*own[:-1], equivalent] for own in digests])


def _hash_entries(entries: Sequence[Entry]) -> list[list[xr.DataArray]]:
    """Do as `hash_inputs` for each entry, and hash the reference that they share once."""
    found: list[list[xr.DataArray]] = []
    for entry in entries:
        with naming_model(entry.sides[0]):
            if found and entry.sides[-1] is entries[0].sides[-1]:
                found.append(
                    [_hash_prediction(entry.terms[0], entry.sides, "record"), found[0][-1]]
                )
            else:
                found.append(hash_inputs(entry.terms[0], entry.sides, "record"))
    return found


def _compute(runs: Sequence[Run]) -> list[Run]:
    """Compute runs of samples together. Targets may be too many to hold, and stay lazy."""
    if not runs[0].evaluator.per_sample:
        return list(runs)
    if "sample" not in runs[0].data.dims:
        return [run.load() for run in runs]
    computed = compute_together([run.data for run in runs])
    return [run.with_data(data).restore() for run, data in zip(runs, computed, strict=True)]
