"""Compiled inner loops. Nothing else imports Numba.

Kernels take C-ordered, writeable arrays, with one dtype for each argument, so that each is compiled
once. Only `transpose` also reads float32. A batch is (columns, rows), and its rows are a multiple
of `ROW_MULTIPLE`.
"""

ROW_MULTIPLE = 32
