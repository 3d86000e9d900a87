"""The terms of a scoring, which a protocol freezes: evaluator, options, averaging and pins."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

from ..core.canonical import thaw
from ..core.document import INTERFACE
from ..core.errors import InputError, InputTypeError, InputWarning, some
from ..core.metrics import Averaging
from ..core.options import Options, choice, sequence, text
from ..core.protocol import AD_HOC, EvaluationProtocol
from .citing.presets import Preset
from .citing.signatures import Signature
from .evaluator import Evaluator
from .pins import PINS, Pins
from .protocols import EMPTY_VALUES, protocol_for


@dataclass(frozen=True)
class Terms:
    """How to score: a protocol once it is parsed, or the options that were given in its place."""

    evaluator: Evaluator
    options: Options
    pins: Pins
    how: Averaging | None = None
    protocol: EvaluationProtocol | None = None
    """The protocol that they were read from. Without one, the run's is "ad-hoc"."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """What a signature says of the samples and the reference, until `checked` has seen them."""

    @property
    def preset(self) -> Preset | None:
        """The published script that the options follow, if any."""
        return self.evaluator.preset(self.options)

    def with_functions(self, metrics: Any) -> Self:
        """Take the own metrics that are given beside a protocol, if they are its own."""
        return replace(self, options=self.options.with_functions(sequence("metrics", metrics)))

    @classmethod
    def of_options(cls, evaluator: Evaluator, given: Mapping[str, Any]) -> Self:
        """Check options that were given without a protocol."""
        options = evaluator.options.from_dict(given)
        evaluator.metrics(options)  # which refuses an unknown one
        return cls(evaluator, options, Pins(evaluator))

    @classmethod
    def of_signature(cls, signature: str, among: Collection[Evaluator], metrics: Any = ()) -> Self:
        """Read a signature with its own metrics. Its other hashes are still to be `checked`."""
        said = Signature.parse(
            text("The signature", signature), among, sequence("metrics", metrics)
        )
        if said.preset:
            protocol = freeze_preset(replace(said.preset, extended=()), **said.keywords)
        else:
            protocol = freeze(said.evaluator, protocol_id=AD_HOC, **said.keywords)
        return replace(cls.of_protocol(protocol, among, metrics=metrics), hashes=said.hashes)

    def checked(self, reference: Any = None, samples: Any = None) -> Self:
        """Pin what the hashes of a signature stand for, and refuse anything else."""
        if not (self.hashes and self.protocol):
            return self
        pins = self.pins.matching(self.hashes, self.options, reference, samples)
        protocol = _edited(self.protocol, parameters={**self.protocol.parameters, **pins.to_dict()})
        return replace(self, pins=pins, protocol=protocol, hashes={})

    @classmethod
    def of_protocol(
        cls,
        protocol: EvaluationProtocol | str,
        among: Collection[Evaluator],
        reference: Any = None,
        metrics: Any = (),
    ) -> Self:
        """Read what a protocol asks for, and refuse one that this release cannot run exactly.

        A signature may stand for it, with the ``reference`` and ``metrics`` that it has hashes of.
        """
        if isinstance(protocol, str):
            return cls.of_signature(protocol, among, metrics).checked(reference)
        if not isinstance(protocol, EvaluationProtocol):
            raise InputTypeError(
                f"The protocol is a {type(protocol).__name__}. Make one with ps.freeze_protocol, "
                "read a file with ps.EvaluationProtocol.load, or give a signature."
            )

        def refusal(cause: str) -> InputError:
            name = f"{protocol.protocol_id!r} " if protocol.is_named else ""
            return InputError(
                f"The protocol {name}{cause}. Run it with the release that froze it, or freeze a "
                "new one."
            )

        evaluators = {evaluator.name: evaluator for evaluator in among}
        if protocol.interface != INTERFACE:
            raise refusal(f"is written for {protocol.interface!r}, and this is {INTERFACE!r}")
        if protocol.evaluator not in evaluators:
            raise refusal(
                f"is for {protocol.evaluator!r}, which is none of {', '.join(evaluators)}"
            )
        evaluator, parameters = evaluators[protocol.evaluator], protocol.parameters
        required = [*evaluator.options.written_names(), EMPTY_VALUES]
        known = (*evaluator.options.names(), EMPTY_VALUES, "how", *PINS)
        if unknown := [name for name in parameters if name not in known]:
            raise refusal(f"has the unknown option {some(unknown)}")
        if absent := [name for name in required if name not in parameters]:
            raise refusal(f"does not state {some(absent)}")
        options = evaluator.options_of(parameters).with_functions(protocol._functions)
        ours = protocol_for(evaluator, options)
        if parameters[EMPTY_VALUES] != ours.parameters[EMPTY_VALUES]:
            raise refusal(f"has other {EMPTY_VALUES} than {thaw(ours.parameters[EMPTY_VALUES])}")
        if differing := set(protocol.metric_names) ^ set(ours.metric_names):
            raise refusal(f"and its options disagree on the metric_names {some(sorted(differing))}")
        pins = Pins.of(evaluator, **{name: parameters.get(name) for name in PINS})
        how = _averaging(evaluator, parameters.get("how"))
        return cls(evaluator, options, pins, how, protocol).with_functions(metrics)


