"""A later release adds an option or a reading flag, and what users stored goes on working."""

import dataclasses

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.registry import KNOWN
from panorai_scroliq.runs.compare.groups import group_runs
from panorai_scroliq.runs.stacks import named_runs
from panorai_scroliq.sphere.panoramas.files.reading import PanoramaReading
from panorai_scroliq.sphere.ranges import declaration, evaluate

from ..scenes import frozen, range_run


def grown(declared):
    field = ("later", bool, dataclasses.field(default=False))
    return dataclasses.make_dataclass(
        "Grown", [field], bases=(declared,), frozen=True, kw_only=True
    )


@pytest.fixture
def upgrade(monkeypatch):
    def add_fields():
        options = grown(declaration.RangeOptions)
        monkeypatch.setitem(vars(declaration.EVALUATOR), "options", options)
        monkeypatch.setitem(vars(declaration.EVALUATOR.inputs), "reading", grown(PanoramaReading))
        monkeypatch.setattr(evaluate, "RangeOptions", options)

    return add_fields


def test_old_protocols_and_runs_serve_after_fields_are_added(tmp_path, upgrade):
    np.save(tmp_path / "a.npy", np.ones((2, 4)))
    archive = ps.Archive(tmp_path / "runs.zarr")

    def freeze_and_score(name, scale):
        reference, prediction = (ps.read_panoramas(tmp_path / "a.npy", scale=s) for s in (1, scale))
        protocol = frozen("range", reference=reference, max_range=10)
        archive.add(ps.evaluate(protocol, prediction, reference), name=name)
        return protocol

    old = freeze_and_score("old", 2)
    upgrade()
    assert freeze_and_score("new", 3).fingerprint == old.fingerprint
    assert archive.stack().mae.values.ravel() == pytest.approx([1, 2])
    assert ps.compare(archive.stack()).difference.sel(run="new", metric="mae") == pytest.approx(1)
    runs = {"off": range_run([1]), "on": range_run([1], frozen("range", later=True))}
    with pytest.raises(ps.InputError, match="later is False against True"):
        ps.compare(runs)


@pytest.mark.parametrize(
    ("other", "comparable"),
    [
        (lambda: range_run([3, 4]), True),
        (lambda: range_run([3, 4]).isel(sample=[1, 0]), True),
        (lambda: range_run([3, np.nan]), True),
        (lambda: range_run([3, 4], truth=2), False),
        (lambda: range_run([3, 4, 5]), False),
        (lambda: range_run([3, 4]).drop_vars("scored_as").assign_attrs(units="mm"), False),
        (lambda: range_run([3, 4], frozen("range", how="pooled")), False),
    ],
)
def test_comparing_stacking_and_grouping_give_one_answer(tmp_path, other, comparable):
    archive, runs = ps.Archive(tmp_path), {"a": range_run([1, 2]), "b": other()}
    for name, run in runs.items():
        archive.add(run, name=name)
    assert (len(group_runs(named_runs(runs, KNOWN))) == 1) == comparable
    for use in (archive.stack, lambda: ps.compare(runs)):
        if comparable:
            assert use().sizes["run"] == 2
        else:
            with pytest.raises(ps.InputError, match="have different"):
                use()


def test_a_protocol_holds_its_averaging(tmp_path, command):
    archive, pooled = ps.Archive(tmp_path), frozen("range", how="pooled")
    run = archive.open(archive.add(range_run([1, 7], pooled), name="a"))
    assert ps.summarize(run).rmse == pytest.approx(5)
    assert ps.summarize(run, "mean").rmse == pytest.approx(4)
    assert ps.compare({"a": run, "b": run}).value.sel(metric="rmse").values == pytest.approx([5, 5])
    assert "5.0000" in command("runs", tmp_path).out
    with pytest.raises(ps.InputError, match="how does not apply"):
        frozen("points", how="pooled")
