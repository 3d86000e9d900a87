"""Own metrics against plain NumPy, and on their way through protocols, archives and tables."""

import pickle
import runpy
import sys
from functools import partial

import numpy as np
import pytest
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.sphere.ranges.declaration import EVALUATOR as RANGE

from .test_as_scored import CASES, LAYOUTS, mean, ranges, sides

FILE = """
import panorai_scroliq as ps

SHARE = 0.9

def limit(reference):
    return SHARE * reference

@ps.pixel_metric(better="lower")
def too_near(prediction, reference):
    return prediction < limit(reference)
"""


@ps.pixel_metric(better="lower")
def gap(prediction, reference):
    prediction -= reference  # which no other metric may see
    return abs(prediction)


@ps.pixel_metric(better="higher", worst=0)
def nearer(prediction, reference):
    return prediction < reference


@ps.sample_metric(better="lower")
def largest(prediction, reference, comparable):
    prediction -= reference
    found = abs(prediction)[comparable].max()
    comparable[:] = False
    return found


OWN = [gap, nearer, largest]
AGAIN = ps.sample_metric("lower", name="more")(largest)
ONE = ps.erp([[1.0, 2.0, 4.0]]), ps.erp([[2.0, 2.0, 2.0]])


def of_channels(values):
    return values.mean(-1) if values.ndim > 3 else values


@pytest.mark.parametrize(
    "chunks", [None, *(pytest.param(c, marks=pytest.mark.thorough) for c in LAYOUTS[1:])]
)
@pytest.mark.parametrize("kind", CASES)
def test_own_metrics_are_plain_numpy_on_the_planes(kind, chunks):
    make, how, options, metric, _ = CASES[kind]
    score, plain = getattr(ps, f"{kind}_metrics"), sides(make, **how)
    result = score(*sides(make, chunks, **how), metrics=[*OWN, AGAIN, metric], **options).compute()
    planes = ps.as_scored(*plain, **options)
    np.testing.assert_allclose(result.gap, mean(planes, lambda p, r: of_channels(abs(p - r))))
    shares = mean(planes, lambda p, r: of_channels(p < r))
    np.testing.assert_allclose(result.nearer, np.nan_to_num(shares))
    errors = abs(planes.prediction - planes.reference).where(planes.comparable)
    for name in "largest", "more":
        np.testing.assert_allclose(result[name], errors.max(errors.dims[1:]))
    np.testing.assert_allclose(result[metric], score(*plain, **options)[metric])
    assert ps.summarize(result, "pooled").largest == pytest.approx(np.nanmean(result.largest))


def test_regions():
    both = sides(lambda rng, shape: rng.random(shape) > 0.5)
    differs = ps.pixel_metric("lower")(np.not_equal)
    found = ps.region_metrics(*both, metrics=[differs]).not_equal
    np.testing.assert_allclose(found, mean(ps.as_scored(*both), np.not_equal))


@pytest.mark.parametrize("chunks", [None, pytest.param(LAYOUTS[2], marks=pytest.mark.thorough)])
@pytest.mark.parametrize("by", ["lat_bin", "range_bin"])
def test_a_pixel_metric_pools_and_splits_as_a_built_in_one(by, chunks):
    options = {f"{by}s": [3, 8], "clip_reference": (1, 5), "align": "scale"}
    options["metrics"] = ["mae", *OWN, *["seam_error"] * (by == "lat_bin")]
    result = ps.range_metrics(*sides(ranges, chunks), **options).compute()
    for how in "mean", "pooled":
        for parts in None, by:
            summary = ps.summarize(result, how, parts)
            np.testing.assert_allclose(summary.gap, summary.mae)
            assert summary.largest.isnull().all() == bool(parts)


@pytest.mark.thorough
def test_under_every_preset():
    both = sides(ranges)
    for name in (name for name, paper in RANGE.presets().items() if paper.in_all):
        result = ps.evaluate(ps.paper_protocol(name, metrics=["mae", gap]), *both)
        np.testing.assert_allclose(result.gap, result.mae, err_msg=name)


def test_a_panorama_of_several_strips(rng):
    p, r = rng.uniform(1, 9, (2, 1, 260, 520))
    valid = np.arange(260)[:, None] > np.full(520, 130)
    both = [ps.erp(np.where(valid, x, np.nan), valid=valid[None], samples=["a"]) for x in (p, r)]
    result = ps.range_metrics(*both, metrics=["mae", gap], lat_bins=3)
    np.testing.assert_allclose(result.gap_sum, result.absolute_error)


