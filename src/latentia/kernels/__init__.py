"""Compiled inner loops. Nothing else imports Numba.

Kernels take C-ordered, writeable float64 arrays only, so that each is compiled once, though
`transpose` also reads float32. A batch is (columns, rows), and its rows are a multiple of
`ROW_MULTIPLE`.
"""

ROW_MULTIPLE = 32
