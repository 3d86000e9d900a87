"""Some samples of a protocol: the reference, and each model's prediction and error.

A `Gallery` holds their pictures and scales. The report sets it as HTML, and `printing` as a figure.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex, to_rgb
from numpy.typing import NDArray
from PIL import Image

from ....core.metrics import Floats, Indices, Scalar, ratio
from ....core.table import element, escape
from ....report.inputs import WithInputs, checked_worst, select
from ....report.plots.style import figure_html
from ....report.runs import sample_scalar
from ....report.views import Views
from ....runs.evaluator import PINNED
from ....runs.run import Run, row_labels
from ...geometry.grid import Grid
from ..declaration import Panoramas
from ..planes import set_up
from ..sides import Side
from ..tiles import Tile
from . import maps
from .cells import CELLS, COMPARABLE, ERROR, MISSING, Cells, Painted

Pixels = NDArray[np.uint8]
_WIDTH = 512
_VALUES = colormaps["magma_r"]
_SHADES = 250  # with the states, no more than a palette holds, which makes a file small


@dataclass(frozen=True)
class Look:
    """How one evaluator's panoramas are coloured."""

    paint: Callable[[Tile], Painted]
    error: str
    """What the error is called."""
    values: str = ""
    """What the values are called, if they are numbers on a scale and not colours."""
    most: float | None = None
    """The largest error that there can be."""
    keys: Mapping[str, str] = field(default_factory=dict)
    """What some colours stand for."""
    note: str = ""


@dataclass(frozen=True)
class Scale:
    """The colours of numbers."""

    name: str
    colormap: Colormap
    low: float
    high: float

    def colours(self, values: Floats) -> Floats:
        """Return red, green and blue. A value beyond the scale has the colour of its end."""
        shares = (values - self.low) / (self.high - self.low)
        return self.colormap.resampled(_SHADES)(shares)[..., :3]


@dataclass(frozen=True)
class Picture:
    """Means over (channel, row, column), with each cell's weight and state."""

    means: Floats
    weights: Floats
    state: Indices

    @classmethod
    def of(cls, sums: Floats, weights: Floats, state: Indices) -> "Picture":
        """Divide weighted sums."""
        return cls(ratio(sums, weights, 0.0), weights * (state == COMPARABLE), state)

    def pixels(self, scale: Scale | None, states: maps.Keys = maps.STATES) -> Pixels:
        """Colour the means, and the cells that do not count."""
        colours = scale.colours(self.means[0]) if scale else np.moveaxis(self.means, 0, -1)
        colours = colours.clip(0, 1)
        for code, (colour, _) in states.items():
            colours[self.state == code] = to_rgb(colour)
        return np.rint(255 * colours).astype(np.uint8)


@dataclass(frozen=True)
class Row:
    """One sample."""

    grid: Grid
    photograph: Pixels | None
    reference: Picture
    models: Mapping[str, tuple[Picture, Picture]]
    """The prediction and the error of each model that evaluated it."""


@dataclass(frozen=True)
class Gallery:
    """The rows of some samples, by their labels, and the two scales that all share."""

    rows: Mapping[str, Row]
    look: Look
    values: Scale | None
    errors: Scale

    @classmethod
    def of(
        cls, shown: Mapping[str, WithInputs], labels: Sequence[str], look: Look, width: int
    ) -> "Gallery":
        """Read samples that some model evaluated, into pictures at most ``width`` cells wide."""
        rows = {label: _row(shown, label, look, width) for label in labels}
        errors = [error for row in rows.values() for _, error in row.models.values()]
        most, values = look.most or _usual(errors, maps.SHOWN_AREA) or 1, None
        if look.values:
            references = [row.reference for row in rows.values()]
            low, high = (_usual(references, q) for q in (1 - maps.SHOWN_AREA, maps.SHOWN_AREA))
            ends = (low, high) if high - low > 1e-3 * high else (0, 2 * high or 1)
            values = Scale(look.values, _VALUES, *ends)
        return cls(rows, look, values, Scale(look.error, maps.ERRORS, 0, most))


def _row(shown: Mapping[str, WithInputs], label: str, look: Look, width: int) -> Row:
    models = {}
    for model, one in shown.items():
        if one.status(label) != "ok":
            continue
        options = maps.whole_sphere(one.run.options, ["coverage"])  # a picture shows no metric
        prediction, reference = one.of([label])
        reference = reference.assign_attrs({PINNED: True})  # the run has settled it
        if name := options.joined_by:  # which one sample's label may not tell
            reference = reference.assign_coords({name: one.row(label)[name].variable})
        measure, *sides = set_up(one.run.evaluator, prediction, reference, options)
        measure = measure.as_in(one.row(label))
        cells = Cells(measure.options, measure.grid, measure, look.paint, 1 if look.values else 3)
        layers = _reduced(maps.measured_alone(cells, *sides)[CELLS.name].values, width)
        predicted, true = np.split(layers[ERROR + 1 :], 2)
        counted = layers[MISSING] + layers[COMPARABLE]
        alone = maps.main_state(np.array([*layers[:MISSING], 0 * counted, counted]))
        # Dithered, since scattered pixels that a model left out are the majority of no cell.
        dither = np.random.default_rng(0).random(counted.shape)
        left_out = (alone == COMPARABLE) & (layers[MISSING] > dither * counted)
        state = np.where(left_out, MISSING, alone)
        models[model] = (
            Picture.of(predicted, layers[COMPARABLE], state),
            Picture.of(layers[ERROR, None], layers[COMPARABLE], state),
        )
    has_image = one.images is not None and label in row_labels(one.images)
    photograph = _photograph(one.images, label, measure.grid, width) if has_image else None
    return Row(measure.grid, photograph, Picture.of(true, counted, alone), models)


