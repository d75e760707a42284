"""`RegressionMixture`: a regression whose coefficients differ between hidden groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.outputs import decoded, filled_column
from latentia.data.table import Table
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.errors import InputError
from latentia.estimators.discrete import SHARES, DiscreteEstimator
from latentia.fitting.chunkwise import Totals
from latentia.models.mixture.regression import RegressionMixtureStructure


class RegressionMixture(DiscreteEstimator[RegressionMixtureStructure]):
    """A mixture of regressions of `y` on `X`, each with an intercept.

    Text predictors become dummies, with the first level as the reference. A missing response is
    integrated out, and a missing predictor is an error.

    Parameters
    ----------
    n_components : int
        The number of regressions.
    family : {"gaussian", "poisson", "binomial", "negative_binomial"}
        The link is the identity, the log for counts, or the logit. A binomial `y` is one column of
        two outcomes, or two columns of successes and failures.
    common : list of str or None
        Terms with one coefficient for all components, which may include "intercept".
    equal_scale : bool
        One residual deviation for all components, or for the negative binomial one size.
    random : list of str or None
        Terms with a Gaussian random effect for each subject, such as ["intercept", "age"]. All
        components share their covariance. It needs the Gaussian family, and `subjects` in `fit`.
    degree : dict or None
        Polynomials, such as {"age": 2}, which adds the term "age^2".
    zero_inflated : bool
        Add a component whose count is always 0.
    noise : bool
        Add a last component for outliers, uniform over the range of `y`.
    fixed : dict or None
        To hold, under "weights", "intercept", "coef", "scale" or "size", with NaN where free.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The components' shares, and then those of any for zeros and for noise.
    intercept_, coef_ : array of shape (n_components,) and (n_components, n_terms)
        Each regression's coefficients, on the scale of the link.
    terms_ : list of str
        The names of the columns of `coef_`.
    scale_ : array of shape (n_components,)
        The residuals' standard deviation. 1 for the other families, which have none.
    size_ : array of shape (n_components,)
        Of the negative binomial, whose variance is mean + mean² / size.
    random_covariance_ : array of shape (n_effects, n_effects)
        Of any random effects, whose terms are `random_terms_`.
    share_intercept_, share_coef_, log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`. The likelihood is that of `y` given `X`.

    Examples
    --------
    >>> import latentia as lt
    >>> birds = lt.datasets.penguins().drop_nulls()
    >>> model = lt.RegressionMixture(2).fit(birds["bill_length_mm"], birds["bill_depth_mm"])
    >>> model.terms_, model.coef_[0].round(1)
    (['bill_length_mm'], array([0.2]))
    """

    _kind = RegressionMixtureStructure
    _parameter_names = (*SHARES, "intercept", "coef", "scale", "size", "random_covariance")

    def __init__(
        self,
        n_components: int = 1,
        family: str = "gaussian",
        *,
        common: Sequence[str] | None = None,
        equal_scale: bool = False,
        random: Sequence[str] | None = None,
        degree: Mapping[Any, int] | None = None,
        zero_inflated: bool = False,
        noise: bool = False,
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

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return super()._inputs(_or_no_columns(X, _given(y), sides), y, **sides)

    def _read(
        self, X: Any, y: Any = None, **sides: Any
    ) -> tuple[RegressionMixtureStructure, Inputs]:
        return super()._read(_or_no_columns(X, y, sides), y, **sides)

    def _batch(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return super()._batch(X, _given(y), **sides)

    def _publish(self, estimates: dict[str, Array]) -> None:
        super()._publish({"scale": np.ones(len(estimates["coef"])), **estimates})
        structure = self._fit.structure
        self.terms_ = structure.design.names
        if structure.has_effects:
            self.random_terms_ = structure.random.names

    def predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """The mean of the response, averaged over the components by their shares.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,), str or None
            With `subjects`, the responses that are known, and NaN for the others. They tell of each
            subject's component and random effects. Without it, every subject is a new one.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            For a binomial, the probability of a success.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> model = lt.RegressionMixture(1).fit(geyser["eruptions"], geyser["waiting"])
        >>> model.predict([2.0, 4.0]).round()
        array([55., 76.])
        """
        return self._each_row(RegressionMixtureStructure.predicted, X, y, **sides)

    def predict_each(self, X: Any, **sides: Any) -> Array:
        """The mean of the response within each component.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        **sides
            `covariates`, if the model was fitted with them.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Components for zeros and for noise are left out.
        """
        return self._each_row(RegressionMixtureStructure.predicted_by_each, X, **sides)

    def random_effects(self, X: Any, y: Any, **sides: Any) -> Array:
        """The posterior means of the random effects, over the components.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,) or str
            The response.
        **sides
            `subjects`, and any `labels`, `covariates` and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_effects)
            Each row has its subject's, in the order of `random_terms_`.
        """
        return self._each_row(RegressionMixtureStructure.random_effects, X, _given(y), **sides)

    def predict_component(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each row's most probable component, given its response.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,), str or None
            The response. Where it is missing or not given, the shares decide.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Numbers from 0, or values of `classes_` if the fitted labels had names.
        """
        return self._each_row(RegressionMixtureStructure.named_labels, X, y, **sides)

    def impute(
        self,
        X: Any,
        y: Any,
        *,
        draw: bool = False,
        return_variance: bool = False,
        random_state: Any = None,
        **sides: Any,
    ) -> Any:
        """Fill the missing responses, given their predictors.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,) or str
            The response, with NaN or null where it is missing.
        draw : bool
            Draw each at random. Otherwise it gets its mean, or the likelier of two named outcomes.
        return_variance : bool
            Also return the conditional variances.
        random_state : int, Generator or None
            For the draws. None is the estimator's.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        filled : ndarray of shape (n_samples,)
            A copy of `y`, or of its successes if it has two columns.
        variances : ndarray of shape (n_samples,)
            Only with `return_variance`. It is 0 for a response that was observed.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> model = lt.RegressionMixture(1).fit(geyser["eruptions"], geyser["waiting"])
        >>> model.impute([2.0, 4.0], [float("nan"), 80.0]).round()
        array([55., 80.])
        """
        structure, inputs = self._read(X, _given(y), **sides)
        found = structure.impute(inputs, self._drawing(draw, return_variance, random_state))
        table = found.table
        table = replace(table, blocks=(table.read().T.round(),)) if table.levels else table
        filled = filled_column(table, 0, found.changed[0], lambda: inputs.table)
        return (filled, found.variances[0]) if return_variance else filled

    def sample(self, X: Any, **sides: Any) -> tuple[Array, Array]:
        """Draw a response for each row of `X`. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            For a binomial, the outcome of one trial.
        components : ndarray of shape (n_samples,)
            The component from which each was drawn.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> model = lt.RegressionMixture(1).fit(geyser["eruptions"], geyser["waiting"])
        >>> y, components = model.sample([2.0, 4.0])
        >>> y.shape, components
        ((2,), array([0, 0]))
        """
        table, components = RegressionMixtureStructure.redraw(*self._read(X, **sides), self._rng())
        return decoded(table, 0), self._structure().by_name(components)

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> Totals:
        return super()._total(X, _given(y), sides)

    def score_samples(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """The log-density of each row's response, given its predictors.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,) or str
            The response, which is required.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return super().score_samples(X, _given(y), **sides)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.required = False, True
        return tags


def _or_no_columns(X: Any, y: Any, sides: dict[str, Any]) -> Any:
    """None, or a frame with no columns, is no predictors."""
    if X is not None and not (hasattr(X, "columns") and not len(X.columns)):
        return X
    others = y, sides.get("offset"), sides.get("subjects"), X
    return next((Table((np.empty((len(own), 0)),)) for own in others if own is not None), X)


def _given(y: Any) -> Any:
    if y is None:
        raise InputError("RegressionMixture requires y to be passed, but the target y is None.")
    return y
