"""What every plot promises: text stays text, nothing is clipped, and colours stay apart."""

import io
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from skimage.color import rgb2lab

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz

from .scenes import NAMES, panoramas, points, poses, ranges, svg_texts

LONG = "a_very_long_name_of_a_checkpoint_" * 5
RUNS = [*NAMES, LONG]


@pytest.fixture(scope="module")
def plots(tmp_path_factory):
    """Each plot, with the names that it must show."""
    prediction, reference = panoramas(np.random.default_rng(0), (6, 8, 16), samples=NAMES)
    prediction, reference = (
        side.drop_attrs().assign_attrs(units="$m$") for side in (prediction, reference)
    )
    masks = [ps.erp(side.valid.values, samples=NAMES) for side in (prediction, reference)]
    scored = {n: ranges([i, 2, 3], list("abc"), lat_bins=2) for i, n in enumerate(RUNS)}
    scroll = points([[0, 0, 0], [5, 9, 70], [3, 3, 3]], [1, 3, np.nan])
    maps = {"sample": "$x_1$", "projection": "equal_area"}
    folder = tmp_path_factory.mktemp("looks")
    write_tifxyz(folder / "fit" / "$x_1$", Spiral().xyz(np.arange(9)[None] / 9, np.c_[[100, 120]]))
    surface = ps.read_surface(folder / "fit", volume_root="scan", level=0)
    xyz = Spiral().xyz(np.array([1, 2]) / 9, 110)
    spec = ps.freeze_spec(["a", "b"], xyz, volume_root="scan", tolerance_voxels=2, fit_ids=["p"])
    judged = ps.judge_fit(surface, spec).result
    np.savetxt(folder / "box.txt", [[x, y] for x in (128, 384, 640, 896) for y in (180, 350)])
    box = ps.read_layouts(folder / "box.txt", shape=(512, 1024))
    normals = [ps.normals_from_range(side) for side in (prediction, reference)]
    return {
        "angle_map": (normals, {"sample": "$x_1$"}, ["$x_1$"]),
        "floor_plan": ([box, box], {}, []),
        "unrolled": ([ps.surface_checks(surface), "stretch"], {}, ["$x_1$"]),
        "rate_by": ([judged, "z"], {}, []),
        "examined": ([judged], {}, []),
        "cut": ([surface, 110], {}, []),
        "error_map": ((prediction, reference), {"sample": "$x_1$"}, ["$x_1$", "($m$)"]),
        "region_map": (masks, maps, ["$x_1$"]),
        "boundary_map": (masks, {"sample": NAMES[0]}, NAMES[:1]),
        "error_by_confidence": ((prediction, reference), {}, ["($m$)"]),
        "error_by_latitude": ([scored], {}, NAMES),
        "comparison": ([ps.compare(scored, resamples=100)], {}, NAMES),
        "progress": (
            [{n: run.assign_attrs(tags={"step": "$x_1$"}) for n, run in scored.items()}],
            {},
            NAMES,
        ),
        "pose_recall": ([dict.fromkeys(RUNS, poses([1, 3], 3))], {}, NAMES),
        "residual_curve": ([dict.fromkeys(RUNS, scroll)], {}, NAMES),
        "residuals_along_z": ([scroll], {}, []),
        "residual_cross_section": ([scroll], {}, []),
    }


@pytest.mark.parametrize(
    "name", sorted(set(ps.plot.__all__) - {"gallery", "overview", "write_report"})
)
def test_a_plot_keeps_text_as_text_and_fits_its_figure(plots, name):
    arguments, options, names = plots[name]
    pyplot.figure()  # the first figure chooses a backend
    settings = dict(matplotlib.rcParams)
    figure = getattr(ps.plot, name)(*arguments, **options).figure
    assert dict(matplotlib.rcParams) == settings

    figure.draw_without_rendering()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*drawn.min) and page.contains(*drawn.max)

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.BytesIO(), format="svg")
    texts = "\n".join(filter(None, svg_texts(svg.getvalue())))
    assert [name for name in names if name not in texts] == []

    own, open_figures = Figure().add_subplot(), pyplot.get_fignums()
    assert getattr(ps.plot, name)(*arguments, **options, ax=own) is own
    assert pyplot.get_fignums() == open_figures


# Linear RGB as full sight has it, and as the three kinds of dichromat do (Machado's matrices).
SIGHTS = [
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


@pytest.mark.parametrize("name", ["error_map", "region_map", "boundary_map"])
def test_no_state_looks_like_a_value_or_another_state_to_any_eye(plots, name):
    arguments, options, _ = plots[name]
    ax = getattr(ps.plot, name)(*arguments, **options)
    sets = [np.array([key.get_facecolor()]) for key in ax.get_legend().legend_handles]
    sets.append(ax.images[0].cmap(np.arange(256)) if name == "error_map" else np.ones((1, 4)))
    for sight in SIGHTS:
        seen = [(colours[:, :3] ** 2.2 @ np.transpose(sight)).clip(0, 1) for colours in sets]
        for first, second in combinations((rgb2lab(s ** (1 / 2.2)) for s in seen), 2):
            assert np.linalg.norm(first[:, None] - second, axis=-1).min() > 15
