import shutil

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.engine import batches
from panorai_scroliq.runs.archive.identity import name_prefix, validate_name

from ...io.store.test_stores import DAMAGE
from .scenes import assert_same_run, files_of, points, scored, write_folders


def test_a_run_is_its_result_with_a_record(rooms, place):
    archive, result = ps.Archive(place), scored(rooms)
    name = archive.add(result, algorithm_id="net v2", algorithm_config={"layers": [1, 2]})
    assert name.startswith("net-v2-")
    run = archive.open(name)
    assert_same_run(run, result)
    assert run.attrs.keys() - result.attrs.keys() == {"run", "time", "algorithm_id"}
    assert archive.record(name) == ps.make_record(
        result, algorithm_id="net v2", algorithm_config={"layers": [1, 2]}
    )
    row = archive.runs().loc[name]
    assert (row.protocol_id, row.expected, row.evaluated) == ("rooms", 12, 12)
    assert row.mae == pytest.approx(5.5 / 4)
    assert archive.verify() == [name]


def test_many_samples_are_scored_in_several_graphs(rooms, place, monkeypatch):
    archive = ps.Archive(place)
    archive.add(scored(rooms), name="one")
    monkeypatch.setattr(batches, "SAMPLES_PER_GRAPH", 5)
    archive.add(scored(rooms), name="several")
    assert_same_run(archive.open("several"), scored(rooms))
    assert archive.record("several") == archive.record("one")


def test_plain_xarray_reads_a_run(rooms, place):
    ps.Archive(place).add(scored(rooms), name="first")
    run = xr.open_zarr(place, group="first", consolidated=False)
    np.testing.assert_allclose(run.mae, np.arange(12) / 4)
    assert run.sel(sample="s03").status.values == "ok"
    assert '"protocol_id":"rooms"' in run.attrs["protocol"]


def _inputs(evaluator, rng):
    def both(build):
        return [build(samples=["a", "b"]) for _ in range(2)]

    if evaluator == "feature":
        return both(lambda **labels: ps.features(rng.normal(size=(2, 5, 3)), **labels))
    if evaluator == "pose":
        return both(lambda **labels: ps.poses(np.tile(np.eye(3), (2, 1, 1)), **labels))
    values = {
        "range": lambda: rng.random((2, 16, 32)),
        "region": lambda: rng.random((2, 16, 32)) < 0.5,
        "class": lambda: rng.integers(0, 3, (2, 16, 32)),
        "image": lambda: rng.integers(0, 256, (2, 16, 32), np.uint8),
    }[evaluator]
    return both(lambda **labels: ps.erp(values(), **labels))


@pytest.mark.parametrize(
    ("evaluator", "options"),
    [
        ("range", {"lat_bins": [90, 0, -90]}),
        ("region", {}),
        ("class", {"classes": [0, 1, 2]}),
        ("image", {"data_range": 255}),
        ("feature", {"threshold_deg": 30}),
        ("pose", {}),
    ],
)
def test_every_per_sample_evaluator_is_archived(place, rng, evaluator, options):
    protocol = ps.freeze_protocol(evaluator, protocol_id="p", **options)
    result = ps.evaluate(protocol, *(side.chunk() for side in _inputs(evaluator, rng)))
    archive = ps.Archive(place)
    assert_same_run(archive.open(archive.add(result)), result)


def test_points_are_archived_and_stacked(place):
    archive = ps.Archive(place)
    near, far = (ps.point_residuals(*points(shift)) for shift in (1.0, 3.0))
    archive.add(near, name="near")
    archive.add(far.chunk(target=3), name="far")
    assert_same_run(archive.open("far"), far)
    assert archive.record("near").backend == "numpy"
    stacked = archive.stack()
    assert stacked.id.dims == ("target",)
    np.testing.assert_array_equal(stacked.error_voxels[:, :2], [[0, 1], [0, 3]])
    assert ps.summarize(stacked).within_tolerance_rate.values.tolist() == [0.5, 0.25]


def test_results_without_digests_are_told_apart_by_their_values(place):
    archive, truth = ps.Archive(place), ps.erp(np.ones((4, 8)))
    results = [ps.range_metrics(ps.erp(np.full((4, 8), v)).chunk(), truth) for v in (2.0, 3.0, 2.0)]
    names = [archive.add(result) for result in results]
    assert names[0] == names[2] != names[1]
    assert archive.runs().mae.tolist() == pytest.approx([1, 2])


def test_adding_a_run_again_writes_nothing(rooms, place):
    archive = ps.Archive(place)
    name = archive.add(scored(rooms))
    before = files_of(place)
    moved = shutil.move(rooms, rooms.with_name("moved"))
    assert archive.add(scored(moved)) == archive.add(scored(moved).compute()) == name
    assert archive.add(archive.open(name)) == name
    assert files_of(place) == before


