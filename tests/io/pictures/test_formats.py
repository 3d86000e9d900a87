"""Every format gives the stored numbers, or a message that names the file and the cause."""

import struct
import sys

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

import panorai_scroliq as ps
from panorai_scroliq.core.errors import MissingExtraError, SampleError
from panorai_scroliq.io.pictures import decoding

from ..picture_files import dpt, exr, npy, npz, pfm, pillow, png, put, tiff

WHOLE = np.random.default_rng(0).integers(0, 2048, (16, 32)).astype(np.uint16)  # fits float16
FLOAT = WHOLE.astype(np.float32)
RGB = np.random.default_rng(1).integers(0, 256, (16, 32, 3), np.uint8)
TILE_WIDTH = struct.pack("<HHI", 322, 4, 1)  # the TIFF tag, less its value


def interlaced(array):
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in array[y::dy, x::dx]]
    return png(32, 16, b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows), interlace=1)


FILES = {
    "grey.png": pillow(WHOLE),
    "transparent.png": pillow(WHOLE, transparency=7),
    "interlaced.png": interlaced(WHOLE),
    "rgb.png": imagecodecs.png_encode(np.dstack([WHOLE] * 3)),
    "alpha.png": imagecodecs.png_encode(np.dstack([WHOLE, WHOLE[::-1]])),
    "upper.PNG": pillow(WHOLE),
    "misnamed.jpg": pillow(WHOLE),
    "plain.tif": tiff(WHOLE),
    "big_endian.tif": tiff(FLOAT, byteorder=">", bigtiff=True),
    "tiled.tiff": tiff(FLOAT, tile=(16, 16), compression="lzw"),
    "planar.tif": tiff(np.array([FLOAT] * 3), photometric="rgb", planarconfig="separate"),
    "pillow.tif": pillow(WHOLE.astype(np.int32), "TIFF", compression="tiff_adobe_deflate"),
    "half.npy": npy(WHOLE.astype(np.float16)),
    "big.npy": npy(WHOLE.astype(">f8")),
    "fortran.npy": npy(np.asfortranarray(WHOLE)),
    "first.npy": npy(FLOAT[None]),
    "last.npy": npy(FLOAT[..., None]),
    "batch.npy": npy(FLOAT[None, None]),
    "one.npz": npz(depth=np.asfortranarray(WHOLE.astype(">u2"))),
    "y.exr": exr(Y=FLOAT),
    "z.exr": exr(Z=WHOLE.astype(np.float16)),
    "rgba.exr": exr(R=FLOAT, G=FLOAT, B=FLOAT, A=FLOAT * 0),
    "little.pfm": pfm(FLOAT),
    "large.pfm": pfm(FLOAT, ">"),
    "windows.pfm": pfm(FLOAT, newline="\r\n"),
    "colour.pfm": pfm(np.dstack([FLOAT] * 3)),
    "sintel.dpt": dpt(FLOAT),
}
PICTURES = {
    "photo.jpg": pillow(RGB, "JPEG"),
    "palette.png": pillow(RGB[..., 0], palette=RGB.reshape(-1, 3)[:256]),
}


def read(folder, name, content, **options):
    return ps.read_panoramas(put(folder, {name: content}) / name, **options).value.values[0]


def test_one_panorama_in_each_format_gives_one_array(tmp_path):
    values = ps.read_panoramas(put(tmp_path, FILES), scale=0.001).value.values
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, [WHOLE * 0.001] * len(FILES))


@given(st.integers(1, 9), st.integers(1, 20), st.sampled_from([2, 4, 256]), st.integers(0, 999))
def test_every_png_filter_agrees_with_libpng(height, width, levels, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, levels, (height, 1 + 2 * width), np.uint8)  # few levels give ties
    rows[:, 0] = rng.integers(0, 5, height)
    content = png(width, height, rows.tobytes(), part=7, extra=[(b"gAMA", b"\0\0\xb1\x8f")])
    pixels = decoding.decode(content, None).pixels
    np.testing.assert_array_equal(pixels[..., 0], imagecodecs.png_decode(content))


def test_a_pfm_pixel_may_begin_with_white_space(tmp_path):
    array = np.frombuffer(b"\n\n\n?" + b" \r\n?", "<f4").reshape(1, 2)
    np.testing.assert_array_equal(read(tmp_path, "a.pfm", pfm(array)), array)


@pytest.mark.parametrize("write", [npz, exr])
def test_key_chooses_among_several_arrays(tmp_path, write):
    content = write(far=FLOAT, confidence=FLOAT + 1)
    np.testing.assert_array_equal(read(tmp_path, "a.npz", content, key="far"), FLOAT)
    for key in (None, "range"):
        with pytest.raises(SampleError, match=r"'confidence'.* with key"):
            read(tmp_path, "a.npz", content, key=key)


@pytest.mark.parametrize("name", FILES | PICTURES)
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, capfd, monkeypatch, name, kept):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # as training scripts do
    content = (FILES | PICTURES)[name]
    with pytest.raises(SampleError, match=rf"{name} .*(cut.off|header|formats)"):
        read(tmp_path, name, content[: int(len(content) * kept)], kind="image")
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", ["grey.png", "rgb.png", "palette.png", "one.npz"])
def test_checksums_catch_a_flipped_bit(tmp_path, name):
    content = bytearray((FILES | PICTURES)[name])
    content[-130] ^= 4
    with pytest.raises(SampleError, match="damaged"):
        read(tmp_path, name, bytes(content), kind="image")


