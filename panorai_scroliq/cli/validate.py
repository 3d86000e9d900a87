"""``scroliq-geometry-validate``: held-out points against their frozen spec.

Whatever can fail is imported inside ``main``, where a failure exits 2. For JSON files, nothing
heavier than NumPy is imported at all.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import NoReturn

from ..core.errors import InputError, ScroliqError

PROGRAM = "scroliq-geometry-validate"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Measure predicted points against a frozen spec of held-out targets, and "
        "print the report as JSON. Each input is a version 1 JSON file or a zarr store.",
        epilog="Exit 0: every target is within tolerance. 1: some are missing, failed or outside. "
        "2: invalid input or an I/O failure. "
        f"Example: {PROGRAM} --spec spec.json --predictions nearest.json",
    )
    parser.add_argument("--spec", required=True, help="the frozen targets")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--predictions", help="the predicted points")
    task.add_argument(
        "--print-spec-hash",
        action="store_true",
        help="print the hash of the spec, or of any JSON document, and do nothing else",
    )
    parser.add_argument(
        "--out",
        metavar="NEW",
        help="also write the report to a new file or, if the name ends in .zarr, the residuals "
        "to a new store",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="for stores: a dask scheduler to compute on"
    )
    parser.add_argument(
        "--workers", metavar="N", type=int, help="for stores: compute on this many new processes"
    )
    return parser


def _cluster(arguments: argparse.Namespace) -> AbstractContextManager[object]:
    from .shared import Cluster

    return Cluster(scheduler=arguments.scheduler, workers=arguments.workers).running()


def _validate(arguments: argparse.Namespace) -> tuple[bytes, int]:
    from ..scroll.validation import spec_hash, validate

    spec, predictions, out = arguments.spec, arguments.predictions, arguments.out
    if "" in (spec, predictions, out):  # as from a shell variable that is not set
        raise InputError("A path is empty. Give it, or leave its flag out.")
    if not arguments.print_spec_hash:
        return validate(spec, predictions, out, lambda: _cluster(arguments))
    if out:
        raise InputError("--out goes with --predictions. Leave it out.")
    return f"{spec_hash(spec, lambda: _cluster(arguments))}\n".encode(), 0


def _print(content: bytes) -> None:
    try:
        sys.stdout.write(content.decode("ascii"))
        sys.stdout.flush()
    except OSError:
        # Python flushes again as it ends, and would then replace the exit code.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code. Only a measurement gives 0 or 1."""
    try:
        content, code = _validate(_parser().parse_args(argv))
        _print(content)
    except SystemExit as stop:  # --help
        return 2 if stop.code else 0
    except KeyboardInterrupt:
        return 130
    except BaseException as error:
        expected = isinstance(error, ScroliqError | OSError)
        message = str(error) if expected else f"stopped by an unexpected {error!r}"
        with suppress(OSError, ValueError):
            print(f"{PROGRAM}: {message}", file=sys.stderr)
        return 2
    return code


if __name__ == "__main__":
    sys.exit(main())
