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
        self.start()

    def start(self):
        from moto.server import ThreadedMotoServer

        self._running = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._running.start()
        self.port = self._running.get_host_and_port()[1]

    def stop(self):
        self._running.stop()
        self._running._server.server_close()


@dataclass
class Bucket:
    url: str
    options: dict
    server: Server


@pytest.fixture(scope="session")
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = Server()
        yield server
        server.stop()


@pytest.fixture
def s3(s3_server):
    import s3fs

    options = {
        "endpoint_url": f"http://127.0.0.1:{s3_server.port}",
        "key": "testing",
        "secret": "testing",
        "client_kwargs": {"region_name": "us-east-1"},
        "config_kwargs": {"retries": {"max_attempts": 0}, "proxies": {}},
    }
    name = uuid.uuid4().hex
    s3fs.S3FileSystem(**options).call_s3("create_bucket", Bucket=name)
    return Bucket(f"s3://{name}", options, s3_server)