def claiming(width, height):
    def patched(content, old, new):
        assert old in content
        return content.replace(old, new)

    long = struct.Struct("<HHII").pack
    wide = patched(tiff(WHOLE, metadata=None), long(256, 4, 1, 32), long(256, 4, 1, width))
    return {
        "a.png": png(width, height, b"\0"),
        "a.tif": patched(wide, long(257, 4, 1, 16), long(257, 4, 1, height)),
        "a.npy": patched(npy(FLOAT), b"(16, 32), }      ", b"(%d, %d), }" % (height, width)),
        "a.pfm": b"Pf\n%d %d\n-1\n" % (width, height),
        "a.dpt": struct.pack("<fii", 202021.25, width, height),
        "a.exr": patched(
            exr(Y=FLOAT), struct.pack("<ii", 31, 15), struct.pack("<ii", width - 1, height - 1)
        )
        + bytes(1 << 15),
        "a.jpg": patched(
            pillow(RGB[..., 0], "JPEG"),
            struct.pack(">BHH", 8, 16, 32),
            struct.pack(">BHH", 8, height, width),
        ),
    }


@pytest.mark.parametrize("name", claiming(10000, 10000))
def test_a_huge_header_is_refused_and_32k_is_not(tmp_path, name, no_compute):
    with no_compute():
        with pytest.raises(SampleError, match=rf"{name} claims the size 60000x30000, above"):
            ps.read_panoramas(put(tmp_path, claiming(60000, 30000)) / name, scale=1)
        large = ps.read_panoramas(put(tmp_path, claiming(32768, 16384)) / name, scale=1)
    assert large.value.shape == (1, 16384, 32768)
    assert large.value.data.chunksize == (1, 256, 32768)


@pytest.mark.parametrize("rows", [15, 17])
def test_a_png_must_hold_as_many_rows_as_it_claims(tmp_path, rows):
    with pytest.raises(SampleError, match=r"a\.png"):
        read(tmp_path, "a.png", png(32, 16, bytes(65 * rows)), scale=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs", "none of the formats"),
        (npy(np.array([[print, 1]])), "pickled"),
        (npz(a=np.array([[print, 1]])), "pickled"),
        (npy(FLOAT.astype(complex)), "not real numbers"),
        (npy(FLOAT[0]), r"shape \(32,\)"),
        (npy(np.zeros((13, 16, 32))), "13 channels"),
        (npy(np.zeros((0, 32))), "holds nothing"),
        (npy(np.dstack([FLOAT, FLOAT + 1])), "2 channels that differ"),
        (FILES["tiled.tiff"].replace(TILE_WIDTH + b"\x10\0\0\0", TILE_WIDTH + b"\0\0\0@"), "tiles"),
        (dpt(FLOAT) + bytes(4), "too long"),
        (b"Pf\n2 1\n0\n" + bytes(8), "scale other than 0"),
        (pillow(RGB), "8-bit colour picture"),
        (pillow(np.dstack([RGB[..., 0]] * 3)), "8-bit colour picture"),
        (PICTURES["photo.jpg"], "8-bit colour picture"),
        (PICTURES["palette.png"], "8-bit colour picture"),
        (exr({"displayWindow": ((0, 0), (63, 31))}, Y=FLOAT), "cropped"),
        (exr(Y=WHOLE.astype(np.uint32)), "never guessed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_range_panorama_is_refused(tmp_path, content, cause):
    with pytest.raises(SampleError, match=rf"a\.png .*{cause}"):
        read(tmp_path, "a.png", content)


def test_a_header_behind_much_metadata_is_found(tmp_path):
    content = pillow(RGB, "JPEG", icc_profile=bytes(200_000))
    expected = Image.open(put(tmp_path, {"b.jpg": content}) / "b.jpg")
    np.testing.assert_array_equal(read(tmp_path, "a.jpg", content, kind="image"), expected)


def test_exr_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(MissingExtraError, match=r"\[exr\]"):
        read(tmp_path, "a.exr", FILES["y.exr"])


EDITS = st.lists(
    st.tuples(
        st.integers(0, 200),
        st.integers(0, 4),
        st.binary(max_size=4) | st.sampled_from([b"-", b"9" * 30, b"\xff" * 4, b"(" * 99, b"#"]),
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize(
    "name", ["little.pfm", "sintel.dpt", "half.npy", "one.npz", "grey.png", "plain.tif"]
)
@settings(max_examples=150)
@given(edits=EDITS)
def test_fuzzed_files_give_pixels_or_our_error(name, edits):
    content = FILES[name]
    for start, cut, new in edits:
        content = content[:start] + new + content[start + cut :]
    try:
        header = decoding.describe(content, None)
        picture = decoding.decode(content, None)
    except SampleError as error:
        assert str(error).endswith(".")
    else:
        assert picture.header == header
