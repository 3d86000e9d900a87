"""Rows that are hashed side by side get the hashes of hashlib."""

import hashlib

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.sphere.panoramas import row_hashes


@pytest.fixture(autouse=True)
def _on_any_processor(monkeypatch):
    monkeypatch.setattr(row_hashes, "HAS_WIDE_VECTORS", True)
    monkeypatch.setattr(row_hashes, "_LEAST_BYTES", 0)


@pytest.mark.parametrize("count", [33, 150])
def test_every_length_of_padding(rng, count):
    for length in [*range(130), 8448]:
        rows = row_hashes.room_for_rows(count, length)
        rows[:, :length] = rng.integers(0, 256, (count, length))
        expected = [hashlib.sha256(row[:length]).digest() for row in rows]
        assert row_hashes.hash_rows(rows, length) == b"".join(expected)


@pytest.mark.parametrize("chunks", [None, {}, {"lat": 50}])
def test_a_digest_is_as_the_manual_spells_it(rng, chunks):
    value, valid = rng.uniform(1, 2, (105, 210)), rng.random((105, 210)) < 0.9
    rows = zip(np.packbits(valid, axis=1), np.where(valid, value, 0), strict=True)
    support = np.packbits(np.ones(210, bool)).tobytes()
    hashes = [hashlib.sha256(m.tobytes() + support + v.tobytes()).digest() for m, v in rows]
    header = (
        b'{"dtypes":{"value":"float64"},"edges":[90000,-90000,-180000,180000],'
        b'"shape":[105,210,1],"units":"m"}\n'
    )
    room = ps.erp(value, valid=valid, units="m")
    room = room if chunks is None else room.chunk(chunks)
    found = ps.evaluate(ps.freeze_protocol("range", protocol_id="p"), room, room).compute()
    assert found.reference_digest.item() == hashlib.sha256(header + b"".join(hashes)).hexdigest()
