"""What a program pays before it scores anything."""

import compileall
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

import panorai_scroliq as ps

from .bench_readers import room
from .harness import Row, best_times, in_new_process, time_ratio

HEAVY = "{'xarray', 'dask', 'numba'} & set(sys.modules)"
# numba reports each compilation as an event, and a kernel from its cache as none.
COUNT_COMPILATIONS = """
import sys
from numba.core import event
from panorai_scroliq.cli.main import main
with event.install_recorder("numba:compile") as recorded:
    assert main(["demo", "--out", {folder!r}]) == 0
print(len(recorded.buffer) // 2)
"""


def bench_imports(scratch):
    bare = min(in_new_process("import numpy").seconds for _ in range(5))
    for work, code in {
        "`import panorai_scroliq`": "import panorai_scroliq",
        "`panorai-scroliq --help`": "from panorai_scroliq.cli.main import main; main(['--help'])",
    }.items():
        runs = [in_new_process(f"import sys\n{code}\nassert not {HEAVY}") for _ in range(5)]
        light = f"{work}, which loads no xarray, dask or numba, against `import numpy`"
        yield time_ratio(light, min(run.seconds for run in runs), bare)


def bench_demo(scratch):
    cache = f"import os; os.environ['NUMBA_CACHE_DIR'] = {os.fspath(scratch / 'cache')!r}"
    code = cache + COUNT_COMPILATIONS.format(folder=os.fspath(scratch))
    first, second = (in_new_process(code) for _ in range(2))
    compiled = [int(run.output.split()[-1]) for run in (first, second)]
    yield Row(
        "The demo's first run", first.seconds, " s", f"{compiled[0]} compilations", at_most=60
    )
    yield Row(
        "Compilations in its second run", compiled[1], "", f"{second.seconds:.3g} s", at_most=0
    )


def bench_one_pair(scratch):
    for seed, name in enumerate(("prediction.png", "reference.png")):
        Image.fromarray(room(np.random.default_rng(seed)).astype(np.uint16)).save(scratch / name)
    line = [sys.executable, Path(sys.executable).with_name("panorai-scroliq"), "score", "range"]
    for side in ("prediction", "reference"):
        line += [f"--{side}", scratch / f"{side}.png", f"--{side}-encoding", "structured3d"]
    imports = [sys.executable, "-c", "import xarray, dask.array, numba"]
    compileall.compile_dir(Path(ps.__file__).parent, quiet=1)  # as pip does
    runs = (
        partial(subprocess.run, own, check=True, capture_output=True) for own in (line, imports)
    )
    times = best_times(*runs, repeat=10)
    work = "One pair of PNGs, whole command, against importing xarray, dask.array and numba"
    yield time_ratio(work, *times, at_most=1.4)


def bench_labelled_call(scratch):
    p, r = np.random.default_rng(0).uniform(1, 2, (2, 4, 8))
    sides = ps.erp(p), ps.erp(r)
    result = ps.range_metrics(*sides)
    variables = {name: (v.dims, v.values, v.attrs) for name, v in result.data_vars.items()}
    times = best_times(lambda: ps.range_metrics(*sides), lambda: xr.Dataset(variables), repeat=300)
    yield time_ratio("A labelled call on 8x4 pixels, against building its Dataset", *times)

    batch = np.broadcast_to(r, (4, 1, 4, 8))
    label = partial(ps.erp, batch, valid=batch > 1.1, samples=list("abcd"), units="m")
    labelled = label()
    times = best_times(label, lambda: ps.range_metrics(labelled, labelled), repeat=300)
    yield time_ratio("Labelling a batch of four, against scoring it", *times)
