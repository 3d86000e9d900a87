"""The command ``demo``: a tour of the other commands, on generated data."""

import io
import re
import shlex
import textwrap
from contextlib import redirect_stdout
from itertools import count, pairwise
from pathlib import Path

_WIDTH = 100
_ROOMS = "--reference {0}/rooms/reference.zarr --archive {0}/results.zarr"
_SCAN = "--volume-root demo-scroll.zarr --level 0"
_TOUR = {
    "A model that is sharp at the horizon and poor at the poles": [
        f"score range --prediction {{0}}/rooms/planar.zarr {_ROOMS} --run planar"
    ],
    "Its rival, and which of the two is better": [
        f"score range --prediction {{0}}/rooms/spherical.zarr {_ROOMS} --run spherical",
        "compare {0}/results.zarr --metrics abs_rel rmse delta1",
    ],
    "The furniture as a region, with its boundary": [
        "score region --prediction {0}/furniture/planar.zarr "
        "--reference {0}/furniture/reference.zarr"
    ],
    "A scroll fit that slips by a winding: most residuals are small, and sheet pairs show it": [
        f"scroll targets --inputs {{0}}/scroll/annotations.json {_SCAN} --tolerance 2 "
        "--share 0.3 --out {0}/scroll/split",
        f"scroll score --spec {{0}}/scroll/split/spec.json --surface {{0}}/scroll/fit {_SCAN} "
        "--inputs {0}/scroll/split/fit_inputs --inputs-level 0 "
        "--archive {0}/scroll/results.zarr --run slipped",
    ],
    "A page to open in a browser, with the worst rooms and the scroll's surface": [
        "report {0}/results.zarr {0}/scroll/results.zarr --out {0}/report.html "
        "--prediction {0}/rooms/planar.zarr {0}/rooms/spherical.zarr {0}/scroll/fit "
        "--reference {0}/rooms/reference.zarr"
    ],
}


_NEXT = (
    "table {0}/results.zarr --metrics abs_rel delta1 --format latex",
    "scroll check --surface {0}/scroll/fit --level 0 --review {0}/review",
    "datasets",
)


def demo(*, out: Path = Path()) -> int:
    """Generate rooms and a scroll with imperfect predictions, score them, and write a report.

    Each command is shown as it runs. Nothing is downloaded or overwritten.

    Example: `panorai-scroliq demo --out /tmp`

    Parameters
    ----------
    out
        Where to make the folder panorai-demo. If that name is taken, it gets a number.
    """
    from ..demo.files import write_inputs, write_picture
    from .main import main

    folder = _new_folder(out.expanduser())
    print(f"Generating rooms and a scroll in {folder}.\nA first run also compiles the kernels.")
    write_inputs(folder)
    for heading, commands in _TOUR.items():
        print(f"\n\n# {heading}")
        for command in commands:
            arguments = [word.format(folder) for word in command.split()]
            print(f"\n{_typed(arguments)}\n", flush=True)
            with redirect_stdout(io.StringIO()) as printed:
                code = main(arguments)
            print(*map(_fitted, printed.getvalue().splitlines()), sep="\n", flush=True)
            if code == 2:  # 1 is a finding, and the scroll is meant to give one
                return 2
    print(f"Wrote {write_picture(folder)}.\n\n\n# To try next\n")
    for command in _NEXT:
        print(_typed([word.format(folder) for word in command.split()]))
    return 0


def _typed(arguments: list[str]) -> str:
    """Write a command for a shell, in lines that fit, and with each flag beside its value."""
    pieces: list[str] = []
    lines = ["$ panorai-scroliq"]
    for before, word in pairwise(["", *map(shlex.quote, arguments)]):
        pieces.append(f"{pieces.pop()} {word}" if before.startswith("--") else word)
    for piece in pieces:
        if len(f"{lines[-1]} {piece} \\") > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}"
    return " \\\n".join(lines)


def _fitted(line: str) -> str:
    """Shorten a table's rule, close the gap before a digest, and wrap a sentence."""
    if len(line) <= _WIDTH or not line.strip("─"):
        return line[:_WIDTH]
    line = re.sub(r"(?<=\S) {3,}", "  ", line)
    return textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _new_folder(parent: Path) -> Path:
    names = (f"panorai-demo-{number}".removesuffix("-1") for number in count(1))
    folder = next(parent / name for name in names if not (parent / name).exists())
    folder.mkdir(parents=True)
    return folder
