"""Which of the filter's parameters are free, as coordinates, and the gradient along them.

A variance's coordinate is its root, so that a maximum at 0 is an ordinary one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible
from latentia.models.state_space.matrices import TINY, RowSolver, reach, root
from latentia.models.state_space.units import LEAVES


@dataclass(frozen=True, eq=False)
class FreeEntries:
    held: Tree
    """As `Units.arranged` gives them, with NaN where free."""
    is_spherical: bool

    def changed(self, **held: Array) -> Self:
        return type(self)(self.held | held, self.is_spherical)

    @cached_property
    def masks(self) -> Tree:
        """Of the leaves that have a free entry."""
        masks = {name: np.isnan(self.held[name]) for name in LEAVES}
        masks["shocks"] &= np.tri(len(masks["shocks"]), dtype=bool)
        masks["noise"][1:] &= not self.is_spherical
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def size(self) -> int:
        return int(sum(map(np.count_nonzero, self.masks.values())))

    @cached_property
    def has_free_coefficients(self) -> bool:
        """In the transition or the loadings, apart from their intercepts."""
        return any(np.isnan(self.held[name][:, :-1]).any() for name in ("transition", "loadings"))

    @cached_property
    def solvers(self) -> dict[str, RowSolver]:
        masks = {"loadings": self.masks.get("loadings"), "shocks": self.masks.get("shocks")}
        return {
            name: RowSolver(mask.T if name == "shocks" else mask)
            for name, mask in masks.items()
            if mask is not None
        }

    @cached_property
    def _varying(self) -> Array:
        """The entries of the covariance's diagonal blocks that have a free entry."""
        covariance = self.held["shocks"]
        return np.asarray((blocks := reach(covariance)) & (blocks @ np.isnan(covariance).any(1)))

    @cached_property
    def dependents(self) -> list[tuple[int, int]]:
        """Entries of the root that follow from the free ones, as the covariance is fixed there."""
        is_dependent = self._varying & ~np.isnan(self.held["shocks"])
        return [(i, j) for i, j in np.argwhere(is_dependent).tolist() if j <= i]

    def filled(self, guess: Tree) -> Tree:
        """Parameters that are `guess` where they are free. Their root may yet be incomplete."""
        held = self.held | {
            "shocks": root(np.where(self._varying, 0, self.held["shocks"])),
            "noise": np.sqrt(self.held["noise"]),
        }
        return held | {n: np.where(mask, guess[n], held[n]) for n, mask in self.masks.items()}

    def complete(self, params: Tree, origin: Tree | None = None) -> Tree:
        """Set what follows from the free entries, in place. May raise `Infeasible`.

        A root that is still that of `origin` stays, since at a limit rounding could refuse it.
        """
        if self.is_spherical:
            params["noise"][:] = params["noise"][0]
        factor, covariance = params["shocks"], self.held["shocks"]
        if self.dependents and origin and np.array_equal(factor, origin["shocks"]):
            return params
        for i, j in self.dependents:
            rest = covariance[i, j] - factor[i, :j] @ factor[j, :j]
            if not (rest if i == j else abs(factor[j, j])) > 0:
                raise Infeasible("the fixed entries leave no covariance matrix")
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
        return params

    def gradient(self, name: str, params: Tree, statistics: Tree) -> Array:
        """Shaped like the leaf, which may be stacked."""
        if name == "noise":
            sums = self.pooled(statistics["noise"])
            return np.asarray((sums[..., 0, :] - sums[..., 1, :]) * params["noise"])
        if name != "shocks":
            return np.asarray(statistics[name] + statistics[f"first_{name}"])
        state, factor = statistics["state"], params["shocks"]
        found: Array = (state[..., 0, 2, :, :] - state[..., 1, 2, :, :]) @ factor
        for i, j in reversed(self.dependents):
            share = found[..., i, j, None] / factor[..., j, j, None] / (1 + (i == j))
            found[..., i, :] -= share * factor[..., j, :]
            found[..., j, :] -= share * factor[..., i, :]
        return found

    def pooled(self, by_column: Array) -> Array:
        return by_column.sum(axis=-1, keepdims=True) if self.is_spherical else by_column

    def curvature(self, name: str, params: Tree, statistics: Tree) -> Array:
        """The diagonal of the matrices of `latentia.models.state_space.steps.DefaultStep`."""
        state, (earlier, last) = statistics["state"], statistics["moments"].diagonal(0, 1, 2)
        if name == "noise":
            return np.asarray(self.pooled(statistics["noise"].sum(axis=0)) * self.masks[name])
        if name == "shocks":
            return np.asarray(
                (state[0, 2] + state[1, 2]).diagonal()[:, None].repeat(len(last) - 1, 1)
            )
        if name == "loadings":
            both = earlier + last
            return np.asarray(statistics["noise"][1, :, None] * both / (both[-1] + TINY))
        precision, variances = state[1, 0].diagonal(), (params["shocks"] ** 2).sum(axis=1)
        first, moments = statistics["first_information"].diagonal(0, 1, 2) / np.sqrt(
            last[-1] + TINY
        )
        precision = precision / (variances * precision + 2 * last[-1] + TINY)
        return np.asarray(precision[:, None] * earlier + first[:-1, None] * moments)


@dataclass(frozen=True)
class Roots:
    """A `Parameterisation`. What is not free keeps its value in `origin`."""

    layout: FreeEntries
    origin: Tree
    unit_free = False

    def free(self, params: Tree) -> Array:
        return np.concatenate([(), *(params[name][own] for name, own in self.layout.masks.items())])

    def params(self, free: Array, near: Array | None = None) -> Tree:
        found, start = dict(self.origin), 0
        for name, mask in self.layout.masks.items():
            found[name] = leaf = found[name].copy()
            leaf[mask] = free[start : (start := start + int(np.count_nonzero(mask)))]
        return self.layout.complete(found, self.origin)

    def gradient(self, params: Tree, statistics: Tree) -> Array:
        layout = self.layout
        return self.free({name: layout.gradient(name, params, statistics) for name in layout.masks})

    def curvature(self, params: Tree, statistics: Tree) -> Array:
        layout = self.layout
        each = {name: layout.curvature(name, params, statistics) for name in layout.masks}
        return np.maximum(self.free(each), TINY)

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        return self.gradient(params, statistics), self.curvature(params, statistics)
