"""Inputs past the stated limits, in a process whose memory is capped."""

import struct

from .harness import Row, in_new_process

CAP_BYTES = 1_500_000_000
REFUSE = """
import resource, time
resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))
import numpy as np, panorai_scroliq as ps
slowest = 0
for call in {calls!r}:
    for attempt in range(2):  # the first also imports
        start = time.perf_counter()
        try:
            eval(call)
        except ps.InputError:
            continue
        raise AssertionError(call)
    slowest = max(slowest, time.perf_counter() - start)
print(slowest)
"""


def bench_refusals(scratch):
    (scratch / "huge.pfm").write_bytes(b"Pf\n900000 900000\n-1\n")
    (scratch / "huge.dpt").write_bytes(struct.pack("<fii", 202021.25, 900_000, 900_000))
    (scratch / "deep.json").write_bytes(b"[" * 1_000_000)
    for name in ("large.json", "large.obj", "large.csv", "large.tum"):
        with (scratch / name).open("wb") as sparse:
            sparse.truncate(4_000_000_000)
    calls = [
        f"ps.{reader}({str(scratch / name)!r}{options})"
        for reader, names, options in [
            ("read_panoramas", ["huge.pfm", "huge.dpt"], ""),
            ("read_spec", ["deep.json", "large.json"], ""),
            ("EvaluationProtocol.load", ["deep.json", "large.json"], ""),
            ("read_points", ["deep.json", "large.json", "large.csv"], ""),
            ("read_poses", ["large.csv", "large.tum"], ""),
            ("read_surface", ["large.obj"], ", volume_root='v', level=0"),
        ]
        for name in names
    ]
    bearings = "np.random.default_rng(0).normal(size=(2, 1_000_000, 3))"
    calls.append(f"ps.evaluation.evaluate_features(*{bearings}, threshold_deg=30)")
    run = in_new_process(REFUSE.format(cap=CAP_BYTES, calls=calls))
    work = f"The slowest of {len(calls)} refusals of huge or deep input, under a cap of 1.5 GB"
    yield Row(work, float(run.output), " s", f"peak RSS {run.peak_mb:.0f} MB")
