"""What the mixture estimators share."""

import os
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from latentia import storage
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs, gather
from latentia.data.outputs import as_frame, overwritten, to_user
from latentia.engine.driver import Callback
from latentia.engine.settings import Settings, check_choice, check_number, generator
from latentia.errors import FitWarning, InputError
from latentia.estimators.conditional import Conditional
from latentia.fitting import completion
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit, aic, bic, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.schema import MIXED_KINDS
from latentia.fitting.subject import read
from latentia.inference.uncertainty import Uncertainty
from latentia.models.partitions import KINDS
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise
from latentia.report.tables import parameter_columns
from latentia.text import Summary
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator was used before `fit`."""


class ConvergenceWarning(FitWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The fit stopped before it reached the maximum."""


class MixtureEstimator(BaseEstimator):  # type: ignore[misc]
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
        inputs = self._gather(
            X, y, sample_weight=sample_weight, labels=labels, covariates=covariates
        )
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
        self._warn()
        return self

    def _gather(self, X: Any, y: Any, **sides: Any) -> Inputs:
        inputs = gather(X, mixed=self._recipe().kind in MIXED_KINDS, **sides)
        if np.asarray(y).shape[:1] not in ((), (inputs.table.n_rows,)):
            raise InputError("y is not used, and is not one value a row. Pass settings by keyword.")
        return inputs

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _start(self, inputs: Inputs) -> Tree | None:
        return None

    def _settings(self, callback: Callback | None = None) -> Settings:
        if (kind := getattr(self, "init_params", None)) is not None:
            check_choice("init_params", kind, KINDS)
        return Settings(
            self.algorithm, self.tol, self.max_iter, self.n_init, kind and [kind],
            self.random_state, self.n_jobs, callback,
        )  # fmt: skip

    def _warn(self) -> None:
        for message in self._fit.warnings:
            warnings.warn(message, FitWarning, stacklevel=3)
        for message in self.result_.about_convergence() if self.tol else ():
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _adopt(self, fit: MixtureFit) -> Self:
        """Take on the attributes of `fit`, and lose those of any before it."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._fit, self._fitted_settings, schema = fit, self.get_params(), fit.schema
        result = self.result_ = fit.result
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, fit.n_parameters
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self.n_features_in_ = len(schema.features)
        if isinstance(schema.features[0], str):
            self.feature_names_in_ = np.array(schema.features, dtype=object)
        if schema.classes:
            self.classes_ = self._named(np.arange(fit.density.size))
        self._publish({name: values.copy() for name, values in fit.density.publish().items()})
        return self

    def _publish(self, estimates: Tree) -> None:
        for name, values in estimates.items():
            setattr(self, f"{name}_", values)

    def _require(self, *attributes: str) -> None:
        if not all(hasattr(self, attribute) for attribute in attributes):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _density(self) -> Density:
        self._require("result_")
        return Density(self._fit.schema, self._fit.density.params, self.n_jobs)

    def _read(self, X: Any, y: Any = None, **sides: Any) -> tuple[Density, Inputs]:
        density = self._density()
        return density, read(density.schema, X, y, **sides)

    def _named(self, components: Array) -> Array:
        if not (hasattr(self, "_fit") and self._fit.schema.classes):
            return components
        labels = self._fit.schema.component_labels
        return np.array(labels, object if isinstance(labels[0], str) else None)[components]

    def _rng(self, seed: Any = None) -> np.random.Generator:
        seed = self.random_state if seed is None else seed
        return np.random.default_rng() if seed is None else generator(seed)

    def predict_proba(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each component's posterior probability, of shape (n_samples, n_components)."""
        density, inputs = self._read(X, y, **sides)
        return density.probabilities(inputs)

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
        from matplotlib import pyplot  # noqa: PLC0415 - Matplotlib is slow to load

        from latentia.report.plots import draw_mixture  # noqa: PLC0415

        self._require("result_")
        own = self.result_.data if self.result_.has_data else None
        inputs = own if X is None else self._read(X, y, **sides)[1]
        if inputs is not None:
            self._fit.density.score_rows(inputs)  # which names any bad cell
        return draw_mixture(pyplot.figure(), self._fit.density, inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `lt.load`, with its errors if they are quick, and no rows."""
        self._require("result_")
        affordable_errors(self._fit)
        storage.save(path, self._fit, self._fitted_settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class DensityEstimator(MixtureEstimator):
    """A model of all the columns of X."""

    def fit_predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Fit to `X`, and return each row's most probable component."""
        return self.fit(X, **sides).predict(X, **sides)

    def predict(self, X: Any, **sides: Any) -> Array:
        """Each row's most probable component: its number, or its name if the labels had names."""
        density, inputs = self._read(X, **sides)
        return self._named(density.labels(inputs))

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, Array]:
        """Random rows and their components, in order of component.

        With `covariates`, there is one row for each of theirs, in their order. With no
        `random_state`, each call gives new rows.
        """
        density = self._density()
        check_number("n_samples", n_samples, 1)
        given = None if covariates is None else gather(covariates).table
        if given and not density.schema.covariates:
            raise InputError("The model was fitted without covariates, so it needs none here.")
        table, components = completion.sample(
            density, given.n_rows if given else n_samples, given, self._rng()
        )
        return self._as_sample(table), self._named(components)

    def _as_sample(self, table: Any) -> Any:
        return to_user(table)

    def impute(
        self,
        X: Any,
        *,
        draw: bool = False,
        return_variance: bool = False,
        random_state: Any = None,
        **sides: Any,
    ) -> Any:
        """A copy of `X` with its missing cells filled, given each row's other cells.

        Each gets its conditional mean, or its most probable category, or with `draw` a random
        value. `return_variance` adds an array of the fitted columns' conditional variances, which
        for a category is the chance that it is wrong.
        """
        schema, table = self._density().schema, as_table(X, mixed=True)
        if table.names and set(table.names) > (used := {*schema.keys}):
            used |= {name for names in schema.named.values() for name in names}
            used |= {name for name in sides.values() if isinstance(name, str)}
            table = table.select([j for j, key in enumerate(table.keys) if key in used])
        density, inputs = self._read(table, **sides)
        if draw and return_variance:
            raise InputError("A draw has no variance. Ask for one or the other.")
        found = completion.impute(density, inputs, self._rng(random_state) if draw else None)
        filled = overwritten(X, found.table, found.changed)
        return (filled, found.variances.T) if return_variance else filled

    def conditional(self, given: Any, **sides: Any) -> Conditional:
        """The distribution of the other columns, for each row of `given`: a table or a dict."""
        return Conditional(self._density(), given, sides, self._rng)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
