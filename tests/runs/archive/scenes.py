"""Small inputs for the tests of archives."""

import numpy as np
import xarray as xr

import panorai_scroliq as ps

METRICS = ["mae", "rmse"]


def write_folders(folder, count=12, seed=0):
    """Write panoramas of which sample i is wrong by i/4 + seed at every pixel."""
    for side in ("prediction", "reference"):
        (folder / side).mkdir(parents=True, exist_ok=True)
    for i, truth in enumerate(np.random.default_rng(0).integers(1, 9, (count, 4, 8))):
        np.save(folder / "reference" / f"s{i:02}.npy", truth.astype(float))
        np.save(folder / "prediction" / f"s{i:02}.npy", truth + i / 4 + seed)


def scored(folder, on_error="record", **options):
    protocol = ps.freeze_protocol("range", protocol_id="rooms", metrics=METRICS, **options)
    prediction, reference = (ps.read_panoramas(folder / s) for s in ("prediction", "reference"))
    return ps.evaluate(protocol, prediction, reference, on_error=on_error)


def add_models(place, count, samples=200):
    """Add runs of one reference with the default metrics of range, each a little noisier."""
    rng, labels = np.random.default_rng(0), [f"room{i:03}" for i in range(samples)]
    truth = rng.uniform(1, 9, (samples, 4, 8))
    protocol = ps.freeze_protocol("range", protocol_id="rooms")
    reference, names = ps.erp(truth, samples=labels), []
    for i in range(count):
        prediction = ps.erp(truth * rng.lognormal(0, 0.1 + i / 3000, truth.shape), samples=labels)
        result = ps.evaluate(protocol, prediction, reference)
        names.append(ps.Archive(place).add(result, algorithm_id=f"net{i:03}"))
    return names


def points(shift=3.0):
    """Give predictions and their spec: one target exact, one shifted, one failed, one missing."""
    xyz = np.arange(12.0).reshape(4, 3)
    spec = ps.freeze_spec(
        ["a", "=b", "c\n", "dé"], xyz, volume_root="scan.zarr", tolerance_voxels=2, fit_ids=["f"]
    )
    predictions = ps.make_predictions(
        spec,
        ["a", "=b", "c\n"],
        [xyz[0], xyz[1] + [shift, 0, 0], [np.nan] * 3],
        checkpoint_sha256="0f" * 32,
        used_fit_ids=["f"],
        reasons=["", "", "off the mesh"],
    )
    return predictions, spec


def assert_same_run(run, result):
    xr.testing.assert_identical(run.compute().drop_attrs(), result.compute().drop_attrs())
    assert run.attrs.items() >= {k: v for k, v in result.attrs.items() if k != "time"}.items()


def files_of(folder):
    """Give each file's content and identity, to show that nothing was written again."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_ino) for path in paths}
