"""A bundle verifies anywhere, and not once a file or a figure in it has changed."""

import getpass
import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import tifffile

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral
from panorai_scroliq.io.store.folder import Folder
from panorai_scroliq.io.store.manifest import Store
from panorai_scroliq.scroll.files.anonymous import anonymous

from ..cases import write_scroll_spec

PINNED = Path(__file__).parents[1] / "formats/v1/bundle.tar.xz"
SPIRAL = Spiral(windings=3, rows=3, columns=24, bottom=290, height=30)
SCAN = ("--volume-root", "scan", "--level", "0")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bundle(tmp_path):
    """One of format version 1 as it was written, less the report's pictures."""
    with tarfile.open(PINNED) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "bundle"


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def edit(file, change):
    document = json.loads(file.read_bytes())
    change(document)
    file.write_text(json.dumps(document))


def rehash(bundle):
    hashes = {name: hashlib.sha256(own).hexdigest() for name, own in contents(bundle).items()}
    del hashes["bundle.json"]
    edit(bundle / "bundle.json", lambda manifest: manifest.update(files=hashes))


def write_fit():
    """Write a fitter's output, which names its machine, and return the flags that score it."""
    SPIRAL.write_fit(Path("out/meshes/fitted"))
    counts = {"satisfied_points": 3, "total_points": 4, "source_file": "/home/ada/set/marks.csv"}
    Path("out/satisfied_fitted.json").write_text(json.dumps({"pcls": [counts]}))
    write_scroll_spec(Path("spec.json"), correspondence="nearest_surface")
    Path("patch.csv").write_text("id,x,y,z\na,1,2,3\n")
    Path("fit.yaml").write_text("dataset: /home/ada/set\nhost: gpu-7\nsteps: 10\n")
    Path("fit.ckpt").write_bytes(b"weights")
    declared = ("--config", "fit.yaml", "--checkpoint", "fit.ckpt", "--revision", "61bd95c")
    return ("--spec", "spec.json", *SCAN, "--inputs", "patch.csv", "--inputs-level", "0", *declared)


def move_a_vertex(bundle):
    x = tifffile.imread(file := next(bundle.glob("fit/**/w001/x.tif")))
    x[1, 5] += 0.01
    tifffile.imwrite(file, x)


def move_a_target(bundle):
    edit(bundle / "spec.json", lambda spec: spec["targets"][0]["xyz"].__setitem__(2, 305.5))


def claim(bundle, name="scorecard.within_tolerance_rate.value", change=lambda value: value - 0.001):
    def of_manifest(manifest):
        manifest["figures"][name] = change(manifest["figures"][name])

    edit(bundle / "bundle.json", of_manifest)


def rewrite(name, old, new):
    def change(bundle):
        text = (bundle / name).read_text("utf-8")
        assert old in text
        (bundle / name).write_text(text.replace(old, new, 1), "utf-8")

    return change


def improve_the_run(bundle):
    [name] = (run.name for run in (bundle / "runs.zarr").iterdir() if run.is_dir())
    run = ps.open_store(bundle / "runs.zarr" / name).load()
    run["error_voxels"][0] = 0.0
    shutil.rmtree(bundle / "runs.zarr" / name)
    ps.write_store(run, bundle / "runs.zarr" / name)


def test_a_stored_bundle_verifies_within_rounding_and_is_left_alone(bundle, command):
    claim(bundle, change=lambda value: value * (1 + 1e-9))
    before = contents(bundle)
    done = command("verify", bundle, "--json")
    assert (done.code, done.json["changes"]) == (0, {})
    assert done.json["conclusion"]["failed"]
    assert done.json["scorecard"]["fitter_satisfied_share"]["value"] == 0.75
    assert contents(bundle) == before


def test_each_missing_altered_added_or_linked_file_is_named(bundle, command):
    move_a_target(bundle)
    (bundle / "report.html").unlink()
    (bundle / "fit/.note").touch()
    (bundle / "inputs/patch.csv").rename(bundle.parent / "patch.csv")
    (bundle / "inputs/patch.csv").symlink_to(bundle.parent / "patch.csv")
    done = command("verify", bundle, "--json")
    assert done.code == 1
    assert done.json["changes"] == {
        "spec.json": "altered",
        "report.html": "missing",
        "fit/.note": "added",
        "inputs/patch.csv": "no plain file, but a link or a device",
    }
    (bundle / "bundle.json").unlink()
    assert "bundle.json is missing" in command("verify", bundle).err


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (move_a_vertex, "runs.zarr: surface_files_sha256"),
        (move_a_target, "runs.zarr: reference_xyz"),
        (claim, "bundle.json: scorecard.within_tolerance_rate.value"),
        (improve_the_run, "runs.zarr: error_voxels"),
        (rewrite("report.html", ">0.7500<", ">0.7501<"), "report.html: fitter_satisfied_share"),
        (rewrite("report.html", ">FAIL<", ">pass<"), "report.html: residuals"),
        (rewrite("config/fit.yaml", "10", "20"), "config"),
        (rewrite("bundle.json", "61bd95c", "0000000"), "revision"),
    ],
)
def test_a_change_is_named_although_the_hashes_match(change, named, bundle, command):
    change(bundle)
    rehash(bundle)
    done = command("verify", bundle, "--json")
    assert done.code == 1
    assert named in done.json["changes"]


