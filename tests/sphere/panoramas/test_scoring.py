"""What holds for every evaluator of panoramas."""

import pickle
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.sphere.geometry.grid import Grid
from panorai_scroliq.sphere.panoramas.glimpses import Glimpse
from panorai_scroliq.sphere.panoramas.tiles import Tile

from ..brute_force import assert_close, sphere

LABELS = list("abcde")
SHAPE = (len(LABELS), 16, 24)
EVALUATORS = {
    "range": (partial(ps.range_metrics, align="median"), lambda x: 1 + x),
    "region": (partial(ps.region_metrics, boundary_tolerance_deg=14), lambda x: x < 0.1),
    "class": (partial(ps.class_metrics, classes=3, ignore=3), lambda x: (4 * x).astype(int)),
    "image": (partial(ps.image_metrics, data_range=1), lambda x: x),
}


@pytest.fixture(params=EVALUATORS)
def case(request, rng):
    function, convert = EVALUATORS[request.param]
    sides = [
        sphere(convert(rng.random(SHAPE)), valid=rng.random(SHAPE) < 0.995, samples=LABELS)
        for _ in range(2)
    ]
    return function, *sides


def assert_same(found, expected):
    xr.testing.assert_allclose(found.compute(), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({"sample": 2}, None), ({"lat": 9}, {"sample": 3, "lat": 6, "lon": 13})],
    ids=str,
)
def test_chunks_and_the_order_of_samples_change_nothing(case, ours, theirs, no_compute):
    function, prediction, reference = case
    expected = function(prediction, reference, lat_bins=3)
    shuffled = prediction.isel(sample=[3, 0, 4, 2, 1]).transpose("lon", "sample", "lat")
    with no_compute():
        lazy = function(
            shuffled.chunk(ours), reference.chunk(theirs) if theirs else reference, lat_bins=3
        )
    assert_same(pickle.loads(pickle.dumps(lazy)), expected)


def test_worker_processes_give_the_same_result(case, cluster):
    function, prediction, reference = case
    with Client(cluster):
        found = function(prediction.chunk(sample=3, lat=9), reference).compute()
    assert_same(found, function(prediction, reference))


def test_input_that_is_persisted_on_workers_can_be_read_again(case, cluster):
    function, prediction, reference = case
    with Client(cluster):
        held = prediction.chunk(lat=9).persist()
        found = function(held, reference, on_error="record").compute()
    assert_same(found, function(prediction, reference))


def test_each_pass_reads_its_own_chunks_so_that_none_waits_in_memory():
    reads = []

    def counted(block):
        reads.append(block.shape)
        return block

    value = dask.array.ones((8, 8), chunks=(2, 8)).map_blocks(counted, meta=np.empty((0, 0)))
    south_up = sphere(value).isel(lat=slice(None, None, -1))
    ps.range_metrics(south_up, sphere(np.ones((8, 8))), align="median").compute()
    assert len(reads) == 3 * 4


def test_a_roll_in_longitude_changes_nothing(case):
    function, *sides = case
    assert_same(function(*(side.roll(lon=7) for side in sides)), function(*sides))


@pytest.mark.parametrize("chunks", [None, {"sample": 1}, {"lat": 9}], ids=str)
@pytest.mark.parametrize("kept", [["d", "a"], ["c"], []])
def test_a_missing_sample_stays_with_its_reference_area(case, chunks, kept):
    function, prediction, reference = case
    full, fewer = function(prediction, reference), prediction.sel(sample=kept)
    result = function(fewer.chunk(chunks) if chunks else fewer, reference).compute()
    assert_same(result.sel(sample=kept), full.sel(sample=kept))
    lost = result.drop_sel(sample=kept)
    assert set(lost.status.values) == {"missing"}
    assert_close(lost, {"coverage": 0, "supported_area": full.supported_area.drop_sel(sample=kept)})
    first = next(m for m in result.attrs["metrics"] if m != "coverage")
    assert_close(lost, {first: 0 if "iou" in first else np.nan})


@pytest.mark.parametrize("chunks", [None, {"model": 1, "lon": 13}], ids=str)
def test_models_are_scored_against_one_reference(case, chunks):
    function, prediction, reference = case
    models = xr.concat([prediction, reference], "model").assign_coords(model=["net", "oracle"])
    result = function(models.chunk(chunks) if chunks else models, reference)
    assert_same(result.sel(model="net", drop=True), function(prediction, reference))
    assert_same(result.sel(model="oracle", drop=True), function(reference, reference))


def test_latitude_bands_add_up_to_the_whole(case):
    function, *sides = case
    whole, banded = function(*sides), function(*sides, lat_bins=[-30, 89.9, 30])
    whole, banded = whole.drop_vars("scored_as"), banded.drop_vars("scored_as")
    assert banded.lat_bin_south.values.tolist() == [89.9, 30, -30, -90]
    assert_same(banded[whole.attrs["metrics"]], whole[whole.attrs["metrics"]])
    assert_same(banded.supported_area.sum("lat_bin"), whole.supported_area)


