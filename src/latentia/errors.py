"""The errors and the warning that are latentia's own, and need no scikit-learn."""

import os
import warnings
from pathlib import Path


class InputError(ValueError):
    """The data or a setting cannot be used. It is a `ValueError`, whose message names the cause.

    Examples
    --------
    >>> import latentia as lt
    >>> try:
    ...     lt.StudentT(df=-1)
    ... except lt.InputError as error:
    ...     print(error)
    df must be a number of at least 0.001, not -1.
    """


class InputTypeError(InputError, TypeError):
    """An `InputError` that is also a `TypeError`: a cell or a setting is of the wrong type."""


class ModelError(Exception):
    """A user's own `Model`, `JointModel` or `Distribution` is wrong. The message says where."""


class Infeasible(ArithmeticError):  # noqa: N818
    """A proposal is out of range, such as a negative count after extrapolation."""


class FitWarning(UserWarning):
    """Something to know before trusting a fit, such as a collapsed component or no convergence.

    Examples
    --------
    To make every such warning an error:

    >>> import warnings
    >>> import latentia as lt
    >>> with warnings.catch_warnings(action="error", category=lt.FitWarning):
    ...     model = lt.GaussianMixture(2).fit(lt.datasets.penguins().select("body_mass_g"))
    """


def warn(message: str, category: type[FitWarning] = FitWarning) -> None:
    """At the user's own line, however many calls lie between."""
    warnings.warn(message, category, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))
