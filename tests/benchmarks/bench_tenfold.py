"""Whole commands at their usual size and at ten times that: nothing may grow much faster."""

import json
import os

import h5py
import numpy as np
import trimesh
from PIL import Image

from .bench_readers import room
from .harness import Row, in_new_process

COMMAND = """
import os
from panorai_scroliq.cli.main import main
os.chdir({folder!r})
assert main({line!r}.split()) == 0
"""
SIDES = "--prediction p --reference r"


def linked(file, names):
    """Give one file many names, which takes no room."""
    for name in names:
        (path := file.parent / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(file, path)


def on_both_sides(file, count):
    linked(file, (f"{side}/{i}{file.suffix}" for side in "pr" for i in range(count)))


def depth(seed=0, height=512):
    return room(np.random.default_rng(seed), height)


def layouts(folder, count):
    np.savetxt(folder / "a.txt", [[x, y] for x in (128, 384, 640, 896) for y in (180, 350)])
    on_both_sides(folder / "a.txt", count)
    return f"score layout {SIDES} --shape 512 1024"


def named_dataset(folder, count):
    Image.fromarray(np.full((8, 16), 8000, np.uint16)).save(folder / "a.png")
    linked(folder / "a.png", (f"r/2t7WUuJeko7/pano_depth/{i:032x}.png" for i in range(count)))
    linked(folder / "a.png", (f"p/{i:032x}.png" for i in range(count)))
    return f"score range {SIDES} --dataset matterport3d --prediction-scale 0.00025"


def keyed(suffix):
    def write(folder, count):
        planes = {"depth": depth(height=64) / 1000, "known": depth(height=64) > 0}
        np.savez(folder / "a.npz", **planes)
        with h5py.File(folder / "a.h5", "w") as file:
            file.update(planes)
        on_both_sides(folder / f"a.{suffix}", count)
        keys = "--prediction-key depth --reference-key depth --reference-mask known"
        return f"score range {SIDES} {keys}"

    return write


def stack(folder, count):
    np.save(folder / "a.npy", np.broadcast_to(np.float32(1 + depth(height=256)), (count, 256, 512)))
    return "score range --prediction a.npy --reference a.npy"


def normals(folder, count):
    pixels = np.dstack([depth(seed) / 50 + 1 for seed in range(3)]).clip(1, 120)
    Image.fromarray(pixels.astype(np.uint8)).save(folder / "a.png")
    on_both_sides(folder / "a.png", count)
    return f"score normal {SIDES} --prediction-encoding rgb --reference-encoding rgb"


def ranges(flags, by_height=False):
    def write(folder, size):
        count, height = (1, round((size / 2) ** 0.5)) if by_height else (size, 512)
        for seed, side in enumerate("pr"):
            Image.fromarray(depth(seed, height).astype(np.uint16)).save(folder / f"{side}.png")
            linked(folder / f"{side}.png", (f"{side}/{i}.png" for i in range(count)))
        reading = "--prediction-scale 0.001 --reference-encoding structured3d"
        return f"score range {SIDES} {reading} {flags}"

    return write


def trajectories(folder, count):
    poses = np.random.default_rng(0).normal(size=(count, 7))
    poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    for side, delay in ("p", 0.004), ("r", 0):
        np.savetxt(
            folder / f"{side}.tum", np.c_[1e9 + np.arange(count) / 30 + delay, poses], "%.9f"
        )
    return "score pose --prediction p.tum --reference r.tum --time-tolerance 0.01 --pairs-step 5"


def meshes(suffix):
    def write(folder, triangles):
        side = round((triangles / 2) ** 0.5)
        x, y = np.indices((side + 1, side + 1)).reshape(2, -1)
        corners = np.flatnonzero((x < side) & (y < side))[:, None]
        faces = np.add(corners, [0, 1, side + 1, 1, side + 2, side + 1]).reshape(-1, 3)
        for name, lift in ("p", 0.3), ("r", 0):
            mesh = trimesh.Trimesh(np.c_[x, y, 9 * np.sin(x / 30) + lift], faces, process=False)
            mesh.export(folder / f"{name}.{suffix}")
        return f"score mesh --prediction p.{suffix} --reference r.{suffix} --threshold 1"

    return write


def annotations(folder, count):
    places = np.random.default_rng(0).uniform(1, 9000, (count, 10, 3)).tolist()
    collections = {
        str(i): {"name": f"c{i}", "points": {str(k): {"p": p} for k, p in enumerate(own)}}
        for i, own in enumerate(places)
    }
    document = {"vc_pointcollections_json_version": "1", "collections": collections}
    (folder / "a.json").write_text(json.dumps(document))
    choice = "--tolerance 2 --share 0.3"
    return f"scroll targets --inputs a.json --volume-root v --level 0 {choice} --out split"


CASES = {
    "layouts": (layouts, 1000),
    "tiny panoramas of a named dataset": (named_dataset, 2000),
    "npz files of 128x64, with masks": (keyed("npz"), 1000),
    "HDF5 files of 128x64, with masks": (keyed("h5"), 1000),
    "panoramas of 512x256 in one npy file": (stack, 200),
    "PNGs of normals": (normals, 50),
    "PNGs of range, with edges and normals": (ranges("--metrics edge_f1 normal_error_deg"), 50),
    "PNGs of range, with a report": (ranges("--report page.html"), 200),
    "pixels in one panorama, with chamfer": (ranges("--metrics chamfer", True), 512 * 1024),
    "poses, paired by time": (trajectories, 20_000),
    "triangles a side, as PLY": (meshes("ply"), 200_000),
    "triangles a side, as OBJ": (meshes("obj"), 200_000),
    "collections, split by scroll targets": (annotations, 2000),
}


def bench_tenfold(scratch):
    for number, (subject, (write, usual)) in enumerate(CASES.items()):
        runs = []
        for turn, size in enumerate([usual, usual, 10 * usual]):  # the first compiles
            (folder := scratch / f"{number}-{turn}").mkdir()
            runs.append(
                in_new_process(COMMAND.format(folder=str(folder), line=write(folder, size)))
            )
        _, few, many = runs
        detail = ", then ".join(
            f"{run.seconds:.1f} s in {run.peak_mb:.0f} MB" for run in (few, many)
        )
        work = f"{10 * usual:,} {subject}, against {usual:,}"
        yield Row(work, many.seconds / few.seconds, "x the time", detail, at_most=12)
