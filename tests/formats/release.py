"""The cases on which release 0.1.0 is pinned, and the script that pinned them.

`python -m tests.formats.release`, in a checkout of that release (commit 6aaf927) with this folder
copied into it, wrote v1/0.1.0. Never write those files with a later one.
"""

import io
import json
import math
import pkgutil
import shlex
import tempfile
import tomllib
import zipfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import numpy as np

import panorai_scroliq as ps

from . import inputs

PINNED = Path(__file__).parent / "v1" / "0.1.0"
PROJECT = Path(__file__).parents[2] / "pyproject.toml"

FUNCTIONS = {
    **{
        name: f"{name}_metrics" for name in ("range", "region", "class", "image", "feature", "pose")
    },
    **{"points": "point_residuals", "surface": "surface_residuals", "sheets": "sheet_pairs"},
}
# For each evaluator that `score` runs: the suffix of its paths, and how each side is read.
FILES = {
    "range": ("", {"units": "m"}, {"encoding": "stanford2d3d"}),
    "region": ("", {}, {"threshold": 127}),
    "class": ("", {}, {}),
    "image": ("", {}, {}),
    "feature": ("", {}, {"coordinates": "bearings"}),
    "pose": (".csv", {"convention": "camera_to_world"}, {"convention": "camera_to_world"}),
    "points": (".json", {}, {}),
}
REQUIRED = {
    "class": {"classes": 3, "ignore": 255},
    "image": {"data_range": 255},
    "feature": {"threshold_deg": 3},
}
OPTIONS = {
    "range": {
        "metrics": ["coverage", "abs_rel", "delta1", "silog"],
        "min_range": 1,
        "max_range": 8,
        "align": "scale",
        "clip": [0.5, 7],
        "delta_thresholds": [1.05],
        "lat_bins": 2,
    },
    "region": {"boundary_tolerance_deg": 15, "weighting": "pixel", "resize": "nearest"},
    "class": {"classes": [0, 1, 2], "ignore": [255], "max_abs_lat": 60},
    "image": {"data_range": 250, "metrics": ["ws_psnr", "ws_ssim"], "lat_bins": [-30, 30]},
    "feature": {"threshold_deg": 2.5, "metrics": ["recall", "median_scale_error_levels"]},
    "pose": {
        "translation_sign_invariant": True,
        "thresholds_deg": [8, 30],
        "compare_as": "world_to_camera",
    },
    "points": {"metrics": ["within_tolerance_rate"]},
    "surface": {"control_distance": 3, "control_draws": 2, "control_seed": 7, "sheets": True},
    "sheets": {"metrics": ["exact_pair_rate"]},
}
PROTOCOLS = [(evaluator, variant) for evaluator in FUNCTIONS for variant in ("default", "pinned")]
PROTOCOLS += [(evaluator, "reading") for evaluator in ("range", "feature", "pose")]


def sides(evaluator):
    """Read an evaluator's prediction and reference from the working folder."""
    if evaluator not in FILES:
        surface = ps.read_surface("scroll/fit", volume_root="scan.zarr", level=0)
        return surface, ps.read_spec("scroll/spec.json")
    suffix, ours, theirs = FILES[evaluator]
    model, truth = f"{evaluator}/model{suffix}", f"{evaluator}/truth{suffix}"
    if evaluator == "points":
        return ps.read_predictions(model), ps.read_spec(truth)
    read = {"feature": ps.read_features, "pose": ps.read_poses}.get(evaluator, ps.read_panoramas)
    kind = {"kind": evaluator} if read is ps.read_panoramas else {}
    return read(model, **kind, **ours), read(truth, **kind, **theirs)


def choices(evaluator, variant):
    if variant != "pinned":
        return {"protocol_id": variant, **REQUIRED.get(evaluator, {})}
    return {"protocol_id": variant, "version": 2, "split": "test", **OPTIONS[evaluator]}


def freeze(evaluator, variant):
    """Freeze the defaults; those with a way of reading; or other options and a whole reference."""
    pins = {"reference": sides(evaluator)[1]} if variant == "pinned" else {}
    pins |= {"reference_reading": FILES[evaluator][2]} if variant == "reading" else {}
    return ps.freeze_protocol(evaluator, **pins, **choices(evaluator, variant))


def scored(evaluator, variant):
    """Score under a stored protocol or, for "ad-hoc", with the pinned one's options alone."""
    if variant == "ad-hoc":
        return getattr(ps, FUNCTIONS[evaluator])(*sides(evaluator), **OPTIONS[evaluator])
    protocol = ps.EvaluationProtocol.load(f"protocols/{evaluator}-{variant}.json")
    return ps.evaluate(protocol, *sides(evaluator))


