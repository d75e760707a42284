"""`HiddenMarkovModel`."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.frames import as_table
from latentia.data.inputs import gather
from latentia.data.outputs import to_user
from latentia.data.sequences import from_lengths
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, check_number
from latentia.errors import InputError, InputTypeError
from latentia.estimators.mixture import FamiliesEstimator
from latentia.models.hmm.structure import ChainStructure


class Forecast(NamedTuple):
    """Each has a row for every step ahead of the first sequence, then of the next."""

    probabilities: Array
    """Of the states."""
    mean: Any
    """Of the columns, as a frame if they have names. For a category, the likeliest."""
    variance: Array


class HiddenMarkovModel(FamiliesEstimator[ChainStructure]):
    """A mixture whose hidden states follow one another in a Markov chain.

    Rows are steps in time. Every method that takes rows also takes `lengths` or `sequences`, as
    `fit` does. A step may have any of its cells missing, or all.

    Parameters
    ----------
    n_components : int
        The number of states.
    families, covariance_type
        As in `Mixture`.
    fixed : dict or None
        Values to hold, under "startprob", "transmat" or the keys of `params_`, with NaN where
        free. A 0 forbids a transition.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`. The prior's "weight_concentration" is for the chain.

    Attributes
    ----------
    startprob_ : array of shape (n_components,)
    transmat_ : array of shape (n_components, n_components)
        From the state of each line to that of each column. With covariates, at their averages.
    transition_intercept_ : array of shape (n_components, n_components)
    transition_coef_ : array of shape (n_components, n_components, n_terms)
    transition_terms_ : list of str
        With covariates: each move's log-odds on staying, and the names of the last axis.
    weights_ : array of shape (n_components,)
        Each state's share of the fitted steps.
    params_, families_, levels_, log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `Mixture`.
    """

    _kind = ChainStructure

    def __init__(
        self,
        n_components: int = 1,
        families: Any = "auto",
        *,
        covariance_type: str = "full",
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Any = None,
        sequences: Any = None,
        sample_weight: Any = None,
        labels: Any = None,
        covariates: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Fit to the steps in `X`, which by default are one sequence.

        Parameters
        ----------
        lengths
            Of the sequences, which follow one another in `X`.
        sequences
            In place of `lengths`, each row's id, or the name of a column of ids.
        sample_weight
            How many times each row's sequence counts.
        covariates
            Columns on which the transitions depend. A row's values drive the move into that row.
        labels, checkpoint
            As in `Mixture`. Labels are known states.
        """
        sides = {"sample_weight": sample_weight, "labels": labels, "covariates": covariates}
        return self._fit_to(X, y, checkpoint, lengths=lengths, sequences=sequences, **sides)

    def _publish(self, estimates: Tree) -> None:
        super()._publish(estimates)
        if design := self._fit.structure.covariates:
            self.transition_terms_ = design.names

    def predict(self, X: Any, **sides: Any) -> Array:
        """The most probable path, by Viterbi's algorithm. `predict_proba` gives smoothed states."""
        return super().predict(X, **sides)

    def filter(self, X: Any, **sides: Any) -> Array:
        """Each state's probability given the steps so far, of shape (n_samples, n_components)."""
        return self._each_row(ChainStructure.filtered, X, **sides)

    def forecast(
        self, X: Any, n_steps: int = 1, *, future_covariates: Any = None, **sides: Any
    ) -> Forecast:
        """The `n_steps` after the end of each sequence in `X`.

        A model with covariates needs `future_covariates`, with a row for each row of the result.
        """
        if isinstance(X, Integral):
            raise InputTypeError(f"forecast needs the steps so far: call forecast(X, n_steps={X}).")
        check_number("n_steps", n_steps, 1)
        future = None if future_covariates is None else as_table(future_covariates, mixed=True)
        chances, found = ChainStructure.forecast(*self._read(X, **sides), n_steps, future)
        return Forecast(chances, to_user(found.table), found.variances.T)

    def sample(
        self, n_samples: int = 1, *, lengths: Any = None, covariates: Any = None
    ) -> tuple[Any, Array]:
        """Random steps and their states: one sequence of `n_samples`, or ones of `lengths`.

        With `covariates`, each of their rows is a step. Without, they are at their averages.
        """
        if covariates is not None:
            given = gather(covariates, lengths=lengths)
            if not self._structure().covariates:
                raise InputError("The model was fitted without covariates, so it needs none here.")
            return self._sample(given.n_rows, covariates=given.table, sequences=given.sequences)
        if lengths is None:
            return self._sample(n_samples)
        n_samples = int(np.sum(lengths))
        return self._sample(n_samples, sequences=from_lengths(lengths, n_samples))
