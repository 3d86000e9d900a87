"""Opening the paths that a command is given: files, folders, globs or stores."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import xarray as xr

from ..core.errors import InputError, InputWarning, some
from ..core.evaluator import Evaluator, resolve
from ..core.options import repeated
from ..core.pairing import unknown_labels
from ..sphere.vectors.declaration import Vectors
from .paths.files import filesystem
from .paths.splits import Samples, select_samples
from .pictures.panoramas import Selection, labelled_stack, open_panoramas, tree_at
from .pictures.stored import read_stored
from .scroll.specs import read_predictions, read_spec
from .store.datasets import open_store
from .store.folder import is_store


@dataclass(frozen=True)
class Reference:
    """What a prediction is read against."""

    source: "Source"
    dataset: xr.Dataset
    split: bool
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

    evaluator: Evaluator
    path: str
    reading: Mapping[str, Any]
    selection: Mapping[str, Any]
    """The flags that select samples, such as ``pairs`` or ``split``."""
    listed: bool = False
    """Whether the user listed the samples, so that their order means something."""
    ignore_case: bool = False

    way_out: ClassVar[str] = "Rename the files, or make the labels agree with a pattern"
    """What helps where a prediction's labels are not the reference's."""

    def __post_init__(self) -> None:
        if not self.path:  # as from a shell variable that is not set
            raise InputError("A path is empty. Name a file, a folder, a glob or a store.")

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: "Source | None" = None
    ) -> xr.Dataset:
        """Open the side whose every sample counts. Flags come before a protocol's ``pinned``."""
        return self._open({**pinned, **self.reading}, samples, None)

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Open the prediction. With a split, what lies outside it is left out."""
        labels, source, split = reference.labels, reference.source, reference.split
        files = self._is_file() and source._is_file()
        # With a split, one sample may be all that is left of a store of many.
        stores = not split and all(s._is_file() or is_store(s.path) for s in (self, source))
        lone = len(labels) == 1 and self.evaluator.inputs.sample_per_file and (files or stores)
        selects = split and not lone and not self.ignore_case
        prediction = self._open(self.reading, labels if selects else None, reference)
        if lone and prediction.sizes["sample"] == 1:
            if not files and (own := str(prediction["sample"].item())) != labels[0]:
                message = f"Each side has one sample, so {own!r} is scored against {labels[0]!r}."
                warnings.warn(message, InputWarning, stacklevel=2)
            return prediction.assign_coords(sample=reference.dataset["sample"].values)
        given = list(map(str, prediction["sample"].values))
        if self.ignore_case:
            for side in labels, given:
                if twice := repeated(label.casefold() for label in side):
                    raise InputError(
                        f"{some(twice)} comes in several cases. Leave --ignore-case out."
                    )
            folded = {label.casefold(): label for label in labels}
            given = [folded.get(label.casefold(), label) for label in given]
            prediction = prediction.assign_coords(sample=given)
        if split and self.ignore_case:
            return prediction.sel(sample=select_samples(labels, given, self.path, missing_ok=True))
        if unknown := sorted(set(given).difference(labels)):
            way_out = f"{self.way_out}, or list the samples to score (--samples)."
            raise unknown_labels(unknown, labels, "sample", way_out)
        return prediction

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """Read what is no store. A prediction is read ``against`` its reference, and leniently."""
        raise NotImplementedError

    def declared_on(self, store: xr.Dataset) -> xr.Dataset:
        """Apply the reading flags to a store, or refuse them."""
        if idle := [*self.reading, *self.selection]:
            raise InputError(
                f"{self.path} is a store, and {some(idle)} applies to files alone. Leave it out."
            )
        return store

    def _is_file(self) -> bool:
        system, path = filesystem(self.path)
        return system.isfile(path)

    def _open(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        if is_store(self.path):
            return self._store(samples, against)
        return self.files(reading, samples, against)

    def _store(self, samples: Samples | None, against: Reference | None) -> xr.Dataset:
        dataset = self.evaluator.rows.expanded(self.declared_on(open_store(self.path)))
        labels = [str(label) for label in dataset["sample"].values]
        missing_ok = against is not None
        if "sample" not in dataset.indexes and self.listed and samples is not None:
            return labelled_stack(dataset, self.path, Selection(samples, missing_ok=missing_ok))
        if against is not None and "sample" not in dataset.indexes:
            expected = against.labels
            if labels != expected and not len(labels) == len(expected) == 1:
                raise InputError(
                    f"{self.path} has {len(labels):,} samples without labels, so they cannot be "
                    f"paired with {some(expected)}. Write it with the coordinate sample, or list "
                    "them in its order (--samples)."
                )
        dataset = dataset.assign_coords(sample=labels)  # the labels of files are text
        if samples is None:
            return dataset
        return dataset.sel(sample=select_samples(samples, labels, self.path, missing_ok=missing_ok))


class PanoramaSource(Source):
    """Picture files."""

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        kind, selection = (
            self.evaluator.name,
            Selection(samples, self.selection.get("split"), ordered=self.listed),
        )
        if against is None and reading.get("confidence"):
            raise InputError("A reference has no confidence. Give it for the prediction.")
        if against is not None:
            sizes, root = against.dataset.sizes, against.source.path
            named = against.dataset.attrs.get("reading", {}).get("dataset")
            tree = tree_at(named, kind, root) if named and not is_store(root) else None
            shape: Any = against.options.get("resize_reference") or (
                sizes.get("lat"),
                sizes.get("lon"),
            )
            resize = against.options.get("resize")
            selection = Selection(samples, None, True, self.listed, tree, tuple(shape), resize)
        return open_panoramas(self.path, kind, reading, selection)

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Apply a protocol's reading to a store too, unless that holds finished values."""
        if pinned and is_store(self.path):
            value = (store := open_store(self.path)).get("value")
            scaled = pinned.get("scale") or pinned.get("encoding")
            raw = value is None or (scaled and value.dtype.kind in "iu")
            if raw and "reading" not in store.attrs:
                return replace(self, reading={**pinned, **self.reading}).as_reference(samples, {})
        return super().as_reference(samples, pinned)

    def declared_on(self, store: xr.Dataset) -> xr.Dataset:
        """Take a store's numbers for stored values, if anything is declared about them."""
        if self.selection.get("split"):
            raise InputError(f"{self.path} is a store, and has no official split. Give --samples.")
        as_it_is = not self.reading and "value" in store and {"lat", "lon"} <= set(store.dims)
        return (
            store if as_it_is else read_stored(store, self.evaluator.name, self.reading, self.path)
        )


class VectorSource(Source):
    """Files for the reader that `Vectors` name."""

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        lenient = {} if against is None else {"missing_ok": True, "on_error": "record"}
        read = resolve(cast(Vectors, self.evaluator.inputs).reader)
        return read(self.path, samples=samples, **reading, **self.selection, **lenient)


class MeshSource(Source):
    """Mesh files, and folders of them."""

    way_out = "Rename them, or take a folder as one sample (--prediction-whole, --reference-whole)"

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        read = resolve("io.meshes.samples:read_meshes")
        return read(self.path, samples=samples, missing_ok=against is not None, **reading)

    def _is_file(self) -> bool:
        system, path = filesystem(self.path)
        return bool(self.reading.get("whole")) or any(map(system.isfile, (path, f"{path}/x.tif")))


class PointsSource(Source):
    """A spec, or the points that were predicted for it."""

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Read the spec."""
        return read_spec(self.path)

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Read the predictions."""
        return read_predictions(self.path)
