"""The manual says what the package does. Its Python examples run as doctests."""

import operator
import re
import shlex
import shutil
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.cli import validate
from panorai_scroliq.cli.main import COMMANDS, build_app, main

from . import reference_pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

app = build_app(*COMMANDS)


def commands(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    prompt = "$ " if language == "console" else "panorai-scroliq "
    return [shlex.split(line.removeprefix("$ "), True) for line in lines if line.startswith(prompt)]


def pages_with(language):
    found = [page for page in PAGES[1:] if commands(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def run_console_examples(page, capsys):
    """Each command must exit 0 or as its comment says, and print the lines that stand below it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    programs = {"panorai-scroliq": main, "scroliq-geometry-validate": validate.main}
    for line, shown in re.findall(
        r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks).replace(" \\\n    ", " "), re.M
    ):
        program, *arguments = shlex.split(line, True)
        code, (out, err) = programs[program](arguments), capsys.readouterr()
        assert code == line.endswith("# exits 1"), (line, err)
        printed = [row.split() for row in out.splitlines()]
        assert [row for row in shown.splitlines() if row.split() not in [*printed, ["..."]]] == []


@pages_with("console")
@pytest.mark.thorough
def test_console_examples_run(page, demo_run, tmp_path, monkeypatch, capsys):
    shutil.copytree(demo_run[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run_console_examples(page, capsys)
    if page.name.startswith("tutorial"):  # whose script says in a comment what it prints
        (script,) = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        exec(script, {})
        assert capsys.readouterr().out == re.search(r"  # (.*\n)", script)[1]
    if page.name == "recipes.md":
        assert_two_datasets_are_right(Path("panorai-demo/datasets"))


def assert_two_datasets_are_right(folder):
    table = ps.table("paper.zarr").to_dataframe()
    for name, scale, hole in ("Matterport3D", 4000, 0), ("Stanford2D3D", 512, 65535):
        stored = np.stack([Image.open(file) for file in sorted(folder.glob(f"{name}/**/*.png"))])
        height, truth = stored.shape[1], np.maximum(stored, 1) / scale
        weights = np.sin(np.pi * (np.arange(height) + 0.5) / height)[:, None] * (stored != hole)
        for model in table.index:
            files = sorted(folder.glob(f"{model}/{name.lower()}/*"))
            errors = abs(np.stack([np.load(file) for file in files]) / truth - 1)
            expected = np.average(errors, (1, 2), weights).mean()
            assert table.loc[model, (name.lower(), "abs_rel")] == pytest.approx(expected)
    assert [main([name, "paper.zarr"]) for name in ("compare", "report")] == [0, 0]


@pages_with("sh")
def test_other_examples_use_flags_that_exist(page):
    for _, *arguments in commands(page, "sh"):
        own = arguments[: arguments.index(">")] if ">" in arguments else arguments
        function, _, _ = app.parse_args(own, exit_on_error=False, print_error=False)
        assert function.__module__.startswith("panorai_scroliq.cli")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [t for t in targets if "://" not in t and not (page.parent / t).exists()] == []


@pytest.mark.parametrize("name", reference_pages.PAGES)
def test_reference_pages_follow_the_declarations(name):
    written = (ROOT / "docs" / name).read_text("utf-8")
    assert written == reference_pages.updated(name), "run: python -m tests.reference_pages"


def test_every_public_function_has_an_example():
    public = [getattr(module, name) for module in (ps, ps.plot) for name in module.__all__]
    functions = [item for item in public if callable(item) and not isinstance(item, type)]
    assert [function.__name__ for function in functions if ">>>" not in function.__doc__] == []


def test_every_command_has_a_line_and_its_own_help(command):
    listed = re.findall(r"^│ (\w+) +(.*?) *│$", command("--help").out, re.M)
    assert len(listed) == 12
    assert all(line for _, line in listed)
    assert "Exits 1" in command("compare", "--help").out
    assert "ws_ssim" in command("score", "image", "--help").out


def leaves(group, words=()):
    for name in group:
        if not name.startswith("-"):
            yield (*words, name)
            yield from leaves(group[name], (*words, name))


def test_every_command_has_an_example_that_parses():
    for words in leaves(app):
        own = reduce(operator.getitem, words, app)
        text = own.default_command.__doc__ if own.default_command else own.help
        (example,) = re.findall(r"Example: `panorai-scroliq (.*?)`", text, re.S)
        assert tuple(example.split()[: len(words)]) == words
        app.parse_args(example.split(), exit_on_error=False, print_error=False)
