"""A gallery as a figure for a paper. Lengths are in inches, from the top left corner."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from ....core.metrics import Scalar
from ....core.table import percent, printable
from ....report.inputs import WithInputs
from ....report.plots import style
from . import maps
from .cells import COMPARABLE, INVALID, MISSING, UNSUPPORTED
from .gallery import Gallery, Pixels, Row, Scale

DPI = 300
_LARGE, _SMALL = 8, 7  # points
_LINE, _GAP, _BAR, _KEY, _SPACE = 0.135, 0.02, 1.0, 0.085, 0.15
_EDGE, _NARROWEST = 0.005, 0.95
# What no model was scored on recedes, so that what one left out stands out.
_STATES: maps.Keys = {
    **dict.fromkeys((UNSUPPORTED, INVALID), ("#d0d0d0", "not scored")),
    MISSING: (maps.STATES[MISSING][0], "left out"),
}


class PrintedFigure(Figure):
    """A figure that is saved as publishers ask."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save at the pictures' resolution, with TrueType in place of the refused Type 3 fonts."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "savefig.dpi": DPI}):
            super().savefig(*arguments, **options)


@dataclass(frozen=True)
class Layout:
    """The columns of a figure. Each error lies beside its prediction, or else below it."""

    width: float
    models: int
    has_images: bool
    has_names: bool

    @property
    def lines(self) -> int:
        """How many lines of panels a sample takes."""
        return 1 if self.width / (1 + self.has_images + 2 * self.models) >= _NARROWEST else 2

    @property
    def has_blank(self) -> bool:
        """Whether the image's place is free for the row's name, which else stands in a margin."""
        return self.lines == 2 and not self.has_images

    @property
    def margin(self) -> float:
        """The room left of the panels."""
        return _LINE if self.has_names and not self.has_blank else _EDGE

    @property
    def panel(self) -> float:
        """The width of a panel."""
        columns = 1 + (self.has_images + 2 * self.models if self.lines == 1 else self.models)
        return (self.width - self.margin - _EDGE + _GAP) / columns - _GAP

    def place(self, slot: int) -> tuple[float, int]:
        """Return a slot's left edge and line. The slots are those of `_panels`."""
        if self.lines == 1:
            column, line = slot - (not self.has_images), 0
        else:  # the reference stays beside the predictions
            column, line = divmod(slot if slot > 1 else 1 - slot, 2)
        return self.margin + column * (self.panel + _GAP), line


def _length(words: str, size: float = _SMALL) -> float:
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(words, font, ismath=False)[0] / 72


def _fitted(name: str, room: float, size: float, most: int = 1) -> list[str]:
    """Fit a name in one line or at most two, and cut out its middle if need be."""
    for kept in range(min(len(printable(name)), style.LONGEST_NAME) + 1, 1, -1):
        text = style.short(name, kept)
        cut = min(
            range(len(text) + 1),
            key=lambda i: (text[i - 1 : i] not in [*" _-/…"], abs(2 * i - len(text))),
        )
        for lines in ([text], [text[:cut].rstrip(), text[cut:]])[:most]:
            if max(_length(line, size) for line in lines) <= room:
                return lines
    return [""]


@dataclass(frozen=True)
class _Sheet:
    """Draws on a figure by inches."""

    figure: Figure

    def _box(self, left: float, top: float, width: float, height: float) -> Any:
        across, down = self.figure.get_size_inches()
        return left / across, 1 - (top + height) / down, width / across, height / down

    def axes(self, *box: float, label: str = "") -> Axes:
        return self.figure.add_axes(self._box(*box), label=label)

    def text(self, x: float, y: float, words: str, size: float = _SMALL, **how: Any) -> None:
        how = {"ha": "center", "va": "center_baseline", "size": size, **how}
        x, y, *_ = self._box(x, y, 0, 0)
        style.literal(self.figure.text(x, y, words, **how))

    def key(self, x: float, y: float, colour: str) -> None:
        left, bottom, *size = self._box(x, y - _KEY / 2, _KEY, _KEY)
        self.figure.add_artist(Rectangle((left, bottom), *size, fc=colour, ec="0.4", lw=0.3))

    def bar(self, x: float, y: float, scale: Scale) -> None:
        colours = ScalarMappable(Normalize(scale.low, scale.high), scale.colormap)
        ax = self.axes(x, y - _KEY / 2, _BAR, _KEY, label=scale.name)
        ends: Any = {
            "extend": "both" if scale.low else "max",
            "ticks": MaxNLocator(4, steps=[1, 2, 5, 10]),
        }
        self.figure.colorbar(colours, ax, orientation="horizontal", format="{x:g}", **ends)
        ax.spines[:].set_linewidth(0.3)
        ax.tick_params(labelsize=_SMALL, length=1.5, width=0.3, pad=1)


def _legend(gallery: Gallery, scalar: Scalar, lacking: bool) -> Iterator[tuple[Any, str, float]]:
    """Yield a scale, a colour or nothing, with its words and the length of both."""
    look = gallery.look
    entries: list[tuple[Any, str]] = [
        (one, one.name) for one in (gallery.values, gallery.errors) if one
    ]
    if look.most:  # a pixel is right or wrong
        entries[-1] = matplotlib.colors.to_hex(gallery.errors.colormap(1.0)), "wrong"
    found = {MISSING} if lacking else set()
    for row in gallery.rows.values():
        found.update(code for _, error in row.models.values() for code in np.unique(error.state))
    states = dict(_STATES[code] for code in sorted(found - {COMPARABLE}))
    entries += [*look.keys.items(), *states.items(), (None, f"numbers: {scalar.heading}")]
    for mark, words in entries:
        room = _BAR + 0.07 if isinstance(mark, Scale) else (_KEY + 0.04) * bool(mark)
        yield mark, words, _length(words) + room


