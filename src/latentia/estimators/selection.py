"""`lt.select` and `lt.bootstrap_test`."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from latentia.data.outputs import as_frame
from latentia.errors import FitWarning, InputError, InputTypeError
from latentia.estimators.base import MixtureEstimator
from latentia.families.structures import all_structures, same_structure
from latentia.fitting.choice import Choice
from latentia.fitting.ratio_test import RatioTest, ratio_test
from latentia.fitting.selection import Grid
from latentia.report.summary import summarise_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Selection:
    """The candidates of `lt.select`."""

    def __init__(self, estimator: MixtureEstimator, grid: Grid, choice: Choice) -> None:
        self._estimator, self._grid, self._choice = clone(estimator), grid, choice
        self.criterion = choice.criterion
        self.best_ = self.model(*choice.ranking[0])
        self.table = as_frame(choice.columns(), choice.best.schema.library)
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
        from matplotlib import pyplot  # noqa: PLC0415 - Matplotlib is slow to load

        from latentia.report.selection_plot import draw_choice  # noqa: PLC0415

        return draw_choice(pyplot.figure(), self._choice)

    def __repr__(self) -> str:
        return summarise_choice(self._choice)


def select(
    estimator: MixtureEstimator,
    X: Any,
    y: Any = None,
    n_components: Iterable[int] | int = range(1, 10),
    covariance_type: Iterable[str] | str | None = None,
    criterion: str = "bic",
    **sides: Any,
) -> Selection:
    """Fit every candidate, and rank them. The estimator gives the other settings.

    Parameters
    ----------
    covariance_type : list of str, "all" or None
        "all" is mclust's 14 structures, or "E" and "V" for one column. None is the estimator's.
    criterion : {"bic", "icl", "aic", "held_out"}
        Lower is better. "held_out" is -2 times the log-likelihood under 5-fold cross-validation.
    sides
        `sample_weight`, `labels` and `covariates`, as in `fit`.
    """
    _check(estimator)
    inputs, recipe = clone(estimator)._gather(X, y, **sides), estimator._recipe()
    if covariance_type is None:
        structures = [recipe.covariance_type]
    elif not hasattr(estimator, "covariance_type"):
        raise InputError(f"{recipe.kind} has no covariance_type to choose.")
    elif isinstance(covariance_type, str):
        structures = (
            all_structures(inputs.table.n_columns)
            if covariance_type == "all"
            else [covariance_type]
        )
    else:
        structures = list(covariance_type)
    sizes = n_components if isinstance(n_components, Iterable) else [n_components]
    grid = Grid(inputs, recipe, estimator._settings(), criterion)
    choice = grid.choose(sizes, structures)
    selection = Selection(estimator, grid, choice)
    for message in choice.warnings():
        warnings.warn(message, FitWarning, stacklevel=2)
    selection.best_._warn()
    return selection


def bootstrap_test(
    estimator: MixtureEstimator, X: Any, y: Any = None, n_resamples: int = 199, **sides: Any
) -> RatioTest:
    """Test the estimator's number of components against one more. A small `p_value` asks for more.

    The likelihood ratio has no chi-square distribution here, so it is drawn from the smaller fit.
    """
    _check(estimator)
    inputs = clone(estimator)._gather(X, y, **sides)
    return ratio_test(inputs, estimator._recipe(), estimator._settings(), n_resamples)


def _check(estimator: Any) -> None:
    if not isinstance(estimator, MixtureEstimator):
        raise InputTypeError(
            f"Expected an estimator such as lt.GaussianMixture(), and got {estimator!r:.60}."
        )
    if any(
        getattr(estimator, f"{name}_init", None) is not None
        for name in ("weights", "means", "precisions")
    ):
        raise InputError("A start belongs to one number of components. Leave it out.")
