"""The paper's figure shows what was scored, of the chosen samples alone, and fits its page."""

import io
from itertools import combinations

import dask.array as da
import matplotlib
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from matplotlib import colormaps
from matplotlib.text import Text
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.sphere.panoramas.plots.maps import ERRORS

from .scenes import NAMES, panoramas, svg_texts

GREY, BLUE = (208, 208, 208), (48, 64, 208)
ROOMS = ["attic", "hall", "yard"]
RGB = {"dims": ("sample", "lat", "lon", "channel")}


def panels(figure):
    return {ax.get_label(): np.asarray(ax.images[0].get_array()) for ax in figure.axes if ax.images}


def remarks(figure):
    return {ax.get_label(): text.get_text() for ax in figure.axes for text in ax.texts}


def assert_as_numpy_draws(rng, chunks):
    prediction, reference = panoramas(rng, (3, 12, 24), samples=ROOMS)
    photographs = rng.integers(0, 256, (3, 12, 24, 3), np.uint8)
    options = {"max_range": 8, "align": "scale", "clip": (2, 7), "weighting": "pixel"}
    given = prediction.isel(sample=[2, 1]), reference, ps.erp(photographs, samples=ROOMS, **RGB)
    given = [one.chunk(chunks) if chunks else one for one in given]
    figure = ps.plot.gallery(
        {"net": given[0]},
        given[1],
        samples=["hall"],
        images=given[2],
        protocol=ps.freeze_protocol("range", protocol_id="x", **options),
        limits=(1, 9),
        vmax=0.5,
    )
    p, r = prediction.value.values[1], reference.value.values[1]
    counts = reference.support.values[1] & (r <= 8)
    both = counts & ~np.isnan(p)
    p = (p * (p * r)[both].sum() / (p * p)[both].sum()).clip(2, 7)
    drawn, error = panels(figure), abs(p - r) / r
    for name, colours, shown in [
        ("reference", colormaps["magma_r"]((r - 1) / 8), counts),
        ("net", colormaps["magma_r"]((p - 1) / 8), both),
        ("net: error", ERRORS(error / 0.5), both),
    ]:
        states = np.where(counts[..., None], BLUE, GREY)
        expected = np.where(shown[..., None], 255 * colours[..., :3], states)
        np.testing.assert_allclose(drawn[f"hall: {name}"], expected, atol=4)
    np.testing.assert_array_equal(drawn["hall: image"], photographs[1])
    assert remarks(figure) == {
        "hall: net": f"{1 - both.sum() / counts.sum():.1%} left out",
        "hall: net: error": f"{error[both].mean():.3f}",
    }


@pytest.mark.parametrize("chunks", [None, {"lat": 7, "lon": 13}])
def test_each_panel_is_as_numpy_draws_it(rng, chunks):
    assert_as_numpy_draws(rng, chunks)


@pytest.mark.thorough
def test_it_is_the_same_on_a_cluster(rng, cluster):
    with Client(cluster):
        assert_as_numpy_draws(rng, {"sample": 1, "lat": 7})


def test_it_reads_only_its_samples_and_shares_its_scales():
    def read(block, block_id=None):
        assert block_id[0] != 1, "The hall is not shown."
        return block * (1 + block_id[0])

    stack = da.ones((3, 4, 8), chunks=(1, 4, 8)).map_blocks(read, meta=np.empty((0, 0, 0)))
    reference = ps.erp(stack, samples=ROOMS)
    models = reference.value * xr.DataArray([1.1, 1.4], {"model": ["a", "b"]})
    whole = ps.erp(np.ones((3, 4, 8)) * [[[1]], [[2]], [[3]]], samples=ROOMS)
    pinned = ps.freeze_protocol("range", protocol_id="x", reference=whole)
    given = {"images": reference, "protocol": pinned.signature}
    drawn = panels(ps.plot.gallery(models, reference, samples=["yard", "attic"], **given))
    for name, colour in [
        ("attic: reference", colormaps["magma_r"](0.0)),
        ("attic: b", colormaps["magma_r"](0.2)),
        ("yard: reference", colormaps["magma_r"](1.0)),
        ("yard: a: error", ERRORS(0.25)),
        ("attic: b: error", ERRORS(1.0)),
    ]:
        np.testing.assert_allclose(drawn[name][0, 0], 255 * np.array(colour[:3]), atol=4)


def test_scattered_pixels_and_whole_samples_that_are_left_out_show(rng):
    reference = ps.erp(np.ones((2, 256, 512)), samples=["a", "b"])
    holed = ps.erp(reference.value, valid=rng.random((256, 512)) > 0.1)
    figure = ps.plot.gallery({"x": holed, "y": holed.isel(sample=[0])}, reference, width=2)
    blue = {name: (pixels == BLUE).all(axis=-1) for name, pixels in panels(figure).items()}
    assert blue["a: x"].shape[1] < 256 and blue["a: x"].mean() == pytest.approx(0.1, abs=0.01)
    assert blue["b: y"].all() and blue["b: y: error"].all() and not blue["b: reference"].any()
    assert remarks(figure)["b: y"] == "missing"


