import numpy as np
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, jaccard_score

import panorai_scroliq as ps

from .. import brute_force
from ..brute_force import assert_close, sphere


@pytest.mark.parametrize("weighting", ["pixel", "solid_angle"])
@pytest.mark.parametrize(
    ("classes", "ignore", "dtype"),
    [
        ([0, 1, 2, 3], [255], "u1"),
        ([9, 2, 5], [-1], ">i2"),
        ([1, 4], [3, -1, 255], "i8"),
        ([0, 0x804080, 0xFFFFFF], [7], "u4"),
        (list(range(40)), [255], "u8"),
    ],
)
def test_agrees_with_scikit_learn(rng, classes, ignore, dtype, weighting):
    p, r = rng.choice(classes + ignore, (2, 20, 41)).astype(dtype)
    valid = rng.random(p.shape) < 0.9
    prediction = sphere(np.where(valid, p, 77).astype(dtype), valid=valid).chunk(lat=7, lon=30)
    result = ps.class_metrics(
        prediction, sphere(r), classes=classes, ignore=ignore, weighting=weighting
    ).compute()

    w = brute_force.weights(p.shape, pixel=weighting == "pixel")
    scored = ~np.isin(r, ignore)
    true, found, weight = (a[scored & valid] for a in (r.astype(int), p.astype(int), w))
    iou = jaccard_score(true, found, labels=classes, average=None, sample_weight=weight)
    expected = {
        "iou": iou,
        "miou": iou.mean(),
        "accuracy": accuracy_score(true, found, sample_weight=weight),
        "confusion": confusion_matrix(true, found, labels=classes, sample_weight=weight),
        "coverage": weight.sum() / w[scored].sum(),
    }
    assert_close(result, expected)


@pytest.mark.parametrize("classes", [3, 5, [1, 2]])
def test_a_predicted_ignore_is_a_miss_and_absent_classes_stay_out(classes):
    prediction, reference = sphere([[1, 0, 2, 2]]), sphere([[1, 1, 2, 2]])
    result = ps.class_metrics(prediction, reference, classes=classes, ignore=0)
    assert_close(result, {"miou": 0.75, "accuracy": 0.75, "coverage": 1})
    assert result.iou.dropna("label").label.values.tolist() == [1, 2]


@pytest.mark.parametrize("stray", [1, 3, -7, 2**40])
def test_an_undeclared_label_is_an_error(stray):
    good, bad = sphere([[0, 2]]), sphere([[0, stray]])
    with pytest.raises(ValueError, match=f"reference is {stray} at row 0, column 1.*classes"):
        ps.class_metrics(good, bad, classes=[0, 2], on_error="record")
    result = ps.class_metrics(bad, good, classes=[0, 2], on_error="record")
    assert (result.status, result.coverage) == ("failed", 0)
    assert_close(result, {"supported_area": 4 * np.pi, "confusion": 0})


def test_labels_must_be_integers():
    with pytest.raises(TypeError, match="integer labels"):
        ps.class_metrics(sphere([[0.0]]), sphere([[0]]), classes=2)