def test_a_taken_name_is_refused_with_what_differs(rooms, place):
    archive = ps.Archive(place)
    archive.add(scored(rooms), name="a", algorithm_id="net")
    before = files_of(place)
    with pytest.raises(ps.StoreError, match="another 'algorithm_id'"):
        archive.add(scored(rooms), name="a", algorithm_id="other")
    with pytest.raises(ps.StoreError, match="differs in the protocol"):
        archive.add(scored(rooms, max_range=5), name="a")
    with pytest.raises(ps.StoreError, match="differs in the result's labels"):
        archive.add(scored(rooms).isel(sample=slice(None, None, -1)), name="a")
    write_folders(rooms, seed=1)
    with pytest.raises(ps.StoreError, match="differs in the prediction"):
        archive.add(scored(rooms), name="a")
    assert files_of(place) == before


def test_stacking_pairs_samples_by_label_and_refuses_what_does_not_compare(rooms, place):
    archive = ps.Archive(place)
    archive.add(scored(rooms).assign_coords(model="first"), name="a")
    archive.add(scored(rooms, max_range=5), name="capped")
    write_folders(rooms, seed=1)
    backwards = scored(rooms).isel(sample=slice(None, None, -1))
    archive.add(backwards.assign_coords(model="second"), name="b")
    np.save(rooms / "reference" / "s00.npy", np.ones((4, 8)))
    archive.add(scored(rooms), name="other")

    stacked = archive.stack(["a", "b"])
    np.testing.assert_allclose(stacked.mae.sel(run="b") - stacked.mae.sel(run="a"), 1)
    np.testing.assert_allclose(ps.summarize(stacked).mae, [1.375, 2.375])
    assert stacked.model.values.tolist() == ["first", "second"]
    assert archive.stack(["b"]).run.values.tolist() == ["b"]
    for other, cause in {"capped": "protocols", "other": "references"}.items():
        with pytest.raises(ps.InputError, match=f"'a' and '{other}' have different {cause}"):
            archive.stack(["a", other])


@pytest.mark.parametrize("damage", ["deleted", "truncated", "flipped"])
def test_a_damaged_run_is_an_error_and_never_a_score(rooms, place, damage):
    archive = ps.Archive(place)
    for name in "ab":
        archive.add(scored(rooms), name=name)
    DAMAGE[damage](place / "b/mae/c/0")
    with pytest.raises(ps.StoreError, match=r"1 of the 2 runs.*\n.*mae/c/0 of .*/b is"):
        archive.verify()
    with pytest.raises(ps.StoreError, match="mae/c/0"):
        ps.summarize(archive.open("b"))


def test_an_edited_figure_is_not_listed(rooms, place):
    archive = ps.Archive(place)
    for name in "ab":
        archive.add(scored(rooms), name=name)
    root = place / "a" / "zarr.json"
    root.write_text(root.read_text().replace('mae\\":1.', 'mae\\":0.'))
    with pytest.warns(ps.InputWarning, match="a/zarr.json was edited"):
        assert list(archive.runs().index) == ["b"]
    with pytest.raises(ps.StoreError, match="edited"):
        archive.record("a")


def test_a_new_archive_is_empty_and_other_places_are_refused(rooms, place):
    archive = ps.Archive(place)
    assert archive.runs().empty
    assert archive.clean() == []
    assert "0 finished" in archive._repr_html_()
    with pytest.raises(ps.StoreError, match="no archive"):
        archive.verify()
    assert not place.exists()
    ps.write_store(xr.Dataset({"v": 1}), place)
    for taken in (rooms, place):
        with pytest.raises(ps.StoreError, match="is no archive"):
            ps.Archive(taken).add(scored(rooms))


def test_mistakes_are_refused_before_any_work(rooms, place, no_compute):
    archive, result = ps.Archive(place), scored(rooms)
    with no_compute():
        for wrong, options, message in [
            (result, {"model": "x"}, "no field 'model'"),
            (result, {"name": "../up"}, "cannot be named"),
            (result.expand_dims(model=["a", "b"]), {}, "one model"),
            (result.drop_attrs(), {}, "not a result"),
        ]:
            with pytest.raises(ps.InputError, match=message):
                archive.add(wrong, **options)
    assert not place.exists()


def test_the_archive_names_its_runs_when_the_wrong_thing_is_opened(place):
    archive = ps.Archive(place)
    archive.add(ps.point_residuals(*points()), name="fit")
    with pytest.raises(ps.StoreError, match=r"no run 'fat'. It has 'fit'"):
        archive.open("fat")
    with pytest.raises(ps.StoreError, match=r"add the name of one to the path: 'fit'"):
        ps.open_store(place)


def test_any_label_gives_a_safe_name():

    @given(st.text() | st.sampled_from(["../..", "a/b", "_x", "日本" * 99, "a.", "𠀀" * 99]))
    def check(label):
        name = validate_name(f"{name_prefix(label) or 'points'}-0123456789")
        assert not set(name) & set('/\\:*?"<>|#%\0')

    check()


def test_users_text_stays_text_in_html(tmp_path):
    archive = ps.Archive(tmp_path / "<script>")
    archive.add(ps.point_residuals(*points()), algorithm_id="<script>alert(1)")
    page = archive._repr_html_()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 2
