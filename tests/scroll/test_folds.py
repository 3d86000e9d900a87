import json

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral

SPIRAL = Spiral(windings=6, rows=8, columns=60)
TERMS = {"volume_root": "scan.zarr", "level": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three folds of 24 collections, and fits that ripple more and more."""
    folder = tmp_path_factory.mktemp("folds")
    (folder / "marks.json").write_text(json.dumps(SPIRAL.collections(count=24)))
    ps.write_folds(folder / "marks.json", folder / "split", 3, tolerance_voxels=2, **TERMS)
    for n in range(4):
        SPIRAL.write_fit(folder / f"fit{n}", lambda turns, z, n=n: n * np.sin(9 * turns + z / 45))
    return folder


@pytest.fixture(scope="module")
def judged(folder):
    """Each fitter's three results, with another fit on each fold."""

    def judge(fit, fold):
        spec = ps.read_spec(folder / f"split/fold-{fold}/spec.json")
        return ps.judge_fit(ps.read_surface(folder / f"fit{fit}", **TERMS), spec).result.compute()

    good = [judge(0, 1), judge(1, 2), judge(0, 3)]
    return {"good": good, "poor": [judge(2, 1), judge(3, 2), judge(3, 3)]}


def rows(results, name):
    return np.concatenate([result[name].values for result in results])


def test_pooled_figures_are_of_all_targets_and_pairs(judged):
    compared = ps.compare({"good": judged["good"], "poor": judged["poor"][::-1]})
    for name, own in judged.items():
        hits, lucky = rows(own, "within_tolerance"), rows(own, "control_within_tolerance")
        expected = {
            "within_tolerance_rate": hits.mean(),
            "control_drop": hits.mean() - lucky.mean(),
            "predicted_only_median_error_voxels": np.median(rows(own, "error_voxels")),
            "winding_agreement": np.nanmean(rows(own, "pair_agrees")),
            "exact_pair_rate": np.nanmean(rows(own, "pair_exact")),
            "area_voxels2": np.mean([result.area_voxels2 for result in own]),
        }
        found = compared.sel(run=name, metric=list(expected))
        np.testing.assert_allclose(found.value, list(expected.values()))
        assert found.expected == len(hits)
        # The standard error of a ratio of sums over collections.
        _, codes = np.unique(rows(own, "collection"), return_inverse=True)
        error = np.sqrt((np.bincount(codes, hits - hits.mean()) ** 2).sum()) / len(hits)
        assert 1.9 * error <= found.half_width[0] <= 4.5 * error
    rate = compared.sel(metric="within_tolerance_rate")
    assert (compared.group, rate.drawn, rate.place.values.tolist()) == ("collection", 24, [1, 2])


def test_a_missing_fold_is_named_and_costs_the_rank(judged):
    good = judged["good"]
    runs = {"good": [good[0], good[2]], "poor": judged["poor"]}
    rate = ps.compare(runs).sel(metric="within_tolerance_rate")
    np.testing.assert_array_equal(rate.place, [np.nan, 1])
    assert rate.missing.values.tolist() == [good[1].sizes["target"], 0]
    assert rate.value[0] == rows(runs["good"], "within_tolerance").mean()
    assert rate.extent.values.tolist() == ["undecided", "pass"]
    assert "not ranked: good on surface, which lacks fold 2 of 3" in ps.table(runs).to_markdown()
    neither = ps.compare({name: own[:1] for name, own in judged.items()})
    assert neither.missing_folds.values.tolist() == ["folds 2, 3 of 3"] * 2
    assert neither.place.isnull().all()


@pytest.mark.thorough
def test_folds_that_are_too_large_to_load_give_the_same_figures(judged, monkeypatch):
    runs = {"good": judged["good"][::2], "poor": judged["poor"]}
    expected = ps.compare(runs)
    monkeypatch.setattr("panorai_scroliq.scroll.summary.run.ROWS_IN_MEMORY", 0)
    found = ps.compare({name: [r.chunk(target=50) for r in own] for name, own in runs.items()})
    np.testing.assert_allclose(found.value, expected.value)
    np.testing.assert_allclose(found.low, expected.low)


def test_what_does_not_belong_is_never_pooled(judged):
    good, poor = judged.values()
    named = [
        result.assign_attrs(run=f"r{i}", algorithm_id="good")
        for i, result in enumerate([*good, poor[1]])
    ]
    with pytest.raises(ps.InputError, match="'r1', 'r3' are all 'good' on fold 2"):
        ps.table(named)
    stranger = good[2].assign_attrs(fold_family="ab" * 32)
    notes = ps.table({"good": [*good[:2], stranger]}).to_markdown()
    assert "lacks fold 3 of 3" in notes
    assert "lacks folds 1, 2 of 3" in notes
    edited = poor[0].assign_attrs(spec_sha256="ab" * 32).drop_vars("scored_as")
    with pytest.raises(ps.InputError, match="fold 1 of one family, but their specs differ"):
        ps.compare({"good": good, "poor": [edited, *poor[1:]]})


@pytest.mark.thorough
def test_a_fold_without_pairs_adds_its_targets_alone(folder, tmp_path):
    xyz = SPIRAL.xyz(np.array([0.5, 1.5, 2.5, 3.2]), 300)
    lines = [f"p{i},{x},{y},{z},c{i // 3},{i}" for i, (x, y, z) in enumerate(xyz)]
    (tmp_path / "marks.csv").write_text("\n".join(["id,x,y,z,collection,wind_a", *lines]))
    folds = ps.write_folds(tmp_path / "marks.csv", tmp_path / "out", 2, tolerance_voxels=2, **TERMS)
    surface = ps.read_surface(folder / "fit0", **TERMS)
    own = [ps.judge_fit(surface, ps.read_spec(fold / "spec.json")).result for fold in folds]
    found = ps.compare({"a": own, "b": own[::-1]}).sel(run="b")
    assert found.shared.sel(
        metric=["within_tolerance_rate", "exact_pair_rate"]
    ).values.tolist() == [4, 2]
    assert (found.complete, found.sheets) == (True, "pass")


def test_seeds_and_parts_are_of_pooled_runs(judged):
    seeds = [
        result.assign_attrs(tags={"seed": seed})
        for seed, own in enumerate(judged.values())
        for result in own
    ]
    rate = {"metrics": ["within_tolerance_rate"]}
    rates = [rows(own, "within_tolerance").mean() for own in judged.values()]
    cell = ps.table({"net": seeds}, over="seed", **rate).to_dict()["cells"][0]
    assert [cell["value"], cell["std"]] == pytest.approx([np.mean(rates), np.std(rates, ddof=1)])
    short = ps.table({"net": seeds[:-1]}, over="seed", **rate).to_markdown()
    assert "lacks fold 3 of 3 (see 'net seed=1')" in short
    by_fold = ps.compare(judged, by="fold", **rate).sel(run="poor").isel(metric=0)
    np.testing.assert_allclose(by_fold.value, [r.within_tolerance.mean() for r in judged["poor"]])


def test_verdicts_are_of_all_rows_or_of_the_worst_fit(judged):
    def again(result, **variables):
        result = result.assign(variables)
        return result.drop_attrs(deep=False).assign_attrs(
            {name: value for name, value in result.attrs.items() if name != "verdicts"}
        )

    good = judged["good"]
    # Alone, a fold of a few collections cannot pass the control.
    few = [
        again(r.isel(target=r.collection.isin(np.unique(r.collection)[:4]).values)) for r in good
    ]
    runs = {"few": few, "gappy": [again(few[0], filled_share=0.4), *few[1:]]}
    compared = ps.compare(runs)
    assert compared.control.values.tolist() == ["pass", "pass"]
    assert compared.extent.values.tolist() == ["pass", "fail"]
    assert compared.place.sel(run="gappy").isnull().all()


@pytest.mark.thorough
def test_commands_pool_an_archive(command, folder, tmp_path):
    archive, page = tmp_path / "runs.zarr", tmp_path / "page.html"
    for fitter, fit, folds in [("short", 1, (1, 3)), ("whole", 2, (1, 2, 3))]:
        for fold in folds:
            split = folder / f"split/fold-{fold}"
            command(
                *(
                    "scroll",
                    "score",
                    "--spec",
                    split / "spec.json",
                    "--surface",
                    folder / f"fit{fit}",
                ),
                *("--volume-root", "scan.zarr", "--level", 0, "--inputs", split / "fit_inputs"),
                *("--inputs-level", 0, "--fitter", fitter, "--archive", archive),
            )
    for flags in (["table"], ["compare"], ["table", "--by", "winding"], ["compare", "--by", "z"]):
        ran = command(flags[0], archive, *flags[1:])
        assert ran.code == 1
        assert "lacks fold 2 of 3" in " ".join(ran.out.split())
    assert command("table", archive, "whole").code == 0
    fits = [folder / "fit1", folder / "fit2"]
    assert command("report", archive, "--out", page, "--surface", *fits).code == 1
    for words in ("it lacks fold 2 of 3", "whole, fold 3", "In every fold: The targets lie apart"):
        assert words in page.read_text()
