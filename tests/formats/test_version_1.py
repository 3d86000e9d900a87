"""The files under v1/ were written by release 0.1.0. Later releases must open them as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps

V1 = Path(__file__).parent / "v1"


def test_panoramas():
    rooms = ps.open_store(V1 / "rooms")
    np.testing.assert_array_equal(rooms.value, np.arange(16, dtype="f4").reshape(2, 2, 4))
    assert (rooms.sample.values.tolist(), rooms.units) == (["hall", "café"], "m")
    assert ps.range_metrics(rooms, rooms).comparable_count.values.tolist() == [7, 8]


def test_a_spec_still_matches_its_digest(command):
    spec = ps.read_spec(V1 / "spec")
    assert spec.id.values.tolist() == ["a", "=b", "c\n", "dé"]
    assert command("verify", V1 / "spec").code == 0


def test_an_archive():
    archive = ps.Archive(V1 / "archive")
    assert archive.verify() == ["depth", "fit"]
    assert archive.runs().missing.to_dict() == {"depth": 1, "fit": 1}
    depth = archive.open("depth")
    assert depth.status.values.tolist() == ["ok", "missing"]
    assert float(ps.summarize(depth, "pooled").mae) == pytest.approx(0.5)
    assert archive.record("depth").metrics["coverage"] == pytest.approx(0.5)
    assert float(ps.summarize(archive.open("fit")).within_tolerance_rate) == 0.25
    plain = xr.open_zarr(V1 / "archive", group="fit", consolidated=False)
    np.testing.assert_array_equal(plain.error_voxels, [0, 3, np.nan, np.nan])


def test_an_archive_takes_further_runs(tmp_path):
    archive = ps.Archive(shutil.copytree(V1 / "archive", tmp_path / "archive"))
    rooms = ps.open_store(V1 / "rooms")
    archive.add(ps.evaluate(archive.record("depth").protocol, rooms, rooms), name="exact")
    mae = ps.summarize(archive.stack(["depth", "exact"])).mae
    np.testing.assert_allclose(mae, [0.5, 0])
