"""What an archive survives: kills, outages, full disks and other writers."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.io.paths.listing import File
from panorai_scroliq.runs import results

from .scenes import assert_same_run, files_of, points, scored

pytestmark = pytest.mark.thorough


def interfering(result, action):
    """Call ``action(first mae of the batch)`` whenever a batch has been scored."""

    def passed_on(block):
        action(block[0])
        return block

    mae = result.mae.data.map_blocks(passed_on, meta=result.mae.data._meta)
    return result.assign(mae=result.mae.copy(data=mae))


def stopped(archive, result, **options):
    batches = iter(range(1))

    def stop_in_the_second_batch(_):
        if next(batches, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), dask.config.set(scheduler="synchronous"):
        archive.add(interfering(result, stop_in_the_second_batch), **options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_killed_at_random_moments_then_resumed_equals_uninterrupted(rooms, place):
    program = [sys.executable, "-m", "tests.runs.archive.killed_writer", rooms, place]
    done = subprocess.run(
        program, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, check=True
    )
    assert any(json.loads(done.stdout)), "no kill came after the first chunk"
    archive = ps.Archive(place)
    assert len(archive.verify()) == 4
    for name in archive.runs().index:
        assert_same_run(archive.open(name), archive.open("earlier").assign_attrs(run=name))
        assert archive.record(name) == archive.record("earlier")


def test_a_resume_scores_only_what_is_lacking(rooms, place, monkeypatch):
    archive, tabulate, batches = ps.Archive(place), results.ResultSchema.tabulate, []
    monkeypatch.setattr(
        results.ResultSchema, "tabulate", lambda *given: batches.append(1) or tabulate(*given)
    )
    stopped(archive, scored(rooms))
    assert archive.runs().empty
    (name,) = archive.unfinished()
    with pytest.raises(ps.StoreError, match="unfinished"):
        archive.open(name)
    batches.clear()
    name = archive.add(scored(rooms))
    assert len(batches) == 2
    assert {path.name for path in place.iterdir()} == {"zarr.json", name}
    assert_same_run(archive.open(name), scored(rooms))


@pytest.mark.parametrize("chunks", [{}, {"sample": 5}], ids=str)
def test_a_resume_mends_a_torn_batch_and_may_be_chunked_otherwise(rooms, place, chunks):
    archive = ps.Archive(place)
    stopped(archive, scored(rooms), name="a")
    (torn,) = place.glob(".a.*.batch")
    torn.write_bytes(torn.read_bytes()[:100])
    archive.add(scored(rooms).chunk(chunks) if chunks else scored(rooms), name="a")
    assert_same_run(archive.open("a"), scored(rooms))
    assert not list(place.glob(".*"))


@pytest.mark.parametrize("changed", ["reference", "prediction", "protocol"])
def test_a_resume_keeps_no_figure_of_what_has_changed(rooms, place, changed):
    archive, options = ps.Archive(place), {"max_range": 5} if changed == "protocol" else {}
    stopped(archive, scored(rooms), name="a")
    for file in (rooms / changed).glob("*.npy"):
        np.save(file, np.load(file) + 1)
    archive.add(scored(rooms, **options), name="a")
    assert_same_run(archive.open("a"), scored(rooms, **options))


def test_a_resume_on_changed_inputs_leaves_nothing_unfinished(rooms, place):
    stopped(archive := ps.Archive(place), scored(rooms))
    assert archive.unfinished()
    for file in (rooms / "prediction").glob("*.npy"):
        np.save(file, np.load(file) + 1)
    archive.add(scored(rooms))
    assert archive.unfinished() == []


def test_a_figure_and_its_digest_are_of_the_same_bytes(rooms, place, monkeypatch):
    """A training job rewrites each prediction as soon as it has been read."""
    before, read, reads = scored(rooms).compute(), File.read, Counter()

    def read_and_rewrite(file, *arguments):
        content = read(file, *arguments)
        reads[file.location] += 1
        if "prediction" in Path(file.location).parts:
            np.save(file.location, np.load(file.location) + 10)
        return content

    result, archive = scored(rooms), ps.Archive(place)
    monkeypatch.setattr(File, "read", read_and_rewrite)
    assert_same_run(archive.open(archive.add(result)), before)
    assert list(reads.values()) == [1] * 24


def test_a_split_panorama_that_changes_between_two_passes_is_refused():
    calls = count(1)
    drifting = da.ones((4, 8), chunks=2).map_blocks(
        lambda b: b * next(calls), meta=np.empty((0, 0))
    )
    result = ps.range_metrics(ps.erp(drifting), ps.erp(np.ones((4, 8))), align="scale")
    with pytest.raises(ps.InputError, match="changed between two passes"):
        result.compute()


def test_cleaning_removes_unfinished_runs_and_nothing_else(rooms, place):
    archive = ps.Archive(place)
    archive.add(scored(rooms), name="a")
    (place / "notes").mkdir()
    (place / "notes" / "mine.txt").write_text("mine")
    before = files_of(place)
    stopped(archive, scored(rooms), name="b")
    assert archive.clean() == ["b"]
    assert files_of(place) == before
    assert not (place / "b").exists()
    with pytest.raises(ps.StoreError, match="exists and is no run"):
        archive.add(scored(rooms), name="notes")


def test_a_writer_whose_batches_are_cleaned_away_still_finishes(rooms, place):
    archive = ps.Archive(place)
    with dask.config.set(scheduler="synchronous"):
        name = archive.add(interfering(scored(rooms), lambda _: archive.clean()))
    assert_same_run(archive.open(name), scored(rooms))


def test_a_full_disk_at_any_write_leaves_earlier_runs_whole(place, monkeypatch):
    archive, result = ps.Archive(place), ps.point_residuals(*points())
    archive.add(result, name="earlier")
    before, write, room = files_of(place / "earlier"), Path.write_bytes, [0]

    def until_full(path, content):
        room[0] -= 1
        if room[0] < 0:
            write(path, content[:3])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    for writes in reversed(range(len(before) - 1, -1, -3)):
        shutil.rmtree(place / "later", ignore_errors=True)  # so that nothing is resumed
        room[0] = writes
        with pytest.raises(ps.StoreError, match="No space left"):
            archive.add(result, name="later")
        assert list(archive.runs().index) == ["earlier"]
    room[0] = 1000
    assert_same_run(archive.open(archive.add(result, name="later")), result)
    assert files_of(place / "earlier") == before


def add_two(rooms, place, writer):
    archive = ps.Archive(place)
    return [archive.add(scored(rooms), name=name) for name in (None, f"own-{writer}")]


def test_four_writers_at_once_lose_no_run(rooms, place):
    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(add_two, rooms, place, writer) for writer in range(4)]
    names = {name for writer in writers for name in writer.result()}
    archive = ps.Archive(place)
    assert len(names) == 5
    assert set(archive.verify()) == set(archive.runs().index) == names
    np.testing.assert_allclose(archive.stack().mae, np.tile(np.arange(12) / 4, (5, 1)))


def test_a_killed_worker_changes_nothing_and_workers_equal_threads(rooms, place, cluster, tmp_path):
    def die_once(_):
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    archive = ps.Archive(place)
    archive.add(scored(rooms), name="threads")
    with Client(cluster) as client:
        archive.add(interfering(scored(rooms), die_once), name="workers")
        client.wait_for_workers(2)
    assert (tmp_path / "killed").exists()
    assert_same_run(archive.open("workers"), archive.open("threads").assign_attrs(run="workers"))


def test_one_faulty_prediction_fails_its_sample_alone(rooms, place):
    faulty = rooms / "prediction" / "s05.npy"
    faulty.write_bytes(faulty.read_bytes()[:-9])
    (rooms / "prediction" / "s07.npy").unlink()
    archive = ps.Archive(place)
    run = archive.open(archive.add(scored(rooms)))
    assert run.status.values.tolist() == ["ok"] * 5 + ["failed", "ok", "missing"] + ["ok"] * 4
    assert "s05.npy" in run.reason.values[5]
    assert archive.runs().coverage.item() == pytest.approx(10 / 12)


def test_an_outage_stops_the_run_and_it_resumes(rooms, place, s3):
    url, options = f"{s3.url}/predictions", {"storage_options": s3.options}
    ps.write_store(ps.read_panoramas(rooms / "prediction"), url, **options)
    protocol = ps.freeze_protocol("range", protocol_id="rooms", metrics=["mae"])
    reference = ps.read_panoramas(rooms / "reference")
    result = ps.evaluate(protocol, ps.open_store(url, **options), reference, on_error="record")
    archive, outage = ps.Archive(place), []
    try:
        with dask.config.set(scheduler="synchronous"):
            cut_off = interfering(result, lambda _: outage or outage.append(s3.server.stop()))
            with pytest.raises(ps.StoreError, match="could not be read"):
                archive.add(cut_off)
    finally:
        if outage:
            s3.server.start()
    assert archive.runs().empty
    run = archive.open(archive.add(result))
    assert (run.status == "ok").all()
    np.testing.assert_allclose(run.mae, np.arange(12) / 4)


def test_an_archive_on_s3_resumes_lists_verifies_and_cleans(rooms, s3):
    archive = ps.Archive(f"{s3.url}/archive/", storage_options=s3.options)
    result = scored(rooms).isel(sample=slice(8))
    for name in ("a", "a b"):
        stopped(archive, result, name=name)
    archive.add(result, name="a b")
    assert archive.clean() == ["a"]
    assert archive.verify() == list(archive.runs().index) == ["a b"]
    assert_same_run(archive.open("a b"), result)
    assert "testing" not in repr(archive) + archive._repr_html_()