def record(result):
    return ps.make_record(result, algorithm_id="net", algorithm_config={"epochs": 40})


def as_flags(keywords, prefix=""):
    words = []
    for name, value in keywords.items():
        words.append(f"--{prefix}{name}".replace("_", "-"))
        if value is not True:
            words[-1] += "=" + ",".join(map(str, value if isinstance(value, list) else [value]))
    return " ".join(words)


def freeze_line(evaluator, variant):
    suffix, _, theirs = FILES[evaluator]
    line = f"freeze {evaluator} {as_flags(choices(evaluator, variant))}"
    line += f" {as_flags(theirs, 'reference_')}" * (variant != "default")
    return line + f" --reference {evaluator}/truth{suffix}" * (variant == "pinned")


def score_line(evaluator, protocol=False, model="model"):
    suffix, ours, theirs = FILES[evaluator]
    paths = f"--prediction {evaluator}/{model}{suffix} --reference {evaluator}/truth{suffix}"
    if protocol:
        terms = f"--protocol protocols/{evaluator}-pinned.json"
    else:
        terms = f"{as_flags(theirs, 'reference_')} {as_flags(REQUIRED.get(evaluator, {}))}"
    return f"score {evaluator} {paths} {as_flags(ours, 'prediction_')} {terms}"


SCROLL_SCORE = (
    "scroll score --spec scroll/spec.json --surface scroll/fit --volume-root scan.zarr --level 0 "
    "--inputs scroll/inputs.csv --inputs-level 0 --fitter spiral --revision abc"
)
ARCHIVED = {
    **{name: score_line(name) for name in FILES},
    **{f"{name}-pinned": score_line(name, protocol=True) for name in FILES},
    "scroll": SCROLL_SCORE,
}
VALIDATE = "scroliq-geometry-validate --spec points/truth.json"
PROGRAMS = {
    "validate": f"{VALIDATE} --predictions points/model.json",
    "spec-hash": f"{VALIDATE} --print-spec-hash",
    "probe": "scrollq-geometry-probe --pool scroll/pool.json --scroll scroll --out split.json",
}

LOGS = ["coverage", "sq_rel", "rmse_log", "rmse_log10", "log10", "silog"]
CAPS = {"min_range": 1.5, "max_range": 8}
# The options of each case, and the arguments of `inputs.ranges` beside the dtype.
RANGE_CASES = {
    "plain": ({}, {}),
    "unmasked": ({}, {"masked": False}),
    "no confidence": ({"metrics": ["coverage", "mae", "rmse", "abs_rel", "delta1"]}, {}),
    "min_range": ({"min_range": 1.5}, {}),
    "max_range": ({"max_range": 8}, {}),
    "caps": (CAPS, {}),
    **{align: ({"align": align}, {}) for align in ("median", "scale", "affine")},
    **{
        f"{align}, capped and clipped": ({"align": align, "clip": (1, 7), **CAPS}, {})
        for align in ("median", "scale", "affine", "inverse_affine")
    },
    "median of pixels": ({"align": "median", "weighting": "pixel", "max_abs_lat": 50}, {}),
    "clip": ({"clip": (2, 6)}, {}),
    "clip_reference": ({"clip_reference": (2, 6)}, {}),
    "both clips": ({"clip": (2, 6), "clip_reference": (2, 6), **CAPS}, {}),
    "thresholds": ({"delta_thresholds": [1.0625, 1.125, 1.5, 2]}, {}),
    "logs": ({"metrics": LOGS}, {}),
    "logs, aligned": ({"metrics": LOGS, "align": "affine", **CAPS}, {}),
    "lat_bins": ({"lat_bins": 3}, {}),
    "lat_bins on centres": ({"lat_bins": [-22.5, 37.5], "metrics": LOGS}, {}),
    "max_abs_lat on a centre": ({"max_abs_lat": 52.5}, {}),
    "pixel": ({"weighting": "pixel"}, {}),
    **{
        f"{resize} from {shape[0]} rows{', masked' * masked}": (
            {"resize": resize},
            {"shape": shape, "masked": masked},
        )
        for resize in ("nearest", "bilinear")
        for shape in ((6, 12), (17, 34))
        for masked in (False, True)
    },
    "resize_reference": ({"resize_reference": (5, 10)}, {"shape": (5, 10)}),
    "everything": (
        {"resize_reference": (8, 16), "resize": "bilinear", "align": "median", "clip": (1, 7)}
        | {"clip_reference": (2, 7.5), "delta_thresholds": [1.1], "metrics": LOGS, **CAPS}
        | {"lat_bins": 2, "max_abs_lat": 70},
        {},
    ),
}


