"""What ``score`` does with its flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal

import xarray as xr

from ..core.canonical import thaw
from ..core.errors import InputError
from ..core.protocol import EvaluationProtocol
from ..core.summary import check_groups
from ..evidence.archive import Archive
from ..evidence.evaluators import EVALUATORS, function_of
from ..evidence.protocols import AD_HOC, evaluate, freeze_protocol, protocol_of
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
from .inputs import Source
from .output import Output, tell

NAMED_FAULTS = 5


def load_protocol(path: str, evaluator: str) -> EvaluationProtocol:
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
        return [named | row for row in rows]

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
    names = EVALUATORS[result.attrs["evaluator"]].options.names()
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
    how: Literal["mean", "pooled"]
    by: Sequence[str]
    archive: str | None
    run: str | None
    model: str | None

    def score(self, protocol: EvaluationProtocol | None) -> Scored:
        """Open both sides, score them, and keep the run if that is asked for."""
        evaluator = self.reference.evaluator
        if protocol is None:  # a wrong option is refused before any file is listed
            EVALUATORS[evaluator].metrics(EVALUATORS[evaluator].options.from_dict(self.options))
        pins = thaw(protocol.parameters) if protocol else {}
        samples = self.samples or pins.get("samples")
        reference = self.reference.as_reference(samples, pins.get("reference_reading", {}))
        prediction = self.prediction.as_prediction(self.reference, reference, samples is not None)

        if protocol is None and self.archive is not None:
            # Only a protocol's result has the digests by which a run resumes.
            frozen = {"reference_reading": reference.attrs.get("reading"), **self.options}
            protocol = freeze_protocol(evaluator, protocol_id=AD_HOC, **frozen)
        if protocol is not None:
            result = evaluate(protocol, prediction, reference, on_error="record")
        else:
            tolerance = {} if evaluator == "points" else {"on_error": "record"}
            result = function_of(evaluator)(prediction, reference, **tolerance, **self.options)
        if "sample" in result.dims:
            check_groups(result, self.by)

        run = None
        if self.archive is not None:
            archive = Archive(self.archive)
            model = self.model or _last_name(self.prediction.path)
            run = archive.add(result, name=self.run, algorithm_id=model)
            result = archive.open(run)
        if "sample" in result.dims:
            result = result.drop_vars(["prediction_digest", "reference_digest"], errors="ignore")
            result = result.compute()
        if evaluator == "range":
            warn_of_zeros(reference, result)
        by = self.by[0] if len(self.by) == 1 else self.by
        breakdown = summarize(result, self.how, by) if by else None
        return Scored(result, summarize(result, self.how), breakdown, run)


def _last_name(path: str) -> str | None:
    """Name a model after its folder or file, and keep the rest of the path out of the record."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    names = [PurePosixPath(part).stem for part in parts if not set(part) & set("*?[")]
    return next((name for name in reversed(names) if name.strip(" .")), None)


def show(scored: Sequence[Scored], output: Output, per_sample: bool) -> int:
    """Print what was scored, name the first faults, and give the exit code."""
    if output.format == "json":
        documents = [one.document(per_sample) for one in scored]
        output.show([], documents if len(documents) > 1 else documents[0])
    elif output.format == "csv":  # one header, also for protocols with different metrics
        output.show([table_of([row for one in scored for row in one.rows(per_sample)])], None)
    else:
        output.show([t for one in scored for t in one.tables(output.format, per_sample)], None)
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
