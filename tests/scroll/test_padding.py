"""A grid that is mostly padding is cropped, which must change no figure and no place."""

import numpy as np
import pytest
import tifffile
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.mesh.comparison.evaluate import Shape
from panorai_scroliq.mesh.files import surfaces
from panorai_scroliq.mesh.surface import Padding
from panorai_scroliq.scroll.splitting.collections import _patch_targets

from .cases import Spiral
from .surface_cases import read
from .test_scorecard import RENAMED, split


def pad(folder, values):
    for path in folder.glob("*/?.tif"):
        plane = np.pad(tifffile.imread(path), [(37, 60), (21, 9)], constant_values=-1)
        tifffile.imwrite(path, plane)
        if values:
            columns = np.indices(plane.shape)[1]
            tifffile.imwrite(path.with_name("winding.tif"), (columns / 100).astype("f4"))
            tifffile.imwrite(path.with_name("overlap_mask.tif"), (columns < 23).astype("u1"))


def all_of(folder, spec):
    surface = read(folder)
    judged = ps.judge_fit(surface, spec, control_draws=1).result
    places = _patch_targets(surface.meshes[0])
    vertices = Shape.of([surface.meshes[0].load()], "first").mesh.vertices
    others = surface.sha256, places["id"].tolist(), places["xyz"], vertices
    return surface, judged, ps.surface_checks(surface).compute(), others


@pytest.mark.parametrize(
    ("case", "name", "values"),
    [
        ("overlapping", "w{:03d}", False),
        pytest.param("exact", "w{:03d}", False, marks=pytest.mark.thorough),
        pytest.param("exact", RENAMED, False, marks=pytest.mark.thorough),
        pytest.param("swapped", RENAMED, True, marks=pytest.mark.thorough),
    ],
)
def test_cropping_changes_nothing(tmp_path, monkeypatch, case, name, values):
    spec = ps.read_spec(split(tmp_path))
    Spiral().write(tmp_path / "fit", case, name)
    pad(tmp_path / "fit", values)
    monkeypatch.setattr(surfaces, "KEPT_VERTICES", 0 if values else 2**22)
    cropped = all_of(tmp_path / "fit", spec)
    monkeypatch.setattr(Padding, "around", lambda _: Padding())
    whole = all_of(tmp_path / "fit", spec)
    assert 2 * cropped[0].parts[0].outline.vertices < whole[0].parts[0].outline.vertices
    for ours, theirs in zip(cropped[1:3], whole[1:3], strict=True):
        xr.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    np.testing.assert_equal(cropped[3], whole[3])
