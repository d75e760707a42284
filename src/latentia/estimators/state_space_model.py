"""`StateSpaceModel`."""

import os
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from latentia.core.tree import Array, Tree
from latentia.data.sequences import from_lengths
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.estimators.density import ImputingEstimator
from latentia.estimators.refusing import refusing
from latentia.estimators.sequential import SequentialEstimator
from latentia.models.state_space.form import NAMES
from latentia.models.state_space.structure import StateSpaceStructure


class StateSpaceModel(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    SequentialEstimator[StateSpaceStructure],
    ImputingEstimator[StateSpaceStructure],
):
    """A linear Gaussian state-space model, fitted by its exact likelihood.

    ::

        state[t+1] = drift + transition @ state[t] + N(0, transition_covariance)
        row[t]     = mean + loadings @ state[t] + N(0, noise)

    Rows are steps in time, and any cell may be missing. Every method that takes rows also takes
    `lengths` or `sequences`, and `time`, as `fit` does.

    Parameters
    ----------
    n_components : int
        The number of states.
    dynamics : {"stationary", "random_walk"}
        "stationary" estimates the transition, and the first state has its stationary distribution.
        "random_walk" has the identity, unless `fixed` gives another, and a diffuse first state.
    order : int
        The lags in the states' vector autoregression.
    drift : bool
        Whether to estimate the drift, which is otherwise 0.
    noise : {"diag", "spherical", "full", "none"}
        A variance for each column, one for all, a covariance matrix, or none.
    initial : (mean, covariance) or None
        The distribution of each sequence's first state, followed by its lags if it has any.
    fixed : dict or None
        Values to hold, under the six names above, with NaN where free.
    algorithm : {"auto", "em", "gradient"}
        "em" is the textbook's iteration, which is slow where a variance is near 0.
    tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    drift_ : array of shape (n_components,)
    transition_ : array of shape (n_components, n_components * order)
        The matrices of the lags, side by side.
    transition_covariance_ : array of shape (n_components, n_components)
        The identity, where nothing else sets the states' scale. One state of one column has a
        loading of 1 instead.
    mean_ : array of shape (n_features,)
        Where the states' origin is not identified, the first columns have 0.
    loadings_ : array of shape (n_features, n_components)
        Where the states can be rotated, it is lower triangular with a positive diagonal.
    noise_ : array of shape (n_features,), or for "full" (n_features, n_features)
    n_parameters_ : int
        Only those that are identified.
    log_likelihood_, converged_, n_iter_, result_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> waits = lt.datasets.faithful()["waiting"]
    >>> lt.StateSpaceModel(noise="none").fit(waits).transition_.round(2)
    array([[-0.54]])
    """

    _kind = StateSpaceStructure
    _parameter_names = NAMES

    @refusing(StateSpaceStructure)
    def __init__(
        self,
        n_components: int = 1,
        dynamics: str = "stationary",
        order: int = 1,
        drift: bool = False,
        noise: str = "diag",
        initial: Any = None,
        fixed: Mapping[str, Any] | None = None,
        *,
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

    @refusing(StateSpaceStructure)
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
        clusters: Any = None,
        strata: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Estimate the parameters from the steps in `X`, which by default are one sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            One row for each step, in memory. NaN and null are missing cells.
        y : None
            Ignored.
        lengths : array-like of shape (n_sequences,) or None
            The lengths of the sequences, which follow one another in `X`.
        sequences : array-like of shape (n_samples,), str or None
            In place of `lengths`, each row's sequence id, or the name of a column of ids.
        time : array-like of shape (n_samples,), str or None
            Dates or numbers, which order each sequence's rows, and label plots and forecasts. A
            whole number that is skipped is a missing step. By default, any dates in `X`.
        sample_weight : array-like of shape (n_samples,), str or None
            Each row's weight, which is that of its whole sequence.
        weight_type, clusters, strata, checkpoint
            As in `HiddenMarkovModel.fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import latentia as lt
        >>> lt.StateSpaceModel().fit(lt.datasets.faithful(), lengths=[100, 172]).n_parameters_
        7
        """
        sides = {"lengths": lengths, "sequences": sequences, "time": time}
        sides |= {"sample_weight": sample_weight, "weight_type": weight_type}
        return self._fit_to(X, y, checkpoint, clusters=clusters, strata=strata, **sides)

    @property
    def partial_fit(self) -> NoReturn:
        """There is none, as a stream's batches would cut the sequences."""
        raise AttributeError(
            "StateSpaceModel has no partial_fit: its smoother needs whole sequences. Call fit "
            "again, or filter the new rows with the parameters that it has."
        )

    def _publish(self, estimates: Tree) -> None:
        super()._publish(estimates)
        self._n_features_out = len(self.drift_)

    def _states(
        self, X: Any, is_smoothed: bool, with_variances: bool, sides: dict[str, Any]
    ) -> Any:
        def job(structure: StateSpaceStructure, inputs: Any) -> Array:
            means, variances = structure.path(inputs, is_smoothed).states
            return np.hstack([means, variances]) if with_variances else means

        found, k = self._each_row(job, X, **sides), self._structure().n_components
        return (found[:, :k], found[:, k:]) if with_variances else found

    def transform(self, X: Any, *, return_variance: bool = False, **sides: Any) -> Any:
        """The smoothed states: their means, given all the steps of each sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        return_variance : bool
            Also return the states' variances.
        **sides
            `lengths` or `sequences`, and `time`, as in `fit`.

        Returns
        -------
        means : ndarray of shape (n_samples, n_components)
        variances : ndarray of shape (n_samples, n_components)
            Only with `return_variance`. It is infinite for a diffuse state that no cell pins down.
        """
        return self._states(X, True, return_variance, sides)

    def filter(self, X: Any, y: Any = None, *, return_variance: bool = False, **sides: Any) -> Any:
        """The states' means, given each sequence up to and including each step.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : None
            Ignored.
        return_variance, **sides
            As in `transform`.

        Returns
        -------
        means, variances
            As from `transform`.
        """
        return self._states(X, False, return_variance, sides | {"y": y})

    def fit_transform(self, X: Any, y: Any = None, **sides: Any) -> Any:
        """Fit to `X`, and then `transform` it.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : None
            Ignored.
        **sides
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        self.fit(X, y, **sides)
        return self.transform(
            X, **{name: own for name, own in sides.items() if name != "checkpoint"}
        )

    def sample(self, n_samples: int = 1, *, lengths: Any = None) -> tuple[Any, Array]:
        """Draw sequences from the model. With no `random_state`, each call gives new ones.

        A diffuse state has no distribution at the first step, so it begins where the columns have
        about their fitted averages.

        Parameters
        ----------
        n_samples : int
            The length of one sequence. It is ignored if `lengths` is given.
        lengths : array-like of shape (n_sequences,) or None
            The lengths of several sequences.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            The steps, as a frame if the columns have names.
        states : ndarray of shape (n_samples, n_components)

        Examples
        --------
        >>> import latentia as lt
        >>> steps, states = lt.StateSpaceModel().fit(lt.datasets.faithful()).sample(5)
        >>> steps.shape, states.shape
        ((5, 2), (5, 1))
        """
        if lengths is None:
            return self._sample(n_samples)
        n_samples = int(np.sum(lengths))
        return self._sample(n_samples, sequences=from_lengths(lengths, n_samples))
