"""`lt.select` and `lt.bootstrap_test`."""

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from latentia.core.errors import FitWarning, InputError, InputTypeError
from latentia.data.outputs import as_frame
from latentia.engine.checkpoint import Checkpoint, open_checkpoint
from latentia.estimators.base import new_figure
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.estimators.nmf import NMF
from latentia.families.gaussian.covariances import all_structures, same_structure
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

    def plot(self) -> Figure:
        """The criterion against the number of components, with a line for each structure."""
        from latentia.report.selection_plot import draw_choice  # noqa: PLC0415 - slow to load

        return draw_choice(new_figure(), self._choice)

    def __repr__(self) -> str:
        return summarise_choice(self._choice)


def select(
    estimator: LikelihoodEstimator | NMF,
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
        grid, n_columns = _grid(estimator, X, y, criterion, kept, sides)
        sizes = n_components if isinstance(n_components, Iterable | None) else [n_components]
        choice = grid.choose(sizes, _structures(estimator, covariance_type, n_columns))
        selection = Selection(estimator, grid, choice)
    for message in choice.warnings():
        warnings.warn(message, FitWarning, stacklevel=2)
    selection.best_._warn()
    return selection


def _grid(
    estimator: Any, X: Any, y: Any, criterion: str | None, kept: Checkpoint | None, sides: Any
) -> tuple[Grid | Ranks, int]:
    if isinstance(estimator, NMF):
        if y is not None or sides or kept:
            raise InputError("NMF takes X alone. Pass settings by keyword.")
        table, settings = as_matrix(X), estimator._settings()
        return Ranks(table, estimator._recipe(), settings, criterion or "held_out"), table.n_columns
    _check(estimator)
    inputs, settings = clone(estimator)._inputs(X, y, **sides), estimator._settings(None, kept)
    return Grid(inputs, estimator._recipe(), settings, criterion or "bic"), inputs.table.n_columns


def _structures(estimator: Any, given: Iterable[str] | str | None, n_columns: int) -> list[str]:
    if given is None:
        return [getattr(estimator, "covariance_type", "")]
    if not hasattr(estimator, "covariance_type"):
        raise InputError(f"{type(estimator).__name__} has no covariance_type to choose.")
    if isinstance(given, str):
        return all_structures(n_columns) if given == "all" else [given]
    return list(given)


def bootstrap_test(
    estimator: LikelihoodEstimator, X: Any, y: Any = None, n_resamples: int = 199, **sides: Any
) -> RatioTest:
    """Test the estimator's number of components against one more. A small `p_value` asks for more.

    The likelihood ratio has no chi-square distribution here, so it is drawn from the smaller fit.
    """
    _check(estimator)
    inputs = clone(estimator)._inputs(X, y, **sides)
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
