"""The inputs of evaluators whose samples are a few arrays each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...runs.evaluator import Digests, Inputs, Lazy
from .. import vectors

if TYPE_CHECKING:
    import xarray as xr

    from ...runs.sources import Source

Variables = Mapping[str, tuple[str, ...]]
"""The variables of a kind of dataset, the main one first, each with the dimensions of one item."""


@dataclass(frozen=True, kw_only=True)
class Vectors(Inputs):
    """Datasets whose variables hold numbers, and perhaps ``valid`` and ``fault``."""

    variables: Variables = field(hash=False)
    builder: str
    """The public function that labels arrays as such a dataset, for messages."""
    reader: Lazy[Callable[..., "xr.Dataset"]]
    """``reader(path, samples=, missing_ok=, on_error=, **reading)`` reads files."""
    convention: Lazy[Callable[["xr.Dataset"], str | None]] | None = None
    """``convention(dataset)`` returns what its numbers mean, which enters the digest."""
    source: Lazy["type[Source]"] | None = lambda: vectors.VectorSource
    digests: Lazy[Digests] | None = lambda: vectors.sample_digests
