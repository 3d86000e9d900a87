"""The presets give what the papers' own scripts returned."""

import json

import numpy as np
import pytest
from PIL import Image

import panorai_scroliq as ps
from conftest import VECTORS
from panorai_scroliq.sphere.ranges.declaration import EVALUATOR as RANGE

EXPECTED = json.loads((VECTORS / "papers.json").read_text())
IN_ALL = {name: paper for name, paper in RANGE.presets().items() if paper.in_all}
each_preset = pytest.mark.parametrize("name", EXPECTED)


def hard():
    with np.load(VECTORS / "papers.npz") as arrays:
        return arrays["prediction"], arrays["reference"]


def sides(p, r, disparity=False, valid=None):
    labels = [f"s{i}" for i in range(len(r))]
    value, units = (1 / p.astype(float), "disparity") if disparity else (p, "m")
    prediction = ps.erp(value, samples=labels, units=units, valid=valid)
    return prediction, ps.erp(r, samples=labels, units="m")


def columns(name, prediction, reference, **changes):
    summary = ps.summarize(ps.evaluate(ps.paper_protocol(name, **changes), prediction, reference))
    return {own: float(summary[metric]) for metric, own in RANGE.presets()[name].columns.items()}


def assert_columns(found, name, which):
    assert found.keys() == EXPECTED[name][which].keys()
    for metric, own in RANGE.presets()[name].columns.items():
        ties = which == "structured3d" and metric.startswith("delta")  # of whole millimetres
        wanted = pytest.approx(EXPECTED[name][which][own], rel=0 if ties else 1e-6, abs=ties * 1e-4)
        if name == "panovggt-range":  # whose script varies so with the order of the pixels
            wanted = pytest.approx(wanted.expected, rel={"hard": 1e-5, "structured3d": 0.03}[which])
        assert found[own] == wanted, (name, own)


def real_pairs(real_data):
    folder = real_data / "sphere/structured3d"
    return (
        np.stack(
            [np.asarray(Image.open(file)) / 1000 for file in sorted((folder / side).iterdir())]
        )
        for side in ("prediction", "reference")
    )


def test_the_presets_are_those_of_the_vectors_with_their_sources():
    assert {name: entry["source"] for name, entry in EXPECTED.items()} == {
        name: {"repo": paper.repository, "commit": paper.commit, "file": paper.file}
        for name, paper in IN_ALL.items()
    }


@each_preset
@pytest.mark.parametrize("chunks", [None, {"sample": 2, "lat": 25, "lon": 70}])
def test_the_hard_set(name, chunks):
    for disparity in {False, EXPECTED[name]["input"] == "disparity"}:
        both = [side.chunk(chunks) if chunks else side for side in sides(*hard(), disparity)]
        assert_columns(columns(name, *both), name, "hard")


@each_preset
@pytest.mark.parametrize("chunks", [None, {"lat": 300}])
def test_the_real_set(name, chunks, real_data):
    both = sides(*real_pairs(real_data), EXPECTED[name]["input"] == "disparity")
    both = [side.chunk(chunks) if chunks else side for side in both]
    assert_columns(columns(name, *both), name, "structured3d")


@pytest.fixture
def hard_files(tmp_path):
    for side, arrays in zip(("p", "r"), hard(), strict=True):
        (tmp_path / side).mkdir()
        for i, array in enumerate(arrays):
            np.save(tmp_path / side / f"s{i}.npy", array)
    flags = ["--prediction", tmp_path / "p", "--reference", tmp_path / "r"]
    return ["score", "range", *flags, "--reference-invalid", "0"]


def assert_all_match(ran, which):
    assert ran.code == 0, ran.err
    assert [run["paper"]["name"] for run in ran.json] == list(EXPECTED)
    for run in ran.json:
        assert_columns(run["paper"]["columns"], run["paper"]["name"], which)


def test_the_hard_set_from_files(command, hard_files):
    assert_all_match(command(*hard_files, "--paper", "all", "--json"), "hard")


