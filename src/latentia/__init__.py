"""Maximum likelihood with hidden variables, by the EM algorithm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from latentia.errors import FitWarning, InputError, ModelError

if TYPE_CHECKING:
    from latentia import datasets
    from latentia.constraints import positive, positive_definite, simplex, unit_interval
    from latentia.custom.checking import check_model
    from latentia.custom.fitting import fit
    from latentia.estimators.gaussian_mixture import GaussianMixture
    from latentia.inference.fit import Fit, decompose
    from latentia.models.latents import Continuous, Discrete
    from latentia.models.user import JointModel, Model

__version__ = "0.1.0"
__all__ = [
    "Continuous", "Discrete", "Fit", "FitWarning", "GaussianMixture", "InputError", "JointModel",
    "Model", "ModelError", "check_model", "datasets", "decompose", "fit", "positive",
    "positive_definite", "simplex", "unit_interval",
]  # fmt: skip

# Loaded on first use, so that importing the package, and the command, stay quick.
_HOMES = {
    **dict.fromkeys(["positive", "positive_definite", "simplex", "unit_interval"], "constraints"),
    **dict.fromkeys(["Continuous", "Discrete"], "models.latents"),
    **dict.fromkeys(["JointModel", "Model"], "models.user"),
    **dict.fromkeys(["Fit", "decompose"], "inference.fit"),
    "GaussianMixture": "estimators.gaussian_mixture",
    "check_model": "custom.checking",
    "fit": "custom.fitting",
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("latentia.datasets")
    if name in _HOMES:
        return getattr(import_module(f"latentia.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
