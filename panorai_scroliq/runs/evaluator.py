"""How an evaluator is declared: all that the rest of the package knows about it.

Declarations are light, so that commands start quickly. They reach heavier code through the
``__init__.pyi`` of their own package, which imports each name at its first use.
"""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..core.attrs import plain_attrs
from ..core.errors import InputError, some
from ..core.findings import Finding
from ..core.metrics import BIN_EDGES, COUNTS, Averaging, Metric, Scalar, Statistic
from ..core.options import Choices, Options, Reading, SampleOptions
from .citing.presets import Preset, read_presets

if TYPE_CHECKING:
    import xarray as xr

    from .run import Run
    from .sources import Source
    from .terms import Terms

T = TypeVar("T")
Lazy = Callable[[], T]
"""Returns code that is imported at its first use, as ``lambda: ranges.range_metrics`` does."""
Digests = Callable[[Any, Any, str, bool, Any], "xr.DataArray"]
"""``digests(inputs, data, side, tolerate, reference)`` returns the SHA-256 of each sample.

Those of a prediction may come in the order of its ``reference``, unless that is None.
"""
EquivalentDigests = Callable[[Any, Any], Iterator["xr.DataArray"]]
"""``function(inputs, reference)`` yields the other digests that equal content can have."""
Trial = Callable[["Evaluator", Any, Any], "xr.Dataset"]
"""``function(evaluator, reference, options)`` raises now, or when its result is computed.

The attrs of that result are further pins.
"""
PINNED = "pinned_content"
"""The attr of a reference that passed its trial when it was frozen, and is not doubted again."""
SIDES = ("prediction", "reference")
_RESERVED = (
    *("sample", "lat", "lon", "channel", "status", "reason", "notice", "scored_as"),
    *("prediction_digest", "reference_digest", "run", "model", "metric", "protocol", "group"),
)


class Fault(NamedTuple):
    """A sample that is missing or failed, or a whole prediction that is refused."""

    status: str
    sample: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What an evaluator takes: how commands read it, and how its content is recognised."""

    sides: tuple[str, ...] = SIDES
    """An evaluator without a reference has the first alone."""
    source: Lazy["type[Source]"] | None = None
    """What opens a path that a command is given."""
    reading: type[Reading] = Reading
    """What can be declared about the files of each side."""
    reading_fields: tuple[str, ...] | None = None
    """The fields of ``reading`` that apply, if not all."""
    selection: type[Choices] = Choices
    """Its own flags that select samples on both sides, such as ``--pairs``."""
    selection_options: Callable[[Mapping[str, Any]], dict[str, Any]] = field(default=lambda _: {})
    """The options that a command's flags set by selecting, so that a protocol holds them."""
    relabel: Lazy[Callable[[Any, Any, Any], Any]] | None = None
    """``relabel(prediction, reference, options)`` pairs samples whose labels need not be equal."""
    regroup: Lazy[Callable[[Any, Any], Any]] = field(default=lambda: lambda sides, _: sides)
    """``regroup(sides, options)`` makes the samples, where those are not the inputs' own."""
    sample_per_file: bool = True
    """Whether two single files are one sample, whatever their names."""
    digests: Lazy[Digests] | None = None
    """What hashes each sample. A spec has one hash of its own, and needs none."""
    equivalent_digests: Lazy[EquivalentDigests] | None = None
    """What is tried before a reference is refused as other than the pinned one."""
    trial: Lazy[Trial] | None = None
    """What a reference must pass before a protocol pins it."""
    dry_run: Lazy[Callable[["Terms", "Source", Sequence[str]], list[Fault]]] | None = None
    """What finds the faults of a prediction of these samples without its reference."""
    shared_attrs: tuple[str, ...] = ("units",)
    """The attrs that a result takes from its reference. Comparable runs agree in them."""

    def arguments(self, prediction: Any, reference: Any) -> tuple[Any, ...]:
        """Return the sides that the evaluator's function takes."""
        if reference is not None and "reference" not in self.sides:
            raise InputError("This evaluator takes no reference. Leave it out.")
        return (prediction, reference)[: len(self.sides)]


