"""The E-step of a Gaussian mixture over a JAX array, on the device that holds it.

It imports nothing of ours and runs on Python 3.12, so that it can be timed alone on any machine.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Rows × components × columns. A processor wants a tile in its cache, and a GPU wants few launches.
CPU_TILE_CELLS, TILE_CELLS = 1 << 18, 1 << 25
STRIP = 512  # rows to a matrix product, so that a GPU has many to share out
LOWEST = -1e300  # stands in for log 0, so that differences are never NaN


def sums(x: Any, shares: Any, means: Any, whiteners: Any) -> tuple[Any, ...]:
    """The log-likelihood, and each component's count, sum and scatter about its own mean.

    `whiteners` are the inverses of the Cholesky factors, (components, d, d), or of the standard
    deviations, (components, d). One may serve all components. The results are NumPy's, in float64.
    """
    is_cpu = all(device.platform == "cpu" for device in x.devices())
    most = min(max((CPU_TILE_CELLS if is_cpu else TILE_CELLS) // means.size, 1), len(x))
    strip = min(STRIP, most)
    with jax.enable_x64(True):
        return tuple(jax.device_get(_sums(x, shares, means, whiteners, most // strip, strip)))


def rows(x: Any, start: int, size: int) -> Any:
    """Some rows, in a NumPy array."""
    with jax.enable_x64(True):  # or else a float64 array would be rounded
        some = np.asarray(jax.lax.dynamic_slice_in_dim(x, start, size))
    return some.astype(np.float32) if some.dtype.kind == "V" else some  # bfloat16 and its like


@partial(jax.jit, static_argnums=(4, 5))
def _sums(x: Any, shares: Any, means: Any, whiteners: Any, n_strips: int, strip: int) -> Any:
    (k, d), size, is_full = means.shape, n_strips * strip, whiteners.ndim == 3
    whiteners = jnp.broadcast_to(whiteners, (k, *whiteners.shape[1:]))
    scales = jnp.diagonal(whiteners, axis1=1, axis2=2) if is_full else whiteners
    peaks = jnp.log(shares) + jnp.log(scales).sum(axis=1) - d / 2 * math.log(2 * math.pi)

    def add_tile(index: Any, totals: Any) -> Any:
        # The last tile overlaps the one before it, since padding would copy the array.
        start = jnp.minimum(index * size, len(x) - size)
        is_new = start + jnp.arange(size) >= index * size
        tile = jax.lax.dynamic_slice_in_dim(x, start, size).reshape(size, d).astype(jnp.float64)
        centred = tile.T[None] - means[:, :, None]  # before any product, so offsets cancel nothing
        white = whiteners @ centred if is_full else whiteners[:, :, None] * centred
        joint = peaks[:, None] - 0.5 * (white * white).sum(axis=1)
        top = jnp.maximum(joint.max(axis=0), LOWEST)
        terms = jnp.exp(joint - top[None])
        mass = jnp.maximum(terms.sum(axis=0), 1.0)  # 0 for a row of no density
        r = terms * jnp.where(is_new, 1 / mass, 0.0)[None]
        weighted = r[:, None] * centred
        if is_full:
            both = (own.reshape(k, d, n_strips, strip) for own in (weighted, centred))
            scatter = jnp.einsum("kisn,kjsn->ksij", *both).sum(axis=1)
        else:
            scatter = (weighted * centred).sum(axis=2)
        height = jnp.where(is_new, top + jnp.log(mass), 0.0).sum()
        return jax.tree.map(jnp.add, totals, (height, r.sum(axis=1), weighted.sum(axis=2), scatter))

    zeros = tuple(jnp.zeros(shape) for shape in ((), (k,), (k, d), whiteners.shape))
    *others, scatter = jax.lax.fori_loop(0, -(-len(x) // size), add_tile, zeros)
    return *others, (scatter + scatter.mT) / 2 if is_full else scatter
