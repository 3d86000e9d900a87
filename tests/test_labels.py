"""Labels decide, never positions or stale attrs."""

import warnings

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.registry import EVALUATORS
from panorai_scroliq.runs.run import run_class

from .cases import CASES, SAMPLES, plain_text

pytestmark = pytest.mark.thorough

SPEC = {"volume_root": "scan", "tolerance_voxels": 1, "fit_ids": ["f"]}
MADE_BY = {"checkpoint_sha256": "0f" * 32, "used_fit_ids": ["f"]}


def joined(*parts, dim="sample"):
    return xr.concat(parts, dim, data_vars="all", coords="different", compat="equals", join="outer")


@pytest.fixture
def classes(rng):
    truth = rng.choice(3, (2, 8, 16), p=[0.6, 0.3, 0.1])
    guess = np.where(rng.random(truth.shape) < 0.8, truth, rng.integers(0, 3, truth.shape))
    ious = [
        ((guess == c) & (truth == c)).sum() / ((guess == c) | (truth == c)).sum() for c in range(3)
    ]
    sides = (ps.erp(side, samples=["a", "b"]) for side in (guess, truth))
    return ps.class_metrics(*sides, classes=3, weighting="pixel"), np.array(ious)


@pytest.mark.parametrize("labels", [[2, 1, 0], [2, 0], 1])
@pytest.mark.parametrize("dims", [["label"], ["label", "predicted_label"]])
def test_sorted_or_selected_classes_keep_their_figures(classes, labels, dims):
    result, ious = classes
    summary = ps.summarize(result.sel(dict.fromkeys(dims, labels)), "pooled")
    assert summary.miou == pytest.approx(ious.mean())
    assert summary.label.values.tolist() == labels
    assert summary.iou.values == pytest.approx(ious[labels])


def test_named_classes_keep_their_figures_and_names(classes, tmp_path):
    result, ious = classes
    named = result.assign_coords(label=["wall", "floor", "chair"]).sortby("label")
    assert ps.summarize(named, "pooled").iou.sel(label="wall") == pytest.approx(ious[0])
    compared = ps.compare({"a": named, "b": result}, how="pooled", resamples=100)
    assert compared.value.sel(metric="iou[2]").values == pytest.approx([ious[2]] * 2)
    assert ps.plot.write_report(named, tmp_path / "page.html")
    archive = ps.Archive(tmp_path / "runs")
    assert archive.record(archive.add(named)).metrics["pooled_iou[0]"] == pytest.approx(ious[0])


def test_sorted_thresholds_keep_their_figures():
    result = ps.range_metrics(
        ps.erp([[1.02, 1.08]]), ps.erp([[1.0, 1.0]]), delta_thresholds=[1.05, 1.1]
    )
    summary = ps.summarize(result.sortby("delta_threshold", ascending=False), "pooled")
    assert (summary["delta_1.05"], summary["delta_1.1"]) == (0.5, 1)


XYZ = np.array([[1.0, 20, 300], [4, 50, 600], [7, 80, 900]])
ZYX = pd.DataFrame(XYZ[:, ::-1], columns=["Z", "Y", "X"])
LABELLED = [ZYX, ZYX.T, xr.DataArray(ZYX), xr.DataArray(ZYX, dims=("target", "axis")).T.chunk()]


@pytest.mark.parametrize("xyz", LABELLED)
def test_coordinates_are_taken_by_their_labels(xyz):
    ids = list("abc")
    spec, plain = (ps.freeze_spec(ids, given, **SPEC) for given in (xyz, XYZ))
    assert spec.spec_sha256 == plain.spec_sha256
    found = ps.make_predictions(plain, ids, xyz, **MADE_BY)
    assert ps.point_residuals(found, plain).error_voxels.values.tolist() == [0] * 3
    assert ps.separation(xyz, plain).values.tolist() == [0] * 3
    np.testing.assert_array_equal(ps.features(xyz).bearing, XYZ)
    np.testing.assert_array_equal(ps.bearings_to_lonlat(xyz), ps.bearings_to_lonlat(XYZ))
    if not hasattr(xyz, "dims"):
        np.testing.assert_array_equal(ps.poses([np.eye(3)] * 3, translation=xyz).translation, XYZ)


