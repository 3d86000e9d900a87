"""A zarr hierarchy with one immutable group for each run."""

import inspect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.canonical import freeze
from ...core.errors import InputError, StoreError, some
from ...core.metrics import COUNTS
from ...core.notices import NOTICES, notices_in, warn_of
from ...core.options import distinct_names, text
from ...core.record import EvaluationRecord
from ...core.table import Table, notebook_html
from ...io.paths.files import Location, StorageOptions
from ...io.store.folder import MANIFEST_GROUP, METADATA, DamageError, Folder
from ...io.store.manifest import Store, read_group
from ...registry import evaluator_of
from ..compare.matching import require_comparable
from ..finishing import stamped
from ..protocols.records import make_record
from ..summaries import Batches, labelled
from ..summary import Duplicates
from .identity import ARCHIVE_ATTR, checked_name
from .writing import checkpoint_files, write_runs

_ABOUT = ("time", "evaluator", "protocol_id", "fingerprint", "algorithm_id", *COUNTS)


_MOST_SHOWN = 60


class Archive:
    """Runs that are written once and never change, each a zarr group that plain xarray reads.

    A writer that is killed leaves finished runs whole and its own unlisted, and adding the same
    result again resumes it. Several writers may work at once.

    Parameters
    ----------
    path
        A folder or an fsspec URL. The first `add` creates it.
    storage_options
        What fsspec needs for the URL, such as an endpoint.

    Examples
    --------
    >>> reference = ps.erp(np.ones((2, 4, 8)), samples=["a", "b"])
    >>> protocol = ps.freeze_protocol("range", protocol_id="indoor")
    >>> result = ps.evaluate(protocol, reference.assign(value=reference.value * 3), reference)
    >>> archive = ps.Archive("results.zarr")
    >>> archive.add(result, name="baseline", algorithm_id="net")
    'baseline'
    >>> archive.runs()[["algorithm_id", "evaluated", "rmse"]].round(9)
             algorithm_id  evaluated  rmse
    run
    baseline          net          2   2.0
    """

    def __init__(self, path: Location, *, storage_options: StorageOptions = None) -> None:
        self._folder = Folder.at(path, storage_options)

    def add(
        self,
        result: Batches,
        *,
        name: str | None = None,
        label: str | None = None,
        duplicates: Duplicates = "refuse",
        **record_fields: Any,
    ) -> str:
        """Compute a result into a new run, or resume its unfinished one, and return the run's name.

        The figures and the digests come from one read of the inputs. A resume scores only the
        batches that are not kept, or whose inputs changed. If the same run is there already,
        nothing is scored.

        Parameters
        ----------
        result
            Of one model, lazy or not. A per-sample result that did not come from `evaluate` has
            no digests of its inputs, so it is computed whole and cannot resume.
        name
            A name that is taken by a run with another protocol or other inputs is refused. The
            default is the label, then a hash of the protocol and the inputs.
        label
            How the default name begins. By default the ``algorithm_id``, or the evaluator.
        duplicates
            As in `summarize`, for a list of batches.
        **record_fields
            Those of `make_record`, such as ``algorithm_id``.
        """
        if isinstance(result, Sequence) or duplicates != "refuse":
            result = labelled(result, duplicates).compute()
        (name,), _ = add_together(self, [result], name, label, record_fields)
        warn_of(notices_in(self._run(name)[1]))
        return name

    def runs(self) -> pd.DataFrame:
        """List the finished runs, oldest first, with the counts and metrics of their records.

        A run whose metadata is damaged is left out, with a warning.
        """
        rows = {
            name: _row(EvaluationRecord.from_json(attrs["record"]), attrs["time"])
            for name, attrs in listings(self).items()
        }
        columns = dict.fromkeys([*_ABOUT, *(column for row in rows.values() for column in row)])
        table = pd.DataFrame(rows.values(), pd.Index(list(rows), name="run"), list(columns))
        metrics = table.columns[len(_ABOUT) :]
        return table.astype(dict.fromkeys(metrics, float)).sort_values("time", kind="stable")

    def open(self, name: str) -> xr.Dataset:
        """Open a run lazily: the result that was added, with the attrs ``run`` and ``time``."""
        store, attrs = self._run(name)
        del attrs["record"]
        run = store.dataset(attrs | {"run": name})
        return stamped(run, evaluator_of(run), distinct=True)

    def stack(self, names: Iterable[str] | None = None) -> xr.Dataset:
        """Open runs of one protocol and one reference, by default all, along ``run``."""
        names = distinct_names("The list of runs", self.runs().index if names is None else names)
        stacked = stack({name: labelled(self.open(name)) for name in names})
        return stamped(stacked, evaluator_of(stacked), distinct=True)

    def record(self, name: str) -> EvaluationRecord:
        """Return a run's record."""
        return EvaluationRecord.from_json(self._run(name)[1]["record"])

    def verify(self) -> list[str]:
        """Read every chunk of every finished run, and return their names.

        Raises
        ------
        StoreError
            With a line for each run that is damaged.
        """
        if not self._exists():
            raise StoreError(f"There is no archive at {self._folder}. Check the path.")
        finished = [name for name in self._names() if self._is_finished(name)]
        faults = []
        for name in finished:
            try:
                self._store(name).verify()
            except DamageError as error:
                faults.append(str(error))
        for name in sorted({*self._names()} - {*finished} - {*self.unfinished()}):
            if "status" in (self._folder / name).names():
                finished.append(name)
                faults.append(
                    f"{self._folder / name} has no root and no manifest. Restore it from a copy."
                )
        if whole := unlisted(self):
            warn_of([unlisted_advice(whole)])
        if faults:
            heading = f"{len(faults)} of the {len(finished)} runs of {self._folder} are damaged."
            raise StoreError("\n".join([heading, *faults]))
        return finished

    def unfinished(self) -> list[str]:
        """List the runs whose writers were stopped, or are still at work."""
        begun = (name for name in self._names() if not self._is_finished(name))
        claimed = {name for name in begun if MANIFEST_GROUP in (self._folder / name).names()}
        scoring = set(checkpoint_files(self._folder).values())
        return sorted(claimed | {name for name in scoring if not self._is_finished(name)})

    def clean(self) -> list[str]:
        """Delete the unfinished runs, and return their names. Do it when no writer is at work.

        A run that has all its chunks stays, since it may be a finished one that lost its root.
        """
        removed = []
        for name in sorted({*self.unfinished()} - {*unlisted(self)}):
            if not self._is_finished(name):
                folder = self._folder / name
                # The manifest goes last, so that a clean-up that is stopped can be run again.
                for entry in sorted(folder.names(), key=MANIFEST_GROUP.__eq__):
                    folder.remove(entry)
                folder.remove()
                removed.append(name)
        for checkpoint in checkpoint_files(self._folder):
            self._folder.remove(checkpoint)
        return removed

    def _exists(self) -> bool:
        """Tell an archive from a free place, and refuse anything else."""
        # Listed first: another writer creates the root before its run.
        others = [name for name in self._folder.names() if not name.startswith(".")]
        if is_archive(self._folder):
            return True
        if others:
            raise StoreError(
                f"{self._folder} is no archive: it holds {some(others)}. "
                "Name an archive, or a new or empty folder."
            )
        return False

    def _names(self) -> list[str]:
        names = self._folder.names() if self._exists() else []
        return [name for name in names if name != METADATA and not name.startswith(".")]

    def _is_finished(self, name: str) -> bool:
        return (self._folder / name).read(METADATA) is not None

    def _store(self, name: str) -> Store:
        folder = self._folder / name
        if store := Store.find(folder):
            return store
        if self._is_finished(name):
            raise DamageError(f"{folder} has no {MANIFEST_GROUP}. Restore it from a copy.")
        if name in self.unfinished():
            raise StoreError(f"{folder} is unfinished. Add its result again, which resumes it.")
        raise StoreError(
            f"{self._folder} has no run {name!r}. It has {some(self._names(), 10) or 'none'}."
        )

    def _run(self, name: str) -> tuple[Store, dict[str, Any]]:
        store = self._store(checked_name(name))
        if "run" not in store.manifest:
            raise StoreError(f"{store.folder} is a store and no run. Open it with open_store.")
        return store, store.attrs()

    def __repr__(self) -> str:
        return f"Archive({str(self._folder)!r})"

    def _repr_html_(self) -> str:
        runs = self.runs()
        shown = runs.drop(columns=runs.filter(regex=r"^pooled_|\[").columns)
        shown["fingerprint"] = [fingerprint[:10] for fingerprint in runs["fingerprint"]]
        shown["time"] = [f"{time:%Y-%m-%d %H:%M} UTC" for time in runs["time"]]
        title = f"Archive {self._folder}: {len(runs)} finished, {len(self.unfinished())} unfinished"
        rows = shown.astype(object).where(shown.notna(), "").reset_index().to_numpy().tolist()
        notes = [f"The last {_MOST_SHOWN} runs."] * (len(rows) > _MOST_SHOWN)
        return notebook_html(Table(["run", *shown.columns], rows[-_MOST_SHOWN:], title, notes))


