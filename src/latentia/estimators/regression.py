"""Estimators whose components are regressions of `y` on `X`."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs, or_no_columns
from latentia.data.outputs import decoded, filled_column
from latentia.errors import InputError
from latentia.estimators.discrete import DiscreteEstimator
from latentia.fitting.chunkwise import Totals
from latentia.models.regression.structure import RegressionStructure


class RegressionEstimator[S: RegressionStructure[Any]](DiscreteEstimator[S]):
    """The base of the estimators that model a response, given its predictors."""

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return super()._inputs(or_no_columns(X, self._given(y), sides), y, **sides)

    def _batch(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return super()._batch(X, self._given(y), **sides)

    def _given(self, y: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        return y

    def _publish(self, estimates: dict[str, Array]) -> None:
        structure = self._fit.structure
        known = {"scale": np.ones(len(estimates["coef"])), "weights": structure.shares.copy()}
        super()._publish(known | estimates)
        self.terms_ = structure.design.names

    def _redrawn(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[Array, Array]:
        structure, inputs = self._read(X, y, **sides)
        table, components = structure.redraw(inputs, self._rng())
        drawn = table.read().T if structure.n_responses > 1 else decoded(table, 0)
        return inputs.as_given(drawn), structure.by_name(inputs.as_given(components))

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
        return self._each_row(lambda own, rows: own.predicted(rows), X, y, **sides)

    def predict_each(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """The mean of the response within each component.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,), str or None
            The responses, if the model has lags.
        **sides
            `covariates`, if the model was fitted with them.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Components for zeros and for noise are left out.
        """
        return self._each_row(lambda own, rows: own.predicted_by_each(rows), X, y, **sides)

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
        return self._each_row(lambda own, rows: own.named_labels(rows), X, y, **sides)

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
        structure, inputs = self._read(X, self._given(y), **sides)
        found = structure.impute(inputs, self._drawing(draw, return_variance, random_state))
        table, changed, variances = found.as_given(inputs)
        if structure.n_responses > 1:
            return (table.read().T, variances.T) if return_variance else table.read().T
        table = replace(table, blocks=(table.read().T.round(),)) if table.levels else table
        filled = filled_column(table, 0, changed[0], lambda: inputs.table)
        return (filled, variances[0]) if return_variance else filled

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> Totals:
        return super()._total(X, self._given(y), sides)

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
        return super().score_samples(X, self._given(y), **sides)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.required = False, True
        return tags
