"""The hash of a function: its source, and the values and helpers that it reads."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from textwrap import dedent
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ....core.canonical import json_sha256

_SOURCES: WeakKeyDictionary[FunctionType, Any] = WeakKeyDictionary()
"""Each function's source as it was first seen, since its file may be edited while it runs."""


def function_sha256(function: Any) -> str:
    """Hash a function, a ``partial``, a method or a callable object, the same in any process."""
    return json_sha256(_of_callable(function, ()))


def is_users(module: Mapping[str, Any]) -> bool:
    """Tell by a module's variables whether it is a script or a notebook, and not installed."""
    package = str(module.get("__name__")).partition(".")[0]
    is_library = package in sys.stdlib_module_names or package == __name__.partition(".")[0]
    return not is_library and "-packages" not in str(module.get("__file__"))


def _of_callable(function: Any, path: tuple[Any, ...]) -> Any:
    function, path = inspect.unwrap(function), (*path, function)
    if isinstance(function, partial):
        return [_of_callable(function.func, path), _plain([function.args, function.keywords], path)]
    if inspect.ismethod(function):
        state = getattr(function.__self__, "__dict__", None)
        return [_of_callable(function.__func__, path), _plain(state, path)]
    if not isinstance(function, FunctionType):
        method = getattr(function, "forward", function.__call__)  # torch's modules have the first
        return _of_callable(method, path) if inspect.ismethod(method) else function.__name__
    code, path = function.__code__, (*path, function)
    if function not in _SOURCES:
        _SOURCES[function] = _bytecode(code)
        if code.co_name != "<lambda>":  # whose source would be its line, with all else on it
            with suppress(OSError):
                _SOURCES[function] = dedent(inspect.getsource(code))
    read = {name: function.__globals__.get(name) for name in _globals_read(code)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            read[name] = cell.cell_contents
    values = [function.__defaults__, function.__kwdefaults__, read]
    return [_SOURCES[function], _plain(values, path)]


def _plain(value: Any, path: tuple[Any, ...]) -> Any:
    """Spell out data and functions. Anything else, such as a network or a cache of one, is None."""
    if any(value is outer for outer in path):
        return None
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, int | float | complex | str | bytes | range | slice):
        return repr(value)
    if isinstance(value, set | frozenset):
        return sorted(str(_plain(item, path)) for item in value)
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        found = {str(_plain(key, path)): _plain(item, (*path, value)) for key, item in items}
        return {key: item for key, item in found.items() if item is not None} or None
    if not callable(value) or isinstance(value, type):
        return _of_settings(value, path)
    inner = inspect.unwrap(value)
    homes = [outer.__globals__ for outer in path if isinstance(outer, FunctionType)]
    home = getattr(inner, "__globals__", None)
    if isinstance(inner, partial) or (home and (is_users(home) or any(home is h for h in homes))):
        return _of_callable(value, path)
    return getattr(inner, "__name__", None)  # a library's, whose source changes with its version


def _of_settings(value: Any, path: tuple[Any, ...]) -> Any:
    """Spell out a dataclass or a namespace, in which scripts keep their settings."""
    is_settings = hasattr(value, "__dataclass_fields__") or "Namespace" in type(value).__name__
    if not is_settings or isinstance(value, type | ModuleType):
        return None
    return _plain(getattr(value, "__dict__", None), (*path, value))


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner)


def _bytecode(code: CodeType) -> list[Any]:
    """Stand in for a source that Python has not kept. It differs between versions of Python."""
    constants = [_bytecode(c) if isinstance(c, CodeType) else _plain(c, ()) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
