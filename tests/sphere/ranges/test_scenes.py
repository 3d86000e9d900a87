"""One alignment for all samples of a scene, against plain NumPy."""

import json

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.cli.main import main
from panorai_scroliq.engine import elements
from panorai_scroliq.runs.archive import writing

SCENES = np.array(list("abaabba"))
LABELS = [f"{scene}/{frame}" for frame, scene in enumerate(SCENES)]
MEDIAN = {"align": "median", "align_by": "scene"}
WEIGHTS = np.broadcast_to(-np.diff(np.cos(np.linspace(0, np.pi, 7)))[:, None], (7, 6, 12))


@pytest.fixture
def frames(rng):
    """Predictions whose scale drifts, their references, and where those are valid."""
    reference = rng.uniform(1, 9, WEIGHTS.shape)
    drift = np.linspace(0.4, 0.7, 7)[:, None, None]
    prediction = drift * reference * rng.lognormal(0, 0.1, reference.shape)
    return prediction, reference, rng.random(reference.shape) < 0.8


def labelled(prediction, reference, valid):
    truth = ps.erp(reference, valid=valid, units="m", samples=LABELS)
    return ps.erp(prediction, samples=LABELS), truth.assign_coords(scene=("sample", SCENES))


def fit(align, p, r, w):
    if align == "median":
        medians = [
            np.sort(v)[np.searchsorted(w[v.argsort()].cumsum(), w.sum() / 2)] for v in (p, r)
        ]
        return medians[1] / medians[0], 0
    if align == "scale":
        return (w * p * r).sum() / (w * p * p).sum(), 0
    return np.polyfit(*((p, r) if align == "affine" else (1 / p, 1 / r)), 1, w=np.sqrt(w))


def aligned(prediction, reference, valid, align="median", absent=()):
    found = np.full(prediction.shape, np.nan)
    for scene in "ab":
        own = (scene == SCENES) & ~np.isin(np.arange(7), absent)
        kept = valid & own[:, None, None]
        scale, shift = fit(align, prediction[kept], reference[kept], WEIGHTS[kept])
        found[own] = scale * prediction[own] + shift
        if align == "inverse_affine":
            found[own] = 1 / (scale / prediction[own] + shift).clip(0.01, 100)
    return found


def mae(*frames, **how):
    errors = np.abs(aligned(*frames, **how) - frames[1])
    return np.average(errors, (1, 2), WEIGHTS * frames[2])


@pytest.mark.parametrize("align", ["median", "scale", "affine", "inverse_affine"])
@pytest.mark.parametrize("chunks", [None, {"sample": 3, "lat": 4}], ids=str)
def test_a_scene_has_one_fit_without_its_missing_and_failed_frames(frames, align, chunks):
    frames[0][3, 5] = np.nan  # in one tile, and its other is sound
    prediction, reference = labelled(*frames)
    prediction = prediction.isel(sample=[6, 0, 5, 3, 2, 4])
    sides = [side.chunk(chunks) if chunks else side for side in (prediction, reference)]
    options = {"align": align, "align_by": "scene", "clip": (0.01, 100)}
    result = ps.range_metrics(*sides, on_error="record", **options)
    assert bool(result.chunks) == bool(chunks)
    result = result.compute()
    assert result.status.values[:4].tolist() == ["ok", "missing", "ok", "failed"]
    np.testing.assert_allclose(result.mae, mae(*frames, align=align, absent=[1, 3]), rtol=1e-10)


