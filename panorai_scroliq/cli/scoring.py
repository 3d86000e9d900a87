"""What ``score`` does with its flags."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from textwrap import wrap
from typing import Any

import xarray as xr

from ..core.batches import compute_together
from ..core.canonical import FrozenMapping, thaw
from ..core.errors import InputError, some
from ..core.protocol import EvaluationProtocol
from ..core.summary import Averaging, check_groups
from ..evidence.archive import Archive, add_together
from ..evidence.digests import input_digests
from ..evidence.evaluators import EVALUATORS, function_of
from ..evidence.paper_tables import COLUMNS, SOLID_ANGLE, paper_table, script_columns
from ..evidence.protocols import (
    AD_HOC,
    evaluate_together,
    freeze_protocol,
    paper_protocol,
    protocol_of,
    require_pinned_content,
)
from ..evidence.result_tables import (
    sample_rows,
    sample_table,
    summary_rows,
    summary_table,
    table_of,
)
from ..evidence.summaries import summarize
from ..io.files import is_url, read_bytes
from ..io.panoramas import warn_of_zeros
from ..io.tables import Table
from ..presets.papers import paper_of, papers
from ..sphere.ranges.declaration import RangeOptions
from ..sphere.ranges.measure import unmet_need
from .inputs import Source
from .output import Output, tell

NAMED_FAULTS = 5


def chosen_protocols(
    evaluator: str,
    files: Sequence[str],
    presets: Sequence[str],
    changes: Mapping[str, Any],
    how: Averaging | None,
) -> list[EvaluationProtocol]:
    """Give the protocols of ``--paper``, with any changes, and then those of ``--protocol``."""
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
    yardstick: bool = False
    """Whether it was not asked for, and is the row that presets are read against."""

    @property
    def passed(self) -> bool:
        """Whether nothing is missing, failed or out of tolerance."""
        good = self.summary.get("within_tolerance", self.summary["evaluated"])
        return bool((good == self.summary["expected"]).all())

    def document(self, per_sample: bool) -> dict[str, Any]:
        """Give it all as JSON. Targets may be millions, and are listed only when asked for."""
        protocol, rows = protocol_of(self.result), summary_rows(self.summary)
        document = {
            "evaluator": protocol.evaluator,
            "protocol": protocol.to_dict(),
            "protocol_fingerprint": protocol.fingerprint,
            "run": self.run,
            "units": self.result.attrs.get("units"),
            "summary": rows if self.summary["expected"].dims else rows[0],
        }
        if paper := paper_of(protocol.parameters):
            columns = script_columns(paper, self.summary)
            document["paper"] = {"name": paper.name, "columns": columns, "notes": paper.notes}
        if self.breakdown is not None:
            document["breakdown"] = summary_rows(self.breakdown)
        if per_sample or "sample" in self.result.dims:
            document["samples"] = sample_rows(self.result)
        return document

    def rows(self, per_sample: bool) -> list[dict[str, Any]]:
        """Give the finest rows that were asked for: samples, groups or the summary."""
        summary = self.summary if self.breakdown is None else self.breakdown
        name = protocol_of(self.result).protocol_id
        named = {} if name == AD_HOC else {"protocol": name}
        rows = sample_rows(self.result) if per_sample else summary_rows(summary)
        noted = {"note": paper.caution} if (paper := paper_of(self.result.attrs)) else {}
        return [named | row | noted for row in rows]

    def tables(self, form: str, per_sample: bool) -> list[Table]:
        """Give the tables, the summary last."""
        summaries = [s for s in (self.breakdown, self.summary) if s is not None]
        protocol = protocol_of(self.result)
        tables = [sample_table(self.result)] if per_sample else []
        tables += [summary_table(summary, wide=form != "table") for summary in summaries]
        notes = [*tables[-1].notes, *_changed_options(self.result)]
        if protocol.protocol_id != AD_HOC:
            name = f"{protocol.protocol_id}, version {protocol.version}"
            notes.append(f"Protocol {name} ({protocol.fingerprint[:10]}).")
        if self.run and form == "table":
            notes.append(f"Kept as the run {self.run}.")
        return [*tables[:-1], replace(tables[-1], notes=notes)]


def _changed_options(result: xr.Dataset) -> list[str]:
    """Say which options are on, since figures under other options do not compare."""
    names = EVALUATORS[result.attrs["evaluator"]].options.offered()
    values = {
        n: result.attrs.get(n) for n in names if n not in ("metrics", "weighting", "lat_bins")
    }
    on = [f"{n}={v}" for n, v in values.items() if v is not None and v is not False and v != []]
    return [f"Options: {', '.join(on)}."] if on else []


@dataclass(frozen=True)
class Job:
    """One prediction against one reference."""

    prediction: Source
    reference: Source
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
        evaluator = EVALUATORS[self.reference.evaluator]
        if not protocols:  # a wrong option is refused before any file is listed
            evaluator.metrics(evaluator.options.from_dict(self.options))
            return self._together([], *self._open({}), False)
        groups = defaultdict(list)
        for protocol in protocols:
            pins = {
                name: protocol.parameters.get(name) for name in ("samples", "reference_reading")
            }
            groups[FrozenMapping(pins)].append(protocol)
        scored = []
        for shared, group in groups.items():
            prediction, reference = self._open(thaw(shared))
            group = _applicable(group, prediction.attrs.get("units"))
            several = sum(bool(paper_of(protocol.parameters)) for protocol in group) > 1
            scored += self._together(group, prediction, reference, with_solid_angle and several)
            with_solid_angle &= not several
        order = {protocol.fingerprint: i for i, protocol in enumerate(protocols)}
        return sorted(scored, key=lambda one: order.get(protocol_of(one.result).fingerprint, -1))

    def _open(self, pins: Mapping[str, Any]) -> tuple[xr.Dataset, xr.Dataset]:
        samples = self.samples or pins.get("samples")
        reference = self.reference.as_reference(samples, pins.get("reference_reading") or {})
        split = samples is not None
        return self.prediction.as_prediction(self.reference, reference, split), reference

    def _together(
        self,
        protocols: Sequence[EvaluationProtocol],
        prediction: xr.Dataset,
        reference: xr.Dataset,
        with_solid_angle: bool,
    ) -> list[Scored]:
        evaluator, archived = self.reference.evaluator, self.archive is not None
        if archived and not protocols:
            # Only a protocol's result has the digests by which a run resumes.
            frozen = {"reference_reading": reference.attrs.get("reading"), **self.options}
            protocols = [freeze_protocol(evaluator, protocol_id=AD_HOC, **frozen)]
        if protocols:
            sides = prediction, reference
            results = evaluate_together(protocols, *sides, "record", with_inputs=archived)
        else:
            tolerance = {} if evaluator == "points" else {"on_error": "record"}
            results = [function_of(evaluator)(prediction, reference, **tolerance, **self.options)]
        by_sample = "sample" in results[0].dims
        for result in results if by_sample else ():
            check_groups(result, self.by)
        beside = self._by_solid_angle(results, prediction, reference) if with_solid_angle else []

        runs: Sequence[str | None] = [None] * len(results)
        if self.archive is not None:
            archive = Archive(self.archive)
            fields = {"algorithm_id": self.model or _last_name(self.prediction.path)}
            runs, beside = add_together(archive, results, self.run, None, fields, beside)
            results = [archive.open(run) for run in runs]
            results = [result.compute() for result in results] if by_sample else results
        elif by_sample:
            computed = compute_together([*results, *beside])
            results, beside = computed[: len(results)], computed[len(results) :]
            for result in results if protocols else ():
                require_pinned_content(result, input_digests(result)[1])
        for result in [*beside, *results] if evaluator == "range" else ():
            warn_of_zeros(reference, result)
        return [self._summarized(result, None, True) for result in beside] + [
            self._summarized(result, run) for result, run in zip(results, runs, strict=True)
        ]

    def _by_solid_angle(
        self, results: Sequence[xr.Dataset], prediction: xr.Dataset, reference: xr.Dataset
    ) -> list[xr.Dataset]:
        options = {**self.options, "weighting": "solid_angle"}
        options["metrics"] = options.get(
            "metrics", [m for m in COLUMNS if any(m in r for r in results)]
        )
        if unmet_need(RangeOptions.from_dict(options), prediction.attrs.get("units")):
            return []
        return [function_of("range")(prediction, reference, on_error="record", **options)]

    def _summarized(self, result: xr.Dataset, run: str | None, yardstick: bool = False) -> Scored:
        usual = "pooled" if self.reference.evaluator == "class" else "mean"
        how = self.how or result.attrs.get("how", usual)
        by = self.by[0] if len(self.by) == 1 else self.by
        breakdown = summarize(result, how, by) if by else None
        return Scored(result, summarize(result, how), breakdown, run, yardstick)


def _applicable(
    protocols: Sequence[EvaluationProtocol], prediction_units: str | None
) -> list[EvaluationProtocol]:
    """Leave out the presets whose scripts cannot take such a prediction, unless that is all."""
    unfit = [
        protocol
        for protocol in protocols
        if paper_of(protocol.parameters)
        and unmet_need(EVALUATORS["range"].options_of(protocol.parameters), prediction_units)
    ]
    if unfit:
        names = ", ".join(protocol.protocol_id for protocol in unfit)
        cause = f"The prediction is in the units {prediction_units!r}, which {names} cannot take."
        if len(protocols) < len(papers()):
            raise InputError(f"{cause} With --paper all, the presets that can are scored.")
        tell(f"{cause} They are left out.")
    return [protocol for protocol in protocols if protocol not in unfit]


def _last_name(path: str) -> str | None:
    """Name a model after its folder or file, and keep the rest of the path out of the record."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    names = [PurePosixPath(part).stem for part in parts if not set(part) & set("*?[")]
    return next((name for name in reversed(names) if name.strip(" .")), None)


def _tables(scored: Sequence[Scored], form: str, per_sample: bool) -> list[Table]:
    """Give each result's tables, but one summary for several presets."""
    rows = {
        SOLID_ANGLE if one.yardstick else protocol_of(one.result).protocol_id: one
        for one in scored
        if (one.yardstick or paper_of(one.result.attrs)) and not one.summary["expected"].dims
    }
    if len(rows) < 2:
        return [table for one in scored for table in one.tables(form, per_sample)]
    tables, names = [], {id(one): name for name, one in rows.items()}
    for one in scored:
        if name := names.get(id(one)):
            finer = one.tables(form, per_sample)[:-1]
            tables += [replace(table, title=f"{name}, {table.title}") for table in finer]
        else:
            tables += one.tables(form, per_sample)
    table = paper_table({name: one.summary for name, one in rows.items()})
    if form == "table":
        kept = [one.run for one in rows.values() if one.run]
        notes = [*table.notes, *[f"Kept as {len(kept)} runs: {some(kept, 2)}."] * bool(kept)]
        lines = (wrap(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes)
        table = replace(table, notes=[line for own in lines for line in own])
    return [*tables, table]


def show(scored: Sequence[Scored], output: Output, per_sample: bool) -> int:
    """Print what was scored, name the first faults, and give the exit code."""
    shown, scored = scored, [one for one in scored if not one.yardstick]
    if output.format == "json":
        documents = [one.document(per_sample) for one in scored]
        output.show([], documents if len(documents) > 1 else documents[0])
    elif output.format == "csv":  # one header, also for protocols with different metrics
        output.show([table_of([row for one in scored for row in one.rows(per_sample)])], None)
    else:
        output.show(_tables(shown, output.format, per_sample), None)
    incomplete = [one.result for one in scored if "sample" in one.result.dims and not one.passed]
    rows = (row for result in incomplete for row in sample_rows(result) if row["status"] != "ok")
    faults = list(
        dict.fromkeys(f"{r['status']}: {r['sample']}. {r['reason']}".strip() for r in rows)
    )
    for fault in faults[:NAMED_FAULTS]:
        tell(fault)
    if len(faults) > NAMED_FAULTS:
        tell(f"... and {len(faults) - NAMED_FAULTS:,} more. --per-sample lists them all.")
    return int(not all(one.passed for one in scored))
