"""Estimators whose rows are steps in time."""

from numbers import Integral
from typing import Any

from latentia.core.tree import Array
from latentia.engine.settings import check_number
from latentia.errors import InputTypeError
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.models.structure import Future, Structure
from latentia.models.temporal.forecast import Forecast
from latentia.models.temporal.future import in_order_ahead


class SequentialEstimator[S: Structure](LikelihoodEstimator[S]):
    """The base of the estimators that can filter and forecast."""

    def filter(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """The hidden state, given each sequence up to and including each step.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        **sides
            `lengths` or `sequences`, `time`, and any `labels` and covariates, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The probabilities of a chain's states, or the means of a continuous state.
        """
        return self._each_row(lambda own, rows: own.filtered(rows), X, y, **sides)

    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        level: float = 0.95,
        future_covariates: Any = None,
        **sides: Any,
    ) -> Forecast:
        """Predict the state and the columns after the end of each sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The steps so far.
        n_steps : int
            How many steps ahead.
        level : float
            The coverage of the prediction intervals.
        future_covariates : array-like or table of shape (n_sequences * n_steps, n_covariates)
            For a model with covariates, their values at each row of the result.
        **sides
            `lengths` or `sequences`, `time`, and any `labels` and covariates, as in `fit`.

        Returns
        -------
        Forecast
            The columns' `mean`, `variance`, `lower` and `upper`, the `states` and the `time`. Each
            has a row for every step ahead of the first sequence, then of the next.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> ahead = lt.HiddenMarkovModel(2).fit(geyser).forecast(geyser, n_steps=2)
        >>> ahead.mean["waiting"].round().to_list()
        [67.0, 73.0]
        """
        if isinstance(X, Integral):
            raise InputTypeError(f"forecast needs the steps so far: call forecast(X, n_steps={X}).")
        return self._forecast(
            X, None, n_steps, level, {"future_covariates": future_covariates}, sides
        )

    def _forecast(
        self,
        X: Any,
        y: Any,
        n_steps: int,
        level: float,
        known_ahead: dict[str, Any],
        sides: dict[str, Any],
    ) -> Forecast:
        """`known_ahead` has the tables of a `Future`, as the user holds them."""
        check_number("n_steps", n_steps, 1)
        structure, past = self._read(X, y, **sides)
        found = [
            (None, None) if own is None else in_order_ahead(own, past, n_steps, name)
            for name, own in known_ahead.items()
        ]
        future = Future(n_steps, *(table for table, _ in found))
        time = next((own for _, own in found if own), None)
        return Forecast._of(structure, past, future._replace(time=time), level)
