"""The work of ``score``: one prediction under one protocol or several, and perhaps kept."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import xarray as xr

from ..core.canonical import FrozenMapping, thaw
from ..core.errors import InputError
from ..core.metrics import Averaging
from ..core.notices import notices_in, warn_of
from ..core.protocol import AD_HOC, EvaluationProtocol
from ..engine.batches import compute_together
from ..io.paths.files import is_url, read_bytes
from ..registry import evaluator_of
from ..sphere.ranges.papers.presets import paper_of, papers
from ..sphere.ranges.papers.protocols import applicable, by_solid_angle, paper_protocol
from .archive.archive import Archive, add_together
from .evaluator import Evaluator
from .protocols.digests import input_digests
from .protocols.freezing import freeze_protocol, protocol_of
from .protocols.running import evaluate_together, require_pinned_content
from .sources import Reference, Source
from .summaries import labelled, summary_of
from .summary import check_groups

_BEARING_ON_READING = ("samples", "reference_reading", "split", "resize", "resize_reference")
_SUFFIX = re.compile(r"(?i)\.([a-z]{2,}\d?|h5)$|^/$")  # and no version, as in net.v1.5


def chosen_protocols(
    evaluator: str,
    files: Sequence[str],
    presets: Sequence[str],
    changes: Mapping[str, Any],
    how: Averaging | None,
) -> list[EvaluationProtocol]:
    """Return the protocols of ``--paper``, with any changes, and then those of ``--protocol``."""
    words = [word for token in presets for word in token.replace(",", " ").split() or [token]]
    names = [name for word in words for name in (papers() if word.lower() == "all" else [word])]
    changes = {**changes, "how": how} if how else changes
    chosen = list(dict.fromkeys(paper_protocol(name, **changes) for name in names))
    for path in files:
        chosen.append(_load_protocol(path, evaluator))
        if how and (own := chosen[-1].parameters.get("how", how)) != how:
            raise InputError(f"{path} holds the averaging {own!r}. Leave --how out.")
    return chosen


def _load_protocol(path: str, evaluator: str) -> EvaluationProtocol:
    """Read a protocol for one evaluator, from a path or a URL."""
    if is_url(path):
        protocol = EvaluationProtocol.from_json(read_bytes(path))
    else:
        protocol = EvaluationProtocol.load(path)
    if protocol.evaluator != evaluator:
        raise InputError(
            f"{path} is a protocol for {protocol.evaluator!r}. Run it as `score "
            f"{protocol.evaluator}`, or give one for {evaluator!r}."
        )
    return protocol


@dataclass(frozen=True)
class Scored:
    """A result with its summaries, and its name in the archive if it has one."""

    result: xr.Dataset
    summary: xr.Dataset
    breakdown: xr.Dataset | None
    run: str | None
    sides: Sequence[xr.Dataset]
    yardstick: bool = False
    """Whether it was not asked for, and is the row that presets are read against."""

    @property
    def passed(self) -> bool:
        """Whether nothing is missing, failed or out of tolerance."""
        good = self.summary.get(evaluator_of(self.result).rows.passing, self.summary["evaluated"])
        return bool((good == self.summary["expected"]).all())


@dataclass(frozen=True)
class Job:
    """One prediction against one reference."""

    evaluator: Evaluator
    sources: Sequence[Source]
    """One for each of its sides."""
    samples: str | None
    options: Mapping[str, Any]
    how: Averaging | None
    by: Sequence[str]
    archive: str | None
    run: str | None
    model: str | None

    def score(
        self, protocols: Sequence[EvaluationProtocol], with_solid_angle: bool
    ) -> list[Scored]:
        """Score under each protocol, or else under the options, and keep the runs if asked to.

        Protocols that read the reference alike share one read. Several presets get the row that
        no script changed before them, ``with_solid_angle``.
        """
        if not protocols:  # a wrong option is refused before any file is listed
            self.evaluator.metrics(self.evaluator.options.from_dict(self.options))
            return self._together([], self._open(self.options), False)
        groups = defaultdict(list)
        for protocol in protocols:
            pins = {name: protocol.parameters.get(name) for name in _BEARING_ON_READING}
            groups[FrozenMapping(pins)].append(protocol)
        scored = []
        for shared, group in groups.items():
            sides = self._open(thaw(shared))
            group = applicable(group, sides[0].attrs.get("units"))
            several = sum(bool(paper_of(protocol.parameters)) for protocol in group) > 1
            scored += self._together(group, sides, with_solid_angle and several)
            with_solid_angle &= not several
        order = {protocol.fingerprint: i for i, protocol in enumerate(protocols)}
        return sorted(scored, key=lambda one: order.get(protocol_of(one.result).fingerprint, -1))

    def model_name(self, reference: xr.Dataset) -> str | None:
        """Return what the model is called, which is by default its folder's or file's name."""
        return self.model or _last_name(self.sources[0].path, reference)

    def _open(self, pins: Mapping[str, Any]) -> list[xr.Dataset]:
        *others, last = self.sources
        samples, reading = self.samples or pins.get("samples"), pins.get("reference_reading") or {}
        if (split := pins.get("split")) and (reading.get("dataset") or last.reading.get("dataset")):
            if last.selection.get("split", split).lower() != split.lower():
                raise InputError(f"The protocol is for the split {split!r}. Leave --split out.")
            last = last if samples else replace(last, selection={**last.selection, "split": split})
        expected = last.as_reference(samples, reading, *others)
        reference = Reference(last, expected, bool(samples or last.selection.get("split")), pins)
        return [*(one.as_prediction(reference) for one in others), expected]

    def _together(
        self,
        protocols: Sequence[EvaluationProtocol],
        sides: list[xr.Dataset],
        with_solid_angle: bool,
    ) -> list[Scored]:
        evaluator, archived = self.evaluator, self.archive is not None
        reference = sides[1] if sides[1:] else None
        if archived and not protocols:
            # Only a protocol's result has the digests by which a run resumes.
            reading = None if reference is None else reference.attrs.get("reading")
            frozen = {"protocol_id": AD_HOC, "reference_reading": reading, **self.options}
            protocols = [freeze_protocol(evaluator.name, **frozen)]
        if protocols:
            results = evaluate_together(
                protocols, sides[0], reference, "record", with_inputs=archived
            )
        else:
            results = [evaluator.score(*sides, on_error="record", **self.options)]
        in_memory = not evaluator.rows.out_of_core
        for result in results if in_memory else ():
            check_groups(result, self.by)
        beside = by_solid_angle(results, self.options, *sides) if with_solid_angle else []
        runs: Sequence[str | None] = [None] * len(results)
        if self.archive is not None:
            archive = Archive(self.archive)
            fields = {"algorithm_id": self.model_name(sides[-1])}
            runs, beside = add_together(archive, results, self.run, None, fields, beside)
            results = [archive.open(run) for run in runs]
            results = [result.compute() for result in results] if in_memory else results
        elif in_memory:
            computed = compute_together([*results, *beside])
            results, beside = computed[: len(results)], computed[len(results) :]
            for result in results if protocols else ():
                require_pinned_content(result, input_digests(result)[1])
        return [self._summarized(result, None, sides, True) for result in beside] + [
            self._summarized(result, run, sides) for result, run in zip(results, runs, strict=True)
        ]

    def _summarized(
        self, result: xr.Dataset, run: str | None, sides: list[xr.Dataset], yardstick: bool = False
    ) -> Scored:
        result = labelled(result)
        how = self.how or result.attrs.get("how", self.evaluator.how)
        by = self.by[0] if len(self.by) == 1 else self.by
        breakdown = summary_of(result, how, by) if by else None
        summary = summary_of(result, how)
        warn_of(notices_in(summary.attrs))
        return Scored(result, summary, breakdown, run, sides, yardstick)


def _last_name(path: str, reference: xr.Dataset) -> str | None:
    """Name a model after its folder or file, and keep the rest of the path out of the record."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    names = [_SUFFIX.sub("", part) for part in parts if not set(part) & set("*?[")]
    dataset = (
        str(reference["dataset"].values).split("-")[0] if "dataset" in reference.coords else None
    )
    names = [name for name in names if name.lower().split("-")[0] != dataset]  # as in net/3d60
    return next((name for name in reversed(names) if name.strip(" .")), None)