def test_the_real_set_from_files(command, real_data):
    folder = real_data / "sphere/structured3d"
    flags = ["score", "range", "--paper", "all"]
    for side in ("prediction", "reference"):
        flags += [f"--{side}", folder / side, f"--{side}-pattern", r"(\d+)"]
    flags += ["--reference-encoding", "structured3d", "--prediction-scale", "0.001"]
    assert_all_match(command(*flags, "--json"), "structured3d")


def test_one_table_leads_with_the_solid_angle(command, hard_files):
    ran = command(*hard_files, "--paper", "all")
    lines = ran.out.splitlines()
    assert (ran.code, ran.err) == (0, "")
    assert max(len(line) for line in lines if not line.startswith("Signature")) <= 105
    rows = {line[:25].strip(): line[25:].split() for line in lines[3:26]}
    assert list(rows) == ["solid angle", *EXPECTED]
    p, r = hard()
    weights = ps.evaluation.solid_angle_weights(r.shape[1:]) * (r > 0)
    mae = ((np.abs(p - r) * weights).sum((1, 2)) / weights.sum((1, 2))).mean()
    assert rows["solid angle"][2] == f"{mae:.4f}"
    assert rows["dap"] == ["0.3157", "0.9193", "0.6433"]
    notes = " ".join(" ".join(lines[26:]).split())
    assert all(paper.caution in notes for paper in IN_ALL.values())
    assert "dap: mae=rms, delta1=a1" in notes
    assert "slicenet also has mse 8.8199" in notes


def test_a_caution_goes_wherever_the_figures_go(command, hard_files, tmp_path):
    archive, caution = tmp_path / "runs.zarr", "takes the root before the mean"
    for model in ("a", "b"):
        kept = ["--paper", "dap", "mtpano", "--archive", archive, "--model", model]
        assert caution in command(*hard_files, *kept).out
    for form in ("table", "json", "csv", "markdown", "latex"):
        assert caution in command(*hard_files, "--paper", "dap", "--format", form).out
    assert "mae ↓ [rms]" in command(*hard_files, "--paper", "dap").out
    assert command("compare", archive).out.count(caution) == 2  # also across the protocols
    listed = command("runs", archive).out
    assert caution in listed
    assert f"{EXPECTED['mtpano']['hard']['rmse']:.4f}" in listed  # pooled, as its script is
    assert command("report", archive, "--out", tmp_path / "page.html").code == 0
    assert caution in (tmp_path / "page.html").read_text("utf-8")
    assert caution in repr(ps.plot.overview(ps.evaluate(ps.paper_protocol("dap"), *sides(*hard()))))


@pytest.mark.parametrize(("typed", "meant"), [("unifuze", "unifuse"), ("HoHo", "hohonet")])
def test_an_unknown_preset_is_refused_with_the_nearest_names(typed, meant, command, hard_files):
    for ran in (command(*hard_files, "--paper", typed), command("papers", typed)):
        assert ran.code == 2
        assert f"The nearest are '{meant}'" in ran.err


def test_papers_lists_the_presets_and_shows_one(command):
    listed = command("papers", "--json").json
    names = [entry["name"] for entry in listed if entry["evaluator"] == "range"]
    assert names == [*EXPECTED, "helvipad"]
    assert len({entry["name"] for entry in listed}) == len(listed)  # signatures begin with them
    shown = command("papers", "DA2").out
    assert "above 0.001 and below 5 m" in shown
    assert EXPECTED["da2"]["source"]["commit"] in shown


def test_a_change_is_applied_and_named(command, hard_files, tmp_path):
    p, r = hard()
    capped = columns("hohonet", *sides(p, r), max_range=4)
    assert capped == pytest.approx(columns("hohonet", *sides(p, np.where(r > 4, 0, r))))
    assert columns("unifuse", *sides(p, r), align="median") == columns(
        "unifuse-median", *sides(p, r)
    )
    for changes, name in [
        ({"max_range": 4}, "dap-changed"),
        ({"how": "pooled"}, "dap-changed"),
        ({"max_range": 100, "split": "test"}, "dap"),
    ]:
        assert ps.paper_protocol("dap", **changes).protocol_id == name
    ran = command(*hard_files, "--paper", "hohonet", "--max-range", 4, "--json")
    assert ran.json["protocol"]["protocol_id"] == "hohonet-changed"
    assert ran.json["paper"]["columns"] == pytest.approx(capped)
    frozen = ["--out", tmp_path / "own.json", "--protocol-id", "own", "--max-range", 4]
    assert command("freeze", "range", "--paper", "hohonet", *frozen).code == 0
    ran = command(*hard_files, "--protocol", tmp_path / "own.json", "--json")
    assert ran.json["paper"]["columns"] == pytest.approx(capped)


