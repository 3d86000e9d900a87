"""The commands score and freeze, as users run them."""

import contextlib
import csv
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import panorai_scroliq as ps

SIDES = ["--prediction", "p", "--reference", "r"]
RANGE = ["score", "range", *SIDES, "--reference-encoding", "structured3d"]


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array) if path.suffix == ".npy" else Image.fromarray(array).save(path)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def folders(here):
    """References of 2 m, and predictions that are 0.1, 0.2 and 0.3 m too far."""
    for error, label in enumerate("abc", 1):
        save(here / f"r/{label}.png", np.full((4, 8), 2000, np.uint16))
        save(here / f"p/{label}.npy", np.full((4, 8), 2 + error / 10))
    return here


def test_a_complete_run_says_how_it_was_summarised(folders, command):
    ran = command(*RANGE, "--json")
    assert (ran.code, ran.err) == (0, "")
    summary = ran.json["summary"]
    assert (summary["how"], summary["weighting"], summary["coverage"]) == ("mean", "solid_angle", 1)
    assert [sample["mae"] for sample in ran.json["samples"]] == pytest.approx([0.1, 0.2, 0.3])
    pooled = command(*RANGE, "--how", "pooled", "--json").json["summary"]
    assert (summary["rmse"], pooled["rmse"]) == pytest.approx((0.2, (0.14 / 3) ** 0.5))


@pytest.mark.parametrize("form", ["table", "markdown", "latex"])
def test_every_table_states_its_method_and_coverage(folders, command, form):
    out = command(*RANGE, "--format", form, "--max-range", 10, "--weighting", "pixel").out
    for words in (
        "mean over the samples, weighted by pixel",
        "coverage",
        "0.2000",
        "3 of 3",
        "range:10|",
    ):
        assert words in out.lower()


