import pytest

from panorai_scroliq.engine import elements

from .scenes import write_folders


@pytest.fixture
def rooms(tmp_path, monkeypatch):
    """Two folders of twelve panoramas, which are scored in three batches."""
    monkeypatch.setattr(elements, "SAMPLES_PER_CHUNK", 4)
    write_folders(tmp_path / "rooms")
    return tmp_path / "rooms"


@pytest.fixture
def place(tmp_path):
    return tmp_path / "archive.zarr"
