"""Reading without keys or listings, from servers on loopback that are at times out of order."""

import os
import pickle
import shutil
import threading
from collections import Counter
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
import s3fs
import xarray as xr
import zarr

import panorai_scroliq as ps
from panorai_scroliq.io.paths import files, http
from panorai_scroliq.io.paths import s3 as s3_module
from panorai_scroliq.io.paths.listing import list_files
from panorai_scroliq.io.store.folder import is_store
from panorai_scroliq.scroll.checks.volumes import open_volume


class Plain(BaseHTTPRequestHandler):
    """Serves whole files, and lists nothing."""

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.asked[path] += 1
        server.last = self.path
        server.signed |= "Authorization" in self.headers
        file = server.folder / path.lstrip("/")
        status = server.fault(path) or (200 if file.is_file() else server.absent)
        content = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.command == "GET" and self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def no_keys(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0, 0))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Plain)
    server.folder, server.url = tmp_path, f"http://127.0.0.1:{server.server_port}"
    server.asked, server.absent, server.fault, server.signed = Counter(), 404, lambda _: None, False
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def write_volume(path, **layout):
    """A sheet at z = 4, in a volume whose other chunks are absent."""
    group = zarr.create_group(path, zarr_format=3 if layout else 2)
    array = group.create_array("0", shape=(40, 16, 16), chunks=(8,) * 3, dtype="u1", **layout)
    array[4] = 255
    return path


def support(folder, volume, z=4, **options):
    (folder / "a.obj").write_text(f"v 1 1 {z}\nv 12 1 {z}\nv 1 12 {z}\nf 1 2 3")
    surface = ps.read_surface(folder / "a.obj", volume_root="scan", level=0)
    found = ps.volume_support(surface, volume, threshold=128, tolerance=1, **options)
    return float(found.supported_share)


@pytest.mark.parametrize("absent", [404, 403])
@pytest.mark.parametrize("layout", [{}, {"shards": (16,) * 3}], ids=["zarr 2", "shards"])
def test_a_busy_server_that_lists_nothing_is_read(server, tmp_path, layout, absent):
    write_volume(tmp_path / "v.zarr", **layout)
    server.absent, server.fault = absent, lambda path: 503 * (server.asked[path] == 1)
    url = f"{server.url}/v.zarr"
    assert [support(tmp_path, url, z) for z in (4, 30)] == [1, 0]
    assert support(tmp_path, f"{url}/0?token=1") == 1
    assert pickle.loads(pickle.dumps(open_volume(url, 0)))[4:5, 0:1, 0:1] == 255


@pytest.mark.parametrize("status", [503, 500, 403, 401])
def test_an_outage_is_no_absent_chunk(server, tmp_path, status):
    write_volume(tmp_path / "v.zarr")
    server.fault = lambda path: status * path.endswith("0.0.0")
    with pytest.raises(ps.StoreError, match=rf"0\.0\.0.*{status}"):
        support(tmp_path, f"{server.url}/v.zarr")
    assert server.asked["/v.zarr/0/0.0.0"] == (3 if status >= 500 else 1)


def test_access_that_ends_midway_is_no_absent_chunk(server, tmp_path):
    write_volume(tmp_path / "v.zarr")
    server.absent = 403
    volume = open_volume(f"{server.url}/v.zarr", 0)
    server.fault = lambda _: 403
    with pytest.raises(ps.StoreError, match="403"):
        volume[0:1, 0:1, 0:1]


def test_bare_metadata_on_a_server_is_refused(server, tmp_path):
    for chunk in write_volume(tmp_path / "v.zarr").glob("0/0.*"):
        chunk.unlink()
    with pytest.raises(ps.StoreError, match="no chunk"):
        support(tmp_path, f"{server.url}/v.zarr")