def test_missing_and_faulty_predictions_are_named_and_exit_1(folders, command):
    (folders / "p/a.npy").unlink()
    (folders / "p/b.npy").write_bytes(b"\x93NUMPY")
    ran = command(*RANGE, "--json")
    assert ran.code == 1
    assert [sample["status"] for sample in ran.json["samples"]] == ["missing", "failed", "ok"]
    assert ran.json["summary"]["coverage"] == pytest.approx(1 / 3)
    assert re.search(r"missing: a.\nfailed: b. .*b\.npy", ran.err)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["score", "range", *SIDES], "structured3d"),
        ([*RANGE, "--clip", "one", "two"], "--clip is 'one two'"),
        ([*RANGE, "--metrics", "mae,absrel"], "no metric 'absrel'"),
        ([*RANGE, "--by", "room"], "not a coordinate"),
        ([*RANGE, "--run", "x"], "--archive"),
        ([*RANGE, "--colour"], "--colour"),
        ([*RANGE, "--json", "--format", "csv"], "contradicts"),
        ([*RANGE, "--protocol", "absent.json"], "absent.json is not a file"),
        ([*RANGE, "--prediction-units", "mm"], "'mm'"),
        (["score", "range", "--prediction", "p"], "--reference"),
        (["score", "range", "--prediction", "p", "--reference", "nowhere"], "nowhere"),
        (["score", "class", *SIDES], "classes has no default"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(folders, command, arguments, words):
    ran = command(*arguments)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert words in ran.err


def test_a_crash_never_exits_1(folders, command, monkeypatch):
    monkeypatch.setattr("panorai_scroliq.runs.samples.summarize_samples", None)
    ran = command(*RANGE)
    assert (ran.code, "Traceback" in ran.err) == (2, True)


def test_two_single_files_pair_whatever_their_names(folders, command):
    files = ["--prediction", "p/c.npy", "--reference", "r/a.png", "--reference-scale", 0.001]
    assert command("score", "range", *files, "--json").json["summary"]["mae"] == pytest.approx(0.3)


def test_stores_pair_by_their_labels_unless_each_has_one_sample(here, command):
    ones = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"])
    stores = {"r": ones, "b": ones.sel(sample=["b"]), "a": ones.sel(sample=["a"])}
    stores |= {f"bare{n}": ones.drop_vars("sample").isel(sample=slice(n)) for n in (1, 2)}
    for name, dataset in stores.items():
        ps.write_store(dataset, name)
    (here / "split.txt").write_text("a")

    def score(prediction, reference, *more):
        return command(
            "score", "range", "--prediction", prediction, "--reference", reference, *more
        )

    assert score("b", "r", "--samples", "split.txt").code == 2
    assert score("b", "a").code == 0
    assert "without labels" in score("bare1", "bare2").err
    assert score("bare2", "bare2").code == 0


def test_a_group_may_be_named_id(folders, command):
    (folders / "p/a.npy").unlink()
    ran = command(*RANGE, "--reference-pattern", "(?P<id>.)", "--per-sample", "--format", "csv")
    assert (ran.code, ran.out.splitlines()[1][:9], ran.err) == (1, "a,missing", "missing: a.\n")


def test_undeclared_zeros_in_the_reference_are_refused(here, command):
    save(here / "r/a.npy", np.eye(2, 4))
    save(here / "p/a.npy", np.ones((2, 4)))
    assert (
        "error: In sample 'a': The reference holds zeros" in command("score", "range", *SIDES).err
    )
    assert not command("score", "range", *SIDES, "--reference-invalid", 0).err


def test_a_nested_tree_with_a_split_scores_against_a_flat_folder(here, command):
    for scene, room in [("03250", 123), ("03250", 7), ("03251", 1), ("00001", 1)]:
        full = here / f"r/scene_{scene}/2D_rendering/{room}/panorama/full"
        save(full / "depth.png", np.full((4, 8), 2000, np.uint16))
        save(full / "rgb_rawlight.png", np.zeros((4, 8, 3), np.uint8))
        save(here / f"p/scene_{scene}_{room}.npy", np.full((4, 8), 2.0 + room))
    lines = [f"scene_{s}/2D_rendering/{r}/panorama/full" for s, r in [("03250", 7), ("03251", 1)]]
    (here / "test.txt").write_text("".join(f"{n}/rgb_rawlight.png {n}/depth.png\n" for n in lines))
    pattern = r"(?P<scene>scene_\d+)/2D_rendering/(\d+)/panorama/full/depth"
    ran = command(
        *RANGE, "--reference-pattern", pattern, "--samples", "test.txt", "--by", "scene", "--json"
    )
    assert ran.code == 0
    by_scene = {row["scene"]: row["mae"] for row in ran.json["breakdown"]}
    assert by_scene == pytest.approx({"scene_03250": 7, "scene_03251": 1})


def test_a_breakdown_by_latitude_as_csv(folders, command):
    out = command(*RANGE, "--by", "lat_bin", "--lat-bins", -45, 0, "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [float(row["lat_bin_south"]) for row in rows] == [0, -45, -90]
    assert {(row["how"], round(float(row["mae"]), 9)) for row in rows} == {("mean", 0.2)}


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("table", ["<script>x", "=1+1", "[red]", "$x_1$", r"a\x1b[2Jb"]),
        ("csv", ["\n<script>x,", "\n'=1+1,", "\n[red],", "\n$x_1$,"]),
        ("markdown", [r"\<script\>x", r"\[red\]", r"\$x_1\$"]),
        ("latex", [r"\textless{}script\textgreater{}x", "{[}red{]}", r"\$x\_1\$"]),
    ],
)
def test_names_stay_text(here, command, form, expected):
    for name in ["<script>x", "=1+1", "[red]", "$x_1$", "a\x1b[2Jb"]:
        save(here / f"r/{name}.npy", np.ones((2, 4)))
    sides = ["--prediction", "r", "--reference", "r"]
    out = command("score", "range", *sides, "--per-sample", "--format", form).out
    assert [text for text in expected if text not in out] == []


