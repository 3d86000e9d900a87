"""`python -m tests.reference_pages` rewrites the tables that the docs take from the code."""

import inspect
import re
from pathlib import Path

import panorai_scroliq as ps
from panorai_scroliq.core.table import Table
from panorai_scroliq.registry import EVALUATORS
from panorai_scroliq.report.tables.formats import as_markdown
from panorai_scroliq.sphere.datasets.presets import datasets

DOCS = Path(__file__).parents[1] / "docs"
# Options under which every kind of metric is declared.
OPTIONS = {
    "range": {"align": "affine", "delta_thresholds": [1.05]},
    "class": {"classes": 2},
    "image": {"data_range": 1},
    "feature": {"threshold_deg": 1},
    "support": {"threshold": 0, "tolerance": 1},
    "mesh": {"threshold": 1},
    "pose": {"thresholds_deg": [5]},
}


# Each evaluator's sources, as docs/metrics.md lists them, with the metrics that follow each.
_CLOUDS = {"accuracy_.*|completeness_.*|chamfer|normal_consistency": "Occupancy Networks"}
_RESIDUALS = {"within_tolerance_rate|predicted_only_.*": "scrollq"}
SOURCES = {
    "range": {
        r"abs_rel|sq_rel|rmse|rmse_log|silog|delta\d": "Eigen",
        "mae|mse|rmse_log10|log10|delta_.*": "Depth scripts",
        ".*confidence.*": "panorai.evaluation",
        "edge_.*": "ours, matched as in DAVIS",
        "fscore_.*": "Tanks and Temples",
        **_CLOUDS,
    },
    "region": {"iou|boundary_.*": "DAVIS", "dice|precision|recall": "scikit-learn"},
    "class": {"m?iou|.*accuracy": "scikit-learn"},
    "image": {"ws_psnr|ws_mse": "Sun", "ws_ssim": "Wang", "ssim": "scikit-image"},
    "feature": {"repeatability": "Mikolajczyk", "(?!coverage).*": "panorai.evaluation"},
    "pose": {"(?!coverage).*": "SuperGlue"},
    "points": _RESIDUALS,
    "surface": _RESIDUALS,
    "mesh": {**_CLOUDS, "precision|recall|fscore": "Tanks and Temples"},
    "normal": {"(?!coverage).*": "Fouhey"},
    "layout": {"iou_.*|rmse|delta1": "HorizonNet"},
}


def source_of(evaluator, metric):
    own = SOURCES.get(evaluator, {})
    return next((source for names, source in own.items() if re.fullmatch(names, metric)), "")


def metric_table(name):
    evaluator, rows = EVALUATORS[name], []
    for metric in evaluator.declare(evaluator.options(**OPTIONS.get(name, {}))):
        arrow = {"higher": " ↑", "lower": " ↓", None: ""}[metric.better]
        unit = metric.unit_in("input") and f" ({metric.unit_in('input')})"
        remarks = [] if metric.empty is None else [f"empty: {metric.empty:g}"]
        remarks += [] if metric.formula or metric.reduces else ["unpooled"]
        title = metric.name + "*" * (not metric.default) + arrow + unit
        rows.append([title, "; ".join([metric.definition, *remarks]), source_of(name, metric.name)])
    columns = ["Metric", "Formula", "Source"][: 3 if name in SOURCES else 2]
    return as_markdown(Table(columns, [row[: len(columns)] for row in rows]))


def name_table(module_name):
    module = ps if module_name == "ps" else getattr(ps, module_name)
    lines = []
    for name in sorted(module.__all__, key=str.lower):
        if not inspect.ismodule(item := getattr(module, name)):
            summary = inspect.getdoc(item).split("\n\n")[0].replace("``", "`").replace("\n", " ")
            lines.append(f"- `{name}{arguments(item)}`: {summary}")
    return "\n".join(lines) + "\n"


def arguments(item):
    if isinstance(item, type):
        return ""
    parameters = inspect.signature(item).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    return f"({', '.join(needed + ['...'] * (len(needed) < len(parameters)))})"


def paper_table(evaluator):
    """A preset that shares a caution with an earlier one does not repeat it."""
    rows, first_with, presets = [], {}, EVALUATORS[evaluator].presets().values()
    for paper in presets:
        first = first_with.setdefault(paper.caution, paper.name)
        caution = f"As `{first}`." if paper.caution and first != paper.name else paper.caution
        outline = paper.checked_options().outline()
        outline |= {"averaging": paper.how} if len({p.how for p in presets}) > 1 else {}
        rows.append([f"[`{paper.name}`]({paper.source})", *outline.values(), caution])
    lines = [["preset", *outline, "caution"], ["---"] * len(rows[0]), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def dataset_sections(_):
    lines, first = [], {}
    for one in datasets().values():
        wholes = {n: f"{r.get('least', 0):,} {r['group']}s" for n, r in one.splits.items()}
        wholes |= {name: f"{size:,} samples" for name, size in one.sizes.items()}
        splits = ", ".join(f"`{name}` ({whole})" for name, whole in wholes.items())
        splits = splits or f"none. {one.lists[:-1]}"
        lines += [f"### {one.name}", "", f"{one.note} Source: {one.source}.", ""]
        own = f"Label: `{one.label}`. Grouped by `{one.groups[0]}`. Splits: {splits}."
        lines += [f"Labels, groups and splits: {first[own]}'s." if own in first else own, ""]
        first.setdefault(own, one.name)
        lines += [*(f"- `{kind}`: `{own.example}`" for kind, own in one.kinds.items()), ""]
    return "\n".join(lines)


PAGES = {
    "metrics.md": metric_table,
    "api.md": name_table,
    "papers.md": paper_table,
    "datasets.md": dataset_sections,
}


def updated(name):
    def fill(found):
        return f"<!-- generated: {found[1]} -->\n{PAGES[name](found[1])}<!-- end -->"

    page = (DOCS / name).read_text("utf-8")
    return re.sub(r"<!-- generated: (\w+) -->.*?<!-- end -->", fill, page, flags=re.S)


if __name__ == "__main__":
    for page_name in PAGES:
        (DOCS / page_name).write_text(updated(page_name), "utf-8")
