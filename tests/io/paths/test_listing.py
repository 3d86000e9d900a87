"""Finding and labelling files, and selecting a split."""

import zipfile

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.io.paths.listing import list_files
from panorai_scroliq.io.paths.splits import select_samples

from ..picture_files import npy, put

TREE = ["a.png", "b.depth.PNG", "in/c.png", "in/deep/d.npy"]
CLUTTER = [".e.png", "._a.png", ".git/f.png", "__MACOSX/._a.png", "Thumbs.db", "a.json", "png"]


def labels(source, pattern=None):
    return list(list_files(source, {".png", ".npy"}, pattern=pattern))


@pytest.fixture(params=["path", "file", "memory", "zip"])
def place(request, tmp_path):
    """Write files that hold their own names, and give a way to address a path among them."""

    def write(names):
        if request.param == "zip":
            with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
                for name in names:
                    archive.writestr(f"set/{name}", name)
            return lambda path="": f"zip://set/{path}::{tmp_path / 'set.zip'}"
        root = f"{request.param}://".removeprefix("path://") + str(tmp_path / "run[1]")
        system, top = fsspec.url_to_fs(root)
        for name in names:
            system.makedirs(f"{top}/{name}".rpartition("/")[0], exist_ok=True)
            system.pipe_file(f"{top}/{name}", name.encode())
        return lambda path="": f"{root}/{path}"

    return write


def test_files_folders_and_globs(place):
    at = place(TREE + CLUTTER)
    assert labels(at()) == ["a", "b.depth", "in/c", "in/deep/d"]
    assert labels(at("in")) == ["c", "deep/d"]
    assert labels(at("in/c.png")) == ["c"]
    assert labels(at("*.png")) == ["a", "b.depth"]
    assert labels(at("*/?.png")) == ["in/c"]
    assert labels(at("in/**/*.npy")) == ["deep/d"]
    file = list_files(at("in/*"), {".png"})["c"]
    assert (file.read(), file.read(limit=2), file.read(limit=99)) == (
        b"in/c.png",
        b"in",
        b"in/c.png",
    )
    with pytest.raises(ps.InputError, match="no file of a known type"):
        labels(at("*.exr"))


def test_a_name_with_glob_characters_is_itself(place):
    at = place(["a[1].png", "a1.png"])
    assert list_files(at("a[1].png"), {".png"})["a[1]"].read() == b"a[1].png"
    assert labels(at("a[12].png")) == ["a1"]


def test_what_does_not_exist(tmp_path):
    put(tmp_path, {"a.png": b""})
    for path in ("b", "b/*.png", "a.png/*"):
        with pytest.raises(ps.InputError, match="does not exist"):
            labels(tmp_path / path)


def test_links_are_followed_but_not_in_circles(tmp_path):
    put(tmp_path, {"disk/a.png": b"a", "set/b.png": b"b"})
    (tmp_path / "set/area").symlink_to(tmp_path / "disk")
    (tmp_path / "set/c.png").symlink_to(tmp_path / "disk/a.png")
    (tmp_path / "set/again").symlink_to(tmp_path / "set")
    assert labels(tmp_path / "set") == ["area/a", "b", "c"]
    assert labels(tmp_path / "set/area") == ["a"]
    assert list_files(tmp_path / "set/c.png", {".png"})["c"].read() == b"a"


def test_patterns(tmp_path):
    put(tmp_path, dict.fromkeys(["s1/7/depth.png", "s2/7/depth.PNG", "s1/7/rgb.png"], b""))
    for pattern in (r"(s\d)/(\d+)/depth$", r"(s\d)/(\d+)/(x)?depth\.png$"):
        assert labels(tmp_path, pattern) == ["s1_7", "s2_7"]
    assert labels(tmp_path, "depth") == ["s1/7/depth", "s2/7/depth"]
    with pytest.raises(ps.InputError, match=r"label '7'.*s1/7/depth.png and .*s2/7"):
        labels(tmp_path, r"/(\d+)/depth")
    with pytest.raises(ps.InputError, match=r"matches no file.*'s1/7/depth.png'"):
        labels(tmp_path, "range")


def test_two_types_with_one_name_are_refused(tmp_path):
    with pytest.raises(ps.InputError, match="Two files have the label 'a'"):
        labels(put(tmp_path, {"a.png": b"", "a.npy": b""}))


