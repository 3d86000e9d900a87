"""Small inputs whose errors are known, for the tests of protocols and comparisons."""

import numpy as np
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

OPTIONS = {
    "support": {"threshold": 1, "tolerance": 1},
    "mesh": {"threshold": 1},
    "class": {"classes": 3},
    "image": {"data_range": 1},
    "feature": {"threshold_deg": 20},
}
PER_SAMPLE = ["range", "region", "class", "image", "feature", "pose"]


def labels(count):
    return [f"s{i:04}" for i in range(count)]


def random_side(evaluator, seed, count=4):
    rng, samples, shape = np.random.default_rng(seed), labels(count), (count, 12, 24)
    if evaluator == "feature":
        return ps.features([rng.normal(size=(30 + i, 3)) for i in range(count)], samples=samples)
    if evaluator == "pose":
        rotation = Rotation.from_rotvec(rng.normal(0, 0.05, (count, 3))).as_matrix()
        return ps.poses(rotation, translation=rng.normal(1, 0.05, (count, 3)), samples=samples)
    if evaluator == "image":
        return ps.erp(rng.random((*shape, 3)), samples=samples, dims=("lat", "lon", "channel"))
    value = {
        "range": rng.uniform(1, 2, shape),
        "region": rng.random(shape) < 0.5,
        "class": rng.integers(0, 3, shape),
    }[evaluator]
    return ps.erp(value, valid=rng.random(shape) < 0.9, samples=samples)


def lazy(dataset, **chunks):
    """Chunk the variables, and leave the coordinates in memory as the readers do."""
    return dataset.chunk(chunks).assign_coords(dataset.coords)


def range_run(errors, protocol=None, *, truth=1.0, valid=None):
    """Score panoramas that are each off by one amount. NaN stands for a missing prediction."""
    errors = np.asarray(errors, float)
    ones = np.ones((len(errors), 2, 4))
    reference = ps.erp(ones * np.reshape(truth, (-1, 1, 1)), samples=labels(len(errors)), units="m")
    prediction = ps.erp(reference.value + errors[:, None, None], valid=valid, units="m")
    prediction = prediction.isel(sample=~np.isnan(errors))
    return ps.evaluate(protocol or frozen("range"), prediction, reference)


def frozen(evaluator, **options):
    options = {"protocol_id": "test", **OPTIONS.get(evaluator, {}), **options}
    return ps.freeze_protocol(evaluator, **options)


def spec_of(count, tolerance=2, **columns):
    xyz = np.zeros((count, 3))
    xyz[:, 1] = np.arange(count)
    header = {"volume_root": "scan.zarr", "tolerance_voxels": tolerance, "fit_ids": ["fit"]}
    return ps.freeze_spec(labels(count), xyz, **header, **columns)


def predictions_of(spec, errors):
    errors = np.asarray(errors, float)
    kept = ~np.isnan(errors)
    xyz = spec.xyz.values + errors[:, None] * [1, 0, 0]
    return ps.make_predictions(
        spec, spec.id.values[kept], xyz[kept], checkpoint_sha256="0f" * 32, used_fit_ids=["fit"]
    )


def points_run(spec, errors):
    return ps.point_residuals(predictions_of(spec, errors), spec)
