import json

import pytest

from panorai_scroliq.cli.probe import main


def pool_of(*centres):
    candidates = [
        {
            "path": f"m{i}",
            "window_z": 10 * i,
            "wrap": "w020",
            "bbox": [[0, 0, z - 8], [9, 9, z + 8]],
        }
        for i, z in enumerate(centres)
    ]
    return {"targets": {"S": {"prize_volume_id": "v", "locked_candidates": candidates}}}


@pytest.fixture
def probe(tmp_path, capsys):
    def run(pool, *flags, scroll="S"):
        source, out = tmp_path / "pool.json", tmp_path / "out.json"
        source.write_text(json.dumps(pool))
        code = main(["--pool", str(source), "--scroll", scroll, "--out", str(out), *flags])
        assert out.exists() or code == 2
        return (json.loads(out.read_text()) if code == 0 else capsys.readouterr().err), code

    return run


def test_the_window_nearest_to_each_bands_mean_is_held_out(probe):
    report, _ = probe(
        pool_of(2000, 100.5, 301.5, 1000, 1202, 502), "--bands", "2", "--core-depth", "200"
    )
    split = report["split"]
    assert (split["held_out_windows"], split["fit_windows"]) == ([20, 40], [10, 50, 30, 0])
    assert [w["core_z_half_open"] for w in split["window_roles"][:2]] == [[0, 200], [202, 402]]
    assert split["minimum_axial_gap_between_any_locked_cores_slices"] == 0
    assert split["minimum_gap_pair_window_z"] == [20, 50]
    assert [c["role"] for c in split["candidate_roles"]].count("held_out") == 2


def test_a_tie_goes_to_the_lower_window(probe):
    assert probe(pool_of(1000.1, 2000.3), "--bands", "1")[0]["split"]["held_out_windows"] == [0]


@pytest.mark.parametrize(
    ("pool", "flags", "message"),
    [
        (pool_of(0, 300, 600, 900), [], "equal count"),
        (pool_of(), [], "0 windows"),
        (pool_of(0, 255, 600), [], "overlap by 1"),
        (pool_of(0, 300, 600), ["--core-depth", "255"], "even"),
        (pool_of(0, 300, 600), ["--core-depth", "0"], "core_depth"),
        (pool_of(0, 300, 600), ["--bands", "three"], "--bands"),
        (pool_of(0, 300, float("nan")), [], "bbox"),
        ({"targets": {"T": {}}}, [], "Choose from 'T'"),
        ([], [], "'targets'"),
    ],
)
def test_what_cannot_be_split_exits_2(probe, tmp_path, pool, flags, message):
    error, code = probe(pool, *flags)
    assert (code, message in error, "Traceback" in error) == (2, True, False)
    assert not (tmp_path / "out.json").exists()


def test_nothing_is_overwritten(probe):
    assert [probe(pool_of(0, 300, 600))[1] for _ in range(2)] == [0, 2]


@pytest.mark.parametrize("scroll", ["PHerc0800", "PHerc0813"])
def test_the_published_splits(probe, real_data, scroll):
    folder = real_data / "scroll" / "probe"
    report, _ = probe(json.loads((folder / "pool.json").read_text()), scroll=scroll)
    assert report["split"].pop("method")
    assert json.dumps(report) == (folder / f"expected_{scroll}.json").read_text().strip()
