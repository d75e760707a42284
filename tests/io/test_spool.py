"""Parsed rows come back from the disk as they were."""

import numpy as np

from latentia.data.chunks import made
from latentia.data.frames import as_table
from latentia.data.levels import levels_of
from latentia.data.table import Table
from latentia.io.files.spool import Spool

LONG = 2**60


def test_long_integers_with_gaps_come_back_from_a_spool(tmp_path):
    spool, table = Spool(tmp_path), as_table([LONG + 1, None, -LONG - 1]).take(slice(None))
    assert levels_of(made(spool.keep(table)), 0) == (-LONG - 1, LONG + 1)


def test_kept_rows_come_back_as_they_were(tmp_path):
    x = np.arange(12).reshape(4, 3)
    blocks = x, np.asfortranarray(x, np.float32), x[:, ::2], x > 5
    kept = (spool := Spool(tmp_path)).keep(Table(blocks, lines=np.arange(4)))
    found, table = made(kept), Table(blocks)
    for j in range(table.n_columns):
        np.testing.assert_array_equal(found.as_stored(j), table.as_stored(j), strict=True)
    del spool
