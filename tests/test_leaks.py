"""Nothing that is stored, shared or printed holds a password, a query or a folder's path."""

import re
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numcodecs
import pytest

import panorai_scroliq as ps
from panorai_scroliq.io.paths.files import display_path, file_name, join_path

from .cases import CASES, write_case

pytestmark = pytest.mark.thorough

PASSWORD, TOKEN, FOLDER = "hunter2", "s3cr3t.t0ken", "private-folder"
FAULTY_FILES = {
    "range": "hall.npy",
    "region": "hall.png",
    "class": "hall.png",
    "image": "hall.png",
    "normal": "hall.npy",
    "layout": "hall.txt",
    "feature": "hall.npz",
    "mesh": "hall/x.tif",
}
POSES = "sample,qw,qx,qy,qz,tx,ty,tz\nattic,1,0,0,0,1,2,3\nhall,1,0,0,{},1,2,3\nyard,1,0,0,0,1,2,3"


class Files(BaseHTTPRequestHandler):
    """Serves a folder, in ranges, to those who give a password and the token."""

    def __init__(self, folder, *arguments):
        self.folder = folder
        super().__init__(*arguments)

    def do_GET(self):
        url = urlsplit(self.path)
        file = self.folder / url.path.lstrip("/")
        if url.query != f"token={TOKEN}" or "Authorization" not in self.headers:
            return self.send_error(403)
        if not file.is_file():
            return self.send_error(404)
        content = file.read_bytes()
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            content = content[int(span[1]) : int(span[2]) + 1]
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.command == "GET" and self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def folder(tmp_path):
    (tmp_path / FOLDER).mkdir()
    return tmp_path / FOLDER


@pytest.fixture
def url_of(folder):
    """Give the URL of a file, or of a folder in a zip file, on a server on loopback."""
    pytest.importorskip("aiohttp")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def url_of(path):
        if path.is_dir():
            shutil.make_archive(path, "zip", folder, path.name)
            return f"zip://{path.name}::{url_of(path.with_suffix('.zip'))}"
        return f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/{path.name}?token={TOKEN}"

    yield url_of
    server.shutdown()
    server.server_close()


def every_byte(folder):
    """Yield the content of each file, and that of each chunk once it is decompressed."""
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield file, (content := file.read_bytes())
        if content.startswith(b"\x28\xb5\x2f\xfd"):
            yield file, bytes(numcodecs.Zstd().decode(content[:-4]))  # less its checksum


@pytest.mark.parametrize("remote", [False, True], ids=["absolute", "http"])
@pytest.mark.parametrize("name", [name for name in CASES if name != "sheets"])  # it has no archive
def test_nothing_that_is_kept_tells_where_the_files_were(
    name, remote, folder, url_of, tmp_path, command
):
    case, paths = CASES[name], write_case(CASES[name], folder)
    if faulty := FAULTY_FILES.get(name):
        (paths["good"] / faulty).write_bytes(b"damaged")
    elif name == "pose":
        for side, cell in ("reference", "0"), ("good", "oops"):
            paths[side] = folder / f"{side}.csv"
            paths[side].write_text(POSES.format(cell))
        faulty = "good.csv"
    locate = url_of if remote else str
    sides = {"prediction": locate(paths["good"]), "reference": locate(paths["reference"])}
    flags = (f"--{k.replace('_', '-')} {v}" for k, v in case.options.items())
    usual = " ".join(["score", name, *(f"--{side} {{{side}}}" for side in sides)])
    line = " ".join([case.command or usual, *flags])
    archive = (out := tmp_path / "out") / "runs.zarr"

    ran = command(*(word.format(**sides) for word in line.split()), "--archive", archive, "--json")
    assert ran.code in (0, 1), ran.err
    assert not re.search(f"{PASSWORD}|{TOKEN}", ran.err)
    (out / "printed.json").write_text(ran.out)
    assert command("report", archive, "--out", out / "page.html").code in (0, 1)
    runs = [path for path in archive.iterdir() if path.is_dir()]
    for run in runs:
        for suffix in "csv", "json":
            converted = command("convert", run, out / f"{run.name}.{suffix}")
            assert converted.code == 0, converted.err

    kept = list(every_byte(out))
    secrets = re.compile(f"{PASSWORD}|{TOKEN}|{FOLDER}".encode())
    assert [(file.name, m[0]) for file, content in kept if (m := secrets.search(content))] == []
    if faulty:
        (reason,) = filter(None, ps.open_store(runs[0]).reason.values)
        assert reason.startswith(faulty)
        holders = {file.suffix for file, content in kept if reason[:12].encode() in content}
        assert holders >= {"", ".csv", ".json", ".html"}


@pytest.mark.parametrize("name", ["range", "pose", "feature", "mesh", "points"])
@pytest.mark.parametrize("fault", ["absent", "forbidden", "damaged"])
def test_an_error_names_a_url_without_its_secrets(name, fault, folder, url_of, command):
    suffix = {"range": ".png", "mesh": ".ply", "points": ".json"}.get(name, ".csv")
    if fault != "absent":
        (folder / f"hall{suffix}").write_text("damaged")
    url = url_of(folder / f"hall{suffix}") + ("-expired" if fault == "forbidden" else "")
    flags = (f"--{k.replace('_', '-')}={v}" for k, v in CASES[name].options.items())
    ran = command("score", name, "--prediction", url, "--reference", url, *flags)
    assert ran.code == 2
    assert f"hall{suffix}" in ran.err
    assert not re.search(f"{PASSWORD}|{TOKEN}|Traceback", ran.err)


def test_an_error_notes_the_folder_that_a_reason_leaves_out(folder):
    (folder / "a.npy").write_text("damaged")
    with pytest.raises(ps.InputError, match=f"^a.npy is in none .*\nIt was read from .*{FOLDER}"):
        ps.read_panoramas(folder)


@pytest.mark.parametrize(
    ("location", "shown", "name"),
    [
        ("/data/a@b/what?.png", "/data/a@b/what?.png", "what?.png"),
        ("https://me:p@ss@host/a/b.csv?sig=x/y.z", "https://host/a/b.csv", "b.csv"),
        ("https://me:pass@host?token", "https://host", "host"),
        ("s3://bucket/run?/a@2x.png", "s3://bucket/run?/a@2x.png", "a@2x.png"),
        ("abfs://box/rooms/?sv=1&sig=2", "abfs://box/rooms/", "rooms"),
        ("zip://::ftp://me:pass@host/set.zip", "zip://::ftp://host/set.zip", "set.zip"),
    ],
)
def test_names_of_locations(location, shown, name):
    assert (display_path(location), file_name(location)) == (shown, name)


def test_a_name_is_joined_before_the_query():
    assert join_path("https://host/a?token=1", "b") == "https://host/a/b?token=1"
