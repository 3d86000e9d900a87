"""The inputs of evaluators whose samples are a few arrays each."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...core.evaluator import Deferred, Inputs

Variables = Mapping[str, tuple[str, ...]]
"""The variables of a kind of dataset, the main one first, each with the dimensions of one item."""


@dataclass(frozen=True, kw_only=True)
class Vectors(Inputs):
    """Datasets whose variables hold numbers, and perhaps ``valid`` and ``fault``."""

    variables: Variables
    builder: str
    """The public function that labels arrays as such a dataset, for messages."""
    reader: Deferred
    """``reader(path, samples=, missing_ok=, on_error=, **reading)`` reads files."""
    convention: Deferred | None = None
    """``convention(dataset)`` returns what its numbers mean, which enters the digest."""
    source: Deferred | None = "io.sources:VectorSource"
    digests: Deferred | None = "sphere.vectors.dataset:sample_digests"
