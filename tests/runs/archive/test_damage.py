"""Evidence cannot lie about damage."""

import shutil

import numpy as np
import pytest
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem

import panorai_scroliq as ps
from panorai_scroliq.io.store.folder import Folder


def test_a_store_without_its_manifest_is_damaged_and_a_copy_by_xarray_is_not(tmp_path):
    ps.write_store(ps.erp(np.ones((2, 2, 4)), samples=[1, 2]), store := tmp_path / "store")
    xr.open_zarr(store, consolidated=False)[["value"]].to_zarr(
        tmp_path / "copy", consolidated=False
    )
    shutil.rmtree(store / "_manifest")
    with pytest.raises(ps.StoreError, match="lost its _manifest"):
        ps.open_store(store)
    assert ps.open_store(tmp_path / "copy").value.sum() == 16


def test_a_run_without_its_root_is_named_kept_and_resumed(tmp_path, command):
    np.save(tmp_path / "a.npy", np.ones((2, 4)))
    archive, sides = (
        tmp_path / "runs",
        [f"--{side}={tmp_path / 'a.npy'}" for side in ("prediction", "reference")],
    )
    score = ["score", "range", *sides, "--archive", archive, "--run", "a"]
    assert command(*score).code == 0
    (archive / "a/zarr.json").unlink()
    for line, code in [
        (["verify", archive], 1),
        (["runs", archive], 0),
        (["runs", archive, "--clean"], 0),
    ]:
        ran = command(*line)
        assert (ran.code, "resumes it" in ran.err, "--clean" in ran.err) == (code, True, False)
    assert (command(*score).code, command("verify", archive).code) == (0, 0)
    (archive / "a/zarr.json").unlink()
    shutil.rmtree(archive / "a/_manifest")
    ran = command("verify", archive)
    assert (ran.code, "no root and no manifest" in ran.err) == (2, True)


def test_a_lost_race_is_told_from_an_outage_by_looking(monkeypatch, tmp_path):
    folder = Folder.at(f"memory://{tmp_path.name}")
    assert folder.create("won", b"theirs")

    def conflict(*_, **__):
        raise OSError("409 ConditionalRequestConflict")

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", conflict)
    assert not folder.create("won", b"ours")
    with pytest.raises(ps.StoreError, match="409"):
        folder.create("free", b"ours")
