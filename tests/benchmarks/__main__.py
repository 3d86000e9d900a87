"""`python -m tests.benchmarks [WORD ...]` runs the benchmarks whose names hold one of the words.

It prints a Markdown table, and exits 1 if a target is missed.
"""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path


def benchmarks(words):
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if found.name.startswith("bench_"):
            module = importlib.import_module(f"{__package__}.{found.name}")
            for name, function in vars(module).items():
                wanted = not words or any(word in f"{found.name}.{name}" for word in words)
                if name.startswith("bench_") and wanted:
                    yield function


def main(words):
    print("| Work | Measured | Target | From |\n|---|---|---|---|")
    missed = False
    for function in benchmarks(words):
        with tempfile.TemporaryDirectory() as scratch:
            for row in function(Path(scratch)):
                figure = f"{row.figure:.0f}" if row.figure >= 100 else f"{row.figure:.3g}"
                target = row.target + ("" if row.met else " **missed**")
                print(f"| {row.work} | {figure}{row.unit} | {target} | {row.detail} |", flush=True)
                missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
