"""Each kind of scroll evidence, judged from the variables of a result."""

import math
from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from ...core.attrs import plain_attrs
from ...core.canonical import parse_json
from ...core.errors import some
from ...core.findings import VERDICTS, Finding, verdict_on
from ...core.table import Columns
from ...engine.blocks import block_rows, computed, per_block
from ...runs.compare.bootstrap import MAX_UNITS, Bootstrap, mean_estimator, unit_sums
from ...runs.summaries import summary_of
from ..declaration import (
    EVIDENCE,
    LACKING,
    LAYER_VARIABLES,
    MIN_DISTANCE,
    MIN_DROP,
    PAIR_METRICS,
    SPARSE_PAIRS,
    SURFACE,
    UNDECIDED_PAIR,
    UNNAMED,
)

MIN_COLLECTIONS = 5
"""With fewer, a spiral that saw no data passes the control too often."""
_INTERVAL = Bootstrap(confidence=0.95, resamples=2000, seed=0)
_ROUNDING = 1e-12


def verdicts_of(run: xr.Dataset) -> list[Finding]:
    """Return the findings that a run was stored with, or else judge what it holds."""
    if VERDICTS in run.attrs:
        stored = parse_json(run.attrs[VERDICTS], f"The attr {VERDICTS}")
        return [Finding.from_dict(name, stored[name]) for name in EVIDENCE]
    return findings_of(run)


def findings_of(result: xr.Dataset, why_absent: Mapping[str, str] | None = None) -> list[Finding]:
    """Judge every piece of evidence. One is absent if the result lacks its variables."""
    judges = {
        "residuals": ("error_voxels", residual_finding),
        "control": ("within_tolerance_drop", control_finding),
        "separation": ("separation_voxels", separation_finding),
        "sheets": ("pair_exact", sheets_finding),
        "layers": ("doubled", layers_finding),
        "windings": ("winding_offset", windings_finding),
    }
    return [
        judge(result)
        if variable in result.variables
        else Finding(name, "absent", {}, (why_absent or {}).get(name, "The run does not hold it."))
        for name, (variable, judge) in judges.items()
    ]


def _sums(result: xr.Dataset, *names: str) -> list[int]:
    columns = (np.nansum(result[name].data) if name in result else 0 for name in names)
    return list(map(int, dask.compute(*columns)))


def _counted(counts: Mapping[str, int]) -> str:
    """Write the counts that are not 0, each in its sentence."""
    return " ".join(text.format(f"{count:,}") for text, count in counts.items() if count)


def residual_finding(result: xr.Dataset) -> Finding:
    """Judge the residuals: every target must be within tolerance."""
    summary = summary_of(result[["status", "error_voxels", "within_tolerance"]])
    names = ["expected", "failed", "within_tolerance", "within_tolerance_rate"]
    names += ["predicted_only_median_error_voxels", "predicted_only_max_error_voxels"]
    figures = {"tolerance_voxels": summary.attrs["tolerance_voxels"]}
    figures |= {name: summary[name].item() for name in names if name in summary}
    beyond = result.sizes["target"] - _sums(result, "within_tolerance")[0]
    failed = _counted({"{} target(s) lie beyond the tolerance.": beyond})
    verdict, reason = verdict_on(failed, "", "Every target is within tolerance.")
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


