"""Feature matching against a dense solver, at scale, and past its limit."""

import time

import numpy as np
from scipy.optimize import linear_sum_assignment

import panorai_scroliq as ps
from panorai_scroliq.sphere.features.single import evaluate_features

from .harness import Row, best_times, faster, in_new_process, time_ratio


def directions(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def detections(count, threshold_deg):
    """A reference, and a prediction that finds 70% of it again, with noise, and 30% elsewhere."""
    reference, prediction = directions(count, 0), directions(count, 1)
    again = np.random.default_rng(2).permutation(count)[: count * 7 // 10]
    noise = np.random.default_rng(3).normal(0, np.radians(threshold_deg) / 3, (len(again), 3))
    prediction[: len(again)] = reference[again] + noise
    return prediction / np.linalg.norm(prediction, axis=1, keepdims=True), reference


def unrelated(count, candidates_each):
    """Two random sets, and the threshold at which a feature has so many candidates."""
    threshold = np.degrees(2 * np.arcsin(np.sqrt(candidates_each / count)))
    return directions(count, 0), directions(count, 1), threshold


def matching(prediction, reference, threshold):
    return lambda: evaluate_features(prediction, reference, threshold_deg=threshold)


def dense(prediction, reference, threshold):
    """Take angles only where they count, and make every other pair dearer than all of them."""
    cosines = prediction @ reference.T
    near = cosines >= np.cos(np.radians(threshold))
    costs = np.full(cosines.shape, (threshold + 1.0) * len(prediction))
    costs[near] = np.degrees(np.arccos(np.minimum(cosines[near], 1)))
    pairs = linear_sum_assignment(costs)
    return tuple(zip(*(side[near[pairs]].tolist() for side in pairs), strict=True))


def bench_against_dense(scratch):
    case = *detections(5000, 0.5), 0.5
    assert matching(*case)().matched_indices == dense(*case)
    ours, theirs = best_times(matching(*case), lambda: dense(*case), repeat=3, warm=False)
    yield faster("5,000 features at 0.5°, against a dense assignment", ours, theirs, at_least=10)


def bench_million(scratch):
    large, small = best_times(*(matching(*unrelated(n, 1)) for n in (10**6, 10**5)), repeat=2)
    yield time_ratio("1,000,000 features, against 100,000 as dense", large, small, at_most=30)
    run = in_new_process(
        f"from {__name__} import matching, unrelated\n"
        "print(matching(*unrelated(10**6, 1))().matched_count)"
    )
    detail = f"{int(run.output):,} pairs"
    yield Row("1,000,000 features, peak memory", run.peak_mb, " MB", detail, at_most=2000)


def bench_one_component(scratch):
    """With 8 candidates each, nearly all features lie in one connected component."""
    large, small = best_times(
        *(matching(*unrelated(n, 8)) for n in (10**6, 10**5)), repeat=1, warm=False
    )
    work = "1,000,000 features in one component, against 100,000"
    yield time_ratio(work, large, small, at_most=30)


def bench_refusal(scratch):
    prediction, reference, threshold = unrelated(10**6, 1)
    (usual,) = best_times(matching(prediction, reference, threshold), repeat=1)
    start = time.perf_counter()
    try:
        matching(prediction, reference, 20)()
    except ps.InputError:
        refusal = time.perf_counter() - start
    else:
        raise AssertionError("not refused")
    yield time_ratio(
        "Refusing 30 billion candidates, against matching 1 million", refusal, usual, 2
    )
