"""Each run's figures and place, and whether one run is really better than another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.metrics import COUNTS, Bools, Floats, Scalar, metric_attrs, scalars_of, worth_showing
from ...core.notices import notices_attr
from ...core.options import SampleOptions, choice, distinct_names
from ...core.protocol import EvaluationProtocol
from ..evaluator import Evaluator, evaluator_of
from ..protocols import parse_protocol, protocol_attrs
from ..run import Figures, Run, Runs
from .bootstrap import Bootstrap
from .matching import MatchedRuns
from .repeats import differing_tags, spread_half_widths
from .resampling import PairedResampling, group_to_draw

NOISE, NOISE_AT_ZERO = 1e-6, 1e-8
"""Figures are equal within this share of their size, which float32 can move them by, or this."""
_COVERAGE_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Comparison(Figures):
    """Figures over ``run`` and ``metric``, as ``ps.compare`` documents them."""

    protocol: EvaluationProtocol

    @classmethod
    def of(cls, compared: xr.Dataset, among: Collection[Evaluator]) -> Self:
        """Take what ``ps.compare`` returned."""
        evaluator, protocol = evaluator_of(compared, among), parse_protocol(compared.protocol)
        return cls(compared, evaluator, evaluator.options_of(protocol.parameters), protocol)

    @cached_property
    def scalars(self) -> list[Scalar]:
        """The figures along ``metric``."""
        declared = {scalar.name: scalar for scalar in scalars_of(self.metrics)}
        return [declared[name] for name in self.data["metric"].values.tolist()]

    @property
    def names(self) -> list[str]:
        """The names along ``run``."""
        return self.data["run"].values.tolist()

    @cached_property
    def whole_numbers(self) -> set[str]:
        """The figures that are shown without decimals."""
        return {scalar.name for scalar in self.scalars if scalar.metric.is_count}

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        labels = {dim: self.data[dim].values.tolist() for dim in ("run", "metric")}
        return {dim: {label: i for i, label in enumerate(own)} for dim, own in labels.items()}

    def item(self, name: str, **labels: str) -> Any:
        """Return a variable at a ``run`` and a ``metric``, a hundred times quicker than ``sel``."""
        variable = self.data.variables[name]
        return variable.values.item(
            *(self._positions[d][labels[d]] for d in map(str, variable.dims))
        )

    def verdict(self, run: str, metric: str) -> str:
        """Say what the interval of a run's difference from the baseline shows."""
        low, high, better = (
            self.item(n, run=run, metric=metric) for n in ("low", "high", "better")
        )
        if np.isnan(low):
            return "no interval"
        if low == high == 0:
            return "equal"
        if low <= 0 <= high:
            return "unclear"
        direction = "higher" if low > 0 else "lower"
        if not better:
            return direction
        leader = run if direction == better else self.data.attrs["baseline"]
        if not self.item("covered", run=leader, metric=metric):
            return "incomplete"
        if "extent" in self.data and self.item("extent", run=leader) == "fail":
            return "incomplete"
        unshown = "control" in self.data and self.item("control", run=leader) != "pass"
        if unshown and self.scalars[self._positions["metric"][metric]].metric.needs_control:
            return "may be chance"
        return "better" if leader == run else "worse"


def compare_runs(
    runs: Runs,
    *,
    baseline: str | None = None,
    group: Sequence[str] = (),
    metrics: Sequence[str] | None = None,
    common: bool = False,
    bootstrap: Bootstrap = Bootstrap(),
) -> Comparison:
    """Rank runs, and add each one's difference from the baseline, with its interval."""
    baseline = next(iter(runs)) if baseline is None else _find_baseline(str(baseline), runs)
    drawn = group_to_draw(runs, group)
    matched = MatchedRuns.of(runs, common=common, group=drawn)
    ranked = with_own_intervals(rank(matched, chosen_scalars(matched, metrics)), runs, group)
    return with_differences(ranked, matched, baseline, drawn, bootstrap)


