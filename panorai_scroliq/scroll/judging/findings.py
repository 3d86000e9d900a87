"""Each kind of scroll evidence, judged from the variables of a result."""

import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import dask
import numpy as np
import pandas as pd
import xarray as xr

from ...core.canonical import parse_json
from ...core.errors import some
from ...core.findings import VERDICTS, Finding, verdict_on
from ...core.table import Columns
from ...engine.blocks import block_rows, computed, per_block
from ...runs.compare.bootstrap import MAX_UNITS, Bootstrap, mean_estimator, unit_sums
from ...runs.run import Run
from ..declaration import (
    EVIDENCE,
    LACKING,
    LAYER_VARIABLES,
    MIN_FILLED,
    PAIR_METRICS,
    SPARSE_PAIRS,
    UNDECIDED_PAIR,
    UNNAMED,
    SurfaceOptions,
)
from ..spec.headers import LEAST_RATES

MIN_COLLECTIONS = 5
"""With fewer, a spiral that saw no data passes the control too often."""
_INTERVAL = Bootstrap()
_ROUNDING = 1e-12
_OF_TARGETS, _OF_PAIRS = LEAST_RATES


def verdicts_of(run: Run) -> list[Finding]:
    """Return the findings that a run was stored with, or else judge what it holds."""
    if VERDICTS not in run.data.attrs:
        return judge_evidence(run, {})
    stored = parse_json(run.data.attrs[VERDICTS], f"The attr {VERDICTS}")
    return [
        Finding.from_dict(name, stored[name]) if name in stored else _absent(name, {})
        for name in EVIDENCE
    ]


def _absent(name: str, why: Mapping[str, str]) -> Finding:
    return Finding(name, "absent", {}, why.get(name, "The run does not hold it."))


def judge_evidence(run: Run, why_absent: Mapping[str, str]) -> list[Finding]:
    """Judge every piece of evidence. One is absent if the run lacks its variable."""
    data, options = run.data, cast(SurfaceOptions, run.options)
    judges: dict[str, tuple[str, Callable[[], Finding]]] = {
        "residuals": ("error_voxels", lambda: residual_finding(run)),
        "control": ("within_tolerance_drop", lambda: control_finding(data, options)),
        "separation": ("separation_voxels", lambda: separation_finding(data, options, run)),
        "sheets": ("pair_exact", lambda: sheets_finding(data)),
        "layers": ("doubled", lambda: layers_finding(data)),
        "windings": ("winding_offset", lambda: windings_finding(data)),
        "extent": ("filled_share", lambda: extent_finding(data)),
    }
    return [
        judge() if variable in data else _absent(name, why_absent)
        for name, (variable, judge) in judges.items()
    ]


def _sums(result: xr.Dataset, *names: str) -> list[int]:
    columns = (np.nansum(result[name].data) if name in result else 0 for name in names)
    return list(map(int, dask.compute(*columns)))


def _sentences(counts: Mapping[str, int]) -> str:
    """Write the counts that are not 0, each in its sentence."""
    return " ".join(text.format(f"{count:,}") for text, count in counts.items() if count)


def _spare(result: xr.Dataset, least_rate: str, count: int) -> int:
    """Return how many of a count may be wrong, under the least rate that the spec has frozen."""
    return math.floor(count * (1 - result.attrs.get(least_rate, 1)) + 1e-9)


def _passed(result: xr.Dataset, least_rate: str, strictly: str) -> str:
    """Say why some evidence passes."""
    least = result.attrs.get(least_rate, 1)
    return strictly if least == 1 else f"Its faults are within the spec's {least_rate}, {least:g}."


def residual_finding(run: Run) -> Finding:
    """Judge the residuals: every target must be within tolerance, or the spec's least rate."""
    summary = run.select(["status", "error_voxels", "within_tolerance"]).summary.data
    names = ["expected", "failed", "within_tolerance", "within_tolerance_rate"]
    names += ["predicted_only_median_error_voxels", "predicted_only_max_error_voxels"]
    figures = {"tolerance_voxels": summary.attrs["tolerance_voxels"]}
    figures |= {name: summary[name].item() for name in names if name in summary}
    within, at_edge = _sums(run.data, "within_tolerance", "beyond_edge")
    figures |= {"beyond_edge": at_edge} if "beyond_edge" in run.data else {}
    beyond = run.data.sizes["target"] - within
    edge = "Of those, {} lie beyond an edge of the surface."
    failed = _sentences({"{} target(s) lie beyond the tolerance.": beyond, edge: at_edge})
    failed = failed if beyond > _spare(run.data, _OF_TARGETS, run.data.sizes["target"]) else ""
    passed = _passed(run.data, _OF_TARGETS, "Every target is within tolerance.")
    verdict, reason = verdict_on(failed, "", passed)
    note = "A residual says nothing about readability, sheet identity or topology."
    return Finding("residuals", verdict, figures, reason, [note])


