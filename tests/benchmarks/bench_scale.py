"""Many panoramas in stores, and worker processes."""

import time
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import panorai_scroliq as ps

from .harness import Row, best_times, faster, in_new_process, time_ratio

ERROR = 0.25
SIDES = ("prediction", "reference")


def summarised(prediction, reference, folder):
    return float(ps.summarize(ps.range_metrics(prediction, reference)).mae)


def archived(prediction, reference, folder):
    protocol = ps.freeze_protocol("range", protocol_id="scale")
    archive = ps.Archive(folder / "archive")
    result = ps.evaluate(protocol, prediction, reference, on_error="record")
    return archive.record(archive.add(result)).metrics["mae"]


def write_stores(folder, count, height):
    """Repeat one panorama of flat patches, which takes little room. No reader can tell."""
    patches = np.random.default_rng(0).integers(4, 40, (16, 32)).astype(np.float32) / 4
    truth = patches.repeat(height // 16, 0).repeat(height // 16, 1)

    def repeated(plane):
        lazy = da.from_array(plane, -1)
        return da.broadcast_to(lazy, (count, *plane.shape), chunks=(1, *plane.shape))

    labels = [f"s{i}" for i in range(count)]
    for side, value in {"prediction": truth + ERROR, "reference": truth}.items():
        dataset = ps.erp(repeated(value), valid=repeated(truth > 1), samples=labels, units="m")
        ps.write_store(dataset, folder / side)


def time_per_sample(folder, way):
    def seconds_each(samples):
        start = time.perf_counter()
        sides = [ps.open_store(Path(folder, side)).isel(sample=samples) for side in SIDES]
        assert abs(way(*sides, Path(folder)) - ERROR) < 1e-9
        return (time.perf_counter() - start) / sides[0].sizes["sample"]

    seconds_each(slice(2))  # imports and kernels would flatter the larger set
    return seconds_each(slice(None))


def score_in_new_process(folder, way):
    call = f"time_per_sample({str(folder)!r}, {way.__name__})"
    done = in_new_process(f"from {__name__} import *\nprint({call})")
    return float(done.output), done.peak_mb


def bench_many_panoramas(scratch, few=1_000, many=10_000):
    for count in (few, many):
        write_stores(scratch / str(count), count, 256)
    for way in (summarised, archived):
        work = f"{many:,} panoramas of 512x256 {way.__name__}, against {few:,}"
        (small_time, small_peak), (large_time, peak) = (
            score_in_new_process(scratch / str(count), way) for count in (few, many)
        )
        detail = f"{peak:.0f} MB against {small_peak:.0f} MB"
        yield Row(f"{work}: peak RSS", peak / small_peak, "x", detail, at_most=1.3)
        yield time_ratio(f"{work}: per sample", large_time, small_time, at_most=1.2)


def bench_two_workers(scratch, count=200):
    from distributed import Client, LocalCluster  # not above, where it would pad the peak RSS

    write_stores(scratch, count, 1024)
    prediction, reference = (ps.open_store(scratch / side) for side in SIDES)
    masks = (side.assign(value=side.value > 5) for side in (prediction, reference))
    results = {
        "range": ps.range_metrics(prediction, reference),
        "regions": ps.region_metrics(*masks, boundary_tolerance_deg=1.0),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=1, **options) as one,
        LocalCluster(n_workers=2, **options) as two,
        Client(one, set_as_default=False) as on_one,
        Client(two, set_as_default=False) as on_two,
    ):
        for name, result in results.items():
            got = {}

            def on(client, result=result, got=got):
                return lambda: got.update({client: result.compute(scheduler=client)})

            times = best_times(on(on_two), on(on_one), repeat=3)
            xr.testing.assert_identical(got[on_two], got[on_one])
            work = f"Two one-thread workers against one: {name}, {count} panoramas of 2048x1024"
            yield faster(work, *times, at_least=1.6)


def bench_reading(scratch):
    """Our reader checks what zarr's does, and that no chunk is missing."""
    write_stores(scratch, 48, 1024)
    ours = ps.open_store(scratch / "reference")
    theirs = xr.open_zarr(scratch / "reference", consolidated=False)

    def corners(dataset):
        arrays = (dataset[name].data for name in ("value", "valid"))
        cut = (a.map_blocks(lambda b: b[:, :1, :1].copy(), chunks=(1, 1, 1)) for a in arrays)
        return da.compute(*cut)

    np.testing.assert_equal(corners(ours), corners(theirs))
    times = best_times(lambda: corners(ours), lambda: corners(theirs))
    yield faster("Reading 48 stored panoramas of 2048x1024, against xarray.open_zarr", *times)
