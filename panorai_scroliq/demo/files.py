"""The demo's files: the inputs that users would bring, and a picture of each field."""

import uuid
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

from ..api.archive import Archive
from ..api.stores import open_store, write_store
from ..scroll.plots.residuals import residual_cross_section
from ..sphere.ranges.plots import error_map
from .room import MODELS, Rooms
from .spiral import write_scroll

_MATTERPORT = "Matterport3D/2t7WUuJeko7/pano_depth/{}.png"
_STANFORD = "Stanford2D3D/area_5a/pano/depth/{}_depth.png"


def write_inputs(folder: Path) -> None:
    """Write ``rooms/`` (range), ``furniture/`` (regions), ``datasets/`` and ``scroll/``."""
    rooms = Rooms()
    sides = {"reference": rooms.reference()} | {name: rooms.prediction(name) for name in MODELS}
    for name, datasets in sides.items():
        write_store(datasets["range"], folder / "rooms" / f"{name}.zarr")
        write_store(datasets["region"], folder / "furniture" / f"{name}.zarr")
        _write_millimetres(datasets["range"], folder / "rooms" / name)
    _write_datasets({name: own["range"] for name, own in sides.items()}, folder / "datasets")
    write_scroll(folder / "scroll")


def _write_millimetres(ranges: xr.Dataset, folder: Path) -> None:
    """Write 16-bit PNGs as Structured3D does, with 0 where there is no range."""
    folder.mkdir()
    stored = (1000 * ranges.value).round().where(ranges.valid & ranges.support, 0).astype(np.uint16)
    for label, pixels in zip(stored["sample"].values, stored.values, strict=True):
        Image.fromarray(pixels).save(folder / f"{label}.png", compress_level=1)


def _write_datasets(sides: dict[str, xr.Dataset], folder: Path) -> None:
    """Lay small copies of the rooms out as two public datasets, with three models' predictions."""
    truth, *models = (one.value.values[:, 2::4, 2::4] for one in sides.values())
    valid = sides["reference"].valid.values[:, 2::4, 2::4]
    predicted = dict(zip((*MODELS, "blend"), (*models, np.mean(models, axis=0)), strict=True))
    for room in range(len(truth)):
        name = uuid.uuid5(uuid.NAMESPACE_OID, str(room)).hex
        if room % 2:
            name = f"camera_{name}_office_{room}_frame_equirectangular_domain"
            path, own, scale, hole = _STANFORD.format(name), f"stanford2d3d/{name}_rgb", 512, 65535
        else:
            path, own, scale, hole = _MATTERPORT.format(name), f"matterport3d/{name}", 4000, 0
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        stored = np.where(valid[room], np.rint(truth[room] * scale), hole).astype(np.uint16)
        Image.fromarray(stored).save(folder / path)
        for model, ranges in predicted.items():
            (folder / model / own).parent.mkdir(parents=True, exist_ok=True)
            np.save(folder / model / own, ranges[room])


def write_picture(folder: Path) -> Path:
    """Draw a room's error map beside the residuals of the scroll's run."""
    figure = Figure(figsize=(12.5, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    sides = [open_store(folder / "rooms" / f"{name}.zarr") for name in ("planar", "reference")]
    error_map(sides[0], sides[1], sample="room00", ax=left)
    residual_cross_section(Archive(folder / "scroll" / "results.zarr").open("slipped"), ax=right)
    figure.savefig(path := folder / "demo.png", dpi=90)
    return path
