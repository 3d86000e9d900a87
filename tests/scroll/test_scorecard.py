"""The scorecard against closed forms, the cases of real fits, and verdicts that are safe."""

import json
import shutil

import numpy as np
import pytest
import tifffile

import panorai_scroliq as ps
from panorai_scroliq.cli.main import main

from .cases import CASES, Spiral, collections_file
from .gauntlet import write_tifxyz
from .surface_cases import ROOT, flat, read, spec_of, written

SCAN = ["--volume-root", ROOT, "--level", "0"]
SPIRAL = Spiral()
RENAMED = "piece-{0}{0}x"


def split(folder, *flags):
    (folder / "annotations.json").write_text(json.dumps(collections_file(SPIRAL.collections())))
    inputs = ["--inputs", str(folder / "annotations.json"), "--out", str(folder / "split")]
    assert not main(
        ["scroll", "targets", *inputs, *SCAN, "--share", "0.4", "--tolerance", "2", *flags]
    )
    return folder / "split/spec.json"


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return split(tmp_path_factory.mktemp("scorecard"))


def score(command, spec, folder, *flags):
    return command("scroll", "score", "--spec", spec, "--surface", folder, *SCAN, *flags)


def values(verdict):
    return {name: line["value"] for name, line in verdict.scorecard.items()}


def judged(folder, spec):
    return ps.judge_fit(read(folder), ps.read_spec(spec), control_draws=1)


@pytest.mark.parametrize("name", ["w{:03d}", RENAMED])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.thorough
def test_the_cases_of_real_fits(command, capsys, spec, tmp_path, case, name):
    if case == "trimmed":
        spec = split(tmp_path, "--z-range", "1030", "1370")
        capsys.readouterr()
    SPIRAL.write(tmp_path / "fit", case, name)
    ran = score(command, spec, tmp_path / "fit", "--json")
    assert ran.code == (CASES[case] != "passes"), ran.json["conclusion"]
    filled = ran.json["scorecard"]["filled_share"]["value"]
    assert ("extent" in ran.json["conclusion"]["failed"]) == (case == "confetti")
    assert filled < 0.4 if case == "confetti" else filled > 0.93


def test_an_exact_spiral_has_the_figures_of_its_closed_form(spec, tmp_path):
    SPIRAL.write(tmp_path, "exact")
    verdict = judged(tmp_path, spec)
    turns = np.linspace(SPIRAL.first, SPIRAL.last + 1, 10_000)
    length = np.trapezoid(SPIRAL.pitch * np.hypot(1, 2 * np.pi * turns), turns)
    found = values(verdict)
    assert found["area_voxels2"] == pytest.approx(400 * length, rel=0.02)  # less the seams' strips
    ones = ("winding_agreement", "sound_area_share", "filled_share", "pieces")
    assert [found[name] for name in ones] == [1] * 4
    assert verdict.scorecard["winding_agreement"]["chance"] == pytest.approx(1, abs=0.02)
    drop, control = verdict.scorecard["control_drop"], verdict.control.figures
    assert (drop["low"], drop["chance"]) == (pytest.approx(control["drop_low"]), 0)

    at = verdict.result.reference_xyz.values - [2000, 2000, 1000]
    angles = np.arctan2(at[:, 1], at[:, 0]) % (2 * np.pi)
    with_targets = np.histogram2d(at[:, 2], angles, (16, 24), [(0, 400), (0, 2 * np.pi)])[0] > 0
    assert found["examined_share"] == pytest.approx(with_targets.mean(), abs=0.04)


@pytest.mark.parametrize("name", ["w{:03d}", RENAMED])
def test_agreement_needs_no_tolerance_and_a_wrong_pitch_loses_it(spec, tmp_path, name):
    for label, pitch in {"shifted": 20.4, "wide": 32}.items():
        spiral = Spiral(pitch=pitch, first=2, last=14)
        spiral.write(tmp_path / label, "exact", name)
        result = (verdict := judged(tmp_path / label, spec)).result
        x, y, _ = (result.reference_xyz.values - 2000).T
        turns = np.arctan2(y, x) / (2 * np.pi)
        position = np.rint(np.hypot(x, y) / pitch - turns) + turns
        paired = result.reference_windings.notnull().values
        agrees = np.rint(np.diff(position, prepend=0)) == result.reference_windings.values
        line = verdict.scorecard["winding_agreement"]
        assert line["value"] == pytest.approx(agrees[paired].mean(), abs=0.02)
        across = (result.reference_windings.values[paired] != 0).mean()
        assert line["chance"] == pytest.approx(1 - across * (1 - 20 / pitch), abs=0.03)
        assert verdict.sheets.figures["exact_pair_rate"] < line["value"] - 0.3


