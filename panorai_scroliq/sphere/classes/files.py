"""What the pixels of a file mean as classes."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.errors import SampleError, some
from ...engine.buffers import copied
from ...io.pictures.picture import Picture
from ..datasets.presets import dataset_named
from ..panoramas.files.meaning import Array, Meaning, one_channel, without_palette
from ..panoramas.files.reading import LABEL_LIMIT, REDUCE_ZERO

VOID = 255
"""The label of a pixel that has no class."""


class Classes(Meaning):
    """Labels as int32, from numbers, palette indices or colours."""

    reads_palette_indices = True

    def extract(self, picture: Picture) -> Array:
        """Take the labels, which must be whole numbers."""
        stored = (self._from_colors if self.reading.colors else self._from_numbers)(picture)
        if isinstance(table := self.reading.labels, Mapping):
            unknown = ~np.isin(stored, list(map(int, table))) & self.validity(stored)
            if unknown.any():
                raise SampleError(
                    f"holds {some(np.unique(stored[unknown]))}, which labels lacks. Add them, "
                    "with null for void."
                )
        return stored

    @property
    def has_holes(self) -> bool:
        """Whether any stored value is invalid, or is renumbered to void."""
        return super().has_holes or bool(self._void)

    @property
    def _void(self) -> list[int]:
        if isinstance(table := self.reading.labels, Mapping):
            return [int(stored) for stored, label in table.items() if label is None]
        return [0] if table == REDUCE_ZERO else []

    def validity(self, stored: Array) -> Array:
        """Also mark as invalid the labels that are renumbered to void."""
        valid = super().validity(stored)
        return valid & ~np.isin(stored, self._void) if self._void else valid

    def _from_number_ranges(self, picture: Picture, starts: Sequence[int]) -> Array:
        """Read a dataset whose RGB is one 24-bit number, and whose classes are ranges of those."""
        pixels = without_palette(picture)
        if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
            raise SampleError(f"is no 8-bit RGB picture, as those of {self.reading.dataset} are.")
        classes = np.array([VOID, *range(len(starts) - 1), VOID], np.uint8)
        return classes[np.searchsorted(starts, _codes(pixels), "right")]

    def _from_numbers(self, picture: Picture) -> Array:
        dataset = self.reading.dataset
        if dataset and (starts := dataset_named(dataset).kind("class").class_starts):
            return self._from_number_ranges(picture, starts)
        stored = one_channel(picture, "Give the label of each colour with colors.")
        if not np.can_cast(stored.dtype, np.int32):
            fits = np.abs(stored, dtype=np.float64) <= LABEL_LIMIT
            if stored.dtype.kind == "f":
                fits &= np.rint(stored) == stored
            if (wrong := ~fits & self.validity(stored)).any():
                raise SampleError(
                    f"holds {some(np.unique(stored[wrong]))}, which are no labels. "
                    "Save whole numbers of up to 32 bits, or list these in invalid."
                )
        return stored

    def values(self, stored: Array) -> Array:
        """Convert the labels to int32, and apply any renumbering."""
        if stored.dtype.kind == "f":  # what is invalid may not fit
            stored = np.where(np.abs(stored, dtype=np.float64) <= LABEL_LIMIT, stored, 0)
        labels, table = copied(stored, np.int32), self.reading.labels
        if isinstance(table, Mapping):
            classes = np.array(
                [VOID if label is None else label for label in table.values()], np.int32
            )
            return classes[np.searchsorted(list(map(int, table))[:-1], labels)]
        if table == REDUCE_ZERO:
            return np.where((labels == 0) | (labels == VOID), VOID, labels - 1)
        return labels

    def _from_colors(self, picture: Picture) -> Array:
        if picture.pixels.dtype != np.uint8 or picture.pixels.shape[2] == 2:
            raise SampleError(
                "is no 8-bit grey or RGB picture. Save it as one, or leave colors out."
            )
        table = self.reading.colors  # sorted by colour
        known = np.array([int(color[1:], 16) for color in table], np.int32)
        labels = np.array(list(table.values()), np.int32)
        result = np.empty(picture.pixels.shape[:2], np.int32)
        for start in range(0, len(result), 64):  # so that no copy of a 32K picture is made
            rows = picture.pixels[start : start + 64]
            rgb = rows if picture.palette is None else picture.palette[rows[..., 0]]
            rgb = np.broadcast_to(rgb, (*rgb.shape[:2], 3))  # a grey is a colour too
            codes = _codes(rgb)
            places = np.searchsorted(known[:-1], codes)
            if (unknown := known[places] != codes).any():
                found = some(f"#{code:06x}" for code in np.unique(codes[unknown]))
                raise SampleError(
                    f"has the colours {found}, which colors lacks. Add them, or save labels "
                    "without loss or smoothing."
                )
            result[start : start + 64] = labels[places]
        return result


def _codes(rgb: Array) -> Array:
    """Pack red, green and blue into one number."""
    return (rgb[..., 0].astype(np.int32) << 8 | rgb[..., 1]) << 8 | rgb[..., 2]
