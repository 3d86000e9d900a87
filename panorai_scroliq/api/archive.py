"""A zarr hierarchy with one immutable group for each run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from ..core.errors import InputError, StoreError, some
from ..core.metrics import COUNTS, scalars_of
from ..core.notices import warn_of
from ..core.options import distinct_names, text
from ..core.protocol import AD_HOC
from ..core.record import EvaluationRecord
from ..core.table import Table, notebook_html
from ..io.paths.files import Location, StorageOptions
from ..io.store.folder import MANIFEST_GROUP, METADATA, DamageError, Folder
from ..io.store.manifest import Store, read_group
from ..registry import EVALUATORS, KNOWN
from ..runs.archive.amendments import Amendment, Amendments, amend
from ..runs.archive.checkpoints import checkpoint_files
from ..runs.archive.identity import name_prefix, validate_name
from ..runs.archive.layout import archive_exists, entries_of, is_finished, read_run
from ..runs.archive.writing import Destination, write_runs
from ..runs.citing.signatures import signature_of, with_averaging
from ..runs.run import Duplicates, Run, Tags, as_run, label_in
from ..runs.stacks import stack

_ABOUT = (
    "time",
    "evaluator",
    "protocol_id",
    "fingerprint",
    "signature",
    "algorithm_id",
    "how",
    *COUNTS,
)
_MOST_SHOWN = 60
TAG = "tag_"

Listings = dict[str, dict[str, Any]]
"""The attrs of the root of each run as they are amended, and its ``folder``, by its name."""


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
        result: xr.Dataset | Sequence[xr.Dataset],
        *,
        name: str | None = None,
        label: str | None = None,
        tags: Tags | None = None,
        title: str | None = None,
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
            How the default name begins. It and the ``algorithm_id`` stand in for each other.
        tags
            Numbers or text that tell runs of one model apart, such as ``{"seed": 1}``. They join
            those in the result's attr ``tags``. Runs that differ in them are two runs.
        title
            What tables call its dataset, if not the result's attr ``title``. Adding a run again
            with another title changes only that.
        duplicates
            As in `summarize`, for a list of batches.
        **record_fields
            Those of `make_record`, such as ``algorithm_id``.
        """
        run = as_run(result, KNOWN, duplicates)
        if record_fields.get("algorithm_id") is None and label is not None:
            record_fields["algorithm_id"] = run.algorithm_id or text("label", label)
        tags = {} if tags is None else tags
        destination = Destination(self._folder, name, label, record_fields, tags, title)
        if isinstance(result, Sequence):  # small batches would each be a checkpoint
            run = run.load()
        (kept,) = write_runs([(run, destination)])
        return kept.name

    def runs(self) -> pd.DataFrame:
        """List the finished runs, oldest first, with their counts and their own figures.

        A tag ``seed`` is the column ``tag_seed``. A run whose metadata is damaged is left out,
        with a warning.
        """
        return listing_table(listings(self))

    def open(self, name: str) -> xr.Dataset:
        """Open a run lazily: the result that was added, with the attrs ``run`` and ``time``.

        If its record names a model, the attr ``algorithm_id`` does too.
        """
        return open_run(self, name).to_dataset()

    def stack(self, names: Iterable[str] | None = None) -> xr.Dataset:
        """Open runs of one protocol and one reference, by default all, along ``run``."""
        names = distinct_names("The list of runs", [*listings(self)] if names is None else names)
        return stack({name: open_run(self, name) for name in names})

    def record(self, name: str) -> EvaluationRecord:
        """Return a run's record."""
        store = self._run_store(Amendments.of(self._folder).folder(name))
        return EvaluationRecord.from_json(store.attrs()["record"])

    def rename(self, old: str, new: str) -> list[str]:
        """Rename a run, or a model or a title in all its runs, and return the names of those runs.

        A default name stands for its model, so either follows the other. Nothing that is stored
        changes: a run keeps its folder and its record, and no other run can take its first name.
        """

        def decide(amendments: Amendments) -> Amendment:
            listed, changes = _roots(self, amendments), Amendment()
            titled = [own["folder"] for own in listed.values() if own.get("title") == old]
            if titled and not runs_named(old, listed):
                title = text("The new title", new)
                return {
                    own: {"run": amendments.attrs(own)["run"], "title": title} for own in titled
                }
            taken = {*self._names(), *listed, *self.unfinished()}
            for name in _require_runs(self, [old], listed):
                folder, label, model = (
                    amendments.folder(name),
                    label_in(name),
                    model_of(listed[name]),
                )
                if name == old:
                    renamed = validate_name(new)
                    model = label_in(new) or new if label or model == old else model
                else:
                    prefix, model = name_prefix(text("The new name", new)), new
                    renamed = prefix + name.removeprefix(label) if label and prefix else name
                if renamed in taken - {name, folder}:
                    raise StoreError(
                        f"{self._folder} has or had a run {renamed!r}. Choose another name. Runs "
                        "of one model differ in their endings, as in net-0123456789."
                    )
                taken.add(renamed)
                changes[folder] = {"run": renamed}
                if model != model_of(listed[name]):
                    changes[folder]["algorithm_id"] = model
            return changes

        return [own["run"] for own in amend(self._folder, decide).values()]

    def withdraw(self, *names: str) -> list[str]:
        """Take runs, or all those of models, out of listings and tables, and return their names.

        Nothing is deleted: each still opens by its name, and is verified.
        """
        return self._set_withdrawn(names, True)

    def restore(self, *names: str) -> list[str]:
        """List withdrawn runs again, and return their names."""
        return self._set_withdrawn(names, False)

    def withdrawn(self) -> list[str]:
        """Name the runs that are withdrawn."""
        runs = Amendments.of(self._folder).runs
        return sorted(
            own.get("run", folder) for folder, own in runs.items() if own.get("withdrawn")
        )

    def _set_withdrawn(self, given: Sequence[str], withdrawn: bool) -> list[str]:
        amendments = Amendments.of(self._folder)
        names = _require_runs(self, given, _roots(self, amendments))
        amend(
            self._folder, lambda _: {amendments.folder(n): {"withdrawn": withdrawn} for n in names}
        )
        return names

    def verify(self) -> list[str]:
        """Read every chunk of every finished run, and return their names.

        Raises
        ------
        StoreError
            With a line for each run that is damaged.
        """
        if not archive_exists(self._folder):
            raise StoreError(f"There is no archive at {self._folder}. Check the path.")
        finished = [name for name in self._names() if is_finished(self._folder / name)]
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
        (amendments := Amendments.of(self._folder)).verify()
        return [amendments.attrs(folder)["run"] for folder in finished]

    def unfinished(self) -> list[str]:
        """List the runs whose writers were stopped, or are still at work."""
        names = self._names()
        finished = self._folder.map(is_finished, (self._folder / name for name in names))
        begun = (name for name, done in zip(names, finished, strict=True) if not done)
        claimed = {name for name in begun if MANIFEST_GROUP in (self._folder / name).names()}
        scoring = set(checkpoint_files(self._folder).values())
        return sorted(claimed | {name for name in scoring if not is_finished(self._folder / name)})

    def clean(self) -> list[str]:
        """Delete the unfinished runs, and return their names. Do it when no writer is at work.

        A run that has all its chunks stays, since it may be a finished one that lost its root.
        """
        removed = []
        for name in sorted({*self.unfinished()} - {*unlisted(self)}):
            if not is_finished(self._folder / name):
                folder = self._folder / name
                # The manifest goes last, so that a clean-up that is stopped can be run again.
                for entry in sorted(folder.names(), key=MANIFEST_GROUP.__eq__):
                    folder.remove(entry)
                folder.remove()
                removed.append(name)
        for checkpoint in checkpoint_files(self._folder):
            self._folder.remove(checkpoint)
        return removed

    def _names(self) -> list[str]:
        return entries_of(self._folder) or []

    def _store(self, name: str) -> Store:
        folder = self._folder / name
        if store := Store.find(folder):
            return store
        if is_finished(self._folder / name):
            raise DamageError(f"{folder} has no {MANIFEST_GROUP}. Restore it from a copy.")
        if name in self.unfinished():
            raise StoreError(f"{folder} is unfinished. Add its result again, which resumes it.")
        raise self._no_such_run(name)

    def _no_such_run(self, name: Any) -> StoreError:
        amendments = Amendments.of(self._folder)
        names = [amendments.attrs(folder)["run"] for folder in self._names()]
        withdrawn = some(self.withdrawn())
        return StoreError(
            f"{self._folder} has no run {name!r}. It has {some(names, 10) or 'none'}."
            + (withdrawn and f" A model's name omits the withdrawn {withdrawn} (runs --restore).")
        )

    def _run_store(self, name: str) -> Store:
        store = self._store(validate_name(name))
        if "run" not in store.manifest:
            raise StoreError(f"{store.folder} is a store and no run. Open it with open_store.")
        return store

    def __repr__(self) -> str:
        return f"Archive({str(self._folder)!r})"

    def _repr_html_(self) -> str:
        runs = self.runs()
        shown = runs.drop(columns=runs.filter(regex=r"^pooled_|\[").columns)
        shown = shown.drop(columns="fingerprint").replace({"protocol_id": {AD_HOC: ""}})
        shown["time"] = [f"{time:%Y-%m-%d %H:%M} UTC" for time in runs["time"]]
        title = f"Archive {self._folder}: {len(runs)} finished, {len(self.unfinished())} unfinished"
        rows = shown.astype(object).where(shown.notna(), "").reset_index().to_numpy().tolist()
        notes = [f"The last {_MOST_SHOWN} runs."] if len(rows) > _MOST_SHOWN else []
        return notebook_html(Table(["run", *shown.columns], rows[-_MOST_SHOWN:], title, notes))