@pytest.mark.parametrize("name", ["w{:03d}", RENAMED])
@pytest.mark.parametrize("kept", [0.3, 0.85])
def test_filled_share_follows_the_holes(spec, tmp_path, name, kept):
    for number in range(SPIRAL.first, SPIRAL.last + 1):
        grid = SPIRAL.winding("exact", number)
        grid[:, int(kept * grid.shape[1]) :] = -1
        write_tifxyz(tmp_path / name.format(number), grid)
    verdict = judged(tmp_path, spec)
    assert verdict.extent.figures["filled_share"] == pytest.approx(kept, abs=0.04)
    assert verdict.extent.passed == (kept > 0.5)


@pytest.mark.parametrize("name", ["w{:03d}", RENAMED])
@pytest.mark.parametrize("kept", [(8, 9), (5, 9, 12)])
def test_a_fit_of_a_few_of_the_windings_has_no_extent(spec, tmp_path, name, kept):
    for number in kept:
        write_tifxyz(tmp_path / name.format(number), SPIRAL.winding("exact", number))
    assert judged(tmp_path, spec).extent.verdict == "fail"


def test_unnumbered_scraps_at_few_targets_do_not_fill_their_span(tmp_path):
    turns = SPIRAL.first + 0.1 + np.arange(8) * 1.1
    for number, at in enumerate(turns):
        grid = SPIRAL.xyz(*np.meshgrid(at + np.linspace(-0.05, 0.05, 9), [1000, 1200, 1400]))
        write_tifxyz(tmp_path / RENAMED.format(number), grid)
    whole = SPIRAL.xyz(*np.meshgrid(np.linspace(2, 4, 200), [1000, 1200, 1400]))
    write_tifxyz(tmp_path / "core", whole)
    targets = SPIRAL.xyz(
        np.append(turns, [2.5, 3.5]), np.append(np.arange(1050, 1370, 40), [1200] * 2)
    )
    spec = spec_of(targets, 2, collection=[*"abcdefghii"], wind_a=[0] * 9 + [1])
    verdict = ps.judge_fit(read(tmp_path), spec, control_draws=1)
    assert (verdict.residuals.verdict, verdict.extent.verdict) == ("pass", "fail")


def test_three_flattened_unnumbered_windings_fill_their_span(tmp_path):
    def flattened(turns, z):
        return SPIRAL.xyz(turns, z) * [1, 0.3, 1]

    for number in range(40, 43):
        grid = flattened(*np.meshgrid(number + np.arange(200) / 200, [1000, 1200, 1400]))
        write_tifxyz(tmp_path / RENAMED.format(number), grid)
    targets = flattened(40 + np.arange(0, 600, 3) / 200, np.tile([1050, 1350], 100))
    verdict = ps.judge_fit(read(tmp_path), spec_of(targets, 2), control_draws=1)
    assert verdict.extent.figures["filled_share"] > 0.9


def test_a_run_without_a_scorecard_does_not_hide_that_of_the_others(spec, tmp_path):
    results = {}
    for case in ("exact", "swapped"):
        SPIRAL.write(tmp_path / case, case)
        results[case] = judged(tmp_path / case, spec).result
    earlier = results["exact"].drop_vars(["pair_agrees", "pair_baseline", "sound_area_share"])
    alone, beside = (
        ps.compare(runs, baseline="exact").sel(metric=["winding_agreement", "sound_area_share"])
        for runs in (results, {"earlier": earlier, **results})
    )
    for name in ("value", "place", "difference", "low"):
        np.testing.assert_allclose(beside[name].sel(run=list(results)), alone[name])
        assert beside[name].sel(run="earlier").isnull().all()


def test_a_ragged_patch_fills_the_span_of_its_own_targets(tmp_path):
    grid = flat(xs=range(100, 300, 10), ys=range(100, 300, 10))
    grid[2:, 2:] = np.nan
    targets = grid[np.isfinite(grid[..., 0])]
    verdict = ps.judge_fit(written(tmp_path, np.nan_to_num(grid, nan=-1)), spec_of(targets))
    assert (verdict.residuals.passed, verdict.extent.figures["filled_share"]) == (True, 1)


def test_what_is_undecided_exits_1_unless_it_is_allowed(command, tmp_path):
    SPIRAL.write(tmp_path / "fit", "exact")
    ps.write_store(spec_of(SPIRAL.xyz(np.array([6.2, 7.7]), 1100), 2), few := tmp_path / "few.zarr")
    ran = score(command, few, tmp_path / "fit")
    assert (ran.code, ran.out.splitlines()[-1][:19]) == (1, "NOT SHOWN: control.")
    assert score(command, few, tmp_path / "fit", "--allow", "layers").code == 1
    assert score(command, few, tmp_path / "fit", "--allow", "control").code == 0
    assert score(command, few, tmp_path / "fit", "--allow", "nothing").code == 2
    alone = ["scroll", "control", "--spec", few, "--surface", tmp_path / "fit", *SCAN]
    assert (command(*alone).code, command(*alone, "--allow", "control").code) == (1, 0)