def test_rows_that_are_labelled_in_another_order_are_refused():
    with pytest.raises(ps.InputError, match="another order"):
        ps.freeze_spec(list("abc"), ZYX.set_axis(list("cab")), **SPEC)
    value = xr.DataArray(np.ones((2, 1, 2)), {"sample": ["a", "b"]}, ("sample", "y", "x"))
    with pytest.raises(ps.InputError, match="other labels"):
        ps.erp(value, valid=value.sel(sample=["b", "a"]) > 0, dims=("sample", "lat", "lon"))


def ranges(value, label, units="m"):
    return ps.erp(np.full((1, 2, 4), float(value)), samples=[label], units=units)


@pytest.mark.parametrize("other", [{"max_range": 5}, {"units": "mm"}, {"protocol_id": "other"}])
def test_results_that_were_scored_differently_do_not_join(other, tmp_path):
    def scored(label, units="m", **options):
        protocol = ps.freeze_protocol("range", **{"protocol_id": "one"} | options)
        return ps.evaluate(protocol, ranges(2, label, units), ranges(1, label, units))

    assert ps.summarize(joined(scored("a"), scored("b"))).mae == pytest.approx(1)
    mixed = joined(scored("a"), scored("b", **other))
    for use in (ps.summarize, ps.make_record, ps.plot.overview, ps.Archive(tmp_path / "runs").add):
        for result in (mixed, mixed.sel(sample="b")):
            with pytest.raises(ps.InputError, match="different protocols, options or units"):
                use(result)


def test_inputs_of_two_units_or_conventions_do_not_join(tmp_path):
    ps.write_store(ranges(1000, "b", "mm").drop_vars("declared_units"), tmp_path / "old")
    reference = joined(ranges(1, "a"), ranges(1, "b"))
    for second in (ranges(1000, "b", "mm"), ps.open_store(tmp_path / "old")):
        mixed = joined(ranges(1, "a"), second)
        for prediction in (mixed, mixed.value, mixed.sel(sample=["b"])):
            with pytest.raises(ps.InputError, match="joined from parts with the units"):
                ps.range_metrics(prediction, reference)
    with pytest.raises(ps.InputError, match="has the units 'm', and its value has 'mm'"):
        ps.range_metrics(ranges(1, "a").assign(value=ranges(9, "a", "mm").value), ranges(1, "a"))
    ways = {"a": "camera_to_world", "b": "world_to_camera"}
    poses = joined(*(ps.poses([np.eye(3)], samples=[k], convention=v) for k, v in ways.items()))
    with pytest.raises(ps.InputError, match="joined from parts with the convention"):
        ps.pose_metrics(poses, poses)


def test_masks_in_a_list_or_in_chunks_are_not_dropped():
    masked = np.ma.masked_equal([[0.0, 1.0]], 0)
    for value in (
        [masked, masked],
        [[masked[0]]] * 2,
        dask.array.from_array(np.ma.stack([masked] * 2)),
    ):
        with pytest.raises(ps.InputError, match="masked array"):
            ps.erp(value, samples=["a", "b"])


def test_a_list_of_labelled_panoramas_keeps_its_orientation(rng):
    upright = ps.erp(rng.random((4, 8))).value
    batch = ps.erp([upright.sortby("lat")] * 2, samples=["a", "b"])
    np.testing.assert_array_equal(batch.value[1], upright)


@pytest.mark.parametrize("lazy", [False, True])
def test_status_decides_what_enters_a_mean(lazy):
    reference = ps.erp(np.ones((3, 2, 4)), samples=list("abc"))
    valid = np.arange(2)[:, None, None] < np.ones((2, 2, 4))
    result = ps.range_metrics(
        ps.erp(np.full((2, 2, 4), 3.0), valid=valid, samples=["a", "b"]), reference
    )
    filled = (result.chunk() if lazy else result).fillna(0)
    assert (ps.summarize(filled).mae, ps.summarize(filled).mae_samples) == (pytest.approx(2), 1)
    assert (
        ps.compare({"a": filled, "b": result}, resamples=100).difference.sel(metric="mae").sum()
        == 0
    )
    poses = ps.poses([np.eye(3)] * 2, samples=["a", "b"])
    assert ps.pose_auc(ps.pose_metrics(poses.sel(sample=["a"]), poses).fillna(0), [5]) == 0.5


