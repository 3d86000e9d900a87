import dataclasses
import getpass
import json
import pickle
import socket

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral
from panorai_scroliq.registry import EVALUATORS, KNOWN
from panorai_scroliq.runs.run import as_run
from panorai_scroliq.runs.terms import Terms

from ...core.test_protocol_and_record import JSON
from ..scenes import (
    OPTIONS,
    PER_SAMPLE,
    frozen,
    lazy,
    predictions_of,
    random_side,
    range_run,
    spec_of,
)

ANOTHER_VALUE = {
    "metrics": ["coverage"],
    "weighting": "pixel",
    "max_abs_lat": 60,
    "lat_bins": 3,
    "resize": "nearest",
    "resize_reference": (4, 8),
    "min_range": 0.1,
    "max_range": 10,
    "align": "median",
    "align_by": "scene",
    "clip": (0.1, 10),
    "clip_reference": (0.1, 10),
    "delta_thresholds": [1.05],
    "boundary_tolerance_deg": 2,
    "classes": 4,
    "ignore": 255,
    "data_range": 255,
    "threshold_deg": 1,
    "translation_sign_invariant": True,
    "thresholds_deg": [1],
    "compare_as": "camera_to_world",
    "time_tolerance": 0.01,
    "pairs_step": 2,
    "control_distance": 3,
    "control_draws": 2,
    "control_seed": 1,
    "explained_samples": 999,
    "sheets": True,
    "range_bins": [2],
    "luma": True,
    "crop_border": 1,
    "min_coverage": 0.5,
    "min_drop": 0.9,
    "min_distance": 7,
    "edge_ratio": 1.2,
    "edge_tolerance_deg": 2,
    "fscore_thresholds": [0.2],
    "angle_thresholds": [9],
    "shape": (4, 8),
    "min_gap": 1,
    "max_gap": 50,
    "voxel_um": 8,
    "min_isometric": 0.5,
    "texture_size": (60, 40),
    "threshold": 7,
    "tolerance": 7,
    "volume_level": 1,
    "volume_scale": 2,
}


def edited(protocol, **parameters):
    return dataclasses.replace(protocol, parameters={**protocol.parameters, **parameters})


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_every_option_is_written_out_and_changes_the_fingerprint(evaluator):
    options, plain = EVALUATORS[evaluator].options, frozen(evaluator)
    names = options.offered()
    assert set(plain.parameters) - {"rules", "area_points", "explained_samples"} == {
        *options.written_names(),
        "empty_set_values",
    }
    values = ANOTHER_VALUE | ({"weighting": "vertex"} if evaluator == "mesh" else {})
    shape = {"metrics": ["edge_f1", "fscore"]}  # without which these options are refused
    needs = dict.fromkeys(["edge_ratio", "edge_tolerance_deg", "fscore_thresholds"], shape)
    needs["align_by"] = {"align": "median"}
    needs["pairs_step"] = {"time_tolerance": 0.01}
    changed = [frozen(evaluator, **{name: values[name]}, **needs.get(name, {})) for name in names]
    changed += [frozen(evaluator, version=2), frozen(evaluator, split="test")]
    assert len({protocol.fingerprint for protocol in (plain, *changed)}) == len(changed) + 1
    for protocol in changed:
        again = ps.EvaluationProtocol.from_json(protocol.to_json())
        assert Terms.of_protocol(again, KNOWN) == Terms.of_protocol(protocol, KNOWN)


def test_equal_choices_have_one_fingerprint():
    one = frozen("range", max_range=10, metrics=["rmse", "mae"], samples=["b", "a"])
    other = frozen(
        "range",
        max_range=np.float32(10),
        metrics=("mae", "coverage", "rmse"),
        samples=np.array(["a", "b"]),
        weighting="solid_angle",
    )
    assert one.fingerprint == other.fingerprint


@pytest.mark.parametrize("evaluator", PER_SAMPLE)
def test_evaluate_is_the_plain_function_and_stays_lazy(evaluator, no_compute):
    prediction, reference = random_side(evaluator, 1).isel(sample=[2, 0]), random_side(evaluator, 0)
    plain = EVALUATORS[evaluator].score(
        prediction, reference, on_error="raise", **OPTIONS.get(evaluator, {})
    )
    protocol = frozen(evaluator)
    with no_compute():
        result = ps.evaluate(protocol, lazy(prediction, sample=1), lazy(reference, sample=3))
    result = pickle.loads(pickle.dumps(result.compute()))
    xr.testing.assert_allclose(*(r[list(plain)].drop_vars("scored_as") for r in (result, plain)))
    assert as_run(result, KNOWN).protocol == protocol

    record = ps.make_record(result)
    assert record.metrics == pytest.approx(dict(ps.make_record(plain).metrics))
    assert [record.metrics[count] for count in ("expected", "evaluated", "missing")] == [4, 2, 2]
    assert record.status == "evaluated"


