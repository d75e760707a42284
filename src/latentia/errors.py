"""Everything that latentia raises or warns with."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause."""


class InputTypeError(InputError, TypeError):
    """A cell or a setting is of the wrong type."""


class InfeasibleStatistics(ArithmeticError):  # noqa: N818
    """No data could give these statistics, such as a negative count after extrapolation."""


class FitWarning(UserWarning):
    """Something that the user must know before trusting a fit."""
