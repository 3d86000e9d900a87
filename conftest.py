"""Fixtures that all tests share."""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import dask
import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import panorai_scroliq as ps

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
matplotlib.use("agg")
gc.set_threshold(100_000)  # looking for cycles took a tenth of the time

VECTORS = Path(__file__).parent / "tests" / "vectors"


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    """Docstring examples have `ps` and `np`, and an empty folder to write in."""
    doctest_namespace.update(ps=ps, np=np)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party data, which is not part of the project."""
    folder = os.environ.get("PANORAI_SCROLIQ_DATA")
    if not folder:
        pytest.skip("set PANORAI_SCROLIQ_DATA to run the tests on real data")
    return Path(folder).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails the test."""

    def refuse(*args, **kwargs):
        raise AssertionError("computed too early")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. Use it as `with Client(cluster): ...`."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running


@pytest.fixture
def command(capsys):
    """Run `panorai-scroliq` in this process, and give its exit code and both outputs."""
    from panorai_scroliq.cli.main import main

    class Ran:
        def __init__(self, *arguments):
            self.code = main([str(argument) for argument in arguments])
            self.out, self.err = capsys.readouterr()

        @property
        def json(self):
            return json.loads(self.out)

    return Ran


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder in which `panorai-scroliq demo` ran as a program, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    code = "import sys; from panorai_scroliq.cli.main import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stdout