def test_a_disparity_is_scored_by_the_scripts_that_take_one(command, hard_files, tmp_path):
    for i, array in enumerate(hard()[0]):
        np.save(tmp_path / "p" / f"s{i}.npy", 1 / array.astype(float))
    flags = [*hard_files, "--prediction-units", "disparity", "--paper"]
    ran = command(*flags, "all", "--json")
    assert [run["paper"]["name"] for run in ran.json] == [n for n in EXPECTED if "anywhere" in n]
    assert_columns(ran.json[0]["paper"]["columns"], "depth-anywhere", "hard")
    assert "left out" in ran.err
    assert command(*flags, "unifuse").code == 2


@each_preset
def test_coverage_and_faults_count_as_everywhere(name):
    p, r = (side.copy() for side in hard())
    p[1, 32, np.flatnonzero((r[1, 32] > 1) & (r[1, 32] < 4))[0]] = -np.inf
    valid = np.ones(p.shape, bool)
    valid[0, :, :64], valid[2] = False, False
    prediction, reference = sides(p, r, valid=valid)
    protocol = ps.paper_protocol(name)
    result = ps.evaluate(protocol, prediction.isel(sample=[0, 1, 2]), reference, on_error="record")
    assert result.status.values.tolist() == ["ok", "failed", "ok", "missing"]
    assert "is -inf at row 32" in result.reason.values[1]
    assert 0.2 < result.coverage[0] < 0.8
    assert result.coverage[1:].values.tolist() == [0, 0, 0]
    assert np.isnan(result.abs_rel[1:]).all()
    assert np.isfinite(ps.summarize(result).abs_rel)


def test_what_the_scripts_make_of_predictions_that_are_not_positive():
    both = ps.erp([[-1.0, 0.0, 2.0, 8.0]]), ps.erp([[2.0, 2.0, 2.0, 2.0]])
    assert columns("bifuse2", *both)["delta1"] == 1 / 2
    assert columns("bifuse2", *both)["rmse_log"] == pytest.approx(np.log10(4) / np.sqrt(2))
    assert columns("pano3d", *both)["Delta3"] == 1 / 4


def test_bands_change_no_figure_or_are_refused():
    both = sides(*hard())
    for name, paper in IN_ALL.items():
        if {"fill", "log_floor"} & set(paper.script) or paper.script.get("negative") == "left_out":
            with pytest.raises(ps.InputError, match="bands do not add up"):
                ps.paper_protocol(name, lat_bins=3)
        else:
            assert_columns(columns(name, *both, lat_bins=3), name, "hard")


@pytest.mark.parametrize("chunks", [None, {"lat": 300}], ids=str)
def test_helvipad_gives_its_scripts_errors_of_range_and_of_disparity(chunks):
    rng = np.random.default_rng(28)
    true = rng.uniform(0.2, 10, (2, 512, 1920))
    disparities = np.radians([true * rng.uniform(0.7, 1.4, true.shape), true])
    polar = np.arange(1535, 512, -2)[:, None] * np.pi / 1920
    p, r = 0.191 * (np.sin(polar) / np.tan(disparities) + np.cos(polar))
    both = sides(p, np.where(rng.random(true.shape) < 0.02, r, 0))
    expected = {"mare": 0.1754199994, "mae": 0.6618068223, "rmse": 1.377194358}
    expected |= {"disp_mae": 0.9061514477, "disp_rmse": 1.208938279, "disp_mare": 0.1780644424}
    found = columns("helvipad", *(side.chunk(chunks) if chunks else side for side in both))
    assert found == pytest.approx(expected, rel=1e-6)
    with pytest.raises(ps.InputError, match="band of 96°"):
        columns("helvipad", *sides(*hard()))


