"""A training loop's batches."""

import tracemalloc
from functools import partial

import numpy as np

import panorai_scroliq as ps

from . import paper_script
from .bench_papers import TUNED_ALLOCATOR
from .harness import Row, best_times, faster, in_new_process


def batch(height):
    random = np.random.default_rng(0)
    truth = random.uniform(0.5, 11, (4, 1, height, 2 * height)).astype("f4")
    truth[..., : height // 8, :] = 0
    return truth * random.uniform(0.8, 1.3, truth.shape).astype("f4"), truth


def time_both():
    options = {"weighting": "pixel", "max_range": 10, "clip": (0.1, 10)}
    options |= {"clip_reference": (0.1, 10), "metrics": paper_script.METRICS}
    scorer, (prediction, truth) = ps.Scorer("range", units="m", **options), batch(512)

    def script():
        return list(map(paper_script.figures, prediction, truth))

    times = best_times(lambda: scorer.update(prediction, truth, valid=truth > 0), script, repeat=20)
    ours = [scorer.compute()[name] for name in paper_script.METRICS]
    np.testing.assert_allclose(ours, np.mean(script(), axis=0), rtol=1e-4)
    print(*times)


def bench_scorer(_):
    code = f"from {__name__} import time_both; time_both()"
    times = map(float, in_new_process(code, TUNED_ALLOCATOR).output.split())
    yield faster("`Scorer.update`, four 1024x512, against the script", *times, at_least=4)

    scorer, (prediction, truth) = ps.Scorer("range", max_range=10, units="m"), batch(8)
    update = partial(scorer.update, prediction, truth, valid=truth > 0)
    (seconds,) = best_times(lambda: [update() for _ in range(1000)])
    yield Row("`Scorer.update`, four 16x8", seconds, " ms", "the mean of 1,000", at_most=0.3)

    scorer.reset()
    tracemalloc.start()
    for _ in range(2500):
        update()
    held = tracemalloc.get_traced_memory()[0] / 10_000
    tracemalloc.stop()
    yield Row("A scorer's memory for each sample", held, " B", "of 10,000 samples")
