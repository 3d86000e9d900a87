"""A comparison and a sensitivity as tables and as JSON, for commands and reports alike."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import combinations, groupby
from statistics import mode
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import some
from ...core.findings import shown
from ...core.metrics import COUNTS
from ...core.notices import NOTICES
from ...core.options import listed
from ...core.table import Aside, Heading, Ranked, Table, cell_text, json_ready, percent
from ...runs.citing.signatures import signed
from ...runs.compare.comparison import Comparison
from ...runs.compare.groups import Comparisons
from ...runs.evaluator import Evaluator
from .results import heading, method, table_of

FEW_UNITS = 10


def headings_of(compared: Comparison) -> list[Heading]:
    """Write the heading of each metric of a comparison."""
    data = compared.data
    lacks_samples = bool((data["evaluated"] < data["expected"]).any())
    return [
        heading(
            s.name,
            s.heading,
            unit,
            s.metric.better,
            compared.preset,
            lacks_samples and s.metric.skips_missing,
        )
        for s, unit in zip(compared.scalars, data["units"].values.tolist(), strict=True)
    ]


def shortfalls(compared: Comparison) -> dict[str, str]:
    """Say what each run left out that cost it a rank."""
    found, metrics = {}, compared.data["metric"].values.tolist()
    for name in compared.names:
        of_run = partial(compared.item, run=name)
        if "missing_folds" in compared.data and (folds := of_run("missing_folds")):
            found[name] = f"which lacks {folds}"
        elif (done := of_run("evaluated")) < (due := of_run("expected")):
            found[name] = f"{done:,} of {due:,}"
        elif not of_run("complete"):
            found[name] = f"coverage {percent(of_run('coverage'))}"
        elif short := [metric for metric in metrics if not of_run("covered", metric=metric)]:
            found[name] = f"which leaves out some of what {', '.join(short)} is measured on"
        if name in found and "incomplete_runs" in compared.data:
            found[name] += f" (see {of_run('incomplete_runs')})"
    return found


def _order(figures: xr.Dataset) -> str:
    """Write the runs best first, as in ``b, a = c``. Those whose figures print alike are level."""
    places = figures["place"].to_series().dropna()
    printed = figures["value"].to_series()[places.index].map(cell_text)
    level = places.groupby(printed).transform("min")
    return ", ".join(" = ".join(tied.index) for _, tied in level.groupby(level))


def _cells(figures: xr.Dataset, whole_numbers: Collection[str]) -> list[Any]:
    """Return each run's value of one figure, with any interval of its own."""
    values = figures["value"].values.tolist()
    if figures["metric"].item() in whole_numbers:
        return [value if np.isnan(value) else Ranked(f"{value:.0f}") for value in values]
    spread = figures.get("std", figures.get("half_width"))
    if spread is None:
        return values
    halves = zip(values, spread.values, strict=True)
    return [
        Ranked(f"{cell_text(v)} ± {cell_text(half)}")
        if half > 0 or (half == 0 and "std" in figures)
        else v
        for v, half in halves
    ]


def spread_note(comparisons: Iterable[Comparison]) -> str:
    """Say what ± is where rows are means over runs, and of how many. Else return nothing."""
    pooled = [one.data for one in comparisons if "over" in one.data.attrs]
    if not pooled:
        return ""
    counts: dict[str, set[int]] = {}
    for name, count in (item for data in pooled for item in data["repeats"].to_series().items()):
        counts.setdefault(name, set()).add(count)
    words = {name: " or ".join(map(str, sorted(own))) for name, own in counts.items()}
    usual = mode(words.values())
    others = listed(f"{count} for {name}" for name, count in words.items() if count != usual)
    how_many = f"{usual} each{others and f', but {others}'}"
    over = max((data.attrs["over"] for data in pooled), key=len)
    return (
        f"Mean ± standard deviation over {over} (runs: {how_many}). "
        "Intervals take in both the runs and the test set."
    )


def small_parts_note(parts: Iterable[str]) -> Aside:
    """Name the parts of a breakdown that have too few units."""
    return Aside(f"Under {FEW_UNITS} to draw from, so the intervals are unreliable: {some(parts)}.")


