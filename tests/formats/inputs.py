"""The inputs that the releases were pinned on. They come from whole numbers and never change."""

import json
from pathlib import Path

import numpy as np
import tifffile
import zarr
from PIL import Image

import panorai_scroliq as ps

SAMPLES = ["attic", "café", "hall", "yard"]
LONG = 2**18 + 1000  # more targets than one block of a digest
WIDE = 4096 + 1003  # more columns than one segment of a digest
HEADER = {"volume_root": "scan.zarr", "tolerance_voxels": 1, "fit_ids": ["patch"]}
FITTER = {"checkpoint_sha256": "0f" * 32, "used_fit_ids": ["patch"]}


def noise(shape, below, salt=0):
    """Give whole numbers from 0 that look irregular."""
    index = np.arange(np.prod(shape), dtype=np.int64).reshape(shape) + 1009 * salt
    return (index * index * 7919 + index * 104729) % 1000003 % below


def ranges(dtype, shape=(12, 24), masked=True):
    """Give a prediction and a reference with holes, zeros, and ties at caps and at ratios."""
    reference = noise((12, 24), 19, 1) / 2
    ratios = np.array([1, 1.125, 1.25, 1.5, 1.25**2, 1.25**3, 0.875, 0.5, 0, 1.0625, 2.5])
    prediction = reference * ratios[noise((12, 24), 11, 2)] + (noise((12, 24), 3, 3) == 0) / 8
    prediction = np.resize(prediction, shape)
    valid = noise(shape, 7, 4) > 0 if masked else None
    known = noise((12, 24), 9, 5) > 0
    return (
        ps.erp(
            (np.where(valid, prediction, np.nan) if masked else prediction).astype(dtype),
            valid=valid,
            confidence=(noise(shape, 16, 6) / 16).astype(dtype),
            units="m",
        ),
        ps.erp(
            np.where(known, reference, -1).astype(dtype),
            valid=known,
            support=noise((12, 24), 13, 7) > 0,
            units="m",
        ),
    )


def wide_panoramas():
    shape = (2, 3, WIDE)
    return ps.erp(
        (noise(shape, 4000) / 8).astype("f4"),
        valid=noise(shape, 5, 1) > 0,
        support=noise(shape, 7, 2) > 0,
        confidence=noise(shape, 16, 3) / 16,
        samples=["a", "b"],
        units="m",
        lat_range=(1, -1),
    )