def control_finding(result: xr.Dataset) -> Finding:
    """Judge the drop from the rate to the rate that chance gets, by resampling collections."""
    attrs, names = plain_attrs(result.attrs), ("within_tolerance", "control_within_tolerance")
    columns = {
        name: result[name].data for name in (*names, "collection") if name in result.variables
    }
    sums = pd.concat(computed(per_block(_by_collection, columns))).groupby(level=[0, 1]).sum()
    rate, chance = (sums[name].sum() / sums["targets"].sum() for name in names)
    units = _INTERVAL.units(np.arange(len(sums)), len(sums))
    both = np.stack([sums[names[0]] - sums[names[1]], sums["targets"]], axis=1)
    drops, sizes = np.hsplit(unit_sums(both, units, units.max() + 1), 2)
    (half,) = _INTERVAL.half_widths(mean_estimator(drops, sizes), sizes)
    drop, least, options = rate - chance, attrs.get("min_drop", MIN_DROP), SURFACE.options_of(attrs)
    failed = undecided = ""
    if drop < least - _ROUNDING:
        failed = f"The drop is {drop:.3f}: this tolerance cannot tell the fit from chance."
    elif len(sums) < MIN_COLLECTIONS:
        undecided = f"Chance can give this drop on under {MIN_COLLECTIONS} collections."
    elif not drop - half >= least - _ROUNDING:
        undecided = f"The drop's 95% interval reaches under {least:g}. Hold out more collections."
    verdict, reason = verdict_on(failed, undecided, f"The drop is at least {least:g}, at 95%.")
    figures = {"within_tolerance_rate": rate, "control_rate": chance, "control_drop": drop}
    figures |= {"drop_low": drop - half, "drop_high": drop + half, "collections": len(sums)}
    figures |= {
        "min_drop": least,
        "distance_voxels": options.distance_for(attrs["tolerance_voxels"]),
    }
    figures |= {"draws": options.control_draws, "seed": options.control_seed}
    return Finding("control", verdict, figures, reason)


def separation_finding(result: xr.Dataset) -> Finding:
    """Judge the distances to the fit's inputs. If some fail, add the figures of the others."""
    distance, least = result["separation_voxels"], result.attrs.get("min_distance", MIN_DISTANCE)
    values = distance.values
    near = np.flatnonzero(values < least)
    figures: dict[str, Any] = {"targets": len(values), "min_distance_voxels": least}
    figures |= {"too_near": len(near), "smallest_separation_voxels": values.min()}
    figures |= {"median_separation_voxels": np.median(values), UNNAMED: result.attrs.get(UNNAMED)}
    notes = ["Separation covers the inputs that were named, not the fitter's history."]
    if len(near):
        nearest = near[np.argsort(values[near], kind="stable")[:5]]
        notes.append(f"Nearest to the fit's inputs: {some(result['id'][nearest].values)}.")
    if 0 < len(near) < len(values) and "within_tolerance" in result:
        apart = summary_of(result, by=(distance >= least).rename("apart")).sel(apart=True)
        names = ("within_tolerance_rate", "control_rate", "predicted_only_median_error_voxels")
        figures |= {f"apart_{name}": apart[name].item() for name in names if name in apart}
    failed = f"{{}} target(s) lie nearer than {least:g} voxels to the inputs of the fit."
    undecided = "The run does not say whether these were all the inputs of the fit."
    if figures[UNNAMED] is not None:
        undecided = bool(figures[UNNAMED]) * (
            f"The inputs lack {figures[UNNAMED]:,} of the spec's fit_ids: {result.attrs[LACKING]}. "
            "Give all that the fit was given, as points or meshes under those names."
        )
    passed = "The targets lie apart from every input that the spec declares."
    verdict, reason = verdict_on(_counted({failed: len(near)}), undecided, passed)
    return Finding("separation", verdict, figures, reason, notes)


def sheets_finding(result: xr.Dataset) -> Finding:
    """Judge the sheet pairs: every one must be exact."""
    names = [metric.variable for metric in PAIR_METRICS]
    counts = dict(zip((n.removeprefix("pair_") for n in names), _sums(result, *names), strict=True))
    pairs = sum(counts.values())
    faults = {
        "{} pair(s) are a winding or more off.": counts["one_wrap_off"]
        + counts["several_wraps_off"],
        "{} pair(s) have an end beyond the tolerance.": counts["unscorable"],
    }
    undecided = _counted({f"For each of {{}} pair(s), {UNDECIDED_PAIR}.": counts["undecided"]})
    rate, failed = counts["exact"] / max(pairs, 1), _counted(faults)
    failed = (
        failed and f"Only {math.floor(rate * 1000) / 10}% of the sheet pairs are exact. {failed}"
    )
    verdict, reason = verdict_on(failed, undecided, "Every pair is exact.")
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
    unclear = "At {} target(s), the pair grazes the layers, or the fit folds, tears or closes."
    passed = "The fit has the annotated layers, each once."
    verdict, reason = verdict_on(_counted(faults), _counted({unclear: undecided}), passed)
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
    passed = "The fit states the annotated winding at every target."
    verdict, reason = verdict_on(_counted({failed: wrong}), _counted({unclear: undecided}), passed)
    return Finding("windings", verdict, figures, reason)