@pytest.mark.parametrize(("count", "has_images"), [(1, True), (4, False), (5, True)])
def test_it_fits_a_page_and_names_stay_text(count, has_images):
    reference = ps.erp(np.ones((1, 4, 8)), samples=["$a$"], units="$m$")
    names = ["$x_1$", "a_very_long_name_of_a_checkpoint_" * 5, *NAMES[:2], NAMES[-1]][:count]
    models = dict.fromkeys(names, reference.value * 2)
    figure = ps.plot.gallery(models, reference, images=reference if has_images else None)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.BytesIO(), format="svg")
    assert {"$a$", "$x_1$", "range ($m$)"} <= set(svg_texts(svg.getvalue()))
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue() and figure.get_figwidth() == 7
    figure.draw_without_rendering()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches
    np.testing.assert_allclose(drawn.extents, page.extents, atol=0.05)
    assert {text.get_size() for text in figure.findobj(Text) if text.get_text()} == {7, 8}
    boxes = [one.get_window_extent() for one in (*figure.texts, *figure.axes)]
    assert not any(a.fully_overlaps(b) for a, b in combinations(boxes, 2))


def test_other_evaluators_and_a_photograph_of_a_band():
    labels = np.tile([0, 0, 7, 9], (2, 1))
    figure = ps.plot.gallery(ps.erp(labels * 0), ps.erp(labels), classes=[0, 7], ignore=9)
    true, predicted, _ = panels(figure).values()
    assert (true == predicted)[0].all(axis=1).tolist() == [True, True, False, True]
    assert tuple(true[0, 3]) == GREY

    band = ps.erp(np.ones((2, 8), bool), lat_range=(90, 0))
    sky = np.repeat([1.0, 0.0], 4)[:, None] * np.ones(16)
    assert (panels(ps.plot.gallery(band, band, images=ps.erp(sky)))["0: image"] == 255).all()


@ps.pixel_metric(better="lower")
def too_far(prediction, reference):
    return prediction > reference


def test_an_own_metric_is_printed_if_asked_and_else_needs_no_code():
    sides = ps.erp([[1.5, 1.0]]), ps.erp([[1.0, 1.0]])
    frozen = ps.freeze_protocol("range", protocol_id="x", metrics=[too_far], lat_bins=2)
    protocol = ps.EvaluationProtocol.from_json(frozen.to_json())
    for metric, figure in (None, "0.250"), (too_far, "0.500"):
        drawn = ps.plot.gallery(*sides, protocol=protocol, metric=metric)
        assert list(remarks(drawn).values()) == [figure]
    assert "mae 0.25" in ps.plot.error_map(*sides, protocol=protocol).get_title("left")


def test_refusals(rng):
    prediction, reference = panoramas(rng, (2, 4, 8), samples=["a", "b"])
    protocol = ps.freeze_protocol("range", protocol_id="x")
    for given, options, message in [
        (prediction, {"samples": ["z"]}, "reference has no sample 'z'"),
        (prediction, {"samples": []}, "samples is empty"),
        (prediction, {"images": reference.isel(sample=[0])}, "images has no sample 'b'"),
        (prediction, {"protocol": protocol, "max_range": 3}, "fixes every option"),
        (prediction, {"protocol": "pose"}, "pose"),
        (prediction, {"metric": "abs_rell"}, "abs_rell"),
        (prediction, {"limits": (3, 1)}, "limits"),
        (prediction.isel(sample=[0]), {}, "No prediction has the sample 'b'"),
        (prediction.assign_coords(sample=["c", "d"]), {}, "has none of 'a', 'b'"),
        ({"net": prediction.drop_vars("valid")}, {}, "'net'.*The prediction is nan"),
        ([prediction], {}, "by name"),
    ]:
        with pytest.raises(ps.ScroliqError, match=message):
            ps.plot.gallery(given, reference, **options)


@pytest.mark.parametrize("name", ["error_map", "angle_map", "region_map", "boundary_map"])
def test_a_map_takes_a_protocol_and_is_bare(rng, name):
    kind = {"error_map": "range", "angle_map": "normal"}.get(name, "region")
    values = 1 + rng.random((2, 4, 8, 3))
    values = {"range": values[..., 0], "normal": values, "region": values[..., 0] > 1.5}[kind]
    sides = [ps.erp(v, dims=RGB["dims"][1 : v.ndim + 1]) for v in values]
    plot, protocol = (
        getattr(ps.plot, name),
        ps.freeze_protocol(kind, protocol_id="x", max_abs_lat=30),
    )
    plot(*sides, protocol=protocol, bare=True).figure.savefig(png := io.BytesIO(), dpi=1)
    layers = [im.to_rgba(im.get_array(), bytes=True) for im in plot(*sides, max_abs_lat=30).images]
    expected = np.where(layers[-1][..., 3:], layers[-1], layers[0])
    np.testing.assert_array_equal(Image.open(png), expected)
    with pytest.raises(ps.InputError, match="the protocol of pose"):
        plot(*sides, protocol=ps.freeze_protocol("pose", protocol_id="x"))
