import uuid
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr

from panorai_scroliq.registry import EVALUATORS

from .cases import Scene, plain_text


def _of_plain_text(check):
    return lambda *sides: check(*map(plain_text, sides))


if not (_text := xr.Variable("x", np.array(["a"], "T"))).equals(_text[:]):  # xarray of 2025
    xr.testing.assert_equal = _of_plain_text(xr.testing.assert_equal)
    xr.testing.assert_identical = _of_plain_text(xr.testing.assert_identical)


@pytest.fixture(scope="module", params=EVALUATORS)
def scene(request, tmp_path_factory):
    return Scene(request.param, tmp_path_factory.mktemp(request.param))


class Server:
    """moto's S3 on loopback. Its objects outlive a stop, as those of a real service do."""

    def __init__(self):
        self.port = 0
        self.requests = []
        self.start()

    def start(self):
        from moto.server import ThreadedMotoServer

        self._running = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._running.start()
        self.port = self._running.get_host_and_port()[1]
        app = self._running._server.app

        def counting(request, respond):
            self.requests.append(f"{request['REQUEST_METHOD']} {request['PATH_INFO']}")
            return app(request, respond)

        self._running._server.app = counting

    def new_bucket(self):
        import s3fs

        options = {
            "endpoint_url": f"http://127.0.0.1:{self.port}",
            "key": "testing",
            "secret": "testing",
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"retries": {"max_attempts": 0}, "proxies": {}},
        }
        name = uuid.uuid4().hex
        s3fs.S3FileSystem(**options).call_s3("create_bucket", Bucket=name)
        return Bucket(f"s3://{name}", options, self)

    def stop(self):
        self._running.stop()
        self._running._server.server_close()


@dataclass
class Bucket:
    url: str
    options: dict
    server: Server

    def upload(self, folder):
        """Copy a local folder, and return its URL."""
        import s3fs

        s3fs.S3FileSystem(**self.options).put(str(folder), f"{self.url}/", recursive=True)
        return f"{self.url}/{folder.name}"

    def set_environment(self, patch, scratch):
        """Let commands reach this server, and no settings of the user's."""
        settings = {
            "AWS_ENDPOINT_URL": self.options["endpoint_url"],
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_CONFIG_FILE": str(scratch / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(scratch / "none"),
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)


@pytest.fixture(scope="session")
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = Server()
        yield server
        server.stop()


@pytest.fixture
def s3(s3_server):
    return s3_server.new_bucket()
