"""The cache of compiled kernels is never stale, and never stops a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import panorai_scroliq as ps

HEAD = "from panorai_scroliq.core.jit import kernel\n"
SOURCES = {
    "constants": "OFFSET = 0\n",
    "inner": f"{HEAD}from constants import OFFSET\n@kernel\ndef angle(): return 45 + OFFSET\n",
    "middle": f"{HEAD}import inner\n@kernel\ndef through(): return inner.angle()\n",
    "outer": f"{HEAD}from middle import through\n@kernel\ndef main(x): return x * through()\n",
}
CALL = "print(outer.main(1), 'cached' if outer.main.stats.cache_hits else 'compiled')"

FILL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"


HASH_ALL = """
import importlib, pkgutil, numba.extending, panorai_scroliq as ps
from panorai_scroliq.core import jit
for found in pkgutil.walk_packages(ps.__path__, "panorai_scroliq."):
    if "jit import" in open(importlib.util.find_spec(found.name).origin, encoding="utf-8").read():
        for value in vars(importlib.import_module(found.name)).values():
            if numba.extending.is_jitted(value):
                print(value.__name__, jit._hash_sources(value.py_func).hex())
"""


class Program:
    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        (self.folder / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def run(self, after_import="pass"):
        settings = {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": str(Path(ps.__file__).parents[1])}
        done = subprocess.run(
            [sys.executable, "-B", "-c", f"import outer; {after_import}; {CALL}"],
            cwd=self.folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()


@pytest.fixture
def program(tmp_path):
    program = Program(tmp_path)
    assert program.run() == "45 compiled"
    return program


def test_a_changed_helper_or_constant_compiles_its_callers_again(program):
    program.edit("constants", "0", "0  # no kernel sees this")
    assert program.run() == "45 cached"
    program.edit("inner", "45", "135")
    assert program.run() == "135 compiled"
    program.edit("constants", "0", "1")
    assert [program.run(), program.run()] == ["136 compiled", "136 cached"]


def test_an_upgrade_during_a_run_leaves_no_old_code_for_the_next(program):
    program.edit("inner", "45", "90")
    upgrade = f"import pathlib; pathlib.Path('inner.py').write_text({SOURCES['inner']!r})"
    assert [program.run(upgrade), program.run()] == ["90 compiled", "45 compiled"]


@pytest.mark.parametrize(("suffix", "size"), [("nbi", 0), ("nbi", 40), ("nbc", 100)])
@pytest.mark.thorough
def test_a_damaged_cache_is_written_again(program, suffix, size):
    for file in program.folder.rglob(f"*.{suffix}"):
        os.truncate(file, size)
    assert [program.run(), program.run()] == ["45 compiled", "45 cached"]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("room", [0, 3000], ids=["nothing fits", "the index fits"])
@pytest.mark.thorough
def test_a_full_disk_stops_nothing_and_leaves_no_stale_entry(program, room):
    program.edit("outer", "x * ", "2 * x * ")
    assert [program.run(FILL_DISK.format(room)), program.run()] == ["90 compiled", "90 compiled"]


@pytest.mark.thorough
def test_every_kernel_has_the_same_hash_in_each_process():
    """Otherwise it would be compiled at every start, and nothing would say so."""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", HASH_ALL], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
    assert first.count(b"\n") > 100
