"""Maximum likelihood with hidden variables, by the EM algorithm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from latentia.errors import FitWarning, InputError, ModelError

if TYPE_CHECKING:
    from latentia import datasets
    from latentia.constraints import positive, positive_definite, real, simplex, unit_interval
    from latentia.custom.checking import check_model
    from latentia.custom.fitting import fit
    from latentia.estimators.factor_analysis import PPCA, FactorAnalysis
    from latentia.estimators.gaussian_mixture import GaussianMixture
    from latentia.estimators.hidden_markov_model import HiddenMarkovModel
    from latentia.estimators.loading import load
    from latentia.estimators.mixture import Mixture
    from latentia.estimators.nmf import NMF
    from latentia.estimators.regression_mixture import RegressionMixture
    from latentia.estimators.selection import bootstrap_test, select
    from latentia.families.distribution import Distribution
    from latentia.files.scans import scan
    from latentia.inference.fit import Fit, decompose
    from latentia.models.latents import Continuous, Discrete
    from latentia.models.user import JointModel, Model
    from latentia.parts.choices import Binomial, Censored, Factors, Gaussian, LogNormal, StudentT

__version__ = "0.1.0"
__all__ = [
    "NMF",
    "PPCA",
    "Binomial",
    "Censored",
    "Continuous",
    "Discrete",
    "Distribution",
    "FactorAnalysis",
    "Factors",
    "Fit",
    "FitWarning",
    "Gaussian",
    "GaussianMixture",
    "HiddenMarkovModel",
    "InputError",
    "JointModel",
    "LogNormal",
    "Mixture",
    "Model",
    "ModelError",
    "RegressionMixture",
    "StudentT",
    "bootstrap_test",
    "check_model",
    "datasets",
    "decompose",
    "fit",
    "load",
    "positive",
    "positive_definite",
    "real",
    "scan",
    "select",
    "simplex",
    "unit_interval",
]  # fmt: skip

# Loaded on first use, so that importing the package, and the command, stay quick.
_HOMES = {
    **dict.fromkeys(
        ["positive", "positive_definite", "real", "simplex", "unit_interval"], "constraints"
    ),
    **dict.fromkeys(
        ["Binomial", "Censored", "Factors", "Gaussian", "LogNormal", "StudentT"], "parts.choices"
    ),
    **dict.fromkeys(["bootstrap_test", "select"], "estimators.selection"),
    "Distribution": "families.distribution",
    **dict.fromkeys(["FactorAnalysis", "PPCA"], "estimators.factor_analysis"),
    "HiddenMarkovModel": "estimators.hidden_markov_model",
    "scan": "files.scans",
    "NMF": "estimators.nmf",
    "Mixture": "estimators.mixture",
    "RegressionMixture": "estimators.regression_mixture",
    "load": "estimators.loading",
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