def failing(prediction, reference):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("declare", "function", "words"),
    [
        (ps.pixel_metric, failing, "mine raised KeyError: 'oops'"),
        (ps.pixel_metric, lambda p, r: p.sum(), r"mine returned the shape \(\)"),
        (ps.pixel_metric, lambda p, r: None, "mine returned None"),
        (ps.pixel_metric, lambda p, r: p / p.sum(), "mine gives a pixel a value that depends"),
        (ps.pixel_metric, lambda p, r: np.gradient(p), "depends on other pixels"),
        (ps.pixel_metric, lambda p, r: np.where(p > 3, np.nan, p), "mine is NaN in row 0"),
        (ps.sample_metric, lambda p, r, c: p, "mine returned the shape"),
        (ps.sample_metric, lambda p, r, c: "1", "mine returned '1'"),
        (ps.sample_metric, lambda p, r, c: np.nan, "mine is NaN"),
    ],
)
def test_a_wrong_function_is_named(declare, function, words):
    with pytest.raises(ps.InputError, match=words):
        ps.range_metrics(*sides(ranges), metrics=[declare("lower", name="mine")(function)])


@pytest.mark.parametrize(
    "name", ["mae", "fscore", "log_area", "status", "missing", "lat_bin", "gap_sum", "pooled_gap"]
)
def test_a_taken_name_is_refused(name):
    with pytest.raises(ps.InputError, match=f"cannot be named '{name}'"):
        ps.range_metrics(*ONE, metrics=[gap, ps.pixel_metric("lower", name=name)(failing)])


def test_a_function_must_be_declared():
    with pytest.raises(ps.ScroliqError, match=r"'failing'.*ps\.pixel_metric"):
        ps.range_metrics(*ONE, metrics=[failing])
    with pytest.raises(ps.ScroliqError, match="needs its direction"):
        ps.pixel_metric(failing)


def test_a_faulty_sample_never_reaches_the_function():
    metrics = [
        declare("lower", name=declare.__name__)(failing)
        for declare in (ps.pixel_metric, ps.sample_metric)
    ]
    result = ps.range_metrics(ps.erp([[np.nan, 1, 1]]), ONE[1], metrics=metrics, on_error="record")
    assert result.status == "failed"
    assert result.pixel_metric.isnull() & result.sample_metric.isnull()


def frozen(*metrics):
    return ps.freeze_protocol("range", protocol_id="ours", metrics=["mae", *metrics])


def from_file(folder, text=FILE):
    path = folder / f"metrics{len([*folder.glob('*.py')])}.py"
    path.write_text(text)
    return runpy.run_path(str(path))["too_near"]


def test_an_edited_function_is_another_protocol(tmp_path):
    edits = ("0.9", "0.8"), ("SHARE *", "SHARE +"), ("<", "<="), ("lower", "higher")
    texts = [FILE, *(FILE.replace(*edit) for edit in edits)]
    assert len({frozen(from_file(tmp_path, text)) for text in texts}) == len(texts)
    assert frozen(from_file(tmp_path)) == frozen(from_file(tmp_path, f"OTHER = 1\n{FILE}"))

    def without_source(limit):
        return eval(f"lambda p, r: p < {limit}")

    class Below:
        def __init__(self, limit):
            self.limit = limit

        def __call__(self, p, r):
            return p < self.limit

    for make in (
        lambda limit: lambda p, r: p < limit,
        lambda limit: lambda p, r, at=np.array([limit]): p < at,  # noqa: B008
        lambda limit: partial(np.isclose, atol=limit),
        without_source,
        Below,
    ):
        a, b, c = (frozen(ps.pixel_metric("lower", name="m")(make(x))) for x in (1, 1, 2))
        assert a == b != c


def test_a_protocols_file_needs_the_very_function_again(tmp_path):
    too_near = from_file(tmp_path)
    protocol = frozen(too_near)
    loaded = ps.EvaluationProtocol.from_json(protocol.to_json())
    for result in (
        ps.evaluate(protocol, *ONE),
        ps.evaluate(pickle.loads(pickle.dumps(protocol)), *ONE),
        ps.evaluate(loaded, *ONE, metrics=["mae", too_near]),
    ):
        assert result.too_near == pytest.approx(1 / 3)
    assert ps.as_scored(*ONE, loaded).comparable.all()
    with pytest.raises(ps.InputError, match="only a hash of the own metric too_near"):
        ps.evaluate(loaded, *ONE)
    with pytest.raises(ps.InputError, match="'too_near' is not the one"):
        ps.evaluate(loaded, *ONE, metrics=[from_file(tmp_path, FILE.replace("0.9", "0.8"))])
    with pytest.raises(ps.InputError, match="'gap' cannot be given"):
        ps.evaluate(loaded, *ONE, metrics=[too_near, gap])


