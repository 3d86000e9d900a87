"""The verdict on a fit, from all the evidence that can be had."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import xarray as xr

from ...core.errors import some
from ...core.findings import VERDICTS, Finding, verdict_table
from ...core.options import choice, sequence, text, words
from ...core.table import notebook_html
from ...mesh.surface import Surface
from ...report.tables.formats import as_text
from ...runs.run import Run, as_result
from ..counts import SheetCounts
from ..declaration import (
    CONTROL_DRAWS,
    EVIDENCE,
    LACKING,
    MIN_DISTANCE,
    MIN_DROP,
    SURFACE,
    UNNAMED,
    SurfaceOptions,
)
from ..pairs import MAX_PAIRED_TARGETS, NoPairsError, Pairs, find_pairs
from ..separation import inputs_sha256, separation, unmatched_fit_ids
from ..spec.columns import columns_of
from ..spec.headers import SPEC
from ..summary.run import TargetRun
from ..surfaces import residuals_on
from .findings import judge_evidence
from .scorecard import scorecard, scorecard_table, with_scorecard

_WHY_ABSENT = {
    "separation": "It needs the fit's inputs. Give them (--inputs).",
    "layers": f"They are counted for at most {MAX_PAIRED_TARGETS:,} targets.",
    "extent": f"It is measured for at most {MAX_PAIRED_TARGETS:,} targets.",
    "windings": "No held-out collection has metadata.winding_is_absolute and a wind_a.",
}


@dataclass(frozen=True, repr=False)
class FitVerdict:
    """What `judge_fit` found. Each piece of evidence is an attribute, and can be looked up by name.

    A piece has ``verdict`` ("pass", "fail", "undecided" or "absent"), ``passed`` (None unless it
    is decided), ``reason`` and ``figures``.
    """

    residuals: Finding
    control: Finding
    separation: Finding
    sheets: Finding
    layers: Finding
    windings: Finding
    extent: Finding
    required: tuple[str, ...]
    allowed: tuple[str, ...]
    result: xr.Dataset = field(compare=False)
    """The variables of every target, with the verdicts in its attrs. `Archive.add` takes it."""

    @classmethod
    def of(cls, run: Run, required: tuple[str, ...], allowed: tuple[str, ...]) -> "FitVerdict":
        """Take the findings that a run holds."""
        findings = {finding.name: finding for finding in run.findings}
        return cls(**findings, required=required, allowed=allowed, result=run.to_dataset())

    def __iter__(self) -> Iterator[Finding]:
        return (getattr(self, name) for name in EVIDENCE)

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self}[name]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def not_shown(self) -> tuple[str, ...]:
        """The evidence that is undecided or absent."""
        return tuple(finding.name for finding in self if finding.passed is None)

    @property
    def failed(self) -> tuple[str, ...]:
        """The evidence that failed, or is required and not shown."""
        lacking = set(self.not_shown).intersection(self.required)
        return tuple(one.name for one in self if one.passed is False or one.name in lacking)

    @property
    def undecided(self) -> tuple[str, ...]:
        """The evidence that is undecided, and not allowed to be."""
        names = (finding.name for finding in self if finding.verdict == "undecided")
        return tuple(name for name in names if name not in self.allowed)

    @property
    def passed(self) -> bool:
        """Whether nothing failed, and nothing is undecided unless that is allowed."""
        return not (self.failed or self.undecided)

    @cached_property
    def scorecard(self) -> dict[str, dict[str, float | None]]:
        """Each figure's ``value``, the ``low`` and ``high`` of its interval, and ``chance``."""
        return scorecard(TargetRun.of(self.result, SURFACE))

    @property
    def conclusion(self) -> str:
        """One line that names what failed, and what was not shown."""
        failed = ", ".join(f"{n} (required)" if n in self.not_shown else n for n in self.failed)
        not_shown = ", ".join(f"{name} ({self[name].verdict})" for name in self.not_shown)
        outcome = f"FAILED: {failed}." if failed else "Nothing failed."
        if self.undecided and not failed:
            outcome = (
                f"NOT SHOWN: {', '.join(self.undecided)}. To accept that, use allow (--allow)."
            )
        return f"{outcome} Not shown: {not_shown or 'nothing'}."

    def to_dict(self) -> dict[str, Any]:
        """Return each piece of evidence and the conclusion, as JSON values."""
        lists = ("failed", "undecided", "not_shown", "required", "allowed")
        names = {name: list(getattr(self, name)) for name in lists}
        conclusion = {"passed": self.passed, **names, "notes": [self.conclusion]}
        evidence = {finding.name: finding.to_dict() for finding in self}
        return {**evidence, "scorecard": self.scorecard, "conclusion": conclusion}

    def __repr__(self) -> str:
        lines = (
            f"{name:<11} {verdict:<10} {why}" for name, verdict, why in verdict_table(self).rows
        )
        return "\n".join([as_text(scorecard_table(self.scorecard)), "", *lines, self.conclusion])

    def _repr_html_(self) -> str:
        tables = scorecard_table(self.scorecard), verdict_table(self, "", self.conclusion)
        return "".join(map(notebook_html, tables))


