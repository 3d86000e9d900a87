"""What a program pays before it scores anything."""

import os

from .harness import Row, in_new_process, time_ratio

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
