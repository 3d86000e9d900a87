"""Making a bundle of a scored fit, and checking a stranger's by scoring it again."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray as xr

from ... import __version__
from ...core.errors import InputError, ScroliqError, StoreError
from ...core.notices import warn_of
from ...core.options import flag
from ...io.paths.files import display_path, is_url, new_file
from ...io.store.folder import Folder
from ...io.store.manifest import Store
from ...mesh.files.surfaces import read_surface
from ...mesh.surface import Surface
from ...runs.archive.layout import read_run
from ...runs.flow import score_lazily
from ...runs.records import record_of
from ...runs.run import UNDECLARED, Run
from ...runs.terms import Terms
from ..declaration import SURFACE, SurfaceOptions
from ..files.bundles import (
    MANIFEST,
    REPORT,
    RUNS,
    SPEC_STORE,
    UMBILICUS,
    Copies,
    Manifest,
    hash_files,
)
from ..files.fit_inputs import FitInputs
from ..files.specs import SPEC_FILE, read_version_1
from ..spec.headers import SPEC
from .commands import read_config
from .scorecard import scorecard
from .verdict import gather_evidence

ROUNDING = 1e-6
"""How far two machines' figures may differ: by this, or by this share of a larger figure."""
_DIGESTS = ("spec_sha256", "surface_files_sha256", "inputs_sha256", "prediction_sha256")
_HOW = ("volume_root", "level", "validity", "axis", "shared_windings")
# Which of several faces is nearest at a shared edge is up to rounding, and wording may change.
_NOT_COMPARED = ("mesh", "row", "column", "reason", "notes")

Changes = dict[str, str]
"""What is wrong with each file or figure."""


@contextmanager
def new_bundle(out: str) -> Iterator[Copies]:
    """Yield a draft that takes its name once it is whole. Errors name the author's own files."""
    if is_url(out):
        raise InputError("A bundle is written on this machine. Give --out a path, and upload it.")
    with new_file(out) as draft:
        draft.mkdir()
        copies = Copies(draft.absolute())
        try:
            yield copies
        except InputError as error:
            message = " ".join([str(error), *getattr(error, "__notes__", ())])
            for place, source in copies.origins.items():
                message = message.replace(str(copies.folder / place), display_path(source))
            raise InputError(message) from None


def manifest_of(run: Run, **sources: Any) -> Manifest:
    """State a kept run's figures, and what its author declared."""
    declared = _declared(run)
    return Manifest(
        release=__version__,
        **{name: declared[name] for name in ("fitter", "revision", "checkpoint_sha256")},
        figures=_figures(run),
        files={},
        **sources,
    )


def kept_run(folder: Path) -> Run:
    """Open the one run of a bundle."""
    archive = Folder.at(folder / RUNS)
    stores = [store for name in archive.names() if (store := Store.find(archive / name))]
    if len(stores) != 1:
        raise StoreError(f"{RUNS} has {len(stores)} runs, and a bundle has one.")
    return read_run(stores[0], [SURFACE])


def bundled_surface(folder: Path, manifest: Manifest) -> Surface:
    """Read a bundle's meshes as its author did."""
    has_umbilicus = flag("umbilicus", manifest.reading["umbilicus"])
    return read_surface(
        [str(folder / place) for place in manifest.surface],
        umbilicus=folder / UMBILICUS if has_umbilicus else None,
        **{name: manifest.reading[name] for name in _HOW},
    )


def verify_bundle(path: str) -> tuple[Changes, Run | None]:
    """Return what does not hold, and the run that the files give, if all have their hashes."""
    folder = Path(path).expanduser().absolute()
    manifest, found = Manifest.read(folder), dict(hash_files(folder))
    changes = {name: "missing" for name in manifest.files if name not in found}
    for name, sha256 in found.items():
        if sha256 is None:
            changes[name] = "no plain file, but a link or a device"
        elif sha256 != manifest.files.get(name):
            changes[name] = "altered" if name in manifest.files else "added"
    if changes:  # so below, every path leads to plain files within the folder
        return changes, None
    try:
        return _score_again(folder, manifest)
    except (ScroliqError, LookupError, TypeError, ValueError, AttributeError) as error:
        cause = error if isinstance(error, ScroliqError) else f"it is malformed ({error!r:.200})."
        raise StoreError(
            f"{display_path(path)} has its hashes, but cannot be scored again: {cause}"
        ) from None