def cautions(compared: Comparison) -> list[str]:
    """Say, in sentences, what a reader must know before trusting a comparison."""
    comparison, found = compared.data, compared.cautions
    item, names = compared.evaluator.item, comparison["run"].values
    found += [
        f"Incomplete, and so not ranked: {n!r}, {why}." for n, why in shortfalls(compared).items()
    ]
    if (least := getattr(compared.options, "min_coverage", None)) is not None:
        found.append(f"The protocol ranks runs with a coverage of at least {least:g}.")
    if "control" in comparison and len(chance := names[comparison["control"].values != "pass"]):
        found.append(
            f"The control of {some(chance, 20)} did not pass: the residuals are not told from "
            "chance, so no figure that rests on them or on the tolerance is ranked."
        )
    if "extent" in comparison and len(small := names[comparison["extent"].values == "fail"]):
        found.append(f"Not ranked, since most of the targets' span is empty: {some(small, 20)}.")
    if left_out := comparison.attrs["left_out"]:
        found.append(f"Left out, since the references do not share them: {left_out:,} {item}(s).")
    drawn = int(comparison["drawn"].max()) if "drawn" in comparison else FEW_UNITS
    if len(names) > 1 and 0 < drawn < FEW_UNITS:
        what = "group" if comparison.attrs["group"] else item
        found.append(Aside(f"Only {drawn} {what}(s) to draw from: the intervals are unreliable."))
    return found


def comparison_tables(compared: Comparison) -> list[Table]:
    """Return each run's figures with its completeness, and then the differences."""
    comparison, protocol, names = compared.data, compared.protocol, compared.names
    attrs, item = comparison.attrs, compared.evaluator.item
    headings = headings_of(compared)
    by_metric = [comparison.isel(metric=i) for i in range(len(headings))]
    rows = [
        [text, *_cells(one, compared.whole_numbers), _order(one)]
        for text, one in zip(headings, by_metric, strict=True)
    ]
    if "coverage" not in comparison["metric"].values:
        rows.append(["coverage", *comparison["coverage"].values.tolist(), ""])
    counted = f"{item}s of all runs" if "over" in attrs else f"{item}s"
    rows += [[f"{count} {counted}", *comparison[count].values.tolist(), ""] for count in COUNTS]
    rows += [[n, *map(shown, comparison[n].values.tolist()), ""] for n in attrs.get("evidence", ())]
    title = protocol.evaluator + f", protocol {protocol.protocol_id}" * protocol.is_named
    title += f", on {attrs['dataset']}" if "dataset" in attrs else ""
    notes = [
        method(compared.evaluator, comparison, compared.preset, sentence=True),
        *cautions(compared),
    ]
    if "over" in attrs:
        notes.insert(1, spread_note([compared]))
    table = partial(Table, signatures={"": signed(compared)})
    figures = table(["metric", *names, "best first"], rows, title, notes)

    differences = []
    for name in (name for name in names if name != attrs["baseline"]):
        for text, scalar in zip(headings, compared.scalars, strict=True):
            if scalar.metric.reduces == ("whole", scalar.name) and not scalar.metric.better:
                continue  # it describes a fit, and the first table has it
            keys = ("difference", "low", "high", "shared")
            found = (compared.item(key, run=name, metric=scalar.name) for key in keys)
            differences.append([name, text, *found, compared.verdict(name, scalar.name)])
    if not differences:
        return [figures]
    drawn = f"each {attrs['group']} whole" if attrs["group"] else f"single {item}s"
    note = (
        f"On the {item}s for which both runs have the figure. Low to high is a "
        f"{attrs['confidence'] * 100:g}% paired bootstrap interval that draws {drawn} (seed "
        f"{attrs['seed']})"
        + (f", widened by the spread over {attrs['over']}." if "over" in attrs else ".")
    )
    columns = ["run", "metric", "difference", "low", "high", f"{item}s", "verdict"]
    return [figures, table(columns, differences, f"Differences from {attrs['baseline']}", [note])]


def breakdown_table(parts: Sequence[Comparison]) -> Table:
    """Return the figures in each part of the test set, with their differences from the baseline."""
    attrs, item, rows = parts[0].data.attrs, parts[0].evaluator.item, dict[str, list[Any]]()
    for one in parts:
        part = one.data.attrs["part"].removeprefix(f"{attrs['by']} ")
        for index, (text, scalar) in enumerate(zip(headings_of(one), one.scalars, strict=True)):
            values = _cells(one.data.isel(metric=index), one.whole_numbers)
            for name, value in zip(one.names, values, strict=True):
                keys = ("difference", "low", "high", "shared")
                found = [one.item(key, run=name, metric=scalar.name) for key in keys]
                found.append(one.verdict(name, scalar.name))
                found = [""] * 5 if name == attrs["baseline"] else found
                rows.setdefault(scalar.name, []).append([text, part, name, value, *found])
    columns = ["metric", attrs["by"], "run", "value", "difference", "low", "high", f"{item}s"]
    notes = ["Differences are as above, within each part."]
    if any("half_width" in one.data for one in parts):
        notes.append("± is half the width of a 95% bootstrap interval.")
    if few := [one.data.attrs["part"] for one in parts if 0 < one.data["drawn"].max() < FEW_UNITS]:
        notes.append(small_parts_note(few))
    by_metric = [row for own in rows.values() for row in own]
    return Table(
        [*columns, "verdict"], by_metric, f"By {attrs['by']}", notes, (), {"": signed(parts[0])}
    )


