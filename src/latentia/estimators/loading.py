"""`lt.load`."""

import os
from collections.abc import Iterable
from typing import Any

from latentia.errors import InputError
from latentia.estimators.factor_analysis import PPCA, FactorAnalysis
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.estimators.hidden_markov_model import HiddenMarkovModel
from latentia.estimators.mixture import Mixture
from latentia.estimators.nmf import NMF
from latentia.estimators.regression_mixture import RegressionMixture
from latentia.families.base.distribution import Distribution
from latentia.io.saved import codec

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        GaussianMixture,
        Mixture,
        RegressionMixture,
        HiddenMarkovModel,
        FactorAnalysis,
        PPCA,
        NMF,
    )
}


def load(path: str | os.PathLike[str], families: Iterable[Distribution] = ()) -> Any:
    """The fitted estimator that `save` wrote. Loading runs no code from the file.

    `families` are the instances of any of your own `lt.Distribution`s that the model has.
    """
    fit, settings = codec.load(path, families)
    try:
        return _ESTIMATORS[fit.structure.name](**settings)._adopt(fit)
    except (KeyError, TypeError, AssertionError) as error:
        raise InputError(
            f"{path} is damaged: it does not describe an estimator ({error})."
        ) from None