def long_points(array=np.asarray):
    """Give predictions and their spec. `array` makes each large column, perhaps a lazy one."""
    ids, xyz = np.strings.add("é", np.arange(LONG).astype(str)), noise((LONG, 3), 8000) / 4
    spec = ps.freeze_spec(
        array(ids),
        array(xyz),
        collection=array((np.arange(LONG) // 1000).astype(str)),
        order=array(np.arange(LONG) % 1000),
        wind_a=array(np.where(noise(LONG, 3), noise(LONG, 9, 1), np.nan)),
        **HEADER,
    )
    moved = xyz + noise((LONG, 3), 7, 2) / 8
    moved[-1], reasons = np.nan, np.where(ids == ids[-1], "off the mesh", "")
    found = ps.make_predictions(spec, array(ids), array(moved), reasons=array(reasons), **FITTER)
    return found, spec


def write_files():
    """Write a reference and a model's predictions for each evaluator, in the working folder."""
    for side, error in ("truth", 0), ("model", 1), ("rough", 3):
        for number, sample in enumerate(SAMPLES):
            _write_sample(side, sample, number, error)
        if side != "rough":
            _write_poses(f"pose/{side}.csv", error)
    for lacking in "region/model/yard.png", "feature/model/hall.csv", "range/rough/hall.npy":
        Path(lacking).unlink()
    _write_scroll()


def _new(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def _write_csv(path, header, rows):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    _new(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_sample(side, sample, number, error):
    def picture(kind, values):
        Image.fromarray(values).save(_new(f"{kind}/{side}/{sample}.png"))

    shape = (16, 32)
    depth, wrong = 256 + noise(shape, 4000, number), error * noise(shape, 400, number + 5)
    if side == "truth":
        picture("range", np.where(depth % 11, depth, 65535).astype("u2"))
    else:
        np.save(_new(f"range/{side}/{sample}.npy"), ((depth + wrong) / 512).astype("f4"))
    if side == "rough":
        return
    row, column = np.indices(shape)
    inside = (row - 6 - number) ** 2 + (column - 12 - 2 * error) ** 2 < 25 + 6 * error
    picture("region", (255 * inside).astype("u1"))
    labels = (row // 5 + (column + error * (number + 1)) // 9) % 3
    picture("class", np.where(depth % 13, labels, 255 * (1 - error)).astype("u1"))
    colours = noise((*shape, 3), 200, number) + error * noise((*shape, 3), 30 + number, 9)
    picture("image", colours.astype("u1"))

    # A point of the plane, projected stereographically, is a unit vector of fractions.
    u, v = (noise((2, 12), 400, number) - 200 + error * noise((2, 12), 5, number + 5))[:, error:]
    bearings = np.stack([200 * u, 200 * v, u * u + v * v - 10000]) / (u * u + v * v + 10000)
    scales = 1 + noise(len(u), 4, error)
    _write_csv(f"feature/{side}/{sample}.csv", "x,y,z,scale", zip(*bearings, scales, strict=True))


def _write_poses(path, error):
    rows = []
    for number, sample in enumerate(SAMPLES):
        w, axis = 40, noise(3, 30, number) + error * noise(3, 5, number + 5)
        x, y, z = axis
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + axis @ axis)
        translation = 1 + noise(3, 9, number) + error * noise(3, 5, number + 7) / 4
        rows.append([sample, *rotation.ravel(), *translation])
    _write_csv(path, "sample,r00,r01,r02,r10,r11,r12,r20,r21,r22,tx,ty,tz", rows)


def _write_tifxyz(folder, *xyz):
    _new(f"{folder}/meta.json").write_text('{"format": "tifxyz"}')
    for axis, grid in zip("xyz", np.broadcast_arrays(*xyz), strict=True):
        tifffile.imwrite(f"{folder}/{axis}.tif", grid.astype("f4"))


def _write_scroll():
    """Write three windings of a square spiral, targets near them, and predicted points."""
    corners = np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]])
    for winding in range(3):
        x, y = (100 + corners * (20 + 8 * winding + 2 * np.arange(4))[:, None]).T
        _write_tifxyz(f"scroll/fit/meshes/fitted/w{winding:03}", x, y, [[10], [30], [50]])
    _write_csv("scroll/inputs.csv", "id,x,y,z", [["p", 121, 100, 2], ["q", 70, 100, 30]])

    targets = [
        {"id": f"t{i}", "collection": f"c{i // 3}", "order": i % 3, "wind_a": i % 3 + (i == 5)}
        | {"xyz": [121 + 8 * (i % 3) + (off - 3) / 3, 95 + i, 13 + 3 * i]}
        for i, off in enumerate(noise(12, 8).tolist())
    ]
    common = {"schema_version": 1, "coordinate_system": "base_voxel_xyz"}
    spec = common | HEADER | {"targets": targets}
    _new("points/truth.json").write_text(json.dumps(spec))
    _new("scroll/spec.json").write_text(json.dumps(spec | {"correspondence": "nearest_surface"}))
    predictions = [
        {"id": target["id"], "status": "ok", "xyz": (target["xyz"] + offset / 4).tolist()}
        for target, offset in zip(targets[:10], noise((10, 3), 5), strict=True)
    ]
    predictions.append({"id": "t10", "status": "failed", "reason": "off the mesh"})
    bound = {
        "volume_root": "scan.zarr",
        "spec_sha256": ps.read_spec("points/truth.json").spec_sha256,
    }
    _new("points/model.json").write_text(
        json.dumps(common | bound | FITTER | {"predictions": predictions})
    )

    candidates = [
        {"path": f"m{z}", "window_z": z, "wrap": 1, "bbox": [[0, 0, z], [9, 9, z + 400]]}
        for z in range(0, 9000, 1000)
    ]
    pool = {"targets": {"scroll": {"prize_volume_id": "v", "locked_candidates": candidates}}}
    _new("scroll/pool.json").write_text(json.dumps(pool))


def write_further_files():
    """Add what the second release can score beyond the first, in the working folder."""
    box = np.array([[x, y] for x in (128, 384, 640, 896) for y in (170, 340)])
    for number, sample in enumerate(SAMPLES):
        for side, error in ("truth", 0), ("model", 1):
            normals = noise((8, 16, 3), 40, number) - 19.5 + error * noise((8, 16, 3), 9, 5)
            np.save(_new(f"normal/{side}/{sample}.npy"), normals.astype("f4"))
            corners = box + error * noise((8, 2), 20, number) * [0, 1]
            np.savetxt(_new(f"layout/{side}/{sample}.txt"), corners, "%d")
            height = 9 + error * noise((5, 6), 4, number) / 8
            _write_tifxyz(f"mesh/{side}/{sample}", np.arange(6) ** 2, np.c_[:5], height)
        mask = (255 * (noise((16, 32), 4, number) > 0)).astype("u1")
        Image.fromarray(mask).save(_new(f"range/mask/{sample}.png"))
        np.save(_new(f"range/float32/{sample}.npy"), float32_ranges()[number])
        content = Path(f"range/model/{sample}.npy").read_bytes()
        _new(f"range/faulty/{sample}.npy").write_bytes(content[: 500 if number == 2 else None])
    _write_torn_fit()

    volume = np.zeros((64, 160, 160), "u1")
    volume[:, :, 118:132] = 200  # two of the three windings pass through it
    zarr.create_array("scroll/volume.zarr", data=volume, chunks=(64, 80, 80))


def float32_ranges():
    return (1 + noise((len(SAMPLES), 16, 32), 70) / 10).astype("f4")


def _write_torn_fit():
    """Write two flat patches that nothing joins, so that a pair across them is undecided."""
    for name, z in ("lower", 50), ("upper", 70):
        _write_tifxyz(f"torn/fit/{name}", np.arange(10, 90, 20), np.c_[10:90:20], z)
    targets = [
        {"id": f"t{i}", "collection": f"c{i // 3}", "order": i % 3, "wind_a": i % 3 // 2}
        | {"xyz": [20 + 15 * (i % 3), 15 + 3 * i, (50, 50.5, 70)[i % 3]]}
        for i in range(18)
    ]
    spec = {"schema_version": 1, "coordinate_system": "base_voxel_xyz", **HEADER}
    spec |= {"correspondence": "nearest_surface", "targets": targets}
    _new("torn/spec.json").write_text(json.dumps(spec))
