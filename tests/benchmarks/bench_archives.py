"""Reading archives: the table of many runs on disk, and of two runs on S3."""

import pytest

from ..conftest import Server
from ..runs.archive.scenes import add_models
from .harness import Row, in_new_process


def table(place):
    arguments = ["table", str(place)]
    return in_new_process(f"from panorai_scroliq.cli.main import main; main({arguments})")


def bench_many_runs(scratch):
    add_models(scratch / "runs", 300)
    quickest = min((table(scratch / "runs") for _ in range(3)), key=lambda done: done.seconds)
    assert "net299" in quickest.output
    work, detail = "`table` of 300 runs of 200 samples", f"{quickest.peak_mb:.0f} MB at the peak"
    yield Row(work, quickest.seconds, " s", detail, at_most=5)


def bench_s3_requests(scratch):
    add_models(scratch / "runs", 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = Server()
        try:
            bucket = server.new_bucket()
            url = bucket.upload(scratch / "runs")
            bucket.set_environment(patch, scratch)
            server.requests.clear()
            assert "net001" in table(url).output
        finally:
            server.stop()
    count, detail = len(server.requests), "moto on loopback"
    yield Row("`table` of two runs on S3", count, " requests", detail, at_most=60)
