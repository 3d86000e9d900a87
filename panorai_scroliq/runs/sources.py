"""Opening the paths that a command is given: files, folders, globs or stores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self
from unicodedata import normalize

import xarray as xr

from ..core.errors import InputError, some
from ..core.options import Options, repeated, sample_labels
from ..core.pairing import spelled_as, unknown_labels
from ..io.paths.files import Location, StorageOptions, display_path, filesystem, zip_as_folder
from ..io.paths.readings import locate
from ..io.paths.splits import Samples, select_samples, split_entries, without_extension
from ..io.store.datasets import open_dataset
from ..io.store.folder import is_store
from .evaluator import Evaluator
from .run import with_rows


@dataclass(frozen=True)
class Reference:
    """What a prediction is read against."""

    source: "Source"
    dataset: xr.Dataset
    is_subset: bool
    """Whether it is a part of its source, so that other predictions are left out."""
    options: Mapping[str, Any]
    """Those of the evaluator that bear on reading, such as ``resize``."""

    @property
    def labels(self) -> list[str]:
        """The samples that count."""
        return [str(label) for label in self.dataset["sample"].values]


@dataclass(frozen=True)
class Source:
    """One side as it was named. An evaluator's `Inputs` say which subclass opens it."""

    evaluator: Evaluator = field(repr=False)
    path: str
    reading: Mapping[str, Any]
    selection: Mapping[str, Any]
    """The flags that select samples, such as ``pairs`` or ``split``."""
    listed: bool = False
    """Whether the user listed the samples, so that their order means something."""
    ignore_case: bool = False
    rules: int = 2
    """Those of the terms that it is read for. See `SampleOptions.rules`."""

    way_out: ClassVar[str] = "Rename the files, or make the labels agree with a pattern"
    """What helps where a prediction's labels are not the reference's."""

    def __post_init__(self) -> None:
        if not self.path:  # as from a shell variable that is not set
            raise InputError("A path is empty. Name a file, a folder, a glob or a store.")

    def under(self, options: Options) -> Self:
        """Return the side as it is read under some options, which may be a protocol's."""
        return replace(self, rules=getattr(options, "rules", self.rules))

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: "Source | None" = None
    ) -> xr.Dataset:
        """Open the side whose every sample counts.

        Flags come before the reading that a protocol has ``pinned``. ``beside`` is the prediction,
        for a reference whose samples depend on it.
        """
        return self._open({**pinned, **self.reading}, samples, None)

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Open the prediction. With a split, what lies outside it is left out."""
        labels, source, is_subset = reference.labels, reference.source, reference.is_subset
        two_files = self._is_file() and source._is_file()
        # With a split, one sample may be all that is left of a store of many.
        whole_stores = not is_subset and all(
            s._is_file() or is_store(s.path) for s in (self, source)
        )
        one_each = (
            len(labels) == 1
            and self.evaluator.inputs.sample_per_file
            and (two_files or whole_stores)
        )
        select_by_label = is_subset and not one_each and not self.ignore_case
        prediction = self._open(self.reading, labels if select_by_label else None, reference)
        if one_each and prediction.sizes["sample"] == 1:
            return prediction.assign_coords(sample=reference.dataset["sample"].values)
        prediction = with_spelling(prediction, labels)
        given = list(map(str, prediction["sample"].values))
        if self.ignore_case:
            for side in labels, given:
                if twice := repeated(map(_folded, side)):
                    raise InputError(
                        f"{some(twice)} comes in several cases. Leave --ignore-case out."
                    )
            folded = {_folded(label): label for label in labels}
            given = [folded.get(_folded(label), label) for label in given]
            prediction = prediction.assign_coords(sample=given)
        if is_subset and self.ignore_case:
            return prediction.sel(sample=select_samples(labels, given, self.path, missing_ok=True))
        if unknown := sorted(set(given).difference(labels)):
            way_out = f"{self.way_out}, or list the samples to score (--samples)."
            raise unknown_labels(unknown, labels, "sample", way_out)
        return prediction

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """Read what is no store. A prediction is read ``against`` its reference, and leniently."""
        raise NotImplementedError

    def implied_options(self, reference: xr.Dataset) -> dict[str, Any]:
        """Return the options that a command sets for this reference, unless flags set them."""
        return {}

    def apply_reading(self, store: xr.Dataset) -> xr.Dataset:
        """Apply the reading flags to a store, or refuse them."""
        if idle := [*self.reading, *self.selection]:
            raise InputError(
                f"{display_path(self.path)} is a store, and {some(idle)} applies to files alone. "
                "Leave it out."
            )
        return store

    def _is_file(self) -> bool:
        system, path = filesystem(zip_as_folder(self.path))
        return system.isfile(path)

    def _open(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        if is_store(self.path):
            return self._store(samples, against)
        reading = {name: locate(name, value, self.path) for name, value in reading.items()}
        return self.open_files(reading, samples, against)

    def _store(self, samples: Samples | None, against: Reference | None) -> xr.Dataset:
        dataset = with_rows(self.apply_reading(open_dataset(self.path)))
        labels = [str(label) for label in dataset["sample"].values]
        missing_ok = against is not None
        if "sample" not in dataset.indexes and self.listed and samples is not None:
            return labelled_stack(dataset, self.path, samples, missing_ok=missing_ok)
        if against is not None and "sample" not in dataset.indexes:
            expected = against.labels
            if labels != expected and not len(labels) == len(expected) == 1:
                raise InputError(
                    f"{display_path(self.path)} has {len(labels):,} samples without labels, so "
                    f"they cannot be paired with {some(expected)}. Write it with the coordinate "
                    "sample, or list them in its order (--samples)."
                )
        dataset = dataset.assign_coords(sample=labels)  # the labels of files are text
        if samples is None:
            return dataset
        return dataset.sel(sample=select_samples(samples, labels, self.path, missing_ok=missing_ok))


def _folded(label: str) -> str:
    return normalize("NFC", label).casefold()


def with_spelling(data: Any, wanted: Iterable[str] | None) -> Any:
    """Compose the accents in the labels of an input's samples as the wanted labels do."""
    if wanted is None or "sample" not in getattr(data, "indexes", ()):
        return data
    own = data.indexes["sample"].tolist()
    labels = spelled_as(own, wanted)
    return data if labels == own else data.assign_coords(sample=labels)


def labelled_stack(
    stack: xr.Dataset,
    source: Location,
    samples: Samples | None,
    *,
    ordered: bool = True,
    missing_ok: bool = False,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Label the samples of one array, and select among them."""
    stack = stack if "sample" in stack.dims else stack.expand_dims("sample")
    labels = [str(label) for label in stack["sample"].values]
    if samples is not None and "sample" not in stack.indexes:
        entries = split_entries(samples, storage_options)
        given = [without_extension(cells[-1]) for cells in entries]
        if len(given) == len(labels) and ordered:
            return stack.assign_coords(sample=sample_labels(given))
        if not set(given) <= set(labels):  # which would be positions
            raise InputError(
                f"{display_path(source)} holds {len(labels):,} samples without labels, and "
                f"{len(given):,} are asked for. List them all, in the array's order, as samples "
                "(--samples)."
            )
    stack = stack.assign_coords(sample=labels)
    if samples is None:
        return stack
    how: Any = {"missing_ok": missing_ok, "storage_options": storage_options}
    return stack.sel(sample=select_samples(samples, labels, source, **how))
