"""The evaluators of panoramas, beside what a paper's script would do."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT
from scipy.spatial import cKDTree
from scipy.stats import spearmanr

import panorai_scroliq as ps
from panorai_scroliq.sphere.panoramas.tiles import read_only
from panorai_scroliq.sphere.ranges.kernels import error_sums

from .harness import Row, best_times, duration, faster, in_new_process, time_ratio

BIG = (2048, 4096)


def range_pair(shape, seed=0):
    """A smooth scene with a noisy prediction, and three masks with holes."""
    rng = np.random.default_rng(seed)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    reference = (3 + np.sin(rows / 90 + seed) + np.cos(columns / 130)).astype(np.float32)
    prediction = reference * (1 + 0.15 * rng.standard_normal(shape, np.float32)).clip(0.1)
    support, known, valid = (
        np.sin(rows / k + seed) * np.cos(columns / k) < 0.9 for k in (50, 70, 90)
    )
    return prediction, reference, support, known, valid


def labelled(p, r, support, known, valid, **labels):
    return ps.erp(p, valid=valid, **labels), ps.erp(r, valid=known, support=support, **labels)


def assert_same(ours, theirs, rtol=1e-9):
    for name, value in theirs.items():
        np.testing.assert_allclose(ours[name], value, rtol=rtol, err_msg=name)


def range_by_numpy(p, r, support, known, valid, weights):
    supported = support & known
    comparable = supported & valid
    p, r, w = p[comparable].astype(float), r[comparable].astype(float), weights[comparable]
    error, area = np.abs(p - r), w.sum()
    found = {
        "coverage": area / weights[supported].sum(),
        "mae": (w * error).sum() / area,
        "rmse": np.sqrt((w * error**2).sum() / area),
    }
    relative = r > 0
    p, r, w, error = p[relative], r[relative], w[relative], error[relative]
    ratio, area = np.maximum(p / r, r / p), w.sum()
    found["abs_rel"] = (w * error / r).sum() / area
    return found | {f"delta{k}": w[ratio < 1.25**k].sum() / area for k in (1, 2, 3)}


def range_by_xarray(prediction, reference, weights):
    supported = reference.support & reference.valid
    comparable = supported & prediction.valid
    p, r = (side.value.astype(float).where(comparable) for side in (prediction, reference))
    error, relative = abs(p - r), r > 0
    ratio = np.maximum(p / r, r / p)
    found = {
        "coverage": comparable.weighted(weights).sum() / supported.weighted(weights).sum(),
        "mae": error.weighted(weights).mean(),
        "rmse": np.sqrt((error**2).weighted(weights).mean()),
        "abs_rel": (error / r).where(relative).weighted(weights).mean(),
    }
    shares = ((ratio < 1.25**k).where(relative).weighted(weights).mean() for k in (1, 2, 3))
    return found | {f"delta{k}": share for k, share in enumerate(shares, 1)}


def one_pass_over(arrays):
    def read(bands):
        return [band.view(np.uint64).max() for band in bands]

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return list(
            pool.map(read, zip(*(np.array_split(a, CPU_COUNT) for a in arrays), strict=True))
        )


def bench_range_in_memory(scratch):
    arrays = range_pair(BIG)
    sides = labelled(*arrays)
    weights, by_row = ps.evaluation.solid_angle_weights(BIG), ps.solid_angle(sides[1])
    runs = (
        lambda: ps.range_metrics(*sides),
        lambda: range_by_numpy(*arrays, weights),
        lambda: range_by_xarray(*sides, by_row),
        lambda: one_pass_over(arrays),
    )
    assert_same(runs[0](), runs[1]())
    assert_same(runs[0](), runs[2]())
    ours, plain, weighted, one_pass = best_times(*runs, repeat=10)
    yield faster("Range, 4096x2048 with masks, against plain NumPy", ours, plain, 20)
    yield faster("The same, against `xarray.weighted`", ours, weighted, 20)
    yield time_ratio(
        "The same, against one pass over its memory on as many threads", ours, one_pass, 2.5
    )


def bench_confidence(scratch):
    p, r, support, known, valid = range_pair(shape := (1024, 2048))
    confidence = np.random.default_rng(1).random(shape, np.float32) - abs(p - r)
    sides = ps.erp(p, valid=valid, confidence=confidence), ps.erp(r, valid=known & support)
    kept = support & known & valid
    columns = confidence[kept], abs(p[kept].astype(float) - r[kept])
    found = ps.range_metrics(*sides, weighting="pixel").confidence_error_spearman
    np.testing.assert_allclose(found, spearmanr(*columns).statistic, rtol=1e-9)
    with dask.config.set(num_workers=1):
        ours, *sorts = best_times(
            lambda: ps.range_metrics(*sides),
            lambda: [np.argsort(column) for column in columns],
            lambda: [np.sort(column) for column in columns],
        )
    work = "Range with confidence metrics, 2048x1024, against two calls of"
    yield time_ratio(f"{work} `np.argsort`", ours, sorts[0], 1.5)
    yield time_ratio(f"{work} `np.sort`, which gives no ranks", ours, sorts[1])


def bench_range_peers(scratch):
    import scores.continuous
    import xskillscore

    prediction, reference = labelled(*range_pair(BIG))
    weights = ps.solid_angle(reference)
    everywhere = weights.broadcast_like(reference.value)

    def masked():
        comparable = reference.support & reference.valid & prediction.valid
        return prediction.value.astype(float).where(comparable), reference.value.astype(float)

    def by_scores():
        sides = masked()
        return {m: getattr(scores.continuous, m)(*sides, weights=weights) for m in ("mae", "rmse")}

    def by_xskillscore():
        sides, options = masked(), {"dim": ["lat", "lon"], "weights": everywhere, "skipna": True}
        return {m: getattr(xskillscore, m)(*sides, **options) for m in ("mae", "rmse")}

    for name, peer in {"scores": by_scores, "xskillscore": by_xskillscore}.items():
        assert_same(ps.range_metrics(prediction, reference), peer())
        times = best_times(lambda: ps.range_metrics(prediction, reference), peer, repeat=3)
        yield faster(f"The same, against MAE and RMSE alone by {name}", *times)


def bench_range_of_one_item(scratch):
    p, r, support, known, valid = arrays = range_pair((512, 1024))
    masks = {"support": support, "reference_validity": known, "prediction_validity": valid}
    bare = (*(read_only(array) for array in arrays), 1.0, 1.0)
    whole, kernel = best_times(
        lambda: ps.evaluation.evaluate_radial_range(p, r, units="m", **masks),
        lambda: error_sums(bare, None, None, None, None, None, np.empty(0)),
        repeat=300,
    )
    work = "`evaluate_radial_range` on 1024x512: overhead against its kernel"
    yield time_ratio(work, whole - kernel, kernel, at_most=0.5)


def bench_range_from_stores(scratch):
    pairs = [dask.delayed(range_pair, nout=5)((1024, 2048), seed) for seed in range(48)]
    arrays = [
        da.stack([da.from_delayed(pair[i], (1024, 2048), dtype) for pair in pairs])
        for i, dtype in enumerate(["f4", "f4", bool, bool, bool])
    ]
    paths = [scratch / "prediction.zarr", scratch / "reference.zarr"]
    for side, path in zip(labelled(*arrays, samples=range(48)), paths, strict=True):
        ps.write_store(side, path)

    def only_read(opener):
        variables = (v.data for path in paths for v in opener(path).values())
        corner = lambda block: block[:1, :1, :1].copy()  # noqa: E731
        dask.compute(*(v.map_blocks(corner, chunks=(1, 1, 1), meta=v._meta) for v in variables))

    ours, by_us, by_zarr = best_times(
        lambda: ps.range_metrics(*map(ps.open_store, paths)).compute(),
        lambda: only_read(ps.open_store),
        lambda: only_read(partial(xr.open_zarr, consolidated=False)),
    )
    work = "Range of 48 stored panoramas of 2048x1024, against only reading them with"
    yield time_ratio(f"{work} `ps.open_store`", ours, by_us, 1.15)
    yield time_ratio("The same, against reading with `xarray.open_zarr`", ours, by_zarr, 1.15)


def blobs(shape, shift=0.0):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    lat, lon = rows * np.pi / shape[0], columns * 2 * np.pi / shape[1] + shift
    return np.sin(5 * lat + np.sin(3 * lon)) * np.cos(4 * lon + 9 * shift * np.cos(7 * lat)) > 0.4


def regions_by_kd_tree(p, r, weights, tolerance):
    height, width = r.shape
    lat = np.pi / 2 - (np.arange(height) + 0.5) * np.pi / height
    lon = (np.arange(width) + 0.5) * 2 * np.pi / width

    def edge_pixels(region):
        east = region != np.roll(region, -1, axis=1)
        edge, south = east | np.roll(east, 1, axis=1), region[:-1] != region[1:]
        edge[:-1] |= south
        edge[1:] |= south
        rows, columns = np.nonzero(edge)
        a, b = lat[rows], lon[columns]
        return np.c_[np.cos(a) * np.sin(b), np.sin(a), np.cos(a) * np.cos(b)], weights[rows]

    def share_near(points, w, others):
        chord = 2 * np.sin(np.radians(tolerance + 1e-9) / 2)
        distance, _ = cKDTree(others).query(points, distance_upper_bound=chord)
        return w[np.isfinite(distance)].sum() / w.sum()

    ours, theirs = edge_pixels(p), edge_pixels(r)
    predicted, true, shared = (np.count_nonzero(m, axis=1) @ weights for m in (p, r, p & r))
    return {
        "iou": shared / (predicted + true - shared),
        "boundary_precision": share_near(*ours, theirs[0]),
        "boundary_recall": share_near(*theirs, ours[0]),
    }


def bench_regions(scratch):
    p, r = blobs(BIG, shift=0.02), blobs(BIG)
    noise = np.random.default_rng(0).random(BIG) < 0.5
    polar = np.abs(np.arange(BIG[0]) - BIG[0] / 2)[:, None] > 0.46 * BIG[0]
    west = np.arange(BIG[1]) < BIG[1] / 2
    weights = ps.evaluation.solid_angle_weights(BIG)[:, 0].copy()
    for work, masks, tolerance, target, repeat in [
        ("Regions with boundaries at 1°, 4096x2048, against a KD-tree", (p, r), 1, 25, 7),
        ("The same at 10°", (p, r), 10, None, 3),
        ("The same with noise round both poles", (noise & polar, r), 1, None, 3),
        (
            "The same at 10°, with noise in opposite halves",
            (noise & west, noise & ~west),
            10,
            None,
            1,
        ),
    ]:
        sides = [ps.erp(mask) for mask in masks]
        ours = partial(ps.region_metrics, *sides, boundary_tolerance_deg=tolerance)
        baseline = partial(regions_by_kd_tree, *masks, weights, tolerance)
        assert_same(ours(), baseline())
        bare = partial(
            ps.evaluation.evaluate_binary_regions, *masks, boundary_tolerance_deg=tolerance
        )
        *times, theirs = best_times(ours, bare, baseline, repeat=repeat, warm=False)
        yield faster(work, times[0], theirs, target)
        if target:
            yield faster("The same through `evaluate_binary_regions`", times[1], theirs, target)


def bench_classes(scratch):
    rows, columns = np.ogrid[: BIG[0], : BIG[1]]
    r = ((rows // 150 + columns // 230) % 13).astype(np.uint8)
    rng = np.random.default_rng(0)
    p = np.where(rng.random(BIG) < 0.1, rng.integers(0, 13, BIG, np.uint8), np.roll(r, 20, 1))
    weights = ps.evaluation.solid_angle_weights(BIG).ravel()
    ours = partial(ps.class_metrics, ps.erp(p), ps.erp(r), classes=13)

    def by_bincount():
        return np.bincount((r.astype(np.intp) * 13 + p).ravel(), weights, 169).reshape(13, 13)

    assert_same(ours(), {"confusion": by_bincount()})
    times = best_times(ours, by_bincount, repeat=9)
    yield faster("Classes, 13 labels, 4096x2048, against `np.bincount`", *times, 5)


def bench_ssim(scratch):
    from skimage.metrics import structural_similarity

    rng = np.random.default_rng(0)
    r = rng.integers(20, 230, (1024, 2048, 3), np.uint8)
    p = r + rng.integers(0, 20, r.shape, np.uint8)
    sides = [ps.erp(picture, dims=("lat", "lon", "channel")) for picture in (p, r)]
    ours = partial(ps.image_metrics, *sides, data_range=255, weighting="pixel")
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    baseline = partial(structural_similarity, p, r, channel_axis=2, **options)
    assert_same(ours(), {"ws_ssim": baseline()}, rtol=1e-5)  # ours has the windows on the seam too
    times = best_times(ours, baseline, repeat=3)
    yield faster("WS-SSIM, 2048x1024 RGB, against scikit-image", *times, 2)


def bench_32k(scratch):
    rows = da.arange(16384, chunks=128, dtype="f4")[:, None]
    columns = da.arange(32768, chunks=-1, dtype="f4")
    scene = 3 + da.sin(rows / 700) * da.cos(columns / 900)
    stepped = scene + (scene > 3.4)
    sides = {"range": (stepped * 1.1, stepped), "region": (scene > 3.41, scene > 3.4)}
    for kind, values in sides.items():
        for name, value in zip("pr", values, strict=True):
            ps.write_store(ps.erp(value, valid=scene < 3.99), scratch / f"{kind}-{name}.zarr")
    shape = "metrics=['edge_f1', 'seam_error', 'normal_error_deg']"
    for name in "pr":
        normals = ps.normals_from_range(ps.open_store(scratch / f"range-{name}.zarr"))
        ps.write_store(
            normals.assign(value=normals.value.astype("f4")), scratch / f"normal-{name}.zarr"
        )
    for kind, options, check in [
        ("range", "", "abs(result.abs_rel - 0.1) < 1e-6"),
        ("range", "align='median'", "result.abs_rel < 1e-6"),
        ("range", shape, "result.edge_f1 == 1 and result.normal_error_deg < 0.1"),
        ("range", f"{shape}, align='median'", "result.edge_f1 == 1"),
        ("normal", "", "result.median_angle_deg < 0.1"),
        ("region", "", "0.9 < result.iou < 1"),
    ]:
        stores = [str(scratch / f"{kind}-{name}.zarr") for name in "pr"]
        run = in_new_process(
            "import panorai_scroliq as ps\n"
            f"result = ps.{kind}_metrics(*map(ps.open_store, {stores}), {options}).compute()\n"
            f"assert {check}"
        )
        work = f"One 32768x16384 panorama in stores, {kind}({options}): peak RSS"
        yield Row(work, run.peak_mb, " MB", duration(run.seconds), at_most=1000)
