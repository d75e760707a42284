"""Rows that come a chunk at a time."""

import threading
import time

import polars as pl
import pytest

import latentia as lt
from latentia.data.chunks import Call, Chunks

LONG = 2**60


def test_a_slow_source_is_read_while_chunks_are_computed():
    begun = [threading.Event() for _ in range(5)]

    def read(index):
        begun[index].set()
        time.sleep(0.02)
        return index

    chunks = Chunks([Call(read, (index,)) for index in range(5)], [1] * 5)
    assert all(chunks.each(lambda index: begun[min(index + 1, 4)].wait(10), n_jobs=1))


@pytest.mark.usefixtures("in_miniature")
def test_a_sample_of_chunks_has_every_long_integer(tmp_path):
    ids = [7] * 50_000
    ids[20_001:20_010] = LONG + 1, LONG + 2, LONG + 3, None, 7, 7, LONG + 1, None, LONG + 4
    pl.DataFrame({"id": ids}).write_parquet(path := tmp_path / "ids.parquet", row_group_size=4000)
    model = lt.Mixture(1, "categorical").fit(lt.scan(path))
    assert model.levels_ == {"id": [7, LONG + 1, LONG + 2, LONG + 3, LONG + 4]}
