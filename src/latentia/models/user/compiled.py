"""A `JointModel`'s log-density and its derivatives, compiled by JAX for one tile of rows.

Each function takes the parameters as their free coordinates, and one value of z for each row. So
one compilation serves every node of every quadrature rule, and every tile.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from latentia.core.tree import Array, Tree
from latentia.data.user_units import RowUnits
from latentia.errors import ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.density import Density, row_terms
from latentia.models.user.interface import JointModel
from latentia.models.user.jax_calls import DataForm, in_jax, taken_apart
from latentia.models.user.laplace import Peaks
from latentia.models.user.latents import latent_of
from latentia.models.user.parameterisation import FreeLayout

CPU_CELLS, DEVICE_CELLS, LEAST_ROWS = 1 << 18, 1 << 23, 256  # of a tile


class Tile(NamedTuple):
    """What each row brings to a call."""

    arrays: list[Any]
    repeats: Any
    z: Any
    """The continuous part, if any."""


class Compiled:
    """With `tile_rows`, rows are independent, and come in tiles of that size. Else all are one."""

    def __init__(self, model: JointModel, layout: FreeLayout, token: str = "") -> None:
        self.model, self.layout, self._token = model, layout, token or uuid4().hex
        self.tile_rows: int | None = None
        compiled = partial(jax.jit, static_argnums=0)
        self.terms, self.slopes = compiled(self._terms), compiled(self._slopes)
        self.added, self.bends = compiled(self._added, donate_argnums=5), compiled(self._bends)
        self.along_free = jax.jit(jax.vmap(self._along_free, (None, 0)))

    def __reduce__(self) -> Any:
        """A process that is sent it for each chunk compiles it once."""
        return _revived, (_Sent(self._token, self.model, self.layout, self.tile_rows),)

    def cut_into_tiles(self, n_rows: int, cells_each: int) -> int:
        self.tile_rows = self._tile_size(n_rows, cells_each)
        return self.tile_rows

    def _tile_size(self, n_rows: int, cells_each: int) -> int:
        """They are of one size, with little padding in the last."""
        most = CPU_CELLS if jax.default_backend() == "cpu" else DEVICE_CELLS
        count = -(-n_rows // max(most // max(cells_each, self.layout.size), LEAST_ROWS))
        return -(-n_rows // count)

    def _terms(self, form: DataForm, free: Any, choice: Any, tile: Tile) -> Any:
        return self._terms_at(form, self.layout.unpacked(free), choice, tile)

    def _terms_at(self, form: DataForm, params: Any, choice: Any, tile: Tile) -> Any:
        data, latent = form.filled(tile.arrays), latent_of(self.model)

        def at(z: Any) -> Any:
            terms = jnp.asarray(row_terms(self.model, params, data, z, tile.repeats), float)
            if terms.ndim != 1 or (tile.z is not None and len(terms) != len(tile.z)):
                raise ModelError(
                    f"log_joint must return one value for each row, not shape {terms.shape}."
                )
            return terms

        if choice is None:
            return at(tile.z)
        # The user's code gets each discrete value as a plain int, as it would without JAX.
        values = (k if tile.z is None else (k, tile.z) for k in range(latent.n_values))
        return jax.lax.switch(choice, [partial(at, z) for z in values])

    def _slopes(self, form: DataForm, free: Any, choice: Any, tile: Tile) -> Any:
        """Rows do not share z, so each derivative is taken for all of them at once."""
        shape = tile.z.shape

        def terms(z: Any) -> Any:
            return self._terms(form, free, choice, tile._replace(z=z.reshape(shape)))

        def along(z: Any, axis: Any) -> Any:
            return jax.jvp(terms, (z,), (jnp.broadcast_to(axis, z.shape),))

        def twice(one: Any, other: Any) -> Any:
            (value, slope), (_, bend) = jax.jvp(
                partial(along, axis=one), (z,), (jnp.broadcast_to(other, z.shape),)
            )
            return value, slope, bend

        z = tile.z.reshape(len(tile.z), -1)
        axes = np.eye(z.shape[1])
        for_each = jax.vmap(jax.vmap(twice, (None, 0), (None, None, 1)), (0, None), (None, 1, 1))
        return for_each(axes, axes)

    def _of_one_row(self, form: DataForm, params: Any, choice: Any, row: Tile) -> Any:
        return self._terms_at(form, params, choice, jax.tree.map(lambda own: own[None], row))[0]

    def _weighted(self, form: DataForm, params: Any, choice: Any, tile: Tile, weights: Any) -> Any:
        """Each row's gradient, times its weight. An impossible z has no weight, and no slope."""
        if self.tile_rows is None:
            gradients = jax.jacfwd(self._terms_at, 1)(form, params, choice, tile)
        else:
            of_row = partial(jax.grad(self._of_one_row, 1), form, params, choice)
            gradients = jax.vmap(of_row)(tile)
        return jax.tree.map(
            partial(jax.vmap(lambda w, own: jnp.where(w > 0, w * own, 0)), weights), gradients
        )

    def _added(
        self, form: DataForm, free: Any, choice: Any, tile: Tile, weights: Any, sums: Any
    ) -> Any:
        """A sum for each parameter, which XLA runs five times as fast as one array of all."""
        more = self._weighted(form, self.layout.unpacked(free), choice, tile, weights)
        return jax.tree.map(jnp.add, sums, more)

    def _along_free(self, free: Any, gradients: Any) -> Any:
        return jax.vjp(self.layout.unpacked, free)[1](gradients)[0]

    def _bends(
        self, form: DataForm, free: Any, choice: Any, tile: Tile, weights: Any, axes: Any
    ) -> Any:
        """The Hessian of the weighted sum of the rows' terms, times each of `axes`."""

        def gradient(free: Any) -> Any:
            each = self._weighted(form, self.layout.unpacked(free), choice, tile, weights)
            return self._along_free(free, jax.tree.map(lambda own: own.sum(axis=0), each))

        return jax.vmap(lambda axis: jax.jvp(gradient, (free,), (axis,))[1])(axes)

    def is_by_row(self, params: Tree, data: Any) -> bool:
        """Whether every row has the same terms alone as among the others of a tile."""

        def both(params: Any, choice: Any, tile: Tile) -> Any:
            alone = jax.vmap(partial(self._of_one_row, form, params, choice))(tile)
            return self._terms_at(form, params, choice, tile), alone

        form, arrays = taken_apart(data)
        n_rows = len(arrays[0])
        size = self._tile_size(n_rows, sum(own.size for own in arrays) // n_rows)
        examples = list(map(_parts, latent_of(self.model).examples(size)))
        with in_jax():
            quickly = jax.jit(both, compiler_options={"xla_backend_optimization_level": 0})
            for first, (choice, z) in product(range(0, n_rows, size), examples):
                some = [own[min(first, n_rows - size) :][:size] for own in arrays]
                together, alone = quickly(params, choice, Tile(some, None, z))
                if not np.allclose(together, alone, 1e-10, 1e-10, equal_nan=True):
                    return False
        return True

    def zeros(self, n_rows: int) -> Tree:
        return {name: np.zeros((n_rows, *shape)) for name, shape in self.layout.shapes.items()}

    def density(self, params: Tree, units: RowUnits, remembers: bool = False) -> CompiledDensity:
        calls = Calls(self, self.layout.packed(params), units)
        return CompiledDensity(calls.terms, units, None, units.memo if remembers else None, calls)


@dataclass(frozen=True)
class _Sent:
    token: str
    model: Any
    layout: Any
    tile_rows: int | None

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Sent) and other.token == self.token


