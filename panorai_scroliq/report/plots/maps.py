"""What maps of one panorama share: choosing the sample, its states' colours, titles and legends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...sphere.geometry.grid import Grid
from ...sphere.panoramas.declaration import PanoramaOptions
from ...sphere.panoramas.measure import Measure
from ...sphere.panoramas.scoring import score
from ...sphere.panoramas.sides import Side
from . import style
from .cells import COMPARABLE, INVALID, MISSING, UNSUPPORTED
from .projections import draw

Keys = Mapping[int, tuple[str, str]]
"""The colour and the words for each code of a cell."""

MAP_SIZE = (8, 5)
STATES: Keys = {
    UNSUPPORTED: ("#b4b4b4", "unsupported"),
    INVALID: (style.SKY, "invalid reference"),
    MISSING: ("#3040d0", "missing or invalid prediction"),
}


def main_state(layers: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the state that most of each cell is in. A tie goes to the comparable."""
    return COMPARABLE - layers[COMPARABLE::-1].argmax(axis=0)


def draw_codes(ax: Axes, codes: NDArray[Any], keys: Keys, grid: Grid, projection: str) -> None:
    """Colour each cell by its code. A code without a key is clear."""
    colours = [keys[code][0] if code in keys else "none" for code in range(max(keys) + 1)]
    shown = np.where(np.isin(codes, list(keys)), codes, np.nan)
    draw(ax, shown, grid, projection, cmap=ListedColormap(colours), vmin=-0.5, vmax=max(keys) + 0.5)


def legend_keys(keys: Keys, layers: NDArray[np.float64] | None = None) -> list[style.Entry]:
    """Return a legend's lines, with each code's share of the weight if there are layers."""
    entries: list[style.Entry] = []
    for code, (colour, words) in keys.items():
        if layers is not None:
            words += f": {style.percent(layers[code].sum() / layers[: COMPARABLE + 1].sum())}"
        entries.append((Patch(facecolor=colour, edgecolor=style.GREY, linewidth=0.5), words))
    return entries


def metric_text(result: xr.Dataset, metric: str) -> str:
    """Write a metric with its value."""
    value = result[metric].item()
    return f"{metric} {'undefined' if np.isnan(value) else format(value, '.4g')}"


def map_title(result: xr.Dataset, figure: str) -> str:
    """Name the sample, with a figure and its coverage."""
    name = f"{style.short(result['sample'].item())}: " if "sample" in result.coords else ""
    return f"{name}{figure}, coverage {style.percent(result['coverage'].item())}"


PanoramaData = xr.Dataset | xr.DataArray


def whole_sphere(options: PanoramaOptions) -> Any:
    """Drop the options that choose among results, and change no pixel."""
    return replace(options, metrics=None, lat_bins=None)


def one_sample(prediction: Any, reference: Any, sample: Any) -> tuple[Any, Any]:
    """Select a sample by its label, on each side that has several."""
    if sample is None:
        return prediction, reference
    if np.size(sample) != 1:
        raise InputError(f"A map shows one sample, and sample is {sample!r:.80}. Give one label.")
    sample = np.ravel(sample)[0]
    return _selected(prediction, "prediction", sample), _selected(reference, "reference", sample)


def _selected(data: Any, side: str, sample: Any) -> Any:
    if not isinstance(data, PanoramaData):
        return data  # the evaluator says what it needs
    if "sample" not in data.dims:
        data = data.expand_dims("sample")
    labels = data.get_index("sample")
    if not len(rows := np.flatnonzero(labels == sample)):
        raise InputError(f"The {side} has no sample {some([sample])}. It has {some(labels)}.")
    return data.isel(sample=rows)


def measured_alone(measure: Measure[Any], predicted: Side, truth: Side) -> xr.Dataset:
    """Compute the statistics of the one panorama that a map has room for."""
    for side in (truth, predicted):
        for dim, size in side.dataset.sizes.items():
            if size > 1 and dim not in ("lat", "lon"):
                label = side.dataset.get_index(dim).tolist()[0]
                choose = f"sample={label!r}" if dim == "sample" else f".sel({dim}={label!r})"
                raise InputError(
                    f"A map shows one panorama, and there are {size} along {dim!r}. "
                    f"Choose one, as with {choose}."
                )
    result = score(measure, predicted, truth, "raise")
    return result.squeeze(result["status"].dims).compute()
