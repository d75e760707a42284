"""`lt.relate`."""

from typing import Any

from latentia.data.frames import as_table
from latentia.data.inputs import side_table
from latentia.data.table import Level
from latentia.errors import InputError, InputTypeError
from latentia.estimators.discrete import DiscreteEstimator
from latentia.fitting.relation import Relation, of_covariates, of_outcome
from latentia.inference.intervals import check_level


def relate(
    model: DiscreteEstimator[Any],
    X: Any,
    y: Any = None,
    *,
    outcome: Any = None,
    covariates: Any = None,
    reference: Level = 0,
    level: float = 0.95,
    **sides: Any,
) -> Relation:
    """Relate a fitted mixture's classes to variables that had no part in finding them.

    Sorting rows into their likeliest classes would shrink every difference, and this corrects for
    that. The errors allow for the uncertainty of the mixture's own fit.

    Parameters
    ----------
    model : estimator
        A fitted mixture.
    X : array-like or table of shape (n_samples, n_features)
        The rows that it was fitted to. Their weights, subjects and design are then as in the fit.
    y : array-like of shape (n_samples,), str or None
        The response, if the model is a regression.
    outcome : array-like of shape (n_samples,), str or None
        Numbers or categories, or the name of a column of `X`. It may have missing values. An
        array or a series is matched to `X` by position.
    covariates : array-like or table of shape (n_samples, n_covariates), names or None
        In place of an outcome, what predicts the class.
    reference : int or str
        The class against which odds ratios are given.
    level : float
        Of the intervals.
    **sides
        As in `fit`, for rows other than those that the model still refers to.

    Returns
    -------
    Relation
        With `means`, `probabilities` or `odds_ratios`, their errors and intervals, and Wald tests.

    Examples
    --------
    >>> import latentia as lt
    >>> geyser = lt.datasets.faithful()
    >>> model = lt.GaussianMixture(2).fit(geyser["waiting"])
    >>> lt.relate(model, geyser, outcome="eruptions").means.round(1)
    array([2. , 4.3])
    """
    if not isinstance(model, DiscreteEstimator):
        raise InputTypeError(f"Expected a fitted mixture, and got {model!r:.60}.")
    if (outcome is None) == (covariates is None):
        raise InputError("Give an outcome or covariates, and not both.")
    check_level(level)
    inputs = model._as_fitted(X, y, sides).require_in_memory("relate")
    design = model._fit.result.design
    if design and not (inputs.has_design or sides.keys() & {"clusters", "strata"}):
        raise InputError(
            f"The fit had {design}, and these rows have no design. Pass clusters and "
            "strata as in the fit, or clusters=None to go without."
        )
    side, given = ("covariates", covariates) if outcome is None else ("outcome", outcome)
    names = [given] if isinstance(given, str) else given if isinstance(given, list) else []
    if names and all(isinstance(own, str) for own in names) and len(names) != inputs.n_rows:
        others = as_table(X, mixed=True, only=names).named(side, names)
    else:
        others = side_table(side, given, inputs.table)
    if outcome is None:
        return of_covariates(model._current(), inputs, others, reference, level)
    return of_outcome(model._current(), inputs, others, level)
