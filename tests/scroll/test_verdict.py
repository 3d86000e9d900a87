"""A verdict depends on a fit's geometry, and never on the form of its files."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.cli.main import main
from panorai_scroliq.registry import KNOWN
from panorai_scroliq.runs.compare.comparison import Comparison

from .gauntlet import FITS, FORMS, GOOD, Scroll, write_obj, write_tifxyz
from .surface_cases import ROOT, flat, grid_triangles, read, spec_of

SCAN = ["--volume-root", ROOT, "--level", "0"]
CAUGHT_BY = {
    "slips_in": "layers",
    "slips_in_above": "layers",
    "skips": "residuals",
    "swaps": "sheets",
    "ghosts": "layers",
}
SMALL = Scroll(windings=5, columns=120)
SEEDS = 20


def split(folder, scroll, annotations=None):
    (folder / "annotations.json").write_text(json.dumps(annotations or scroll.annotations()))
    flags = ["--share", "0.5", "--tolerance", "2", "--out", str(folder / "split")]
    assert (
        main(["scroll", "targets", "--inputs", str(folder / "annotations.json"), *SCAN, *flags])
        == 0
    )
    return ps.read_spec(folder / "split" / "spec.json")


def judged(folder, spec, **options):
    return ps.judge_fit(read(folder), spec, control_draws=1, **options)


def assert_right(fit, verdicts):
    if fit in GOOD:
        assert [verdicts[name] for name in ("residuals", "control", "sheets", "layers")] == [
            "pass"
        ] * 4
    else:
        assert verdicts[CAUGHT_BY[fit]] == "fail"


@pytest.fixture(scope="module")
def gauntlet(tmp_path_factory):
    split(folder := tmp_path_factory.mktemp("gauntlet"), Scroll())
    return folder / "split"


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return split(tmp_path_factory.mktemp("small"), SMALL)


@pytest.mark.thorough
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fit", FITS)
def test_the_gauntlet(command, gauntlet, tmp_path, fit, form):
    Scroll().write(tmp_path, fit, form)
    flags = ["--spec", gauntlet / "spec.json", "--surface", tmp_path, *SCAN, "--json"]
    ran = command("scroll", "score", *flags)
    assert ran.code == (fit not in GOOD)
    assert_right(fit, {name: part.get("verdict") for name, part in ran.json.items()})


def random_scroll(rng):
    windings = int(rng.integers(7, 10))
    return Scroll(
        windings=windings,
        pitch=rng.uniform(13, 40),
        core=rng.uniform(80, 250),
        columns=int(rng.integers(150, 260)),
        clockwise=bool(rng.integers(2)),
        squash=rng.uniform(0.5, 1.2),
        crumple=rng.uniform(0, 16),
        fault_at=int(rng.integers(2, windings - 3)) + rng.uniform(0.1, 0.9),
        seed=int(rng.integers(1000)),
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.thorough
def test_random_scrolls(tmp_path, seed):
    scroll = random_scroll(rng := np.random.default_rng(seed))
    spec = split(tmp_path, scroll)
    for fit, form in zip(FITS, rng.permutation(FORMS), strict=False):
        scroll.write(tmp_path / fit, fit, form)
        assert_right(fit, {one.name: one.verdict for one in judged(tmp_path / fit, spec)})


def parts_of(scroll, pieces=1):
    return np.split(scroll.strips("exact")[0], scroll.windings * pieces, axis=1)


@pytest.mark.parametrize("clockwise", [False, True])
def test_pieces_join_in_any_layout(tmp_path, rng, clockwise):
    scroll = replace(SMALL, clockwise=clockwise)
    spec = split(tmp_path, scroll)
    for number, part in zip(rng.permutation(15), parts_of(scroll, 3), strict=True):
        part = np.pad(part, [(number % 2, 1), (2, number % 3), (0, 0)], constant_values=-1)
        write_tifxyz(
            tmp_path / "fit" / f"p{number}", part[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
        )
    verdict = judged(tmp_path / "fit", spec, require=["sheets", "layers"])
    assert verdict.passed
    assert verdict.layers.figures["overlap_share"] == 0


def test_a_scroll_along_another_axis(tmp_path, spec):
    write_tifxyz(tmp_path / "fit", SMALL.strips("exact")[0][..., [2, 0, 1]])
    labels = {name: spec[name] for name in ("collection", "order", "wind_a")}
    assert judged(
        tmp_path / "fit", spec_of(spec.xyz.values[:, [2, 0, 1]], 2, **labels), require="sheets"
    )


def test_a_soup_of_triangles_that_face_either_way(tmp_path, spec, rng):
    triangles = grid_triangles(SMALL.strips("exact")[0][::5])
    triangles = np.where(rng.random((len(triangles), 1, 1)) < 0.5, triangles, triangles[:, ::-1])
    with (tmp_path / "soup.obj").open("w") as file:
        np.savetxt(file, triangles.reshape(-1, 3), "v %.4f %.4f %.4f")
        np.savetxt(file, 1 + np.arange(triangles.size // 3).reshape(-1, 3), "f %d %d %d")
    assert judged(tmp_path, replace_tolerance(spec, 4)).sheets.verdict == "pass"


def replace_tolerance(spec, tolerance):
    return spec_of(spec.xyz, tolerance, **{n: spec[n] for n in ("collection", "order", "wind_a")})


@pytest.mark.parametrize("name", ["whole", "w003"])
def test_holes_change_nothing_and_a_tear_decides_nothing(tmp_path, name):
    grid = SMALL.strips("exact")[0]
    grid[:8, 130:260] = grid[20:, 300:420] = -1
    turns = np.array([0.3, 1.3, 2.3, 3.3, 4.3])
    spec = spec_of(SMALL.xyz(turns, 350), 2, collection=["c"] * 5, wind_a=np.arange(5))
    write_tifxyz(tmp_path / "holes" / name, grid)
    assert judged(tmp_path / "holes", spec).sheets.verdict == "pass"
    grid[:, 330:335] = -1
    write_tifxyz(tmp_path / "torn" / name, grid)
    verdict = judged(tmp_path / "torn", spec)
    assert (verdict.sheets.verdict, verdict.sheets.figures["undecided"]) == ("undecided", 1)
    assert (verdict.failed, verdict.sheets.figures["exact_pair_rate"]) == ((), 0.75)
    assert judged(tmp_path / "torn", spec, require="sheets").failed == ("sheets",)


def test_a_tube_has_no_windings_to_count(tmp_path):
    ring = replace(SMALL, pitch=0)
    write_obj(
        tmp_path / "tube.obj",
        ring.xyz(np.arange(121)[None] % 120 / 120, np.arange(100, 200, 20)[:, None]),
    )
    verdict = judged(
        tmp_path, spec_of(ring.xyz(np.array([0.98, 0.02]), 150), 2, collection=["c"] * 2)
    )
    assert (verdict.sheets.verdict, verdict.layers.verdict) == ("undecided", "undecided")


@pytest.mark.parametrize("numbers", [lambda w: (w, w + 20), lambda w: (2 * w, 2 * w + 1)])
def test_every_winding_twice_fails_the_layers(tmp_path, spec, numbers):
    for winding, part in enumerate(parts_of(SMALL)):
        for number in numbers(winding):
            write_tifxyz(tmp_path / f"w{number:03d}", part)
    layers = judged(tmp_path, spec).layers
    assert layers.verdict == "fail"
    assert layers.figures["doubled_targets"] > 0.99 * spec.sizes["target"]  # a bridge is single


def test_separate_patches_may_overlap(tmp_path):
    write_tifxyz(tmp_path / "a", flat(50, (0, 10, 20), (0, 10)))
    write_tifxyz(tmp_path / "b", flat(51, (5, 15), (0, 10)))
    verdict = judged(tmp_path, spec_of([[10, 5, 50], [1, 5, 50]], 2, collection=["c"] * 2))
    assert (verdict.failed, verdict.layers.figures["overlap_share"]) == ((), 0.5)


@pytest.mark.parametrize(
    ("heights", "extra"),
    [((), -1), ((70,), 0), ((70, 71.5), 0), ((70, 73), 1), ((51.5, 70, 88.5), 0), ((53, 70), 1)],
)
def test_crossings_near_an_end_or_each_other(tmp_path, heights, extra):
    for z in 50, *heights, 90:
        write_tifxyz(tmp_path / f"z{z}", flat(z))
    spec = spec_of([[110, 110, 50], [110, 110, 90]], 2, collection=["c"] * 2, wind_a=[2, 0])
    verdict = judged(tmp_path, spec)  # through the diagonal of every quad
    assert verdict.result.extra_layers.values[1] == extra
    assert verdict.layers.verdict == ("fail" if extra else "pass")


def test_a_chord_through_an_exact_fit_fails_nothing(tmp_path):
    SMALL.write(tmp_path, "exact", "numbered")
    spec = spec_of(SMALL.xyz(np.array([2.1, 3.35]), 300), 2, collection=["c"] * 2, wind_a=[0, 1])
    verdict = judged(tmp_path, spec)
    assert (verdict.sheets.verdict, verdict.layers.verdict) == ("pass", "undecided")


def write_stated(folder, form, first):
    strip, count = SMALL.strips("exact")[0], SMALL.windings
    turns = first + np.arange(strip.shape[1]) / SMALL.columns + np.zeros(strip.shape[:2])
    if form == "named":
        for winding, part in enumerate(parts_of(SMALL)):
            write_tifxyz(folder / f"w{first + winding:03d}", part[:, ::-1])
    elif form == "one name":
        write_tifxyz(folder / f"w{first:03d}", strip[:, ::-1])
    elif form == "combined":
        ranges = [[w * SMALL.columns, (w + 1) * SMALL.columns] for w in range(count)]
        numbers = list(range(first, first + count))
        write_tifxyz(
            folder / "fit", strip, winding_column_ranges=ranges, component_winding_ids=numbers
        )
    else:
        write_tifxyz(folder / "fit", strip[:, :: -1 if form == "counted inward" else 1])
        values = np.floor(turns + 1e-9) if form == "whole numbers" else turns
        tifffile.imwrite(folder / "fit" / "winding.tif", values.astype("f4"))


@pytest.mark.parametrize(
    "form", ["named", "one name", "combined", "tif", "whole numbers", "counted inward"]
)
@pytest.mark.parametrize("offset", [0, 7])
def test_absolute_windings(tmp_path, form, offset):
    annotations = SMALL.annotations()
    for collection in list(annotations["collections"].values())[1:40:2]:
        collection["metadata"] = {"winding_is_absolute": True}
        turns = int(collection["name"][1:]) / 40 + np.arange(4)
        collection["points"] = {
            str(i): {"p": xyz, "wind_a": 10 + i}
            for i, xyz in enumerate(SMALL.xyz(turns, 300).tolist())
        }
    write_stated(tmp_path / "fit", form, 10 + offset)
    surface = read(tmp_path / "fit", shared_windings=True)
    spec = split(tmp_path, SMALL, annotations)
    verdict = ps.judge_fit(surface, spec, control_draws=1, require="sheets")
    assert verdict.failed == (("windings",) if offset else ())
    assert (verdict.windings.passed, verdict.windings.figures["offset"]) == (not offset, offset)


def test_absolute_windings_of_an_unnumbered_fit_are_undecided(tmp_path):
    labels = {"collection": ["c"], "wind_a": [3], "absolute_collections": ["c", "other"]}
    write_tifxyz(tmp_path / "patch", flat())
    assert judged(tmp_path, spec_of([110, 110, 50], **labels)).windings.verdict == "undecided"


def test_a_held_out_patch_does_not_pair_across_its_hole(command, tmp_path):
    patch = SMALL.xyz(1.1 + np.arange(90)[None] / 100, np.arange(200, 300, 20)[:, None])
    patch[1:4, 5:80] = patch[2, :3] = -1
    write_tifxyz(tmp_path / "patch", patch)
    flags = ["--share", 1, "--fit-id", "tracks", "--tolerance", 2, "--out", tmp_path / "split"]
    assert command("scroll", "targets", "--inputs", tmp_path / "patch", *SCAN, *flags).code == 0
    SMALL.write(tmp_path / "fit", "exact", "numbered")
    spec = ps.read_spec(tmp_path / "split" / "spec.json")
    assert judged(tmp_path / "fit", spec, require="sheets", allow="control").passed
    pairs = ps.sheet_pairs(read(tmp_path / "fit"), spec)
    places = [
        [name.split("/")[1:] for name in pairs[end].values] for end in ("first_id", "second_id")
    ]
    assert (abs(np.diff(np.array(places, int), axis=0)).sum(axis=2) == 1).all()


def test_separation_knows_what_it_should_have_seen(tmp_path):
    write_tifxyz(tmp_path / "fit", flat())
    write_tifxyz(tmp_path / "inputs" / "p", flat(90))
    (tmp_path / "marks.csv").write_text("id,x,y,z,collection\na,0,0,0,line\n")
    spec = spec_of([110, 110, 50], fit_ids=["verified/p", "marks/line", "tracks"])
    inputs = {
        "patches": read(tmp_path / "inputs"),
        "points": ps.read_points(tmp_path / "marks.csv", level=0),
    }

    def separation(inputs):
        found = judged(tmp_path / "fit", spec, inputs=inputs).separation
        return found.verdict, found.figures.get("unnamed_fit_ids")

    assert separation(None) == ("absent", None)
    assert separation(np.zeros((1, 3))) == ("undecided", 3)
    assert separation(list(inputs.values())) == ("undecided", 1)
    assert separation(inputs | {"tracks": np.ones((1, 3))}) == ("pass", 0)
    assert separation([[110, 110, 51]]) == ("fail", 3)


@pytest.mark.parametrize(
    ("drops", "verdict"),
    [([1] * 5, "pass"), ([1] * 4, "undecided"), ([1, 1, 0, 0, 0], "undecided"), ([0] * 5, "fail")],
)
def test_the_control_draws_whole_collections(tmp_path, drops, verdict):
    write_tifxyz(tmp_path / "fit", flat())
    z = np.repeat(np.where(drops, 50, 500), 100)
    names = np.arange(len(drops)).repeat(100).astype(str)
    spec = spec_of(np.stack(np.broadcast_arrays(110, 110, z), axis=1), 1, collection=names)
    control = judged(tmp_path / "fit", spec).control
    assert (control.verdict, control.figures["collections"]) == (verdict, len(drops))


def test_a_verdict_is_frozen_and_the_same_on_workers(tmp_path, spec, cluster):
    SMALL.write(tmp_path, "ghosts", "renamed")
    verdict = judged(tmp_path, spec)
    with Client(cluster):
        assert judged(tmp_path, spec).to_dict() == verdict.to_dict()
    assert pickle.loads(pickle.dumps(verdict)) == verdict
    with pytest.raises(AttributeError):
        verdict.layers = verdict.sheets
    assert repr(verdict).endswith("Not shown: separation (absent), windings (absent).")


def test_the_order_of_targets_changes_nothing(tmp_path, spec, rng):
    replace(SMALL, fault_at=1.4).write(tmp_path, "swaps", "whole")
    shuffled = replace_tolerance(spec.isel(target=rng.permutation(spec.sizes["target"])), 2)
    first, second = (judged(tmp_path, one) for one in (spec, shuffled))
    assert first.sheets.figures["one_wrap_off"] > 0
    assert (first.sheets, first.layers) == (second.sheets, second.layers)


def test_runs_keep_their_verdicts_and_chance_is_never_better(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    split(tmp_path, SMALL)
    SMALL.write(tmp_path / "exact", "exact", "whole")
    replace(SMALL, fault_at=1.4).write(tmp_path / "skips", "skips", "obj")
    replace(SMALL, pitch=3.5, windings=24).write(tmp_path / "dense", "exact", "numbered")
    for name, least in ("skips", 0.2), ("dense", 0.1), ("exact", 0.1):
        flags = [
            "--surface",
            name,
            *SCAN,
            "--archive",
            "runs.zarr",
            "--run",
            name,
            "--min-drop",
            least,
        ]
        ran = command("scroll", "score", "--spec", "split/spec.json", *flags)
    assert (
        ran.out.splitlines()[-1]
        == "Nothing failed. Not shown: separation (absent), windings (absent)."
    )
    shutil.rmtree("dense")
    runs = {run["run"]: run for run in command("runs", "runs.zarr", "--json").json["runs"]}
    assert [run["control"] for run in runs.values()] == ["pass", "fail", "pass"]
    assert runs["dense"]["within_tolerance_rate"] > runs["skips"]["within_tolerance_rate"]
    archive = ps.Archive("runs.zarr")
    assert json.loads(archive.open("skips").attrs["verdicts"])["control"]["min_drop"] == 0.2

    lines = command("compare", "runs.zarr", "--metrics", "within_tolerance_rate").out.splitlines()
    rates = {line.split()[0]: line.strip() for line in lines if " within_tolerance_rate" in line}
    assert rates["dense"].endswith("may be chance")
    assert rates["exact"].endswith("better")
    assert ["control", "pass", "FAIL", "pass"] in [line.split() for line in lines]
    compared = ps.compare(archive.stack()).sel(metric="within_tolerance_rate")
    np.testing.assert_equal(compared.place.values, [2, np.nan, 1])
    assert "FAIL" in command("runs", "runs.zarr").out
    command("report", "runs.zarr")
    assert "cannot tell the fit from chance" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.thorough
def test_spirals_that_saw_no_data_do_not_pass_on_real_annotations(real_data, tmp_path):
    folder = real_data / "scroll" / "pherc1218"
    points = ps.read_points(folder / "same_windings.json", level=0)
    held = points.isel(target=points.collection.isin(np.unique(points.collection)[::8]).values)
    spec = spec_of(held.xyz, 4, collection=held.collection, order=held.order)
    low, high = held.xyz.values.min(axis=0), held.xyz.values.max(axis=0)
    centre, reach, verdicts = (low + high) / 2, np.hypot(*(high - low)[:2]) / 2 + 200, {}
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        pitch, shift = rng.uniform(9, 30), rng.normal(0, 50, 2)
        turns = np.arange(0, reach / pitch, 1 / 90)[None]
        xy = (
            centre[:2]
            + shift
            + pitch
            * turns[..., None]
            * np.stack(
                [np.cos(angle := 2 * np.pi * (turns + rng.random())), np.sin(angle)], axis=-1
            )
        )
        z = np.linspace(max(low[2] - 9, 1), high[2] + 9, 3)[:, None]
        write_tifxyz(
            tmp_path / str(seed), np.stack(np.broadcast_arrays(*np.moveaxis(xy, -1, 0), z), axis=-1)
        )
        verdicts[str(seed)] = ps.judge_fit(read(tmp_path / str(seed)), spec)
    assert sum(verdict.control.verdict == "pass" for verdict in verdicts.values()) <= 0.05 * SEEDS
    compared = ps.compare({name: one.result for name, one in verdicts.items()}, resamples=100)
    said = {
        Comparison.of(compared, KNOWN).verdict(run, "within_tolerance_rate") for run in verdicts
    }
    assert "may be chance" in said
    assert not said & {"better", "worse"}


@pytest.mark.parametrize("form", ["numbered", "whole", "obj"])
def test_one_miss_spoils_only_its_own_pairs(tmp_path, spec, form):
    xyz = spec.xyz.values.copy()

    xyz[np.flatnonzero(spec.order.values == 1)[0], 2] = 5000
    SMALL.write(tmp_path, "exact", form)
    labels = {name: spec[name] for name in ("collection", "order", "wind_a")}
    figures = judged(tmp_path, spec_of(xyz, 2, **labels)).sheets.figures
    assert (figures["unscorable"], figures["exact"]) == (2, figures["pairs"] - 2)


def write_odd(folder, strip, form):
    turns = np.arange(strip.shape[1]) / SMALL.columns + np.zeros(strip.shape[:2], "f4")
    strip = strip + turns[..., None] * [0, 0, 0.01]  # an OBJ whose two ends coincide is a tube
    starts = range(0, strip.shape[1], SMALL.columns)
    for number, start in enumerate(starts if form in ("objs", "padded", "transposed") else ()):
        part = strip[:, start : start + SMALL.columns + (form != "padded")]
        if form == "objs":
            write_obj(folder / f"{number}.obj", part[:: (-1) ** number])
        else:
            part = np.pad(part, [(0, 0), (30, 150), (0, 0)], constant_values=-1)
            write_tifxyz(
                folder / f"w{number:03d}", part if form == "padded" else part.swapaxes(0, 1)
            )
    stated = {
        "sheet numbers": [(strip, turns - (turns >= 2.4) * (len(starts) > SMALL.windings))],
        "marked holes": [(strip, np.where(abs(turns - 2.2) < 0.2, -1, turns))],
        "counted down": [
            (strip[:, :300], 9 - turns[:, :300]),
            (strip[:, 300:], 9 - turns[:, 300:]),
        ],
    }
    for number, (part, values) in enumerate(stated.get(form, ())):
        write_tifxyz(folder / f"m{number}", part)
        tifffile.imwrite(folder / f"m{number}" / "winding.tif", values)


@pytest.mark.parametrize(
    "form", ["objs", "padded", "sheet numbers", "marked holes", "counted down"]
)
@pytest.mark.parametrize("fit", ["exact", "slips_in"])
def test_odd_forms(tmp_path, spec, fit, form):
    write_odd(tmp_path, replace(SMALL, fault_at=2.4).strips(fit)[0], form)
    verdict = judged(tmp_path, spec, require=["sheets", "layers"] * (fit == "exact"))
    assert verdict.passed if fit == "exact" else verdict.layers.figures["doubled_targets"] > 100


def test_what_cannot_be_counted_is_undecided(tmp_path, spec):
    write_odd(tmp_path / "transposed", SMALL.strips("exact")[0], "transposed")
    assert judged(tmp_path / "transposed", spec).sheets.verdict == "undecided"
    strip = replace(SMALL, fault_at=2.4).strips("slips_in")[0]
    strip[:, round(2.4 * SMALL.columns)] = -1
    write_tifxyz(tmp_path / "torn", strip)
    assert judged(tmp_path / "torn", spec).layers.verdict == "undecided"


def test_a_kept_tree_holds_other_tables_and_an_empty_one_covers_nothing(command, tmp_path):
    (tmp_path / "data" / "sub").mkdir(parents=True)
    (tmp_path / "data" / "marks.json").write_text(json.dumps(SMALL.annotations()))
    (tmp_path / "data" / "losses.csv").write_text("step,size\n1,2\n")
    (tmp_path / "tracks.csv").write_text("id,x,y,z\n")
    given, out = [tmp_path / "data" / "sub" / "..", tmp_path / "tracks.csv"], tmp_path / "out"
    flags = ["--share", 0.5, "--fit-id", "tracks", "--tolerance", 2, "--out", out, "--keep-tree"]
    assert command("scroll", "targets", "--inputs", *given, *SCAN, *flags).code == 0
    kept = {file.relative_to(out / "fit_inputs").as_posix() for file in out.glob("*/**/*.*")}
    assert kept == {"data/marks.json", "data/losses.csv", "tracks.csv"}
    flags = ["--spec", out / "spec.json", "--inputs", out / "fit_inputs", "--level", 0]
    ran = command("scroll", "separation", *flags, "--min-distance", 0, "--json")
    assert ran.json["separation"]["verdict"] == "undecided"
    assert "'tracks'" in ran.json["separation"]["reason"]


def test_leaving_out_a_slip_gains_no_verdict_and_no_rank(tmp_path):
    scroll = replace(SMALL, fault_at=3)
    spec = split(tmp_path, scroll)
    (strip,) = scroll.strips("slips_in")
    write_tifxyz(tmp_path / "whole", strip)
    write_tifxyz(tmp_path / "cut", strip[:, : 3 * scroll.columns])
    whole, cut = (judged(tmp_path / name, spec) for name in ("whole", "cut"))
    assert (whole.layers.verdict, cut.layers.verdict) == ("fail", "undecided")
    assert not [one.name for one in cut if one.passed and not whole[one.name].passed]

    compared = ps.compare({"whole": whole.result, "cut": cut.result})
    assert compared.group == "collection"
    assert compared.drawn.sel(metric="within_tolerance_rate") == len(set(spec.collection.values))
    rates = compared.place.sel(metric=compared.metric.str.endswith("_rate"))
    assert not (rates.sel(run="cut") < rates.sel(run="whole")).any()


def test_an_absolute_collection_in_another_spelling_is_refused():
    with pytest.raises(ps.InputError, match="'Inner ', which differs"):
        spec_of([1, 2, 3], collection=["inner"], absolute_collections=["Inner "])
    spec = spec_of([1, 2, 3], collection=["inner"], absolute_collections=["inner", "outer"])
    assert list(spec.absolute_collections) == ["inner"]