@lru_cache(4)
def _revived(sent: _Sent) -> Compiled:
    compiled = Compiled(sent.model, sent.layout, sent.token)
    compiled.tile_rows = sent.tile_rows
    return compiled


def _parts(z: Any) -> tuple[int | None, Array | None]:
    """The discrete and the continuous."""
    return z if isinstance(z, tuple) else (None, z) if np.ndim(z) else (z, None)


class Calls:
    """The compiled functions at one set of parameters, for any number of rows."""

    def __init__(self, compiled: Compiled, free: Array, units: RowUnits) -> None:
        self._compiled, self._units = compiled, units
        self._form, arrays = taken_apart(units.data)
        self._n_rows = len(arrays[0]) if compiled.tile_rows else None
        with in_jax():
            self._free = jax.device_put(free)
            self._tiles = jax.device_put(list(self._cut(Tile(arrays, units.repeats, None))))

    def _cut(self, values: Any) -> Iterator[Any]:
        """The last tile is padded with copies of the last row."""
        if not (size := self._compiled.tile_rows):
            yield values
            return
        assert self._n_rows
        for first in range(0, self._n_rows, size):
            is_full = first + size <= self._n_rows
            rows = np.s_[first : first + size] if is_full else self._padded(first, size)
            yield jax.tree.map(lambda own, rows=rows: own[rows], values)

    def _padded(self, first: int, size: int) -> Array:
        return np.arange(first, first + size).clip(max=(self._n_rows or 1) - 1)

    def _each(self, function: Callable[..., Any], z: Any, *more: Iterable[Any]) -> list[Any]:
        choice, own = _parts(z)
        with in_jax():
            return [
                function(self._form, self._free, choice, tile._replace(z=its), *rest)
                for tile, its, *rest in zip(self._tiles, self._cut(own), *more, strict=False)
            ]

    def _joined(self, pieces: Iterable[Any]) -> Array:
        arrays = list(map(np.asarray, pieces))
        return (np.concatenate(arrays) if arrays[1:] else arrays[0])[: self._n_rows]

    def terms(self, z: Any) -> Array:
        return self._joined(self._each(self._compiled.terms, z))

    def slopes(self, z: Any) -> list[Array]:
        return list(map(self._joined, zip(*self._each(self._compiled.slopes, z), strict=True)))

    def _weights(self, weights: Array) -> list[Array]:
        """For each tile, with none in the padding."""
        size, weights = self._compiled.tile_rows, self._units.spread(weights)
        return (
            np.split(np.pad(weights, (0, -len(weights) % size)), len(self._tiles))
            if size
            else [weights]
        )

    def scores(self, points: Iterable[tuple[Any, Array]]) -> Array:
        """(units, parameters): each one's gradients, added over points with their weights."""
        sums, compiled = None, self._compiled
        with in_jax():
            for z, weights in points:
                each = self._weights(weights)
                sums = sums or [jax.device_put(compiled.zeros(len(own))) for own in each]
                sums = self._each(compiled.added, self._units.spread(z), each, sums)
            scores = self._joined(compiled.along_free(self._free, own) for own in sums or ())
        return self._units.gathered(scores)

    def bends(self, z: Any, weights: Array, axes: Array) -> Array:
        """See `Compiled._bends`."""
        each = self._weights(weights), [axes] * len(self._tiles)
        return np.sum(self._each(self._compiled.bends, self._units.spread(z), *each), axis=0)


@dataclass(frozen=True)
class CompiledDensity(Density):
    calls: Calls = None  # type: ignore[assignment]

    def slopes(self, at: Peaks) -> tuple[Array, Array, Array]:
        modes, roots = at
        z = self.whole(modes[:, 0] if modes.shape[1] == 1 else modes)
        heights, gradients, hessians = map(self.units.gathered, self.calls.slopes(z))
        if modes.shape[1] == 1:
            return heights, gradients * roots[:, 0], hessians * roots**2
        return heights, np.vecmat(gradients, roots), roots.mT @ hessians @ roots

    def scores(self, posterior: Posterior) -> Array:
        """Each unit's gradient of Q, which is that of log p(x) where the posterior was taken."""
        return self.calls.scores(zip(posterior.points, posterior.weights, strict=True))