def test_a_prediction_cannot_narrow_the_support(case):
    function, prediction, reference = case
    north = prediction.support & (prediction.lat > 0)
    result = function(prediction.assign(support=north), reference)
    assert_same(result, function(prediction.assign(valid=prediction.valid & north), reference))
    assert (result.coverage < 0.6).all()


@pytest.mark.parametrize(
    ("labels", "words"), [(list("abcdz"), "lacks: 'z'"), (list("abcda"), "repeats the sample 'a'")]
)
def test_unknown_and_repeated_labels_are_refused(case, labels, words):
    function, prediction, reference = case
    with pytest.raises(ps.InputError, match=words):
        function(prediction.assign_coords(sample=labels), reference)


@pytest.mark.parametrize("chunks", [{}, {"lat": 3}], ids=str)
def test_an_unreadable_file_fails_alone_and_only_in_the_prediction(tmp_path, chunks):
    for label in "abc":
        np.save(tmp_path / f"{label}.npy", np.full((4, 8), 2.0))
    (tmp_path / "b.npy").write_bytes((tmp_path / "b.npy").read_bytes()[:-9])
    files = ps.read_panoramas(tmp_path).chunk(chunks)
    ones = sphere(np.ones((3, 4, 8)), samples=list("cba"))
    result = ps.range_metrics(files, ones, align="median", on_error="record").compute()
    assert result.status.values.tolist() == ["ok", "failed", "ok"]
    assert "b.npy" in result.reason.sel(sample="b").item()
    assert_close(result, {"align_scale": [0.5, np.nan, 0.5], "supported_area": 4 * np.pi})
    for sides, on_error in [((files, ones), "raise"), ((files, files), "record")]:
        with pytest.raises(ps.InputError, match=r"b\.npy"):
            ps.range_metrics(*sides, on_error=on_error).compute()


def test_an_outage_is_not_a_failed_sample():
    def unreachable(block):
        raise ConnectionError("no route")

    value = dask.array.ones((4, 8)).map_blocks(unreachable, dtype=float, name="decode-file")
    with pytest.raises(ConnectionError):
        ps.range_metrics(sphere(value), sphere(np.ones((4, 8))), on_error="record").compute()


@pytest.mark.parametrize("chunks", [None, {"lat": 1, "lon": 3}], ids=str)
class TestResizing:
    def error(self, prediction, expected, chunks, **options):
        reference = sphere(np.array(expected, float), valid=True)
        result = ps.range_metrics(prediction, reference.chunk(chunks or {}), **options).compute()
        return float(result.mae), float(result.coverage)

    def test_nearest_matches_centres(self, chunks):
        prediction = sphere([np.arange(12.0)])
        assert self.error(prediction, [[1, 4, 7, 10]] * 2, chunks, resize="nearest") == (0, 1)

    def test_bilinear_wraps_in_longitude(self, chunks):
        prediction = sphere([[0.0, 4.0], [8.0, 12.0]])
        expected = np.add.outer([0, 2, 6, 8], [1, 1, 3, 3])
        assert self.error(prediction, expected, chunks, resize="bilinear") == (0, 1)

    def test_bilinear_never_blends_invalid_pixels(self, chunks):
        prediction = sphere([[5.0, np.nan]], valid=[[True, False]])
        assert self.error(prediction, [[5] * 4] * 2, chunks, resize="bilinear") == (0, 0.5)

    def test_the_reference_shrinks_from_the_corner(self, chunks):
        source = np.arange(30).reshape(3, 10)
        prediction = sphere(source[np.ix_([0, 1], [0, 2, 5, 7])])
        assert self.error(prediction, source, chunks, resize_reference=(2, 4)) == (0, 1)


@pytest.mark.parametrize(
    ("score", "options"),
    [
        (ps.range_metrics, {"align": "scale"}),
        (ps.range_metrics, {"metrics": ["edge_f1", "seam_error", "normal_error_deg"]}),
        (ps.range_metrics, {"metrics": ["edge_f1"], "align": "median"}),
        (ps.image_metrics, {"data_range": 9}),
    ],
)
def test_only_a_few_bands_are_in_memory_at_a_time(score, options):
    def holds_pixels(value):
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.shape[-2:] == (6, 720)
        inside = getattr(value, "__dict__", value)
        inside = inside.values() if isinstance(inside, dict) else getattr(inside, "flat", inside)
        return (
            not isinstance(value, str | np.generic)
            and np.iterable(inside)
            and any(map(holds_pixels, inside))
        )

    def count(key, result, graph, state, worker):
        held.append(sum(map(holds_pixels, state["cache"].values())))

    held, side = [], sphere(1 + da.random.default_rng(0).random((360, 720), chunks=(6, 720)))
    with Callback(posttask=count):
        score(side.assign(value=side.value * 2), side, **options).compute(scheduler="sync")
    assert 0 < max(held) < 20  # of 60


@pytest.mark.parametrize("rows", [1, 9, 64])
def test_a_glimpse_keeps_no_tile_in_memory(rows):
    plane, mask = np.ones((rows, 1024)), np.ones((rows, 1024), bool)
    glimpse = Glimpse.of_tile(Grid(512, 1024), Tile(plane, plane, mask))
    assert all(getattr(array, "base", None) is None for array in vars(glimpse).values())
