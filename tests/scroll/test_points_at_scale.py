"""More than one block of targets, on threads and on worker processes."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.engine.blocks import BLOCK
from panorai_scroliq.scroll.spec import ids
from panorai_scroliq.scroll.summary import reductions, run

from .held_out import freeze, lazy, names, predict, summary_of

SIZE = BLOCK + 1000


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """A spec, its predictions in order and as a shuffled subset, and the residuals of each."""
    folder, rng = tmp_path_factory.mktemp("points"), np.random.default_rng(0)
    labels, reference = names(SIZE), rng.uniform(0, 1e4, (SIZE, 3))
    xyz = reference + rng.normal(0, 3, (SIZE, 3))
    reasons = np.where(np.arange(SIZE) % 1000 == 0, "lost", "")
    xyz[reasons != ""] = np.nan
    spec = freeze(labels, reference)
    ps.write_store(spec, folder / "spec")
    errors = {}
    for name, rows in {"in order": np.arange(SIZE), "subset": rng.permutation(SIZE)[:9000]}.items():
        ps.write_store(predict(spec, labels[rows], xyz[rows], reasons=reasons[rows]), folder / name)
        errors[name] = np.full(SIZE, np.nan)
        errors[name][rows] = np.linalg.norm(xyz - reference, axis=1)[rows]
    return folder, errors


@pytest.mark.parametrize("order", ["in order", "subset"])
def test_threads_and_workers_agree_with_numpy(order, stores, cluster, monkeypatch):
    monkeypatch.setattr(reductions, "KEPT_VALUES", 1000)
    if order == "in order":  # as for more rows than a summary keeps
        monkeypatch.setattr(run, "_PERSISTED_ROWS", 0)
    folder, errors = stores[0], stores[1][order]

    def score():
        result = ps.point_residuals(
            ps.read_predictions(folder / order), ps.read_spec(folder / "spec")
        )
        np.testing.assert_allclose(result.error_voxels, errors, rtol=1e-14)
        return ps.summarize(result)

    found = score()
    assert found.predicted_only_median_error_voxels == pytest.approx(np.nanmedian(errors), 1e-14)
    assert (found.expected, found.within_tolerance) == (SIZE, (errors <= 5).sum())
    assert found.missing == (0 if order == "in order" else SIZE - 9000)
    with Client(cluster):
        xr.testing.assert_identical(score(), found)


def test_the_digest_does_not_depend_on_chunking(stores):
    spec = ps.read_spec(stores[0] / "spec").compute()
    again = freeze(lazy(spec.id.values, 100_000), lazy(spec.xyz.values, 77_777))
    assert again.attrs == spec.attrs


@pytest.mark.parametrize("form", [np.asarray, lambda values: lazy(values, BLOCK)])
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("t7", "'t7' is repeated"),
        ("fit-b", "'fit-b' is among"),
        (" ", f"row {SIZE - 1} has a blank"),
    ],
)
def test_a_fault_in_the_last_block_is_found(last, cause, form):
    labels = names(SIZE)
    labels[-1] = last
    with pytest.raises(ps.InputError, match=cause):
        freeze(form(labels), np.zeros((SIZE, 3)))


def test_ids_that_only_share_a_hash_are_no_repeat(monkeypatch):
    exact = ids.hash_ids
    monkeypatch.setattr(ids, "hash_ids", lambda texts: exact(texts) >> np.uint64(36))
    labels = names(SIZE)
    assert len(np.unique(ids.hash_ids(ids.arrow_text(labels)))) < SIZE
    assert freeze(lazy(labels, BLOCK), np.zeros((SIZE, 3))).sizes["target"] == SIZE


def test_an_unknown_id_stops_every_block(stores):
    spec = ps.read_spec(stores[0] / "spec")
    result = ps.point_residuals(predict(spec, ["t1", "T2"], np.zeros((2, 3))), spec)
    with pytest.raises(ps.InputError, match="'T2' is not a target"):
        result.within_tolerance[-1].compute()


def test_an_edit_is_found_in_its_block_and_whole_blocks_cannot_be_trimmed(stores):
    spec, predictions = (
        ps.read_spec(stores[0] / "spec"),
        ps.read_predictions(stores[0] / "in order"),
    )
    moved = spec.assign(xyz=spec.xyz + xr.DataArray(np.arange(SIZE) == SIZE - 1, dims="target"))
    with pytest.raises(ps.InputError, match=f"rows {BLOCK} to {SIZE - 1}"):
        summary_of(predictions, moved)
    with pytest.raises(ps.InputError, match="number of rows"):
        summary_of(predictions, spec.isel(target=slice(BLOCK)))
