"""Facts about a dask array that can be asked for without computing it."""

from enum import Enum

import dask.array as da
import numpy as np


class Mark(Enum):
    """A fact about an array. It is kept in the name of the array's last layer.

    So it survives xarray and pickling, and is dropped by any operation that could make it untrue.
    """

    ALL_TRUE = "all-true"
    """Every element of the mask is True."""
    DISTINCT = "distinct"
    """No label repeats."""
    FALLIBLE = "decode"
    """The layer's own tasks may raise ``SampleError``. `layers.read_each` makes such a layer."""

    def layer_name(self, token: str) -> str:
        """Return a name for a layer that has this mark."""
        return f"{self.value}-{token}"

    def add_to(self, array: da.Array) -> da.Array:
        """Return the same values with this mark."""
        meta = np.empty((0,) * array.ndim, array.dtype)
        return da.map_blocks(np.asarray, array, name=self.layer_name(array.name), meta=meta)

    def is_on(self, array: object) -> bool:
        """Tell whether this is a dask array with this mark."""
        return isinstance(array, da.Array) and self.is_on_layer(array.name)

    def is_on_layer(self, name: str) -> bool:
        """Tell whether the layer of this name has this mark."""
        return name.startswith(self.layer_name(""))