@pytest.mark.parametrize("lazy", [False, True])
def test_points_may_be_selected_and_filled_but_not_counted_twice(lazy):
    spec = ps.freeze_spec(list("abc"), dask.array.from_array(XYZ) if lazy else XYZ, **SPEC)
    found = ps.make_predictions(spec, ["a", "b"], XYZ[:2] + np.diag([0.5, 3, 0])[:2], **MADE_BY)
    result = ps.point_residuals(found, spec)
    assert ps.summarize(result.fillna(0)).predicted_only_median_error_voxels == 1.75
    near = ps.summarize(result.where((result.error_voxels < 1).compute(), drop=True))
    assert (near.expected, near.within_tolerance) == (1, 1)
    with pytest.raises(ps.InputError, match=r"'a'.* is repeated"):
        ps.summarize(joined(result, result, dim="target"))


@pytest.mark.parametrize("factor", [2, 3])
def test_a_coarsened_panorama_is_scored_on_its_own_grid(rng, factor):
    values, valid = 1 + rng.random((2, 12, 24)), rng.random((12, 24)) > 0.05
    coarse = [ps.erp(side, valid=valid).coarsen(lat=factor, lon=factor).mean() for side in values]
    blocks = (12 // factor, factor, 24 // factor, factor)
    whole = valid.reshape(blocks).all((1, 3))
    plain = [ps.erp(side.reshape(blocks).mean((1, 3)), valid=whole) for side in values]
    assert ps.range_metrics(*coarse).mae == pytest.approx(float(ps.range_metrics(*plain).mae))


@pytest.mark.parametrize("name", ["मॉडल", "cafe\u0301"])
def test_a_run_may_be_named_in_any_script(name, tmp_path):
    archive, result = ps.Archive(tmp_path), ps.range_metrics(ranges(2, "a"), ranges(1, "a"))
    assert archive.add(result, name=name) == name
    assert archive.add(result, label=name).startswith(f"{name}-")


def along(data, rng):
    return rng.choice([row_dim(data), *data.indexes])


def through_netcdf(data, rng):
    return xr.load_dataset(plain_text(data.compute()).drop_encoding().to_netcdf())


def through_zarr(data, rng):
    data.drop_encoding().compute().to_zarr(store := {}, consolidated=False)
    return xr.open_zarr(store, consolidated=False)


def in_two(data, rng, dim):
    order = rng.permutation(data.sizes[dim])
    return data.isel({dim: order[:1]}), data.isel({dim: order[1:]})


def row_dim(data):
    return next(dim for dim in ("sample", "target", "pair") if dim in data.dims)


def some_rows(data, rng):
    dim = row_dim(data)
    return data.isel({dim: rng.permutation(data.sizes[dim])[: max(data.sizes[dim] - 1, 1)]})


def where_some_rows(data, rng):
    dim = row_dim(data)
    return data.where(
        xr.DataArray(np.arange(data.sizes[dim]) != 1, dims=dim), drop=rng.random() < 0.7
    )


def each_float(change):
    return lambda data, rng: data.assign(
        {n: change(v) for n, v in data.items() if v.dtype.kind == "f"}
    )


def selected(data, rng):
    dim = rng.choice(list(data.indexes) or [None])
    return data.sel({dim: rng.permutation(data[dim].values)}) if dim else data


def merged(data, rng):
    names = rng.permutation(list(data)).tolist()
    return xr.merge([data[names[:1]], data[names[1:]]], compat="no_conflicts", join="outer")


OPERATIONS = {
    "sortby": lambda d, rng: d.sortby(list(d.indexes), ascending=False) if d.indexes else d,
    "isel": some_rows,
    "sel": selected,
    "transpose": lambda d, rng: d.transpose(*rng.permutation(list(d.dims))),
    "roll": lambda d, rng: d.roll({along(d, rng): 1}, roll_coords=True),
    "concat": lambda d, rng: joined(*in_two(d, rng, row_dim(d)), dim=row_dim(d)),
    "twice": lambda d, rng: joined(d, some_rows(d, rng), dim=row_dim(d)),
    "merge": merged,
    "where": where_some_rows,
    "fillna": lambda d, rng: d.fillna(0) if "status" in d and "evaluator" in d.attrs else d,
    "astype": each_float(lambda v: v.astype("f8")),
    "arithmetic": each_float(lambda v: v * 2 / 2),
    "chunk": lambda d, rng: d.chunk({dim: 2 if dim == row_dim(d) else -1 for dim in d.dims}),
    "zarr": through_zarr,
    "netcdf": through_netcdf,
}


WITH_ROWS = [name for name, one in EVALUATORS.items() if name not in ("check", "support")]


def handled(data, rng, names=tuple(OPERATIONS)):
    """Apply a few operations, and give their names too."""
    steps = rng.choice(names, rng.integers(1, 4)).tolist()
    with warnings.catch_warnings(action="ignore"):  # xarray's and zarr's own, about dtypes
        for step in steps:
            data = OPERATIONS[step](data, rng)
    return data, steps


def figures_by_hand(result, labels, label):
    """Give the mean of each row's figures, from the untouched result, over the labels that stay."""
    rows = result.isel({row_dim(result): np.isin(result[label].values.astype(object), labels)})
    means = {name: name for name in result.attrs["metrics"]}
    means |= {"within_tolerance_rate": "within_tolerance", "exact_pair_rate": "pair_exact"}
    return {
        metric: np.nanmean(rows[name].values, axis=0)
        for metric, name in means.items()
        if name in rows and metric in result.attrs["metrics"] and rows[name].ndim == 1
    }, rows


def assert_figures(summary, result, labels, label, steps):
    by_hand, rows = figures_by_hand(result, labels, label)
    assert (summary.expected, len(labels)) == (rows.status.size,) * 2, steps
    assert by_hand
    for metric, value in by_hand.items():
        assert summary[metric] == pytest.approx(value, nan_ok=True), (metric, steps)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("scene", WITH_ROWS, indirect=True)
def test_no_handling_of_a_result_changes_a_figure_in_silence(scene):
    """The first sample is missing, so that there is something for `fillna` to spoil."""
    label, how = run_class(scene.evaluator).label, "pooled" if scene.evaluator.per_sample else None
    prediction = scene.data["worse"]
    prediction = prediction.sel(sample=SAMPLES[1:]) if label == "sample" else prediction
    result, answered = ps.evaluate(scene.protocol, prediction, scene.reference).compute(), 0
    for seed in range(25):
        changed, steps = handled(result, np.random.default_rng(seed))
        try:
            mean, pooled = ps.summarize(changed, "mean"), ps.summarize(changed, how)
        except ps.InputError:
            assert {"twice", "where"} & set(steps), steps
            continue
        labels, answered = changed[label].values.astype(object), answered + 1
        assert_figures(mean, result, labels, label, steps)
        plain = ps.summarize(figures_by_hand(result, labels, label)[1], how)
        xr.testing.assert_allclose(
            pooled.reindex_like(plain).reset_coords(drop=True), plain.reset_coords(drop=True)
        )
    assert answered > 15


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("scene", WITH_ROWS, indirect=True)
def test_no_handling_of_an_input_changes_a_figure_in_silence(scene):
    label, options = run_class(scene.evaluator).label, CASES[scene.evaluator.name].options
    sides = [scene.data["worse"], scene.reference]
    sides = [side.compute() if isinstance(side, xr.Dataset) else side for side in sides]
    result, answered = scene.evaluator.score(*sides, on_error="raise", **options).compute(), 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        side = rng.choice([i for i in (0, 1) if isinstance(sides[i], xr.Dataset)])
        # xarray itself writes no reader's attrs to netCDF, and blanks no spec's IDs.
        names = [n for n in OPERATIONS if n != "netcdf" and (n != "where" or label == "sample")]
        if "mesh" in sides[side]:  # objects, which xarray neither stores nor blanks
            names = [n for n in names if n not in ("zarr", "where")]
        changed, steps = handled(sides[side], rng, names)
        try:
            given = [changed if i == side else one for i, one in enumerate(sides)]
            found = scene.evaluator.score(*given, on_error="raise", **options).compute()
        except ps.ScroliqError:
            continue
        evaluated, answered = (
            found.isel({row_dim(found): found.status.values == "ok"}),
            answered + 1,
        )
        if label == "sample":
            assert set(evaluated[label].values) == set(changed[label].values), steps
        else:
            evaluated = found
        assert_figures(
            ps.summarize(evaluated, "mean"),
            result,
            evaluated[label].values.astype(object),
            label,
            steps,
        )
    assert answered > 3