def _by_collection(block: Columns, index: int) -> pd.DataFrame:
    """Sum a block by collection. Targets without one stand alone, or in bundles if many."""
    frame = pd.DataFrame(
        {name: v for name, v in block.items() if name != "collection"}, dtype=float
    )
    names = np.asarray(block.get("collection", [""] * len(frame)), object)
    alone = np.where(names == "", np.array(block_rows(index, len(frame))) % MAX_UNITS, -1)
    return frame.assign(targets=1).groupby([names, alone]).sum()


def control_finding(result: xr.Dataset, options: SurfaceOptions) -> Finding:
    """Judge the drop from the rate to the rate that chance gets, by resampling collections."""
    names = ("within_tolerance", "control_within_tolerance", "collection")
    columns = {name: result[name].data for name in names if name in result}
    sums = pd.concat(computed(per_block(_by_collection, columns))).groupby(level=[0, 1]).sum()
    hits, lucky, targets = sums[names[0]], sums[names[1]], sums["targets"]
    rate, chance = hits.sum() / targets.sum(), lucky.sum() / targets.sum()
    units = _INTERVAL.units(np.arange(len(sums)), len(sums))
    by_unit = unit_sums(np.stack([hits - lucky, targets], axis=1), units, units.max() + 1)
    drops, sizes = np.hsplit(by_unit, 2)
    (half,) = _INTERVAL.half_widths(mean_estimator(drops, sizes), sizes)

    drop, least = rate - chance, options.min_drop
    failed = undecided = ""
    if drop < least - _ROUNDING:
        failed = f"The drop is {drop:.3f}: this tolerance cannot tell the fit from chance."
    elif len(sums) < MIN_COLLECTIONS:
        undecided = f"Chance can give this drop on under {MIN_COLLECTIONS} collections."
    elif not drop - half >= least - _ROUNDING:  # which holds too where there is no interval
        undecided = f"The drop's 95% interval reaches under {least:g}. Hold out more collections."
    verdict, reason = verdict_on(failed, undecided, f"The drop is at least {least:g}, at 95%.")
    figures = {
        "within_tolerance_rate": rate,
        "control_rate": chance,
        "control_drop": drop,
        "drop_low": drop - half,
        "drop_high": drop + half,
        "collections": len(sums),
        "min_drop": least,
        "distance_voxels": options.distance_for(result.attrs["tolerance_voxels"]),
        "draws": options.control_draws,
        "seed": options.control_seed,
    }
    return Finding("control", verdict, figures, reason)


def separation_finding(
    result: xr.Dataset, options: SurfaceOptions, run: Run | None = None
) -> Finding:
    """Judge the distances to the fit's inputs. If some fail, add a run's figures on the others."""
    distance, least = result["separation_voxels"], options.min_distance
    values = distance.values
    near = np.flatnonzero(values < least)
    figures: dict[str, Any] = {"targets": len(values), "min_distance_voxels": least}
    figures |= {"too_near": len(near), "smallest_separation_voxels": values.min()}
    figures |= {"median_separation_voxels": np.median(values), UNNAMED: result.attrs.get(UNNAMED)}
    notes = ["Separation covers the inputs that were named, not the fitter's history."]
    if len(near):
        nearest = near[np.argsort(values[near], kind="stable")[:5]]
        notes.append(f"Nearest to the fit's inputs: {some(result['id'][nearest].values)}.")
    if run and 0 < len(near) < len(values):
        apart = run.summarize((distance >= least).rename("apart")).data.sel(apart=True)
        names = ("within_tolerance_rate", "control_rate", "predicted_only_median_error_voxels")
        figures |= {f"apart_{name}": apart[name].item() for name in names if name in apart}
    failed = f"{{}} target(s) lie nearer than {least:g} voxels to the inputs of the fit."
    undecided = ""
    if figures[UNNAMED] is None:
        undecided = "The run does not say whether these were all the inputs of the fit."
    elif figures[UNNAMED]:
        undecided = (
            f"The inputs lack {figures[UNNAMED]:,} of the spec's fit_ids: {result.attrs[LACKING]}. "
            "Give all that the fit was given, as points or meshes under those names."
        )
    passed = "The targets lie apart from every input that the spec declares."
    verdict, reason = verdict_on(_sentences({failed: len(near)}), undecided, passed)
    return Finding("separation", verdict, figures, reason, notes)


