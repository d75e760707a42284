"""What the data cannot tell: the states' scale, rotation, signs and origin.

The published estimates settle them by convention. A climb leaves them free where that is quicker,
as in parameter-expanded EM (Liu, Rubin and Wu, 1998), and its end is mapped to the convention.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from latentia.core import text
from latentia.core.tree import Array, Tree
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.units import Units, state_scales

INDEPENDENT, NO_SHOCK = 1e-9, 1e-7


class Conventions:
    def __init__(self, form: Form, units: Units) -> None:
        self._form, self._units = form, units
        held = units.arranged(form.fixed, form)
        self._asked = FreeEntries(held, form.noise == "spherical")
        _, self._is_unset = state_scales(form.fixed, units.scale)
        # Values that stand for any that the free entries may take.
        self._generic = {
            name: np.where(
                own == own, own, np.sin(np.arange(own.size) ** 2 + 1.0).reshape(own.shape)
            )
            for name, own in held.items()
        }

    def _keeps_fixed(self, basis: Array, names: tuple[str, ...]) -> bool:
        """Whether states in another basis have the same fixed values of these leaves."""
        form = self._form
        moved, wide = transformed(self._generic, basis, form), _widened(basis, form)
        moved["shocks"] = wide @ self._generic_covariance @ wide.T
        mean, covariance = self._units.first_state(form)
        pairs = [(moved[name], self._scaled.held[name]) for name in names]
        pairs += [(wide @ mean, mean), (wide @ covariance @ wide.T, covariance)]
        is_mixed = form.diffuse[:, None] != form.diffuse
        pairs.append((wide[: form.n_lagged, : form.n_lagged] * is_mixed, 0.0 * is_mixed))
        return not any((np.abs(new - old) > 1e-9 * (1 + np.abs(old))).any() for new, old in pairs)

    @property
    def _generic_covariance(self) -> Array:
        held = self._scaled.held["shocks"]
        return np.where(held == held, held, self._generic["shocks"] + self._generic["shocks"].T)

    @cached_property
    def _scaled(self) -> FreeEntries:
        """A state that nothing gives a scale has shocks of variance 1, unrelated to the others."""
        held, unset = self._asked.held, np.flatnonzero(self._is_unset)
        shocks, eye = held["shocks"].copy(), np.eye(len(held["shocks"]))
        if "transition_covariance" not in self._form.user_fixed:
            shocks[unset], shocks[:, unset] = eye[unset], eye[:, unset]
        shocks[unset, unset] = np.where(shocks[unset, unset] == 0, 0, 1)
        return self._asked.changed(shocks=shocks)

    @cached_property
    def _has_free_loadings(self) -> bool:
        return bool(np.isnan(self._scaled.held["loadings"][:, : self._form.n_components]).all())

    @cached_property
    def _generic_basis(self) -> Array:
        k = self._form.n_components
        return np.cos(np.arange(k * k) ** 2 + 1.0).reshape(k, k) + np.eye(k)

    @cached_property
    def can_rotate(self) -> bool:
        if not self._has_free_loadings or self._form.n_components == 1:
            return False
        rotation = np.linalg.qr(self._generic_basis)[0]
        return self._keeps_fixed(rotation, ("transition", "shocks"))

    @cached_property
    def can_rescale(self) -> bool:
        """Whether any basis will do, but for the convention."""
        form = self._form
        if not self._has_free_loadings or "transition_covariance" in form.user_fixed:
            return False
        return bool(self._is_unset.all()) and self._keeps_fixed(
            self._generic_basis, ("transition",)
        )

    def _with_triangle(self, layout: FreeEntries) -> FreeEntries:
        if not self.can_rotate:
            return layout
        loadings, k = layout.held["loadings"].copy(), self._form.n_components
        loadings[:, :k] = np.tril(loadings[:, :k])
        return layout.changed(loadings=loadings)

    # The states' origin. Moving it changes the means and the drifts, which are its "intercepts".

    def _effects(self, params: Tree) -> Array:
        """(intercepts, states): what adding 1 to each state does to each."""
        k, size = self._form.n_components, self._form.n_lagged
        lags = params["transition"][:k, :size].reshape(k, -1, k).sum(axis=1)
        return np.concatenate([-params["loadings"][:, :k], np.eye(k) - lags])

    def _intercepts(self, leaves: Tree) -> Array:
        k = self._form.n_components
        return np.concatenate([leaves["loadings"][:, -1], leaves["transition"][:k, -1]])

    def _with_intercepts(self, layout: FreeEntries, intercepts: Array) -> FreeEntries:
        n, held = self._form.n_columns, layout.held
        loadings, transition = held["loadings"].copy(), held["transition"].copy()
        loadings[:, -1], transition[: len(intercepts) - n, -1] = intercepts[:n], intercepts[n:]
        return layout.changed(loadings=loadings, transition=transition)

    def _settling(self, params: Tree, intercepts: Array, by_size: bool = False) -> list[int]:
        """Intercepts that together set the origin: fixed ones first, then means, then drifts."""
        if self._form.initial:
            return []
        effects, chosen = self._effects(params), list[int]()
        is_free, is_mean = np.isnan(intercepts), np.arange(len(effects)) < self._form.n_columns
        for group in ~is_free, is_free & is_mean, is_free & ~is_mean:
            while len(chosen) < effects.shape[1]:
                if (sizes := (effects**2).sum(axis=1) * group).max() < INDEPENDENT**2:
                    break
                chosen.append(i := int((sizes if by_size else sizes >= INDEPENDENT**2).argmax()))
                effects = effects - (effects @ effects[i] / sizes[i])[:, None] * effects[i]
        return chosen

    @cached_property
    def _anchors(self) -> list[int]:
        """Those that set the published origin. Any that the user left free is published as 0."""
        return self._settling(self._generic, self._intercepts(self._asked.held))

    def _holding(self, layout: FreeEntries, chosen: list[int]) -> FreeEntries:
        intercepts = self._intercepts(layout.held)
        intercepts[chosen] = np.fmax(intercepts[chosen], np.fmin(intercepts[chosen], 0))
        return self._with_intercepts(layout, intercepts)

    def _with_free_drift(self, layout: FreeEntries) -> FreeEntries:
        """A slow state's mean is told best by its own equation."""
        intercepts = self._intercepts(layout.held)
        if not (self._form.is_stationary and np.isnan(intercepts[: self._form.n_columns]).all()):
            return layout
        return self._with_intercepts(layout, np.full(len(intercepts), np.nan))

    # Layouts

    @cached_property
    def textbook(self) -> FreeEntries:
        """With no expansion, but free to rotate."""
        return self._holding(self._scaled, self._anchors)

    @cached_property
    def published(self) -> FreeEntries:
        return self._with_triangle(self.textbook)

    @cached_property
    def expanded(self) -> FreeEntries:
        layout, n, k = (
            self._with_free_drift(self._scaled),
            self._form.n_columns,
            self._form.n_components,
        )
        if self.can_rescale:
            layout = layout.changed(shocks=self._asked.held["shocks"])
            if n <= k:  # the states can be the columns themselves
                loadings = layout.held["loadings"].copy()
                loadings[:, :k] = np.eye(n, k)
                layout = layout.changed(loadings=loadings)
        intercepts = self._intercepts(layout.held)
        chosen = self._settling(self._generic, intercepts)
        is_spare = np.isnan(intercepts[:n])
        is_spare[[i for i in chosen if i < n]] = False
        return layout if is_spare.any() else self._holding(layout, chosen)

    def around(self, params: Tree) -> FreeEntries:
        """With no flat direction of these kinds. `params` must have the published basis."""
        layout = self._with_triangle(self._with_free_drift(self._scaled))
        return self._holding(layout, self._settling(params, self._intercepts(layout.held), True))

    # From the end of a climb to the published estimates

    def basis(self, params: Tree) -> Array:
        """The matrix that takes the states of `params` to the published ones."""
        k = self._form.n_components
        back, rank = np.eye(k), k
        if self.can_rescale:
            axes, sizes, _ = np.linalg.svd(params["shocks"][:k, :k])
            rank = int(np.count_nonzero(sizes > NO_SHOCK * sizes[0]))
            back = axes * np.where(np.arange(k) < rank, sizes, 1)
        if self.can_rotate and rank:
            turn = np.linalg.qr((params["loadings"][:, :k] @ back[:, :rank]).T, "complete")[0]
            back[:, :rank] = back[:, :rank] @ turn
        return np.asarray(np.linalg.inv(back * self._signs(params["loadings"][:, :k] @ back)))

    @cached_property
    def _can_flip(self) -> Array:
        k = self._form.n_components
        is_loose = np.fmax(np.abs(self._scaled.held["loadings"][:, :k]), 0).max(axis=0) == 0
        flips = 1 - 2 * np.eye(k)
        return np.array(
            [
                bool(own) and self._keeps_fixed(np.diag(flip), ("transition", "shocks"))
                for own, flip in zip(is_loose, flips, strict=True)
            ]
        )

    def _signs(self, loadings: Array) -> Array:
        """Each state's first loading that is not 0 is positive."""
        sizes = np.abs(loadings)
        firsts = (sizes > INDEPENDENT * sizes.max(axis=0)).argmax(axis=0)
        is_negative = loadings[firsts, np.arange(len(firsts))] < 0
        return (
            np.where(is_negative & self._can_flip, -1.0, 1.0) if is_negative.any() else ~is_negative
        )

    def signed(self, params: Tree) -> Tree:
        signs = self._signs(params["loadings"][:, : self._form.n_components])
        return transformed(params, np.diag(1.0 * signs), self._form)

    def tidied(self, params: Tree) -> Tree:
        """Without the rounding that a change of basis leaves in the conventions' ones and zeros."""
        k, found = self._form.n_components, {name: own.copy() for name, own in params.items()}
        if self.can_rescale:
            found["shocks"][:k, :k] = np.diag(((params["shocks"][:k] ** 2).sum(axis=1)).round())
        if self.can_rotate:
            is_above = np.isnan(self._scaled.held["loadings"]) & (
                self.published.held["loadings"] == 0
            )
            is_above[:, k:] = False
            is_above[:, :k] &= found["shocks"].diagonal()[:k] != 0
            found["loadings"][is_above] = 0.0
        return found

    def origin(self, params: Tree) -> Array:
        """The published state at which the filter's is 0."""
        return np.asarray(
            self._units.origin + self._shift(params, self._units.named(params, self._form))
        )

    def _shift(self, params: Tree, named: Tree) -> Array:
        rows, units = self._anchors, self._units
        if not rows:
            return np.zeros(len(units.unit))
        gaps = self._targets - np.concatenate([named["mean"], named["drift"]])[rows]
        gaps /= np.concatenate([units.scale, units.unit])[rows]
        return np.asarray(np.linalg.lstsq(self._effects(params)[rows], gaps)[0] * units.unit)

    @cached_property
    def _targets(self) -> Array:
        fixed = self._form.fixed
        intercepts: Array = np.concatenate([fixed["mean"], fixed["drift"]])
        return np.nan_to_num(intercepts[self._anchors])

    @cached_property
    def fixed(self) -> Tree:
        """The form's, with the intercepts that are published as 0."""
        fixed, n = self._form.fixed, self._form.n_columns
        intercepts = np.concatenate([fixed["mean"], fixed["drift"]])
        intercepts[self._anchors] = self._targets
        return fixed | {"mean": intercepts[:n], "drift": intercepts[n:]}

    def publish(self, params: Tree) -> Tree:
        named = self._units.named(params, self._form)
        shift = self._shift(params, named)
        named["mean"] -= named["loadings"] @ shift
        named["drift"] += shift - named["transition"] @ np.resize(shift, self._form.n_lagged)
        return {name: np.where(own == own, own, named[name]) for name, own in self.fixed.items()}

    @cached_property
    def is_estimated(self) -> Tree:
        """For each published number."""
        held, k = self.published.held, self._form.n_components
        known = self.fixed | {
            "loadings": held["loadings"][:, :k],
            "transition_covariance": held["shocks"][:k, :k],
        }
        return {name: np.isnan(own) for name, own in known.items()}

    def in_words(self) -> Iterator[str]:
        zeros = [
            f"{int(n)} of the {name}s {'is' if n == 1 else 'are'} 0"
            for name in ("mean", "drift")
            if (n := (np.isnan(self._form.fixed[name]) & ~self.is_estimated[name]).sum())
            and self._form.n_columns > 1
        ]
        rules = ["the shocks have a variance of 1"] * bool(self._is_unset.any())
        rules += ["the loadings are lower triangular"] * self.can_rotate + zeros
        if rules:
            yield f"By convention, {text.series(rules)}."


def _widened(basis: Array, form: Form) -> Array:
    """For all the filter's states."""
    wide, k = np.eye(form.n_states), form.n_components
    for start in range(0, form.n_lagged, k):
        wide[start : start + k, start : start + k] = basis
    return wide


def transformed(params: Tree, basis: Array, form: Form) -> Tree:
    """The same model, of the states times `basis`."""
    wide = _widened(basis, form)
    back = np.eye(len(wide) + 1)
    back[:-1, :-1] = np.linalg.inv(wide)
    shocks = np.linalg.qr((wide @ params["shocks"]).T, "r").T
    return params | {
        "transition": wide @ params["transition"] @ back,
        "loadings": params["loadings"] @ back,
        "shocks": shocks * np.where(shocks.diagonal() < 0, -1, 1),
    }