def test_a_metric_that_calls_another_pickles():
    twice = ps.pixel_metric("lower", name="twice")(lambda p, r: 2 * gap(p, r))
    result = ps.range_metrics(*ONE, metrics=[pickle.loads(pickle.dumps(twice))])
    assert result.twice == pytest.approx(2)
    assert result.attrs["own_metrics"] == frozen(twice).to_dict()["parameters"]["own_metrics"]


def test_an_archive_compares_without_the_code(tmp_path):
    (prediction, reference), archive = sides(ranges), ps.Archive(tmp_path / "runs")
    for name, scale in ("a", 1), ("b", 2):
        scaled = prediction.assign(value=prediction.value * scale)
        archive.add(ps.evaluate(frozen(*OWN), scaled, reference), name=name)
    runs = {name: archive.open(name) for name in "ab"}
    for how in "mean", "pooled":
        found = ps.compare(runs, how=how).sel(run="b")
        for part in "difference", "low":
            assert found[part].sel(metric="gap") == pytest.approx(
                found[part].sel(metric="mae").item()
            )
        assert found.difference.sel(metric="largest") > 0


@pytest.mark.thorough
def test_on_the_command_line(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my metrics.py").write_text(FILE)
    for folder, value in ("p", [1.0, 2.0]), ("r", [2.0, 2.0]):
        (tmp_path / folder).mkdir()
        np.save(f"{folder}/a.npy", np.tile(value, (4, 4)))
    score = "score", "range", "--prediction", "p", "--reference", "r"
    own = "--metrics", "abs_rel", "my metrics.py:too_near"
    assert command(*score, *own, "--json", "--report", "a.html").json["summary"]["too_near"] == 0.5
    assert "too_near" in (tmp_path / "a.html").read_text()
    assert command("freeze", "range", *own, "--protocol-id", "a", "--out", "a.json").code == 0
    assert "--metrics FILE.py:too_near" in command(*score, "--protocol", "a.json").err
    assert command(*score, "--protocol", "a.json", *own, "--archive", "runs").code == 0
    (tmp_path / "my metrics.py").write_text(FILE.replace("0.9", "0.85"))
    assert "is not the one" in command(*score, "--protocol", "a.json", *own).err
    assert "choose from 'too_near'" in command(*score, "--metrics", "my metrics.py:limit").err
    (tmp_path / "my metrics.py").unlink()
    assert command("report", "runs", "--out", "b.html").code == 0
    assert "too_near" in (tmp_path / "b.html").read_text()
    assert "near" in command("table", "runs").out


@pytest.mark.thorough
@pytest.mark.parametrize("chunks", LAYOUTS[1:])
def test_on_workers_that_cannot_import_the_function(cluster, chunks, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(FILE)
    monkeypatch.syspath_prepend(tmp_path)
    imported = ps.pixel_metric("lower", name="imported")(__import__("only_here").too_near.code)
    metrics = [from_file(tmp_path), imported, *OWN]
    with Client(cluster):
        found = ps.range_metrics(*sides(ranges, chunks), metrics=metrics, align="median").compute()
        planes = ps.as_scored(*sides(ranges, chunks), align="median").compute()
    del sys.modules["only_here"]
    for name in "too_near", "imported":
        np.testing.assert_allclose(found[name], mean(planes, lambda p, r: p < 0.9 * r))
    errors = abs(planes.prediction - planes.reference).where(planes.comparable)
    np.testing.assert_allclose(found.largest, errors.max(["lat", "lon"]))


def test_an_assigned_variable_is_summarised_or_refused():
    result = ps.range_metrics(*sides(ranges)).assign(seconds=("sample", [1, 2, 6]))
    result = result.assign(twice=2 * result.mae, house=("sample", list("xxy")))
    with pytest.raises(ps.InputError, match="'house' cannot be summarised"):
        ps.summarize(result)
    assert ps.summarize(result, by="house").seconds.values.tolist() == [1.5, 6]
    summary = ps.summarize(result.set_coords("house"), "pooled")
    assert (summary.seconds, summary.twice_samples) == (3, 2)
    assert summary.twice == pytest.approx(2 * np.nanmean(result.mae))
