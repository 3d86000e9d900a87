"""Tags, titles, and runs that are renamed or withdrawn."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.registry import KNOWN
from panorai_scroliq.runs.archive import amendments, writing
from panorai_scroliq.runs.stacks import named_runs

from .scenes import files_of, write_folders


def result(error):
    truth = ps.erp(np.ones((2, 2, 4)), samples=["a", "b"], units="m")
    return ps.range_metrics(truth.assign(value=truth.value + error), truth, metrics=["mae"])


def errors(archive):
    return archive.runs().set_index("algorithm_id", append=True).mae.round(9).to_dict()


def test_runs_that_differ_in_tags_alone_are_two(place):
    archive, same = ps.Archive(place), result(1)
    plain = archive.add(same)
    first = archive.add(same, tags={"seed": np.int64(1), "lr": 0.1})
    second = archive.add(same.assign_attrs(tags={"seed": 1, "loss": "l1"}), tags={"seed": 2})
    assert (archive.add(same, tags={}), archive.add(archive.open(first))) == (plain, first)
    assert archive.runs().tag_seed.dropna().to_dict() == {first: 1, second: 2}
    tags = [run.tags for run in named_runs(archive.stack(), KNOWN).values()]
    assert tags == [{}, {"lr": 0.1, "seed": 1}, {"loss": "l1", "seed": 2}]
    for wrong in ["seed=1", {"seed": None}, {"seed": np.nan}, {1: 1}, {"a b": 1}, {"s": [1]}]:
        with pytest.raises(ps.InputError, match="tag"):
            archive.add(same, tags=wrong)


def test_the_commands_tag_title_rename_withdraw_and_restore(command, place, tmp_path):
    write_folders(tmp_path, 2)
    score = ["score", "range", "--prediction", tmp_path / "prediction", "--metrics", "mae"]
    score += ["--reference", tmp_path / "reference", "--archive", place]
    assert command(*score, "--tag", "seed=1", "lr=1e-4,loss=l1", "git=12345e6").code == 0
    assert "twice" in command(*score, "--tag", "seed=1", "seed=2").err
    assert "Give --archive" in command(*score[:-2], "--title", "Ours").err
    assert command(*score, "--model", "other", "--title", "Our rooms").code == 0
    renamed = command("runs", place, "--rename", "prediction", "A").out
    assert "git=12345e6 loss=l1 lr=0.0001 seed=1" in renamed
    shown = command("table", place, "--format", "markdown").out
    assert ("Our rooms" in shown, "| A " in shown, "prediction" in shown) == (True, True, False)

    assert "Withdrawn: 'other-" in command("runs", place, "--withdraw", "other").err
    assert "other" not in command("table", place).out
    assert "the withdrawn 'other-" in command("table", place, "other").err
    assert "is withdrawn" in command(*score, "--model", "other").err
    assert len(command("runs", place, "--restore", "other", "--json").json["runs"]) == 2
    assert command("runs", place, "--withdraw", "nobody").code == 2


def test_no_amendment_touches_a_run(place):
    archive = ps.Archive(place)
    one, two = (archive.add(result(n), label="omni", tags={"seed": n}) for n in (1, 2))
    archive.add(result(3), name="mine", algorithm_id="own")
    before = files_of(place)

    a, b = archive.rename("omni", "A net")
    assert (a, b) == (one.replace("omni", "A-net"), two.replace("omni", "A-net"))
    assert archive.rename(b, "B") + archive.rename("mine", "ours") == ["B", "ours"]
    assert errors(archive) == {(a, "A net"): 1, ("B", "B"): 2, ("ours", "own"): 3}
    assert (archive.open(two).run, archive.record("B").algorithm_id) == ("B", "omni")
    for taken in "B", two, "mine":
        with pytest.raises(ps.StoreError, match="has or had"):
            archive.rename(a, taken)
        with pytest.raises(ps.StoreError, match="Choose another name"):
            archive.add(result(4), name=taken)
    for label in "omni", "A net":
        assert archive.add(result(1), label=label, tags={"seed": 1}, title=label) == a
        assert archive.open(a).title == label
    archive.add(result(3), name="ours", title="Roms")
    assert (archive.rename("Roms", "Rooms"), archive.open("ours").title) == (["ours"], "Rooms")

    assert archive.withdraw("A net", "B") == archive.withdrawn() == [a, "B"]
    assert archive.stack().run.values.tolist() == ["ours"]
    assert (sorted(archive.verify()), archive.clean()) == ([a, "B", "ours"], [])
    archive.restore("B")
    archive.rename("B", two)
    assert errors(archive) == {(two, "omni"): 2, ("ours", "own"): 3}
    assert files_of(place).items() > before.items()

    (place / "_amendments/2/zarr.json").unlink()
    with pytest.raises(ps.StoreError, match="_amendments/2 is missing"):
        archive.verify()


@pytest.mark.parametrize("where", ["disk", pytest.param("s3", marks=pytest.mark.thorough)])
def test_of_two_that_want_one_name_one_gets_it(where, place, request, monkeypatch):
    s3 = request.getfixturevalue("s3") if where == "s3" else None
    archive = ps.Archive(f"{s3.url}/a", storage_options=s3.options) if s3 else ps.Archive(place)
    for number, name in enumerate("abc"):
        archive.add(result(number), name=name, algorithm_id="net")

    def before_writing(module, name, rival):
        def write(*arguments):
            monkeypatch.setattr(module, name, function)
            rival()
            return function(*arguments)

        function = getattr(module, name)
        monkeypatch.setattr(module, name, write)

    before_writing(amendments, "create_group", lambda: archive.rename("a", "best"))
    with pytest.raises(ps.StoreError, match="has or had"):
        archive.rename("b", "best")
    before_writing(writing, "create_archive", lambda: archive.rename("c", "new"))
    archive.add(result(3), name="new", algorithm_id="net")
    assert archive.runs().mae.round(9).to_dict() == {"best": 0, "b": 1, "c": 2, "new": 3}
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(archive.withdraw, ["best", "b", "c"]))
    assert (list(archive.runs().index), len(archive.verify())) == (["new"], 4)
