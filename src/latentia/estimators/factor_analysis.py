"""`FactorAnalysis` and `PPCA`."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.errors import InputError, warn
from latentia.estimators.density import JointEstimator
from latentia.families.gaussian.shapes import numbers
from latentia.inference.criteria import adjusted_bic, aic, bic
from latentia.models.factor.goodness import Goodness, degrees_of_freedom
from latentia.models.factor.structure import FactorStructure, PPCAStructure
from latentia.models.reading import read_sample


class _FactorEstimator(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    JointEstimator[FactorStructure],
):
    _parameter_names = (
        "mean",
        "components",
        "noise_variance",
        "factor_correlations",
        "communalities",
    )

    def __init__(
        self,
        n_components: int = 1,
        rotation: str | None = None,
        *,
        algorithm: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_path: bool = False,
    ) -> None:
        self._remember(locals())

    def _publish(self, estimates: Tree) -> None:
        super()._publish(estimates)
        self._n_features_out = len(self.components_)
        self.loglike_ = self._fit.result.history[1:].tolist()

    def transform(self, X: Any) -> Array:
        """The factor scores: the factors' posterior means, given each row's observed cells.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self._each_row(FactorStructure.scores, X)

    def inverse_transform(self, X: Any) -> Array:
        """The columns' expected values for given factors: `X @ components_ + mean_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            The factors, as from `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._current()
        return np.asarray(np.asarray(X) @ self.components_ + self.mean_)

    def sample(self, n_samples: int = 1) -> Any:
        """Draw rows from the fitted model. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        n_samples : int
            The number of rows.

        Returns
        -------
        ndarray or data frame of shape (n_samples, n_features)
            A frame if the columns have names.

        Examples
        --------
        >>> import latentia as lt
        >>> lt.PPCA(1).fit(lt.datasets.faithful()).sample(5).shape
        (5, 2)
        """
        return self._sample(n_samples)[0]

    def get_covariance(self) -> Array:
        """The columns' covariance matrix under the model: the factors' part plus the noise.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        params = self._structure().params
        return np.asarray(
            params["loadings"][0] @ params["loadings"][0].T + np.diag(params["variances"][0])
        )

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        return np.linalg.inv(self.get_covariance())


class FactorAnalysis(_FactorEstimator):
    """Columns as loadings times a few hidden Gaussian factors, plus each column's own noise.

    The fit does not depend on the columns' units. NaN is a missing cell.

    Parameters
    ----------
    n_components : int or None
        The number of factors. None is as many as the columns.
    rotation : {None, "varimax", "quartimax", "promax", "oblimin"}
        "promax" and "oblimin" let the factors correlate.
    noise_variance_init : array of shape (n_features,) or None
        A start, which turns the search off.
    copy, svd_method, iterated_power
        Taken as in scikit-learn, and not used: X is never changed, and EM takes no SVD.
    algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The loadings, in the columns' own units.
    mean_, noise_variance_ : array of shape (n_features,)
        Each column's mean, and the variance that the factors leave unexplained.
    communalities_ : array of shape (n_features,)
        The share of each column's variance that the factors explain.
    factor_correlations_ : array of shape (n_components, n_components)
        Only under "promax" and "oblimin".
    loglike_ : list of float
        The log-likelihood after each iteration.
    log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> from sklearn.datasets import load_wine
    >>> wines = load_wine().data
    >>> model = lt.FactorAnalysis(2, rotation="varimax").fit(wines)
    >>> model.components_.shape, model.transform(wines).shape
    ((2, 13), (178, 2))
    """

    _kind = FactorStructure

    def __init__(
        self,
        n_components: int | None = 1,
        rotation: str | None = None,
        *,
        noise_variance_init: Any = None,
        copy: bool = True,
        svd_method: str = "randomized",
        iterated_power: int = 3,
        algorithm: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_path: bool = False,
    ) -> None:
        self._remember(locals())

    def _start(self, inputs: Inputs) -> Tree | None:
        if self.noise_variance_init is None:
            return None
        given = numbers("noise_variance_init", self.noise_variance_init, (inputs.table.n_columns,))
        if given.min() <= 0:
            raise InputError("noise_variance_init must be above 0.")
        return {"variances": given}

    def fit_statistics(self, X: Any, y: Any = None, **sides: Any) -> dict[str, float]:
        """The criteria, the χ² test against the saturated model, the RMSEA and the TLI.

        They are those of R's psych. With missing cells, the saturated model is a Gaussian with a
        full covariance matrix, fitted by EM.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The rows that were fitted, in memory or scanned. The test does not hold for others.
        y : None
            Ignored.
        **sides
            `sample_weight` and `weight_type`, as in `fit`.

        Returns
        -------
        dict
            `log_likelihood`, `n_parameters`, `aic`, `bic`, and `adjusted_bic`, which has
            (n + 2) / 24 for n; `chi2` with Bartlett's correction, `df` and `p_value`; `rmsea`, with
            its 90% interval from `rmsea_lower` to `rmsea_upper`; and `tli`. Where there is no test,
            its figures are NaN, and a warning says why.

        Examples
        --------
        >>> import latentia as lt
        >>> from sklearn.datasets import load_wine
        >>> wines = load_wine().data
        >>> found = lt.FactorAnalysis(3).fit(wines).fit_statistics(wines)
        >>> round(found["chi2"], 1), found["df"]
        (158.5, 42)
        """
        structure = self._structure()
        (log_likelihood, _, n), size = self._total(X, y, sides).settled(), structure.n_parameters
        try:
            found = structure.goodness(
                log_likelihood,
                n,
                lambda: structure.baselines(read_sample(structure, X, **sides).settled()),
            )
        except InputError as error:
            warn(f"There is no chi-square test: {error}.")
            found = Goodness(df=degrees_of_freedom(len(structure.keys), structure.n_components))
        return {
            "log_likelihood": log_likelihood,
            "n_parameters": size,
            "aic": aic(log_likelihood, size),
            "bic": bic(log_likelihood, size, n),
            "adjusted_bic": adjusted_bic(log_likelihood, size, n),
            **found._asdict(),
        }


class PPCA(_FactorEstimator):
    """Probabilistic PCA: factor analysis with one noise variance for all the columns.

    The fit depends on the columns' units. NaN is a missing cell.

    Parameters
    ----------
    n_components : int
        The number of factors.
    rotation : {None, "varimax", "quartimax", "promax", "oblimin"}
        With None, `components_` lie along the principal axes.
    algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The loadings, in the columns' own units. They are not of unit length.
    noise_variance_ : float
        The variance in each column that the factors leave unexplained.
    mean_, communalities_, factor_correlations_, loglike_
        As in `FactorAnalysis`.
    log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.PPCA(1).fit(lt.datasets.faithful())
    >>> print(f"{model.noise_variance_:.2f}")
    0.24
    """

    _kind = PPCAStructure
