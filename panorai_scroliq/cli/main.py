"""The ``panorai-scroliq`` command."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from .. import __version__, cli
from ..core.errors import InputWarning, ScroliqError
from .shared import tell

# The lines stand here, so that listing the commands imports none of them.
COMMANDS: dict[str, tuple[Callable[[], Any], str]] = {
    "demo": (lambda: cli.demo.demo, "Generate rooms and a scroll, score them, and write a report."),
    "score": (lambda: cli.score.app, "Score predictions against their reference."),
    "scroll": (lambda: cli.scroll.app, "Judge a scroll fit, on held-out points or without any."),
    "table": (lambda: cli.runs.table, "Write a paper's table from an archive."),
    "compare": (lambda: cli.runs.compare, "Tell which run is better, with intervals."),
    "report": (lambda: cli.runs.report, "Write one HTML page of runs."),
    "papers": (
        lambda: cli.presets.papers,
        "List the papers' scripts that score --paper follows.",
    ),
    "datasets": (lambda: cli.presets.datasets, "List the datasets that score --dataset knows."),
    "freeze": (lambda: cli.freeze.app, "Write a protocol, before any held-out result is opened."),
    "convert": (
        lambda: cli.convert.convert,
        "Turn files into a store, or a result into CSV or JSON.",
    ),
    "runs": (lambda: cli.runs.runs, "List the runs of an archive."),
    "verify": (lambda: cli.runs.verify, "Check an archive, a store or a scroll's bundle."),
}


def build_app(*loaded: str) -> App:
    """Import the commands that are named, and only list the others, so that starting is quick."""
    app = App(
        name="panorai-scroliq",
        version=__version__,
        help="Score 360° panoramas and held-out scroll geometry against reference evidence."
        "\n\nExample: `panorai-scroliq demo`",
        help_epilogue="Exit codes: 0 complete; 1 measured, with something missing, failed or out "
        "of tolerance; 2 invalid input or an I/O failure.",
        default_parameter=Parameter(negative=()),
    )
    for position, (name, (command, line)) in enumerate(COMMANDS.items()):
        app.command(command() if name in loaded else App(help=line, sort_key=position), name=name)
    return app


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. A crash never gives 1, which means "measured"."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it could not write "↑"
        sys.stdout.reconfigure(encoding="utf-8")
    if argv is None:  # as a program, which spent a tenth of its time looking for cycles
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = partial(_show_warning, set())
            tokens = sys.argv[1:] if argv is None else argv
            run = build_app(next((token for token in tokens if not token.startswith("-")), ""))
            code = run(tokens, print_error=False, exit_on_error=False, result_action="return_value")
            sys.stdout.flush()
            return code or 0
    except BrokenPipeError:  # the reader, such as `head`, has left; keep Python from flushing again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CycloptsError as error:
        error.verbose = False
        tell(f"error: {' '.join(str(error).split())} See --help.")
    except (ScroliqError, OSError) as error:
        tell(" ".join([f"error: {error}", *getattr(error, "__notes__", ())]))
    except MemoryError:
        tell("error: Not enough memory. Convert the inputs to stores, or use fewer workers.")
    except Exception:
        traceback.print_exc()
        tell("error: This is a fault in panorai-scroliq. Please report it with the lines above.")
    return 2


def _show_warning(shown: set[str], message: Any, *_: Any, **__: Any) -> None:
    if str(message) not in shown:
        shown.add(str(message))
        tell(f"warning: {message}")