def with_differences(
    ranked: Comparison,
    matched: MatchedRuns,
    baseline: str,
    drawn: str | None,
    bootstrap: Bootstrap = Bootstrap(),
    intervals: Collection[str] | None = None,
) -> Comparison:
    """Add each run's difference from the baseline, with ``intervals`` for some metrics or all."""
    names, scalars = ranked.names, ranked.scalars
    # A run that lacks something is paired alone, or it would take that from the others' pairs too.
    covered = ranked.data["covered"].all("metric").to_series()
    runs = matched.runs.values()
    has_all = [run.summary.complete and all(s.is_in(run.data) for s in scalars) for run in runs]
    undefined = np.isnan(ranked.data["value"].values)
    covered &= matched.merged(has_all, np.all) & (undefined == undefined.all(axis=0)).all(axis=1)
    others = [name for name in names if name != baseline]
    whole = [name for name in others if covered[name]]
    parties = [[name] for name in others if name not in whole]
    parties += [whole] if whole else []
    values, difference, half_width, counts, units = np.zeros((5, len(names), len(scalars)))
    for party in parties or [[baseline]]:
        resampling = PairedResampling(matched, [baseline, *party], drawn, bootstrap, intervals)
        rows = [names.index(name) for name in (baseline, *party)]
        for column, paired in enumerate(resampling.of(scalars, matched.first.how)):
            cells = rows, column
            values[cells], difference[cells] = paired.values, gap(paired.values, paired.values[0])
            half_width[cells], counts[cells], units[cells] = (
                paired.half_widths,
                paired.samples,
                paired.units,
            )
    if "std" in ranked.data:
        std, repeats = ranked.data["std"].values, ranked.data["repeats"].values
        spread, base = spread_half_widths(std, repeats, bootstrap.confidence), names.index(baseline)
        rest = np.arange(len(names)) != base
        half_width[rest] = np.sqrt(half_width**2 + spread**2 + spread[base] ** 2)[rest]
    half_width[gap(values + half_width, values) == 0] = 0

    dims, item, counts = ("run", "metric"), matched.first.evaluator.item, counts.astype(int)
    variables = {
        "paired_value": (
            dims,
            values,
            f"the figure on the {item}s for which the baseline has it too",
        ),
        "difference": (dims, difference, f"paired_value less the baseline's on those {item}s"),
        "low": (dims, difference - half_width, "low end of the difference's interval"),
        "high": (dims, difference + half_width, "high end of the difference's interval"),
        "shared": (dims, counts, f"{item}s behind the difference"),
        "paired": ("metric", counts.min(axis=0), f"fewest {item}s behind a difference"),
        "drawn": (
            "metric",
            units.min(axis=0).astype(int),
            "fewest independent units behind an interval",
        ),
    }
    attrs = {"baseline": baseline, "group": drawn, **vars(bootstrap)}
    return ranked.with_data(ranked.data.assign(with_long_names(variables)).assign_attrs(attrs))


def own_half_widths(run: Run, scalars: Sequence[Scalar], group: str | None) -> Floats:
    """Return half the width of the 95% interval of each of a run's figures, or NaN for none."""
    matched = MatchedRuns.of({run.name: run}, group=group)
    resampled = PairedResampling(matched, [run.name], group, Bootstrap()).of(scalars, run.how)
    return np.array([one.half_widths[0] if one.units else np.nan for one in resampled])


def with_own_intervals(ranked: Comparison, runs: Runs, group: Sequence[str]) -> Comparison:
    """Add each figure's interval in a scorecard or a breakdown, unless ± is for a deviation."""
    attrs = ranked.data.attrs
    if not (ranked.evaluator.scorecard or "by" in attrs) or attrs["left_out"] or "over" in attrs:
        return ranked
    drawn = group_to_draw(runs, group)
    half_widths = [own_half_widths(run, ranked.scalars, drawn) for run in runs.values()]
    own = {"half_width": (("run", "metric"), half_widths, "of the 95% interval of the value")}
    return ranked.with_data(ranked.data.assign(with_long_names(own)))


