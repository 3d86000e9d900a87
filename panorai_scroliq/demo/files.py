"""The demo's inputs, as the files and stores that users would bring."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from ..io.stores import write_store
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
