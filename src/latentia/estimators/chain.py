"""Estimators whose hidden states follow a Markov chain."""

from typing import Any

lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core.tree import Array
from latentia.data.frames import as_table
from latentia.data.outputs import as_frame
from latentia.data.table import Key, Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.estimators.discrete import DiscreteEstimator
from latentia.estimators.sequential import SequentialEstimator
from latentia.fitting.relation import Relation, of_own_covariates
from latentia.inference.uncertainty import Uncertainty
from latentia.models.hmm.long_run import LongRun, across
from latentia.models.hmm.structure import ChainStructure
from latentia.models.hmm.waves import WaveSums
from latentia.models.structure import Fitted
lazy from latentia.models.hmm.long_run_plot import draw_long_run

MOST_DRAWN = 9  # covariates


class ChainEstimator[S: ChainStructure](DiscreteEstimator[S], SequentialEstimator[S]):
    """The base of the estimators that have a first state and transitions."""

    def _describe(self, fit: Fitted[S]) -> None:
        super()._describe(fit)
        for title, design in fit.structure.logits.items():
            setattr(self, f"{title}_terms_", design.names)

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str = "viterbi", **sides: Any
    ) -> tuple[float, Array]:
        """The most probable states and their score, as hmmlearn gives them.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        lengths : array-like of shape (n_sequences,) or None
            As in `fit`.
        algorithm : {"viterbi", "map"}
            The most probable path, or each step's own most probable state.
        **sides
            `sequences`, `time`, and any `y`, `labels` and covariates, as in `fit`.

        Returns
        -------
        log_prob : float
            For "viterbi", the log-probability of the path together with the data. For "map" it is,
            as in hmmlearn, no logarithm: it is the expected number of steps that are right.
        states : ndarray of shape (n_samples,)
            Named as by `predict`.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> log_prob, states = lt.HiddenMarkovModel(2).fit(geyser).decode(geyser[:4])
        >>> round(log_prob), states
        (-17, array([1, 0, 1, 0]))
        """
        check_choice("algorithm", algorithm, ("viterbi", "map"))
        structure, inputs = self._read(X, lengths=lengths, **sides)
        score, states = structure.decoded(inputs, by_path=algorithm == "viterbi")
        return score, structure.by_name(inputs.as_given(states))

    def odds_ratios(
        self,
        reference: int | str = 0,
        method: str = "auto",
        *,
        of: str | None = None,
        **options: Any,
    ) -> Relation:
        """The effects of the covariates on each move, or on the first state, as odds ratios.

        Parameters
        ----------
        reference : int or str
            The first state against which the others are given. A move is always against staying.
        method, **options
            As in `uncertainty`. The intervals are Wald's.
        of : {"transition", "start", None}
            None is the transitions, unless only the first state has covariates.

        Returns
        -------
        Relation
            With `odds_ratios`, `lower`, `upper`, a `table` and Wald `tests`. For the transitions,
            its `classes` are the moves, such as "0 to 1".
        """
        logits = self._structure().logits
        of = of or next(iter(logits), "transition")
        check_choice("of", of, ("transition", "start"))
        if of not in logits:
            lacking = "start_covariates" if of == "start" else "covariates"
            raise InputError(f"The chain was fitted without {lacking}, so it has no odds ratios.")
        errors = self.uncertainty(method, **options)
        return of_own_covariates(self._structure(), errors, reference, of)

    def _errors(self, method: str | None, options: dict[str, Any]) -> Uncertainty | None:
        has_none = method is None or self._current().is_by_hand
        return None if has_none else self.uncertainty(str(method), **options)

    def _across(self, key: Key) -> Table:
        result = self.result_
        return across(self._structure(), key, result.data if result.is_current else None)

    def stationary_shares(
        self, covariates: Any = None, method: str | None = "auto", **options: Any
    ) -> Any:
        """The states' shares in the long run, if the covariates kept to given values.

        Parameters
        ----------
        covariates : str, table or dict of shape (n_values, n_given), or None
            The values, or the name of one covariate, which then runs over its levels or over its
            fitted range. Those that are left out are held at their averages.
        method, **options
            As in `table`. The intervals are by the delta method, on the logit scale.

        Returns
        -------
        data frame of shape (n_values * n_components, n_given + 5)
            The covariates, and the `state`, its `share`, `error`, `lower` and `upper`.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.HiddenMarkovModel(2).fit(lt.datasets.faithful())
        >>> model.stationary_shares()["share"].round(2).to_list()
        [0.36, 0.64]
        """
        structure, values = self._structure(), None
        if isinstance(covariates, str):
            values = self._across(covariates)
        elif covariates is not None:
            values = as_table(covariates, mixed=True)
        found = LongRun.of(structure, values, self._errors(method, options))
        return as_frame(found.columns(structure.component_names), structure.library)

    def plot_stationary(
        self, covariate: str | None = None, method: str | None = "auto", **options: Any
    ) -> Figure:
        """Draw the `stationary_shares` against a covariate, with the others at their averages.

        Parameters
        ----------
        covariate : str or None
            None draws each of the first nine.
        method, **options
            As in `table`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        structure = self._structure()
        keys = structure.covariate_keys[:MOST_DRAWN] if covariate is None else [covariate]
        grids = [self._across(key) for key in keys or [""]]
        errors = self._errors(method, options)
        each = [LongRun.of(structure, values, errors) for values in grids]
        level = errors.level if errors else None
        return draw_long_run(pyplot.figure(), each, structure.component_names, level)

    def wave_shares(self, X: Any, y: Any = None, **sides: Any) -> Any:
        """The states' shares at each wave: the average of the sequences' smoothed probabilities.

        Parameters
        ----------
        X, y, **sides
            As in `fit_statistics`.

        Returns
        -------
        data frame of shape (n_waves, 2 + n_components)
            The `wave`, the number `n` of sequences that were seen at it, and each `share_k`. A
            wave is a `time` if there are at most 50, and otherwise a place in the sequence, from 1.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> model = lt.HiddenMarkovModel(2).fit(geyser, lengths=[4] * 68)
        >>> model.wave_shares(geyser)["share_0"].round(1).to_list()
        [0.5, 0.2, 0.4, 0.3]
        """
        structure = self._structure()
        found = WaveSums.of(structure, self._as_fitted(X, y, sides))
        return as_frame(found.columns(structure.component_names), structure.library)
