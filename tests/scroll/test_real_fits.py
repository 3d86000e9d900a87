"""The manual's figures of two real fits, and what a table makes of them."""

import re
from pathlib import Path

import pytest

import panorai_scroliq as ps

MANUAL = (Path(__file__).parents[2] / "docs/scroll-fits.md").read_text("utf-8")
ROOT = "20250521120456-8.640um-1.2m-116keV-masked.zarr"


@pytest.mark.thorough
def test_the_manual_has_their_figures_and_the_tangle_leads_nowhere(command, real_data, tmp_path):
    folder, runs = real_data / "scroll/pherc1218-fits", tmp_path / "runs"
    flags = ["--spec", folder / "spec.json", "--volume-root", ROOT, "--level", 0, "--archive", runs]
    for fit in "AB":
        ran = command("scroll", "score", *flags, "--surface", folder / f"fit{fit}", "--fitter", fit)
        assert ran.code == 1
    cells = {(c["metric"], c["model"]): c for c in command("table", runs, "--json").json["cells"]}
    section = MANUAL.partition("### Two real fits")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (.+) \| (.+) \|$", section, re.M)
    assert len(rows) >= 10
    for name, *printed in rows:
        for fit, text in zip("AB", printed, strict=True):
            value, _, half_width = text.partition(" ± ")
            digit = 10.0 ** -len(value.partition(".")[2])
            assert cells[name, fit]["value"] == pytest.approx(float(value), abs=0.6 * digit), name
            if half_width:
                assert cells[name, fit]["half_width"] == pytest.approx(float(half_width), abs=digit)

    ranks = {key: cell["rank"] for key, cell in cells.items() if cell["rank"]}
    judged = ("winding_agreement", "sound_area_share")
    assert ranks == {(name, fit): rank for name in judged for rank, fit in enumerate("BA", 1)}
    assert max(map(len, command("table", runs).out.splitlines())) <= 100
    archive = ps.Archive(runs)
    assert [len(archive.open(name).target) for name in archive.runs().index] == [342, 342]
