"""The worst panoramas of a protocol: the reference, and each model's prediction and error."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex, to_rgb
from PIL import Image

from ....core.metrics import Floats, Indices, Scalar, ratio
from ....core.table import element, escape
from ....report.inputs import WithInputs, checked_worst
from ....report.plots.style import figure_html
from ....report.runs import sample_scalar
from ....report.views import Views
from ....runs.evaluator import PINNED
from ....runs.run import Run
from ..declaration import PanoramaOptions
from ..measure import Measure
from ..sides import Side
from ..tiles import Tile
from . import maps
from .cells import CELLS, COMPARABLE, ERROR, MISSING, Cells, Painted

Scoring = tuple[Measure[Any], Side, Side]
_WIDTH = 512
_VALUES = colormaps["magma_r"]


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
class _Picture:
    """Means over (channel, row, column), with each cell's weight and state."""

    means: Floats
    weights: Floats
    state: Indices

    @classmethod
    def of(cls, sums: Floats, weights: Floats, state: Indices) -> "_Picture":
        return cls(ratio(sums, weights, 0.0), weights * (state == COMPARABLE), state)

    def html(self, caption: str, scale: "_Scale | None") -> str:
        colours = scale.colours(self.means[0]) if scale else np.moveaxis(self.means, 0, -1)
        colours = colours.clip(0, 1)
        for code, (colour, _) in maps.STATES.items():
            colours[self.state == code] = to_rgb(colour)
        Image.fromarray(np.rint(255 * colours).astype(np.uint8)).save(png := io.BytesIO(), "png")
        return figure_html(png.getvalue(), "png", caption)


@dataclass(frozen=True)
class _Scale:
    """The colours of numbers."""

    name: str
    colormap: Colormap
    low: float
    high: float

    def colours(self, values: Floats) -> Floats:
        return self.colormap((values - self.low) / (self.high - self.low))[..., :3]

    def html(self) -> str:
        stops = ",".join(map(to_hex, self.colormap(np.linspace(0, 1, 12))))
        ticks = "".join(element("span", f"{v:.3g}") for v in np.linspace(self.low, self.high, 3))
        bar = f'<div class="bar" style="background:linear-gradient(90deg,{stops})"></div>'
        return f'{element("p", self.name)}{bar}<div class="ticks">{ticks}</div>'


def _usual(pictures: Sequence[_Picture], share: float) -> float:
    """Return the value that a share of the pictures' area does not exceed."""
    values = np.concatenate([one.means[0][one.weights > 0] for one in pictures])
    weights = np.concatenate([one.weights[one.weights > 0] for one in pictures])
    if not len(values):
        return 0.0
    usual = np.quantile(values, share, weights=weights, method="inverted_cdf")
    return float(usual or (values.max() if share > 0.5 else 0))


class PanoramaViews(Views):
    """Also the pictures of the worst panoramas."""

    pictured = True

    def scoring(self, prediction: Any, reference: Any, options: Any) -> Scoring:
        """Return the measure and the checked sides, as the evaluator's function makes them."""
        raise NotImplementedError

    def look(self, run: Run, scalar: Scalar) -> Look:
        """Say how to colour the samples, which are ranked by a figure."""
        raise NotImplementedError

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterator[str]:
        """Draw every model and sample on the same two scales."""
        first, labels = next(iter(shown.values())).run, checked_worst(shown, by)
        look = self.look(first, scalar := sample_scalar(first, by))
        drawn = {
            (label, model): self._drawn(one, label, look)
            for label in labels
            for model, one in shown.items()
            if one.status(label) == "ok"
        }
        if not drawn:
            return
        references, _, errors = zip(*drawn.values(), strict=True)
        most = look.most or _usual(errors, maps.SHOWN_AREA) or 1
        of_errors, of_values = _Scale(look.error, maps.ERRORS, 0, most), None
        if look.values:
            low, high = (_usual(references, q) for q in (1 - maps.SHOWN_AREA, maps.SHOWN_AREA))
            ends = (low, high) if high - low > 1e-3 * high else (0, 2 * high or 1)
            of_values = _Scale(look.values, _VALUES, *ends)
        legend = _legend(look, of_values, of_errors)
        said = f"Each model's worst by {scalar.name}, as they were scored, and all on one scale."
        beyond = "" if look.most else " A value beyond a scale has the colour of its end."
        yield element("p", said + beyond, "note")
        for label in labels:
            own = {model: drawn[label, model] for model in shown if (label, model) in drawn}
            cells = [next(iter(own.values()))[0].html("reference", of_values), legend]
            for model, one in shown.items():
                caption = one.caption(model, label, by)
                if model in own:
                    cells.append(own[model][1].html(caption, of_values))
                    cells.append(own[model][2].html(f"{model or 'prediction'}: error", of_errors))
                else:
                    cells.append(element("p", caption, "caution"))
            yield f'{element("h4", label)}<div class="gallery">{"".join(cells)}</div>'

    def _drawn(self, one: WithInputs, label: str, look: Look) -> tuple[_Picture, ...]:
        """Return a sample's reference, prediction and error."""
        options = maps.whole_sphere(cast(PanoramaOptions, one.run.options))
        options = replace(options, metrics=["coverage"])  # a picture shows no metric
        prediction, reference = one.of([label])
        reference = reference.assign_attrs({PINNED: True})  # the run has settled it
        measure, *sides = self.scoring(prediction, reference, options)
        cells = Cells(options, measure.grid, measure, look.paint, 1 if look.values else 3)
        layers = maps.measured_alone(cells, *sides)[CELLS.name].values
        step = -(-layers.shape[-1] // _WIDTH)
        for axis in (1, 2):
            layers = np.add.reduceat(layers, np.arange(0, layers.shape[axis], step), axis)
        state, (predicted, true) = maps.main_state(layers), np.split(layers[ERROR + 1 :], 2)
        alone = np.where(state == MISSING, COMPARABLE, state)
        return (
            _Picture.of(true, layers[MISSING] + layers[COMPARABLE], alone),
            _Picture.of(predicted, layers[COMPARABLE], state),
            _Picture.of(layers[ERROR, None], layers[COMPARABLE], state),
        )


def _legend(look: Look, *scales: _Scale | None) -> str:
    keys = " ".join(
        f'<span class="key"><i style="background:{colour}"></i>{escape(words)}</span>'
        for colour, words in [*look.keys.items(), *maps.STATES.values()]
    )
    bars = "".join(scale.html() for scale in scales if scale)
    return f'<div class="legend">{bars}<p>{escape(look.note)} {keys}</p></div>'
