"""What a protocol may pin of its reference, and the checks that a reference then gets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import xarray as xr

from ...core.errors import InputError, InputTypeError, some
from ...core.options import distinct_names, hex_digest, sequence, text
from ..evaluator import Evaluator, Labelled
from .digests import set_digest, side_digests

SPLIT_PINS = ("split", "samples", "reference_digest")
PINS = (*SPLIT_PINS, "reference_reading")


@dataclass(frozen=True)
class Pins:
    """The optional parameters of a protocol that say which reference it is for."""

    evaluator: Evaluator
    split: str | None = None
    samples: Collection[str] | None = None
    reference_digest: str | None = None
    reference_reading: Mapping[str, Any] | None = None

    @classmethod
    def checked(cls, evaluator: Evaluator, **given: Any) -> Self:
        """Check the pins that are not None, so that equal choices give equal JSON."""
        checks: dict[str, Any] = {
            "split": text,
            "samples": _sorted_labels,
            "reference_digest": hex_digest,
            "reference_reading": partial(_reading, evaluator),
        }
        pins = {name: checks[name](name, v) for name, v in given.items() if v is not None}
        idle = pins.keys() & {"samples", "reference_reading"}
        if idle and not evaluator.inputs.digests:
            raise InputError(
                f"{some(sorted(idle))} does not apply to the {evaluator.name} evaluator, since a "
                "spec is frozen as a whole. Pin the spec as the reference."
            )
        return cls(evaluator, **pins)

    def to_dict(self) -> dict[str, Any]:
        """Write out what is pinned."""
        return {name: getattr(self, name) for name in PINS if getattr(self, name) is not None}

    def bound_to(self, reference: Any) -> Self:
        """Pin a reference, which must agree with what is pinned already."""
        self.evaluator.inputs.given(None, reference)
        if (digests := side_digests(self.evaluator, reference, "reference")) is None:
            return replace(self, reference_digest=self._sealed(reference, trusting=False))
        self.check_labels(digests, "reference")
        reading = self._reading_of(reference)
        if reading is not None:
            self._check_reading(reading)
        return replace(
            self,
            samples=_sorted_labels("The reference's samples", self.evaluator.rows.labels(digests)),
            reference_digest=set_digest(digests),
            reference_reading=reading or self.reference_reading,
        )

    def check_reference(self, reference: Any, digests: xr.DataArray | None) -> None:
        """Refuse another spec, other labels or another way of reading, without reading a sample."""
        if digests is None:
            if self.reference_digest is not None:
                self.check_digest(self._sealed(reference, trusting=True))
            return
        self.check_labels(digests, "reference")
        reading = self._reading_of(reference)
        # Equal content vouches for an array that no longer says how it was read.
        if reading is not None or self.reference_digest is None:
            self._check_reading(reading)

    def check_digest(self, found: str | None) -> None:
        """Refuse other content than is pinned."""
        if self.reference_digest not in (None, found):
            raise InputError(
                f"The protocol pins a reference with the digest {self.reference_digest}, and this "
                f"one has {found}: its content differs. Use the reference that was frozen, or "
                "freeze a new version of the protocol."
            )

    def check_labels(self, data: Labelled, name: str) -> None:
        """Refuse another split than is pinned."""
        labels = [] if self.samples is None else self.evaluator.rows.labels(data)
        if self.samples is None or sorted(labels) == list(self.samples):
            return
        lacking, further = set(self.samples) - set(labels), set(labels) - set(self.samples)
        causes = [
            f"{verb} {len(found):,} ({some(sorted(found))})"
            for verb, found in (("lacks", lacking), ("has a further", further))
            if found
        ]
        raise InputError(
            f"The protocol pins {len(self.samples):,} samples, and the {name} is another split: it "
            f"{' and '.join(causes) or 'repeats some'}. Select exactly the protocol's samples, or "
            "freeze a new version of it."
        )

    def _sealed(self, reference: Any, trusting: bool) -> str | None:
        seal = self.evaluator.inputs.seal
        return seal()(reference, trusting) if seal else None

    def _reading_of(self, reference: Any) -> dict[str, Any] | None:
        stated = getattr(reference, "attrs", {}).get("reading")
        return None if stated is None else _reading(self.evaluator, "The attr reading", stated)

    def _check_reading(self, found: Mapping[str, Any] | None) -> None:
        pinned = self.reference_reading or {}
        declared = {name: value for name, value in pinned.items() if value is not None}
        if found is None:
            cause = "does not say how it was read" if declared else ""
        else:
            # A pinned reading that lacks a later flag has it off.
            first = self.evaluator.inputs.reading.written_names()
            names = [*pinned, *(n for n in found if pinned and n not in (*pinned, *first))]
            others = [f"{n}={found.get(n)!r}" for n in names if pinned.get(n) != found.get(n)]
            cause = f"was read with {', '.join(others)}" if others else ""
        if not cause:
            return
        raise InputError(
            f"The protocol reads the reference with {declared}, and this one {cause}. "
            "Read it with exactly those keywords."
        )


def _sorted_labels(name: str, given: Any) -> tuple[str, ...]:
    given = given.values if isinstance(given, xr.DataArray) else given
    labels = sequence(name, given.tolist() if hasattr(given, "tolist") else given)
    return tuple(sorted(distinct_names(name, map(str, labels))))


def _reading(evaluator: Evaluator, name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputTypeError(f"{name} must be a dict of a reader's keywords, not {given!r:.80}.")
    return evaluator.reading(given).pinned()
