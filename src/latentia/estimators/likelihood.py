"""What every estimator with a density shares."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from latentia.data.inputs import Inputs, gather
from latentia.data.outputs import as_frame
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.estimators.base import Estimator, new_figure
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit, aic, bic, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.schema import MIXED_KINDS
from latentia.fitting.subject import read
from latentia.inference.uncertainty import Uncertainty
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise
from latentia.report.tables import parameter_columns
from latentia.text import Summary
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LikelihoodEstimator(Estimator[MixtureFit]):
    """`sides` are the keywords `sample_weight`, `labels` and `covariates`, as in `fit`."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit to `X`: an array, a list, a dict of columns, or a pandas, Polars or Arrow table.

        NaN and null are missing cells. `y` is ignored, except by a regression. Each of the rest
        has values for every row, or names columns of `X`.

        Parameters
        ----------
        sample_weight
            How many times each row counts.
        labels
            Known components, by number or by name. Missing or -1 where unknown.
        covariates
            Columns on which the shares depend, by a multinomial logit.
        """
        return self._fit_to(X, y, sample_weight=sample_weight, labels=labels, covariates=covariates)

    def _fit_to(self, X: Any, y: Any, **sides: Any) -> Self:
        inputs = self._gather(X, y, **sides)
        every = getattr(self, "verbose_interval", 10)
        check_number("verbose_interval", every, 1)
        with progress(every if self.verbose else 0) as callback:
            fit = fit_mixture(
                inputs, self._recipe(), self._settings(callback),
                given=self._start(inputs), keep_path=self.keep_path,
            )  # fmt: skip
        self._adopt(fit)
        if self.verbose:
            print(*self.result_.account(), sep="\n")
        self._warn(depth=4)
        return self

    def _gather(self, X: Any, y: Any, **sides: Any) -> Inputs:
        inputs = gather(X, mixed=self._recipe().kind in MIXED_KINDS, **sides)
        _check_unused(y, inputs)
        return inputs

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _start(self, inputs: Inputs) -> Tree | None:
        return None

    def _describe(self, fit: MixtureFit) -> None:
        self._name_features(fit.schema.features)
        if fit.schema.classes:
            self.classes_ = self._named(np.arange(fit.density.size))
        self._publish({name: values.copy() for name, values in fit.density.publish().items()})

    def _publish(self, estimates: Tree) -> None:
        for name, values in estimates.items():
            setattr(self, f"{name}_", values)

    def _density(self) -> Density:
        self._require("result_")
        return Density(self._fit.schema, self._fit.density.params, self.n_jobs)

    def _read(self, X: Any, y: Any = None, **sides: Any) -> tuple[Density, Inputs]:
        density = self._density()
        inputs = read(density.schema, X, y, **sides)
        _check_unused(None if density.schema.is_regression else y, inputs)
        return density, inputs

    def _named(self, components: Array) -> Array:
        if not (hasattr(self, "_fit") and self._fit.schema.classes):
            return components
        labels = self._fit.schema.component_labels
        return np.array(labels, object if isinstance(labels[0], str) else None)[components]

    def score_samples(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each row's log-density, of shape (n_samples,)."""
        density, inputs = self._read(X, y, **sides)
        return density.score_rows(inputs)

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
        density, inputs = self._read(X, y, **sides)
        return density.log_likelihood(inputs), inputs.table.total

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        covariates: Any = None,
        **sides: Any,
    ) -> float:
        """The mean log-density of the rows."""
        sides |= {"sample_weight": sample_weight, "labels": labels, "covariates": covariates}
        log_likelihood, n_rows = self._total(X, y, sides)
        return log_likelihood / n_rows

    def bic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        log_likelihood, n_rows = self._total(X, y, sides)
        return bic(log_likelihood, self._n_parameters(), n_rows)

    def aic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return aic(self._total(X, y, sides)[0], self._n_parameters())

    def _n_parameters(self) -> int:
        return self._density().schema.model().n_parameters

    def standard_errors(self, method: str = "information", **options: Any) -> Tree:
        """Named and shaped like the fitted parameters. See `uncertainty`."""
        self._require("result_")
        return self.result_.standard_errors(method, **options)

    def uncertainty(self, method: str = "information", **options: Any) -> Uncertainty:
        """Errors, intervals and the covariance matrix. See `Fit.uncertainty`."""
        self._require("result_")
        return self.result_.uncertainty(method, **options)

    def summary(self) -> Summary:
        """The estimates, their errors if those are quick, the search and any warnings."""
        self._require("result_")
        return summarise(self._fit, affordable_errors(self._fit))

    def table(self, method: str | None = "information", **options: Any) -> Any:
        """Every estimate with its component, column, error and interval, as a frame.

        It is of the library whose table was fitted, or else of Polars. With `method=None`, it
        has no errors. Coefficients also get a p-value.
        """
        self._require("result_")
        errors = None if method is None else self.uncertainty(method, **options)
        return as_frame(parameter_columns(self._fit, errors), self._fit.schema.library)

    def plot(self, X: Any = None, y: Any = None, **sides: Any) -> "Figure":
        """A picture of the components, over the rows of `X`, or else those that were fitted."""
        from latentia.report.plots import draw_fit  # noqa: PLC0415 - slow to load

        self._require("result_")
        own = self.result_.data if self.result_.has_data else None
        inputs = own if X is None else self._read(X, y, **sides)[1]
        if inputs is not None:
            self._fit.density.score_rows(inputs)  # which names any bad cell
        return draw_fit(new_figure(), self._fit, inputs)

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        return self.result_.data if self.result_.is_current else None, affordable_errors(self._fit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `lt.load`, with its errors if they are quick, and no rows."""
        self._require("result_")
        affordable_errors(self._fit)
        super().save(path)


class Grouping(LikelihoodEstimator):
    """Its hidden variable is a component."""

    def predict_proba(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each component's posterior probability, of shape (n_samples, n_components)."""
        density, inputs = self._read(X, y, **sides)
        return density.probabilities(inputs)


def _check_unused(y: Any, inputs: Inputs) -> None:
    """In its place, a setting such as `lengths` would be lost in silence."""
    if y is not None and np.asarray(y).shape[:1] != (inputs.table.n_rows,):
        raise InputError("y is not used, and is not one value a row. Pass settings by keyword.")
