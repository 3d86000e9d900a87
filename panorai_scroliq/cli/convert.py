"""The command ``convert``."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..core.errors import InputError
from ..io.files import is_url, require_new
from ..io.reading import Kind, Reading
from ..io.store_folder import is_store
from .output import tell
from .running import Engine

if TYPE_CHECKING:
    import xarray as xr

_PANORAMAS = "Reading panoramas"


def convert(
    source: str,
    destination: str,
    /,
    *,
    kind: Annotated[Kind | None, Parameter(group=_PANORAMAS)] = None,
    samples: Annotated[str | None, Parameter(group=_PANORAMAS)] = None,
    reading: Annotated[Reading, Parameter(name="*", group=_PANORAMAS)] = Reading(),
    engine: Engine = Engine(),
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
    if not source or not destination:  # as from a shell variable that is not set
        raise InputError("A path is empty. Give a source and a destination.")
    suffix = PurePosixPath(destination).suffix.lower()
    if not is_url(destination):  # a URL is checked by write_store, which can report an outage
        require_new(destination)
    stored = is_store(source)
    with engine.running("Converting"):
        if not stored and not source.lower().endswith(".json"):
            dataset = _panoramas(source, kind or "range", reading, samples)
        elif kind or samples or reading != Reading():
            raise InputError(
                f"{source} is {'a store' if stored else 'JSON'}, and the flags for reading "
                "panorama files do not apply to it. Leave them out."
            )
        else:
            dataset = _store(source) if stored else _points(source)
        _write(dataset, destination, suffix)
    sizes = ", ".join(f"{dim} {size:,}" for dim, size in dataset.sizes.items())
    tell(f"Wrote {destination} ({sizes}).")
    return 0


def _panoramas(source: str, kind: Kind, reading: Reading, samples: str | None) -> "xr.Dataset":
    from ..io.panoramas import open_panoramas

    return open_panoramas(source, kind, reading, samples=samples)


def _store(source: str) -> "xr.Dataset":
    from ..io.stores import open_store

    return open_store(source)


def _points(source: str) -> "xr.Dataset":
    from ..io.specs import read_predictions, read_spec

    try:
        return read_spec(source)
    except InputError as as_spec:
        try:
            return read_predictions(source)
        except InputError as as_predictions:
            if str(as_spec) == str(as_predictions):
                raise
            raise InputError(f"As a spec, {as_spec} As predictions, {as_predictions}") from None


def _write(dataset: "xr.Dataset", destination: str, suffix: str) -> None:
    from ..io.export import export
    from ..io.specs import write_predictions, write_spec
    from ..io.stores import write_store
    from ..scroll.digest import verify

    frozen = "content_sha256" in dataset.attrs
    if suffix not in (".csv", ".json"):
        write_store(dataset, destination)
    elif frozen and suffix == ".json" and "used_fit_ids" in dataset.attrs:
        write_predictions(dataset, destination)
    elif frozen and suffix == ".json":
        if (sha256 := write_spec(dataset, destination)) != dataset.attrs["spec_sha256"]:
            tell(
                f"warning: The JSON has another hash, {sha256}. Predictions for it must name that."
            )
    else:
        if frozen:
            verify(dataset)
        export(dataset, destination)
