"""What all plots share: colours, axes, legends, text that stays text, and panels for the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from ...core.errors import InputTypeError
from ...core.table import escape, printable

# Okabe and Ito's palette, whose colours stay apart in the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, BLACK, GREY = "#e69f00", "#56b4e9", "#000000", "#777777"

Entry = tuple[Artist, str]
"""A line of a legend."""
LONGEST_NAME = 40


def run_styles() -> Iterator[dict[str, Any]]:
    """Yield a colour and a dash for each run, which repeat together after 28 runs."""
    colours = cycle([BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK])
    for colour, dashes in zip(colours, cycle(["-", "--", "-.", (0, (5, 1))]), strict=True):
        yield {"color": colour, "linestyle": dashes}


def axes(ax: Axes | None, size: tuple[float, float] = (7, 4.2), legend_rows: int = 0) -> Axes:
    """Take the given axes, or make a figure of a size in inches, plus room for its legend."""
    if ax is None:
        from matplotlib import pyplot

        size = (size[0], size[1] + 0.2 * legend_rows)
        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise InputTypeError(f"ax is a {type(ax).__name__}. Give one matplotlib Axes.")
    return ax


def short(name: object, longest: int = LONGEST_NAME) -> str:
    """Fit a user's name in a label, keeping both of its ends."""
    text, half = printable(str(name)), longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def literal(*texts: Text) -> None:
    """Keep matplotlib from reading text as mathematics or as LaTeX."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def label(ax: Axes, title: str, x: str, y: str, *, grid: bool = True) -> None:
    """Write the title and name both axes."""
    heading = ax.set_title(title, loc="left", fontsize="medium")
    literal(heading, ax.set_xlabel(x), ax.set_ylabel(y))
    if grid:
        ax.grid(color=GREY, alpha=0.2)
        ax.set_axisbelow(True)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), names)
    literal(*ax.get_yticklabels())
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend(ax: Axes, entries: Sequence[Entry], columns: int = 2, drop: float = 34) -> None:
    """Put a legend ``drop`` points below the axes, where it hides nothing."""
    if not entries:
        return
    below = offset_copy(ax.transAxes, ax.figure.figure, y=-drop, units="points")
    # The labels are set afterwards, since matplotlib drops one that begins with an underscore.
    box = ax.legend(
        [handle for handle, _ in entries],
        ["-"] * len(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize="small",
    )
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set_text(words)
        literal(text)


# The browser sets the text, so that it can show a name in any script.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "report", "font.size": 11.0}


@dataclass(frozen=True)
class Panel:
    """What draws in one pair of axes, with a caption and a size in inches."""

    caption: str
    draw: Callable[[Axes], object]
    height: float = 4.4
    width: float = 6.4

    def html(self) -> str:
        """Draw without pyplot, in matplotlib's default style whatever the user's."""
        picture = io.BytesIO()
        with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently")
            figure = Figure((self.width, self.height), layout="constrained")
            self.draw(figure.add_subplot())
            figure.savefig(
                picture, format="svg", dpi=150, bbox_inches="tight", metadata={"Date": None}
            )
        return figure_html(picture.getvalue(), "svg+xml", self.caption)


def figure_html(picture: bytes, kind: str, caption: str) -> str:
    """Embed a picture, with its caption."""
    source, caption = (
        f"data:image/{kind};base64,{base64.b64encode(picture).decode()}",
        escape(caption),
    )
    return (
        f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>\n'
    )


def grid_html(panels: Iterable[Panel]) -> str:
    """Draw panels in as many columns as the page has room for."""
    pictures = "".join(panel.html() for panel in panels)
    return f'<div class="plots">{pictures}</div>' if pictures else ""


def drawing(
    plot: Callable[..., object], *arguments: Any, **options: Any
) -> Callable[[Axes], object]:
    """Fix all the arguments of a plot but its axes."""
    return lambda ax: plot(*arguments, **options, ax=ax)
