"""The table of a paper: its ranks, marks and formats."""

import csv
import io
import shutil
import subprocess

import numpy as np
import pytest

import panorai_scroliq as ps

STEPS = np.arange(12)


def scored(errors, truth=2.0):
    errors = np.reshape(errors, (-1, 1, 1))
    guess = ps.erp(truth + errors + np.zeros((2, 4)), samples=STEPS[: len(errors)])
    return ps.range_metrics(guess, ps.erp(np.full((12, 2, 4), truth), samples=STEPS, units="m"))


@pytest.fixture(scope="module")
def groups():
    rooms = {"far": 3 + STEPS / 11, "close_&": 0.6 + STEPS[::-1] / 11, "best": 0.5 + STEPS / 11}
    rooms = {name: scored(errors) for name, errors in (rooms | {"partial": [0] * 5}).items()}
    return {"rooms": rooms, "yards": {name: scored([1] * 12, 5.0) for name in ("far", "best")}}


@pytest.fixture
def table(groups, tmp_path):
    text = "\ufeffFrom the papers\r\nModel;Dataset;MAE;rmse\r\nOld [3];Rooms;0,25;1\r\n"
    text += "Old [3];yards;-;2\r\n"
    (tmp_path / "quoted.csv").write_bytes(text.encode())
    return ps.table(groups, metrics=["mae"], decimals=2, quoted=tmp_path / "quoted.csv")


def test_ranks_and_marks(table):
    assert table.to_latex().splitlines()[5:-3] == [
        r" & \multicolumn{2}{c}{rooms} & \multicolumn{1}{c}{yards} \\",
        r"\cmidrule(lr){2-3} \cmidrule(lr){4-4}",
        r"Model & MAE (m) $\downarrow$, of the evaluated & Coverage $\uparrow$ & "
        r"MAE (m) $\downarrow$ \\",
        r"\midrule",
        r"Old {[}3{]} (quoted) & 0.25 & - & - \\",
        r"\midrule",
        r"far & 3.50 & \textbf{1.00} & \textbf{1.00} \\",
        r"close\_\& & \underline{1.10}$^\dagger$ & \textbf{1.00} & - \\",
        r"best & \textbf{1.00} & \textbf{1.00} & \textbf{1.00} \\",
        r"partial & 0.00$^\ddagger$ & 0.42$^\ddagger$ & - \\",
        r"\bottomrule",
    ]
    assert "not ranked: partial on rooms, 5 of 12" in table.to_latex()
    assert r"| close\_\& | <u>1.10</u>† | **1.00** | - |" in table.to_markdown()
    assert "close_&amp;" in table._repr_html_()


def test_every_digit_for_programs(table):
    assert table.to_dataframe().loc["close_&", ("rooms", "mae")] == pytest.approx(1.1)
    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(table.to_csv()))}
    assert (rows["partial"]["incomplete"], rows["partial"]["yards: mae"]) == ("rooms", "")
    assert float(rows["far"]["rooms: mae"]) == pytest.approx(3.5)


def test_metrics_keep_their_order_and_direction(groups):
    found = ps.table(groups, metrics=["rmse", "delta3"])
    assert found.to_dataframe()["rooms"].columns.tolist() == ["rmse", "delta3", "coverage"]
    ranks = {c["metric"]: c["rank"] for c in found.to_dict()["cells"][:2]}
    assert ranks == {"delta3": 2, "rmse": 3}
    with pytest.raises(ps.InputError, match="No run has the metric 'miou'"):
        ps.table(groups, metrics=["miou"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model,mae\na,1", "does not name one group"),
        ("model,dataset,mea\na,rooms,1", "no metric"),
        ("model,dataset,mae\na,rooms,low", "not a finite number"),
        ("model,dataset,mae\na,rooms,1\na,rooms,2", "twice"),
    ],
)
def test_quoted_figures_are_never_misplaced(groups, tmp_path, text, cause):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(ps.InputError, match=cause):
        ps.table(groups, metrics=["mae"], quoted=tmp_path / "q.csv")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_it_compiles(table, tmp_path):
    top = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(top + table.to_latex() + r"\end{document}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, input=b"")
    assert (tmp_path / "t.pdf").stat().st_size > 1000


def test_classes_are_pooled_as_score_shows_them(rng):
    sides = [ps.erp(x, samples=STEPS) for x in rng.integers(0, 3, (2, 12, 2, 4))]
    result = ps.class_metrics(*sides, classes=3).assign_coords(area=("sample", STEPS // 2))
    found = ps.table({"a": result, "b": result}, metrics=["miou"], group="house,area")
    assert found.to_dataframe().iloc[0, 0] == ps.summarize(result, "pooled").miou
