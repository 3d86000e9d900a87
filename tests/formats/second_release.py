"""The cases on which the second release is pinned, and the script that pinned them.

That release also called itself 0.1.0, so its files are named after its commit.
`python -m tests.formats.second_release`, in a checkout of a174d9d with this folder copied into it,
wrote v1/a174d9d. Never write those files with a later release.
"""

import json
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path

import fsspec

import panorai_scroliq as ps

from . import inputs, release

PINNED = Path(__file__).parent / "v1" / "a174d9d"
WRITTEN_IN = Path("/tmp/data")
"""The release stored absolute paths, and they begin with this."""

SCORED = [*release.FILES, "normal", "layout", "mesh"]
EVALUATORS = [*SCORED, "surface", "sheets", "check", "support"]
OPTIONS = release.OPTIONS | {
    "range": {"max_range": 8, "align": "median", "range_bins": [2, 4], "fscore_thresholds": [0.5]},
    "normal": {"angle_thresholds": [10, 20], "lat_bins": 2},
    "layout": {"shape": [512, 1024], "threshold_deg": 4},
    "mesh": {"threshold": 0.2},
    "check": {"min_gap": 9, "max_gap": 50},
    "support": {"threshold": 100, "tolerance": 2, "control_draws": 3},
}
VOLUME = "memory://second-release/volume.zarr"
"""The release knew a volume by its absolute address, so this one is the same on every machine."""
MASKED = "--reference-encoding stanford2d3d --reference-mask range/mask"


def serve_volume():
    fsspec.filesystem("memory").put("scroll/volume.zarr/", VOLUME, recursive=True)


def sides(name):
    """Read the prediction and the reference of a stored protocol from the working folder."""
    model, truth = f"{name}/model", f"{name}/truth"
    match name:
        case "normal":
            return tuple(ps.read_panoramas(path, kind="normal") for path in (model, truth))
        case "layout":
            return tuple(ps.read_layouts(path, shape=(512, 1024)) for path in (model, truth))
        case "mesh":
            return ps.read_meshes(model), ps.read_meshes(truth)
        case "check":
            return release.sides("surface")[0], None
        case "support" | "any-volume":
            return release.sides("surface")[0], VOLUME
        case "masked":
            reading = {"kind": "range", "encoding": "stanford2d3d", "mask": "range/mask"}
            return release.sides("range")[0], ps.read_panoramas("range/truth", **reading)
        case "float32":
            reference = ps.erp(inputs.float32_ranges(), samples=inputs.SAMPLES, units="m")
            return release.sides("range")[0], reference
        case "pooled" | "paper":
            return release.sides("range")
    return release.sides(name)


def scored(name):
    protocol = ps.EvaluationProtocol.load(f"protocols/{name}.json")
    return ps.evaluate(protocol, *sides(name))


def paths_of(evaluator):
    suffix = release.FILES.get(evaluator, [""])[0]
    return f"{evaluator}/model{suffix}", f"{evaluator}/truth{suffix}"


def reading_flags(evaluator, side):
    _, ours, theirs = release.FILES.get(evaluator, ("", {}, {}))
    return release.as_flags(ours if side == "prediction" else theirs, f"{side}_")


def freeze_line(evaluator):
    flags = f"{release.as_flags(OPTIONS[evaluator])} {reading_flags(evaluator, 'reference')}"
    flags += " --reference-shape 512,1024" if evaluator == "layout" else ""
    return f"freeze {evaluator} --reference {paths_of(evaluator)[1]} {flags}"


def score_line(evaluator, terms):
    model, truth = paths_of(evaluator)
    reading = reading_flags(evaluator, "prediction")
    return f"score {evaluator} --prediction {model} --reference {truth} {reading} {terms}"


def ad_hoc_line(evaluator):
    options = release.REQUIRED.get(evaluator, {}) if evaluator in release.FILES else None
    flags = release.as_flags(OPTIONS[evaluator] if options is None else options)
    return score_line(evaluator, f"{reading_flags(evaluator, 'reference')} {flags}")


FREEZING = {
    **{name: freeze_line(name) for name in SCORED},
    "masked": f"freeze range --reference range/truth {MASKED}",
    "pooled": "freeze range --reference-encoding stanford2d3d --how pooled",
    "paper": "freeze range --reference-encoding stanford2d3d --paper unifuse",
}
PROTOCOLS = [*EVALUATORS, "masked", "pooled", "paper", "float32", "any-volume"]

