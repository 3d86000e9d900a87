"""``panorai-scroliq scroll``: from annotations and a fit to held-out evidence."""

from collections.abc import Callable

from cyclopts import App

from .evidence import control, score, separation, sheets
from .files import export, targets

app = App(name="scroll", help="Judge a scroll fit on held-out points.")
_IN_ORDER: list[Callable[..., int]] = [targets, score, separation, control, sheets, export]
for position, command in enumerate(_IN_ORDER):
    app.command(command, sort_key=position)