@pytest.mark.parametrize("method", ["info", "find", "cat_file"])
def test_an_outage_is_an_oserror(tmp_path, monkeypatch, method):
    def fail(*arguments, **options):
        raise RuntimeError("no route")  # like botocore's errors, it is no OSError

    fsspec.filesystem("memory").pipe_file(f"{tmp_path}/a.npy", npy(np.ones((1, 2))))
    assert ps.read_panoramas(f"memory://{tmp_path}").value.values.tolist() == [[[1, 1]]]
    monkeypatch.setattr(MemoryFileSystem, method, fail)
    with pytest.raises(OSError, match="no route"):
        ps.read_panoramas(f"memory://{tmp_path}")


LABELS = ["a", "b.depth", "in/c", "room 1", "1", "x,y", "12", "12.5"]


def split(folder, content, known=LABELS, **options):
    path = folder / "split.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return select_samples(path, known, "the folder", **options)


@pytest.mark.parametrize(
    "content",
    [
        "room 1\nin/c\nb.depth\n",
        "\ufeffroom 1\r\n\r\n in/c \r\nb.depth",
        '# the test set\nsample\n"room 1"\nin/c,\n;;\nb.depth\n',
        "room 1.png\n./in/c.PNG\n/home/me/set/b.depth.exr\n",
        "D:\\my set\\room 1.png\nin\\c.png\nb.depth.png\n",
        "rgb depth\nrgb/room 1.jpg depth/room 1.png\nc_rgb.png  in/c.png\nb.png b.depth.png\n",
        "RGB,depth_path,note\nr.jpg,room 1.png\nc.jpg;in/c.png\nb.jpg\tb.depth.png\n",
        "Test set\nsep=,\nrgb,depth\nr.jpg,room 1.png\nc.jpg,in/c.png\nb.jpg,b.depth.png\n",
        "r.jpg room 1.png 518.8\nc.jpg in/c.png 1\nb.jpg b.depth.png 12\n",
    ],
)
def test_split_files_as_people_write_them(tmp_path, content):
    assert split(tmp_path, content) == ["room 1", "in/c", "b.depth"]


def test_the_column_decides_where_both_name_a_file(tmp_path):
    assert split(tmp_path, "a.png in/c.png") == ["in/c"]
    assert split(tmp_path, "a.png in/c.png", column=0) == ["a"]
    assert split(tmp_path, "x,y.png\n12.5") == ["x,y", "12.5"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nz\n", "lacks 1 of the 2 entries.*'z'"),
        ("room 2\nhall 1\n12.7\na.depth\n", "lacks 4 of the 4"),
        ("Test set\na\n", "'Test set'.*start with #"),
        ("a\n\na.png\n", "Lines 1 and 3"),
        ("a.png 12.png 1.png", "several samples"),
        ("\n# nothing\n", "names no sample"),
        ("a " * 6000, "longer than 10,000"),
        ("a\n".encode("utf-16"), "UTF-8"),
    ],
    ids=range(8),
)
def test_unclear_split_files_are_refused(tmp_path, content, message):
    with pytest.raises(ps.InputError, match=message):
        split(tmp_path, content)


def test_accents_match_however_they_are_composed(tmp_path):
    assert split(tmp_path, "caf\u00e9.png", ["cafe\u0301"]) == ["cafe\u0301"]
    assert split(tmp_path, "cafe\u0301", ["caf\u00e9"]) == ["caf\u00e9"]


def test_lists_of_labels():
    assert select_samples([12, np.str_("a")], LABELS, "x") == ["12", "a"]
    assert select_samples(np.array(["z", "a"]), LABELS, "x", missing_ok=True) == ["a"]
    for samples, message in [(["a.png"], "lacks 1"), (["a", "a"], "repeats"), ([], "empty")]:
        with pytest.raises(ps.InputError, match=message):
            select_samples(samples, LABELS, "x", missing_ok=True)


PIECES = st.sampled_from([*LABELS, ".png", "/", "\\", ",", " ", "\t", "\n", "\r", '"', "#", "rgb"])


@settings(max_examples=300)
@given(st.binary(max_size=20) | st.lists(PIECES | st.text(max_size=2), max_size=12).map("".join))
def test_fuzzed_split_files_give_labels_or_our_error(tmp_path_factory, content):
    try:
        selected = split(tmp_path_factory.getbasetemp(), content, missing_ok=True)
    except ps.InputError as error:
        assert "split.txt" in str(error)
    else:
        assert 0 < len(selected) == len(set(selected) & set(LABELS))