def test_the_median_is_exact_among_values_that_float32_cannot_tell_apart(rng):
    prediction, reference = 2 + 1e-9 * rng.random((2, 7, 6, 12))
    reference[SCENES == "b"] = rng.choice([1, 5], (3, 6, 12))
    sides = labelled(prediction, reference, True)
    lower = ps.range_metrics(*sides, weighting="pixel", **MEDIAN)
    midpoint = ps.evaluate(ps.paper_protocol("bifuse2-median", align_by="scene"), *sides)
    for frame, scene in enumerate("ab"):
        p, r = (np.sort(side[scene == SCENES], None) for side in (prediction, reference))
        assert lower.align_scale[frame] == r[r.size // 2 - 1] / p[p.size // 2 - 1]
        assert midpoint.align_scale[frame] == np.median(r) / np.median(p)


def test_models_are_fitted_apart_and_a_scene_may_have_nothing(frames):
    prediction, reference = labelled(*frames)
    prediction = prediction.isel(sample=SCENES == "a")
    both = xr.concat([prediction, prediction.assign(value=2 * prediction.value)], "model")
    result = ps.range_metrics(both, reference, **MEDIAN)
    np.testing.assert_allclose(result.mae, [np.where(SCENES == "a", mae(*frames), np.nan)] * 2)


def test_planes_own_metrics_and_signatures_have_the_scenes_fit(frames):
    @ps.pixel_metric(better="lower")
    def distance(prediction, reference):
        return abs(prediction - reference)

    sides = labelled(*frames)
    signature = ps.freeze_protocol("range", protocol_id="ours", **MEDIAN).signature
    assert signature == "range|align:median|align_by:scene"
    planes = ps.as_scored(*sides, signature)
    np.testing.assert_allclose(planes.prediction.values[frames[2]], aligned(*frames)[frames[2]])
    own = ps.range_metrics(*sides, metrics=[distance], **MEDIAN)
    np.testing.assert_allclose(own.distance, mae(*frames))


@pytest.mark.thorough
def test_pictures_of_one_frame_have_the_scenes_fit(frames, tmp_path):
    frames[0][2] = np.nan
    sides, expected = labelled(*frames), mae(*frames, absent=[2])[0]
    ax = ps.plot.error_map(*sides, sample=LABELS[0], **MEDIAN)
    assert f"mae {expected:.4g} m" in ax.get_title("left")
    scaled = labelled(aligned(*frames, absent=[2]), *frames[1:])
    ours = ps.plot.gallery(*sides, samples=LABELS[:1], **MEDIAN)
    plain = ps.plot.gallery(*scaled, samples=LABELS[:1])
    drawn = [[i.get_array() for ax in figure.axes for i in ax.images] for figure in (ours, plain)]
    assert drawn[0]
    np.testing.assert_array_equal(*drawn)
    result = ps.range_metrics(*sides, on_error="record", **MEDIAN)
    ps.plot.write_report(result, tmp_path / "page.html", inputs=sides)
    assert "one such fit for all samples of each scene" in (tmp_path / "page.html").read_text()


@pytest.mark.thorough
def test_on_a_worker(frames):
    sides = [side.chunk(sample=2, lat=4) for side in labelled(*frames)]
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        np.testing.assert_allclose(ps.range_metrics(*sides, **MEDIAN).mae, mae(*frames))


def test_what_cannot_be_told_is_refused(frames):
    prediction, reference = labelled(*frames)
    with pytest.raises(ps.InputError, match="Give align too"):
        ps.range_metrics(prediction, reference, align_by="scene")
    with pytest.raises(ps.InputError, match="which have 'scene'"):
        ps.range_metrics(prediction, reference, align="scale", align_by="house")
    with pytest.raises(ps.InputError, match=r"ps\.evaluate"):
        ps.Scorer("range", **MEDIAN)
    for labels in [f"house/{label}" for label in LABELS[:6]] + ["hut/a/0"], list("0123456"):
        sides = [side.assign_coords(sample=labels) for side in (prediction, reference)]
        with pytest.raises(ps.InputError, match="innermost folder"):
            ps.range_metrics(sides[0], sides[1].drop_vars("scene"), **MEDIAN)


def test_runs_of_other_scenes_are_not_compared(frames):
    prediction, reference = labelled(*frames)
    runs = {
        name: ps.range_metrics(
            prediction,
            reference.assign_coords(scene=("sample", scenes)),
            align="scale",
            align_by="scene",
        )
        for name, scenes in {"two": SCENES, "same": SCENES, "each": LABELS}.items()
    }
    with pytest.raises(ps.InputError, match="differ in scene"):
        ps.compare(runs)
    del runs["each"]
    ps.compare(runs)


@pytest.fixture
def command(frames, tmp_path, capsys):
    for side, values in {"p": frames[0], "r": np.where(frames[2], frames[1], 0)}.items():
        for label, frame in zip(LABELS, values, strict=True):
            (tmp_path / side / label).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / side / label, frame)

    def mean_mae(*flags):
        sides = "--prediction", tmp_path / "p", "--reference", tmp_path / "r"
        usual = ["--reference-invalid", "0", "--align", "median", "--align-by", "scene", "--json"]
        main(["score", "range", *map(str, (*sides, *usual, *flags))])
        return json.loads(capsys.readouterr().out)["summary"]["mae"]

    return mean_mae


def test_the_command_takes_folders_for_scenes(frames, command, tmp_path):
    (tmp_path / "p/b/4.npy").write_bytes(b"cut")
    assert command() == pytest.approx(np.nanmean(mae(*frames, absent=[4])))


@pytest.mark.thorough
def test_a_resumed_run_heeds_a_change_elsewhere_in_its_scene(
    frames, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(elements, "SAMPLES_PER_CHUNK", 2)
    with monkeypatch.context() as patch:  # stopped when every batch is saved
        patch.setattr(writing._RunWriter, "write", lambda _: 1 / 0)
        with pytest.raises(json.JSONDecodeError):  # since nothing is printed
            command("--archive", tmp_path / "runs")
    assert len(list((tmp_path / "runs").glob(".*.batch"))) > 1
    frames[0][6] *= 3
    np.save(tmp_path / "p" / LABELS[6], frames[0][6])
    assert command("--archive", tmp_path / "runs") == pytest.approx(mae(*frames).mean())