def open_run(archive: Archive, name: str) -> Run:
    """Open a run lazily, with its record."""
    amendments = Amendments.of(archive._folder)
    return amendments.applied(read_run(archive._run_store(amendments.folder(name)), KNOWN))


def open_to_compare(archive: Archive, name: str, listed: Listings) -> Run:
    """Open a run, and read what a comparison needs of it."""
    if name not in listed:  # withdrawn, or called by its first name
        return open_run(archive, name)
    root = dict(listed[name])
    store = archive._run_store(root.pop("folder"))
    return replace(read_run(store, KNOWN, root, to_compare=True), name=name)


def model_of(attrs: Mapping[str, Any]) -> str:
    """Return the model of a listed run."""
    return attrs.get("algorithm_id") or json.loads(attrs["record"])["algorithm_id"]


def runs_named(given: str, listed: Listings) -> list[str]:
    """Take a run's name, or a label or a model, which stands for every run that has it."""
    if given in listed:
        return [given]
    return [name for name, attrs in listed.items() if given in (label_in(name), model_of(attrs))]


def _require_runs(archive: Archive, given: Sequence[str], listed: Listings) -> list[str]:
    if not given:
        raise InputError("No run is named. Give names of runs or of models.")
    found = {name: runs_named(text("A run's name", name), listed) for name in given}
    if unknown := [name for name in given if not found[name]]:
        raise archive._no_such_run(unknown[0])
    return list(dict.fromkeys(name for own in found.values() for name in own))


