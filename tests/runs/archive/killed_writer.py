"""Kill writers at random moments until one finishes, checking the archive after each kill.

It is a program of its own so that it can fork, and each writer need not import the package again.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import dask

import panorai_scroliq as ps
from panorai_scroliq.engine import elements

from .scenes import files_of, scored


def write(archive, result, name, kill_after=None):
    """Give whether a forked writer was killed."""
    writer = os.fork()
    if not writer:
        try:
            archive.add(result, name=name)
            os._exit(0)
        finally:
            os._exit(1)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(writer, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def chunks_of(run):
    return {path: file for path, file in files_of(run).items() if path.name.isdigit()}


def batches_of(run):
    files = files_of(run.parent).items()
    return {path: file for path, file in files if path.match(f".{run.name}.*.batch")}


def main(rooms, place):
    elements.SAMPLES_PER_CHUNK = 4
    archive, result, moments = ps.Archive(place), scored(rooms), random.Random(0)
    archive.add(result, name="earlier")
    start = time.perf_counter()
    write(archive, result, "timed")
    whole_run = time.perf_counter() - start
    earlier, stored_at_kills = files_of(place / "earlier"), []
    for name in ("killed-0", "killed-1"):
        kept, moment = {}, 0.0
        while write(archive, result, name, moment := moment + moments.random() * whole_run / 5):
            now = chunks_of(place / name)
            if not (place / name / "zarr.json").exists():
                now |= batches_of(place / name)
                assert now.items() >= kept.items(), "a finished batch or chunk was written again"
            kept = now
            stored_at_kills.append(len(kept))
            assert (name in archive.runs().index) == (place / name / "zarr.json").exists()
            assert files_of(place / "earlier") == earlier
    print(json.dumps(stored_at_kills))


if __name__ == "__main__":
    with dask.config.set(scheduler="synchronous"):  # threads do not survive a fork
        main(*map(Path, sys.argv[1:]))
