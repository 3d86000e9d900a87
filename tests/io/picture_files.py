"""Writers of picture files for tests, independent of the readers."""

import io
import struct
import zlib

import numpy as np
import OpenEXR
import tifffile
from PIL import Image


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def pillow(array, form="PNG", palette=None, **options):
    image = Image.fromarray(array)
    if palette is not None:
        image.putpalette(np.ravel(palette).tolist())
    return written(lambda stream: image.save(stream, form, **options))


def tiff(array, **options):
    return written(lambda stream: tifffile.imwrite(stream, array, **options))


def npy(array):
    return written(lambda stream: np.save(stream, array))


def npz(**arrays):
    return written(lambda stream: np.savez_compressed(stream, **arrays))


def exr(header=(), **channels):
    return written(OpenEXR.File(dict(header), channels).write)


def pfm(array, order="<", newline="\n"):
    lines = ["Pf" if array.ndim == 2 else "PF", f"{array.shape[1]} {array.shape[0]}"]
    lines += ["-1.000000" if order == "<" else "1", ""]
    return newline.join(lines).encode() + array[::-1].astype(order + "f4").tobytes()


def dpt(array):
    return struct.pack("<fii", 202021.25, *array.shape[::-1]) + array.astype("<f4").tobytes()


def png(width, height, scanlines, depth=16, color=0, interlace=0, extra=(), part=1 << 16):
    """Wrap filtered scanlines, whether or not they fit the header."""
    packed = zlib.compress(scanlines, 1)
    chunks = [(b"IHDR", struct.pack(">IIBBxxB", width, height, depth, color, interlace)), *extra]
    chunks += [(b"IDAT", packed[i : i + part]) for i in range(0, len(packed), part)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in [*chunks, (b"IEND", b"")]
    )


def put(folder, files):
    """Write bytes, or arrays as npy, and give the folder."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else npy(content))
    return folder