def listings(archive: Archive) -> Listings:
    """Return the attrs of each finished run that is not withdrawn."""
    found = _roots(archive, Amendments.of(archive._folder))
    return {name: attrs for name, attrs in found.items() if not attrs.pop("withdrawn", False)}


def _roots(archive: Archive, amendments: Amendments) -> Listings:
    """Return the attrs of each finished run, oldest first, and warn of those that are damaged."""

    def read(name: str) -> dict[str, Any] | DamageError:
        try:
            return read_group(archive._folder / name) or {}
        except DamageError as error:
            return error

    names, found = archive._names(), {}
    for name, attrs in zip(names, archive._folder.map(read, names), strict=True):
        if isinstance(attrs, DamageError):
            warn_of([str(attrs)])
        elif "record" in attrs:
            attrs |= {**amendments.attrs(name), "folder": name}
            found[attrs["run"]] = attrs
    return dict(sorted(found.items(), key=lambda item: pd.Timestamp(item[1]["time"])))


def listing_table(listed: Listings) -> pd.DataFrame:
    """Return the table of `Archive.runs`."""
    rows = {name: _row(attrs) for name, attrs in listed.items()}
    columns = dict.fromkeys([*_ABOUT, *(column for name in sorted(rows) for column in rows[name])])
    table = pd.DataFrame(rows.values(), pd.Index(list(rows), name="run"), list(columns))
    metrics = table[table.columns[len(_ABOUT) :]].astype(float)
    tags = pd.DataFrame([one.get("tags", {}) for one in listed.values()], table.index, dtype=object)
    about = table[list(_ABOUT)].join(tags.sort_index(axis="columns").add_prefix(TAG))
    if any(titles := [one.get("title", "") for one in listed.values()]):
        about["title"] = titles
    return about.join(metrics).copy()  # as one block, however many metrics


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


def _row(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """List a run from the attrs of its root, without opening its arrays."""
    record = EvaluationRecord.from_json(attrs["record"])
    protocol, figures = record.protocol, dict(record.metrics)
    evaluator = EVALUATORS.get(protocol.evaluator)  # a later release may have more
    how = attrs.get("how", evaluator.how if evaluator else "mean")
    if how == "pooled" and evaluator:  # the records of 0.1.0 hold the means under the plain names
        for scalar in scalars_of(evaluator.metrics(evaluator.options_of(protocol.parameters))):
            if not scalar.metric.of_set:
                figures[scalar.name] = figures.get(scalar.pooled_name or "")
    return {
        "time": pd.Timestamp(attrs["time"]),
        "evaluator": protocol.evaluator,
        "protocol_id": protocol.protocol_id,
        "fingerprint": protocol.fingerprint,
        "signature": signature_of(with_averaging(protocol, evaluator, how), evaluator),
        "algorithm_id": model_of(attrs),
        "how": how,
        **figures,
    }
