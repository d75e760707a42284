"""`HiddenMarkovModel`."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import gather, side_table
from latentia.data.sequences import from_lengths
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.estimators.chain import ChainEstimator
from latentia.estimators.mixture import FamiliesEstimator
from latentia.models.hmm.structure import ChainStructure


class HiddenMarkovModel(FamiliesEstimator[ChainStructure], ChainEstimator[ChainStructure]):
    """A mixture whose hidden states follow one another in a Markov chain.

    Rows are steps in time. Every method that takes rows also takes `lengths` or `sequences`, as
    `fit` does. A step may have any of its cells missing, or all.

    Parameters
    ----------
    n_components : int
        The number of states.
    families, covariance_type
        As in `Mixture`.
    initial : {"estimated", "stationary"}
        Whether the first state has free probabilities, or the stationary distribution of the
        transition matrix. With covariates, that is the matrix of the sequence's first row.
    n_mix : int
        The components of a mixture within each state. Each of `params_` then has a line for every
        component of the first state, then for those of the next.
    zero_inflated : bool
        Give each state its own probability of an extra zero, in each column of counts or of
        positive numbers. It is "COLUMN.zero_probability" in `params_`.
    fixed : dict or None
        Values to hold, under "startprob", "transmat", "mix_weights" or the keys of `params_`, with
        NaN where free. A 0 forbids a transition.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`. The prior's "weight_concentration" is for the chain.

    Attributes
    ----------
    startprob_ : array of shape (n_components,)
        The states' probabilities at a sequence's first step. With covariates, at their averages.
    transmat_ : array of shape (n_components, n_components)
        Entry (i, j) is the probability of a move from i to j. With covariates, at their averages.
    transition_intercept_ : array of shape (n_components, n_components)
        With covariates, the intercept of each move's log-odds against staying.
    transition_coef_ : array of shape (n_components, n_components, n_terms)
        The coefficients of those log-odds.
    transition_terms_ : list of str
        The names of the last axis of `transition_coef_`.
    start_intercept_ : array of shape (n_components,)
        With start covariates, the intercept of each first state's log-odds against state 0.
    start_coef_ : array of shape (n_components, n_terms)
        The coefficients of those log-odds.
    start_terms_ : list of str
        The names of the last axis of `start_coef_`.
    mix_weights_ : array of shape (n_components, n_mix)
        With `n_mix` above 1, each component's share of its state.
    weights_ : array of shape (n_components,)
        Each state's share of the fitted steps.
    params_, families_, levels_, log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `Mixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> lt.HiddenMarkovModel(2).fit(lt.datasets.faithful()).transmat_.round(1)
    array([[0.1, 0.9],
           [0.5, 0.5]])
    """

    _kind = ChainStructure
    _parameter_names = (
        "startprob", "start_intercept", "start_coef", "transmat", "transition_intercept",
        "transition_coef", "mix_weights", "weights",
    )  # fmt: skip

    def __init__(
        self,
        n_components: int = 1,
        families: Any = "auto",
        *,
        covariance_type: str = "full",
        initial: str = "estimated",
        n_mix: int = 1,
        zero_inflated: bool = False,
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
        clusters: Any = None,
        strata: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Estimate the parameters from the steps in `X`, which by default are one sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            One row for each step, in order of time, in any form that `Mixture.fit` takes.
        y : None
            Ignored.
        lengths : array-like of shape (n_sequences,) or None
            The lengths of the sequences, which follow one another in `X`.
        sequences : array-like of shape (n_samples,), str or None
            In place of `lengths`, each row's sequence id, or the name of a column of ids.
        time : array-like of shape (n_samples,), str or None
            Dates or numbers that order each sequence's rows, and label plots and forecasts. A whole
            number that is skipped is a missing step. None takes X's column or index of dates.
        sample_weight : array-like of shape (n_samples,), str or None
            Each row's weight, which is that of its whole sequence.
        weight_type : {"counts", "sampling", None}
            Counts repeat rows. Sampling weights give design-based errors, and their scale does not
            matter. None takes whole numbers as counts, and any others as sampling weights.
        labels : array-like of shape (n_samples,), str or None
            Known states, by number or by name. Missing or -1 where unknown.
        covariates : array-like or table of shape (n_samples, n_covariates), names or None
            Columns on which the transitions depend. A row's values drive the move into that row.
        start_covariates : array-like or table of shape (n_samples, n_covariates), names or None
            Columns on which the first state depends. Only a sequence's first row is read.
        clusters, strata : array-like of shape (n_samples,), str or None
            A survey's design, for the errors. A cluster holds whole sequences.
        checkpoint : str, Path or None
            A file from which the same call resumes, if it is stopped. It is deleted at the end.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.HiddenMarkovModel(2).fit(lt.datasets.faithful(), lengths=[100, 172])
        >>> model.weights_.round(2)
        array([0.36, 0.64])
        """
        sides = {"sample_weight": sample_weight, "weight_type": weight_type}
        sides |= {
            "time": time,
            "labels": labels,
            "covariates": covariates,
            "start_covariates": start_covariates,
            "clusters": clusters,
            "strata": strata,
        }
        return self._fit_to(X, y, checkpoint, lengths=lengths, sequences=sequences, **sides)

    def predict(self, X: Any, **sides: Any) -> Array:
        """The most probable path of states, by Viterbi's algorithm.

        It can differ from each step's own most probable state, which `predict_proba` gives.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        **sides
            `lengths` or `sequences`, `labels` and `covariates`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Numbers from 0, or values of `classes_` if the fitted labels had names.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> lt.HiddenMarkovModel(2).fit(geyser).predict(geyser[:4])
        array([1, 0, 1, 0])
        """
        return super().predict(X, **sides)

    def sample(
        self,
        n_samples: int = 1,
        *,
        lengths: Any = None,
        covariates: Any = None,
        start_covariates: Any = None,
    ) -> tuple[Any, Array]:
        """Draw sequences from the fitted chain. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        n_samples : int
            The length of one sequence. It is ignored if `lengths` or any covariates are given.
        lengths : array-like of shape (n_sequences,) or None
            The lengths of several sequences.
        covariates : array-like or table of shape (n_samples, n_covariates), or None
            Their values at each step. Without them, the transitions are `transmat_`.
        start_covariates : array-like or table of shape (n_samples, n_covariates), or None
            Their values at each step, of which a sequence's first is read. Without them, the first
            state follows `startprob_`.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            The steps, as a frame if the columns have names.
        states : ndarray of shape (n_samples,)

        Examples
        --------
        >>> import latentia as lt
        >>> steps, states = lt.HiddenMarkovModel(2).fit(lt.datasets.faithful()).sample(5)
        >>> steps.shape, states.shape
        ((5, 2), (5,))
        """
        both = {"covariates": covariates, "start_covariates": start_covariates}
        if given := {side: own for side, own in both.items() if own is not None}:
            first = gather(next(iter(given.values())), lengths=lengths)
            sides = {side: side_table(side, own, first.table) for side, own in given.items()}
            return self._sample(first.n_rows, sequences=first.sequences, **sides)
        if lengths is None:
            return self._sample(n_samples)
        n_samples = int(np.sum(lengths))
        return self._sample(n_samples, sequences=from_lengths(lengths, n_samples))
