"""What a command reads of two trajectories: the frames or pairs that count, at their times."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ...core.errors import InputError, UnmatchedError
from ...core.notices import notices_attr, notices_in
from ...io.paths.splits import Samples
from ...io.store.folder import is_store
from ...runs.sources import Reference, Source
from ..vectors.files import VectorSource
from .dataset import PAIR_SIGN
from .declaration import OWN_FRAMES
from .files import natural_key, read_poses


class PoseSource(VectorSource):
    """A file or a folder of poses."""

    way_out = "If the labels are times, pair the nearest (--time-tolerance). Or rename them"

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Without a list of frames, take the times of the prediction ``beside`` it."""
        reading, tolerance = {**pinned, **self.reading}, self.selection.get("time_tolerance")
        if is_store(self.path):
            return super().as_reference(samples, pinned)
        if isinstance(samples, list | tuple) and "pairs" not in self.selection:
            if "pairs_step" in self.selection:
                raise InputError("The protocol pins its frames or pairs. Leave --pairs-step out.")
            return self._read_labels(samples, reading)
        if tolerance is None or samples or "pairs" in self.selection:
            return super().as_reference(samples, pinned)
        if beside is None:
            raise InputError("--time-tolerance needs the frames that count. Give --samples.")
        frames = read_poses(beside.path, on_error="record", **beside.reading)["sample"].values
        found = self._read_labels(
            sorted(frames.tolist(), key=natural_key), reading, missing_ok=True
        )
        known = found["sample"].values.tolist()
        dataset = super().as_reference(known, pinned)
        notice = OWN_FRAMES.text(unmatched=len(frames) - len(known))
        return dataset.assign_attrs(notices_attr([*notices_in(dataset.attrs), notice]))

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Read the reference's frames or pairs, and not those that the prediction would give."""
        pinned_pairs = reference.is_subset and PAIR_SIGN in reference.labels[0]
        try:
            if is_store(self.path) or not (pinned_pairs or self.selection.keys() - {"pairs"}):
                return super().as_prediction(reference)
            return self._read_labels(
                reference.labels, self.reading, missing_ok=True, on_error="record"
            )
        except UnmatchedError as error:
            timed = reference.dataset.attrs.get("reading", {}).get("format") in ("tum", "euroc")
            if not timed or "time_tolerance" in self.selection:
                raise
            raise InputError(f"{error} Or pair the nearest times (--time-tolerance).") from None

    def _read_labels(
        self, labels: Sequence[str], reading: Mapping[str, Any], **lenient: Any
    ) -> xr.Dataset:
        """Read exactly these frames, or these pairs if the labels name pairs."""
        ends = [label.split(PAIR_SIGN) for label in labels]
        wanted: dict[str, Any] = {"pairs": ends} if len(ends[0]) == 2 else {"samples": labels}
        tolerance = self.selection.get("time_tolerance")
        return read_poses(self.path, time_tolerance=tolerance, **wanted, **reading, **lenient)
