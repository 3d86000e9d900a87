"""A protocol as one line that holds what differs from the defaults, and reading that back."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any, Self, get_args

from ...core.canonical import thaw
from ...core.errors import InputError, ScroliqError, some
from ...core.metrics import Averaging
from ...core.options import choice
from ...core.protocol import EvaluationProtocol
from ..evaluator import Evaluator
from ..protocols import protocol_for, protocol_in
from ..run import Figures
from .presets import Preset
from .syntax import HASH_DIGITS, joined, parted, samples_hash, short_hash, value_of, versioned

_READING, _OWN = "reference_", "own_metrics"
Keywords = dict[str, Any]


def stated_protocol(figures: Figures) -> EvaluationProtocol:
    """Return the protocol of a run, a summary or a comparison, with the averaging that it has."""
    protocol = protocol_in(figures.data.attrs, figures.evaluator, figures.options)
    return with_averaging(protocol, figures.evaluator, figures.how)


def with_averaging(
    protocol: EvaluationProtocol, evaluator: Evaluator | None, how: str
) -> EvaluationProtocol:
    """Add an averaging that was chosen after the scoring, unless the protocol implies it."""
    if evaluator and evaluator.per_sample and how != protocol.parameters.get("how", evaluator.how):
        return replace(protocol, parameters={**protocol.parameters, "how": how})
    return protocol


def signed(figures: Figures) -> str:
    """Return what stands under a table of some figures: their signature, and the release."""
    return versioned(signature_of(stated_protocol(figures), figures.evaluator))


@lru_cache(maxsize=32)
def signature_of(protocol: EvaluationProtocol, evaluator: Evaluator | None) -> str:
    """Write the signature. That of another program's protocol holds every parameter."""
    held = protocol.parameters
    if evaluator is None:
        return joined(protocol.evaluator, {"metrics": protocol.metric_names, **held})
    options = evaluator.options_of(held)
    preset = evaluator.preset(options)
    functions = thaw(held.get(_OWN, {}))
    base = (preset.keywords if preset else {}) | ({_OWN: functions} if functions else {})
    own = {name: getattr(options, name) for name in options.names()} | options.keywords()
    own = {name: value for name, value in own.items() if name != _OWN}
    own["metrics"] = thaw(held["metrics"])
    parts = _fewest(own, partial(_parameters, evaluator, base))
    for field in fields(options):  # the classes 0 to 12 are 13, and that one class alone is "13,"
        if int in get_args(field.type) and isinstance(value := parts.get(field.name), list):
            counts = len(value), len(value) - 1, value[0]
            same = partial(_means, partial(_parameters, evaluator, base), parts, field.name)
            parts[field.name] = next(filter(same, counts), value if value[1:] else [*value, ""])
    if names := parts.pop("metrics", None):
        hashed = {name: f"{name}@{short_hash(stored)}" for name, stored in functions.items()}
        usual = _usual_metrics(evaluator)
        adds = not preset and len(usual) > 1 and set(usual) < set(names)
        written = [hashed.get(name, name) for name in names if not (adds and name in usual)]
        parts["metrics"] = [f"+{written[0]}", *written[1:]] if adds else written
    if held.get("how") != base.get("how"):
        parts["how"] = held.get("how")
    reading = {n: v for n, v in thaw(held.get("reference_reading", {})).items() if v is not None}
    reading = _fewest(reading, partial(_reading, evaluator, options))
    parts |= {_READING + name: reading[name] for name in sorted(reading)}
    pins = {
        "split": held.get("split"),
        "samples": held.get("samples") and samples_hash(held["samples"]),
        "reference": held.get("reference_digest", "")[:HASH_DIGITS],
    }
    parts |= {name: pin for name, pin in pins.items() if pin}
    return joined(preset.name if preset else evaluator.name, parts)


def _usual_metrics(evaluator: Evaluator) -> list[str]:
    """List the metrics to which ``metrics:+NAME`` adds. There are none if an option is required."""
    try:
        metrics = evaluator.metrics(evaluator.options.from_dict({}))
    except ScroliqError:
        return []
    return [metric.name for metric in metrics if metric.name != "coverage"]


def _parameters(evaluator: Evaluator, base: Keywords, changes: Keywords) -> Mapping[str, Any]:
    given = {name: value for name, value in (base | changes).items() if name != "how"}
    return protocol_for(evaluator, evaluator.options.from_dict(given)).parameters


def _reading(evaluator: Evaluator, options: Any, given: Keywords) -> Keywords:
    reading = evaluator.reading(given)
    is_current = getattr(options, "strict", False)  # 0.1.0 read some datasets otherwise
    return (reading.with_dataset_defaults(evaluator.name) if is_current else reading).pinned()


def _outcome(build: Callable[[Keywords], Any], given: Keywords) -> Any:
    try:
        return build(given)
    except ScroliqError:
        return given


def _means(build: Callable[[Keywords], Any], given: Keywords, name: str, value: Any) -> bool:
    return bool(_outcome(build, given | {name: value}) == _outcome(build, given))


def _fewest(given: Keywords, build: Callable[[Keywords], Any]) -> Keywords:
    """Leave out each keyword, and each metric, that is a default or follows from the others."""
    wanted = _outcome(build, given)
    for name in list(given):
        without = {other: value for other, value in given.items() if other != name}
        given = without if _outcome(build, without) == wanted else given
    for metric in given.get("metrics", ()):
        without = given | {"metrics": [other for other in given["metrics"] if other != metric]}
        given = without if _outcome(build, without) == wanted else given
    return given


