"""Flags that are made from declarations, so that an option is written down once."""

import dataclasses
import inspect
import runpy
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from cyclopts import Parameter
from docstring_parser import parse_from_object

from ..core.errors import InputError, some
from ..core.options import words
from ..core.protocol import EvaluationProtocol
from ..io.paths.files import display_path, is_url, read_bytes
from ..registry import EVALUATORS, KNOWN
from ..runs.evaluator import SIDES, Evaluator
from ..sphere.datasets.presets import dataset_named
from ..sphere.panoramas.own.metric import OwnMetric

if TYPE_CHECKING:
    from ..runs.sources import Source
    from ..runs.terms import Terms


@dataclasses.dataclass(frozen=True)
class Flags:
    """The fields of a dataclass as one group of flags. A flag that is not given is left out."""

    declaration: type
    group: str
    prefix: str = ""
    only: Collection[str] | None = None
    metrics: str = ""
    """What the help of ``--metrics`` adds."""
    short: bool = False
    """Whether ``--seed`` may stand for ``--control-seed``, and so on."""

    @property
    def _fields(self) -> list[dataclasses.Field[Any]]:
        fields = dataclasses.fields(self.declaration)
        return [field for field in fields if self.only is None or field.name in self.only]

    def parameters(self) -> list[inspect.Parameter]:
        """Return a keyword for each field, with its docstring as the help."""
        helps, parameters = ChainMap(*map(_docstrings, self.declaration.__mro__)), []
        for field in self._fields:
            several = _item_type(field.type) is not None
            note = self.metrics if field.name == "metrics" else _default_note(field.default)
            shortened = self.short and field.name.startswith("control_")
            flag = Parameter(
                alias=[f"--{field.name.removeprefix('control_')}"] if shortened else [],
                group=self.group,
                help=f"{helps[field.name]}{note}",
                consume_multiple=several,
            )
            plain = str if field.type is Any else field.type
            annotation = Annotated[(list[str] if several else plain) | None, flag]  # type: ignore[valid-type, operator]
            name, kind = self.prefix + field.name, inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
        return parameters

    def given(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        """Pick this group's values out of a command's keywords."""
        return {
            field.name: _metrics(value)
            if field.name == "metrics"
            else _converted(value, field.type, self.prefix + field.name)
            for field in self._fields
            if (value := flags.get(self.prefix + field.name)) is not None
        }


@cache
def _docstrings(declaration: type) -> dict[str, str | None]:
    documented = (
        parse_from_object(declaration).params if dataclasses.is_dataclass(declaration) else ()
    )
    return {field.arg_name: field.description for field in documented}


def option_flags(evaluator: Evaluator, *, without: Collection[str] = ()) -> Flags:
    """Return the flags of an evaluator's options."""
    without = {*without, *evaluator.inputs.selection.names()}
    offered = [name for name in evaluator.options.offered() if name not in without]
    choices, short = _metric_choices(evaluator), evaluator.command is not None
    return Flags(evaluator.options, "Options", only=offered, metrics=choices, short=short)


def selection_flags(evaluator: Evaluator) -> Flags:
    """Return an evaluator's own flags that select samples."""
    return Flags(evaluator.inputs.selection, "Parameters")


def _metric_choices(evaluator: Evaluator) -> str:
    fields = dataclasses.fields(evaluator.options)
    required: Any = {field.name: 1 for field in fields if field.default is dataclasses.MISSING}
    names = ", ".join(metric.name for metric in evaluator.declare(evaluator.options(**required)))
    own = ", or FILE.py:NAME for your own" if "own_metrics" in evaluator.options.names() else ""
    return f" Choices: {names}{own}."


def _metrics(tokens: Sequence[str]) -> list[Any]:
    """Read ``--metrics``. It alone runs a file, and only one that the user has typed."""
    found: list[Any] = []
    for token in tokens:
        for word in [token] if Path(token.rpartition(":")[0]).is_file() else words([token]):
            found.append(_own_metric(word) if ":" in word or word.endswith(".py") else word)
    return found


def _own_metric(word: str) -> OwnMetric:
    path, _, name = word.rpartition(":")
    if not (path.endswith(".py") and (file := Path(path).expanduser().absolute()).is_file()):
        raise InputError(f"--metrics {word} names no local Python file. Write FILE.py:NAME.")
    defined = _defined_in(file, file.read_bytes())
    own = {key: one for key, one in defined.items() if isinstance(one, OwnMetric)}
    if name not in own:
        raise InputError(
            f"{path} has no metric {name!r}. Declare it with @ps.pixel_metric or @ps.sample_metric"
            + (f", or choose from {some(own, 20)}." if own else ".")
        )
    return own[name]


@cache
def _defined_in(file: Path, _content: bytes) -> dict[str, Any]:
    """Run a file once, under a name that workers will not try to import."""
    try:
        return runpy.run_path(str(file))
    except Exception as error:
        raise InputError(f"{file} raised {type(error).__name__}: {error}") from error


def reading_flags(evaluator: Evaluator, side: str) -> Flags:
    """Return the flags that say how the files of the prediction or of the reference are read."""
    inputs = evaluator.inputs
    fields = inputs.reading_fields if side in inputs.sides else ()
    return Flags(inputs.reading, f"Reading the {side}", f"{side}_", fields)


def source_of(evaluator: Evaluator, side: str, path: str, flags: Mapping[str, Any]) -> "Source":
    """Return one side, with what its flags declare."""
    selection = selection_flags(evaluator).given(flags)
    if side == "reference" and flags.get("split") is not None:
        selection["split"] = flags["split"]
    source: Any = evaluator.inputs.source
    how = {"listed": bool(flags.get("samples")), "ignore_case": bool(flags.get("ignore_case"))}
    return source()(evaluator, path, reading_of(evaluator, side, flags), selection, **how)


def reading_of(evaluator: Evaluator, side: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the flags declare about one side's files. ``--dataset`` is the reference's."""
    reading = reading_flags(evaluator, side).given(flags)
    if side == "reference" and not (flags.get("dataset") or reading.get("dataset")):
        shared = evaluator.inputs.reading.names()  # an option that says how to read too
        options = option_flags(evaluator).given(flags)
        reading = {name: value for name, value in options.items() if name in shared} | reading
    if (name := flags.get("dataset")) and side == "reference":
        if reading.get("dataset", name) != name:
            raise InputError("--dataset is short for --reference-dataset. Give one of them.")
        reading["dataset"] = name
    return reading


def options_of(evaluator: Evaluator, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the flags, and those that a named dataset brings."""
    reading, own = reading_of(evaluator, "reference", flags), {}
    if reading.get("dataset") and not reading.get("labels"):
        own = dict(dataset_named(reading["dataset"]).scorable(evaluator.name).options)
    return own | evaluator.inputs.selection_options(flags) | option_flags(evaluator).given(flags)


def with_flags(function: Callable[..., int], *groups: Flags, **fixed: Any) -> Callable[..., int]:
    """Make a command of ``function(*, ..., **flags)``, with groups of flags for its ``**flags``.

    The ``fixed`` arguments are no flags of it.
    """

    def command(**keywords: Any) -> int:
        return function(**fixed, **keywords)

    *own, _ = inspect.signature(function).parameters.values()
    parameters = [parameter for parameter in own if parameter.name not in fixed]
    parameters += [parameter for group in groups for parameter in group.parameters()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def evaluator_command(
    function: Callable[..., int], evaluator: Evaluator, sides: Sequence[str], *idle: str
) -> Callable[..., int]:
    """Make one evaluator's ``score`` or ``freeze``, without the flags that do not apply to it."""
    absent = {"dataset", *SIDES} - {*evaluator.flags, *evaluator.inputs.sides} | {*idle}
    absent |= set() if evaluator.papers else {"paper"}
    if not evaluator.per_sample or evaluator.command:  # a whole surface is a single sample
        absent |= {"samples", "how", "ignore_case"}
    absent &= inspect.signature(function).parameters.keys()
    readings = (reading_flags(evaluator, side) for side in sides)
    groups = selection_flags(evaluator), option_flags(evaluator), *readings
    command = with_flags(function, *groups, evaluator=evaluator, **dict.fromkeys(absent))
    command.__doc__ = (function.__doc__ or "").format(
        evaluator=evaluator.name,
        subject=evaluator.subject,
        example=f" {evaluator.example}".rstrip(),
    )
    return command


def protocol_terms(
    evaluator: Evaluator, paths: Sequence[str], options: Mapping[str, Any]
) -> "list[Terms]":
    """Read the files or signatures of ``--protocol``, beside which no option may be given."""
    from ..runs.citing.signatures import is_signature
    from ..runs.terms import Terms

    metrics = options.get("metrics", ())
    if any(map(callable, metrics)):  # which a protocol keeps only the hashes of
        options = {name: value for name, value in options.items() if name != "metrics"}
    if paths and options:
        raise InputError(
            f"A protocol fixes every option, so {some(options)} cannot be given beside it. "
            "Leave it out, or freeze another protocol."
        )
    found = []
    for path in paths:
        signed = Terms.of_signature(path, KNOWN, metrics) if is_signature(path) else None
        if signed and signed.protocol:
            protocol = signed.protocol
        elif is_url(path):
            protocol = EvaluationProtocol.from_json(read_bytes(path))
        else:
            protocol = EvaluationProtocol.load(path)
        if protocol.evaluator != evaluator.name:
            other = EVALUATORS.get(protocol.evaluator)
            raise InputError(
                f"{display_path(path)} is a protocol for {protocol.evaluator!r}. Run it as "
                f"`{(other and other.command) or f'score {protocol.evaluator}'}`, or give one for "
                f"{evaluator.name!r}."
            )
        found.append(signed or Terms.of_protocol(protocol, [evaluator], metrics=metrics))
    return found


def _default_note(default: Any) -> str:
    if default is dataclasses.MISSING:
        return " Required."
    values = default if isinstance(default, tuple) else [default]
    return f" Default: {' '.join(map(str, values))}." if default else ""


def _item_type(annotation: Any) -> Any:
    """Return the type of a list's items, if a field may be a list."""
    for choice in (annotation, *get_args(annotation)):
        if get_origin(choice) in (Sequence, tuple):
            return get_args(choice)[0]
    return None


def _converted(value: Any, annotation: Any, name: str) -> Any:
    """Read a list, whose items are parted by spaces or commas. One whole number may be a count."""
    if (item_type := _item_type(annotation)) is None:
        return value
    items = words(value)
    items = [] if name.endswith("invalid") and items == ["none"] else items
    try:
        if int in get_args(annotation) and len(items) == 1 and items[0].isdecimal():
            return int(items[0])
        return list(map(item_type, items))
    except ValueError:
        wanted = "whole numbers" if item_type is int else "numbers"
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{flag} is {' '.join(value)!r}. Give {wanted}.") from None