@dataclass(frozen=True)
class Evaluator:
    """One kind of evaluation. `registry.EVALUATORS` lists them."""

    name: str
    options: type[Options]
    declare: Callable[[Any], Sequence[Metric]]
    """Every metric that can be asked for under the given options. One is ``coverage``."""
    statistics: Sequence[Statistic] = ()
    _: KW_ONLY
    function: Lazy[Callable[..., "xr.Dataset"]]
    """``function(prediction, reference, **options)``, which may also take ``on_error``."""
    inputs: Inputs
    command: str | None = None
    """The command that scores it, if not ``score NAME``."""
    subject: str = "predictions"
    """What it scores, for its commands' help."""
    example: str = ""
    """Flags for the example there, with all that are required."""
    flags: tuple[str, ...] = ()
    """``dataset``, if its commands take that."""
    item: str = "sample"
    """The dimension of its results: what they have one row for."""
    run: Lazy["type[Run]"] | None = None
    """The class of its runs, if not `SampleRun`."""
    how: Averaging = "mean"
    """The averaging of its figures, unless the user or the protocol chooses another."""
    headline: str | None = None
    """The metric that plots and rankings show unasked, if not the first."""
    scorecard: Sequence[Metric] = field(default=(), hash=False)
    """The figures that lead every table. Those that it does not declare belong to no protocol: a
    run has them if it was judged whole."""
    axes: Callable[[Any], Mapping[str, Sequence[Any]]] = field(default=lambda _: {})
    """The labels of the axes that its variables add, under the given options."""
    papers: str | None = None
    """The package whose ``papers.toml`` has its presets. Its options then have a ``script``."""
    tallies: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The attrs in which a result may count something of its inputs, with their captions."""
    limitations: Sequence[str] = ()
    """What its figures do not show, under any options."""
    verdicts: Lazy[Callable[[Any], list[Finding]]] | None = None
    """What judges a run. A comparison calls no run better unless its ``control`` passed."""
    views: Lazy[type[Any]] | None = None
    """The subclass of `report.views.Views` that makes its plots and tables for the report."""

    @property
    def per_sample(self) -> bool:
        """Whether its results have a row for each sample, so that they can be averaged."""
        return self.item == "sample"

    def presets(self) -> Mapping[str, Preset]:
        """Return the published scripts that it can follow, by name."""
        return read_presets(self, self.papers) if self.papers else {}

    def preset(self, options: Options) -> Preset | None:
        """Return the published script that some options follow, if any."""
        script = getattr(options, "script", None)
        return self.presets().get(script.paper) if script else None

    def score(self, *sides: Any, on_error: str, **options: Any) -> "xr.Dataset":
        """Call the evaluator's public function."""
        function = self.function()
        if "on_error" in inspect.signature(function).parameters:
            options["on_error"] = on_error
        return function(*sides, **options)

    def declared(self, options: Options) -> dict[str, Metric]:
        """Return every metric that can be asked for, as the options' rules count it."""
        metrics = self.declare(options)
        if isinstance(options, SampleOptions) and not options.strict:
            metrics = [m if m.worst is None else replace(m, worst=None) for m in metrics]
        own, statistics = options.added()
        if own:
            self._require_free_names(options, metrics, own, statistics)
        return {metric.name: metric for metric in (*metrics, *own)}

    def _require_free_names(
        self, options: Options, built_in: Sequence[Metric], own: list[Metric], sums: list[Statistic]
    ) -> None:
        """Refuse an own metric whose name a result, a summary, a record or a table needs."""
        variables: list[Metric | Statistic] = [*built_in, *self.statistics, *sums]
        names, dims = [one.name for one in variables], [d for one in variables for d in one.dims]
        taken = {*names, *dims, *_RESERVED, *COUNTS, *BIN_EDGES, *chain(*BIN_EDGES.values())}
        taken |= {f"{dim}_{suffix}" for dim in dims for suffix in ("name", "number")}
        for one in (*built_in, *own):
            taken |= {f"pooled_{one.name}", f"{one.name}_samples"}
        for name in (metric.name for metric in own):
            if name in taken or name not in (options.metrics or ()):
                raise InputError(
                    f"An own metric cannot be named {name!r}, which the {self.name} evaluator "
                    "uses. Rename the function, or give it a name=."
                )

    def statistics_under(self, options: Options) -> list[Statistic]:
        """List the statistics that a result may have, with those of own metrics."""
        return [*self.statistics, *options.added()[1]]

    def metrics(self, options: Options) -> list[Metric]:
        """Select the metrics that the options ask for. Coverage is never left out."""
        declared = self.declared(options)
        if options.metrics is None:
            return [metric for metric in declared.values() if metric.default]
        if unknown := [name for name in options.metrics if name not in declared]:
            raise InputError(
                f"The {self.name} evaluator has no metric {some(unknown)}. "
                f"Choose from {', '.join(declared)}."
            )
        asked = {*options.metrics, "coverage"}
        return [metric for metric in declared.values() if metric.name in asked]

    def figures(self, options: Options) -> list[Metric]:
        """List what a run may have: the scorecard, and then the rest of its metrics."""
        own, declared = {m.name: m for m in self.metrics(options)}, self.declared(options)
        own = {name: m for name, m in declared.items() if name in own or m.unasked}
        unasked = declared.keys() - own.keys()
        return list(({m.name: m for m in self.scorecard if m.name not in unasked} | own).values())

    def most_telling_first(self, scalars: Iterable[Scalar]) -> list[Scalar]:
        """Put figures in the order to be shown: the headline first, and coverage last."""
        return sorted(scalars, key=lambda one: (one.name != self.headline, one.metric.coverage))

    def options_of(self, attrs: Mapping[Any, Any]) -> Any:
        """Rebuild the options from a result's attrs or a protocol's parameters."""
        return self.options.from_stored(plain_attrs(attrs))

    def reading(self, given: Mapping[str, Any]) -> Any:
        """Check what is declared about files, and refuse what would have no effect on them."""
        reading = self.inputs.reading.from_dict(given)
        used = self.inputs.reading_fields or reading.names()
        if idle := [n for n, v in reading.to_dict().items() if n not in used and v is not None]:
            raise InputError(
                f"{idle[0]} does not apply to {self.name} files. Leave it out, or change the kind."
            )
        return reading

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, as a class is, since formulas may be lambdas."""
        module = sys.modules[self.declare.__module__]
        (name,) = (name for name, value in vars(module).items() if value is self)
        return pkgutil.resolve_name, (f"{module.__name__}:{name}",)


def evaluator_of(result: Any, among: Collection[Evaluator]) -> Evaluator:
    """Return the evaluator that made a result, a summary or a comparison."""
    name, known = getattr(result, "attrs", {}).get("evaluator"), {e.name: e for e in among}
    if not isinstance(name, str):
        raise InputError(
            f"This {type(result).__name__} is not a result: its attrs name none of the evaluators "
            f"{', '.join(known)}. Pass what a function such as ps.range_metrics returned."
        )
    if name not in known:
        raise InputError(
            f"This is a result of the {name:.80} evaluator. Give one of {some(known, 20)}."
        )
    return known[name]
