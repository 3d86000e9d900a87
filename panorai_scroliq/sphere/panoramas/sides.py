"""One side of a comparison: the dataset of the prediction, or of the reference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.pairing import Pairing, as_dataset, read_declared
from ...engine.marks import Mark
from ...runs.evaluator import PINNED
from ..geometry.arrays import require_dtype
from ..geometry.coordinates import GRID_COORDS, grid_coords, is_coarsened, north_up
from ..geometry.grid import Grid
from .dataset import NOT_GIVEN, doubt_of_grid
from .declaration import Declared, Panoramas
from .resizing import resample_dataset

MASKS = ("valid", "support")
PIXEL_DIMS = ("lat", "lon", "channel", *GRID_COORDS)
"""The dimensions and coordinates within a sample, which are not paired."""


@dataclass(frozen=True)
class Side:
    """The prediction or the reference, validated and with north at the top."""

    dataset: xr.Dataset
    grid: Grid
    declared: Declared

    @property
    def units(self) -> str | None:
        """The units of its values."""
        return self.declared.units

    @classmethod
    def from_input(cls, data: Any, name: str, inputs: Panoramas) -> "Side":
        """Validate a Dataset or a bare DataArray, without reading a pixel."""
        dataset = as_dataset(data, name, "value", "ps.erp")
        kinds = {"value": inputs.holds} | dict.fromkeys(MASKS, "mask")
        kinds |= dict.fromkeys(inputs.planes, "numbers")
        used = dataset.variables.keys() & kinds
        if set(dataset.data_vars) != used:
            dataset = dataset.reset_coords(used & set(dataset.coords))[sorted(map(str, used))]
        if "channel" in dataset.dims and "channel" not in inputs.own_dims:
            raise InputError(f"The {name} has channels. Select one, with .isel(channel=0).")
        upright, grid = north_up(dataset, name)
        if is_coarsened(dataset, grid):  # a mean that takes in an invalid pixel is invalid
            upright = upright.assign({mask: upright[mask] == 1 for mask in used & {*MASKS}})
        for key, kind in kinds.items():
            if key in used:
                require_dtype(upright.variables[key], f"The {name}'s {key}", kind)
        return cls(upright, grid, _read_declarations(dataset, name))

    def outline(self) -> dict[str, Any]:
        """Return what a prediction must fit: the shape with any channels, edges and units."""
        height, width, *edges = vars(self.grid).values()
        sizes = self.dataset["value"].sizes
        shape = [height, width, *([sizes["channel"]] if "channel" in sizes else [])]
        return {
            "shape": shape,
            "edges": [round(edge, 5) + 0.0 for edge in edges],
            "units": self.units,
        }

    def subsample(self, height: int, width: int) -> "Side":
        """Resize by taking the pixels that OpenCV's nearest takes: ``floor(i * old / new)``."""
        grid = replace(self.grid, height=height, width=width)
        dataset = self.dataset.drop_vars(GRID_COORDS, errors="ignore").isel(
            lat=np.arange(height) * self.grid.height // height,
            lon=np.arange(width) * self.grid.width // width,
        )
        return replace(self, dataset=dataset.assign_coords(grid_coords(grid)), grid=grid)

    def pad_to(self, whole: Grid, resize: str | None) -> "Side":
        """Fill a band up to a larger grid with invalid rows, if it covers whole rows of that grid.

        Any other side is returned as it is.
        """
        step, edges = whole.lat_step, (self.grid.north, self.grid.south)
        top, bottom = (round((whole.north - edge) / step) for edge in edges)
        if not (0 <= top < bottom <= whole.height and bottom - top < whole.height):
            return self
        north, south = whole.north - top * step, whole.north - bottom * step
        band = replace(whole, height=bottom - top, north=north, south=south)
        if not self.grid.covers_same_area(band):
            return self
        dataset = self.dataset
        if self.grid.shape != band.shape:
            if not resize:
                return self
            dataset = resample_dataset(dataset, resize, band.shape)
        dataset = dataset.drop_vars(GRID_COORDS, errors="ignore")
        in_band = xr.DataArray(np.ones(band.shape, bool), dims=("lat", "lon"))
        margins = {"lat": (top, whole.height - bottom)}
        padded = dataset.assign(valid=dataset.get("valid", True) & in_band).map(
            lambda plane: plane.pad(margins, constant_values=0) if "lat" in plane.dims else plane,
            keep_attrs=True,
        )
        if len(self.dataset["value"].chunksizes.get("lat", ())) == 1:
            padded = padded.chunk(lat=-1)  # or each margin would be a tile of its own
        return replace(self, dataset=padded.assign_coords(grid_coords(whole)), grid=whole)

    def arrays(
        self, pairing: Pairing, own_dims: Sequence[str], further: Collection[str]
    ) -> dict[str, Any]:
        """Return the value, the masks and some further planes as NumPy or dask arrays.

        Each has the result's dimensions first, and rows and columns last. A mask that is known to
        be true everywhere is left out.
        """
        plane = dict(zip(("lat", "lon"), self.grid.shape, strict=True))
        arrays = {}
        for key, variable in self.dataset.data_vars.variables.items():
            if key not in ("value", *MASKS, *further):
                continue
            if key != "value" and "channel" in variable.dims:
                variable = variable.all("channel")
            if not plane.keys() <= set(variable.dims):
                variable = variable.set_dims({**variable.sizes, **plane})
            if key in MASKS and is_constant_true(variable.data):
                continue
            channels = own_dims if key == "value" else ()
            arrays[str(key)] = pairing.arrange(variable, *channels, *plane)
        return arrays


def has_validity(dataset: xr.Dataset) -> bool:
    """Tell whether anything was said about which pixels of a dataset are valid."""
    reading, valid = dataset.attrs.get("reading") or {}, dataset.variables.get("valid")
    has_mask = valid is not None and NOT_GIVEN not in valid.attrs
    return has_mask or bool(reading.get("encoding")) or reading.get("invalid") is not None


def _read_declarations(dataset: xr.Dataset, name: str) -> Declared:
    reading = dataset.attrs.get("reading") or {}
    channels = dataset.variables["channel"].values.tolist() if "channel" in dataset.coords else ()
    labelled = {str(label).lower() for label in channels} == set("xyz")
    pinned, validity = PINNED in dataset.attrs, has_validity(dataset)
    return Declared(
        units=read_declared(dataset, "value", "units", name),
        dtype=dataset.variables["value"].dtype.name,
        has_validity=pinned or validity,
        is_settled=pinned or bool(reading.get("encoding") or (reading.get("dataset") and validity)),
        has_axes=labelled or bool(reading.get("axes") or reading.get("dataset")),
        doubtful_grid=None if pinned else doubt_of_grid(dataset),
        reading=reading,
    )


def is_constant_true(mask: Any) -> bool:
    """Return whether a mask is a broadcast True, which can be known without reading it."""
    if isinstance(mask, da.Array):
        return Mark.ALL_TRUE.is_on(mask)
    if not isinstance(mask, np.ndarray) or mask.ndim < 2 or any(mask.strides[-2:]):
        return False
    return bool(mask[..., 0, 0].all())
