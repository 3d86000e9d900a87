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


def write_pairs(folder, count):
    for side in "pr":
        (folder / side).mkdir(parents=True)
    for i in range(count):
        p, r = folder / f"p/{i:05}.npy", folder / f"r/{i:05}.png"
        if i < DISTINCT_SCENES:
            prediction, millimetres = room(512, i)
            np.save(p, prediction)
            Image.fromarray(millimetres).save(r)
        else:  # no reader can tell
            for file in (p, r):
                file.hardlink_to(file.with_stem(f"{i % DISTINCT_SCENES:05}"))


def command(folder, *flags):
    arguments = ["score", "range", "--prediction", f"{folder}/p", "--reference", f"{folder}/r"]
    arguments += ["--reference-encoding", "structured3d", *map(str, flags)]
    start = "import sys\nfrom panorai_scroliq.cli.main import main"
    return in_new_process(f"{start}\nsys.argv[1:] = {arguments}\nassert not main()")


def script(folder, median):
    call = f"main('{folder}/p', '{folder}/r', {median})"
    return in_new_process(f"from {paper_script.__name__} import main\n{call}")


def bench_whole_command(scratch, count=2000):
    few, many, convention = scratch / "few", scratch / "many", [*FLAGS.split(), *METRICS]
    write_pairs(few, count // 10)
    write_pairs(many, count)
    plain, median = (script(many, aligned) for aligned in (False, True))
    archive = ["--archive", scratch / "archive"]
    for work, flags, baseline, target in [
        ("", convention, plain, 4),
        (", with the median", [*convention, "--align", "median"], median, 4),
        (", archived", [*convention, *archive], plain, 2.5),
        (", with the median, archived", [*convention, "--align", "median", *archive], median, 2.5),
    ]:
        checked = json.loads(command(few, *flags, "--json").output)["summary"]
        assert_same(checked, json.loads(baseline.output))  # the same scenes, and warm kernels
        run = command(many, *flags)
        yield faster(f"The command on {count:,} pairs{work}", run.seconds, baseline.seconds, target)
        shutil.rmtree(scratch / "archive", ignore_errors=True)
    _, small, large = (command(folder, "--paper", "all") for folder in (few, few, many))
    yield time_ratio("`--paper all`, against the one script", large.seconds, plain.seconds, 3)
    detail = f"{large.peak_mb:.0f} MB against {small.peak_mb:.0f} MB"
    yield Row(
        "Its peak RSS, against a tenth of the pairs",
        large.peak_mb / small.peak_mb,
        "x",
        detail,
        at_most=1.3,
    )
