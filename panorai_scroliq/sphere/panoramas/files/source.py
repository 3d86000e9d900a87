"""Picture files as the side of a command."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from ....core.errors import InputError
from ....io.paths.files import display_path
from ....io.paths.splits import Samples
from ....io.store.datasets import open_dataset
from ....io.store.folder import is_store
from ....runs.sources import Reference, Source
from ...datasets.presets import dataset_named
from ...datasets.trees import Tree
from ..declaration import STAND_IN
from .opening import Selection, list_tree, open_panoramas
from .stored import read_stored


class PanoramaSource(Source):
    """Picture files."""

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.open_files`."""
        if against is not None:
            selection = self._selection_against(against, samples)
        elif reading.get("confidence"):
            raise InputError("A reference has no confidence. Give it for the prediction.")
        else:
            selection = Selection(samples, self.selection.get("split"), ordered=self.listed)
        return open_panoramas(
            self.path, self.evaluator, {**reading, "rules": self.rules}, selection
        )

    def _selection_against(self, reference: Reference, samples: Samples | None) -> Selection:
        """Tell the reader of a prediction the names and the size that its reference has."""
        dataset, root = reference.dataset, reference.source.path
        public = dataset.attrs.get("reading", {}).get("dataset")
        shape: Any = dataset.sizes.get("lat"), dataset.sizes.get("lon")
        tree = None
        if public and STAND_IN in dataset.attrs:
            tree = Tree.of_labels(dataset_named(public), self.evaluator.name, reference.labels)
        elif public and not is_store(root):
            tree = list_tree(public, self.evaluator.name, root)
        return Selection(
            samples,
            missing_ok=True,
            ordered=self.listed,
            tree=tree,
            shape=tuple(reference.options.get("resize_reference") or shape),
            resize=reference.options.get("resize"),
        )

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Apply a protocol's reading to a store too, unless that holds finished values."""
        if pinned and is_store(self.path):
            value = (store := open_dataset(self.path)).get("value")
            scaled = pinned.get("scale") or pinned.get("encoding")
            raw = value is None or (scaled and value.dtype.kind in "iu")
            stated = {name for name, given in pinned.items() if given is not None} - {"units"}
            # Such a reading changes no value, and may be all that settles the store.
            declares = (
                set() < stated <= {"invalid", "lat_range"} and store.attrs.get("reading") != pinned
            )
            if declares or (raw and "reading" not in store.attrs):
                return replace(self, reading={**pinned, **self.reading}).as_reference(samples, {})
        return super().as_reference(samples, pinned)

    def apply_reading(self, store: xr.Dataset) -> xr.Dataset:
        """Take a store's numbers for stored values, if anything is declared about them."""
        if self.selection.get("split"):
            raise InputError(
                f"{display_path(self.path)} is a store, and has no official split. Give --samples."
            )
        as_it_is = not self.reading and "value" in store and {"lat", "lon"} <= set(store.dims)
        if as_it_is:
            return store
        reading = {**self.reading, "rules": self.rules}
        return read_stored(store, self.evaluator, reading, display_path(self.path))
