"""`lt.select` and `lt.bootstrap_test`."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from latentia.data.outputs import as_frame
from latentia.errors import FitWarning, InputError, InputTypeError
from latentia.estimators.base import new_figure
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.estimators.nmf import NMF
from latentia.families.structures import all_structures, same_structure
from latentia.fitting.choice import Choice
from latentia.fitting.nmf import as_matrix
from latentia.fitting.nmf_selection import Ranks
from latentia.fitting.ratio_test import RatioTest, ratio_test
from latentia.fitting.selection import Grid
from latentia.report.summary import summarise_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Selection:
    """The candidates of `lt.select`."""

    def __init__(self, estimator: Any, grid: Grid | Ranks, choice: Choice[Any]) -> None:
        self._estimator, self._grid, self._choice = clone(estimator), grid, choice
        self.criterion = choice.criterion
        self.best_ = self.model(*choice.ranking[0])
        self.table = as_frame(choice.columns(), choice.best.library)
        """One row for each candidate, best first."""

    def model(self, n_components: int, covariance_type: str | None = None) -> Any:
        """A candidate, fully searched. With no `covariance_type`, the best of its size."""
        wanted = (
            cell
            for cell in self._choice.ranking
            if cell[0] == n_components
            and (not covariance_type or same_structure(covariance_type, cell[1]))
        )
        if (cell := next(wanted, None)) is None:
            raise InputError(f"There is no candidate {n_components, covariance_type}.")
        if not self._choice.candidates[cell].fit.result.is_current:
            raise InputError("The data is not what was fitted: it has changed since. Select again.")
        model = clone(self._estimator).set_params(n_components=cell[0])
        if hasattr(model, "covariance_type"):
            model.covariance_type = cell[1]
        return model._adopt(self._grid.searched(cell).fit)

    def plot(self) -> "Figure":
        """The criterion against the number of components, with a line for each structure."""
        from latentia.report.selection_plot import draw_choice  # noqa: PLC0415 - slow to load

        return draw_choice(new_figure(), self._choice)

    def __repr__(self) -> str:
        return summarise_choice(self._choice)


def select(
    estimator: LikelihoodEstimator | NMF,
    X: Any,
    y: Any = None,
    n_components: Iterable[int] | int = range(1, 10),
    covariance_type: Iterable[str] | str | None = None,
    criterion: str | None = None,
    **sides: Any,
) -> Selection:
    """Fit every candidate, and rank them. The estimator gives the other settings.

    Parameters
    ----------
    covariance_type : list of str, "all" or None
        "all" is mclust's 14 structures, or "E" and "V" for one column. None is the estimator's.
    criterion : {"bic", "icl", "aic", "held_out"}
        Lower is better. "held_out" is -2 times the log-likelihood under 5-fold cross-validation.
        The default is "bic". NMF has only "held_out", which is its loss on held-out cells.
    sides
        `sample_weight`, `labels` and `covariates`, as in `fit`.
    """
    grid: Grid | Ranks
    if isinstance(estimator, NMF):
        if y is not None or sides:
            raise InputError("NMF takes X alone. Pass settings by keyword.")
        grid = Ranks(
            as_matrix(X), estimator._recipe(), estimator._settings(), criterion or "held_out"
        )
    else:
        _check(estimator)
        inputs = clone(estimator)._gather(X, y, **sides)
        grid = Grid(inputs, estimator._recipe(), estimator._settings(), criterion or "bic")
    if covariance_type is None:
        structures = [getattr(estimator, "covariance_type", "")]
    elif not hasattr(estimator, "covariance_type"):
        raise InputError(f"{type(estimator).__name__} has no covariance_type to choose.")
    elif isinstance(covariance_type, str):
        structures = (
            all_structures(inputs.table.n_columns)
            if covariance_type == "all"
            else [covariance_type]
        )
    else:
        structures = list(covariance_type)
    sizes = n_components if isinstance(n_components, Iterable) else [n_components]
    choice = grid.choose(sizes, structures)
    selection = Selection(estimator, grid, choice)
    for message in choice.warnings():
        warnings.warn(message, FitWarning, stacklevel=2)
    selection.best_._warn()
    return selection


def bootstrap_test(
    estimator: LikelihoodEstimator, X: Any, y: Any = None, n_resamples: int = 199, **sides: Any
) -> RatioTest:
    """Test the estimator's number of components against one more. A small `p_value` asks for more.

    The likelihood ratio has no chi-square distribution here, so it is drawn from the smaller fit.
    """
    _check(estimator)
    inputs = clone(estimator)._gather(X, y, **sides)
    return ratio_test(inputs, estimator._recipe(), estimator._settings(), n_resamples)


def _check(estimator: Any) -> None:
    if not isinstance(estimator, LikelihoodEstimator):
        raise InputTypeError(
            f"Expected an estimator such as lt.GaussianMixture(), and got {estimator!r:.60}."
        )
    if any(
        getattr(estimator, f"{name}_init", None) is not None
        for name in ("weights", "means", "precisions")
    ):
        raise InputError("A start belongs to one number of components. Leave it out.")
