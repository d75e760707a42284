"""`lt.select` and `lt.bootstrap_test`."""

import os
from collections.abc import Iterable
from typing import Any

from sklearn.base import clone
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.data.inputs import Inputs
from latentia.data.outputs import as_frame
from latentia.engine.checkpoint import open_checkpoint
from latentia.errors import InputError, InputTypeError, warn
from latentia.estimators.base import Estimator
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.families.gaussian.covariances import all_structures, same_structure
from latentia.fitting.likelihood_search import LikelihoodSearch, complete
from latentia.fitting.ranking import Ranking
from latentia.fitting.ratio_test import RatioTest, ratio_test
from latentia.fitting.selection import LossSearch, candidate_search
from latentia.report.progress import counting
lazy from latentia.report.selection_plot import draw_ranking


class Selection:
    """The ranked candidates that `lt.select` returns. It prints as a table.

    Attributes
    ----------
    best_ : estimator
        The winner, fitted.
    criterion : str
        The name of the criterion.
    table : data frame
        One row for each candidate, best first, with its `n_components`, any `covariance_type`,
        `log_likelihood`, `n_parameters` and criteria. The ranking adds a `charge` to the criterion
        of a `degenerate` fit, and of one with diffuse states. A mixture also has the figures of
        `fit_statistics`. One that was not `searched` in full may be short of its
        maximum, and does not count as `converged`.
    """

    def __init__(
        self, estimator: Any, search: LikelihoodSearch | LossSearch, ranking: Ranking
    ) -> None:
        self._estimator, self._search, self._ranking = clone(estimator), search, ranking
        self.criterion = ranking.criterion
        self._publish()

    def _publish(self) -> None:
        ranking = self._ranking
        self.best_ = self.model(*ranking.order[0])
        self.table = as_frame(ranking.columns(), ranking.best.structure.library)

    def model(self, n_components: int, covariance_type: str | None = None) -> Any:
        """One candidate as a fitted estimator, after a full search if it has not had one.

        Parameters
        ----------
        n_components : int
            One of the numbers that were tried.
        covariance_type : str or None
            None is the best of those with this number of components.

        Returns
        -------
        estimator
            Of the class that was given to `lt.select`.
        """
        wanted = (
            cell
            for cell in self._ranking.order
            if cell[0] == n_components
            and (not covariance_type or same_structure(covariance_type, cell[1]))
        )
        if (cell := next(wanted, None)) is None:
            raise InputError(f"There is no candidate {n_components, covariance_type}.")
        if not self._ranking.candidates[cell].fit.result.is_current:
            raise InputError("The data is not what was fitted: it has changed since. Select again.")
        model = clone(self._estimator).set_params(n_components=cell[0])
        if hasattr(model, "covariance_type"):
            model.covariance_type = cell[1]
        return model._adopt(self._search.searched(cell).fit)

    def fit_table(self, bootstrap_test: bool = False, n_resamples: int = 99) -> Any:
        """The table for a paper. It first gives every candidate the full search.

        Parameters
        ----------
        bootstrap_test : bool
            Add `bootstrap_p`, the p-value of each candidate against one component fewer.
        n_resamples : int
            The most for each test. A test stops once 10 resamples have exceeded the data.

        Returns
        -------
        data frame
            The columns of `table`, with a row for each candidate in order of size.
        """
        if not self._ranking.best.result.is_current:
            raise InputError("The data is not what was fitted: it has changed since. Select again.")
        complete(self._search, n_resamples if bootstrap_test else None, counting)
        self._publish()
        return as_frame(self._ranking.columns(by_size=True), self._ranking.best.structure.library)

    def plot(self) -> Figure:
        """Draw the criterion against the number of components, with a line for each structure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return draw_ranking(pyplot.figure(), self._ranking)

    def __repr__(self) -> str:
        return self._ranking.summary()


def select(
    estimator: Estimator[Any],
    X: Any,
    y: Any = None,
    n_components: Iterable[int] | int | None = None,
    covariance_type: Iterable[str] | str | None = None,
    criterion: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **sides: Any,
) -> Selection:
    """Choose the number of components and the covariance structure, by fitting each candidate.

    Parameters
    ----------
    estimator : estimator
        Such as `lt.GaussianMixture()`. It gives the other settings, and is not changed.
    X : array-like or table of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), str or None
        The response of a regression. Other models ignore it.
    n_components : iterable of int, int or None
        None is 1 to 9, and then more while the largest keep winning, up to 30.
    covariance_type : iterable of str, str or None
        "all" is mclust's 14 structures, or "E" and "V" for one column. None is the estimator's.
    criterion : {None, "bic", "icl", "aic", "held_out", "parallel"}
        Lower is better. "held_out" is -2 times the log-likelihood under 5-fold cross-validation.
        None is "bic". NMF has only "held_out", which is its loss on held-out cells.
        "parallel" is Horn's parallel analysis, for factor models.
    checkpoint : str, Path or None
        A file from which the same call resumes, if it is stopped. Not for NMF.
    **sides
        As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
        `lengths` or `sequences`.

    Returns
    -------
    Selection
        `best_` is the winner, fitted, and `table` has a row for each candidate.

    Examples
    --------
    >>> import latentia as lt
    >>> waits = lt.datasets.faithful()["waiting"]
    >>> lt.select(lt.GaussianMixture(), waits, n_components=[1, 2, 3]).best_.n_components
    2
    """
    with open_checkpoint(checkpoint) as kept:
        inputs = _inputs(estimator, Estimator, X, y, sides)
        search = candidate_search(
            inputs, estimator._spec(), estimator._settings(None, kept), criterion
        )
        sizes = n_components if isinstance(n_components, Iterable | None) else [n_components]
        ranking = search.choose(
            sizes, _structures(estimator, covariance_type, inputs.table.n_columns)
        )
        selection = Selection(estimator, search, ranking)
    for message in ranking.warnings():
        warn(message)
    selection.best_._warn()
    return selection


def _structures(estimator: Any, given: Iterable[str] | str | None, n_columns: int) -> list[str]:
    if given is None:
        return [getattr(estimator, "covariance_type", "")]
    if not hasattr(estimator, "covariance_type"):
        raise InputError(f"{type(estimator).__name__} has no covariance_type to choose.")
    if isinstance(given, str):
        return all_structures(n_columns) if given == "all" else [given]
    return list(given)


def bootstrap_test(
    estimator: LikelihoodEstimator[Any], X: Any, y: Any = None, n_resamples: int = 199, **sides: Any
) -> RatioTest:
    """Test the estimator's number of components against one more, by a parametric bootstrap.

    The likelihood ratio has no chi-square distribution here, so it is simulated from the smaller
    fit.

    Parameters
    ----------
    estimator : estimator
        Any but NMF, with the `n_components` of the null hypothesis. Its `random_state` seeds the
        draws.
    X : array-like or table of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), str or None
        The response of a regression. Other models ignore it.
    n_resamples : int
        The number of simulated tables. The smallest possible p-value is 1 / (1 + n_resamples).
    **sides
        As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
        `lengths` or `sequences`. Counts must be whole numbers, and an HMM takes none.

    Returns
    -------
    RatioTest
        With the `statistic` and its `p_value`. A small one favours more components.

    Examples
    --------
    >>> import latentia as lt
    >>> waits = lt.datasets.faithful()["waiting"]
    >>> lt.bootstrap_test(lt.GaussianMixture(1), waits, n_resamples=19).p_value
    0.05
    """
    inputs = _inputs(estimator, LikelihoodEstimator, X, y, sides)
    return ratio_test(inputs, estimator._spec(), estimator._settings(), n_resamples, counting)


def _inputs(estimator: Any, expected: type, X: Any, y: Any, sides: dict[str, Any]) -> Inputs:
    if not isinstance(estimator, expected):
        raise InputTypeError(
            f"Expected an estimator such as lt.GaussianMixture(), and got {estimator!r:.60}."
        )
    unfitted: Estimator[Any] = clone(estimator)
    if unfitted._has_start():
        raise InputError("A start belongs to one number of components. Leave it out.")
    return unfitted._inputs(X, y, **sides)
