"""Signatures and sentences, of protocols that are drawn from the options' own fields."""

import dataclasses
import json
import random
from collections.abc import Sequence
from functools import partial
from typing import Literal, get_args, get_origin

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.core.errors import InputError, ScroliqError
from panorai_scroliq.registry import EVALUATORS, KNOWN
from tests.cases import CASES

from_signature = ps.EvaluationProtocol.from_signature
VERSION = f" (panorai-scroliq {ps.__version__})"

USUAL = ["mae", "rmse", "abs_rel", "delta1", "delta2", "delta3", "relative_coverage"]


def drawn(kind, rng):
    """Draw a value of an annotation. Many are out of their option's bounds, and are drawn again."""
    origin, kinds = get_origin(kind), get_args(kind)
    if origin is Literal:
        return rng.choice(kinds)
    if origin in (Sequence, tuple):
        count = len(kinds) if origin is tuple else rng.randint(1, 3)
        return sorted(drawn(kinds[0], rng) for _ in range(count))
    if kinds:
        return drawn(rng.choice(kinds), rng)
    numbers = [rng.random(), 1 + rng.random(), 3 + rng.random(), 10.0, 1e-7, 40 + rng.random()]
    values = {bool: [False, True], int: [0, 1, 2, 3, 8, 16], float: numbers}
    return rng.choice(values.get(kind, [None]))


def frozen(name, options):
    return ps.freeze_protocol(name, protocol_id="ad-hoc", **options)


def changes(name, seed, count):
    """Change one option at a time. Give its name, and the protocols before and after."""
    rng, evaluator, options = random.Random(seed), EVALUATORS[name], dict(CASES[name].options)
    kinds = {field.name: field.type for field in dataclasses.fields(evaluator.options)}
    kinds.pop("own_metrics", None)  # which are functions
    kinds["how"] = Literal["mean", "pooled"] | None
    before = frozen(name, options)
    for option in rng.choices(list(kinds), k=count):
        if option == "metrics":
            declared = list(evaluator.declared(evaluator.options_of(before.parameters)))
            value = rng.choice([None, *[rng.sample(declared, rng.randint(1, len(declared)))] * 3])
        else:
            value = drawn(kinds[option], rng)
        try:
            after = frozen(name, options | {option: value})
        except ScroliqError:
            continue
        if after != before:
            yield option, before, after
            before, options = after, options | {option: value}


@pytest.mark.parametrize("name", EVALUATORS)
def test_the_signature_of_any_options_gives_back_their_protocol(name):
    changed = set()
    for option, _, protocol in changes(name, 1, 8 * len(EVALUATORS[name].options.names())):
        assert from_signature(protocol.signature + VERSION) == protocol, protocol.signature
        changed.add(option)
    assert len(changed) > 0.6 * len(EVALUATORS[name].options.names())


@pytest.mark.thorough
def test_the_signature_of_any_options_gives_the_same_figures(scene):
    sides, scored = (scene.data["good"], scene.reference), 0
    for _, _, protocol in [x for seed in range(4) for x in changes(scene.evaluator.name, seed, 5)]:
        try:
            result = ps.evaluate(protocol, *sides).compute()
        except InputError:  # such as a size that the prediction lacks
            continue
        again = ps.evaluate(ps.protocol_of(result).signature, *sides).compute()
        xr.testing.assert_identical(ps.summarize(again), ps.summarize(result))
        scored += 1
    assert scored > 0


@pytest.mark.parametrize("name", EVALUATORS)
def test_the_sentence_leaves_out_no_option_that_changes_a_figure(name):
    evaluator = EVALUATORS[name]
    for option, before, after in changes(name, 2, 12 * len(evaluator.options.names())):
        one, other = (p.parameters.get(option) for p in (before, after))
        same_averaging = option == "how" and {one, other} == {None, evaluator.how}
        options = evaluator.options_of(after.parameters)
        bears_on = options.__dataclass_fields__.get(option, dataclasses.field()).metadata
        idle = (
            ("thresholds" in option and before.metric_names == after.metric_names)
            or ("for_metrics" in bears_on and not options.computes(bears_on["for_metrics"]))
            or (option == "listed_frames" and options.time_tolerance is None)
        )
        if not (same_averaging or idle):
            assert before.describe() != after.describe(), (option, one, other)


PRESETS = {name: preset for one in KNOWN for name, preset in one.presets().items()}


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_signature_is_its_name(name):
    protocol, changed = ps.paper_protocol(name), ps.paper_protocol(name, min_coverage=0.5)
    assert (protocol.signature, changed.signature) == (name, f"{name}|min_coverage:0.5")
    assert (from_signature(name.upper()), from_signature(changed.signature)) == (protocol, changed)
    said = protocol.describe().lower()
    assert all(step[:-1].lower() in said for step in list(PRESETS[name].steps())[:-1])
    for rule in protocol.parameters["script"].keys() - {"paper", "stereo"}:  # which metrics need
        script = {key: value for key, value in protocol.parameters["script"].items() if key != rule}
        other = ps.paper_protocol(name, script=script)
        assert from_signature(other.signature) == other
        assert other.describe().partition(", ")[2] != protocol.describe().partition(", ")[2]


