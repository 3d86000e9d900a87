"""Finding what each run scored among the paths that ``report`` is given."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from ..core.canonical import thaw
from ..core.errors import InputError, InputWarning, ScroliqError, some
from ..core.evaluator import resolve
from ..core.labels import REFERENCE_READING
from ..evidence.compare.matching import Runs
from ..evidence.protocols.freezing import protocol_of
from ..io.sources import Reference, Source
from ..io.store.datasets import open_store
from ..io.store.folder import is_store
from ..registry import evaluator_of
from .inputs import PICTURED, WithInputs
from .runs import views_of

Reader = Callable[[str], WithInputs]
"""Reads a path as one run's prediction, and refuses it unless that is what the run scored."""


def sample_reader(name: str, run: xr.Dataset, reference: str | None, ignore_case: bool) -> Reader:
    """Read both sides as a run read them, and know a prediction by a few of its samples."""
    if reference is None:
        raise InputError("Its pictures need --reference too.")
    evaluator, pins = evaluator_of(run), thaw(protocol_of(run).parameters)
    kind: type[Source] = resolve(evaluator.inputs.source or Source)
    labels, truth = evaluator.rows.labels(run), kind(evaluator, reference, {}, {}, listed=True)
    pinned = run.attrs.get(REFERENCE_READING) or pins.get(REFERENCE_READING) or {}
    against = Reference(truth, truth.as_reference(labels, pinned), True, pins)
    stated = {k: v for k, v in run.attrs.get("prediction_reading", {}).items() if v is not None}
    scored = np.array(labels)[run["status"].values == "ok"].tolist()

    def read(path: str) -> WithInputs:
        # A store that says how its files were read holds finished values.
        reading = {} if is_store(path) and "reading" in open_store(path).attrs else stated
        prediction = kind(evaluator, path, reading, {}, True, ignore_case).as_prediction(against)
        found = WithInputs(name, run, (prediction, against.dataset))
        found.require_scored(scored[:: len(scored) // PICTURED + 1])
        return found

    return read


def inputs_among(
    runs: Runs, predictions: Sequence[str], references: Sequence[str], ignore_case: bool
) -> dict[str, Sequence[Any]]:
    """Give each run the paths whose content it scored. Every path must be of some run."""
    found: dict[str, Sequence[Any]] = {}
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

    for name, run in runs.items():
        views = views_of(run)
        for reference in candidates if views.pictured and predictions else ():
            with trying(reference, *predictions):
                read = views.reader(name, run, reference, ignore_case)
                for path in sorted(predictions, key=used.__contains__):  # the unused are likelier
                    with trying(path, reference):
                        found[name] = read(path).sides
                        used.update([path, reference][: len(found[name])])
                        break
            if name in found:
                break
    if idle := [path for path in (*predictions, *references) if path not in used]:
        reasons = [*refusals.get(idle[0], ["Give each run's prediction once, with its reference."])]
        way_out = "Leave it out, or check the path."
        raise InputError("\n".join([f"No run scored {some(idle)}. {way_out}", *reasons[:3]]))
    return found