def judge_fit(
    surface: Surface,
    spec: xr.Dataset,
    *,
    inputs: Any = None,
    require: Sequence[str] | str = (),
    allow: Sequence[str] | str = (),
    min_drop: float = MIN_DROP,
    min_distance: float = MIN_DISTANCE,
    control_distance: float | None = None,
    control_draws: int = CONTROL_DRAWS,
    control_seed: int = 0,
) -> FitVerdict:
    """Judge a fit on held-out targets, as ``panorai-scroliq scroll score`` does.

    - ``residuals``: every target is within the tolerance of the surface.
    - ``control``: the rate exceeds the displaced control's by ``min_drop``, at the lower end of a
      95% interval from resampling at least five collections.
    - ``separation``: no target is nearer than ``min_distance`` to the inputs, which cover the
      spec's ``fit_ids``.
    - ``sheets``: consecutive targets are the annotated number of windings apart on the fit.
    - ``layers``: the segment between targets n windings apart crosses the fit n - 1 times, and no
      target lies on two layers.
    - ``windings``: the fit states the winding that an absolute collection has.
    - ``extent``: at least half of the targets' span, in winding, angle and z, has surface.

    None of it shows readability. The call computes everything, on the active dask scheduler.

    Parameters
    ----------
    surface : Surface
        From `read_surface`.
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`.
    inputs : optional
        What the fit was given, as `separation` takes it. Collections, points and meshes are known
        by their names; give others as a dict by their ``fit_ids``.
    require : list of str
        The evidence that fails if it is undecided or absent, or ``"all"``.
    allow : list of str
        The evidence that may be undecided, or ``"all"``. Otherwise such a fit does not pass.
    min_drop : float
        The least drop from the rate within tolerance to the control's.
    min_distance : float
        The least distance from a target to the inputs, in voxels.
    control_distance, control_draws, control_seed
        The ``distance``, ``draws`` and ``seed`` of `displaced_control`.

    Returns
    -------
    FitVerdict
        The ``scorecard``; each piece of evidence by name; ``passed``, ``failed``, ``undecided``
        and ``not_shown``; ``to_dict()``; and ``result``, which has what `surface_residuals` gives,
        the layers at each target, and the scorecard's variables.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> spiral = Spiral(windings=3)
    >>> spiral.write_fit(Path("fit"))
    >>> spec = ps.freeze_spec(
    ...     ["a", "b"], spiral.xyz(np.array([0.5, 2.5]), 300), collection=["line"] * 2,
    ...     wind_a=[0, 2], volume_root="scan.zarr", tolerance_voxels=2, fit_ids=["patch-1"],
    ... )
    >>> verdict = ps.judge_fit(ps.read_surface("fit", volume_root="scan.zarr", level=0), spec)
    >>> verdict.layers.verdict, verdict.passed, verdict.undecided
    ('pass', False, ('control',))
    >>> verdict.scorecard["winding_agreement"]["value"]
    1.0
    """
    options = SurfaceOptions(
        control_distance=control_distance,
        control_draws=control_draws,
        control_seed=control_seed,
        min_drop=min_drop,
        min_distance=min_distance,
    )
    named = named_evidence("require", require), named_evidence("allow", allow)
    result = gather_evidence(surface, spec, options, inputs, rate_any_pairs=True)
    return FitVerdict.of(TargetRun.of(result, SURFACE), *named)


def named_evidence(option: str, given: Sequence[str] | str) -> tuple[str, ...]:
    """Check the names of the evidence that ``require`` or ``allow`` has."""
    names = [given] if isinstance(given, str) else sequence(option, given)
    asked = {
        choice(option, word, (*EVIDENCE, "all"))
        for word in words(text(option, name).lower() for name in names)
    }
    return tuple(name for name in EVIDENCE if asked & {name, "all"})


def with_separation(
    result: xr.Dataset, spec: xr.Dataset, inputs: Any, names: Collection[str]
) -> xr.Dataset:
    """Add the distances to the inputs, which may go by further ``names``."""
    lacking = unmatched_fit_ids(inputs, spec.attrs["fit_ids"], names)
    return result.assign_coords(separation_voxels=separation(inputs, spec)).assign_attrs(
        {UNNAMED: len(lacking), LACKING: some(lacking)},
        inputs_sha256=inputs_sha256(inputs),
    )


def gather_evidence(
    surface: Surface,
    spec: xr.Dataset,
    options: SurfaceOptions,
    inputs: Any = None,
    input_names: Collection[str] = (),
    *,
    rate_any_pairs: bool = False,
) -> xr.Dataset:
    """Measure all that the spec allows, and return the result with its verdicts as an attr.

    Sheet pairs are judged wherever the spec has some. With ``rate_any_pairs``, their rates then
    join the metrics too, whatever the options say.
    """
    size, why_absent = columns_of(spec, SPEC)["id"].shape[0], dict(_WHY_ABSENT)
    try:
        pairs = find_pairs(spec)
    except NoPairsError as error:
        if options.sheets:
            raise
        pairs, why_absent["sheets"] = None, str(error)
    if rate_any_pairs and pairs is not None:
        options = replace(options, sheets=True)
    result = residuals_on(surface, spec, options)
    fits_in_memory = size <= MAX_PAIRED_TARGETS
    if fits_in_memory:
        counts = SheetCounts(surface, result, pairs or Pairs.none(size))
        result = result.assign(
            (counts.of_pairs() if pairs else {}) | counts.of_layers() | counts.of_fit()
        )
    if inputs is not None:
        result = with_separation(result, spec, inputs, input_names)
    result = as_result(result, SURFACE)
    # Coordinates that are too many to hold are matched again if the run is kept.
    result.update((result if fits_in_memory else result.drop_dims("axis")).persist())
    result = with_scorecard(
        result, surface, (pairs or Pairs.none(size)) if fits_in_memory else None
    )
    findings = judge_evidence(TargetRun.of(result, SURFACE), why_absent)
    stored = {finding.name: finding.to_dict() for finding in findings}
    return result.assign_attrs({VERDICTS: json.dumps(stored)})  # in the order that is shown
