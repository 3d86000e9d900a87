"""The demo's files: the inputs that users would bring, and a picture of each field."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

from ..evidence.archive.archive import Archive
from ..io.store.datasets import open_store, write_store
from ..scroll.plots.residuals import residual_cross_section
from ..sphere.ranges.plots import error_map
from .room import MODELS, Rooms
from .spiral import write_scroll


def write_inputs(folder: Path) -> None:
    """Write ``rooms/`` (range), ``furniture/`` (regions) and ``scroll/`` into a folder."""
    rooms = Rooms()
    sides = {"reference": rooms.reference()} | {name: rooms.prediction(name) for name in MODELS}
    for name, datasets in sides.items():
        write_store(datasets["range"], folder / "rooms" / f"{name}.zarr")
        write_store(datasets["region"], folder / "furniture" / f"{name}.zarr")
        _write_millimetres(datasets["range"], folder / "rooms" / name)
    write_scroll(folder / "scroll")


def _write_millimetres(ranges: xr.Dataset, folder: Path) -> None:
    """Write 16-bit PNGs as Structured3D does, with 0 where there is no range."""
    folder.mkdir()
    stored = (1000 * ranges.value).round().where(ranges.valid & ranges.support, 0).astype(np.uint16)
    for label, pixels in zip(stored["sample"].values, stored.values, strict=True):
        Image.fromarray(pixels).save(folder / f"{label}.png", compress_level=1)


def write_picture(folder: Path) -> Path:
    """Draw a room's error map beside the residuals of the scroll's run."""
    figure = Figure(figsize=(12.5, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    sides = [open_store(folder / "rooms" / f"{name}.zarr") for name in ("planar", "reference")]
    error_map(sides[0], sides[1], sample="room00", ax=left)
    residual_cross_section(Archive(folder / "scroll" / "results.zarr").open("slipped"), ax=right)
    figure.savefig(path := folder / "demo.png", dpi=90)
    return path
