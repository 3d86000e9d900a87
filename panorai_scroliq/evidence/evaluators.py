"""The table of evaluators. It is light: a function is imported when it is asked for."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.metrics import Evaluator
from ..scroll.declaration import POINTS
from ..scroll.surface_declaration import SHEETS, SURFACE
from ..sphere.classes import declaration as classes
from ..sphere.features import declaration as features
from ..sphere.images import declaration as images
from ..sphere.poses import declaration as poses
from ..sphere.ranges import declaration as ranges
from ..sphere.regions import declaration as regions

if TYPE_CHECKING:
    import xarray as xr

_PUBLIC_FUNCTIONS = [
    (ranges.EVALUATOR, "range_metrics"),
    (regions.EVALUATOR, "region_metrics"),
    (classes.EVALUATOR, "class_metrics"),
    (images.EVALUATOR, "image_metrics"),
    (features.EVALUATOR, "feature_metrics"),
    (poses.EVALUATOR, "pose_metrics"),
    (POINTS, "point_residuals"),
    (SURFACE, "surface_residuals"),
    (SHEETS, "sheet_pairs"),
]
EVALUATORS: dict[str, Evaluator] = {entry.name: entry for entry, _ in _PUBLIC_FUNCTIONS}


def function_of(name: str) -> Callable[..., "xr.Dataset"]:
    """Give an evaluator's ``function(prediction, reference, **options)``."""
    functions = {entry.name: function for entry, function in _PUBLIC_FUNCTIONS}
    return pkgutil.resolve_name(f"panorai_scroliq:{functions[name]}")


def evaluator_of(result: "xr.Dataset") -> Evaluator:
    """Give the evaluator that made a result."""
    name = getattr(result, "attrs", {}).get("evaluator")
    if not isinstance(name, str) or name not in EVALUATORS:
        raise InputError(
            f"This {type(result).__name__} is not a result: its attrs name none of the evaluators "
            f"{', '.join(EVALUATORS)}. Pass what a function such as ps.range_metrics returned."
        )
    return EVALUATORS[name]
