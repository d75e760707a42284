"""The result of variational EM, which has an ELBO and no likelihood."""

from dataclasses import dataclass
from typing import Any, NoReturn

lazy from matplotlib.figure import Figure

from latentia.errors import InputError
from latentia.inference.fit import Fit
from latentia.models.variational.model import NO_GAP

NO_ERRORS = (
    "A variational fit has no standard errors: it is a posterior, and one that is too narrow where "
    "components overlap. For errors, fit a GaussianMixture with as many components as it uses."
)


@dataclass(frozen=True)
class VariationalFit(Fit):
    """Its `history` holds the ELBO, and its `log_likelihood` is NaN."""

    @property
    def elbo(self) -> float:
        return float(self.history[-1])

    @property
    def _height(self) -> float:
        return self.elbo

    @property
    def aic(self) -> NoReturn:
        raise InputError(self.target.about_bound("An information criterion"))  # type: ignore[attr-defined]

    bic = aic

    def summary(self) -> NoReturn:
        raise InputError("Ask the estimator for its summary.")

    def uncertainty(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NO_ERRORS)

    standard_errors = uncertainty

    def half_steps(self) -> NoReturn:
        raise InputError(NO_GAP)

    def plot(self) -> Figure:
        figure = super().plot()
        figure.axes[0].set_ylabel("ELBO")
        return figure