def listings(archive: Archive) -> dict[str, dict[str, Any]]:
    """Return the attrs of each finished run, and warn of those that are damaged."""
    found = {}
    for name in archive._names():
        try:
            found[name] = read_group(archive._folder / name) or {}
        except DamageError as error:
            warn_of([str(error)])
    return {name: attrs for name, attrs in found.items() if "record" in attrs}


def unlisted(archive: Archive) -> list[str]:
    """Name the unfinished runs that have every chunk, and lack only their root."""
    names = []
    for name in archive.unfinished():
        with suppress(DamageError):
            if (store := Store.find(archive._folder / name)) and not store.faults():
                names.append(name)
    return names


def unlisted_advice(names: Sequence[str]) -> str:
    """Say how such runs come back."""
    return (
        f"The run {some(names, 20)} has all its chunks and no {METADATA}, so it is not listed. "
        "The command that made it resumes it. Cleaning leaves it alone."
    )


def add_together(
    archive: Archive,
    results: Sequence[xr.Dataset],
    name: str | None,
    label: str | None,
    record_fields: dict[str, Any],
    beside: Sequence[xr.Dataset] = (),
) -> tuple[list[str], list[xr.Dataset]]:
    """Add results from one read of their inputs, and compute those ``beside`` them from it too."""
    _check_record_fields(record_fields)
    name = None if name is None else checked_name(name)
    label = record_fields.get("algorithm_id") if label is None else label
    label = None if label is None else text("label", label)
    archive._exists()  # a wrong place is refused before the inputs are read
    return write_runs(archive._folder, results, name, label, record_fields, beside)