@pytest.mark.parametrize(
    ("name", "options", "signature"),
    [
        ("range", {}, "range"),
        (
            "range",
            {"align": "median", "max_range": 10, "weighting": "pixel", "how": "mean"},
            "range|weighting:pixel|max_range:10|align:median|how:mean",
        ),
        ("region", {"metrics": ["iou", "dice"]}, "region|metrics:iou,dice"),
        ("range", {"metrics": [*USUAL, "silog", "mse"]}, "range|metrics:+mse,silog"),
        ("range", {"metrics": ["silog"], "lat_bins": 6}, "range|lat_bins:6|metrics:silog"),
        ("class", {"classes": 13, "ignore": 255}, "class|classes:13|ignore:255"),
        ("class", {"classes": [13]}, "class|classes:13,"),
        (
            "mesh",
            {"threshold": 0.05, "weighting": "vertex"},
            "mesh|threshold:0.05|weighting:vertex",
        ),
        (
            "range",
            {"reference_reading": {"encoding": "3d60", "invalid": [], "pattern": "(a|b) _%."}},
            "range|reference_encoding:3d60|reference_invalid:none"
            "|reference_pattern:(a%7Cb)%20_%25%2E",
        ),
        (
            "class",
            {"classes": 2, "reference_reading": {"labels": {"7": 0, "8": None}}},
            "class|classes:2|reference_labels:7=0,8=none",
        ),
    ],
)
def test_a_signature_has_only_what_differs(name, options, signature):
    assert frozen(name, options).signature == signature
    assert from_signature(signature) == frozen(name, options)


def test_the_sentence():
    options = {"max_range": 10, "align": "median", "metrics": ["abs_rel", "delta1"]}
    pins = {"split": "test", "samples": ["a", "b"], "reference_reading": {"units": "m"}}
    assert frozen("range", options | pins).describe() == (
        "We keep the pixels whose reference is at most 10 m, scale each prediction by the ratio of "
        "the lower medians and weight pixels by solid angle. We report AbsRel, δ₁ and coverage, "
        f"averaged over the 2 samples of the test split, as computed by {VERSION[2:-1]}."
    )
    foreign = ps.EvaluationProtocol("depth", 1, "my-script", ["mae"], {"cap": 10})
    assert foreign.signature == "my-script|metrics:mae|cap:10"
    assert foreign.describe() == "We report mae, as computed by my-script with cap set to 10."


def test_the_sentence_has_the_units_that_the_protocol_or_the_result_knows():
    for units in ("mm", "m"):
        truth = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"], units=units)
        result = ps.evaluate("range|max_range:10", truth, truth)
        figures = result, ps.summarize(result), ps.compare({"x": result, "y": result})
        pinned = frozen("range", {"max_range": 10, "reference": truth})
        for protocol in (pinned, *map(ps.protocol_of, figures)):
            assert f"at most 10 {units} and" in protocol.describe()


@pytest.mark.parametrize("preset", [None, "unifuse"])
def test_a_run_from_a_signature_compares_with_those_of_its_protocol(preset, tmp_path):
    truth = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"], units="m")
    freeze = partial(ps.paper_protocol, preset) if preset else partial(ps.freeze_protocol, "range")
    cup, other = (freeze(protocol_id=name, version=2, reference=truth) for name in ("cup", "other"))
    protocols = {"signed": cup.signature, "named": cup, "apart": other}
    runs = {name: ps.evaluate(one, truth, truth) for name, one in protocols.items()}
    cells = ps.table(runs, metrics=["mae"]).to_dict()["cells"]
    assert sorted(cell["group"] for cell in cells) == ["cup", "cup", "other"]
    with pytest.raises(InputError, match="protocol_id is cup against other"):
        ps.compare(runs)
    archive = ps.Archive(tmp_path / "runs.zarr")
    names = [archive.add(runs[name], label=name) for name in ("signed", "named")]
    assert ps.compare(archive.stack(names)).sizes["run"] == 2


