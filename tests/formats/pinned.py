"""Reading what the releases gave, and holding today's values against it."""

import functools
import json
import re
import shutil

import pytest

import panorai_scroliq as ps

from .release import PINNED, plain

_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?)")


@functools.cache
def pinned(topic):
    return json.loads((PINNED / f"{topic}.json").read_bytes())


def assert_holds(new, old, rel=1e-12, where=""):
    """Require all of `old` in `new`, whose mappings may have gained keys.

    Floats, also inside text, may differ by `rel`, or by the rounding that is left of a zero.
    """
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{where}/{key} is gone"
            assert_holds(new[key], old[key], rel, f"{where}/{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), f"{where} is {new}, and was {old}"
        for position, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, rel, f"{where}/{position}")
    elif isinstance(old, str) and isinstance(new, str):
        ours, theirs = (_DECIMAL.split(text.rstrip()) for text in (new, old))
        assert ours[::2] == theirs[::2], f"{where} is {new!r}, and was {old!r}"
        assert_holds([*map(float, ours[1::2])], [*map(float, theirs[1::2])], rel, where)
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=rel, abs=1e-15), f"{where} is {new}, and was {old}"
    else:
        assert new == old, f"{where} is {new}, and was {old}"


def archive_of(folder, *names):
    """Copy some of the old runs into an archive that a test may change."""
    shutil.copy("runs.zarr/zarr.json", folder)
    for name in names:
        shutil.copytree(f"runs.zarr/{name}", folder / name)
    return ps.Archive(folder)


def assert_equal_runs(archive, old, new):
    compared = ps.compare(archive.stack([old, new]), resamples=100)
    assert compared.sizes["run"] == 2
    assert_holds(*plain(compared.value.transpose("run", ...).values))
