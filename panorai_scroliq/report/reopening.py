"""Finding what each run scored among the paths that ``report`` is given.

Runs hold no paths. So each path is read as each run read its own, and the digests say whose it is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..core.canonical import thaw
from ..core.errors import InputError, ScroliqError, some
from ..io.ambiguity import as_declared
from ..io.store.datasets import open_dataset
from ..io.store.folder import is_store
from ..runs.digests import DIGESTS
from ..runs.run import Run, Runs
from ..runs.sources import Reference, Source, with_spelling
from .inputs import PICTURED, WithInputs
from .views import views_of

_WAY_OUT = (
    "Check the paths, or leave that one out. If they are right, repeat the command that scored it "
    "with --report."
)


def find_inputs(
    runs: Runs, predictions: Sequence[str], references: Sequence[str], ignore_case: bool
) -> dict[str, Sequence[Any]]:
    """Give each run the inputs whose content it scored. Every path must be of some run."""
    used: set[str | None] = set()
    refusals: dict[str | None, list[str]] = defaultdict(list)
    candidates: list[str | None] = [*references] or [None]

    @contextmanager
    def noting_refusals(*paths: str | None) -> Iterator[None]:
        try:
            yield
        except (ScroliqError, OSError) as error:
            for path in paths:
                refusals[path].append(str(error))

    def search(run: Run, paths: Sequence[str]) -> Sequence[Any]:
        for reference in candidates if paths else ():
            with noting_refusals(reference, *paths):
                read = views_of(run).reader(run, reference)
                read = read or _sample_reader(run, reference, runs, ignore_case)
                for path in sorted(paths, key=used.__contains__):  # the unused are likelier
                    with noting_refusals(path, reference):
                        sides = read(path).sides
                        used.update([path, reference][: len(sides)])
                        return sides
        return ()

    pictured = {name: run for name, run in runs.items() if views_of(run).pictured}
    if not pictured and (predictions or references):
        raise InputError("No picture of these runs needs their inputs. Leave the paths out.")
    found = {name: search(run, predictions) for name, run in pictured.items()}
    for run in pictured.values():  # a run that lacks samples may have taken another's path
        search(run, [path for path in predictions if path not in used])
    if idle := [path for path in (*predictions, *references) if path not in used]:
        reasons = list(dict.fromkeys(refusals[idle[0]]))[:3]
        reasons = reasons or ["Give each run's prediction once, with its reference."]
        raise InputError("\n".join([*reasons, f"So no run has {some(idle)} as input. {_WAY_OUT}"]))
    return {name: sides for name, sides in found.items() if sides}


def _sample_reader(
    run: Run, reference: str | None, rivals: Runs, ignore_case: bool
) -> Callable[[str], WithInputs]:
    """Open a reference, and return what opens a path as the run's prediction, or refuses it."""
    if reference is None:
        raise InputError("The pictures need --reference too.")
    evaluator = run.evaluator

    def source(path: str, side: str) -> Source:
        stated = run.data.attrs.get(f"{side}_reading", {})
        if is_store(path) and open_dataset(path).attrs.get("reading") == stated:
            stated = {}  # it was converted with this very reading, and holds finished values
        reading = {name: value for name, value in stated.items() if value is not None}
        kind = evaluator.inputs.source() if evaluator.inputs.source else Source
        own = kind(evaluator, path, reading, {}, listed=True, ignore_case=ignore_case)
        return own.under(run.options)

    labels, parameters = run.labels, thaw(run.protocol.parameters)
    truth, telling = source(reference, "reference"), _telling_samples(run, rivals)
    with as_declared():  # the digests tell whether it is read as it was
        expected = truth.as_reference(labels, parameters.get("reference_reading") or {})
    expected = with_spelling(expected, labels)

    def read(path: str) -> WithInputs:
        # Two stores of one sample pair whatever their labels, unless a split selected it.
        split = (
            len(labels) > 1 or not is_store(path) or open_dataset(path).sizes.get("sample", 1) > 1
        )
        against = Reference(truth, expected, split, parameters)
        with as_declared():
            found = WithInputs(run, (source(path, "prediction").as_prediction(against), expected))
        found.require_scored(telling)
        return found

    return read


def _telling_samples(run: Run, rivals: Runs) -> list[str]:
    """Choose a few samples that a run has, and one that tells it from each rival."""
    column = DIGESTS[0] if DIGESTS[0] in run.data else "status"
    own = run.data[column].to_series().rename(str)
    own = own[own == "ok"] if column == "status" else own[own != ""]
    labels = list(own.index[:: len(own) // PICTURED + 1])
    for other in (rival.data for rival in rivals.values()):
        if column in other and other[column].dims == run.data[column].dims:
            theirs = other[column].to_series().rename(str).reindex(own.index)
            labels += list(own.index[own != theirs][:1])
    return list(dict.fromkeys(labels))