@pytest.mark.parametrize("title", ["S3D: test", "a|b", "a, b"])
@pytest.mark.parametrize("signature", ["range|max_range:10", "unifuse"])
def test_a_title_before_a_signature_is_passed_over(title, signature):
    assert from_signature(f"Signature of {title}: {signature}{VERSION}").signature == signature


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("rnage|max_range:10", "begins with 'rnage'.*nearest are 'range'"),
        ("range|max_rang:10", "part 'max_rang:10'.*nearest are 'max_range'"),
        ("range|align:median|max_range:ten", "part 'max_range:ten'.*must be a number"),
        ("range|max_range:10|align:mean", "part 'align:mean'.*one of"),
        ("range|max_range", "part 'max_range'.*no value"),
        ("range|max_range:1|max_range:2", "part 'max_range:2'.*twice"),
        ("range|max_range:9|metrics:absrel", "part 'metrics:absrel'.*no metric"),
        ("range|clip:1", "part 'clip:1'.*2 values"),
        ("range|how:sum", "part 'how:sum'"),
        ("range|max_range:9|reference_scale:-1", "part 'reference_scale:-1'"),
        ("unifuse|script:3", "part 'script:3'"),
        ("class|ignore:3", "classes has no default"),
        ("range|samples:3@00000000", "part 'samples:3@00000000'.*none were given"),
    ],
)
def test_a_wrong_signature_is_refused_by_its_part(signature, message):
    with pytest.raises(InputError, match=message):
        from_signature(signature)


def test_hashes_stand_for_what_must_be_given_again():
    values = np.arange(1.0, 17).reshape(2, 2, 4)
    reference = ps.erp(values, valid=values > 2, samples=["a", "b"], units="m")
    protocol = frozen("range", {"reference": reference})
    assert from_signature(protocol.signature, reference=reference) == protocol
    as_float32 = reference.assign(value=reference["value"].astype("f4"))
    assert ps.evaluate(protocol.signature, reference, as_float32).protocol == protocol.to_json()
    with pytest.raises(InputError, match=r"part 'reference:.*none was given"):
        from_signature(protocol.signature, samples=["b", "a"])
    with pytest.raises(InputError, match=r"part 'samples:2@.*these are 1@"):
        ps.evaluate(protocol.signature, reference, reference.isel(sample=[0]))
    other_mask = ps.erp(values, valid=values > 3, samples=["a", "b"], units="m")
    with pytest.raises(InputError, match=r"part 'reference:.*this one is"):
        ps.evaluate(protocol.signature, reference, other_mask)


def test_an_own_metric_is_a_hash_and_its_name_stays_text():
    @ps.pixel_metric(better="lower")
    def too_far(prediction, reference):
        return prediction > reference

    sides = ps.erp([[1.0, 3.0]]), ps.erp([[2.0, 2.0]])
    result = ps.range_metrics(*sides, metrics=["mae", too_far])
    signature = ps.protocol_of(result).signature
    assert signature.startswith("range|metrics:mae,too_far@")
    assert "We report MAE, too_far and coverage" in ps.protocol_of(result).describe()
    assert float(ps.evaluate(signature, *sides, metrics=[too_far]).too_far) == 0.5
    assert float(ps.evaluate(from_signature(signature, metrics=[too_far]), *sides).too_far) == 0.5
    with pytest.raises(InputError, match="too_far is an own metric"):
        from_signature(signature)
    with pytest.raises(InputError, match="has the hash"):
        from_signature(signature, metrics=[ps.pixel_metric("higher")(too_far.code)])


def test_each_format_signs_its_table_so_that_it_can_be_pasted():
    truth = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"], units="m")
    options = {"max_range": 10, "metrics": ["abs_rel", "delta1"]}
    runs = {name: ps.range_metrics(truth, truth, **options) for name in "xy"}
    table, protocol = ps.table(runs, how="pooled"), frozen("range", options | {"how": "pooled"})
    latex, markdown = table.to_latex(), table.to_markdown()
    lines = str(table).splitlines()[-1], markdown.splitlines()[-1], latex.splitlines()[-2]
    for line in (*lines, table.to_csv().split(',"')[-1], table.to_dict()["signatures"]["range"]):
        assert from_signature(line) == protocol
    assert ps.protocol_of(ps.compare(runs, how="pooled")) == protocol
    assert protocol.signature + VERSION in table._repr_html_()
    assert r"Model & AbsRel $\downarrow$ & $\delta_1$ $\uparrow$ \\" in latex
    assert "| Model | AbsRel ↓ | δ₁ ↑ |" in markdown
    assert "% range: only 2 to draw from" in latex


@pytest.mark.thorough
def test_commands_take_a_signature_back(scene, command):
    if scene.evaluator.name in ("sheets", "layout"):
        pytest.skip("it has no command, or one with an option")
    scene.run_command(command, "good", protocol=scene.protocol.signature)
    wrong = scene.protocol.signature.partition("|reference:")[0] + "|reference:00000000"
    refusal = scene.run_command(command, "good", protocol=wrong, codes=(2,))
    assert "reference:00000000" in refusal.err
    if not scene.evaluator.command:
        first = json.loads(scene.run_command(command, "good").out)
        again = json.loads(scene.run_command(command, "good", protocol=first["signature"]).out)
        assert again == first


def test_a_paper_with_two_scripts_is_not_guessed():
    with pytest.raises(ps.InputError, match="'panovggt-range' or 'panovggt-pose'"):
        ps.paper_protocol("panovggt")
    assert [from_signature(f"panovggt-{e}").evaluator for e in ("range", "pose")] == [
        "range",
        "pose",
    ]