_FIT = "--surface scroll/fit --volume-root scan.zarr --level 0"
_SUPPORT = f"scroll support {_FIT} --volume {VOLUME}"
COMMANDS = {
    **{f"{name}-ad-hoc": ad_hoc_line(name) for name in SCORED},
    **{name: score_line(name, f"--protocol protocols/{name}.json") for name in SCORED},
    "check-ad-hoc": f"scroll check {_FIT} --fitter spiral",
    "check": f"scroll check {_FIT} --protocol protocols/check.json",
    "support-ad-hoc": f"{_SUPPORT} --threshold 100 --tolerance 1",
    "support": f"{_SUPPORT} --protocol protocols/support.json",
    "any-volume": f"{_SUPPORT} --protocol protocols/any-volume.json",
    "surface-ad-hoc": release.SCROLL_SCORE,
    "undecided": "scroll score --spec torn/spec.json --surface torn/fit --volume-root scan.zarr "
    "--level 0 --fitter torn",
    "named": f"{ad_hoc_line('range')} --model 'Ours (ViT-L)'",
    "faulty": ad_hoc_line("range").replace("range/model", "range/faulty"),
    "paper-ad-hoc": f"{ad_hoc_line('range')} --paper unifuse",
    "masked-ad-hoc": score_line("range", MASKED),
    **{
        name: score_line("range", f"--protocol protocols/{name}.json")
        for name in ("masked", "pooled", "paper")
    },
}
"""The command that made each run. That of a protocol has the protocol's name."""


def summaries(result):
    return {how: release.figures(ps.summarize(result, how)) for how in ("mean", "pooled")}


def digests(result):
    found = {name: result.attrs[name] for name in result.attrs if name.endswith("sha256")}
    return found | {n: result[n].values.tolist() for n in result.data_vars if n.endswith("_digest")}


def store_contents():
    """Give what each store holds, from its files."""
    return {
        "panoramas": sides("range")[1],
        "poses": sides("pose")[1],
        "spec": sides("surface")[1],
        "predictions": sides("points")[0],
        "result": scored("range"),
    }


def _command(line):
    code, out = release.run(f"panorai-scroliq {line}")
    assert code in (0, 1), line
    return out


def _freeze_protocols():
    Path("protocols").mkdir()
    for name, line in FREEZING.items():
        _command(f"{line} --protocol-id {name} --out protocols/{name}.json")
    in_python = {name: name for name in EVALUATORS if name not in SCORED}
    for name, evaluator in (in_python | {"float32": "range", "any-volume": "support"}).items():
        reference = None if name == "any-volume" else sides(name)[1]
        protocol = ps.freeze_protocol(
            evaluator, protocol_id=name, reference=reference, **OPTIONS[evaluator]
        )
        protocol.save(f"protocols/{name}.json")


def _archive_runs():
    """Make every run, and give its name by case."""
    archive, names = ps.Archive("runs.zarr"), {}
    for name in PROTOCOLS:
        if name not in COMMANDS:
            names[name] = archive.add(scored(name), label=name)
    names["sheets-ad-hoc"] = archive.add(ps.sheet_pairs(*sides("sheets")), label="sheets")
    for case, line in COMMANDS.items():
        _command(f"{line} --archive runs.zarr")
        [names[case]] = {path.name for path in Path("runs.zarr").glob("*/")} - {*names.values()}
    return names


def _observe():
    """Write the inputs, protocols, runs, records and stores, and give their figures."""
    inputs.write_files()
    inputs.write_further_files()
    serve_volume()
    _freeze_protocols()
    names, archive = _archive_runs(), ps.Archive("runs.zarr")
    listed = {run["run"]: run for run in json.loads(_command("runs runs.zarr --json"))["runs"]}
    Path("records").mkdir()
    runs = {}
    for case, name in names.items():
        Path(f"records/{case}.json").write_text(archive.record(name).to_json(), encoding="utf-8")
        run = archive.open(name).compute()
        runs[case] = {"name": name, "variables": sorted(run.data_vars)}
        runs[case]["listed"] = {k: v for k, v in listed[name].items() if v is not None}
        runs[case] |= {"digests": digests(run), "summaries": summaries(run)}
    for name, dataset in store_contents().items():
        ps.write_store(dataset, f"stores/{name}.zarr")
    protocols = {}
    for name in PROTOCOLS:
        result = scored(name).compute()
        protocols[name] = {"fingerprint": result.protocol_fingerprint}
        protocols[name] |= {"digests": digests(result), "summaries": summaries(result)}
    return {"runs": runs, "protocols": protocols}


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    PINNED.mkdir()  # what is pinned is never overwritten
    WRITTEN_IN.mkdir()
    try:
        with chdir(WRITTEN_IN):
            Path("figures.json").write_text(json.dumps(_observe()))
            # A zip would be six times the size, because it packs each small file alone.
            with tarfile.open(PINNED / "files.tar.xz", "w:xz") as packed:
                packed.add(".", filter=_without_owner)
    finally:
        shutil.rmtree(WRITTEN_IN)


if __name__ == "__main__":
    main()