def sheets_finding(result: xr.Dataset) -> Finding:
    """Judge the sheet pairs: every one must be exact, or the spec's least rate."""
    names = [metric.variable for metric in PAIR_METRICS]
    counts = dict(zip((n.removeprefix("pair_") for n in names), _sums(result, *names), strict=True))
    pairs = sum(counts.values())
    off = counts["one_wrap_off"] + counts["several_wraps_off"]
    faults = {
        "{} pair(s) are a winding or more off.": off,
        "{} pair(s) have an end beyond the tolerance.": counts["unscorable"],
    }
    undecided = _sentences({f"For each of {{}} pair(s), {UNDECIDED_PAIR}.": counts["undecided"]})
    rate, spare = counts["exact"] / max(pairs, 1), _spare(result, _OF_PAIRS, pairs)
    failed = _sentences(faults) if sum(faults.values()) > spare else ""
    undecided = undecided if pairs - counts["exact"] > spare else ""
    if failed:  # rounded down, so that it never says 100%
        failed = f"Only {math.floor(rate * 1000) / 10}% of the sheet pairs are exact. {failed}"
    verdict, reason = verdict_on(
        failed, undecided, _passed(result, _OF_PAIRS, "Every pair is exact.")
    )
    figures = {"pairs": pairs, **counts, "exact_pair_rate": rate}
    return Finding("sheets", verdict, figures, reason, [SPARSE_PAIRS])


def layers_finding(result: xr.Dataset) -> Finding:
    """Judge the layers between the ends of pairs, and those at each target."""
    extra = result["extra_layers"]
    found = result[list(LAYER_VARIABLES)].assign(
        pairs=extra.notnull(), more=extra > 0, fewer=extra < 0
    )
    pairs, more, fewer, undecided, doubled, overlapping = _sums(
        found, "pairs", "more", "fewer", *LAYER_VARIABLES[1:]
    )
    figures = {"pairs": pairs, "too_many_layers": more, "too_few_layers": fewer}
    figures |= {"undecided": undecided, "doubled_targets": doubled}
    faults = {
        "Between the ends of {} pair(s), the fit has more layers than were annotated.": more,
        "Between the ends of {} pair(s), the fit has fewer layers than were annotated.": fewer,
        "{} target(s) lie on two layers of the fit.": doubled,
    }
    # Otherwise, a fit could pass by leaving out the part that is doubled.
    beyond = result.sizes["target"] - _sums(result, "within_tolerance")[0]
    grazing = "At {} target(s), the pair grazes the layers, or the fit folds, tears or closes."
    unclear = {grazing: undecided, "At {} target(s), no layer lies within the tolerance.": beyond}
    spare_pairs = _spare(result, _OF_PAIRS, pairs) - more - fewer
    spare_targets = _spare(result, _OF_TARGETS, result.sizes["target"]) - doubled
    passed = "The fit has the annotated layers, each once."
    verdict, reason = verdict_on(
        _sentences(faults) if min(spare_pairs, spare_targets) < 0 else "",
        _sentences(unclear) if undecided > spare_pairs or beyond > spare_targets else "",
        _passed(result, _OF_PAIRS if more or fewer or undecided else _OF_TARGETS, passed),
    )
    if verdict == "pass" and not pairs:
        verdict, reason = "absent", "No target lies on two layers, but no pair leads across sheets."
    share = overlapping / result.sizes["target"]
    return Finding("layers", verdict, figures | {"overlap_share": share}, reason)


def windings_finding(result: xr.Dataset) -> Finding:
    """Judge the winding numbers that the fit states, against absolute annotations."""
    annotated, offsets = dask.compute(
        result["absolute_winding"].data, result["winding_offset"].data
    )
    targets, offsets = int((~np.isnan(annotated)).sum()), offsets[~np.isnan(offsets)].astype(int)
    if not targets:
        return Finding(
            "windings", "absent", {}, "No target of an absolute collection has a wind_a."
        )
    values, counts = np.unique(offsets, return_counts=True)
    commonest = values[counts.argmax()] if len(values) else None
    wrong, undecided = int(np.count_nonzero(offsets)), targets - len(offsets)
    figures: dict[str, Any] = {"targets": targets, "exact": len(offsets) - wrong, "wrong": wrong}
    figures |= {"undecided": undecided, "offset": commonest}
    failed = (
        f"At {{}} target(s), the fit states another winding. The commonest offset is {commonest}."
    )
    unclear = "At {} target(s), no mesh with a stated winding lies within the tolerance."
    spare = _spare(result, _OF_TARGETS, targets)
    verdict, reason = verdict_on(
        _sentences({failed: wrong}) if wrong > spare else "",
        _sentences({unclear: undecided}) if wrong + undecided > spare else "",
        _passed(result, _OF_TARGETS, "The fit states the annotated winding at every target."),
    )
    return Finding("windings", verdict, figures, reason)


def extent_finding(result: xr.Dataset) -> Finding:
    """Judge how much of the targets' span has surface, since residuals look only beside them."""
    filled = float(result["filled_share"])
    figures = {"filled_share": filled, "min_filled_share": MIN_FILLED}
    failed = f"Only {math.floor(100 * filled)}% of the span of the targets has surface."
    passed = "At least half of the span of the targets has surface."
    verdict, reason = verdict_on(failed if filled < MIN_FILLED else "", "", passed)
    return Finding("extent", verdict, figures, reason)
