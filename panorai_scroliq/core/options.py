"""The options of an evaluator, and the checks that single values get."""

import dataclasses
import inspect
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self, TypeVar

from .canonical import thaw
from .errors import InputError, InputTypeError, some

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Every choice that can change an evaluator's figures.

    A subclass checks and normalises its fields in ``__post_init__``, so that equal choices give
    equal JSON. The fields become the attrs of a result, the parameters of a protocol and, with
    their docstrings, the flags of a command.
    """

    metrics: Sequence[str] | None = None
    """The metrics to compute, if not the usual ones."""

    def __post_init__(self) -> None:
        if self.metrics is not None:
            self._set(metrics=distinct_names("metrics", self.metrics))

    def _set(self, **normalised: Any) -> None:
        for name, value in normalised.items():
            object.__setattr__(self, name, value)

    @classmethod
    def names(cls) -> list[str]:
        """List the options."""
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Self:
        """Check options that were given by name."""
        if unknown := [name for name in given if name not in cls.names()]:
            raise InputError(f"Unknown option {some(unknown)}. Use {', '.join(cls.names())}.")
        for field in dataclasses.fields(cls):
            if field.default is dataclasses.MISSING and field.name not in given:
                raise InputError(f"The option {field.name} has no default. Give it.")
        return cls(**given)

    def to_dict(self) -> dict[str, Any]:
        """Write out every option as JSON values."""
        return {name: thaw(getattr(self, name)) for name in self.names()}


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Spell out a function's ``**options`` in its signature, for help and tab completion."""

    def spell_out(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        fields = inspect.signature(options).parameters.values()
        function.__signature__ = signature.replace(parameters=[*own, *fields])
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


def distinct_names(name: str, values: Any) -> tuple[str, ...]:
    """Check a list of names: not empty, none blank, none repeated."""
    names = tuple(text(f"A name in {name}", value) for value in sequence(name, values))
    if not names:
        raise InputError(f"{name} is empty. Give at least one name.")
    if twice := repeated(names):
        raise InputError(f"{name} repeats {some(twice)}. Give each name once.")
    return names


def repeated(values: Iterable[Any]) -> list[Any]:
    """List the values that occur more than once."""
    return [value for value, count in Counter(values).items() if count > 1]
