"""Scoring folders of 16-bit PNGs, beside only decoding them."""

from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pandas as pd
import pyarrow.csv
from dask.system import CPU_COUNT
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.io.pictures.formats import png
from panorai_scroliq.io.tables.csv import read_columns

from .harness import Row, best_times, in_new_process, time_ratio

SAMPLES = 100


def room(rng, height=512):
    """Millimetres to the walls of a box, seen from a point inside it."""
    lat = np.radians(90 - (np.arange(height) + 0.5) * 180 / height)[:, None]
    lon = np.radians((np.arange(2 * height) + 0.5) * 180 / height - 180)
    bearing = np.broadcast_arrays(np.cos(lat) * np.sin(lon), np.sin(lat), np.cos(lat) * np.cos(lon))
    walls = [np.where(b > 0, *rng.uniform(1200, 4000, 2)) / np.abs(b) for b in bearing]
    return np.min(walls, axis=0)


def write_folders(scratch):
    rng = np.random.default_rng(0)
    for i in range(SAMPLES):
        truth = room(rng)
        with_holes = np.where(truth > 4500, 0, truth + rng.normal(0, 1, truth.shape))
        estimate = truth * rng.uniform(0.9, 1.1) + rng.normal(0, 2, truth.shape)
        for side, depth in (("reference", with_holes), ("prediction", estimate)):
            (scratch / side).mkdir(exist_ok=True)
            Image.fromarray(depth.astype(np.uint16)).save(scratch / side / f"{i:03}.png")


def bench_png_folder(scratch):
    write_folders(scratch)
    paths = sorted(scratch.glob("*/*.png"))

    def read(side):
        return ps.read_panoramas(scratch / side, encoding="structured3d")

    def score():
        return ps.range_metrics(read("prediction"), read("reference")).compute()

    def decode_all(decode):
        with ThreadPoolExecutor(CPU_COUNT) as pool:  # as many threads as dask takes
            return list(pool.map(lambda path: decode(path.read_bytes()).shape, paths))

    bare = [imagecodecs.png_decode(paths[i].read_bytes()) for i in (0, SAMPLES)]
    same = ps.range_metrics(*(ps.erp(mm * 0.001, valid=mm != 0) for mm in bare))
    np.testing.assert_allclose(score().rmse[0], same.rmse, rtol=1e-12)

    ours, libpng, own_decoder = best_times(
        score,
        lambda: decode_all(imagecodecs.png_decode),
        lambda: decode_all(lambda content: png.decode(content, None).pixels),
    )
    work = f"Range over {SAMPLES} pairs of 1024x512 16-bit PNGs, against only decoding them"
    yield time_ratio(f"{work} with libpng", ours, libpng, at_most=1.3)
    yield time_ratio(f"{work} with our own decoder", ours, own_decoder)


def bench_32k_png(scratch):
    depth = room(np.random.default_rng(0)).astype(np.uint16).repeat(32, 0).repeat(32, 1)
    (scratch / "room.png").write_bytes(imagecodecs.png_encode(depth, level=1))
    del depth
    process = in_new_process(
        "import panorai_scroliq as ps\n"
        f"side = lambda scale: ps.read_panoramas({str(scratch)!r}, scale=scale, invalid=[0])\n"
        "print(float(ps.range_metrics(side(0.0011), side(0.001)).abs_rel[0]))"
    )
    np.testing.assert_allclose(float(process.output), 0.1)
    detail = f"{process.seconds:.3g} s; the two hold 2,147 MB as uint16"
    yield Row("Range over one pair of 32768x16384 16-bit PNGs", process.peak_mb, " MB", detail)


def bench_csv(scratch):
    values = np.random.default_rng(0).normal(size=(200_000, 7))
    frame = pd.DataFrame(values, columns=(names := ["qw", "qx", "qy", "qz", "tx", "ty", "tz"]))
    frame.to_csv(path := scratch / "poses.csv", index_label="sample")

    def read():
        table = read_columns(path, names)
        return table.labels("sample"), table.numbers(*names)

    np.testing.assert_array_equal(read()[1], values)
    times = best_times(read, lambda: pyarrow.csv.read_csv(path))
    yield time_ratio("A CSV file of 200,000 rows, against pyarrow", *times)


def bench_groups(scratch):
    rng, count = np.random.default_rng(0), 5000
    sides = [ps.erp(rng.uniform(1, 2, (count, 2, 4)), samples=range(count)) for _ in range(2)]
    result = ps.range_metrics(*sides).assign_coords(
        house=("sample", rng.integers(1000, size=count))
    )
    times = best_times(lambda: ps.summarize(result, by="house"), lambda: ps.summarize(result))
    yield time_ratio("A summary of 1,000 groups, against one of the whole", *times, at_most=10)
