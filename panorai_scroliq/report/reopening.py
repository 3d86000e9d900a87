"""Finding what each run scored among the paths that ``report`` is given."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from ..api.stores import open_store
from ..core.canonical import thaw
from ..core.errors import InputError, InputWarning, ScroliqError, some
from ..io.store.folder import is_store
from ..registry import evaluator_of
from ..runs.compare.matching import Runs
from ..runs.labels import REFERENCE_READING
from ..runs.protocols.digests import DIGESTS
from ..runs.protocols.freezing import protocol_of
from ..runs.sources import Reference, Source
from .inputs import PICTURED, WithInputs
from .runs import views_of

Reader = Callable[[str], WithInputs]
"""Reads a path as one run's prediction, and refuses it unless that is what the run scored."""
_WAY_OUT = (
    "Check the paths, or leave that one out. If they are right, repeat the command that scored it "
    "with --report."
)


@dataclass(frozen=True)
class Wanted:
    """A run whose inputs are looked for."""

    name: str
    among: Runs
    ignore_case: bool

    @property
    def run(self) -> xr.Dataset:
        """The run itself."""
        return self.among[self.name]

    @cached_property
    def telling(self) -> list[str]:
        """A few samples that it has, and one that tells it from each other run."""
        run, column = self.run, DIGESTS[0] if DIGESTS[0] in self.run else "status"
        own = run[column].to_series().rename(str)
        own = own[own == "ok"] if column == "status" else own[own != ""]
        labels = list(own.index[:: len(own) // PICTURED + 1])
        for other in self.among.values():
            if column in other and other[column].dims == run[column].dims:
                theirs = other[column].to_series().rename(str).reindex(own.index)
                labels += list(own.index[own != theirs][:1])
        return list(dict.fromkeys(labels))


def sample_reader(wanted: Wanted, reference: str | None) -> Reader:
    """Read both sides as a run read them."""
    if reference is None:
        raise InputError("The pictures need --reference too.")
    run, evaluator = wanted.run, evaluator_of(wanted.run)

    def source(path: str, attr: str) -> Source:
        stated = run.attrs.get(attr, {})
        # A store that was converted with this very reading holds finished values.
        stated = (
            {} if is_store(path) and open_store(path).attrs.get("reading") == stated else stated
        )
        reading = {name: value for name, value in stated.items() if value is not None}
        kind = evaluator.inputs.source() if evaluator.inputs.source else Source
        return kind(evaluator, path, reading, {}, listed=True, ignore_case=wanted.ignore_case)

    labels, pins = evaluator.rows.labels(run), thaw(protocol_of(run).parameters)
    truth = source(reference, REFERENCE_READING)
    expected = truth.as_reference(labels, pins.get(REFERENCE_READING) or {})

    def read(path: str) -> WithInputs:
        # Two stores of one sample pair whatever their labels, unless a split selected it.
        split = len(labels) > 1 or not is_store(path) or open_store(path).sizes.get("sample", 1) > 1
        prediction = source(path, "prediction_reading").as_prediction(
            Reference(truth, expected, split, pins)
        )
        found = WithInputs(wanted.name, run, (prediction, expected))
        found.require_scored(wanted.telling)
        return found

    return read


def inputs_among(
    runs: Runs, predictions: Sequence[str], references: Sequence[str], ignore_case: bool
) -> dict[str, Sequence[Any]]:
    """Give each run the paths whose content it scored. Every path must be of some run."""
    used: set[str | None] = set()
    refusals: dict[str | None, dict[str, None]] = {}
    candidates: list[str | None] = [*references] or [None]

    @contextmanager
    def trying(*paths: str | None) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                yield
        except (ScroliqError, OSError) as error:
            for path in paths:
                refusals.setdefault(path, {})[str(error)] = None

    def sides_of(wanted: Wanted, paths: Sequence[str]) -> Sequence[Any]:
        for reference in candidates if paths else ():
            with trying(reference, *paths):
                read = views_of(wanted.run).reader(wanted, reference)
                for path in sorted(paths, key=used.__contains__):  # the unused are likelier
                    with trying(path, reference):
                        sides = read(path).sides
                        used.update([path, reference][: len(sides)])
                        return sides
        return ()

    every = [
        Wanted(name, runs, ignore_case) for name, run in runs.items() if views_of(run).pictured
    ]
    found = {wanted.name: sides_of(wanted, predictions) for wanted in every}
    for wanted in every:  # a run that lacks samples may have taken another's path
        sides_of(wanted, [path for path in predictions if path not in used])
    if idle := [path for path in (*predictions, *references) if path not in used]:
        reasons = [*refusals.get(idle[0], ["Give each run's prediction once, with its reference."])]
        raise InputError(
            "\n".join([*reasons[:3], f"So no run has {some(idle)} as input. {_WAY_OUT}"])
        )
    return {name: sides for name, sides in found.items() if sides}
