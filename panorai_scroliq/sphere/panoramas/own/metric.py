"""Declaring a metric of one's own. What is stored of it is JSON, and never code."""

import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

from ....core.errors import InputError, InputTypeError
from ....core.metrics import Better, Metric, Statistic, quotient
from ....core.options import HIDDEN, Choices, choice, hex_digest, number, text
from .hashing import function_sha256, is_users


@dataclass(frozen=True, kw_only=True)
class OwnMetric(Choices):
    """A user's function with its name and direction, or what a protocol keeps of one."""

    always_written = ("kind", "better", "sha256")
    _noun = "field of an own metric"

    name: str
    kind: Literal["pixel", "sample"]
    better: Better
    worst: float | None = None
    sha256: str | None = None
    """It is taken when the metric is used, since the function may read what is defined later."""
    code: Any = field(default=None, compare=False, repr=False, metadata=HIDDEN)
    """The function, or its pickle after a journey. It is None in what was read from a file."""

    def __post_init__(self) -> None:
        if not text("A metric's name", self.name).isidentifier() or self.name.startswith("_"):
            raise InputError(
                f"A metric cannot be named {self.name!r:.80}. Give it a name= of letters, digits "
                "and underscores, which begins with a letter."
            )
        choice(f"The kind of {self.name}", self.kind, ("pixel", "sample"))
        choice(f"better, of {self.name},", self.better, ("lower", "higher", None))
        self._check("worst", number)
        self._check("sha256", hex_digest)

    @classmethod
    def from_stored(cls, name: str, stored: Any) -> Self:
        """Take what `stored` gave."""
        if not isinstance(stored, Mapping) or not stored.get("sha256") or "code" in stored:
            raise InputError(f"The own metric {name!r:.80} is damaged. Freeze it again.")
        return cls.from_dict({**stored, "name": name})

    def stored(self) -> dict[str, Any]:
        """Return the JSON that is kept under its name."""
        return {k: v for k, v in self.to_dict().items() if k not in ("name", "code")}

    def hashed(self) -> Self:
        """Return it with the hash that its function has now, unless it has one."""
        return self if self.sha256 else replace(self, sha256=function_sha256(self.code))

    @property
    def statistic(self) -> Statistic:
        """The sum that a pixel metric is the mean of."""
        return Statistic(f"{self.name}_sum", f"weighted sum of {self.name}")

    @property
    def metric(self) -> Metric:
        """Its declaration."""
        definition = f"own {self.kind} metric {(self.sha256 or '')[:8]}"
        metric = Metric(self.name, definition, "", self.better, default=False, worst=self.worst)
        metric = replace(metric, heading=self.name)
        if self.kind == "pixel":
            return replace(metric, formula=quotient(self.statistic.name, "comparable_area"))
        return replace(metric, rests_on="comparable_area", always_mean=True)

    def __call__(self, *planes: Any, **keywords: Any) -> Any:
        """Call the function."""
        function = _unpickled(self.code) if isinstance(self.code, bytes) else self.code
        return function(*planes, **keywords)

    @property
    def __wrapped__(self) -> Any:
        return self.code

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the function by value, since a worker may be unable to import its file."""
        return self.hashed()._state

    @cached_property
    def _state(self) -> dict[str, Any]:
        import cloudpickle

        if not callable(self.code):
            return {name: getattr(self, name) for name in self.names()}
        name = getattr(getattr(self.code, "func", self.code), "__module__", "")
        module, known = sys.modules.get(name), cloudpickle.list_registry_pickle_by_value()
        is_loose = module and name not in known and is_users(vars(module))
        if is_loose:
            cloudpickle.register_pickle_by_value(module)
        try:
            return replace(self, code=cloudpickle.dumps(self.code))._state
        except Exception as error:
            raise InputError(
                f"The metric {self.name} cannot be sent to another process ({error}). "
                "Create that object inside the function."
            ) from error
        finally:
            if is_loose:
                cloudpickle.unregister_pickle_by_value(module)


_unpickled = lru_cache(maxsize=16)(pickle.loads)


def _decorator(kind: Any, name: str | None, better: Better, worst: float | None) -> Any:
    usage = f'Write @ps.{kind}_metric(better="lower"), or "higher", above a function.'
    if callable(better):
        raise InputTypeError(f"A metric needs its direction. {usage}")

    def declare(function: Any) -> OwnMetric:
        if not callable(function):
            raise InputTypeError(f"{function!r:.80} is no function. {usage}")
        function_sha256(function)  # which notes its source
        own = name or str(getattr(function, "__name__", type(function).__name__))
        return OwnMetric(name=own, kind=kind, better=better, worst=worst, code=function)

    return declare


def pixel_metric(
    better: Better, *, name: str | None = None, worst: float | None = None
) -> Callable[[Callable[..., Any]], OwnMetric]:
    """Declare ``function(prediction, reference)`` as a metric: its weighted mean over the pixels.

    The function gets comparable pixels as `as_scored` gives them, some repeated, in arrays of the
    shape (pixels,) or (pixels, channels). It returns a number or a boolean for each pixel, or for
    each channel of each, which must depend on that pixel alone. NaN fails the sample.

    Parameters
    ----------
    better
        ``"lower"``, ``"higher"``, or None for a figure that is not ranked.
    name
        The name of its variable, if not the function's.
    worst
        For a score with a bound: the value at which a missing or failed sample counts.

    Examples
    --------
    >>> @ps.pixel_metric(better="lower")
    ... def too_near(prediction, reference):
    ...     return prediction < 0.9 * reference
    >>> result = ps.range_metrics(ps.erp([[1.0, 2.0]]), ps.erp([[2.0, 2.0]]), metrics=[too_near])
    >>> float(result.too_near)
    0.5
    """
    return _decorator("pixel", name, better, worst)


def sample_metric(
    better: Better, *, name: str | None = None, worst: float | None = None
) -> Callable[[Callable[..., Any]], OwnMetric]:
    """Declare ``function(prediction, reference, comparable)`` as a metric of whole panoramas.

    The function gets one sample's planes as `as_scored` gives them, unless nothing is comparable,
    and returns one number. NaN fails the sample. A set's figure is the mean, also where others are
    pooled. The parameters are those of `pixel_metric`.

    Examples
    --------
    >>> @ps.sample_metric(better="lower")
    ... def worst_error(prediction, reference, comparable):
    ...     return abs(prediction - reference)[comparable].max()
    >>> result = ps.range_metrics(ps.erp([[1.0, 5.0]]), ps.erp([[2.0, 2.0]]), metrics=[worst_error])
    >>> float(result.worst_error)
    3.0
    """
    return _decorator("sample", name, better, worst)
