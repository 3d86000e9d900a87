"""What an own pixel metric adds to a run of 1024x512 panoramas, on one thread."""

from functools import partial

import dask
import numpy as np

import panorai_scroliq as ps

from .harness import best_times, time_ratio


def too_near(prediction, reference):
    return prediction < 0.9 * reference


def log_gap(prediction, reference):
    return np.abs(np.log(prediction) - np.log(reference))


def bench_own_pixel_metric(scratch):
    planes = np.random.default_rng(0).uniform(1, 9, (2, 8, 512, 1024))
    valid = np.ones((512, 1024), bool)
    valid[:40] = valid[200:300, 100:400] = False
    sides = [ps.erp(p, valid=valid, samples=range(8), units="m") for p in planes]
    score = partial(ps.range_metrics, *sides, max_range=10)
    for function in too_near, log_gap:
        with dask.config.set(num_workers=1):
            with_it, without, alone = best_times(
                partial(score, metrics=["mae", ps.pixel_metric("lower")(function)]),
                partial(score, metrics=["mae"]),
                lambda function=function: list(map(function, *planes)),
                repeat=9,
            )
        work = f"The own pixel metric {function.__name__}, against its function alone"
        yield time_ratio(work, with_it - without, alone, at_most=2)
