"""Two layouts from above."""

from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from ...core.errors import InputError
from ...core.table import element
from ...report.inputs import WithInputs, checked_worst
from ...report.plots import style
from ...report.plots.style import Panel, drawing
from ...report.views import Views
from ..panoramas.plots.maps import one_sample
from .room import floor_of


def floor_plan(
    prediction: xr.Dataset, reference: xr.Dataset, *, sample: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot a room's predicted floor over its reference, with the camera at the origin.

    Parameters
    ----------
    prediction, reference
        From `read_layouts`.
    sample
        The label of the room to show, if there are several.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> np.savetxt("box.txt", [[x, y] for x in (128, 384, 640, 896) for y in (180, 350)])
    >>> box = ps.read_layouts("box.txt", shape=(512, 1024))
    >>> len(ps.plot.floor_plan(box, box).patches)
    2
    """
    plans = {}
    for name, side in zip(
        ("prediction", "reference"), one_sample(prediction, reference, sample), strict=True
    ):
        if side.sizes.get("sample", 1) > 1:
            raise InputError("A floor plan shows one room. Give its label as sample.")
        room = side.isel(sample=0, missing_dims="ignore")
        if fault := room.get("fault", xr.DataArray("")).item():
            raise InputError(fault)
        plans[name] = floor_of(room["lonlat"].values[room["valid"].values])
    ax = style.axes(ax, (5, 5), legend_rows=1)
    (true,) = ax.fill(*plans["reference"].T, color=style.GREY, alpha=0.35)
    (predicted,) = ax.fill(*plans["prediction"].T, fill=False, color=style.BLUE, linewidth=2)
    ax.plot(0, 0, "k+")
    ax.set_aspect("equal")
    style.label(ax, "The floor from above", "right (camera heights)", "ahead (camera heights)")
    style.legend(ax, [(true, "reference"), (predicted, "prediction")])
    return ax


class LayoutViews(Views):
    """The plots of samples, and the floors of the worst."""

    pictured = True

    def pictures(self, shown: Mapping[str, WithInputs], by: str | None) -> Iterator[str]:
        """See `Views.pictures`."""
        for label in checked_worst(shown, by):
            plans = [
                Panel(one.caption(model, label, by), drawing(floor_plan, *one.of([label])), 4.8, 5)
                for model, one in shown.items()
                if one.status(label) == "ok"
            ]
            yield element("h4", label) + style.grid_html(plans)
