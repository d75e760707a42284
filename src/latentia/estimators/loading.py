"""`lt.load`."""

import os
from collections.abc import Iterable
from typing import Any

from latentia.errors import InputError
from latentia.estimators.bayesian_gaussian_mixture import BayesianGaussianMixture
from latentia.estimators.factor_analysis import PPCA, FactorAnalysis
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.estimators.hidden_markov_model import HiddenMarkovModel
from latentia.estimators.mixture import Mixture
from latentia.estimators.nmf import NMF
from latentia.estimators.regression_mixture import RegressionMixture
from latentia.estimators.state_space_model import StateSpaceModel
from latentia.estimators.switching_regression import SwitchingRegression
from latentia.families.base.distribution import Distribution
from latentia.io.saved import codec

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        GaussianMixture,
        BayesianGaussianMixture,
        Mixture,
        RegressionMixture,
        HiddenMarkovModel,
        SwitchingRegression,
        FactorAnalysis,
        PPCA,
        NMF,
        StateSpaceModel,
    )
}


def load(path: str | os.PathLike[str], families: Iterable[Distribution] = ()) -> Any:
    """Read a model that an estimator's `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or Path
        The file to read.
    families : iterable of Distribution
        An instance of each of your own `lt.Distribution`s that the model uses.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved. It has no copy of the data.

    Examples
    --------
    >>> import latentia as lt
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     lt.GaussianMixture(2).fit(lt.datasets.faithful()).save(f"{folder}/geyser.latentia")
    ...     lt.load(f"{folder}/geyser.latentia").weights_.round(2)
    array([0.36, 0.64])
    """
    fit, settings = codec.load(path, families)
    try:
        return _ESTIMATORS[fit.structure.name](**settings)._adopt(fit)
    except (KeyError, TypeError, AssertionError) as error:
        raise InputError(
            f"{path} is damaged: it does not describe an estimator ({error})."
        ) from None