@pytest.mark.parametrize("key", ["surface", "inputs", "config"])
@pytest.mark.parametrize("path", ["fit/../../copy/fit", "{}/copy/fit", "file://{}/copy/fit", "fit"])
def test_no_path_leads_out_of_a_bundle(key, path, bundle, command):
    shutil.copytree(bundle / "fit", bundle.parent / "copy/fit")
    path = path.format(bundle.parent)
    edit(bundle / "bundle.json", lambda m: m.update({key: path if key == "config" else [path]}))
    done = command("verify", bundle)
    assert done.code == 2
    assert "not among the bundle's files" in done.err


def test_no_array_of_the_run_leads_out_of_a_bundle(bundle, command):
    [manifest] = bundle.glob("runs.zarr/*/_manifest")
    store = Store.find(Folder.at(manifest.parent))
    shutil.copytree(manifest.parent / "xyz", bundle.parent / "xyz")
    shutil.rmtree(manifest)
    store.manifest["arrays"]["../../../xyz"] = store.manifest["arrays"].pop("xyz")
    store.claim()
    rehash(bundle)
    done = command("verify", bundle)
    assert done.code == 2
    assert "cannot be named '../../../xyz'" in done.err


def test_a_later_version_asks_for_an_upgrade(bundle, command):
    edit(bundle / "bundle.json", lambda manifest: manifest.update(panorai_scroliq_bundle=2))
    assert "Upgrade" in command("verify", bundle).err


@pytest.mark.parametrize(
    ("name", "given", "shared"),
    [
        ("a.yaml", "a: /home/ada/my data/x.zarr\nb: 1/2 fit/a", "a: x.zarr\nb: 1/2 fit/a"),
        ("a.sh", "fit --to=/mnt/a/b --in '/home/ada' ada@gpu:/x/y", "fit --to=b --in '' y"),
        ("a.py", "a = 's3://b/c/d'; b = a / c / d", "a = 's3://b/c/d'; b = a / c / d"),
        ("a.json", r'{"a": ["C:\\Users\\ada\\x"], "user": "a"}', '{"a": ["x"], "user": "removed"}'),
        ("a.json", '{ "a":1e3 }', '{ "a":1e3 }'),
        ("a.obj", "mtllib /a/b/c.mtl\nf 1//1 2//2 3//3", "mtllib c.mtl\nf 1//1 2//2 3//3"),
    ],
)
def test_paths_are_cut_and_all_else_is_kept(name, given, shared):
    assert anonymous(given.encode(), name).decode() == shared


def test_a_refusal_names_the_authors_file_and_leaves_nothing(command):
    flags = write_fit()
    Path("patch.csv").write_text("id,x,y,z\na,1,2,oops\n")
    before = set(Path().iterdir())
    done = command("scroll", "bundle", *flags, "--surface", "out", "--out", "new")
    assert done.code == 2
    assert "patch.csv" in done.err
    assert ".partial" not in done.err
    assert "exists" in command("scroll", "bundle", *flags, "--surface", "out", "--out", "out").err
    assert set(Path().iterdir()) == before


@pytest.mark.thorough
@pytest.mark.parametrize(
    "surface",
    [["out"], ["out/meshes/../meshes/fitted/"], [f"out/meshes/fitted/w00{n}" for n in range(3)]],
)
def test_a_bundle_has_the_figures_of_score_and_nothing_of_the_machine(surface, command):
    flags = (*write_fit(), "--surface", *surface, "--min-drop", "0.3", "--json")
    scored = command("scroll", "score", *flags)
    made = command("scroll", "bundle", *flags, "--archive", "runs.zarr", "--out", "new")
    assert (scored.code, made.code) == (1, 0), made.err
    assert Path("runs.zarr", made.json["run"]["name"]).is_dir()
    for name, content in contents("new").items():
        for private in ("ada/", "gpu-7", str(Path.cwd()), ".partial", f"/{getpass.getuser()}/"):
            assert private.encode() not in name.encode() + content
    manifest = json.loads(Path("new/bundle.json").read_bytes())
    assert manifest["checkpoint_sha256"] == hashlib.sha256(b"weights").hexdigest()
    os.renames("new", "elsewhere/moved")
    shutil.rmtree("out")
    verified = command("verify", "elsewhere/moved", "--json")
    assert verified.code == 0
    for name in "scorecard", "residuals", "control", "separation", "sheets", "layers":
        assert verified.json[name] == scored.json[name]