def _find_baseline(given: str, runs: Runs) -> str:
    """Take the name that is shown for a run, or else that of its model, if one run has it."""
    of_model = [name for name, run in runs.items() if run.model == given]
    if given not in runs and len(of_model) == 1:
        return of_model[0]
    return choice("baseline", given, list(runs))


def chosen_scalars(matched: MatchedRuns, metrics: Sequence[str] | None) -> list[Scalar]:
    """List the figures that every run has, or that a run may lack, or those that are asked for."""
    runs, scorecard = matched.runs.values(), matched.first.evaluator.scorecard
    scalars = [
        one
        for one in scalars_of(matched.first.metrics)
        if (any if one.metric in scorecard or one.metric.unasked else all)(
            one.is_in(run.data) for run in runs
        )
    ]
    if metrics is None:
        return worth_showing(scalars)
    asked = list(distinct_names("metrics", metrics))
    known = dict.fromkeys(scalar.metric.name for scalar in scalars)
    if unknown := set(asked) - {*known, *(scalar.name for scalar in scalars)}:
        raise InputError(
            f"The runs have no metric {some(sorted(unknown))}. Choose from {', '.join(known)}."
        )
    asked += [name for f in scalars if f.name in asked for name in f.metric.companions]
    chosen = {f.name: f for name in asked for f in scalars if name in (f.name, f.metric.name)}
    return list(chosen.values())


