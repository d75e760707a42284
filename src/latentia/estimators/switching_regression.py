"""`SwitchingRegression`: a regression whose coefficients follow a hidden Markov chain."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from latentia.core.tree import Array
from latentia.data.table import Table
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, check_number
from latentia.errors import InputTypeError
from latentia.estimators.chain import ChainEstimator
from latentia.estimators.regression import RegressionEstimator
from latentia.models.switching.structure import SwitchingStructure
from latentia.models.temporal.forecast import Forecast


class SwitchingRegression(
    RegressionEstimator[SwitchingStructure], ChainEstimator[SwitchingStructure]
):
    """A regression of `y` on `X` and on its own past, with coefficients for each hidden state.

    Rows are steps in time, and the states follow one another in a Markov chain. Every method that
    takes rows also takes `lengths` or `sequences`, and `time`, as `fit` does.

    Parameters
    ----------
    n_components : int
        The number of states, or regimes.
    family : {"gaussian", "poisson", "binomial", "negative_binomial"}
        As in `RegressionMixture`. A Gaussian `y` may have several columns.
    lags : int
        How many of the last values of `y` are predictors, under names such as "y_lag1". The
        likelihood takes that many rows as given, at the start and after each missing response.
    common : list of str
        Terms with one coefficient for all states, which may include "intercept".
    equal_scale : bool
        One residual deviation, or one covariance matrix, for all states.
    initial : {"estimated", "stationary"}
        The distribution of the first state that is modelled.
    fixed : dict or None
        To hold, under "startprob", "transmat", "intercept", "coef", and for one response "scale" or
        "size", with NaN where free.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `HiddenMarkovModel`.

    Attributes
    ----------
    intercept_, coef_ : array of shape (n_components,) and (n_components, n_terms)
        Each state's coefficients. With several responses, they and `scale_` have an axis of
        responses after that of states.
    terms_ : list of str
        The names of the last axis of `coef_`: those of X, and then the lags, latest first.
    scale_, size_ : array of shape (n_components,)
        As in `RegressionMixture`.
    covariances_ : array of shape (n_components, n_responses, n_responses)
        Of the residuals of several responses.
    startprob_, transmat_, transition_intercept_, transition_coef_, start_coef_, weights_
        As in `HiddenMarkovModel`.
    log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.SwitchingRegression(2, lags=1).fit(None, lt.datasets.faithful()["waiting"])
    >>> model.terms_, model.coef_.shape
    (['waiting_lag1'], (2, 1))
    """

    _kind = SwitchingStructure
    _parameter_names = (
        "startprob", "start_intercept", "start_coef", "transmat", "transition_intercept",
        "transition_coef", "weights", "intercept", "coef", "scale", "size", "covariances",
    )  # fmt: skip

    def __init__(
        self,
        n_components: int = 1,
        family: str = "gaussian",
        *,
        lags: int = 0,
        common: Sequence[str] | None = (),
        equal_scale: bool = False,
        initial: str = "estimated",
        fixed: Mapping[str, Any] | None = None,
        prior: Any = None,
        algorithm: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_path: bool = False,
    ) -> None:
        self._remember(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Any = None,
        sequences: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        weight_type: str | None = None,
        labels: Any = None,
        covariates: Any = None,
        start_covariates: Any = None,
        offset: Any = None,
        clusters: Any = None,
        strata: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Estimate the parameters from the steps in `y`, which by default are one sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features), or None
            The predictors, if there are any besides the lags.
        y : array-like of shape (n_samples,) or (n_samples, n_responses), or names of columns
            The response, with NaN where it is missing.
        lengths, sequences, time, sample_weight, weight_type, labels, covariates, start_covariates
            As in `HiddenMarkovModel.fit`. A column that is named as a covariate stays a predictor.
        offset : array-like of shape (n_samples,), str or None
            What is added to the linear predictor, such as the log of an exposure.
        clusters, strata, checkpoint
            As in `HiddenMarkovModel.fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import latentia as lt
        >>> rows = lt.datasets.economy().select("quarter", "growth")
        >>> lt.SwitchingRegression(2, lags=1).fit(rows, "growth").scale_.round(1)
        array([4.1, 1.6])
        """
        sides = {name: own for name, own in locals().items() if name not in ("self", "__class__")}
        return self._fit_to(**sides)

    def predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """The mean of each response one step ahead, given the rows before it and its predictors.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features), or None
            The predictors.
        y : array-like of shape (n_samples,) or (n_samples, n_responses), names or None
            The responses, which tell of the states and give the lags.
        **sides
            `lengths` or `sequences`, `time`, and any covariates and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_responses)
            NaN where a row lacks a lag. For the states, use `predict_component`.

        Examples
        --------
        >>> import latentia as lt
        >>> growth = lt.datasets.economy()["growth"]
        >>> lt.SwitchingRegression(2, lags=1).fit(None, growth).predict(None, growth[:3]).round()
        array([nan,  5.,  2.])
        """
        return super().predict(X, y, **sides)

    def forecast(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        n_steps: int = 1,
        *,
        level: float = 0.95,
        future_X: Any = None,
        future_covariates: Any = None,
        future_offset: Any = None,
        **sides: Any,
    ) -> Forecast:
        """Predict the states and the response after the end of each sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features), or None
            The predictors so far.
        y : array-like of shape (n_samples,) or (n_samples, n_responses), or names of columns
            The responses so far.
        n_steps : int
            How many steps ahead.
        level : float
            The coverage of the prediction intervals.
        future_X, future_covariates, future_offset : array-like or table, or None
            For a model that has them, their values at each row of the result.
        **sides
            `lengths` or `sequences`, `time`, and any covariates and `offset`, as in `fit`.

        Returns
        -------
        Forecast
            The response's `mean`, `variance`, `lower` and `upper`, the states' `probabilities` and
            the `time`. For a binomial, they are those of one trial.

        Examples
        --------
        >>> import latentia as lt
        >>> waits = lt.datasets.faithful()["waiting"]
        >>> lt.SwitchingRegression(2, lags=1).fit(None, waits).forecast(None, waits, 3).mean.shape
        (3, 1)
        """
        if isinstance(X, Integral) or isinstance(y, Integral):
            raise InputTypeError("forecast needs the steps so far: call forecast(X, y, n_steps).")
        known_ahead = {
            "future_covariates": future_covariates,
            "future_X": future_X,
            "future_offset": future_offset,
        }
        return self._forecast(X, self._given(y), n_steps, level, known_ahead, sides)

    def sample(self, X: Any, y: Any = None, **sides: Any) -> tuple[Array, Array]:
        """Draw states and responses. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features), int or None
            The predictors, or if there are none, the number of steps.
        y : array-like of shape (n_samples,) or (n_samples, n_responses), names or None
            Its first `lags` rows in each sequence are kept. By default, lags start at the mean.
        **sides
            `lengths` or `sequences`, `time`, and any covariates and `offset`, as in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_responses)
        states : ndarray of shape (n_samples,)

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.SwitchingRegression(2, lags=1).fit(None, lt.datasets.economy()["growth"])
        >>> y, states = model.sample(5)
        >>> y.shape, states.shape
        ((5,), (5,))
        """
        if isinstance(X, Integral):
            check_number("The number of steps", X, 1)
            return self._redrawn(Table((np.empty((int(X), 0)),)), y, sides)
        return self._redrawn(X, y, sides)