def test_protocols_fix_the_reading_the_split_and_the_options(folders, command):
    (folders / "split.txt").write_text("a\nb\n")
    reading = ["--reference-encoding", "structured3d"]
    pinned = [*reading, "--reference", "r", "--samples", "split.txt", "--version", 3]
    frozen = command("freeze", "range", "--protocol-id", "x", "--out", "x.json", *pinned)
    protocol = ps.EvaluationProtocol.load("x.json")
    assert (frozen.out.strip(), protocol.version) == (protocol.fingerprint, 3)
    command("freeze", "range", "--protocol-id", "y", "--out", "y.json", *reading, "--clip", 0, 2)

    both = command(
        "score", "range", *SIDES, "--protocol", "x.json", "--protocol", "y.json", "--json"
    )
    assert [one["summary"]["mae"] for one in both.json] == pytest.approx([0.15, 0])
    as_csv = ["--protocol", "x.json", "--protocol", "y.json", "--format", "csv"]
    rows = csv.DictReader(io.StringIO(command("score", "range", *SIDES, *as_csv).out))
    assert [row["protocol"] for row in rows] == ["x", "y"]
    assert both.json[0]["protocol_fingerprint"] == protocol.fingerprint
    assert command("freeze", "range", "--protocol-id", "z", "--out", "x.json").code == 2
    assert "fixes every option" in command(*RANGE, "--protocol", "x.json", "--max-range", 5).err
    assert "for 'range'" in command("score", "region", *SIDES, "--protocol", "x.json").err
    save(folders / "r/a.png", np.full((4, 8), 2001, np.uint16))
    assert "content differs" in command("score", "range", *SIDES, "--protocol", "x.json").err


def test_a_run_keeps_how_both_sides_were_read(folders, command):
    run = command(*RANGE, "--prediction-scale", 2, "--archive", "runs", "--json").json["run"]
    archive = ps.Archive("runs")
    assert archive.open(run).prediction_reading["scale"] == 2
    record = archive.record(run)
    assert record.protocol.parameters["reference_reading"]["encoding"] == "structured3d"
    assert record.algorithm_id == "p"


def write_case(evaluator, here):
    """Write one sample, and give its flags with a figure that is known."""
    if evaluator == "region":
        save(here / "p/a.png", np.array([[255, 0]], np.uint8))
        save(here / "r/a.png", np.array([[True, True]]))
        return SIDES, ["--boundary-tolerance-deg", 2], "iou", 0.5
    if evaluator == "class":
        save(here / "p/a.npy", np.array([[1, 1], [-1, 2]]).repeat(2, axis=1))
        save(here / "r/a.npy", np.array([[1, 1], [2, 2]]).repeat(2, axis=1))
        return SIDES, ["--classes", "1,2", "--ignore", -1], "iou[2]", 0.5
    if evaluator == "image":
        save(here / "p/a.png", np.full((2, 4, 3), 10, np.uint8))
        save(here / "r/a.png", np.zeros((2, 4, 3), np.uint8))
        return SIDES, ["--data-range", 100], "ws_psnr", 20
    files = ["--prediction", "p.csv", "--reference", "r.csv"]
    if evaluator == "feature":
        (here / "p.csv").write_text("lon,lat\n179.9,0\n")
        (here / "r.csv").write_text("lon,lat\n-179.9,0\n0,0\n")
        return files, ["--threshold-deg", 0.5], "recall", 0.5
    (here / "p.csv").write_text("sample,qw,qx,qy,qz\na,0,1,0,0\n")
    (here / "r.csv").write_text("sample,qw,qx,qy,qz\na,1,0,0,0\n")
    return files, ["--thresholds-deg", 1, 3], "rotation_error_deg", 180


@pytest.mark.parametrize("evaluator", ["region", "class", "image", "feature", "pose"])
def test_each_evaluator_scores_freezes_and_archives(here, command, evaluator):
    sides, options, name, value = write_case(evaluator, here)
    direct = command("score", evaluator, *sides, *options, "--json")
    assert direct.json["summary"][name] == pytest.approx(value)
    assert command("freeze", evaluator, "--protocol-id", "x", "--out", "x.json", *options).code == 0
    for choices in (["--protocol", "x.json"], options):
        kept = command("score", evaluator, *sides, *choices, "--archive", "runs", "--json")
        assert kept.json["summary"] == direct.json["summary"]
        assert ps.Archive("runs").record(kept.json["run"]).metrics[name] == pytest.approx(value)
    assert name in command("score", evaluator, *sides, *options, "--per-sample").out


