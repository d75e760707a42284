"""The constraints on Gaussian covariances, by mclust's codes.

The three letters are for the volume, the shape and the axes: E for equal in all components, V for
variable, and I for round or along the columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.families.base.forms import Diagonal, Form, Matrix
from latentia.kernels import spectral

CODES = (
    "EII", "VII", "EEI", "VEI", "EVI", "VVI",
    "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV",
)  # fmt: skip
NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
COVARIANCE_TYPES = (*NAMES, *CODES, "E", "V")
_NO_AXES = np.empty((0, 0, 0, 0))


def check_covariance_type(covariance_type: Any, n_columns: int) -> None:
    check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    if len(covariance_type) == 1 and n_columns > 1:
        raise InputError(
            f"covariance_type {covariance_type!r} is for one column, and there are {n_columns}. "
            f"Use {covariance_type * 3!r}."
        )


def all_structures(n_columns: int) -> list[str]:
    return ["E", "V"] if n_columns == 1 else list(CODES)


def same_structure(one: str, other: str) -> bool:
    return NAMES.get(one, one) == NAMES.get(other, other)


@dataclass(frozen=True)
class CovarianceStructure:
    code: str
    correlated: bool
    tied: bool
    spherical: bool
    spectral: bool
    """Whether some of the volume, shape and axes are shared, and others not."""

    @classmethod
    def of(cls, covariance_type: str, n_columns: int) -> CovarianceStructure:
        code = NAMES.get(covariance_type, covariance_type)
        if n_columns == 1:
            code = "EEI" if code[0] == "E" else "VVI"
        mixed = "E" in code and "V" in code
        return cls(code, code[2] != "I", "V" not in code, code[1] == "I", mixed)

    @cached_property
    def form(self) -> Form:
        return Matrix() if self.correlated else Diagonal()

    @property
    def is_affine(self) -> bool:
        """Whether any linear change of the columns keeps the structure."""
        return self.correlated and self.code[1] == self.code[2]

    def contains(self, other: CovarianceStructure) -> bool:
        """Whether it can give every set of covariances that `other` can."""
        return all(
            "IEV".index(a) >= "IEV".index(b) for a, b in zip(self.code, other.code, strict=True)
        )

    def copies(self, n_components: int) -> tuple[int, int, int]:
        """How many volumes, shapes and sets of axes there are."""
        volumes, shapes, axes = ({"I": 0, "E": 1, "V": n_components}[c] for c in self.code)
        return volumes, shapes, axes

    def n_parameters(self, n_components: int, d: int) -> int:
        volumes, shapes, axes = self.copies(n_components)
        return volumes + shapes * (d - 1) + axes * d * (d - 1) // 2

    def pool(self, values: Array) -> Array:
        """Sum, over the components that share a covariance, anything shaped like one."""
        return values.sum(-1 - self.form.rank, keepdims=True) if self.tied else values

    def rows_needed(self, d: int) -> int:
        if self.tied:
            return 1
        return d + 1 if self.correlated and "V" in self.code[1:] else 2


def fit_spectral(
    structure: CovarianceStructure,
    scale: Array,
    spreads: Array,
    rows: Array,
    floors: Array,
    previous: Tree,
) -> Tree:
    """The covariances of a spectral structure that best suit each component's own `spreads`.

    Besides them and their whiteners, it gives the "axes", and the variances along them as
    "lengths", both for the columns divided by `scale`. The floor holds along each axis.
    """
    form, (k, d) = structure.form, floors.shape[-2:]
    shares = (rows / rows.sum(axis=-1, keepdims=True)).reshape(-1, k)
    turned: Array = _NO_AXES
    axes: Array = _NO_AXES
    if structure.correlated:
        units = np.outer(scale, scale)
        cold = np.eye(d) + np.zeros((len(shares), structure.copies(k)[2], d, d))
        axes = previous.get("axes", cold).reshape(cold.shape).copy()
        turned = axes.swapaxes(-1, -2) @ (spreads / units).reshape(-1, k, d, d) @ axes
    lengths, on_floor = spectral.fit(
        turned, form.diagonal(spreads).reshape(-1, k, d).copy(), shares,
        (floors / scale**2).reshape(-1, k, d), axes,
        structure.code[0] == "E", structure.code[1] == "E", "axes" not in previous,
    )  # fmt: skip
    stack = rows.shape[:-1]
    axes = axes.reshape(*stack, -1, d, d) if structure.correlated else axes
    fitted = compose(structure, scale, lengths.reshape(floors.shape), axes)
    if on_floor.any() and "lengths" in previous:
        # The floors move with the axes, so there a step can lose what the last one gained.
        def q(params: Tree) -> Array:
            white = form.diagonal(form.sandwich(params["whiteners"], spreads))
            terms = 2 * np.log(form.diagonal(params["whiteners"])) - white
            return np.asarray((terms.sum(axis=-1) * rows).sum(axis=-1))

        worse = on_floor.reshape(stack) & (q(fitted) < q(previous))
        for name, leaf in fitted.items():
            leaf[worse] = previous[name][worse]
    return fitted


def compose(structure: CovarianceStructure, scale: Array, lengths: Array, axes: Array) -> Tree:
    if not structure.correlated:
        return {"covariances": lengths, "whiteners": lengths**-0.5, "lengths": lengths.copy()}
    factors = scale[:, None] * axes * np.sqrt(lengths)[..., None, :]
    covariances = factors @ factors.swapaxes(-1, -2)
    covariances, whiteners = Matrix().clip(covariances, 1e-14 * covariances.diagonal(0, -2, -1))
    return {"covariances": covariances, "whiteners": whiteners, "lengths": lengths, "axes": axes}
