"""`GaussianMixture`, with scikit-learn's parameters, attributes and methods."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, DensityMixin

from latentia.data.table import Table, as_table, matching
from latentia.engine.settings import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Settings,
    check_choice,
    check_number,
    generator,
)
from latentia.errors import FitWarning, InputError
from latentia.fitting import shapes
from latentia.fitting.density import GaussianDensity
from latentia.fitting.gaussian_mixture import aic, bic, check_request, fit_gaussian_mixture
from latentia.inference.uncertainty import Uncertainty
from latentia.models.partitions import KINDS
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise
from latentia.text import Summary
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator was used before `fit`."""


class ConvergenceWarning(FitWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The fit stopped before it reached the maximum."""


class GaussianMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of Gaussians, fitted to the maximum of its likelihood.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float
        Stop when no more than this much log-likelihood, in total nats, is still to come.
        With 0, run for exactly `max_iter` iterations.
    reg_covar : float
        Added to every variance. The guard against collapse does not need it.
    max_iter : int
        The most iterations of any one climb on all the rows.
    n_init : int or None
        The number of starts. None lets the search decide. 1 is one climb, with no search.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"} or None
        The kind of start. None mixes the kinds.
    weights_init, means_init, precisions_init : array-like or None
        A start, shaped like `weights_`, `means_` and `precisions_`. Giving any part of one turns
        the search off, and keeps the components in the order given.
    random_state : int, Generator, RandomState or None
        None is a fixed seed, so fits are repeatable.
    warm_start : bool
        Start from the last fit, if there is one.
    verbose : int
        Print the log-likelihood every `verbose_interval` iterations, and how the fit ended.
    verbose_interval : int
    algorithm : {"auto", "em", "gradient"}
        "auto" accelerates EM. "em" is the plain iteration. "gradient" takes no M-steps.
    n_jobs : int or None
        Threads. None is every core. The result does not depend on it.
    keep_path : bool
        Keep each step's parameters, for `result_.path` and `result_.half_steps()`.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        (n_components, n_features, n_features) if "full", (n_features, n_features) if "tied",
        (n_components, n_features) if "diag", and (n_components,) if "spherical".
    log_likelihood_ : float
        The total, in nats, for the parameters above.
    lower_bound_ : float
        The same for one row, on average.
    lower_bounds_ : list of float
        `lower_bound_` after each iteration.
    converged_ : bool
    n_iter_ : int
        The iterations of the last climb on all the rows.
    n_parameters_ : int
    result_ : Fit
        The history, the reason for stopping, and the search's findings.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting a table whose columns have names.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.GaussianMixture(2).fit(lt.datasets.heights()["height_cm"])
    >>> model.means_.round(1).ravel()
    array([163.2, 176.9])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = DEFAULT_TOL,
        reg_covar: float = 0.0,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        init_params: str | None = None,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        keep_path: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.keep_path = keep_path

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to `X`: an array, a list, or a pandas, Polars or Arrow table. `y` is ignored."""
        warm = self.warm_start and hasattr(self, "result_")
        table = self._like_training(X) if warm else as_table(X)
        check_request(table, self.n_components, self.covariance_type)
        check_number("reg_covar", self.reg_covar, 0.0)
        check_number("verbose_interval", self.verbose_interval, 1)
        if self.init_params is not None:
            check_choice("init_params", self.init_params, KINDS)
        given = self._last_fit(table) if warm else self._given_start(table)
        with progress(self.verbose_interval if self.verbose else 0) as callback:
            kinds = None if self.init_params is None else [self.init_params]
            settings = Settings(
                self.algorithm, self.tol, self.max_iter, self.n_init, kinds,
                self.random_state, self.n_jobs, callback,
            )  # fmt: skip
            self._fit = fit_gaussian_mixture(
                table, self.n_components, self.covariance_type, settings,
                ridge=self.reg_covar, given=given, keep_path=self.keep_path,
            )  # fmt: skip
        self._publish(table)
        if self.verbose:
            print(*self.result_.account(), sep="\n")
        for message in self._fit.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        for message in self.result_.about_convergence() if self.tol else ():
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit to `X`, and return each row's most probable component."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> Array:
        """Each row's most probable component, of shape (n_samples,)."""
        return self._density().labels(self._like_training(X))

    def predict_proba(self, X: Any) -> Array:
        """Each component's posterior probability, of shape (n_samples, n_components)."""
        return self._density().probabilities(self._like_training(X))

    def score_samples(self, X: Any) -> Array:
        """Each row's log-density, of shape (n_samples,)."""
        return self._density().score_rows(self._like_training(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        scores = self.score_samples(X)
        return bic(float(scores.sum()), self._n_parameters(), len(scores))

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return aic(float(self.score_samples(X).sum()), self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows and their components, in order of component.

        With no `random_state`, each call gives new rows.
        """
        density = self._density()
        check_number("n_samples", n_samples, 1)
        rng = np.random.default_rng() if self.random_state is None else generator(self.random_state)
        return density.sample(n_samples, rng)

    def standard_errors(self, method: str = "information", **options: Any) -> Tree:
        """Of the "weights", "means" and "covariances", in their shapes. See `uncertainty`."""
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

    def plot(self, X: Any = None) -> "Figure":
        """A picture of the components, over the rows of `X`, or else those that were fitted."""
        from matplotlib import pyplot  # noqa: PLC0415 - Matplotlib is slow to load

        from latentia.report.plots import draw_mixture  # noqa: PLC0415

        self._require("result_")
        own = self.result_.data if self.result_.has_data else None
        table = own if X is None else self._like_training(X)
        return draw_mixture(pyplot.figure(), self._fit.density, self._fit.labels, table)

    def _n_parameters(self) -> int:
        fitted = getattr(self, "n_parameters_", None)
        return fitted or self._density().model.n_parameters

    def _require(self, *attributes: str) -> None:
        if not all(hasattr(self, attribute) for attribute in attributes):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _given_start(self, table: Table) -> Tree:
        return shapes.checked_start(
            self.weights_init, self.means_init, self.precisions_init,
            self.covariance_type, self.n_components, table.n_columns,
        )  # fmt: skip

    def _last_fit(self, table: Table) -> Tree:
        last = self._density()
        if (len(self.weights_), last.covariance_type) != (self.n_components, self.covariance_type):
            raise InputError("warm_start needs the last fit's n_components and covariance_type.")
        covariances = shapes.from_public(self.covariances_, self.covariance_type, table.n_columns)
        return {**{n: last.params[n] for n in ("weights", "means")}, "covariances": covariances}

    def _publish(self, table: Table) -> None:
        result = self.result_ = self._fit.result
        layout = self.covariance_type, self.n_components, table.n_columns
        whiteners = result.params["whiteners"]
        factors = shapes.transposed(whiteners)
        self.weights_, self.means_ = result.params["weights"].copy(), result.params["means"].copy()
        self.covariances_ = shapes.to_public(result.params["covariances"], *layout)
        self.precisions_cholesky_ = shapes.to_public(factors, *layout)
        precisions = factors @ whiteners if factors.ndim == 3 else factors**2
        self.precisions_ = shapes.to_public(precisions, *layout)
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, self._fit.n_parameters
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self.lower_bound_ = result.log_likelihood / table.n_rows
        self.lower_bounds_ = (result.history[1:] / table.n_rows).tolist()
        self.n_features_in_ = table.n_columns
        if table.names:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _density(self) -> GaussianDensity:
        """From the public attributes, which scikit-learn's users are used to setting by hand."""
        self._require("weights_", "means_", "precisions_cholesky_")
        means = np.array(self.means_, np.float64, order="C")
        k, d = means.shape
        fitted = self._fit.density if hasattr(self, "_fit") else None
        kind = fitted.covariance_type if fitted else self.covariance_type
        factors = shapes.checked_factors(self.precisions_cholesky_, kind, k, d)
        weights = shapes.numbers("weights_", self.weights_, (k,))
        params = {"weights": weights, "means": means, "whiteners": shapes.transposed(factors)}
        same_columns = fitted and fitted.params["means"].shape[1] == d
        informative = fitted.informative if fitted and same_columns else np.arange(d)
        return GaussianDensity(kind, params, informative, self.n_jobs)

    def _like_training(self, X: Any) -> Table:
        """`X`, with the columns that were fitted, in their order."""
        names = list(getattr(self, "feature_names_in_", ()))
        return matching(X, names, np.shape(self.means_)[1], type(self).__name__)
