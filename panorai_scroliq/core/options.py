"""The options of an evaluator, and the functions that validate single values."""

import dataclasses
import inspect
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from .arrays import on_host
from .canonical import Frozen, thaw
from .errors import InputError, InputTypeError, some
from .metrics import Metric, Statistic

Function = TypeVar("Function", bound=Callable[..., Any])
HIDDEN = {"hidden": True}
"""The metadata of a field that users do not set. It is no flag, and no signature shows it."""
OF_VERDICTS = {"changes_no_row": True}
"""The metadata of an option that decides a verdict or a rank, and changes no row of a result."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices(Frozen):
    """Named choices that protocols keep as JSON, and that become the flags of a command.

    A subclass checks and normalises its fields in ``__post_init__``, so that equal choices give
    equal JSON. A field's docstring is its flag's help.
    """

    always_written: ClassVar[tuple[str, ...]] = ()
    """The fields that this class had when it was released. The list never changes.

    Any other field is left out of the JSON while it does what was done before it existed, so that
    what was stored then keeps its meaning. That is its default, or else its metadata's ``before``.
    """
    _noun: ClassVar[str] = "option"

    def _check(self, name: str, check: Callable[..., Any], *limits: Any, **how: Any) -> None:
        """Normalise a field with ``check(name, value, *limits)``, unless it is unset."""
        value, default = getattr(self, name), self.__dataclass_fields__[name].default
        if value is not None or default is not None:
            self._set(**{name: check(name, value, *limits, **how)})

    @classmethod
    def names(cls) -> list[str]:
        """List the fields."""
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def offered(cls) -> list[str]:
        """List the fields that users set, as flags or keywords."""
        return [field.name for field in dataclasses.fields(cls) if "hidden" not in field.metadata]

    @classmethod
    def written_names(cls) -> list[str]:
        """List the fields that the JSON always has, including those of the base classes."""
        return [name for base in cls.__mro__ for name in vars(base).get("always_written", ())]

    @classmethod
    def implied_values(cls) -> dict[str, Any]:
        """Return what each field is where stored JSON leaves it out."""
        return {f.name: f.metadata.get("before", f.default) for f in dataclasses.fields(cls)}

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Self:
        """Build the choices from a mapping, and refuse unknown or missing names."""
        names = cls.names()
        if not isinstance(given, Mapping):
            raise InputTypeError(f"Give each {cls._noun} with its name, not {given!r:.80}.")
        if unknown := [name for name in given if name not in names]:
            known = ", ".join(cls.offered())
            raise InputError(f"Unknown {cls._noun} {some(unknown)}. Use {known}.")
        for field in dataclasses.fields(cls):
            if field.default is dataclasses.MISSING and field.name not in given:
                raise InputError(f"The {cls._noun} {field.name} has no default. Give it.")
        return cls(**given)

    def to_dict(self) -> dict[str, Any]:
        """Write the choices as JSON values."""
        written, implied = self.written_names(), self.implied_values()
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {
            field.name: value.to_dict() if isinstance(value, Choices) else thaw(value)
            for field, value in values
            if field.name in written or value != implied[field.name]
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Choices):
    """Every choice that can change an evaluator's figures. They are the attrs of its result.

    Comparable runs agree in all of them, except where a field's metadata has ``may_differ``.
    """

    always_written: ClassVar[tuple[str, ...]] = ("metrics",)

    metrics: Sequence[str] | None = None
    """The metrics to compute, if not the usual ones."""

    def __post_init__(self) -> None:
        self._check("metrics", _metric_names)

    @property
    def joined_by(self) -> str | None:
        """The coordinate, if any, whose samples bear on each other's figures."""
        return None

    def added(self) -> tuple[list[Metric], list[Statistic]]:
        """Return the user's own metrics, and their statistics."""
        return [], []

    def with_functions(self, metrics: Any) -> Self:
        """Check the metrics that are given beside a protocol, and take their functions."""
        if others := [one for one in metrics if one not in (self.metrics or ())]:
            raise InputError(
                f"A protocol fixes every option, so the metric {some(others)} cannot be given "
                "beside it. Leave it out, or freeze another protocol."
            )
        return self

    def limitations(self) -> Iterable[str]:
        """Say what figures under these options do not show."""
        return ()

    def unmet_need(self, prediction_units: str | None) -> str:
        """Return why a prediction in these units cannot be scored so, or "" if it can."""
        return ""

    def outline(self) -> dict[str, str]:
        """Return the main choices in a few words each, for a list of presets."""
        return {}

    def steps(self, unit: str) -> Iterator[str]:
        """Say in order what is done, each in words that follow "we". ``unit`` follows a length."""
        yield from ()

    @classmethod
    def from_stored(cls, stored: Mapping[Any, Any]) -> Self:
        """Pick the options out of a result's attrs or a protocol's parameters."""
        fields = dataclasses.fields(cls)
        before = {f.name: f.metadata["before"] for f in fields if "before" in f.metadata}
        return cls.from_dict(before | {f.name: stored[f.name] for f in fields if f.name in stored})

    def keywords(self) -> dict[str, Any]:
        """Return what the evaluator's function must be given to have these options."""
        changed = (f.name for f in dataclasses.fields(self) if "before" in f.metadata)
        return self.to_dict() | {name: getattr(self, name) for name in changed}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """The options of every evaluator that scores a set of samples against their reference."""

    min_coverage: float | None = dataclasses.field(default=None, metadata=OF_VERDICTS)
    """Rank runs that cover at least this share of the reference, as sparse methods need. Without
    it, a run that leaves out anything is not ranked."""
    rules: int = dataclasses.field(default=2, metadata=HIDDEN | {"before": 1, "may_differ": True})
    """Which rules apply. Protocols and runs of 0.1.0 have 1, and keep the figures that they had:
    they count as a declaration of every input, and skip a missing sample in every metric."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("min_coverage", number, 0, 1)
        self._check("rules", choice, (1, 2))

    @property
    def strict(self) -> bool:
        """Whether the rules of this release apply, which refuse what is ambiguous."""
        return self.rules > 1

    def steps(self, unit: str) -> Iterator[str]:
        """Say which runs are ranked, and which rules apply."""
        if self.min_coverage is not None:
            yield f"rank the methods whose coverage is at least {digits(self.min_coverage)}"
        if not self.strict:
            yield "leave samples without a prediction out of every mean"

    def coverage_to_rank(self) -> tuple[float | None, float | None]:
        """Return the least coverage of a ranked run, and how far a rival's may lie above it.

        Without a least one, the run must leave out nothing.
        """
        return self.min_coverage, None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading(Choices):
    """What is declared about the files of one side."""

    _noun = "way of reading"

    def pinned(self) -> dict[str, Any]:
        """Return what a protocol keeps: only what is declared, since files may tell the rest."""
        return {name: value for name, value in self.to_dict().items() if value is not None}

    def with_dataset_defaults(self, kind: str) -> Self:
        """Fill in the fields that a named dataset fixes."""
        return self

    def steps(self) -> Iterator[str]:
        """Say how the reference is read, as `Options.steps` does."""
        said = {name: v for name, v in self.pinned().items() if name != "pattern"}
        for name, value in said.items():
            shown = digits(value, " × " if name == "shape" else " to ").replace("_", "-")
            yield f"read the reference with the {name.replace('_', ' ')} {shown}"


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Replace ``**options`` in a function's signature by the fields, for help and completion."""

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        fields = inspect.signature(options).parameters
        offered = [fields[name] for name in options.offered()]
        function.__signature__ = signature.replace(parameters=[*own, *offered])
        return function

    return spell_out


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Check a finite number in [low, high], or in (low, high] with ``above``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, not {value!r:.80}.")
    # A Python integer may be too large for a float.
    result = (
        math.inf if isinstance(value, int) and abs(value) > sys.float_info.max else float(value)
    )
    if not (math.isfinite(result) and low <= result <= high) or (above and result == low):
        bounds = f"{'(' if above else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
        raise InputError(f"{name} must be a finite number in {bounds}, not {result}.")
    return result + 0.0  # -0.0 would hash differently


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """Check a whole number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"{name} must be an integer, not {value!r:.80}.")
    if not low <= int(value) <= high:
        raise InputError(f"{name} must be an integer in [{low:g}, {high:g}], not {value}.")
    return int(value)


def text(name: str, value: Any) -> str:
    """Check text that is not blank."""
    if not isinstance(value, str):
        raise InputTypeError(f"{name} must be text, not {value!r:.80}.")
    if not value.strip():
        raise InputError(f"{name} is blank. Give it a value.")
    return str(value)


def flag(name: str, value: Any) -> bool:
    """Check True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"{name} must be True or False, not {value!r:.80}.")
    return bool(value)