def _reduced(layers: Floats, width: int) -> Floats:
    """Add up squares of cells, so that at most ``width`` are side by side."""
    step = -(-layers.shape[-1] // width)
    for axis in (1, 2):
        layers = np.add.reduceat(layers, np.arange(0, layers.shape[axis], step), axis)
    return layers


def _photograph(images: Any, label: str, grid: Grid, width: int) -> Pixels:
    """Shrink the part of a photograph that a grid covers."""
    inputs = Panoramas(meaning=cast(Any, None), own_dims=("channel",))
    side = Side.from_input(select(images, [label], "images"), "image", inputs)
    value = side.dataset["value"].isel(sample=0)
    if not side.declared.doubtful_grid:
        value = value.sel(lat=slice(grid.north, grid.south), lon=slice(grid.west, grid.east))
    step, is_bytes = -(-value.sizes["lon"] // width), value.dtype == np.uint8
    value = value if "channel" in value.dims else value.expand_dims("channel")
    value = value.isel(channel=[0, 1, 2] if value.sizes["channel"] >= 3 else [0, 0, 0])
    means = value.variable.coarsen({"lat": step, "lon": step}, "mean", boundary="pad")
    means = np.nan_to_num(means.transpose("lat", "lon", "channel").values, posinf=0, neginf=0)
    # Other numbers may run to 1 or to 65535, or be normalised for a network.
    low, high = (0, 255) if is_bytes else (means.min(initial=0), means.max(initial=1))
    return np.rint(255 * (means - low) / (high - low)).astype(np.uint8)


def _usual(pictures: Sequence[Picture], share: float) -> float:
    """Return the value that a share of the pictures' area does not exceed."""
    values = np.concatenate([one.means[0][one.weights > 0] for one in pictures])
    weights = np.concatenate([one.weights[one.weights > 0] for one in pictures])
    return maps.usual(values, weights, share)


class PanoramaViews(Views):
    """Also the pictures of the worst panoramas."""

    pictured = True

    def look(self, run: Run, scalar: Scalar) -> Look:
        """Say how to colour the samples, which are ranked by a figure."""
        raise NotImplementedError

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterator[str]:
        """Draw every model and sample on the same two scales."""
        first = next(iter(shown.values()))
        if not (labels := checked_worst(shown, by)):
            return
        look = self.look(first.run, scalar := sample_scalar(first.run, by))
        gallery = Gallery.of(shown, labels, look, _WIDTH)
        values, errors, legend = gallery.values, gallery.errors, _legend(gallery)
        said = f"Each model's worst by {scalar.name}, as they were scored, and all on one scale."
        beyond = "" if look.most else " A value beyond a scale has the colour of its end."
        yield element("p", said + beyond, "note")
        for label, row in gallery.rows.items():
            cells = [_html(row.reference.pixels(values), "reference"), legend]
            if row.photograph is not None:
                cells.insert(1, _html(row.photograph, "image"))
            elif first.images is not None:
                cells.append(element("p", "The images have no such sample.", "caution"))
            pairs = []
            for model, one in shown.items():
                caption = one.caption(model, label, by)
                if model in row.models:
                    predicted, error = row.models[model]
                    pairs.append(_html(predicted.pixels(values), caption))
                    pairs.append(_html(error.pixels(errors), f"{model or 'prediction'}: error"))
                else:
                    pairs.append(element("p", caption, "caution"))
            cells[2:2] = pairs
            yield f'{element("h4", label)}<div class="gallery">{"".join(cells)}</div>'


def _html(pixels: Pixels, caption: str) -> str:
    Image.fromarray(pixels).save(png := io.BytesIO(), "png")
    return figure_html(png.getvalue(), "png", caption)


def _bar(scale: Scale) -> str:
    stops = ",".join(map(to_hex, scale.colormap(np.linspace(0, 1, 12))))
    ticks = "".join(element("span", f"{v:.3g}") for v in np.linspace(scale.low, scale.high, 3))
    bar = f'<div class="bar" style="background:linear-gradient(90deg,{stops})"></div>'
    return f'{element("p", scale.name)}{bar}<div class="ticks">{ticks}</div>'


def _legend(gallery: Gallery) -> str:
    keys = " ".join(
        f'<span class="key"><i style="background:{colour}"></i>{escape(words)}</span>'
        for colour, words in [*gallery.look.keys.items(), *maps.STATES.values()]
    )
    bars = "".join(_bar(scale) for scale in (gallery.values, gallery.errors) if scale)
    return f'<div class="legend">{bars}<p>{escape(gallery.look.note)} {keys}</p></div>'
