"""What the benchmarks share. Each `bench_*.py` has functions named `bench_*` that yield rows."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One line of the table: a figure, the bound that it must keep, and what it was made from."""

    work: str
    figure: float
    unit: str
    detail: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self):
        if self.at_least is not None:
            return f"≥ {self.at_least:g}{self.unit}"
        return "" if self.at_most is None else f"≤ {self.at_most:g}{self.unit}"

    @property
    def met(self):
        return (self.at_least is None or self.figure >= self.at_least) and (
            self.at_most is None or self.figure <= self.at_most
        )


def best_times(*functions, repeat=5, warm=True):
    """The least wall time of each function. They take turns, so that drift hits all alike."""
    best = [float("inf")] * len(functions)
    for turn in range(-warm, repeat):
        for i, function in enumerate(functions):
            start = time.perf_counter()
            function()
            if turn >= 0:
                best[i] = min(best[i], time.perf_counter() - start)
    return best


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def faster(work, ours, baseline, at_least=None):
    """A row for how many times quicker we are."""
    detail = f"{duration(ours)} against {duration(baseline)}"
    return Row(work, baseline / ours, "x faster", detail, at_least=at_least)


def time_ratio(work, ours, baseline, at_most=None):
    """A row for our time as a multiple of another."""
    detail = f"{duration(ours)} against {duration(baseline)}"
    return Row(work, ours / baseline, "x the time", detail, at_most=at_most)


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_mb: float
    output: str


def in_new_process(code, environment=()):
    """Run Python code in a new interpreter, and give its wall time, peak RSS and output."""
    # Unlike ru_maxrss, VmHWM does not start from the parent's peak.
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code + report],
        env=os.environ | dict(environment),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    seconds = time.perf_counter() - start
    output, _, peak_kib = done.stdout.strip().rpartition("\n")
    return Process(seconds, int(peak_kib) * 1024 / 1e6, output)
