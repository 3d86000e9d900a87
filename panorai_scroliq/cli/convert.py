"""The command ``convert``."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..io.pictures.reading import PanoramaReading
from ..registry import panorama_kinds
from .shared import Cluster, tell

Kind: Any = Literal[tuple(panorama_kinds())]
_PANORAMAS = "Reading panoramas"


def convert(
    source: str,
    destination: str,
    /,
    *,
    kind: Annotated[Kind | None, Parameter(group=_PANORAMAS)] = None,
    samples: Annotated[str | None, Parameter(group=_PANORAMAS)] = None,
    reading: Annotated[PanoramaReading, Parameter(name="*", group=_PANORAMAS)] = PanoramaReading(),
    cluster: Cluster = Cluster(),
) -> int:
    """Turn JSON points or panorama files into a store, or a result into CSV or JSON.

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
    """
    from ..io import converting

    with cluster.running("Converting"):
        dataset = converting.convert(source, destination, kind, reading.to_dict(), samples)
    sizes = ", ".join(f"{dim} {size:,}" for dim, size in dataset.sizes.items())
    tell(f"Wrote {destination} ({sizes}).")
    return 0
