"""The public signatures and flags, read as a user would read them: by `inspect` and `--help`."""

import dataclasses
import inspect
import io
import os
import pkgutil
import re
import tomllib
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

from rich.console import Console, ConsoleDimensions

import panorai_scroliq as ps

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
SCRIPTS = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["scripts"]


def run(line):
    """Run a command line in this process, and give its exit code and its standard output."""
    program, *arguments = line.split()
    code, out = 0, io.StringIO()
    with redirect_stdout(out), redirect_stderr(io.StringIO()), suppress(SystemExit):
        code = pkgutil.resolve_name(SCRIPTS[program])(arguments)
    return code, out.getvalue()


def signatures():
    """Describe each public name, and each public member of a class."""
    found = {}
    for prefix, module in ("ps", ps), ("ps.plot", ps.plot), ("ps.evaluation", ps.evaluation):
        for name in module.__all__:
            found |= _described(f"{prefix}.{name}", getattr(module, name))
    return found


def _described(name, thing):
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        bases = [b for b in thing.__mro__ if b.__module__ == "builtins" or b.__name__ in ps.__all__]
        return {name: {"bases": [base.__name__ for base in bases]}}
    if not callable(thing):
        return {name: {}}
    parameters = inspect.signature(thing).parameters.values()
    found = {name: {"parameters": [_parameter(parameter) for parameter in parameters]}}
    if inspect.isclass(thing):
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        found[name]["fields"] = [field.name for field in fields]
        for member in dir(thing):
            if not member.startswith("_") and member not in found[name]["fields"]:
                found |= _described(f"{name}.{member}", getattr(thing, member))
    return found


def _parameter(parameter):
    """Give the name, the kind and, if there is one, the default."""
    default = [] if parameter.default is parameter.empty else [repr(parameter.default)]
    return [parameter.name, parameter.kind.name.lower(), *default]


def flags(command):
    """Describe the flags and arguments of a command, and of each command below it."""
    # cyclopts keeps a console, with its width, from an earlier call.
    wide = mock.patch.object(Console, "size", ConsoleDimensions(1000, 50))
    with mock.patch.dict(os.environ, COLUMNS="1000"), wide:
        text = re.sub(r"\x1b\[[\d;]*m", "", run(f"{command} --help")[1])
    if text.startswith("usage:"):  # argparse, whose first line brackets what is optional
        required = re.sub(r"\[.*?\]|\(.*?\)", "", text.splitlines()[0]).split()
        rows = re.findall(r"^  (--\S+) ?([A-Z_]*)", text, re.MULTILINE)
        return {
            command: {name: _flag(value, "[required]" * (name in required)) for name, value in rows}
        }
    found = {command: {}}
    for name, rest in re.findall(r"^[│|] [* ]{0,3}([\w-]+)(.*)[│|]$", text, re.MULTILINE):
        if name.startswith("--") or name.isupper():
            found[command][name] = _flag(rest.split("  ")[0], rest)
        else:
            found |= flags(f"{command} {name}")
    return found


def _flag(value, text):
    default = re.search(r"\[default: (.*?)\]|Default: (.*?)\.(?: |$)", text)
    choices = re.search(r"\[choices: (.*?)\]", text)
    described = {
        "values": "several" if "..." in value else len(re.findall(r"\b[A-Z_]+\b", value)),
        "required": "[required]" in text,
        "default": default and (default[1] or default[2]),
        "choices": choices and choices[1].split(", "),
    }
    return {key: fact for key, fact in described.items() if fact}
