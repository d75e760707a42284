"""A model from values that the user has assigned. It is a form in which everything is fixed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.constraints import real, semidefinite
from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.errors import InputError
from latentia.models.state_space.conventions import Conventions
from latentia.models.state_space.form import Form, shapes_of
from latentia.models.state_space.identification import n_unidentified
from latentia.models.state_space.matrices import companion
from latentia.models.state_space.passes import System
from latentia.models.state_space.units import Units


def options_for(
    options: Mapping[str, Any], known: KnownValues, n_named: int
) -> tuple[dict[str, Any], int]:
    """With the sizes that the values show, and the number of columns."""
    arrays = {name: known.array(name) for name in known.values}
    shown = [len(own) for name in ("transition_covariance", "transition", "drift")
             if (own := arrays.get(name)) is not None and own.ndim > (name != "drift")]  # fmt: skip
    k = shown[0] if shown else options["n_components"]
    if not shown and np.ndim(arrays.get("loadings", 0)) == 2:
        k = arrays["loadings"].shape[1]
    sizes = [n_named] + [known.size(name) for name in ("mean", "noise") if name in arrays]
    n = arrays["loadings"].size // max(k, 1) if "loadings" in arrays and not n_named else max(sizes)
    found = dict(options, n_components=k)
    found["drift"] = bool(options["drift"] or np.any(arrays.get("drift", 0)))
    if "transition" in arrays:
        found["order"] = max(arrays["transition"].size // max(k * k, 1), 1)
    if np.ndim(arrays.get("noise", 0)) == 2 and n > 1:
        found["noise"] = "full"
    return found, max(n, 1)


def given_model(form: Form, known: KnownValues, fitted: Units | None) -> tuple[Form, Tree, int]:
    """Its form and parameters, and unless it was `fitted`, how many a fit would identify."""
    n, k = form.n_columns, form.n_components
    is_full = "noise" in known.values and known.array("noise").ndim == 2 and n > 1
    kind = "full" if is_full or form.noise == "full" else "diag"
    values = {}
    for name, shape in shapes_of(n, k, form.order, kind).items():
        default = np.nan_to_num(form.fixed[name]) if name in ("drift", "mean") else form.fixed[name]
        if name in known.values or np.isnan(default).any():
            is_covariance = name in ("transition_covariance", "noise") and len(shape) == 2
            values[name] = known.get(name, shape, semidefinite if is_covariance else real)
        else:
            values[name] = default
    if kind == "diag" and values["noise"].min() < 0:
        raise InputError("noise must have no negative variance.")
    given = replace(form, noise=kind, fixed=values)
    units = Units.of(given, fitted.centre if fitted else values["mean"], _scales(values))
    params = units.params(values, given) | {"units": units.leaf}
    return given, params, 0 if fitted else _n_identified(form, units)


def _scales(values: Tree) -> Array:
    """The deviation that the noise and the nearest shocks give each column."""
    noise, square = values["noise"], companion(values["transition"])
    variances = noise.diagonal() if noise.ndim == 2 else noise
    k, effects = (
        len(values["drift"]),
        values["loadings"] @ np.eye(len(values["drift"]), len(square)),
    )
    for lag in range(len(square)):
        added = np.vecdot(effects[:, :k] @ values["transition_covariance"], effects[:, :k])
        variances, effects = variances + added * (lag == 0 or variances == 0), effects @ square
    return np.asarray(np.sqrt(np.where(variances > 0, variances, 1)))


def _n_identified(form: Form, like: Units) -> int:
    units = Units.of(form, like.centre, like.scale)
    layout = Conventions(form, units).published
    return layout.size - n_unidentified(form, units, layout, System(form, units))
