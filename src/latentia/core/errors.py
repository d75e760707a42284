"""Everything that latentia raises or warns with."""


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause."""


class InputTypeError(InputError, TypeError):
    """A cell or a setting is of the wrong type."""


class ModelError(Exception):
    """A step of a user's own model is wrong. The message names it."""


class Infeasible(ArithmeticError):  # noqa: N818
    """A proposal is out of range, such as a negative count after extrapolation."""


class FitWarning(UserWarning):
    """Something that the user must know before trusting a fit."""
