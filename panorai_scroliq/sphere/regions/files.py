"""What the pixels of a file mean as a region."""

import numpy as np

from ..panoramas.files.meaning import Array, BinaryMask


class Region(BinaryMask):
    """A pixel is inside where it is above the declared threshold or, without one, not 0."""

    def require_two_values(self, stored: Array, valid: Array | bool, way_out: str = "") -> None:
        """Allow any values if there is a threshold."""
        if self.reading.threshold is None:
            way_out = "Give a threshold, or list the values that mean no data in invalid."
            super().require_two_values(stored, valid, way_out)

    def values(self, stored: Array) -> Array:
        """Mark the pixels that are inside."""
        threshold = self.reading.threshold
        if threshold is None or stored.dtype == bool:
            return super().values(stored)
        # Compare in the file's own precision, so that a float32 0.3 is not above 0.3.
        precision = stored.dtype.type if stored.dtype.kind == "f" else np.float64
        return np.greater(stored, precision(threshold), order="C")