def test_an_outage_is_no_absent_file(server, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    url, server.fault = f"{server.url}/a.txt", lambda path: 503 * (server.asked[path] < 3)
    assert (files.read_text(url), files.exists(f"{url}.no")) == ("text", False)
    server.fault = lambda _: 503
    for ask in files.exists, files.file_size, files.read_bytes, lambda u: list_files(u, [".txt"]):
        with pytest.raises(OSError, match="cannot be reached: the server answers 503"):
            ask(url)


@pytest.mark.parametrize("absent", [404, 403])
def test_stores_are_read_from_a_server_that_lists_nothing(server, tmp_path, absent):
    dataset, server.absent = xr.Dataset({"v": ("n", np.arange(5.0))}), absent
    ps.write_store(dataset, tmp_path / "ours")
    dataset.to_zarr(tmp_path / "theirs", zarr_format=2, consolidated=True)
    for name in "ours", "theirs":
        assert ps.open_store(f"{server.url}/{name}").v.values.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("answer", [400, 401, 500, "a page"])
def test_a_consolidated_store_needs_no_answer_for_its_folder(server, tmp_path, answer):
    class Folders(Plain):
        def do_GET(self):
            if not (tmp_path / self.path.lstrip("/")).is_dir():
                return super().do_GET()
            self.path = "/page"
            return super().do_GET() if answer == "a page" else self.send_error(answer)

        do_HEAD = do_GET

    (tmp_path / "page").write_text('<a href="about.html">About</a>')
    server.RequestHandlerClass = Folders
    depth = xr.Dataset({"depth": (("lat", "lon"), np.full((2, 4), 3.0))})
    depth.to_zarr(tmp_path / "d.zarr", zarr_format=2, consolidated=True)
    assert ps.read_panoramas(f"{server.url}/d.zarr").value.mean() == 3


def test_an_archive_that_is_not_listed_is_not_called_empty(server, tmp_path):
    side = ps.erp(np.ones((2, 4)))
    ps.Archive(tmp_path / "a").add(ps.range_metrics(side, side), name="first")
    archive = ps.Archive(f"{server.url}/a")
    with pytest.raises(ps.StoreError, match="does not list"):
        archive.runs()
    assert archive.open("first").mae == 0


def test_a_url_that_is_signed_for_one_file_is_read(server, tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 4), 3.0))
    signed = "/a.npy?sig=a%2Fb%3D&until=12%3A00"
    server.fault = lambda path: 403 * (path != "/a.npy")
    assert not is_store(server.url + signed)
    assert ps.read_panoramas(server.url + signed).value.mean() == 3
    assert server.last == signed


def test_a_folder_that_a_web_server_lists_is_read(server, tmp_path):
    (tmp_path / "set" / "sub").mkdir(parents=True)
    np.save(tmp_path / "set" / "sub" / "a b.npy", np.full((2, 4), 3.0))
    with pytest.raises(ps.InputError, match="a folder that its server does not list"):
        ps.read_panoramas(f"{server.url}/set")
    server.RequestHandlerClass = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    assert ps.read_panoramas(f"{server.url}/set").value.sel(sample="sub/a b").mean() == 3


def test_a_bucket_that_may_not_be_listed_is_read(server, tmp_path):
    write_volume(tmp_path / "bucket" / "v.zarr")
    server.absent, options = 403, {"storage_options": {"endpoint_url": server.url}}
    assert [support(tmp_path, "s3://bucket/v.zarr", z, **options) for z in (4, 30)] == [1, 0]
    assert not server.signed


@pytest.mark.parametrize("place", ["environment", "file"])
def test_keys_at_hand_are_used(server, tmp_path, monkeypatch, place):
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    if place == "file":
        lines = ["[default]", *(f"{name.lower()} = {value}" for name, value in keys.items())]
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text("\n".join(lines))
    else:
        for name, value in keys.items():
            monkeypatch.setenv(name, value)
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / "a").write_text("text")
    assert files.read_text("s3://bucket/a", {"endpoint_url": server.url}) == "text"
    assert server.signed


def test_an_instances_role_is_asked_for_only_after_a_refusal(s3, tmp_path, monkeypatch):
    owner, options = s3fs.S3FileSystem(**s3.options), {"endpoint_url": s3.options["endpoint_url"]}
    volume = write_volume(tmp_path / "v.zarr")
    owner.put(str(volume), f"{s3.url}/", recursive=True, ACL="public-read")
    owner.put(shutil.make_archive(volume, "zip", volume), f"{s3.url}/v.zip", ACL="public-read")
    owner.pipe_file(f"{s3.url}/private", b"text")
    asked, role = [], {}

    def has_keys(ask_instance):
        asked.append(ask_instance)
        for name, value in role.items() if ask_instance else ():
            monkeypatch.setenv(name, value)
        return ask_instance and bool(role)

    monkeypatch.setattr(s3_module, "_has_keys", has_keys)
    for url in f"{s3.url}/v.zarr", f"zip://::{s3.url}/v.zip":
        assert [support(tmp_path, url, z, storage_options=options) for z in (4, 30)] == [1, 0]
    assert not any(asked)
    with pytest.raises(OSError, match="no AWS keys were found"):
        files.read_text(f"{s3.url}/private", options)
    role.update(AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing")
    assert files.read_text(f"{s3.url}/private", options) == "text"
    files.write_new(f"{s3.url}/new", b"more", options)
    assert owner.cat_file(f"{s3.url}/new") == b"more"
