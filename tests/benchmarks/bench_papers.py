"""A paper's convention, beside the script that a paper ships."""

import json
import shutil
from functools import partial

import numpy as np
from PIL import Image

import panorai_scroliq as ps

from . import paper_script
from .harness import Row, best_times, faster, in_new_process, time_ratio
from .paper_script import METRICS

OPTIONS = {
    "weighting": "pixel",
    "max_range": 10,
    "clip": (0.1, 10),
    "clip_reference": (0.1, 10),
    "metrics": METRICS,
}
FLAGS = "--weighting pixel --max-range 10 --clip 0.1 10 --clip-reference 0.1 10 --metrics"
DISTINCT_SCENES = 100
# Without these, the script spends half its time in page faults.
TUNED_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "100000000", "MALLOC_TRIM_THRESHOLD_": "400000000"}


def room(height, seed=0):
    """The walls of a box in whole millimetres, with holes, and a smooth error with some noise."""
    rng = np.random.default_rng(seed)
    rays = ps.pixels_to_bearings(*np.ogrid[: 2 * height, :height], (height, 2 * height))
    rays = rays.swapaxes(0, 1)
    walls = np.where(rays > 0, rng.uniform([1, 1, 1], [7, 2, 11]), rng.uniform(1, 4, 3))
    truth = (walls / np.abs(rays)).min(-1)
    wave = np.sin(9 * rays[..., 0] + seed) * np.cos(7 * rays[..., 1])
    millimetres = np.where(wave < 0.93, truth * 1000 + rng.normal(0, 1, truth.shape), 0)
    prediction = truth * (1.1 + 0.2 * wave + rng.normal(0, 0.02, truth.shape))
    return np.ascontiguousarray(prediction, np.float32), np.ascontiguousarray(millimetres, "u2")


def assert_same(ours, theirs):
    for name in METRICS:  # the script sums in float32, and its median is the midpoint
        np.testing.assert_allclose(ours[name], theirs[name], rtol=2e-4, err_msg=name)


def bench_convention_in_memory(scratch):
    for height, targets in {512: (4, 3), 2048: (10, 5)}.items():
        p, millimetres = room(height)
        r = millimetres.astype(np.float32) / 1000
        sides = ps.erp(p), ps.erp(r, valid=r > 0)
        for align, target in zip((None, "median"), targets, strict=True):
            ours = partial(ps.range_metrics, *sides, align=align, **OPTIONS)
            theirs = partial(paper_script.figures, p, r, bool(align))
            assert_same(ours(), dict(zip(METRICS, theirs(), strict=True)))
            work = f"A paper's convention{' with the median' * bool(align)}, {2 * height}x{height}"
            yield faster(work, *best_times(ours, theirs, repeat=15), target)


def bench_bilinear(scratch):
    (p, millimetres), small = room(512), room(256)[0]
    reference = ps.erp(millimetres / np.float32(1000), valid=millimetres > 0)
    half, whole = ps.erp(small), ps.erp(p)

    def by_pillow():
        np.asarray(Image.fromarray(small).resize((1024, 512), Image.Resampling.BILINEAR))
        return ps.range_metrics(whole, reference)

    times = best_times(
        lambda: ps.range_metrics(half, reference, resize="bilinear"), by_pillow, repeat=30
    )
    yield time_ratio(
        "Bilinear from 512x256, against Pillow's resize and the plain score", *times, 1
    )


def write_pairs(folder, count, height=512):
    for side in "pr":
        (folder / side).mkdir(parents=True)
    for i in range(count):
        p, r = folder / f"p/{i:05}.npy", folder / f"r/{i:05}.png"
        if i < DISTINCT_SCENES:
            prediction, millimetres = room(height, i)
            np.save(p, prediction)
            Image.fromarray(millimetres).save(r)
        else:  # no reader can tell
            for file in (p, r):
                file.hardlink_to(file.with_stem(f"{i % DISTINCT_SCENES:05}"))


def command(folder, *flags, models=("p",)):
    arguments = ["score", "range", "--prediction", *(f"{folder}/{model}" for model in models)]
    arguments += ["--reference", f"{folder}/r", "--reference-encoding", "structured3d"]
    start = "import sys\nfrom panorai_scroliq.cli.main import main"
    return in_new_process(
        f"{start}\nsys.argv[1:] = {[*arguments, *map(str, flags)]}\nassert not main()"
    )


def archived(folder, *flags):
    shutil.rmtree(folder / "archive", ignore_errors=True)
    return command(folder, *flags, "--archive", folder / "archive")


def script(folder, median=False):
    call = f"main('{folder}/p', '{folder}/r', {median})"
    return in_new_process(f"from {paper_script.__name__} import main\n{call}", TUNED_ALLOCATOR)


def bench_whole_command(scratch, count=2000):
    few, many, plain = scratch / "few", scratch / "many", [*FLAGS.split(), *METRICS]
    median, models = [*plain, "--align", "median"], ["p", *(f"model{n}" for n in range(4))]
    write_pairs(few, count // 10)
    write_pairs(many, count)
    for model in models[1:]:
        write_pairs(scratch / model, count)
        (scratch / model / "p").rename(many / model)
    for flags in (plain, median):  # which also compiles the kernels
        found = json.loads(archived(few, *flags, "--json").output)["summary"]
        assert_same(found, json.loads(script(few, flags is median).output))
    command(few, "--paper", "all")

    times = partial(best_times, repeat=2, warm=False)
    one, theirs, kept, five = times(
        partial(command, many, *plain),
        partial(script, many),
        partial(archived, many, *plain),
        partial(command, many, *plain, models=models),
    )
    yield faster(f"The command on {count:,} pairs, against the tuned script", one, theirs, 3)
    with_median = times(partial(command, many, *median), partial(script, many, True))
    yield faster("The same with the median", *with_median, 3.5)
    yield time_ratio("Into an archive, against the command without one", kept, one, 1.3)
    yield time_ratio("Five models in one command, against one", five, one, 3)
    all_papers = times(partial(command, few, "--paper", "all"), partial(script, few))
    yield time_ratio(f"`--paper all` on {count // 10} pairs, against the script", *all_papers, 3)


def bench_one_alignment_of_a_sequence(scratch, count=400):
    short, long = scratch / "short", scratch / "long"
    write_pairs(short, count // 10)
    write_pairs(long, count)
    for align in ("median", "affine"):
        flags = "--align", align, "--align-by", "folder"
        _, few, many = (command(folder, *flags) for folder in (short, short, long))
        work = f"Peak RSS of `align_by` ({align}) on {count} frames, against a tenth of them"
        detail = f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB, in {many.seconds:.3g} s"
        yield Row(work, many.peak_mb / few.peak_mb, "x", detail, at_most=1.3)


def bench_tiny_samples(scratch, count=20_000):
    few, many = scratch / "few", scratch / "many"
    write_pairs(few, count // 10, height=8)
    write_pairs(many, count, height=8)
    _, small, *runs = (archived(folder) for folder in (few, few, many, many))
    large = min(runs, key=lambda run: run.seconds)
    work, each = f"{count:,} pairs of 16x8 into an archive", large.seconds / count * 1e3
    yield Row(work, each, " ms each", f"{large.seconds:.3g} s with start-up", at_most=0.5)
    detail = f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB"
    ratio = large.peak_mb / small.peak_mb
    yield Row("Its peak RSS, against a tenth of the pairs", ratio, "x", detail, at_most=1.3)
