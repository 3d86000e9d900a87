"""How an evaluator is declared: all that the rest of the package knows about it.

Declarations are light, so that commands start quickly. They reach heavier code through the
``__init__.pyi`` of their own package, which imports each name at its first use.
"""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.attrs import plain_attrs
from ..core.errors import InputError, some
from ..core.metrics import Averaging, Metric, Scalar, Statistic
from ..core.notices import Notice
from ..core.options import Options, Reading

if TYPE_CHECKING:
    import xarray as xr

    from .sources import Source

T = TypeVar("T")
Lazy = Callable[[], T]
"""Returns code that is imported at its first use, as ``lambda: ranges.range_metrics`` does."""
Digests = Callable[[Any, Any, str, bool], "xr.DataArray"]
"""``digests(inputs, data, side, tolerate)`` returns the SHA-256 of each sample."""
Labelled = TypeVar("Labelled", "xr.Dataset", "xr.DataArray")
SIDES = ("prediction", "reference")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What an evaluator takes: how commands read it, and how its content is known again."""

    sides: tuple[str, ...] = SIDES
    """An evaluator without a reference has the first alone."""
    source: Lazy["type[Source]"] | None = None
    """The `runs.sources.Source` that opens a path. Without one, there is no ``score`` command."""
    reading: type[Reading] = Reading
    """The class of what can be declared about the files."""
    reading_fields: tuple[str, ...] | None = None
    """Its fields that apply, if not all."""
    sample_per_file: bool = True
    """Whether two single files are one sample, whatever their names."""
    digests: Lazy[Digests] | None = None
    """``digests(inputs, data, side, tolerate)`` returns the SHA-256 of each sample."""
    seal: Lazy[Any] | None = None
    """Or ``seal(reference, trusting)`` returns one SHA-256 of the whole reference."""
    sealed_as: tuple[str, ...] = ()
    """The attrs in which a result then keeps the digest of each side."""
    subject: str | None = None
    """The attr that names what was evaluated, if the samples do not."""
    shared_attrs: tuple[str, ...] = ("units",)
    """The attrs that a result takes from its reference. Comparable runs agree in them."""

    def given(self, prediction: Any, reference: Any) -> tuple[Any, ...]:
        """Return the arguments of the evaluator's function."""
        if reference is not None and "reference" not in self.sides:
            raise InputError("This evaluator takes no reference. Leave it out.")
        return (prediction, reference)[: len(self.sides)]


@dataclass(frozen=True, kw_only=True)
class Rows:
    """What a result has one row for. By default that is a sample."""

    dim: str = "sample"
    label: str = "sample"
    """The variable that names a row."""
    summarize: Lazy[Any] | None = None
    """``summarize(results, evaluator, how, by)`` returns the figures of the set."""
    restore: Lazy[Any] | None = None
    """``restore(result, evaluator)`` undoes what ``fillna`` and ``where`` did to its variables."""
    averaged: bool = True
    """Whether each row has the metrics, which are averaged or pooled as ``how`` says."""
    out_of_core: bool = False
    """Whether there may be more rows than fit in memory."""
    passing: str = "evaluated"
    """The count in a summary that equals ``expected`` when a command exits 0."""
    listed: tuple[str, ...] = ()
    """The variables that a table of rows shows besides the metrics."""
    frozen: tuple[str, ...] = ()
    """The variables that are copies of the reference, and so equal in comparable runs."""
    of_reference: tuple[str, ...] = ()
    """Further variables that a stack of runs keeps once."""
    later: tuple[str, ...] = ()
    """Variables and attrs that format version 1 lacked. They do not make a run another one."""
    details: str | None = None
    """A further dimension, such as the faces, that only plots and reviews read. No run keeps it."""

    def expanded(self, data: Labelled) -> Labelled:
        """Add the dimension to a single row."""
        return data if self.dim in data.dims else data.expand_dims(self.dim)

    def labels(self, data: Labelled) -> list[str]:
        """List the rows' labels as text, or their positions if there are none."""
        whole = self.expanded(data)
        labels = whole.get_index(self.dim) if self.label == self.dim else whole[self.label].values
        return list(map(str, labels.tolist()))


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
    subject: str = "predictions"
    """What it scores, for its commands' help."""
    example: str = ""
    """Flags for the example there, with all that are required."""
    rows: Rows = Rows()
    how: Averaging = "mean"
    """The averaging that ``score`` shows, unless a flag or the protocol chooses one."""
    headline: str | None = None
    """The metric that plots and rankings show unasked, if not the first."""
    flags: tuple[str, ...] = ()
    """Further flags that its commands take, such as ``pairs``, ``paper`` and ``dataset``."""
    axes: Callable[[Any], Mapping[str, Sequence[Any]]] = field(default=lambda _: {})
    """The labels of the axes that its variables add, under the given options."""
    notices: Sequence[Notice] = ()
    """What it tells users whose data contradicts what they declared."""
    limitations: Sequence[str] = ()
    """What its figures do not show, under any options."""
    verdicts: Lazy[Any] | None = None
    """``verdicts(run)`` returns a `Finding` for each piece of evidence. A comparison calls no run
    better unless the one named ``control`` passed."""
    views: Lazy[type[Any]] | None = None
    """The class that makes its plots and tables for the report."""

    def score(self, *sides: Any, on_error: str, **options: Any) -> "xr.Dataset":
        """Call the function."""
        function = self.function()
        tolerant = "on_error" in inspect.signature(function).parameters
        return function(*sides, **options, **({"on_error": on_error} if tolerant else {}))

    def metrics(self, options: Options) -> list[Metric]:
        """Select the metrics that the options ask for. Coverage is never left out."""
        declared = {metric.name: metric for metric in self.declare(options)}
        if options.metrics is None:
            return [metric for metric in declared.values() if metric.default]
        if unknown := [name for name in options.metrics if name not in declared]:
            raise InputError(
                f"The {self.name} evaluator has no metric {some(unknown)}. "
                f"Choose from {', '.join(declared)}."
            )
        asked = {*options.metrics, "coverage"}
        return [metric for metric in declared.values() if metric.name in asked]

    def options_of(self, attrs: Mapping[Any, Any]) -> Any:
        """Rebuild the options from a result's attrs or a protocol's parameters."""
        attrs = plain_attrs(attrs)
        return self.options.from_dict({k: attrs[k] for k in self.options.names() if k in attrs})

    def metrics_of(self, attrs: Mapping[Any, Any]) -> list[Metric]:
        """List the metrics of a result, from its attrs, or of a protocol, from its parameters."""
        return self.metrics(self.options_of(attrs))

    def scalars_of(self, attrs: Mapping[Any, Any]) -> list[Scalar]:
        """List those metrics as single numbers."""
        return [
            Scalar(metric, label)
            for metric in self.metrics_of(attrs)
            for label in (metric.labels if metric.dims else [None])
        ]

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
