"""The demo's picture: one plot from each field."""

from pathlib import Path

from matplotlib.figure import Figure

from ..evidence.archive import Archive
from ..io.stores import open_store
from ..plot.maps import error_map
from ..plot.scrolls import residual_cross_section


def write_picture(folder: Path) -> Path:
    """Draw a room's error map beside the residuals of the scroll's run."""
    figure = Figure(figsize=(12.5, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    sides = [open_store(folder / "rooms" / f"{name}.zarr") for name in ("planar", "reference")]
    error_map(sides[0], sides[1], sample="room00", ax=left)
    residual_cross_section(Archive(folder / "scroll" / "results.zarr").open("slipped"), ax=right)
    figure.savefig(path := folder / "demo.png", dpi=90)
    return path
