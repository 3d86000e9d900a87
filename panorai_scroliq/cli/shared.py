"""The flags that most commands take: the form of the output, and where dask computes."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..core.errors import InputError, import_extra
from ..core.options import integer
from ..core.table import Table, json_ready, printable
from ..report.tables.formats import as_csv, as_latex, as_markdown, print_in_terminal


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    """The form of a command's output. Take it as ``output: Output = Output()``."""

    format: Literal["table", "json", "csv", "markdown", "latex"] = "table"
    """The form of the output."""
    json: Annotated[bool, Parameter(show_default=False)] = False
    """Short for --format json."""

    def __post_init__(self) -> None:
        if self.json:
            if self.format not in ("table", "json"):
                raise InputError(f"--json contradicts --format {self.format}. Give one of them.")
            object.__setattr__(self, "format", "json")

    def show(self, tables: Sequence[Table], document: Any) -> None:
        """Print the tables, or the document if JSON was asked for."""
        if self.format == "json":
            print(json.dumps(json_ready(document), indent=2))
        elif self.format == "table":
            for number, table in enumerate(tables):
                print_in_terminal(table, gap=number > 0)
        else:
            write = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}[self.format]
            print("\n".join(map(write, tables)), end="")


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the output."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


ReportPage = Annotated[
    str | None, Parameter(group="Output", help="A new HTML page for a report with pictures.")
]


def write_page(out: str, runs: Mapping[str, Any], inputs: Mapping[str, Any], **about: Any) -> bool:
    """Write a report, and tell whether its runs are complete."""
    from ..report.page import write_report
    from ..report.runs import views_of

    pictured = {name: sides for name, sides in inputs.items() if views_of(runs[name]).pictured}
    complete = write_report(runs, out, inputs=pictured, **about)
    tell(f"Wrote {out}." + ("" if complete else " Some runs are incomplete, and it says which."))
    return complete


@Parameter(name="*", group="Cluster")
@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Threads by default. Take it as ``cluster: Cluster = Cluster()``."""

    scheduler: str | None = None
    """The address of a dask scheduler to compute on."""
    workers: int | None = None
    """Start this many worker processes on this machine, and compute on them."""

    @contextmanager
    def running(self, doing: str = "Scoring") -> Iterator[None]:
        """Compute on this cluster, with a progress bar if standard error is a terminal."""
        with ExitStack() as stack:
            if self.scheduler is not None or self.workers is not None:
                self._connect(stack)
            else:  # or dask would import distributed, to look for a client
                import dask.threaded

                chosen = dask.config.get("scheduler", None) or dask.threaded.get
                stack.enter_context(dask.config.set(scheduler=chosen))
            if sys.stderr.isatty():
                stack.enter_context(_progress_bar(doing))
            yield

    def _connect(self, stack: ExitStack) -> None:
        if self.scheduler is not None and self.workers is not None:
            raise InputError("--scheduler and --workers each choose a cluster. Give one of them.")
        distributed = import_extra("distributed", extra="cluster", purpose="A cluster")
        address = self.scheduler
        if address is None:
            cluster = distributed.LocalCluster(
                n_workers=integer("--workers", self.workers, 1),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Without a dashboard it still serves HTTP, by default on every interface.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,  # a task's error is reported once, by the command
            )
            address = stack.enter_context(cluster)
        try:
            stack.enter_context(distributed.Client(address))
        except (OSError, ValueError) as error:
            raise InputError(
                f"The scheduler {self.scheduler} cannot be reached: {error}. "
                "Give the address that `dask scheduler` printed."
            ) from error


@contextmanager
def _progress_bar(doing: str) -> Iterator[None]:
    from dask.callbacks import Callback
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    console = Console(stderr=True)
    with progress.Progress(
        doing, *columns, console=console, transient=True, redirect_stdout=False
    ) as bar:
        # A cluster calls no callbacks, so there the bar only pulses.
        line = bar.add_task(doing, total=None)

        def advance(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
            bar.update(line, completed=done, total=done + left)

        with Callback(posttask=advance):
            yield
