"""Held-out points: the command on JSON, and stores of up to 100 million targets."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np

import panorai_scroliq as ps
from panorai_scroliq.core.canonical import json_sha256

from .harness import Row, best_times, duration, in_new_process, time_ratio

TEXT = np.dtypes.StringDType()
ROWS = 2**19
MILLION = 1_000_000
COMMAND = str(Path(sys.executable).with_name("scroliq-geometry-validate"))
HEADER = {"schema_version": 1, "volume_root": "scan.zarr", "coordinate_system": "base_voxel_xyz"}
FROZEN = {"tolerance_voxels": 4, "fit_ids": [f"patch-{i}" for i in range(100)]}
FITTED = {"checkpoint_sha256": "0f" * 32, "used_fit_ids": FROZEN["fit_ids"]}
PATCHES = np.array([f"patch-{i}" for i in range(10_000)], TEXT)
POINTS = np.array([f"/p{i}" for i in range(10_000)], TEXT)


# Every column is a function of the target's number, so that any order can be made in blocks.
def ids_of(rows):
    return PATCHES[rows // 10_000] + POINTS[rows % 10_000]


def spread(rows, steps):
    return rows[:, None] * np.sqrt(steps) % 1


def targets_of(rows):
    return 1e4 * spread(rows, [2, 3, 5])


def points_of(rows):
    xyz = targets_of(rows) + 6 * spread(rows, [7, 11, 13]) - 3
    return np.where(rows[:, None] % 100 == 99, np.nan, xyz)


def reasons_of(rows):
    reasons = np.zeros(len(rows), TEXT)
    reasons[rows % 100 == 99] = "off the mesh"
    return reasons


def errors_of(rows):
    return np.linalg.norm(points_of(rows) - targets_of(rows), axis=1)


def write_stores(folder, size, shuffled=False):
    def column(function, rows):
        meta = function(np.arange(0))
        chunks = (rows.chunks[0], *meta.shape[1:])
        return rows.map_blocks(function, meta=meta, chunks=chunks, new_axis=range(1, meta.ndim))

    rows = da.arange(size, chunks=ROWS)
    ids, xyz = column(ids_of, rows), column(targets_of, rows)
    spec = ps.freeze_spec(ids, xyz, volume_root="scan.zarr", **FROZEN)
    if shuffled:
        rows = da.from_array(np.random.default_rng(0).permutation(size), ROWS)
    ids, xyz, reasons = (column(function, rows) for function in (ids_of, points_of, reasons_of))
    ps.write_store(spec, folder / "spec.zarr")
    ps.write_store(
        ps.make_predictions(spec, ids, xyz, reasons=reasons, **FITTED), folder / "p.zarr"
    )
    return str(folder / "spec.zarr"), str(folder / "p.zarr")


def assert_right(figures, size):
    errors = np.concatenate(
        [errors_of(np.arange(i, min(i + ROWS, size))) for i in range(0, size, ROWS)]
    )
    assert figures["failed"] == np.isnan(errors).sum()
    assert figures["within_tolerance"] == (errors <= 4).sum()
    median = float(figures["predicted_only_median_error_voxels"])
    assert np.isclose(median, np.nanmedian(errors, overwrite_input=True), rtol=1e-12, atol=0)


def write_json(folder, size):
    rows = np.arange(size)
    ids = ids_of(rows).tolist()
    targets = [{"id": i, "xyz": p} for i, p in zip(ids, targets_of(rows).tolist(), strict=True)]
    spec = {**HEADER, **FROZEN, "targets": targets}
    entries = [
        {"id": i, "status": "failed", "reason": why} if why else {"id": i, "status": "ok", "xyz": p}
        for i, p, why in zip(ids, points_of(rows).tolist(), reasons_of(rows).tolist(), strict=True)
    ]
    predictions = {**HEADER, **FITTED, "spec_sha256": json_sha256(spec), "predictions": entries}
    for name, document in (("spec.json", spec), ("p.json", predictions)):
        (folder / name).write_text(json.dumps(document))
    return str(folder / "spec.json"), str(folder / "p.json")


def running(*words, output=os.devnull):
    def run():
        with Path(output).open("w") as stream:
            assert subprocess.run(words, stdout=stream).returncode in (0, 1)

    return run


def bench_small_json(scratch):
    spec, predictions = write_json(scratch, 100)
    ours, numpy = best_times(
        running(COMMAND, "--spec", spec, "--predictions", predictions, output=scratch / "out"),
        running(sys.executable, "-c", "import numpy"),
        repeat=10,
    )
    assert_right(json.loads((scratch / "out").read_text()), 100)
    yield time_ratio("`scroliq-geometry-validate`, 100 targets / `import numpy`", ours, numpy, 3)


def bench_large_json(scratch):
    files = write_json(scratch, 500_000)
    parse_and_hash = f"""
import hashlib, json
for path in {files!r}:
    text = json.dumps(json.load(open(path)), sort_keys=True, separators=(",", ":"), allow_nan=False)
    print(hashlib.sha256(text.encode()).hexdigest())
"""
    ours, baseline = best_times(
        running(COMMAND, "--spec", files[0], "--predictions", files[1], output=scratch / "out"),
        running(sys.executable, "-c", parse_and_hash, output=scratch / "hashes"),
        repeat=2,
        warm=False,
    )
    report = json.loads((scratch / "out").read_text())
    assert_right(report, 500_000)
    hashes = [report["spec_sha256"], report["prediction_sha256"]]
    assert hashes == (scratch / "hashes").read_text().split()
    yield time_ratio("500,000 targets as JSON, whole command / parse and hash", ours, baseline, 2)


def bench_stores_in_order(scratch):
    size = 10 * MILLION
    stores = write_stores(scratch, size)
    found = []

    def score():
        spec, predictions = ps.read_spec(stores[0]), ps.read_predictions(stores[1])
        found.append(ps.summarize(ps.point_residuals(predictions, spec)))

    def read():
        arrays = [v.data for store in stores for v in ps.open_store(store).data_vars.values()]
        dask.compute([a.map_blocks(lambda b: np.zeros((1,) * b.ndim), dtype=float) for a in arrays])

    ours, baseline = best_times(score, read, repeat=2)
    assert_right(found[-1], size)
    yield time_ratio("10 million points from stores, in order / only reading", ours, baseline, 3)


def validated(folder, size, shuffled=False):
    spec, predictions = write_stores(folder, size, shuffled)
    process = in_new_process(
        "from panorai_scroliq.cli.validate import main\n"
        f"assert main(['--spec', {spec!r}, '--predictions', {predictions!r}]) == 1"
    )
    shutil.rmtree(folder)
    assert_right(json.loads(process.output), size)
    return process


def peak(work, process):
    return Row(work, process.peak_mb, " MB", f"in {duration(process.seconds)}", at_most=2000)


def bench_stores_shuffled(scratch):
    yield peak(
        "10 million points, shuffled: peak RSS", validated(scratch / "s", 10 * MILLION, True)
    )


def bench_stores_at_scale(scratch):
    small, large = (validated(scratch / "s", size * MILLION) for size in (10, 100))
    yield peak("100 million points, in order: peak RSS", large)
    # Linear growth is 10; the rest allows for noise.
    yield time_ratio("100 million points / 10 million", large.seconds, small.seconds, 11)
