"""Folders, read and then scored as a user would."""

import json

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.core.errors import SampleError
from panorai_scroliq.sphere.panoramas.files import loading

from ...io.picture_files import pillow, put

ROOM = r"(?P<scene>scene_\d+)/2D_rendering/(?P<room>\d+)/panorama/full/depth"
MILLIMETRES = np.full((4, 8), 2000, np.uint16)
METRES = np.full((4, 8), 2.5, np.float32)


def test_a_structured3d_tree_scores_against_a_flat_folder(tmp_path):
    rooms = [("scene_03250", 123), ("scene_03250", 7), ("scene_03251", 123), ("scene_00001", 1)]
    lines = []
    for scene, room in rooms:
        folder = f"Structured3D/{scene}/2D_rendering/{room}/panorama"
        colour = pillow(np.zeros((4, 8, 3), np.uint8))
        files = {"full/depth.png": pillow(MILLIMETRES), "full/rgb_rawlight.png": colour}
        put(tmp_path / folder, files | {"empty/depth.png": pillow(MILLIMETRES * 2)})
        lines.append(f"{folder}/full/rgb_rawlight.png {folder}/full/depth.png\n")
    (tmp_path / "test.txt").write_text("".join(lines[:3]))
    names = ["scene_03250_123", "scene_03250_7", "scene_00001_1"]
    put(tmp_path / "out", {f"{name}.npy": METRES + i for i, name in enumerate(names)})

    reference = ps.read_panoramas(
        tmp_path / "Structured3D",
        encoding="structured3d",
        pattern=ROOM,
        samples=tmp_path / "test.txt",
    )
    with pytest.raises(ps.InputError, match=r"lacks 1 of the 3.*scene_03251_123"):
        ps.read_panoramas(tmp_path / "out", samples=reference["sample"].values)
    prediction = ps.read_panoramas(
        tmp_path / "out", units="m", samples=reference["sample"].values, missing_ok=True
    )
    result = ps.range_metrics(prediction, reference).compute()
    assert result.scene.values.tolist() == ["scene_03250", "scene_03250", "scene_03251"]
    assert result.room.values.tolist() == ["123", "7", "123"]
    assert result.status.values.tolist() == ["ok", "ok", "missing"]
    np.testing.assert_allclose(result.mae, [0.5, 1.5, np.nan])


@pytest.mark.parametrize("pixels_per_chunk", [24, 2**23])
def test_a_faulty_file_fails_a_prediction_and_stops_a_reference(
    tmp_path, monkeypatch, pixels_per_chunk
):
    monkeypatch.setattr(loading, "PIXELS_PER_CHUNK", pixels_per_chunk)
    whole = pillow(MILLIMETRES)
    files = {"a.png": whole[:-20], "b.png": whole, "c.png": pillow(MILLIMETRES[:2]), "d.png": whole}
    faulty = ps.read_panoramas(put(tmp_path / "faulty", files), encoding="structured3d")
    sound = ps.read_panoramas(
        put(tmp_path / "sound", dict.fromkeys(files, whole)), encoding="structured3d"
    )
    result = ps.range_metrics(faulty, sound, align="scale", on_error="record").compute()
    assert result.status.values.tolist() == ["failed", "ok", "failed", "ok"]
    assert "a.png is cut off" in result.reason.values[0]
    assert "c.png is 8x2" in result.reason.values[2]
    with pytest.raises(SampleError):
        ps.range_metrics(sound, faulty, on_error="record").compute()
    (tmp_path / "faulty/b.png").unlink()
    with pytest.raises(FileNotFoundError):
        ps.range_metrics(faulty, sound, on_error="record").compute()


def test_real_structured3d_gives_the_expected_figures(real_data):
    expected = json.loads((real_data / "sphere/expected.json").read_text())["structured3d"]
    sides = (real_data / "sphere/structured3d" / side for side in ("prediction", "reference"))
    result = ps.range_metrics(
        *(ps.read_panoramas(side, encoding="structured3d", pattern=r"(\d+)$") for side in sides)
    ).compute()
    for label, figures in expected.items():
        for name, figure in figures.items():
            tolerance = 1e-4 if name.startswith("delta") else 1e-6
            assert result[name].sel(sample=label) == pytest.approx(figure, abs=tolerance)