@pytest.mark.parametrize(("least", "code"), [("0.8", 0), ("0.99", 1)])
def test_a_spec_freezes_the_least_rates_that_pass(command, capsys, tmp_path, least, code):
    spec = split(tmp_path, "--min-within-tolerance-rate", least, "--min-exact-pair-rate", least)
    capsys.readouterr()
    SPIRAL.write(tmp_path / "fit", "exact")
    shutil.rmtree(tmp_path / "fit/w005")
    ran = score(command, spec, tmp_path / "fit", "--json", "--by", "winding", "z")
    assert 0.8 < ran.json["residuals"]["within_tolerance_rate"] < 0.99
    assert ran.code == code
    rates = {row["winding"]: row["within_tolerance_rate"] for row in ran.json["by_winding"]}
    assert rates.pop(6) < 1
    assert set(rates.values()) == {1}
    z = ps.read_spec(spec).xyz.values[:, 2]
    bands = {row["z"]: row["targets"] for row in ran.json["by_z"]}
    assert bands == {low: ((z >= low) & (z < low + 50)).sum() for low in range(1000, 1400, 50)}


def test_neither_chance_nor_absence_wins_a_rank(command, spec, tmp_path):
    SPIRAL.write(tmp_path / "confetti", "confetti")
    SPIRAL.write(tmp_path / "swapped", "swapped")
    Spiral(pitch=5, first=20, last=54).write(tmp_path / "dense", "exact")
    for fit in ("confetti", "swapped", "dense"):
        score(command, spec, tmp_path / fit, "--fitter", fit, "--archive", tmp_path / "runs")
    cells = command("table", tmp_path / "runs", "--json").json["cells"]
    ranks = {(cell["model"], cell["metric"]): cell["rank"] for cell in cells if cell["rank"]}
    assert {metric for model, metric in ranks if model == "dense"} == {
        "winding_agreement",
        "sound_area_share",
    }
    assert not [metric for model, metric in ranks if model == "confetti"]
    assert ranks["swapped", "control_drop"] == 1
    assert {"area_voxels2", "pieces", "filled_share"}.isdisjoint(metric for _, metric in ranks)
    assert max(map(len, command("table", tmp_path / "runs").out.splitlines())) <= 100
    compared = command("compare", tmp_path / "runs", "--baseline", "swapped", "--json").json
    rows = {(row["run"], row["metric"]): row for row in compared["comparisons"][0]["rows"]}
    assert rows["confetti", "winding_agreement"]["verdict"] != "better"
    assert rows["dense", "winding_agreement"]["verdict"] == "worse"


def test_separation_sees_inputs_that_are_named_as_windings(command, spec, tmp_path):
    write_tifxyz(tmp_path / "fitted/w008", SPIRAL.winding("exact", 30))
    for name in ("fitted/w008_spliced", "other"):
        write_tifxyz(tmp_path / name, SPIRAL.winding("exact", 8))
        ran = command(
            "scroll", "separation", "--spec", spec, "--inputs", tmp_path, "--level", 0, "--json"
        )
        assert ran.json["separation"]["smallest_separation_voxels"] < 0.1
        shutil.rmtree(tmp_path / name)


@pytest.mark.thorough
def test_overlap_masks_are_shown_and_win_no_rank(command, spec, tmp_path):
    for fit in "exact", "masked":
        SPIRAL.write(tmp_path / fit, "exact")
    copy = shutil.copytree(min((tmp_path / "masked").iterdir()), tmp_path / "masked/copy")
    tifffile.imwrite(copy / "overlap_mask.tif", np.ones_like(tifffile.imread(copy / "x.tif"), "u1"))
    for fit in "exact", "masked":
        flags = "--fitter", fit, "--archive", tmp_path / "runs", "--json"
        card = score(command, spec, tmp_path / fit, *flags).json["scorecard"]
    assert card["sound_area_share"]["value"] == pytest.approx(1)
    assert card["excused_area_share"]["value"] > 0.05
    cells = command("table", tmp_path / "runs", "--json").json["cells"]
    assert [c["model"] for c in cells if c["rank"] and c["metric"] == "sound_area_share"] == [
        "exact"
    ]
    assert "excused_area_share" in {c["metric"] for c in cells}
