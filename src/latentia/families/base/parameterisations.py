"""Parameterisations joined into one, and a Newton step that respects fixed coordinates."""

from collections.abc import Iterable

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree

LONGEST_JUMP = 3.0  # how far a jump may take a logarithm beyond EM's step


class JointParameterisation:
    """Several parameterisations as one. Each covers some leaves whose names have its prefix."""

    def __init__(self, members: Iterable[tuple[str, Parameterisation]]) -> None:
        self._members = list(members)
        self.unit_free = np.concatenate(
            [parameterisation.unit_free for _, parameterisation in self._members]
        )
        ends = np.cumsum(
            [0, *(len(parameterisation.unit_free) for _, parameterisation in self._members)]
        ).tolist()
        self._runs = list(map(slice, ends[:-1], ends[1:], strict=False))

    def free(self, params: Tree) -> Array:
        return np.concatenate([c.free(tree.branch(params, prefix)) for prefix, c in self._members])

    def params(self, free: Array, near: Array | None = None) -> Tree:
        params: Tree = {}
        for (prefix, parameterisation), run in zip(self._members, self._runs, strict=True):
            own = parameterisation.params(free[run], None if near is None else near[run])
            params |= tree.prefixed(own, prefix)
        return params

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        gradients, curvatures = zip(
            *(
                parameterisation.slope(tree.branch(params, prefix), tree.branch(statistics, prefix))
                for prefix, parameterisation in self._members
            ),
            strict=True,
        )
        return np.concatenate(gradients), np.concatenate(curvatures)


def limited_jump(free: Array, near: Array | None) -> Array:
    return (
        free
        if near is None
        else np.minimum(np.maximum(free, near - LONGEST_JUMP), near + LONGEST_JUMP)
    )


def scattered(free: Array, is_free: Array) -> Array:
    """Coordinates in their places, with 0 for those that are fixed."""
    placed = np.zeros(is_free.shape)
    placed[is_free] = free
    return placed


def moved_quadratic(statistics: Tree, shift: Array) -> Tree:
    """The "gradient", and any "scatter" of residuals, once the coefficients move by `shift`."""
    gradient = statistics["gradient"]
    moved = gradient - np.einsum("...ab,...b->...a", statistics["information"], shift)
    if (scatter := statistics.get("scatter")) is None:
        return statistics | {"gradient": moved}
    explained = np.vecdot(shift, gradient + moved)
    if explained.size > scatter.size:  # the components share one scatter
        explained = explained.sum(axis=-1)
    return statistics | {"gradient": moved, "scatter": scatter - explained.reshape(scatter.shape)}


def newton_step(gradient: Array, information: Array, is_free: Array | None = None) -> Array:
    """For (…, p) and (…, p, p). It stays short where the information is singular."""
    diagonal = np.abs(information.diagonal(0, -2, -1))
    scale = (diagonal + 1e-290) ** -0.5
    if is_free is not None:
        scale = scale * is_free
    relative = information * scale[..., None] * scale[..., None, :]
    index = np.arange(gradient.shape[-1])
    relative[..., index, index] = 1 + 1e-11
    return np.asarray(np.linalg.solve(relative, (gradient * scale)[..., None])[..., 0] * scale)
