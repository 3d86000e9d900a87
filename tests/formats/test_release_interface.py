"""A later release may add names, optional keywords, flags and commands, and change none."""

import functools
from importlib.metadata import version

import pytest

from . import interface
from .pinned import pinned

# Their default of `how` may be spelled otherwise. test_release_files.py pins what it does.
AVERAGING = {"ps.summarize", "ps.compare", "ps.sensitivity", "panorai-scroliq compare"}
AVERAGING |= {"ps.plot.overview", "ps.plot.write_report", "ps.plot.error_by_latitude"}
AVERAGING |= {"panorai-scroliq report"}

signatures, flags = functools.cache(interface.signatures), functools.cache(interface.flags)


def among(items, known):
    return [item for item in items if item in known]


@pytest.mark.parametrize("name", pinned("signatures"))
def test_a_signature_still_takes_every_old_call(name):
    old, new = pinned("signatures")[name], signatures()[name]
    for key in old.keys() & {"bases", "fields"}:
        assert among(new[key], old[key]) == old[key]
    if "parameters" not in old:
        return
    were, are = ({first: rest for first, *rest in side["parameters"]} for side in (old, new))
    if name in AVERAGING and are["how"][1:] == ["None"]:
        are["how"][1] = "'mean'"
    if name == "ps.read_points":  # None means 0, unless the file is stamped with another level
        are["level"][1] = are["level"][1].replace("None", "0")
    for key in among(are, were):  # a required argument may have become optional
        are[key] = are[key][: len(were[key])]
    assert [(key, are[key]) for key in among(are, were)] == list(were.items())
    positional = [key for key, (kind, *_) in were.items() if "positional" in kind]
    assert list(are)[: len(positional)] == positional
    required = [key for key, (kind, *default) in are.items() if not (default or "var_" in kind)]
    assert among(required, were) == required


@pytest.mark.skipif(version("cyclopts") < "5", reason="its help does not show a flag's values")
@pytest.mark.parametrize("command", pinned("flags"))
def test_a_command_still_takes_every_old_line(command):
    old, new = pinned("flags")[command], flags(command.split()[0])[command]
    for name, was in old.items():
        now = dict(new[name])
        if "choices" in was:
            now["choices"] = among(was["choices"], now.get("choices", was["choices"]))
        if name == "--how" and command in AVERAGING:
            now.setdefault("default", "mean")
        if "required" in was:
            now["required"] = True  # it may have become optional
        assert now == was, name
    arguments = [name for name in old if name.isupper()]
    assert [name for name in new if name.isupper()][: len(arguments)] == arguments
    assert [name for name in new if name not in old and "required" in new[name]] == []