def is_archive(folder: Folder) -> bool:
    """Tell whether a folder is the root of an archive."""
    marked = ARCHIVE_ATTR.encode() in (folder.read(METADATA) or b"")
    return marked and ARCHIVE_ATTR in (read_group(folder) or {})


def _check_record_fields(fields: dict[str, Any]) -> None:
    known = list(inspect.signature(make_record).parameters)[1:-1]
    if unknown := [name for name in fields if name not in known]:
        raise InputError(f"A record has no field {some(unknown)}. Use {', '.join(known)}.")
    freeze(fields, "The record's fields")


def _row(record: EvaluationRecord, time: str) -> dict[str, Any]:
    protocol = record.protocol
    return {
        "time": pd.Timestamp(time),
        "evaluator": protocol.evaluator,
        "protocol_id": protocol.protocol_id,
        "fingerprint": protocol.fingerprint,
        "algorithm_id": record.algorithm_id,
        **record.metrics,
    }


def stack(runs: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join what all the runs hold. Text attrs in which they differ become coordinates."""
    first_name, first = next(iter(runs.items()))
    declared, (rows, _) = evaluator_of(first).rows, require_comparable(dict(runs))
    dim, shared = declared.dim, ("reference_digest", *declared.of_reference)
    if rows is not None and all(dim in run.dims for run in runs.values()):
        order = np.argsort(rows[first_name])
        labels = {dim: first[dim].variable} if dim in first.indexes else {}
        runs = {n: run.isel({dim: rows[n][order]}).assign_coords(labels) for n, run in runs.items()}
    common = [name for name in first.variables if all(name in run for run in runs.values())]
    ordered = [
        run.drop_vars(run.variables.keys() - set(common)).reindex(first.indexes)
        for run in runs.values()
    ]
    own = [name for name in common if name not in shared and not _is_equal(name, ordered)]
    stacked = xr.concat(
        ordered,
        "run",
        data_vars=[name for name in own if name in first.data_vars],
        coords=[name for name in own if name in first.coords],
        compat="override",
        join="exact",
        combine_attrs="drop_conflicts",
    )
    attrs = {key: [run.attrs.get(key) for run in ordered] for key in first.attrs}
    same = {key for key, values in attrs.items() if values.count(values[0]) == len(values)}
    same -= {"run", "time"}
    attrs.pop(NOTICES, None)  # each sample keeps its own
    stacked.attrs = {key: value for key, value in first.attrs.items() if key in same}
    return stacked.assign_coords(
        {
            key: ("run", values)
            for key, values in attrs.items()
            if key not in same and key not in common and all(isinstance(v, str) for v in values)
        }
    )


def _is_equal(name: Hashable, runs: Sequence[xr.Dataset]) -> bool:
    first, *others = (run.variables[name] for run in runs)
    return first.chunks is None and all(map(first.equals, others))
