"""The errors of numbers that are functions of the parameters, as a summary prints them."""

import re

import numpy as np
import pytest
from sklearn.base import clone

import latentia as lt

LOADINGS = np.array([[1.4, 1.2, 1.0, 0.9, 0.1, 0], [0, 0.1, 0.1, 0.4, 0.7, 0.8]])


def printed(model):
    """Each loading and its error, as (2, factors, columns)."""
    rows = model.summary().tables[0][1:7]
    cells = [[re.findall(r"-?[\d.]+", cell) for cell in row[1:-1]] for row in rows]
    return np.array(cells, float).T


@pytest.mark.parametrize(
    "estimator", [lt.FactorAnalysis(2, rotation="promax"), lt.PPCA(2)], ids=repr
)
def test_standardised_loadings_vary_as_much_as_their_errors_say(estimator):
    def fitted(rng):
        x = rng.normal(size=(600, 2)) @ LOADINGS + rng.normal(0, 0.45, (600, 6))
        return clone(estimator).set_params(n_init=1).fit(x)

    def standardised(model):
        variances = model.get_covariance().diagonal()
        is_pooled = isinstance(model, lt.PPCA)
        return model.components_ / np.sqrt(variances.mean() if is_pooled else variances)

    models = [fitted(rng) for rng in np.random.default_rng(0).spawn(300)]
    loadings, errors = np.mean([printed(model) for model in models[:3]], axis=0)
    drawn = np.array([standardised(model) for model in models])
    np.testing.assert_allclose(loadings, drawn[:3].mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(errors, drawn.std(axis=0), rtol=0.2)