def test_points_get_a_protocol_and_a_record():
    spec = spec_of(4)
    protocol = frozen("points", reference=spec, split="held-out")
    result = ps.evaluate(protocol, predictions_of(spec, [1, 2, 6, np.nan]), spec)
    record = ps.make_record(result)
    assert record.metrics["within_tolerance_rate"] == 0.5
    assert record.metrics["predicted_only_median_error_voxels"] == 2
    assert (record.subject_id, record.split) == ("scan.zarr", "held-out")
    assert (record.reference_id, record.artifact_sha256) == (
        f"sha256:{spec.spec_sha256}",
        "0f" * 32,
    )
    looser = spec_of(4, tolerance=9)
    with pytest.raises(ps.InputError, match="content differs"):
        ps.evaluate(protocol, predictions_of(looser, [1, 2, 6, 7]), looser)
    with pytest.raises(ps.InputError, match="artifact_sha256"):
        ps.make_record(result, artifact_sha256="ab" * 32)


@pytest.mark.parametrize(
    ("evaluator", "metric", "expected"),
    [("surface", "within_tolerance_rate", 1), ("sheets", "exact_pair_rate", 0.5)],
)
def test_surfaces_are_recorded_and_compared(tmp_path, evaluator, metric, expected):
    spiral = Spiral(windings=3)
    spiral.write_fit(tmp_path / "fit")
    spec = ps.freeze_spec(
        ["a", "b", "c"],
        spiral.xyz(np.array([0.9, 1.1, 2.1]), 300),
        collection=["line"] * 3,
        volume_root="scan.zarr",
        tolerance_voxels=2,
        fit_ids=["patch"],
    )
    surface = ps.read_surface(tmp_path / "fit", volume_root="scan.zarr", level=0)
    result = ps.evaluate(frozen(evaluator, reference=spec), surface, spec)
    assert ps.make_record(result).metrics[metric] == expected
    comparison = ps.compare({"a": result, "b": result}, metrics=[metric])
    assert comparison.value.sel(metric=metric).values.tolist() == [expected] * 2
    assert ("control_rate" in comparison.metric) == (evaluator == "surface")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: edited(p, median_scaling=True), "unknown option 'median_scaling'"),
        (lambda p: edited(p, max_range=-1), "max_range"),
        (lambda p: edited(p, empty_set_values={"mae": 0}), "other empty_set_values"),
        (lambda p: dataclasses.replace(p, parameters={}), "does not state"),
        (lambda p: dataclasses.replace(p, metric_names=["mae"]), "metric_names"),
        (lambda p: dataclasses.replace(p, evaluator="radial_range"), "radial_range"),
        (lambda p: dataclasses.replace(p, interface="other/v2"), "other/v2"),
        (lambda p: "protocol.json", "load"),
    ],
)
def test_a_protocol_that_cannot_be_run_exactly_is_refused(change, message):
    with pytest.raises(ps.ScroliqError, match=message):
        range_run([1], change(frozen("range")))


@pytest.mark.parametrize(
    ("evaluator", "given", "message"),
    [
        ("depth", {}, "evaluator must be one of"),
        ("range", {"cap": 10}, "Unknown option 'cap'"),
        ("range", {"metrics": ["iou"]}, "no metric 'iou'"),
        ("range", {"samples": "split.txt"}, "list"),
        ("range", {"samples": ["a", "a"]}, "repeats"),
        ("range", {"reference": np.ones((2, 4))}, "ps.erp"),
        ("range", {"reference_reading": {"threshold": 1}}, "does not apply"),
        ("pose", {"reference_reading": {"scale": 1}}, "Unknown way of reading"),
        ("points", {"samples": ["a"]}, "frozen as a whole"),
    ],
)
def test_bad_choices_are_refused_at_freezing(evaluator, given, message):
    with pytest.raises(ps.ScroliqError, match=message):
        frozen(evaluator, **given)


