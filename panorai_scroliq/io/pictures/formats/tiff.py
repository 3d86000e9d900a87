"""TIFF: the first series, in strips or tiles, with any compression."""

import io
import math

import numpy as np
import tifffile

from ....core.errors import SampleError
from ..picture import Header, Picture, require_room

NAME = "TIFF"
SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MAX_OVERHANG = 2**26  # numbers by which one tile may exceed the whole picture


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        if not file.series:
            raise SampleError("holds no picture, or is cut off. Copy or export it again.")
        series = file.series[0]
        if math.prod(tile := series.keyframe.chunks) > series.size + _MAX_OVERHANG:
            raise SampleError(f"claims tiles of {tile}, far larger than itself. Export it again.")
        if not _is_grey_or_rgb(series.keyframe):
            space = getattr(series.keyframe.photometric, "name", series.keyframe.photometric)
            raise SampleError(
                f"has the colour space {space}, which is not read. Save it as RGB or grey."
            )
        if _is_indexed(series.keyframe):
            height, width = series.shape
            palette = (np.asarray(series.keyframe.colormap).T >> 8).astype(np.uint8)
            return Header(height, width, 3, series.dtype, palette.tobytes())
        return Header.of_array(
            series.shape, series.dtype, has_alpha=_is_grey_with_alpha(series.keyframe)
        )


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        series = file.series[0]
        first = series.keyframe
        if not all(is_whole(page, len(content)) for page in series):
            raise SampleError("is cut off, or lacks some strips or tiles. Copy or export it again.")
        require_room(content, series.nbytes)
        array = series.asarray(maxworkers=1)  # dask supplies the threads
        if _is_indexed(first):
            return Picture.indexed(array, np.asarray(first.colormap).T >> 8)
        return Picture.of(array, has_alpha=_is_grey_with_alpha(first))


def is_whole(page: tifffile.TiffPage | tifffile.TiffFrame | None, size: int) -> bool:
    """Tell whether a file of this size has every strip or tile. tifffile fills in zeros."""
    if page is None or len(page.dataoffsets) < math.prod(page.chunked):
        return False
    segments = zip(page.dataoffsets, page.databytecounts, strict=True)
    return all(start and length and start + length <= size for start, length in segments)


def _is_grey_or_rgb(page: tifffile.TiffPage) -> bool:
    if page.photometric == tifffile.PHOTOMETRIC.YCBCR:  # which the JPEG decoder alone converts
        return page.compression == tifffile.COMPRESSION.JPEG
    return page.photometric <= tifffile.PHOTOMETRIC.MASK


def _is_indexed(page: tifffile.TiffPage) -> bool:
    return page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.dtype == np.uint8


def _is_grey_with_alpha(page: tifffile.TiffPage) -> bool:
    return page.samplesperpixel == 2 and any(page.extrasamples)
