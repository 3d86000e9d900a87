"""The command ``convert``."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from ..io.paths.files import display_path
from ..registry import EVALUATORS, panorama_kinds
from ..sphere.panoramas.files.reading import PanoramaReading
from .flags import Flags
from .shared import Cluster, tell

Kind: Any = Literal[tuple(panorama_kinds())]
_PANORAMAS = "Reading panoramas"
_READINGS = dict.fromkeys(EVALUATORS[kind].inputs.reading for kind in panorama_kinds())


@dataclass(frozen=True, kw_only=True)
class AnyReading(*reversed(_READINGS)):  # type: ignore[misc]
    """The flags of every kind of panorama. The kind checks them."""

    encoding: str | None = None
    """How the kind's values are stored, such as structured3d for range, or rgb for normals."""
    invalid: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """The stored values that mean "no data", which may be nan and inf; or none."""
    rules: ClassVar[int] = 2  # which is no flag

    def __post_init__(self) -> None:
        pass


def convert(
    source: str,
    destination: str,
    /,
    *,
    kind: Annotated[Kind | None, Parameter(group=_PANORAMAS)] = None,
    samples: Annotated[str | None, Parameter(group=_PANORAMAS)] = None,
    split: Annotated[str | None, Parameter(group=_PANORAMAS)] = None,
    reading: Annotated[AnyReading, Parameter(name="*", group=_PANORAMAS)] = AnyReading(),
    cluster: Cluster = Cluster(),
) -> int:
    """Turn JSON points or panorama files into a store, or a result into CSV or JSON.

    Example: `panorai-scroliq convert depth depth.zarr --encoding matterport3d`

    Parameters
    ----------
    source
        A spec or predictions as JSON; a file, folder or glob of panoramas; a store; or an
        archived run, as ARCHIVE/RUN.
    destination
        A new name. One that ends in .csv or .json gets a row for each sample or target, and any
        other becomes a store.
    kind
        What the panoramas hold, if not range.
    samples
        A split file: convert only the panoramas that it lists.
    split
        An official split of --dataset, such as test.
    """
    from ..api import converting

    declared = {name: value for name, value in vars(reading).items() if value is not None}
    declared |= Flags(PanoramaReading, _PANORAMAS, only=["invalid"]).given(declared)
    with cluster.running("Converting"):
        dataset = converting.convert(source, destination, kind, declared, samples, split)
    sizes = ", ".join(f"{dim} {size:,}" for dim, size in dataset.sizes.items())
    tell(f"Wrote {display_path(destination)} ({sizes}).")
    return 0