def test_points_exit_1_when_one_is_out_of_tolerance(here, command):
    xyz = np.zeros((2, 3))
    spec = ps.freeze_spec(["a", "b"], xyz, volume_root="v", tolerance_voxels=1, fit_ids=["f"])
    ours = {"checkpoint_sha256": "0" * 64, "used_fit_ids": ["f"]}
    ps.write_store(spec, "r")
    ps.write_store(ps.make_predictions(spec, ["a", "b"], np.eye(2, 3) * [0, 2, 0], **ours), "p")
    command("freeze", "points", "--protocol-id", "x", "--out", "x.json", "--reference", "r")
    for kept in ([], ["--protocol", "x.json", "--archive", "runs"]):
        ran = command("score", "points", *SIDES, *kept, "--json", "--per-sample")
        assert (ran.code, ran.json["summary"]["within_tolerance_rate"]) == (1, 0.5)
        assert [target["within_tolerance"] for target in ran.json["samples"]] == [True, False]


def test_worker_processes_and_a_scheduler_give_the_same(folders, command, cluster):
    expected = command(*RANGE, "--json").json
    assert command(*RANGE, "--json", "--scheduler", cluster.scheduler_address).json == expected
    assert command(*RANGE, "--json", "--workers", 1).json == expected


@pytest.mark.parametrize("arguments", [["--help"], ["score", "range", "--help"]])
def test_help_loads_nothing_heavy(arguments):
    code = (
        "import sys; from panorai_scroliq.cli.main import main; code = main(sys.argv[1:]);"
        "print(code, {'xarray', 'dask', 'numba', 'scipy', 'zarr', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.stdout.endswith("0 set()\n"), done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_a_pipe_gets_utf_8(folders):
    code = "import sys; from panorai_scroliq.cli.main import main; sys.exit(main())"
    screen, terminal = os.openpty()
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", code, *RANGE],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=environment,
    ) as running:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while more := os.read(screen, 4096):
                shown += more
        out = running.stdout.read().decode()
    os.close(screen)
    assert (running.returncode, b"Scoring" in shown, b"100%" in shown) == (0, True, True)
    assert "coverage ↑" in out and "Scoring" not in out


def assert_as_expected(found, expected):
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, abs=1e-4 if "delta" in name else 1e-6), name


@pytest.mark.parametrize("stored", [False, True])
def test_real_range(real_data, here, command, stored):
    expected = json.loads((real_data / "sphere/expected.json").read_text())["structured3d"]
    arguments = []
    for side in ("prediction", "reference"):
        folder = real_data / "sphere/structured3d" / side
        reading = {"encoding": "structured3d", "pattern": r"(\d+)$"}
        if stored:
            command("convert", folder, side, *(f"--{k}={v}" for k, v in reading.items()))
            arguments += [f"--{side}", side]
        else:
            arguments += [f"--{side}", folder, *(f"--{side}-{k}={v}" for k, v in reading.items())]
    samples = command("score", "range", *arguments, "--json").json["samples"]
    assert [sample["sample"] for sample in samples] == list(expected)
    for sample in samples:
        assert_as_expected(sample, expected[sample["sample"]])


@pytest.mark.parametrize("stored", [False, True])
def test_real_masks(real_data, here, command, stored):
    expected = json.loads((real_data / "sphere/expected.json").read_text())["masks"]
    masks = real_data / "sphere/masks"
    save(here / "rolled.png", np.roll(Image.open(masks / "0117_000211_0.png"), 15, axis=1))
    pairs = [
        (masks / "b1.png", masks / "b0.png"),
        (here / "rolled.png", masks / "0117_000211_0.png"),
    ]
    for files, figures in zip(pairs, expected.values(), strict=True):
        if stored:
            for file in files:
                command("convert", file, file.stem, "--kind", "region")
            files = [file.stem for file in files]
        ran = command(
            "score", "region", "--prediction", files[0], "--reference", files[1], "--json"
        )
        assert_as_expected(ran.json["summary"], figures)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no process groups.")
def test_ctrl_c_under_workers_prints_no_traceback():
    code = """if __name__ == "__main__":
        import os, signal, time, dask
        from panorai_scroliq.cli.shared import Cluster

        def press_ctrl_c():
            os.killpg(0, signal.SIGINT)
            time.sleep(1)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with Cluster(workers=1).running():
                dask.delayed(press_ctrl_c)().compute()
        except KeyboardInterrupt:
            print("stopped")
    """
    ran = subprocess.run(
        [sys.executable, "-c", code], start_new_session=True, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ("stopped\n", "")