def _score_again(folder: Path, manifest: Manifest) -> tuple[Changes, Run]:
    kept, surface = kept_run(folder), bundled_surface(folder, manifest)
    # Never as another program's store, whose codecs may unpickle.
    store = Store.find(Folder.at(folder / SPEC_STORE))
    spec = store.dataset(store.attrs()) if store else read_version_1(folder / SPEC_FILE, SPEC)
    if store and (content := spec.attrs["content_sha256"]) != spec.attrs["spec_sha256"]:
        warn_of([f"{SPEC_STORE} only quotes its hash, from a JSON file. Its own is {content}."])
    terms, how = Terms.of_protocol(kept.protocol, [SURFACE]), manifest.reading
    terms.pins.require_digest(spec.attrs["spec_sha256"])
    given: tuple[Any, ...] = ()
    if paths := [str(folder / place) for place in manifest.inputs]:
        inputs = FitInputs.read(paths, how["volume_root"], how["inputs_level"], how["validity"])
        given = inputs.both, inputs.named_like(spec.attrs["fit_ids"])

    def judge(*_: Any, **__: Any) -> xr.Dataset:
        return gather_evidence(surface, spec, cast(SurfaceOptions, terms.options), *given)

    run, kept = score_lazily(terms, [surface, spec], (), "record", judge).load(), kept.load()
    figures = _figures(replace(run, record=record_of(run, "dask", {})))
    changes = _differences(MANIFEST, manifest.figures, figures)
    changes |= _differences(RUNS, _figures(kept), figures)
    changes |= _differences_in_report((folder / REPORT).read_text("utf-8"), figures)
    declared = {name: getattr(manifest, name) for name in _declared(kept)}
    declared["config"] = manifest.config and read_config(str(folder / manifest.config))
    for name, value in _declared(kept).items():
        if value != declared[name]:
            changes[name] = f"is {declared[name]!r:.80}, and in {RUNS} {value!r:.80}"
    for name in map(str, kept.data.variables):
        if name not in _NOT_COMPARED and not _same_rows(kept.data[name], run.data.get(name)):
            changes[f"{RUNS}: {name}"] = "has other values than the files give"
    return changes, run


def _declared(run: Run) -> dict[str, Any]:
    """Return what a kept run says of its fitter. The files cannot show that."""
    assert run.record
    record, attrs = run.record.to_dict(), run.data.attrs
    of_meshes = record["artifact_sha256"] == attrs["surface_files_sha256"]
    return {
        "fitter": None if record["algorithm_id"] == UNDECLARED else record["algorithm_id"],
        "checkpoint_sha256": None if of_meshes else record["artifact_sha256"],
        **{name: record["algorithm_config"][name] for name in ("revision", "config")},
    }


def _figures(run: Run) -> dict[str, Any]:
    """Return all that a run claims, under flat names."""
    assert run.record
    groups = {f"scorecard.{name}": line for name, line in scorecard(run).items()}
    groups |= {finding.name: finding.to_dict() for finding in run.findings}
    groups["metrics"] = dict(run.record.metrics)
    figures = {name: run.data.attrs.get(name) for name in _DIGESTS}
    for group, own in groups.items():
        figures |= {f"{group}.{k}": value for k, value in own.items() if k not in _NOT_COMPARED}
    if "area_voxels2" in run.data:  # before it is rounded to a whole number
        figures["scorecard.area_voxels2.value"] = float(run.data["area_voxels2"])
    return json.loads(json.dumps(figures))


def _differences(where: str, claimed: Mapping[str, Any], found: Mapping[str, Any]) -> Changes:
    """Compare what is claimed. A later release may find further figures."""

    def holds(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, float) and type(theirs) in (int, float):
            return math.isclose(ours, theirs, rel_tol=ROUNDING, abs_tol=ROUNDING)
        return bool(ours == theirs)

    return {
        f"{where}: {name}": f"is {value!r:.80}, and the files give {found.get(name)!r}"
        for name, value in claimed.items()
        if not holds(found.get(name), value)
    }


def _differences_in_report(page: str, figures: Mapping[str, Any]) -> Changes:
    """Compare the tables that lead the page, to the digits that they show."""
    changes = {} if "<tr><td" in page else {REPORT: "has lost its tables"}
    for row in re.findall(r"<tr>(<td.*)", page.partition("<figure")[0]):
        label, *cells = re.findall(r"<td[^>]*>(.*?)</td>", row)
        name, shown = re.sub("<[^>]*>", "", label).partition(" ")[0], " ".join(cells[:3])
        verdict = figures.get(f"{name}.verdict")
        line = [figures.get(f"scorecard.{name}.{k}") for k in ("value", "low", "high", "chance")]
        values = [v for v in line if v is not None] or [figures.get(f"metrics.{name}")]
        numbers = map(Decimal, re.findall(r"-?\d+\.?\d*(?:e[-+]?\d\d?)?", shown))
        if verdict and verdict not in cells[0].lower():
            changes[f"{REPORT}: {name}"] = f"is {cells[0]!r:.80}, and the files give {verdict!r}"
        for number, value in zip(numbers, values, strict=False):
            half = 0.5 * 10.0 ** int(number.as_tuple().exponent)
            if value is not None and abs(float(number) - value) > half + ROUNDING * (
                1 + abs(value)
            ):
                changes[f"{REPORT}: {name}"] = f"shows {number}, and the files give {value!r}"
    return changes


def _same_rows(kept: xr.DataArray, found: xr.DataArray | None) -> bool:
    if found is None or kept.shape != found.shape:
        return False
    if kept.dtype.kind == "f":
        return bool(np.allclose(kept.data, found.data, ROUNDING, ROUNDING, equal_nan=True))
    return bool((kept.data == found.data).all())
