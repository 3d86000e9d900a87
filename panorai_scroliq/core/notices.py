"""Notices: the input was scored as declared, and it looks as if something else was meant."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

from .errors import InputWarning
from .metrics import Sums
from .options import Function

NOTICE = "notice"
"""The variable of a result that holds each sample's notices, one to a line."""
NOTICES = "notices"
"""The attr that holds those of a whole input, run or summary, one to a line."""
_PACKAGE = __name__.partition(".")[0]
_collected: ContextVar[list[str]] = ContextVar("notices")
"""The notices that the running reader has given so far."""


@dataclass(frozen=True)
class Notice:
    """What the data shows, and the flag that settles it. A notice never changes a figure."""

    finding: str
    """What was seen, as a format string with a field for each piece of evidence."""
    remedy: str
    test: Callable[[Sums, Any], Mapping[str, Any] | None] | None = None
    """``test(statistics, declared)`` returns a sample's evidence, if it has any. A notice without
    a test is about a whole input."""

    def text(self, **evidence: Any) -> str:
        """Return the finding and the remedy as one line."""
        return " ".join(f"{self.finding} {self.remedy}".format(**evidence).splitlines())

    def give(self, **evidence: Any) -> None:
        """Warn now. Inside a reader with `keeps_notices`, also record it on the dataset."""
        text = self.text(**evidence)
        _collected.get([]).append(text)
        warn_of([text])


UNREAD_FILES = Notice(
    "The folder {source} also holds files of a type that is not read, which are left out: {files}.",
    "Convert them, or choose the samples with a glob, a pattern or samples (--samples).",
)
THOUSANDS_POINT = Notice(
    "{where} is {cell!r}, beside whole numbers, and its point is read as a decimal point.",
    "If it parts thousands, save the file without such separators; if not, with four decimals.",
)
TOTAL_ROW = Notice(
    "{where} is {cell!r}, and that last row is read like any other.",
    "If it sums the others up, delete it; if not, rename it.",
)
TABLE_NOTICES = (THOUSANDS_POINT, TOTAL_ROW)


def keeps_notices(reader: Function) -> Function:
    """Decorate a reader, so that the notices it gives end up in its dataset's attrs."""

    @wraps(reader)
    def read(*arguments: Any, **keywords: Any) -> Any:
        found: list[str] = []
        token = _collected.set(found)
        try:
            dataset = reader(*arguments, **keywords)
        finally:
            _collected.reset(token)
        attrs = notices_attr([*notices_in(dataset.attrs), *found])
        return dataset.assign_attrs(attrs) if found else dataset

    return read  # type: ignore[return-value]


def notices_in(attrs: Mapping[Any, Any]) -> list[str]:
    """List the notices in the attrs of an input, a run or a summary."""
    return str(attrs.get(NOTICES, "")).splitlines()


def notices_of(data: Any) -> list[str]:
    """List the notices of a summary or a result. This computes a lazy result."""
    by_sample = dict.fromkeys(data.variables[NOTICE].values.flat) if NOTICE in data else ()
    lines = (line for text in by_sample if isinstance(text, str) for line in text.splitlines())
    return list(dict.fromkeys([*notices_in(data.attrs), *lines]))


def notices_attr(notices: Iterable[str]) -> dict[str, str]:
    """Return the attr that holds some notices, or nothing for none."""
    return {NOTICES: text} if (text := "\n".join(dict.fromkeys(notices))) else {}


def warn_of(notices: Iterable[str]) -> None:
    """Raise an ``InputWarning`` for each, at the line of the user's own code."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(f"{_PACKAGE}."):
        level, frame = level + 1, frame.f_back
    for notice in notices:
        warnings.warn(notice, InputWarning, stacklevel=level)
