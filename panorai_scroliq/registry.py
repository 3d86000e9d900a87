"""The only list of evaluators. Their declarations are light, and name the code that is not."""

from .core.options import choice, text
from .mesh.declaration import EVALUATOR as MESH
from .runs.evaluator import Evaluator
from .scroll.checks.declaration import CHECK, SUPPORT
from .scroll.declaration import POINTS, SHEETS, SURFACE
from .sphere.classes.declaration import EVALUATOR as CLASS
from .sphere.features.declaration import EVALUATOR as FEATURE
from .sphere.images.declaration import EVALUATOR as IMAGE
from .sphere.layouts.declaration import EVALUATOR as LAYOUT
from .sphere.normals.declaration import EVALUATOR as NORMAL
from .sphere.panoramas.declaration import Panoramas
from .sphere.poses.declaration import EVALUATOR as POSE
from .sphere.ranges.declaration import EVALUATOR as RANGE
from .sphere.regions.declaration import EVALUATOR as REGION

EVALUATORS: dict[str, Evaluator] = {
    one.name: one
    for one in (
        *(RANGE, REGION, CLASS, IMAGE, NORMAL, LAYOUT, FEATURE, POSE),
        *(POINTS, SURFACE, SHEETS, CHECK, SUPPORT, MESH),
    )
}
KNOWN = EVALUATORS.values()
"""What the lower layers are given, when they must tell which evaluator made a dataset."""


def evaluator_named(name: str) -> Evaluator:
    """Return the evaluator of a name."""
    return EVALUATORS[choice("evaluator", text("evaluator", name), list(EVALUATORS))]


def panorama_kinds() -> list[str]:
    """Name the evaluators whose inputs are pictures."""
    return [name for name, one in EVALUATORS.items() if isinstance(one.inputs, Panoramas)]


def panorama_evaluator(kind: str) -> Evaluator:
    """Return the evaluator of one kind of picture."""
    return EVALUATORS[choice("kind", kind, panorama_kinds())]
