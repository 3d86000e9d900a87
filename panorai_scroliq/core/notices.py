"""The notices with which release 0.1.0 marked doubtful input. The runs that it stored keep them."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InputWarning

NOTICE = "notice"
"""The variable of such a run that holds each sample's notices, one to a line."""
NOTICES = "notices"
"""The attr that holds those of a whole run or summary, one to a line."""


def notices_in(attrs: Mapping[Any, Any]) -> list[str]:
    """List the notices in the attrs of a run or a summary."""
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
    """Raise an ``InputWarning`` for each."""
    for notice in notices:
        warnings.warn(notice, InputWarning, stacklevel=3)
