"""What a command reads of two trajectories: the frames or pairs that count, at their times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import xarray as xr

from ...core.errors import InputError, UnmatchedError
from ...core.pairing import natural_key
from ...io.paths.files import display_path
from ...io.paths.splits import Samples
from ...io.store.folder import is_store
from ...runs.sources import Reference, Source
from ..vectors.dataset import vector_side
from ..vectors.files import VectorSource
from .dataset import (
    ALL,
    PAIR_SIGN,
    asks_for_all,
    convention_of,
    declare,
    holds_pairs,
    named_like,
    relative_poses,
    require_equal_rows,
    with_sequences,
)
from .declaration import INPUTS, PoseOptions
from .files import read_poses
from .times import at_reference_times


@dataclass(frozen=True)
class PoseSource(VectorSource):
    """A file or a folder of poses."""

    options: PoseOptions = field(default_factory=PoseOptions)

    way_out = "If the labels are times, pair the nearest (--time-tolerance). Or rename them"

    @property
    def _has_pairs_file(self) -> bool:
        return "pairs" in self.selection and not asks_for_all(self.selection["pairs"])

    def under(self, options: Any) -> Self:
        """Pair times as the options say. Those of 0.1.0 leave that to the flags."""
        if not options.strict:
            return super().under(options)
        pinned = (
            ("time_tolerance", "pairs_step", "pairs") if options.by_span else ("time_tolerance",)
        )
        for name in pinned:
            if self.selection.get(name) not in (None, held := getattr(options, name, None)):
                raise InputError(
                    f"The protocol has {name}={held}. Leave --{name.replace('_', '-')} out, or "
                    "freeze a protocol with it."
                )
        selection = {name: value for name, value in self.selection.items() if name not in pinned}
        if options.takes_all_pairs:
            if "pairs_step" in selection or self._has_pairs_file:
                raise InputError(
                    "All pairs are asked for. Leave out --pairs-step and any file of pairs, and "
                    "choose the frames with --samples."
                )
            selection["pairs"] = ALL
        if options.listed_frames and not is_store(self.path):
            selection["time_tolerance"] = options.time_tolerance
        return replace(self, selection=selection, options=options)

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Read what counts. Under a protocol of 0.1.0, that may be the frames of ``beside``."""
        reading, tolerance = {**pinned, **self.reading}, self.selection.get("time_tolerance")
        if is_store(self.path):
            return super().as_reference(samples, pinned)
        if isinstance(samples, list | tuple) and not self._has_pairs_file:
            if "pairs_step" in self.selection:
                raise InputError("The protocol pins its frames or pairs. Leave --pairs-step out.")
            if "pairs" in self.selection and PAIR_SIGN not in samples[0]:
                raise InputError("The protocol pins frames, and no pairs. Leave --pairs out.")
            pinned_ones = self._read_labels(samples, reading)
            return with_sequences(pinned_ones) if "pairs" in self.selection else pinned_ones
        if tolerance is None or samples or "pairs" in self.selection or beside is None:
            return super().as_reference(samples, pinned)
        frames = read_poses(beside.path, on_error="record", **beside.reading)["sample"].values
        found = self._read_labels(
            sorted(frames.tolist(), key=natural_key), reading, missing_ok=True
        )
        return super().as_reference(found["sample"].values.tolist(), pinned)

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Read the reference's frames or pairs, and not those that the prediction would give."""
        if self.options.time_tolerance is not None and not holds_pairs(reference.dataset):
            whole = replace(self, selection={})._open(self.reading, None, reference)
            return at_reference_times(whole, reference.dataset, self.options)
        pinned_pairs = reference.is_subset and holds_pairs(reference.dataset)
        selection = self.selection.keys() - ({"pairs"} if self._has_pairs_file else set())
        try:
            if is_store(self.path) or not (pinned_pairs or selection):
                return super().as_prediction(reference)
            return self._read_labels(
                reference.labels, self.reading, missing_ok=True, on_error="record"
            )
        except UnmatchedError as error:
            timed = reference.dataset.attrs.get("reading", {}).get("format") in ("tum", "euroc")
            if not timed or "time_tolerance" in self.selection:
                raise
            raise InputError(f"{error} Or pair the nearest times (--time-tolerance).") from None

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """Refuse a count of rows before it is taken for labels that the reference lacks."""
        dataset = super().open_files(reading, samples, against)
        if against is not None:
            require_equal_rows(dataset, against.dataset)
            return named_like(dataset, against.labels)
        if dataset.attrs["reading"]["format"] == "opensfm" and not self._has_pairs_file:
            return dataset.isel(sample=dataset["valid"].values)  # no pair of two reconstructions
        return dataset

    def apply_reading(self, store: xr.Dataset) -> xr.Dataset:
        """Let flags declare the convention and the axes of a store too."""
        others = dict(self.reading)
        convention, axes = others.pop("convention", None), others.pop("axes", None)
        is_all = asks_for_all(self.selection.get("pairs"))
        rest = replace(self, reading=others, selection={} if is_all else self.selection)
        store = vector_side(INPUTS, Source.apply_reading(rest, store), "store")
        if convention and (own := convention_of(store)) not in (None, convention):
            raise InputError(
                f"The poses of {display_path(self.path)} are {own}. Leave convention out; to "
                "invert poses, score them with compare_as."
            )
        store = declare(store, convention, axes)
        return relative_poses(store, ALL) if is_all and not holds_pairs(store) else store

    def _read_labels(
        self, labels: Sequence[str], reading: Mapping[str, Any], **lenient: Any
    ) -> xr.Dataset:
        """Read exactly these frames, or these pairs if the labels name pairs."""
        ends = [label.split(PAIR_SIGN) for label in labels]
        wanted: dict[str, Any] = {"pairs": ends} if len(ends[0]) == 2 else {"samples": labels}
        tolerance = self.selection.get("time_tolerance")
        return read_poses(self.path, time_tolerance=tolerance, **wanted, **reading, **lenient)
