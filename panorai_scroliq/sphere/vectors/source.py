"""Files of features, poses or layouts as the side of a command."""

from collections.abc import Mapping
from typing import Any, cast

import xarray as xr

from ...io.paths.splits import Samples
from ...runs.sources import Reference, Source
from .declaration import Vectors


class VectorSource(Source):
    """Files for the reader that `Vectors` name."""

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        lenient = {} if against is None else {"missing_ok": True, "on_error": "record"}
        read = cast(Vectors, self.evaluator.inputs).reader()
        return read(self.path, samples=samples, **reading, **self.selection, **lenient)