def gap(own: Any, other: Any) -> NDArray[np.float64]:
    """Subtract figures, giving 0 for those that are equal up to rounding."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isclose(own, other, NOISE, NOISE_AT_ZERO), 0.0, own - other)


def rank(matched: MatchedRuns, scalars: Sequence[Scalar]) -> Comparison:
    """Return each run's own figures, its completeness and its place.

    A run with repeats has the mean of their figures, and is as complete as the least of them.
    """
    first, summaries = matched.first, [run.summary for run in matched.runs.values()]
    values = np.array([[scalar.of(one.data) for scalar in scalars] for one in summaries], float)
    coverage = np.array([one.data.variables["coverage"].values for one in summaries], float)
    counts = [one.counts for one in summaries]
    less = _covers_less(matched, [m.name for m in first.metrics if m.coverage and not m.reduces])
    complete, runs = _complete(matched, coverage), list(matched.runs.values())
    covered = complete[:, None] & np.array([first.cover(s, runs) for s in scalars], bool).T

    signs = np.array([{"higher": 1, "lower": -1, None: np.nan}[f.metric.better] for f in scalars])
    verdicts = list(matched.verdicts.values())
    members, each, values = matched.members, values, matched.merged(values, np.mean)
    # A fit that is mostly absent has few faults, and chance can give any small residual.
    has_extent = [[own.get("extent") != "fail"] for own in verdicts]
    beats_chance = np.array([[own.get("control", "pass") == "pass"] for own in verdicts])
    ranked = covered & has_extent & (beats_chance | [not s.metric.needs_control for s in scalars])
    merit = np.where(matched.merged(ranked, np.all), signs * values, np.nan)
    place = np.where(np.isnan(merit), np.nan, 1 + (gap(merit[None], merit[:, None]) > 0).sum(1))

    dims, item = ("run", "metric"), first.evaluator.item
    counted = {n: matched.merged([own[n] for own in counts], np.sum) for n in COUNTS}
    short = {name for name, own in zip(matched.runs, covered, strict=True) if not own.all()}
    complete, covered = matched.merged(complete, np.all), matched.merged(covered, np.all)
    judged = {n: matched.merged([own[n] for own in verdicts], _worst) for n in verdicts[0]}
    variables: dict[str, Any] = {
        "value": (dims, values, "the run's own summary"),
        "place": (dims, place, "rank among the complete runs, from 1"),
        **{n: ("run", counted[n], f"{n} {item}s") for n in COUNTS},
        "complete": ("run", complete, "whether it left out nothing, or as little as is admitted"),
        "covered": (dims, covered, "whether the same holds for what one metric is measured on"),
        "coverage": ("run", matched.merged(coverage, np.mean), "share that was scored"),
        "unequal_coverage": (
            "run",
            matched.merged(less, np.any),
            "whether another run scored more",
        ),
        **{n: ("run", own, f"verdict on the {n}") for n, own in judged.items()},
    }
    described = [metric_attrs(scalar.metric, first.units) for scalar in scalars]
    coords: dict[str, Any] = {"run": list(members), "metric": [f.name for f in scalars]}
    for name, attr in (("definition", "long_name"), ("units", "units"), ("better", "better")):
        coords[name] = ("metric", [own.get(attr, "") for own in described])
    attrs: dict[str, Any] = {
        "evaluator": first.evaluator.name,
        **protocol_attrs(first.protocol),
        "weighting": first.data.attrs.get("weighting"),
        "how": first.how,
        "left_out": matched.left_out,
    }
    attrs |= {n: first.data.attrs[n] for n in ("units", "by", "part") if n in first.data.attrs}
    if len(members) < len(runs):
        tags = (differing_tags(matched.runs[name] for name in own) for own in members.values())
        attrs["over"] = " and ".join(sorted({tag for own in tags for tag in own}))
        variables["std"] = dims, matched.merged(each, _deviation), "of the runs behind the value"
        lacking = [
            some(matched.runs[n].name for n in own if n in short) for own in members.values()
        ]
        variables["incomplete_runs"] = "run", lacking, "which of those left something out"
        variables["repeats"] = "run", list(map(len, members.values())), "runs behind the value"
    if all(run.folds for run in runs):
        attrs |= {name: first.data.attrs[name] for name in ("folds", "fold_family")}
    if any(run.folds for run in runs):
        lacks = ([matched.runs[name].missing_folds for name in own] for own in members.values())
        absent = [" and ".join(dict.fromkeys(filter(None, own))) for own in lacks]
        variables["missing_folds"] = "run", absent, "the folds that it has no run on"
    if first.dataset_name:
        attrs["dataset"] = first.dataset_name
    if verdicts[0]:
        attrs["evidence"] = list(verdicts[0])
    named = zip(matched.runs, summaries, strict=True)
    attrs |= notices_attr(f"{name}: {line}" for name, one in named for line in one.notices)
    data = xr.Dataset(with_long_names(variables), coords, attrs)
    return Comparison(data, first.evaluator, first.options, first.protocol)


def _deviation(values: Floats, axis: int) -> Floats:
    return values.std(axis, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)


def _worst(verdicts: Sequence[str], axis: int) -> str:
    return max(verdicts, key=lambda one: (one == "fail", one == "undecided", one != "pass"))


def with_long_names(variables: dict[str, Any]) -> dict[str, xr.Variable]:
    """Make variables of (dims, values, long name)."""
    return {
        name: xr.Variable(dims, values, {"long_name": long_name})
        for name, (dims, values, long_name) in variables.items()
    }


def _complete(matched: MatchedRuns, coverage: Floats) -> Bools:
    """Tell which runs may be ranked, each by itself and beside its rivals."""
    complete = np.array([run.complete for run in matched.runs.values()])
    complete &= [run.data.attrs.get("complete_in_all", True) for run in matched.runs.values()]
    options = matched.first.options
    if not isinstance(options, SampleOptions):
        return complete
    least, lead = options.coverage_to_rank()
    if least is None:
        return complete & ~_covers_less(matched, ["coverage"])
    return complete if lead is None else complete & (coverage >= coverage.max() - lead)


def _covers_less(matched: MatchedRuns, coverages: Sequence[str]) -> Bools:
    """Tell which runs scored less of some sample than another run did.

    Sample by sample, because equal means could hide that each run dropped its own hard part.
    """
    runs = [run.data.variables for run in matched.runs.values()]
    shares = [[run["status"].data == "ok" for run in runs]]
    shares += [[run[name].data for run in runs] for name in coverages]
    less = np.zeros(len(runs), bool)
    for scored in map(np.stack, shares):
        less |= np.asarray((scored < scored.max(axis=0) - _COVERAGE_ROUNDING).any(axis=1))
    return less
