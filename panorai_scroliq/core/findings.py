"""A piece of evidence: its figures, its verdict, and what it does not show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .canonical import Frozen, FrozenMapping
from .table import Table, json_ready

Verdict = Literal["pass", "fail", "undecided", "absent"]
VERDICTS = "verdicts"
"""The attr of a run that holds its findings, as JSON."""


@dataclass(frozen=True)
class Finding(Frozen):
    """One part of the evidence, or of a command's output that judges nothing."""

    name: str
    verdict: Verdict | None
    figures: Mapping[str, Any]
    reason: str = ""
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._set(figures=FrozenMapping(json_ready(self.figures)), notes=tuple(self.notes))

    @property
    def passed(self) -> bool | None:
        """None where nothing is decided."""
        return {"pass": True, "fail": False}.get(self.verdict or "")

    def to_dict(self) -> dict[str, Any]:
        """Return the figures and the verdict as JSON values."""
        judged = {"verdict": self.verdict, "reason": self.reason} if self.verdict else {}
        return {**self.figures, "passed": self.passed, **judged, "notes": list(self.notes)}

    @classmethod
    def from_dict(cls, name: str, document: Mapping[str, Any]) -> "Finding":
        """Take what `to_dict` gave."""
        figures = {key: value for key, value in document.items() if key != "passed"}
        verdict, reason, notes = (figures.pop(key) for key in ("verdict", "reason", "notes"))
        return cls(name, verdict, figures, reason, notes)


def verdict_on(failed: str, undecided: str, passed: str) -> tuple[Verdict, str]:
    """Return the verdict of the first reason that is not empty."""
    return (
        ("fail", failed) if failed else ("undecided", undecided) if undecided else ("pass", passed)
    )


def shown(verdict: str) -> str:
    """Write a verdict for people, so that a fail stands out."""
    return verdict.replace("fail", "FAIL")


def findings_table(findings: Iterable[Finding], flat: bool, last: Sequence[str] = ()) -> Table:
    """Lay findings out in one table. If ``flat``, as for CSV, each row names its evidence."""
    rows: list[tuple[str, str, Any]] = []
    notes = []
    for finding in findings:
        verdict = {"verdict": shown(finding.verdict)} if finding.verdict else {}
        for i, (name, value) in enumerate({**finding.figures, **verdict}.items()):
            cell = "absent" if value is None and not flat else value
            rows.append((finding.name if flat or not i else "", name, cell))
        notes += [f"{finding.name}: {finding.reason}"] * (verdict != {} and not finding.passed)
        notes += finding.notes
    return Table(("evidence", "figure", "value"), rows, "", [*notes, *last])


def verdict_table(findings: Iterable[Finding], title: str = "", *notes: str) -> Table:
    """List each verdict with its reason."""
    rows = [(finding.name, shown(finding.verdict or ""), finding.reason) for finding in findings]
    return Table(("evidence", "verdict", "reason"), rows, title, notes)
