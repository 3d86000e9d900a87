"""The flags that most commands take: the form of the output, and where dask computes."""

import json
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

from ..core.errors import InputError, import_extra, some
from ..core.options import integer, repeated, words
from ..core.table import Table, json_ready, printable
from ..io.paths.files import describe_error, display_path, is_url
from ..report.tables.formats import as_csv, as_latex, as_markdown, for_terminal

if TYPE_CHECKING:
    from ..runs.archive.writing import Destination
    from ..runs.run import Run, Runs

_WRITERS: Mapping[str, Callable[[Table], str]] = {
    "table": for_terminal,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _names(_: Any, tokens: Sequence[Token]) -> list[str]:
    return words(token.value for token in tokens)


def _paths(_: Any, tokens: Sequence[Token]) -> list[str]:
    """Part paths at commas too, unless the comma belongs to a name."""
    paths: list[str] = []
    for given in (token.value for token in tokens):
        if "|" in given:  # a signature
            paths.append(given)
            continue
        parts = given.split(",")
        known = [is_url(part) or Path(part).expanduser().exists() for part in parts]
        # In one URL a comma may be part of a name, and only a second scheme shows that it is not.
        are_paths = (
            all(known) if is_url(given) else any(known) and not Path(given).expanduser().exists()
        )
        paths += parts if are_paths else [given]
    return paths


# Every list is read one way: its flag may repeat, and spaces or commas part its items.
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, converter=_names)]
PATHS = Parameter(consume_multiple=True, converter=_paths)
Paths = Annotated[list[str] | None, PATHS]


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
        else:
            print("\n".join(map(_WRITERS[self.format], tables)), end="")


def tell(message: str) -> None:
    """Say something to the person at the terminal, apart from the output."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


ReportPage = Annotated[
    str | None, Parameter(group="Output", help="A new HTML page for a report with pictures.")
]


def runs_for_report(runs: "Sequence[Run]", model: str) -> "Runs":
    """Name the runs of one model that were just scored. Those that were not kept go by it."""
    from ..runs.stacks import named_runs

    unkept = [model] if len(runs) == 1 else [f"{model} {n + 1}" for n in range(len(runs))]
    named = zip(runs, unkept, strict=True)
    return named_runs(
        [r if r.name else replace(r, name=n, algorithm_id=model) for r, n in named], ()
    )


def write_page(out: str, runs: "Runs", inputs: Mapping[str, Sequence[Any]], **about: Any) -> bool:
    """Write a report, and tell whether its runs are complete."""
    from ..report import page

    complete = page.write_page(runs, out, inputs, **about)
    remark = "" if complete else " Some runs are incomplete, and it says which."
    tell(f"Wrote {display_path(out)}.{remark}")
    return complete


@Parameter(name="*", group="Run")
@dataclass(frozen=True, kw_only=True)
class ArchiveFlags:
    """Where a run is kept. Take it as ``archiving: ArchiveFlags = ArchiveFlags()``."""

    archive: str | None = None
    """Keep the run in this archive, which is made if need be. The same command resumes it."""
    run: str | None = None
    """The run's name, if not one derived from its inputs."""
    models: Annotated[
        list[str] | None, Parameter(name=["--model", "--fitter"], consume_multiple=True)
    ] = None
    """The name of the model or fitter in every table. For score, give one for each prediction. By
    default it is that of the folder or, among several, the parts of their paths that differ."""
    tag: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """What tells the run from others of its model, such as seed=1 step=20."""
    title: str | None = None
    """The name of your dataset in every table."""

    @property
    def model(self) -> str | None:
        """The name that was given, for a command that scores one model."""
        if self.models and len(self.models) > 1:
            raise InputError(f"--model has {some(self.models)}. Give one name, in quotes.")
        return self.models[0] if self.models else None

    def destination(self, model: str | None = None, **declared: Any) -> "Destination | None":
        """Check the archive and the fields of the record, if the run is to be kept."""
        from ..io.store.folder import Folder
        from ..runs.archive.writing import Destination

        if self.archive is None:
            if idle := [
                flag for flag in ("run", "tag", "title") if getattr(self, flag) is not None
            ]:
                raise InputError(f"--{idle[0]} is for a run in an archive. Give --archive too.")
            return None
        declared["algorithm_id"] = model or self.model
        tags = _tags(self.tag or ())
        return Destination(Folder.at(self.archive), self.run, None, declared, tags, self.title)


