import pytest
import s3fs
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.io.paths import files
from panorai_scroliq.io.paths.files import filesystem
from panorai_scroliq.io.store.arrays import StoredArray
from panorai_scroliq.io.store.folder import is_store

from ...io.store.test_stores import assorted
from .scenes import add_models


def test_a_store_on_s3_is_as_strict_as_a_local_one(s3):
    url, options = f"{s3.url}/a [1].zarr", {"storage_options": s3.options}
    assert not is_store(url, **options)
    ps.write_store(assorted().chunk(), url, **options)
    xr.testing.assert_identical(ps.open_store(url, **options).compute(), assorted())
    xr.testing.assert_equal(xr.open_zarr(url, consolidated=False, **options).compute(), assorted())
    with pytest.raises(ps.StoreError, match="exists"):
        ps.write_store(assorted(), url, **options)
    s3fs.S3FileSystem(**s3.options).rm_file(f"{url}/xyz/c/0/0")
    with pytest.raises(ps.StoreError, match=r"xyz/c/0/0 of s3://.* is missing"):
        ps.open_store(url, **options).compute()


def test_a_failed_write_to_s3_removes_its_own_files_alone(s3):
    system = s3fs.S3FileSystem(**s3.options)
    system.pipe_file(f"{s3.url}/a1/theirs", b"kept")
    with pytest.raises(ps.ScroliqError, match="not Unicode"):
        ps.write_store(
            xr.Dataset({"v": 1, "bad": ("x", [None, {}])}),
            f"{s3.url}/a[1]",
            storage_options=s3.options,
        )
    assert [path.partition("/")[2] for path in system.find(s3.url)] == ["a1/theirs"]


def test_a_foreign_store_opens_from_s3(s3):
    dataset = xr.Dataset({"v": ("x", [0.0, 1.0])})
    dataset.to_zarr(f"{s3.url}/f", zarr_format=2, storage_options=s3.options)
    xr.testing.assert_identical(ps.open_store(f"{s3.url}/f", storage_options=s3.options), dataset)


def test_an_absent_bucket_is_our_error(s3):
    with pytest.raises(ps.StoreError, match="could not be written"):
        ps.write_store(assorted(), f"{s3.url}-absent/a", storage_options=s3.options)


def test_the_commands_reach_s3_through_the_environment(s3, command, monkeypatch, tmp_path):
    s3.set_environment(monkeypatch, tmp_path)
    ps.write_store(xr.Dataset({"v": ("x", [1, 2])}), tmp_path / "a")
    assert command("convert", tmp_path / "a", f"{s3.url}/a").code == 0
    assert command("verify", f"{s3.url}/a").code == 0
    assert ps.open_store(f"{s3.url}/a", storage_options=s3.options).v.values.tolist() == [1, 2]


def test_the_table_of_two_runs_takes_few_requests(s3, command, monkeypatch, place):
    add_models(place, 2)
    url = s3.upload(place)
    s3.set_environment(monkeypatch, place)
    s3.server.requests.clear()
    ran = command("table", url)
    assert (ran.code, ran.out) == (0, command("table", place).out)
    assert 0 < len(s3.server.requests) <= 60


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("mae/zarr.json", lambda old: old.replace(b"lower", b"upper"), "array of .* was edited"),
        ("mae/zarr.json", None, "The array 'mae' of .* is missing"),
        ("mae/c/0", lambda old: b"", "mae/c/0 of .* is damaged"),
        ("supported_count/c/0", None, "supported_count/c/0 of .* is missing"),
        ("_manifest/zarr.json", None, "has no _manifest"),
    ],
)
def test_a_table_notices_damage_on_s3(s3, place, key, change, message):
    (name,) = add_models(place, 1)
    if change:
        (place / name / key).write_bytes(change((place / name / key).read_bytes()))
    else:
        (place / name / key).unlink()
    with pytest.raises(ps.StoreError, match=message):
        ps.table(ps.Archive(s3.upload(place), storage_options=s3.options))


def test_metadata_in_other_bytes_than_ours_is_read(s3, tmp_path, monkeypatch):
    ours = StoredArray.metadata
    with monkeypatch.context() as patch:
        patch.setattr(StoredArray, "metadata", lambda array: ours(array) + b"\n")
        ps.write_store(xr.Dataset({"v": 1}), tmp_path / "a")
    assert ps.open_store(s3.upload(tmp_path / "a"), storage_options=s3.options).v == 1


def test_a_request_that_is_repeated_after_its_answer_was_lost_is_no_rival(s3, monkeypatch):
    url, options = f"{s3.url}/a.zarr", {"storage_options": s3.options}
    system, _ = filesystem(url, s3.options)
    put, repeated = system.pipe_file, []

    def put_twice(path, *arguments, **keywords):
        put(path, *arguments, **keywords)
        repeated.append(path)
        put(path, *arguments, **keywords)

    monkeypatch.setattr(files, "filesystem", lambda *given: (system, filesystem(*given)[1]))
    monkeypatch.setattr(system, "pipe_file", put_twice)
    ps.write_store(xr.Dataset({"v": 1}), url, **options)
    assert ps.open_store(url, **options).v == 1
    assert "_manifest" in repeated[0]
    with pytest.raises(ps.StoreError, match="exists"):
        files.write_new(f"{url}/zarr.json", b"other", s3.options)
