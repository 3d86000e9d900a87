"""Opening the paths that a command is given: files, folders, globs or stores."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import xarray as xr

from ..core.errors import InputError, InputWarning, some
from ..core.evaluator import Evaluator, resolve
from ..sphere.vectors.declaration import Vectors
from .paths.files import filesystem
from .paths.splits import Samples, select_samples
from .pictures.panoramas import open_panoramas
from .pictures.stored import read_stored
from .scroll.specs import read_predictions, read_spec
from .store.datasets import open_store
from .store.folder import is_store


@dataclass(frozen=True)
class Source:
    """One side as it was named. An evaluator's `Inputs` say which subclass opens it."""

    evaluator: Evaluator
    path: str
    reading: Mapping[str, Any]
    selection: Mapping[str, str]
    """Further keywords of the reader that select samples, such as ``pairs``."""

    def __post_init__(self) -> None:
        if not self.path:  # as from a shell variable that is not set
            raise InputError("A path is empty. Name a file, a folder, a glob or a store.")

    def as_reference(self, samples: Samples | None, pinned: Mapping[str, Any]) -> xr.Dataset:
        """Open the side whose every sample counts. Flags come before a protocol's ``pinned``."""
        return self._open({**pinned, **self.reading}, samples, None)

    def as_prediction(self, source: "Source", reference: xr.Dataset, split: bool) -> xr.Dataset:
        """Open the prediction. With a split, what lies outside it is left out."""
        labels = [str(label) for label in reference["sample"].values]
        files = self._is_file() and source._is_file()
        # With a split, one sample may be all that is left of a store of many.
        stores = not split and all(s._is_file() or is_store(s.path) for s in (self, source))
        lone = len(labels) == 1 and self.evaluator.inputs.sample_per_file and (files or stores)
        prediction = self._open(self.reading, labels if split and not lone else None, reference)
        if not lone or prediction.sizes["sample"] > 1:
            return prediction
        if not files and (own := str(prediction["sample"].item())) != labels[0]:
            message = f"Each side has one sample, so {own!r} is scored against {labels[0]!r}."
            warnings.warn(message, InputWarning, stacklevel=2)
        return prediction.assign_coords(sample=reference["sample"].values)

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: xr.Dataset | None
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
        self, reading: Mapping[str, Any], samples: Samples | None, against: xr.Dataset | None
    ) -> xr.Dataset:
        if is_store(self.path):
            return self._store(samples, against)
        return self.files(reading, samples, against)

    def _store(self, samples: Samples | None, against: xr.Dataset | None) -> xr.Dataset:
        dataset = self.evaluator.rows.expanded(self.declared_on(open_store(self.path)))
        labels = [str(label) for label in dataset["sample"].values]
        missing_ok = against is not None
        if against is not None and "sample" not in dataset.indexes:
            expected = against["sample"].values.tolist()
            if labels != expected and not len(labels) == len(expected) == 1:
                raise InputError(
                    f"{self.path} has {len(labels):,} samples without labels, so they cannot be "
                    f"paired with {some(expected)}. Write it with the coordinate sample."
                )
        dataset = dataset.assign_coords(sample=labels)  # the labels of files are text
        if samples is None:
            return dataset
        return dataset.sel(sample=select_samples(samples, labels, self.path, missing_ok=missing_ok))


class PanoramaSource(Source):
    """Picture files."""

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: xr.Dataset | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        shape = None if against is None else (against.sizes.get("lat"), against.sizes.get("lon"))
        selection: dict[str, Any] = {"missing_ok": against is not None, "likely_shape": shape}
        return open_panoramas(self.path, self.evaluator.name, reading, samples=samples, **selection)

    def declared_on(self, store: xr.Dataset) -> xr.Dataset:
        """Take a store's numbers for stored values, if anything is declared about them."""
        return (
            read_stored(store, self.evaluator.name, self.reading, self.path)
            if self.reading
            else store
        )


class VectorSource(Source):
    """Files for the reader that `Vectors` name."""

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: xr.Dataset | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        lenient = {} if against is None else {"missing_ok": True, "on_error": "record"}
        read = resolve(cast(Vectors, self.evaluator.inputs).reader)
        return read(self.path, samples=samples, **reading, **self.selection, **lenient)


class PointsSource(Source):
    """A spec, or the points that were predicted for it."""

    def as_reference(self, samples: Samples | None, pinned: Mapping[str, Any]) -> xr.Dataset:
        """Read the spec."""
        return read_spec(self.path)

    def as_prediction(self, source: Source, reference: xr.Dataset, split: bool) -> xr.Dataset:
        """Read the predictions."""
        return read_predictions(self.path)