def freeze(
    evaluator: Evaluator,
    *,
    protocol_id: str,
    version: int = 1,
    split: str | None = None,
    samples: Any = None,
    reference: Any = None,
    reference_reading: Mapping[str, Any] | None = None,
    how: Averaging | None = None,
    **options: Any,
) -> EvaluationProtocol:
    """Do what ``ps.freeze_protocol`` documents."""
    chosen = evaluator.options.from_dict(options)
    given = options["metrics"] if chosen.added()[0] else ()
    protocol = protocol_for(evaluator, chosen, protocol_id, version)
    pins = Pins.of(evaluator, split=split, samples=samples, reference_reading=reference_reading)
    held = {} if _averaging(evaluator, how) is None else {"how": how}
    if reference is not None:
        pins = pins.with_reference(reference, chosen)
    protocol = replace(protocol, parameters={**protocol.parameters, **pins.to_dict(), **held})
    protocol._set(_functions=[one for one in given if callable(one)])
    return protocol


def freeze_preset(preset: Preset, **changes: Any) -> EvaluationProtocol:
    """Freeze a preset, which keeps its name only while its figures stay the script's."""
    evaluator = preset.evaluator
    for name in changes.keys() & preset.extended:
        changes[name] = [
            *dict.fromkeys([*preset.options.get(name, ()), *sequence(name, changes[name])])
        ]
    own = freeze(evaluator, protocol_id=preset.name, **preset.keywords)
    protocol = freeze(evaluator, **{"protocol_id": preset.name, **preset.keywords, **changes})
    unpinned = {key: value for key, value in protocol.parameters.items() if key not in PINS}
    if unpinned == dict(own.parameters) or protocol.protocol_id.lower() != preset.name:
        return protocol
    return _edited(protocol, protocol_id=f"{preset.name}-changed")


def applicable(all_terms: Sequence[Terms], prediction_units: str | None) -> list[Terms]:
    """Under ``--paper all``, leave out the presets whose scripts cannot take such a prediction."""
    unfit = [t for t in all_terms if t.preset and t.options.unmet_need(prediction_units)]
    if unfit:
        names = ", ".join(terms.protocol.protocol_id for terms in unfit if terms.protocol)
        cause = f"The prediction is in the units {prediction_units!r}, which {names} cannot take."
        if len(all_terms) < sum(one.in_all for one in unfit[0].evaluator.presets().values()):
            raise InputError(f"{cause} With --paper all, the presets that can are scored.")
        warnings.warn(f"{cause} They are left out.", InputWarning, stacklevel=2)
    return [terms for terms in all_terms if terms not in unfit]


def by_solid_angle(
    all_terms: Sequence[Terms], changes: Mapping[str, Any], prediction_units: str | None
) -> list[Terms]:
    """Return the terms of the row that stands above several presets, unless the units need one."""
    presets = [terms.preset for terms in all_terms if terms.preset]
    if len(presets) < 2 or not presets[0].leading:
        return []
    asked = {name for terms in all_terms for name in terms.options.metrics or ()}
    usual = {"metrics": [name for name in presets[0].leading if name in asked]}
    terms = Terms.of_options(presets[0].evaluator, {**usual, **changes, "weighting": "solid_angle"})
    return [] if terms.options.unmet_need(prediction_units) else [terms]


def _edited(protocol: EvaluationProtocol, **changes: Any) -> EvaluationProtocol:
    edited = replace(protocol, **changes)
    edited._set(_functions=protocol._functions)
    return edited


def _averaging(evaluator: Evaluator, how: str | None) -> Averaging | None:
    if how is not None and not evaluator.per_sample:
        raise InputError(
            f"how does not apply to the {evaluator.name} evaluator, whose figures are over all "
            f"{evaluator.item}s. Leave it out."
        )
    return None if how is None else choice("how", how, get_args(Averaging))
