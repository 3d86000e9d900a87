"""Plots of inputs that do not fit in memory."""

import dask.array as da

import panorai_scroliq as ps

from .bench_points import MILLION, write_stores
from .harness import Row, duration, in_new_process


def drawn(work, scratch, inputs, call, check, at_most):
    run = in_new_process(
        "import matplotlib, numpy as np, panorai_scroliq as ps\n"
        "matplotlib.use('agg')\n"
        f"{inputs}\n"
        f"ax = ps.plot.{call}\n"
        f"ax.figure.savefig({str(scratch / 'plot.png')!r})\n"
        f"assert {check}"
    )
    return Row(f"{work}: peak RSS", run.peak_mb, " MB", duration(run.seconds), at_most=at_most)


def bench_32k(scratch):
    rows = da.arange(16384, chunks=128, dtype="f4")[:, None]
    scene = 3 + da.sin(rows / 700) * da.cos(da.arange(32768, chunks=-1, dtype="f4") / 900)
    stores = {
        "range-p": ps.erp(scene * 1.1, confidence=-scene),
        "range-r": ps.erp(scene, valid=scene < 3.99),
        "region-p": ps.erp(scene > 3.41),
        "region-r": ps.erp(scene > 3.4),
    }
    for name, dataset in stores.items():
        ps.write_store(dataset, scratch / f"{name}.zarr")
    # The prediction is a tenth too far, so that its error follows from the scene.
    shown = "ax.images[0].get_array()"
    for kind, name, options, check in [
        ("range", "error_map", "relative=True", f"abs({shown} - 0.1).max() < 1e-6"),
        ("range", "error_map", "align='median', projection='equal_area'", f"{shown}.max() < 1e-5"),
        (
            "range",
            "error_by_confidence",
            "",
            "np.allclose(-0.1 * ax.lines[0].get_xdata(), ax.lines[0].get_ydata(), rtol=1e-4)",
        ),
        ("region", "boundary_map", "", f"{shown}.max() > {shown}.min()"),
    ]:
        paths = [str(scratch / f"{kind}-{side}.zarr") for side in "pr"]
        work = f"`plot.{name}` of one 32768x16384 panorama{', aligned' * ('align' in options)}"
        inputs = f"sides = map(ps.open_store, {paths})"
        yield drawn(work, scratch, inputs, f"{name}(*sides, {options})", check, 1000)


def bench_100_million_points(scratch):
    spec, predictions = write_stores(scratch, 100 * MILLION)
    inputs = (
        f"result = ps.point_residuals(ps.read_predictions({predictions!r}), ps.read_spec({spec!r}))"
    )
    lost = "'1,000,000' in ' '.join(text.get_text() for text in ax.get_legend().get_texts())"
    for name in ("residual_curve", "residuals_along_z", "residual_cross_section"):
        work = f"`plot.{name}` of 100 million targets"
        yield drawn(work, scratch, inputs, f"{name}(result)", lost, 2000)
