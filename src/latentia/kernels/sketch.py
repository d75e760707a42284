"""A bounded sample of each column's distinct values that does not depend on the row order.

Values fall into buckets by an invertible hash, and each bucket keeps its least and its greatest
hash. Two values therefore never hide one another.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel

BUCKET_BITS = 9
CAPACITY = 2 << BUCKET_BITS
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_INVERSE = np.uint64(pow(int(_MULTIPLIER), -1, 1 << 64))
_INFINITY = np.float64(np.inf).view(np.uint64) << np.uint64(1)  # without the sign
_HALF, _TO_BUCKET = np.uint64(32), np.uint64(64 - BUCKET_BITS)


def empty(n_columns: int) -> Array:
    sketch = np.zeros((n_columns, 1 << BUCKET_BITS, 2), np.uint64)
    sketch[..., 0] = np.iinfo(np.uint64).max
    return sketch


@kernel
def insert(values: Array, sketch: Array, low: Array, high: Array) -> None:
    """Add a batch, and update each column's extremes, which begin as NaN. NaN is skipped."""
    bits = values.view(np.uint64)
    for j in range(bits.shape[0]):
        least, most = np.inf, -np.inf
        for i in range(bits.shape[1]):
            if bits[j, i] << np.uint64(1) > _INFINITY:
                continue
            least, most = min(least, values[j, i]), max(most, values[j, i])
            code = (bits[j, i] ^ (bits[j, i] >> _HALF)) * _MULTIPLIER
            bucket = code >> _TO_BUCKET
            sketch[j, bucket, 0] = min(sketch[j, bucket, 0], code)
            sketch[j, bucket, 1] = max(sketch[j, bucket, 1], code)
        if least <= most:
            low[j], high[j] = np.fmin(low[j], least), np.fmax(high[j], most)


def merged(one: Array, other: Array) -> Array:
    least, greatest = np.minimum(one[..., 0], other[..., 0]), np.maximum(one[..., 1], other[..., 1])
    return np.stack([least, greatest], axis=-1)


def values(sketch: Array, filler: Array) -> Array:
    """The kept values, (columns, CAPACITY), with each column's `filler` in its empty buckets."""
    unused, bits = sketch[..., 0] > sketch[..., 1], sketch * _INVERSE
    bits ^= bits >> _HALF
    kept = bits.view(np.float64)
    kept[unused] = filler[np.nonzero(unused)[0], None]
    return kept.reshape(len(sketch), CAPACITY)
