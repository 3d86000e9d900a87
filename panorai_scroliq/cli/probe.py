"""``scrollq-geometry-probe``: split candidate meshes into fit and held-out windows by z."""

import argparse
import json
import sys
import traceback
from collections.abc import Sequence

from ..core.errors import ScroliqError
from ..core.table import printable
from ..io.paths.files import read_json, write_new
from ..scroll.splitting.windows import split_windows

PROGRAM = "scrollq-geometry-probe"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Split a scroll's candidate meshes into fit and held-out windows, by z alone.",
        epilog="Exit 0: the split is written. 2: invalid input or an I/O failure. "
        f"Example: {PROGRAM} --pool pool.json --scroll PHerc0800 --out split.json",
    )
    add = parser.add_argument
    add("--pool", required=True, help="a JSON file with the candidates of each scroll")
    add("--scroll", required=True, metavar="NAME", help="a key of the pool's targets")
    add("--bands", type=int, default=3, help="how many windows to hold out, one per band (3)")
    add("--core-depth", type=int, default=256, help="the even depth of a core, in slices (256)")
    add("--out", required=True, metavar="NEW", help="a new file for the split, as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    try:
        given = _parser().parse_args(argv)
        report = split_windows(read_json(given.pool), given.scroll, given.bands, given.core_depth)
        write_new(given.out, f"{json.dumps(report, indent=2)}\n".encode())
        split = report["split"]
        print(
            f"Held out {split['held_out_candidates']} candidates, in the windows "
            f"{split['held_out_windows']}; {split['fit_candidates']} are left to fit."
        )
    except SystemExit as stop:  # argparse has printed the help or the mistake
        return 2 if stop.code else 0
    except (ScroliqError, OSError) as error:
        print(printable(f"{PROGRAM}: {error}"), file=sys.stderr)
        return 2
    except Exception:
        traceback.print_exc()
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
