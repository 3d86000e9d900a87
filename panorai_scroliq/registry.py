"""The only list of evaluators. Their declarations are light, and name the code that is not."""

from typing import TYPE_CHECKING

from .core.errors import InputError
from .core.evaluator import Evaluator, resolve
from .core.options import choice, text
from .sphere.panoramas.declaration import Panoramas

if TYPE_CHECKING:
    import xarray as xr

_DECLARATIONS = (
    "sphere.ranges.declaration:EVALUATOR",
    "sphere.regions.declaration:EVALUATOR",
    "sphere.classes.declaration:EVALUATOR",
    "sphere.images.declaration:EVALUATOR",
    "sphere.normals.declaration:EVALUATOR",
    "sphere.layouts.declaration:EVALUATOR",
    "sphere.features.declaration:EVALUATOR",
    "sphere.poses.declaration:EVALUATOR",
    "scroll.declaration:POINTS",
    "scroll.declaration:SURFACE",
    "scroll.declaration:SHEETS",
    "scroll.checks.declaration:CHECK",
    "scroll.checks.declaration:SUPPORT",
    "mesh.declaration:EVALUATOR",
)
EVALUATORS: dict[str, Evaluator] = {one.name: one for one in map(resolve, _DECLARATIONS)}


def evaluator_named(name: str) -> Evaluator:
    """Return the evaluator of a name."""
    return EVALUATORS[choice("evaluator", text("evaluator", name), list(EVALUATORS))]


def evaluator_of(result: "xr.Dataset") -> Evaluator:
    """Return the evaluator that made a result."""
    name = getattr(result, "attrs", {}).get("evaluator")
    if not isinstance(name, str) or name not in EVALUATORS:
        raise InputError(
            f"This {type(result).__name__} is not a result: its attrs name none of the evaluators "
            f"{', '.join(EVALUATORS)}. Pass what a function such as ps.range_metrics returned."
        )
    return EVALUATORS[name]


def panorama_kinds() -> list[str]:
    """Name the evaluators whose inputs are pictures."""
    return [name for name, one in EVALUATORS.items() if isinstance(one.inputs, Panoramas)]