def choice(name: str, value: Any, allowed: Sequence[Any]) -> Any:
    """Check one of a few values."""
    if value not in allowed:
        raise InputError(f"{name} must be one of {list(allowed)}, not {value!r:.80}.")
    return allowed[allowed.index(value)]


def sequence(name: str, values: Any, length: int | None = None) -> tuple[Any, ...]:
    """Check a list, perhaps of a given length."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputTypeError(f"{name} must be a list, not {values!r:.80}.")
    items = tuple(values)
    if length is not None and len(items) != length:
        raise InputError(f"{name} must have {length} values, not {len(items)}.")
    return items


def grid_shape(name: str, sides: Any, low: int, high: int) -> tuple[int, ...]:
    """Check a height and a width, each in [low, high]."""
    return tuple(integer(name, side, low, high) for side in sequence(name, sides, 2))


def metric_thresholds(
    name: str, values: Any, high: float = math.inf, *, above: bool = False
) -> tuple[float, ...]:
    """Check and sort thresholds from 0, rounded as the names of their metrics spell them."""
    found = {float(f"{number(name, x, 0, high, above=above):g}") for x in sequence(name, values)}
    integer(f"The number of {name}", len(found), 1, 100)
    return tuple(sorted(found))


def distinct_names(name: str, values: Any) -> tuple[str, ...]:
    """Check a list of names: not empty, none blank, none repeated."""
    names = tuple(text(f"A name in {name}", value) for value in sequence(name, values))
    if not names:
        raise InputError(f"{name} is empty. Give at least one name.")
    if twice := repeated(names):
        raise InputError(f"{name} repeats {some(twice)}. Give each name once.")
    return names


def _metric_names(name: str, values: Any) -> tuple[str, ...]:
    values = sequence(name, values)
    if functions := [getattr(v, "name", getattr(v, "__name__", v)) for v in values if callable(v)]:
        raise InputTypeError(
            f"{name} has the function {some(functions)}. Evaluators of panoramas take one that is "
            'declared with @ps.pixel_metric(better="lower") or @ps.sample_metric, and others none.'
        )
    return distinct_names(name, values)


def words(tokens: Iterable[str]) -> list[str]:
    """Read a list of names or numbers as users type it: parted by spaces, commas or both."""
    return [word for token in tokens for word in token.replace(",", " ").split()]


def listed(items: Iterable[str]) -> str:
    """Join the items of a sentence, as in "a, b and c"."""
    *most, last = [*items] or [""]
    closing = ", and " if any(" and " in item for item in (*most, last)) else " and "
    return closing.join([", ".join(most), last]) if most else last


def digits(value: Any, between: str | None = None) -> str:
    """Write a number, or some, for a sentence: with every digit, and none in excess."""
    if not isinstance(value, list | tuple):
        return str(value).removesuffix(".0")
    return between.join(map(digits, value)) if between else listed(map(digits, value))


def repeated(values: Iterable[Any]) -> list[Any]:
    """List the values that occur more than once."""
    return [value for value, count in Counter(values).items() if count > 1]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Check the regular expression that makes labels."""
    try:
        return re.compile(text("pattern", pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"The pattern {pattern!r:.200} is not a regular expression ({error}). "
            r"Write one such as '(.*)_depth'; a glob belongs in the path."
        ) from None


def hex_digest(name: str, value: Any) -> str:
    """Check the spelling of a hash."""
    if not re.fullmatch("[0-9a-f]{64}", text(name, value)):
        raise InputError(f"{name} must be 64 lowercase hex digits, not {value!r:.80}.")
    return str(value)


def sample_labels(samples: Any, count: int | None = None) -> list[Any]:
    """Check the labels of samples, perhaps of a given number: a list or any array, none twice."""
    samples = samples.values if hasattr(samples, "dims") else on_host(samples)
    labels = list(
        sequence("samples", samples.tolist() if hasattr(samples, "tolist") else samples, count)
    )
    if twice := repeated(labels):
        raise InputError(f"samples repeats {some(twice)}. Give each its own label.")
    return labels
