"""A subject's rows, reduced to a small triangle."""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel


@kernel
def triangles(columns: Array, subjects: Array, out: Array) -> None:
    """Rotate each row of (columns, rows) into its subject's R of a QR, in (subjects, size, size).

    RᵀR are the subject's cross-products, but a residual that is taken from R cancels nothing.
    """
    size = len(columns)
    row = np.empty(size)
    for n in range(len(subjects)):
        own = out[subjects[n]]
        for i in range(size):
            row[i] = columns[i, n]
        for i in range(size):
            length = math.sqrt(own[i, i] ** 2 + row[i] ** 2)
            if length > 0:
                cosine, sine = own[i, i] / length, row[i] / length
                for j in range(i, size):
                    upper = own[i, j]
                    own[i, j] = cosine * upper + sine * row[j]
                    row[j] = cosine * row[j] - sine * upper
