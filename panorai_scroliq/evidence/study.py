"""All that can be compared among some stored runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import xarray as xr

from ..core.errors import InputError, some
from ..core.options import choice, repeated
from ..io.store_folder import Folder, is_store
from ..io.stores import open_store
from .archive import Archive, is_archive
from .comparable import Runs, named_runs, require_comparable
from .comparison import compare
from .grouping import by_protocol, label_of
from .sensitivity import across_protocols


def open_runs(sources: Sequence[str]) -> tuple[Runs, bool]:
    """Open an archive, an archive and names of its runs, or result stores.

    Also tell whether the runs were chosen one by one.
    """
    first, *others = sources
    if is_archive(Folder.at(first)):
        archive = Archive(first)
        finished = archive.runs()["algorithm_id"].to_dict()
        if not (others or finished):
            raise InputError(f"{first} has no finished run. Add some, with score --archive.")
        names = [name for given in others for name in _matching(given, finished)] or list(finished)
        return named_runs([archive.open(name) for name in names]), bool(others)
    if twice := repeated(sources):
        raise InputError(f"{some(twice)} is given twice. Give each result once.")
    stems = [PurePosixPath(source).name.removesuffix(".zarr") for source in sources]
    names = list(sources) if repeated(stems) else stems
    return dict(zip(names, map(_open_result, sources), strict=True)), True


def _matching(given: str, algorithms: Mapping[str, str]) -> list[str]:
    """Take a run's name, or a label or a model, which stands for every run that has it."""
    labelled = [name for name, model in algorithms.items() if given in (label_of(name), model)]
    return [given] if given in algorithms or not labelled else labelled


def _open_result(source: str) -> xr.Dataset:
    if not is_store(source) or "evaluator" not in (result := open_store(source)).attrs:
        raise InputError(
            f"{source} is no stored result. Give an archive, perhaps followed by names of its "
            "runs, or several result stores."
        )
    return result


@dataclass(frozen=True)
class Study:
    """A comparison for each protocol, and a sensitivity for each evaluator that has several."""

    comparisons: dict[str, xr.Dataset]
    sensitivities: list[xr.Dataset]
    alone: list[str]
    """The runs that no other run shares a protocol and a reference with."""

    @classmethod
    def of(
        cls,
        runs: Runs,
        *,
        chosen: bool,
        baseline: str | None = None,
        common: bool = False,
        **settings: Any,
    ) -> "Study":
        """Compare as `compare` does. Of runs that were ``chosen``, none may be left alone."""
        runs = named_runs(runs)
        if len(runs) < 2:
            raise InputError(f"There is only the run {some(runs)}. Give at least two.")
        grouped = by_protocol(runs, common=common)
        groups = {protocol: own for protocol, own in grouped.items() if len(own) > 1}
        alone = [name for own in grouped.values() if len(own) == 1 for name in own.values()]
        if alone and (chosen or not groups):
            require_comparable({alone[0]: runs[alone[0]]} | runs, common)
        models = {key: m for own in groups.values() for m, run in own.items() for key in (m, run)}
        model = None if baseline is None else models[choice("baseline", baseline, list(models))]

        comparisons = {
            protocol: compare(
                {name: runs[run] for name, run in own.items()},
                baseline=model if model in own else None,
                common=common,
                **settings,
            )
            for protocol, own in groups.items()
        }
        by_evaluator: dict[str, dict[str, xr.Dataset]] = {}
        for protocol, comparison in comparisons.items():
            by_evaluator.setdefault(comparison.attrs["evaluator"], {})[protocol] = comparison
        sensitivities = [
            across_protocols(own)
            for own in by_evaluator.values()
            if len(repeated(name for protocol in own for name in groups[protocol])) > 1
        ]
        return cls(comparisons, sensitivities, alone)