def _tags(given: Sequence[str]) -> dict[str, Any]:
    """Read NAME=VALUE. What is written as a number is one, but not a commit such as 12345e6."""
    pairs = [one.partition("=") for own in given for one in re.split(r"[ ,]+(?=[\w.-]+=)", own)]
    if twice := repeated(name for name, _, _ in pairs):
        raise InputError(f"--tag has {some(twice)} twice. Give each tag one value.")
    tags: dict[str, Any] = {}
    for name, _, value in pairs:
        number = re.fullmatch(
            r"(?!\d{4,}e\d)[-+]?(?:(\d+)|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)", value
        )
        tags[name] = value if not number else int(value) if number[1] else float(value)
    return tags


@Parameter(name="*", group="Cluster")
@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Threads by default. Take it as ``cluster: Cluster = Cluster()``."""

    scheduler: str | None = None
    """The address of a dask scheduler to compute on."""
    workers: int | None = None
    """Start this many worker processes on this machine, and compute on them."""

    @contextmanager
    def running(self, doing: str = "Scoring") -> Iterator[Callable[[str], None]]:
        """Compute on this cluster, with a progress bar if standard error is a terminal.

        Yields what names the next stage of the work on that bar.
        """
        with ExitStack() as stack:
            if self.scheduler is not None or self.workers is not None:
                self._connect(stack)
            else:  # or dask would import distributed, to look for a client
                import dask.threaded

                chosen = dask.config.get("scheduler", None) or dask.threaded.get
                stack.enter_context(dask.config.set(scheduler=chosen))
            yield stack.enter_context(_progress_bar(doing)) if sys.stderr.isatty() else _unseen

    def _connect(self, stack: ExitStack) -> None:
        if self.scheduler is not None and self.workers is not None:
            raise InputError("--scheduler and --workers each choose a cluster. Give one of them.")
        distributed = import_extra("distributed", extra="cluster", purpose="A cluster")
        # It would log a traceback for each wait that Ctrl-C ends.
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
        address = self.scheduler
        if address is None:
            with _ignoring_interrupts():
                cluster = distributed.LocalCluster(
                    n_workers=integer("--workers", self.workers, 1),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # Without a dashboard it still serves HTTP, by default on every interface.
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    silence_logs=logging.CRITICAL,  # the command reports a task's error, once
                )
            address = stack.enter_context(cluster)
        try:
            stack.enter_context(distributed.Client(address))
        except (OSError, ValueError) as error:
            raise InputError(
                f"The scheduler {display_path(str(self.scheduler))} cannot be reached: "
                f"{describe_error(error)}. Give the address that `dask scheduler` printed."
            ) from error


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Start processes that ignore Ctrl-C. It reaches them all, and this one then closes them."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _unseen(stage: str) -> None:
    """Name no stage, since nobody watches."""


@contextmanager
def _progress_bar(doing: str) -> Iterator[Callable[[str], None]]:
    from dask.callbacks import Callback
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    console = Console(stderr=True)
    with progress.Progress(
        "{task.description}", *columns, console=console, transient=True, redirect_stdout=False
    ) as bar:
        # A cluster calls no callbacks, so there the bar only pulses.
        line = bar.add_task(doing, total=None)

        def advance(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
            bar.update(line, completed=done, total=done + left)

        def pulse(*_: Any) -> None:
            """Go on between two graphs, where a full bar and a stopped clock would look hung."""
            bar.refresh()
            bar.tasks[line].total = bar.tasks[line].finished_time = None

        with Callback(posttask=advance, finish=pulse):
            yield lambda stage: bar.update(line, description=stage, refresh=True)