def _panels(
    gallery: Gallery, row: Row, label: str, shown: Mapping[str, WithInputs], scalar: Scalar
) -> Iterator[tuple[str, Pixels | None, str]]:
    """Yield the name, the pixels and the remark of each slot of a row."""
    yield "image", row.photograph, ""
    yield "reference", row.reference.pixels(gallery.values, _STATES), ""
    state = row.reference.state
    absent = replace(row.reference, state=np.where(state == COMPARABLE, MISSING, state))
    for model, one in shown.items():
        predicted, error = row.models.get(model, (absent, absent))
        remark, figure = one.status(label), ""
        if model in row.models:
            lost, value = 1 - one.row(label)["coverage"].item(), scalar.of(one.row(label))[0]
            remark = f"{percent(lost)} left out" if lost > 1e-9 else ""
            figure = "" if np.isnan(value) else f"{value:.{3 if abs(value) < 10 else 1}f}"
        yield model, predicted.pixels(gallery.values, _STATES), remark
        yield f"{model}: error", error.pixels(gallery.errors, _STATES), figure


def printed(
    gallery: Gallery,
    shown: Mapping[str, WithInputs],
    names: Mapping[str, str],
    scalar: Scalar,
    layout: Layout,
) -> Figure:
    """Set the headings, the rows under their names, and the legend."""
    from matplotlib import pyplot

    grid, panel = next(iter(gallery.rows.values())).grid, layout.panel
    height = panel * np.clip((grid.north - grid.south) / (grid.east - grid.west), 0.25, 1)
    block = layout.lines * (height + _GAP) - _GAP
    pitch = block + _GAP * layout.lines**2
    words = {0: "Image"} if layout.has_images and layout.lines == 1 else {}
    words[1] = "Reference / image" if layout.has_images and layout.lines == 2 else "Reference"
    for slot, model in enumerate(shown, 1):
        words |= {2 * slot: model} | ({2 * slot + 1: "Error"} if layout.lines == 1 else {})
    headings = {slot: _fitted(name, panel - _GAP, _LARGE, 2) for slot, name in words.items()}
    top = _LINE * max(map(len, headings.values())) + _GAP

    legend: list[list[tuple[Any, str, float]]] = []
    lacking = any(len(row.models) < len(shown) for row in gallery.rows.values())
    for entry in _legend(gallery, scalar, lacking):
        room = layout.width - 2 * _GAP - entry[2]
        fitting = [line for line in legend if sum(e[2] + _SPACE for e in line) <= room]
        if fitting:
            fitting[0].append(entry)
        else:
            legend.append([entry])
    depths = [_LINE + 0.11 * any(isinstance(e[0], Scale) for e in line) for line in legend]
    bottom = top + pitch * (len(gallery.rows) - 1) + block + 2 * _GAP
    size = layout.width, bottom + sum(depths)
    sheet = _Sheet(pyplot.figure(figsize=size, layout="none", FigureClass=PrintedFigure))

    for slot, lines in headings.items():
        for above, line in enumerate(reversed(lines)):
            x, y = layout.place(slot)[0] + panel / 2, top - 2 * _GAP - above * _LINE
            sheet.text(x, y, line, _LARGE, va="baseline")
    for label, row in gallery.rows.items():
        if layout.has_blank:
            (name,) = _fitted(names[label], panel, _SMALL)
            sheet.text(panel / 2, top + height + _GAP + _LINE / 2, name)
        else:
            (name,) = _fitted(names[label], block, _SMALL)
            sheet.text(_LINE / 2 - 0.01, top + block / 2, name, rotation=90, va="center")
        for slot, (what, pixels, remark) in enumerate(_panels(gallery, row, label, shown, scalar)):
            if pixels is not None:
                left, below = layout.place(slot)
                box = left, top + below * (height + _GAP), panel, height
                _draw(sheet.axes(*box, label=f"{label}: {what}"), pixels, remark)
        top += pitch
    for entries, depth in zip(legend, depths, strict=True):
        x = (layout.width + _SPACE - sum(entry[2] + _SPACE for entry in entries)) / 2
        y, bottom = bottom + _LINE / 2, bottom + depth
        for mark, said, length in entries:
            if isinstance(mark, Scale):
                sheet.text(x, y, said, ha="left")
                sheet.bar(x + length - _BAR, y, mark)
            else:
                sheet.text(x + length, y, said, ha="right")
                if mark:
                    sheet.key(x, y, mark)
            x += length + _SPACE
    return sheet.figure


def _draw(ax: Axes, pixels: Pixels, remark: str) -> None:
    ax.imshow(pixels, aspect="auto", interpolation="none", origin="upper")  # a PDF keeps the pixels
    ax.set_axis_off()
    frame = Rectangle((0, 0), 1, 1, transform=ax.transAxes, fill=False, ec="0.7", lw=0.25)
    ax.add_artist(frame).set_clip_on(False)
    if remark:
        behind = {"boxstyle": "square,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.8}
        corner: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "bbox": behind}
        style.literal(
            ax.annotate(remark, (1, 0), (-1, 1), ha="right", va="bottom", size=_SMALL, **corner)
        )