@dataclass(frozen=True)
class Signature:
    """What a signature says."""

    evaluator: Evaluator
    preset: Preset | None
    keywords: Keywords
    """Those of ``freeze``."""
    hashes: Mapping[str, str]
    """The parts ``samples`` and ``reference``, which stand for what must be given again."""

    @classmethod
    def parse(cls, pasted: str, among: Collection[Evaluator], metrics: Sequence[Any]) -> Self:
        """Read a signature, and name the part that is wrong."""
        head, parts = parted(pasted)
        if head not in (known := _heads(among)):
            nearest = difflib.get_close_matches(head, known, n=3, cutoff=0)
            raise InputError(
                f"The signature begins with {head!r:.80}, which is no evaluator or preset here. "
                f"The nearest are {some(nearest)}. If you meant a file, check its path; in Python, "
                "read it with ps.EvaluationProtocol.load."
            )
        (evaluator, preset), given = known[head], dict[str, Any]()
        kinds, written = dict(_kinds(evaluator)), {}
        for part in parts:
            name, _, text = part.partition(":")
            name = name.lower().replace("-", "_")
            try:
                if name not in kinds:
                    nearest = difflib.get_close_matches(name, kinds, n=3, cutoff=0)
                    raise InputError(
                        f"This release has no such part for {head}. The nearest are "
                        f"{some(nearest)}."
                    )
                if name in given:
                    raise InputError(f"{name} comes twice. Keep one.")
                given[name], written[name] = value_of(text, *kinds[name]), part
                if name == "metrics" and isinstance(given[name], list):
                    usual = _usual_metrics(evaluator) if text.startswith("+") else []
                    named = (_metric(one.removeprefix("+"), metrics) for one in given[name])
                    given[name] = [*usual, *named]
            except InputError as error:
                raise InputError(f"The signature's part {part!r:.80} is wrong. {error}") from None
        hashes: dict[str, str] = {
            name: str(given.pop(name)) for name in ("samples", "reference") if name in given
        }
        base = preset.keywords if preset else {}
        try:
            return cls(evaluator, preset, _keywords(evaluator, base, given), hashes)
        except ScroliqError as error:
            # It is the part without which the error is gone or another.
            for name in given:
                try:
                    _keywords(evaluator, base, {n: v for n, v in given.items() if n != name})
                except ScroliqError as other:
                    if str(other) == str(error):
                        continue
                if name in str(error) or not any(n in str(error) for n in given):
                    raise InputError(
                        f"The signature's part {written[name]!r:.80} is wrong. {error}"
                    ) from None
            raise InputError(f"The signature {pasted!r:.200} cannot be used. {error}") from None


def _metric(written: str, given: Sequence[Any]) -> Any:
    """Return a metric's name or, if that has a hash, the given function which has it."""
    name, _, short = written.partition("@")
    if not short:
        return name
    own = next((one for one in given if getattr(one, "name", None) == name), None)
    if own is None:
        raise InputError(
            f"{name} is an own metric. Give its function beside the signature, as "
            f"metrics=[{name}] (--metrics FILE.py:{name})."
        )
    if (found := short_hash(own.hashed().stored())) != short.lower():
        raise InputError(
            f"The {name} that was given has the hash {found}: its source, its direction or what it "
            "reads differs. Give the one that was used."
        )
    return own


def is_signature(given: str) -> bool:
    """Tell a signature from the path of a protocol's file."""
    looks_so = "|" in given or re.fullmatch(r"[\w-]+", parted(given)[0])
    return bool(looks_so) and not os.path.isfile(given)  # noqa: PTH113 (it may be too long a name)


def _heads(among: Collection[Evaluator]) -> dict[str, tuple[Evaluator, Preset | None]]:
    """List what a signature may begin with."""
    found: dict[str, tuple[Evaluator, Preset | None]] = {one.name: (one, None) for one in among}
    return found | {name: (one, own) for one in among for name, own in one.presets().items()}


def _kinds(evaluator: Evaluator) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Give the annotation and the default of each part that an evaluator's signature can have."""
    yield from ((field.name, (field.type, field.default)) for field in fields(evaluator.options))
    yield from ((name, (str, None)) for name in ("split", "reference"))
    if evaluator.per_sample:
        yield from (("how", (Any, None)), ("samples", (str, None)))
        for field in fields(evaluator.inputs.reading):
            yield _READING + field.name, (field.type, None if str in get_args(field.type) else ())


def _keywords(evaluator: Evaluator, base: Keywords, given: Keywords) -> Keywords:
    """Check the parts, and return them as the keywords of ``freeze``."""
    reading = {n.removeprefix(_READING): v for n, v in given.items() if n.startswith(_READING)}
    keywords = base | {name: v for name, v in given.items() if not name.startswith(_READING)}
    choice("how", keywords.get("how"), (None, *get_args(Averaging)))
    options = evaluator.options.from_dict(
        {name: value for name, value in keywords.items() if name not in ("how", "split")}
    )
    evaluator.metrics(options)
    return keywords | {
        "reference_reading": _reading(evaluator, options, reading) if reading else None
    }
