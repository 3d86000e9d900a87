"""What the measuring of one sample gives."""

from dataclasses import dataclass
from typing import Literal

from .metrics import Sums

OnError = Literal["raise", "record"]


@dataclass(frozen=True)
class Outcome:
    """The statistics of one sample, with the metrics that are measured directly."""

    values: Sums
    status: Literal["ok", "missing", "failed"] = "ok"
    reason: str = ""
