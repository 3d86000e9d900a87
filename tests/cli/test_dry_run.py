"""`score --dry-run` tells without a reference what scoring with one would."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.sphere.datasets.presets import dataset_named
from panorai_scroliq.sphere.datasets.trees import Tree

from ..cases import CASES, write_case
from .test_score import here, save  # noqa: F401

pytestmark = pytest.mark.usefixtures("here")
THOROUGH = pytest.mark.thorough


def both_ways(command, evaluator, entry, *flags, reference="reference"):
    """Give the dry run's exit code and faults, which must be those of the real one."""
    line = ["score", evaluator, "--protocol", "p.json", "--prediction", entry, *flags, "--json"]
    before = set(Path().rglob("*"))
    dry = command(*line, "--dry-run", "--archive", "runs.zarr")
    assert set(Path().rglob("*")) == before
    real, faults = command(*line, "--reference", reference), dry.json
    assert dry.code == real.code
    if real.code == 2:
        assert faults[0]["reason"] in real.err
    else:
        rows = [row for row in real.json["samples"] if row["status"] != "ok"]
        assert [[*f.values()][1:] for f in faults] == [
            [row["status"], row["sample"], row["reason"]] for row in rows
        ]
    return dry.code, [f"{fault['status']} {fault['sample']}".strip() for fault in faults]


def freeze(command, *flags, size=(4, 8), entry=(4, 8)):
    for number, label in enumerate("abcde"):
        save(Path(f"reference/{label}.npy"), np.linspace(3, 4, np.prod(size)).reshape(size))
        save(Path(f"entry/{label}.npy"), np.random.default_rng(number).uniform(3, 4, entry))
    line = "freeze range --protocol-id cup --out p.json --reference reference --reference-units m"
    assert command(*line.split(), *flags).code == 0


def spoil(shape):
    Path("entry/b.npy").unlink()
    Path("entry/c.npy").write_bytes(b"")
    np.save("entry/d.npy", np.full(shape, np.nan))
    np.save("entry/e.npy", np.ones((6, 12)))
    np.save("entry/extra.npy", np.ones(shape))


@pytest.mark.parametrize(
    "flags",
    [
        "--min-range 2 --max-range 5",
        pytest.param("--align affine", marks=THOROUGH),
        pytest.param("--align median --max-range 3.5 --lat-bins 2", marks=THOROUGH),
        pytest.param("--align inverse_affine --clip 0.1 10", marks=THOROUGH),
        pytest.param("--paper unifuse --resize-reference 4 8", marks=THOROUGH),
    ],
)
def test_every_faulty_sample_is_named(command, flags):
    freeze(command, *flags.split())
    assert both_ways(command, "range", "entry") == (0, [])
    spoil((4, 8))
    code, faults = both_ways(command, "range", "entry")
    assert (code, faults[:3]) == (1, ["missing b", "failed c", "failed d"])


@pytest.mark.parametrize("flags", ["", "--max-range 200"])
def test_undeclared_millimetres_are_refused_as_in_scoring(command, flags):
    freeze(command, *flags.split())
    assert both_ways(command, "range", "entry") == (0, [])
    for label in "abcde":
        np.save(f"entry/{label}.npy", np.full((4, 8), 3600.0))
    line = ["score", "range", "--protocol", "p.json", "--prediction", "entry"]
    dry, real = command(*line, "--dry-run"), command(*line, "--reference", "reference")
    assert (dry.code, real.code) == (2, 2)
    assert dry.out.count("about 1000 times") == real.err.count("about 1000 times") == 1


def test_a_refusal_hides_no_other_fault(command):
    freeze(command, entry=(8, 16))
    spoil((8, 16))
    faults = ["refused", "refused", "missing b", "failed c", "failed d", "failed e"]
    assert both_ways(command, "range", "entry", "--prediction-units", "mm") == (2, faults)
    assert both_ways(command, "range", "absent") == (2, ["refused"])


@THOROUGH
@pytest.mark.parametrize(
    ("flags", "code"),
    [("--resize bilinear", 0), ("--resize-reference 8 16", 0), ("--resize-reference 2 4", 2)],
)
def test_the_right_size_is_the_one_that_the_protocol_allows(command, flags, code):
    freeze(command, *flags.split(), entry=(8, 16))
    shutil.make_archive("entry", "zip", "entry")
    assert both_ways(command, "range", "entry.zip")[0] == code


@THOROUGH
@pytest.mark.parametrize("name", ["region", "class", "image", "normal"])
def test_every_evaluator_of_panoramas_has_one(command, name, tmp_path):
    case = CASES[name]
    paths = write_case(case, tmp_path)
    reference = case.read(paths["reference"])
    ps.freeze_protocol(name, protocol_id="cup", reference=reference, **case.options).save("p.json")
    assert both_ways(command, name, "good") == (0, [])
    attic, cellar, _ = sorted(paths["good"].iterdir())
    attic.unlink()
    cellar.write_bytes(cellar.read_bytes()[:-40])
    assert both_ways(command, name, "good") == (1, ["missing attic", "failed cellar"])


def test_an_entrant_needs_no_code_of_the_organiser(command):
    @ps.pixel_metric(better="lower")
    def too_near(prediction, reference):
        return prediction < reference

    save(Path("entry/a.npy"), np.ones((4, 8)))
    truth = ps.read_panoramas("entry")
    ps.freeze_protocol("range", protocol_id="cup", reference=truth, metrics=[too_near]).save("p")
    assert (
        command("score", "range", "--protocol", "p", "--prediction", "entry", "--dry-run").code == 0
    )


def test_what_a_protocol_does_not_pin_is_not_passed_in_silence(command):
    freeze(command, entry=(8, 16))
    line = ["score", "range", "--prediction", "entry", "--dry-run"]
    assert "needs one --protocol that pins" in command(*line).err
    older = json.loads(Path("p.json").read_text("utf-8"))
    del older["parameters"]["reference_grid"]
    Path("older.json").write_text(json.dumps(older), "utf-8")
    ran = command(*line, "--protocol", "older.json")
    assert (ran.code, "holds no size" in ran.err) == (0, True)


@pytest.mark.parametrize(
    ("dataset", "label", "name"),
    [
        ("stanford2d3d", "area_5a_camera_0f_office_1", "camera_0f_office_1_frame_equirectangular"),
        ("matterport3d", f"2t7W_{'0a' * 16}", "0a" * 16),
        ("structured3d", "scene_03250_12", "scene_03250/2D_rendering/12/panorama/full/depth"),
        ("3d60", "21_ab1_90", "Matterport3D/21_ab1_color_0_Left_Down_90.0"),
        ("pano3d", "2t7W_0_spherical_1", "0_spherical_1_emission_center_0"),
    ],
)
def test_the_labels_alone_tell_which_sample_a_file_is_of(dataset, label, name):
    tree = Tree.of_labels(dataset_named(dataset), "range", [label])
    assert list(tree.relabel({name: None}, "entry")) == [label]
