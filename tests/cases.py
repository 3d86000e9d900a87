"""Small files for each registered evaluator: a reference, a good prediction and a worse one."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import xarray as xr
import zarr
from PIL import Image
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps
from panorai_scroliq.core.metrics import scalars_of
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz
from panorai_scroliq.registry import EVALUATORS
from panorai_scroliq.scroll.files.specs import write_points

SAMPLES = ["attic", "cellar", "hall"]
ERRORS = {"reference": 0, "good": 0.05, "worse": 0.4}


@dataclass(frozen=True)
class Case:
    write: Callable
    """`write(path, error)` writes one side."""
    read: Callable
    """`read(path)` reads it as a user would in Python."""
    options: dict = field(default_factory=dict)
    suffix: str = ""
    command: str = ""
    """With `{prediction}` and `{reference}`, if not `score NAME`. The options become flags."""


def noisy(shape, error, seed=0):
    """Values from 0 to 1 that are the same for every side, plus its own noise."""
    truth = np.random.default_rng(seed).random(shape)
    return truth + error * np.random.default_rng([seed, 1]).standard_normal(shape)


def pictures(kind, convert, channels=(), **options):
    def write(folder, error):
        folder.mkdir()
        for seed, name in enumerate(SAMPLES):
            pixels = convert(noisy((16, 32, *channels), error, seed))
            if pixels.dtype == np.uint8:
                Image.fromarray(pixels).save(folder / f"{name}.png")
            else:
                np.save(folder / f"{name}.npy", pixels)

    return Case(write, lambda path: ps.read_panoramas(path, kind=kind), options)


def write_features(folder, error):
    folder.mkdir()
    for seed, name in enumerate(SAMPLES):
        np.savez(folder / name, bearings=noisy((40, 3), error / 4, seed) - 0.5)


def write_poses(file, error):
    vectors = noisy((3, 6), error)
    rotation = Rotation.from_rotvec(vectors[:, :3]).as_matrix()
    np.savez(file, sample=SAMPLES, rotation=rotation, translation=vectors[:, 3:])


SPIRAL = Spiral(windings=4, rows=6, columns=60)
LOW_SPIRAL = Spiral(windings=4, rows=3, columns=60, bottom=8, height=20)
SCAN = {"volume_root": "scan", "level": 0}


def write_scroll_spec(file, **header):
    turns = np.add.outer(np.linspace(0.1, 0.9, 8), np.arange(3)).ravel()
    spec = ps.freeze_spec(
        [f"a long annotation/{i:02}" for i in range(len(turns))],
        SPIRAL.xyz(turns, 300 + 10 * (turns % 1)),
        collection=[f"a long collection {i // 3}" for i in range(len(turns))],
        wind_a=turns // 1,
        volume_root="scan",
        tolerance_voxels=2,
        fit_ids=["patch"],
        **header,
    )
    write_points(spec, file)


def write_point_case(file, error):
    if not error:
        return write_scroll_spec(file)
    spec = ps.read_spec(file.with_stem("reference"))
    xyz = spec.xyz.values + 6 * (noisy((24, 3), error) - noisy((24, 3), 0))
    found = ps.make_predictions(
        spec, spec.id[::-1], xyz[::-1], checkpoint_sha256="0f" * 32, used_fit_ids=["patch"]
    )
    return write_points(found, file)


def read_points(file):
    return (ps.read_spec if "targets" in json.loads(file.read_text()) else ps.read_predictions)(
        file
    )


def write_fit(path, error):
    if error:
        SPIRAL.write_fit(path, lambda turns, z: 8 * error * np.sin(9 * turns))
    else:
        write_scroll_spec(path, correspondence="nearest_surface")


def fit_case(command):
    def read(path):
        return ps.read_surface(path, **SCAN) if path.is_dir() else ps.read_spec(path)

    flags = "--spec {reference} --surface {prediction} --volume-root scan --level 0"
    return Case(write_fit, read, command=f"scroll {command} {flags}")


def write_checked_fit(path, error):
    SPIRAL.write_fit(path, lambda turns, z: 20 * error * np.sin(9 * turns))


def write_supported_fit(path, error, spiral=LOW_SPIRAL):
    if error:
        return spiral.write_fit(path, lambda turns, z: 20 * error * np.sin(9 * turns))
    bottom, top = int(spiral.bottom), int(spiral.bottom + spiral.height)
    volume = np.zeros((top + 20, 460, 460), "u1")
    turns, z = np.linspace(0, 4, 4000)[None], np.arange(bottom - 2, top + 3)[:, None]
    volume[*spiral.xyz(turns, z).round().astype(int).T[::-1]] = 255
    return zarr.create_array(path, data=volume, chunks=(128,) * 3)


def read_fit_or_volume(path):
    return str(path) if (path / "zarr.json").exists() else ps.read_surface(path, **SCAN)


def write_meshes(folder, error):
    for seed, name in enumerate(SAMPLES):
        grid = np.dstack(
            [*np.meshgrid(np.arange(6) ** 2, range(5)), 9 + noisy((5, 6), error, seed)]
        )
        write_tifxyz(folder / name, grid)


def write_layouts(folder, error):
    folder.mkdir()
    box = np.array([[x, y] for x in (128, 384, 640, 896) for y in (170, 340)])
    for seed, name in enumerate(SAMPLES):
        np.savetxt(folder / f"{name}.txt", box + 30 * noisy((8, 2), error, seed) * [0, 1])


CASES = {
    "range": pictures("range", lambda x: 3 + x),
    "region": pictures("region", lambda x: np.uint8(x > 0.5)),
    "class": pictures("class", lambda x: np.uint8((3 * x).clip(0, 2)), classes=3),
    "image": pictures("image", lambda x: np.uint8(255 * x.clip(0, 1)), (3,), data_range=255),
    "normal": pictures("normal", lambda x: x - 0.5, (3,)),
    "layout": Case(
        write_layouts,
        lambda path: ps.read_layouts(path, shape=(512, 1024)),
        command="score layout --prediction {prediction} --reference {reference} --shape 512 1024",
    ),
    "feature": Case(write_features, ps.read_features, {"threshold_deg": 3}),
    "pose": Case(write_poses, ps.read_poses, suffix=".npz"),
    "points": Case(write_point_case, read_points, suffix=".json"),
    "surface": fit_case("score"),
    "sheets": fit_case("sheets"),
    "check": Case(
        write_checked_fit,
        read_fit_or_volume,
        command="scroll check --surface {prediction} --level 0",
    ),
    "support": Case(
        write_supported_fit,
        read_fit_or_volume,
        {"threshold": 100, "tolerance": 1},
        command="scroll support --surface {prediction} --level 0 --volume {reference}",
    ),
    "mesh": Case(write_meshes, ps.read_meshes, {"threshold": 0.1}),
}


def write_case(case, folder):
    """Write the three sides, and give their paths by name."""
    paths = {name: folder / f"{name}{case.suffix}" for name in ERRORS}
    for name, path in paths.items():
        case.write(path, ERRORS[name])
    return paths


class Scene:
    def __init__(self, name, folder):
        self.evaluator, self.case = EVALUATORS[name], CASES[name]
        self.paths = write_case(self.case, folder)
        self.data = {side: self.case.read(path) for side, path in self.paths.items()}
        self.reference = (
            self.data["reference"] if "reference" in self.evaluator.inputs.sides else None
        )
        ps.freeze_protocol(
            name, protocol_id="contract", reference=self.reference, **self.case.options
        ).save(folder / "protocol.json")
        self.protocol = ps.EvaluationProtocol.load(folder / "protocol.json")
        scalars = scalars_of(
            self.evaluator.metrics(self.evaluator.options_of(self.protocol.parameters))
        )
        judged = [scalar for scalar in scalars if scalar.metric.better]
        self.headline = self.evaluator.most_telling_first(judged)[0].name

    def result(self, model="good", change=lambda data: data):
        sides = (self.data[model], self.reference)
        return ps.evaluate(
            self.protocol, *(change(s) if isinstance(s, xr.Dataset) else s for s in sides)
        )

    @property
    def flags(self):
        return [w for k, v in self.case.options.items() for w in (f"--{k.replace('_', '-')}", v)]

    def run_command(self, command, model, *more, protocol=None, codes=(0, 1)):
        """Score a model by the evaluator's own command, under its options or a protocol."""
        usual = f"score {self.evaluator.name} --prediction {{prediction}} --reference {{reference}}"
        paths = {"prediction": self.paths[model], "reference": self.paths["reference"]}
        line = (word.format(**paths) for word in (self.case.command or usual).split())
        ran = command(
            *line, *(["--protocol", protocol] if protocol else self.flags), *more, "--json"
        )
        assert ran.code in codes, ran.err
        return ran

    @cache  # noqa: B019
    def summary(self, model="good"):
        return ps.summarize(self.result(model, xr.Dataset.compute))


def plain_text(data):
    """Give NumPy's own strings as objects, which every xarray can compare and write."""
    data = data.to_dataset(name="data") if isinstance(data, xr.DataArray) else data
    return data.assign(
        {n: v.astype(object) for n, v in data.variables.items() if v.dtype.kind == "T"}
    )