def plain(value):
    """Turn arrays into lists, and what is not finite into text."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def figures(dataset):
    """Give every variable but the wording of reasons."""
    variables = dataset.compute().variables
    return {
        name: plain(variable.values) for name, variable in variables.items() if name != "reason"
    }


def summarized(result):
    result = result.compute()
    # The key "default" holds the mean, which was that release's default.
    summaries = {"default": ps.summarize(result, "mean"), "pooled": ps.summarize(result, "pooled")}
    return {name: figures(one) for name, one in ({"result": result} | summaries).items()}


def range_figures(case, dtype="f8", chunks=None):
    options, arguments = RANGE_CASES[case]
    pair = [side.chunk(chunks) if chunks else side for side in inputs.ranges(dtype, **arguments)]
    return figures(ps.range_metrics(*pair, **options))


def wide_digests(panoramas):
    protocol = ps.freeze_protocol("range", protocol_id="wide", reference=panoramas)
    result = ps.evaluate(protocol, panoramas, panoramas)
    digests = figures(result[["prediction_digest", "reference_digest"]])
    return digests | {"whole": protocol.parameters["reference_digest"]}


def long_digests(predictions, spec):
    return {
        name: {key: value for key, value in side.attrs.items() if key.endswith("sha256")}
        for name, side in (("predictions", predictions), ("spec", spec))
    }


def control(prediction, spec, **options):
    """Give the control's rates, and its first draw at both ends of the spec."""
    result = ps.displaced_control(prediction, spec, **options)
    result = result[
        [
            "within_tolerance_rate",
            "control_rate",
            "control_drop",
            "control_error_voxels",
            "control_within_tolerance",
        ]
    ]
    return figures(result.reset_coords(drop=True).compute().isel(target=np.r_[:6, -6:0]))


CONTROLS = {"default": {}, "seeded": {"distance": 1.5, "draws": 3, "seed": 7}}


def run(line):
    """Run a command line in this process, and give its exit code and its standard output."""
    program, *arguments = shlex.split(line)
    scripts = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["scripts"]
    code, out = 0, io.StringIO()
    with redirect_stdout(out), suppress(SystemExit):
        code = pkgutil.resolve_name(scripts[program])(arguments)
    return code, out.getvalue()


def printed(code, out):
    return {"code": code, "out": json.loads(out) if out.startswith("{") else out.splitlines()}


def run_name(document):
    return document["run"]["name"] if isinstance(document["run"], dict) else document["run"]


def _observe():
    """Write the inputs, protocols, records and archives, and give what else is pinned."""

    def command(line):
        return printed(*run(f"panorai-scroliq {line}"))

    inputs.write_files()
    Path("protocols").mkdir()
    Path("records").mkdir()
    protocols, names, archive = {}, {}, ps.Archive("runs.zarr")
    for evaluator, variant in PROTOCOLS:
        name, protocol = f"{evaluator}-{variant}", freeze(evaluator, variant)
        protocol.save(f"protocols/{name}.json")
        result = scored(evaluator, variant)
        Path(f"records/{name}.json").write_text(record(result).to_json(), encoding="utf-8")
        protocols[name] = {"fingerprint": protocol.fingerprint, "figures": summarized(result)}
    for evaluator in FUNCTIONS:
        archive.add(scored(evaluator, "ad-hoc"), name=f"{evaluator}-ad-hoc")
        if evaluator not in FILES:  # `score` makes the others
            names[f"{evaluator}-pinned"] = archive.add(scored(evaluator, "pinned"), label="model")
    for name, line in ARCHIVED.items():
        names[name] = run_name(command(f"{line} --json --archive runs.zarr")["out"])
    for model in "model", "rough":
        command(f"{score_line('range', model=model)} --archive models.zarr")
    output = {name: printed(*run(line)) for name, line in PROGRAMS.items()}
    output["split"] = json.loads(Path("split.json").read_bytes())
    Path("split.json").unlink()
    long = inputs.long_points()
    return {
        "protocols": protocols,
        "runs": names,
        "output": output,
        "digests": {"wide": wide_digests(inputs.wide_panoramas()), "long": long_digests(*long)},
        "controls": {
            f"{evaluator}-{name}": control(*sides(evaluator), **options)
            for evaluator in ("points", "surface")
            for name, options in CONTROLS.items()
        }
        | {"long": control(*long, **CONTROLS["seeded"])},
        "ranges": {case: range_figures(case) for case in RANGE_CASES},
    }


def main():
    PINNED.mkdir()  # what is pinned is never overwritten
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for topic, cases in _observe().items():
            lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items()]
            (PINNED / f"{topic}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        with zipfile.ZipFile(PINNED / "files.zip", "w", zipfile.ZIP_DEFLATED) as packed:
            for path in sorted(filter(Path.is_file, Path().rglob("*"))):
                packed.write(path)


if __name__ == "__main__":
    main()
