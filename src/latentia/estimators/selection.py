"""`lt.select` and `lt.bootstrap_test`."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from sklearn.base import clone
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.data.inputs import Inputs
from latentia.data.outputs import as_frame
from latentia.engine.checkpoint import open_checkpoint
from latentia.errors import FitWarning, InputError, InputTypeError
from latentia.estimators.base import Estimator
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.families.gaussian.covariances import all_structures, same_structure
from latentia.fitting.likelihood_search import LikelihoodSearch
from latentia.fitting.ranking import Ranking
from latentia.fitting.ratio_test import RatioTest, ratio_test
from latentia.fitting.selection import LossSearch, candidate_search
from latentia.report.summary import summarise_ranking
lazy from latentia.report.selection_plot import draw_ranking


class Selection:
    """The candidates of `lt.select`."""

    def __init__(
        self, estimator: Any, search: LikelihoodSearch | LossSearch, ranking: Ranking
    ) -> None:
        self._estimator, self._search, self._ranking = clone(estimator), search, ranking
        self.criterion = ranking.criterion
        self.best_ = self.model(*ranking.order[0])
        self.table = as_frame(ranking.columns(), ranking.best.structure.library)
        """One row for each candidate, best first."""

    def model(self, n_components: int, covariance_type: str | None = None) -> Any:
        """A candidate, fully searched. With no `covariance_type`, the best of its size."""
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

    def plot(self) -> Figure:
        """The criterion against the number of components, with a line for each structure."""
        return draw_ranking(pyplot.figure(), self._ranking)

    def __repr__(self) -> str:
        return summarise_ranking(self._ranking)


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
    """Fit every candidate, and rank them. The estimator gives the other settings.

    Parameters
    ----------
    n_components : list of int, int or None
        None is 1 to 9, and then more while the largest keep winning, up to 30.
    covariance_type : list of str, "all" or None
        "all" is mclust's 14 structures, or "E" and "V" for one column. None is the estimator's.
    criterion : {"bic", "icl", "aic", "held_out"}
        Lower is better. "held_out" is -2 times the log-likelihood under 5-fold cross-validation.
        The default is "bic". NMF has only "held_out", which is its loss on held-out cells.
    checkpoint, sides
        `sample_weight`, `labels` and `covariates`, as in `fit`.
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
        warnings.warn(message, FitWarning, stacklevel=2)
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
    """Test the estimator's number of components against one more. A small `p_value` asks for more.

    The likelihood ratio has no chi-square distribution here, so it is drawn from the smaller fit.
    """
    inputs = _inputs(estimator, LikelihoodEstimator, X, y, sides)
    return ratio_test(inputs, estimator._spec(), estimator._settings(), n_resamples)


def _inputs(estimator: Any, expected: type, X: Any, y: Any, sides: dict[str, Any]) -> Inputs:
    if not isinstance(estimator, expected):
        raise InputTypeError(
            f"Expected an estimator such as lt.GaussianMixture(), and got {estimator!r:.60}."
        )
    unfitted: Estimator[Any] = clone(estimator)
    if unfitted._has_start():
        raise InputError("A start belongs to one number of components. Leave it out.")
    return unfitted._inputs(X, y, **sides)
