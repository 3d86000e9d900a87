"""The errors of this package. Each message names the input, the cause and the way out."""

import importlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType


class ScroliqError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(ScroliqError, ValueError):
    """An input or an option cannot be used."""


class InputTypeError(ScroliqError, TypeError):
    """An input has the wrong type or dtype."""


class SampleError(InputError):
    """One sample is faulty. In a prediction, ``on_error="record"`` fails that sample alone."""


class UnmatchedError(InputError):
    """Samples were asked for by labels that the input does not have."""


class StoreError(ScroliqError, OSError):
    """A store or an archive is absent, unfinished or damaged, or its place is taken."""


class MissingExtraError(ScroliqError, ImportError):
    """An optional dependency is not installed."""


class InputWarning(UserWarning):
    """Something that changes no figure is worth knowing, or a run of 0.1.0 has a notice."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the package {module}. Install it with "
            f'pip install ".[{extra}]" in a checkout of panorai-scroliq.'
        ) from error


def some(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items for a message."""
    first = [repr(str(item)) for item in islice(items, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")
