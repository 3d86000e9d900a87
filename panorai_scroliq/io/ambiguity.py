"""Refusing files that can be read in two ways, unless a protocol of 0.1.0 stands for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..core.errors import InputError

_as_declared = ContextVar("as_declared", default=False)


class AmbiguousError(InputError):
    """A file needs a declaration. That is no fault of a model, so it never fails just a sample."""


def is_as_declared() -> bool:
    """Tell whether files are being read `as_declared`."""
    return _as_declared.get()


def refuse_ambiguous(message: str) -> None:
    """Raise, unless files are being read `as_declared`."""
    if not is_as_declared():
        raise AmbiguousError(message)


@contextmanager
def as_declared(declared: bool = True) -> Iterator[None]:
    """Let readers take ambiguous files in their usual meaning, for runs that were stored so."""
    token = _as_declared.set(declared)
    try:
        yield
    finally:
        _as_declared.reset(token)
