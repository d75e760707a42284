"""Maximum likelihood with hidden variables, by the EM algorithm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from latentia.errors import FitWarning, InputError

if TYPE_CHECKING:
    from latentia import datasets
    from latentia.engine.result import Fit
    from latentia.estimators.gaussian_mixture import GaussianMixture

__version__ = "0.1.0"
__all__ = ["Fit", "FitWarning", "GaussianMixture", "InputError", "datasets"]

# Loaded on first use, so that importing the package, and the command, stay quick.
_HOMES = {"Fit": "engine.result", "GaussianMixture": "estimators.gaussian_mixture"}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("latentia.datasets")
    if name in _HOMES:
        return getattr(import_module(f"latentia.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
