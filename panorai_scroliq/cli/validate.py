"""``scroliq-geometry-validate``: held-out points against their frozen spec.

Whatever can fail is imported inside ``main``, where a failure exits 2. For JSON files, nothing
heavier than NumPy is imported at all.
"""

import argparse
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NoReturn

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
        "2: invalid input or an I/O failure.",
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


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """JSON has no cycles, and looking for them takes as long as parsing it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _engine(arguments: argparse.Namespace) -> AbstractContextManager[None]:
    from .running import Engine

    return Engine(scheduler=arguments.scheduler, workers=arguments.workers).running()


def _spec_hash(arguments: argparse.Namespace) -> str:
    from ..io.point_json import hash_of, is_json

    if is_json(arguments.spec):
        return hash_of(arguments.spec)
    from ..io.specs import read_spec
    from ..scroll.digest import verify

    with _engine(arguments):
        verify(spec := read_spec(arguments.spec))
    return str(spec.attrs["spec_sha256"])


def _report_on_json(spec: str, predictions: str) -> dict[str, Any]:
    from ..io.point_json import read_document
    from ..scroll.headers import PREDICTIONS, SPEC
    from ..scroll.report import full_report

    frozen, predicted = read_document(spec, SPEC), read_document(predictions, PREDICTIONS)
    return full_report(frozen.header, frozen.columns, predicted.header, predicted.columns)


def _report_on_datasets(spec: str, predictions: str, store: str | None) -> dict[str, Any]:
    from ..io.specs import read_predictions, read_spec
    from ..io.stores import write_store
    from ..scroll.declaration import POINTS
    from ..scroll.report import report
    from ..scroll.residuals import point_residuals
    from ..scroll.summary import summarize_targets

    result = point_residuals(spec=read_spec(spec), predictions=read_predictions(predictions))
    summary = summarize_targets(result, POINTS)  # every refusal comes before the first write
    if store:
        write_store(result, store)
    return report(result.attrs, summary)


def _verdict(report: dict[str, Any]) -> tuple[bytes, int]:
    from ..io.point_json import encode

    return encode(report), int(report["within_tolerance"] < report["expected"])


def _validate(arguments: argparse.Namespace) -> tuple[bytes, int]:
    from ..io.files import require_new, write_new
    from ..io.point_json import is_json

    spec, predictions, out = arguments.spec, arguments.predictions, arguments.out
    if "" in (spec, predictions, out):  # as from a shell variable that is not set
        raise InputError("A path is empty. Give it, or leave its flag out.")
    if arguments.print_spec_hash:
        if out:
            raise InputError("--out goes with --predictions. Leave it out.")
        return f"{_spec_hash(arguments)}\n".encode(), 0
    if out:
        require_new(out)
    store = out if out and out.rstrip("/\\").lower().endswith(".zarr") else None
    if is_json(spec) and is_json(predictions):
        with _no_garbage_collection():
            content, code = _verdict(_report_on_json(spec, predictions))
        if store:
            _report_on_datasets(spec, predictions, store)
    else:
        with _engine(arguments):
            content, code = _verdict(_report_on_datasets(spec, predictions, store))
    if out and not store:
        write_new(out, content)
    return content, code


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
    """Run the command, and give its exit code. Only a measurement gives 0 or 1."""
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
