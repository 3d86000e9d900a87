"""What a protocol may pin of its reference, and the checks that a reference then gets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import xarray as xr

from ..core.errors import InputError, InputTypeError, some
from ..core.options import Options, distinct_names, hex_digest, integer, number, sequence, text
from ..io.paths.readings import OTHER_FILES
from .citing.syntax import HASH_DIGITS, samples_hash
from .digests import set_digest
from .evaluator import Evaluator
from .run import Run, row_labels, run_class

SPLIT_PINS = ("split", "samples", "reference_digest", "reference_grid")
PINS = (*SPLIT_PINS, "reference_reading")


class OtherContentError(InputError):
    """A reference has another digest than its protocol pins."""


@dataclass(frozen=True)
class Pins:
    """The optional parameters of a protocol that say which reference it is for."""

    evaluator: Evaluator
    split: str | None = None
    samples: Collection[str] | None = None
    reference_digest: str | None = None
    reference_reading: Mapping[str, Any] | None = None
    reference_grid: Mapping[str, Any] | None = None
    """The shape, edges and units of its panoramas, which the digest holds too, but unreadably."""

    @classmethod
    def of(cls, evaluator: Evaluator, **given: Any) -> Self:
        """Check the pins that are not None, so that equal choices give equal JSON."""
        checks: dict[str, Any] = {
            "split": text,
            "samples": _sorted_labels,
            "reference_digest": hex_digest,
            "reference_reading": partial(_reading, evaluator),
            "reference_grid": _grid,
        }
        pins = {name: checks[name](name, v) for name, v in given.items() if v is not None}
        idle = pins.keys() & {"samples", "reference_reading"}
        if idle and not evaluator.per_sample:
            raise InputError(
                f"{some(sorted(idle))} does not apply to the {evaluator.name} evaluator, since a "
                "spec is frozen as a whole. Pin the spec as the reference."
            )
        return cls(evaluator, **pins)

    def to_dict(self) -> dict[str, Any]:
        """Write out what is pinned."""
        return {name: getattr(self, name) for name in PINS if getattr(self, name) is not None}

    def with_reference(self, reference: Any, options: Options) -> Self:
        """Read a reference and pin it. It must agree with what is pinned already."""
        self.evaluator.inputs.arguments(None, reference)
        (reference,) = self.evaluator.inputs.regroup()([reference], options)
        reading = self._reading_of(reference)
        if reading is not None:
            self._require_reading(reading)
        found = run_class(self.evaluator).pins_of(self.evaluator, reference, options)
        if "samples" in found:
            self.require_labels(found["samples"], "reference")
            found["samples"] = _sorted_labels("The reference's samples", found["samples"])
        return replace(self, **found, reference_reading=reading or self.reference_reading)

    def matching(
        self, hashes: Mapping[str, str], options: Options, reference: Any, samples: Any
    ) -> Self:
        """Pin the samples and the reference, which must have the short hashes of a signature."""

        def refusal(part: str, cause: str) -> OtherContentError:
            flags = "samples= or reference= (--samples)" if part == "samples" else "reference="
            return OtherContentError(
                f"The signature's part '{part}:{hashes[part]:.80}' stands for the {part} that it "
                f"was scored on, and {cause}. Give the same again, as {flags}. To score others "
                "in the same way, delete that part."
            )

        @cache
        def read() -> dict[str, Any]:
            return run_class(self.evaluator).pins_of(self.evaluator, reference, options)

        pins = self
        if reference is not None:
            (reference,) = self.evaluator.inputs.regroup()([reference], options)
        if "samples" in hashes:
            if samples is None and reference is None:
                raise refusal("samples", "none were given")
            if samples is None:  # a volume has no labels of its own
                samples = row_labels(reference) if hasattr(reference, "dims") else read()["samples"]
            labels = _sorted_labels("samples", samples)
            if (found := samples_hash(labels)) != hashes["samples"].lower():
                raise refusal("samples", f"these are {found}")
            pins = replace(pins, samples=labels)
        if short := hashes.get("reference", "").lower():
            if reference is None:
                raise refusal("reference", "none was given")
            if (digest := read()["reference_digest"])[:HASH_DIGITS] != short:
                other = refusal("reference", f"this one is {digest[:HASH_DIGITS]}")
                equal = replace(pins, reference_digest=short).equivalent_digests(reference, other)
                digest = set_digest(equal)
            pins = replace(
                pins, reference_digest=digest, reference_grid=read().get("reference_grid")
            )
        return pins

    def require_labels(self, labels: Sequence[str], side: str) -> None:
        """Refuse another split than is pinned."""
        if self.samples is None or sorted(labels) == list(self.samples):
            return
        lacking, further = set(self.samples) - set(labels), set(labels) - set(self.samples)
        causes = [
            f"{verb} {len(found):,} ({some(sorted(found))})"
            for verb, found in (("lacks", lacking), ("has a further", further))
            if found
        ]
        raise InputError(
            f"The protocol pins {len(self.samples):,} samples, and the {side} is another split: it "
            f"{' and '.join(causes) or 'repeats some'}. Select exactly the protocol's samples, or "
            "freeze a new version of it. To score the split in batches, use ps.Scorer."
        )

    def require_reading(self, reference: Any) -> None:
        """Refuse another way of reading, unless the content is pinned, which then decides."""
        if self.reference_digest is None:
            self._require_reading(self._reading_of(reference))

    def require_digest(self, found: str | None) -> None:
        """Refuse other content than is pinned."""
        if self.reference_digest and found is None:
            raise InputError(
                "The protocol pins the content of its reference, and the result has no digest of "
                "all of it. Score every sample of the split, and pass the result whole."
            )
        if self.reference_digest not in (None, found):
            raise OtherContentError(
                f"The protocol pins a reference with the digest {self.reference_digest}, and this "
                f"one has {found}: its content differs. Use the reference that was frozen, or "
                "freeze a new version of the protocol."
            )

    def require_of(self, run: Run) -> None:
        """Refuse a run on another reference, or on a part of it, which has the same attrs."""
        if self.samples is not None:
            self.require_labels(run.labels, "result")
        if self.reference_digest is not None:
            self.require_digest(run.digests[1])

    def equivalent_digests(self, reference: Any, refusal: OtherContentError) -> xr.DataArray:
        """Find the pinned digests among the others that a reference's content can have.

        Float32 values, for one, are hashed otherwise than the same values in float64.
        """
        inputs = self.evaluator.inputs
        others = inputs.equivalent_digests()(inputs, reference) if inputs.equivalent_digests else ()
        for digests in others:
            if self.reference_digest in (digest := set_digest(digests), digest[:HASH_DIGITS]):
                return digests
        if (reading := self._reading_of(reference)) is not None:
            self._require_reading(reading)  # the likeliest cause, and the easiest to mend
        raise refusal

    def _reading_of(self, reference: Any) -> dict[str, Any] | None:
        stated = getattr(reference, "attrs", {}).get("reading")
        return None if stated is None else _reading(self.evaluator, "The attr reading", stated)

    def _require_reading(self, found: Mapping[str, Any] | None) -> None:
        pinned = self.reference_reading or {}
        declared = {name: value for name, value in pinned.items() if value is not None}
        if found is None:
            cause = "does not say how it was read" if declared else ""
        else:
            # Fields such as mask are written only where they are set, so an absent one is off.
            always = self.evaluator.inputs.reading.written_names()
            paths = [name for name, value in found.items() if value == OTHER_FILES]
            pinned = {**pinned, **{name: OTHER_FILES for name in paths if pinned.get(name)}}
            optional = [name for name in found if name not in always] if pinned else []
            differing = [
                n for n in dict.fromkeys([*pinned, *optional]) if pinned.get(n) != found.get(n)
            ]
            others = ", ".join(f"{name}={found.get(name)!r}" for name in differing)
            cause = others and f"was read with {others}"
        if cause:
            raise InputError(
                f"The protocol reads the reference with {declared}, and this one {cause}. "
                "Read it with exactly those keywords. From a signature, you may delete them."
            )


def _sorted_labels(name: str, given: Any) -> tuple[str, ...]:
    given = given.values if isinstance(given, xr.DataArray) else given
    labels = sequence(name, given.tolist() if hasattr(given, "tolist") else given)
    return tuple(sorted(distinct_names(name, map(str, labels))))


def _grid(name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or len(sequence(name, given.get("shape"))) not in (2, 3):
        raise InputError(f"{name} must have a shape, edges and units. Freeze the protocol again.")
    return {
        "shape": [integer(name, side, 1) for side in given["shape"]],
        "edges": [number(name, edge) for edge in sequence(name, given.get("edges"), 4)],
        "units": text(name, given["units"]) if given.get("units") else None,
    }


def _reading(evaluator: Evaluator, name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputTypeError(f"{name} must be a dict of a reader's keywords, not {given!r:.80}.")
    return evaluator.reading(given).pinned()
