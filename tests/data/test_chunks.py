"""Rows that come a chunk at a time."""

import threading
import time

from latentia.data import census
from latentia.data.chunks import Call, Chunks
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs
from latentia.data.levels import levels_of
from latentia.data.stacking import stacked

LONG = 2**60


def test_a_slow_source_is_read_while_chunks_are_computed():
    begun = [threading.Event() for _ in range(5)]

    def read(index):
        begun[index].set()
        time.sleep(0.02)
        return index

    chunks = Chunks([Call(read, (index,)) for index in range(5)], [1] * 5)
    assert all(chunks.each(lambda index: begun[min(index + 1, 4)].wait(10), n_jobs=1))


def test_a_sample_of_chunks_has_every_long_integer():
    ids = [[LONG + 1, LONG + 2, LONG + 3], [None, 7, 7], [LONG + 1, None, LONG + 4]]
    chunks = [as_table(own).take(slice(None)) for own in ids]
    witnesses = census._witnesses(Inputs(stacked(chunks)), has_codes=True)
    assert levels_of(witnesses.table, 0) == (7, LONG + 1, LONG + 2, LONG + 3, LONG + 4)
