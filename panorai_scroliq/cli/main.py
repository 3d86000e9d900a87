"""The ``panorai-scroliq`` command."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from .. import __version__
from ..core.errors import InputWarning, ScroliqError
from .shared import tell

app = App(
    name="panorai-scroliq",
    version=__version__,
    help="Score 360° panoramas and held-out scroll geometry against reference evidence.",
    help_epilogue="Exit codes: 0 complete; 1 measured, with something missing, failed or out of "
    "tolerance; 2 invalid input or an I/O failure.",
    default_parameter=Parameter(negative=()),
)
for name, target in {
    "demo": "demo:demo",
    "score": "score:app",
    "papers": "presets:papers",
    "datasets": "presets:datasets",
    "freeze": "score:freeze_app",
    "convert": "convert:convert",
    "runs": "runs:runs",
    "verify": "runs:verify",
    "compare": "runs:compare",
    "table": "runs:table",
    "report": "runs:report",
    "scroll": "scroll:app",
}.items():
    app.command(f"{__package__}.{target}", name=name)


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
            code = app(tokens, print_error=False, exit_on_error=False, result_action="return_value")
            sys.stdout.flush()
            return code or 0
    except BrokenPipeError:  # the reader, such as `head`, has left; keep Python from flushing again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CycloptsError as error:
        error.verbose = False
        tell(f"error: {' '.join(str(error).split())} See --help.")
    except (ScroliqError, OSError) as error:
        tell(f"error: {error}")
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
