"""Small files that declare much, or nothing, are refused by their headers."""

import io
import struct
import zipfile

import numpy as np
import pytest
import tifffile
from numpy.lib import format as npy_format
from scipy.io import savemat

import panorai_scroliq as ps

from ..picture_files import exr

MANY, EMPTY, ONES = (2_000_000, 8, 16), (2_000_000, 0, 16), np.ones((8, 16), "f4")


def hdf5(path, *, written=0, depth=0, **how):
    with pytest.importorskip("h5py").File(path, "w") as file:
        group = file.create_group("/".join("g" * (depth + 1)))
        if how:
            array = group.create_dataset("depth", dtype="f4", **how)
        for i in range(written):
            array[i] = ONES


def npy_header(shape):
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def zipped(path, name, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, content)


def enlarged_tiff(path):
    tifffile.imwrite(path, ONES, metadata=None, compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag, value in ("ImageWidth", 40_000), ("ImageLength", 20_000), ("RowsPerStrip", 20_000):
            file.pages[0].tags[tag].overwrite(value)


def enlarged_exr(path):
    windows = struct.pack("<4i", 0, 0, 15, 7), struct.pack("<4i", 0, 0, 39_999, 19_999)
    path.write_bytes(exr(Y=ONES).replace(*windows))


FILES = {
    "unwritten.h5": (lambda p: hdf5(p, shape=MANY), "next to nothing was written"),
    "begun.h5": (lambda p: hdf5(p, shape=MANY, chunks=(1, 8, 16), written=1), "next to nothing"),
    "empty.h5": (lambda p: hdf5(p, shape=EMPTY), "holds nothing"),
    "deep.h5": (lambda p: hdf5(p, depth=3000), "groups over 64 deep"),
    "none.h5": (hdf5, "holds no array"),
    "null.h5": (lambda p: hdf5(p, shape=None), "holds no array"),
    "none.mat": (lambda p: savemat(p, {}), "holds no array"),
    "unwritten.npy": (lambda p: p.write_bytes(npy_header(MANY)), "cut-off"),
    "empty.npy": (lambda p: p.write_bytes(npy_header(EMPTY)), "holds nothing"),
    "unwritten.npz": (lambda p: zipped(p, "a.npy", npy_header(MANY)), "is cut off"),
    "empty.npz": (lambda p: zipped(p, "a.npy", npy_header(EMPTY)), "holds nothing"),
    "none.npz": (np.savez, "holds no array"),
    "text.npz": (lambda p: zipped(p, "a.txt", "words"), "holds no array"),
    "none.tif": (lambda p: p.write_bytes(b"II*\0\0\0\0\0"), "holds no picture"),
    "enlarged.tif": (enlarged_tiff, "claims 3,200,000,000 bytes"),
    "enlarged.exr": (enlarged_exr, "claims 1,600,000,000 bytes"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_hollow_file_is_refused_with_its_cause(tmp_path, name):
    write, cause = FILES[name]
    write(tmp_path / name)
    with pytest.raises(ps.InputError, match=f"{name} .*{cause}"):
        ps.read_panoramas(tmp_path / name).compute()


def test_chunks_may_be_left_at_their_fill_value(tmp_path):
    hdf5(tmp_path / "a.h5", shape=(6, 8, 16), chunks=(1, 8, 16), fillvalue=2, written=1)
    assert ps.read_panoramas(tmp_path / "a.h5").value.values[:, 0, 0].tolist() == [1] + [2] * 5
