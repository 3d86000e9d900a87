"""Where meshes meet: the pieces of a surface, and ends that overlap."""

from itertools import product

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.mesh import nearest
from panorai_scroliq.mesh.places import probe
from panorai_scroliq.scroll.checks.faces import soundness

from .cases import Spiral
from .gauntlet import write_obj, write_tifxyz
from .surface_cases import flat, read
from .test_scorecard import split


def pieces(surface):
    return probe(surface, np.zeros((1, 3)), np.zeros(1, int), 1).compute().pieces


@pytest.mark.parametrize(("case", "expected"), [("exact", 1), ("swapped", 5)])
def test_pieces_are_counted_across_seams_where_no_point_reaches(tmp_path, case, expected):
    Spiral().write(tmp_path, case)
    assert pieces(read(tmp_path)) == expected
    folded = flat(50, [0, 10, 20, 10, 0], [0, 10, 20])[..., [0, 2, 1]] + 5
    write_tifxyz(tmp_path / "folded", folded)
    assert pieces(read(tmp_path)) == expected + 1


SPIRAL = Spiral()
FORMS = ["w{:03d}", "piece-{0}{0}x", "piece-{0}{0}x.obj"]


def write(folder, grids, form=FORMS[1]):
    folder.mkdir(exist_ok=True)
    for number, grid in enumerate(grids, SPIRAL.first):
        (write_obj if form.endswith("obj") else write_tifxyz)(folder / form.format(number), grid)
    return read(folder)


def wrap(start, stop, rng=None, shift=lambda turns: 0):
    """A stretch of the spiral. With ``rng``, its ends are ragged, and it is a little noisy."""
    columns = int(2 * np.pi * SPIRAL.pitch * stop * (stop - start) / 10)
    turns, z = np.meshgrid(np.linspace(start, stop, columns), np.arange(1000, 1401, 20.0))
    radius = SPIRAL.pitch * turns + shift(turns)
    grid = SPIRAL.xyz(turns, z)
    grid[..., :2] = 2000 + (grid[..., :2] - 2000) * (radius / (SPIRAL.pitch * turns))[..., None]
    if rng:
        first, last = rng.integers(0, 5, (2, len(z), 1))
        grid += rng.normal(0, 0.2, grid.shape)
        grid[(np.arange(columns) < first) | (np.arange(columns) >= columns - last)] = -1
    return grid


def faults(surface):
    checks = ps.surface_checks(surface).compute()
    assert soundness(surface).compute()["sound_area"] == pytest.approx(float(checks.sound_area))
    return int((checks.crossing | checks.doubled).sum())


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return ps.read_spec(split(tmp_path_factory.mktemp("seams")))


def verdicts(surface, spec):
    verdict = ps.judge_fit(surface, spec, control_draws=1)
    return verdict.sheets.verdict, verdict.layers.verdict


@pytest.mark.parametrize(
    ("case", "form"),
    [*product(["exact", "ragged"], FORMS[:2]), *product(["overlapping", "barely"], FORMS)],
)
def test_ends_that_overlap_are_one_sheet(tmp_path, rng, spec, form, case):
    grids = [Spiral().winding(case, n) for n in range(5, 13)]
    if case == "ragged":  # and every other one runs the other way
        grids = [wrap(n - 0.05, n + 1.08, rng)[:, :: (-1) ** n] for n in range(5, 13)]
    elif case == "barely":
        grids = [wrap(n, n + 1.003) for n in range(5, 13)]
    surface = write(tmp_path, grids, form)
    assert (faults(surface), pieces(surface)) == (0, 1)
    assert verdicts(surface, spec) == ("pass", "pass")


def test_overlaps_hold_between_packs(tmp_path, monkeypatch):
    monkeypatch.setattr(nearest, "PACK_TRIANGLES", 40)
    assert faults(write(tmp_path, [wrap(n, n + 1.04) for n in (5, 6, 7)])) == 0


def test_ragged_ends_that_leave_a_strip_are_joined(tmp_path):
    grid = wrap(5, 7)
    past = np.arange(grid.shape[1]) - 3 * (np.arange(len(grid))[:, None] // 4) > 70
    grids = [np.where(side[..., None], grid, -1) for side in (~past, past)]
    surface = write(tmp_path, grids)
    assert (faults(surface), pieces(surface)) == (0, 1)


FAULTS = {
    "written twice": [wrap(5, 6.04), wrap(6, 7.04), wrap(6, 7.04)],
    "written twice, from another start": [wrap(5, 6), wrap(5.1, 6.1)],
    "written twice, a little further on": [wrap(5, 6.04), wrap(5.02, 6.06)],
    "a slip": [
        wrap(5, 6.04),
        wrap(6, 7.04, shift=lambda t: -np.interp(t, [6.4, 6.5, 6.6, 6.7], [0, 20, 20, 0])),
    ],
    "ends that cross": [wrap(5, 6.1), wrap(6, 7, shift=lambda t: np.minimum(200 * (t - 6.05), 10))],
    "an end on a layer": [
        wrap(5, 6, shift=lambda t: np.interp(t, [5.9, 5.96], [0, 20])),
        wrap(6.5, 7.4),
    ],
    "ends that part between": [
        wrap(5, 6.2),
        wrap(6, 7, shift=lambda t: np.interp(t, [6.02, 6.06, 6.14, 6.18], [0, 9, 9, 0])),
    ],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_near_an_end_stay_faults(tmp_path, form, fault):
    surface = write(tmp_path, FAULTS[fault], form)
    assert faults(surface) > 30
    # The numbers tell which of two copies goes on from the winding before them.
    joined = fault == "a slip" or (fault, form) == ("written twice", FORMS[0])
    assert sum(seam.overlaps for seam in surface.seams) == joined


@pytest.mark.parametrize("form", FORMS[:2])
def test_swapped_windings_do_not_pass(tmp_path, spec, form):
    Spiral().write(tmp_path, "swapped", form)
    assert verdicts(read(tmp_path), spec) != ("pass", "pass")


def test_real_wraps_are_three_layers_and_one_cut_in_two_is_one(real_data, tmp_path, rng):
    wraps = read(real_data / "scroll" / "pherc0343p")
    assert (wraps.seams, pieces(wraps)) == ((), 3)
    grid = wraps.meshes[1].load().xyz[150:300]
    columns = np.arange(grid.shape[1]) + rng.integers(0, 6, (len(grid), 1))
    between = (grid + np.roll(grid, -1, axis=1)) / 2 + rng.normal(0, 0.3, grid.shape)
    grid[columns > 260], between[columns < 230] = np.nan, np.nan
    surface = write(tmp_path, np.nan_to_num([grid, between], nan=-1))
    assert (faults(surface), pieces(surface)) == (0, 1)