def test_panovggt_on_so_few_pixels_that_its_steps_are_stable():
    rng = np.random.default_rng(28)
    r = rng.uniform(0, 12, (3, 4, 8))
    r[:, 0, 0] = 0.05  # which is fitted to, and not scored
    p = 0.4 * r * rng.lognormal(0, 0.3, r.shape)
    prediction, reference = sides(p, r)
    assert list(columns("panovggt-range", prediction, reference).values())[:6] == pytest.approx(
        [0.230695054, 0.440535872, 1.156456162, 1.722556702, 0.3172383765, 0.5367335677], rel=1e-6
    )
    protocol = ps.paper_protocol("panovggt-range", align_by="folder")
    stacked = sides(p.reshape(1, -1, 8), r.reshape(1, -1, 8))
    expected = ps.evaluate(ps.paper_protocol("panovggt-range"), *stacked).align_scale.item()
    np.testing.assert_allclose(ps.evaluate(protocol, prediction, reference).align_scale, expected)


def test_a_preset_takes_metres():
    with pytest.raises(ps.InputError, match="takes metres"):
        columns("unifuse", ps.erp([[1.0, 2.0]], units="mm"), ps.erp([[1.0, 2.0]], units="mm"))


def test_all_presets_and_the_digests_share_one_read(command, hard_files, tmp_path, monkeypatch):
    from panorai_scroliq.io.pictures import decoding

    decode, decoded = decoding.decode, []
    monkeypatch.setattr(decoding, "decode", lambda *given: decoded.append(1) or decode(*given))
    ran = command(*hard_files, "--paper", "all", "--archive", tmp_path / "runs.zarr")
    assert (ran.code, len(decoded)) == (0, 8)
    assert len(ps.Archive(tmp_path / "runs.zarr").runs()) == 22


def test_an_unguarded_logarithm_of_zero_is_infinite():
    both = ps.erp([[0.0, 2.0]]), ps.erp([[2.0, 2.0]])
    assert columns("depth-any-camera", *both)["log10"] == np.inf
    assert columns("omnifusion", ps.erp([[0.0, 2, 2]]), ps.erp([[2.0] * 3]))["rms_sq_log"] == 0


@pytest.mark.parametrize("chunks", [None, {"lat": 2}])
def test_pano3d_puts_a_tiny_range_for_zero(chunks):
    p = np.full((1, 4, 8), 2.2, "f4")
    p[0, 1, 3] = 0
    both = [side.chunk(chunks) if chunks else side for side in sides(p, np.full((1, 4, 8), 2.0))]
    expected = np.sqrt((31 * np.log(1.1) ** 2 + np.log(2e24) ** 2) / 32)
    assert columns("pano3d", *both)["RMSLE"] == pytest.approx(expected)
    assert columns("pano3d", *both, script={"paper": "pano3d"})["RMSLE"] == np.inf  # as frozen once


@each_preset
def test_a_relative_prediction_is_refused_unless_its_scale_is_idle(name):
    prediction, reference = sides(*hard())

    def figures(scale):
        return columns(name, ps.erp(prediction.value * scale, units="relative"), reference)

    try:
        unscaled = figures(1)
    except ps.InputError:
        assert name == "unifuse-median" or "align" not in RANGE.presets()[name].options
    else:
        assert figures(64) == pytest.approx(unscaled, rel=1e-5)


def test_changes_show_in_the_table_of_several_presets(command, hard_files):
    ran = command(*hard_files, "--paper", "pano3d", "dap", "--delta-thresholds", 1.02)
    assert ran.code == 0, ran.err
    assert "pano3d|delta_thresholds:1.02,1.05,1.1" in ran.out
    ran = command(*hard_files, "--paper", "hohonet", "dap", "--max-range", 4)
    assert "Signature of dap-changed: dap|max_range:4 " in ran.out
    assert ps.paper_protocol("dap", protocol_id="dap", max_range=4).protocol_id == "dap-changed"