def comparison_rows(compared: Comparison) -> list[dict[str, Any]]:
    """Return one flat row for each run and metric, for programs."""
    frame = compared.data.drop_vars("definition").to_dataframe(["run", "metric"]).reset_index()
    frame["verdict"] = list(map(compared.verdict, frame["run"], frame["metric"]))
    return json_ready(frame.assign(signature=signed(compared)).to_dict("records"))


def comparison_document(compared: Comparison) -> dict[str, Any]:
    """Return a comparison as JSON: its settings, cautions and rows."""
    return compared.data.attrs | {
        "protocol": compared.protocol.to_dict(),
        "signature": signed(compared),
        "cautions": cautions(compared),
        NOTICES: compared.notices,
        "rows": comparison_rows(compared),
    }


def _flipped_pairs(one: xr.Dataset) -> list[list[str]]:
    names, flipped = one["run"].values.tolist(), one["flipped"].values
    return [[names[a], names[b]] for a, b in combinations(range(len(names)), 2) if flipped[a, b]]


def sensitivity_table(sensitivity: xr.Dataset, evaluator: Evaluator) -> Table:
    """Return each metric under each protocol, with the order of the models and its flips."""
    rows, notes = [], [method(evaluator, sensitivity, sentence=True)]
    for name in sensitivity["metric"].values.tolist():
        one = sensitivity.sel(metric=name)
        text = heading(name, one["heading"].item(), one["units"].item(), one["better"].item())
        pairs = _flipped_pairs(one)
        for protocol in one["protocol"].values.tolist():
            under = one.sel(protocol=protocol)
            values, order = under["value"].values.tolist(), _order(under)
            rows.append([text, protocol, *values, order, "flips" if pairs else ""])
        if pairs:
            between = "; ".join(" and ".join(pair) for pair in pairs)
            notes.append(f"In {one['metric'].item()}, the protocol decides between {between}.")
    if not sensitivity["flips"].any():
        notes.append("No order flips.")
    if not sensitivity["complete"].all():
        notes.append("A run that is incomplete or absent under a protocol is not ranked there.")
    notes += sensitivity.attrs.get("cautions", [])
    columns = ["metric", "protocol", *sensitivity["run"].values.tolist(), "best first", "order"]
    title, signatures = f"{evaluator.name}, across protocols", sensitivity["signature"]
    return Table(columns, rows, title, notes, signatures=signatures.to_series().to_dict())


def sensitivity_document(sensitivity: xr.Dataset) -> dict[str, Any]:
    """Return a sensitivity as JSON: the pairs that flip in each metric, and the rows."""
    frame = sensitivity[["value", "place", "complete"]].reset_coords(drop=True).to_dataframe()
    metrics = sensitivity["metric"].values.tolist()
    return sensitivity.attrs | {
        "flips": {metric: _flipped_pairs(sensitivity.sel(metric=metric)) for metric in metrics},
        "rows": json_ready(frame.reset_index().to_dict("records")),
    }


def all_tables(found: Comparisons, flat: bool) -> list[Table]:
    """Return every table or, if ``flat``, the one table that programs read."""
    if not flat:
        tables = []
        for are_parts, own in groupby(found.comparisons.values(), lambda c: "part" in c.data.attrs):
            if are_parts:
                tables.append(breakdown_table(list(own)))
            else:
                tables += [table for one in own for table in comparison_tables(one)]
        return [*tables, *(sensitivity_table(*one) for one in found.sensitivities)]
    rows = [
        {"protocol": protocol, **{n: comparison.data.attrs[n] for n in ("how", "baseline")}, **row}
        for protocol, comparison in found.comparisons.items()
        for row in comparison_rows(comparison)
    ]
    return [table_of(rows)]
