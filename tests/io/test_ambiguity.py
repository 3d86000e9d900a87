"""Files that may mean two things, labels in two spellings, and pointers in place of files."""

import json
from unicodedata import normalize

import numpy as np
import pytest

import panorai_scroliq as ps

from .picture_files import npy, put

ROOM = "".join(f"{x} {y}\n" for x in (128, 384, 640, 896) for y in (180, 350)).encode()
KINDS = {
    "range": (".npy", npy(np.full((2, 4), 2.0)), "", ".gif"),
    "feature": (".csv", b"lon,lat\n10,20\n", "--threshold-deg 1", ".txt"),
    "layout": (".txt", ROOM, "--shape 512 1024", ".npy"),
    "mesh": (".obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3", "--threshold 1", ".fbx"),
}
NFC, NFD = (normalize(form, "café") for form in ("NFC", "NFD"))
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, files=()):
        put(tmp_path, dict(files))
        return command(*line.split())

    return call


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_an_unread_type(run, tmp_path, kind):
    suffix, content, options, other = KINDS[kind]
    files = {f"{side}/{name}{suffix}": content for side in "pr" for name in "ab"}
    harmless = [f"r/b{other}", "r/a.scores.pkl", "r/camera_poses.pt", "r/notes.md", "p/last.pt"]
    score = f"score {kind} --prediction p --json --reference"
    ran = run(f"{score} r {options}", files | dict.fromkeys(harmless, b"") | {"list": b"a\nb"})
    assert (ran.code, ran.err) == (0, "")

    freeze = f"freeze {kind} --protocol-id ours --out ours.json {options}"
    for line in f"{score} r {options}", f"{freeze} --reference r":
        ran = run(line, {f"r/c{other}": b""})
        assert (ran.code, f"also holds 'c{other}'" in ran.err) == (2, True)
    by_pattern = [] if kind == "mesh" else ["r --reference-pattern (a|b)"]
    for chosen in f"r/**/*{suffix}", "r --samples list", *by_pattern:
        assert run(f"{score} {chosen} {options}").json["summary"]["expected"] == 2

    assert run(freeze).code == 0
    protocol = json.loads((tmp_path / "ours.json").read_text())
    del protocol["parameters"]["rules"]  # as 0.1.0 wrote it
    ran = run(f"{score} r --protocol old.json", {"old.json": json.dumps(protocol).encode()})
    assert (ran.code, ran.err) == (0, "")


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ("a;1.200;3.400;5\nb;120;340;5", "line 2, column x is '1.200'"),
        ("a\t1.200\t3.400\t5\nb\t120\t340\t5", "may part thousands"),
        ("a;1.2000;3.400;5\nb;120;340;5", 1.2),
        ("a;1200;3400;5\nb;120;340;5", 1200),
        ("a;1.200;3400;5\nb;120;340;5", 1.2),
        ("a,12.345,20,31", 12.345),
        ("a;1;2;3\nb;4;5;6\nTotal;5;7;9", "line 4, column id is 'Total'"),
        ("Sum:;5;7;9\na;1;2;3\nb;4;5;6", "line 2, column id"),
        ("a,1,2,3\nb,4,5,6\nc,5,6,8\nmean,3.33,4.33,5.67\nd,,,", "column x is empty"),
        ("a,1,2,3\nb,4,5,6\nc,5,6,8\nmean,3.33,4.33,5.67\nsum,10,13,17", "line 5"),
        ("a,1,2,3\nsubtotal,1,2,3\nb,4,5,6\nc,1,1,1\nsubtotal,5,6,7", "line 3"),
        ("a,1,2,3\nb,4,5,6\ncentre,2.5,3.5,4.5", 1),
        ("a,1,2,3\nb,4,5,6\nmean,7,8,9", 1),
        ("a,1,2,3\nmean,7,8,9\nTotal,8,10,12", "line 4"),
    ],
)
def test_doubtful_cells(tmp_path, rows, outcome):
    separator = next(mark for mark in ";\t," if mark in rows)
    (tmp_path / "marks.csv").write_text(separator.join(["id", *"xyz"]) + f"\n{rows}\n")
    if isinstance(outcome, str):
        with pytest.raises(ps.InputError, match=outcome):
            ps.read_points(tmp_path / "marks.csv", level=0)
    else:
        assert ps.read_points(tmp_path / "marks.csv", level=0).xyz[0, 0] == outcome


