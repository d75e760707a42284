"""Maximum likelihood with hidden variables, by the EM algorithm."""

from latentia.core import forks as _forks  # noqa: F401 - it must watch from the start
from latentia.core.version import __version__ as __version__
from latentia.errors import FitWarning, InputError, ModelError

# Each is loaded on first use, so that importing the package, and the command, stay quick.
lazy import latentia.datasets as datasets
lazy from latentia.core.constraints import positive, positive_definite, real, simplex, unit_interval
lazy from latentia.estimators.bayesian_gaussian_mixture import BayesianGaussianMixture
lazy from latentia.estimators.factor_analysis import PPCA, FactorAnalysis
lazy from latentia.estimators.gaussian_mixture import GaussianMixture
lazy from latentia.estimators.hidden_markov_model import HiddenMarkovModel
lazy from latentia.estimators.loading import load
lazy from latentia.estimators.mixture import Mixture
lazy from latentia.estimators.nmf import NMF
lazy from latentia.estimators.regression_mixture import RegressionMixture
lazy from latentia.estimators.relating import relate
lazy from latentia.estimators.selection import bootstrap_test, select
lazy from latentia.estimators.state_space_model import StateSpaceModel
lazy from latentia.estimators.switching_regression import SwitchingRegression
lazy from latentia.estimators.user import fit
lazy from latentia.families.base.distribution import Distribution
lazy from latentia.families.binomial import Binomial
lazy from latentia.families.censored import Censored
lazy from latentia.families.factors.emission import Factors
lazy from latentia.families.gaussian.emission import Gaussian
lazy from latentia.families.lognormal import LogNormal
lazy from latentia.families.student_t import StudentT
lazy from latentia.inference.fit import Fit, decompose
lazy from latentia.io.files.scans import scan
lazy from latentia.models.user.checking import check_model
lazy from latentia.models.user.interface import JointModel, Model
lazy from latentia.models.user.latents import Continuous, Discrete

__all__ = [
    "NMF",
    "PPCA",
    "BayesianGaussianMixture",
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
    "StateSpaceModel",
    "StudentT",
    "SwitchingRegression",
    "bootstrap_test",
    "check_model",
    "datasets",
    "decompose",
    "fit",
    "load",
    "positive",
    "positive_definite",
    "real",
    "relate",
    "scan",
    "select",
    "simplex",
    "unit_interval",
]  # fmt: skip
