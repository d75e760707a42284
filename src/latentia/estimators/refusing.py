"""A reason in place of Python's bare `TypeError`, for a keyword that other models take."""

from collections.abc import Callable
from functools import wraps

from latentia.models.structure import Structure


def refusing[**P, R](kind: type[Structure]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """The signature stays as it is, since scikit-learn reads the parameters from it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            kind.refuse(keywords)
            return function(*arguments, **keywords)

        return checked

    return decorate