def test_the_size_may_tell_what_a_point_means(tmp_path):
    (tmp_path / "a.csv").write_text("lon;lat\n12.345;20\n")
    found = ps.read_features(tmp_path / "a.csv").bearing[0, 0]
    np.testing.assert_allclose(found, ps.lonlat_to_bearings(12.345, 20))
    (tmp_path / "a.txt").write_bytes(ROOM.replace(b" ", b";").replace(b"896", b"1.010"))
    with pytest.raises(ps.InputError, match="thousands"):
        ps.read_layouts(tmp_path / "a.txt", shape=(512, 1024), on_error="record")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("ours", "theirs"), [(NFC, NFD), (NFD, NFC)], ids=["nfc", "nfd"])
def test_accents_match_however_they_are_composed(run, kind, ours, theirs):
    suffix, content, options, _ = KINDS[kind]
    names = {"p": ours, "r": theirs, "copy": ours}
    files = {f"{s}/{n}_x{suffix}": content for s, own in names.items() for n in (own, "b")}
    files["list"] = f"{ours}_x\nb_x".encode()
    score = f"score {kind} --prediction p --json --reference"
    patterns = r"--prediction-pattern (\w+)_x --reference-pattern (\w+)_x"
    for more in "", "--samples list", "--ignore-case", "" if kind == "mesh" else patterns:
        ran = run(f"{score} r {options} {more}", files)
        labels = {sample["sample"].removesuffix("_x") for sample in ran.json["samples"]}
        assert (ran.code, labels) == (0, {theirs, "b"})
    run(f"freeze {kind} --protocol-id ours --out ours.json --reference r {options}")
    assert run(f"{score} copy --protocol ours.json").code == 0
    for reference in "r", "copy":
        run(f"{score} {reference} {options} --archive runs --run {reference}")
    assert run("compare runs").code == 0


def test_accents_in_tables_stores_and_python(run):
    def table(name):
        return f"sample,qw,qx,qy,qz\n{name},1,0,0,0\nb,0.8,0.6,0,0\n".encode()

    flags = "--prediction-convention camera_to_world --reference-convention camera_to_world"
    score = f"score pose --reference r.csv {flags} --prediction"
    run("", {"p.csv": table(NFD), "r.csv": table(NFC), "pairs": f"{NFD} b".encode()})
    ours, theirs = ps.read_poses("p.csv"), ps.read_poses("r.csv")
    ps.write_store(ours, "p.zarr")
    for rest in "p.csv", "p.zarr", "p.csv --pairs pairs", "p.csv --pairs-step 1":
        assert run(f"{score} {rest}").code == 0
    assert ps.pose_metrics(ours, theirs).coverage.sel(sample=NFC) == 1
    assert ps.pose_metrics(ours.isel(sample=0), theirs.isel(sample=0)).coverage == 1
    protocol = ps.freeze_protocol("pose", protocol_id="ours", reference=theirs)
    assert ps.evaluate(protocol, theirs, ours).coverage.all()


@pytest.mark.parametrize(
    ("name", "line"),
    [
        *((f"x.{suffix}", "score range {0}") for suffix in ("png", "exr", "npy", "npz", "nc")),
        *((f"x.{suffix}", "score pose {0}") for suffix in ("txt", "csv", "npz")),
        *((f"x.{suffix}", "score mesh {0} --threshold 1") for suffix in ("obj", "ply")),
        ("x.csv", "score feature {0} --threshold-deg 1"),
        ("x.json", "score layout {0} --shape 4 8"),
        ("x.txt", "score range --prediction a.npy --reference a.npy --samples x.txt"),
        ("x.json", "score range --prediction a.npy --reference a.npy --protocol x.json"),
        ("x.zarr/zarr.json", "score range --prediction x.zarr --reference a.npy"),
    ],
)
def test_a_git_lfs_pointer_is_named(run, name, line):
    files = {name: POINTER, "a.npy": npy(np.ones((2, 4)))}
    ran = run(line.format(f"--prediction {name} --reference {name}"), files)
    assert ran.code == 2
    assert f"{name} is a Git LFS pointer" in ran.err
    assert "git lfs pull" in ran.err


def test_a_pointer_in_place_of_a_chunk_is_named(run):
    ps.erp(np.ones((2, 4)))[["value"]].to_zarr("x.zarr", consolidated=False)
    ran = run("score range --prediction x.zarr --reference x.zarr", {"x.zarr/value/c/0/0": POINTER})
    assert "c/0/0 is a Git LFS pointer" in ran.err
