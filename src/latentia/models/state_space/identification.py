"""How many parameters are identified: the rank of their scores, at a generic point."""

from collections import Counter
from dataclasses import replace

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.models.state_space.conventions import Conventions
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries, Roots
from latentia.models.state_space.passes import Series, System
from latentia.models.state_space.starts import feasible
from latentia.models.state_space.units import Units

RANK = 1e-9  # of the largest singular value


def n_unidentified(form: Form, units: Units, layout: FreeEntries, system: System) -> int:
    """The directions of `layout`, which is the published one, along which no likelihood changes."""
    if len(kept := _telling_columns(form)) < form.n_columns:
        form = replace(form, fixed=_of_columns(form.fixed, kept))
        units = units._replace(centre=units.centre[kept], scale=units.scale[kept])
        layout, system = Conventions(form, units).published, System(form, units)
    if not layout.size:
        return 0
    rng = np.random.default_rng(0)
    params = feasible(layout, system, _generic(layout, form, rng))
    roots, n_steps = Roots(layout, params), 2 * form.n_lagged + 6
    marks, weights, scores = np.zeros(n_steps), np.ones(n_steps), []
    marks[0] = 1
    with_pins = layout.has_free_coefficients and bool(form.diffuse.any())
    for values in rng.normal(size=(layout.size + 1, form.n_columns, n_steps)):
        sums, _ = system.expect(params, Series(values, marks, weights, n_steps), with_pins)
        scores.append(roots.gradient(params, sums))
    sizes = np.linalg.svdvals(scores / np.sqrt(roots.curvature(params, sums) + RANK))
    return layout.size - int(np.count_nonzero(sizes > RANK * max(sizes[0], 1)))


def _telling_columns(form: Form) -> Array:
    """Past a few columns with the same fixed values, each further one is identified."""
    fixed, most = form.fixed, 2 * form.n_components + 3
    if form.n_columns <= most:
        return np.arange(form.n_columns)
    noise = np.sort(np.sign(fixed["noise"])) if form.noise == "full" else np.sign(fixed["noise"])
    patterns = np.c_[fixed["loadings"], np.isnan(fixed["mean"]), noise]
    seen, kept = Counter[bytes](), []
    for j, pattern in enumerate(np.nan_to_num(patterns, nan=np.inf)):
        seen[pattern.tobytes()] += 1
        kept += [j] * (seen[pattern.tobytes()] <= most)
    return np.array(kept)


def _of_columns(fixed: Tree, kept: Array) -> Tree:
    noise = fixed["noise"][np.ix_(*[kept] * fixed["noise"].ndim)]
    return fixed | {
        "mean": fixed["mean"][kept],
        "loadings": fixed["loadings"][kept],
        "noise": noise,
    }


def _generic(layout: FreeEntries, form: Form, rng: np.random.Generator) -> Tree:
    """No entry is near 0, where an effect could vanish by chance."""
    draws = {name: rng.uniform(-0.5, 0.5, own.shape) for name, own in layout.held.items()}
    guess = {name: own + np.copysign(0.5, own) for name, own in draws.items()}
    guess["transition"] /= np.sqrt(form.n_lagged)
    guess["shocks"] = guess["shocks"] / (3 * form.n_states) + np.eye(form.n_states)
    return guess | {"noise": guess["noise"] / 2}
