"""Opening a command's prediction and reference: files, folders, globs or stores."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from ..core.errors import InputError, InputWarning, some
from ..io.features import read_features
from ..io.files import filesystem
from ..io.panoramas import open_panoramas
from ..io.poses import read_poses
from ..io.reading import Reading
from ..io.specs import read_predictions, read_spec
from ..io.splits import Samples, select_samples
from ..io.stores import is_store, open_store


@dataclass(frozen=True)
class Source:
    """One side as it was named on the command line."""

    evaluator: Any
    path: str
    reading: Mapping[str, Any]
    pairs: str | None = None

    def __post_init__(self) -> None:
        if not self.path:  # as from a shell variable that is not set
            raise InputError("A path is empty. Name a file, a folder, a glob or a store.")

    def as_reference(self, samples: Samples | None, pinned: Mapping[str, Any]) -> xr.Dataset:
        """Open the reference. Files are read as a protocol pins it, unless flags say otherwise."""
        if self.evaluator == "points":
            return read_spec(self.path)
        return self._open({**pinned, **self.reading}, samples)

    def as_prediction(self, source: "Source", reference: xr.Dataset, split: bool) -> xr.Dataset:
        """Open the prediction. With a split, what lies outside it is left out."""
        if self.evaluator == "points":
            return read_predictions(self.path)
        labels = [str(label) for label in reference["sample"].values]
        files = self._is_file() and source._is_file()
        # With a split, one sample may be all that is left of a store of many.
        stores = not split and all(s._is_file() or is_store(s.path) for s in (self, source))
        lone = len(labels) == 1 and self.evaluator != "pose" and (files or stores)
        prediction = self._open(self.reading, labels if split and not lone else None, reference)
        if not lone or prediction.sizes["sample"] > 1:
            return prediction
        if not files and (own := str(prediction["sample"].item())) != labels[0]:
            message = f"Each side has one sample, so {own!r} is scored against {labels[0]!r}."
            warnings.warn(message, InputWarning, stacklevel=2)
        return prediction.assign_coords(sample=reference["sample"].values)

    def _is_file(self) -> bool:
        system, path = filesystem(self.path)
        return system.isfile(path)

    def _open(
        self, reading: Mapping[str, Any], samples: Samples | None, against: xr.Dataset | None = None
    ) -> xr.Dataset:
        lenient = against is not None
        if is_store(self.path):
            return self._store(samples, against)
        selection: dict[str, Any] = {"samples": samples, "missing_ok": lenient}
        if self.evaluator in ("pose", "feature"):
            selection["on_error"] = "record" if lenient else "raise"
            if self.evaluator == "pose":
                return read_poses(self.path, pairs=self.pairs, **reading, **selection)
            return read_features(self.path, **reading, **selection)
        if against is not None:
            selection["likely_shape"] = against.sizes.get("lat"), against.sizes.get("lon")
        return open_panoramas(self.path, self.evaluator, Reading.from_dict(reading), **selection)

    def _store(self, samples: Samples | None, against: xr.Dataset | None) -> xr.Dataset:
        if idle := [*self.reading, *["pairs"] * bool(self.pairs)]:
            raise InputError(
                f"{self.path} is a store, and {some(idle)} applies to files alone. Leave it out."
            )
        dataset = open_store(self.path)
        if "sample" not in dataset.dims:
            dataset = dataset.expand_dims("sample")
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
