"""Plots as pictures inside the report's page."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...core.table import escape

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
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
        caption = escape(self.caption)
        return (
            f'<figure><img src="{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>\n"
        )


def drawing(
    plot: Callable[..., object], *arguments: Any, **options: Any
) -> Callable[[Axes], object]:
    """Fix all the arguments of a plot but its axes."""
    return lambda ax: plot(*arguments, **options, ax=ax)