@pytest.mark.parametrize("evaluator", PER_SAMPLE)
def test_a_pinned_protocol_takes_its_reference_in_any_order_and_no_other(evaluator):
    reference = random_side(evaluator, 0)
    protocol, prediction = frozen(evaluator, reference=reference), reference.isel(sample=[0])
    result = ps.evaluate(protocol, prediction, reference.isel(sample=[3, 1, 0, 2]).chunk(sample=2))
    assert ps.make_record(result).reference_id.endswith(protocol.parameters["reference_digest"])
    swapped = reference.assign_coords(sample=reference.sample.values[::-1])
    for other, message in [
        (reference.isel(sample=[0, 1, 2]), r"lacks 1 \('s0003'\)"),
        (random_side(evaluator, 0, count=5), r"further 1 \('s0004'\)"),
        (random_side(evaluator, 1), "content differs"),
        (swapped, "content differs"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            ps.evaluate(protocol, prediction, other)


def test_a_reference_that_was_read_otherwise_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 4), np.uint16))
    protocol = frozen("range", reference_reading={"encoding": "Structured3D"})
    right = ps.read_panoramas(tmp_path, encoding="structured3d")
    prediction = ps.read_panoramas(tmp_path, scale=1.001, units="m")
    assert ps.evaluate(protocol, prediction, right).mae.values == pytest.approx([1])
    with pytest.raises(ps.InputError, match="read with encoding='matterport3d'"):
        ps.evaluate(protocol, prediction, ps.read_panoramas(tmp_path, encoding="matterport3d"))
    with pytest.raises(ps.InputError, match="does not say how"):
        ps.evaluate(protocol, prediction, right.drop_attrs())


def test_what_a_pose_file_tells_of_itself_need_not_be_pinned(tmp_path):
    np.savetxt(tmp_path / "run.txt", [[0.5, 1, 2, 3, 0, 0, 0, 1]])
    poses = ps.read_poses(tmp_path / "run.txt", format="tum")
    result = ps.evaluate(frozen("pose", reference_reading={"format": "tum"}), poses, poses)
    assert result.rotation_error_deg.item() == 0
    with pytest.raises(ps.InputError, match="format='tum'"):
        ps.evaluate(frozen("pose", reference_reading={"format": "colmap"}), poses, poses)


def test_a_record_has_means_pooled_forms_and_counts_and_nothing_private():
    record = ps.make_record(range_run([1, 7, np.nan]), algorithm_id="net", split="val")
    wanted = {"rmse": 4, "pooled_rmse": 5, "coverage": 2 / 3, "expected": 3, "missing": 1}
    assert {name: record.metrics[name] for name in wanted} == pytest.approx(wanted)
    assert (record.package_version, record.backend) == (ps.__version__, "numpy")
    assert record.environment["numpy"] == np.__version__
    described = json.dumps(dict(record.environment))
    assert not any(word in described for word in (getpass.getuser(), socket.gethostname(), "/"))


def test_a_record_has_each_class_and_none_for_what_is_undefined():
    truth, found = ps.erp([[1, 1, 2, 2]]), ps.erp([[1, 0, 2, 2]])
    metrics = ps.make_record(ps.class_metrics(found, truth, classes=[3, 2, 1], ignore=0)).metrics
    assert [metrics[f"iou[{label}]"] for label in (1, 2, 3)] == [0.5, 1, None]
    image = random_side("image", 0)
    metrics = ps.make_record(ps.image_metrics(image, image, data_range=1)).metrics
    assert (metrics["ws_psnr"], metrics["ws_mse"]) == (None, 0)


def test_a_record_never_claims_what_the_result_is_not():
    result = range_run([1, 2], frozen("range", split="test", samples=["s0000", "s0001"]))
    for changed, fields, message in [
        (result.isel(sample=[0]), {}, "another split"),
        (result, {"split": "val"}, "split is 'val'"),
        (result.expand_dims(model=["a", "b"]), {}, "one model"),
        (result.assign_attrs(protocol=frozen("range").to_json()), {}, "edited"),
        (ps.summarize(result), {}, "unsummarised"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            ps.make_record(changed, **fields)


@pytest.mark.parametrize("evaluator", EVALUATORS)
@settings(max_examples=60)
@given(data=st.data())
def test_any_parameter_of_any_value_is_taken_or_refused(evaluator, data):
    document = frozen(evaluator).to_dict()
    pins = ["split", "samples", "reference_digest", "reference_reading", "reference_grid"]
    name = data.draw(st.sampled_from([*document["parameters"], *pins]))
    keywords = st.sampled_from(["invalid", "colors", "pattern", "shape", "lat_range", "format"])
    document["parameters"][name] = data.draw(JSON | st.dictionaries(keywords, JSON, max_size=2))
    try:
        declared = Terms.of_protocol(
            ps.EvaluationProtocol.from_json(json.dumps(document)), KNOWN
        ).evaluator
    except ps.ScroliqError:
        return
    assert declared.name == evaluator
